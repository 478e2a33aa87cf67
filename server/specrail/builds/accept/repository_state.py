"""A snapshot of the user's repository, and tree operations that modify no ref, index or file."""

import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from specrail.git.commands import (
    create_temp_index,
    find_repository,
    resolve_commit,
    resolve_tree,
    run_git,
    run_git_bytes,
)
from specrail.git.filtered_merge import merge_filtered_files
from specrail.git.snapshots import commit_tree, take_snapshot
from specrail.git.trees import find_entry, list_changed_entries, update_tree
from specrail.lifecycle.formatting import format_list
from specrail.lifecycle.messages import Message
from specrail.lifecycle.results import RefusedError

_OPERATIONS_BY_MARKER = {
    "MERGE_HEAD": "A merge",
    "rebase-merge": "A rebase",
    "rebase-apply": "A rebase or `git am`",
    "CHERRY_PICK_HEAD": "A cherry-pick",
    "REVERT_HEAD": "A revert",
    "BISECT_LOG": "A bisection",
}
_MERGE_ARGUMENTS = (
    # If the user renamed a directory, git must not move the worker's new files there unreviewed.
    *("-c", "merge.directoryRenames=conflict"),
    *("-c", "merge.conflictStyle=diff3"),
    *("merge-tree", "--write-tree", "--name-only", "-z"),
)


class MergeConflictError(Exception):
    """`tree` is the merge with conflict markers, and `descriptions` explain each conflict."""

    def __init__(self, paths: Collection[str], tree: str, descriptions: list[str]) -> None:
        self.paths, self.tree, self.descriptions = set(paths), tree, descriptions


class OutdatedResultError(RefusedError):
    """The result no longer fits the user's files. Another attempt with `note` can update it."""

    def __init__(self, refused: RefusedError, note: str) -> None:
        super().__init__(message=str(refused), **refused.refusal.model_dump())
        self.note = note


@dataclass(frozen=True)
class RepositoryState:
    """The user's repository at one moment. Paths are relative to `root` unless noted otherwise."""

    project: Path
    root: Path
    branch: str
    """The branch's full ref name, or `HEAD` if it is detached."""
    commit: str | None
    head_tree: str
    index_tree: str
    working_tree: str

    @classmethod
    def read(cls, project: Path) -> RepositoryState:
        """Return the current state. Raise `RefusedError` during a merge, a rebase or similar."""
        root = find_repository(project)
        git_directory = Path(run_git(root, "rev-parse", "--absolute-git-dir"))
        for name, operation in _OPERATIONS_BY_MARKER.items():
            # A reftable repository stores the `*_HEAD` markers as refs instead of files.
            is_ref = name.endswith("_HEAD") and resolve_commit(root, name)
            if is_ref or (git_directory / name).exists():
                message = f"{operation} is in progress. Finish it, then accept again."
                raise make_accept_error("busy", message)
        if run_git(root, "ls-files", "--unmerged"):
            raise make_accept_error(
                "busy", "The index has conflicts. Resolve them, then accept again."
            )
        target = run_git_bytes(root, ("symbolic-ref", "--quiet", "HEAD"), allowed_exit_codes=(0, 1))
        branch = os.fsdecode(target).strip() or "HEAD"
        commit = resolve_commit(root, "HEAD")
        with create_temp_index(source_repository=root) as index:
            index_tree = run_git(root, "write-tree", GIT_INDEX_FILE=index)
        head_tree = resolve_tree(root, commit) if commit else run_git(root, "mktree")
        working_tree = resolve_tree(root, take_snapshot(root))
        return cls(project, root, branch, commit, head_tree, index_tree, working_tree)

    def diff_paths(self, old: str, new: str) -> set[str]:
        return _diff_paths(self.root, old, new)

    def copy_paths(self, tree: str, source: str, paths: Collection[str]) -> str:
        """Return `tree` with the entries of `paths` replaced by those in `source`."""
        changed = list_changed_entries(self.root, tree, source) if paths else []
        entries = [entry for entry in changed if entry.path in paths]
        return update_tree(self.root, tree, entries) if entries else tree

    def merge_trees(self, base: str, ours: str, theirs: str) -> str:
        return merge_trees(self.root, base, ours, theirs)

    def make_conflict_error(self, conflict: MergeConflictError) -> OutdatedResultError:
        message = "The change conflicts with your edits to {} since the build began."
        refused = self.make_error("conflict", message, conflict.paths)
        return OutdatedResultError(refused, "Resolve the conflicts with my current files.")

    def to_project_paths(self, paths: Iterable[str]) -> list[str]:
        return sorted(os.path.relpath(self.root / path, self.project) for path in paths)

    def to_repository_paths(self, paths: Iterable[str]) -> set[str]:
        return {os.path.relpath(self.project / path, self.root) for path in paths}

    def make_error(self, code: str, message: str, paths: Iterable[str]) -> RefusedError:
        """Return a refusal with the project-relative `paths` substituted for `{}` in `message`."""
        project_paths = self.to_project_paths(paths)
        return make_accept_error(code, message.format(format_list(project_paths)), project_paths)


def merge_trees(root: Path, base: str, ours: str, theirs: str) -> str:
    """Return the tree `ours` with the change from the commit `base` to its child `theirs`."""
    if ours == resolve_tree(root, base):
        return resolve_tree(root, theirs)
    both_changed = _diff_paths(root, base, ours) & _diff_paths(root, base, theirs)
    entries, filtered_paths = merge_filtered_files(root, base, ours, theirs, both_changed)
    # A clean filter may reject conflict markers, so such a file keeps the version in `ours`.
    entries += [find_entry(root, ours, path) for path in filtered_paths]
    if entries:
        # With the same entries on both sides, git has nothing left to merge in those files.
        ours = update_tree(root, ours, entries)
        their_tree = update_tree(root, theirs, entries)
        theirs = commit_tree(root, their_tree, [base], "Theirs")
    our_commit = commit_tree(root, ours, [base], "Ours")
    output = run_git_bytes(root, (*_MERGE_ARGUMENTS, our_commit, theirs), allowed_exit_codes=(0, 1))
    names, _, messages = os.fsdecode(output).partition("\0\0")
    tree, *conflicts = filter(None, names.split("\0"))
    if not (conflicts or filtered_paths):
        return tree
    descriptions = [
        message.replace(our_commit, "the user's files").replace(theirs, "your work")
        for message in _iter_conflict_messages(messages)
    ]
    descriptions += [
        f"{path} has the user's version, without markers. Make your change in it again."
        for path in sorted(filtered_paths)
    ]
    raise MergeConflictError([*conflicts, *filtered_paths], tree, descriptions)


def _diff_paths(root: Path, old: str, new: str) -> set[str]:
    return {entry.path for entry in list_changed_entries(root, old, new)}


def make_accept_error(code: str, message: str, paths: Collection[str] = ()) -> RefusedError:
    return RefusedError(code, Message(t"Nothing was committed. {message}"), paths=list(paths))


def _iter_conflict_messages(output: str) -> Iterator[str]:
    """Parse `merge-tree -z` records: a path count, the paths, a stable type and a message."""
    fields = iter(output.split("\0"))
    while path_count := next(fields, ""):
        *_paths, message_type, message = islice(fields, int(path_count) + 2)
        if message_type.startswith("CONFLICT"):
            yield message.strip()
