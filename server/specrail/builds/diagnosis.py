"""Runs the preflight without a build, and reports what a build would find."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from threading import Event
from typing import Literal, NamedTuple

from specrail.builds.preflight import PreflightError, explain_launch_errors, has_no_tests
from specrail.git.snapshots import take_snapshot
from specrail.git.trees import list_tree_paths
from specrail.runners import registry
from specrail.runners.base import ProjectFiles
from specrail.sandbox import LaunchFailure, probe_sandbox
from specrail.sandbox.environment import load_project_config
from specrail.store.runs import Store
from specrail.store.settings import load_config
from specrail.validation.baseline import Baseline, describe_failures, get_baseline
from specrail.validation.check_commands.comparison import describe_unrunnable_check
from specrail.validation.check_commands.detection import CheckCommand, resolve_check_commands
from specrail.validation.check_commands.execution import CheckExecutor
from specrail.validation.execution import TestExecutor, read_project_text
from specrail.validation.remedies import UNGRANTED_REQUESTS_MESSAGE
from specrail.validation.results import check_counts, count_tests
from specrail.validation.worktree_setup import WorktreeSetup
from specrail_analyzers.languages.file_types import is_test_file


class HealthCheckResult(NamedTuple):
    """One row of `doctor`'s output. The field names are also the keys of the JSON format."""

    status: Literal["ok", "note", "broken"]
    subject: str
    detail: str
    """What the check found, and how to fix it."""


def check_preflight(
    store: Store, report_progress: Callable[[str], None], cancel_event: Event | None = None
) -> Iterator[HealthCheckResult]:
    """Run the tests and checks on a new snapshot. A build reuses the cached results."""
    project, config = store.project, load_project_config(store.project).config
    setup, snapshot = (
        replace(WorktreeSetup.load(store, None), cancel_event=cancel_event),
        take_snapshot(project, include_submodule_edits=True),
    )
    if setup.environment.has_ungranted_requests:
        yield HealthCheckResult("note", "access", UNGRANTED_REQUESTS_MESSAGE)
    paths = set(list_tree_paths(project, snapshot))
    files = ProjectFiles(paths, partial(read_project_text, project))
    command = load_config(store).sandbox.command or config.test_command
    command = command or registry.detect_command(files) or ""
    if not command:
        message = "No test command was found. Set `command` under [tests] in specrail.toml."
        yield HealthCheckResult("note", "tests", message)
    if isinstance(probe_sandbox(), LaunchFailure):
        if command:
            yield HealthCheckResult("note", "tests", f"`{command}` was not run without a sandbox.")
        return
    executor = TestExecutor(
        project,
        command,
        setup.timeout_seconds,
        config.trace.junit,
        cancel_event=cancel_event,
        setup=setup,
    )
    try:
        with explain_launch_errors(project):
            if checks := resolve_check_commands(files, config):
                yield from _run_checks(CheckExecutor(executor, snapshot, report_progress), checks)
            if command:
                baseline = get_baseline(executor, snapshot, report_progress)
                yield _check_baseline(executor, baseline, any(map(is_test_file, paths)))
    except PreflightError as error:
        yield HealthCheckResult("broken", "tests", str(error))


def _run_checks(executor: CheckExecutor, checks: list[CheckCommand]) -> Iterator[HealthCheckResult]:
    for check, run in zip(checks, executor.get_baseline(checks), strict=True):
        if not run.has_run:
            detail = describe_unrunnable_check(run)
            yield HealthCheckResult("broken" if check.is_configured else "note", "check", detail)
        elif run.has_passed:
            yield HealthCheckResult("ok", "check", f"`{check.command}` passes in the sandbox")
        else:
            detail = f"{run.exit_description} A build may add no new finding."
            yield HealthCheckResult("note", "check", detail)


def _check_baseline(
    executor: TestExecutor, baseline: Baseline, has_test_files: bool
) -> HealthCheckResult:
    command, test_run = executor.command, baseline.run_result
    if has_no_tests(test_run, has_test_files):
        return HealthCheckResult("note", "tests", f"`{command}` found no tests.")
    if failures := baseline.get_unaccepted_failures(executor.project):
        details = describe_failures(executor.project, baseline, failures)
        summary = f"`{command}` does not pass in the sandbox, which stops a build."
        return HealthCheckResult("broken", "tests", f"{summary}\n{details}")
    counts = check_counts(count_tests(test_run, {})).evidence
    status: Literal["ok", "note"] = "note" if baseline.failures else "ok"
    return HealthCheckResult(status, "tests", f"`{command}` ran in the sandbox. {counts}")
