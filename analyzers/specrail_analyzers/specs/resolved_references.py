"""Resolves one file's scanned references against the catalog, and reports their diagnostics."""

import re
from collections.abc import Container, Hashable, Iterator
from typing import NamedTuple

from specrail_analyzers.diagnostics import Diagnostic, RelatedLocation, Span
from specrail_analyzers.formatting import format_choices
from specrail_analyzers.languages.bindings import SourceTest
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.bmad_paths import is_in_output_directory
from specrail_analyzers.specs.catalog import Catalog
from specrail_analyzers.specs.dialects.document import DefinitionPriority
from specrail_analyzers.specs.ids import format_id, get_id_prefix, split_id
from specrail_analyzers.specs.links import LinkResolver, LinkTarget, is_checked_link
from specrail_analyzers.specs.model import Requirement
from specrail_analyzers.specs.path_classifier import is_archive_path
from specrail_analyzers.specs.prefilter import NAME_WORD
from specrail_analyzers.specs.references import (
    Citation,
    Link,
    ScannedReferences,
    SyntaxContext,
    TestName,
)
from specrail_analyzers.specs.resolver import CitationResolver, Resolution
lazy from specrail_analyzers.specs.duplicates import report_duplicates

# A number that is only zero padding, as in a truncated ID, or the number of a pull request.
_IMPLAUSIBLE_ID = compile_lazily(r".*-[A-Z]{0,2}00?|PR-[1-9]\d*[a-z]?")
# Any document may number its own notes in this way, as in G-1.
_NOTE_LABEL = compile_lazily(r"([A-Z]-)\d")
_NESTED_ID = compile_lazily(r"(.*-.*)\.(\d+)")


class ResolvedReference(NamedTuple):
    """A reference that resolves to exactly one requirement."""

    key: str
    span: Span
    context: SyntaxContext
    tests: tuple[SourceTest, ...]
    source: Citation | Link | TestName

    @property
    def is_implied(self) -> bool:
        """Whether it is inside a range, and so has no text of its own."""
        return isinstance(self.source, Citation) and self.source.form == "implied"


