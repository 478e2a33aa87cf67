"""Registers the editor commands and `specrail.goTo`, and describes the commands to clients."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams

from specrail.lsp.commands.builds import BUILD_EDITOR_COMMANDS
from specrail.lsp.commands.command import EditorCommand, execute_command
from specrail.lsp.commands.lifecycle import LIFECYCLE_EDITOR_COMMANDS
from specrail.lsp.commands.runs import RUN_EDITOR_COMMANDS
from specrail.lsp.commands.suggestion import SUGGEST_COMMAND
from specrail.lsp.commands.verification import VERIFICATION_EDITOR_COMMANDS
from specrail.lsp.converters import LspConverter
from specrail.lsp.server import Server
from specrail.lsp.user_interface import PromptCancelledError, UserInterface, serialize_prompt
from specrail_analyzers.errors import SpecrailError
lazy from specrail.sdlc.parameter_prompts import Choice, Prompt

_GO_TO_COMMAND = "specrail.goTo"

EDITOR_COMMANDS = {
    command.name: command
    for command in (
        *BUILD_EDITOR_COMMANDS.values(),
        *VERIFICATION_EDITOR_COMMANDS.values(),
        SUGGEST_COMMAND,
        *LIFECYCLE_EDITOR_COMMANDS.values(),
        *RUN_EDITOR_COMMANDS.values(),
    )
}


def register(server: Server) -> None:
    @server.command(_GO_TO_COMMAND)
    async def show_target(*arguments: Any) -> None:
        targets, ui = dict(map(_parse_target, arguments)), UserInterface(server, "Go to")
        with suppress(PromptCancelledError):
            if title := await _select_target(ui, list(targets)):
                await ui.show_line(*targets[title], fallback_message=f"See {title}")

    for command in EDITOR_COMMANDS.values():
        _register_command(server, command)

    @server.feature("specrail/commands")
    def list_commands(params: dict[str, Any]) -> list[dict[str, object]]:
        return [*map(describe_command, EDITOR_COMMANDS.values())]

    @server.feature("specrail/question")
    async def get_prompt(params: dict[str, Any]) -> dict[str, object] | None:
        command, name = EDITOR_COMMANDS.get(params.get("command", "")), params.get("parameter", "")
        if not command or name not in command.get_schema()["properties"]:
            raise JsonRpcInvalidParams("There is no such command, or it has no such parameter.")
        arguments = params.get("arguments") or {}
        if not (sessions := server.get_sessions(params.get("uri"))):
            return None
        try:
            prompt = await sessions[0].run_query(
                lambda context: command.make_prompt(context, name, arguments)
            )
        except SpecrailError:
            return None
        return serialize_prompt(prompt)


def describe_command(command: EditorCommand) -> dict[str, object]:
    return {
        "command": command.name,
        "id": command.name.rpartition(".")[2],
        "title": command.title,
        "description": command.description,
        "asks": list(command.prompted_parameters),
        "schema": command.get_schema(),
        **command.metadata,
    }


def make_go_to_command(
    title: str,
    targets: Iterable[tuple[str, int]],
    converter: LspConverter,
    names: Sequence[str] = (),
) -> types.Command:
    """Return a command that opens a (path, line) target. The user selects one of several.

    `names` labels the targets. The default is their locations.
    """
    arguments = [
        {
            "title": names[index] if names else f"{path}:{line}",
            "uri": converter.to_uri(path),
            "line": line,
        }
        for index, (path, line) in enumerate(targets)
    ]
    return types.Command(title, _GO_TO_COMMAND, arguments=arguments)


def _parse_target(argument: object) -> tuple[str, tuple[str, int]]:
    match argument:
        case {"title": str(title), "uri": str(uri), "line": int(line)} if line > 0:
            return title, (uri, line)
    raise JsonRpcInvalidParams("Each argument must have a title, a uri and a positive line.")


async def _select_target(ui: UserInterface, titles: list[str]) -> str | None:
    if len(titles) < 2:
        return next(iter(titles), None)
    return await ui.prompt(Prompt("Go to", [Choice(title, title) for title in titles]))


def _register_command(server: Server, command: EditorCommand) -> None:
    @server.command(command.name)
    async def handle(*arguments: Any) -> Any:
        return await execute_command(server, command, arguments)
