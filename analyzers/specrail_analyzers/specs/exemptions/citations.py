"""Decides from its context whether a citation of an undefined ID is deliberate."""

import re
from functools import cached_property
from typing import Literal

from specrail_analyzers.diagnostics import Span
from specrail_analyzers.languages.file_types import is_markdown, is_test_file
from specrail_analyzers.languages.markdown import parse_markdown
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.dialects.document import compute_section_ends
from specrail_analyzers.specs.ids import ID, get_id_prefix, split_id
from specrail_analyzers.specs.index import SpecIndex
from specrail_analyzers.specs.path_classifier import is_record_path, is_test_data_path
from specrail_analyzers.specs.references import Citation
from specrail_analyzers.specs.resolved_references import ResolvedReferences
from specrail_analyzers.specs.resolver import Resolution
from specrail_analyzers.text import LineIndex, RangeSet, decode
from specrail_analyzers.workspace.discovery import get_file_name
from specrail_analyzers.workspace.file_source import FileSource, Scanner

# "retirement" states that the ID is not in use. "definition" is in a form that is not parsed.
type Declaration = Literal["retirement", "definition"]

# The number of characters that are read on each side of an ID list.
_CONTEXT_LENGTH = 120
_LINE_MARKERS = " \t#/*>"

_UNUSED = r"retired|withdrawn|obsolete|superseded|proposed|non-?existent|unassigned"
# These words also describe a product's behavior, so they need an unambiguous position.
_REMOVED = rf"{_UNUSED}|removed|deleted|dropped|deprecated|reserved"
_ABSENCE_BEFORE = compile_lazily(
    rf"(?:\b(?:{_UNUSED}|former(?:ly)?|supersedes|(?:renumbered|renamed) from"
    rf"|(?:the|a|now)[ -](?:{_REMOVED}))|^\W*(?:{_REMOVED})|\((?:was|previously))"
    r"(?: requirements?| IDs?)?:? [`*]*+\Z",
    re.IGNORECASE,
)
_ABSENCE_AFTER = compile_lazily(
    r"[`*]*+(?:~~"
    r"| (?:is|are|was|were|has been|have been) (?:now |since |still |intentionally )?"
    rf"(?:{_REMOVED}|renumbered|merged into|not (?:defined|assigned))\b"
    r"| (?:(?:does|do) not exist|no longer exists?)\b"
    rf"| ?[(\[](?:{_REMOVED})(?:[)\],;:]| (?:in|by|on)\b)"
    rf"|, (?:{_UNUSED}) (?:in|by|on)\b"
    rf"| ?[:|—–-]? [`*]*+(?:{_REMOVED})[`*]*+ ?(?:[|.;(\n]|\Z))",
    re.IGNORECASE,
)
_RETIREMENT_HEADING = compile_lazily(
    rf"[\d. ]*(?:{_REMOVED}|former)(?: (?:requirement )?(?:IDs|identifiers)| requirements|$)",
    re.IGNORECASE,
)
# The markup between the start of a row or a list item and its first word.
_ENTRY_START = compile_lazily(r"[ \t]*+(?:[-*+|]|\d++[.)])[ \t]*+[*`\[]*+")
_EXAMPLE_INTRODUCTION = compile_lazily(
    r"(?:\be\.g\.|\bfor example|\b(?:IDs?|keys?|identifiers?) (?:such as|like))[,:]? [`\"']*+\Z",
    re.IGNORECASE,
)
_CODE_SPAN = compile_lazily(r"(`++)(.+?)(?<!`)\1(?!`)")
# The start of a heading, row, list item, comment, decorator or `Spec:` line.
_MARKUP_SAMPLE = compile_lazily(r" ?(?:#++ |[|*-] |//|/\*|<!--|@\w|\[[^][]++\]\(|[Ss]pec: )")
_BINDING_LABEL = compile_lazily(r"\b(?:spec|validates|covers|verifies|implements)\b", re.IGNORECASE)
_FEATURE_NUMBER = compile_lazily(r"(?<![\w.#-])(\d{3})(?:'s)?[ /][`*]*+\Z")
# What precedes an ID that opens a heading, a bold lead-in, or a later bold entry of the same item.
_DEFINITION_START = compile_lazily(
    rf"#{{1,6}} [^\w(\[]*+|[ \t]*+(?:[-*+] |\d++[.)] )?\*\*(?:{ID}\*\* [^*]++(?<=[,;] )\*\*)?"
)
_DEFINITION_END = compile_lazily(r"[^\w\s,/]*+ ?[^\w\s,/→]*+ ?(?![a-z]|[A-Z-]++\d)\w")

