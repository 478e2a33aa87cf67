"""Converts positions, URIs and text edits between the analyzers and the client's encoding."""

import io
import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types
from pygls.uris import to_fs_path

from specrail.lsp.capabilities import ResolvedCapabilities
from specrail_analyzers.api import VirtualFileSystem
from specrail_analyzers.diagnostics import Location, Span, TextEdit
from specrail_analyzers.text import decode
lazy from specrail_analyzers.api import BoundTest

# The codec and the code unit size in bytes of each position encoding.
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
_MAX_CACHED_FILE_COUNT = 100


class OpenDocument(NamedTuple):
    uri: str
    version: int
    text: str


class TextBuffer:
    """The text of an open document, updated by the client's incremental changes.

    pygls's own document treats a form feed or U+2028 as a line ending, and scans every line on
    each change.
    """

    def __init__(self, text: str, encoding: str) -> None:
        self._lines = _split_lines(text)
        self._encoding = encoding

    @property
    def text(self) -> str:
        return "".join(self._lines)

    def apply_change(self, change: types.TextDocumentContentChangeEvent) -> None:
        if isinstance(change, types.TextDocumentContentChangeWholeDocument):
            self._lines = _split_lines(change.text)
            return
        lines, start, end = self._lines, change.range.start, change.range.end
        # Neovim assumes a final line ending, even in a file that it opened without one.
        if start.line >= len(lines):
            lines[-1:] = [f"{lines[-1]}\n", ""]
        # The previous line is split again, because its CR may now be followed by an LF.
        first_line = max(0, min(start.line, len(lines)) - 1)
        prefix = "".join(lines[first_line : start.line]) + self._split_line(start)[0]
        edited_lines = _split_lines(prefix + change.text + self._split_line(end)[1])
        lines[first_line : end.line + 1] = (
            edited_lines if end.line + 1 >= len(lines) else edited_lines[:-1]
        )

    def _split_line(self, position: types.Position) -> tuple[str, str]:
        """Return the text before and after `position` on its line, clamped to the line's end."""
        line = "".join(self._lines[position.line : position.line + 1])
        character_count = count_characters(line.rstrip("\r\n"), position.character, self._encoding)
        return line[:character_count], line[character_count:]


def _split_lines(text: str) -> list[str]:
    """Return the lines with their endings. The last item has no ending, and may be empty."""
    lines = io.StringIO(text, newline="").readlines()
    return lines if lines and not text.endswith(("\n", "\r")) else [*lines, ""]


def parse_file_uri(uri: str) -> str | None:
    """Return the path in `uri` with symlinks unresolved, or None if it is not a file URI."""
    return to_fs_path(re.sub("^file://localhost/", "file:///", uri))


def make_file_uri(file: Path) -> str:
    return file.as_uri()


@lru_cache(maxsize=1000)
def _make_project_uri(root: str, path: str) -> str:
    return make_file_uri(Path(root, path))


def get_relative_path(root: str, absolute_path: str) -> str:
    directory, name = os.path.split(absolute_path)
    return Path(os.path.relpath(os.path.join(os.path.realpath(directory), name), root)).as_posix()


def get_client_root(root: str, absolute_path: str) -> str:
    """Return `root` as the client names it, through the symlinks in its descendant
    `absolute_path`.
    """
    directories = (absolute_path, *map(str, Path(absolute_path).parents))
    return next(
        (directory for directory in directories if os.path.realpath(directory) == root), root
    )


def serialize_test(test: BoundTest, to_uri: Callable[[str], str]) -> dict[str, object]:
    """Return the form that `test` has in `specrail/*` messages."""
    fields = ("name", "line", "outcome", "outdated_outcome", "message")
    return {"uri": to_uri(test.path), **{name: getattr(test, name) for name in fields}}


def count_characters(line: str, code_units: int, encoding: str) -> int:
    """Return the number of characters in the first `code_units` of `line`."""
    codec, unit_size = _CODECS[encoding]
    # A lone surrogate is encoded as one unit, as it is in the clients that can represent one.
    return len(line.encode(codec, "replace")[: code_units * unit_size].decode(codec, "ignore"))


def to_line_numbers(range_: types.Range) -> range:
    """Return the 1-based lines of `range_`, excluding a last line at whose start it ends."""
    first, last = range_.start.line + 1, range_.end.line + (range_.end.character > 0)
    return range(first, max(first, last) + 1)


