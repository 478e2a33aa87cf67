"""Decides whether git corroborates a checked task."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property

from specrail_analyzers.git.history import Commit, History
from specrail_analyzers.languages.file_types import is_code, is_markdown
from specrail_analyzers.specs.delivery.task_history import CheckEvent, FileVersion, TaskHistory
from specrail_analyzers.specs.gsd_milestones import find_archive_source, parse_milestone_path
from specrail_analyzers.specs.path_classifier import PathClassifier, is_fixture_path
from specrail_analyzers.specs.tasks.index import TaskIndex, TaskRef
from specrail_analyzers.specs.tasks.model import Task
from specrail_analyzers.specs.tasks.paths import get_feature_directory, is_task_file
from specrail_analyzers.workspace.repository import Repository

# A later edit to a file that already existed is probably unrelated to the task.
_MAX_EDIT_DELAY_SECONDS = 24 * 60 * 60
# GSD's subjects name the phase and its plan, as in `feat(03-02):` or `docs(phase-3):`.
_PHASE_SCOPE = r"\w+\((?:phase[- ])?0*(\d+(?:\.\d+)?)(?:-\d+)?\)!?:"
# Phase numbers can start again, so an older commit may belong to another milestone.
_MAX_PHASE_DURATION_SECONDS = 14 * 24 * 60 * 60
_SPEC_FILE_NAMES = ("spec.md", "requirements.md", "bugfix.md", "proposal.md")
# The key of the unmerged commits of the checked-out branch, in place of a merge commit's ID.
_PENDING_MERGE = "HEAD"


def _parse_phase(commit: Commit) -> str | None:
    match = re.match(_PHASE_SCOPE, commit.subject)
    return match[1] if match else None


class TaskCorroborator:
    """Corroborates the tasks in `tree` with the commits of `tips` and of `unmerged_tip`."""

    def __init__(
        self,
        repository: Repository,
        history: History,
        tips: Sequence[str],
        unmerged_tip: str | None,
        tree: dict[str, str],
        tasks: TaskIndex,
        path_classifier: PathClassifier,
    ) -> None:
        self._repository = repository
        self._history = history
        self._tips = [(tip, "") for tip in tips]
        self._tips += [(unmerged_tip, _PENDING_MERGE)] if unmerged_tip else []
        self._tree = tree
        self._tasks = tasks
        self._path_classifier = path_classifier
        self._commits = history.sort_newest_first(history.find_reachable(t for t, _ in self._tips))
        self._results: dict[TaskRef, Commit | None] = {}
        self._code_commit_by_merge: dict[str, Commit | None] = {}
        self._changes_code_by_sha: dict[str, bool] = {}
        self._named_paths: dict[str, list[str]] = {}
        self._delivered_paths: dict[tuple[frozenset[Commit], frozenset[str]], frozenset[str]] = {}

    def find_commit(self, ref: TaskRef) -> Commit | None:
        """Return the commit that corroborates the task, or None if it is open or only a claim."""
        if ref not in self._results:
            is_done = self._tasks.get_task(ref).is_done
            self._results[ref] = self._corroborate(ref) if is_done else None
        return self._results[ref]

    def names_missing_file(self, task: Task) -> bool:
        return self._resolve_file_names(task.file_names)[1]

    def find_delivered_paths(
        self, commits: frozenset[Commit], task_paths: frozenset[str]
    ) -> frozenset[str]:
        """Return the files that `commits` changed, and those that the files at `task_paths` name.

        The commit that checked a task need not be the one that wrote its code.
        """
        if (key := (commits, task_paths)) not in self._delivered_paths:
            self._delivered_paths[key] = frozenset[str]().union(
                *(commit.paths for commit in commits), *map(self._find_named_paths, task_paths)
            )
        return self._delivered_paths[key]

    def get_version(self, path: str) -> FileVersion:
        return self._task_history.get_version(path, self._tree[path])

    def _find_named_paths(self, task_path: str) -> list[str]:
        if task_path not in self._named_paths:
            tasks = self._tasks.task_lists[task_path].tasks
            names = [name for task in tasks for name in task.file_names]
            self._named_paths[task_path] = self._resolve_file_names(names)[0]
        return self._named_paths[task_path]

    def _corroborate(self, ref: TaskRef) -> Commit | None:
        version = self.get_version(ref.path)
        event = version.check_events.get(ref.task_index)
        paths, has_missing_file = self._resolve_file_names(self._tasks.get_task(ref).file_names)
        # A first commit imports unrelated code too, so it cannot vouch for a file that is missing.
        is_unreliable = event and not event.commit.parents and has_missing_file and not paths
        if event and not is_unreliable and (commit := self._find_code_commit(event.commit)):
            return commit
        if event and (commit := self._find_phase_commit(event)):
            return commit
        if has_missing_file or not paths:
            return None
        return self._find_file_commit(paths, version, event.commit if event else None)

    def _find_code_commit(self, commit: Commit) -> Commit | None:
        """Return `commit` if it changed code or tests, or else such a commit of its merge."""
        if self._changes_code(commit):
            return commit
        merge = self._merge_by_sha.get(commit.sha)
        if not merge or commit.sha not in self._effective_shas:
            return None
        if merge not in self._code_commit_by_merge:
            merged_commits = sorted(self._commits_by_merge[merge], reverse=True)
            code_commits = filter(self._changes_code, merged_commits)
            self._code_commit_by_merge[merge] = next(code_commits, None)
        return self._code_commit_by_merge[merge]

    def _find_phase_commit(self, event: CheckEvent) -> Commit | None:
        """Return the last code commit of the GSD phase whose closing commit checked the task."""
        if not parse_milestone_path(event.path) or not (phase := _parse_phase(event.commit)):
            return None
        earliest_time = event.commit.rank[0] - _MAX_PHASE_DURATION_SECONDS
        commits = (
            commit
            for commit in self._commits_by_phase[phase]
            if commit < event.commit and commit.rank[0] >= earliest_time
        )
        return next(filter(self._changes_code, commits), None)

    @cached_property
    def _commits_by_phase(self) -> dict[str | None, list[Commit]]:
        """The commits of each GSD phase, newest first."""
        commits_by_phase: dict[str | None, list[Commit]] = {}
        for commit in self._commits:
            commits_by_phase.setdefault(_parse_phase(commit), []).append(commit)
        return commits_by_phase

    def _changes_code(self, commit: Commit) -> bool:
        if commit.sha not in self._changes_code_by_sha:
            self._changes_code_by_sha[commit.sha] = commit.sha in self._effective_shas and any(
                is_code(path)
                and self._path_classifier.is_product(path)
                and not is_fixture_path(path)
                for path in commit.paths
            )
        return self._changes_code_by_sha[commit.sha]

    def _find_file_commit(
        self, paths: list[str], version: FileVersion, check_commit: Commit | None
    ) -> Commit | None:
        """Return the newest commit that wrote one of `paths` for the task, after its spec."""
        spec_commit = self._find_spec_commit(version)
        if spec_commit is None:
            return None
        deadline = (check_commit or self._commits[0]).rank[0] + _MAX_EDIT_DELAY_SECONDS
        commits = (self._find_last_edit(path, deadline) for path in paths)
        return max((commit for commit in commits if commit and commit >= spec_commit), default=None)

    def _find_last_edit(self, path: str, deadline: int) -> Commit | None:
        """Return the newest effective commit that created `path`, or changed it by `deadline`."""
        commits = self._commits_by_path.get(path, [])
        end = bisect_right(commits, deadline, lo=min(1, len(commits)), key=lambda c: c.rank[0])
        candidates = (commits[index] for index in reversed(range(end)))
        return next((c for c in candidates if c.parents and c.sha in self._effective_shas), None)

    def _find_spec_commit(self, version: FileVersion) -> Commit | None:
        """Return the first commit of the task file or the spec beside it, at any of its paths."""
        paths = version.paths | {
            f"{get_feature_directory(path)}/{name}".lstrip("/")
            for path in version.paths
            if is_task_file(path)
            for name in _SPEC_FILE_NAMES
        }
        known_paths = paths & self._commits_by_path.keys()
        return min((self._commits_by_path[path][0] for path in known_paths), default=None)

    def _resolve_file_names(self, names: Sequence[str]) -> tuple[list[str], bool]:
        """Return the files that `names` identify, and whether a named source file is missing."""
        paths = []
        has_missing_file = False
        for name in names:
            suffix = name.removeprefix("./").lstrip("/")
            matches = [suffix] if suffix in self._tree else self._find_paths_by_suffix(suffix)
            if len(matches) == 1 and not self._is_planning_file(matches[0]):
                paths += matches
            # Names such as Node.js are not files.
            is_library = name.endswith(".js") and name[0].isupper() and "/" not in name
            has_missing_file |= not matches and is_code(name) and not is_library
        # A document after the first file is probably a reference, and not the task's output.
        return paths[:1] + [path for path in paths[1:] if not is_markdown(path)], has_missing_file

    def _find_paths_by_suffix(self, suffix: str) -> list[str]:
        """Return at most two paths that end with `suffix`, and that have its file name."""
        prefix = suffix[::-1] if "/" in suffix else f"/{suffix}"[::-1]
        start = bisect_left(self._reversed_paths, prefix)
        candidates = self._reversed_paths[start : start + 2]
        return [path[::-1] for path in candidates if path.startswith(prefix)]

    def _is_planning_file(self, path: str) -> bool:
        classifier = self._path_classifier
        return not classifier.is_product(path) and (
            classifier.is_spec_area(path) or is_task_file(path) or is_fixture_path(path)
        )

    @cached_property
    def _task_history(self) -> TaskHistory:
        spec_paths = {path for path in self._tasks.task_lists if not is_task_file(path)}
        spec_paths |= {source for path in spec_paths if (source := find_archive_source(path))}
        commits = [
            commit
            for path, path_commits in self._commits_by_path.items()
            if path in spec_paths or is_task_file(path)
            for commit in path_commits
        ]
        checkboxes = {
            (path, self._tree[path]): [task.checkbox for task in task_list.tasks]
            for path, task_list in self._tasks.task_lists.items()
        }
        return TaskHistory(self._repository, commits, spec_paths, checkboxes)

    @cached_property
    def _effective_shas(self) -> set[str]:
        """The commits that are not reverted, and are neither a revert nor a shallow boundary."""
        commits = self._history.exclude_reverted(self._commits)
        shas = {c.sha for c in commits if not c.reverts or self._is_reapplication(c)}
        return shas - self._history.shallow_commits

    def _is_reapplication(self, commit: Commit) -> bool:
        targets = map(self._history.commits.get, commit.reverts)
        return any(target and target.reverts for target in targets)

    @cached_property
    def _commits_by_path(self) -> dict[str, list[Commit]]:
        """The non-merge commits that changed each path, oldest first."""
        commits_by_path: dict[str, list[Commit]] = {}
        for commit in reversed(self._commits):
            for path in () if commit.parents[1:] else commit.paths:
                commits_by_path.setdefault(path, []).append(commit)
        return commits_by_path

    @cached_property
    def _reversed_paths(self) -> list[str]:
        """The tree's paths, each reversed and then sorted, for a binary search by suffix."""
        return sorted(path[::-1] for path in self._tree)

    @cached_property
    def _merge_by_sha(self) -> dict[str, str]:
        """The innermost merge that brought in each commit, or "" for the default branch's own."""
        commits = self._history.commits
        merge_by_sha: dict[str, str] = {}
        pending = self._tips[::-1]
        while pending:
            sha, merge = pending.pop()
            # The oldest merge is pushed last, so it is the first to claim a shared commit.
            while sha in commits and sha not in merge_by_sha:
                merge_by_sha[sha] = merge
                pending += [(parent, sha) for parent in commits[sha].parents[1:]]
                sha = next(iter(commits[sha].parents), "")
        return merge_by_sha

    @cached_property
    def _commits_by_merge(self) -> dict[str, list[Commit]]:
        commits_by_merge: dict[str, list[Commit]] = {}
        for sha, merge in self._merge_by_sha.items():
            commits_by_merge.setdefault(merge, []).append(self._history.commits[sha])
        return commits_by_merge
