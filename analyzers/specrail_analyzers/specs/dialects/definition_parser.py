"""Parses the forms that define an ID: heading, table row, list item, bold lead-in, front matter."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import NamedTuple

from specrail_analyzers.languages.markdown import MarkdownBlock, MarkdownDocument
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.dialects.document import (
    DefinitionPriority,
    RawDefinition,
    compute_section_ends,
    find_title_heading,
    is_struck_out,
)
from specrail_analyzers.specs.dialects.inference import (
    MAX_STATEMENT_LENGTH,
    get_inference_inputs,
    is_label,
    is_statement,
    select_inferred,
    select_summary_definitions,
)
from specrail_analyzers.specs.grammar import CitationGrammar
from specrail_analyzers.specs.ids import get_id_prefix, is_false_positive_id
from specrail_analyzers.text import ByteRange, RangeSet, decode

_OPENING = compile_lazily(
    r"(?:<a [^<>]*+></a>[ \t]*+)?(?P<checkbox>(?:\[[ xX~-]\]|☐|☑|☒|✅|⬜)[ \t]*+)?"
    r"(?:(?P<bold>\*\*|__)|~~|[`\[]|【|<(?:a|b|code|del|p|s|span|strike|strong)\b[^<>]*+>){0,5}+".encode()
)
# The marks that close an ID's code span, brackets, link or strikethrough.
_CLOSING = r"(?:`|~~|】|\](?:\([^()\s]*+(?: \"[^\"]*+\")?\)|\[[^][]*+\])?|</\w++>){0,5}+"
_LINKED = compile_lazily(rb"[`*_~]*+\][(\[]")
_HEADING_NUMBER = compile_lazily(rb"(?:\d++(?:\.\d++)*+\.?[ \t]++)?")
_DASH = r"(?::|：|｜|\.(?!\.)|—|–|-(?= ))"
_WIDE_SPACE = "\N{IDEOGRAPHIC SPACE}"
_COLON = compile_lazily(":|：".encode())
_SENTENCE_TERMINATORS = tuple(stop.encode() for stop in ".:。：")
# The annotations allowed between an ID and its text: `(note)`, `*(note)*` or `[UR002]`.
_ANNOTATION = r"(?:[ \t]*+[*_]?(?:\([^()\n]*+\)|\[[^][\n]*+\])[*_]?){0,3}"
_AFTER_PLAIN = compile_lazily(rf"{_CLOSING}{_ANNOTATION}[ \t]*+{_DASH}[ \t]*+".encode())
_AFTER_BARE = compile_lazily(rf"{_CLOSING}{_ANNOTATION}(?:[ \t]|{_WIDE_SPACE}|(?<=】))++".encode())
# The start of a new sentence. `FR-001 MUST …` and `FR-001 covers …` continue the ID's sentence.
_SENTENCE_START = compile_lazily(r"[*_~\"“]*+(?!(?:MUST|SHALL|SHOULD|MAY|IS|AND|OR)\b)([^\W\d_])")
_ID_LIKE_TOKEN = compile_lazily(rb"[A-Z-]++\d++")
_SENTENCE_CONTINUATION = compile_lazily(rb"[\w.]*+ (?!and |or |to |through )[a-z]")
_AFTER_BOLD = compile_lazily(
    rf"{_CLOSING}(?:[ \t]*+{_DASH})?"
    rf"(?P<title>(?:(?:[ \t]|(?<=：)|(?<=｜)|(?=（))[^*]{{0,300}}+)?)(?:\*\*|__)"
    rf"{_CLOSING}(?P<aside>{_ANNOTATION})(?P<dash>[ \t]*+{_DASH})?[ \t]*+".encode()
)
_AFTER_HEADING = compile_lazily(
    rf"{_CLOSING}(?:\*\*{_CLOSING})?"
    rf"(?:[ \t]*+{_DASH}(?:\*\*(?!\S))?|(?=[ \t<]|{_WIDE_SPACE}|$)|(?<=】))".encode(),
    re.MULTILINE,
)
_BEFORE_TRAILING_ID = compile_lazily(
    r"(?:[(\[]|（|【|(?: -| –|—|:) )[ `*\[]{0,4}+(?=[A-Z])".encode()
)
_AFTER_TRAILING_ID = compile_lazily(rf"\**+{_CLOSING}(?:\)|）)?[*~]*+(?:\s*+<!--.*-->)?".encode())
_LIST_CONTINUATION = compile_lazily(
    rb"[`*]*+(?:(?: ?(?:[,/&+]|\.\.)| (?:and|to|through) )[ `*]*+[A-Z.\d]"
    # An en dash forms a range only before a number or an ID. Before words, it starts the title.
    rb"| ?\xe2\x80\x93[ `*]*+[A-Z.-]*+\d)"
)
_CELL_END = compile_lazily(rf"[*_]*+{_CLOSING}[*_]*+{_CLOSING}(?:\s*+<!--.*-->)?".encode())
_FRONT_MATTER_ID = compile_lazily(rb"""^id:[ \t]*+["']?""", re.MULTILINE | re.IGNORECASE)
_FRONT_MATTER_TITLE = compile_lazily(
    rb"""^title:[ \t]*+["']?(.*?)["']?$""", re.MULTILINE | re.IGNORECASE
)
# Sections with these headings repeat IDs in the form of a definition.
_SUMMARY_HEADING = compile_lazily(
    r"[\d. ]*(?:(?:requirements?|test) )?"
    r"(?:(?P<feature>traceability|coverage)|change ?log|revision history|clarifications)"
    r"(?: matrix| map| table)?$",
    re.IGNORECASE,
)
_NON_DELIVERABLE_TOPIC = (
    r"(?:risks|(?:open|unresolved) (?:questions|issues)|known gaps|assumptions|out of scope)"
)
_NON_DELIVERABLE_HEADING = compile_lazily(
    rf"[\d. ]*{_NON_DELIVERABLE_TOPIC}(?: (?:and|&) (?:{_NON_DELIVERABLE_TOPIC}|mitigations?))?$",
    re.IGNORECASE,
)
# A first sentence that ends in a question mark outside code, brackets and quotes.
_QUESTION = (
    r'(?:[^?？.。\n`"“「«(（\[]|\.(?=\S)|\n(?!\s*\n)|`[^`]*+`|"[^"]*+"|[“「«(（\[][^”」»)）\]]*+.)*+'
    r"(?:？|\?(?![^\s*_]))"
)
_MAX_QUESTION_LENGTH = 1000
_TEXT_COLUMN = compile_lazily(r"requirements?$|description|statement|text|title|summary")
_TASK_HEADING = compile_lazily(r"[\d. ]*(?:implementation )?(?:tasks|to-?do)$", re.IGNORECASE)
_SPECIAL_HEADINGS = (_SUMMARY_HEADING, _NON_DELIVERABLE_HEADING, _TASK_HEADING)
_PRECEDENCE: dict[Hashable, int] = {"heading": 0, "plain": 2, "inferred": 3, "summary": 4}


