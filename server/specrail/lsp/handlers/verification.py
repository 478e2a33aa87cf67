"""Lenses and code actions that run bound tests, and the requirements that a function serves."""

from collections.abc import Iterator, Sequence

from lsprotocol import types

from specrail.lsp.commands.verification import VERIFICATION_EDITOR_COMMANDS, has_runnable_tests
from specrail.lsp.handlers.commands import make_go_to_command
from specrail.lsp.session import RequestContext
from specrail_analyzers.diagnostics import Span
lazy from specrail_analyzers.api import Requirement, ServedRequirement

VERIFY_KIND = "specrail.verify"

_MAX_LABEL_COUNT = 3
_MAX_TARGET_COUNT = 30


def make_verify_command(title: str, uri: str, requirements: Sequence[Requirement]) -> types.Command:
    keys = [requirement.key for requirement in requirements]
    return VERIFICATION_EDITOR_COMMANDS["verify"].to_lsp_command(title, uri, requirement=keys)


def iter_function_commands(
    context: RequestContext, path: str
) -> Iterator[tuple[Span, list[types.Command]]]:
    """Yield the commands for the lenses of each function in `path`."""
    converter = context.converter
    for function, served in context.project.iter_implementations(path):
        requirements = [entry.requirement for entry in served]
        title = " · ".join([f"Serves {_format_labels(requirements)}", *_list_remarks(served)])
        listed = requirements[:_MAX_TARGET_COUNT]
        targets = [(r.spec.path, r.definition.span.line) for r in listed]
        names = [f"{r.key} {r.title}" for r in listed]
        commands = [make_go_to_command(title, targets, converter, names)]
        if unconfirmed := _filter_unconfirmed(served):
            commands.append(make_verify_command("Run tests", converter.to_uri(path), unconfirmed))
        yield function.span, commands


def iter_verify_actions(
    context: RequestContext, path: str, lines: range
) -> Iterator[types.CodeAction]:
    """Yield an action for the requirements on the first of `lines`, or else for its function's."""
    project = context.project
    cited = project.find_requirements_on_line(path, lines.start)
    requirements = [r for r in cited if has_runnable_tests(project, r)]
    if not requirements and (enclosing := list(project.iter_implementations(path, lines.start))):
        served = enclosing[-1].requirements
        requirements = _filter_unconfirmed(served) or [entry.requirement for entry in served]
    if requirements:
        title = f"Run the tests of {_format_labels(requirements)}"
        command = make_verify_command(title, context.converter.to_uri(path), requirements)
        yield types.CodeAction(title, VERIFY_KIND, command=command)


def _filter_unconfirmed(served: Sequence[ServedRequirement]) -> list[Requirement]:
    return [entry.requirement for entry in served if entry.has_failed or entry.is_outdated]


def _list_remarks(served: Sequence[ServedRequirement]) -> list[str]:
    counts = {
        "FAILED": sum(entry.has_failed for entry in served),
        "outdated": sum(entry.is_outdated for entry in served),
    }
    return [
        remark if count == len(served) else f"{count:,} {remark}"
        for remark, count in counts.items()
        if count
    ]


def _format_labels(requirements: Sequence[Requirement]) -> str:
    labels = ", ".join(requirement.label for requirement in requirements[:_MAX_LABEL_COUNT])
    omitted_count = len(requirements) - _MAX_LABEL_COUNT
    return f"{labels} and {omitted_count:,} more" if omitted_count > 0 else labels
