"""Resolves a citation to a requirement, using the feature scopes around it."""

from collections.abc import Hashable, Sequence, Set
from functools import cached_property
from typing import Literal, NamedTuple

from specrail_analyzers.config.settings import SpecsConfig
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.candidates import Candidates
from specrail_analyzers.specs.catalog import Catalog
from specrail_analyzers.specs.features import MISSING_FEATURE
from specrail_analyzers.specs.ids import (
    LOCALLY_NUMBERED_PREFIXES,
    get_id_prefix,
    get_namespace_prefix,
    matches_any,
    split_id,
)
from specrail_analyzers.specs.model import Requirement
from specrail_analyzers.specs.references import Citation, ScannedReferences, TagDetails
from specrail_analyzers.specs.scope_context import FEATURE_LABEL
lazy from specrail_analyzers.specs.feature_mapping import find_mapped_scope

_WITH_FEATURE_NUMBER = compile_lazily(r"(.*-)(\d+)-(\d+[a-z]?)")
_CLAUSE = compile_lazily(r"(.*\d)[a-z]")


class Resolution(NamedTuple):
    # "foreign" is not checked: it is another repository's ID, or not an ID at all.
    status: Literal["found", "ambiguous", "unknown", "foreign"]
    requirements: Sequence[Requirement] = ()
    # The features in which an unknown ID was looked up.
    scopes: Set[str] = frozenset()
    # Set if only these features were searched for a defined ID, so that no other affects it.
    searched_scopes: tuple[str, ...] = ()

    def get_dependency_keys(self, citation: Citation) -> list[Hashable]:
        """Return the catalog keys on which this result depends, as `CatalogChange` has them."""
        identifier = citation.id
        if self.searched_scopes and not identifier[-1].islower():
            return [("id", identifier, scope) for scope in self.searched_scopes]
        is_exact = self.requirements and self.requirements[0].id == identifier
        if not is_exact and (not self.requirements or _WITH_FEATURE_NUMBER.fullmatch(identifier)):
            return [("prefix", get_id_prefix(identifier))]
        # The resolution of FR-005a also depends on each FR-005.
        clause = _CLAUSE.fullmatch(identifier)
        return [("id", identifier), ("id", clause[1])] if clause else [("id", identifier)]


_FOREIGN = Resolution("foreign")


