"""The ledger applies state transitions to attempts, and keeps `tasks.json` consistent with them.

A task's `_claim` holds the current nonce, because RStack can also claim and validate tasks.
`ledger.json` is written before `tasks.json`. Opening the ledger reconciles any difference that a
crash or RStack left between them.
"""

import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from specrail.store import approvals, clock, files, tasks
from specrail.store.attempts import (
    TRANSITIONS,
    Actor,
    Attempt,
    AttemptState,
    LedgerFile,
    Step,
    Verdict,
    Worker,
)
from specrail.store.errors import StateError
from specrail.store.files import JsonObject
from specrail.store.models import parse_model
from specrail.store.runs import Run
from specrail.store.settings import load_config
from specrail.store.tasks import AttemptSummary, Claim, Task, TaskPlan, TaskStatus

_FILE = "ledger.json"
_EXTERNAL_VALIDATION_REASON = "validated outside Specrail"
_UNCOUNTED_STATES = ("PASS", "BLOCKED_INFRA", "NEEDS_CONTEXT")
_VERDICT_BY_STATUS: dict[TaskStatus, Verdict] = {
    TaskStatus.PASS: "PASS",
    TaskStatus.FAIL: "CHANGES_REQUESTED",
    TaskStatus.BLOCKED: "CHANGES_REQUESTED",
    TaskStatus.NEEDS_CONTEXT: "NEEDS_CONTEXT",
}


class InvalidTransitionError(StateError):
    """The ledger does not allow the transition. Nothing was changed."""


def read_attempts(run: Run) -> list[Attempt]:
    """Return the attempts of `run`, including RStack's verdicts that are not yet reconciled."""
    tasks_by_id = {task.id: task for task in tasks.read_tasks(run)}
    attempts = _read_ledger_file(run).attempts
    for attempt in attempts:
        task = tasks_by_id.get(attempt.task_id)
        if task and attempt.is_open and (verdict := _get_external_verdict(task, attempt)):
            attempt.state, attempt.reason = verdict, _EXTERNAL_VALIDATION_REASON
    return attempts


@contextmanager
def open_ledger(run: Run) -> Iterator[Ledger]:
    """Lock the tasks of `run`. Changes are written when the block ends, unless it raises."""
    with files.edit_json(run.get_path("tasks.json"), tasks.read_plan) as plan:
        stored = _read_ledger_file(run)
        before = stored.model_dump()
        ledger = Ledger(run, plan, stored.attempts)
        yield ledger
        if (after := stored.model_dump()) != before:
            files.write_json(run.get_path(_FILE), after)
    for event, fields in ledger.events:
        run.log_event(event, **fields)
    if ledger.released_task_ids:
        approvals.withdraw_action_requests(run, ledger.released_task_ids)


def preview_ledger(run: Run) -> Ledger:
    """Return an unlocked copy of the ledger of `run`, whose changes are never written."""
    plan = tasks.read_plan(run.get_path("tasks.json"))
    return Ledger(run, plan, _read_ledger_file(run).attempts)


def _read_ledger_file(run: Run) -> LedgerFile:
    path = run.get_path(_FILE)
    return parse_model(
        LedgerFile, files.read_json(path, {"schema_version": 1, "attempts": []}), path
    )


