"""Indexes the tests of a file, and the byte ranges in which a requirement ID binds each one."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from specrail_analyzers.languages.syntax import Syntax, TestBlock
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import (
    ByteRange,
    LineIndex,
    RangeSet,
    decode,
    get_line_range,
    is_comment_line,
)

_SPEC_COMMENT = compile_lazily(
    rb"[#/*][ \t*]*(?:spec[ \t]*:|@spec\b|validates:)[^\n]*+", re.IGNORECASE
)
_HEADER = compile_lazily(
    rb'''\s*+(?:(?:/\*.*?\*/|""".*?"""|(?:#(?!\[)|//)[^\n]*+)\s*+)*+''', re.DOTALL
)
_VALIDATES = compile_lazily(rb"Validates:[^\n]*+")
_ID = compile_lazily(rb"(?:[A-Z]{1,20}+-){0,5}+[A-Z]{0,20}+\d\w*+(?:\.\d++)*+")
_COMMENTED_TEST = compile_lazily(
    rb"[ \t#/*]*+(?:(?:async )?(?:def|fn) \w+\(|func \w+\(|class \w+[(:]|\w*\.Run\("
    rb"|x?(?:it|test|describe)(?:\.\w+)*\(|fun (?:\w+|`[^`]++`)\(|@(?:\w*Test|Suite)\b"
    rb"|\[(?:\w*(?:Fact|Theory)|\w*Test(?:Method|Case)?)[\](,]"
    rb"|(?:(?:public|async) )*+(?:void|Task) \w+\("
    rb"""|def test_|(?:it|test|scenario|describe) ["']|(?:public )?function \w+\(|Deno\.test\("""
    rb"|[A-Z_]*TEST[A-Z_]*\(|Scenario(?: Outline)?:)"
)


class SourceTest(NamedTuple):
    name: str
    line: int
    # The line range of the test, including its decorators.
    first_line: int
    last_line: int
    is_skipped: bool
    class_names: tuple[str, ...] = ()


