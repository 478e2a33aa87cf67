"""Derives each requirement's status from the evidence, and caches it until that changes."""

from collections.abc import Iterable, Iterator, Sequence, Set
from fnmatch import fnmatchcase
from itertools import chain

from specrail_analyzers.config.settings import TraceConfig
from specrail_analyzers.diagnostics import CODES, Diagnostic
from specrail_analyzers.formatting import format_choices
from specrail_analyzers.git.refs import RefState
from specrail_analyzers.git.runner import GitError, is_partial
from specrail_analyzers.serialization import LazyDict, TransientDict
from specrail_analyzers.specs.delivery.committed_references import CommittedReferences
from specrail_analyzers.specs.delivery.coverage_gaps import describe_coverage_gaps
from specrail_analyzers.specs.delivery.evidence import (
    EvidenceIndex,
    SpecLineIndex,
)
from specrail_analyzers.specs.delivery.outcomes import OutcomeSources, iter_outcome_diagnostics
from specrail_analyzers.specs.delivery.staleness import StalenessChecker
from specrail_analyzers.specs.delivery.states import (
    RETIRED_STATES,
    BoundTest,
    DeliveryState,
    DerivedStates,
    Evidence,
    EvidenceKind,
    RequirementStatus,
    SpecStatus,
    Trace,
    aggregate_states,
    find_weak_kind,
)
from specrail_analyzers.specs.delivery.task_tracker import TaskTracker
from specrail_analyzers.specs.index import IndexChange, SpecIndex
from specrail_analyzers.specs.model import Requirement, Spec
from specrail_analyzers.specs.references import Citation
from specrail_analyzers.specs.resolved_references import ResolvedReference
from specrail_analyzers.workspace.repository import Repository

# What a user can commit to provide each kind of evidence.
_LANDING_STEPS = {
    EvidenceKind.COMMIT: "its code with the line `Spec: {key}`",
    EvidenceKind.CITATION: "code that cites it",
    EvidenceKind.TEST: "a bound test",
    EvidenceKind.TASK: "a checked task with its code",
}
# Until more statuses than this are unsaved, deriving them in each process costs less than a save.
_MAX_UNSAVED_STATUS_COUNT = 300


