r"""Offsets and lines in normalized source: UTF-8 bytes with `\\n` line endings and no BOM."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable

from specrail_analyzers.diagnostics import Span
from specrail_analyzers.patterns import compile_lazily

type ByteRange = tuple[int, int]

_BLOCK_BYTES = 8192

# Rust's `#[test]`, and `*pointer`, `**kwargs` and `--flag`, are code.
_COMMENT_LINE = compile_lazily(rb"[ \t]*+(?:#(?!\[)|//|/\*|(?:\*|--)++(?![a-z_(]))")


def normalize_source(content: bytes) -> bytes:
    content = content.removeprefix(b"\xef\xbb\xbf")
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content


def decode(source: bytes) -> str:
    return source.decode(errors="replace")


def get_line_range(source: bytes, offset: int) -> ByteRange:
    """Return the range of the line that contains `offset`, without its newline."""
    end = source.find(b"\n", offset)
    return source.rfind(b"\n", 0, offset) + 1, len(source) if end < 0 else end


def is_comment_line(source: bytes, line_start: int = 0) -> bool:
    """Return whether the line at `line_start` starts with any language's comment marker."""
    return bool(_COMMENT_LINE.match(source, line_start))


class RangeSet:
    """Byte ranges for lookup by offset. Overlapping ranges are merged."""

    def __init__(self, ranges: Iterable[ByteRange]) -> None:
        self._ranges: list[ByteRange] = []
        for start, end in sorted(ranges, key=lambda byte_range: (byte_range[0], -byte_range[1])):
            if not self._ranges or start >= self._ranges[-1][1]:
                self._ranges.append((start, end))
            elif end > self._ranges[-1][1]:
                self._ranges[-1] = (self._ranges[-1][0], end)
        self._starts = [start for start, _ in self._ranges]

    def find_enclosing(self, offset: int) -> ByteRange | None:
        index = bisect_right(self._starts, offset) - 1
        return self._ranges[index] if index >= 0 and offset < self._ranges[index][1] else None

    def find_within(self, outer: ByteRange) -> list[ByteRange]:
        """Return the ranges that start inside `outer`."""
        return self._ranges[
            bisect_left(self._starts, outer[0]) : bisect_left(self._starts, outer[1])
        ]


class LineIndex:
    """Converts byte offsets to spans. It is fastest for an offset near that of the last call."""

    def __init__(self, source: bytes) -> None:
        self._source = source
        self._offset = 0
        self._line = 1
        self._column = 1
        # The number of newlines before each block, as far as a long jump has needed it.
        self._block_newline_counts = [0]

    def get_span(self, start: int, end: int) -> Span:
        """Return the span from `start` to `end`, truncated at the end of the line."""
        source, offset = self._source, self._offset
        low, high, direction = (offset, start, 1) if start >= offset else (start, offset, -1)
        if high - low <= _BLOCK_BYTES:
            newline_count = source.count(b"\n", low, high)
        else:
            newline_count = self._count_newlines_before(high) - self._count_newlines_before(low)
        if newline_count:
            self._line += direction * newline_count
            self._column = 1 + len(decode(source[source.rfind(b"\n", 0, start) + 1 : start]))
        else:
            self._column += direction * len(decode(source[low:high]))
        self._offset = start
        width = len(decode(source[start:end].partition(b"\n")[0]))
        return Span(self._line, self._column, self._column + width)

    def get_line_number(self, offset: int) -> int:
        return self.get_span(offset, offset).line

    def _count_newlines_before(self, offset: int) -> int:
        source, counts = self._source, self._block_newline_counts
        block_index = offset // _BLOCK_BYTES
        while len(counts) <= block_index:
            end = len(counts) * _BLOCK_BYTES
            counts.append(counts[-1] + source.count(b"\n", end - _BLOCK_BYTES, end))
        return counts[block_index] + source.count(b"\n", block_index * _BLOCK_BYTES, offset)
