"""A minimal LSP client, so that measurements include no client library overhead."""

import json
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

Message = dict[str, Any]

_LINE_PAST_END = 1_000_000
# The capabilities of a real editor that add work for the server.
_CAPABILITIES = {
    "textDocument": {
        "publishDiagnostics": {
            "relatedInformation": True,
            "tagSupport": {"valueSet": [1, 2]},
            "dataSupport": True,
        },
        "hover": {"contentFormat": ["markdown"]},
        "codeAction": {"codeActionLiteralSupport": {"codeActionKind": {"valueSet": ["quickfix"]}}},
    },
    "experimental": {"specrail/requirementsChanged": True},
}


class Client:
    def __init__(self, command: Sequence[str], root: Path) -> None:
        self.root = root
        self._sequence_number = 0
        pipe, devnull = subprocess.PIPE, subprocess.DEVNULL
        self.process = subprocess.Popen(command, cwd=root, stdin=pipe, stdout=pipe, stderr=devnull)
        workspace_directories = [{"uri": root.as_uri(), "name": root.name}]
        params = {
            "processId": None,
            "rootUri": root.as_uri(),
            "workspaceFolders": workspace_directories,
        }
        self.request("initialize", params | {"capabilities": _CAPABILITIES})
        self.notify("initialized", {})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.request("shutdown", None)
        self.notify("exit", None)
        self.process.communicate()

    def get_document_id(self, path: str) -> Message:
        return {"uri": (self.root / path).as_uri()}

    def open(self, path: str, text: str) -> None:
        item = self.get_document_id(path) | {"languageId": "python", "version": 0, "text": text}
        self.notify("textDocument/didOpen", {"textDocument": item})

    def replace_text(self, path: str, text: str, *, from_line: int = 0) -> None:
        """Replace the document's content from `from_line` to its end with `text`."""
        start, end = ({"line": line, "character": 0} for line in (from_line, _LINE_PAST_END))
        self._change_text(path, start, end, text)

    def insert_text(self, path: str, line: int, column: int, text: str) -> None:
        position = {"line": line, "character": column}
        self._change_text(path, position, position, text)

    def _change_text(self, path: str, start: Message, end: Message, text: str) -> None:
        self._sequence_number += 1
        document = self.get_document_id(path) | {"version": self._sequence_number}
        changes = [{"range": {"start": start, "end": end}, "text": text}]
        self.notify("textDocument/didChange", {"textDocument": document, "contentChanges": changes})

    def close(self, path: str) -> None:
        self.notify("textDocument/didClose", {"textDocument": self.get_document_id(path)})

    def wait_for_diagnostics(self, path: str, predicate: Callable[[list[Message]], bool]) -> None:
        while True:
            params = self._read().get("params") or {}
            if params.get("uri") == self.get_document_id(path)["uri"] and predicate(
                params["diagnostics"]
            ):
                return

    def request(self, method: str, params: Message | None) -> Any:
        self._sequence_number += 1
        self._write({"id": self._sequence_number, "method": method, "params": params})
        reply = self._read()
        while "method" in reply:  # Skip the server's own notifications and requests.
            reply = self._read()
        assert "error" not in reply, reply
        return reply.get("result")

    def request_nonempty(self, method: str, params: Message) -> None:
        """Send a request, and fail on an empty result, whose latency would be misleadingly low."""
        assert self.request(method, params), f"{method} returned an empty result"

    def notify(self, method: str, params: Message | None) -> None:
        self._write({"method": method, "params": params})

    def _write(self, message: Message) -> None:
        assert self.process.stdin
        fields = {name: value for name, value in message.items() if value is not None}
        body = json.dumps({"jsonrpc": "2.0"} | fields).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self.process.stdin.flush()

    def _read(self) -> Message:
        assert self.process.stdout
        length = 0
        while header := self.process.stdout.readline().strip():
            if header.startswith(b"Content-Length:"):
                length = int(header.partition(b":")[2])
        message: Message = json.loads(self.process.stdout.read(length))
        return message


def make_line_predicate(line: int) -> Callable[[list[Message]], bool]:
    """Return a predicate that is true if any diagnostic starts on `line`."""
    return lambda diagnostics: any(d["range"]["start"]["line"] == line for d in diagnostics)
