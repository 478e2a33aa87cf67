"""Indexes the citations and bound tests in committed files, by blob."""

from collections.abc import Hashable, Iterable, Iterator, Sequence, Set

from specrail_analyzers.dependency_index import DependencyIndex
from specrail_analyzers.languages.file_types import is_code, is_test_file
from specrail_analyzers.serialization import LazyDict
from specrail_analyzers.specs.delivery.states import Evidence, EvidenceKind
from specrail_analyzers.specs.index import SpecIndex
from specrail_analyzers.specs.path_classifier import is_fixture_path
from specrail_analyzers.specs.references import Citation
from specrail_analyzers.specs.resolved_references import ResolvedReference, ResolvedReferences
from specrail_analyzers.workspace.repository import BlobRef, BlobScanCache, Revision

# The blob ID at each path.
type Tree = dict[str, str]


class CommittedReferences:
    def __init__(self, index: SpecIndex, blobs: BlobScanCache) -> None:
        self._index = index
        self._blobs = blobs
        self._visited: set[BlobRef] = set()
        self._references = LazyDict[BlobRef, ResolvedReferences]()
        self._dependency_index = DependencyIndex[BlobRef]()
        self._referenced_keys = DependencyIndex[BlobRef]()

    def index_trees(self, trees: Iterable[Tree]) -> None:
        """Scan the new blobs in `trees`, and discard the blobs that are in none of them."""
        current: set[BlobRef] = set()
        for tree in trees:
            current |= tree.items()
            new_blobs = {
                path: blob
                for path, blob in tree.items() - self._visited
                if can_have_evidence(path) or self._can_have_tags(path)
            }
            self._visited |= tree.items()
            revision = Revision(self._blobs, new_blobs)
            for path, scanned in self._index.scan_files(revision, new_blobs).items():
                references = self._index.resolve_committed_references(path, scanned)
                self._set_references((path, new_blobs[path]), references)
        for blob_ref in self._references.keys() - current:
            self._set_references(blob_ref, None)
        self._visited = current - self._blobs.missing_blobs

    def refresh(self, dependency_keys: Set[Hashable]) -> set[str]:
        """Re-resolve the dependents of `dependency_keys`, and return the affected
        requirement keys.
        """
        keys: set[str] = set()
        for blob_ref in self._dependency_index.get_dependents(dependency_keys):
            previous = self._references[blob_ref]
            current = self._index.resolve_committed_references(previous.path, previous.scanned)
            self._set_references(blob_ref, current)
            keys.update(
                key
                for key in previous.by_key.keys() | current.by_key.keys()
                if previous.by_key.get(key) != current.by_key.get(key)
            )
        return keys

    def find_citations(self, key: str, trees: Sequence[Tree]) -> list[Evidence]:
        """Return one item for each line of product code in `trees` that cites `key`."""
        citations = []
        for path, references in self._iter_references(key, trees):
            is_product = self._index.path_classifier.is_product_code(path)
            if is_product or self._can_have_tags(path):
                citations += [
                    Evidence(EvidenceKind.CITATION, path, reference.span.line)
                    for reference in references
                    if is_landing_citation(reference) and (is_product or _is_tag(reference))
                ]
        return list(dict.fromkeys(citations))

    def _can_have_tags(self, path: str) -> bool:
        """Return whether `path` is a data file of the product, in which a tag is evidence."""
        return bool(self._index.notations) and self._index.path_classifier.is_product_data(path)

    def find_tests(self, key: str, trees: Sequence[Tree]) -> list[Evidence]:
        """Return one item for each test in `trees` that is bound to `key`."""
        tests = (
            Evidence(EvidenceKind.TEST, path, test.line, description=test.name)
            for path, references in self._iter_references(key, trees)
            for reference in references
            for test in reference.tests
        )
        return list(dict.fromkeys(tests))

    def _iter_references(
        self, key: str, trees: Sequence[Tree]
    ) -> Iterator[tuple[str, list[ResolvedReference]]]:
        for path, blob in sorted(self._referenced_keys.get_dependents([key])):
            if any(tree.get(path) == blob for tree in trees):
                yield path, self._references[path, blob].by_key[key]

    def _set_references(self, blob_ref: BlobRef, references: ResolvedReferences | None) -> None:
        self._references.pop(blob_ref, None)
        if references:
            self._references[blob_ref] = references
        self._dependency_index.set_dependencies(
            blob_ref, references.dependency_keys if references else ()
        )
        self._referenced_keys.set_dependencies(blob_ref, references.by_key if references else ())


def can_have_evidence(path: str) -> bool:
    """Return whether the file at `path` can contain a landing citation or a bound test."""
    return (is_code(path) or is_test_file(path)) and not is_fixture_path(path)


def _is_tag(reference: ResolvedReference) -> bool:
    return isinstance(reference.source, Citation) and reference.source.tag is not None


def is_landing_citation(reference: ResolvedReference) -> bool:
    return reference.context == "text" and not (
        isinstance(reference.source, Citation) and reference.source.form == "loose"
    )
