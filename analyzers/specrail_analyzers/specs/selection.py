"""Selects the requirements that a line of text names: a `Spec:` line, an argument or a goal."""

import re
from collections.abc import Collection, Hashable, Iterable, Iterator
from itertools import chain

from specrail_analyzers.diagnostics import FILE_START
from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.formatting import format_choices
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.catalog import ANY_ITEM_ID
from specrail_analyzers.specs.feature_names import find_feature_names, get_feature_aliases
from specrail_analyzers.specs.features import find_nearest_directory, get_application
from specrail_analyzers.specs.ids import get_natural_sort_key, is_id
from specrail_analyzers.specs.index import ANY_ID, SpecIndex
from specrail_analyzers.specs.link_scanner import iter_bare_paths
from specrail_analyzers.specs.model import Requirement
from specrail_analyzers.specs.references import (
    Citation,
    Link,
    ScannedReferences,
    TagDetails,
    parse_citations,
)
from specrail_analyzers.specs.resolver import CitationResolver, Resolution

# Kiro's numbers and OpenSpec's headings identify a requirement only together with their feature.
_KEY = compile_lazily(
    r"(?<![\w.-])((?:[\w.-]++/){0,8}?([\w.-]++))(?:/spec\.md#|[/#])(requirement-[\w-]+|\d+(?:[A-Z]?\.\d+)?(?![\w.-]*\w))"
)
_ITEM_ID = compile_lazily(r"[^\s,;`]*[^\s,;`.]")
_REVISION_SUFFIX = compile_lazily(r"[~+]\d+\Z")
_SPEC_NONE = compile_lazily(r"(?:none|n/a)\b", re.IGNORECASE)


def resolve_citations(
    index: SpecIndex,
    lines: tuple[str, ...],
    written_at: int | None = None,
    changed_paths: Collection[str] = (),
) -> Iterator[tuple[Citation, Resolution]]:
    """Resolve each citation in `lines`. With `written_at`, IDs have their meaning at that time.

    An ID of several applications means the one that contains the commit's `changed_paths`.
    """
    lines = tuple(line for line in lines if not is_spec_none(line))
    scanned_references = ScannedReferences(
        feature_names=() if all(map(is_id, lines)) else _find_feature_names(lines)
    )
    resolver = CitationResolver(index.catalog, index.config, "", scanned_references, written_at)
    for line in lines:
        linked = list(_resolve_linked_requirements(index, line)) if ".md#" in line else []
        yield from linked
        anchors = {citation.id for citation, _ in linked}
        if index.notations and (items := list(_resolve_items(index, line, resolver))):
            yield from items
            item_ids = {citation.id for citation, _ in items}
            line = " ".join(word for word in _ITEM_ID.findall(line) if word not in item_ids)
        for citation in _parse_citations(line, index.config.pattern):
            if citation.id not in anchors:
                yield citation, _select_application(resolver.resolve(citation), changed_paths)


def collect_dependency_keys(
    index: SpecIndex, lines: tuple[str, ...], resolutions: Iterable[tuple[Citation, Resolution]]
) -> set[Hashable]:
    """Return the dependency keys of `resolutions`, which `resolve_citations` gave for `lines`."""
    keys = {key for c, resolution in resolutions for key in resolution.get_dependency_keys(c)}
    if index.notations:
        keys.add(ANY_ITEM_ID)
    if any(".md#" in line for line in lines):
        keys.add(ANY_ID)
    return keys


def _resolve_items(
    index: SpecIndex, line: str, resolver: CitationResolver
) -> Iterator[tuple[Citation, Resolution]]:
    """Resolve the words of `line` that are free-form IDs of a dedicated tool's format."""
    words = _ITEM_ID.findall(line)
    for word in words:
        if (item := index.catalog.get(word)) and item.definition.notation and item.spec.scope:
            yield Citation(item.id, FILE_START), Resolution("found", [item])
            continue
        word = _REVISION_SUFFIX.sub("", word)
        # An ID that is an ordinary word counts only on its own.
        if is_id(word) or (word.isalpha() and len(words) > 1):
            continue
        renamed = (requirement for requirement, _ in index.catalog.find_by_previous_id(word))
        item = next(chain(index.catalog.find_by_id(word), renamed), None)
        if item and (notation := item.definition.notation):
            tag = TagDetails(notation, item.definition.namespace, None, None, is_certain=True)
            citation = Citation(word, FILE_START, tag=tag)
            yield citation, resolver.resolve(citation)


