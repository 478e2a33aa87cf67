"""The editor command that binds one of the suggested tests to a requirement."""

import asyncio

from lsprotocol import types

from specrail.lsp.commands.command import Arguments, CommandResult, EditorCommand, Invocation
from specrail.lsp.server import show_progress
from specrail.lsp.session import RequestContext
from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.formatting import escape_control_characters
lazy from specrail.sdlc.parameter_prompts import Choice, Prompt, make_choice_prompt
lazy from specrail_analyzers.api import Requirement, SuggestionRanking

_PROPERTIES = {"requirement": {"type": "string", "description": "The ID of one requirement."}}


def _make_prompt(context: RequestContext, name: str, arguments: Arguments) -> Prompt:
    unbound = context.project.filter_unbound_requirements(context.project.requirements)
    return make_choice_prompt(
        "Bind a test to which requirement?",
        (Choice(requirement.key, requirement.key, requirement.title) for requirement in unbound),
        "No requirement needs a bound test.",
    )


async def _bind_test(invocation: Invocation) -> CommandResult:
    session, ui, name = invocation.session, invocation.ui, invocation.arguments["requirement"]

    def create_ranking(context: RequestContext) -> tuple[Requirement, SuggestionRanking]:
        requirements = context.project.find_requirements(name) if isinstance(name, str) else []
        if len(requirements) != 1:
            raise SpecrailError(f"{invocation.command.title} takes the ID of one requirement.")
        return requirements[0], context.project.create_suggestion_ranking(requirements)

    async with show_progress(invocation.server, "Specrail: ranking tests"):
        requirement, ranking = await session.run_query(create_ranking)
        key = requirement.key
        # Git and the scoring run outside the analysis thread, so diagnostics keep up with typing.
        tests = (await asyncio.to_thread(ranking.rank_tests))[key]
    if not tests:
        return CommandResult(
            f"No existing test resembles {key}. To bind one yourself, write the comment "
            f"`{requirement.binding}` above it."
        )
    choices = [
        Choice(str(index), escape_control_characters(test.name), f"{test.path}:{test.line}")
        for index, test in enumerate(tests)
    ]
    if not (answer := await ui.prompt(Prompt(f"Which test verifies {key}?", choices))):
        return CommandResult("")
    test = tests[int(answer)]

    # The text may have changed while the prompt was open, so the edit is computed now.
    def compute_edit(context: RequestContext) -> tuple[types.WorkspaceEdit, str, int]:
        if not (edit := context.project.compute_binding_edit(key, test)):
            raise SpecrailError(f"{key} or the selected test no longer exists.")
        converter = context.converter
        return converter.to_workspace_edit([edit]), converter.to_uri(edit.path), edit.span.line

    edit, uri, line = await session.run_query(compute_edit)
    if not await ui.apply_edit(edit):
        return CommandResult("", failed=True)
    # The editor may have applied the edit to a buffer that it does not show.
    await ui.show_line(uri, line, fallback_message=f"See {test.path}:{line}")
    return CommandResult(f"Bound to {key}. Check the test, then save and commit it.")


SUGGEST_COMMAND = EditorCommand(
    "specrail.suggest",
    "Bind a Test",
    "Choose one of the existing tests that most resemble a requirement, and bind it",
    get_schema=lambda: {"type": "object", "properties": _PROPERTIES, "required": [*_PROPERTIES]},
    prompted_parameters=tuple(_PROPERTIES),
    make_prompt=_make_prompt,
    run=_bind_test,
    metadata={"capability": "verification", "security": "person", "aliases": ()},
)