# Any document of a spec may continue a series of notes or decisions, such as D-8.
_SHORT_LABEL = compile_lazily(r"[A-Z]-[1-9]\d?")
_RANGE_SEPARATOR = compile_lazily(r"~|〜|–|…|\.\.")
_LIST_REMAINDER = compile_lazily(rf"(?:(?:,? and |, )?[`*]*+{ID})++")
# A range that allocates numbers, such as FR-600..619, need not use its last one.
_NUMBER_BLOCK = compile_lazily(r"\D++\d++(?<=00)[^,/a-z\d]++\d++(?<=9)")
# The end of a string literal that is an ID, or the name of a file such as `REQ001.yml`.
_STRING_END = compile_lazily(r"""(?:\.\w++)?["']""")


class CitationClassifier:
    """Classifies the unknown citations of one file."""

    def __init__(
        self, references: ResolvedReferences, source: bytes, files: FileSource, index: SpecIndex
    ) -> None:
        self._path = references.path
        self._scanned = references.scanned
        self._files = files
        self._index = index
        self._source = source
        self._sample_ranges_by_line: dict[int, RangeSet] = {}

    @cached_property
    def _lines(self) -> list[str]:
        return decode(self._source).split("\n")

    def find_declaration(self, citation: Citation) -> Declaration | None:
        """Return what a document declares about the ID at `citation`, for every other file."""
        if not is_markdown(self._path):
            return None
        before, after = self._get_context(citation.list_span)
        if self._has_absence_remark(citation.list_span) or (
            _ENTRY_START.fullmatch(before)
            and self._retirement_lines.find_enclosing(citation.span.line)
        ):
            return "retirement"
        if _SHORT_LABEL.fullmatch(citation.id) and _ENTRY_START.fullmatch(before):
            return "definition" if self._index.is_spec(self._path) else None
        is_range = _RANGE_SEPARATOR.search(self._get_text(citation.list_span))
        is_list = citation.span != citation.list_span and not is_range
        if is_list or not _DEFINITION_START.fullmatch(before):
            return None
        # Outside a spec, a document defines only the ID in both its file name and a heading.
        is_subject = before.startswith("#") and citation.id in get_file_name(self._path).upper()
        is_entry = get_id_prefix(citation.id) in self._defined_prefixes
        return "definition" if is_subject or (is_entry and _DEFINITION_END.match(after)) else None

    def is_exempt(self, citation: Citation, resolution: Resolution) -> bool:
        before, _ = self._get_context(citation.list_span)
        return bool(
            self._is_unchecked_file
            or self._has_absence_remark(citation.list_span)
            or _EXAMPLE_INTRODUCTION.search(before)
            or _NUMBER_BLOCK.fullmatch(self._get_text(citation.list_span))
            or self._is_in_markup_sample(citation.span)
            or self._is_test_data(citation, before)
            or self._is_defined_nearby(citation, resolution, before)
        )

    def _get_line(self, line_number: int) -> str:
        return self._lines[line_number - 1] if 0 < line_number <= len(self._lines) else ""

    def _get_text(self, span: Span) -> str:
        return self._get_line(span.line)[span.column - 1 : span.end - 1]

    def _get_context(self, span: Span) -> tuple[str, str]:
        """Return the text before and after `span` on its line."""
        line_number, start_column, end_column = span
        line, start, end = self._get_line(line_number), start_column - 1, end_column - 1
        return line[max(0, start - _CONTEXT_LENGTH) : start], line[end : end + _CONTEXT_LENGTH]

    def _has_absence_remark(self, span: Span) -> bool:
        """Return whether the sentence, which may wrap, says that the IDs at `span` are unused."""
        before, after = self._get_context(span)
        if _ABSENCE_BEFORE.search(before) or _ABSENCE_AFTER.match(after):
            return True
        if not before.strip(_LINE_MARKERS):
            previous_line = self._get_line(span.line - 1)[-_CONTEXT_LENGTH:]
            if _ABSENCE_BEFORE.search(f"{previous_line} "):
                return True
        next_line = self._get_line(span.line + 1).lstrip(_LINE_MARKERS)[:_CONTEXT_LENGTH]
        if after.strip() in (",", "and") and (remainder := _LIST_REMAINDER.match(next_line)):
            return bool(_ABSENCE_AFTER.match(next_line, remainder.end()))
        return bool(next_line[:1].islower() and _ABSENCE_AFTER.match(f"{after} {next_line}"))

    def _is_in_markup_sample(self, span: Span) -> bool:
        """Return whether `span` is in backticks that show syntax, as in `### FR-099: Title`."""
        if span.line not in self._sample_ranges_by_line:
            self._sample_ranges_by_line[span.line] = RangeSet(
                code_span.span()
                for code_span in _CODE_SPAN.finditer(self._get_line(span.line))
                if _MARKUP_SAMPLE.match(code_span[2])
            )
        return bool(self._sample_ranges_by_line[span.line].find_enclosing(span.column - 1))

    def _is_test_data(self, citation: Citation, before: str) -> bool:
        """Return whether a test's comment describes a value that its file has as a string."""
        return citation.id in self._string_ids and not (
            _BINDING_LABEL.search(before) or self._is_whole_string(citation.span)
        )

    def _is_whole_string(self, span: Span) -> bool:
        before, after = self._get_context(span)
        return before.endswith(('"', "'")) and bool(_STRING_END.match(after))

    def _is_defined_nearby(self, citation: Citation, resolution: Resolution, before: str) -> bool:
        """Return whether the ID may belong to a feature other than the one in which it failed."""
        catalog = self._index.catalog
        _, tag, id_number = split_id(citation.id)
        if resolution.scopes and (tag or "-" in id_number):
            # A series such as FR-W14 or FR-022-15 identifies its feature, whichever is named.
            owners = catalog.find_by_id(citation.id.partition(".")[0])
            if owners and owners.scopes.isdisjoint(resolution.scopes):
                return True
        names: tuple[str, ...] = ()
        if number := _FEATURE_NUMBER.search(before):
            names = (f"#{int(number[1])}",)
        scopes = catalog.features.resolve_names(names, self._path)
        # An adjacent name is certain only for the ID that directly follows it.
        is_indirect = citation.span.column > citation.list_span.column or before.endswith("(")
        if (
            is_indirect
            and citation.form == "full"
            and catalog.features.resolve_names(citation.adjacent_names, self._path)
        ):
            scopes |= self._named_scopes
        return bool(resolution.scopes and catalog.find_by_id(citation.id).select_scopes(scopes))

    @cached_property
    def _named_scopes(self) -> set[str]:
        return self._index.catalog.features.resolve_names(self._scanned.feature_names, self._path)

    @cached_property
    def _is_unchecked_file(self) -> bool:
        return not self._index.is_spec(self._path) and (
            is_record_path(self._path) or is_test_data_path(self._path)
        )

    @cached_property
    def _defined_prefixes(self) -> set[str]:
        definitions = self._index.catalog.get_definitions(self._path)
        return {get_id_prefix(r.id) for r in definitions if r.is_deliverable}

    @cached_property
    def _string_ids(self) -> set[str]:
        """The IDs that are a whole string literal in this file, if it is a test file."""
        citations = self._scanned.citations if is_test_file(self._path) else ()
        return {c.id for c in citations if c.context == "string" and self._is_whole_string(c.span)}

    @cached_property
    def _retirement_lines(self) -> RangeSet:
        """The line number ranges of the sections with a heading such as "Retired IDs"."""
        ranges = self._files.scan(_RETIREMENT_SCANNER, [self._path]).get(self._path)
        return RangeSet(ranges if isinstance(ranges, list) else ())


def _scan_retirement_sections(path: str, source: bytes) -> list[tuple[int, int]]:
    markdown = parse_markdown(source)
    line_index = LineIndex(markdown.source)
    return [
        (line_index.get_line_number(heading.start), line_index.get_line_number(end - 1) + 1)
        for heading, end in compute_section_ends(markdown).items()
        if _RETIREMENT_HEADING.match(markdown.get_title(heading))
    ]


# A scanner, because a changed ID classifies every file with an unknown ID of its prefix again.
_RETIREMENT_SCANNER = Scanner("retirement-sections", _scan_retirement_sections)
