"""OpenSpec: a requirement is a heading, cited as `path#anchor` or by an ID that a team adds."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from specrail_analyzers.languages.markdown import MarkdownBlock, MarkdownDocument
from specrail_analyzers.languages.markdown_text import to_anchor
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.dialects.document import (
    DefinitionPriority,
    Document,
    NamedHeading,
    RawDefinition,
    compute_section_ends,
    make_document,
)
from specrail_analyzers.specs.dialects.feature import exclude_title, parse_feature_path
from specrail_analyzers.specs.ids import ID, is_false_positive_id
from specrail_analyzers.text import LineIndex, decode
from specrail_analyzers.workspace.discovery import get_file_name

_OPENSPEC_PATH = compile_lazily(r"(?:^|/)openspec/(?:changes/(archive/)?([^/]+/))?", re.IGNORECASE)
# A capability can be defined in a file of any name.
_CAPABILITY_FILE = compile_lazily(r"(?:^|/)openspec/specs/(.+)\.md$", re.IGNORECASE)
_HEADING = compile_lazily(rb"(?:~~)?requirement:[ \t]*+", re.IGNORECASE)
_EXPLICIT_ID = compile_lazily(
    rf"^\[?({ID})\]?[ :—–-]*|[ \t]*[(\[]({ID})[)\]](?= *(?:<!--.*)?$)".encode()
)
# A team's ID alone on the first line below the heading, with or without a label.
_ID_LINE = compile_lazily(
    rf"\s*+[*_`]*+(?:ID[*_]*+:[*_` ]*+)?({ID})[*_`]*+[ \t]*+(?:<!--[^\n]*+)?\r?$".encode(),
    re.MULTILINE,
)
_DELTA_SECTION = compile_lazily(r"(ADDED|MODIFIED|REMOVED|RENAMED) REQUIREMENTS")
# RENAMED and REMOVED sections can quote a heading in a list item.
_QUOTED_HEADING = compile_lazily(
    rb"(?:(FROM|TO):[ \t]*+)?(`)?###[ \t]*+Requirement:[ \t]*+(.+?)(?(2)`?)[ \t]*+$"
)


def read(
    path: str, markdown: MarkdownDocument, raw_definitions: list[RawDefinition]
) -> Document | None:
    if not (path_match := _OPENSPEC_PATH.search(path)):
        return None
    feature = parse_feature_path(path)
    headings = [
        d
        for block, end in compute_section_ends(markdown).items()
        if (d := _parse_heading(markdown, block, end))
    ]
    if not feature or feature.stem != "spec":
        if headings and (capability_match := _CAPABILITY_FILE.search(path)):
            name = capability_match[1]
            document = make_document(
                "openspec", markdown, headings, get_file_name(name), scope=name
            )
            return document._replace(headings=tuple(_iter_headings(markdown, is_delta=False)))
        # Proposals, designs and task lists cite requirements but define none.
        return make_document("openspec", markdown, [], path)
    heading_ids = {raw_definition.id for raw_definition in headings}
    other_definitions = [
        raw_definition
        for raw_definition in exclude_title(markdown, raw_definitions)
        if raw_definition.id not in heading_ids and not (headings and raw_definition.is_inferred)
    ]
    sections = [block for block in markdown.blocks if block.kind == "heading" and block.level == 2]
    starts = [block.start for block in sections]

    def get_priority(raw_definition: RawDefinition) -> DefinitionPriority:
        index = bisect_right(starts, raw_definition.id_range[0])
        section_title = markdown.get_title(sections[index - 1]).upper() if index else ""
        if path_match[1] or section_title.startswith("REMOVED"):
            return DefinitionPriority.MENTIONED
        if not path_match[2]:
            return DefinitionPriority.DEFINED
        if section_title.startswith(("MODIFIED", "RENAMED")):
            return DefinitionPriority.MENTIONED
        return DefinitionPriority.PROPOSED

    raw_definitions = [
        raw_definition._replace(priority=get_priority(raw_definition))
        for raw_definition in headings + other_definitions
    ]
    document = make_document(
        "openspec", markdown, raw_definitions, feature.name, feature.directory, feature.scope
    )
    return document._replace(headings=tuple(_iter_headings(markdown, is_delta=bool(path_match[2]))))


def _iter_headings(markdown: MarkdownDocument, *, is_delta: bool) -> Iterator[NamedHeading]:
    """Yield the requirement names that OpenSpec reads. In a delta, each has an operation."""
    source, line_index, section = markdown.source, LineIndex(markdown.source), ""
    for block in markdown.blocks:
        if block.kind == "heading" and block.level == 2:
            match = _DELTA_SECTION.fullmatch(markdown.get_title(block).upper())
            section = match[1] if match and is_delta else ""
        if is_delta and not section:
            continue
        if block.kind == "heading":
            label = _HEADING.match(source, block.start)
            if not label or section == "RENAMED" or (is_delta and block.level != 3):
                continue
            operation, start, end = section, label.end(), markdown.get_first_line(block)[1]
        elif section in ("REMOVED", "RENAMED"):
            quoted = _QUOTED_HEADING.match(source, *markdown.get_first_line(block))
            if not quoted or bool(quoted[1]) != (section == "RENAMED"):
                continue
            operation, (start, end) = decode(quoted[1] or b"") or section, quoted.span(3)
        else:
            continue
        name = source[start:end].partition(b"<!--")[0].rstrip()
        id_match = _find_explicit_id(name)
        if not id_match and block.kind == "heading":
            id_match = _match_id_line(source, block)
        identifier = (
            decode(id_match[1] or id_match[2]) if id_match else to_anchor(b"Requirement: " + name)
        )
        span = line_index.get_span(start, start + len(name))
        yield NamedHeading(operation, decode(name), identifier, span)


def _find_explicit_id(name: bytes) -> re.Match[bytes] | None:
    match = _EXPLICIT_ID.search(name)
    return match if match and not is_false_positive_id(decode(match[1] or match[2])) else None


def _match_id_line(source: bytes, heading: MarkdownBlock) -> re.Match[bytes] | None:
    match = _ID_LINE.match(source, heading.end)
    return match if match and not is_false_positive_id(decode(match[1])) else None


def _parse_heading(
    markdown: MarkdownDocument, heading: MarkdownBlock, end: int
) -> RawDefinition | None:
    if not (label_match := _HEADING.match(markdown.source, heading.start)):
        return None
    line_end = markdown.get_first_line(heading)[1]
    name = markdown.source[label_match.end() : line_end]
    if id_match := _find_explicit_id(name):
        identifier = id_match[1] or id_match[2]
        start = label_match.end() + id_match.start(1 if id_match[1] else 2)
        title = decode(name[: id_match.start()] + name[id_match.end() :])
        id_range = (start, start + len(identifier))
        return RawDefinition(identifier.decode(), id_range, heading, (heading.end, end), title)
    id_range = (label_match.end(), label_match.end() + len(name.partition(b"<!--")[0].rstrip()))
    definition = RawDefinition(
        to_anchor(markdown.source[heading.start : line_end]),
        id_range,
        heading,
        (heading.end, end),
        markdown.get_line_suffix(heading, label_match.end()),
    )
    if id_match := _match_id_line(markdown.source, heading):
        return definition._replace(
            id=decode(id_match[1]), id_range=id_match.span(1), previous_id=definition.id
        )
    return definition
