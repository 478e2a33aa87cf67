"""Finds the requirements and links in a file, and the references to a requirement."""

import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from specrail_analyzers.diagnostics import Location, Span
from specrail_analyzers.languages.file_types import is_code, is_test_file
from specrail_analyzers.specs.model import Requirement
lazy from specrail_analyzers.specs.analysis import SpecAnalysis
lazy from specrail_analyzers.specs.delivery.states import RequirementStatus
lazy from specrail_analyzers.specs.index import SpecIndex

_MAX_CITED_REQUIREMENT_COUNT = 3


class Symbol(NamedTuple):
    span: Span
    # One requirement, the candidates of an ambiguous ID, or none for a link to anything else.
    requirements: Sequence[Requirement]
    # The results of "go to definition".
    targets: Sequence[Location]
    is_definition: bool = False


def iter_symbols(index: SpecIndex, path: str, lines: range | None = None) -> Iterator[Symbol]:
    """Yield the symbols on `lines` of `path`, or on all of its lines."""
    lines = range(sys.maxsize) if lines is None else lines
    catalog = index.catalog
    if (resolved_references := index.references_by_path.get(path)) is None:
        return
    for link, destination in (links := resolved_references.resolve_links(lines)):
        if not destination.error_message:
            linked = [catalog[destination.requirement_key]] if destination.requirement_key else []
            yield Symbol(
                link.span, linked, [Location(destination.path, Span(destination.line, 1, 1))]
            )
    link_spans = {link.span for link, _ in links}
    for key, references in resolved_references.by_key.items():
        for reference in references:
            span = reference.span
            if span.line in lines and span not in link_spans and not reference.is_implied:
                yield Symbol(span, [catalog[key]], [catalog[key].location])
    for citation, resolution in resolved_references.unresolved:
        if citation.span.line in lines and resolution.requirements and citation.form != "implied":
            # An edit that only moves or rewords a candidate does not resolve its citations again.
            candidates = [catalog[requirement.key] for requirement in resolution.requirements]
            yield Symbol(citation.span, candidates, [r.location for r in candidates])
    for requirement in catalog.get_definitions(path):
        if (span := requirement.definition.span).line not in lines:
            continue
        effective = catalog[requirement.key]
        if effective is requirement or requirement.is_heading:
            yield Symbol(span, [effective], [effective.location], effective is requirement)


def find_symbol_at(index: SpecIndex, path: str, line: int, column: int) -> Symbol | None:
    symbols = iter_symbols(index, path, range(line, line + 1))
    return next((symbol for symbol in symbols if symbol.span.contains(line, column)), None)


def find_references(
    index: SpecIndex, requirements: Sequence[Requirement], *, includes_definitions: bool
) -> list[Location]:
    """Return the references to `requirements`: code, tests, definitions, specs, and the rest."""
    definitions = [r.location for r in requirements if includes_definitions]
    locations = dict.fromkeys(
        Location(path, reference.span)
        for requirement in requirements
        for path, reference in index.iter_references(requirement.key)
    )

    def get_sort_key(location: Location) -> tuple[bool, bool, bool, bool, Location]:
        path = location.path
        is_test = is_test_file(path)
        is_product_code = not is_test and is_code(path) and index.is_product(path)
        is_definition = location in definitions
        return (
            not is_product_code,
            not is_test,
            not is_definition,
            not index.is_spec(path),
            location,
        )

    return sorted([*definitions, *locations], key=get_sort_key)


def find_requirements_on_line(index: SpecIndex, path: str, line: int) -> list[Requirement]:
    """Return the innermost requirement that contains `line`, or else the first few it cites."""
    enclosing = [
        requirement
        for requirement in index.catalog.iter_deliverable(path)
        if requirement.definition.first_line <= line <= requirement.definition.last_line
    ]
    if enclosing:
        return enclosing[-1:]
    cited = {
        symbol.requirements[0].key: symbol.requirements[0]
        for symbol in iter_symbols(index, path, range(line, line + 1))
        if len(symbol.requirements) == 1
    }
    return list(cited.values())[:_MAX_CITED_REQUIREMENT_COUNT]


def search_requirements(index: SpecIndex, query: str) -> Iterator[Requirement]:
    """Yield the requirements whose key or title contains every word of `query`."""
    terms = query.casefold().split()
    for requirement in index.catalog:
        text = f"{requirement.key} {requirement.title}".casefold()
        if all(term in text for term in terms):
            yield requirement


def iter_annotations(specs: SpecAnalysis, path: str) -> Iterator[tuple[Symbol, RequirementStatus]]:
    """Yield the symbols of `path` at which an editor shows a status, in source order.

    In a spec these are the definitions. Elsewhere they are each requirement's first citation.
    """
    symbols = [s for s in iter_symbols(specs.index, path) if len(s.requirements) == 1]
    if specs.index.is_spec(path):
        symbols = [symbol for symbol in symbols if symbol.is_definition]
    if symbols:
        specs.refresh_results()
    visited_keys = set()
    for symbol in sorted(symbols, key=lambda symbol: symbol.span):
        requirement = symbol.requirements[0]
        if requirement.is_deliverable and requirement.key not in visited_keys:
            visited_keys.add(requirement.key)
            yield symbol, specs.tracker.get_status(requirement)


def find_last_line(index: SpecIndex, requirement: Requirement) -> int:
    """Return the last line of `requirement`, including its descendants in the same file."""
    return max(
        member.definition.last_line
        for member in index.catalog.get_subtree(requirement)
        if member.spec.path == requirement.spec.path
    )