def _select_application(resolution: Resolution, changed_paths: Collection[str]) -> Resolution:
    applications = {get_application(r.spec.path) for r in resolution.requirements}
    if len(applications) < 2:
        return resolution
    changed = {find_nearest_directory(path, applications) for path in changed_paths}
    matches = [r for r in resolution.requirements if get_application(r.spec.path) in changed]
    return Resolution("found", matches) if len(matches) == 1 else resolution


def is_spec_none(line: str) -> bool:
    return bool(_SPEC_NONE.match(line))


def find_requirements(index: SpecIndex, name: str) -> list[Requirement]:
    """Return the requirements that a user's `name` selects, with their descendants.

    Raises an error that suggests similar IDs if `name` selects nothing.
    """
    if selected := select_requirements(index, name, includes_ambiguous=True):
        return [descendant for root in selected for descendant in index.catalog.get_subtree(root)]
    similar = format_choices(
        [requirement.key for requirement in index.catalog.find_similar(name.upper())]
    )
    hint = f" Did you mean {similar}?" if similar else ""
    raise SpecrailError(f"{name} is not a requirement or spec of this project.{hint}")


def select_requirements(
    index: SpecIndex, text: str, *, includes_ambiguous: bool = False
) -> list[Requirement]:
    """Return the requirements that `text` names by ID or by spec.

    With `includes_ambiguous`, an ambiguous ID selects each of its candidates.
    """
    catalog = index.catalog
    if exact := catalog.get(text.strip()):
        return [exact]
    resolutions = [
        resolution for _, resolution in resolve_citations(index, (" ".join(text.split()),))
    ]
    accepted_statuses = ("found", "ambiguous") if includes_ambiguous else ("found",)
    requirements_by_key = {
        r.key: r
        for found in resolutions
        if found.status in accepted_statuses
        for r in found.requirements
    }
    # An ordinary word in a sentence rarely means the spec of that name, and a feature name beside
    # an ID only qualifies that ID.
    words = {w for w in re.findall(r"\w[\w-]*", text) if "-" in w or w.isupper()}
    words = {word.lower() for word in (*words, text.strip())}
    for spec in catalog.get_specs():
        names = {name.lower() for name in (spec.id, spec.scope, spec.directory, spec.path) if name}
        names.update(get_feature_aliases(spec.scope.rpartition("/")[2]) if spec.scope else ())
        if names & words and not any(
            r.spec.path == spec.path for r in requirements_by_key.values()
        ):
            requirements_by_key |= {
                requirement.key: requirement for requirement in catalog.iter_deliverable(spec.path)
            }
    if includes_ambiguous and not requirements_by_key:
        requirements_by_key = {
            requirement.key: requirement for requirement in catalog.find_by_id(text.strip())
        }
    deliverable = (
        requirement for requirement in requirements_by_key.values() if requirement.is_deliverable
    )
    return sorted(
        deliverable, key=lambda r: (r.spec.path, r.definition.span, get_natural_sort_key(r.id))
    )


def _find_feature_names(lines: tuple[str, ...]) -> tuple[str, ...]:
    text = " ".join(lines).encode()
    return (*find_feature_names(text, 0, len(text)), *map(str.lower, lines))


def _parse_citations(line: str, custom_pattern: str | None) -> tuple[Citation, ...]:
    if is_id(line):
        # Fast path: most `Spec:` lines are a single ID, and a history has thousands of them.
        return (Citation(line, FILE_START),)
    keyed = [
        Citation(key[3], FILE_START, adjacent_names=(key[2].lower(), key[1].lower()))
        for key in _KEY.finditer(line)
    ]
    citations = parse_citations(line.encode(), custom_pattern)
    citations = citations or parse_citations(line.upper().encode(), custom_pattern)
    # In `FR-003/004` the second number is a short form, and FR-003 is not a feature.
    cited_ids = {citation.id.lower() for citation in citations}
    return (
        *citations,
        *(citation for citation in keyed if citation.adjacent_names[0] not in cited_ids),
    )


def _resolve_linked_requirements(
    index: SpecIndex, line: str
) -> Iterator[tuple[Citation, Resolution]]:
    for _, target, _ in iter_bare_paths(line.encode()):
        destination = index.link_resolver.resolve("", Link(FILE_START, target, "path"), set())
        if destination and destination.requirement_key:
            resolution = Resolution("found", [index.catalog[destination.requirement_key]])
            yield Citation(target.partition("#")[2], FILE_START), resolution
