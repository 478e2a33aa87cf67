"""The result of parsing a spec file, which every dialect produces."""

import re
from datetime import datetime
from enum import IntEnum
from typing import NamedTuple

from specrail_analyzers.diagnostics import Span
from specrail_analyzers.languages.markdown import MarkdownBlock, MarkdownDocument
from specrail_analyzers.languages.markdown_text import to_anchor
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import ByteRange, LineIndex, decode
lazy from specrail_analyzers.specs.dialects import wording

_NOTE = compile_lazily(r"<!--\s*+specrail:\s*+(\w++)\s*+([^<>\n]{0,200}?)\s*-->")
_COMMENT = compile_lazily(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_STRIKE_START = r"(?:~~|<(?:del|s|strike)>)"
_STRIKE_END = r"(?:~~|</(?:del|s|strike)>)"
_STRIKE_TAG = compile_lazily(f"{_STRIKE_START}|{_STRIKE_END}".encode())
# Struck-out text followed by at most a remark. Followed by other words, it is a correction.
_STRUCK_OUT_TEXT = compile_lazily(
    rf"(?:[\s*_.]*+{_STRIKE_START}(?:(?!{_STRIKE_END}).)++{_STRIKE_END})++[\s*_.]*+"
    r"(?:\Z|(?:\([^()]*+\)|\[[^][]*+\])[\s*_.]*+\Z|\W*+(?i:removed|retired|superseded|dropped"
    r"|deprecated|withdrawn|obsolete|deleted|descoped|cancell?ed|moved|merged|replaced)\b)",
    re.DOTALL,
)
_TEXT_LINE = compile_lazily(rb"\s*+(?!#|```|~~~|<|\||---)[^\n]*\S")
_SPEC_ID = compile_lazily(
    r"[A-Z][A-Z0-9]*(?:-[A-Z0-9]+)+(?![\w-])|[A-Z][A-Z0-9]+(?= [—–-] | requirements)"
)


class DefinitionPriority(IntEnum):
    """Among definitions of one key the lowest value wins. Only DEFINED ones can be duplicates."""

    DEFINED = 0
    # In an index, a proposed change or a form that also cites. It is a requirement only until a
    # spec defines it.
    PROPOSED = 1
    # In an archive or an auxiliary document. It can be cited, but is not deliverable.
    MENTIONED = 2


class RawDefinition(NamedTuple):
    """A definition in byte offsets, before its body is truncated at the next definition."""

    id: str
    id_range: ByteRange
    block: MarkdownBlock
    body: ByteRange
    # The Markdown of its title, if that is separate from the body.
    title_source: str = ""
    verification: ByteRange = (0, 0)
    priority: DefinitionPriority = DefinitionPriority.DEFINED
    # True if its form is also a common way to cite an ID, such as a link or the end of a heading.
    is_inferred: bool = False
    # The ID that it would have without `id`, and that an earlier commit may therefore name.
    previous_id: str = ""


class Definition(NamedTuple):
    id: str
    span: Span
    last_line: int
    title: str
    title_source: str
    text: str
    verification: str
    # The anchor of its heading, if it has one.
    anchor: str
    # The (keyword, argument) of each `<!-- specrail: keyword argument -->` note, and the position
    # at which to insert a new one.
    notes: tuple[tuple[str, str], ...]
    note_span: Span
    priority: DefinitionPriority
    is_struck_out: bool
    # The position after its `<tr>` element, if it is in an HTML table.
    html_row_end: Span | None
    # How far its heading is above its ID, if the ID has a line of its own.
    heading_distance: int = 0
    # The remaining fields are set only by a `Notation`. This one is its name.
    notation: str = ""
    namespace: str = ""
    revision: str | None = None
    parent_ids: tuple[str, ...] = ()
    child_ids: tuple[str, ...] = ()
    needed_types: tuple[str, ...] = ()
    accepts_notes: bool = True
    # The text of the comments that bind a test to it, and that mark its implementation.
    binding_tag: str = ""
    citation_tag: str = ""

    @property
    def first_line(self) -> int:
        return self.span.line - self.heading_distance

    @property
    def text_digest(self) -> str:
        """A digest of the wording. Line wrapping, emphasis and renamed IDs do not change it."""
        return wording.compute_digest(self.title_source, self.text, starts_inline=not self.anchor)

    @property
    def legacy_title(self) -> str:
        """Its title in a task that release 72a77f0 stored."""
        return wording.compute_legacy_title(self.title_source, self.text)

    def equals_except_position(self, other: Definition) -> bool:
        return other == self._replace(
            span=other.span,
            last_line=other.last_line,
            note_span=other.note_span,
            html_row_end=other.html_row_end,
        )

    def find_holds_note(self) -> str | None:
        """Return the digest in the `holds` note that matches the wording, if there is one."""
        digests = self.get_notes("holds")
        if not digests:
            return None
        if self.text_digest in digests:
            return self.text_digest
        legacy_digest = wording.compute_legacy_digest(self.title_source, self.text)
        return legacy_digest if legacy_digest in digests else None

    def get_notes(self, keyword: str) -> list[str]:
        return [argument for note_keyword, argument in self.notes if note_keyword == keyword]

    def get_ids(self) -> tuple[str, ...]:
        return (
            (self.id, *(name for name, _ in self.get_previous_ids())) if self.notes else (self.id,)
        )

    def get_previous_ids(self) -> list[tuple[str, float]]:
        """Return each previous ID, with the timestamp until which it meant this requirement."""
        notes = (note.partition(" until ") for note in self.get_notes("was"))
        return [(name.strip(), _parse_timestamp(until)) for name, _, until in notes]


class NamedHeading(NamedTuple):
    """A `### Requirement: name` heading in an OpenSpec main spec or delta."""

    # "ADDED", "MODIFIED" or "REMOVED"; "FROM" or "TO" in a rename; or "" in a main spec.
    operation: str
    name: str
    # The ID that a requirement with this heading has.
    id: str
    span: Span


class Document(NamedTuple):
    dialect: str
    # The spec's name, and the directory that belongs to it, if any.
    name: str
    directory: str | None
    # If set, its IDs need to be unique only among the documents with this scope.
    scope: str | None
    title: str
    title_id: str | None
    definitions: tuple[Definition, ...]
    # The name of the `Notation` that parsed it, if any.
    notation: str = ""
    headings: tuple[NamedHeading, ...] = ()
    # For a BMAD story, the name of the epics document whose IDs it cites.
    parent_name: str = ""
    # True for source code or data that defines IDs without being a spec.
    is_embedded: bool = False


def make_document(
    dialect: str,
    markdown: MarkdownDocument,
    raw_definitions: list[RawDefinition],
    name: str,
    directory: str | None = None,
    scope: str | None = None,
) -> Document:
    heading = find_title_heading(markdown)
    title = markdown.get_title(heading) if heading else ""
    title_id = _SPEC_ID.match(title)
    definitions = _build_definitions(
        dialect,
        markdown,
        sorted(raw_definitions, key=lambda raw_definition: raw_definition.id_range),
    )
    return Document(dialect, name, directory, scope, title, title_id and title_id[0], definitions)


def find_title_heading(markdown: MarkdownDocument) -> MarkdownBlock | None:
    heading = next((block for block in markdown.blocks if block.kind == "heading"), None)
    return heading if heading and heading.level == 1 else None


def compute_section_ends(markdown: MarkdownDocument) -> dict[MarkdownBlock, int]:
    """Return the offset at which each heading's section ends."""
    ends: dict[MarkdownBlock, int] = {}
    open_headings: list[MarkdownBlock] = []
    for block in markdown.blocks:
        if block.kind == "heading":
            while open_headings and open_headings[-1].level >= block.level:
                ends[open_headings.pop()] = markdown.source.rfind(b"\n", 0, block.start) + 1
            open_headings.append(block)
    return ends | dict.fromkeys(open_headings, len(markdown.source))


def is_struck_out(source: bytes, raw_definition: RawDefinition, text: str) -> bool:
    """Return whether the ID is struck out, or else the whole title or, without one, `text`."""
    prefix_range = raw_definition.block.start, raw_definition.id_range[0]
    if len(_STRIKE_TAG.findall(source, *prefix_range)) % 2:
        return True
    return bool(_STRUCK_OUT_TEXT.match(raw_definition.title_source or text))


def _build_definitions(
    dialect: str, markdown: MarkdownDocument, raw_definitions: list[RawDefinition]
) -> tuple[Definition, ...]:
    source = markdown.source
    line_index = LineIndex(source)
    starts = [
        raw_definition.block.start
        if raw_definition.block.kind == "html-row"
        else source.rfind(b"\n", 0, raw_definition.id_range[0]) + 1
        for raw_definition in raw_definitions
    ]
    next_starts = [*starts[1:], len(source)]
    return tuple(
        _build_definition(dialect, markdown, line_index, raw_definition, next_start)
        for raw_definition, next_start in zip(raw_definitions, next_starts, strict=False)
    )


def _build_definition(
    dialect: str,
    markdown: MarkdownDocument,
    line_index: LineIndex,
    raw_definition: RawDefinition,
    next_start: int,
) -> Definition:
    """Complete `raw_definition`. Its body ends no later than `next_start`."""
    source, block = markdown.source, raw_definition.block
    id_start = block.start if raw_definition.previous_id else raw_definition.id_range[0]
    start, end = raw_definition.body
    end = max(start, min(end, next_start))
    body_source = decode(source[start:end]).rstrip()
    text = _dedent(_COMMENT.sub("", body_source)).strip().removesuffix("---").rstrip()
    is_heading, is_html_row = block.kind == "heading", block.kind == "html-row"
    # A note goes at the end of the first line or of the cell, where it does not render.
    if is_html_row or block.kind == "row":
        note_offset = raw_definition.body[1]
    elif is_heading and dialect == "openspec" and (line := _TEXT_LINE.match(source, start, end)):
        # OpenSpec would read a comment in the heading as part of the requirement's name.
        note_offset = line.end()
    else:
        note_offset = markdown.get_first_line(block)[1]
    notes_source = source[
        id_start : min(next_start, max(end, note_offset if is_heading else block.end))
    ]
    notes = tuple(_NOTE.findall(decode(notes_source))) if b"<!--" in notes_source else ()
    if raw_definition.previous_id:
        notes += (("was", raw_definition.previous_id),)
    title_source = raw_definition.title_source
    if title_source:
        title_source = _COMMENT.sub("", title_source).strip()
        raw_definition = raw_definition._replace(title_source=title_source)
    is_struck = is_struck_out(source, raw_definition, text)
    # A strikethrough that opens before the ID closes in the text.
    if is_struck and text.count("~~") % 2:
        text = f"~~{text}"
    title = wording.extract_title(
        title_source,
        text,
        is_struck_out=is_struck,
        skips_any_label=is_heading and dialect == "kiro",
    )
    span = line_index.get_span(*raw_definition.id_range)
    note_span = line_index.get_span(note_offset, note_offset)
    last_offset = block.end if is_html_row else start + len(body_source.encode())
    return Definition(
        raw_definition.id,
        span,
        line_index.get_line_number(max(id_start, last_offset - 1)),
        title,
        title_source,
        text,
        decode(source[slice(*raw_definition.verification)]),
        to_anchor(source[slice(*markdown.get_first_line(block))]) if is_heading else "",
        notes,
        note_span,
        raw_definition.priority,
        is_struck,
        line_index.get_span(block.end, block.end) if is_html_row else None,
        source.count(b"\n", id_start, raw_definition.id_range[0]),
    )


def _dedent(text: str) -> str:
    """Remove a list item's indentation from its later lines, which would render as code."""
    if "\n" not in text:
        return text
    first_line, *later_lines = text.split("\n")
    indent = min(
        (len(line) - len(line.lstrip()) for line in later_lines if line.strip()), default=0
    )
    return "\n".join([first_line, *(line[indent:] for line in later_lines)])


def _parse_timestamp(text: str) -> float:
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except ValueError:
        return 0
