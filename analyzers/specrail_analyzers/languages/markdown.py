"""Parses the block structure of a CommonMark file into byte ranges."""

import re
from functools import lru_cache
from typing import Any, Literal, NamedTuple

lazy import pyromark

from specrail_analyzers.languages.markdown_text import to_plain_text
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import ByteRange, RangeSet, decode, get_line_range

_ITEM_MARKER = compile_lazily(rb"[ \t]*+(?:[-*+]|\d++[.)])[ \t]*+(?:\[[ xX~-]\][ \t]++)?")
_HEADING_MARKER = compile_lazily(rb"[ \t]*+(?:#{1,6}[ \t]++)?")
_LINE = compile_lazily(rb"[ \t>]*+([^\n]++)")
_CELL = compile_lazily(rb"(?:[^|\\]++|\\.?)++|(?<=\|)(?=\|)")
_COMMENT = compile_lazily(rb"<!--.*?(?:-->|\Z)", re.DOTALL)
_HTML_ANCHOR = compile_lazily(rb"""<\w++[^<>]*?\s(?:id|name)=["']([^"'<>]++)""")
_HTML_TABLE_TAG = compile_lazily(rb"<(/?)(table|tr|td|th)(?:\s[^<>]*+)?>", re.IGNORECASE)


class MarkdownBlock(NamedTuple):
    """A block that can define a requirement. `start` is after any `#`, `-` or `[ ]` marker."""

    kind: Literal["heading", "item", "paragraph", "line", "row", "html-row"]
    start: int
    end: int
    # A heading's level, or the depth of an item's list.
    level: int = 0
    # The number that an ordered item is rendered with.
    number: int | None = None
    # A row's column titles, in lower case.
    header: tuple[str, ...] = ()


def decode_markdown(raw_source: bytes) -> str:
    """Return the text, with ASCII in place of the no-break spaces and hyphens of pasted text."""
    text = decode(raw_source)
    text = text.replace("\N{NO-BREAK SPACE}", " ").replace("\N{NARROW NO-BREAK SPACE}", " ")
    if "\N{NON-BREAKING HYPHEN}" in text:
        return re.sub("(?<=[A-Z0-9])\N{NON-BREAKING HYPHEN}(?=[A-Z0-9])", "-", text)
    return text


