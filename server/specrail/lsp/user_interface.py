"""Prompts and messages for the user, through `specrail/*` methods or else standard LSP."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcMethodNotFound

from specrail.lsp.converters import make_file_uri
from specrail.lsp.server import Server
from specrail.sdlc.next_steps import Action
from specrail_analyzers.formatting import escape_control_characters
lazy from specrail.sdlc.parameter_prompts import Choice, Prompt

ASK_METHOD = "specrail/ask"
SHOW_METHOD = "specrail/show"
NOTICE_METHOD = "specrail/notice"

_MAX_BUTTON_COUNT = 15
_MORE_LABEL, _FREE_TEXT_LABEL = "More…", "Type an answer…"
_MAX_MESSAGE_LINES, _MAX_MESSAGE_LENGTH = 2, 400
_FORM_DELIMITER = "# Type your answer above this line, and save. To cancel, save without one."
_FORM_POLL_SECONDS, _FORM_TIMEOUT_SECONDS = 0.1, 3600


class PromptCancelledError(Exception):
    """The user dismissed a prompt without answering it."""


class UserInterface:
    """The prompts and messages of one command, under its `title`."""

    def __init__(self, server: Server, title: str, *, is_unprompted: bool = False) -> None:
        """Set `is_unprompted` for prompts that the user did not trigger, and that may interrupt
        typing.
        """
        self._server = server
        self._extra_params = {"unprompted": True} if is_unprompted else {}
        self._title = title
        self.form_opened: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """Resolved when a form opens. Some editors block input until the command's request
        returns.
        """

    async def prompt(self, prompt: Prompt) -> str | None:
        """Return the selected value or the entered text, or raise `PromptCancelledError`."""
        if not self._server.supports_method(ASK_METHOD):
            return await self._prompt_with_buttons(prompt)
        request_id = str(uuid4())
        # Neovim's handlers do not receive the request ID, but need it to match a cancellation.
        params = {
            "id": request_id,
            "title": self._title,
            **self._extra_params,
            **serialize_prompt(prompt),
        }
        try:
            response = await self._server.protocol.send_request_async(
                ASK_METHOD, params, request_id
            )
        except asyncio.CancelledError:
            self._server.protocol.notify(types.CANCEL_REQUEST, types.CancelParams(request_id))
            raise
        if isinstance(response, dict):
            if response.get("choice") in range(len(prompt.choices)):
                return prompt.choices[response["choice"]].value
            if prompt.takes_text and (text := str(response.get("text") or "").strip()):
                return text
        raise PromptCancelledError

    async def confirm(self, message: str, confirm_label: str, detail: str = "") -> None:
        """Raise `PromptCancelledError` unless the user selects `confirm_label`."""
        choices = [Choice(confirm_label, confirm_label), Choice(None, "Cancel")]
        if not await self.prompt(Prompt(message, choices, detail=detail)):
            raise PromptCancelledError

    async def apply_edit(self, edit: types.WorkspaceEdit) -> bool:
        """Ask the editor to apply `edit`. If it does not, show an error and return False."""
        params = types.ApplyWorkspaceEditParams(edit, self._title)
        if not (result := await self._server.workspace_apply_edit_async(params)).applied:
            message = f"The editor did not apply the edit. {result.failure_reason or ''}"
            self.show_message(message, types.MessageType.Error)
        return result.applied

    def show_message(
        self, text: str, message_type: types.MessageType = types.MessageType.Info
    ) -> None:
        """Show a short `text` as a notification, and a long one as a document."""
        text = escape_control_characters(text).rstrip()
        is_long = is_long_message(text)
        if is_long and self._server.supports_method(SHOW_METHOD):
            params = {
                "title": self._title,
                "text": text,
                "failed": message_type != types.MessageType.Info,
            }
            self._server.protocol.notify(SHOW_METHOD, params)
        elif is_long:
            file = self._server.write_temp_file(self._title, f"{text}\n")
            self._server.create_task(self._open_or_notify(file, text, message_type))
        else:
            self._send_message(text, message_type)

    def show_notice(
        self,
        uri: str,
        text: str,
        actions: Sequence[Action],
        message_type: types.MessageType = types.MessageType.Info,
    ) -> None:
        """Show `text` with a button for each of `actions`, which apply to the project at `uri`."""
        if not (actions and self._server.supports_method(NOTICE_METHOD)):
            self._send_message(escape_control_characters(text), message_type)
            return
        params = {
            "uri": uri,
            "text": disable_links(to_single_line(text)),
            "failed": message_type != types.MessageType.Info,
            "actions": serialize_actions(actions, uri),
        }
        self._server.protocol.notify(NOTICE_METHOD, params)

    def open_file(self, file: Path) -> None:
        """Open an HTML file in the browser, and any other file in the editor."""
        self._server.create_task(self.show_file(file))

    async def show_file(self, file: Path) -> None:
        """Like `open_file`, but wait for the editor, so that a later prompt keeps the focus."""
        await self._open_or_notify(file, f"Open {file}", types.MessageType.Info)

    async def show_line(self, uri: str, line: int, *, fallback_message: str) -> None:
        start = types.Position(line - 1, 0)
        params = types.ShowDocumentParams(uri, None, True, types.Range(start, start))
        if not await self._show_document(params):
            self._send_message(fallback_message, types.MessageType.Info)

    async def _open_or_notify(self, file: Path, text: str, message_type: types.MessageType) -> None:
        params = types.ShowDocumentParams(make_file_uri(file), file.suffix == ".html", True)
        if not await self._show_document(params):
            self._send_message(text, message_type)

    async def _show_document(self, params: types.ShowDocumentParams) -> bool:
        if self._server.capabilities.supports_show_document:
            with suppress(JsonRpcException):
                return (await self._server.window_show_document_async(params)).success
        return False

    def _send_message(self, text: str, message_type: types.MessageType) -> None:
        self._server.window_show_message(types.ShowMessageParams(message_type, disable_links(text)))

    async def _prompt_with_buttons(self, prompt: Prompt) -> str | None:
        message = disable_links(
            escape_control_characters(f"{prompt.prompt}\n{prompt.detail}".strip())
        )
        remaining_choices = list(prompt.choices)
        while remaining_choices:
            page = remaining_choices[:_MAX_BUTTON_COUNT]
            del remaining_choices[:_MAX_BUTTON_COUNT]
            values = {_format_choice(choice): choice.value for choice in page}
            titles = list(values)
            if remaining_choices:
                titles.append(_MORE_LABEL)
            if prompt.takes_text:
                titles.append(_FREE_TEXT_LABEL)
            buttons = [types.MessageActionItem(title) for title in titles]
            params = types.ShowMessageRequestParams(types.MessageType.Info, message, buttons)
            try:
                selected = await self._server.window_show_message_request_async(params)
            except JsonRpcMethodNotFound:
                return await self._prompt_by_number(prompt)
            if not selected or selected.title not in titles:
                raise PromptCancelledError
            if selected.title in values:
                return values[selected.title]
            if selected.title == _FREE_TEXT_LABEL:
                break
        return await self._prompt_with_form(prompt)

    async def _prompt_by_number(self, prompt: Prompt) -> str | None:
        """Prompt with a numbered list in a form, for a client without message requests, such as
        Helix.
        """
        choices = {str(number): choice for number, choice in enumerate(prompt.choices, 1)}
        choice_lines = [f"{number}. {_format_choice(choice)}" for number, choice in choices.items()]
        hint = "Type a number, or your own answer" if prompt.takes_text else "Type a number"
        detail = "\n".join([prompt.detail, f"{hint}:", *choice_lines]).strip("\n")
        text = await self._prompt_with_form(prompt._replace(detail=detail))
        if text in choices:
            return choices[text].value
        if prompt.takes_text:
            return text
        self.show_message("That is not the number of a choice.", types.MessageType.Warning)
        raise PromptCancelledError

    async def _prompt_with_form(self, prompt: Prompt) -> str:
        """Read text from a file that the user edits and saves, because LSP has no text input."""
        comment_lines = (
            escape_control_characters(f"{prompt.prompt}\n{prompt.detail}").strip().split("\n")
        )
        form = self._server.write_temp_file(
            self._title,
            "\n".join(["", _FORM_DELIMITER, *(f"# {note}" for note in comment_lines), ""]),
        )
        initial_mtime = form.stat().st_mtime_ns
        self.open_file(form)
        if not self.form_opened.done():
            self.form_opened.set_result(None)
        for _ in range(int(_FORM_TIMEOUT_SECONDS / _FORM_POLL_SECONDS)):
            await asyncio.sleep(_FORM_POLL_SECONDS)
            try:
                is_saved, content = form.stat().st_mtime_ns != initial_mtime, form.read_bytes()
            except FileNotFoundError:
                continue  # Some editors save by replacing the file.
            if is_saved and content:
                text = content.decode("utf-8-sig", "replace").partition(_FORM_DELIMITER)[0]
                if input_text := text.replace("\r\n", "\n").strip():
                    return input_text
                break
        raise PromptCancelledError


def is_long_message(text: str) -> bool:
    """Return whether `text` needs a document, because it does not fit in a notification."""
    return text.count("\n") >= _MAX_MESSAGE_LINES or len(text) > _MAX_MESSAGE_LENGTH


def serialize_actions(actions: Sequence[Action], uri: str) -> list[dict[str, object]]:
    return [
        {"title": to_single_line(title), "command": command, "arguments": {"uri": uri, **arguments}}
        for title, command, arguments in actions
    ]


def disable_links(text: str) -> str:
    """Break the Markdown links in `text`. VS Code renders them, and a link can run a command."""
    return text.replace("](", "] (")


def to_single_line(text: str) -> str:
    """Return `text` without line breaks or control characters, for use as a label."""
    return " ".join(escape_control_characters(text).split())


def _format_choice(choice: Choice) -> str:
    return to_single_line(": ".join(filter(None, (choice.label, choice.description))))


def serialize_prompt(prompt: Prompt) -> dict[str, object]:
    choices = [
        {"value": value, "label": to_single_line(label), "description": to_single_line(description)}
        for value, label, description in prompt.choices
    ]
    return {
        "prompt": disable_links(to_single_line(prompt.prompt)),
        "detail": escape_control_characters(prompt.detail),
        "choices": choices,
        "takes_text": prompt.takes_text,
    }