class TestIndex:
    """The tests of one file. An ID inside one of `binding_ranges` binds at least one block."""

    def __init__(self, syntax: Syntax) -> None:
        self._syntax = syntax
        self._source = syntax.source
        self.blocks = _propagate_skips(
            sorted(syntax.iter_test_blocks(), key=lambda b: (b.start, -b.end))
        )
        self._tests = [block for block in self.blocks if block.is_test]
        self._starts = [block.start for block in self._tests]
        self._blocks_by_range: dict[ByteRange, list[TestBlock]] = {}
        self._header_ranges: set[ByteRange] = set()
        comment_starts = self._comment_starts = [
            self._bind_leading_comments(block, syntax.doc_prefixes) for block in self.blocks
        ]
        self.block_ranges = RangeSet(
            zip(comment_starts, (block.end for block in self.blocks), strict=True)
        )
        for block in self.blocks:
            for binding_range in block.binding_ranges:
                self._blocks_by_range.setdefault(binding_range, []).append(block)
        if self._tests:
            self._bind_inner_comments()
            if _VALIDATES.search(self._source):
                self._bind_file_header()
        self.binding_ranges = RangeSet(self._blocks_by_range)

    def get_tests(self) -> tuple[SourceTest, ...]:
        get_line_number = LineIndex(self._source).get_line_number
        return tuple(self._make_test(block, get_line_number) for block in self._tests)

    def find_enclosing_tests(self, offset: int) -> list[int]:
        """Return the enabled tests of the innermost block that has `offset` in or above it.

        In a suite, only an `offset` before the first test belongs to all of its tests.
        """
        index = bisect_right(self._comment_starts, offset)
        block = next((b for b in reversed(self.blocks[:index]) if offset < b.end), None)
        is_bound = block and (block.is_test or block is self.blocks[index - 1])
        return self.get_enabled_tests(block) if block and is_bound else []

    def find_undeclared_test(self, offset: int) -> SourceTest | None:
        """Return the test that the comment at `offset` marks, in a language without a module."""
        block = self._syntax.find_commented_block(offset)
        return block and self._make_test(block, LineIndex(self._source).get_line_number)

    def get_name(self, block: TestBlock) -> str:
        return decode(self._source[slice(*block.name)])

    def find_bound_tests(self, offset: int) -> tuple[int, ...]:
        """Return the indexes into `get_tests()` of the tests that an ID at `offset` binds."""
        binding_range = self.binding_ranges.find_enclosing(offset)
        blocks = self._blocks_by_range.get(binding_range, ()) if binding_range else ()
        indexes = (index for block in blocks for index in self.get_enabled_tests(block))
        if binding_range in self._header_ranges and (match := _ID.search(self._source, offset)):
            # The header can list more than a test covers, so the test's own list takes precedence.
            identifier, validated_ids = match[0], self._validated_ids
            indexes = (i for i in indexes if identifier in validated_ids.get(i, [identifier]))
        return tuple(dict.fromkeys(indexes))

    def find_suite_summary(self, offset: int) -> ByteRange | None:
        """Return the title or documentation of a suite that has `offset`, outside any marker."""
        binding_range = self.binding_ranges.find_enclosing(offset)
        if not binding_range or any(b.is_test for b in self._blocks_by_range[binding_range]):
            return None
        line_start = get_line_range(self._source, offset)[0]
        is_marker = self._syntax.markers.find_enclosing(offset)
        is_marker_comment = _SPEC_COMMENT.search(self._source, line_start, offset)
        return None if is_marker or is_marker_comment else binding_range

    def get_enabled_tests(self, block: TestBlock) -> list[int]:
        """Return the indexes into `get_tests()` of the tests in `block` that are not skipped."""
        first = bisect_left(self._starts, block.start)
        last = first + 1 if block.is_test else bisect_left(self._starts, block.end)
        return [index for index in range(first, last) if not self._tests[index].is_skipped]

    def _make_test(self, block: TestBlock, get_line_number: Callable[[int], int]) -> SourceTest:
        return SourceTest(
            self.get_name(block),
            get_line_number(block.name[0]),
            get_line_number(block.start),
            get_line_number(block.end - 1),
            block.is_skipped,
            block.class_names,
        )

    def _bind_leading_comments(self, block: TestBlock, doc_prefixes: tuple[bytes, ...]) -> int:
        """Bind the doc comment and `spec:` comments above `block`, and return their start
        offset.
        """
        source = self._source
        start = block_line_start = get_line_range(source, block.start)[0]
        doc_start = None
        is_adjacent = True
        while start > 0:
            line_start, line_end = get_line_range(source, start - 1)
            line = source[line_start:line_end]
            if not line.strip():
                is_adjacent = False
            elif not is_comment_line(line) or _COMMENTED_TEST.match(line):
                break
            elif is_adjacent and line.lstrip().startswith(doc_prefixes):
                doc_start = line_start
            start = line_start
        if doc_start is not None:
            block.binding_ranges.append((doc_start, block_line_start))
        end = block_line_start if doc_start is None else doc_start
        comments = _SPEC_COMMENT.finditer(source, start, end)
        block.binding_ranges.extend(comment.span() for comment in comments)
        return start

    def _bind_file_header(self) -> None:
        """Bind each `Validates:` line in the file's header comment to all of its tests."""
        header, bound_ranges = _HEADER.match(self._source), RangeSet(self._blocks_by_range)
        for match in _VALIDATES.finditer(self._source, 0, header.end() if header else 0):
            if not bound_ranges.find_enclosing(match.start()):
                self._blocks_by_range[match.span()] = self._tests
                self._header_ranges.add(match.span())

    @cached_property
    def _validated_ids(self) -> dict[int, set[bytes]]:
        """The IDs on the `Validates:` lines of each test and of its suites, by test index."""
        ids_by_index: dict[int, set[bytes]] = {}
        for byte_range in self._blocks_by_range.keys() - self._header_ranges:
            if lines := _VALIDATES.findall(self._source, *byte_range):
                identifiers = _ID.findall(b" ".join(lines))
                for block in self._blocks_by_range[byte_range]:
                    for index in self.get_enabled_tests(block):
                        ids_by_index.setdefault(index, set()).update(identifiers)
        return ids_by_index

    def _bind_inner_comments(self) -> None:
        bound_ranges = RangeSet(self._blocks_by_range)
        for comment in _SPEC_COMMENT.finditer(self._source):
            if bound_ranges.find_enclosing(comment.start()):
                continue
            # Select the innermost test that contains the comment, or ends on the comment's line.
            index = bisect_right(self._starts, comment.start())
            for block in reversed(self._tests[max(0, index - 50) : index]):
                if comment.start() < get_line_range(self._source, block.end - 1)[1]:
                    self._blocks_by_range[comment.span()] = [block]
                    break


def _propagate_skips(blocks: list[TestBlock]) -> list[TestBlock]:
    """Mark each block nested in a skipped block as skipped. `blocks` is sorted by start."""
    skipped_end = 0
    for index, block in enumerate(blocks):
        if block.start < skipped_end:
            blocks[index] = block._replace(is_skipped=True)
        elif block.is_skipped:
            skipped_end = block.end
    return blocks
