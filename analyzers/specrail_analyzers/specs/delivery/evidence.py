"""Collects the evidence that lands each requirement."""

from collections.abc import Hashable, Iterable, Sequence, Set
from functools import cached_property

from specrail_analyzers.config.settings import TraceConfig
from specrail_analyzers.dependency_index import DependencyIndex
from specrail_analyzers.git.history import Commit, History
from specrail_analyzers.git.refs import RefState
from specrail_analyzers.git.runner import PARTIAL_CLONE_REASON
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.delivery.committed_references import (
    CommittedReferences,
    Tree,
    can_have_evidence,
)
from specrail_analyzers.specs.delivery.failed_builds import FailedBuilds
from specrail_analyzers.specs.delivery.spec_versions import SpecVersions
from specrail_analyzers.specs.delivery.states import Evidence, EvidenceKind, filter_evidence
from specrail_analyzers.specs.delivery.subjects import SubjectIndex
from specrail_analyzers.specs.delivery.task_tracker import TaskTracker
from specrail_analyzers.specs.index import SpecIndex
from specrail_analyzers.specs.model import Requirement
from specrail_analyzers.specs.selection import collect_dependency_keys, resolve_citations
from specrail_analyzers.workspace.repository import Repository

# `spec: add FR-003` has a commit type and a description, and is not a `Spec:` line.
_SPEC_COMMIT_TYPE = compile_lazily(r"spec: [a-z]+ ")


class EvidenceIndex:
    """The evidence for one `RefState`.

    It has one view for the default branch. If HEAD is ahead, a second view has HEAD merged in.
    """

    def __init__(
        self,
        repository: Repository,
        ref_state: RefState,
        index: SpecIndex,
        config: TraceConfig,
        references: CommittedReferences,
        spec_lines: SpecLineIndex,
        tasks: TaskTracker,
    ) -> None:
        self.ref_state = ref_state
        self._repository = repository
        self._config = config
        self._is_code = index.path_classifier.is_product_code
        self._references = references
        self._spec_lines = spec_lines
        self._tasks = tasks
        tasks.set_ref_state(ref_state, lambda: self._trees)
        history = self._history = repository.load_history(ref_state)
        self._default_branch_shas = history.find_reachable(ref_state.default_tips)
        self._is_ahead = (
            ref_state.head is not None and ref_state.head not in self._default_branch_shas
        )
        self._head_shas = history.find_reachable(filter(None, [ref_state.head]))
        self.commits = history.sort_newest_first(self._default_branch_shas | self._head_shas)
        landed = [commit for commit in self.commits if commit.sha in self._default_branch_shas]
        views = (landed, self.commits) if self._is_ahead else (landed,)
        unreverted = [list(history.exclude_reverted(commits)) for commits in views]
        spec_lines.index_commits(
            commit
            for commits in unreverted
            for commit in filter_implementing_commits(history, commits, index)
        )
        # These two have one entry per view.
        self._unreverted_shas = [{commit.sha for commit in commits} for commits in unreverted]
        self.failed_builds = [FailedBuilds(repository, index, commits) for commits in unreverted]
        self.spec_versions = SpecVersions(repository, index, self.commits)
        self.subjects = SubjectIndex(index, history, self.commits, self.spec_versions)

    def get_evidence(
        self, requirement: Requirement
    ) -> tuple[tuple[Evidence, ...], tuple[Evidence, ...]]:
        """Return the evidence on the default branch, and the evidence with HEAD merged in."""
        kinds = self.get_evidence_kinds(requirement)
        views = []
        for view_index, shas in enumerate(self._unreverted_shas):
            evidence: list[Evidence] = []
            if EvidenceKind.COMMIT in kinds:
                evidence += (
                    Evidence(EvidenceKind.COMMIT, commit=commit, description=commit.subject)
                    for commit in self._find_commits(requirement, shas)
                )
            if EvidenceKind.CITATION in kinds:
                evidence += self._references.find_citations(
                    requirement.key, self._trees[view_index]
                )
            if EvidenceKind.TEST in kinds:
                evidence += self._references.find_tests(requirement.key, self._trees[view_index])
            if any(kind.is_weak for kind in kinds):
                task_evidence = self._tasks.find_evidence(requirement, view_index)
                evidence += filter_evidence(task_evidence, *kinds)
            views.append(tuple(evidence))
        return views[0], views[-1]

    @property
    def may_be_incomplete(self) -> bool:
        """Whether `get_incomplete_reason` can return a reason for any requirement."""
        return bool(
            self.ref_state.incomplete_reason
            or self._repository.blobs.missing_blobs
            or self._tasks.may_be_incomplete
        )

    def get_incomplete_reason(self, requirement: Requirement) -> str | None:
        """Return why evidence for `requirement` may be missing, or None if all of it was read."""
        kinds = self.get_evidence_kinds(requirement)
        is_unread = (
            EvidenceKind.CITATION in kinds and any(map(self._is_code, self._unread_paths))
        ) or (EvidenceKind.TEST in kinds and any(map(can_have_evidence, self._unread_paths)))
        reason = self.ref_state.incomplete_reason or (PARTIAL_CLONE_REASON if is_unread else None)
        if not reason and any(kind.is_weak for kind in kinds):
            return self._tasks.get_incomplete_reason(requirement)
        return reason

    def get_evidence_kinds(self, requirement: Requirement) -> Sequence[EvidenceKind]:
        """Return the kinds of evidence that can land `requirement`."""
        if self._config.evidence is not None:
            return [kind for kind in EvidenceKind if kind in self._config.evidence]
        return [EvidenceKind.COMMIT] if requirement.spec.dialect == "table" else list(EvidenceKind)

    def _find_commits(self, requirement: Requirement, shas: Set[str]) -> Sequence[Commit]:
        """Return the commits among `shas` that land `requirement`, newest first."""
        commits = self._spec_lines.find_commits(requirement.key, shas)
        if requirement.spec.dialect == "table":
            return commits
        with_spec_line = (
            c for c in commits if c.spec_lines[1:] or not _SPEC_COMMIT_TYPE.match(c.subject)
        )
        return sorted(
            [*with_spec_line, *self.subjects.find_commits(requirement, shas)], reverse=True
        )

    @cached_property
    def _unread_paths(self) -> list[str]:
        """The paths whose blob in any view is missing from a partial clone."""
        trees = [tree for view in self._trees for tree in view]
        return [
            path
            for path, blob in self._repository.blobs.missing_blobs
            if any(tree.get(path) == blob for tree in trees)
        ]

    @cached_property
    def _trees(self) -> list[list[Tree]]:
        """The trees that make up each view."""
        tips, head = self.ref_state.default_tips, self.ref_state.head
        # A tip that is an ancestor of the other tip is outdated.
        current_tips = [t for t in tips if t not in self._history.find_reachable(set(tips) - {t})]
        trees = [[self._repository.list_blobs(tip) for tip in current_tips]]
        if head and self._is_ahead:
            merge_base = max(
                (self._history.commits[sha] for sha in self._head_shas & self._default_branch_shas),
                default=None,
            )
            base_tree = self._repository.list_blobs(merge_base.sha) if merge_base else {}
            head_tree = self._repository.list_blobs(head)
            changed_paths = {path for path, _ in base_tree.items() ^ head_tree.items()}
            unchanged_trees = [
                {p: blob for p, blob in tree.items() if p not in changed_paths} for tree in trees[0]
            ]
            changed_tree = {path: head_tree[path] for path in changed_paths & head_tree.keys()}
            trees.append([*unchanged_trees, changed_tree])
        self._references.index_trees(tree for view in trees for tree in view)
        return trees


