"""The lens and the code actions that bind existing tests to requirements."""

from collections.abc import Iterator

from lsprotocol import types

from specrail.builds.settings_sources import get_builder_title
from specrail.lsp.commands.builds import BUILD_EDITOR_COMMANDS
from specrail.lsp.commands.suggestion import SUGGEST_COMMAND
from specrail.lsp.handlers.command_actions import BUILD_KIND
from specrail.lsp.session import RequestContext
lazy from specrail_analyzers.api import Requirement


def make_suggest_command(uri: str, requirement: Requirement, label: str = "") -> types.Command:
    """Return the command that binds a test to `requirement`. Its title includes any `label`."""
    title = f"Bind a test to {label}…" if label else "Bind a test…"
    return SUGGEST_COMMAND.to_lsp_command(title, uri, requirement=requirement.key)


def iter_suggestion_actions(
    context: RequestContext, path: str, lines: range
) -> Iterator[types.CodeAction]:
    """Yield the actions for a definition without a bound test. Only their commands rank tests."""
    project = context.project
    requirements = project.filter_unbound_requirements(
        r for r in project.find_requirements_on_line(path, lines.start) if r.spec.path == path
    )
    if not requirements or not project.has_test_files():
        return
    uri = context.converter.to_uri(path)
    for requirement in requirements:
        label = requirement.label if requirements[1:] else ""
        command = make_suggest_command(uri, requirement, label)
        yield types.CodeAction(command.title, types.CodeActionKind.QuickFix, command=command)
    title = f"Bind tests with {get_builder_title()}"
    command = BUILD_EDITOR_COMMANDS["bind-tests"].to_lsp_command(title, uri, spec=path)
    yield types.CodeAction(title, BUILD_KIND, command=command)
