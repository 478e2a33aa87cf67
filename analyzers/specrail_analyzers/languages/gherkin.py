"""Gherkin: the scenarios of a `.feature` file, in any of its natural languages."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

lazy from gherkin.errors import ParserError
lazy from gherkin.parser import Parser

from specrail_analyzers.languages.block_convention import (
    BlockConvention,
    declare_tests,
    get_block_name,
)
from specrail_analyzers.languages.conventions import get_stem
from specrail_analyzers.languages.file_types import is_code
from specrail_analyzers.languages.syntax import Region, Syntax, TestBlock
from specrail_analyzers.languages.titles import WILDCARD, DeclaredTest
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import ByteRange, decode, get_line_range
from specrail_analyzers.workspace.file_source import Scanner

# A feature, rule, background, scenario or examples table in the parser's output.
type _Element = Mapping[str, Any]

_SKIP_TAGS = frozenset(
    "@wip @ignore @ignored @skip @skipped @pending @todo @disabled @manual @xfail @fixme".split()
)
# The first line with a keyword, in any natural language.
_FEATURE_LINE = compile_lazily(r"^[ \t]*+[^#@:\s][^:\n]*+:([^\n]*+)", re.MULTILINE)
# What behave and Cucumber for Ruby append to the name of an outline.
_EXAMPLE_SUFFIX = compile_lazily(r" (?:-- @\d+\.\d+|\(outline example : ).*", re.DOTALL)


def _scan_feature_title(path: str, source: bytes) -> str:
    feature = _FEATURE_LINE.search(decode(source).removeprefix("\ufeff"))
    return feature[1].strip() if feature else ""


_FEATURE_TITLE = Scanner("feature-title", _scan_feature_title)


class GherkinConvention(BlockConvention):
    """The suite is the feature's title, before which behave puts the file's dotted path."""

    suffixes = ("feature",)

    def find_files(self, file: str, suite: str) -> Sequence[str] | None:
        if is_code(file):
            return self._match_file(file)
        return [
            path
            for path, title in self._feature_titles.items()
            if suite == title or f".{suite}".endswith(f".{get_stem(path)}.{title}")
        ]

    def format_reported(self, suite: str, name: str, path: str) -> str:
        return _EXAMPLE_SUFFIX.sub("", name)

    @cached_property
    def _feature_titles(self) -> dict[str, str]:
        titles = self._file_source.scan(_FEATURE_TITLE, self.paths)
        return {path: title for path, title in titles.items() if isinstance(title, str) and title}


class GherkinSyntax(Syntax):
    naming_convention = GherkinConvention
    comment_prefix = "#"

    def classify_offsets(self, offsets: Sequence[int]) -> Iterator[Region]:
        """Yield the region of each of the ascending `offsets`. A table row counts as a string."""
        line_end, is_table_row = -1, False
        for offset, region in zip(offsets, super().classify_offsets(offsets), strict=True):
            if offset > line_end:
                line_start, line_end = get_line_range(self.source, offset)
                is_table_row = self.source[line_start:line_end].lstrip().startswith(b"|")
            yield "string" if is_table_row else region

    def iter_test_blocks(self) -> Iterator[TestBlock]:
        try:
            document: _Element = Parser().parse(decode(self.source).removeprefix("\ufeff"))
        except ParserError:
            # Cucumber runs no scenario of a file with a syntax error.
            return
        if feature := document.get("feature"):
            yield from self._iter_blocks(feature, len(self.source))

    def find_declared_tests(self) -> Iterator[DeclaredTest]:
        return declare_tests(self, self.iter_test_blocks(), self._format_titles)

    def _format_titles(self, chain: Sequence[TestBlock]) -> Iterator[str]:
        names = [get_block_name(self, block) for block in chain]
        names[-1] = re.sub(r"<[^<>]+>", WILDCARD, names[-1])
        # Cucumber may put the feature and the rule before the name, and an example after it.
        for index in range(len(names)):
            title = " - ".join(names[index:])
            yield from (title, f"{title} - {WILDCARD}#{WILDCARD}")

    def _iter_blocks(self, element: _Element, end: int) -> Iterator[TestBlock]:
        """Yield the blocks of `element`, which ends at the offset `end`, and of its children."""
        title_start, title_end = self._get_line_range(element)
        name_start = self.source.find(b":", title_start, title_end) + 1
        name_text = self.source[name_start:title_end]
        name_start += len(name_text) - len(name_text.lstrip())
        name = (name_start, name_start + len(name_text.strip()))
        ranges = self._get_label_ranges(element)
        is_skipped = _has_skip_tag(element)
        is_scenario = "steps" in element
        if is_scenario:
            tables = [
                table
                for table in element["examples"]
                if table["tableBody"] and not _has_skip_tag(table)
            ]
            is_skipped |= not element["steps"] or bool(element["examples"] and not tables)
            ranges += [label for table in tables for label in self._get_label_ranges(table)]
            if element["description"] and element["steps"]:
                ranges += self._find_description_lines(title_end, element["steps"][0])
        yield TestBlock(self._get_start(element), end, name, is_scenario, is_skipped, ranges)
        children = [
            child.get("scenario") or child["rule"]
            for child in element.get("children", ())
            if "background" not in child
        ]
        ends = [self._find_previous_end(self._get_start(child)) for child in children[1:]]
        for child, child_end in zip(children, [*ends, self._find_previous_end(end)], strict=False):
            yield from self._iter_blocks(child, child_end)

    def _get_label_ranges(self, element: _Element) -> list[ByteRange]:
        """Return the ranges of the title line and the tag lines of `element`."""
        return list(dict.fromkeys(map(self._get_line_range, [*element["tags"], element])))

    def _find_description_lines(self, start: int, first_step: _Element) -> list[ByteRange]:
        end = self._get_line_range(first_step)[0]
        lines = re.compile(rb"^[ \t]*+([^#\s][^\n]*+)", re.MULTILINE)
        return [line.span(1) for line in lines.finditer(self.source, start, end)]

    def _get_start(self, element: _Element) -> int:
        return self._get_line_range([*element["tags"], element][0])[0]

    def _find_previous_end(self, offset: int) -> int:
        """Return the end of the last line before `offset` that is neither blank nor a comment."""
        while offset > 0:
            start = get_line_range(self.source, offset - 1)[0]
            if self.source[start:offset].strip()[:1] not in (b"", b"#"):
                return start + len(self.source[start:offset].rstrip())
            offset = start
        return 0

    def _get_line_range(self, element: _Element) -> ByteRange:
        line_number: int = element["location"]["line"]
        return self._line_ranges[line_number - 1]

    @cached_property
    def _line_ranges(self) -> list[ByteRange]:
        return [line.span() for line in re.finditer(rb"^.*", self.source, re.MULTILINE)]


def _has_skip_tag(element: _Element) -> bool:
    return any(tag["name"].lower() in _SKIP_TAGS for tag in element["tags"])