def filter_implementing_commits(
    history: History, commits: list[Commit], index: SpecIndex
) -> list[Commit]:
    """Return the `commits` that have a `Spec:` line and change product files."""
    return [
        commit
        for commit in commits
        if commit.spec_lines
        and not (commit.reverts and commit.subject.startswith("Revert"))
        # At the boundary of a shallow clone, every file appears to be added.
        and commit.sha not in history.shallow_commits
        and any(map(index.is_product, commit.paths))
    ]


class SpecLineIndex:
    """The requirements that each commit's `Spec:` lines resolve to in the current catalog."""

    def __init__(self, index: SpecIndex) -> None:
        self._index = index
        self._commits: dict[str, Commit] = {}
        self._dependency_index = DependencyIndex[str]()
        self._referenced_keys = DependencyIndex[str]()

    def index_commits(self, commits: Iterable[Commit]) -> None:
        for commit in commits:
            if commit.sha not in self._commits:
                self._commits[commit.sha] = commit
                self._resolve(commit)

    def refresh(self, dependency_keys: Set[Hashable]) -> set[str]:
        """Re-resolve the dependents of `dependency_keys`, and return the affected
        requirement keys.
        """
        affected = self._dependency_index.get_dependents(dependency_keys)
        return {str(key) for sha in affected for key in self._resolve(self._commits[sha])}

    def find_commits(self, key: str, candidate_shas: Set[str]) -> tuple[Commit, ...]:
        """Return the commits among `candidate_shas` that name `key`, newest first."""
        shas = self._referenced_keys.get_dependents([key]) & candidate_shas
        return tuple(sorted(map(self._commits.__getitem__, shas), reverse=True))

    def _resolve(self, commit: Commit) -> Set[Hashable]:
        resolutions = list(
            resolve_citations(self._index, commit.spec_lines, commit.author_time, commit.paths)
        )
        dependency_keys = collect_dependency_keys(self._index, commit.spec_lines, resolutions)
        self._dependency_index.set_dependencies(commit.sha, dependency_keys)
        keys = (
            resolution.requirements[0].key
            for _, resolution in resolutions
            if resolution.status == "found"
        )
        return self._referenced_keys.set_dependencies(commit.sha, keys)
