"""Updates the references of an open Markdown document from a scan of the edited excerpt."""

from collections.abc import Callable, Iterable
from functools import partial

from specrail_analyzers.languages.markdown import MarkdownDocument, decode_markdown, parse_markdown
from specrail_analyzers.languages.markdown_excerpts import ExcerptEdit, scan_incrementally
from specrail_analyzers.specs.bmad_paths import get_artifact_kind
from specrail_analyzers.specs.dialects import definition_parser, kiro_bugfix
from specrail_analyzers.specs.dialects.document import Definition, Document, find_title_heading
from specrail_analyzers.specs.dialects.feature import parse_feature_path
from specrail_analyzers.specs.feature_names import find_feature_names
from specrail_analyzers.specs.grammar import CitationGrammar, get_grammar
from specrail_analyzers.specs.path_classifier import PathClassifier
from specrail_analyzers.specs.quoted_text import find_transcript_lines, is_agent_prompt
from specrail_analyzers.specs.references import Citation, Link, ScannedReferences, scan_references
from specrail_analyzers.specs.scope_context import find_header_names
from specrail_analyzers.text import ByteRange

type _Scan = Callable[[bytes], ScannedReferences]

# These dialects define only what `parse_definitions` selects. Others read further structure.
_INCREMENTAL_DIALECTS = ("plain", "spec-kit", "table")


def scan_markdown_buffer(
    path: str, source: bytes, path_classifier: PathClassifier, custom_pattern: str | None
) -> ScannedReferences:
    """Return the result of `scan_references`."""

    def scan(text: bytes) -> ScannedReferences:
        return scan_references(
            path, text, path_classifier, custom_pattern, includes_all_tests=False
        )

    # These are recognized by text anywhere in the document.
    if (
        ".planning/" in path
        or get_artifact_kind(path)
        or is_agent_prompt(path, source, is_spec=path_classifier.is_spec(path))
        or find_transcript_lines(path, source)
    ):
        return scan(source)
    grammar, feature = get_grammar(custom_pattern), parse_feature_path(path)

    def find_indivisible_ranges(markdown: MarkdownDocument) -> Iterable[ByteRange]:
        if not path_classifier.has_definitions(path):
            return ()
        if feature and feature.stem != "spec" and kiro_bugfix.has_any_section(markdown):
            return [(-1, len(markdown.source))]
        return definition_parser.iter_candidate_ranges(markdown, grammar)

    key = ("references", path_classifier, custom_pattern)
    update = partial(_update_references, source, scan, grammar)
    references: ScannedReferences = scan_incrementally(
        source, key, scan, update, find_indivisible_ranges
    )
    return references


def _update_references(
    source: bytes,
    scan: _Scan,
    grammar: CitationGrammar,
    references: ScannedReferences,
    edit: ExcerptEdit,
) -> ScannedReferences | None:
    if (document := references.document) and not _has_same_selection(document, edit, grammar):
        return None
    old, new = scan(edit.old), scan(edit.new)
    citations = edit.replace_items(
        references.citations, (old.citations, new.citations), _get_line, Citation.move
    )
    links = edit.replace_items(references.links, (old.links, new.links), _get_line, _move_link)
    if citations is None or links is None:
        return None
    references = references._replace(citations=citations, links=links)
    if old.feature_names != new.feature_names or not document:
        source = decode_markdown(source).encode()
    if old.feature_names != new.feature_names:
        references = references._replace(feature_names=find_feature_names(source, 0, len(source)))
    if not document:
        return references._replace(header_names=find_header_names(source, ()))
    if not (old.document and new.document and old.document.dialect == new.document.dialect):
        return None
    excerpt_definitions = old.document.definitions, new.document.definitions
    definitions = edit.replace_items(
        document.definitions, excerpt_definitions, _get_line, _move_definition
    )
    if definitions is None:
        return None
    return references._replace(document=document._replace(definitions=definitions))


def _has_same_selection(document: Document, edit: ExcerptEdit, grammar: CitationGrammar) -> bool:
    """Return whether `edit` can change only the text of the definitions in its excerpts."""
    if document.dialect not in _INCREMENTAL_DIALECTS:
        return False
    # A definition in the front matter or the title extends to the next one.
    if any(d.span.line < edit.lines.start <= d.last_line for d in document.definitions[:2]):
        return False
    old, new = parse_markdown(edit.old), parse_markdown(edit.new)
    list_inputs = definition_parser.list_selection_inputs
    return not find_title_heading(old) and list_inputs(old, grammar) == list_inputs(new, grammar)


def _get_line(item: Citation | Link | Definition) -> int:
    return item.span.line


def _move_link(link: Link, line_count: int) -> Link:
    return link._replace(span=link.span.move(line_count))


def _move_definition(definition: Definition, line_count: int) -> Definition:
    return definition._replace(
        span=definition.span.move(line_count),
        last_line=definition.last_line + line_count,
        note_span=definition.note_span.move(line_count),
    )
