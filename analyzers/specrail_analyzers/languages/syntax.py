"""The queries on a source file, with defaults for languages that have no module."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple

from specrail_analyzers.languages.conventions import NamingConvention
from specrail_analyzers.languages.file_types import is_prose
from specrail_analyzers.languages.titles import DeclaredTest
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import ByteRange, RangeSet

type Region = Literal["code", "comment", "string"]

# Each alternative starts with a literal, so that `re` can skip all other bytes.
_LITERAL = compile_lazily(
    rb'''""".*?(?:"""|\Z)|"(?:[^"\\\n]++|\\.)*+"?|'(?<!\w')(?:[^'\\\n]++|\\.)*+'?'''
    rb"|/(?<![\w*/.]/)\*.*?(?:\*/|\Z)|<!--.*?(?:-->|\Z)"
    rb"|/(?<!:/)/[^\n]*+|#[^\n]*+|--[ \t][^\n]*+",
    re.DOTALL,
)
_MARKER_PREFIXES = (rb"@(?:\w+\.){0,3}", rb"mark\.")
_MARKER_NAME = rb"(?i:spec|req|requirements?|implements|verifies|covers|satisfies)\("
# These start with a literal, so they rule out most files much faster than `_MARKER`.
_MARKER_STARTS = [compile_lazily(prefix + _MARKER_NAME) for prefix in _MARKER_PREFIXES]
_MARKER = compile_lazily(
    rb"(?:%b)%b" % (b"|".join(_MARKER_PREFIXES), _MARKER_NAME)
    + rb"""((?:[\s,\[\]{}]|#[^\n]*+|"[^"\n]*+"|'[^'\n]*+')*+)"""
)


class TestBlock(NamedTuple):
    """A test or a suite. `start` is the offset of its first decorator or attribute."""

    start: int
    end: int
    name: ByteRange
    is_test: bool
    # Whether it cannot verify anything: it is disabled, empty, expected to fail, or not collected
    # by its runner. `TestIndex` applies this to the blocks inside it.
    is_skipped: bool
    # The ranges in which an ID binds the block: its markers, title and docstring.
    binding_ranges: list[ByteRange]
    # The enclosing classes that the runner selects by a configurable name pattern.
    class_names: tuple[str, ...] = ()


class Syntax:
    """One source file. This base class recognizes common comments and strings, and no tests."""

    comment_prefix: ClassVar[str] = "//"
    # A comment directly above a test is its doc comment if it has one of these prefixes.
    doc_prefixes: ClassVar[tuple[bytes, ...]] = ()
    # Matches reported test results to the tests of `find_declared_tests`.
    naming_convention: ClassVar[type[NamingConvention] | None] = None

    def __init__(self, path: str, source: bytes) -> None:
        self.path = path
        self.source = source

    def classify_offsets(self, offsets: Sequence[int]) -> Iterator[Region]:
        """Yield the region of each of the ascending `offsets`. A docstring counts as a comment."""
        if is_prose(self.path):
            return ("comment" for _ in offsets)
        return classify_with_pattern(_LITERAL, self.source, offsets)

    def skip_unrelated_tests(self, offsets: Sequence[int]) -> None:
        """Let `iter_test_blocks` omit the tests that no ID at the ascending `offsets` can bind.

        A test with a digit in its name is never omitted, because the name may contain an ID.
        """

    def iter_test_blocks(self) -> Iterator[TestBlock]:
        """Yield the tests and suites that a requirement ID can bind."""
        return iter(())

    def find_commented_block(self, offset: int) -> TestBlock | None:
        """Return the test that the comment at `offset` marks, if tests have no known syntax."""
        return None

    def find_declared_tests(self) -> Iterator[DeclaredTest]:
        """Yield every test that a runner may report from this file, with its full title."""
        return iter(())

    @cached_property
    def markers(self) -> RangeSet:
        """The positional string arguments of `mark.spec(…)`, `@requirement(…)` and similar."""
        if not any(pattern.search(self.source) for pattern in _MARKER_STARTS):
            return RangeSet([])
        matches = list(_MARKER.finditer(self.source))
        regions = self.classify_offsets([marker.start() for marker in matches])
        return RangeSet(
            m.span(1) for m, region in zip(matches, regions, strict=True) if region == "code"
        )


def classify_with_pattern(
    literal_pattern: re.Pattern[bytes], source: bytes, offsets: Sequence[int]
) -> Iterator[Region]:
    """Yield the region of each of the ascending `offsets`.

    `literal_pattern` matches a string, which starts with a quote, or a comment.
    """
    literals = literal_pattern.finditer(source)
    start = end = 0
    for offset in offsets:
        if end <= offset:
            spans = (literal.span() for literal in literals if literal.end() > offset)
            start, end = next(spans, (len(source) + 1, len(source) + 1))
        if offset < start:
            yield "code"
        else:
            yield "string" if source[start] in b"\"'`" else "comment"
