"""Measures how the time of a cold analysis grows when one dimension of a project grows tenfold."""

import gc
import multiprocessing
import resource
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import (
    commit_all,
    create_temp_directory,
    format_ms,
    format_ratio,
    print_table,
)
from specrail_analyzers.project import Project

_GROWTH_FACTOR = 10
_REPEAT_COUNT = 2

# The content of each file, by path.
type Files = dict[str, str]


class Case(NamedTuple):
    name: str
    base_size: int
    generate_files: Callable[[int], Files]
    # The diagnostic code of which the project must have at least one for each unit of size.
    expected_code: str


def _format_series(template: str, count: int) -> str:
    return "".join(template.format(number) for number in range(1, count + 1))


def _get_feature_name(number: int) -> str:
    return f"{number:04}-part{number}"


def _make_features(count: int, files: Files | None = None) -> Files:
    """Return `count` features that define the same IDs. `{}` in `files` is a feature's name."""
    spec = {
        "specs/{}/spec.md": _format_series("- **FR-{0:03}**: The system MUST keep item {0}.\n", 5)
    }
    return {
        path.format(name): text.format(name)
        for name in map(_get_feature_name, range(1, count + 1))
        for path, text in (spec | (files or {})).items()
    }


def _make_spec(count: int, files: Files) -> Files:
    """Return one spec with `count` headings. Each text of `files` is repeated `count` times."""
    spec = {"specs/001-shop/spec.md": "### FR-{0:04}: Keep item {0}\n\nIt MUST be kept.\n\n"}
    return {path: _format_series(text, count) for path, text in (spec | files).items()}


def _make_feature_case(name: str, files: Files, expected_code: str = "requirement-state") -> Case:
    return Case(name, 40, partial(_make_features, files=files), expected_code)


def _make_spec_case(name: str, files: Files, expected_code: str = "requirement-state") -> Case:
    return Case(name, 150, partial(_make_spec, files=files), expected_code)


CASES = [
    _make_feature_case(
        "Features, each cited by name", {"src/{}.py": "# {} FR-001, FR-002, FR-003a\n"}
    ),
    _make_feature_case(
        "Candidates of ambiguous IDs", {"src/{}.py": "# FR-001, FR-002\n"}, "ambiguous-requirement"
    ),
    _make_feature_case(
        "Features with an unknown ID", {"specs/{}/plan.md": "See FR-009.\n"}, "unknown-requirement"
    ),
    _make_feature_case(
        "Features with a missing file",
        {"specs/{}/plan.md": "[Spec](../{}-old/spec.md)\n"},
        "broken-link",
    ),
    _make_feature_case(
        "Features with checked tasks",
        {"specs/{}/tasks.md": "- [x] T001 Write `src/{}.py` (FR-001)\n", "src/{}.py": "run()\n"},
    ),
    _make_spec_case("Citations in one file", {"shop.py": "# FR-{:04}\nrun()\n"}),
    _make_spec_case("Citations on one line", {"notes.md": "FR-{:04} applies to spec 001; "}),
    _make_spec_case(
        "Bound tests in one file",
        {
            "test_shop.py": "def test_{0}():\n    assert run()  # spec: FR-{0:04}\n",
            "specs/open.md": "- **OPEN-{:04}**: It MUST be kept.\n",
        },
    ),
    _make_spec_case(
        "Tasks in one file",
        {"specs/001-shop/tasks.md": "- [x] T{0:04} Keep it (FR-{0:04})\n", "shop.py": "run()\n"},
    ),
    _make_spec_case(
        "Unknown IDs with suggestions",
        {"shop.py": "# FR-{0:04}, FR-{0:04}, FR-9{0:04}\n"},
        "unknown-requirement",
    ),
    _make_spec_case(
        "Duplicate definitions",
        {"specs/copies.md": "- **SHOP-001**: Item {0} MUST be kept.\n" * 2},
        "duplicate-requirement",
    ),
    _make_spec_case("Links to headings", {"specs/001-shop/plan.md": "[It](spec.md#fr-{:04})\n"}),
    _make_spec_case(
        "Broken anchors",
        {"specs/001-shop/plan.md": "[It](spec.md#fr-{0:04}-keep-itme-{0})\n"},
        "broken-link",
    ),
]


def _read_cpu_ms() -> float:
    """Return the CPU time of this process and of the scan workers and git processes that ended."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages) * 1000


def _measure_analysis(root: Path, expected_code: str, size: int) -> float:
    started = _read_cpu_ms()
    project = Project(str(root), cache=False)
    diagnostics = project.get_diagnostics()
    project.get_trace()
    elapsed_ms = _read_cpu_ms() - started
    count = sum(diagnostic.code == expected_code for diagnostic in diagnostics)
    assert count >= size, f"{root} has {count} `{expected_code}` diagnostics, expected {size}"
    return elapsed_ms


def _create_project(directory: Path, case: Case, size: int) -> Callable[[], float]:
    """Write the project of `case` at `size`, and return a function that times its analysis."""
    root = directory / str(size)
    for path, text in case.generate_files(size).items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    commit_all(root)
    return partial(_measure_analysis, root, case.expected_code, size)


def _run_in_child(trial: Callable[[], float]) -> float:
    """Run `trial` in a fork, so that it cannot fill the memoized functions for a later one."""
    with multiprocessing.get_context("fork").Pool(1, initializer=gc.disable) as pool:
        return pool.apply(trial)


def _iter_rows() -> Iterator[list[str]]:
    for case in CASES:
        sizes = (case.base_size, case.base_size * _GROWTH_FACTOR)
        with create_temp_directory() as directory:
            # This imports the modules that the case uses, whose fixed cost would hide any growth.
            _create_project(directory, case, 2)()
            trials = [_create_project(directory, case, size) for size in sizes]
            small_ms, large_ms = (
                min(_run_in_child(trial) for _ in range(_REPEAT_COUNT)) for trial in trials
            )
        counts = " to ".join(f"{size:,}" for size in sizes)
        yield [
            case.name,
            counts,
            *map(format_ms, (small_ms, large_ms)),
            format_ratio(large_ms, small_ms),
        ]


def run() -> None:
    header = ["Dimension", "Size", "Small", "Large", "Growth"]
    print_table("CPU time of a cold analysis at ten times the size", header, _iter_rows())


if __name__ == "__main__":
    run()
