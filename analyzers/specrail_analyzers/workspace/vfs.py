"""The project's files on disk, overlaid with unsaved editor buffers, and their scan results."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from copy import copy
from typing import Any, NamedTuple

from specrail_analyzers.buffers import Buffer
from specrail_analyzers.cache import DiskCache
from specrail_analyzers.serialization import TransientDict
from specrail_analyzers.text import decode, normalize_source
from specrail_analyzers.workspace.discovery import FileDiscovery
from specrail_analyzers.workspace.file_source import (
    BINARY_PROBE_BYTES,
    MAX_FILE_BYTES,
    ReadFailure,
    Scanner,
    to_source,
)
from specrail_analyzers.workspace.nested_projects import ProjectInspector
from specrail_analyzers.workspace.parallel import map_in_parallel, run_concurrently
from specrail_analyzers.workspace.signatures import (
    COARSE_GRANULARITY_NS,
    PathProbes,
    StatSignature,
    get_ctime_ns,
    is_racy,
    read_stat_signature,
)

# The name and the variant of a scanner.
type _TableKey = tuple[str, object]
# By path, the signature of a file and its scan result. A buffer has no signature.
type _ScanTable = dict[str, tuple[StatSignature | None, Any]]

_MAX_EDIT_PATH_COUNT = 5
# Storing fewer scan results takes less time than starting a process.
_MIN_CONCURRENT_ENTRY_COUNT = 500


class VirtualFileSystem:
    def __init__(self, root: str, cache: DiskCache, *, tracked_only: bool = False) -> None:
        self.root = root
        self._tracked_only = tracked_only
        self.discovery: FileDiscovery
        self.paths: set[str] = set()
        self.inspect_nested_project: ProjectInspector | None = None
        self.probes = PathProbes(root)
        self._cache = cache
        self._scan_listeners = TransientDict[object, Callable[[], None]]()
        self._buffers: dict[str, bytes] = {}
        self._signatures: dict[str, StatSignature | None] = {}
        self._racy_paths: set[str] = set()
        # The files whose read error or timeout may not recur in the next process.
        self._failed_paths: set[str] = set()
        self._invalidated_paths = TransientDict[str, None]()
        self._tables = TransientDict[_TableKey, _ScanTable]()
        self._loaded_table_keys = TransientDict[_TableKey, None]()
        self._unsaved_tables: set[_TableKey] = set()

    def add_scan_listener(self, listener: Callable[[], None]) -> None:
        """Call `listener` before each file scan in this process."""
        self._scan_listeners[listener] = listener

    def rescan(self, exclude: Sequence[str]) -> set[str]:
        """List and stat all files again, and return the added, removed and modified paths."""
        self.discovery = FileDiscovery(
            self.root, exclude, self.inspect_nested_project, tracked_only=self._tracked_only
        )
        paths = self.discovery.paths.union(self._filter_new_buffers(self._buffers.keys()))
        changed_paths = paths ^ self.paths
        self.paths = paths
        for path in changed_paths:
            self.probes.remove(path)
        for path in self.probes.find_changed_paths():
            self.invalidate(path)
            changed_paths.add(path)
        for path, signature in list(self._signatures.items()):
            if path in self._racy_paths or signature != self._read_signature(path):
                self.invalidate(path)
                changed_paths.add(path)
        return changed_paths

    def refresh_paths(self, paths: Set[str]) -> bool:
        """Update the added or removed `paths`. Return False if a full `rescan` is needed."""
        if not self.discovery.refresh_paths(paths):
            return False
        self.paths -= paths
        self.paths.update(
            self.discovery.paths & paths, self._filter_new_buffers(self._buffers.keys() & paths)
        )
        return True

    def set_buffer(self, path: str, text: str | None) -> bool:
        """Overlay `path` with `text`, or remove the overlay for None. Return whether it changed."""
        previous = self._buffers.pop(path, None)
        if text is not None:
            self._buffers[path] = Buffer(normalize_source(text.encode(errors="replace")), previous)
        if previous == self._buffers.get(path):
            return False
        self.invalidate(path)
        if text is None and path not in self.discovery.paths:
            self.paths.discard(path)
        elif previous is None and path not in self.paths:
            self.paths.update(self.discovery.filter_included([path]))
        return True

    def invalidate(self, path: str) -> None:
        self._invalidated_paths[path] = None
        self._signatures.pop(path, None)
        self._racy_paths.discard(path)
        self._failed_paths.discard(path)
        self.probes.remove(path)
        for table in self._tables.values():
            table.pop(path, None)

    def discard_process_state(self) -> set[str]:
        """Discard the buffers and read errors of an earlier process, and return their paths."""
        paths = self._failed_paths.union(self._buffers)
        for path in paths:
            self.set_buffer(path, None)
            self.invalidate(path)
        return paths

    def can_change_listing(self, path: str) -> bool:
        """Return whether a file system event at `path` can add or remove project files."""
        absolute_path = f"{self.root}/{path}"
        if path in self.discovery.paths:
            return not os.path.isfile(absolute_path)
        if os.path.lexists(absolute_path):
            path = f"{path}/" if os.path.isdir(absolute_path) else path
            return not self.discovery.is_ignored(path)
        prefix = f"{path}/"
        return any(known_path.startswith(prefix) for known_path in self.discovery.paths)

    def list_sparse_paths(self) -> list[str]:
        """Return the project's files that a sparse checkout omits."""
        paths = self.discovery.skip_worktree_paths & self.paths
        return [
            path for path in paths if path not in self._buffers and not self._get_signature(path)
        ]

    def exists(self, path: str) -> bool:
        if path in self._buffers or self._is_listed_regular_file(path):
            return True
        return self.probes.probe_existence(path)

    def read(self, path: str) -> bytes:
        """Return the source of `path`, or empty bytes if it cannot be read."""
        source = self.try_read(path)
        return source if isinstance(source, bytes) else b""

    def read_lines(self, path: str) -> list[str]:
        return decode(self.read(path)).split("\n")

    def read_line(self, path: str, line_number: int) -> str:
        """Return the line at the 1-based `line_number`, or "" if the file is shorter."""
        lines = self.read(path).split(b"\n", line_number)
        return decode(b"".join(lines[line_number - 1 : line_number]))

    def try_read(self, path: str) -> bytes | ReadFailure:
        if (buffer := self._buffers.get(path)) is not None:
            return buffer if len(buffer) <= MAX_FILE_BYTES else to_source(path, buffer)
        if not self._is_listed_regular_file(path):
            self.probes.record_signature(path)
        is_symlink_or_special = self._get_signature(path) is None and self.exists(path)
        if is_symlink_or_special and not os.path.isfile(f"{self.root}/{path}"):
            # Reading a device or a pipe could block forever.
            return ReadFailure("It is not a plain file.")
        try:
            with open(f"{self.root}/{path}", "rb", buffering=0) as file:
                size = os.fstat(file.fileno()).st_size
                if size <= MAX_FILE_BYTES:
                    return to_source(path, file.readall())
                return to_source(path, file.read(BINARY_PROBE_BYTES).ljust(MAX_FILE_BYTES + 1))
        except OSError as error:
            if not isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError):
                self._failed_paths.add(path)
            return ReadFailure(f"{error.strerror}.", is_transient=True)

    def scan[ScanResult](
        self, scanner: Scanner[ScanResult], paths: Iterable[str]
    ) -> dict[str, ScanResult | ReadFailure]:
        key = (scanner.name, scanner.variant)
        paths = list(paths)
        # A changed file has no cached result, so a small edit needs no table from the disk.
        is_edit = len(paths) <= _MAX_EDIT_PATH_COUNT and self._invalidated_paths.keys() >= set(
            paths
        )
        table = self._tables.setdefault(key, {}) if is_edit else self._load_table(key)
        results, missing = {}, []
        for path in paths:
            signature = None if path in self._buffers else self._get_signature(path)
            if (entry := table.pop(path, None)) and entry[0] == signature:
                # Reinsert the entry, so that all tables share one copy of the path and signature.
                table[path] = (signature, entry[1])
                results[path] = entry[1]
            elif signature or path in self._buffers:
                missing.append(path)

        def scan_file(path: str) -> ScanResult | ReadFailure:
            for listener in self._scan_listeners.values():
                listener()
            return scanner.scan_source(path, self.try_read(path))

        if missing:
            self._unsaved_tables.add(key)
            for path, scan_result in map_in_parallel(scan_file, missing).items():
                signature = None if path in self._buffers else self._signatures[path]
                table[path] = (signature, scan_result)
                results[path] = scan_result
                if isinstance(scan_result, ReadFailure) and scan_result.is_transient:
                    self._failed_paths.add(path)
        return results

    @contextmanager
    def save_cache(self) -> Iterator[None]:
        """Store the scan results. For a large project, that overlaps with the `with` block."""
        tables = {key: self._load_table(key) for key in self._unsaved_tables}
        self._unsaved_tables.clear()
        if sum(map(len, tables.values())) < _MIN_CONCURRENT_ENTRY_COUNT:
            self._store_tables(tables)
            yield
        else:
            with run_concurrently(lambda: self._store_tables(tables)):
                yield

    @contextmanager
    def save_new_scans(self) -> Iterator[None]:
        """Store the tables to which the block adds results, even if the analysis is not saved."""
        earlier_keys = self._unsaved_tables.copy()
        self._unsaved_tables.clear()
        try:
            yield
            self._store_tables({key: self._load_table(key) for key in self._unsaved_tables})
            earlier_keys -= self._unsaved_tables
            self._unsaved_tables.clear()
        finally:
            self._unsaved_tables |= earlier_keys

    def _store_tables(self, tables: Mapping[_TableKey, _ScanTable]) -> None:
        cacheable_paths = self.paths.difference(self._racy_paths, self._failed_paths, self._buffers)
        for key, table in tables.items():
            self._cache.store_scan_results(*key, table, table.keys() & cacheable_paths)

    def _load_table(self, key: _TableKey) -> _ScanTable:
        """Return the table `key`, with the results from the disk and those of this process."""
        if key not in self._loaded_table_keys:
            self._loaded_table_keys[key] = None
            table = self._cache.load(*key)
            table.update(self._tables.get(key, {}))
            self._tables[key] = table
        return self._tables[key]

    def _is_listed_regular_file(self, path: str) -> bool:
        return path in self.paths and self._get_signature(path) is not None

    def _filter_new_buffers(self, buffer_paths: Set[str]) -> list[str]:
        """Return the `buffer_paths` that are not on disk and would be listed if they were."""
        unlisted = buffer_paths - self.discovery.paths
        return self.discovery.filter_included(unlisted) if unlisted else []

    def _get_signature(self, path: str) -> StatSignature | None:
        if path not in self._signatures:
            now = time.time_ns()
            signature = self._signatures[path] = self._read_signature(path)
            if signature and is_racy(signature, now):
                self._racy_paths.add(path)
        return self._signatures[path]

    def _read_signature(self, path: str) -> StatSignature | None:
        return read_stat_signature(f"{self.root}/{path}")


