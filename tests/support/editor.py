"""An LSP client that starts the real language server and simulates an editor."""

import asyncio
import re
from contextlib import asynccontextmanager
from copy import deepcopy
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest_lsp
from lsprotocol import types
from lsprotocol.converters import get_converter
from pytest_lsp.client import register_lsp_features

from tests.support.projects import SPECRAIL

TIMEOUT_SECONDS = 20
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2)}
_load_capabilities = cache(pytest_lsp.client_capabilities)


async def wait_until(condition):
    """Wait for `condition()` to be true, and return its value."""
    async with asyncio.timeout(TIMEOUT_SECONDS):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value


def _get_common_prefix_length(left, right):
    differing = (n for n, (a, b) in enumerate(zip(left, right, strict=False)) if a != b)
    return next(differing, min(len(left), len(right)))


# A converter compiles code for each type on first use, which costs as much as a server's start.
@cache
def _get_converter():
    """Return a converter that leaves the payloads of `specrail/*` methods as plain JSON."""
    converter = get_converter()
    # lsprotocol takes a code action that has a command for a bare command.
    converter.register_structure_hook(
        types.Command | types.CodeAction,
        lambda data, _: converter.structure(data, types.CodeAction),
    )
    return converter


@asynccontextmanager
async def start_editor(
    *directories, profile="neovim", encoding="utf-16", options=None, handles=(), wrapper=()
):
    client = pytest_lsp.LanguageClient(converter_factory=_get_converter)
    register_lsp_features(client)
    editor = Editor(client, directories[0], encoding)
    await client.start_io(*wrapper, SPECRAIL, "serve", "--stdio")
    capabilities = deepcopy(_load_capabilities(profile))
    capabilities.general = types.GeneralClientCapabilities(position_encodings=[encoding])
    capabilities.experimental = dict.fromkeys(handles, True)
    workspace_entries = [
        types.WorkspaceFolder(directory.root.as_uri(), directory.root.name)
        for directory in directories
    ]
    await client.initialize_session(
        types.InitializeParams(
            capabilities, workspace_folders=workspace_entries, initialization_options=options
        )
    )
    try:
        yield editor
    finally:
        await client.shutdown_session()
        await client.stop()


