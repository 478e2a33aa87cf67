"""Scans one Markdown document for what the report shows, so that the cache can store the result."""

import re
from collections.abc import Iterator, Set
from typing import NamedTuple

from specrail_analyzers.diagnostics import Span
from specrail_analyzers.languages.markdown import MarkdownDocument
from specrail_analyzers.languages.markdown_text import to_plain_text
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.report_data.diagrams import Diagram, iter_diagrams
from specrail_analyzers.text import LineIndex
from specrail_analyzers.workspace.file_source import Scanner

_COMPONENT = compile_lazily(
    rb"^[ \t>*_-]*+component[*_]*+[ \t]*+:[*_]*+([^\n|]++)", re.IGNORECASE | re.MULTILINE
)
_NUMBERED = compile_lazily(rb"\b[Ss]pecs?[ -](\d{3}(?:(?:/|,? and |, )\d{3})*+)(?![\w-])")
_NAME = compile_lazily(rb"(?<![\w/.-])\w++(?:-\w++)*+(?![/-]|\.\w)")


class NameOccurrence(NamedTuple):
    """A word that equals the ID of a spec."""

    name: bytes
    span: Span
    is_quoted: bool


class NumberOccurrence(NamedTuple):
    """One number in a phrase such as "Specs 014 and 015". `span` is that of the phrase."""

    number: bytes
    span: Span


class MarkdownFacts(NamedTuple):
    component: str = ""
    diagrams: tuple[Diagram, ...] = ()
    names: tuple[NameOccurrence, ...] = ()
    numbers: tuple[NumberOccurrence, ...] = ()


def create_facts_scanner(spec_ids: Set[bytes]) -> Scanner[MarkdownFacts]:
    def scan(path: str, source: bytes) -> MarkdownFacts:
        markdown = MarkdownDocument(source)
        return MarkdownFacts(
            _parse_preamble_component(markdown),
            tuple(iter_diagrams(path, markdown)),
            tuple(_iter_names(markdown, spec_ids)),
            tuple(_iter_numbers(markdown)),
        )

    return Scanner("report-facts", scan, tuple(sorted(spec_ids)))


def _parse_preamble_component(markdown: MarkdownDocument) -> str:
    """Search before the first section only. Later, "Component:" describes a part of the design."""
    sections = (
        block.start for block in markdown.blocks if block.kind == "heading" and block.level > 1
    )
    excluded_ranges = markdown.excluded_ranges
    for match in _COMPONENT.finditer(markdown.source, 0, next(sections, len(markdown.source))):
        if not excluded_ranges.find_enclosing(match.start(1)):
            return to_plain_text(match[1]).strip("\"'")
    return ""


def _iter_names(markdown: MarkdownDocument, spec_ids: Set[bytes]) -> Iterator[NameOccurrence]:
    source, excluded_ranges = markdown.source, markdown.excluded_ranges
    line_index = LineIndex(source)
    for name in _NAME.finditer(source):
        if name[0] in spec_ids and not excluded_ranges.find_enclosing(name.start()):
            is_quoted = source.endswith(b"`", 0, name.start())
            yield NameOccurrence(name[0], line_index.get_span(*name.span()), is_quoted)


def _iter_numbers(markdown: MarkdownDocument) -> Iterator[NumberOccurrence]:
    source, excluded_ranges = markdown.source, markdown.excluded_ranges
    line_index = LineIndex(source)
    for match in _NUMBERED.finditer(source):
        if not excluded_ranges.find_enclosing(match.start()):
            span = line_index.get_span(*match.span())
            yield from (NumberOccurrence(number, span) for number in re.findall(rb"\d+", match[1]))