class _Candidate(NamedTuple):
    raw_definition: RawDefinition
    # A key of `_PRECEDENCE`, "bold", or the header of a table.
    form: Hashable


def parse_definitions(
    path: str, markdown: MarkdownDocument, grammar: CitationGrammar
) -> list[RawDefinition]:
    """Return the definitions in `markdown`, the file at `path`.

    If an ID appears in two forms, such as a heading and an overview row, only one defines it.
    """
    source, ends = markdown.source, compute_section_ends(markdown)
    candidates = [
        candidate
        for candidate in _list_candidates(markdown, grammar)
        if not is_false_positive_id(candidate.raw_definition.id)
        and not is_label(source, candidate.raw_definition)
    ]
    candidates = _exclude_replaced(source, candidates)
    form_by_id: dict[str, Hashable] = {}
    for raw_definition, form in sorted(candidates, key=lambda c: _PRECEDENCE.get(c.form, 1)):
        form_by_id.setdefault(raw_definition.id, form)
    candidates = [c for c in candidates if c.form == form_by_id[c.raw_definition.id]]
    explicit = [d for d, form in candidates if form not in ("inferred", "summary")]
    inferred = [d for d, form in candidates if form == "inferred"]
    in_summaries = [d for d, form in candidates if form == "summary"]
    raw_definitions = [
        *explicit,
        *select_inferred(path, source, inferred, explicit),
        *select_summary_definitions(source, in_summaries),
    ]
    return _demote_non_deliverable(markdown, raw_definitions, ends)


