"""The tools that claim a task, validate its result and roll it back."""

from typing import Literal, Self

from pydantic import Field, model_validator

from specrail.lifecycle import claims, manual_work
from specrail.lifecycle.change_archive import restore_snapshots
from specrail.lifecycle.context import CallerContext
from specrail.lifecycle.handoff import HANDOFF_FILE
from specrail.lifecycle.messages import Message, ToolStep, format_fields, join_lines
from specrail.lifecycle.progress import update_run_status
from specrail.lifecycle.prompts import format_builder_prompt, format_user_instructions
from specrail.lifecycle.results import RefusedError, Result
from specrail.sdlc import task_sync
from specrail.sdlc.tool import Name, RunParameters, Text, Tool
from specrail.store import checkpoints, clock, tasks
from specrail.store.attempts import Actor, Attempt, Worker
from specrail.store.errors import CorruptFileError
from specrail.store.files import JsonObject
from specrail.store.ledger import Ledger, open_ledger
from specrail.store.runs import Run
from specrail.store.stages import STAGES
from specrail.store.tasks import Task, TaskStatus
lazy from specrail.lifecycle.rollback import RollbackConflictError, revert_attempts
lazy from specrail.validation import pipeline
lazy from specrail.validation.report import ValidationReport

RollbackStatus = Literal["SUCCESS", "NO_CHECKPOINT", "INVALID_STAGE", "CORRUPT", "CONFLICT"]


class BuildNextParameters(RunParameters):
    task_id: Name | None = Field(None, description="The task. By default, the next that can start.")
    action: Literal["claim", "release"] = Field("claim", description="`release` releases a claim.")

    @model_validator(mode="after")
    def _require_task_to_release(self) -> Self:
        if self.action == "release" and not self.task_id:
            raise ValueError("`release` needs a task_id")
        return self


class BuildNextResult(Result):
    run_id: str
    task: JsonObject | None
    """None if every task has passed."""
    tasks: list[JsonObject] | None = None
    """Every task of the run, if none is left to claim."""


def claim_next_task(
    context: CallerContext, arguments: BuildNextParameters
) -> tuple[str, BuildNextResult]:
    run = context.require_open_run(arguments.run_id)
    if arguments.action == "release" and arguments.task_id:
        return _release_task(context, run, arguments.task_id)
    if run.is_build_run():
        message = "This run belongs to a build, and only its worker can claim the task."
        raise RefusedError("task_supervised", message, run_id=run.id)
    builder = Actor(id=context.get_caller_name(), harness=context.harness)
    task_sync.sync_run(run)
    try:
        with open_ledger(run) as ledger:
            if attempt := claims.claim_task(ledger, arguments.task_id, builder):
                # The caller executes the prompt itself, in the user's checkout.
                worker = Worker(provider="caller", worktree=str(run.store.project))
                ledger.start(attempt.nonce, worker, idempotency_key=attempt.nonce)
                if context.is_user:
                    manual_work.prepare_attempt(ledger, attempt)
    finally:
        next_step = update_run_status(run)
    if not attempt:
        result = BuildNextResult(run_id=run.id, task=None, tasks=[*ledger.tasks])
        return Message(t"No task is left.\nNext: {next_step}"), result
    task = tasks.find_task(ledger.tasks, attempt.task_id)
    prompt = format_builder_prompt(run, ledger.tasks, task, attempt)
    if context.is_user and context.can_prompt:
        prompt = format_user_instructions(run, task)
    elif context.is_user:
        prompt = Message(t"{prompt}\nIf you do the task yourself, you can omit {HANDOFF_FILE}.")
    return prompt, BuildNextResult(run_id=run.id, task=task)


def _release_task(context: CallerContext, run: Run, task_id: str) -> tuple[str, BuildNextResult]:
    with open_ledger(run) as ledger:
        task = tasks.find_task(ledger.tasks, task_id)
        if build_id := task.claiming_build_id:
            message = f"{task_id} has the build {build_id}. Discarding that releases the task."
            raise RefusedError("task_supervised", message, task_id=task_id)
        if not claims.release_claim(ledger, task, f"{context.get_caller_name()} released it"):
            raise RefusedError("task_not_claimed", f"{task_id} is not claimed.", task_id=task_id)
    next_step = update_run_status(run)
    text = Message(t"Released {task_id}. Its files are as they were left.\nNext: {next_step}")
    return text, BuildNextResult(run_id=run.id, task=task)


