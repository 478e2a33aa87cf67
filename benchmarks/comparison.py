"""Times several boundary checkers on one project, each with equivalent rules.

Before every run, one file gets a forbidden import that it did not have in the previous run, and the
tool must report that import. A tool that answered from a stale cache would fail the benchmark.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence, Set
from functools import partial
from itertools import combinations, cycle
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.measure import (
    SPECRAIL,
    commit_all,
    format_ms,
    format_ratio,
    measure_interleaved,
    measure_ms,
)


class Rules(NamedTuple):
    """Each name is a Python package, or the directory of a TypeScript one."""

    # From high to low.
    layers: list[str]
    # The packages that each package must not import, directly or through a chain.
    forbidden: dict[str, list[str]]

    def get_forbidden_targets(self) -> dict[str, list[str]]:
        """Return the rules as restrictions on direct imports, for tools that follow no chains."""
        targets = {source: set(names) for source, names in self.forbidden.items()}
        for higher, lower in combinations(self.layers, 2):
            targets.setdefault(lower, set()).add(higher)
        return {source: sorted(names) for source, names in targets.items()}

    def list_packages(self) -> list[str]:
        targets = self.get_forbidden_targets()
        return sorted(set(targets).union(*targets.values()))

    def list_tables(self) -> list[dict[str, Any]]:
        """Return the rules with the options that Specrail and import-linter share."""
        forbidden_tables = [
            {"name": name, "type": "forbidden", "source_modules": [name], "forbidden_modules": rest}
            for name, rest in self.forbidden.items()
        ]
        return [{"name": "layers", "type": "layers", "layers": self.layers}, *forbidden_tables]


class Edit(NamedTuple):
    """A new first line for the file `path`. It imports the module `target`, against the rules."""

    path: str
    statement: str
    target: str


class Tool(NamedTuple):
    name: str
    command: list[str]
    root: Path
    # None if the tool has no cache.
    cache_directory: Path | None
    # Returns the text that names the edited file in the tool's output.
    format_importer: Callable[[str], str] = str

    def run(self, *options: str) -> str:
        """Return the output of a check, which must fail because it found violations."""
        # `COLUMNS` keeps import-linter from wrapping its lines.
        env = os.environ | {"SPECRAIL_CACHE_DIR": str(self.cache_directory), "COLUMNS": "500"}
        result = subprocess.run(
            [*self.command, *options], cwd=self.root, env=env, capture_output=True, text=True
        )
        if result.returncode != 1:
            sys.exit(f"{self.name} exited with {result.returncode}:\n{result.stderr[-2000:]}")
        # tach writes its text report to stderr.
        return result.stdout or result.stderr

    def read_json(self, *options: str) -> Any:
        return json.loads(self.run(*options))


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("project", type=Path, help="a repository or a directory, which is copied")
    parser.add_argument("file", help="the file to edit, which is in a layer below the first")
    parser.add_argument("--layers", nargs="+", required=True, help="packages, from high to low")
    parser.add_argument(
        "--forbid",
        nargs="+",
        action="append",
        default=[],
        metavar="PACKAGE",
        help="a package, and then those that it must not import, even through a chain",
    )
    parser.add_argument("--repeats", type=int, default=7)
    return parser


def read_rules(args: argparse.Namespace) -> Rules:
    return Rules(args.layers, {source: targets for source, *targets in args.forbid})


def copy_project(project: Path, destination: Path) -> Path:
    """Create a git repository at `destination` with the files of `project`."""
    if (project / ".git").exists():
        subprocess.run(["git", "clone", "--quiet", "--shared", project, destination], check=True)
    else:
        commit_all(shutil.copytree(project, destination, symlinks=True))
    return destination


def format_toml_tables(name: str, tables: Sequence[dict[str, Any]]) -> str:
    return "".join(
        f"[[{name}]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
        for table in tables
    )


def create_specrail_tool(root: Path) -> Tool:
    command = [SPECRAIL, "check", "--only", "boundaries"]
    return Tool("Specrail", command, root, root.with_name("specrail-cache"))


def list_violations(specrail: Tool) -> list[dict[str, Any]]:
    diagnostics = specrail.read_json("--format", "json")["diagnostics"]
    return [item for item in diagnostics if item["code"] == "boundary-violation"]


def require_agreement(
    peer: Tool, peer_paths: Set[str], violations: Sequence[dict[str, Any]]
) -> str:
    """Exit unless Specrail finds a direct violation in all `peer_paths`, and describe the counts.

    Specrail may find more, such as dynamic imports.
    """
    # The related locations are the rule, and each further step of a chain.
    paths = {item["path"] for item in violations if len(item["related"]) == 1}
    if not peer_paths or peer_paths - paths:
        sys.exit(f"{peer.name} found violations in {peer_paths}, and Specrail in {paths}.")
    return f"{peer.name} finds {len(peer_paths)} of the {len(paths)} files with a direct one."


def measure_checks(
    specrail: Tool, peers: Sequence[Tool], edits: Sequence[Edit], repeat_count: int
) -> Iterator[list[str]]:
    """Yield the table's rows: the time of each tool, and the faster peer's time over Specrail's."""
    original_text = (specrail.root / edits[0].path).read_text()

    def measure_run(tool: Tool, pending_edits: Iterator[Edit], *, is_cold: bool) -> float:
        edit, outputs = next(pending_edits), []
        (tool.root / edit.path).write_text(f"{edit.statement}\n{original_text}")
        if is_cold and tool.cache_directory:
            shutil.rmtree(tool.cache_directory, ignore_errors=True)
        elapsed_ms = measure_ms(lambda: outputs.append(tool.run()))
        importer = tool.format_importer(edit.path)
        if not re.search(f"{re.escape(importer)}.*{re.escape(edit.target)}", outputs[0]):
            sys.exit(f"{tool.name} did not report `{edit.statement}` in {edit.path}.")
        return elapsed_ms

    full_check = Tool(
        "Specrail with specs", [SPECRAIL, "check"], specrail.root, specrail.root.with_name("cache")
    )
    # Each cold run fills the cache for the warm run after it.
    trials = {}
    for tool in (specrail, *peers):
        pending_edits = cycle(edits)
        for is_cold in (True, False) if tool.cache_directory else (True,):
            trials[tool.name, is_cold] = partial(measure_run, tool, pending_edits, is_cold=is_cold)
    trials[full_check.name, False] = partial(measure_run, full_check, cycle(edits), is_cold=False)
    times = dict(zip(trials, measure_interleaved(list(trials.values()), repeat_count), strict=True))
    for tool in (specrail, *peers):
        (tool.root / edits[0].path).write_text(original_text)
    for label, tool, is_cold in (
        ("Boundaries, cold", specrail, True),
        ("Boundaries, one file changed", specrail, False),
        ("Specs too, one file changed", full_check, False),
    ):
        own_ms = times[tool.name, is_cold]
        peer_times = [times[peer.name, is_cold or not peer.cache_directory] for peer in peers]
        yield [label, *map(format_ms, (own_ms, *peer_times)), format_ratio(min(peer_times), own_ms)]
