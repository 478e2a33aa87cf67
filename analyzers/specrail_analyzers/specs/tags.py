"""Scans one file for the items and tags of the dedicated tools' formats that a project uses."""

import re
from collections.abc import Iterable, Iterator, Sequence

from specrail_analyzers.languages.bindings import SourceTest, TestIndex
from specrail_analyzers.languages.file_types import is_markdown, is_prose, is_test_file
from specrail_analyzers.languages.markdown import MarkdownDocument
from specrail_analyzers.languages.registry import create_syntax
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.dialects.document import Definition, DefinitionPriority, Document
from specrail_analyzers.specs.dialects.notation import Item, Notation, ParsedSpec, Tag
from specrail_analyzers.specs.dialects.notation_registry import NotationSet
from specrail_analyzers.specs.dialects.wording import extract_title
from specrail_analyzers.specs.references import (
    Citation,
    Link,
    ScannedReferences,
    SyntaxContext,
    TagDetails,
    is_todo,
)
from specrail_analyzers.text import LineIndex, RangeSet, decode, get_line_range
from specrail_analyzers.workspace.discovery import get_file_name

_NOTE = compile_lazily(
    r"specrail:[ \t]*+(\w++)[ \t]*+([^<>\n]{0,200}?)[ \t]*(?:-->|$)", re.MULTILINE
)
_RENAME_NOTE = compile_lazily(rb"specrail: was (\S)")
_TEXT_DIAGRAM_SUFFIXES = (".puml", ".plantuml", ".pu")


def add_tags(
    path: str, source: bytes, scanned: ScannedReferences, notations: NotationSet
) -> ScannedReferences:
    """Return `scanned`, the result of the standard scan, with the file's items and tags."""
    # The keys of a spec that belongs to a feature must not change.
    is_scoped = scanned.document and scanned.document.scope and scanned.document.definitions
    if not is_scoped and (parsed := notations.read_spec(path, source)):
        if not parsed[1].is_embedded:
            return _add_spec(path, source, scanned, *parsed)
        scanned = _add_embedded_items(path, source, scanned, *parsed)
    tags = list(notations.iter_tags(path, source))
    if not tags:
        return scanned
    tags.sort(key=lambda entry: entry[1].id_range)
    # A template such as `README.md.in` has the syntax of its output.
    output_path = path.removesuffix(".in")
    if is_prose(output_path) or path.endswith(_TEXT_DIAGRAM_SUFFIXES):
        return _merge_citations(scanned, list(_cite_in_prose(output_path, source, tags)))
    tests = list(scanned.tests)
    citations = list(_cite_in_code(path, source, tags, tests))
    return _merge_citations(scanned._replace(tests=tuple(tests)), citations)


def make_notation_document(
    path: str, source: bytes, notation: Notation, spec: ParsedSpec
) -> Document:
    line_index = LineIndex(source)
    definitions = tuple(
        _make_definition(notation, item, source, line_index)
        for item in sorted(spec.items, key=lambda item: item.id_range)
    )
    name = spec.name or get_file_name(path).rpartition(".")[0]
    return Document(
        notation.name, name, None, spec.scope, spec.title, None, definitions, notation=notation.name
    )


def _add_embedded_items(
    path: str, source: bytes, scanned: ScannedReferences, notation: Notation, spec: ParsedSpec
) -> ScannedReferences:
    items = sorted(spec.items, key=lambda item: item.id_range)
    regions = create_syntax(path, source).classify_offsets([item.id_range[0] for item in items])
    items = [
        item
        for item, region in zip(items, regions, strict=True)
        if region == "comment" or item.id_range[0] == item.id_range[1]
    ]
    document = make_notation_document(path, source, notation, spec._replace(items=items))
    scanned = _merge_citations(scanned, [], document.definitions)
    return scanned._replace(document=document._replace(is_embedded=True))


def _add_spec(
    path: str, source: bytes, scanned: ScannedReferences, notation: Notation, spec: ParsedSpec
) -> ScannedReferences:
    document = make_notation_document(path, source, notation, spec)
    item_ids = {item.id for item in spec.items}
    standard_definitions = [
        definition
        for definition in (scanned.document.definitions if scanned.document else ())
        if definition.priority == DefinitionPriority.DEFINED and definition.id not in item_ids
    ]
    definitions = sorted([*document.definitions, *standard_definitions], key=lambda d: d.span)
    # The previous ID in a rename's note is not a citation.
    line_index = LineIndex(source)
    note_starts = {line_index.get_span(*note.span(1))[:2] for note in _RENAME_NOTE.finditer(source)}
    scanned = scanned._replace(
        citations=tuple(c for c in scanned.citations if c.span[:2] not in note_starts)
    )
    if not is_markdown(path):
        # The standard scan misreads this syntax, so its IDs resolve but are never reported.
        loose_citations = (c._replace(form="loose", context="reference") for c in scanned.citations)
        scanned = ScannedReferences(tuple(loose_citations))
    tags = sorted(
        [*spec.tags, *(tag for item in spec.items for tag in item.tags)], key=lambda t: t.id_range
    )
    citations = [_make_citation(notation.name, tag, line_index, "reference") for tag in tags]
    links = (
        Link(line_index.get_span(*byte_range), f"/{target}", "reference")
        for byte_range, target in spec.file_references
    )
    return _merge_citations(scanned, citations, document.definitions)._replace(
        document=document._replace(definitions=tuple(definitions)),
        links=(*scanned.links, *links),
        syntax_errors=tuple(
            (line_index.get_span(offset, offset), message) for offset, message in spec.errors
        ),
    )


