"""Indexes the requirements of a file source and all references to them, incrementally by file."""

import math
from collections.abc import Hashable, Iterable, Iterator, Set
from typing import NamedTuple

from specrail_analyzers.buffers import Buffer
from specrail_analyzers.config.settings import SpecsConfig
from specrail_analyzers.dependency_index import DependencyIndex
from specrail_analyzers.languages.file_types import is_markdown
from specrail_analyzers.languages.pytest_collection import PytestCollection
from specrail_analyzers.serialization import LazyDict
from specrail_analyzers.specs.catalog import Catalog
from specrail_analyzers.specs.dialects.document import Document
from specrail_analyzers.specs.dialects.notation_registry import NotationSet
from specrail_analyzers.specs.gsd_milestones import GsdMilestones
from specrail_analyzers.specs.ids import matches_any
from specrail_analyzers.specs.links import LinkResolver
from specrail_analyzers.specs.notation_index import NotationIndex
from specrail_analyzers.specs.openspec_changes import OpenSpecChanges
from specrail_analyzers.specs.path_classifier import get_path_classifier, is_fixture_path
from specrail_analyzers.specs.prefilter import (
    SPEC_PATH_MENTION,
    TRACKER_MENTION_PREFIX,
    scan_mentions,
)
from specrail_analyzers.specs.references import ScannedReferences, scan_references
from specrail_analyzers.specs.resolved_references import ResolvedReference, ResolvedReferences
from specrail_analyzers.specs.resolver import CitationResolver, is_external
from specrail_analyzers.workspace.discovery import get_file_name, iter_ancestor_paths
from specrail_analyzers.workspace.file_source import FileSource, ReadFailure, Scanner
lazy from specrail_analyzers.specs.buffer_references import scan_markdown_buffer
lazy from specrail_analyzers.specs.tags import add_tags

# The dependency key of results that any new ID could change.
ANY_ID = "any id"


class IndexChange(NamedTuple):
    # The files whose references were resolved again.
    paths: set[str]
    # The requirements that those files reference or referenced, and the relatives of changed ones.
    keys: set[str]
    # For references outside this file source: the invalidated keys, and whether all are invalid.
    dependency_keys: set[Hashable]
    specs_changed: bool
    # Those of `keys` whose definition, parent or children changed.
    definition_keys: set[str]


