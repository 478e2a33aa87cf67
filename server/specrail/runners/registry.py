"""The supported test runners, and the operations that combine them.

A command such as `make test` can start any runner, so each operation consults all of them.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from specrail.runners.base import ProjectFiles, Runner
from specrail.runners.bun import BunRunner
from specrail.runners.cargo import CargoRunner
from specrail.runners.django import DjangoRunner
from specrail.runners.dotnet import DotnetRunner
from specrail.runners.go import GoRunner
from specrail.runners.jest import JestRunner
from specrail.runners.jvm import GradleRunner, MavenRunner
from specrail.runners.make import MakeRunner, expand_target
from specrail.runners.mocha import MochaRunner
from specrail.runners.nested_projects import (
    ProjectCommand,
    detect_nested_commands,
    join_projects,
    select_project_command,
)
from specrail.runners.node import NodeRunner
from specrail.runners.npm import NpmRunner, expand_script
from specrail.runners.pytest import PytestRunner, drop_teardown_duplicates
from specrail.runners.selection import SelectedTest
from specrail.runners.shell_commands import COMMAND_SEPARATOR, rewrite_commands
from specrail.runners.tap import TapRunner
from specrail.runners.unittest import UnittestRunner
from specrail.runners.vitest import VitestRunner
from specrail_analyzers.api import CaseResult, read_junit
from specrail_analyzers.errors import SpecrailError

_PYTEST_RUNNER = PytestRunner()
# Detected commands run in this order.
RUNNERS: tuple[Runner, ...] = (
    CargoRunner(),
    GoRunner(),
    MavenRunner(),
    GradleRunner(),
    DotnetRunner(),
    NpmRunner(),
    BunRunner(),
    JestRunner(),
    VitestRunner(),
    MochaRunner(),
    NodeRunner(),
    TapRunner(),
    _PYTEST_RUNNER,
    DjangoRunner(),
    UnittestRunner(),
    MakeRunner(),
)
_REPORT_GLOBS = tuple(glob for runner in RUNNERS for glob in runner.report_globs)

_DEFAULT_RUNNER = Runner()
_MAX_LINE_CHARACTERS = 2000
_ANSI_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# After `&&`, a failure of the first runner keeps the second from starting.
_RUNNER_CHAIN = re.compile(r"(?:\stest|\b(?:pytest|unittest|jest|vitest|mocha)|--test)\b.*&&")
# `pnpm -r test` announces each package's script, and prefixes each line of its output.
_PACKAGE_SCRIPT = re.compile(r"(?P<prefix>(?P<directory>\S+) test[\w:-]*)\$ ")


class TestGroup(NamedTuple):
    runner: Runner
    command: str | None
    tests: list[SelectedTest]


def detect_command(project: ProjectFiles) -> str | None:
    """Return a command that runs the tests of every runner that `project` uses.

    It includes the nested projects that the root's runners do not cover.
    """
    commands: list[str] = []
    for runner in RUNNERS:
        if not (commands and runner.is_fallback) and (command := runner.detect_command(project)):
            commands.append(command)
    root_command = " && ".join(commands)
    projects = [ProjectCommand("", root_command), *detect_nested_commands(project, root_command)]
    verbose_commands = [
        ProjectCommand(directory, make_verbose(command, project.select_directory(directory)))
        for directory, command in projects
        if command
    ]
    return join_projects(verbose_commands) or None


def group_tests(
    tests: Iterable[SelectedTest], configured_command: str | None, project: ProjectFiles
) -> list[TestGroup]:
    """Assign `tests` to the runners that can select them. The others share one whole run."""

    get_whole_command = cache(lambda: configured_command or detect_command(project))

    @cache
    def choose_runner(path: str) -> tuple[Runner, str | None]:
        project_command = configured_command and select_project_command(configured_command, path)
        for runner in RUNNERS:
            if command := runner.find_test_command(path, project_command, project):
                return runner, command
        # pytest is selected through variables, so it also works behind a Makefile's target.
        runner = _PYTEST_RUNNER if path.endswith(".py") else _DEFAULT_RUNNER
        command = get_whole_command()
        return runner, command and select_project_command(command, path)

    tests_by_choice: dict[tuple[Runner, str | None], list[SelectedTest]] = {}
    for test in tests:
        tests_by_choice.setdefault(choose_runner(test.path), []).append(test)
    return [
        TestGroup(runner, command and make_verbose(command, project), group)
        for (runner, command), group in tests_by_choice.items()
    ]


def make_verbose(command: str, project: ProjectFiles) -> str:
    """Add the options that make its runners name each test to the shell command `command`."""

    def add_options(simple_command: str, directory: str | None) -> str:
        files = project.select_directory(directory)
        for runner in RUNNERS:
            simple_command = runner.make_verbose(simple_command, files)
        return simple_command

    return rewrite_commands(command, add_options)


def build_env(
    env: Mapping[str, str], report_path: Path, test_names: Sequence[str] = ()
) -> dict[str, str]:
    """Return `env` with the variables from each `Runner.build_env`."""
    combined_env = dict(env)
    for runner in RUNNERS:
        combined_env |= runner.build_env(combined_env, report_path, test_names)
    return combined_env


def split_output_lines(output: str) -> list[str]:
    """Return the lines of `output` without colors. A very long line is truncated."""
    lines = _ANSI_SEQUENCE.sub("", output).split("\n")
    return [line[:_MAX_LINE_CHARACTERS].removesuffix("\r") for line in lines]


def parse_output(output: str) -> list[CaseResult]:
    """Return the cases in `output`, which is a command's stdout followed by its stderr."""
    return [
        case._replace(file=f"{directory}/{case.file}") if directory and case.file else case
        for directory, package_lines in _split_by_package(split_output_lines(output)).items()
        for runner in RUNNERS
        for case in runner.parse_output(package_lines)
    ]


