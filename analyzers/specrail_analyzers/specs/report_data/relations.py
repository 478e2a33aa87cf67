"""Extracts the relations between specs from their documents."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from specrail_analyzers.diagnostics import Span
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.catalog import Catalog
from specrail_analyzers.specs.model import Spec
from specrail_analyzers.specs.references import Citation
from specrail_analyzers.specs.report_data.documents import SpecDocument, SpecLocator
from specrail_analyzers.workspace.vfs import VirtualFileSystem

type RelationKind = Literal["depends on", "extends", "references"]

_KINDS: tuple[RelationKind, ...] = ("depends on", "extends", "references")
_VERB = compile_lazily(
    r"\b(?:(?P<extends>extends|builds on)|depends(?:[ _-]on)?|dependencies(?=\W{0,3}:)|blocked by"
    r"|requires(?=\W{0,3}:))\b(?P<label>[*_]*+:)?",
    re.IGNORECASE,
)
_CLAUSE_END = compile_lazily(r"[;|]|\.\s")
_NEGATION = compile_lazily(r"\b(?:no|not|nothing|none|never|neither|nor)\b", re.IGNORECASE)
# Limits the backward search for a verb, so that the cost is linear in the line length.
_MAX_CLAUSE_LENGTH = 400
# Names such as SHOP-CART and 002-mail can only refer to specs.
_DISTINCTIVE = compile_lazily(r"[A-Z\d]+(?:-[A-Z\d]+)+|\d+-.+")


class Relation(NamedTuple):
    spec: Spec
    kind: RelationKind
    target: Spec
    # The path and line of each statement of the relation.
    sources: list[tuple[str, int]]


def find_relations(
    documents: Iterable[SpecDocument], catalog: Catalog, files: VirtualFileSystem
) -> list[Relation]:
    specs = catalog.get_specs()
    spec_locator = SpecLocator(specs)
    # A spec has a shorter path than the proposed changes that share its name, so it wins.
    by_name = {spec.id.encode(): spec for spec in sorted(specs, key=lambda s: -len(s.path))}
    by_number: dict[bytes, list[Spec]] = {}
    for numbered in specs:
        by_number.setdefault(numbered.id.partition("-")[0].encode(), []).append(numbered)
    sources_by_relation: dict[tuple[Spec, RelationKind, Spec], set[tuple[str, int]]] = {}
    for document in documents:
        if (spec := document.spec) is None:
            continue
        lines = files.read_lines(document.path)
        mentions = (
            *_iter_resolved_mentions(document, catalog, spec_locator),
            *_iter_name_mentions(document, by_name, lines),
            *_iter_number_mentions(document, by_number),
        )
        previous: list[Span] = []
        for target, span, is_dependency in sorted(mentions, key=lambda mention: mention.span):
            if target.id != spec.id or (target != spec and spec.dialect != "openspec"):
                previous = [other for other in previous[-8:] if other.line == span.line]
                kind = _classify_relation(
                    _find_applicable_verb(span, lines, previous), is_dependency
                )
                sources_by_relation.setdefault((spec, kind, target), set()).add(
                    (document.path, span.line)
                )
                previous.append(span)
    relations = (Relation(*key, sorted(sources)) for key, sources in sources_by_relation.items())
    return sorted(relations, key=lambda r: (_KINDS.index(r.kind), r.spec.path, r.target.path))


class _Mention(NamedTuple):
    target: Spec
    span: Span
    is_dependency: bool = False


def _iter_resolved_mentions(
    document: SpecDocument, catalog: Catalog, spec_locator: SpecLocator
) -> Iterator[_Mention]:
    for key, references in document.references.by_key.items():
        if target := spec_locator.find_spec(catalog[key].spec.path):
            for reference in references:
                is_dependency = (
                    isinstance(reference.source, Citation) and reference.source.is_dependency
                )
                yield _Mention(target, reference.span, is_dependency)
    for link, destination in document.links:
        if not destination.error_message and (target := spec_locator.find_spec(destination.path)):
            yield _Mention(target, link.span)


def _iter_name_mentions(
    document: SpecDocument, by_name: dict[bytes, Spec], lines: list[str]
) -> Iterator[_Mention]:
    """Yield mentions by spec name. A name that is an ordinary word needs a verb or backquotes."""
    for name, span, is_quoted in document.facts.names:
        target, verb = by_name[name], _find_preceding_verb(span, lines)
        if (
            _DISTINCTIVE.fullmatch(target.id)
            or (verb and (verb["label"] or is_quoted))
            or ("-" in target.id and (verb or is_quoted))
        ):
            yield _Mention(target, span)


def _iter_number_mentions(
    document: SpecDocument, by_number: dict[bytes, list[Spec]]
) -> Iterator[_Mention]:
    """Yield mentions such as "Spec 014". A number that two specs share refers to neither."""
    for number, span in document.facts.numbers:
        if len(targets := by_number.get(number, [])) == 1:
            yield _Mention(targets[0], span)


def _find_preceding_verb(span: Span, lines: list[str]) -> re.Match[str] | None:
    """Return the last relation verb between the start of the clause and `span`."""
    line, end = lines[span.line - 1], span.column - 1
    start = max(0, end - _MAX_CLAUSE_LENGTH)
    start = max((match.end() for match in _CLAUSE_END.finditer(line, start, end)), default=start)
    return next(reversed(list(_VERB.finditer(line, start, end))), None)


def _find_applicable_verb(span: Span, lines: list[str], others: list[Span]) -> re.Match[str] | None:
    """Return the verb that relates this document's spec to the mention at `span`.

    Return None if it is negated or has another subject, as in "Spec 017 depends on Spec 016".
    """
    verb = _find_preceding_verb(span, lines)
    if not verb or _NEGATION.search(verb.string, verb.pos, verb.start()):
        return None
    preceding_mentions = [other for other in others if verb.pos < other.column <= verb.start()]
    # In "extends Spec 016 and depends on Spec 017", the first mention is an object, not a subject.
    if preceding_mentions and not _find_preceding_verb(preceding_mentions[0], lines):
        return None
    return verb


def _classify_relation(verb: re.Match[str] | None, is_dependency: bool) -> RelationKind:
    if verb and verb["extends"]:
        return "extends"
    return "depends on" if verb or is_dependency else "references"
