"""Finds the candidate feature names that may scope the bare IDs of a line, or of a whole file.

A name on a line with a citation qualifies that citation. It never scopes the file.
"""

from collections.abc import Iterable, Iterator, Sequence

from specrail_analyzers.languages.syntax import TestBlock
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.feature_names import find_feature_names
from specrail_analyzers.text import ByteRange, LineIndex, RangeSet, get_line_range, is_comment_line

# The candidate names in each construct that encloses a line, innermost first.
type EnclosingNames = tuple[tuple[str, ...], ...]

# Stands among the names of a construct that has Kiro's label, `Feature: name, Property 1`.
FEATURE_LABEL = "Feature:"

_HEADER_LINE_COUNT = 5
_MAX_COMMENT_LINE_COUNT = 20
_FEATURE_LINE = compile_lazily(rb"Feature[*`]*+:[^\n,]*+")
_PROPERTY_LABEL = compile_lazily(_FEATURE_LINE.pattern + rb", Property\b")


def find_header_names(source: bytes, cited_lines: Iterable[ByteRange]) -> tuple[str, ...]:
    """Return the names in the first lines of `source`, and on its `Feature: name` lines.

    The `cited_lines` are excluded.
    """
    first_lines = source[:2000].split(b"\n")[:_HEADER_LINE_COUNT]
    ranges = [match.span() for match in _FEATURE_LINE.finditer(source)]
    start = 0
    for line in first_lines:
        ranges.append((start, start + len(line)))
        start += len(line) + 1
    excluded = RangeSet(set(cited_lines))
    names = {
        name
        for start, end in ranges
        if not excluded.find_enclosing(start)
        for name in find_feature_names(source, start, end)
    }
    return tuple(sorted(names))


def find_enclosing_names(
    source: bytes, cited_lines: Iterable[ByteRange], blocks: Sequence[TestBlock]
) -> dict[int, EnclosingNames]:
    """Return the enclosing names by line number, for `cited_lines`.

    They come from the earlier lines of the line's comment, and from the title and leading comment
    of each enclosing test or suite. `blocks` is sorted by start.
    """
    line_index = LineIndex(source)
    names_by_line = {}
    for (start, _), block_names in _iter_block_names(source, sorted(set(cited_lines)), blocks):
        comment_start = (
            _find_comment_start(source, start) if is_comment_line(source, start) else start
        )
        comment_names = _find_names(source, comment_start, start) if comment_start < start else ()
        levels = (comment_names, *block_names)
        if names := tuple(filter(None, levels)):
            names_by_line[line_index.get_line_number(start)] = names
    return names_by_line


def _find_names(source: bytes, start: int, end: int) -> tuple[str, ...]:
    names = find_feature_names(source, start, end)
    return (*names, FEATURE_LABEL) if _PROPERTY_LABEL.search(source, start, end) else names


def _iter_block_names(
    source: bytes, lines: list[ByteRange], blocks: Sequence[TestBlock]
) -> Iterator[tuple[ByteRange, EnclosingNames]]:
    """Yield each of the sorted `lines` with the names in the heads of the blocks around it."""
    heads = [_get_head_ranges(source, block) for block in blocks]
    open_blocks: list[tuple[int, tuple[str, ...]]] = []
    index = 0
    for line in lines:
        while index < len(blocks) and heads[index][0][0] <= line[0]:
            if blocks[index].end > line[0]:
                names = {name for head in heads[index] for name in _find_names(source, *head)}
                open_blocks.append((blocks[index].end, tuple(sorted(names))))
            index += 1
        open_blocks = [(end, names) for end, names in open_blocks if end > line[0]]
        yield line, tuple(names for _, names in reversed(open_blocks))


def _get_head_ranges(source: bytes, block: TestBlock) -> list[ByteRange]:
    """Return the range from the leading comment of `block` to its title, then its binding ranges.

    The code between binding ranges is excluded, because it may have test data such as a path.
    """
    start = _find_comment_start(source, get_line_range(source, block.start)[0])
    return [(start, block.name[1]), *block.binding_ranges]


def _find_comment_start(source: bytes, line_start: int) -> int:
    """Return the start of the comment lines directly above `line_start`, or `line_start`."""
    for _ in range(_MAX_COMMENT_LINE_COUNT):
        if line_start == 0:
            break
        previous_start = get_line_range(source, line_start - 1)[0]
        if not is_comment_line(source, previous_start):
            break
        line_start = previous_start
    return line_start
