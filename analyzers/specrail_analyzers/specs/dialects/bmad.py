"""The BMAD Method: a PRD, whole or sharded, its epics files, and one file for each story.

An epics file may restate the PRD's requirements, add to them, or number its own from FR1 again.
Only a comparison of the files can tell which, so `assign_scopes` completes what `read` returns.
"""

import copy
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from specrail_analyzers.languages.markdown import MarkdownBlock, MarkdownDocument
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.bmad_paths import get_artifact_kind, is_in_output_directory
from specrail_analyzers.specs.dialects.definition_parser import parse_definitions
from specrail_analyzers.specs.dialects.document import (
    Definition,
    DefinitionPriority,
    Document,
    RawDefinition,
    make_document,
)
from specrail_analyzers.specs.grammar import CitationGrammar
from specrail_analyzers.specs.tasks.matching import compute_word_overlap
from specrail_analyzers.text import decode
from specrail_analyzers.workspace.discovery import (
    get_file_name,
    get_parent_path,
    iter_ancestor_paths,
)

# The share of words that a restated requirement has in common with the original.
_MIN_RESTATEMENT_OVERLAP = 0.5
_KIND_ORDER = ("prd", "shard", "epics", "story")
_JOINED_ID = compile_lazily(r"N?FR\d")
_ENTRY = compile_lazily(rb"N?FR-?[A-Z]{0,2}\d[\w.]*+(?: \([^()\n]*+\))?: ")
_STORY_HEADING = compile_lazily(rb"^#{1,4} \W{0,4}Story \d+\.\d", re.MULTILINE)
_INVENTORY_HEADING = compile_lazily(r"requirements?|\bN?FRs\b", re.IGNORECASE)
# These sections repeat IDs in the form of a definition, to assign them to epics and stories.
_ASSIGNMENT_HEADING = compile_lazily(
    r"coverage|traceab|mapping|^\W*(?:epic|story)\b", re.IGNORECASE
)
_EPICS_NAME = compile_lazily(rb"\b(epics(?:[-_][\w-]++)?)(?:\.md\b|/)")


def read(path: str, markdown: MarkdownDocument, grammar: CitationGrammar) -> Document | None:
    """Parse the BMAD file at `path`. Return None for another tool's file at such a path."""
    kind, is_certain = get_artifact_kind(path), is_in_output_directory(path)
    name = _get_name(path)
    if kind == "story":
        if not (is_certain or _STORY_HEADING.search(markdown.source)):
            return None
        counts = Counter(map(decode, _EPICS_NAME.findall(markdown.source)))
        # A story names its epics file in its references, and may mention others in passing.
        parent_names = [n for n, count in counts.items() if 2 * count > counts.total()]
        document = make_document("bmad", markdown, [], name)
        return document._replace(parent_name="".join(parent_names))
    if kind == "epics":
        raw_definitions = _parse_inventory(path, markdown, grammar)
        is_certain |= bool(_STORY_HEADING.search(markdown.source))
    else:
        raw_definitions = _parse_blocks(path, markdown, markdown.blocks, grammar)
    if not is_certain and not any(_JOINED_ID.match(d.id) for d in raw_definitions):
        return None
    return make_document("bmad", markdown, raw_definitions, name)


def _get_name(path: str) -> str:
    """Return the stem of `path`, or the name of its directory if it is a shard."""
    directory = get_parent_path(path)
    is_shard = re.search(r"(?:^|/)(?:(?:prd|epics)(?:[-_][^/]*)?|prds/[^/]+)\Z", directory.lower())
    return get_file_name(directory if is_shard else path.rpartition(".")[0])


def _parse_blocks(
    path: str, markdown: MarkdownDocument, blocks: Iterable[MarkdownBlock], grammar: CitationGrammar
) -> list[RawDefinition]:
    """Return the definitions in `blocks`. BMAD writes one per line, often without a full stop."""
    excerpt = copy.copy(markdown)
    excerpt.blocks = []
    follows_entry = False
    for block in blocks:
        is_entry = bool(_ENTRY.match(markdown.source, block.start))
        starts_paragraph = block.kind == "line" and is_entry and follows_entry
        excerpt.blocks.append(block._replace(kind="paragraph") if starts_paragraph else block)
        follows_entry = is_entry or markdown.source.startswith(b"**", block.start)
    return parse_definitions(path, excerpt, grammar)


def _parse_inventory(
    path: str, markdown: MarkdownDocument, grammar: CitationGrammar
) -> list[RawDefinition]:
    """Return the first definition of each ID in the requirements sections of an epics file."""
    raw_definitions = _parse_blocks(path, markdown, _iter_inventory_blocks(markdown), grammar)
    raw_definitions.sort(key=lambda raw_definition: raw_definition.id_range)
    return list({d.id: d for d in reversed(raw_definitions)}.values())


