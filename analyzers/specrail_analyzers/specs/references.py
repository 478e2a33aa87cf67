"""Scans one file for definitions, citations, links and tests, without resolving them."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Literal, NamedTuple

from specrail_analyzers.buffers import collect_matches
from specrail_analyzers.diagnostics import Span
from specrail_analyzers.languages.bindings import SourceTest, TestIndex
from specrail_analyzers.languages.file_types import is_markdown
from specrail_analyzers.languages.markdown import parse_markdown
from specrail_analyzers.languages.registry import create_syntax
from specrail_analyzers.languages.syntax import Syntax
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.dialects import read_document
from specrail_analyzers.specs.dialects.document import Document
from specrail_analyzers.specs.feature_names import find_adjacent_names, find_feature_names
from specrail_analyzers.specs.grammar import CitationForm, get_grammar
from specrail_analyzers.specs.link_scanner import LinkStyle, iter_bare_paths, iter_markdown_paths
from specrail_analyzers.specs.path_classifier import PathClassifier
from specrail_analyzers.specs.prefilter import list_id_offsets
from specrail_analyzers.specs.quoted_text import (
    blank_encoded_data,
    find_transcript_lines,
    is_agent_prompt,
)
from specrail_analyzers.specs.scope_context import (
    EnclosingNames,
    find_enclosing_names,
    find_header_names,
)
from specrail_analyzers.text import ByteRange, LineIndex, RangeSet, get_line_range, is_comment_line

# The syntax around a reference. A "string" may be test data, so it is neither reported nor
# evidence. A "reference" is a tag that claims no delivery.
type SyntaxContext = Literal["text", "string", "todo", "test", "reference"]

_URL = compile_lazily(rb"://[^\s<>()]++")
_TODO = compile_lazily(
    rb"\b(?:TODO|FIXME|XXX)\b|(?i:\btodo[:(!]|not (?:yet )?implemented|unimplemented)"
    rb"|NotImplemented"
)
# Any match of `_TODO` has one of these words in lowercase, which are much faster to search for.
_TODO_WORD = compile_lazily(rb"todo|fixme|xxx|implemented")
_NUMBERED_NAME = compile_lazily(rb"[A-Za-z_]*+\d\w*+")
_DEPENDS = compile_lazily(
    rb"\b(?:Depends|Requires|After|Blocked by|depends on)\b(?:[^.;|\n]|\.\S)*+"
)


class TagDetails(NamedTuple):
    """The attributes of a citation in the syntax of a `Notation`, as `Tag` describes them."""

    notation: str
    namespace: str
    revision: str | None
    revision_span: Span | None
    is_certain: bool
    coverage_type: str = ""


class Citation(NamedTuple):
    id: str
    span: Span
    form: CitationForm = "full"
    # The span of the enclosing ID list.
    list_span: Span = Span(0, 0, 0)
    context: SyntaxContext = "text"
    # The indexes in `ScannedReferences.tests` of the tests that it binds.
    test_indexes: tuple[int, ...] = ()
    # Candidate feature names: directly beside it, and anywhere on its line.
    adjacent_names: tuple[str, ...] = ()
    line_names: tuple[str, ...] = ()
    is_dependency: bool = False
    tag: TagDetails | None = None

    @property
    def is_certain(self) -> bool:
        """Whether it is certainly a citation, so that failing to resolve is an error."""
        return self.form in ("full", "short") and self.context != "string"

    def move(self, line_count: int) -> Citation:
        """Return this citation, which has no tag, `line_count` lines further down."""
        span = self.span.move(line_count)
        list_span = span if self.list_span == self.span else self.list_span.move(line_count)
        # This is twice as fast as `_replace`, and runs for every citation.
        return tuple.__new__(Citation, (self.id, span, self.form, list_span, *self[4:]))


class Link(NamedTuple):
    span: Span
    target: str
    style: LinkStyle
    context: SyntaxContext = "text"
    test_indexes: tuple[int, ...] = ()


class TestName(NamedTuple):
    name: str
    span: Span
    test_indexes: tuple[int, ...]


class ScannedReferences(NamedTuple):
    citations: tuple[Citation, ...] = ()
    links: tuple[Link, ...] = ()
    tests: tuple[SourceTest, ...] = ()
    # The names of tests and suites that contain a digit, and so may contain an ID.
    test_names: tuple[TestName, ...] = ()
    feature_names: tuple[str, ...] = ()
    header_names: tuple[str, ...] = ()
    # The candidate feature names around each line that cites an ID, by line number.
    enclosing_names: Mapping[int, EnclosingNames] = {}
    document: Document | None = None
    # The first line of a spec that is not valid UTF-8.
    undecodable_line: int | None = None
    syntax_errors: tuple[tuple[Span, str], ...] = ()

    @property
    def is_spec(self) -> bool:
        return self.document is not None and not self.document.is_embedded


def scan_references(
    path: str,
    source: bytes,
    path_classifier: PathClassifier,
    custom_pattern: str | None,
    *,
    includes_all_tests: bool,
) -> ScannedReferences:
    """Without `includes_all_tests`, the result may omit the tests that no reference can bind."""
    if is_agent_prompt(path, source, is_spec=path_classifier.is_spec(path)):
        return ScannedReferences()
    if is_markdown(path):
        references = _scan_markdown(path, source, path_classifier, custom_pattern)
    else:
        syntax = create_syntax(path, blank_encoded_data(source))
        references = _scan_code(syntax, custom_pattern, includes_all_tests)
    if skipped_lines := find_transcript_lines(path, source):
        return references._replace(
            citations=tuple(c for c in references.citations if c.span.line not in skipped_lines),
            links=tuple(link for link in references.links if link.span.line not in skipped_lines),
        )
    return references


def parse_citations(source: bytes, custom_pattern: str | None) -> list[Citation]:
    """Return the citations in plain text, such as a commit message or an argument."""
    return [citation for citation, _, _ in _iter_citations(source, custom_pattern, RangeSet([]))]


def _scan_markdown(
    path: str, raw_source: bytes, path_classifier: PathClassifier, custom_pattern: str | None
) -> ScannedReferences:
    markdown = parse_markdown(raw_source)
    source, excluded_ranges = markdown.source, markdown.excluded_ranges
    paths = list(iter_markdown_paths(markdown))
    link_ranges = RangeSet(
        [*(byte_range for byte_range, _ in markdown.links), *markdown.code_spans]
    )
    for byte_range, target, style in iter_bare_paths(source):
        start = byte_range[0]
        if not excluded_ranges.find_enclosing(start) and not link_ranges.find_enclosing(start):
            # Prose names files imprecisely. An anchor or a test name shows that the path is exact.
            is_exact = "/" in target and ("#" in target or "::" in target)
            exact_style: LinkStyle = "source" if style == "source" else "path"
            paths.append((byte_range, target, exact_style if is_exact else "quoted"))
    line_index = LineIndex(source)
    links = [
        Link(line_index.get_span(*byte_range), target, style)
        for byte_range, target, style in sorted(paths)
    ]
    skipped_ranges = [
        *markdown.comments,
        *(e for e, _ in markdown.fences),
        *(e for e, _, _ in paths),
    ]
    located = _iter_citations(source, custom_pattern, RangeSet(skipped_ranges))
    citations = [citation for citation, _, _ in located]
    references = ScannedReferences(
        tuple(citations), tuple(links), feature_names=find_feature_names(source, 0, len(source))
    )
    if not path_classifier.has_definitions(path):
        return references._replace(header_names=find_header_names(source, ()))
    document = read_document(path, markdown, get_grammar(custom_pattern))
    return references._replace(
        document=document, undecodable_line=_find_undecodable_line(raw_source)
    )


def _find_undecodable_line(source: bytes) -> int | None:
    try:
        source.decode()
    except UnicodeDecodeError as error:
        return source.count(b"\n", 0, error.start) + 1
    return None


def _scan_code(
    syntax: Syntax, custom_pattern: str | None, includes_all_tests: bool
) -> ScannedReferences:
    source = syntax.source
    paths = list(iter_bare_paths(source))
    path_ranges = RangeSet(byte_range for byte_range, _, _ in paths)
    located = list(_iter_citations(source, custom_pattern, path_ranges))
    citation_offsets = [offset for _, offset, _ in located]
    offsets = sorted({*citation_offsets, *(byte_range[0] for byte_range, _, _ in paths)})
    if not includes_all_tests:
        syntax.skip_unrelated_tests(offsets)
    test_index = TestIndex(syntax)
    regions = dict(zip(offsets, syntax.classify_offsets(offsets), strict=True))
    todo_lines: dict[ByteRange, bool] = {}

    def classify_offset(offset: int, line: ByteRange) -> tuple[SyntaxContext, tuple[int, ...]]:
        if regions[offset] == "string" and not _is_declared(offset, syntax, test_index):
            return "string", ()
        if line not in todo_lines:
            todo_lines[line] = is_todo(source, line)
        if todo_lines[line] and regions[offset] != "string":
            return "todo", ()
        if not test_index.blocks:
            return "text", ()
        is_in_test = test_index.block_ranges.find_enclosing(offset)
        return "test" if is_in_test else "text", test_index.find_bound_tests(offset)

    citations = []
    for citation, offset, line in located:
        context, tests = classify_offset(offset, line)
        is_plain = context == "text" and not tests
        citations.append(
            citation if is_plain else citation._replace(context=context, test_indexes=tests)
        )
    _narrow_suite_summaries(citations, citation_offsets, test_index)
    line_index = LineIndex(source)
    links = []
    line = (0, -1)
    for byte_range, target, style in paths:
        line = line if byte_range[0] < line[1] else get_line_range(source, byte_range[0])
        context, tests = classify_offset(byte_range[0], line)
        style = "quoted" if context == "string" else style
        links.append(Link(line_index.get_span(*byte_range), target, style, context, tests))
    numbered_blocks = [b for b in test_index.blocks if _NUMBERED_NAME.fullmatch(source, *b.name)]
    test_names = [
        TestName(
            test_index.get_name(block),
            line_index.get_span(*block.name),
            tuple(test_index.get_enabled_tests(block)),
        )
        for block in numbered_blocks
    ]
    names = collect_matches(source, "names", lambda text: find_feature_names(text, 0, len(text)), 1)
    fields = tuple(citations), tuple(links), test_index.get_tests(), tuple(test_names)
    cited_lines = [line for _, _, line in located]
    name_lines = [get_line_range(source, block.name[0]) for block in numbered_blocks]
    enclosing_names = find_enclosing_names(source, cited_lines + name_lines, test_index.blocks)
    return ScannedReferences(
        *fields, names, find_header_names(source, cited_lines), enclosing_names
    )


def _narrow_suite_summaries(
    citations: list[Citation], offsets: list[int], test_index: TestIndex
) -> None:
    """Unbind a test from the other IDs that its suite describes, if it names one of them itself.

    A docstring such as "PATH-002 to PATH-006" lists what the tests cover between them.
    """
    indexes_by_summary: dict[ByteRange, list[int]] = {}
    own_ids: dict[int, set[str]] = {}
    for index, (citation, offset) in enumerate(zip(citations, offsets, strict=True)):
        if citation.test_indexes and (summary := test_index.find_suite_summary(offset)):
            indexes_by_summary.setdefault(summary, []).append(index)
        elif len(citation.test_indexes) == 1:
            own_ids.setdefault(citation.test_indexes[0], set()).add(citation.id)
    for indexes in indexes_by_summary.values():
        summary_ids = {citations[index].id for index in indexes}
        for index in indexes:
            citation = citations[index]
            tests = (
                test
                for test in citation.test_indexes
                if summary_ids.isdisjoint(own_ids.get(test, ())) or citation.id in own_ids[test]
            )
            citations[index] = citation._replace(test_indexes=tuple(tests))


def _is_declared(offset: int, syntax: Syntax, test_index: TestIndex) -> bool:
    """Return whether the string at `offset` is a marker's argument or a test's title."""
    binding_range = test_index.binding_ranges.find_enclosing(offset)
    is_comment = binding_range is not None and syntax.source[binding_range[0]] in b"#/*"
    return bool(syntax.markers.find_enclosing(offset) or (binding_range and not is_comment))


def _iter_citations(
    source: bytes, custom_pattern: str | None, skipped_ranges: RangeSet
) -> Iterator[tuple[Citation, int, ByteRange]]:
    """Yield each citation with its offset and the byte range of its line."""
    line_number, start, end = 1, 0, -1
    for id_offset in list_id_offsets(source, custom_pattern):
        if id_offset <= end:
            continue
        line_number += source.count(b"\n", start, id_offset)
        line = start, end = get_line_range(source, id_offset)
        if (skipped := skipped_ranges.find_enclosing(start)) and skipped[1] >= end:
            continue
        next_end = source.find(b"\n", end + 1)
        two_lines = source[start : next_end if next_end >= 0 else None]
        for citation, offset in _scan_line(two_lines, custom_pattern):
            if not skipped_ranges.find_enclosing(start + offset):
                yield citation.move(line_number - 1), start + offset, line


# Cached, because an edit or a commit changes the text of few of a file's lines.
@lru_cache(maxsize=10_000)
def _scan_line(source: bytes, custom_pattern: str | None) -> list[tuple[Citation, int]]:
    """Return the citations in the first line of `source`, each with its offset.

    The second line shows whether a number at the end of the first one is wrapped.
    """
    line = get_line_range(source, 0)
    tokens = list(get_grammar(custom_pattern).iter_tokens(source, *line))
    if b"://" in source:
        urls = RangeSet(url.span() for url in _URL.finditer(source, *line))
        tokens = [token for token in tokens if not urls.find_enclosing(token.start)]
    if not tokens:
        return []
    line_index, line_names = LineIndex(source), find_feature_names(source, *line)
    clauses = [clause.span() for clause in _DEPENDS.finditer(source, *line)]
    dependencies = RangeSet(clauses) if clauses else None
    citations, list_start = [], None
    for token in tokens:
        if token.list_start != list_start:
            list_start = token.list_start
            list_span = line_index.get_span(token.list_start, token.list_end)
            adjacent_names = find_adjacent_names(source, 0, token.list_start, token.list_end)
        is_whole_list = token.start == token.list_start and token.end == token.list_end
        citation = Citation(
            token.id,
            list_span if is_whole_list else line_index.get_span(token.start, token.end),
            token.form,
            list_span,
            adjacent_names=adjacent_names,
            line_names=line_names,
            is_dependency=bool(dependencies and dependencies.find_enclosing(token.start)),
        )
        citations.append((citation, token.start))
    return citations


def is_todo(source: bytes, line: ByteRange) -> bool:
    """Return whether `line` is a TODO, or continues a comment that is one."""
    start, end = line
    for _ in range(5):
        if _TODO_WORD.search(source[start:end].lower()) and _TODO.search(source, start, end):
            return True
        if start == 0 or not _has_comment_text(source, (start, end)):
            return False
        start, end = get_line_range(source, start - 1)
        if not _has_comment_text(source, (start, end)):
            return False
    return False


def _has_comment_text(source: bytes, line: ByteRange) -> bool:
    """Return whether `line` is a comment that has more than its markers."""
    return is_comment_line(source, line[0]) and bool(source[slice(*line)].strip(b" \t#/*-"))
