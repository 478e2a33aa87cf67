"""Kiro: `2.3` is the third acceptance criterion under the heading "Requirement 2" or "R2"."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain

from specrail_analyzers.languages.markdown import MarkdownBlock, MarkdownDocument
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.dialects import kiro_bugfix
from specrail_analyzers.specs.dialects.document import (
    Document,
    RawDefinition,
    compute_section_ends,
    make_document,
)
from specrail_analyzers.specs.dialects.feature import exclude_title, parse_feature_path
from specrail_analyzers.specs.ids import NUMBERED_WORDS

_WORD = rf"(?i:{'|'.join(NUMBERED_WORDS.values())})(?: |　)?"
_NUMBER = r"(\d{1,3})([A-Z]\b)?(?!\.?\d)\**[ \t]*(?::|：|\.|-|—|–)?"
_HEADING = compile_lazily(rf"\**{_WORD}{_NUMBER}".encode())
# Outside `.kiro/specs/`, R1 is as often a risk or a research question.
_KIRO_PATH_HEADING = compile_lazily(rf"\**(?:{_WORD}|R(?=[1-9])){_NUMBER}".encode())
_BARE_NUMBER_HEADING = compile_lazily(rf"\**(?=\d++\. ){_NUMBER}".encode())
_CRITERIA = compile_lazily(
    r"[#*\s]*(?i:acceptance|crit|akzeptanz|受け?入|验收|驗收|수용|인수|Критери|Tiêu chí)"
)


def read(
    path: str, markdown: MarkdownDocument, raw_definitions: list[RawDefinition]
) -> Document | None:
    feature = parse_feature_path(path)
    if not feature or feature.stem == "spec":
        return None
    is_kiro_path = ".kiro/specs/" in path
    sections = _iter_sections(markdown, _KIRO_PATH_HEADING if is_kiro_path else _HEADING)
    numbered = list(chain.from_iterable(sections))
    if (is_kiro_path and feature.stem == "bugfix") or kiro_bugfix.has_bugfix_sections(markdown):
        numbered = numbered or kiro_bugfix.parse_clauses(markdown)
    elif is_kiro_path and feature.stem == "requirements" and not (numbered or raw_definitions):
        # A heading such as "1. Introduction" is a requirement only if its criteria are normative.
        for section in _iter_sections(markdown, _BARE_NUMBER_HEADING):
            if any(b" SHALL " in markdown.source[slice(*d.body)] for d in section[1:]):
                numbered += section
    if not numbered and not is_kiro_path:
        return None
    if numbered:
        raw_definitions = [d for d in raw_definitions if not d.is_inferred]
    raw_definitions = numbered + exclude_title(markdown, raw_definitions)
    return make_document(
        "kiro", markdown, raw_definitions, feature.name, feature.directory, feature.scope
    )


def _iter_sections(
    markdown: MarkdownDocument, heading_pattern: re.Pattern[bytes]
) -> Iterator[list[RawDefinition]]:
    """Yield the requirement of each heading that matches, followed by its criteria."""
    starts = [block.start for block in markdown.blocks]
    for heading, end in compute_section_ends(markdown).items():
        if match := heading_pattern.match(markdown.source, heading.start):
            # An inserted requirement can have a letter, as in "Requirement 3A".
            number = f"{int(match[1])}{(match[2] or b'').decode()}"
            title = markdown.get_line_suffix(heading, match.end())
            blocks = markdown.blocks[bisect_left(starts, heading.end) : bisect_left(starts, end)]
            criteria = _parse_numbered_criteria(markdown, number, blocks)
            yield [
                RawDefinition(number, match.span(1), heading, (heading.end, end), title),
                *(criteria or _parse_list_criteria(markdown, number, blocks)),
            ]


def _parse_numbered_criteria(
    markdown: MarkdownDocument, requirement: str, blocks: list[MarkdownBlock]
) -> list[RawDefinition]:
    raw_definitions = []
    for block in blocks:
        match = kiro_bugfix.CLAUSE_NUMBER.match(markdown.source, block.start)
        if match and (identifier := match[1].decode()).startswith(f"{requirement}."):
            raw_definitions.append(
                RawDefinition(identifier, match.span(1), block, (match.end(), block.end))
            )
    return raw_definitions


def _parse_list_criteria(
    markdown: MarkdownDocument, requirement: str, blocks: list[MarkdownBlock]
) -> list[RawDefinition]:
    label_indexes = (
        n
        for n, u in enumerate(blocks)
        if u.kind != "item" and _CRITERIA.match(markdown.get_title(u))
    )
    raw_definitions, highest_number = [], 0
    for block in blocks[next(label_indexes, 0) :]:
        if block.kind != "item" or block.level > 1 or block.number is None:
            continue
        # A list that restarts its numbering is not part of the criteria.
        if block.number <= highest_number:
            break
        highest_number = block.number
        raw_definitions.append(kiro_bugfix.make_list_definition(markdown, requirement, block))
    return raw_definitions
