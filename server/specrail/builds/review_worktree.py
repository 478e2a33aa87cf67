"""The worktree in which the user edits a build's result by hand, before accepting it.

Specrail runs nothing there. It has no dependencies and no symlink that leaves it, so a write in it
cannot reach the user's other files.
"""

import json
import os

from pydantic import BaseModel

from specrail.builds import handoff
from specrail.builds.accept.repository_state import MergeConflictError, merge_trees
from specrail.builds.excluded_edits import ExcludedEditTracker
from specrail.builds.model import Build, ObjectId
from specrail.builds.store import BuildStore, remove_directory
from specrail.git.change_capture import CaptureError, ChangeTracker
from specrail.git.checkout import create_checkout
from specrail.git.commands import find_repository, get_project_prefix, resolve_tree, run_git_list
from specrail.git.retention import release_commits, retain_commits
from specrail.git.snapshots import commit_tree
from specrail.git.trees import (
    REGULAR_MODE,
    SUBMODULE_MODE,
    SYMLINK_MODE,
    apply_tree_diff,
    write_files,
)
from specrail.lifecycle import changes
from specrail.lifecycle.formatting import format_list
from specrail.store import clock, files
from specrail.store.errors import StateError
from specrail.store.models import parse_model
from specrail.store.user_files import get_state_directory


class _Checkpoint(BaseModel):
    base: ObjectId
    """The snapshot that was checked out. Each capture is a child of it."""
    capture: ObjectId
    """The worktree's files when they last had no edit that the build lacks."""
    result: ObjectId | None
    """The result that the files were then updated to, or None if they were edited since."""