class Ledger:
    """The tasks and attempts of a run, while `open_ledger` holds their lock."""

    def __init__(self, run: Run, plan: TaskPlan, attempts: list[Attempt]) -> None:
        self.run = run
        self.plan = plan
        self.attempts = attempts
        self.events: list[tuple[str, JsonObject]] = []
        """The type and fields of each event to log after the files are written."""
        self.released_task_ids: set[str] = set()
        self.guardrails = load_config(run.store).guardrails
        for task in self.tasks:
            self._reconcile(task)

    @property
    def tasks(self) -> list[Task]:
        return self.plan.tasks

    def get_attempts(self, task: Task) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.task_id == task.id]

    def get_open_attempt(self, task: Task) -> Attempt | None:
        return next((attempt for attempt in self.get_attempts(task) if attempt.is_open), None)

    def count_attempts(self, task: Task) -> int:
        """Return the number of attempts at `task`, including those that RStack started."""
        numbers = [attempt.number for attempt in self.get_attempts(task)]
        return max([self._logged_start_counts[task.id], *numbers])

    def get_attempt_limit(self, task: Task) -> int:
        if task.is_destructive:
            return self.guardrails.max_destructive_task_attempts
        return self.guardrails.max_task_attempts

    def is_exhausted(self, task: Task) -> bool:
        """Return whether `task` has reached its limit. Only an agent's failures count."""
        attempts = self.get_attempts(task)
        uncounted_count = sum(
            attempt.state in _UNCOUNTED_STATES or attempt.is_manual for attempt in attempts
        )
        override_count = sum(attempt.overridden for attempt in attempts)
        failure_count = self.count_attempts(task) - uncounted_count
        return failure_count >= self.get_attempt_limit(task) + override_count

    def claim(self, task: Task, builder: Actor) -> Attempt:
        """Start a new attempt at `task`. The caller must have checked the gates."""
        if task.status in (TaskStatus.IN_PROGRESS, TaskStatus.PASS):
            raise InvalidTransitionError(f"{task.id} is {task.status}, so it cannot be claimed.")
        attempt = Attempt(
            task_id=task.id,
            number=self.count_attempts(task) + 1,
            nonce=str(uuid.uuid4()),
            claimed_at=clock.get_timestamp(),
            builder=builder,
        )
        self.attempts.append(attempt)
        del task.waiting_on
        task.status = TaskStatus.IN_PROGRESS
        task.started_at = _to_milliseconds(attempt.claimed_at)
        task.claim = Claim(
            nonce=attempt.nonce,
            attempt=attempt.number,
            run_id=self.run.id,
            claimed_at=attempt.claimed_at,
        )
        agent = task.setdefault("agent", "agent.builder")
        self.events.append(("task_started", {"task_id": task.id, "agent": agent}))
        return self._apply_transition(attempt, "CLAIMED")

    def start(self, nonce: str, worker: Worker, idempotency_key: str) -> Attempt:
        """Record that `worker` executes the attempt. An `idempotency_key` is valid once per run."""
        if any(attempt.idempotency_key == idempotency_key for attempt in self.attempts):
            raise InvalidTransitionError(
                f"A worker already started with the key {idempotency_key}."
            )
        attempt = self._apply_transition(self._find_open_attempt(nonce), "EXECUTING")
        attempt.worker, attempt.idempotency_key = worker, idempotency_key
        return attempt

    def submit_output(self, nonce: str) -> Attempt:
        return self._apply_transition(self._find_open_attempt(nonce), "OUTPUT_READY")

    def begin_validation(self, nonce: str, validator: Actor) -> Attempt:
        """Record that `validator`, which must differ from the builder, validates the attempt."""
        attempt = self._find_open_attempt(nonce)
        if attempt.builder and attempt.builder.id == validator.id:
            raise InvalidTransitionError(
                f"{validator.id} built this attempt, so it cannot validate it."
            )
        self._apply_transition(attempt, "VALIDATING")
        attempt.validator = validator
        return attempt

    def finish(self, nonce: str, verdict: Verdict, reason: str = "") -> Attempt:
        """End the attempt with `verdict`, release its claim and update the task's status."""
        attempt = self._apply_transition(self._find_open_attempt(nonce), verdict)
        attempt.reason = reason
        self._release_task(tasks.find_task(self.tasks, attempt.task_id), attempt)
        return attempt

    def complete(self, task: Task, summary: str) -> None:
        """Mark the unclaimed `task` as passed without an attempt, for the reason in `summary`."""
        if task.status in (TaskStatus.IN_PROGRESS, TaskStatus.PASS):
            raise InvalidTransitionError(f"{task.id} is {task.status}, so it cannot be completed.")
        del task.waiting_on
        task.status, task.summary = TaskStatus.PASS, summary
        self.events.append(("task_completed", {"task_id": task.id, "reason": summary}))

    def _find_open_attempt(self, nonce: str) -> Attempt:
        for attempt in self.attempts:
            if attempt.nonce == nonce and attempt.is_open:
                return attempt
        raise InvalidTransitionError("That claim is stale: it ended, expired or was released.")

    def _apply_transition(self, attempt: Attempt, state: AttemptState) -> Attempt:
        """Move `attempt` to `state`, and renew the claim of its task."""
        if state not in TRANSITIONS[attempt.state]:
            raise InvalidTransitionError(f"An attempt cannot go from {attempt.state} to {state}.")
        self._record_state(attempt, state)
        task = tasks.find_task(self.tasks, attempt.task_id)
        task.claim = Claim(task.claim or {}, renewed_at=clock.get_timestamp())
        return attempt

    def _record_state(self, attempt: Attempt, state: AttemptState) -> None:
        attempt.state = state
        attempt.steps.append(Step(state=state, at=clock.get_timestamp()))

    def _release_task(self, task: Task, attempt: Attempt) -> None:
        del task.claim
        self.released_task_ids.add(task.id)
        task.last_attempt = AttemptSummary(state=attempt.state, reason=attempt.reason)
        if attempt.state in ("PASS", "NEEDS_CONTEXT"):
            task.status = TaskStatus(attempt.state)
        elif attempt.state == "BLOCKED_POLICY" or self.is_exhausted(task):
            task.status = TaskStatus.BLOCKED
        else:
            task.status = TaskStatus.FAIL if attempt.validator else TaskStatus.READY

    def _reconcile(self, task: Task) -> None:
        """Make `task` and its attempts agree, after a crash or a change by RStack."""
        claim = task.active_claim or Claim()
        open_attempt = self.get_open_attempt(task)
        if open_attempt and open_attempt.nonce != claim.nonce:
            verdict = _get_external_verdict(task, open_attempt)
            self._record_state(open_attempt, verdict or "BLOCKED_INFRA")
            open_attempt.reason = _EXTERNAL_VALIDATION_REASON if verdict else "its claim was lost"
        claimed_attempt = next(
            (attempt for attempt in self.attempts if attempt.nonce == claim.nonce), None
        )
        if claimed_attempt:
            if not claimed_attempt.is_open:
                self._release_task(task, claimed_attempt)
        elif claim.nonce is not None:
            self._adopt_claim(task, claim.nonce, claim.claimed_at)
        elif task.status is TaskStatus.IN_PROGRESS:
            task.status = TaskStatus.READY

    def _adopt_claim(self, task: Task, nonce: str, claimed_at: str) -> None:
        """Create the attempt for a claim that RStack made."""
        task.started_at = _to_milliseconds(claimed_at)
        number = max(self._logged_start_counts[task.id], len(self.get_attempts(task)) + 1)
        attempt = Attempt(task_id=task.id, number=number, nonce=nonce, claimed_at=claimed_at)
        self.attempts.append(attempt)
        self._record_state(attempt, "EXECUTING")

    @cached_property
    def _logged_start_counts(self) -> Counter[str]:
        """The number of `task_started` events by task ID, which includes RStack's attempts."""
        events = files.read_lines(self.run.get_path("events.jsonl"), containing="task_started")
        return Counter(
            str(event.get("task_id")) for event in events if event.get("type") == "task_started"
        )


def _get_external_verdict(task: Task, attempt: Attempt) -> Verdict | None:
    """Return RStack's verdict on `attempt`, or None if its claim never reached `tasks.json`."""
    was_claim_saved = task.started_at == _to_milliseconds(attempt.claimed_at)
    return _VERDICT_BY_STATUS.get(task.status) if was_claim_saved else None


def _to_milliseconds(timestamp: str) -> int:
    return round((clock.parse_timestamp(timestamp) or 0) * 1000)
