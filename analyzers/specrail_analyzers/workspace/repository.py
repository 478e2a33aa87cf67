"""The project's git repository: its history, and its files at any commit."""

import hashlib
from collections.abc import Iterable, Set
from functools import cached_property
from typing import Any

from specrail_analyzers.cache import DiskCache
from specrail_analyzers.git.history import History
from specrail_analyzers.git.refs import RefState
from specrail_analyzers.git.runner import query_git_text, read_blobs
from specrail_analyzers.serialization import TransientDict
from specrail_analyzers.workspace.discovery import iter_ancestor_paths
from specrail_analyzers.workspace.file_source import ReadFailure, Scanner, to_source
from specrail_analyzers.workspace.parallel import map_in_parallel
from specrail_analyzers.workspace.vfs import VirtualFileSystem

# A path and the ID of its blob.
type BlobRef = tuple[str, str]

_BLOB_BATCH_SIZE = 1000
_MAX_TREE_COUNT = 4


class Repository:
    def __init__(self, files: VirtualFileSystem, cache: DiskCache) -> None:
        self.root = files.root
        self.blobs = BlobScanCache(files, cache)
        # By commit, from the least recently used. Unlike an `lru_cache`, this is saved.
        self._trees: dict[str, dict[str, str]] = {}
        self._cache = cache
        self._history: History | None = None

    def list_blobs(self, commit: str) -> dict[str, str]:
        """Return the blob ID of each regular project file in `commit`, by path."""
        tree = self._trees.pop(commit, None) or list_commit_blobs(self.blobs.files, commit)
        self._trees[commit] = tree
        if len(self._trees) > _MAX_TREE_COUNT:
            del self._trees[next(iter(self._trees))]
        return tree

    def load_history(self, ref_state: RefState) -> History:
        # Deepening a shallow clone adds parents to its boundary commits.
        if self._history is None or self._history.shallow_commits != ref_state.shallow_commits:
            self._history = History(self.root, self._cache, ref_state.shallow_commits)
        self._history.extend(filter(None, (*ref_state.default_tips, ref_state.head)))
        return self._history

    def save_cache(self) -> None:
        self.blobs.save_cache()
        if self._history:
            self._history.save_cache()


class BlobScanCache:
    """The scan results of committed files. A blob that equals its file on disk reuses that scan."""

    def __init__(self, files: VirtualFileSystem, cache: DiskCache) -> None:
        self.files = files
        # The blobs that a partial clone lacked at the last scan.
        self.missing_blobs: set[BlobRef] = set()
        self._cache = cache
        self._tables = TransientDict[tuple[str, object], dict[BlobRef, Any]]()
        self._used: set[BlobRef] = set()
        self._unsaved_tables: set[tuple[str, object]] = set()

    def scan[ScanResult](
        self, scanner: Scanner[ScanResult], blob_refs: Set[BlobRef]
    ) -> dict[BlobRef, ScanResult | ReadFailure]:
        key = (f"{scanner.name}-in-git", scanner.variant)
        if key not in self._tables:
            self._tables[key] = self._cache.load(*key)
        table = self._tables[key]
        results = {blob_ref: table[blob_ref] for blob_ref in blob_refs if blob_ref in table}
        self._used.update(results)
        on_disk = {path for path, _ in blob_refs - results.keys()} & self.files.paths
        unchanged = {
            p: blob
            for p, blob in self.files.scan(_BLOB_ID_SCANNER, on_disk).items()
            if (p, blob) in blob_refs
        }
        results |= {
            (p, str(unchanged[p])): scan_result
            for p, scan_result in self.files.scan(scanner, unchanged).items()
        }
        missing = sorted(blob_refs - results.keys())
        for start in range(0, len(missing), _BLOB_BATCH_SIZE):
            scanned = self._scan_batch(scanner, missing[start : start + _BLOB_BATCH_SIZE])
            table |= scanned
            results |= scanned
            self._used.update(scanned)
            self._unsaved_tables.add(key)
        if missing or self.missing_blobs:
            self.missing_blobs = self.missing_blobs.union(missing) - results.keys()
        return results

    def find_unchanged_paths(self, blob_refs: Set[BlobRef]) -> set[str]:
        """Return the paths whose current content equals their blob, apart from line endings."""
        current_ids = self.files.scan(
            _BLOB_ID_SCANNER, {path for path, _ in blob_refs} & self.files.paths
        )
        normalized_ids = self.scan(
            _BLOB_ID_SCANNER,
            {(p, blob) for p, blob in blob_refs if current_ids.get(p, blob) != blob},
        )
        return {
            p
            for p, blob in blob_refs
            if p in current_ids and current_ids[p] == normalized_ids.get((p, blob), blob)
        }

    def save_cache(self) -> None:
        for key in self._unsaved_tables:
            table = self._tables[key]
            self._cache.store_scan_results(*key, table, self._used & table.keys())
        self._unsaved_tables.clear()

    def _scan_batch[ScanResult](
        self, scanner: Scanner[ScanResult], blob_refs: list[BlobRef]
    ) -> dict[BlobRef, ScanResult | ReadFailure]:
        contents = read_blobs(self.files.root, [blob for _, blob in blob_refs])

        def scan_blob(blob_ref: BlobRef) -> ScanResult | ReadFailure:
            path, blob = blob_ref
            return scanner.scan_source(path, to_source(path, contents[blob]))

        return map_in_parallel(
            scan_blob, [blob_ref for blob_ref in blob_refs if blob_ref[1] in contents]
        )


class Revision:
    """A `FileSource` of committed files. `contents` maps each path to its blob ID."""

    def __init__(self, blobs: BlobScanCache, contents: dict[str, str]) -> None:
        self._blobs = blobs
        self._contents = contents

    @cached_property
    def _directories(self) -> set[str]:
        return {directory for path in self._contents for directory in iter_ancestor_paths(path)}

    @property
    def paths(self) -> Set[str]:
        return self._contents.keys()

    def exists(self, path: str) -> bool:
        return path in self._contents or path in self._directories

    def scan[ScanResult](
        self, scanner: Scanner[ScanResult], paths: Iterable[str]
    ) -> dict[str, ScanResult | ReadFailure]:
        blob_refs = {(path, self._contents[path]) for path in paths if path in self._contents}
        return {
            path: scan_result
            for (path, _), scan_result in self._blobs.scan(scanner, blob_refs).items()
        }


def list_commit_blobs(files: VirtualFileSystem, commit: str) -> dict[str, str]:
    """Return `Repository.list_blobs(commit)` without caching it."""
    contents = {}
    for entry in query_git_text(files.root, "ls-tree", "-rz", commit).split("\0")[:-1]:
        metadata, _, path = entry.partition("\t")
        if metadata.startswith("100") and files.discovery.is_in_project(path):
            contents[path] = metadata.rpartition(" ")[2]
    return contents


def create_blob_id_scanner(algorithm: str) -> Scanner[str]:
    """Return a scanner for the ID that git gives a blob, with the hash function `algorithm`."""

    def compute_blob_id(path: str, source: bytes) -> str:
        blob = b"blob %d\0%b" % (len(source), source)
        return hashlib.new(algorithm, blob, usedforsecurity=False).hexdigest()

    return Scanner(f"blob-ids-{algorithm}", compute_blob_id)


_BLOB_ID_SCANNER = create_blob_id_scanner("sha1")
