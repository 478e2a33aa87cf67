"""Measure each interface on real repositories, beside another version of Specrail.

Each repository is cloned, so it is never modified. A warm run has a cache and one changed file.
"""

import argparse
import asyncio
import json
import shutil
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from mcp import Client as McpClient
from mcp import StdioServerParameters

from benchmarks.lsp_client import Client
from benchmarks.measure import (
    SPECRAIL,
    Trial,
    compute_percentile,
    create_temp_directory,
    format_ms,
    format_ratio,
    make_command_trial,
    measure_interleaved,
    measure_ms,
    print_table,
)
from benchmarks.typing_session import TypingSession, TypingTarget, find_spec_target
from specrail_analyzers.languages.file_types import is_code, is_test_file
from specrail_analyzers.project import Project

_MCP_CALL_COUNT = 5


class Installation(NamedTuple):
    """One version of Specrail, with its own cache."""

    executable: str
    cache_directory: Path

    def make_command(self, *arguments: str) -> list[str]:
        return ["env", f"SPECRAIL_CACHE_DIR={self.cache_directory}", self.executable, *arguments]

    def clear_cache(self) -> None:
        shutil.rmtree(self.cache_directory, ignore_errors=True)


class Repository(NamedTuple):
    root: Path
    description: str
    # The code file with the most citations, and the middle requirement of the largest spec.
    code: TypingTarget
    spec: TypingTarget
    key: str

    def change_file(self, path: str) -> None:
        """Alternately insert and remove a blank line, which moves every citation below it."""
        if self.query_git("status", "--porcelain", "--", path):
            self.query_git("checkout", "--", path)
        else:
            file = self.root / path
            file.write_bytes(file.read_bytes().replace(b"\n", b"\n\n", 1))

    def query_git(self, *arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=self.root, text=True).strip()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.repositories", description=__doc__)
    parser.add_argument("repositories", nargs="+", type=Path, metavar="REPOSITORY")
    parser.add_argument("--baseline", required=True, help="the executable of the other version")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    for source in args.repositories:
        with create_temp_directory() as directory:
            repository = clone_repository(source, directory / source.name)
            current = Installation(SPECRAIL, directory / "current")
            baseline = Installation(args.baseline, directory / "baseline")
            rows = measure_repository(repository, current, baseline, args.repeats)
            print_table(repository.description, ["Work", "Specrail", "Baseline", "Faster"], rows)


def clone_repository(source: Path, root: Path) -> Repository:
    subprocess.run(["git", "clone", "--quiet", source, root], check=True)
    project = Project(str(root), cache=False, only="specs")
    citations = {
        (path, reference.span.line)
        for requirement in project.requirements
        for path, reference in project.iter_references(requirement)
    }
    code_paths = [path for path, _ in sorted(citations) if is_code(path)]
    code_paths = code_paths or sorted(p for p in project.files.paths if is_code(p) and p[0] != ".")
    product_paths = list(filterfalse(is_test_file, code_paths)) or code_paths
    [(code_path, _)] = Counter(product_paths).most_common(1)
    requirement, spec = find_spec_target(project)
    middle_line = len(project.files.read_lines(code_path)) // 2
    comment = "#" if code_path.endswith((".py", ".rb", ".sh")) else "//"
    code = TypingTarget(code_path, middle_line, 0, f"{comment} ", f" {spec.broken_citation}\n")
    repository = Repository(root, "", code, spec, requirement.key)
    return repository._replace(
        description=f"{root.name} {repository.query_git('rev-parse', '--short=7', 'HEAD')}: "
        f"{len(project.files.paths):,} files, {len(list(project.requirements)):,} requirements"
    )


def measure_repository(
    repository: Repository, current: Installation, baseline: Installation, repeat_count: int
) -> Iterator[list[str]]:
    installations = (current, baseline)
    for name, make_trial in _list_trials(repository):
        trials = [make_trial(installation) for installation in installations]
        yield _format_row(name, *measure_interleaved(trials, repeat_count))
    for measure in (_measure_editor, _measure_mcp):
        current_ms, baseline_ms = (measure(repository, i) for i in installations)
        yield from (_format_row(name, current_ms[name], baseline_ms[name]) for name in current_ms)
    # The baseline may lack this command.
    suggest = _make_cli_trial(repository, ["suggest"], repository.code.path, current)
    yield _format_row("`suggest`, code changed", *measure_interleaved([suggest], 1))
    # Last, because the commits change the history that the other trials read.
    trials = [_make_commit_trial(repository, installation) for installation in installations]
    yield _format_row("`check`, after a commit", *measure_interleaved(trials, repeat_count))


def _format_row(name: str, current_ms: float, baseline_ms: float | None = None) -> list[str]:
    if baseline_ms is None:
        return [name, format_ms(current_ms), "", ""]
    ratio = format_ratio(baseline_ms, current_ms)
    return [name, format_ms(current_ms), format_ms(baseline_ms), ratio]


