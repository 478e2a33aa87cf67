"""Finds the files that differ from a commit, whether committed, uncommitted or untracked."""

import os
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import NamedTuple

from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.git.runner import (
    PARTIAL_CLONE_REASON,
    GitError,
    find_merge_base,
    query_git_text,
    read_blobs,
)
from specrail_analyzers.workspace.file_source import to_source
from specrail_analyzers.workspace.repository import create_blob_id_scanner
from specrail_analyzers.workspace.vfs import VirtualFileSystem

# Comparing each deleted file with each added one is quadratic, so git has such a limit too.
_MAX_RENAME_PAIR_COUNT = 100_000
_MIN_RENAME_SIMILARITY = 0.5


class SourceChange(NamedTuple):
    """Two versions of a file. The source of an added or deleted file's other version is empty."""

    old_path: str
    path: str
    old_source: bytes
    source: bytes


def list_source_changes(files: VirtualFileSystem, paths: Set[str], base: str) -> list[SourceChange]:
    """Compare the current `paths` with the commit at which HEAD diverged from the ref `base`.

    Contents are compared directly, because `git diff` would run the repository's filters.
    """
    try:
        blobs = _list_blobs(files.root, find_merge_base(files.root, base))
        absent_paths = (p for p in blobs.keys() - paths if not os.path.lexists(f"{files.root}/{p}"))
        deleted_paths = set(files.discovery.filter_included(absent_paths))
        sources = dict.fromkeys(deleted_paths.difference(files.list_sparse_paths()), b"")
        algorithm = "sha256" if len(next(iter(blobs.values()), "")) == 64 else "sha1"
        # A scanner caches each ID, so that only the changed files are read.
        for path, blob_id in files.scan(create_blob_id_scanner(algorithm), paths).items():
            is_changed = isinstance(blob_id, str) and blob_id != blobs.get(path)
            if is_changed and not os.path.islink(f"{files.root}/{path}"):
                sources[path] = files.read(path)
        blob_ids = sorted({blobs[path] for path in sources if path in blobs})
        contents = read_blobs(files.root, blob_ids)
        if len(contents) < len(blob_ids):
            raise GitError(PARTIAL_CLONE_REASON)
    except GitError as error:
        raise SpecrailError(f"The changes since {base} cannot be read: {error}.") from error
    changes = []
    for path, source in sorted(sources.items()):
        old_source = to_source(path, contents[blobs[path]]) if path in blobs else b""
        old_source = old_source if isinstance(old_source, bytes) else b""
        if old_source != source:
            changes.append(SourceChange(path, path, old_source, source))
    return _detect_renames(changes)


def _list_blobs(root: str, commit: str) -> Mapping[str, str]:
    """Return the blob ID of each regular file that `commit` has below `root`."""
    entries = query_git_text(root, "ls-tree", "-r", "-z", commit).split("\0")
    rows = (entry.split("\t", 1) for entry in entries if entry.startswith("100"))
    return {path: header.split()[2] for header, path in rows}


def _detect_renames(changes: list[SourceChange]) -> list[SourceChange]:
    deleted = {c.path: c for c in changes if not c.source}
    added = {c.path: c for c in changes if not c.old_source}
    if len(deleted) * len(added) > _MAX_RENAME_PAIR_COUNT:
        return changes
    by_path = {change.path: change for change in changes}
    for _, old_path, path in sorted(_iter_similar(deleted.values(), added.values()), reverse=True):
        if old_path in by_path and path in added:
            old_source = by_path.pop(old_path).old_source
            by_path[path] = added.pop(path)._replace(old_path=old_path, old_source=old_source)
    return list(by_path.values())


def _iter_similar(
    deleted: Iterable[SourceChange], added: Iterable[SourceChange]
) -> Iterator[tuple[float, str, str]]:
    """Yield `(similarity, old_path, path)` for the pairs of files that share most lines."""
    added_lines = {change.path: set(change.source.split(b"\n")) for change in added}
    for change in deleted:
        old_lines = set(change.old_source.split(b"\n"))
        for path, lines in added_lines.items():
            similarity = len(old_lines & lines) / max(len(old_lines), len(lines))
            if similarity >= _MIN_RENAME_SIMILARITY:
                yield similarity, change.path, path