def _make_definition(
    notation: Notation, item: Item, source: bytes, line_index: LineIndex
) -> Definition:
    span = line_index.get_span(*item.id_range)
    note_offset = item.note_offset
    item_source = source[item.id_range[0] : max(item.end, note_offset or 0)]
    last_offset = item.id_range[0] + max(0, len(item_source.rstrip()) - 1)
    text = item.text.strip()
    notes = _NOTE.findall(decode(item_source)) + ([("optional", "")] if item.is_optional else [])
    definition = Definition(
        id=item.id,
        span=span,
        last_line=line_index.get_line_number(last_offset),
        title=item.title or extract_title("", text, is_struck_out=False, skips_any_label=False),
        title_source=item.title,
        text=text,
        verification=item.verification,
        anchor="",
        notes=tuple(notes),
        note_span=span if note_offset is None else line_index.get_span(note_offset, note_offset),
        priority=item.priority,
        is_struck_out=item.is_retired,
        html_row_end=None,
        notation=notation.name,
        namespace=item.namespace,
        revision=item.revision,
        parent_ids=tuple(dict.fromkeys(tag.id for tag in item.tags if tag.role == "parent")),
        child_ids=tuple(dict.fromkeys(tag.id for tag in item.tags if tag.role == "child")),
        needed_types=tuple(dict.fromkeys(item.needed_types)),
        accepts_notes=note_offset is not None,
    )
    return definition._replace(
        binding_tag=notation.format_binding(definition, ""),
        citation_tag=notation.format_citation(definition),
    )


def _make_citation(
    name: str,
    tag: Tag,
    line_index: LineIndex,
    context: SyntaxContext,
    test_indexes: tuple[int, ...] = (),
) -> Citation:
    span = line_index.get_span(*tag.id_range)
    revision_span = line_index.get_span(*tag.revision_range) if tag.revision_range else None
    return Citation(
        tag.id,
        span,
        # A backlink's tag has no text that a rename could replace.
        "implied" if span.column == span.end else "full",
        list_span=span,
        context=context,
        test_indexes=test_indexes,
        is_dependency=tag.role == "depends",
        tag=TagDetails(
            name, tag.namespace, tag.revision, revision_span, tag.is_certain, tag.coverage_type
        ),
    )


def _cite_in_prose(path: str, source: bytes, tags: Sequence[tuple[str, Tag]]) -> Iterator[Citation]:
    line_index = LineIndex(source)
    code_ranges, markdown_source = RangeSet([]), source
    if is_markdown(path):
        markdown = MarkdownDocument(source)
        code_ranges = RangeSet([*markdown.code_spans, *(r for r, _ in markdown.fences)])
        markdown_source = markdown.source
    for name, tag in tags:
        offset = tag.id_range[0]
        if len(markdown_source) != len(source):
            # The parser's text has the characters of `source`, but not their widths in bytes.
            offset = len(decode(markdown_source)[: len(decode(source[:offset]))].encode())
        if not (tag.requires_comment and code_ranges.find_enclosing(offset)):
            yield _make_citation(name, tag, line_index, "reference")


def _cite_in_code(
    path: str, source: bytes, tags: Sequence[tuple[str, Tag]], tests: list[SourceTest]
) -> Iterator[Citation]:
    """Yield the citations for `tags`. Tests that only a tag identifies are added to `tests`."""
    syntax, line_index = create_syntax(path, source), LineIndex(source)
    test_index = TestIndex(syntax)
    regions = syntax.classify_offsets([tag.id_range[0] for _, tag in tags])
    for (name, tag), region in zip(tags, regions, strict=True):
        if tag.requires_comment and region != "comment":
            continue
        offset = tag.id_range[0]
        is_on_test = bool(test_index.block_ranges.find_enclosing(offset))
        indexes: Sequence[int] = ()
        context: SyntaxContext
        if tag.role not in ("implements", "verifies", "traces"):
            context = "reference"
        elif region == "comment" and is_todo(source, get_line_range(source, offset)):
            context = "todo"
        elif tag.role == "implements":
            context = "test" if is_on_test else "text"
        elif tag.role == "traces" and not (is_on_test or is_test_file(path)):
            context = "text"
        else:
            context = "test"
            if tag.has_file_scope:
                indexes = [index for index, test in enumerate(tests) if not test.is_skipped]
            elif is_on_test:
                indexes = test_index.find_enclosing_tests(offset)
            elif test := test_index.find_undeclared_test(offset):
                if test not in tests:
                    tests.append(test)
                indexes = () if test.is_skipped else [tests.index(test)]
        yield _make_citation(name, tag, line_index, context, tuple(indexes))


def _merge_citations(
    scanned: ScannedReferences, tagged: list[Citation], definitions: Iterable[Definition] = ()
) -> ScannedReferences:
    """Add the `tagged` citations, and remove the standard ones inside a tag or an item's ID."""
    columns_by_line: dict[int, list[range]] = {}
    for span in (*(c.span for c in tagged), *(d.span for d in definitions)):
        columns_by_line.setdefault(span.line, []).append(range(span.column, span.end))
    untagged = (
        citation
        for citation in scanned.citations
        if not any(
            citation.span.column in columns or citation.span.end - 1 in columns
            for columns in columns_by_line.get(citation.span.line, ())
        )
    )
    return scanned._replace(citations=tuple(sorted([*untagged, *tagged], key=lambda c: c.span[:2])))
