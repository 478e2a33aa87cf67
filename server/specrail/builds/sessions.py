"""Runs one worker session of a build, and records the session's events in the build."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from specrail.builds.context import BuildContext
from specrail.builds.control_files import WORKER_FILE
from specrail.builds.model import BuildApproval, ObservedEnforcement, Remedy
from specrail.sandbox import SandboxConfig
from specrail.store import actions, approvals, files, tasks
from specrail.store.ledger import open_ledger
from specrail.workers import events
from specrail.workers.models import (
    Capability,
    HarnessConfig,
    Job,
    Role,
    WorkerResult,
    WorkerStartupFailure,
)
from specrail.workers.worker import Worker

_REMEDY_BY_CAUSE: dict[str, Remedy] = {
    "not-installed": "install-worker",
    "too-old": "install-worker",
    "no-model": "set-up-model",
    "bad-key": "set-up-model",
}


def run_session(
    context: BuildContext,
    role: Role,
    runtime: HarnessConfig,
    prompt: str,
    sandbox: SandboxConfig,
    capabilities: Iterable[Capability],
    get_edit_feedback: Callable[[Sequence[Path]], str] = lambda paths: "",
    job_suffix: str = "",
    get_follow_up: Callable[[str], str] = lambda final_message: "",
    session_path: Path | None = None,
) -> WorkerResult | WorkerStartupFailure:
    """Run a worker until it ends. `get_edit_feedback` receives the files that a tool call wrote."""
    build = context.build
    job = Job(
        id=f"{build.id}-{build.attempt}-{role}{job_suffix}",
        role=role,
        prompt=prompt,
        sandbox=sandbox,
        capabilities=frozenset(capabilities),
        runtime=runtime,
        limits=context.settings.limits,
        run_id=build.run_id,
        task_id=build.task_id,
        attempt=build.attempt,
        session_path=session_path,
    )
    recorder = _EventRecorder(context, job)
    callbacks = events.WorkerCallbacks(
        recorder.handle_event, recorder.request_approval, get_edit_feedback, get_follow_up
    )
    worker = Worker(job, callbacks, context.run)
    context.set_active_worker(worker, accepts_steering=build.phase == "building")
    if context.stop_event.is_set():
        worker.cancel()
    try:
        outcome = worker.run()
        cause = outcome.cause if isinstance(outcome, WorkerStartupFailure) else outcome.ending
        context.remedy = _REMEDY_BY_CAUSE.get(cause)
        return outcome
    finally:
        context.set_active_worker(None)
        (context.state_directory / WORKER_FILE).unlink(missing_ok=True)


class _EventRecorder:
    """Handles the callbacks of one worker session."""

    def __init__(self, context: BuildContext, job: Job) -> None:
        self._context, self._job = context, job
        self._initial_cost_usd = context.build.cost_usd
        self._pid: int | None = None

    def handle_event(self, event: events.Event) -> None:
        context = self._context
        match event:
            case events.Started(process=process) if process:
                self._pid = process.pid
                files.write_text(context.state_directory / WORKER_FILE, process.model_dump_json())
            case events.Ready():
                self._record_ready(event)
            case events.ToolStarted():
                activity = f"{event.tool} {event.summary}".strip()
                context.log("tool", activity)
                with context.edit_build() as build:
                    build.activity = activity
                    build.tool_calls += 1
            case events.ToolEnded():
                if event.outcome in ("failed", "blocked"):
                    cause = f" ({event.category})" if event.outcome == "blocked" else ""
                    context.log("problem", f"{event.tool} {event.summary}: {event.outcome}{cause}")
                if event.diagnostics:
                    context.log("problem", event.diagnostics)
            case events.Replied():
                if event.text.strip():
                    context.log("reply", event.text.strip())
                if event.usage.cost_usd:
                    with context.edit_build() as build:
                        build.cost_usd = round(self._initial_cost_usd + event.usage.cost_usd, 6)
            case events.Ended(outcome=WorkerResult() as result):
                self._add_cost(result.usage.cost_usd)

    def request_approval(self, request: events.ApprovalRequest) -> str | None:
        """Ask the user to approve one tool call. Return the approver's name, or None."""
        run, task_id = self._context.run, self._job.task_id
        action = {
            "job": self._job.id,
            "action": request.action,
            "unconfined": request.is_unsandboxed,
        }
        question = f"Allow this ({request.category})?"
        if request.is_unsandboxed:
            question = "Run this with your own access to files and the network?"
        elif request.has_network:
            question = "Run this in the sandbox, with network access?"
            action["network"] = True
        artifact = actions.request_action(run, task_id, action, f"{question}\n{request.action}")
        approval = BuildApproval(artifact=artifact, question=question, action=request.action)
        approver = self._context.request_approval(approval, request.cancelled)
        if approver and actions.consume_action(run, task_id, action):
            return approver
        approvals.withdraw_request(run, artifact)
        return None

    def _record_ready(self, ready: events.Ready) -> None:
        context, session_status = self._context, ready.posture
        is_builder = context.build.phase == "building"
        posture = ObservedEnforcement(
            governance=session_status.governance, confinement=session_status.confinement
        )
        with context.edit_build() as build:
            # The build reports the weakest status of all its sessions.
            if build.posture.governance == "tolerated":
                posture.governance = "tolerated"
            if build.posture.confinement == "none":
                posture.confinement = "none"
            build.posture = posture
            if is_builder:
                build.model = ready.model
        runtime = f"{self._job.runtime.harness} {ready.runtime_version}"
        status_text = f"guard {session_status.governance}, confinement {session_status.confinement}"
        context.report_progress(f"The {self._job.role} is running ({runtime}, {status_text})")
        if session_status.detail:
            context.log("problem", session_status.detail)
        with open_ledger(context.run) as ledger:
            attempt = ledger.get_open_attempt(tasks.find_task(ledger.tasks, self._job.task_id))
            if attempt and attempt.worker:
                observed: dict[str, object] = {"posture": posture.model_dump()}
                if is_builder:
                    observed |= {"runtime_version": ready.runtime_version, "pid": self._pid}
                    observed["session_id"] = ready.session_id
                attempt.worker = attempt.worker.model_copy(update=observed)

    def _add_cost(self, cost_usd: float) -> None:
        with open_ledger(self._context.run) as ledger, suppress(IndexError):
            attempt = ledger.attempts[-1]
            attempt.cost_usd = round((attempt.cost_usd or 0) + cost_usd, 6)
