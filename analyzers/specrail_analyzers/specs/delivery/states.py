"""Delivery states, and the records of the evidence that determines them."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Literal, NamedTuple

from specrail_analyzers.diagnostics import Location, Span
from specrail_analyzers.formatting import pluralize
from specrail_analyzers.git.history import Commit
from specrail_analyzers.specs.model import Requirement, Spec


class DeliveryState(StrEnum):
    """The states in ascending order of `rank`."""

    SPECIFIED = "SPECIFIED"
    UNKNOWN = "UNKNOWN"
    LANDED = "LANDED"
    VERIFIED = "VERIFIED"
    RETIRED = "RETIRED"

    @property
    def is_open(self) -> bool:
        """Whether the requirement still needs work."""
        return self not in (DeliveryState.VERIFIED, DeliveryState.RETIRED)

    @property
    def has_landed(self) -> bool:
        return self in (DeliveryState.LANDED, DeliveryState.VERIFIED)

    @property
    def rank(self) -> int:
        return _RANKS[self]


_RANKS = {state: rank for rank, state in enumerate(DeliveryState)}

STATE_DESCRIPTIONS = {
    DeliveryState.SPECIFIED: (
        "It is written, and no trace of its delivery was found. A commit that names it, a citation "
        "in code, a bound test or a checked task would provide one."
    ),
    DeliveryState.UNKNOWN: "It is written. The git history needed to tell if it landed is missing.",
    DeliveryState.LANDED: "The default branch has evidence of its delivery.",
    DeliveryState.VERIFIED: (
        "It has landed, a test is bound to it, and no bound test is known to fail."
    ),
    DeliveryState.RETIRED: "It no longer applies, and is left out of roll-ups.",
}

# Not a `type` alias, which pydantic would publish as a separate JSON Schema definition.
Outcome = Literal["passed", "failed", "skipped"]
# A test with several cases has the first of these that any case has.
OUTCOME_PRECEDENCE: tuple[Outcome, ...] = ("failed", "passed", "skipped")


class BoundTest(NamedTuple):
    path: str
    line: int
    name: str
    # The result from `verify` or JUnit XML, or None if there is no current one.
    outcome: Outcome | None = None
    # True for a satisfied boundary rule, which Specrail checks without a test runner.
    is_rule: bool = False
    # The reason for a failure or a skip, if `verify` recorded one.
    message: str = ""
    # The result from `verify`, if the code has changed since. It lowers no state.
    outdated_outcome: Outcome | None = None


class EvidenceKind(StrEnum):
    """The kinds of evidence that land a requirement, from strongest to weakest."""

    COMMIT = "commit"
    CITATION = "citation"
    TEST = "test"
    TASK = "task"
    FEATURE = "feature"

    @property
    def is_weak(self) -> bool:
        """Whether it derives from checkboxes, and must be labelled wherever a state is shown."""
        return self in (EvidenceKind.TASK, EvidenceKind.FEATURE)


class Evidence(NamedTuple):
    """One item that lands a requirement."""

    kind: EvidenceKind
    # The position of the citation, test or task. A commit has none.
    path: str | None = None
    line: int | None = None
    # The commit that names the requirement, or that corroborates a task.
    commit: Commit | None = None
    # One line of plain text: a commit's subject, a test's name or a task's title.
    description: str = ""


def filter_evidence(evidence: Iterable[Evidence], *kinds: EvidenceKind) -> list[Evidence]:
    return [item for item in evidence if item.kind in kinds]


def find_weak_kind(evidence: Sequence[Evidence]) -> EvidenceKind | None:
    """Return the strongest kind in `evidence` if that kind is weak, and otherwise None."""
    kinds = {item.kind for item in evidence}
    strongest = next((kind for kind in EvidenceKind if kind in kinds), None)
    return strongest if strongest and strongest.is_weak else None


def format_state(state: DeliveryState, weak_kind: EvidenceKind | None) -> str:
    """Return `state` with the label of its weak evidence, such as "LANDED (task evidence)"."""
    return f"{state} ({weak_kind} evidence)" if weak_kind else state.value


class TaskStatus(NamedTuple):
    """A task that names a requirement, as it is in the current files."""

    path: str
    line: int
    title: str
    is_checked: bool
    # Whether git corroborates its checkbox, with the checked-out branch merged.
    is_corroborated: bool
    # False for an optional or cancelled task.
    is_required: bool


class TaskProgress(NamedTuple):
    done: int = 0
    total: int = 0


class RequirementStatus(NamedTuple):
    requirement: Requirement
    state: DeliveryState
    # The state that it would have if the checked-out branch were merged.
    branch_state: DeliveryState
    # An optional requirement is excluded from aggregate states, and fails no gate.
    is_exempt: bool
    # The evidence on the default branch, and with the checked-out branch merged. Strongest first.
    evidence: tuple[Evidence, ...]
    branch_evidence: tuple[Evidence, ...]
    # The tests that are bound to it in the current files, committed or not.
    tests: tuple[BoundTest, ...]
    # The keys of its parent, of its children, and of those named after "Depends".
    parent: str | None
    children: tuple[str, ...]
    depends: tuple[str, ...]
    # The commit of a failed build that keeps `branch_state` from VERIFIED.
    failed_build: Commit | None = None
    # Set if `state`, or `branch_state`, is LANDED or VERIFIED only because of weak evidence. A
    # parent has the weakest kind of its children.
    weak_kind: EvidenceKind | None = None
    branch_weak_kind: EvidenceKind | None = None
    tasks: tuple[TaskStatus, ...] = ()
    # Each reason why its own tracing tool would not call it covered. Any keeps it from VERIFIED.
    coverage_gaps: tuple[str, ...] = ()

    @property
    def is_checked(self) -> bool:
        """Whether a task that names it is checked, and no required one is open."""
        return any(task.is_checked for task in self.tasks) and all(
            task.is_checked for task in self.tasks if task.is_required
        )

    @property
    def failed_tests(self) -> list[BoundTest]:
        return [test for test in self.tests if test.outcome == "failed"]

    @property
    def outdated_tests(self) -> list[BoundTest]:
        return [test for test in self.tests if test.outdated_outcome]

    @property
    def needs_only_test(self) -> bool:
        """Whether strong evidence shows that it is implemented, and nothing contradicts that."""
        has_failure = self.failed_build or self.failed_tests or self.coverage_gaps
        has_strong_evidence = not self.branch_weak_kind
        return self.branch_state == DeliveryState.LANDED and has_strong_evidence and not has_failure

    def describe_failed_tests(self) -> str:
        """Return a message that names the first of `failed_tests`, or "" if there is none."""
        if not self.failed_tests:
            return ""
        test, *others = self.failed_tests
        suffix = f", as did {pluralize(len(others), 'other')}" if others else ""
        return f"The bound test {test.name} ({test.path}:{test.line}) failed{suffix}."

    def describe_failed_build(self) -> str:
        """Return a message about `failed_build`, or "" if there is none."""
        if not self.failed_build:
            return ""
        return (
            f"Commit {self.failed_build.sha[:7]} failed validation, so it cannot make this "
            f"VERIFIED. Build it again, or commit a fix with `Spec: {self.requirement.citation}`."
        )

    @property
    def summary(self) -> str:
        state_text = format_state(self.state, self.weak_kind)
        text = "landing unknown" if self.state == DeliveryState.UNKNOWN else state_text
        if self.branch_state != self.state:
            text += f", {format_state(self.branch_state, self.branch_weak_kind)} on this branch"
        return f"{text} (optional)" if self.is_exempt else text

    def get_evidence(self, *kinds: EvidenceKind) -> list[tuple[Evidence, str]]:
        """Return the evidence of `kinds`, or of all kinds, on either branch.

        Each item has a suffix, which is empty if the item is on the default branch.
        """
        pairs: list[tuple[Evidence, str]] = []
        for kind in kinds or EvidenceKind:
            items = filter_evidence(self.evidence, kind)
            if self.branch_evidence != self.evidence:
                # An edit on this branch moves lines, so items are compared without them.
                landed = {item._replace(line=None) for item in items}
                branch_items = filter_evidence(self.branch_evidence, kind)
                added = (item for item in branch_items if item._replace(line=None) not in landed)
                pairs += dict.fromkeys(added, " (on this branch)").items()
            pairs += dict.fromkeys(items, "").items()
        return pairs

    def get_commits(self) -> list[tuple[Commit, str]]:
        """Return each commit that names the requirement, with its suffix from `get_evidence`."""
        items = self.get_evidence(EvidenceKind.COMMIT)
        return [(item.commit, suffix) for item, suffix in items if item.commit]

    def get_citations(self) -> list[tuple[Location, str]]:
        """Return the line of each citation, with its suffix from `get_evidence`."""
        return [
            (Location(item.path, Span(item.line, 1, 1)), suffix)
            for item, suffix in self.get_evidence(EvidenceKind.CITATION)
            if item.path and item.line
        ]


class SpecStatus(NamedTuple):
    spec: Spec
    state: DeliveryState
    branch_state: DeliveryState
    # The weakest kind among its requirements, as on `RequirementStatus`.
    weak_kind: EvidenceKind | None = None
    branch_weak_kind: EvidenceKind | None = None
    # The checked tasks in the current files, corroborated or not.
    tasks: TaskProgress = TaskProgress()


class Trace(NamedTuple):
    specs: list[SpecStatus]
    requirements: list[RequirementStatus]
    default_branch: str | None
    branch: str | None
    head: str | None
    # Messages about incomplete input, such as a shallow clone.
    notices: list[str]
    # The definitions whose key one of `requirements` already has. They have no state of their own.
    duplicates: Sequence[Requirement] = ()


class DerivedStates(NamedTuple):
    """The fields that a `RequirementStatus` and a `SpecStatus` share."""

    state: DeliveryState
    branch_state: DeliveryState
    weak_kind: EvidenceKind | None = None
    branch_weak_kind: EvidenceKind | None = None

    def limit_to(self, maximum: DeliveryState) -> DerivedStates:
        return self._replace(
            state=min(self.state, maximum, key=_RANKS.__getitem__),
            branch_state=min(self.branch_state, maximum, key=_RANKS.__getitem__),
        )


RETIRED_STATES = DerivedStates(DeliveryState.RETIRED, DeliveryState.RETIRED)


def aggregate_states(statuses: Iterable[RequirementStatus]) -> DerivedStates | None:
    """Return the lowest states of the `statuses` that are not retired or exempt."""
    active = [
        status
        for status in statuses
        if status.state != DeliveryState.RETIRED and not status.is_exempt
    ]
    if not active:
        return None
    state = min((status.state for status in active), key=_RANKS.__getitem__)
    branch_state = min((status.branch_state for status in active), key=_RANKS.__getitem__)
    return DerivedStates(
        state,
        branch_state,
        _find_weakest_kind(state, {status.weak_kind for status in active}),
        _find_weakest_kind(branch_state, {status.branch_weak_kind for status in active}),
    )


def _find_weakest_kind(
    state: DeliveryState, kinds: set[EvidenceKind | None]
) -> EvidenceKind | None:
    weakest = next((kind for kind in reversed(EvidenceKind) if kind in kinds), None)
    return weakest if state.has_landed else None