BUILD_NEXT_TOOL = Tool(
    "sdlc_build_next",
    "Claim the next task whose prerequisites and gates allow it, and get its prompt. Or release a "
    "claim.",
    BuildNextParameters,
    claim_next_task,
)


class ValidateParameters(RunParameters):
    task_id: Name | None = Field(None, description="The task. By default, the one that is claimed.")


def validate_task(
    context: CallerContext, arguments: ValidateParameters
) -> tuple[str, ValidationReport]:
    run = context.require_open_run(arguments.run_id)
    task = _select_task_to_validate(tasks.read_tasks(run), arguments.task_id)
    report = pipeline.validate_task(run, task.id, context.harness, context.cancel)
    lines = [f"{report.status}: {report.task_id}, attempt {report.attempt} ({report.verdict})"]
    lines += [
        f"  {check.status} {check.name}: {check.evidence}"
        for check in report.checks
        if check.status != "PASS"
    ]
    if report.execution and report.execution.status == "PASS":
        lines.append(f"  Specrail ran `{report.execution.command}`, which passed.")
    if context.is_user and report.status == "PASS" and task.requirement:
        citation = task.citation or task.requirement
        lines.append(f"  To land it, commit your work with the line `Spec: {citation}`.")
    return join_lines([*lines, t"Next: {task_sync.update_run(run)}"]), report


def _select_task_to_validate(all_tasks: list[Task], task_id: str | None) -> Task:
    """Return the task `task_id`, or the only claimed task."""
    if task_id:
        return tasks.find_task(all_tasks, task_id)
    claimed_tasks = [
        task
        for task in all_tasks
        if task.status is TaskStatus.IN_PROGRESS and not task.claiming_build_id
    ]
    if len(claimed_tasks) == 1:
        return claimed_tasks[0]
    if claimed_ids := [task.id for task in claimed_tasks]:
        # A wrong guess would use up an attempt of a builder that has not finished.
        message = f"Name the task: {', '.join(claimed_ids)} are all claimed."
        raise RefusedError(
            "task_ambiguous", message, in_progress=claimed_ids, candidates=claimed_ids
        )
    raise RefusedError(
        "task_not_claimed",
        Message(t"No task is claimed. Claim one with {ToolStep.BUILD_NEXT}."),
        in_progress=[],
        candidates=[task.id for task in all_tasks if task.status is not TaskStatus.PASS],
    )


VALIDATE_TOOL = Tool(
    "sdlc_validate",
    "Check a claimed task: compare builder.json with the real change, run the analyzers, and run "
    "the project's tests in the sandbox.",
    ValidateParameters,
    validate_task,
)


class RollbackParameters(RunParameters):
    stage_id: Text = Field(description="The stage or task to undo.")


class RollbackResult(Result):
    run_id: str
    stage_id: str
    status: RollbackStatus
    restored_stages: list[str] = Field(default_factory=list)
    restored_files: list[str] = Field(default_factory=list)
    left_files: list[str] = Field(default_factory=list)
    reopened_tasks: list[str] = Field(default_factory=list)
    backup: str | None = None

    def is_failure(self) -> bool:
        return self.status != "SUCCESS"