def _iter_inventory_blocks(markdown: MarkdownDocument) -> Iterator[MarkdownBlock]:
    # The level of each enclosing heading, and whether its section is an inventory or assignment.
    sections = [(0, False, False)]
    for block in markdown.blocks:
        if block.kind == "heading":
            while sections[-1][0] >= block.level:
                sections.pop()
            title = markdown.get_title(block)
            is_inventory = sections[-1][1] or bool(_INVENTORY_HEADING.search(title))
            is_assignment = sections[-1][2] or bool(_ASSIGNMENT_HEADING.search(title))
            sections.append((block.level, is_inventory, is_assignment))
        if sections[-1][1] and not sections[-1][2]:
            yield block


@dataclass
class _Numbering:
    """The files that share one sequence of IDs. The first of them gives the sequence its name."""

    paths: list[str] = field(default_factory=list)
    definitions: dict[str, Definition] = field(default_factory=dict)

    def compare(self, document: Document) -> tuple[int, int]:
        """Return how many IDs of this numbering `document` restates, and how many it redefines."""
        counts = Counter(
            compute_word_overlap(_get_text(d), _get_text(self.definitions[d.id]))
            >= _MIN_RESTATEMENT_OVERLAP
            for d in document.definitions
            if d.id in self.definitions and d.priority != DefinitionPriority.MENTIONED
        )
        return counts[True], counts[False]


def assign_scopes(documents: Mapping[str, Document]) -> dict[str, Document]:
    """Return the `documents` of one application, without their restated definitions.

    If the application has several numberings, each document gets the scope of its own.
    """
    numberings: list[_Numbering] = []
    results = {}
    for path in sorted(documents, key=_get_precedence):
        document = results[path] = documents[path]
        if get_artifact_kind(path) == "story":
            continue
        numbering = _find_numbering(path, document, numberings)
        if numbering is None:
            if not document.definitions:
                continue
            numberings.append(numbering := _Numbering())
        added = tuple(d for d in document.definitions if d.id not in numbering.definitions)
        numbering.paths.append(path)
        numbering.definitions |= {
            d.id: d for d in added if d.priority != DefinitionPriority.MENTIONED
        }
        results[path] = document._replace(definitions=added)
    if len(numberings) > 1:
        for path, scope in _iter_scopes(numberings, documents):
            results[path] = results[path]._replace(scope=scope)
    return results


def _get_precedence(path: str) -> tuple[int, bool, bool, str]:
    """Order whole PRDs first, and in a sharded file the requirements before the other shards.

    `epics.md` follows the other epics files, since it may summarize them.
    """
    kind = get_artifact_kind(path)
    assert kind is not None
    name = _get_name(path).lower()
    name_rank = name == "epics" if kind == "epics" else name != "prd"
    return _KIND_ORDER.index(kind), name_rank, "requirements" not in path.lower(), path


def _get_text(definition: Definition) -> str:
    return f"{definition.title_source} {definition.text}"


def _find_numbering(
    path: str, document: Document, numberings: list[_Numbering]
) -> _Numbering | None:
    """Return the numbering that `document` restates or continues, or None if it starts one."""
    nearest_first = sorted(
        numberings, key=lambda numbering: _compute_distance(path, numbering.paths)
    )
    comparisons = [(numbering, *numbering.compare(document)) for numbering in nearest_first]
    # Two whole PRDs are separate specs, however similar they are.
    if get_artifact_kind(path) == "prd" and any(any(counts) for _, *counts in comparisons):
        return None
    for numbering, restated_count, redefined_count in comparisons:
        if restated_count > redefined_count:
            return numbering
    return comparisons[0][0] if comparisons and not comparisons[0][2] else None


def _compute_distance(path: str, other_paths: list[str]) -> tuple[bool, int]:
    """Return a sort key that pairs `epics-mail.md` with `prd-mail.md`, and a shard with another."""
    suffixes = {re.sub(r"^(?:prd|epics)", "", _get_name(p).lower()) for p in (path, other_paths[0])}
    shared_directories = set(iter_ancestor_paths(path)) & set(iter_ancestor_paths(other_paths[0]))
    is_sibling_shard = any(
        get_parent_path(p) == get_parent_path(path) and _get_name(p) == _get_name(path)
        for p in other_paths
    )
    return not (is_sibling_shard or len(suffixes) == 1), -len(shared_directories)


def _iter_scopes(
    numberings: list[_Numbering], documents: Mapping[str, Document]
) -> Iterator[tuple[str, str]]:
    """Yield the (path, scope) of each file of `numberings`, and of each story that names one."""
    name_counts = Counter(documents[numbering.paths[0]].name for numbering in numberings)
    scopes_by_name: dict[str, set[str]] = {}
    for numbering in numberings:
        first_path = numbering.paths[0]
        name = documents[first_path].name
        scope = name if name_counts[name] == 1 else first_path.rpartition(".")[0]
        for path in numbering.paths:
            scopes_by_name.setdefault(documents[path].name, set()).add(scope)
            yield path, scope
    for path, document in documents.items():
        if len(scopes := scopes_by_name.get(document.parent_name, set())) == 1:
            yield path, min(scopes)