def parse_candidates(markdown: MarkdownDocument, grammar: CitationGrammar) -> list[RawDefinition]:
    """Return every block in the form of a definition, for a dialect that selects its own."""
    candidates = _list_candidates(markdown, grammar)
    return [
        raw_definition._replace(is_inferred=form == "inferred")
        for raw_definition, form in _exclude_replaced(markdown.source, candidates)
        if form != "summary"
    ]


def list_selection_inputs(markdown: MarkdownDocument, grammar: CitationGrammar) -> list[Hashable]:
    """Return all that `parse_definitions` reads from the blocks, to select and rank candidates.

    An edit that changes neither these nor the levels of the headings leaves the same IDs defined.
    """
    source = markdown.source
    headings = [block for block in markdown.blocks if block.kind == "heading"]
    starts = [heading.start for heading in headings]
    special_titles = [
        title if any(pattern.match(title) for pattern in _SPECIAL_HEADINGS) else ""
        for title in map(markdown.get_title, headings)
    ]
    candidate_inputs = (
        (
            (d.id, form, d.block.kind, d.block.header, bisect_right(starts, d.block.start)),
            (_is_body_struck_out(source, d), _is_question(source, d)),
            get_inference_inputs(source, d),
        )
        for d, form in _list_candidates(markdown, grammar)
    )
    return [*special_titles, *candidate_inputs]


def iter_candidate_ranges(
    markdown: MarkdownDocument, grammar: CitationGrammar
) -> Iterator[ByteRange]:
    """Yield the range of the text from which each candidate's selection inputs are read."""
    title = find_title_heading(markdown)
    for raw_definition, _ in _list_candidates(markdown, grammar):
        block, id_start = raw_definition.block, raw_definition.id_range[0]
        start, end = raw_definition.body
        # The body of a document's own ID is the whole document.
        is_document_id = block == title or id_start < markdown.front_matter[1]
        if is_document_id and raw_definition.title_source.strip("*") and block.kind != "row":
            end = min(end, start + MAX_STATEMENT_LENGTH)
        line_start = markdown.source.rfind(b"\n", 0, min(block.start, id_start)) + 1
        yield line_start, max(end, block.end)


def _is_body_struck_out(source: bytes, raw_definition: RawDefinition) -> bool:
    return is_struck_out(source, raw_definition, decode(source[slice(*raw_definition.body)]))


def _exclude_replaced(source: bytes, candidates: list[_Candidate]) -> list[_Candidate]:
    """Drop each struck-out definition whose ID also has an explicit one that is not struck out."""
    counts = Counter(d.id for d, form in candidates if form not in ("inferred", "summary"))
    repeated = {
        d: _is_body_struck_out(source, d)
        for d, form in candidates
        if counts[d.id] > 1 and form not in ("inferred", "summary")
    }
    # A struck-out heading still outranks its row in an overview table.
    active_ids = {(d.id, d.block.kind) for d, is_struck in repeated.items() if not is_struck}
    replaced = {
        d for d, is_struck in repeated.items() if is_struck and (d.id, d.block.kind) in active_ids
    }
    return [c for c in candidates if c.raw_definition not in replaced] if replaced else candidates