def find_reports(directories: Iterable[Path], extra_globs: Iterable[str]) -> list[Path]:
    """Return the paths below `directories` that match `extra_globs` or a runner's report glob."""
    patterns = [p for p in (*extra_globs, *_REPORT_GLOBS) if p and not os.path.isabs(p)]
    return list(
        dict.fromkeys(path for base in directories for p in patterns for path in base.glob(p))
    )


def read_reports(paths: Iterable[Path]) -> list[CaseResult]:
    """Return the cases in the JUnit files at `paths`, skipping a missing or malformed file."""
    cases: list[CaseResult] = []
    for path in paths:
        with suppress(SpecrailError):
            cases += read_junit(str(path))
    return cases


def merge_cases(
    output_cases: Sequence[CaseResult], report_cases: Iterable[CaseResult], root: Path
) -> list[CaseResult]:
    """Merge the cases from the output and the JUnit XML of one run in the directory `root`.

    A test that is in both is taken from the output, which names its file more often. Each returned
    case has a distinct identity.
    """
    output_keys = {
        _get_merge_key(variant)
        for case in output_cases
        for variant in (case, case._replace(file=""))
    }
    report_cases = drop_teardown_duplicates(report_cases)
    # Each run has another root, so an absolute path would change the identity.
    relative_cases = (
        case._replace(file=case.file.removeprefix(f"{root}/")) for case in report_cases
    )
    report_only_cases = [case for case in relative_cases if _get_merge_key(case) not in output_keys]
    counts: Counter[str] = Counter()
    cases = []
    for case in (*report_only_cases, *output_cases):
        counts[case.identity] += 1
        cases.append(case._replace(occurrence=counts[case.identity]))
    return cases


def _get_merge_key(case: CaseResult) -> tuple[str, ...]:
    return (case.outcome, *case.identity.replace(" > ", " ").split())


def has_stopped_early(command: str, project: ProjectFiles, output: str) -> bool:
    """Return whether a failure in this run may have prevented other tests from running."""
    output = _ANSI_SEQUENCE.sub("", output)
    expanded = "".join(
        expand_script(expand_target(part, project), project)
        for part in COMMAND_SEPARATOR.split(command)
    )
    commands = f"{command}\n{expanded}"
    return bool(_RUNNER_CHAIN.search(commands)) or any(
        runner.has_stopped_early(commands, output) for runner in RUNNERS
    )


def _split_by_package(lines: list[str]) -> dict[str, list[str]]:
    """Group `lines` by workspace package directory. Other lines get the empty string as key."""
    directories = {
        match["prefix"]: match["directory"] for match in map(_PACKAGE_SCRIPT.match, lines) if match
    }
    streams: dict[str, list[str]] = {}
    for line in lines:
        prefix, _, text = f"{line} ".partition(": ")
        if prefix in directories:
            streams.setdefault(directories[prefix], []).append(text[:-1])
        else:
            streams.setdefault("", []).append(line)
    return dict(sorted(streams.items()))