def roll_back_task(
    context: CallerContext, arguments: RollbackParameters
) -> tuple[str, RollbackResult]:
    run, name = context.require_run(arguments.run_id), arguments.stage_id
    result = RollbackResult(run_id=run.id, stage_id=name, status="SUCCESS")
    with open_ledger(run) as ledger:
        matching_tasks = (
            task for task in ledger.tasks if name in (task.id, *tasks.get_artifact_stages(task))
        )
        try:
            result.status, reason = _revert_task(ledger, next(matching_tasks, None), result)
        except CorruptFileError as error:
            result.status, reason = "CORRUPT", str(error)
        except RollbackConflictError as error:
            result.status, reason = "CONFLICT", f"Its lines have been edited since. {error}"
    if result.is_failure():
        return f"{result.status}: nothing was changed. {reason}", result
    fields = {
        "Restored artifacts": ", ".join(result.restored_stages),
        "Restored files": ", ".join(result.restored_files) or "none",
        "Changed by others, and left": ", ".join(result.left_files),
        "Reopened": ", ".join(result.reopened_tasks) or "no task",
        "What was replaced is kept in": result.backup,
        "Next": update_run_status(run),
    }
    return Message(t"Rolled back {name}.\n{format_fields(fields)}"), result


def _revert_task(
    ledger: Ledger, task: Task | None, result: RollbackResult
) -> tuple[RollbackStatus, str]:
    """Revert `task` and list the effects in `result`. Return the status and why it failed."""
    run = ledger.run
    if task is None and result.stage_id not in STAGES:
        return "INVALID_STAGE", f"The run's tasks: {', '.join(other.id for other in ledger.tasks)}."
    not_started_message = f"{result.stage_id} has not been started."
    if task is None:
        return "NO_CHECKPOINT", not_started_message
    saved_checkpoints = [
        checkpoint
        for stage in tasks.get_artifact_stages(task)
        if (checkpoint := checkpoints.load_checkpoint(run, stage))
    ]
    attempts = [attempt for attempt in ledger.get_attempts(task) if not attempt.rolled_back_at]
    restored_attempts = [restore_snapshots(run, attempt) for attempt in attempts if attempt.base]
    if not saved_checkpoints and not restored_attempts:
        if task.status is TaskStatus.PASS and task.summary:
            return "NO_CHECKPOINT", f"{task.summary} To undo that, revert it with git."
        return "NO_CHECKPOINT", not_started_message
    if None in restored_attempts:
        return "CORRUPT", "Git has pruned the snapshots of its work, and the run has no archive."

    backup_directory = run.get_path("rollbacks", clock.get_filename_timestamp())
    if restored_attempts:
        result.restored_files, result.left_files = revert_attempts(
            run, list(filter(None, restored_attempts)), backup_directory / "files"
        )
    for checkpoint in saved_checkpoints:
        checkpoints.restore_checkpoint(run, checkpoint, backup_directory / "artifacts")
        result.restored_stages.append(checkpoint.stage)
    if backup_directory.exists():
        result.backup = run.store.format_path(backup_directory)
    # RStack's checkpoint after a pass restores the passing state, so the task stays PASS.
    if restored_attempts or all(checkpoint.is_before_work for checkpoint in saved_checkpoints):
        result.reopened_tasks = _reopen_tasks(ledger, task, attempts)
    fields = result.model_dump(include={"stage_id", "restored_files", "reopened_tasks"})
    ledger.events.append(("stage_checkpoint_reverted", {"task_id": task.id, **fields}))
    return "SUCCESS", ""


def _reopen_tasks(ledger: Ledger, task: Task, attempts: list[Attempt]) -> list[str]:
    """Reset `task` and its dependents to PENDING, and return their IDs. BLOCKED ones stay so."""
    for attempt in attempts:
        attempt.rolled_back_at = clock.get_timestamp()
    reopened_ids: list[str] = []
    for other in ledger.tasks:
        prerequisites = tasks.get_prerequisites(ledger.tasks, other)
        if other is task or any(task_id in reopened_ids for task_id in prerequisites):
            claims.release_claim(ledger, other, f"{task.id} was rolled back")
            if other.status not in (TaskStatus.PENDING, TaskStatus.BLOCKED):
                other.status = TaskStatus.PENDING
                del other.summary
                reopened_ids.append(other.id)
    return reopened_ids


ROLLBACK_TOOL = Tool(
    "sdlc_rollback",
    "Undo a task: its change to the project, its artifacts and its status. Later edits stay, and "
    "whatever is replaced is kept.",
    RollbackParameters,
    roll_back_task,
)