class SpecIndex:
    def __init__(self, file_source: FileSource, config: SpecsConfig) -> None:
        self.config = config
        self.path_classifier = get_path_classifier(config.paths)
        self.catalog = Catalog()
        self.openspec_changes = OpenSpecChanges()
        self._gsd_milestones = GsdMilestones()
        self.references_by_path = LazyDict[str, ResolvedReferences]()
        self.read_failures: dict[str, ReadFailure] = {}
        self.mention_index = DependencyIndex[str]()
        self._file_source = file_source
        self.link_resolver = LinkResolver(file_source, self.catalog, self.path_classifier)
        self._pytest_collection = PytestCollection(file_source)
        self._known_paths: set[str] = set()
        self._dependency_index = DependencyIndex[str]()
        self._referenced_keys = DependencyIndex[str]()
        self._relevant_mentions: set[str] = set()
        self._notation_index = NotationIndex(file_source, self.mention_index)
        self._claimed_paths: set[str] = set()
        classifier, pattern = self.path_classifier, config.pattern
        variant = (config.paths, pattern)
        self._mention_scanner = Scanner(
            "mentions",
            lambda path, source: scan_mentions(path, source, classifier, pattern),
            variant,
        )
        self._reference_scanner = self._make_reference_scanner()

    @property
    def notations(self) -> NotationSet:
        return self._notation_index.notations

    @property
    def reference_scanner(self) -> Scanner[ScannedReferences]:
        return self._reference_scanner

    def is_spec(self, path: str) -> bool:
        """Return whether `path` is a spec by its location, or by a dedicated tool's format."""
        if path in self._claimed_paths and path in self.references_by_path:
            return self.references_by_path[path].scanned.is_spec
        return self.path_classifier.is_spec(path)

    def is_product(self, path: str) -> bool:
        """Return whether `path` is neither documentation nor a spec in any format."""
        return self.path_classifier.is_product(path) and not self.is_spec(path)

    def update(self, changed: Set[str]) -> IndexChange:
        existing_paths = changed & self._file_source.paths
        dependency_keys = self._apply_path_changes(changed)
        spec_paths = {path for path in changed if self.path_classifier.has_definitions(path)}
        other_paths = {path for path in existing_paths - spec_paths if not is_fixture_path(path)}
        mentions = self._file_source.scan(
            self._mention_scanner, other_paths | (spec_paths & existing_paths)
        )
        for path in changed:
            self.read_failures.pop(path, None)
            if isinstance(file_mentions := mentions.get(path, ()), ReadFailure):
                self.read_failures[path], file_mentions = file_mentions, ()
            self.mention_index.set_dependencies(path, file_mentions)
        if notations_changed := self._notation_index.update(changed):
            # Any file may now have different items or tags.
            self._reference_scanner = self._make_reference_scanner()
            existing_paths = set(self._file_source.paths)
            changed = existing_paths | changed
            spec_paths = set(filter(self.path_classifier.has_definitions, changed))
            other_paths = {p for p in existing_paths - spec_paths if not is_fixture_path(p)}
        unclaimed_paths = self._claimed_paths & changed
        claimed_paths = self._notation_index.find_claimed_paths(
            other_paths | (spec_paths & existing_paths)
        )
        self._claimed_paths = (self._claimed_paths - unclaimed_paths) | claimed_paths
        spec_paths |= unclaimed_paths | claimed_paths
        scan_results = self._file_source.scan(self._reference_scanner, spec_paths & existing_paths)
        documents = {
            p: self._exclude_ignored_ids(f.document)
            for p, f in scan_results.items()
            if isinstance(f, ScannedReferences)
        }
        documents = dict.fromkeys(spec_paths) | documents
        related_documents = self.openspec_changes.update(documents)
        related_documents |= self._gsd_milestones.update(documents)
        dependency_keys |= {("text", path) for path in related_documents}
        change = self.catalog.update(documents | related_documents)
        dependency_keys |= change.dependency_keys | ({ANY_ID} if change.dependency_keys else set())
        dependency_keys |= self.link_resolver.find_changed_anchors(changed | change.paths)
        stale_paths = (
            changed | change.paths | self._dependency_index.get_dependents(dependency_keys)
        )
        stems = self.catalog.features.stems
        relevant_mentions = stems | {SPEC_PATH_MENTION}
        tracker_stems = {
            stem
            for stem in stems
            if self.mention_index.has_dependents(TRACKER_MENTION_PREFIX + stem)
        }
        stale_paths |= self.mention_index.get_dependents(
            (relevant_mentions ^ self._relevant_mentions)
            | (tracker_stems ^ self.catalog.tracker_stems)
        )
        stale_paths |= self.references_by_path.keys() if change.specs_changed else set()
        self._relevant_mentions, self.catalog.tracker_stems = relevant_mentions, tracker_stems
        keys = self._refresh_references(stale_paths) | change.keys
        specs_changed = change.specs_changed or notations_changed
        return IndexChange(set(stale_paths), keys, dependency_keys, specs_changed, change.keys)

    def iter_references(self, key: str) -> Iterator[tuple[str, ResolvedReference]]:
        for path in sorted(self._referenced_keys.get_dependents([key])):
            for reference in self.references_by_path[path].by_key[key]:
                yield path, reference

    def is_external(self, identifier: str) -> bool:
        return is_external(identifier, self.config)

    def scan_files(
        self, file_source: FileSource, paths: Iterable[str]
    ) -> dict[str, ScannedReferences]:
        """Scan those of `paths` that may reference this index's requirements."""
        mentions = file_source.scan(self._mention_scanner, paths)
        tagged_paths = self._notation_index.find_relevant_paths(file_source, mentions)
        relevant_paths = [
            path
            for path, scan_result in mentions.items()
            if not isinstance(scan_result, ReadFailure)
            and (
                not self._relevant_mentions.isdisjoint(scan_result)
                or self.path_classifier.has_definitions(path)
                or path in tagged_paths
            )
        ]
        scan_results = file_source.scan(self._reference_scanner, relevant_paths)
        if file_source is self._file_source:
            self.read_failures |= {
                p: f for p, f in scan_results.items() if isinstance(f, ReadFailure)
            }
        return {
            path: scan_result
            for path, scan_result in scan_results.items()
            if isinstance(scan_result, ScannedReferences)
        }

    def resolve_references(
        self, path: str, scanned_references: ScannedReferences, *, written_at: float | None = None
    ) -> ResolvedReferences:
        resolver = CitationResolver(self.catalog, self.config, path, scanned_references, written_at)
        if indexes := self._pytest_collection.find_uncollected_tests(
            path, scanned_references.tests
        ):
            scanned_references = _unbind_tests(scanned_references, indexes)
        return ResolvedReferences(
            path, scanned_references, self.catalog, self.link_resolver, resolver
        )

    def resolve_committed_references(
        self, path: str, scanned: ScannedReferences
    ) -> ResolvedReferences:
        """Resolve a committed version of `path`, which has the old ID of an uncommitted rename."""
        # Most files are unchanged since their commit, and are already resolved.
        current = self.references_by_path.get(path)
        if current and current.scanned == scanned:
            identifiers = {citation.id for citation in scanned.citations}
            if not any(map(self.catalog.find_by_previous_id, identifiers)):
                return current
        return self.resolve_references(path, scanned, written_at=math.inf)

    def scan_file(self, path: str) -> ScannedReferences:
        """Return the scanned references of `path`, even if the prefilter would skip it.

        The result has all of the file's tests, including those that nothing binds.
        """
        scanner = self._make_reference_scanner(includes_all_tests=True)
        scan_result = self._file_source.scan(scanner, [path]).get(path)
        return scan_result if isinstance(scan_result, ScannedReferences) else ScannedReferences()

    def _make_reference_scanner(
        self, *, includes_all_tests: bool = False
    ) -> Scanner[ScannedReferences]:
        classifier, pattern, notations = self.path_classifier, self.config.pattern, self.notations

        def scan(path: str, source: bytes) -> ScannedReferences:
            if isinstance(source, Buffer) and is_markdown(path):
                scanned = scan_markdown_buffer(path, source, classifier, pattern)
            else:
                # A tag can bind any test of its file.
                scanned = scan_references(
                    path,
                    source,
                    classifier,
                    pattern,
                    includes_all_tests=includes_all_tests or bool(notations),
                )
            return add_tags(path, source, scanned, notations) if notations else scanned

        name = "all-references" if includes_all_tests else "references"
        return Scanner(name, scan, (self.config.paths, pattern, notations.variant))

    def _exclude_ignored_ids(self, document: Document | None) -> Document | None:
        if not document or not self.config.ignore:
            return document
        definitions = (d for d in document.definitions if not matches_any(d.id, self.config.ignore))
        return document._replace(definitions=tuple(definitions))

    def _apply_path_changes(self, changed: Set[str]) -> set[Hashable]:
        """Return the dependency keys that `changed` invalidates.

        A link depends on the existence of a "path", and a keyword on the file's "text".
        """
        dependency_keys: set[Hashable] = {
            (
                "text" if path in self._known_paths and path in self._file_source.paths else "path",
                path,
            )
            for path in changed
        }
        added_or_removed = {
            p for p in changed if (p in self._known_paths) != (p in self._file_source.paths)
        }
        if added_or_removed and self._known_paths:
            dependency_keys |= {
                ("path", directory)
                for path in added_or_removed
                for directory in iter_ancestor_paths(path)
            }
            dependency_keys |= {("name", get_file_name(path)) for path in added_or_removed}
            self.link_resolver.invalidate_listing()
        self._pytest_collection.invalidate(changed, listing_changed=bool(added_or_removed))
        self._known_paths ^= added_or_removed
        return dependency_keys

    def _refresh_references(self, stale_paths: Set[str]) -> set[str]:
        existing_paths = stale_paths & self._file_source.paths
        scannable_paths = [
            path
            for path in existing_paths
            if not is_fixture_path(path) or self.path_classifier.is_spec(path)
        ]
        scan_results = self.scan_files(self._file_source, scannable_paths)
        keys: set[str] = set()
        for path in (stale_paths & self.references_by_path.keys()) | scan_results.keys():
            previous = self.references_by_path.pop(path, None)
            resolved_references = (
                self.resolve_references(path, scan_results[path]) if path in scan_results else None
            )
            if resolved_references:
                self.references_by_path[path] = resolved_references
            dependency_keys: tuple[Hashable, ...] = ()
            if resolved_references:
                dependency_keys = resolved_references.dependency_keys
                dependency_keys += self._pytest_collection.get_dependency_keys(
                    path, resolved_references.scanned.tests
                )
            self._dependency_index.set_dependencies(path, dependency_keys)
            self._referenced_keys.set_dependencies(
                path, resolved_references.by_key if resolved_references else ()
            )
            keys.update(
                *(references.by_key for references in (previous, resolved_references) if references)
            )
        return keys


def _unbind_tests(scanned: ScannedReferences, indexes: Set[int]) -> ScannedReferences:
    """Return `scanned` without any binding to the tests at `indexes`."""

    def exclude_indexes(test_indexes: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(index for index in test_indexes if index not in indexes)

    return scanned._replace(
        citations=tuple(
            c._replace(test_indexes=exclude_indexes(c.test_indexes)) for c in scanned.citations
        ),
        links=tuple(
            link._replace(test_indexes=exclude_indexes(link.test_indexes)) for link in scanned.links
        ),
        test_names=tuple(
            n._replace(test_indexes=exclude_indexes(n.test_indexes)) for n in scanned.test_names
        ),
    )