class ResolvedReferences:
    # A large project has tens of thousands of instances.
    __slots__ = (
        "_catalog",
        "_link_resolver",
        "by_key",
        "checked_links",
        "dependency_keys",
        "path",
        "scanned",
        "unresolved",
    )

    def __init__(
        self,
        path: str,
        scanned: ScannedReferences,
        catalog: Catalog,
        link_resolver: LinkResolver,
        resolver: CitationResolver,
    ) -> None:
        self.path = path
        self.scanned = scanned
        self.by_key: dict[str, list[ResolvedReference]] = {}
        self.unresolved: list[tuple[Citation, Resolution]] = []
        # The links that can be broken or can name a requirement.
        self.checked_links: list[tuple[Link, LinkTarget]] = []
        self._catalog = catalog
        self._link_resolver = link_resolver
        dependency_keys: set[Hashable] = set()
        definitions = catalog.get_definitions(path)
        # An overridden definition cites the one in effect, unless it is a duplicate.
        if citing := {id(r) for r in catalog.get_overridden(path) if not _is_duplicate(r)}:
            definitions = [r for r in definitions if id(r) not in citing]
        definition_spans = {r.definition.span for r in definitions}
        for citation in scanned.citations:
            if citation.span not in definition_spans:
                self._resolve(citation, citation, resolver, dependency_keys)
        for name in scanned.test_names:
            dependency_keys.update(("number", digits) for digits in re.findall(r"\d+", name.name))
            for match in self._iter_name_citations(name):
                self._resolve(match, name, resolver, dependency_keys)
        for link in filter(is_checked_link, scanned.links):
            if destination := link_resolver.resolve(path, link, dependency_keys):
                self.checked_links.append((link, destination))
                if destination.requirement_key:
                    requirement = catalog[destination.requirement_key]
                    dependency_keys.add(("id", requirement.id, requirement.spec.scope))
                    self._add_reference(destination.requirement_key, link.span, link.context, link)
        # The catalog entries and paths on which these results depend.
        self.dependency_keys = tuple(dependency_keys)

    @property
    def links(self) -> list[tuple[Link, LinkTarget]]:
        return self.resolve_links(None)

    def resolve_links(self, lines: Container[int] | None) -> list[tuple[Link, LinkTarget]]:
        """Return the links on `lines`, or on any line, including those only for navigation."""
        checked_targets = dict(self.checked_links)
        return [
            (link, target)
            for link in self.scanned.links
            if lines is None or link.span.line in lines
            if (
                target := checked_targets.get(link)
                if is_checked_link(link)
                else self._link_resolver.resolve(self.path, link, set())
            )
        ]

    def iter_unknown(self) -> Iterator[tuple[Citation, Resolution]]:
        """Yield each citation, other than a tag, that is certain and names no requirement."""
        for citation, resolution in self.unresolved:
            if resolution.status == "unknown" and citation.is_certain and not citation.tag:
                yield citation, resolution

    def get_unknown_ids(self) -> list[str]:
        return [citation.id for citation, _ in self.iter_unknown()]

    def has_errors(self) -> bool:
        """Return whether the file has an unknown ID or a broken link, before any exemption."""
        return any(self.iter_unknown()) or any(t.error_message for _, t in self.checked_links)

    def get_missing_paths(self) -> set[str]:
        return {target.path for _, target in self.checked_links if target.is_missing}

    def iter_diagnostics(
        self,
        unchecked_prefixes: Container[str],
        untracked_paths: Container[str],
        exempt_spans: Container[Span],
    ) -> Iterator[Diagnostic]:
        """Omit the unknown IDs with `unchecked_prefixes`, the links to `untracked_paths`, and the
        errors at `exempt_spans`.
        """
        if line := self.scanned.undecodable_line:
            message = "This spec is not UTF-8, so some of it may be misread. Save it as UTF-8."
            yield Diagnostic(self.path, Span(line, 1, 1), "unreadable-file", message, self.path)
        for span, error in self.scanned.syntax_errors:
            message = f"Part of this spec was not read. {error}"
            yield Diagnostic(self.path, span, "unreadable-file", message, self.path)
        if duplicates := list(filter(_is_duplicate, self._catalog.get_overridden(self.path))):
            yield from report_duplicates(duplicates, self._catalog)
        if is_archive_path(self.path):
            return
        for citation, resolution in self.unresolved:
            if citation.is_certain:
                if resolution.status != "unknown":
                    yield self._report_ambiguous(citation, resolution)
                elif citation.tag or not (
                    citation.span in exempt_spans
                    or get_id_prefix(citation.id) in unchecked_prefixes
                ):
                    yield self._report_unknown(citation, resolution)
        for link, destination in self.checked_links:
            if destination.error_message and not (
                destination.path in untracked_paths or link.span in exempt_spans
            ):
                diagnostic = Diagnostic(
                    self.path, link.span, "broken-link", destination.error_message, link.target
                )
                is_warning = destination.is_root_relative
                yield diagnostic._replace(severity="warning") if is_warning else diagnostic
        yield from self._report_revisions()
        # A spec may mention the requirements that it retired.
        if not self.scanned.is_spec:
            yield from self._report_retired()

    def _resolve(
        self,
        citation: Citation,
        source: Citation | TestName,
        resolver: CitationResolver,
        dependency_keys: set[Hashable],
    ) -> None:
        """Resolve `citation`, record the result, and add its inputs to `dependency_keys`."""
        resolution = resolver.resolve(citation)
        dependency_keys.update(resolution.get_dependency_keys(citation))
        if resolution.status == "unknown" and (
            self._is_implausible(citation.id)
            or self._is_list_item(citation, resolver, dependency_keys)
        ):
            return
        if resolution.status == "found":
            requirement = resolution.requirements[0]
            self._add_reference(requirement.key, citation.span, citation.context, source)
            if citation.tag and _is_other_revision(citation.tag.revision, requirement):
                # Its diagnostic has the location of the definition.
                dependency_keys.add(("text", requirement.spec.path))
        elif resolution.status != "foreign":
            self.unresolved.append((citation, resolution))

    def _is_implausible(self, identifier: str) -> bool:
        """Return whether the undefined `identifier` is unlikely to mean a requirement."""
        if label := _NOTE_LABEL.fullmatch(identifier):
            return not self._catalog.find_by_id(f"{label[1]}1")
        prefix, tag, _ = split_id(identifier)
        if tag and is_in_output_directory(self.path):
            # BMAD's reports number their own series, such as FR-G1 for the gaps that they find.
            first_ids = (f"{prefix}{tag}{number}" for number in ("1", "01", "001"))
            return not any(map(self._catalog.find_by_id, first_ids))
        return bool(_IMPLAUSIBLE_ID.fullmatch(identifier))

    def _is_list_item(
        self, citation: Citation, resolver: CitationResolver, dependency_keys: set[Hashable]
    ) -> bool:
        """Return whether `citation`, such as FR-016.3, names a numbered item in FR-016's text."""
        if not (parts := _NESTED_ID.fullmatch(citation.id)):
            return False
        parents = resolver.resolve(citation._replace(id=parts[1])).requirements
        dependency_keys.update(("text", parent.spec.path) for parent in parents)
        item_marker = re.compile(rf"(?:^[ \t]*|\(){parts[2]}[.)]\s", re.MULTILINE)
        return any(item_marker.search(parent.definition.text) for parent in parents)

    def _iter_name_citations(self, test: TestName) -> Iterator[Citation]:
        name, (line, column, _) = test.name, test.span
        words = list(NAME_WORD.finditer(name))[:40]
        consumed_offset = 0
        for first in words:
            if first.start() < consumed_offset:
                continue
            for last in reversed(words):
                end = last.end()
                is_candidate = last[0].isdigit() and end > first.end()
                if is_candidate and (
                    match := self._catalog.match_function_name(name[first.start() : end])
                ):
                    span = Span(line, column + first.start(), column + end)
                    yield Citation(match, span, "loose", span, "test")
                    consumed_offset = end
                    break

    def _add_reference(
        self, key: str, span: Span, context: SyntaxContext, source: Citation | Link | TestName
    ) -> None:
        tests = tuple(map(self.scanned.tests.__getitem__, source.test_indexes))
        self.by_key.setdefault(key, []).append(ResolvedReference(key, span, context, tests, source))

    def _report_unknown(self, citation: Citation, resolution: Resolution) -> Diagnostic:
        scope_text = f" in {format_choices(sorted(resolution.scopes))}" if resolution.scopes else ""
        similar_ids = [r.id for r in self._catalog.find_similar(citation.id, resolution.scopes)]
        message = f"{format_id(citation.id)} is not defined{scope_text}."
        message += f" Did you mean {format_choices(similar_ids)}?" if similar_ids else ""
        return Diagnostic(self.path, citation.span, "unknown-requirement", message, citation.id)

    def _report_ambiguous(self, citation: Citation, resolution: Resolution) -> Diagnostic:
        scopes = format_choices(resolution.requirements, get_text=lambda r: r.spec.scope or "")
        message = (
            f"{format_id(citation.id)} could be that of {scopes}. "
            "It counts as evidence only once a feature is named beside it."
        )
        return Diagnostic(self.path, citation.span, "ambiguous-requirement", message, citation.id)

    def _report_revisions(self) -> Iterator[Diagnostic]:
        for key, references in self.by_key.items():
            requirement = self._catalog[key]
            if (revision := requirement.definition.revision) is None:
                continue
            for reference in references:
                tag = reference.source.tag if isinstance(reference.source, Citation) else None
                if tag and _is_other_revision(tag.revision, requirement):
                    message = (
                        f"This cites revision {tag.revision} of {requirement.label}, which is at "
                        f"revision {revision}. Review the requirement, then update the citation."
                    )
                    related = (RelatedLocation(*requirement.location, "The current revision"),)
                    code = "stale-evidence"
                    yield Diagnostic(
                        self.path, reference.span, code, message, requirement.id, related
                    )

    def _report_retired(self) -> Iterator[Diagnostic]:
        for key, references in self.by_key.items():
            if (requirement := self._catalog[key]).is_retired:
                message = f"{requirement.label} is retired."
                for reference in references:
                    if reference.context != "string" and not reference.is_implied:
                        code = "retired-requirement"
                        yield Diagnostic(self.path, reference.span, code, message, requirement.id)


def _is_duplicate(overridden: Requirement) -> bool:
    return overridden.definition.priority == DefinitionPriority.DEFINED


def _is_other_revision(revision: object, requirement: Requirement) -> bool:
    current_revision = requirement.definition.revision
    return current_revision is not None and revision not in (None, current_revision)
