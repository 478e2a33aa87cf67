"""Kiro's `bugfix.md`: clauses 1.n are the defect, 2.n the fix, and 3.n what must not change."""

from collections.abc import Iterator

from specrail_analyzers.languages.markdown import MarkdownBlock, MarkdownDocument
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.dialects.document import (
    DefinitionPriority,
    RawDefinition,
    compute_section_ends,
)
from specrail_analyzers.specs.dialects.inference import is_statement
from specrail_analyzers.text import decode

_DEFECT_SECTION = "1"
# The index of each group is the number of its section.
_SECTION_TITLE = compile_lazily(
    r"(?i)[\W\d]*+(?:((?:current|actual) behaviou?r|defects?\W*$|.*\(defects?\))"
    r"|((?:expected|correct) behaviou?r|.*\(correct\))"
    r"|((?:unchanged|preserved) behaviou?r|.*\bregression prevention))"
)
CLAUSE_NUMBER = compile_lazily(rb"\**R?(\d{1,3}[A-Z]?\.\d{1,3})(?!\.?\d)[.:)]?\**[.:]?[ \t]+")


def has_bugfix_sections(markdown: MarkdownDocument) -> bool:
    """Return whether `markdown` has a section for the defect and one for the fix."""
    return {"1", "2"} <= {section for _, section in _iter_block_sections(markdown)}


def has_any_section(markdown: MarkdownDocument) -> bool:
    return any(section for _, section in _iter_block_sections(markdown))


def parse_clauses(markdown: MarkdownDocument) -> list[RawDefinition]:
    """Return the numbered clauses. Those that describe the defect are not deliverable."""
    section_ends = compute_section_ends(markdown)
    # With translated headings, only its number tells which section a clause is in.
    has_sections = has_bugfix_sections(markdown)
    clauses: list[RawDefinition] = []
    list_clauses: dict[str, RawDefinition] = {}
    identifiers: set[str] = set()
    for block, section in _iter_block_sections(markdown):
        if clause := _parse_clause(markdown, block, section_ends):
            is_outside = has_sections and not section
            if is_outside and (
                clause.id in identifiers or not is_statement(markdown.source, clause)
            ):
                continue
            identifiers.add(clause.id)
            clauses.append(_set_priority(clause, section or clause.id.partition(".")[0]))
        elif section and block.kind == "item" and block.level == 1 and block.number:
            clause = make_list_definition(markdown, section, block)
            list_clauses.setdefault(clause.id, _set_priority(clause, section))
    return clauses or list(list_clauses.values())


def make_list_definition(
    markdown: MarkdownDocument, parent_id: str, item: MarkdownBlock
) -> RawDefinition:
    """Define the ordered list `item` as `parent_id.n`. Its list marker stands for the ID."""
    line_start = markdown.source.rfind(b"\n", 0, item.start) + 1
    marker_end = line_start + len(markdown.source[line_start : item.start].rstrip())
    return RawDefinition(
        f"{parent_id}.{item.number}", (line_start, marker_end), item, (item.start, item.end)
    )


def _set_priority(clause: RawDefinition, section: str) -> RawDefinition:
    is_defect = section == _DEFECT_SECTION
    return clause._replace(priority=DefinitionPriority.MENTIONED) if is_defect else clause


def _parse_clause(
    markdown: MarkdownDocument, block: MarkdownBlock, section_ends: dict[MarkdownBlock, int]
) -> RawDefinition | None:
    source = markdown.source
    if not (match := CLAUSE_NUMBER.match(source, block.start)):
        return None
    identifier = decode(match[1])
    if block.kind == "heading":
        if _SECTION_TITLE.match(markdown.get_title(block)):
            return None
        title = markdown.get_line_suffix(block, match.end())
        body = (block.end, section_ends[block])
        return RawDefinition(identifier, match.span(1), block, body, title)
    # A wrapped line can start with a quantity, as in "1.5 seconds".
    if block.kind == "line" and source[match.end() : match.end() + 1].islower():
        return None
    return RawDefinition(identifier, match.span(1), block, (match.end(), block.end))


def _iter_block_sections(markdown: MarkdownDocument) -> Iterator[tuple[MarkdownBlock, str]]:
    """Yield each block with the number of the section that it is in, or with ""."""
    section, section_level, heading_level = "", 0, 0
    for block in markdown.blocks:
        is_heading = block.kind == "heading"
        if is_heading:
            heading_level = block.level
            section = section if block.level > section_level else ""
        is_label = block.kind == "paragraph" and markdown.source.startswith(b"**", block.start)
        is_title = (is_heading and block.level > 1) or (
            is_label and not CLAUSE_NUMBER.match(markdown.source, block.start)
        )
        if is_title and (match := _SECTION_TITLE.match(markdown.get_title(block))):
            section, section_level = str(match.lastindex), heading_level
        yield block, section