def _demote_non_deliverable(
    markdown: MarkdownDocument, raw_definitions: list[RawDefinition], ends: dict[MarkdownBlock, int]
) -> list[RawDefinition]:
    """Mark risks and open questions, which are numbered like requirements, as not deliverable."""
    sections = RangeSet(
        (block.end, end)
        for block, end in ends.items()
        if block.level > 1 and _NON_DELIVERABLE_HEADING.match(markdown.get_title(block))
    )
    question_prefixes = _find_question_prefixes(markdown.source, raw_definitions)
    return [
        raw_definition._replace(priority=DefinitionPriority.MENTIONED)
        if sections.find_enclosing(raw_definition.id_range[0])
        or (question_prefixes and get_id_prefix(raw_definition.id) in question_prefixes)
        else raw_definition
        for raw_definition in raw_definitions
    ]


def _find_question_prefixes(source: bytes, raw_definitions: list[RawDefinition]) -> set[str]:
    """Return the prefixes whose entries are mostly questions, whatever the heading's language."""
    if b"?" not in source and "？".encode() not in source:
        return set()
    votes: Counter[str] = Counter()
    for raw_definition in raw_definitions:
        votes[get_id_prefix(raw_definition.id)] += 1 if _is_question(source, raw_definition) else -1
    return set(+votes)


def _is_question(source: bytes, raw_definition: RawDefinition) -> bool:
    start, end = raw_definition.body
    end = min(end, start + _MAX_QUESTION_LENGTH)
    opening = raw_definition.title_source.strip("*") or decode(source[start:end])
    return ("?" in opening or "？" in opening) and bool(re.match(_QUESTION, opening.strip()))


@lru_cache(maxsize=2)
def _list_candidates(markdown: MarkdownDocument, grammar: CitationGrammar) -> list[_Candidate]:
    """The result is cached for the other queries of one edit, which must not modify it."""
    return list(_iter_candidates(markdown, grammar))


def _iter_candidates(markdown: MarkdownDocument, grammar: CitationGrammar) -> Iterator[_Candidate]:
    ends = compute_section_ends(markdown)
    history_end = summary_end = tasks_end = 0
    if raw_definition := _parse_front_matter(markdown, grammar):
        yield _Candidate(raw_definition, "heading")
    candidate = None
    for block in markdown.blocks:
        if block.kind == "heading" and block.level > 1:
            title = markdown.get_title(block)
            if summary := _SUMMARY_HEADING.match(title):
                # A spec can also describe a traceability or coverage feature.
                if summary["feature"]:
                    summary_end = max(summary_end, ends[block])
                else:
                    history_end = max(history_end, ends[block])
            elif _TASK_HEADING.match(title):
                tasks_end = max(tasks_end, ends[block])
        if block.start < history_end:
            continue
        candidate = _parse_block(markdown, block, grammar, ends, bool(candidate))
        if candidate is None:
            continue
        if block.start < summary_end:
            yield candidate._replace(form="summary")
        elif not (block.start < tasks_end and candidate.form == "inferred"):
            yield candidate


def _parse_block(
    markdown: MarkdownDocument,
    block: MarkdownBlock,
    grammar: CitationGrammar,
    ends: dict[MarkdownBlock, int],
    follows_definition: bool,
) -> _Candidate | None:
    source = markdown.source
    if block.kind in ("row", "html-row"):
        return _parse_row(markdown, block, grammar)
    start = block.start
    if block.kind == "heading" and (number := _HEADING_NUMBER.match(source, start)):
        start = number.end()
    opening = _OPENING.match(source, start, block.end)
    id_match = opening and grammar.id.match(source, opening.end())
    if not opening or not id_match:
        if block.kind == "heading":
            return _parse_trailing_id(markdown, block, grammar, ends[block])
        return None
    if _LIST_CONTINUATION.match(source, id_match.end()):
        return None
    id_range = id_match.span()
    if block.kind == "heading":
        form, raw_definition = "heading", _parse_heading(markdown, block, id_range, ends[block])
    elif opening["bold"]:
        form, raw_definition = "bold", _parse_bold(markdown, block, id_range)
    elif raw_definition := _parse_plain(markdown, block, id_range):
        form = "plain"
    else:
        form = "inferred"
        raw_definition = _parse_bare(markdown, block, id_range, follows_definition)
    if raw_definition and (opening["checkbox"] or _LINKED.match(source, id_match.end())):
        form = "inferred"
    return raw_definition and _Candidate(raw_definition, form)


