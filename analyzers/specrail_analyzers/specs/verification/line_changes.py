"""Relates the lines of a tested version of a file to those of its current text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple
lazy from difflib import SequenceMatcher

from specrail_analyzers.languages.registry import get_syntax_class
from specrail_analyzers.patterns import compile_lazily

# difflib is quadratic, so a larger changed region counts as replaced in full.
_MAX_COMPARED_LINE_COUNT = 3000
_DEFINITION = compile_lazily(rb"\s*(?:@|(?:async )?def |class )")


class _Line(NamedTuple):
    number: int
    text: bytes

    @property
    def indent(self) -> int:
        return len(self.text) - len(self.text.lstrip())


class LineChanges:
    """The difference from `old_source` to `new_source`, apart from comments and blank lines."""

    def __init__(self, path: str, old_source: bytes, new_source: bytes) -> None:
        old, new = _split_code_lines(path, old_source), _split_code_lines(path, new_source)
        self.has_changes = False
        # The old lines whose behavior the changes can alter.
        self.touched_lines: set[int] = set()
        # The current number of each old line that is unchanged.
        self.moved_lines: dict[int, int] = {}
        # For each current line, the old lines whose tests are expected to execute it.
        self.origins: dict[int, Sequence[int]] = {}
        for is_equal, old_range, new_range in _compare_lines(old, new):
            old_lines, new_lines = old[old_range], new[new_range]
            if is_equal:
                for old_line, new_line in zip(old_lines, new_lines, strict=True):
                    self.moved_lines[old_line.number] = new_line.number
                    self.origins[new_line.number] = (old_line.number,)
            elif old_lines or new_lines:
                self.has_changes = True
                old_lines = old_lines or _find_neighbors(old, old_range.start, new_lines[0])
                numbers = [line.number for line in old_lines]
                self.touched_lines.update(numbers)
                self.origins |= dict.fromkeys((line.number for line in new_lines), numbers)


def list_code_lines(path: str, source: bytes) -> list[int]:
    """Return the numbers of the lines that are neither blank nor a comment."""
    return [line.number for line in _split_code_lines(path, source)]


def _split_code_lines(path: str, source: bytes) -> list[_Line]:
    # If the language has no known prefix, every line that is not blank counts as code.
    comment_prefix = get_syntax_class(path).comment_prefix.encode() or b"\n"
    return [
        _Line(number, line.rstrip())
        for number, line in enumerate(source.split(b"\n"), 1)
        if (stripped := line.strip()) and not stripped.startswith(comment_prefix)
    ]


def _compare_lines(old: list[_Line], new: list[_Line]) -> Iterator[tuple[bool, slice, slice]]:
    """Yield `(is_equal, old_range, new_range)` for consecutive blocks of `old` and `new`."""
    old_texts, new_texts = [line.text for line in old], [line.text for line in new]
    start = _count_equal_prefix(old_texts, new_texts)
    suffix_length = _count_equal_prefix(old_texts[start:][::-1], new_texts[start:][::-1])
    old_end, new_end = len(old) - suffix_length, len(new) - suffix_length
    yield True, slice(0, start), slice(0, start)
    if max(old_end, new_end) - start > _MAX_COMPARED_LINE_COUNT:
        yield False, slice(start, old_end), slice(start, new_end)
    else:
        matcher = SequenceMatcher(None, old_texts[start:old_end], new_texts[start:new_end])
        for tag, *bounds in matcher.get_opcodes():
            offsets = [start + bound for bound in bounds]
            yield tag == "equal", slice(*offsets[:2]), slice(*offsets[2:])
    yield True, slice(old_end, None), slice(new_end, None)


def _count_equal_prefix(first: list[bytes], second: list[bytes]) -> int:
    mismatches = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(mismatches, min(len(first), len(second)))


def _find_neighbors(old: list[_Line], index: int, inserted: _Line) -> list[_Line]:
    """Return the statements before and after `inserted` in its block, which is at `index`."""
    if not inserted.indent or _DEFINITION.match(inserted.text):
        # A new import or definition changes nothing that ran before.
        return []
    earlier_lines = (old[position] for position in reversed(range(index)))
    previous = next((line for line in earlier_lines if line.indent <= inserted.indent), None)
    # A less indented `previous` is the block's header, which also runs if the block does not.
    neighbors = [previous] if previous and previous.indent == inserted.indent else []
    neighbors += [line for line in old[index : index + 1] if line.indent >= inserted.indent]
    return neighbors or ([previous] if previous else [])