class CitationResolver:
    """Resolves the citations of one file, or of a message, whose `path` is "".

    Immutable text has a `written_at` timestamp, and its IDs resolve as they did at that time.
    """

    def __init__(
        self,
        catalog: Catalog,
        config: SpecsConfig,
        path: str,
        scanned: ScannedReferences,
        written_at: float | None = None,
    ) -> None:
        self._written_at = written_at
        self._catalog = catalog
        self._features = features = catalog.features
        self._config = config
        self._enclosing_scope = features.find_enclosing_scope(path)
        self._path = path
        self._scanned = scanned
        self._scopes_by_names: dict[tuple[str, ...], set[str]] = {}
        # The features that have been searched for the current citation.
        self._searched_scopes: tuple[str, ...] = ()

    def resolve(self, citation: Citation) -> Resolution:
        identifier = citation.id
        if citation.tag:
            return self._resolve_tag(identifier, citation.tag)
        self._searched_scopes = ()
        prefix = get_id_prefix(identifier)
        candidates = self._find_candidates(identifier)
        is_global = len(candidates) == 1 and candidates[0].spec.scope is None
        if is_global and self._filter_by_application(candidates, prefix):
            return Resolution("found", candidates)
        if prefix not in self._features.prefixes:
            local_candidates = candidates.select_scopes([self._enclosing_scope])
            return Resolution("found", local_candidates) if local_candidates else _FOREIGN
        if not candidates and (parts := _WITH_FEATURE_NUMBER.fullmatch(identifier)):
            feature_names = (f"#{int(parts[2])}",)
            qualified = self.resolve(
                citation._replace(id=parts[1] + parts[3], adjacent_names=feature_names)
            )
            is_found = qualified.status == "found"
            return Resolution("found", qualified.requirements) if is_found else _FOREIGN
        if clause := _CLAUSE.fullmatch(identifier):
            resolution = self._choose_with_parents(citation, candidates, clause[1])
        else:
            resolution = self._choose(citation, candidates)
        is_foreign = resolution.status == "unknown" and (
            identifier in self._features.spec_ids
            or is_external(identifier, self._config)
            or self._catalog.is_tracker_key(identifier)
            # A version, such as API-5.0.
            or identifier.endswith(".0")
            or self._is_imprecise_id(identifier, resolution.scopes)
        )
        return _FOREIGN if is_foreign else resolution

    def _resolve_tag(self, identifier: str, tag: TagDetails) -> Resolution:
        if get_namespace_prefix(tag.notation, tag.namespace) not in self._features.prefixes:
            return _FOREIGN
        candidates = Candidates(
            r for r in self._find_candidates(identifier) if r.definition.namespace == tag.namespace
        )
        resolution = self._resolve_globally(candidates, get_id_prefix(identifier))
        is_checked = tag.is_certain and not is_external(identifier, self._config)
        return resolution if resolution.requirements or is_checked else _FOREIGN

    def _is_imprecise_id(self, identifier: str, scopes: Set[str]) -> bool:
        """Return whether the undefined `identifier` approximates a defined one.

        FR-002 may mean the group FR-002a and FR-002b, or FR-002.1 and FR-002.2. A bare SC-5 may
        mean SC-005, or an item of another list.
        """
        suffixes = ("a", ".1", "-1", "-01")
        clauses = [self._catalog.find_by_id(identifier + suffix) for suffix in suffixes]
        if scopes:
            return any(not candidates.scopes.isdisjoint(scopes) for candidates in clauses)
        prefix, _, number = split_id(identifier)
        is_padded = prefix in LOCALLY_NUMBERED_PREFIXES and bool(
            self._catalog.find_by_id(prefix + number.zfill(3))
        )
        return is_padded or any(clauses)

    def _find_candidates(self, identifier: str) -> Candidates:
        current = self._catalog.find_by_id(identifier)
        if self._written_at is None:
            return current
        previous = self._catalog.find_by_previous_id(identifier)
        if not previous:
            return current
        by_scope = {requirement.spec.scope: requirement for requirement in current}
        for requirement, until in sorted(previous, key=lambda entry: entry[1], reverse=True):
            if self._written_at <= until or requirement.spec.scope not in by_scope:
                by_scope[requirement.spec.scope] = requirement
        return Candidates(by_scope.values())

    def _choose_with_parents(
        self, citation: Citation, candidates: Candidates, parent_id: str
    ) -> Resolution:
        """Resolve an ID such as FR-005a, which may also mean a clause of an FR-005."""
        parents = self._find_candidates(parent_id)
        resolution = self._choose(citation, candidates.add_fallbacks(parents))
        if resolution.status == "ambiguous" and candidates:
            # Where the context does not decide, the ID as it is written takes precedence.
            exact_resolution = self._choose(citation, candidates)
            return exact_resolution if exact_resolution.status == "found" else resolution
        return resolution

    def _choose(self, citation: Citation, candidates: Candidates) -> Resolution:
        """Narrow `candidates` by the adjacent name, the feature's directory, and the line."""
        prefix, features = get_id_prefix(citation.id), self._features
        if adjacent_scopes := self._resolve_names(citation.adjacent_names):
            resolution = self._resolve_in_scopes(adjacent_scopes, candidates)
            return resolution or self._resolve_missing(adjacent_scopes, prefix, candidates)
        enclosing_scopes = {self._enclosing_scope} if self._enclosing_scope else set()
        if resolution := self._resolve_in_scopes(enclosing_scopes, candidates):
            return resolution
        if line_scopes := self._resolve_names(citation.line_names):
            if resolution := self._resolve_in_scopes(line_scopes, candidates):
                return resolution
            resolution = self._resolve_missing(line_scopes | enclosing_scopes, prefix, candidates)
            if resolution.status == "unknown" and self._path and not enclosing_scopes:
                # The line may only mention that feature, and cite the ID of another one.
                uncertain = self._resolve_uncertain(candidates, prefix)
                return uncertain if uncertain.status == "ambiguous" else resolution
            return resolution
        if not self._path:
            # A message has one subject, so a feature that it names scopes all of its lines.
            resolution = self._resolve_in_scopes(self._file_scopes, candidates)
            return resolution or self._resolve_globally(candidates, prefix)
        if not self._enclosing_scope:
            return self._choose_by_context(citation, candidates)
        if resolution := self._resolve_in_scopes(self._file_scopes, candidates):
            # In a feature's directory a bare ID means that feature, so this match is uncertain.
            is_guess = features.has_local_prefix(self._enclosing_scope, prefix)
            return resolution._replace(status="ambiguous") if is_guess else resolution
        return self._resolve_missing(enclosing_scopes, prefix, candidates)

    def _choose_by_context(self, citation: Citation, candidates: Candidates) -> Resolution:
        """Narrow `candidates` by the text around the line, the config, and the file's header."""
        prefix = get_id_prefix(citation.id)
        for names in self._scanned.enclosing_names.get(citation.span.line, ()):
            scopes = self._resolve_names(names)
            if resolution := self._resolve_in_scopes(scopes, candidates):
                return resolution
            if self._filter_numbering_scopes(scopes, prefix):
                return self._resolve_uncertain(candidates, prefix)
            if FEATURE_LABEL in names and self._header_scopes and not self._mapped_scope:
                # The label names a renamed or deleted feature, so the file's others do not apply.
                return self._resolve_uncertain(candidates, prefix)
        file_scopes = self._filter_numbering_scopes(self._file_scopes, prefix)
        header_scopes = self._header_scopes if file_scopes <= self._header_scopes else set()
        if self._mapped_scope == MISSING_FEATURE:
            return self._resolve_uncertain(candidates, prefix)
        if self._mapped_scope:
            resolution = self._resolve_in_scopes({self._mapped_scope}, candidates)
            if resolution and self._filter_numbering_scopes(header_scopes, prefix) - {
                self._mapped_scope
            }:
                # The header and the config disagree.
                return self._resolve_uncertain(candidates, prefix)
            if resolution or not header_scopes:
                return resolution or self._resolve_missing({self._mapped_scope}, prefix, candidates)
        if header_scopes:
            resolution = self._resolve_in_scopes(header_scopes, candidates)
            return resolution or self._resolve_missing(header_scopes, prefix, candidates)
        resolution = self._resolve_globally(candidates, prefix)
        preferred = self._filter_by_application(candidates, prefix).preferred
        if file_scopes and preferred.scopes.isdisjoint(file_scopes):
            # One feature may have the ID only because its numbering goes further.
            return self._resolve_uncertain(candidates, prefix)
        return resolution

    def _resolve_names(self, names: tuple[str, ...]) -> set[str]:
        # All citations on a line share its names, and a generated line can have thousands of both.
        if names not in self._scopes_by_names:
            self._scopes_by_names[names] = self._features.resolve_names(names, self._path)
        return self._scopes_by_names[names]

    @cached_property
    def _file_scopes(self) -> set[str]:
        return self._resolve_names(self._scanned.feature_names)

    @cached_property
    def _header_scopes(self) -> set[str]:
        return self._resolve_names(self._scanned.header_names)

    @cached_property
    def _mapped_scope(self) -> str | None:
        mapping = self._config.features
        return find_mapped_scope(mapping, self._features, self._path) if mapping else None

    def _filter_numbering_scopes(self, scopes: Set[str], prefix: str) -> set[str]:
        """Return those of `scopes` that number, or may number, their own IDs with `prefix`."""
        return {
            scope
            for scope in scopes
            if self._features.has_local_prefix(scope, prefix)
            or (scope == MISSING_FEATURE and prefix in LOCALLY_NUMBERED_PREFIXES)
        }

    def _filter_by_application(self, candidates: Candidates, prefix: str) -> Candidates:
        """Return the `candidates` that a bare ID can mean in the application of this file."""
        application = self._features.find_application(self._path, prefix)
        if application is None:
            return candidates
        local_candidates = candidates.select_application(application)
        if local_candidates or self._features.get_numbering_scopes(application, prefix):
            return local_candidates
        # Applications that repeat no ID share one numbering.
        return candidates.select_scopes([None])

    def _resolve_uncertain(self, candidates: Candidates, prefix: str) -> Resolution:
        """Resolve an ID whose context suggests another feature, so that it credits no feature."""
        resolution = self._resolve_globally(candidates, prefix)
        is_scoped = any(requirement.spec.scope for requirement in resolution.requirements)
        return resolution._replace(status="ambiguous") if is_scoped else resolution

    def _resolve_in_scopes(self, scopes: Set[str], candidates: Candidates) -> Resolution | None:
        self._searched_scopes += tuple(scopes)
        if not (matches := scopes and candidates.select_scopes(scopes)):
            return None
        is_ambiguous = len(matches) > 1 or MISSING_FEATURE in scopes
        return Resolution(
            "ambiguous" if is_ambiguous else "found", matches, searched_scopes=self._searched_scopes
        )

    def _resolve_missing(self, scopes: Set[str], prefix: str, candidates: Candidates) -> Resolution:
        """Resolve an ID that none of the named `scopes` defines."""
        if MISSING_FEATURE in scopes:
            return _FOREIGN
        numbering_scopes = {s for s in scopes if self._features.has_local_prefix(s, prefix)}
        # An epics file with its own numbering, and its stories, still cite the PRD's other IDs.
        if numbering_scopes and "bmad" not in candidates.dialects:
            return Resolution("unknown", scopes=numbering_scopes)
        resolution = self._resolve_globally(candidates, prefix)
        # A feature may number its own notes with the prefix of another feature's requirements.
        is_scoped = any(
            r.spec.scope and r.spec.dialect != "openspec" for r in resolution.requirements
        )
        return _FOREIGN if is_scoped else resolution

    def _resolve_globally(self, candidates: Candidates, prefix: str) -> Resolution:
        if candidates := self._filter_by_application(candidates, prefix).preferred:
            return Resolution("ambiguous" if len(candidates) > 1 else "found", candidates)
        application = self._features.find_application(self._path, prefix)
        if application is None:
            return Resolution("unknown")
        return Resolution(
            "unknown", scopes=self._features.get_numbering_scopes(application, prefix)
        )


def is_external(identifier: str, config: SpecsConfig) -> bool:
    return matches_any(identifier, config.external + config.ignore)