def _make_raw_definition(
    markdown: MarkdownDocument,
    block: MarkdownBlock,
    id_range: ByteRange,
    body: ByteRange,
    title: str = "",
) -> RawDefinition:
    return RawDefinition(decode(markdown.source[slice(*id_range)]), id_range, block, body, title)


def _parse_heading(
    markdown: MarkdownDocument, block: MarkdownBlock, id_range: ByteRange, end: int
) -> RawDefinition | None:
    if not (separator := _AFTER_HEADING.match(markdown.source, id_range[1])):
        return None
    title = markdown.get_line_suffix(block, separator.end())
    # In `[FR-001: Title](target)`, the bracket opens before the ID.
    if "]" in title.partition("[")[0] and b"[" in markdown.source[block.start : id_range[0]]:
        title = f"[{title}" if "](" in title else title.replace("]", "", 1)
    return _make_raw_definition(markdown, block, id_range, (block.end, end), title)


def _parse_trailing_id(
    markdown: MarkdownDocument, heading: MarkdownBlock, grammar: CitationGrammar, end: int
) -> _Candidate | None:
    """Parse a heading such as `Renewals (FR-002)`, whose only ID is at its end."""
    source = markdown.source
    line_end = markdown.get_first_line(heading)[1]
    id_match = grammar.id.search(source, heading.start, line_end)
    if not id_match or not _AFTER_TRAILING_ID.fullmatch(source, id_match.end(), line_end):
        return None
    for separator in _BEFORE_TRAILING_ID.finditer(source, heading.start, line_end):
        if separator.end() == id_match.start():
            title = decode(source[heading.start : separator.start()]).strip()
            if title.count("(") > title.count(")"):
                return None
            title += "".join(mark for mark in ("**", "~~") if title.count(mark) % 2)
            body = (heading.end, end)
            raw_definition = _make_raw_definition(markdown, heading, id_match.span(), body, title)
            return _Candidate(raw_definition, "inferred")
    return None


def _parse_bold(
    markdown: MarkdownDocument, block: MarkdownBlock, id_range: ByteRange
) -> RawDefinition | None:
    source = markdown.source
    separator = _AFTER_BOLD.match(source, id_range[1], block.end)
    if not separator:
        return None
    # `**FR-1** was changed` is a sentence about the requirement, as is a line that wrapped at an
    # ID.
    has_separator = (
        separator["dash"]
        or separator["title"].strip()
        or source.startswith(_SENTENCE_TERMINATORS, id_range[1])
    )
    if not has_separator and (
        block.kind == "line" or source[separator.end() : separator.end() + 1].islower()
    ):
        return None
    title = decode(separator["title"]).strip().rstrip(".:")
    title = title.replace("~~", "", title.count("~~") % 2)
    if title.startswith(("(", "（")) and title.endswith((")", "）")):
        title = title[1:-1]
    return _make_raw_definition(markdown, block, id_range, (separator.end(), block.end), title)


def _parse_plain(
    markdown: MarkdownDocument, block: MarkdownBlock, id_range: ByteRange
) -> RawDefinition | None:
    separator = _AFTER_PLAIN.match(markdown.source, id_range[1], block.end)
    if not separator or (block.kind != "item" and not _COLON.search(separator[0])):
        return None
    # `FR-001: T004, T005` maps IDs to IDs, but a sentence may start with UTF-8 or S3.
    if token := _ID_LIKE_TOKEN.match(markdown.source, separator.end()):
        is_sentence = _COLON.search(separator[0]) and _SENTENCE_CONTINUATION.match(
            markdown.source, token.end()
        )
        if not is_sentence and not is_false_positive_id(decode(token[0])):
            return None
    if not _starts_sentence(markdown.source, block):
        return None
    return _make_raw_definition(markdown, block, id_range, (separator.end(), block.end))


