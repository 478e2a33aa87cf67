"""Shared benchmark utilities: interleaved timing and Markdown tables."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

SPECRAIL = str(Path(sys.executable).with_name("specrail"))

# A normal install has bytecode. Let an editable install write it during the warm-up.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# Runs an operation once, and returns the measured milliseconds.
Trial = Callable[[], float]


def measure_interleaved(trials: Sequence[Trial], repeat_count: int) -> list[float]:
    """Return the median of each trial over `repeat_count` rounds, after one warm-up round.

    The trials are interleaved so that all of them run under the same system load.
    """
    rounds = [[trial() for trial in trials] for _ in range(repeat_count + 1)]
    return [statistics.median(samples) for samples in zip(*rounds[1:], strict=True)]


def measure_ms(operation: Callable[[], object]) -> float:
    started = time.perf_counter()
    operation()
    return (time.perf_counter() - started) * 1000


def make_command_trial(
    arguments: Sequence[str | Path],
    directory: Path,
    *,
    stdin: str = "",
    expected_statuses: Container[int] = (0,),
    expected_output: str = "",
    prepare: Callable[[], object] = lambda: None,
) -> Trial:
    """Return a trial that calls `prepare` and then times the process `arguments`.

    The exit status and output are checked, because a process that fails early would appear fast.
    """

    def run() -> None:
        result = subprocess.run(
            arguments, cwd=directory, input=stdin, capture_output=True, text=True
        )
        if (
            result.returncode not in expected_statuses
            or expected_output not in result.stdout + result.stderr
            or "Traceback (most recent call last)" in result.stderr
        ):
            output_tail = (result.stdout + result.stderr)[-2000:]
            sys.exit(
                f"{' '.join(map(str, arguments))} exited with {result.returncode}:\n{output_tail}"
            )

    def run_trial() -> float:
        prepare()
        return measure_ms(run)

    return run_trial


@contextmanager
def create_temp_directory() -> Iterator[Path]:
    """Yield a temporary directory, and point SPECRAIL_CACHE_DIR into it."""
    with tempfile.TemporaryDirectory() as directory:
        os.environ["SPECRAIL_CACHE_DIR"] = os.path.join(directory, "cache")
        yield Path(directory)


def clear_cache() -> None:
    shutil.rmtree(os.environ["SPECRAIL_CACHE_DIR"], ignore_errors=True)


def append_newline(file: Path) -> None:
    """Change the content of `file`, so that every tool must invalidate its cache entry."""
    with file.open("a") as stream:
        stream.write("\n")


def commit_all(root: Path) -> None:
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"]
    for arguments in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Start"]):
        subprocess.run(["git", *arguments], cwd=root, check=True)


def compute_percentile(samples: Sequence[float], rank: int) -> float:
    return statistics.quantiles(samples, n=100, method="inclusive")[rank - 1]


def require_executable(name: str) -> str:
    return shutil.which(name) or sys.exit(f"This benchmark needs {name} on PATH.")


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a Markdown table. If `rows` is a generator, each row prints as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def format_ms(value: float) -> str:
    return f"{value:,.0f} ms" if value >= 10 else f"{value:.1f} ms"


def format_ratio(slower: float, faster: float) -> str:
    return f"{slower / faster:,.1f}×"


def describe_machine() -> str:
    return f"{os.cpu_count()} cores, {sys.platform}, Python {sys.version.split()[0]}"
