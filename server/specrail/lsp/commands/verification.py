"""The editor commands that run tests. The runners load when the first of them runs."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from textwrap import indent
from threading import Event

from specrail.lsp.commands.command import Arguments, CommandResult, EditorCommand, Invocation
from specrail.lsp.converters import serialize_test
from specrail.lsp.server import show_progress
from specrail.lsp.session import RequestContext
from specrail.sdlc.commands import VERIFICATION_COMMANDS, BuildCommand
from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.formatting import pluralize
from specrail_analyzers.project import Project
lazy from specrail.builds.actions import require_user
lazy from specrail.builds.diagnosis import HealthCheckResult, check_preflight
lazy from specrail.lsp.commands import trust
lazy from specrail.sdlc.parameter_prompts import Choice, Prompt
lazy from specrail.verification.execution import VerificationCancelledError
lazy from specrail.verification.verifier import (
    Progress,
    RequirementResult,
    VerificationReport,
    select_tests,
    verify_requirements,
)
lazy from specrail_analyzers.api import Requirement

SAVE_METHOD = "specrail/save"

_REQUIREMENT_SCHEMA = {
    "type": "array",
    "items": {"type": "string"},
    "description": "Requirements or specs. Null selects all.",
}
_MAX_FAILED_NAME_COUNT = 3
_PREFLIGHT_HEADINGS = {"broken": "Failed:", "ok": "Passed:", "note": "Notes, which stop no build:"}

# The cancellation event of the active run, by project root.
_CANCEL_EVENTS: dict[str, Event] = {}


def has_runnable_tests(project: Project, requirement: Requirement) -> bool:
    """Return whether a test is bound to `requirement` or to a descendant that is not retired."""
    return any(
        not test.is_rule
        for member in project.requirements.get_subtree(requirement)
        if not member.is_retired
        for test in project.get_status(member).tests
    )


def _make_prompt(context: RequestContext, name: str, arguments: Arguments) -> Prompt:
    choices = [
        Choice(key := status.requirement.key, key, f"{status.requirement.title} · {status.summary}")
        for status in context.project.get_trace().requirements
        if has_runnable_tests(context.project, status.requirement)
    ]
    if not choices:
        raise SpecrailError("No requirement has a bound test.")
    return Prompt("Run the tests of which requirement?", [Choice(None, "All"), *choices])


@contextmanager
def _start_test_run(invocation: Invocation) -> Iterator[Event]:
    """Yield the cancellation event of a new run. A project has one run at a time."""
    if (root := invocation.session.root) in _CANCEL_EVENTS:
        cancel = invocation.server.format_command(VERIFICATION_COMMANDS["verify-cancel"])
        raise SpecrailError(f"This project's tests are already running. {cancel} stops them.")
    _CANCEL_EVENTS[root] = Event()
    try:
        yield _CANCEL_EVENTS[root]
    finally:
        # If the server is exiting, this stops the thread, which the interpreter would wait for.
        _CANCEL_EVENTS.pop(root).set()


async def _run_tests(
    invocation: Invocation, *, changed_only: bool = False, mutate: bool = False
) -> CommandResult:
    require_user(invocation.caller)
    names, session = _parse_names(invocation), invocation.session
    loop = asyncio.get_running_loop()
    with _start_test_run(invocation) as cancel_event:
        unsaved_paths = await _require_saved_inputs(invocation, names)
        async with show_progress(
            invocation.server, "Specrail: running tests", on_cancel=cancel_event.set
        ) as report_progress:
            verify = partial(
                verify_requirements,
                changed_only=changed_only,
                mutate=mutate,
                on_progress=_make_progress_callback(loop, report_progress),
                cancel_event=cancel_event,
            )
            try:
                report = await asyncio.to_thread(_verify_saved_files, session.root, names, verify)
            except VerificationCancelledError as error:
                return CommandResult(str(error), {"error": "cancelled"})
    session.refresh_results()
    messages = [_summarize_results(report.requirements, changed_only), *report.problems]
    if mutate:
        messages[0] += f" {_summarize_mutants(report.requirements)}"
    if unsaved_paths:
        unsaved_count = pluralize(len(unsaved_paths), "unsaved file")
        messages[0] += f" The tests did not see your edits to {unsaved_count}."
    results = [
        {
            "key": result.requirement.key,
            "outcome": result.outcome,
            "tests": [serialize_test(t, session.to_uri) for t in result.tests if not t.is_rule],
        }
        for result in report.requirements
    ]
    details = {"uri": session.to_uri(""), "requirements": results, "problems": report.problems}
    has_failure = any(result.outcome == "failed" for result in report.requirements)
    return CommandResult("\n".join(messages), details, failed=has_failure or bool(report.problems))


async def _run_preflight(invocation: Invocation) -> CommandResult:
    require_user(invocation.caller)
    await trust.prompt_before_build(invocation, "Run without it")
    loop = asyncio.get_running_loop()
    with _start_test_run(invocation) as cancel_event:
        async with show_progress(
            invocation.server, "Specrail: preflight", on_cancel=cancel_event.set
        ) as report_progress:

            def report_from_thread(text: str) -> None:
                loop.call_soon_threadsafe(report_progress, text)

            checks = check_preflight(invocation.caller.store, report_from_thread, cancel_event)
            results: list[HealthCheckResult] = await asyncio.to_thread(list, checks)
        if cancel_event.is_set():
            return CommandResult("The preflight was cancelled.", {"error": "cancelled"})
    messages = _format_preflight_results(results)
    if unsaved_paths := await invocation.session.get_unsaved_paths():
        unsaved_count = pluralize(len(unsaved_paths), "unsaved file")
        messages.append(f"The preflight did not see your edits to {unsaved_count}.")
    details = {"checks": [result._asdict() for result in results]}
    has_failure = any(result.status == "broken" for result in results)
    return CommandResult("\n\n".join(messages), details, failed=has_failure)


def _format_preflight_results(results: Sequence[HealthCheckResult]) -> list[str]:
    """Return a paragraph for each status of `results`, with what stops a build first."""
    paragraphs = []
    for status, heading in _PREFLIGHT_HEADINGS.items():
        if details := [result.detail for result in results if result.status == status]:
            paragraphs.append(f"{heading}\n{indent('\n'.join(details), '  ')}")
    return paragraphs


async def _cancel_tests(invocation: Invocation) -> CommandResult:
    if not (cancel_event := _CANCEL_EVENTS.get(invocation.session.root)):
        return CommandResult("No tests are running.")
    cancel_event.set()
    return CommandResult("")


def _parse_names(invocation: Invocation) -> list[str]:
    title, properties = invocation.command.title, invocation.command.get_schema()["properties"]
    if unknown_names := invocation.arguments.keys() - properties.keys():
        raise SpecrailError(f"{title} has no parameter {min(unknown_names)}.")
    match invocation.arguments.get("requirement"):
        case None:
            return []
        case [_, *_] as names if all(isinstance(name, str) and name.strip() for name in names):
            return list(names)
    raise SpecrailError(f"The requirement of {title} must be an ID, a list of IDs or null.")


def _find_requirements(project: Project, names: Sequence[str]) -> list[Requirement]:
    """Return the requirements in `names`, or all. A name may list IDs, separated by spaces."""
    if not names:
        return list(project.requirements)
    words = (w for n in names for w in ([n] if project.select_requirements(n) else n.split()))
    return project.find_requirements(*words)


async def _require_saved_inputs(invocation: Invocation, names: Sequence[str]) -> set[str]:
    """Have the user save the files that the results depend on, and return other unsaved paths."""
    session, server = invocation.session, invocation.server
    if not (unsaved_paths := set(await session.get_unsaved_paths())):
        return unsaved_paths
    paths = await session.run_query(lambda context: _list_input_paths(context.project, names))
    paths &= unsaved_paths
    if paths and server.supports_method(SAVE_METHOD):
        message = "The tests run on the saved files, and these have unsaved edits."
        await invocation.ui.confirm(message, "Save and run", "\n".join(sorted(paths)))
        params = {"uri": session.to_uri(""), "paths": sorted(paths)}
        await server.protocol.send_request_async(SAVE_METHOD, params)
        unsaved_paths = set(await session.get_unsaved_paths())
    if remaining_paths := paths & unsaved_paths:
        raise SpecrailError(
            f"Save {min(remaining_paths)} first: the tests run on the files as they are on disk."
        )
    return unsaved_paths


def _list_input_paths(project: Project, names: Sequence[str]) -> set[str]:
    """Return the specs and test files of `names`, and the files that those tests last executed."""
    catalog = project.requirements
    requirements = [r for p in _find_requirements(project, names) for r in catalog.get_subtree(p)]
    paths = {requirement.spec.path for requirement in requirements}
    verification = project.verification
    for test in select_tests(project, requirements):
        paths.add(test.path)
        if result := verification.find_result(test.path, test.source.line, test.source.name):
            paths.update(entry.path for entry in result.test.lines)
    return paths


def _make_progress_callback(
    loop: asyncio.AbstractEventLoop, report_progress: Callable[[str], None]
) -> Callable[[Progress], None]:
    """Return a callback for the run's thread, which reports each distinct count once."""
    previous = None

    def on_progress(progress: Progress) -> None:
        nonlocal previous
        if progress != previous:
            previous = progress
            text = f"{progress.finished_count:,} of {progress.total_count:,} {progress.unit}"
            loop.call_soon_threadsafe(report_progress, text)

    return on_progress