class MarkdownDocument:
    """A parsed Markdown file.

    Offsets index `source`, which has the lines and columns of `raw_source` but may differ in bytes.
    """

    def __init__(self, raw_source: bytes) -> None:
        text = decode_markdown(raw_source)
        source = self.source = text.encode()
        self.blocks: list[MarkdownBlock] = []
        self.links: list[tuple[ByteRange, str]] = []
        self.code_spans: list[ByteRange] = []
        self.fences: list[tuple[ByteRange, str]] = []
        self.comments: list[ByteRange] = []
        self.html_anchors: list[str] = []
        self.tables: list[ByteRange] = []
        self.front_matter: ByteRange = (0, 0)
        # Whether a definition of a link or a footnote, or an HTML table, affects other blocks.
        self.has_nonlocal_syntax = False
        self._html_cells: dict[int, list[ByteRange]] = {}
        self._list_counters: list[int | None] = []
        self._table_header: tuple[str, ...] = ()
        flags = pyromark.Options
        options = flags.ENABLE_TABLES | flags.ENABLE_FOOTNOTES | flags.ENABLE_TASKLISTS
        if source.startswith(b"---\n"):
            options |= flags.ENABLE_YAML_STYLE_METADATA_BLOCKS
        events: Any = pyromark.events_with_range(text, options=options)
        for event, offsets in events:
            if type(event) is not dict or "Text" in event:
                continue
            if "Start" in event:
                self._handle_start_tag(event["Start"], offsets["start"], offsets["end"])
            elif "Code" in event:
                self.code_spans.append((offsets["start"], offsets["end"]))
            elif "InlineHtml" in event:
                self._read_html(offsets["start"], offsets["end"])
            elif type(end_tag := event.get("End")) is dict and "List" in end_tag:
                self._list_counters.pop()
        if "]:" in text:
            for link in pyromark.reference_definitions(text, options=options).values():
                self.links.append(((link["span"]["start"], link["span"]["end"]), link["dest"]))
                self.has_nonlocal_syntax = True
        if b"<tr" in source or b"<TR" in source:
            self.has_nonlocal_syntax = True
            self._read_html_tables()

    @property
    def excluded_ranges(self) -> RangeSet:
        """The code blocks and comments, which contain no definitions or citations."""
        return RangeSet([*self.comments, *(byte_range for byte_range, _ in self.fences)])

    def get_first_line(self, block: MarkdownBlock) -> ByteRange:
        text = self.source[block.start : get_line_range(self.source, block.start)[1]].rstrip()
        if block.kind == "heading" and text.endswith(b"#"):
            text = re.sub(rb"[ \t]#+$", b"", text).rstrip()
        return block.start, block.start + len(text)

    def get_title(self, block: MarkdownBlock) -> str:
        return to_plain_text(self.source[slice(*self.get_first_line(block))])

    def get_line_suffix(self, block: MarkdownBlock, start: int) -> str:
        """Return the first line of `block` from `start`, reopening any emphasis open there."""
        prefix = self.source[block.start : start]
        open_marks = (mark for mark in (b"~~", b"**", b"__") if prefix.count(mark) % 2)
        suffix = self.source[start : self.get_first_line(block)[1]].strip()
        for mark in sorted(open_marks, key=prefix.rfind, reverse=True):
            suffix = suffix.removeprefix(mark) if suffix.startswith(mark) else mark + suffix
        return decode(suffix).strip()

    def split_cells(self, start: int) -> list[ByteRange]:
        """Return the cell ranges, without padding, of the table row that begins at `start`."""
        if start in self._html_cells:
            return self._html_cells[start]
        end = start + len(self.source[start : get_line_range(self.source, start)[1]].rstrip())
        return [self._trim(*cell.span()) for cell in _CELL.finditer(self.source, start, end)]

    def _trim(self, start: int, end: int) -> ByteRange:
        text = self.source[start:end].lstrip()
        return end - len(text), end - len(text) + len(text.rstrip())

    def _read_html_tables(self) -> None:
        """Add a block for each `<tr>`. A blank line splits a table into several HTML blocks."""
        fences = (byte_range for byte_range, _ in self.fences)
        excluded_ranges = RangeSet([*self.comments, *fences, *self.code_spans])
        header: tuple[str, ...] = ()
        row_start = cell_start = None
        cells: list[ByteRange] = []
        is_header = True
        for tag in _HTML_TABLE_TAG.finditer(self.source):
            if excluded_ranges.find_enclosing(tag.start()):
                continue
            name, is_closing = tag[2].lower(), bool(tag[1])
            # The closing tags of cells and rows are optional.
            if cell_start is not None:
                cells.append(self._trim(cell_start, tag.start()))
                cell_start = None
            if name in (b"td", b"th"):
                cell_start = None if is_closing else tag.end()
                is_header &= name == b"th"
                continue
            if row_start is not None and cells:
                if is_header or (not header and self._get_cell_names(cells[:1]) == ("id",)):
                    header = self._get_cell_names(cells)
                else:
                    end = tag.end() if is_closing and name == b"tr" else cells[-1][1]
                    self.blocks.append(MarkdownBlock("html-row", row_start, end, header=header))
                    self._html_cells[row_start] = cells
            header = () if name == b"table" else header
            row_start = tag.start() if name == b"tr" and not is_closing else None
            cells, is_header = [], True
        self.blocks.sort(key=lambda block: block.start)

    def _get_cell_names(self, cells: list[ByteRange]) -> tuple[str, ...]:
        return tuple(to_plain_text(self.source[start:end]).lower() for start, end in cells)

    def _handle_start_tag(self, tag: str | dict[str, Any], start: int, end: int) -> None:
        name, detail = (tag, None) if isinstance(tag, str) else next(iter(tag.items()))
        match name:
            case "Item":
                number = self._list_counters[-1]
                self._list_counters[-1] = None if number is None else number + 1
                start = self._skip_marker(_ITEM_MARKER, start)
                self.blocks.append(
                    MarkdownBlock("item", start, end, len(self._list_counters), number)
                )
            case "Paragraph" if not self._list_counters:
                self._read_paragraph(start, end)
            case "TableRow":
                self.blocks.append(MarkdownBlock("row", start, end, header=self._table_header))
            case "TableHead":
                self._table_header = self._get_cell_names(self.split_cells(start))
            case "Heading" if detail:
                level = int(detail["level"][1])
                self.blocks.append(
                    MarkdownBlock("heading", self._skip_marker(_HEADING_MARKER, start), end, level)
                )
                self._table_header = ()
            case "List":
                self._list_counters.append(detail)
            case "Link" | "Image" if detail and detail["link_type"] == "Inline":
                self.links.append(((start, end), detail["dest_url"]))
            case "CodeBlock":
                language = detail["Fenced"] if isinstance(detail, dict) else ""
                self.fences.append(((start, end), language))
            case "Table":
                self.tables.append((start, end))
            case "FootnoteDefinition":
                self.has_nonlocal_syntax = True
            case "HtmlBlock":
                self._read_html(start, end)
            case "MetadataBlock" if start == 0:
                self.front_matter = (start, end)

    def _read_paragraph(self, start: int, end: int) -> None:
        for line in _LINE.finditer(self.source, start, end):
            # A blank line ends a table in CommonMark, but authors expect later rows to count.
            if line[1].startswith(b"|"):
                self.blocks.append(
                    MarkdownBlock("row", line.start(1), line.end(), header=self._table_header)
                )
            else:
                kind: Literal["paragraph", "line"] = "line" if line.start() > start else "paragraph"
                self.blocks.append(MarkdownBlock(kind, line.start(1), end))

    def _read_html(self, start: int, end: int) -> None:
        self.comments += [match.span() for match in _COMMENT.finditer(self.source, start, end)]
        self.html_anchors += map(decode, _HTML_ANCHOR.findall(self.source, start, end))

    def _skip_marker(self, marker: re.Pattern[bytes], start: int) -> int:
        match = marker.match(self.source, start)
        return match.end() if match else start


# An edit parses up to four excerpts: an old and a new one for each of two scanners.
@lru_cache(maxsize=4)
def parse_markdown(raw_source: bytes) -> MarkdownDocument:
    """Return a document that the scanners of one edit share, and that they must not modify."""
    return MarkdownDocument(raw_source)
