"""Messages that contain structured next steps.

A model calls `sdlc_plan`, a terminal user runs `specrail sdlc plan`, and an editor user chooses
"Plan". A `Message` stores such a step separately from the text around it, so that a front end can
format the step without searching the text, which may include the user's own words.
"""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import StrEnum
from string.templatelib import Template
from typing import NamedTuple, Self, TypeIs

from specrail.store.runs import Run

TERMINAL_APPROVE_COMMAND = "specrail approve"


class ToolStep(StrEnum):
    """A next step that consists of calling a tool. The value is the tool's name."""

    AGENTS = "sdlc_agents"
    APPROVE = "sdlc_approve"
    BUILD_NEXT = "sdlc_build_next"
    CLARIFY = "sdlc_clarify"
    DASHBOARD = "sdlc_dashboard"
    DECIDE = "sdlc_decide"
    DECISIONS = "sdlc_decisions"
    DELEGATE = "sdlc_delegate"
    DOR_CHECK = "sdlc_dor_check"
    MEMORY = "sdlc_memory"
    ORCHESTRATE = "sdlc_orchestrate"
    PLAN = "sdlc_plan"
    ROLLBACK = "sdlc_rollback"
    SPEC = "sdlc_spec"
    START = "sdlc_start"
    STATUS = "sdlc_status"
    TRACE = "sdlc_trace"
    VALIDATE = "sdlc_validate"


class ApprovalStep(NamedTuple):
    """A next step in which the user approves `artifacts`."""

    artifacts: tuple[str, ...]
    run_id: str | None = None
    """The run that the command has to name, if it cannot be the current run."""

    def format_command(self, command: str = TERMINAL_APPROVE_COMMAND) -> str:
        options = ("--run-id", self.run_id) if self.run_id else ()
        return f"{command} {shlex.join([*options, *self.artifacts])}"

    def __str__(self) -> str:
        return self.format_command()


class NextStep(NamedTuple):
    """The next step of a whole run. An editor replaces `text` with its own wording and buttons."""

    run_id: str
    text: str

    def __str__(self) -> str:
        return str(self.text)


class ReviewStep(NamedTuple):
    """A next step in which the user reviews the build `build_id`."""

    build_id: str

    def __str__(self) -> str:
        return f"specrail review {self.build_id}"


type Step = ToolStep | ApprovalStep | ReviewStep | NextStep


class Message(str):
    """Text with embedded steps. As a plain string, it is the wording for a model.

    Create one from a template string, such as `Message(t"Call {ToolStep.PLAN}.")`. Any other string
    operation, including an f-string, returns a plain string in which the steps are only text.
    """

    parts: tuple[str | Step, ...]

    def __new__(cls, *values: object) -> Self:
        items = list(_expand_templates(values))
        message = super().__new__(cls, "".join(map(str, items)))
        message.parts = tuple(part for item in items for part in _get_parts(item))
        return message


def render_message(text: str, format_step: Callable[[Step], str]) -> str:
    """Return `text` with each of its steps formatted by `format_step`."""
    return "".join(format_step(part) if _is_step(part) else part for part in _get_parts(text))


def list_steps(text: str) -> list[Step]:
    return [part for part in _get_parts(text) if _is_step(part)]


def join_lines(lines: Iterable[str | Template], separator: str = "\n") -> Message:
    """Join `lines` like `str.join`, preserving their steps."""
    values = [value for line in lines for value in (separator, line)]
    return Message(*values[1:])


def format_fields(fields: Mapping[str, str | None]) -> Message:
    """Return a `label: value` line for each non-empty value in `fields`."""
    return join_lines(t"{label}: {value}" for label, value in fields.items() if value)


def parse_instructions(text: str) -> Message:
    """Convert the tool names in a role's instructions to steps. Never pass the user's text."""
    pieces = re.split(rf"`?\b({'|'.join(ToolStep)})\b`?", text)
    # `re.split` puts the captured tool names at the odd indexes.
    parts = (ToolStep(piece) if index % 2 else piece for index, piece in enumerate(pieces))
    # A model gets `text` verbatim, including any backticks around the tool names.
    message = str.__new__(Message, text)
    message.parts = tuple(parts)
    return message


def get_error_message(error: BaseException) -> str:
    """Return the message of `error`. Unlike `str(error)`, this preserves its steps."""
    match error.args:
        case [Message() as message]:
            return message
    return str(error)


def describe_approval(run: Run, artifacts: list[str]) -> Message:
    """Return the noun phrase that asks for the approval of `artifacts`, with the command for it."""
    # A build's run is never the current run.
    step = ApprovalStep(tuple(artifacts), run.id if run.is_build_run() else None)
    return Message(t"the user's approval: {step}")


def describe_missing_plan(run: Run) -> Message:
    return Message(t"The run {run.id} has no plan. Make one with {ToolStep.PLAN}.")


def _expand_templates(values: Iterable[object]) -> Iterator[object]:
    """Yield `values`, replacing each template by its strings and its interpolated values."""
    for value in values:
        if isinstance(value, Template):
            items = (item if isinstance(item, str) else item.value for item in value)
            yield from _expand_templates(items)
        else:
            yield value


def _get_parts(value: object) -> tuple[str | Step, ...]:
    if isinstance(value, Message):
        return value.parts
    return (value if _is_step(value) else str(value),)


def _is_step(value: object) -> TypeIs[Step]:
    return isinstance(value, ToolStep | ApprovalStep | ReviewStep | NextStep)