def _parse_bare(
    markdown: MarkdownDocument, block: MarkdownBlock, id_range: ByteRange, follows_definition: bool
) -> RawDefinition | None:
    """Parse `FR-001 The text`, which has no separator."""
    source = markdown.source
    separator = _AFTER_BARE.match(source, id_range[1], block.end)
    if not separator or not (follows_definition or _starts_sentence(source, block)):
        return None
    start = separator.end()
    word = _SENTENCE_START.match(decode(source[start : start + 20]))
    if not word or word[1].islower():
        return None
    raw_definition = _make_raw_definition(markdown, block, id_range, (start, block.end))
    # In a script without capitals, only a list marker or a bracket sets the ID off from a sentence.
    if not word[1].isupper() and separator[0].isspace() and block.kind != "item":
        return None
    if _ID_LIKE_TOKEN.match(source, start) and not is_statement(source, raw_definition):
        return None
    return raw_definition


def _starts_sentence(source: bytes, block: MarkdownBlock) -> bool:
    previous_line = source[max(0, block.start - 7) : block.start].rstrip().removesuffix(b"~~")
    return block.kind != "line" or previous_line.endswith(_SENTENCE_TERMINATORS)


class _Columns(NamedTuple):
    """The index of the column that has each part of a definition."""

    id: int
    body: int
    title: int | None
    verification: int | None


@lru_cache(maxsize=100)
def _find_columns(header: tuple[str, ...], cell_count: int) -> _Columns:
    id_column = header.index("id") if "id" in header else 0
    column_by_name = {
        name: column for column, name in enumerate(header) if id_column < column < cell_count
    }
    title_column = column_by_name.get("title")
    text_columns = [column for name, column in column_by_name.items() if _TEXT_COLUMN.search(name)]
    body_columns = sorted(text_columns, key=lambda column: column == title_column)
    verification_columns = (
        column for name, column in column_by_name.items() if re.match("verif|accept|test", name)
    )
    body_column = body_columns[0] if body_columns else id_column + 1
    return _Columns(id_column, body_column, title_column, next(verification_columns, None))


def _parse_row(
    markdown: MarkdownDocument, block: MarkdownBlock, grammar: CitationGrammar
) -> _Candidate | None:
    source, header, cells = markdown.source, block.header, markdown.split_cells(block.start)
    column, body_column, title_column, verification_column = _find_columns(header, len(cells))
    if len(cells) < column + 2:
        return None
    opening = _OPENING.match(source, *cells[column])
    id_match = opening and grammar.id.match(source, opening.end(), cells[column][1])
    if (
        not opening
        or not id_match
        or not _CELL_END.fullmatch(source, id_match.end(), cells[column][1])
    ):
        return None
    raw_definition = RawDefinition(
        decode(id_match[0]),
        id_match.span(),
        block,
        cells[body_column],
        decode(source[slice(*cells[title_column])]) if title_column else "",
        cells[verification_column] if verification_column else (0, 0),
    )
    is_inferred = opening["checkbox"] or _LINKED.match(source, id_match.end())
    return _Candidate(raw_definition, "inferred" if is_inferred else header)


def _parse_front_matter(
    markdown: MarkdownDocument, grammar: CitationGrammar
) -> RawDefinition | None:
    source = markdown.source
    key = _FRONT_MATTER_ID.search(source, *markdown.front_matter)
    if not key or not (id_match := grammar.id.match(source, key.end())):
        return None
    heading = find_title_heading(markdown)
    if heading and id_match[0] in source[heading.start : heading.end]:
        return None
    title_match = _FRONT_MATTER_TITLE.search(source, *markdown.front_matter)
    title = decode(title_match[1]) if title_match else ""
    if heading and not title_match:
        title = markdown.get_line_suffix(heading, heading.start)
    start = heading.end if heading else markdown.front_matter[1]
    block = heading or next(iter(markdown.blocks), MarkdownBlock("paragraph", start, start))
    return _make_raw_definition(markdown, block, id_match.span(), (start, len(source)), title)
