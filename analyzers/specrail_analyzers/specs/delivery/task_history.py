"""Finds the commit that checked each task, across rewordings, moves and merges."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import NamedTuple

from specrail_analyzers.git.file_changes import FileChange, read_file_changes
from specrail_analyzers.git.history import Commit
from specrail_analyzers.serialization import TransientDict
from specrail_analyzers.specs.gsd_milestones import find_archive_source
from specrail_analyzers.specs.tasks.matching import match_checkboxes
from specrail_analyzers.specs.tasks.model import Checkbox
from specrail_analyzers.specs.tasks.paths import is_task_file
from specrail_analyzers.specs.tasks.scanners import CHECKBOX_SCANNER
from specrail_analyzers.workspace.repository import BlobRef, Repository


class CheckEvent(NamedTuple):
    """The commit that checked a task, and the path of its file in that commit."""

    commit: Commit
    path: str


class FileVersion(NamedTuple):
    checkboxes: Sequence[Checkbox]
    # By task index. A task that was checked only in a merge commit has no entry.
    check_events: dict[int, CheckEvent]
    # The paths that the file has had.
    paths: frozenset[str]
    # True if a partial clone lacks this version or an earlier one.
    is_incomplete: bool


class TaskHistory:
    """Replays the changes to the task files and to `spec_paths` in `commits`, oldest first."""

    def __init__(
        self,
        repository: Repository,
        commits: Iterable[Commit],
        spec_paths: Set[str],
        known_checkboxes: Mapping[BlobRef, list[Checkbox]],
    ) -> None:
        """`known_checkboxes` has the file versions that need no scan."""
        self._repository = repository
        commit_by_sha = {commit.sha: commit for commit in commits}
        changes_by_sha = {
            sha: [c for c in changes if c.path in spec_paths or is_task_file(c.path)]
            for sha, changes in read_file_changes(repository.root, commit_by_sha).items()
        }
        blob_refs = {
            (change.path, blob)
            for changes in changes_by_sha.values()
            for change in changes
            for blob in (change.old_blob, change.new_blob)
            if blob
        }
        self._checkboxes = TransientDict(
            repository.blobs.scan(CHECKBOX_SCANNER, blob_refs - known_checkboxes.keys())
        )
        self._checkboxes |= known_checkboxes
        # By path and blob ID, from oldest to newest.
        self._versions: dict[str, dict[str, FileVersion]] = {}
        for commit in sorted(map(commit_by_sha.__getitem__, changes_by_sha)):
            self._apply_commit(commit, changes_by_sha[commit.sha])

    def get_version(self, path: str, blob: str) -> FileVersion:
        versions = self._versions.setdefault(path, {})
        if blob not in versions:
            # A merge produced this blob, so it inherits from the versions on both sides.
            if (path, blob) not in self._checkboxes:
                self._checkboxes |= self._repository.blobs.scan(CHECKBOX_SCANNER, {(path, blob)})
            versions[blob] = self._derive_version((path, blob), [*reversed(versions.values())])
        return versions[blob]

    def _apply_commit(self, commit: Commit, changes: list[FileChange]) -> None:
        deleted = [
            self.get_version(change.path, change.old_blob)
            for change in changes
            if change.old_blob and not change.new_blob
        ]
        # A milestone's archive is a copy, whose source a later commit may delete.
        deleted += [
            version
            for change in changes
            if not change.old_blob and (source_path := find_archive_source(change.path))
            for version in list(self._versions.get(source_path, {}).values())[-1:]
        ]
        for path, old_blob, new_blob in changes:
            if not new_blob:
                continue
            if old_blob:
                sources = [self.get_version(path, old_blob)]
            else:
                sources = self._find_move_sources((path, new_blob), deleted)
            version = self._derive_version((path, new_blob), sources, CheckEvent(commit, path))
            versions = self._versions.setdefault(path, {})
            versions.pop(new_blob, None)
            versions[new_blob] = version

    def _find_move_sources(
        self, blob_ref: BlobRef, deleted: list[FileVersion]
    ) -> list[FileVersion]:
        """Return the file in `deleted` that has most of the tasks of `blob_ref`, if any."""
        checkboxes = self._checkboxes.get(blob_ref)
        titles = {c.title for c in checkboxes} if isinstance(checkboxes, list) else set()

        def count_shared_tasks(version: FileVersion) -> int:
            return sum(checkbox.title in titles for checkbox in version.checkboxes)

        source = max(deleted, key=count_shared_tasks, default=None)
        if source and 2 * count_shared_tasks(source) >= max(1, len(titles)):
            return [source]
        return [version for version in deleted if version.is_incomplete]

    def _derive_version(
        self, blob_ref: BlobRef, sources: list[FileVersion], event: CheckEvent | None = None
    ) -> FileVersion:
        """Inherit the check events of `sources`, and give `event` to the newly checked tasks."""
        paths = frozenset({blob_ref[0]}).union(*(source.paths for source in sources))
        checkboxes = self._checkboxes.get(blob_ref)
        if not isinstance(checkboxes, list):
            return FileVersion((), {}, paths, is_incomplete=checkboxes is None)
        pending = {index for index, checkbox in enumerate(checkboxes) if checkbox.state == "done"}
        check_events = {}
        for source in sources:
            if not pending:
                break
            for index, old_index in match_checkboxes(source.checkboxes, checkboxes).items():
                if index in pending and source.checkboxes[old_index].state == "done":
                    pending.remove(index)
                    if old_index in source.check_events:
                        check_events[index] = source.check_events[old_index]
        is_incomplete = any(source.is_incomplete for source in sources)
        if event and not is_incomplete:
            check_events |= dict.fromkeys(pending, event)
        return FileVersion(checkboxes, check_events, paths, is_incomplete)