class Editor:
    def __init__(self, client, directory, encoding):
        self.client = client
        self.directory = directory
        self.buffers = {}
        self._version = 0
        self._codec, self._unit_size = _CODECS[encoding]
        for method in (types.WORKSPACE_CODE_LENS_REFRESH, types.WORKSPACE_INLAY_HINT_REFRESH):
            client.feature(method)(lambda params: None)
        # `picks` queues substrings of the buttons to select. `prompts` records the requests.
        self.picks, self.prompts = [], []
        client.feature(types.WINDOW_SHOW_MESSAGE_REQUEST)(
            lambda params: self._select_button(params)
        )

    def _select_button(self, params):
        self.prompts.append(params)
        expected_title = self.picks.pop(0) if self.picks else None
        return next(
            (item for item in params.actions if expected_title and expected_title in item.title),
            None,
        )

    async def execute(self, command, *arguments, picks=()):
        self.picks += picks
        params = types.ExecuteCommandParams(command, list(arguments))
        return await self.client.workspace_execute_command_async(params)

    async def run_code_action(self, path, needle, title, picks=()):
        """Run the command of the code action with this title."""
        command = (await self.get_code_actions(path, needle))[title].command
        return await self.execute(command.command, *command.arguments, picks=picks)

    async def send(self, method, **params):
        """Send the custom request `method`, and return its result."""
        return await self.client.protocol.send_request_async(method, params)

    def to_uri(self, path):
        return (self.directory.root / path).as_uri()

    def to_path(self, uri):
        return Path(unquote(urlparse(uri).path)).relative_to(self.directory.root).as_posix()

    def to_document_id(self, path):
        return types.TextDocumentIdentifier(self.to_uri(path))

    def get_text(self, path):
        if path in self.buffers:
            return self.buffers[path]
        return (self.directory.root / path).read_bytes().decode()

    def set_text(self, path, text=None):
        """Set the buffer of `path` to `text`, opening the document if necessary."""
        text = self.get_text(path) if text is None else text
        self._version += 1
        if path in self.buffers:
            self.client.text_document_did_change(
                types.DidChangeTextDocumentParams(
                    types.VersionedTextDocumentIdentifier(self._version, self.to_uri(path)),
                    [self._make_change(self.buffers[path], text)],
                )
            )
        else:
            item = types.TextDocumentItem(self.to_uri(path), "plaintext", self._version, text)
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        self.buffers[path] = text

    def replace(self, path, old, new):
        assert old in self.get_text(path)
        self.set_text(path, self.get_text(path).replace(old, new))

    def close(self, path):
        del self.buffers[path]
        self.client.text_document_did_close(
            types.DidCloseTextDocumentParams(self.to_document_id(path))
        )

    def save_all(self):
        self.directory.write({path: text.encode() for path, text in self.buffers.items()})

    def get_diagnostics(self, path):
        return list(self.client.diagnostics.get(self.to_uri(path), ()))

    def get_diagnostic_spans(self, path, *, hints=False):
        """Return the code and the covered text of each diagnostic of `path`."""
        return [
            (item.code, self.get_range_text(path, item.range))
            for item in self.get_diagnostics(path)
            if hints or item.severity != types.DiagnosticSeverity.Hint
        ]

    async def assert_diagnostics(self, path, *expected, hints=False):
        await self.flush()
        try:
            await wait_until(lambda: self.get_diagnostic_spans(path, hints=hints) == list(expected))
        except TimeoutError:
            assert self.get_diagnostic_spans(path, hints=hints) == list(expected)

    async def flush(self):
        """Return once the server has processed every message sent so far."""
        params = types.DocumentSymbolParams(self.to_document_id("settle.txt"))
        await self.client.text_document_document_symbol_async(params)

    def find_position(self, path, needle):
        """Return the position of the first `needle` in `path`, or of the ¦ marker within it."""
        before, _, after = needle.rpartition("¦")
        text = self.get_text(path)
        return self._get_end_position(text[: text.index(before + after) + len(before)])

    def get_range_text(self, path, range_):
        text = self.get_text(path)
        return text[self._to_offset(text, range_.start) : self._to_offset(text, range_.end)]

    async def request(self, method, path, needle=None, **extra):
        await self.flush()
        params = {"text_document": self.to_document_id(path), **extra}
        if needle:
            params["position"] = self.find_position(path, needle)
        params_type = types.METHOD_TO_TYPES[method][2]
        return await self.client.protocol.send_request_async(method, params_type(**params))

    async def get_hover(self, path, needle):
        response = await self.request(types.TEXT_DOCUMENT_HOVER, path, needle)
        return response and response.contents.value

    async def get_code_actions(self, path, needle):
        """Return the code actions at `needle`, by title."""
        cursor_range = types.Range(
            self.find_position(path, needle), self.find_position(path, needle)
        )
        context = types.CodeActionContext([])
        actions = await self.request(
            types.TEXT_DOCUMENT_CODE_ACTION, path, range=cursor_range, context=context
        )
        return {action.title: action for action in actions}

    async def apply_fix(self, path, needle, title):
        """Apply the only code action whose title starts with `title`."""
        actions = await self.get_code_actions(path, needle)
        matching = [action for name, action in actions.items() if name.startswith(title)]
        assert len(matching) == 1, list(actions)
        self.apply(matching[0].edit)

    def apply(self, edit):
        moves = [c for c in edit.document_changes or () if isinstance(c, types.RenameFile)]
        changes = edit.changes or {
            c.text_document.uri: c.edits for c in edit.document_changes if c not in moves
        }
        for uri, edits in changes.items():
            text = self.get_text(path := self.to_path(uri))
            spans = [
                (self._to_offset(text, e.range.start), self._to_offset(text, e.range.end))
                for e in edits
            ]
            limit = len(text)
            for (start, end), change in reversed(list(zip(spans, edits, strict=True))):
                assert end <= limit, "edits overlap"
                text, limit = text[:start] + change.new_text + text[end:], start
            self.set_text(path, text)
        for move in moves:
            old_path, new_path = self.to_path(move.old_uri), self.to_path(move.new_uri)
            self.set_text(new_path, self.get_text(old_path))
            self.close(old_path)
            (self.directory.root / old_path).rename(self.directory.root / new_path)

    def _make_change(self, old, new):
        """Return a minimal change, or a full one if it borders a CR: no position lies inside a
        CRLF.
        """
        head = _get_common_prefix_length(old, new)
        tail = _get_common_prefix_length(old[head:][::-1], new[head:][::-1])
        before, through = old[:head], old[: len(old) - tail]
        if before.endswith("\r") or through.endswith("\r"):
            return types.TextDocumentContentChangeWholeDocument(new)
        range_ = types.Range(self._get_end_position(before), self._get_end_position(through))
        return types.TextDocumentContentChangePartial(range_, new[head : len(new) - tail])

    def _get_end_position(self, text):
        lines = re.split("\r\n|\r|\n", text)
        return types.Position(len(lines) - 1, len(lines[-1].encode(self._codec)) // self._unit_size)

    def _to_offset(self, text, position):
        lines = text.split("\n")
        line = "".join(lines[position.line : position.line + 1])
        before = line.encode(self._codec)[: position.character * self._unit_size].decode(
            self._codec
        )
        return sum(len(line) + 1 for line in lines[: position.line]) + len(before)
