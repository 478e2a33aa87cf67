"""Derives `task` and `feature` evidence from the committed tasks of one branch."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from specrail_analyzers.formatting import pluralize
from specrail_analyzers.git.history import Commit
from specrail_analyzers.git.refs import RefState
from specrail_analyzers.git.runner import find_blobs, is_partial
from specrail_analyzers.languages.file_types import is_code, is_markdown
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.serialization import TransientDict
from specrail_analyzers.specs.delivery.removed_code import RemovedCode
from specrail_analyzers.specs.delivery.states import Evidence, EvidenceKind
from specrail_analyzers.specs.delivery.task_corroboration import TaskCorroborator
from specrail_analyzers.specs.dialects.feature import parse_feature_path
from specrail_analyzers.specs.index import SpecIndex
from specrail_analyzers.specs.model import Requirement
from specrail_analyzers.specs.tasks.index import TaskIndex, TaskRef
from specrail_analyzers.specs.tasks.paths import get_feature_directory, is_archived, is_task_file
from specrail_analyzers.specs.tasks.scanners import create_delivered_id_scanner
from specrail_analyzers.workspace.discovery import get_file_name
from specrail_analyzers.workspace.repository import Repository, Revision
lazy from specrail_analyzers.specs.tasks import wording

# A success criterion is an outcome, such as "90% of users finish in a minute", and not code.
_SUCCESS_CRITERION = compile_lazily(r"SC-?[A-Z]?\d")
# Most features have a few tasks that leave no trace in git, such as "Open a pull request".
_MAX_CLAIM_SHARE = 0.25
# Fewer deleted files suggest an ordinary refactoring, and not the removal of a feature.
_MIN_DELETED_FILE_COUNT = 5


class _Delivery(NamedTuple):
    """One item of evidence, and the commits that corroborate its tasks."""

    evidence: Evidence
    commits: frozenset[Commit]
    # The identifiers that those tasks name, and that are not in the code.
    missing_identifiers: set[str]


class _Feature(NamedTuple):
    # The IDs in its spec file when its last task was checked, or None if that blob is missing.
    identifiers: frozenset[str] | None
    # None for an archived OpenSpec change that was not completed.
    delivery: _Delivery | None


class _Completion(NamedTuple):
    """The completed tasks of a feature or an OpenSpec change."""

    delivery: _Delivery
    # The spec file when the last task was checked, as `COMMIT_ID:./path`.
    spec_revision: str


class TaskEvidenceView:
    """The evidence in `tree`, which has the commits of `tips` and of `unmerged_tip`."""

    def __init__(
        self,
        repository: Repository,
        index: SpecIndex,
        ref_state: RefState,
        tree: dict[str, str],
        unmerged_tip: str | None,
    ) -> None:
        self.tasks = TaskIndex(Revision(repository.blobs, tree), index, is_committed=True)
        self._repository = repository
        self._index = index
        self._ref_state = ref_state
        self._tree = tree
        self._unmerged_tip = unmerged_tip
        self._removed_code = RemovedCode(repository, tree, index.path_classifier)
        self._changed_names = TransientDict[str, set[str]]()
        self._missing_paths = {
            path
            for path, blob in repository.blobs.missing_blobs
            if tree.get(path) == blob
            and (is_task_file(path) or index.path_classifier.is_spec(path))
        }

    @cached_property
    def corroborator(self) -> TaskCorroborator:
        return TaskCorroborator(
            self._repository,
            self._repository.load_history(self._ref_state),
            self._ref_state.default_tips,
            self._unmerged_tip,
            self._tree,
            self.tasks,
            self._index.path_classifier,
        )

    @cached_property
    def _is_partial(self) -> bool:
        return is_partial(self._repository.root)

    def find_evidence(self, requirement: Requirement) -> list[Evidence]:
        deliveries = self._find_deliveries(requirement)
        removed = self._find_removed_identifiers(requirement, deliveries)
        return [] if removed or removed is None else [delivery.evidence for delivery in deliveries]

    def find_removed_identifiers(self, requirement: Requirement) -> set[str] | None:
        """Return the identifiers whose removal withdraws the evidence for `requirement`.

        Return None if a partial clone lacks the code that may have had them.
        """
        return self._find_removed_identifiers(requirement, self._find_deliveries(requirement))

    def _find_removed_identifiers(
        self, requirement: Requirement, deliveries: Sequence[_Delivery]
    ) -> set[str] | None:
        # A later OpenSpec change replaces the text that an earlier one delivered.
        if deliveries and deliveries[0].evidence.kind == EvidenceKind.FEATURE:
            deliveries = [max(deliveries, key=lambda delivery: max(delivery.commits))]
        candidates = {name for delivery in deliveries for name in delivery.missing_identifiers}
        missing = deliveries and self._removed_code.find_missing(requirement.definition, candidates)
        if not missing:
            return set()
        commits = frozenset(commit for delivery in deliveries for commit in delivery.commits)
        task_paths = frozenset(filter(None, (delivery.evidence.path for delivery in deliveries)))
        paths = self.corroborator.find_delivered_paths(commits, task_paths)
        return self._removed_code.filter_removed(missing, max(commits).sha, paths)

    def _find_deliveries(self, requirement: Requirement) -> list[_Delivery]:
        if not self.tasks.task_lists:
            return []
        if not self.tasks.is_named(requirement):
            return self._find_feature_deliveries(requirement)
        deliveries = []
        for ref, commit in self._corroborate_tasks(self.tasks.find_tasks(requirement)).items():
            task = self.tasks.get_task(ref)
            evidence = Evidence(EvidenceKind.TASK, ref.path, task.line, commit, task.label)
            deliveries.append(self._create_delivery(evidence, {ref: commit}))
        return deliveries

    def _create_delivery(self, evidence: Evidence, commits: dict[TaskRef, Commit]) -> _Delivery:
        identifiers = (name for ref in commits for name in self.tasks.get_task(ref).identifiers)
        missing_identifiers = self._removed_code.filter_missing(identifiers)
        return _Delivery(evidence, frozenset(commits.values()), missing_identifiers)

    @property
    def may_be_incomplete(self) -> bool:
        return bool(self._missing_paths or (self.tasks.task_lists and self._is_partial))

    def is_incomplete(self, requirement: Requirement) -> bool:
        """Return whether a partial clone lacks a file that may hold evidence for `requirement`."""
        if not self.may_be_incomplete:
            return False
        spec_paths = {requirement.spec.path, *self.tasks.find_spec_files(requirement.spec)}
        refs = self.tasks.find_tasks(requirement)
        refs += (ref for path in spec_paths for ref in self.tasks.iter_feature_tasks(path))
        paths = {ref.path for ref in refs if self.tasks.get_task(ref).is_done}
        return (
            any(map(is_task_file, self._missing_paths))
            or not spec_paths.isdisjoint(self._missing_paths)
            or any(
                self._features[p].identifiers is None for p in spec_paths & self._features.keys()
            )
            or any(self.corroborator.get_version(path).is_incomplete for path in paths)
            or self.find_removed_identifiers(requirement) is None
        )

    def _corroborate_tasks(
        self, refs: Sequence[TaskRef], max_claim_share: float = 0
    ) -> dict[TaskRef, Commit]:
        """Return the corroborated `refs`, or none if they are not all done.

        A required task that git does not corroborate is a claim, unless it changes no files, as
        in "Run the tests". No claim may name a missing file, and at most `max_claim_share` of the
        tasks may be claims.
        """
        tasks = {ref: self.tasks.get_task(ref) for ref in refs}
        required = {ref: task for ref, task in tasks.items() if task.is_required}
        if not all(task.is_done for task in required.values()):
            return {}
        commits = {ref: commit for ref in refs if (commit := self.corroborator.find_commit(ref))}
        uncorroborated = [task for ref, task in required.items() if ref not in commits]
        claim_count = sum(task.changes_files for task in uncorroborated)
        if claim_count > max_claim_share * (claim_count + len(commits)):
            return {}
        return {} if any(map(self.corroborator.names_missing_file, uncorroborated)) else commits

    def _find_feature_deliveries(self, requirement: Requirement) -> list[_Delivery]:
        if _SUCCESS_CRITERION.match(requirement.id):
            return []
        names = requirement.definition.get_ids()
        deliveries = []
        for path in self.tasks.find_spec_files(requirement.spec):
            feature = self._features.get(path)
            if not feature or not feature.identifiers or feature.identifiers.isdisjoint(names):
                continue
            if feature.delivery:
                deliveries.append(feature.delivery)
            elif is_archived(path):
                # The main spec now has this unfinished change's text. Archives sort by date.
                deliveries.clear()
        is_excluded = deliveries and wording.is_excluded(requirement.definition.text.encode())
        return [] if is_excluded else deliveries

    @cached_property
    def _features(self) -> dict[str, _Feature]:
        """The features whose tasks are complete or archived, by the path of their spec file."""
        paths = [path for path in self._tree if is_markdown(path) and parse_feature_path(path)]
        completions = {path: c for path in paths if (c := self._find_completion(path))}
        blobs = find_blobs(self._repository.root, [c.spec_revision for c in completions.values()])
        blob_by_path: dict[str, str | None] = {p: self._tree[p] for p in paths if is_archived(p)}
        blob_by_path |= zip(completions, blobs, strict=True)
        results = self._repository.blobs.scan(
            create_delivered_id_scanner(self._index.config.pattern),
            {(path, blob) for path, blob in blob_by_path.items() if blob},
        )
        identifiers = {p: ids for (p, _), ids in results.items() if isinstance(ids, frozenset)}
        return {
            p: _Feature(identifiers.get(p), completions[p].delivery if p in completions else None)
            for p in blob_by_path
        }

    @cached_property
    def _file_names(self) -> set[str]:
        return set(map(get_file_name, self._tree))

    def _get_changed_names(self, commit: Commit) -> set[str]:
        # Cached, because one commit, such as an import, can complete every feature.
        if commit.sha not in self._changed_names:
            self._changed_names[commit.sha] = set(map(get_file_name, commit.paths))
        return self._changed_names[commit.sha]

    def _is_deleted(self, refs: Sequence[TaskRef], commits: Iterable[Commit]) -> bool:
        """Return whether most source files that `refs` name and `commits` changed are deleted.

        Files are compared by name, so a move to another directory is not a deletion.
        """
        names = {
            get_file_name(name)
            for task in map(self.tasks.get_task, refs)
            if not wording.is_removal(task.checkbox.title)
            for name in task.file_names
            if is_code(name)
        }
        names = {
            name for commit in set(commits) for name in names & self._get_changed_names(commit)
        }
        deleted_count = len(names - self._file_names)
        return deleted_count >= _MIN_DELETED_FILE_COUNT and 2 * deleted_count > len(names)

    def _find_completion(self, spec_path: str) -> _Completion | None:
        refs = list(self.tasks.iter_feature_tasks(spec_path))
        if "\n" in spec_path or not (commits := self._corroborate_tasks(refs, _MAX_CLAIM_SHARE)):
            return None
        if self._is_deleted(refs, commits.values()):
            return None
        required = [ref for ref in refs if self.tasks.get_task(ref).is_required]
        events = (
            self.corroborator.get_version(ref.path).check_events.get(ref.task_index)
            for ref in required
        )
        if not (last_event := max(filter(None, events), default=None)):
            return None
        relative_path = spec_path.removeprefix(get_feature_directory(spec_path))
        previous_path = get_feature_directory(last_event.path) + relative_path
        description = f"{len(required)} of {pluralize(len(required), 'required task')} checked"
        first_line = self.tasks.get_task(refs[0]).line
        evidence = Evidence(
            EvidenceKind.FEATURE, refs[0].path, first_line, max(commits.values()), description
        )
        spec_revision = f"{last_event.commit.sha}:./{previous_path}"
        return _Completion(self._create_delivery(evidence, commits), spec_revision)