def _list_trials(repository: Repository) -> list[tuple[str, Callable[[Installation], Trial]]]:
    code_path, spec_path = repository.code.path, repository.spec.path
    make_cli_trial = partial(partial, _make_cli_trial, repository)
    report = ["report", "--output", str(repository.root.with_name("report"))]
    return [
        ("`check`, cold", make_cli_trial(["check"], None)),
        ("`trace`, cold", make_cli_trial(["trace"], None)),
        ("`trace`, code changed", make_cli_trial(["trace"], code_path)),
        ("`check`, code changed", make_cli_trial(["check"], code_path)),
        ("`check`, the largest spec changed", make_cli_trial(["check"], spec_path)),
        ("`report`, code changed", make_cli_trial(report, code_path)),
        ("`bridge sdlc_plan`, code changed", partial(_make_plan_trial, repository)),
        ("Hook, diagnostics in a new process", partial(_make_hook_trial, repository)),
        ("Server, start to first spec diagnostic", partial(_make_start_trial, repository)),
    ]


def _make_cli_trial(
    repository: Repository,
    arguments: Sequence[str],
    changed_path: str | None,
    installation: Installation,
) -> Trial:
    """Return a trial that first changes `changed_path`, or clears the cache if it is None."""
    return make_command_trial(
        installation.make_command(*arguments),
        repository.root,
        # `check` exits with 1 if the repository has errors.
        expected_statuses=(0, 1),
        prepare=partial(repository.change_file, changed_path)
        if changed_path
        else installation.clear_cache,
    )


def _make_commit_trial(repository: Repository, installation: Installation) -> Trial:
    def commit_change() -> None:
        repository.change_file(repository.code.path)
        identity = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com")
        repository.query_git(*identity, "commit", "--all", "--allow-empty", "--message=Edit")

    command = installation.make_command("check")
    return make_command_trial(
        command, repository.root, expected_statuses=(0, 1), prepare=commit_change
    )


def _make_plan_trial(repository: Repository, installation: Installation) -> Trial:
    arguments = ["bridge", "sdlc_plan", json.dumps({"goal": repository.key})]

    def run_trial() -> float:
        elapsed_ms = _make_cli_trial(repository, arguments, repository.code.path, installation)()
        # A run would change what the later trials measure.
        shutil.rmtree(repository.root / ".rstack", ignore_errors=True)
        return elapsed_ms

    return run_trial


def _make_hook_trial(repository: Repository, installation: Installation) -> Trial:
    """Return a trial of Claude Code's hook after an edit that adds a broken citation."""
    root, target = repository.root, repository.code
    hook = installation.make_command("hook", "claude-code")
    event = {"tool_use_id": "1", "cwd": str(root), "tool_name": "Write"}
    fields = event | {"tool_input": {"file_path": target.path}}
    before_edit, after_edit = (
        make_command_trial(
            hook, root, stdin=json.dumps(fields | {"hook_event_name": name}), expected_output=output
        )
        for name, output in (("PreToolUse", ""), ("PostToolUse", "introduced"))
    )

    def run_trial() -> float:
        original = (file := root / target.path).read_bytes()
        before_edit()
        file.write_bytes(original + f"\n{target.prefix}{target.suffix}".encode())
        elapsed_ms = after_edit()
        file.write_bytes(original)
        return elapsed_ms

    return run_trial


def _make_start_trial(repository: Repository, installation: Installation) -> Trial:
    def run_trial() -> float:
        repository.change_file(repository.code.path)
        started = time.perf_counter()
        with Client(installation.make_command("serve"), repository.root) as client:
            TypingSession(client, repository.spec)
            return (time.perf_counter() - started) * 1000

    repository.query_git("checkout", "--", ".")
    return run_trial


def _measure_editor(repository: Repository, installation: Installation) -> dict[str, float]:
    repository.query_git("checkout", "--", ".")
    durations_ms = {}
    with Client(installation.make_command("serve"), repository.root) as client:
        for name, target in (("code", repository.code), ("the largest spec", repository.spec)):
            session = TypingSession(client, target)
            # This waits for the states, which follow the first diagnostics.
            client.request("specrail/requirements", {})
            durations_ms[f"Server, a keystroke in {name}, p95"] = session.measure_p95()
        document = {"textDocument": client.get_document_id(repository.spec.path)}
        request_lenses = partial(client.request_nonempty, "textDocument/codeLens", document)
        samples_ms = []
        for _ in range(20):
            session.type_character()
            samples_ms.append(measure_ms(request_lenses))
        durations_ms["Server, lenses after that keystroke, p95"] = compute_percentile(
            samples_ms, 95
        )
    return durations_ms


def _measure_mcp(repository: Repository, installation: Installation) -> dict[str, float]:
    async def measure_call(client: McpClient, tool: str, arguments: dict[str, object]) -> float:
        repository.change_file(repository.code.path)
        started = time.perf_counter()
        result = await client.call_tool(tool, arguments)
        assert not result.is_error, result
        return (time.perf_counter() - started) * 1000

    async def measure_tools() -> dict[str, float]:
        command, *arguments = installation.make_command("mcp")
        server = StdioServerParameters(command=command, args=arguments, cwd=repository.root)
        calls: dict[str, dict[str, object]] = {
            "check_files": {"paths": [repository.code.path]},
            "lookup_requirement": {"id": repository.key},
        }
        async with McpClient(server) as client:
            return {
                f"MCP `{tool}`, code changed": statistics.median(
                    [await measure_call(client, tool, call) for _ in range(_MCP_CALL_COUNT)]
                )
                for tool, call in calls.items()
            }

    return asyncio.run(measure_tools())


if __name__ == "__main__":
    main()
