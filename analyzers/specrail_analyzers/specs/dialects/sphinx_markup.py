"""Finds the directives and the prose of a reStructuredText or MyST document."""

import re
import textwrap
from dataclasses import dataclass, field
from typing import NamedTuple

from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import ByteRange, decode

# The directives whose content is not markup.
LITERAL_DIRECTIVES = frozenset(
    {
        *("code", "code-block", "code-cell", "code-tab", "sourcecode", "parsed-literal", "raw"),
        *("doctest", "testcode", "testoutput", "math", "graphviz", "mermaid", "uml", "needuml"),
        "needarch",
    }
)

_LINE = compile_lazily(rb"^([ \t]*+)[^\n]*+", re.MULTILINE)
_LIST_MARKERS = rb"(?:(?:[-*+]|(?:\d++|#)[.)])[ \t]++)*+"
_RST_EXPLICIT_MARKUP = compile_lazily(
    _LIST_MARKERS + rb"(\.\.)(?:[ \t]++(?:([\w.+-]++(?::[\w.+-]++)*+) ?::(?!\S)[ \t]*+)?|$)"
)
_RST_LIST_MARKERS = compile_lazily(_LIST_MARKERS)
_OPTION = compile_lazily(rb":([^\s:][^:\n]*+):(?:[ \t]++|$)")
_YAML_OPTION = compile_lazily(rb"([\w+-]++):(?:[ \t]++|$)")
_OPENING_FENCE = compile_lazily(
    _LIST_MARKERS + rb"(`{3,}+(?!.*```)|~{3,}+|:{3,}+)[ \t]*+(?:\{([^\s{}]++)\}[ \t]*+)?"
)


@dataclass
class Directive:
    name: str
    start: int
    argument: ByteRange
    content: ByteRange
    end: int
    is_top_level: bool
    options: dict[str, ByteRange] = field(default_factory=dict)


def get_text(source: bytes, byte_range: ByteRange) -> str:
    return textwrap.dedent(decode(source[slice(*byte_range)])).strip()


def get_option(source: bytes, directive: Directive, name: str) -> str | None:
    value = directive.options.get(name)
    return get_text(source, value).strip("\"'") if value else None


class _Line(NamedTuple):
    start: int
    # The offset of the first character after the indentation, and its column.
    text_start: int
    indentation: int
    # The offset after the last character that is not whitespace.
    end: int

    @property
    def is_blank(self) -> bool:
        return self.text_start >= self.end


