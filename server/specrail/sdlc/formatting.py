"""Formats the replies and errors of tools for a user, with each next step as a command."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from specrail.lifecycle.messages import (
    TERMINAL_APPROVE_COMMAND,
    ApprovalStep,
    NextStep,
    ReviewStep,
    Step,
    ToolStep,
    get_error_message,
    render_message,
)
from specrail.sdlc.commands import COMMANDS, BuildCommand, Command
from specrail.store.approvals import ACTION_PREFIX
from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.formatting import escape_control_characters
lazy from specrail.sdlc.service import ToolReply

type CommandFormatter = Callable[[Command], str]

# If several commands share a tool, the first one represents it.
COMMAND_BY_TOOL = {command.tool: command for command in reversed(COMMANDS)}


def format_terminal_command(command: Command) -> str:
    return f"`specrail sdlc {command.id}`"


def format_editor_command(command: Command | BuildCommand) -> str:
    return f'"{command.title}"'


def format_artifact(artifact: str) -> str:
    """Return the name of `artifact` for a user, to whom the digest of an action means nothing."""
    return "this action" if artifact.startswith(ACTION_PREFIX) else artifact


def format_message(
    text: str,
    format_command: CommandFormatter = format_terminal_command,
    approve_command: str = TERMINAL_APPROVE_COMMAND,
) -> str:
    """Format the steps of `text`, if it is a `Message`. The rest of it is never modified."""

    def format_step(step: Step) -> str:
        if isinstance(step, NextStep):
            return render_message(step.text, format_step)
        if isinstance(step, ApprovalStep):
            return step.format_command(approve_command)
        if isinstance(step, ReviewStep):
            return str(step)
        return format_command(COMMAND_BY_TOOL[step])

    return render_message(text, format_step)


def format_editor_message(text: str, format_command: CommandFormatter, next_step: str = "") -> str:
    """Like `format_message`, but without terminal commands. `next_step` replaces a `NextStep`."""

    def format_step(step: Step) -> str:
        if isinstance(step, NextStep):
            return next_step or render_message(step.text, format_step)
        if isinstance(step, ApprovalStep):
            names = map(format_artifact, step.artifacts)
            return f"{format_command(COMMAND_BY_TOOL[ToolStep.APPROVE])} for {', '.join(names)}"
        if isinstance(step, ReviewStep):
            return f"review {step.build_id}"
        return format_command(COMMAND_BY_TOOL[step])

    return render_message(text, format_step)


def format_reply(
    reply: ToolReply,
    format_command: CommandFormatter = format_terminal_command,
    approve_command: str = TERMINAL_APPROVE_COMMAND,
) -> str:
    """Return the text of `reply`, with formatted steps and escaped control characters."""
    return escape_control_characters(format_message(reply.text, format_command, approve_command))


def format_error(
    error: BaseException, format_command: CommandFormatter = format_terminal_command
) -> str:
    """Return the message of `error`, with formatted steps."""
    return format_message(get_error_message(error), format_command)


@contextmanager
def format_errors_for_terminal() -> Iterator[None]:
    """Re-raise a `SpecrailError` with terminal commands and escaped control characters."""
    try:
        yield
    except SpecrailError as error:
        raise SpecrailError(escape_control_characters(format_error(error))) from error
