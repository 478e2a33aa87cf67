"""Stores values between runs in the user's cache directory. An I/O error is a cache miss."""

import contextlib
import mmap
import os
import pickle
import sys
import time
from binascii import crc32
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from threading import Thread, get_ident
from typing import Any, BinaryIO

import specrail_analyzers
from specrail_analyzers.serialization import (
    EAGER_CHUNK_COUNT,
    deserialize,
    select_entries,
    serialize,
)

_DEFAULT_CACHE_HOMES = {"darwin": "~/Library/Caches", "win32": "~/AppData/Local"}
# A table of smaller scan results is decoded at once, which costs less than one pickle for each.
_MIN_LAZY_RESULT_BYTES = 400
_SAMPLE_COUNT = 32
_WRITE_BUFFER_BYTES = 1 << 20
# The checksum of fewer bytes takes less time than importing `threading` and starting a thread.
_MIN_CONCURRENT_CHECKSUM_BYTES = 4 << 20
# A temporary file of this age has no running writer.
_ABANDONED_FILE_SECONDS = 600


class DiskCache:
    """The cached values of the project at `root`, each in one checksummed file."""

    def __init__(self, root: str, *, enabled: bool = True) -> None:
        name = f"{os.path.basename(root)[:40]}-{crc32(os.fsencode(root)):08x}"
        self.is_enabled = enabled
        self._directory = os.path.join(get_cache_home(), name)
        self._root = root

    def load(self, name: str, variant: object = None) -> dict[Any, Any]:
        """Return the table `name`, or an empty one if its `variant` or the code version differs."""
        if not self.is_enabled:
            return {}
        try:
            with open(os.path.join(self._directory, name), "rb") as file:
                header = file.readline()
                body = _map_remainder(file)
        except OSError, ValueError:
            return {}
        try:
            identity, *numbers = header.rsplit(b" ", 3)
            eager_length, eager_checksum, lazy_checksum = map(int, numbers)
        except ValueError:
            return {}
        if identity != self._make_identity(variant) or crc32(body[:eager_length]) != eager_checksum:
            return {}
        # `deserialize` does not read the lazy part, and spends most of its time importing modules.
        with _compute_checksum_concurrently(body[eager_length:]) as checksums:
            table: dict[Any, Any] = deserialize(body, [self])
        return table if checksums == [lazy_checksum] else {}

    def store(self, name: str, variant: object, table: dict[Any, Any]) -> None:
        """Replace the table `name` atomically. It may refer to this cache."""
        if not self.is_enabled:
            return
        target_path = os.path.join(self._directory, name)
        temp_path = f"{target_path}.{os.getpid()}.{get_ident()}"
        try:
            os.makedirs(self._directory, mode=0o700, exist_ok=True)
            with open(temp_path, "wb", buffering=_WRITE_BUFFER_BYTES) as file:
                chunks = serialize(table, [self])
                file.write(self._make_header(variant, chunks))
                file.writelines(chunks)
            os.replace(temp_path, target_path)
            self._remove_abandoned_files(name)
        except OSError, pickle.PicklingError, TypeError, RecursionError:
            # A table that cannot be pickled makes the next run slower, but must not fail this one.
            with contextlib.suppress(OSError):
                os.unlink(temp_path)

    def store_scan_results(
        self, name: str, variant: object, table: dict[Any, Any], keys: Collection[Any]
    ) -> None:
        """Store the entries of `table` for `keys`. After `load`, large ones are decoded on use."""
        if not self.is_enabled:
            return
        sample = [table[key] for key in islice(keys, 0, None, len(keys) // _SAMPLE_COUNT + 1)]
        is_large = sum(map(len, serialize(sample))) > _MIN_LAZY_RESULT_BYTES * len(sample)
        entries = select_entries(table, keys) if is_large else {key: table[key] for key in keys}
        self.store(name, variant, entries)

    def _remove_abandoned_files(self, name: str) -> None:
        """Remove the temporary files of `name` whose writer was killed."""
        max_mtime = time.time() - _ABANDONED_FILE_SECONDS
        with os.scandir(self._directory) as entries:
            for entry in entries:
                if entry.name.startswith(f"{name}.") and entry.stat().st_mtime < max_mtime:
                    os.unlink(entry)

    def _make_identity(self, variant: object) -> bytes:
        return ascii((_get_code_version(), self._root, variant)).encode()

    def _make_header(self, variant: object, chunks: Sequence[memoryview]) -> bytes:
        eager_chunks, lazy_chunks = chunks[:EAGER_CHUNK_COUNT], chunks[EAGER_CHUNK_COUNT:]
        return b"%b %d %d %d\n" % (
            self._make_identity(variant),
            sum(map(len, eager_chunks)),
            _compute_checksum(eager_chunks),
            _compute_checksum(lazy_chunks),
        )


def _compute_checksum(chunks: Iterable[memoryview]) -> int:
    checksum = 0
    for chunk in chunks:
        checksum = crc32(chunk, checksum)
    return checksum


@contextlib.contextmanager
def _compute_checksum_concurrently(data: memoryview) -> Iterator[list[int]]:
    """Yield a list that has the checksum of `data` after the block. `crc32` releases the GIL."""
    if len(data) < _MIN_CONCURRENT_CHECKSUM_BYTES:
        yield [crc32(data)]
        return
    checksums: list[int] = []
    thread = Thread(target=lambda: checksums.append(crc32(data)))
    thread.start()
    try:
        yield checksums
    finally:
        thread.join()


def _map_remainder(file: BinaryIO) -> memoryview:
    """Return the unread part of `file`. Most of it is never decoded, so it is not copied."""
    if sys.platform == "win32":
        # Windows cannot replace a file that is mapped.
        return memoryview(file.read())
    mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ, trackfd=False)
    return memoryview(mapping)[file.tell() :]


def get_cache_home() -> str:
    if configured_directory := os.environ.get("SPECRAIL_CACHE_DIR"):
        return configured_directory
    default_directory = _DEFAULT_CACHE_HOMES.get(sys.platform, "~/.cache")
    return os.path.join(
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(default_directory), "specrail"
    )


@cache
def _get_code_version() -> tuple[str, str, int]:
    """Return the versions of Specrail and Python, and a digest of the source mtimes.

    Two git installs can share a version. An upgrade of a library changes its directory's mtime.
    """
    paths = [path for path in sys.path if path.endswith("-packages") and os.path.isdir(path)]
    for directory, directories, names in os.walk(specrail_analyzers.__path__[0]):
        directories[:] = [name for name in directories if name != "__pycache__"]
        paths += [f"{directory}/{name}" for name in names]
    mtimes = sorted(os.stat(path).st_mtime_ns for path in paths)
    return specrail_analyzers.__version__, sys.version, crc32(str(mtimes).encode())
