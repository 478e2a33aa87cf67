"""Read-only summaries of every run, for the editors. The field names are protocol keys."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from specrail.store import approvals, decisions, tasks
from specrail.store.decisions import Decision, DecisionStatus
from specrail.store.errors import CorruptFileError, StateError
from specrail.store.files import JsonObject
from specrail.store.runs import Run, RunStatus, Store
from specrail.store.settings import load_config, load_policy
from specrail.store.tasks import Task, TaskStatus

# These load pydantic, which a project without runs does not need.
lazy from specrail.lifecycle.approvals import get_pending_approvals
lazy from specrail.lifecycle.gates import OVERRIDE_PREFIX
lazy from specrail.lifecycle.progress import BlockerCode, RunProgress
lazy from specrail.store.attempts import Attempt
lazy from specrail.store.ledger import read_attempts

type BuilderKind = Literal["user", "agent", "build"]


@dataclass(frozen=True)
class TaskView:
    id: str
    title: str
    status: str
    requirement: str | None
    stages: Sequence[str]
    attempts: Sequence[JsonObject]
    builder: BuilderKind | None
    """Who holds the claim, if the task has one."""
    blocker: str | None
    """The `BlockerCode` that prevents a claim."""
    missing_approvals: Sequence[str]
    summary: str


@dataclass(frozen=True)
class ApprovalView:
    artifact: str
    why: str
    path: str | None
    stale: bool


@dataclass(frozen=True)
class DecisionView:
    id: str
    question: str
    status: str
    requirement: str | None
    before: str
    recommendation: str
    resolution: str


@dataclass(frozen=True)
class RunView:
    id: str
    path: str
    goal: str
    state: str
    next: str
    current: bool
    tasks: Sequence[TaskView] = ()
    waiting: Sequence[ApprovalView] = ()
    approved: Sequence[str] = ()
    decisions: Sequence[DecisionView] = ()
    rejected: Sequence[str] = ()

    @property
    def is_open(self) -> bool:
        return self.state not in (RunStatus.DONE, RunStatus.CLOSED, "DAMAGED")


@dataclass(frozen=True)
class CorruptFile:
    path: str
    problem: str


@dataclass(frozen=True)
class Overview:
    runs: Sequence[RunView] = ()
    """Newest first."""
    damaged: Sequence[CorruptFile] = ()


def read_overview(store: Store) -> Overview:
    """Summarize the runs of `store`. Corrupt files are listed in the result, and raise no error."""
    corrupt_files: dict[str, str] = {}

    def record_error(error: StateError) -> None:
        if isinstance(error, CorruptFileError):
            corrupt_files[store.format_path(error.path)] = error.reason

    for load in (load_policy, load_config):
        try:
            load(store)
        except StateError as error:
            record_error(error)
    runs, current = [], None
    try:
        runs = store.list_runs()
        current = store.find_current_run()
    except StateError as error:
        record_error(error)
    views = []
    for run in reversed(runs):
        try:
            if not run.is_build_run():  # A build's run is shown as the build.
                views.append(_create_run_view(run, run == current))
        except StateError as error:
            record_error(error)
            path = store.format_path(store.directory / "runs" / run.id)
            views.append(RunView(run.id, path, run.id, "DAMAGED", str(error), run == current))
    return Overview(views, [CorruptFile(*entry) for entry in corrupt_files.items()])


def _create_run_view(run: Run, is_current: bool) -> RunView:
    progress, manifest = RunProgress(run), run.read_manifest()
    attempts: dict[str, list[Attempt]] = {}
    for attempt in read_attempts(run):
        attempts.setdefault(attempt.task_id, []).append(attempt)
    return RunView(
        run.id,
        run.store.format_path(run.get_path()),
        manifest.goal,
        *progress.get_state_and_next_step(),
        current=is_current,
        tasks=[
            _create_task_view(progress, task, attempts.get(task.id, [])) for task in progress.tasks
        ],
        waiting=[
            ApprovalView(name, *pending)
            for name, pending in get_pending_approvals(progress).items()
        ],
        approved=sorted(progress.gates.approved),
        decisions=[
            _create_decision_view(decision)
            for decision in decisions.read_decisions(run)
            if not (manifest.closure and decision.is_pending)
        ],
        rejected=sorted(approvals.get_rejections(progress.gates.history)),
    )


def _create_task_view(progress: RunProgress, task: Task, attempts: list[Attempt]) -> TaskView:
    builder: BuilderKind | None = None
    if task.claiming_build_id:
        builder = "build"
    elif task.status is TaskStatus.IN_PROGRESS:
        builder = "user" if attempts and attempts[-1].is_claimed_by_user else "agent"
    blocker = progress.find_blocker(task)
    missing_approvals = progress.gates.get_missing_approvals(task)
    if blocker and blocker.code is BlockerCode.ATTEMPTS_EXHAUSTED:
        missing_approvals.insert(0, OVERRIDE_PREFIX + task.id)
    attempt_fields = {"number", "state", "reason", "cost_usd"}
    return TaskView(
        id=task.id,
        title=task.title,
        status=task.status,
        requirement=task.requirement or None,
        stages=tasks.get_artifact_stages(task),
        attempts=[attempt.model_dump(include=attempt_fields) for attempt in attempts],
        builder=builder,
        blocker=blocker.code.value if blocker else None,
        missing_approvals=missing_approvals,
        summary=task.summary,
    )


def _create_decision_view(decision: Decision) -> DecisionView:
    return DecisionView(
        id=decision.id,
        question=decision.question,
        status=DecisionStatus.PENDING if decision.is_pending else decision.status,
        requirement=decision.requirement,
        before=decision.required_before_stage,
        recommendation=decision.recommendation,
        resolution=decision.resolution,
    )