class LspConverter:
    """Converts locations in one project. It caches file content, so call `invalidate` on
    changes.
    """

    def __init__(
        self,
        files: VirtualFileSystem,
        client_root: str,
        capabilities: ResolvedCapabilities,
        documents: Mapping[str, OpenDocument],
    ) -> None:
        self.capabilities = capabilities
        self._files = files
        self._client_root = client_root
        self._codec, self._unit_size = _CODECS[capabilities.encoding]
        self._documents = documents
        self._lines_cache: dict[str, list[bytes] | None] = {}

    def invalidate(self, paths: Iterable[str] | None = None) -> None:
        if paths is None or len(self._lines_cache) > _MAX_CACHED_FILE_COUNT:
            self._lines_cache.clear()
        for path in paths or ():
            self._lines_cache.pop(path, None)

    def to_uri(self, path: str) -> str:
        if document := self._documents.get(path):
            return document.uri
        return _make_project_uri(self._client_root, path)

    def to_line_uri(self, path: str, line: int) -> str:
        return f"{self.to_uri(path)}#L{line}"

    def from_position(self, path: str, position: types.Position) -> tuple[int, int]:
        """Return the 1-based line and character column of `position`."""
        line_number, code_units = position.line + 1, position.character
        # An ASCII line is needed too, to clamp a position that is past its end.
        line = self._get_non_ascii_line(path, line_number) or self._files.read_line(
            path, line_number
        )
        column = count_characters(line, code_units, self.capabilities.encoding) + 1
        return line_number, column - self._get_bom_length(path, line_number)

    def to_range(self, path: str, span: Span) -> types.Range:
        start, end = (self.to_position(path, span.line, column) for column in span[1:])
        return types.Range(start, end)

    def to_position(self, path: str, line: int, column: int) -> types.Position:
        return types.Position(line - 1, self._count_code_units(path, line, column))

    def to_range_json(self, path: str, span: Span) -> dict[str, dict[str, int]]:
        """Return `span` as plain JSON, which serializes much faster than `types.Range`."""
        line, column, end = span
        return {
            "start": {"line": line - 1, "character": self._count_code_units(path, line, column)},
            "end": {"line": line - 1, "character": self._count_code_units(path, line, end)},
        }

    def to_location(self, location: Location) -> types.Location:
        return types.Location(self.to_uri(location.path), self.to_range(*location))

    def to_location_json(self, location: Location) -> dict[str, object]:
        return {"uri": self.to_uri(location.path), "range": self.to_range_json(*location)}

    def to_workspace_edit(
        self, edits: Iterable[TextEdit], moved_paths: Mapping[str, str] | None = None
    ) -> types.WorkspaceEdit:
        """Convert `edits`, and then move each file of `moved_paths` to its new path."""
        by_path: dict[str, list[types.TextEdit]] = {}
        for path, span, text, end_span in sorted(edits):
            if "\n" in text:
                text = text.replace("\n", self._detect_line_ending(path))
            range_ = types.Range(
                self.to_range(path, span).start, self.to_range(path, end_span or span).end
            )
            by_path.setdefault(path, []).append(types.TextEdit(range_, text))
        if not (self.capabilities.supports_versioned_edits or moved_paths):
            return types.WorkspaceEdit(
                {self.to_uri(path): text_edits for path, text_edits in by_path.items()}
            )
        document_edits = (
            types.TextDocumentEdit(
                types.OptionalVersionedTextDocumentIdentifier(
                    self.to_uri(path), self.get_version(path)
                ),
                text_edits,
            )
            for path, text_edits in by_path.items()
        )
        moves = (
            types.RenameFile(old_uri=self.to_uri(old_path), new_uri=self.to_uri(new_path))
            for old_path, new_path in (moved_paths or {}).items()
        )
        return types.WorkspaceEdit(document_changes=[*document_edits, *moves])

    def get_version(self, path: str) -> int | None:
        return self._documents[path].version if path in self._documents else None

    def _count_code_units(self, path: str, line: int, column: int) -> int:
        """Return the number of the client's code units before `column`."""
        if column == 1 and not self._get_bom_length(path, line):
            return 0
        if (text := self._get_non_ascii_line(path, line)) is None:
            return column - 1
        prefix = text[: column - 1 + self._get_bom_length(path, line)]
        return len(prefix.encode(self._codec)) // self._unit_size

    def _detect_line_ending(self, path: str) -> str:
        """Return the file's first line ending. The analyzers normalize all endings to LF."""
        if document := self._documents.get(path):
            text = document.text
        else:
            text = decode(Path(self._files.root, path).read_bytes())
        return match[0] if (match := re.search(r"\r\n|\r|\n", text)) else "\n"

    def _get_bom_length(self, path: str, line: int) -> int:
        """Return 1 if the client sent a BOM on this line. The client counts it, and the analyzers
        do not.
        """
        document = self._documents.get(path)
        return int(line == 1 and document is not None and document.text.startswith("\ufeff"))

    def _get_non_ascii_line(self, path: str, line_number: int) -> str | None:
        """Return the line's text, or None if the file is ASCII and so needs no conversion."""
        if path not in self._lines_cache:
            source = self._files.read(path)
            is_ascii = source.isascii() and not self._get_bom_length(path, 1)
            self._lines_cache[path] = None if is_ascii else source.split(b"\n")
        lines = self._lines_cache[path]
        if lines is None or line_number > len(lines):
            return None
        return "\ufeff" * self._get_bom_length(path, line_number) + decode(lines[line_number - 1])
