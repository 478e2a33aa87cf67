"""The tools that report on runs and tasks."""

from collections import Counter
lazy from html import escape

from pydantic import Field

from specrail.lifecycle import agent_registry
from specrail.lifecycle.context import CallerContext
from specrail.lifecycle.messages import Message, NextStep, describe_missing_plan, format_fields
from specrail.lifecycle.progress import RunProgress
from specrail.lifecycle.results import Result
from specrail.sdlc import task_sync
from specrail.sdlc.tool import Name, RunParameters, Text, Tool
from specrail.store import approvals, decisions, files, tasks
from specrail.store.attempts import Attempt
from specrail.store.errors import StateError
from specrail.store.files import JsonObject
from specrail.store.runs import Run
from specrail.store.tasks import Task, TaskStatus
lazy from specrail.lifecycle.approvals import describe_rejection
lazy from specrail.sdlc.dashboard import render_dashboard
lazy from specrail.store.ledger import read_attempts
lazy from specrail_analyzers.api import RequirementStatus
lazy from specrail_analyzers.project import Project

_MAX_EVENTS = 200
_MAX_EVENT_CHARACTERS = 300


class StatusResult(Result):
    state: str
    """The derived status. The manifest contains the status that was last written."""
    manifest: JsonObject
    counts: dict[str, int]
    next: JsonObject | None
    approvals: list[JsonObject]
    next_missing_approvals: list[str]
    release_missing_approvals: list[str]
    pending_requests: list[str]
    pending_decisions: list[str]
    rejections: list[JsonObject]
    """The last record of each document or gate that stands rejected."""
    registry_count: int
    recommended: str


def get_status(context: CallerContext, arguments: RunParameters) -> tuple[str, StatusResult]:
    run = context.require_run(arguments.run_id)
    progress, manifest = RunProgress(run, task_sync.preview_tasks(run)), run.read_manifest()
    gates, next_task = progress.gates, progress.find_next_task()
    state, next_step = progress.get_state_and_next_step()
    missing_approvals, last_attempt = [], None
    if next_task and next_task.status is not TaskStatus.IN_PROGRESS:
        missing_approvals = gates.get_missing_approvals(next_task)
        last_attempt = next_task.last_attempt
    requested_artifacts = [request.artifact for request in approvals.read_pending_requests(run)]
    rejections = approvals.get_rejections(gates.history).values()
    result = StatusResult(
        state=state.value,
        manifest=manifest,
        counts=Counter(task.status.value for task in progress.tasks),
        next=next_task,
        approvals=[*gates.history],
        next_missing_approvals=missing_approvals,
        release_missing_approvals=gates.get_missing_release_approvals(),
        pending_requests=[name for name in requested_artifacts if name not in gates.approved],
        pending_decisions=[
            decision.id for decision in decisions.read_decisions(run) if decision.is_pending
        ],
        rejections=[*rejections],
        registry_count=len(agent_registry.find_entry_files(run.store)),
        recommended=str(next_step),
    )
    fields = {
        "Run": run.id,
        "Goal": manifest.goal,
        "Status": state,
        "Tasks": ", ".join(f"{count} {status}" for status, count in result.counts.items()),
        "Last attempt": last_attempt.reason if last_attempt else None,
        "Waiting for approval": ", ".join(result.pending_requests),
        "Changed since approval": ", ".join(approvals.get_stale_artifacts(gates.history)),
        "Rejected": "; ".join(map(describe_rejection, rejections)),
        "Open decisions": ", ".join(result.pending_decisions),
        "Next": Message(NextStep(run.id, next_step)),
    }
    return format_fields(fields), result


STATUS_TOOL = Tool(
    "sdlc_status",
    "Show where the run stands, what it waits for, and the next step.",
    RunParameters,
    get_status,
)


class TraceParameters(RunParameters):
    task_id: Name | None = Field(None, description="The task. By default, the last to start.")
    requirement: Text | None = Field(None, description="Trace the last task for this requirement.")


class TracedRequirement(Result):
    id: str
    title: str
    state: str
    branch_state: str
    tests: list[str]
    """The location of each bound test, as `path:line`."""


class TraceResult(Result):
    run_id: str | None = None
    task_id: str | None = None
    requirements: list[TracedRequirement]
    attempts: list[Attempt] = Field(default_factory=list)
    events: list[JsonObject] = Field(default_factory=list)
    evidence: list[JsonObject] = Field(default_factory=list)
    trace_html: str | None = None


