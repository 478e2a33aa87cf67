"""Languages without a module: in a test file, a `spec:` comment marks the test below it."""

import re
from collections.abc import Iterator, Sequence

from specrail_analyzers.languages.block_convention import (
    BlockConvention,
    declare_tests,
    get_block_name,
    unescape_title,
)
from specrail_analyzers.languages.file_types import is_test_file
from specrail_analyzers.languages.syntax import Syntax, TestBlock
from specrail_analyzers.languages.titles import WILDCARD, DeclaredTest
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import ByteRange, get_line_range

_COMMENT_PREFIX = rb"(?:[#;%*]|//|--|/\*|\(\*|\{-)"
_SPEC_COMMENT = compile_lazily(
    rb"(?<!\S)%b[#;%%*/| \t-]{0,8}+(?P<text>spec[ \t]*:[^\n]*+)" % _COMMENT_PREFIX, re.IGNORECASE
)
_COMMENT = compile_lazily(rb"(?<!\S)%b[^\n]*+" % _COMMENT_PREFIX)
# Blank lines and comments, and then the annotations, which are followed by the test's first line.
_PREAMBLE = compile_lazily(
    rb"(?P<comments>(?:\s++|%b[^\n]*+)*+)(?:@(?!test[ (]|testset )[^\n]*+\s*+)*+" % _COMMENT_PREFIX
)
_TITLE = compile_lazily(rb""""([^"\n]++)"|(?<!\w)'([^'\n]++)'""")
_SKIP_MARK = compile_lazily(
    rb"@(?:tag[ :]+(?:skip|pending)|Ignore|Disabled|Skip|PendingFeature|test_(?:skip|broken))\b"
    rb"|^\s*(?:x(?:it|test|describe|context)|pending|ignore|skip)\b|\bskip:\s*(?:true|['\"])"
    rb"|\s-Skip(?:\s|$)",
    re.MULTILINE,
)
_COMMENTED_TEST = compile_lazily(
    rb"""^[ \t]*+%b++[ \t]*+(?:(?:test|it)[ (]+["']|\(deftest )""" % _COMMENT_PREFIX, re.MULTILINE
)
_LEADING_WORD = compile_lazily(rb"^[ \t]*+(\W?\w++)[^\n]*+", re.MULTILINE)
# The name in `function test_total() {` or `(deftest adds-items`.
_FUNCTION_NAME = compile_lazily(r"([\w-]+)\s*(?:\(|\{|$)")


class GenericConvention(BlockConvention):
    """Applies to the test files that no other convention does."""

    @classmethod
    def can_declare_tests(cls, path: str) -> bool:
        return is_test_file(path)


class GenericSyntax(Syntax):
    naming_convention = GenericConvention
    # The language's comment syntax is unknown.
    comment_prefix = ""

    def iter_test_blocks(self) -> Iterator[TestBlock]:
        if not is_test_file(self.path):
            return
        comments = list(_SPEC_COMMENT.finditer(self.source))
        regions = self.classify_offsets([comment.start() for comment in comments])
        block = None
        for comment, region in zip(comments, regions, strict=True):
            if region == "string":
                continue
            if block is None or comment.start() >= block.end:
                if block:
                    yield block
                if (block := self._make_block(comment)) is None:
                    # Only comments remain in the file.
                    return
            block.binding_ranges.append(comment.span())
        if block:
            yield block

    def find_commented_block(self, offset: int) -> TestBlock | None:
        comment = _COMMENT.search(self.source, *get_line_range(self.source, offset))
        block = self._make_block(comment) if comment and is_test_file(self.path) else None
        # All comments above one test must yield the same block.
        return block and block._replace(start=block.name[0])

    def find_declared_tests(self) -> Iterator[DeclaredTest]:
        """Yield each line that starts like a commented line, because it may be a test too.

        Otherwise a marked test would get the results of an unmarked one with a similar title.
        """
        lines = list(_LEADING_WORD.finditer(self.source))
        line_starts = {
            get_line_range(self.source, block.name[0])[0]
            for comment in _COMMENT.finditer(self.source)
            if (block := self._make_block(comment))
        }
        words = {line[1] for line in lines if line.start() in line_starts}
        blocks = [
            TestBlock(*line.span(), self._find_name(*line.span()), True, False, [])
            for line in lines
            if line[1] in words
        ]
        return declare_tests(self, blocks, self._format_titles)

    def _format_titles(self, chain: Sequence[TestBlock]) -> Iterator[str]:
        test = chain[-1]
        title = unescape_title(get_block_name(self, test))
        is_string = self.source[test.name[0] - 1 : test.name[0]] in (b'"', b"'")
        if not is_string and (function := _FUNCTION_NAME.search(title)):
            title = function[1]
        # Runners put the enclosing groups, or a word such as "test", before the title.
        yield from (title, f"{WILDCARD} {title}")

    def _make_block(self, comment: re.Match[bytes]) -> TestBlock | None:
        """Return the block from `comment` to the end of the line of code that it describes."""
        source = self.source
        start = get_line_range(source, comment.start())[0]
        if source[start : comment.start()].strip():
            code_start, code = start, (start, comment.start())
            end = comment.end()
        else:
            preamble = _PREAMBLE.match(source, comment.end())
            if preamble is None or preamble.end() == len(source):
                return None
            code_start = preamble.end("comments")
            end = get_line_range(source, preamble.end())[1]
            code = (preamble.end(), end)
        is_skipped = bool(
            _SKIP_MARK.search(source[code_start : code[1]])
            or _COMMENTED_TEST.search(source, start, code_start)
        )
        return TestBlock(start, end, self._find_name(*code), True, is_skipped, [])

    def _find_name(self, start: int, end: int) -> ByteRange:
        """Return the range of the first string between `start` and `end`, or of all the text."""
        if title := _TITLE.search(self.source, start, end):
            return title.span(title.lastindex or 0)
        text = self.source[start:end]
        return end - len(text.lstrip()), start + len(text.rstrip())