def _verify_saved_files(
    root: str,
    names: Sequence[str],
    verify: Callable[[Project, list[Requirement]], VerificationReport],
) -> VerificationReport:
    """Open a second project, since the session's has buffers and belongs to another thread."""
    project = Project(root, only="specs")
    for diagnostic in project.config_diagnostics:
        raise SpecrailError(diagnostic.message_with_location)
    return verify(project, _find_requirements(project, names))


def _summarize_results(results: Sequence[RequirementResult], changed_only: bool) -> str:
    if not (tested := [result for result in results if result.tests]):
        return "No result is outdated." if changed_only else "There is no bound test to run."
    counts = Counter(result.outcome for result in tested)
    totals = ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(counts.items()))
    summary = f"{pluralize(len(tested), 'requirement')}: {totals}."
    if failed_labels := [r.requirement.label for r in tested if r.outcome == "failed"]:
        ending = "…" if failed_labels[_MAX_FAILED_NAME_COUNT:] else "."
        summary += f" Failed: {', '.join(failed_labels[:_MAX_FAILED_NAME_COUNT])}{ending}"
    return summary


def _summarize_mutants(results: Sequence[RequirementResult]) -> str:
    summaries = [result.mutation for result in results if result.mutation]
    if not any(summary.killed_count or summary.survivors for summary in summaries):
        return "No mutant was tested."
    survivors = {mutant for summary in summaries for mutant in summary.survivors}
    text = f"{pluralize(len(survivors), 'mutant')} survived."
    has_untried = any(summary.untried_count for summary in summaries)
    return f"{text} The time budget left some untried." if has_untried else text


def _make_editor_command(
    command: BuildCommand, run: Callable[[Invocation], Awaitable[CommandResult]]
) -> EditorCommand:
    properties = dict.fromkeys(command.parameters, _REQUIREMENT_SCHEMA)
    return EditorCommand(
        f"specrail.{command.id}",
        command.title,
        command.description,
        get_schema=lambda: {"type": "object", "properties": properties},
        prompted_parameters=command.parameters,
        make_prompt=_make_prompt,
        run=run,
        metadata={"capability": "verification", "security": "person", "aliases": ()},
    )


_HANDLERS: dict[str, Callable[[Invocation], Awaitable[CommandResult]]] = {
    "verify": _run_tests,
    "verify-changed": partial(_run_tests, changed_only=True),
    "verify-mutate": partial(_run_tests, mutate=True),
    "preflight": _run_preflight,
    "verify-cancel": _cancel_tests,
}
VERIFICATION_EDITOR_COMMANDS = {
    name: _make_editor_command(command, _HANDLERS[name])
    for name, command in VERIFICATION_COMMANDS.items()
}