def trace_task(context: CallerContext, arguments: TraceParameters) -> tuple[str, TraceResult]:
    project = Project.open(context.store.project)
    if arguments.requirement and not arguments.task_id:
        keys = {
            requirement.key for requirement in project.select_requirements(arguments.requirement)
        }
        if not keys:
            raise StateError(f"No spec defines {arguments.requirement}.")
        if not (last_task := _find_last_task(context, arguments.run_id, keys)):
            trace = project.get_trace(r for r in project.requirements if r.key in keys)
            descriptions = list(map(_describe_requirement, trace.requirements))
            text = "\n".join([*map(_format_requirement, descriptions), "No run has a task for it."])
            return text, TraceResult(requirements=descriptions)
        run, task = last_task
    else:
        run = context.require_run(arguments.run_id)
        task = _select_task(run, arguments.task_id)

    task_id = task.id
    attempts = [attempt for attempt in read_attempts(run) if attempt.task_id == task_id]
    changed_paths = {path for attempt in attempts for path in attempt.files}
    page_path = run.get_path(f"trace-{task_id}.html")
    result = TraceResult(
        run_id=run.id,
        task_id=task_id,
        requirements=[
            _describe_requirement(status)
            for status in project.get_trace().requirements
            if _is_affected(status, task, changed_paths)
        ],
        attempts=attempts,
        events=_read_task_records(run, "events.jsonl", task_id)[-_MAX_EVENTS:],
        evidence=_read_task_records(run, "evidence.jsonl", task_id),
        trace_html=run.store.format_path(page_path),
    )
    text = _format_trace(task, result)
    head = f'<!doctype html><meta charset="utf-8"><title>{escape(task_id)}</title>'
    files.write_text(page_path, f'{head}<pre style="white-space: pre-wrap">{escape(text)}</pre>\n')
    return text, result


def _find_last_task(
    context: CallerContext, run_id: str | None, keys: set[str]
) -> tuple[Run, Task] | None:
    runs = [context.require_run(run_id)] if run_id else reversed(context.store.list_runs())
    candidates = ((run, task) for run in runs for task in tasks.read_tasks(run))
    return next(((run, task) for run, task in candidates if task.requirement in keys), None)


def _select_task(run: Run, task_id: str | None) -> Task:
    candidates = tasks.read_tasks(run)
    if task_id:
        return tasks.find_task(candidates, task_id)
    if not candidates:
        raise StateError(describe_missing_plan(run))
    return max(candidates, key=lambda task: task.started_at or 0)


def _read_task_records(run: Run, log_name: str, task_id: str) -> list[JsonObject]:
    records = files.read_lines(run.get_path(log_name), containing=task_id)
    return [record for record in records if record.get("task_id") == task_id]


def _is_affected(status: RequirementStatus, task: Task, changed_paths: set[str]) -> bool:
    """Return whether `task` builds the requirement, or changed a file that tests or cites it."""
    paths = {test.path for test in status.tests} | {
        location.path for location, _ in status.get_citations()
    }
    return status.requirement.key == task.requirement or not changed_paths.isdisjoint(paths)


def _describe_requirement(status: RequirementStatus) -> TracedRequirement:
    return TracedRequirement(
        id=status.requirement.key,
        title=status.requirement.title,
        state=status.state.value,
        branch_state=status.branch_state.value,
        tests=[f"{test.path}:{test.line}" for test in status.tests],
    )


def _format_requirement(requirement: TracedRequirement) -> str:
    tests = ", ".join(requirement.tests) or "none"
    return f"{requirement.id} {requirement.branch_state}: {requirement.title} (tests: {tests})"


def _format_trace(task: Task, result: TraceResult) -> str:
    sections = {
        "Requirements": [_format_requirement(requirement) for requirement in result.requirements],
        "Attempts": [
            f"{attempt.number}. {attempt.state} {attempt.reason}".rstrip()
            for attempt in result.attempts
        ],
        "Events": [_format_event(event) for event in result.events],
        "Evidence": [f"{entry.get('status')} {entry.get('evidence')}" for entry in result.evidence],
    }
    lines = [f"{task.id} is {task.status}, in {result.run_id}."]
    for title, entries in sections.items():
        if entries:
            lines += [f"{title}:", *(f"  {entry}" for entry in entries)]
    return "\n".join(lines)


def _format_event(event: JsonObject) -> str:
    fields = (
        f"{key}={value}" for key, value in event.items() if key not in ("ts", "type", "task_id")
    )
    return " ".join([str(event.get("ts")), str(event.get("type")), *fields])[:_MAX_EVENT_CHARACTERS]


TRACE_TOOL = Tool(
    "sdlc_trace",
    "Show a task's attempts, events and evidence, with the requirements that it touches.",
    TraceParameters,
    trace_task,
)


class DashboardResult(Result):
    run_id: str
    path: str


def write_dashboard(
    context: CallerContext, arguments: RunParameters
) -> tuple[str, DashboardResult]:
    run, store = context.require_run(arguments.run_id), context.store
    task_sync.sync_run(run)
    path = run.get_path("dashboard.html")
    files.write_text(path, render_dashboard(Project.open(store.project), store, run))
    return f"Wrote {path}.", DashboardResult(run_id=run.id, path=store.format_path(path))


DASHBOARD_TOOL = Tool(
    "sdlc_dashboard",
    "Write the report page, with each run's attempts, approvals, decisions and cost.",
    RunParameters,
    write_dashboard,
)
