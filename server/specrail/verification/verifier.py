"""Runs the tests that are bound to some requirements, and derives an outcome for each."""

import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from threading import Event
from typing import Literal, NamedTuple

from specrail.runners import registry
from specrail.runners.selection import Invocation, ObservedResult, SelectedTest, Selection
from specrail.verification.environment import build_user_env, get_project_files
from specrail.verification.execution import (
    InvocationResult,
    LocalExecutor,
    VerificationCancelledError,
)
from specrail.verification.recording import Recorder
from specrail_analyzers.api import BoundTest, Requirement, SourceTest
from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.project import Project
lazy from specrail.validation.mutation.scheduling import compute_budget_seconds
lazy from specrail.verification.mutation import MutationRun, MutationSummary, summarize_mutants

type RequirementOutcome = Literal["passed", "failed", "not-run"]
# `NamedTuple` evaluates annotations, which would load the lazy import. An alias defers that.
type _OptionalMutationSummary = MutationSummary | None


class Progress(NamedTuple):
    finished_count: int
    total_count: int
    unit: Literal["tests", "mutants"] = "tests"


class RequirementResult(NamedTuple):
    requirement: Requirement
    tests: Sequence[BoundTest]
    """Its own tests and its children's. One that did not run has no outcome."""
    mutation: _OptionalMutationSummary = None
    """None unless the lines of its tests were mutated."""

    @property
    def outcome(self) -> RequirementOutcome:
        outcomes = {test.outcome for test in self.tests}
        if "failed" in outcomes:
            return "failed"
        return "passed" if "passed" in outcomes and None not in outcomes else "not-run"


class VerificationReport(NamedTuple):
    requirements: Sequence[RequirementResult]
    problems: Sequence[str]
    """A message for each command that could not run its tests."""
    mutation_budget_seconds: float | None = None


def verify_requirements(
    project: Project,
    requirements: Iterable[Requirement],
    *,
    changed_only: bool = False,
    mutate: bool = False,
    budget_seconds: float | None = None,
    on_progress: Callable[[Progress], None] = lambda progress: None,
    cancel_event: Event | None = None,
) -> VerificationReport:
    """Run the tests of `requirements` on the saved files, and record the results.

    With `changed_only`, run only the tests that have no current result or that failed, and report
    only their requirements. With `mutate`, then try mutants for `budget_seconds`, which by default
    depends on the duration of the tests. `project` must have no buffers.
    """
    catalog = project.requirements
    expanded = {r.key: r for parent in requirements for r in catalog.get_subtree(parent)}
    active = [requirement for requirement in expanded.values() if not requirement.is_retired]
    tests = select_tests(project, active)
    if changed_only:
        tests = [test for test in tests if _needs_run(project, test)]
    started_at, cancel_event = time.monotonic(), cancel_event or Event()
    results, problems = _run_tests(project, tests, on_progress, cancel_event)
    selected = {_get_identity(test): results.get(test) for test in tests}
    reported = [_get_requirement_result(project, r, selected) for r in active]
    if changed_only:
        reported = [r for r in reported if any(test[:3] in selected for test in r.tests)]
    if not mutate:
        return VerificationReport(reported, problems)
    mutation_run = MutationRun(
        project,
        budget_seconds or compute_budget_seconds(time.monotonic() - started_at),
        lambda finished, total: on_progress(Progress(finished, total, "mutants")),
        cancel_event,
    )
    return _add_mutation_results(VerificationReport(reported, problems), mutation_run)


def select_tests(project: Project, requirements: Iterable[Requirement]) -> list[SelectedTest]:
    """Return the distinct tests that are bound to `requirements`, in source order."""
    keys_by_test: dict[tuple[str, SourceTest], dict[str, None]] = {}
    for requirement in requirements:
        for path, reference in project.iter_references(requirement):
            for test in reference.tests:
                keys_by_test.setdefault((path, test), {})[requirement.key] = None
    return sorted(SelectedTest(*test, tuple(keys)) for test, keys in keys_by_test.items())


def _add_mutation_results(report: VerificationReport, run: MutationRun) -> VerificationReport:
    """Mutate the lines of the requirements that passed in `report`."""
    passed = [result for result in report.requirements if result.outcome == "passed"]
    passing = {test[:3] for result in passed for test in result.tests if test.outcome == "passed"}
    tests = select_tests(run.project, (result.requirement for result in passed))
    try:
        statuses = run.run([test for test in tests if _get_identity(test) in passing])
    except SpecrailError as error:
        if run.cancel_event.is_set():
            raise VerificationCancelledError("The test run was cancelled.") from None
        return report._replace(problems=[*report.problems, f"Mutation testing failed. {error}"])
    results = []
    for result in report.requirements:
        subtree = run.project.requirements.get_subtree(result.requirement)
        entries = [statuses[member.key] for member in subtree if member.key in statuses]
        results.append(result._replace(mutation=summarize_mutants(entries) if entries else None))
    return VerificationReport(results, report.problems, run.budget_seconds)


def _needs_run(project: Project, test: SelectedTest) -> bool:
    result = project.verification.find_result(*_get_identity(test))
    return not result or result.needs_run


def _get_identity(test: SelectedTest) -> tuple[str, int, str]:
    return test.path, test.source.line, test.source.name


def _run_tests(
    project: Project,
    tests: Sequence[SelectedTest],
    on_progress: Callable[[Progress], None],
    cancel_event: Event,
) -> tuple[dict[SelectedTest, ObservedResult], list[str]]:
    results: dict[SelectedTest, ObservedResult] = {}
    if not tests:
        return results, []

    def report_progress(invocation: Invocation) -> None:
        finished_count = len(results) + invocation.count_finished_tests()
        on_progress(Progress(min(finished_count, len(tests)), len(tests)))

    recorder = Recorder(project)
    problems: list[str] = []
    for result in _run_invocations(LocalExecutor(project, cancel_event, report_progress), tests):
        for test, observed in result.results.items():
            # A runner may run a test once for each of its requirements. Any failure counts.
            if test not in results or observed.outcome == "failed":
                results[test] = observed
        problems += filter(None, [result.problem])
    if results:
        recorder.save_results(results)
    return results, problems


def _run_invocations(
    executor: LocalExecutor, tests: Sequence[SelectedTest]
) -> Iterator[InvocationResult]:
    project = executor.project
    project_files, env = get_project_files(project), build_user_env(project)
    for runner, command, group in registry.group_tests(
        tests, project.config.tests.command, project_files
    ):
        if not command:
            problem = f"No test command was found for {group[0].path}. Set `tests.command`."
            yield InvocationResult({}, problem)
            continue
        with tempfile.TemporaryDirectory(prefix="specrail-verify-") as directory:
            selection = Selection(command, group, Path(project.root), env, Path(directory))
            for invocation in runner.plan_invocations(selection, project_files):
                yield executor.run(selection, invocation)


def _get_requirement_result(
    project: Project,
    requirement: Requirement,
    selected: Mapping[tuple[str, int, str], ObservedResult | None],
) -> RequirementResult:
    """A test that is not in `selected` keeps its recorded outcome."""
    subtree = (r for r in project.requirements.get_subtree(requirement) if not r.is_retired)
    tests = {test[:3]: test for member in subtree for test in project.find_bound_tests(member)}
    for identity in tests.keys() & selected.keys():
        result = selected[identity]
        outcome, message = result[:2] if result else (None, "")
        tests[identity] = BoundTest(*identity, outcome, message=message)
    return RequirementResult(requirement, list(tests.values()))
