"""Claims a task if its gates allow it, and releases claims."""

from contextlib import suppress

from specrail.git.snapshots import take_snapshot
from specrail.lifecycle import changes, gates, handoff
from specrail.lifecycle.change_archive import archive_change
from specrail.lifecycle.gates import OVERRIDE_PREFIX
from specrail.lifecycle.messages import describe_missing_plan
from specrail.lifecycle.progress import Blocker, BlockerCode, RunProgress
from specrail.lifecycle.prompts import PROMPT_FILE, format_builder_prompt
from specrail.lifecycle.results import RefusedError
from specrail.store import approvals, checkpoints, files, tasks
from specrail.store.attempts import Actor, Attempt
from specrail.store.errors import StateError
from specrail.store.ledger import Ledger, open_ledger
from specrail.store.runs import Run
from specrail.store.tasks import Task, TaskStatus
from specrail_analyzers.errors import SpecrailError

_REPORT_FILE = "validation.json"


def claim_task(
    ledger: Ledger, task_id: str | None, builder: Actor, base: str | None = None
) -> Attempt | None:
    """Claim the task `task_id`, or the next task. Return None if every task has passed.

    `base` is the snapshot from which the work starts, by default a new snapshot of the user's
    checkout. Raises `RefusedError` with a `BlockerCode` if the task cannot be claimed.
    """
    run = ledger.run
    if not ledger.tasks:
        raise StateError(describe_missing_plan(run))
    progress = RunProgress(run, ledger.tasks)
    task = tasks.find_task(ledger.tasks, task_id) if task_id else progress.find_next_task()
    if task is None:
        return None
    if progress.has_expired(task):
        release_claim(ledger, task, "its claim expired")
    # The limit may have been lowered since the last attempt.
    if task.status in (TaskStatus.FAIL, TaskStatus.READY) and ledger.is_exhausted(task):
        task.status = TaskStatus.BLOCKED
    if blocker := progress.find_blocker(task):
        raise _report_blocker(ledger, progress, task, blocker)

    base = base or take_project_snapshot(run)
    was_blocked = task.status is TaskStatus.BLOCKED
    origin = _find_origin(ledger, task)
    attempt = ledger.claim(task, builder)
    attempt.base, attempt.origin, attempt.overridden = base, origin or base, was_blocked
    _archive_reports(ledger, attempt)
    for stage in tasks.get_artifact_stages(task):
        if not origin:
            checkpoints.save_checkpoint(run, stage, task.id)
        run.get_stage_path(stage).mkdir(parents=True, exist_ok=True)
    if not attempt.is_supervised:
        prompt = format_builder_prompt(run, ledger.tasks, task, attempt)
        files.write_text(run.get_task_path(task.id, PROMPT_FILE), prompt)
    # This comes last, so that a failure above does not consume the approval.
    if was_blocked:
        _consume_override(ledger, task)
    return attempt


def require_startable(run: Run, task_id: str) -> None:
    """Raise the `RefusedError` that a claim of `task_id` would, and release an expired claim."""
    with open_ledger(run) as ledger:
        progress, task = RunProgress(run, ledger.tasks), tasks.find_task(ledger.tasks, task_id)
        if progress.has_expired(task):
            release_claim(ledger, task, "its claim expired")
        if blocker := progress.find_blocker(task):
            raise _report_blocker(ledger, progress, task, blocker)


def release_claim(ledger: Ledger, task: Task, reason: str) -> Attempt | None:
    """End the open attempt at `task` without counting it as a failure or reverting its files."""
    if attempt := ledger.get_open_attempt(task):
        ledger.finish(attempt.nonce, "BLOCKED_INFRA", reason)
        # Only a rollback needs the snapshot, so a failure here must not prevent the release.
        with suppress(RefusedError, SpecrailError):
            if not attempt.is_supervised:
                attempt.result = take_project_snapshot(ledger.run)
                archive_change(ledger.run, attempt, attempt.result)
        ledger.events.append(("claim_released", {"task_id": task.id, "reason": reason}))
    return attempt