class ReviewWorktree:
    """A caller holds the build's lock, except to read the edits, and saves the build."""

    def __init__(self, build_store: BuildStore, build: Build) -> None:
        self._build_store, self._build = build_store, build
        self._project, self._run = build_store.store.project, build_store.get_run(build)
        self._repository = find_repository(self._project)
        # The build's state directory expires, and a file that is saved here later must not.
        self._root = (get_state_directory() / "worktrees" / build.id).resolve()
        self._reference_directory = build_store.get_state_directory(build.id) / "review-worktree"
        self._checkpoint_path = self._reference_directory / "checkpoint.json"
        self._retention_name = f"{build.id}-worktree"
        self.directory = self._root / get_project_prefix(self._project)
        """The project's directory in the worktree."""
        self.saved_directory = get_state_directory() / "saved-edits" / build.id
        """Has a copy of the user's edits. Specrail never deletes it."""

    @property
    def exists(self) -> bool:
        return self._checkpoint_path.exists() and self._root.is_dir()

    def open(self) -> None:
        """Create the worktree, or update it to the build's result unless it has edits."""
        build = self._build
        assert build.base and build.result
        build.worktree = str(self._root)
        if self.exists:
            self.update()
            return
        if self._root.exists():
            self.saved_directory.mkdir(parents=True, exist_ok=True)
            self._root.rename(self.saved_directory / f"files-{clock.get_filename_timestamp()}")
        remove_directory(self._reference_directory)
        self._root.parent.mkdir(0o700, parents=True, exist_ok=True)
        create_checkout(self._repository, build.base, self._root)
        self.directory.mkdir(parents=True, exist_ok=True)
        (self._root / ".git/info/exclude").touch()
        paths = apply_tree_diff(self._project, self._root, build.base, build.result)
        self._replace_external_links(build.result)
        self._create_tracker().start(paths)
        self._create_excluded_tracker().begin([])
        self._write_checkpoint(build.base, self._capture_files(build.base), build.result)

    def update(self) -> None:
        """Write the build's current result to the worktree, unless that has edits."""
        if not self.exists or not (result := self._build.result):
            return
        checkpoint = self._read_checkpoint()
        if checkpoint.result == result or self.list_edited_paths():
            return
        # An interruption leaves the checkpoint, so the written files count as edits that match.
        apply_tree_diff(self._project, self._root, checkpoint.capture, result)
        self._replace_external_links(result)
        self._write_checkpoint(checkpoint.base, self._capture_files(checkpoint.base), result)

    def list_edited_paths(self) -> list[str]:
        """Return the project's files whose edits are not in the build's result."""
        if not self.exists:
            return []
        checkpoint = self._read_checkpoint()
        return self._list_changed_paths(checkpoint.capture, self._capture_files(checkpoint.base))

    def get_edited_result(self) -> str:
        """Return the build's result with the worktree's edits, without changing the build."""
        if not self.exists:
            return str(self._build.result)
        checkpoint = self._read_checkpoint()
        return self._merge_edits(checkpoint.capture, self._capture_files(checkpoint.base))[0]

    def apply_edits(self) -> bool:
        """Add the edits to the result, save the build as unvalidated, and return if there were any.

        Edits that conflict with a later result leave conflict markers, which fail validation.
        """
        build = self._build
        if not self.exists or not (build.base and build.result):
            return False
        checkpoint = self._read_checkpoint()
        capture = self._capture_files(checkpoint.base)
        if not (paths := self._list_changed_paths(checkpoint.capture, capture)):
            return False
        result, conflicts = self._merge_edits(checkpoint.capture, capture)
        if not self._list_changed_paths(build.base, result):
            raise StateError(f"Your edits undo the whole change. Discard {build.id} instead.")
        self._save_patch(checkpoint.capture, capture)
        # The builder's status and questions were about the result before these edits.
        summary = handoff.get_change_summary(build) or "Edited by hand."
        risks = handoff.get_string_list(handoff.parse_handoff(build), "risks")
        build.handoff = json.dumps(
            {"status": "PASS", "summary": summary, "change_summary": summary, "risks": risks}
        )
        build.result, build.conflicts = result, [*build.conflicts, *conflicts]
        build.hand_edited_paths = sorted({*build.hand_edited_paths, *paths})
        build.phase, build.state, build.is_hand_edited = "stopped", "READY", True
        build.set_reason("Your edits have not been validated.")
        self._build_store.retain_commits(build)
        self._build_store.save(build)
        self._build_store.log(build.id, "person", f"Edited by hand: {format_list(paths)}")
        self._write_checkpoint(checkpoint.base, capture, None)
        return True

    def close(self, *, keeps_edited: bool = False) -> str:
        """Save the edits that the result lacks, and remove the worktree.

        With `keeps_edited`, a worktree that has such edits stays. Return a sentence that says where
        they are, or "" if there are none.
        """
        paths = []
        if self.exists:
            try:
                paths = self._save_unapplied_edits()
            except CaptureError as error:
                return f"Your worktree stays in {self._root}, because {error}"
            if not (paths and keeps_edited):
                self._checkpoint_path.unlink()
                remove_directory(self._root)
        if not self.exists:
            self._build.worktree = None
            release_commits(self._repository, self._retention_name)
        if self._build.phase == "discarded":
            paths = sorted({*paths, *self._build.hand_edited_paths})
        if not paths:
            return ""
        return f"Your edits to {format_list(paths)} are saved in {self.saved_directory}."

    def _save_unapplied_edits(self) -> list[str]:
        """Save the pending edits and those that a commit cannot contain. Return their paths."""
        checkpoint = self._read_checkpoint()
        capture = self._capture_files(checkpoint.base)
        if paths := self._list_changed_paths(checkpoint.capture, capture):
            self._save_patch(checkpoint.capture, capture)
        captured_paths = {*self._create_tracker().list_modified_paths(self._is_project_change)}
        excluded_edits = self._create_excluded_tracker().save_edits(
            lambda path: path not in captured_paths and self._is_project_change(path), [], []
        )
        if unsaved := [e.path for e in excluded_edits if e.kind != "deleted" and not e.saved_path]:
            raise CaptureError(f"{format_list(unsaved)} cannot be copied.")
        return [*paths, *(edit.path for edit in excluded_edits if edit.saved_path)]

    def _merge_edits(self, old_capture: str, capture: str) -> tuple[str, list[str]]:
        """Return the result with the change between two captures, and the conflicts it has."""
        repository, build = self._repository, self._build
        edits = commit_tree(repository, resolve_tree(repository, capture), [old_capture], "Edits")
        result_tree = resolve_tree(repository, str(build.result))
        try:
            tree = merge_trees(repository, old_capture, result_tree, edits)
            conflicts = []
        except MergeConflictError as conflict:
            tree = conflict.tree
            conflicts = [
                f"The user's edits by hand to {path} conflict with your later work."
                for path in sorted(conflict.paths)
            ]
        return commit_tree(repository, tree, [str(build.base)], "Result"), conflicts

    def _save_patch(self, old_capture: str, capture: str) -> None:
        paths = self._list_changed_paths(old_capture, capture)
        patch = changes.create_patch(self._run, old_capture, capture, paths, "--binary")
        self.saved_directory.mkdir(0o700, parents=True, exist_ok=True)
        path = self.saved_directory / f"{clock.get_filename_timestamp()}.patch"
        path.write_bytes(os.fsencode(patch))

    def _replace_external_links(self, commit: str) -> None:
        """Replace each symlink of `commit` that leaves the worktree with a file that names it."""
        candidates = []
        for entry in run_git_list(self._repository, "ls-tree", "-r", commit):
            path = self._root / entry.partition("\t")[2]
            if entry.startswith(SYMLINK_MODE):
                candidates.append(path)
            elif entry.startswith(SUBMODULE_MODE):
                candidates += [parent / name for parent, _, names in path.walk() for name in names]
        replacements = [
            (str(link.relative_to(self._root)), REGULAR_MODE, os.fsencode(link.readlink()))
            for link in candidates
            if link.is_symlink() and not link.resolve().is_relative_to(self._root)
        ]
        write_files(self._root, replacements)

    def _capture_files(self, base: str) -> str:
        return self._create_tracker().commit_changes(base, self._is_project_change)

    def _list_changed_paths(self, old: str, new: str) -> list[str]:
        return [change.path for change in changes.get_changes(self._run, old, new)]

    def _is_project_change(self, path: str) -> bool:
        return changes.is_project_change(self._run, path)

    def _create_tracker(self) -> ChangeTracker:
        return ChangeTracker(self._project, self._root, self._reference_directory)

    def _create_excluded_tracker(self) -> ExcludedEditTracker:
        # The tracker empties its directory, so each call has its own.
        saved_directory = self.saved_directory / f"files-{clock.get_filename_timestamp()}"
        return ExcludedEditTracker(
            self._project, self._root, self._reference_directory, saved_directory
        )

    def _read_checkpoint(self) -> _Checkpoint:
        path = self._checkpoint_path
        return parse_model(_Checkpoint, files.read_object(path), path)

    def _write_checkpoint(self, base: str, capture: str, result: str | None) -> None:
        retain_commits(self._repository, self._retention_name, base, capture)
        checkpoint = _Checkpoint(base=base, capture=capture, result=result)
        files.write_json(self._checkpoint_path, checkpoint.model_dump())
