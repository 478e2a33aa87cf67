"""GSD: `.planning/REQUIREMENTS.md`, and its copy in `.planning/milestones/` for each release."""

from itertools import pairwise

from specrail_analyzers.languages.markdown import MarkdownBlock, MarkdownDocument
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.dialects import definition_parser
from specrail_analyzers.specs.dialects.document import (
    DefinitionPriority,
    Document,
    RawDefinition,
    compute_section_ends,
    make_document,
)
from specrail_analyzers.specs.dialects.inference import has_checkbox
from specrail_analyzers.specs.grammar import CitationGrammar
from specrail_analyzers.specs.gsd_milestones import parse_milestone_path
from specrail_analyzers.specs.ids import is_false_positive_id
from specrail_analyzers.text import RangeSet, decode

# The plans and notes of a phase repeat its requirements, and number their own findings.
_WORKING_DOCUMENT = compile_lazily(
    r"(?:^|/)\.planning/(?:.+/)?(?:phases|milestones|quick|research)/"
)
_DEFERRED = r"(?:deferred|future|backlog|later|out of scope|post[- ]mvp)"
_DEFERRED_TITLE = compile_lazily(
    rf"(?i)\W*+{_DEFERRED}(?: requirements| (?:milestones?|releases?|work)| to .*| ?[(/].*)?$"
    rf"|.*(?:\(|[—–-] ){_DEFERRED}(?:[),;]| to |$)"
)
_DEFERRED_INTRODUCTION = compile_lazily(r"(?i)deferred to ")
_VERSION_TITLE = compile_lazily(r"(?i)v\d[\w.+]* requirements")
_CHECKED = compile_lazily(rb"\[[xX]\]")
# A category such as TASK or BUG is a requirement prefix here, unlike in SHA-256.
_CATEGORY_NUMBER = compile_lazily(r"-[0-4]\d$")


def read(path: str, markdown: MarkdownDocument, grammar: CitationGrammar) -> Document | None:
    milestone = parse_milestone_path(path)
    if not milestone:
        return (
            make_document("plain", markdown, [], path) if _WORKING_DOCUMENT.search(path) else None
        )
    source = markdown.source
    raw_definitions = _select_definitions(
        source, definition_parser.parse_candidates(markdown, grammar)
    )
    deferred_ranges = _find_deferred_ranges(markdown, raw_definitions)

    def get_priority(raw_definition: RawDefinition) -> DefinitionPriority:
        start = raw_definition.id_range[0]
        is_checked = _CHECKED.search(source, source.rfind(b"\n", 0, start) + 1, start)
        if deferred_ranges.find_enclosing(start) and not is_checked:
            return DefinitionPriority.MENTIONED
        # The current file can repeat what a milestone's archive defines.
        return DefinitionPriority.PROPOSED if milestone.is_archived else DefinitionPriority.DEFINED

    raw_definitions = [d._replace(priority=get_priority(d)) for d in raw_definitions]
    return make_document("gsd", markdown, raw_definitions, milestone.name)


def _select_definitions(source: bytes, candidates: list[RawDefinition]) -> list[RawDefinition]:
    """Drop the repetitions of an ID, such as its row in the table of phases."""
    candidates = [
        candidate
        for candidate in candidates
        if not is_false_positive_id(candidate.id) or _CATEGORY_NUMBER.search(candidate.id)
    ]
    # Two checkboxes with one ID are kept, and reported as duplicates.
    selected = [candidate for candidate in candidates if has_checkbox(source, candidate)]
    identifiers = {raw_definition.id for raw_definition in selected}
    for candidate in sorted(candidates, key=lambda d: d.block.kind == "row"):
        if not candidate.is_inferred and candidate.id not in identifiers:
            identifiers.add(candidate.id)
            selected.append(candidate)
    return selected


def _find_deferred_ranges(
    markdown: MarkdownDocument, raw_definitions: list[RawDefinition]
) -> RangeSet:
    """Return the sections whose requirements are not part of the milestone."""
    checkbox_offsets = [d.id_range[0] for d in raw_definitions if has_checkbox(markdown.source, d)]
    section_ends = compute_section_ends(markdown)
    deferred_ranges = []
    has_earlier_version = False
    for heading, first_block in pairwise(markdown.blocks):
        if heading.kind != "heading" or heading.level == 1:
            continue
        title, end = markdown.get_title(heading), section_ends[heading]
        is_deferred = _DEFERRED_TITLE.match(title) or _has_deferral_note(markdown, first_block)
        if heading.level == 2:
            # In any language, only the requirements of the milestone have checkboxes.
            is_version = bool(_VERSION_TITLE.match(title))
            is_deferred = is_deferred or (
                bool(checkbox_offsets or (is_version and has_earlier_version))
                and not any(heading.end <= offset < end for offset in checkbox_offsets)
            )
            has_earlier_version |= is_version
        if is_deferred:
            deferred_ranges.append((heading.end, end))
    return RangeSet(deferred_ranges)


def _has_deferral_note(markdown: MarkdownDocument, block: MarkdownBlock) -> bool:
    text = decode(markdown.source[block.start : block.end]).lstrip("*_")
    return block.kind == "paragraph" and bool(_DEFERRED_INTRODUCTION.match(text))