def _report_blocker(
    ledger: Ledger, progress: RunProgress, task: Task, blocker: Blocker
) -> RefusedError:
    """Log `blocker`, queue the approvals that would remove it, and return the error to raise."""
    run = ledger.run
    details: files.JsonObject = {"run_id": run.id, "task": task}
    match blocker.code:
        case BlockerCode.ATTEMPTS_EXHAUSTED:
            request_override(ledger, task)
            details["override_artifact"] = OVERRIDE_PREFIX + task.id
            details["guardrail_violations"] = [
                {
                    "rule": "maxTaskAttempts",
                    "limit": ledger.get_attempt_limit(task),
                    "observed": ledger.count_attempts(task),
                }
            ]
            run.log_event("guardrail_triggered", task_id=task.id, limit_name="maxTaskAttempts")
        case BlockerCode.APPROVALS_MISSING:
            missing = progress.gates.get_missing_approvals(task)
            details["missing_approvals"] = missing
            details["required_approvals"] = progress.gates.get_required_approvals(task)
            for artifact in missing:
                detail = f"{task.id} cannot start without it."
                approvals.queue_request(run, artifact, detail, task_id=task.id)
            run.log_event("approval_gate_blocked", task_id=task.id, missing=missing)
        case BlockerCode.DECISIONS_PENDING:
            readiness = gates.check_readiness(run, gates.get_last_stage(task))
            details["readiness"] = readiness.model_dump()
            run.log_event("dor_gate_blocked", task_id=task.id)
    return RefusedError(blocker.code.value, blocker.message, **details)


def request_override(ledger: Ledger, task: Task) -> None:
    """Queue a request for one more attempt at `task` beyond its limit."""
    detail = f"One more attempt at {task.id}, after {ledger.count_attempts(task)}."
    approvals.queue_request(ledger.run, OVERRIDE_PREFIX + task.id, detail, task_id=task.id)


def _consume_override(ledger: Ledger, task: Task) -> None:
    artifact = OVERRIDE_PREFIX + task.id
    if not approvals.consume_approval(ledger.run, artifact):
        raise StateError(f"The approval of {artifact} was withdrawn.")
    ledger.events.append(("guardrail_overridden", {"task_id": task.id, "artifact": artifact}))


def take_project_snapshot(run: Run) -> str:
    """Snapshot the user's checkout. Raises `RefusedError` if it is not a git repository."""
    try:
        return take_snapshot(run.store.project, include_submodule_edits=True)
    except SpecrailError as error:
        message = "Work is checked against a git snapshot, so the project must be a git repository"
        raise RefusedError("snapshot_failed", f"{message}: {error}") from None


def _find_origin(ledger: Ledger, task: Task) -> str | None:
    """Return the snapshot from before the first attempt at `task`, if it is still valid.

    A retry is validated against it, or the errors of earlier attempts would count as preexisting.
    """
    attempts = ledger.get_attempts(task)
    if not attempts or attempts[-1].rolled_back_at:
        return None
    origin = attempts[-1].origin
    return origin if origin and changes.has_snapshot(ledger.run, origin) else None


def _archive_reports(ledger: Ledger, attempt: Attempt) -> None:
    """Move the previous attempt's reports away, so that `attempt` is not validated by them."""
    run, task_id = ledger.run, attempt.task_id
    directory = run.get_path("tasks", task_id)
    review_paths = directory.glob("validator-*.json")
    for path in (directory / handoff.HANDOFF_FILE, directory / _REPORT_FILE, *review_paths):
        archive_path = run.get_attempt_path(task_id, attempt.number - 1, path.name)
        if path.is_file() and not archive_path.exists():
            content = files.read_bytes(run.get_task_path(task_id, path.name))
            files.write_bytes(archive_path, content or b"")
        # The next prompt lists the issues of the last validation report.
        if path.name != _REPORT_FILE:
            path.unlink(missing_ok=True)