class OwnFiles:
    """Maintains `view`, which lists `files` without those that nested projects share with it."""

    def __init__(self, files: VirtualFileSystem) -> None:
        # A shallow copy, so that the buffers and the scan results are shared.
        self.view = copy(files)
        self.view.paths = set()
        self._files = files
        self._discovery: FileDiscovery | None = None

    def update(self, changed: Set[str]) -> Set[str]:
        """Apply the `changed` paths, and return them with those that entered or left the view."""
        files, view = self._files, self.view
        if self._discovery is files.discovery:
            view.paths -= changed
            view.paths |= files.discovery.filter_own_paths(files.paths & changed)
            return changed
        self._discovery = view.discovery = files.discovery
        previous_paths, view.paths = view.paths, files.discovery.filter_own_paths(files.paths)
        return changed | (previous_paths ^ view.paths)


class CacheSource(NamedTuple):
    """A project that equaled a checkout at `compared_at_ns`, except for `changed_paths`."""

    root: str
    compared_at_ns: int
    changed_paths: Set[str]

    def select_directory(self, prefix: str) -> CacheSource:
        """Return the source of the nested project whose paths start with `prefix`."""
        paths = {path[len(prefix) :] for path in self.changed_paths if path.startswith(prefix)}
        root = os.path.normpath(os.path.join(self.root, prefix))
        return CacheSource(root, self.compared_at_ns, paths)


class CheckoutFileSystem(VirtualFileSystem):
    """A fresh checkout that reuses the cached scan results of the project that it copies.

    A file keeps its source's stat signature until `invalidate`, which must follow every change.
    """

    def __init__(self, root: str, cache: DiskCache, cache_source: CacheSource) -> None:
        super().__init__(root, cache)
        self._source_files = VirtualFileSystem(cache_source.root, cache)
        self._max_ctime_ns = cache_source.compared_at_ns - COARSE_GRANULARITY_NS
        self._changed_paths = set(cache_source.changed_paths)

    def invalidate(self, path: str) -> None:
        self._changed_paths.add(path)
        super().invalidate(path)

    def _store_tables(self, tables: Mapping[_TableKey, _ScanTable]) -> None:
        """Do nothing, because the cache belongs to the source project."""

    def _read_signature(self, path: str) -> StatSignature | None:
        if path not in self._changed_paths:
            signature = self._signatures.get(path) or self._source_files._read_signature(path)
            if signature and get_ctime_ns(signature) < self._max_ctime_ns:
                return signature
        return super()._read_signature(path)
