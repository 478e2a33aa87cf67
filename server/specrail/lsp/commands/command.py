"""The definition of an editor command, and the steps that run one."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from lsprotocol import types

from specrail.lifecycle.context import CallerContext
from specrail.lifecycle.messages import get_error_message
from specrail.lsp.server import Server, show_progress
from specrail.lsp.session import RequestContext, Session
from specrail.lsp.user_interface import PromptCancelledError, UserInterface, is_long_message
from specrail.sdlc.formatting import format_editor_message
from specrail.sdlc.next_steps import Suggestion, list_message_actions
from specrail_analyzers.errors import SpecrailError
lazy from specrail.sdlc.parameter_prompts import Choice, Prompt

type Arguments = dict[str, Any]
# `dataclass` evaluates annotations. The alias keeps it from resolving the lazy `Prompt`.
type PromptFactory = Callable[[RequestContext, str, Arguments], Prompt]


class CommandResult(NamedTuple):
    text: str
    details: Mapping[str, Any] = {}
    failed: bool = False
    file: Path | None = None
    """A file to open instead of showing `text`."""
    notice: Suggestion | None = None
    """A notification with buttons. It replaces a short `text`, and accompanies a long one."""


@dataclass(frozen=True)
class EditorCommand:
    name: str
    title: str
    description: str
    get_schema: Callable[[], dict[str, Any]]
    """Returns the JSON Schema of the parameters. It is a function, so that pydantic loads
    lazily.
    """
    prompted_parameters: Sequence[str]
    """The parameters to prompt for, in order, if the arguments omit them."""
    make_prompt: PromptFactory
    """Creates the prompt for a parameter from the arguments so far, on the analysis thread."""
    run: Callable[[Invocation], Awaitable[CommandResult]]
    metadata: Mapping[str, object] = field(default_factory=dict)
    """Additional fields of the command's entry in `specrail/commands`."""

    def to_lsp_command(self, title: str, uri: str, /, **arguments: object) -> types.Command:
        """Return the LSP command for a code action or lens in the file at `uri`."""
        return types.Command(title, self.name, arguments=[{"uri": uri, **arguments}])


@dataclass(frozen=True)
class Invocation:
    """One execution of `command`, with its complete arguments."""

    command: EditorCommand
    server: Server
    session: Session
    ui: UserInterface
    arguments: Arguments

    @property
    def caller(self) -> CallerContext:
        return CallerContext.from_editor(self.session.root)

    def require_text_arguments(self) -> None:
        """Raise `SpecrailError` for an unknown argument, or for one that is not a string."""
        title, schema = self.command.title, self.command.get_schema()
        for name, value in self.arguments.items():
            if name not in schema["properties"]:
                raise SpecrailError(f"{title} has no parameter {name}.")
            if not isinstance(value, str) and (value is not None or name in schema["required"]):
                raise SpecrailError(f"The {name} of {title} must be text.")

    async def run_in_thread[T](self, function: Callable[[], T]) -> T:
        """Run the blocking `function` in a thread, with a progress indicator in the editor."""
        async with show_progress(self.server, f"Specrail: {self.command.title}"):
            return await asyncio.to_thread(function)


async def execute_command(
    server: Server, command: EditorCommand, raw_arguments: Sequence[Any]
) -> Any:
    """Run `command` in a task that outlives a cancelled request, so its result is always shown."""
    ui = UserInterface(server, command.title)
    task = server.create_task(_run_command(server, command, ui, raw_arguments))
    futures: list[asyncio.Future[Any]] = [task, ui.form_opened]
    await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
    return task.result() if task.done() else None


async def _run_command(
    server: Server, command: EditorCommand, ui: UserInterface, raw_arguments: Sequence[Any]
) -> dict[str, object] | None:
    message_type, project_uri = types.MessageType.Warning, ""
    try:
        if not server.is_trusted:
            raise SpecrailError(f"{command.title} is off, because the workspace is not trusted.")
        arguments = _parse_arguments(command, raw_arguments)
        session = await _select_session(server, ui, arguments.pop("uri", None))
        project_uri = session.to_uri("")
        await _prompt_missing_arguments(command, session, ui, arguments)
        try:
            result = await command.run(Invocation(command, server, session, ui, arguments))
        finally:
            await session.reload_runs()
    except PromptCancelledError:
        return None
    except SpecrailError as error:
        result = make_error_result(server, error)
    except Exception as error:
        logging.exception("%s failed", command.name)
        message_type = types.MessageType.Error
        result = CommandResult(f"{command.title} failed: {error!r}", failed=True)
    message_type = message_type if result.failed else types.MessageType.Info
    if result.file:
        ui.open_file(result.file)
    elif result.text and (not result.notice or is_long_message(result.text)):
        ui.show_message(result.text, message_type)
    if result.notice:
        ui.show_notice(project_uri, *result.notice, message_type)
    return {"text": result.text, "details": dict(result.details), "failed": result.failed}


def make_error_result(server: Server, error: Exception) -> CommandResult:
    """Return the failed result for `error`, with a button for each step that its message names."""
    message = get_error_message(error)
    text = format_editor_message(message, server.format_command)
    actions = list_message_actions(message)
    return CommandResult(text, failed=True, notice=Suggestion(text, actions) if actions else None)


def _parse_arguments(command: EditorCommand, raw_arguments: Sequence[Any]) -> Arguments:
    """Merge named arguments, which are objects, with positional values for the prompted
    parameters.
    """
    positional = [
        value for value in raw_arguments if value is not None and not isinstance(value, dict)
    ]
    if len(positional) > len(command.prompted_parameters):
        expected_names = ", ".join(command.prompted_parameters) or "nothing"
        raise SpecrailError(
            f"Too many arguments: by position, {command.title} takes {expected_names}."
        )
    named = {k: v for value in raw_arguments if isinstance(value, dict) for k, v in value.items()}
    return dict(zip(command.prompted_parameters, positional, strict=False)) | named


async def _select_session(server: Server, ui: UserInterface, uri: object) -> Session:
    sessions = {session.root: session for session in server.get_sessions(uri)}
    if not sessions:
        raise SpecrailError("No project is open here. Open a folder first.")
    if len(sessions) == 1:
        return next(iter(sessions.values()))
    choices = [Choice(root, os.path.basename(root), root) for root in sessions]
    return sessions[str(await ui.prompt(Prompt("Which project?", choices)))]


async def _prompt_missing_arguments(
    command: EditorCommand, session: Session, ui: UserInterface, arguments: Arguments
) -> None:
    async def prompt_argument(name: str) -> str | None:
        prompt = await session.run_query(
            lambda context: command.make_prompt(context, name, arguments)
        )
        return await ui.prompt(prompt)

    for name in command.prompted_parameters:
        if name not in arguments:
            arguments[name] = await prompt_argument(name)
        schema = command.get_schema()["properties"][name]
        if isinstance(arguments[name], str) and schema.get("type") == "array":
            arguments[name] = [arguments[name]]
