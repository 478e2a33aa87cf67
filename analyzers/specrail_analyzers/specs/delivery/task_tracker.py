"""Tracks the tasks in the current files, and the evidence in the committed ones."""

from collections import Counter
from collections.abc import Callable, Sequence

from specrail_analyzers.git.refs import RefState
from specrail_analyzers.git.runner import PARTIAL_CLONE_REASON, GitError
from specrail_analyzers.specs.delivery.states import Evidence, TaskProgress, TaskStatus
from specrail_analyzers.specs.delivery.task_evidence import TaskEvidenceView
from specrail_analyzers.specs.index import IndexChange, SpecIndex
from specrail_analyzers.specs.model import Requirement, Spec
from specrail_analyzers.specs.tasks.index import TaskIndex, TaskRef
from specrail_analyzers.specs.tasks.matching import match_checkboxes
from specrail_analyzers.specs.tasks.paths import find_change_directory, is_task_file
from specrail_analyzers.workspace.repository import Repository

# Returns the trees that make up the default branch and, if HEAD is ahead, those with it merged.
type TreeLoader = Callable[[], Sequence[Sequence[dict[str, str]]]]


class TaskTracker:
    def __init__(self, repository: Repository, index: SpecIndex) -> None:
        self._repository = repository
        self._index = index
        self._current = TaskIndex(repository.blobs.files, index, is_committed=False)
        self._ref_state = RefState()
        self._load_trees: TreeLoader = list
        self._views: list[TaskEvidenceView] | None = None
        self._git_error: str | None = None
        # By path, the index of each current task in the committed file.
        self._committed_indexes: dict[str, dict[int, int]] = {}
        self._progress_by_path: dict[str, TaskProgress] = {}

    def set_ref_state(self, ref_state: RefState, load_trees: TreeLoader) -> None:
        self._load_trees = load_trees
        if ref_state != self._ref_state or self._repository.blobs.missing_blobs:
            self._ref_state, self._views, self._git_error = ref_state, None, None
            self._committed_indexes.clear()

    def apply_index_change(self, change: IndexChange) -> set[str]:
        """Return the keys of the requirements whose tasks or task evidence may have changed."""
        keys = self._current.update(change.paths)
        has_task_changes = any(is_task_file(p) or find_change_directory(p) for p in change.paths)
        if keys or has_task_changes or change.specs_changed:
            self._progress_by_path.clear()
        for path in change.paths:
            self._committed_indexes.pop(path, None)
            self._progress_by_path.pop(path, None)
        for view in self._views or ():
            if change.specs_changed:
                keys |= view.tasks.update(view.tasks.task_lists)
            else:
                keys |= view.tasks.refresh(change.dependency_keys)
        return keys

    def find_evidence(self, requirement: Requirement, view_index: int) -> list[Evidence]:
        """Return the evidence on the default branch (view 0), or with HEAD merged in (view 1)."""
        try:
            views = self._get_views()
            return views[view_index].find_evidence(requirement) if views else []
        except GitError as error:
            self._record_git_error(error)
            return []

    def find_removed_identifier(self, requirement: Requirement) -> str | None:
        """Return the identifier whose removal made `find_evidence` return nothing, if any."""
        identifiers = self._views and self._views[-1].find_removed_identifiers(requirement)
        return min(identifiers) if identifiers else None

    @property
    def may_be_incomplete(self) -> bool:
        return bool(self._git_error) or any(view.may_be_incomplete for view in self._views or ())

    def get_incomplete_reason(self, requirement: Requirement) -> str | None:
        """Return why `find_evidence` may have missed evidence for `requirement`, if it may."""
        is_incomplete = any(view.is_incomplete(requirement) for view in self._views or ())
        return PARTIAL_CLONE_REASON if is_incomplete else self._git_error

    def find_tasks(self, requirement: Requirement) -> tuple[TaskStatus, ...]:
        """Return the tasks that name `requirement` in the current files."""
        return tuple(map(self._get_task_status, self._current.find_tasks(requirement)))

    def compute_progress(self, spec: Spec) -> TaskProgress:
        """Count the tasks of `spec`'s feature, or else those that name its requirements."""
        if spec.path not in self._progress_by_path:
            self._progress_by_path[spec.path] = self._count_tasks(spec)
        return self._progress_by_path[spec.path]

    def _count_tasks(self, spec: Spec) -> TaskProgress:
        is_delta = find_change_directory(spec.path) is not None
        paths = [spec.path] if is_delta else self._current.find_spec_files(spec)
        refs = {ref for path in paths for ref in self._current.iter_feature_tasks(path)}
        if not refs and self._current.task_lists:
            requirements = self._index.catalog.iter_deliverable(spec.path)
            refs = {ref for r in requirements for ref in self._current.find_tasks(r)}
        states = Counter(self._current.get_task(ref).checkbox.state for ref in refs)
        return TaskProgress(states["done"], len(refs) - states["cancelled"])

    def _get_task_status(self, ref: TaskRef) -> TaskStatus:
        task = self._current.get_task(ref)
        try:
            is_corroborated = task.is_done and self._is_corroborated(ref)
        except GitError as error:
            self._record_git_error(error)
            is_corroborated = False
        return TaskStatus(
            ref.path, task.line, task.label, task.is_done, is_corroborated, task.is_required
        )

    def _is_corroborated(self, ref: TaskRef) -> bool:
        views = self._get_views()
        if not views or ref.path not in views[-1].tasks.task_lists:
            return False
        if ref.path not in self._committed_indexes:
            committed, current = (
                [task.checkbox for task in tasks.task_lists[ref.path].tasks]
                for tasks in (views[-1].tasks, self._current)
            )
            self._committed_indexes[ref.path] = match_checkboxes(committed, current)
        index = self._committed_indexes[ref.path].get(ref.task_index)
        return index is not None and bool(
            views[-1].corroborator.find_commit(TaskRef(ref.path, index))
        )

    def _get_views(self) -> list[TaskEvidenceView]:
        if self._views is None:
            self._views = [
                TaskEvidenceView(
                    self._repository,
                    self._index,
                    self._ref_state,
                    {path: blob for tree in reversed(trees) for path, blob in tree.items()},
                    self._ref_state.head if view_index else None,
                )
                for view_index, trees in enumerate(self._load_trees())
            ]
        return self._views

    def _record_git_error(self, error: GitError) -> None:
        self._views, self._git_error = [], f"git could not read the history ({error})"
