"""Derives a run's status and next step from its tasks, approvals and decisions."""

import time
from enum import StrEnum
from typing import NamedTuple

from specrail.lifecycle import gates
from specrail.lifecycle.gates import OVERRIDE_PREFIX, Gates
from specrail.lifecycle.messages import Message, NextStep, ReviewStep, ToolStep, describe_approval
from specrail.store import clock, decisions, tasks
from specrail.store.runs import Run, RunStatus
from specrail.store.settings import load_config
from specrail.store.tasks import Claim, Task, TaskStatus


class BlockerCode(StrEnum):
    """The reason why a task cannot be claimed. The value is the `error` of the refusal."""

    TASK_FINISHED = "task_finished"
    TASK_CLAIMED = "task_claimed"
    PREREQUISITES_UNFINISHED = "prerequisites_unfinished"
    NEEDS_CONTEXT = "needs_context"
    ATTEMPTS_EXHAUSTED = "attempts_exhausted"
    APPROVALS_MISSING = "approvals_missing"
    DECISIONS_PENDING = "decisions_pending"


class Blocker(NamedTuple):
    code: BlockerCode
    message: Message


class RunProgress:
    """Queries on one run. Pass `all_tasks` to query the tasks of an open ledger."""

    def __init__(self, run: Run, all_tasks: list[Task] | None = None) -> None:
        self.run = run
        self.tasks = tasks.read_tasks(run) if all_tasks is None else all_tasks
        self.gates = Gates(run, self.tasks)
        self._unfinished_ids = {
            task.id for task in self.tasks if task.status is not TaskStatus.PASS
        }

    def find_next_task(self) -> Task | None:
        """Return the first claimable task, else the task that blocks the others."""
        unfinished = [task for task in self.tasks if task.status is not TaskStatus.PASS]
        unblocked = [task for task in unfinished if not self._get_unfinished_prerequisites(task)]
        for task in unblocked:
            if not self.find_blocker(task):
                return task
        in_progress = [task for task in unblocked if task.status is TaskStatus.IN_PROGRESS]
        return next(iter(in_progress or unblocked or unfinished), None)

    def find_blocker(self, task: Task) -> Blocker | None:
        """Return the first reason why `task` cannot be claimed, or None if it can."""
        if task.status is TaskStatus.PASS:
            message = t"{task.id} has passed. To redo it, use {ToolStep.ROLLBACK}."
            return Blocker(BlockerCode.TASK_FINISHED, Message(message))
        if build_id := task.claiming_build_id:
            message = t"{task.id} has the build {build_id}, and passes when the user accepts it."
            return Blocker(BlockerCode.TASK_CLAIMED, Message(message))
        if task.status is TaskStatus.IN_PROGRESS and not self.has_expired(task):
            message = (
                t"{task.id} is claimed. Finish it and call {ToolStep.VALIDATE}, or release it."
            )
            return Blocker(BlockerCode.TASK_CLAIMED, Message(message))
        if prerequisites := self._get_unfinished_prerequisites(task):
            message = t"{task.id} waits for {', '.join(prerequisites)}."
            return Blocker(BlockerCode.PREREQUISITES_UNFINISHED, Message(message))
        if task.status is TaskStatus.NEEDS_CONTEXT and (question := self._find_open_question(task)):
            steps = t"{ToolStep.DECIDE} or {ToolStep.CLARIFY}"
            message = t"{task.id} needs an answer, by {steps}: {question}"
            return Blocker(BlockerCode.NEEDS_CONTEXT, Message(message))
        override = OVERRIDE_PREFIX + task.id
        if task.status is TaskStatus.BLOCKED and override not in self.gates.approved:
            approval = describe_approval(self.run, [override])
            message = t"{task.id} is blocked. One more attempt needs {approval}"
            return Blocker(BlockerCode.ATTEMPTS_EXHAUSTED, Message(message))
        if missing := self.gates.get_missing_approvals(task):
            message = t"{task.id} needs {describe_approval(self.run, missing)}"
            return Blocker(BlockerCode.APPROVALS_MISSING, Message(message))
        if blocking_decisions := gates.get_blocking_decisions(self.run, task):
            decision_ids = ", ".join(decision.id for decision in blocking_decisions)
            message = t"{task.id} waits for {ToolStep.DECIDE} on {decision_ids}."
            return Blocker(BlockerCode.DECISIONS_PENDING, Message(message))
        return None

    def has_expired(self, task: Task) -> bool:
        """Return whether `task` has no claim that was made or renewed within `claim_minutes`."""
        claim = task.active_claim or Claim()
        if claim.build_id:
            return False
        last_activity = max(
            clock.parse_timestamp(claim.claimed_at) or 0,
            clock.parse_timestamp(claim.renewed_at) or 0,
        )
        timeout_seconds = load_config(self.run.store).guardrails.claim_minutes * 60
        return time.time() - last_activity >= timeout_seconds

    def get_state_and_next_step(self) -> tuple[RunStatus, Message]:
        state, next_step = self._derive_state_and_next_step()
        if build_id := self.run.read_manifest().build_id:
            next_step = Message(
                t"A build controls this run. See its status: {ReviewStep(build_id)}"
            )
        return state, next_step

    def _derive_state_and_next_step(self) -> tuple[RunStatus, Message]:
        if closure := self.run.read_manifest().closure:
            return RunStatus.CLOSED, Message(closure.describe())
        if not self.tasks:
            return self.run.read_manifest().status, Message(t"Plan the run with {ToolStep.PLAN}.")
        task = self.find_next_task()
        if task is None:
            if missing := self.gates.get_missing_release_approvals():
                approval = describe_approval(self.run, missing)
                next_step = t"Every task has passed. The release needs {approval}"
                return RunStatus.BLOCKED, Message(next_step)
            return RunStatus.DONE, Message("Nothing is left to do.")
        if blocker := self.find_blocker(task):
            is_claimed = blocker.code is BlockerCode.TASK_CLAIMED
            return RunStatus.IN_PROGRESS if is_claimed else RunStatus.BLOCKED, blocker.message
        has_started = any(other.status is not TaskStatus.PENDING for other in self.tasks)
        state = RunStatus.IN_PROGRESS if has_started else RunStatus.PLANNED
        return state, Message(t"Build {task.id} with {ToolStep.BUILD_NEXT}.")

    def _get_unfinished_prerequisites(self, task: Task) -> list[str]:
        prerequisites = tasks.get_prerequisites(self.tasks, task)
        return [task_id for task_id in prerequisites if task_id in self._unfinished_ids]

    def _find_open_question(self, task: Task) -> str | None:
        if not task.waiting_on:
            # RStack records the question only in the validation report.
            return "see its validation.json."
        decision = decisions.find_decision(decisions.read_decisions(self.run), task.waiting_on)
        return f"{decision.id}, {decision.question}" if decision.is_pending else None


def update_run_status(run: Run) -> Message:
    """Write the derived status to the manifest of `run`, and return the next step."""
    state, next_step = RunProgress(run).get_state_and_next_step()
    run.set_status(state)
    return Message(NextStep(run.id, next_step))
