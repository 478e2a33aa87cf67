"""Indexes the tasks of a file source by the requirements that they name."""

from bisect import bisect_right
from collections.abc import Hashable, Iterable, Iterator, Set
from typing import NamedTuple

from specrail_analyzers.dependency_index import DependencyIndex
from specrail_analyzers.serialization import LazyDict
from specrail_analyzers.specs.bmad_paths import get_artifact_kind, is_sprint_status
from specrail_analyzers.specs.features import get_application
from specrail_analyzers.specs.index import SpecIndex
from specrail_analyzers.specs.model import Requirement, Spec
from specrail_analyzers.specs.references import ScannedReferences
from specrail_analyzers.specs.resolved_references import ResolvedReference
from specrail_analyzers.specs.tasks.matching import is_same_story
from specrail_analyzers.specs.tasks.model import Task, TaskList
from specrail_analyzers.specs.tasks.paths import (
    find_change_directory,
    find_delta_scope,
    get_feature_directory,
    is_task_file,
)
from specrail_analyzers.specs.tasks.scanners import TASK_LIST_SCANNER
from specrail_analyzers.workspace.file_source import FileSource


class TaskRef(NamedTuple):
    path: str
    task_index: int


class TaskIndex:
    """The task files of `file_source`, and its specs that have checkboxes on their requirements."""

    def __init__(self, file_source: FileSource, index: SpecIndex, *, is_committed: bool) -> None:
        self.task_lists = LazyDict[str, TaskList]()
        self._file_source = file_source
        self._index = index
        self._is_committed = is_committed
        self._scanned = LazyDict[str, ScannedReferences]()
        # By path and key. A requirement that a file only defers has an entry without tasks.
        self._task_indexes: dict[str, dict[str, set[int]]] = {}
        self._task_index_by_definition: dict[str, dict[str, int]] = {}
        self._named_keys = DependencyIndex[str]()
        self._dependency_index = DependencyIndex[str]()
        self._task_files_by_directory = DependencyIndex[str]()
        self._deltas_by_scope = DependencyIndex[str]()
        self._story_files_by_number = DependencyIndex[str]()
        # By story number, for each sprint status file.
        self._sprint_entries: dict[str, dict[str, list[TaskRef]]] = {}
        self.update(file_source.paths)

    def update(self, changed: Iterable[str]) -> set[str]:
        """Rescan the `changed` paths, and return the keys whose tasks may have changed."""
        is_spec = self._index.path_classifier.is_spec
        paths = {
            path
            for path in changed
            if is_task_file(path) or (is_spec(path) and "/checklists/" not in path)
        }
        results = self._file_source.scan(TASK_LIST_SCANNER, paths & self._file_source.paths)
        task_lists = {p: result for p, result in results.items() if isinstance(result, TaskList)}
        scanned = self._index.scan_files(self._file_source, task_lists)
        stale_paths = task_lists.keys() | (paths & self.task_lists.keys())
        previous = {path: self._get_contents(path) for path in stale_paths}
        for path in paths:
            self.task_lists.pop(path, None)
            self._scanned.pop(path, None)
            self._sprint_entries.pop(path, None)
            self._task_index_by_definition.pop(path, None)
            scope = find_delta_scope(path) if path in results else None
            self._deltas_by_scope.set_dependencies(path, [scope] if scope else ())
            directories = [get_feature_directory(path)] if path in task_lists else []
            self._task_files_by_directory.set_dependencies(
                path, directories if is_task_file(path) else ()
            )
            if path in task_lists:
                self._add_task_list(path, task_lists[path], scanned.get(path, ScannedReferences()))
            is_story = path in task_lists and get_artifact_kind(path) == "story"
            self._story_files_by_number.set_dependencies(
                path, [task.checkbox.id for task in task_lists[path].tasks] if is_story else ()
            )
        edited_paths = {path for path in stale_paths if previous[path] != self._get_contents(path)}
        if any(get_artifact_kind(path) == "story" for path in edited_paths):
            edited_paths |= {p for p in self.task_lists if get_artifact_kind(p) == "epics"}
        if any(map(is_sprint_status, edited_paths)):
            edited_paths |= set(filter(get_artifact_kind, self.task_lists))
        keys = {key for path in stale_paths | edited_paths for key in self._resolve(path)}
        for path in edited_paths:
            keys.update(self._task_indexes.get(path, ()))
            keys.update(r.key for r in self._index.catalog.get_definitions(path))
        return keys

    def refresh(self, dependency_keys: Set[Hashable]) -> set[str]:
        """Re-resolve the dependents of `dependency_keys`, and return the affected keys."""
        paths = self._dependency_index.get_dependents(dependency_keys)
        return {key for path in paths for key in self._resolve(path)}

    def get_task(self, ref: TaskRef) -> Task:
        return self.task_lists[ref.path].tasks[ref.task_index]

    def find_tasks(self, requirement: Requirement) -> list[TaskRef]:
        """Return the tasks that name `requirement`, and the checkbox on its definition."""
        refs = {
            self._find_sprint_entry(self._find_story_file(TaskRef(path, task_index)))
            for path in self._named_keys.get_dependents([requirement.key])
            for task_index in self._task_indexes[path][requirement.key]
        }
        if task_index_by_id := self._task_index_by_definition.get(requirement.spec.path):
            names = [name for name in requirement.definition.get_ids() if name in task_index_by_id]
            refs.update(TaskRef(requirement.spec.path, task_index_by_id[n]) for n in names[:1])
        return sorted(refs)

    def is_named(self, requirement: Requirement) -> bool:
        """Return whether a task names `requirement`, or a task file defers it."""
        return self._named_keys.has_dependents(requirement.key) or bool(
            self.find_tasks(requirement)
        )

    def find_spec_files(self, spec: Spec) -> list[str]:
        """Return the files whose directories have the tasks of `spec`.

        For OpenSpec those are the deltas of its capability.
        """
        if spec.dialect == "openspec":
            return sorted(self._deltas_by_scope.get_dependents([spec.scope]))
        return [spec.path] if spec.directory else []

    def iter_feature_tasks(self, spec_path: str) -> Iterator[TaskRef]:
        """Yield the tasks of the feature or OpenSpec change that contains `spec_path`."""
        directory = get_feature_directory(spec_path)
        for path in sorted(self._task_files_by_directory.get_dependents([directory])):
            yield from (TaskRef(path, i) for i in range(len(self.task_lists[path].tasks)))

    def _get_contents(self, path: str) -> tuple[TaskList | None, dict[str, int] | None]:
        return self.task_lists.get(path), self._task_index_by_definition.get(path)

    def _find_story_file(self, ref: TaskRef) -> TaskRef:
        """Return the story file's task for a story of an epics file, if it has one, or `ref`."""
        if get_artifact_kind(ref.path) != "epics":
            return ref
        planned = self.get_task(ref).checkbox
        paths = [
            path
            for path in self._story_files_by_number.get_dependents([planned.id])
            if get_application(path) == get_application(ref.path)
            and is_same_story(planned, self.task_lists[path].tasks[0].checkbox)
        ]
        return TaskRef(paths[0], 0) if len(paths) == 1 else ref

    def _find_sprint_entry(self, ref: TaskRef) -> TaskRef:
        """Return the sprint status file's entry for a story if its state differs, or else `ref`."""
        if not (self._sprint_entries and get_artifact_kind(ref.path)):
            return ref
        story = self.get_task(ref).checkbox
        entries = [
            entry
            for path, entries_by_number in self._sprint_entries.items()
            if get_application(path) == get_application(ref.path)
            for entry in entries_by_number.get(story.id, ())
            if is_same_story(story, self.get_task(entry).checkbox)
        ]
        # A story file lists the files that it changed, which helps to corroborate it.
        differs = len(entries) == 1 and self.get_task(entries[0]).checkbox.state != story.state
        return entries[0] if differs else ref

    def _add_task_list(self, path: str, task_list: TaskList, scanned: ScannedReferences) -> None:
        if is_sprint_status(path):
            entries = self._sprint_entries[path] = {}
            for index, task in enumerate(task_list.tasks):
                entries.setdefault(task.checkbox.id, []).append(TaskRef(path, index))
        index_by_line = {task.line: index for index, task in enumerate(task_list.tasks)}
        index_by_id = {
            definition.id: index_by_line[definition.span.line]
            for definition in reversed(scanned.document.definitions if scanned.document else ())
            if definition.span.line in index_by_line
        }
        if is_task_file(path):
            self._scanned[path] = scanned
        elif not index_by_id:
            return
        self.task_lists[path] = task_list
        self._task_index_by_definition[path] = index_by_id

    def _resolve(self, path: str) -> set[str]:
        """Resolve the citations in `path`, and return the keys whose task indexes changed."""
        previous = self._task_indexes.pop(path, {})
        current: dict[str, set[int]] = {}
        references = self._index.references_by_path.get(path) if path in self._scanned else None
        if self._is_committed and path in self._scanned:
            references = self._index.resolve_committed_references(path, self._scanned[path])
        for key, key_references in references.by_key.items() if references else ():
            if self._is_own_requirement(path, key):
                for reference in key_references:
                    indexes = _find_task_indexes(self.task_lists[path], reference)
                    if indexes is not None:
                        current.setdefault(key, set()).update(indexes)
        if current:
            self._task_indexes[path] = current
        self._named_keys.set_dependencies(path, current)
        self._dependency_index.set_dependencies(
            path, references.dependency_keys if references else ()
        )
        return {key for key in {*previous, *current} if previous.get(key) != current.get(key)}

    def _is_own_requirement(self, path: str, key: str) -> bool:
        """Return False for another feature's requirement, which a task cites only as context."""
        catalog = self._index.catalog
        spec = catalog[key].spec
        if not spec.scope or find_change_directory(path):
            return True
        return catalog.features.find_enclosing_scope(path) in (None, spec.scope)


def _find_task_indexes(task_list: TaskList, reference: ResolvedReference) -> Iterable[int] | None:
    """Return the tasks that `reference` assigns, which are none if it is deferred.

    Return None if it is neither part of a task nor deferred.
    """
    position = (reference.span.line, reference.span.column)
    ranges = task_list.deferred_ranges
    index = bisect_right(ranges, position, key=lambda deferred_range: deferred_range[0]) - 1
    if index >= 0 and position < ranges[index][1]:
        return ()
    return task_list.task_indexes_by_line.get(reference.span.line)
