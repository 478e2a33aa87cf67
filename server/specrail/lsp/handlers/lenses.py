"""Code lenses with states and counts, and inlay hints with titles."""

from collections.abc import Iterator
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

from lsprotocol import types

from specrail.builds.settings_sources import get_builder_title
from specrail.lsp.commands.builds import BUILD_EDITOR_COMMANDS
from specrail.lsp.commands.verification import has_runnable_tests
from specrail.lsp.converters import to_line_numbers
from specrail.lsp.handlers.command_actions import iter_build_commands, iter_task_commands
from specrail.lsp.handlers.commands import make_go_to_command
from specrail.lsp.handlers.suggestion import make_suggest_command
from specrail.lsp.handlers.verification import iter_function_commands, make_verify_command
from specrail.lsp.server import Server
from specrail.lsp.session import RequestContext
from specrail_analyzers.diagnostics import Span
lazy from specrail_analyzers.api import RequirementStatus, list_evidence_entries, summarize_evidence

_MAX_TARGET_COUNT = 12
_MAX_TITLE_LENGTH = 50


class _StatusSummary(NamedTuple):
    # The `RequirementStatus` that the other fields were derived from.
    status: object
    title: str
    targets: list[tuple[str, int]]
    has_runnable_tests: bool


def register(server: Server) -> None:
    server.register_query(types.TEXT_DOCUMENT_CODE_LENS, _get_lenses, waits_for_index=True)

    @server.feature(types.TEXT_DOCUMENT_INLAY_HINT)
    async def get_inlay_hints(params: types.InlayHintParams) -> list[types.InlayHint] | None:
        if not server.shows_inlay_hints:
            return []
        query = partial(_get_inlay_hints, lines=to_line_numbers(params.range))
        return await server.run_query(params.text_document.uri, query, waits_for_index=True)


def _get_lenses(
    context: RequestContext, path: str, params: types.CodeLensParams
) -> list[dict[str, object]]:
    """Return the lenses of `path` as plain JSON. The Neovim plugin parses their titles."""
    lenses: list[dict[str, object]] = []
    for span, commands in chain(
        _iter_commands(context, path), iter_function_commands(context, path)
    ):
        range_ = context.converter.to_range_json(path, span)
        lenses += [{"range": range_, "command": _serialize_command(c)} for c in commands]
    return lenses


def _serialize_command(command: types.Command) -> dict[str, object]:
    return {"title": command.title, "command": command.command, "arguments": command.arguments}


def _iter_commands(
    context: RequestContext, path: str
) -> Iterator[tuple[Span, list[types.Command]]]:
    """Yield the commands at each requirement and each task in `path`."""
    uri, builder = context.converter.to_uri(path), get_builder_title()
    has_test_files = cache(context.project.has_test_files)
    for symbol, status in context.project.iter_annotations(path):
        requirement = symbol.requirements[0]
        if symbol.is_definition:
            _, title, targets, has_tests = _summarize_status(context, status)
        else:
            name = "" if requirement.is_heading else f"{requirement.label}: "
            title = f"{name}{_truncate_title(requirement.title)} · {status.summary}"
            targets = [(requirement.spec.path, requirement.definition.span.line)]
        commands = [make_go_to_command(title, targets, context.converter)]
        if symbol.is_definition:
            commands += iter_build_commands(context, uri, status, builder, in_lens=True)
            if has_tests:
                commands.append(make_verify_command("Run tests", uri, [requirement]))
            elif _offers_build(commands) and not status.children and has_test_files():
                commands.append(make_suggest_command(uri, requirement))
        yield symbol.span, commands
    for item in context.project.list_task_items(path):
        commands = [*iter_task_commands(context, uri, item, builder, in_lens=True)]
        yield Span(item.task.line, 1, 1), commands


def _summarize_status(context: RequestContext, status: RequirementStatus) -> _StatusSummary:
    """The result is cached. An edit replaces the statuses that it affects, and their ancestors."""
    summary: _StatusSummary | None = context.lens_summaries.get(status.requirement.key)
    if summary is None or summary.status is not status:
        summary = context.lens_summaries[status.requirement.key] = _StatusSummary(
            status,
            " · ".join([status.summary, *summarize_evidence(status)]),
            _get_evidence_targets(status),
            has_runnable_tests(context.project, status.requirement),
        )
    return summary


def _offers_build(commands: list[types.Command]) -> bool:
    """Return whether `commands` are those of an unfinished requirement that has no open build."""
    return any(command.command == BUILD_EDITOR_COMMANDS["build"].name for command in commands)


def _get_inlay_hints(context: RequestContext, path: str, lines: range) -> list[types.InlayHint]:
    return [
        types.InlayHint(
            context.converter.to_position(path, symbol.span.line, symbol.span.end),
            _truncate_title(symbol.requirements[0].title),
            padding_left=True,
        )
        for symbol in context.project.iter_symbols(path, lines)
        if not symbol.is_definition
        if len(symbol.requirements) == 1 and symbol.requirements[0].title
    ]


def _get_evidence_targets(status: RequirementStatus) -> list[tuple[str, int]]:
    entries = list_evidence_entries(status)
    targets = [(entry.path, entry.line) for entry in entries if entry.path and entry.line]
    return targets[:_MAX_TARGET_COUNT]


def _truncate_title(title: str) -> str:
    return title if len(title) <= _MAX_TITLE_LENGTH else f"{title[: _MAX_TITLE_LENGTH - 1]}…"
