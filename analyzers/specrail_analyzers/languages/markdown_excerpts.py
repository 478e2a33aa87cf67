"""Scans only the part of an open Markdown document that an edit can affect.

A restart point is a line at which the parser's state does not depend on earlier text: a top-level
heading, list item or table row. An excerpt is the text between the restart points around an edit.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterable
from operator import itemgetter
from typing import NamedTuple

from specrail_analyzers.buffers import Buffer, SourceEdit, compute_incrementally
from specrail_analyzers.languages.markdown import MarkdownDocument, parse_markdown
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import ByteRange, LineIndex, RangeSet, get_line_range

# A line number, and the lines that must precede it in an excerpt: the header of a row's table.
type _RestartPoint = tuple[int, bytes]
type _State[Result] = tuple[Result, list[_RestartPoint]]

# A scanner's patterns may read this many bytes before or after a block.
_LOOKAROUND_LENGTH = 32
_RESTART_MARKERS = {
    "heading": compile_lazily(rb"#{1,6} "),
    "item": compile_lazily(rb"(?:[-*+]|\d++[.)]) "),
    "row": compile_lazily(rb"\|"),
}
_TABLE_HEADER = compile_lazily(rb"^\|.*\n.*\n", re.MULTILINE)
_METADATA_DELIMITER = compile_lazily(rb"^[ \t>]*+(?:---|\.\.\.)[ \t]*+$", re.MULTILINE)
_get_line = itemgetter(0)


class ExcerptEdit(NamedTuple):
    """An edit that keeps the levels of the headings, as excerpts with the same line numbers."""

    old: bytes
    new: bytes
    # The lines of the old document that can be affected. The excerpts have one more.
    lines: range
    added_line_count: int

    def replace_items[Item](
        self,
        items: tuple[Item, ...],
        excerpt_items: tuple[tuple[Item, ...], tuple[Item, ...]],
        get_line: Callable[[Item], int],
        move: Callable[[Item, int], Item],
    ) -> tuple[Item, ...] | None:
        """Return the new document's `items`, given those of the old and the new excerpt.

        All are sorted by line. Return None if the old excerpt disagrees with the old document,
        which shows that the items depend on text outside it.
        """

        def find_indexes(sorted_items: tuple[Item, ...], added_line_count: int = 0) -> slice:
            lines = (self.lines.start, self.lines.stop + added_line_count)
            return slice(*(bisect_left(sorted_items, line, key=get_line) for line in lines))

        (old_items, new_items), line_count = excerpt_items, self.added_line_count
        indexes = find_indexes(items)
        if items[indexes] != old_items[find_indexes(old_items)]:
            return None
        later_items = items[indexes.stop :]
        if line_count:
            later_items = tuple([move(item, line_count) for item in later_items])
        return items[: indexes.start] + new_items[find_indexes(new_items, line_count)] + later_items


def scan_incrementally[Result](
    source: bytes,
    key: Hashable,
    scan: Callable[[bytes], Result],
    update: Callable[[Result, ExcerptEdit], Result | None],
    find_indivisible_ranges: Callable[[MarkdownDocument], Iterable[ByteRange]],
) -> Result:
    """Return `scan(source)`. For a buffer, first try to `update` an earlier version's result.

    An excerpt never starts or ends inside one of the indivisible ranges.
    """
    if not isinstance(source, Buffer):
        return scan(source)

    def find_points(text: bytes) -> list[_RestartPoint]:
        markdown = parse_markdown(text)
        return _find_restart_points(markdown, find_indivisible_ranges(markdown))

    def update_state(state: _State[Result], edit: SourceEdit) -> _State[Result] | None:
        result, points = state
        if not (selection := _select_excerpts(points, edit)):
            return None
        excerpts, first, last = selection
        excerpt_points, later_points = find_points(excerpts.new), points[last:]
        if line_count := excerpts.added_line_count:
            later_points = [(line + line_count, header) for line, header in later_points]
        # The rest of the document is unaffected if the parser reaches it in the same state.
        if excerpt_points[:1] != [points[first]] or (
            later_points and excerpt_points[-1] != later_points[0]
        ):
            return None
        if _list_heading_levels(excerpts.old) != _list_heading_levels(excerpts.new):
            return None
        if (updated := update(result, excerpts)) is None:
            return None
        return updated, points[:first] + excerpt_points + later_points[1:]

    return compute_incrementally(
        source, key, lambda: (scan(source), find_points(source)), update_state
    )[0]


def _find_restart_points(
    markdown: MarkdownDocument, indivisible_ranges: Iterable[ByteRange]
) -> list[_RestartPoint]:
    if markdown.has_nonlocal_syntax:
        return []
    source, points = markdown.source, []
    excluded = RangeSet((start + 1, end) for start, end in indivisible_ranges if start < end)
    headers = {start: _TABLE_HEADER.match(source, start) for start, _ in markdown.tables}
    tables = RangeSet(markdown.tables)
    line, previous_start, section_start = 1, 0, 0
    for block in markdown.blocks:
        start = source.rfind(b"\n", 0, block.start) + 1
        marker, header = _RESTART_MARKERS.get(block.kind), b""
        section_start = start if block.kind == "heading" else section_start
        if not (marker and marker.match(source, start)) or excluded.find_enclosing(start):
            continue
        if block.kind == "row":
            if not ((table := tables.find_enclosing(start)) and (match := headers[table[0]])):
                continue
            header = match[0]
        elif block.kind == "item" and (
            # A table's header also applies to the stray rows in the rest of its section.
            block.level > 1 or tables.find_within((section_start, start))
        ):
            continue
        line += source.count(b"\n", previous_start, start)
        previous_start = start
        points.append((line, header))
    return points


def _select_excerpts(
    points: list[_RestartPoint], edit: SourceEdit
) -> tuple[ExcerptEdit, int, int] | None:
    """Return the excerpts around `edit`, and the indexes in `points` of their start and end."""
    old, new, line_index = edit.old, edit.new, LineIndex(edit.old)
    start = get_line_range(old, edit.start)[0] - _LOOKAROUND_LENGTH
    if start < 0:
        return None
    start_line = line_index.get_line_number(start)
    end_line = line_index.get_line_number(min(len(old), edit.old_end + _LOOKAROUND_LENGTH))
    first = bisect_right(points, start_line, key=_get_line) - 1
    last = bisect_left(points, end_line + 1, key=_get_line)
    if first < 0:
        return None
    first_line, header = points[first]
    for _ in range(start_line - first_line + 1):
        start = old.rfind(b"\n", 0, start)
    start += 1
    # Without a later restart point, the excerpts extend to the end of the document.
    stop_line = points[last][0] if last < len(points) else first_line + old.count(b"\n", start) + 1
    remainder = old[start:].split(b"\n", stop_line - first_line + 1)[stop_line - first_line + 1 :]
    remainder_length = sum(map(len, remainder))
    prefix = b"\n" * (first_line - 1 - header.count(b"\n")) + header
    old_text, new_text = (text[start : len(text) - remainder_length] for text in (old, new))
    # With front matter, the parser searches the rest of the document for a closing delimiter.
    if old.startswith(b"---\n") and _METADATA_DELIMITER.search(old_text + b"\n" + new_text):
        return None
    lines = range(first_line, stop_line)
    excerpts = prefix + old_text, prefix + new_text
    return ExcerptEdit(*excerpts, lines, edit.added_line_count), first, last


def _list_heading_levels(excerpt: bytes) -> list[int]:
    return [block.level for block in parse_markdown(excerpt).blocks if block.kind == "heading"]
