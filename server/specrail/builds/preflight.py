"""Runs the snapshot's tests before the model is called, and stops the build if they fail."""

import fcntl
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from specrail.builds.context import BuildContext
from specrail.sandbox import LaunchFailure, probe_sandbox
from specrail.sandbox.environment import load_project_config
from specrail.store.user_files import get_project_state_directory
from specrail.validation.approval import request_approval
from specrail.validation.baseline import Baseline, describe_failures, get_baseline
from specrail.validation.check_commands.comparison import describe_unrunnable_check
from specrail.validation.check_commands.detection import CheckCommand, resolve_check_commands
from specrail.validation.check_commands.execution import CheckExecutor
from specrail.validation.checkout_checks import create_executor, resolve_test_command
from specrail.validation.context import ValidationContext, read_project_files
from specrail.validation.execution import (
    TestExecutor,
    TestLaunchError,
    TestRunResult,
    TestSetupError,
)
from specrail.validation.known_failures import BaselineFailure, add_known_failures
from specrail.validation.remedies import UNGRANTED_REQUESTS_MESSAGE, format_request_remedy
from specrail.validation.results import WHOLE_COMMAND, select_results
from specrail.validation.snapshot_analysis import SnapshotAnalysis
from specrail_analyzers.api import BoundTest
from specrail_analyzers.errors import SpecrailError

_NO_TESTS_COLLECTED = 5  # The exit status of pytest and unittest.
_LOCK_POLL_SECONDS = 0.05


class PreflightError(SpecrailError):
    """The snapshot's tests cannot pass in the sandbox. The message has the cause and the remedy."""


def run_preflight(
    context: BuildContext, validation: ValidationContext, analysis: SnapshotAnalysis
) -> None:
    """Measure the baseline of `validation`, an attempt without changes, and pass it to its hooks.

    Raise `PreflightError` if the tests cannot run, or fail without the user's acceptance.
    """
    assert validation.build_hooks
    config = analysis.initial_config
    command = resolve_test_command(validation, config.test_command)
    checks = resolve_check_commands(read_project_files(validation.run, validation.origin), config)
    # With no sandbox, tests run only with consent, so validation measures the baseline.
    if not (command or checks) or isinstance(probe_sandbox(), LaunchFailure):
        return
    executor = create_executor(validation, command or "", config)
    if executor.get_setup().environment.has_ungranted_requests:
        context.log("problem", UNGRANTED_REQUESTS_MESSAGE)
    with _lock_preflight(context), explain_launch_errors(validation.project):
        if checks:
            _require_runnable_checks(context, executor, validation.origin, checks)
        if not command:
            return
        baseline = get_baseline(executor, validation.origin, context.report_progress)
        validation.build_hooks.baselines[command] = baseline
        if failures := _select_blocking_failures(validation, analysis, baseline):
            _require_acceptance(context, validation, baseline, failures)


@contextmanager
def explain_launch_errors(project: Path) -> Iterator[None]:
    """Convert a `TestLaunchError` into a `PreflightError` that has its remedy."""
    try:
        yield
    except TestSetupError as error:
        remedy = ""
        if error.cause.needs_network:
            loaded, options = load_project_config(project), {"setup_network": True}
            remedy = format_request_remedy(loaded, "To allow it in every build", options)
        raise PreflightError(f"{error}\n{remedy}".rstrip()) from None
    except TestLaunchError as error:
        remedy = "Install what is missing, or set `command` under [tests] in specrail.toml."
        raise PreflightError(f"{error}\n{remedy}") from None


def _require_runnable_checks(
    context: BuildContext, executor: TestExecutor, snapshot: str, checks: list[CheckCommand]
) -> None:
    """Measure and cache the baseline of `checks`. Only a configured one is required to run."""
    runs = CheckExecutor(executor, snapshot, context.report_progress).get_baseline(checks)
    for check, run in zip(checks, runs, strict=True):
        if not run.has_run and check.is_configured:
            raise PreflightError(f"{describe_unrunnable_check(run)}\nThen resume the build.")
        if not run.has_run:
            context.log("problem", describe_unrunnable_check(run))


def _require_acceptance(
    context: BuildContext,
    validation: ValidationContext,
    baseline: Baseline,
    failures: list[BaselineFailure],
) -> None:
    verbs = {"failed": "fail", "skipped": "are skipped"}
    outcomes = " or ".join(sorted({verbs[failure.outcome] for failure in failures}))
    summary = f"Before any change, tests {outcomes} in the sandbox. That can hide a regression."
    details = describe_failures(validation.project, baseline, failures)
    if context.allows_failing_tests:
        context.log("person", f"Accepted as known failures:\n{details}")
    elif not context.is_attended or not request_approval(
        validation, f"{summary} Accept them as known failures of this project?", details
    ):
        method = f": specrail resume {context.build.id} --allow-failing-tests"
        raise PreflightError(
            f"{summary}\n{details}\nFix that and resume the build, or accept them as known "
            f"failures{' when it asks again.' if context.is_attended else method}"
        )
    add_known_failures(validation.run.store.project, failures)


def _select_blocking_failures(
    validation: ValidationContext, analysis: SnapshotAnalysis, baseline: Baseline
) -> list[BaselineFailure]:
    """Return the unaccepted failures, except those that the build is meant to fix."""
    if not (failures := baseline.get_unaccepted_failures(validation.run.store.project)):
        return []
    results, bound_tests = (
        select_results(baseline.run_result),
        _list_bound_tests(validation, analysis),
    )

    def is_expected(failure: BaselineFailure) -> bool:
        if failure.cause.kind != "test" or baseline.run_result.has_timed_out:
            return False
        if failure.name == WHOLE_COMMAND:
            return bool(bound_tests) or has_no_tests(baseline.run_result, validation.had_test_files)
        return any(
            results[failure.key].get_outcome(test) == "failed"
            or (baseline.run_result.get_outcome(test) is None and _is_load_failure(failure, test))
            for test in bound_tests
        )

    return [failure for failure in failures if not is_expected(failure)]


def _list_bound_tests(
    validation: ValidationContext, analysis: SnapshotAnalysis
) -> Sequence[BoundTest]:
    if not (requirement := validation.task.requirement):
        return []
    return [test for test in analysis.list_bound_tests(requirement) if not test.is_rule]


def _is_load_failure(failure: BaselineFailure, test: BoundTest) -> bool:
    """Return whether `failure` is an error in loading the file of `test`.

    Runners name such a file by its path or module, and Go names its package.
    """
    directory, _, file_name = test.path.rpartition("/")
    if file_name.endswith(".go"):
        return not directory or failure.name.endswith(f"/{directory}")
    return file_name.partition(".")[0] in re.split(r"[\s./:()]+", failure.name)


def has_no_tests(test_run: TestRunResult, has_test_files: bool) -> bool:
    if test_run.cases or test_run.run.exit_code is None:
        return False
    return test_run.run.exit_code == _NO_TESTS_COLLECTED or not has_test_files


@contextmanager
def _lock_preflight(context: BuildContext) -> Iterator[None]:
    """Serialize preflights, so that concurrent builds share one test run and one prompt."""
    path = get_project_state_directory(context.run.store.project) / "preflight.lock"
    with context.edit_build() as build:
        build.activity = "Starting the preflight"
    with path.open("w") as lock_file:
        while True:
            try:
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if context.stop_event.wait(_LOCK_POLL_SECONDS):
                    raise PreflightError(context.stop_reason) from None
        yield