class SphinxMarkup:
    """`directives` and `prose_ranges` are in source order, and exclude code blocks and comments."""

    def __init__(self, source: bytes, is_myst: bool) -> None:
        self.directives: list[Directive] = []
        self.prose_ranges: list[ByteRange] = []
        self._source = source
        self._lines = [
            _Line(
                line.start(),
                line.end(1),
                len(line[1].expandtabs()),
                line.start() + len(line[0].rstrip()),
            )
            for line in _LINE.finditer(source)
        ]
        if is_myst:
            self._parse_myst()
        else:
            self._parse_rst(0, len(self._lines), is_embedded=False)

    def _match(self, pattern: re.Pattern[bytes], index: int) -> re.Match[bytes] | None:
        line = self._lines[index]
        return pattern.match(self._source, line.text_start, line.end)

    def _get_text(self, index: int) -> bytes:
        return self._source[self._lines[index].text_start : self._lines[index].end]

    def _get_range(self, first: int, stop: int) -> ByteRange:
        end = self._lines[stop - 1].end
        return (self._lines[first].start, end) if first < stop else (end, end)

    def _add_prose(self, index: int) -> None:
        start, end = self._get_range(index, index + 1)
        if self.prose_ranges and self.prose_ranges[-1][1] + 1 == start:
            start = self.prose_ranges.pop()[0]
        self.prose_ranges.append((start, end))

    def _find_block_stop(self, index: int, stop: int, column: int) -> int:
        """Return the index after the lines below `index` that are indented beyond `column`."""
        block_stop = index + 1
        for next_index in range(index + 1, stop):
            if not (line := self._lines[next_index]).is_blank:
                if line.indentation <= column:
                    break
                block_stop = next_index + 1
        return block_stop

    def _read_options(
        self, pattern: re.Pattern[bytes], first: int, stop: int
    ) -> dict[str, ByteRange]:
        """Return the value range of each option. A line that starts none continues the value."""
        options: dict[str, ByteRange] = {}
        name = None
        for index in range(first, stop):
            if match := self._match(pattern, index):
                name = match[1].decode(errors="replace")
                options[name] = (match.end(), self._lines[index].end)
            elif name is not None:
                options[name] = (options[name][0], self._lines[index].end)
        return options

    def _parse_rst(self, index: int, stop: int, is_embedded: bool) -> None:
        while index < stop:
            line = self._lines[index]
            if line.is_blank:
                index += 1
            elif markup := self._match(_RST_EXPLICIT_MARKUP, index):
                column = line.indentation + markup.start(1) - line.text_start
                block_stop = self._find_block_stop(index, stop, column)
                if markup[2]:
                    is_top_level = not (is_embedded or column)
                    index = self._add_rst_directive(markup, index, block_stop, is_top_level)
                elif markup.end(1) == line.end and self._is_blank(index + 1):
                    # An empty comment does not include the indented block after it.
                    index += 1
                else:
                    index = block_stop
            else:
                self._add_prose(index)
                if self._source.endswith(b"::", 0, line.end) and self._is_blank(index + 1):
                    markers = self._match(_RST_LIST_MARKERS, index)
                    column = line.indentation + (len(markers[0]) if markers else 0)
                    index = self._find_block_stop(index, stop, column)
                else:
                    index += 1

    def _is_blank(self, index: int) -> bool:
        return index >= len(self._lines) or self._lines[index].is_blank

    def _add_rst_directive(
        self, markup: re.Match[bytes], index: int, stop: int, is_top_level: bool
    ) -> int:
        """Add the directive on line `index`, and return the line at which parsing continues."""
        name = markup[2].decode().lower()
        if name in LITERAL_DIRECTIVES:
            return stop
        header_stop = next((i for i in range(index + 1, stop) if self._is_blank(i)), stop)
        first_option = next(
            (i for i in range(index + 1, header_stop) if self._match(_OPTION, i)), header_stop
        )
        argument = (markup.end(), self._lines[first_option - 1].end)
        content = self._get_range(header_stop, stop)
        options = self._read_options(_OPTION, first_option, header_stop)
        self.directives.append(
            Directive(name, markup.start(1), argument, content, content[1], is_top_level, options)
        )
        # The content of an admonition can start in the position of the argument.
        self.prose_ranges.append(argument)
        return header_stop

    def _parse_myst(self) -> None:
        # The index of the closing line of each enclosing fence.
        closing_indexes: list[int] = []
        index = 0
        while index < len(self._lines):
            stop = closing_indexes[-1] if closing_indexes else len(self._lines)
            text = self._get_text(index)
            if index >= stop:
                index = closing_indexes.pop()
            elif fence := self._match(_OPENING_FENCE, index):
                closing_index = self._find_closing_fence(fence[1], index + 1, stop)
                name = (fence[2] or b"").decode(errors="replace").lower()
                is_literal = name in LITERAL_DIRECTIVES or not (name or fence[1].startswith(b":"))
                if name == "eval-rst":
                    self._parse_rst(index + 1, closing_index, is_embedded=True)
                if is_literal or name == "eval-rst":
                    index = min(closing_index, stop - 1)
                else:
                    is_top_level = (
                        not closing_indexes and fence.start(1) == self._lines[index].start
                    )
                    index = self._add_myst_directive(
                        name, fence, index, closing_index, is_top_level
                    )
                    if closing_index < stop:
                        closing_indexes.append(closing_index)
            elif text.startswith(b"<!--"):
                index = next(
                    (i for i in range(index, stop) if b"-->" in self._get_text(i)), stop - 1
                )
            elif text and not text.startswith(b"%"):
                self._add_prose(index)
            index += 1

    def _find_closing_fence(self, marker: bytes, first: int, stop: int) -> int:
        for index in range(first, stop):
            text = self._get_text(index)
            if text.startswith(marker) and not text.strip(marker[:1]):
                return index
        return stop

    def _add_myst_directive(
        self, name: str, fence: re.Match[bytes], index: int, stop: int, is_top_level: bool
    ) -> int:
        """Add the directive on line `index`, and return the index of its header's last line."""
        first = index + 1
        if first < stop and self._get_text(first) == b"---":
            closing_index = self._find_closing_fence(b"---", first + 1, stop)
            options = self._read_options(_YAML_OPTION, first + 1, closing_index)
            header_stop = min(closing_index + 1, stop)
        else:
            header_stop = next((i for i in range(first, stop) if not self._match(_OPTION, i)), stop)
            options = self._read_options(_OPTION, first, header_stop)
        argument = (fence.end(), self._lines[index].end)
        content = self._get_range(header_stop, stop)
        end = self._lines[min(stop, len(self._lines) - 1)].end
        self.directives.append(
            Directive(name, fence.start(1), argument, content, end, is_top_level, options)
        )
        return header_stop - 1
