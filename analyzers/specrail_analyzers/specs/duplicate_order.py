"""Decides which definitions of a duplicated ID are new, so that the oldest one stays in effect."""

from collections.abc import Iterable, Sequence, Set
from difflib import SequenceMatcher
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise, takewhile

from specrail_analyzers.cache import DiskCache
from specrail_analyzers.diagnostics import Location, Span
from specrail_analyzers.git.runner import find_blobs
from specrail_analyzers.specs.dialects.document import Definition, DefinitionPriority
from specrail_analyzers.specs.ids import get_id_prefix, get_natural_sort_key
from specrail_analyzers.specs.index import SpecIndex
from specrail_analyzers.specs.model import Requirement
from specrail_analyzers.specs.references import ScannedReferences
from specrail_analyzers.workspace.file_source import ReadFailure, Scanner
from specrail_analyzers.workspace.repository import Repository
from specrail_analyzers.workspace.vfs import VirtualFileSystem

_MAX_COMPARED_DEFINITION_COUNT = 10
_MAX_COMPARED_WORD_COUNT = 200


class DefinitionAge(IntEnum):
    COMMITTED = 0
    SAVED = 1
    # Saved, but placed before a lower ID, as a definition that was inserted later is.
    SAVED_OUT_OF_ORDER = 2
    UNSAVED = 3


class DefinitionHistory:
    """Compares the current definitions with those on disk and those in HEAD."""

    def __init__(self, files: VirtualFileSystem, repository: Repository, index: SpecIndex) -> None:
        self._files = files
        self._saved_files = VirtualFileSystem(files.root, DiskCache(files.root, enabled=False))
        self._repository = repository
        self._index = index
        self._head_blobs: dict[str, str | None] = {}
        self._scan_saved = lru_cache(maxsize=8)(Scanner.scan_source)

    def refresh_head(self) -> bool:
        """Return whether HEAD now has another version of a file that was compared."""
        previous_blobs, self._head_blobs = self._head_blobs, self._find_head_blobs(self._head_blobs)
        return previous_blobs != self._head_blobs

    def compute_ages(self, requirements: Sequence[Requirement]) -> dict[Location, DefinitionAge]:
        """Return the age of each of `requirements`, by its location."""
        ids_by_path: dict[str, set[str]] = {}
        for requirement in requirements:
            ids_by_path.setdefault(requirement.spec.path, set()).add(requirement.id)
        self._head_blobs |= self._find_head_blobs(ids_by_path.keys() - self._head_blobs.keys())
        blob_refs = {(path, blob) for path in ids_by_path if (blob := self._head_blobs.get(path))}
        scanned = self._repository.blobs.scan(self._index.reference_scanner, blob_refs)
        committed = {path: _get_definitions(result) for (path, _), result in scanned.items()}
        return {
            Location(path, span): age
            for path, identifiers in ids_by_path.items()
            for span, age in self._compute_file_ages(
                path, identifiers, committed.get(path, ())
            ).items()
        }

    def _find_head_blobs(self, paths: Iterable[str]) -> dict[str, str | None]:
        names = {path: f"HEAD:./{path}" for path in paths if "\n" not in path}
        return dict(zip(names, find_blobs(self._files.root, list(names.values())), strict=True))

    def _compute_file_ages(
        self, path: str, identifiers: Set[str], committed: Sequence[Definition]
    ) -> dict[Span, DefinitionAge]:
        definitions = [r.definition for r in self._index.catalog.get_definitions(path)]
        ages = {d.span: DefinitionAge.COMMITTED for d in definitions if d.id in identifiers}
        if uncommitted := _find_added(identifiers, definitions, committed):
            ages |= dict.fromkeys(uncommitted, DefinitionAge.SAVED)
            for definition, following in pairwise(definitions):
                if definition.span in uncommitted and _is_out_of_order(definition.id, following.id):
                    ages[definition.span] = DefinitionAge.SAVED_OUT_OF_ORDER
            unsaved = _find_added(identifiers, definitions, self._read_saved(path, definitions))
            ages |= dict.fromkeys(uncommitted & unsaved, DefinitionAge.UNSAVED)
        return ages

    def _read_saved(self, path: str, current: Sequence[Definition]) -> Sequence[Definition]:
        """Return the definitions of `path` on disk, which are `current` unless it has a buffer."""
        self._saved_files.invalidate(path)
        source = self._saved_files.try_read(path)
        if source == self._files.read(path):
            return current
        return _get_definitions(self._scan_saved(self._index.reference_scanner, path, source))


def _get_definitions(scanned: ScannedReferences | ReadFailure) -> Sequence[Definition]:
    if isinstance(scanned, ReadFailure) or scanned.document is None:
        return ()
    return scanned.document.definitions


def _find_indexes(identifiers: Set[str], definitions: Sequence[Definition]) -> dict[str, list[int]]:
    indexes_by_id: dict[str, list[int]] = {}
    for index, definition in enumerate(definitions):
        if definition.id in identifiers and definition.priority == DefinitionPriority.DEFINED:
            indexes_by_id.setdefault(definition.id, []).append(index)
    return indexes_by_id


def _find_added(
    identifiers: Set[str], current: Sequence[Definition], earlier: Sequence[Definition]
) -> set[Span]:
    """Return the `current` definitions of `identifiers` that have no counterpart in `earlier`.

    The counterpart of an earlier definition is the most similar current one with its ID, so a
    reworded definition is not new.
    """
    earlier_indexes, added = _find_indexes(identifiers, earlier), set[Span]()
    for identifier, indexes in _find_indexes(identifiers, current).items():
        if len(counterparts := earlier_indexes.get(identifier, [])) >= len(indexes):
            continue
        for counterpart in counterparts:
            words = _list_words(earlier, counterpart)
            similarities = [
                SequenceMatcher(None, words, _list_words(current, index), autojunk=False).ratio()
                for index in indexes
            ]
            del indexes[similarities.index(max(similarities))]
        added.update(current[index].span for index in indexes)
    return added


def _list_words(definitions: Sequence[Definition], index: int) -> list[str]:
    """Return the words of one definition and of its children, since a parent may have none."""
    parent, *following = definitions[index : index + _MAX_COMPARED_DEFINITION_COUNT]
    children = takewhile(lambda child: child.id.startswith(f"{parent.id}."), following)
    text = " ".join(f"{member.title_source} {member.text}" for member in (parent, *children))
    return text.split()[:_MAX_COMPARED_WORD_COUNT]


def _is_out_of_order(identifier: str, following_id: str) -> bool:
    is_same_series = get_id_prefix(identifier) == get_id_prefix(following_id)
    return is_same_series and get_natural_sort_key(following_id) < get_natural_sort_key(identifier)