class DeliveryTracker:
    def __init__(
        self, repository: Repository, ref_state: RefState, index: SpecIndex, config: TraceConfig
    ) -> None:
        self._repository = repository
        self._index = index
        self._config = config
        self._outcomes = OutcomeSources()
        self._references = CommittedReferences(index, repository.blobs)
        self._spec_lines = SpecLineIndex(index)
        self._tasks = TaskTracker(repository, index)
        self._statuses = LazyDict[str, RequirementStatus]()
        self._unsaved_status_count = 0
        self._diagnostics_by_key = TransientDict[str, list[Diagnostic]]()
        self._spec_statuses: dict[str, SpecStatus] = {}
        self._dependencies: dict[str, dict[int, list[str]]] = {}
        self._rule_tests: dict[str, list[BoundTest]] = {}
        self.ref_state = ref_state
        self.set_ref_state(ref_state)

    @property
    def needs_save(self) -> bool:
        return self._has_unsaved_evidence or self._unsaved_status_count > _MAX_UNSAVED_STATUS_COUNT

    @property
    def is_reproducible(self) -> bool:
        """False after a git error, and in a partial clone, which can gain blobs at any time."""
        return not (
            self._evidence_index.ref_state != self.ref_state
            or self._repository.blobs.missing_blobs
            or self._tasks.may_be_incomplete
            or (self.ref_state.head and is_partial(self._repository.root))
        )

    def mark_saved(self) -> None:
        self._has_unsaved_evidence, self._unsaved_status_count = False, 0

    def set_ref_state(self, ref_state: RefState) -> None:
        if ref_state.shallow_commits != self.ref_state.shallow_commits:
            # The paths of a commit change when it becomes, or ceases to be, a clone's boundary.
            self._spec_lines = SpecLineIndex(self._index)
        self.ref_state = ref_state
        self._has_unsaved_evidence = True
        try:
            self._load_evidence(ref_state)
        except GitError as error:
            self._load_evidence(
                RefState(incomplete_reason=f"git could not read the history ({error})")
            )

    def set_outcomes(self, outcomes: OutcomeSources) -> None:
        self._outcomes = outcomes
        self._invalidate_all()

    def invalidate_tests(self, test_paths: Iterable[str]) -> set[str]:
        """Apply new results of the tests in `test_paths`, and return the affected spec paths."""
        references = filter(None, map(self._index.references_by_path.get, test_paths))
        return self._invalidate(key for entry in references for key in entry.by_key)

    def bind_rules(self, rules: dict[str, list[BoundTest]]) -> set[str]:
        """Set the satisfied `rules` by requirement key, and return the affected spec paths."""
        previous, self._rule_tests = self._rule_tests, rules
        return self._invalidate(k for k in {*previous, *rules} if previous.get(k) != rules.get(k))

    def apply_index_change(self, change: IndexChange) -> set[str]:
        """Return the spec paths in which a status may have changed."""
        catalog = self._index.catalog
        task_keys = self._tasks.apply_index_change(change)
        if change.specs_changed:
            self._references = CommittedReferences(self._index, self._repository.blobs)
            self._spec_lines = SpecLineIndex(self._index)
            self._dependencies.clear()
            self.set_ref_state(self.ref_state)
            return {spec.path for spec in catalog.get_specs()}
        if change.dependency_keys:
            for failed_builds in self._evidence_index.failed_builds:
                failed_builds.clear_cache()
        keys = task_keys | self._references.refresh(change.dependency_keys)
        keys |= self._spec_lines.refresh(change.dependency_keys)
        keys |= self._evidence_index.subjects.refresh(change.dependency_keys)
        for path in change.paths:
            self._spec_statuses.pop(path, None)
            keys |= self._evidence_index.spec_versions.take_reworded_keys(path)
            if path in self._dependencies and (
                self._dependencies.pop(path) != self._index_dependencies(path)
            ):
                keys.update(requirement.key for requirement in catalog.get_definitions(path))
        if all(map(self._is_only_moved, change.definition_keys)):
            self._relocate_statuses(change.definition_keys - keys)
        else:
            keys |= change.definition_keys
        keys |= self._filter_outdated(change.keys - keys, change.paths)
        spec_paths = self._invalidate(keys) | self._discard_diagnostics(change.definition_keys)
        if self._staleness.update(change.paths):
            spec_paths |= self._discard_diagnostics(change.keys)
        return spec_paths

    def get_status(self, requirement: Requirement) -> RequirementStatus:
        if requirement.key not in self._statuses:
            self._statuses[requirement.key] = self._derive_status(requirement)
            self._unsaved_status_count += 1
        return self._statuses[requirement.key]

    def find_bound_tests(self, requirement: Requirement) -> tuple[BoundTest, ...]:
        tests = {
            test
            for path, reference in self._index.iter_references(requirement.key)
            if reference.tests
            for test in self._iter_tests(path, [reference])
        }.union(self._rule_tests.get(requirement.key, ()))
        return tuple(sorted(tests, key=lambda test: test[:3]))

    def get_file_statuses(self, path: str) -> list[RequirementStatus]:
        return [
            self.get_status(requirement)
            for requirement in self._index.catalog.iter_deliverable(path)
        ]

    def get_spec_status(self, spec: Spec) -> SpecStatus:
        progress = self._tasks.compute_progress(spec)
        if (cached := self._spec_statuses.get(spec.path)) and cached.spec == spec:
            if cached.tasks != progress:
                cached = self._spec_statuses[spec.path] = cached._replace(tasks=progress)
            return cached
        statuses = self.get_file_statuses(spec.path)
        optional = (status._replace(is_exempt=False) for status in statuses)
        states = aggregate_states(statuses) or aggregate_states(optional) or RETIRED_STATES
        self._spec_statuses[spec.path] = SpecStatus(spec, *states, tasks=progress)
        return self._spec_statuses[spec.path]

    def build_trace(self, requirements: Iterable[Requirement]) -> Trace:
        statuses = [self.get_status(requirement) for requirement in requirements]
        specs = {status.requirement.spec.path: status.requirement.spec for status in statuses}
        ref_state = self._evidence_index.ref_state
        # This runs after each edit, and a complete clone has no reason for any requirement.
        candidates = statuses if self._evidence_index.may_be_incomplete else []
        reasons = (
            self._evidence_index.get_incomplete_reason(status.requirement) for status in candidates
        )
        incomplete_reason = ref_state.incomplete_reason or next(filter(None, reasons), None)
        notices = [f"Landing is unknown, because {incomplete_reason}."] if incomplete_reason else []
        refs = (ref_state.default_branch, ref_state.branch, ref_state.head)
        duplicates = [
            duplicate
            for status in statuses
            for duplicate in self._index.catalog.get_duplicates(status.requirement.key)
        ]
        spec_statuses = list(map(self.get_spec_status, specs.values()))
        return Trace(spec_statuses, statuses, *refs, notices, duplicates)

    def iter_diagnostics(self, paths: Iterable[str]) -> Iterator[Diagnostic]:
        cached, catalog = self._diagnostics_by_key, self._index.catalog
        statuses, diagnostics = [], []
        for path in paths:
            for requirement in catalog.iter_deliverable(path):
                if (known := cached.get(requirement.key)) is None:
                    statuses.append(self.get_status(requirement))
                else:
                    diagnostics += known
        created = {s.requirement.key: list(self._iter_status_diagnostics(s)) for s in statuses}
        for key, diagnostic in self._staleness.iter_diagnostics(statuses):
            created[key].append(diagnostic)
        cached.update(created)
        return chain(diagnostics, *created.values())

    def _iter_status_diagnostics(self, status: RequirementStatus) -> Iterator[Diagnostic]:
        yield from iter_outcome_diagnostics(status)
        if status.state.rank < DeliveryState.VERIFIED.rank and not status.is_exempt:
            requirement = status.requirement
            message = f"{requirement.label}: {status.summary}.{self.format_next_step(status)}"
            # With its severity set, it is not copied each time that its file is evaluated.
            location, code = requirement.location, "requirement-state"
            yield Diagnostic(*location, code, message, requirement.id, (), CODES[code].severity)

    def _is_only_moved(self, key: str) -> bool:
        """Return whether `key` has a status, whose requirement changed at most its position."""
        catalog = self._index.catalog
        if not ((status := self._statuses.get(key)) and (current := catalog.get(key))):
            return False
        parent = catalog.get_parent(current)
        return (
            status.requirement.spec == current.spec
            and status.requirement.definition.equals_except_position(current.definition)
            and status.parent == (parent.key if parent else None)
            and status.children == tuple(child.key for child in catalog.get_state_children(current))
        )

    def _relocate_statuses(self, keys: Iterable[str]) -> None:
        """Apply the new positions. A new derivation would decode each file that cites `keys`."""
        for key in keys:
            requirement = self._index.catalog[key]
            self._spec_statuses.pop(requirement.spec.path, None)
            self._statuses[key] = self._statuses[key]._replace(
                requirement=requirement, depends=self._find_dependencies(requirement)
            )

    def _filter_outdated(self, keys: Set[str], paths: Set[str]) -> set[str]:
        """Return the `keys` whose status may not reflect the current references in `paths`.

        A citation is evidence only once it is committed, so most edits change no status.
        """
        tests_by_key: dict[str, set[BoundTest]] = {key: set() for key in keys}
        for references in filter(None, map(self._index.references_by_path.get, paths)):
            for key in references.by_key.keys() & keys if references.scanned.tests else ():
                tests_by_key[key].update(self._iter_tests(references.path, references.by_key[key]))
        return {
            key
            for key, tests in tests_by_key.items()
            if not (status := self._statuses.get(key))
            # The coverage of a requirement with revisions depends on each tag.
            or status.requirement.definition.revision is not None
            or tests != {test for test in status.tests if test.path in paths and not test.is_rule}
        }

    def _iter_tests(
        self, path: str, references: Iterable[ResolvedReference]
    ) -> Iterator[BoundTest]:
        for reference in references:
            for test in reference.tests:
                yield self._outcomes.create_bound_test(path, test.line, test.name)

    def _discard_diagnostics(self, keys: Iterable[str]) -> set[str]:
        """Discard the diagnostics of `keys`, and return their spec paths."""
        paths = set()
        for key in keys:
            self._diagnostics_by_key.pop(key, None)
            if requirement := self._index.catalog.get(key):
                paths.add(requirement.spec.path)
        return paths

    def _invalidate(self, keys: Iterable[str]) -> set[str]:
        """Discard the statuses of `keys` and their ancestors, and return their spec paths."""
        keys = self._index.catalog.find_state_ancestors(keys)
        for key in keys & self._statuses.keys():
            del self._statuses[key]
        paths = self._discard_diagnostics(keys)
        for path in paths:
            self._spec_statuses.pop(path, None)
        return paths

    def _invalidate_all(self) -> None:
        self._statuses.clear()
        self._diagnostics_by_key.clear()
        self._spec_statuses.clear()

    def _load_evidence(self, ref_state: RefState) -> None:
        self._evidence_index = EvidenceIndex(
            self._repository,
            ref_state,
            self._index,
            self._config,
            self._references,
            self._spec_lines,
            self._tasks,
        )
        self._staleness = StalenessChecker(self._repository, self._evidence_index)
        self._invalidate_all()

    def _derive_status(self, requirement: Requirement) -> RequirementStatus:
        catalog = self._index.catalog
        evidence, branch_evidence = self._evidence_index.get_evidence(requirement)
        tests = self.find_bound_tests(requirement)
        children = catalog.get_state_children(requirement)
        failed_build = branch_failed_build = None
        if not (states := aggregate_states(map(self.get_status, children))):
            views = self._evidence_index.failed_builds
            branch_failed_build = views[-1].find_blocking(requirement, branch_evidence, tests)
            # Tests are read from the checked-out branch, so its failed builds affect both states.
            failed_build = branch_failed_build or views[0].find_blocking(
                requirement, evidence, tests
            )
            states = DerivedStates(
                self._derive_state(requirement, evidence, bool(tests) and not failed_build),
                self._derive_state(
                    requirement, branch_evidence, bool(tests) and not branch_failed_build
                ),
                find_weak_kind(evidence),
                find_weak_kind(branch_evidence),
            )
        coverage_gaps = describe_coverage_gaps(self._index, requirement)
        if requirement.is_retired:
            states = RETIRED_STATES
        elif coverage_gaps or any(test.outcome == "failed" for test in tests):
            states = states.limit_to(DeliveryState.LANDED)
        parent = catalog.get_parent(requirement)
        return RequirementStatus(
            requirement,
            states.state,
            states.branch_state,
            self._is_exempt(requirement),
            evidence,
            branch_evidence,
            tests,
            parent.key if parent else None,
            tuple(child.key for child in children),
            self._find_dependencies(requirement),
            branch_failed_build,
            states.weak_kind,
            states.branch_weak_kind,
            self._tasks.find_tasks(requirement),
            coverage_gaps,
        )

    def _derive_state(
        self, requirement: Requirement, evidence: Sequence[Evidence], is_tested: bool
    ) -> DeliveryState:
        if evidence:
            return DeliveryState.VERIFIED if is_tested else DeliveryState.LANDED
        return (
            DeliveryState.UNKNOWN
            if self._evidence_index.get_incomplete_reason(requirement)
            else DeliveryState.SPECIFIED
        )

    def _is_exempt(self, requirement: Requirement) -> bool:
        names = (requirement.id, requirement.key)
        patterns = self._index.config.optional
        if requirement.definition.get_notes("optional") or any(
            fnmatchcase(n, p) for p in patterns for n in names
        ):
            return True
        parent = self._index.catalog.get_parent(requirement)
        return parent is not None and self._is_exempt(parent)

    def _index_dependencies(self, path: str) -> dict[int, list[str]]:
        """Return and store the keys that each line of `path` names after "Depends"."""
        by_line = self._dependencies[path] = {}
        resolved = self._index.references_by_path.get(path)
        for references in resolved.by_key.values() if resolved else ():
            for reference in references:
                if isinstance(reference.source, Citation) and reference.source.is_dependency:
                    by_line.setdefault(reference.span.line, []).append(reference.key)
        return by_line

    def _find_dependencies(self, requirement: Requirement) -> tuple[str, ...]:
        path, definition = requirement.spec.path, requirement.definition
        if path not in self._dependencies:
            self._index_dependencies(path)
        lines = range(definition.first_line, definition.last_line + 1)
        keys = {key for line in lines for key in self._dependencies[path].get(line, ())}
        return tuple(sorted(keys - {requirement.key}))

    def format_next_step(self, status: RequirementStatus) -> str:
        """Return what would raise `status`, with a leading space, or "" if a merge would."""
        requirement = status.requirement
        if status.branch_state == DeliveryState.VERIFIED:
            return ""
        if status.failed_build:
            return f" {status.describe_failed_build()}"
        if status.failed_tests and status.branch_state.has_landed:
            return f" {status.describe_failed_tests()}"
        if status.coverage_gaps and (status.branch_state.has_landed or status.children):
            return f" {' '.join(status.coverage_gaps)}"
        if status.children:
            return " It takes the lowest state of its children."
        if status.branch_state == DeliveryState.LANDED:
            return " No test is bound to it."
        if incomplete_reason := self._evidence_index.get_incomplete_reason(requirement):
            return f" {incomplete_reason[0].upper()}{incomplete_reason[1:]}."
        kinds = self._evidence_index.get_evidence_kinds(requirement)
        if EvidenceKind.TEST in kinds and not all(test.is_rule for test in status.tests):
            return " A test is bound to it, but is not committed."
        steps = [
            _LANDING_STEPS[kind].format(key=requirement.key)
            for kind in kinds
            if kind in _LANDING_STEPS
        ]
        has_weak_kinds = any(kind.is_weak for kind in kinds)
        if has_weak_kinds and (identifier := self._tasks.find_removed_identifier(requirement)):
            finding = f" Its tasks are checked, but `{identifier}` was later removed from the code."
        elif EvidenceKind.TASK in kinds and status.is_checked:
            finding = " Git does not corroborate its checked tasks."
        else:
            finding = " No trace found."
        return finding + (f" To land it, commit {format_choices(steps)}." if steps else "")
