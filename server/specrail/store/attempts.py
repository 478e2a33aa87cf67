"""The records of `ledger.json`, and the valid state transitions of an attempt."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from specrail.store.models import StoredModel

Verdict = Literal["PASS", "CHANGES_REQUESTED", "BLOCKED_INFRA", "BLOCKED_POLICY", "NEEDS_CONTEXT"]
AttemptState = Literal["READY", "CLAIMED", "EXECUTING", "OUTPUT_READY", "VALIDATING"] | Verdict
StoredState = Annotated[
    AttemptState, BeforeValidator(lambda state: "OUTPUT_READY" if state == "BUILT" else state)
]

WORKER_PREFIX = "worker:"
VALIDATOR_ID = "specrail:validator"

_INTERRUPTED_STATES: set[AttemptState] = {"BLOCKED_INFRA", "BLOCKED_POLICY", "NEEDS_CONTEXT"}
TRANSITIONS: dict[AttemptState, set[AttemptState]] = {
    "READY": {"CLAIMED"},
    "CLAIMED": {"EXECUTING", *_INTERRUPTED_STATES},
    "EXECUTING": {"OUTPUT_READY", *_INTERRUPTED_STATES},
    "OUTPUT_READY": {"VALIDATING", *_INTERRUPTED_STATES},
    # It returns to OUTPUT_READY if validation is interrupted or waits for an approval.
    "VALIDATING": {"OUTPUT_READY", "PASS", "CHANGES_REQUESTED", *_INTERRUPTED_STATES},
}


class Actor(StoredModel):
    """A builder or validator, as Specrail observed it. Reports cannot set these values."""

    id: str
    harness: str | None = None

    @property
    def is_user(self) -> bool:
        """Whether `id` is a user's name. The ID of any other actor starts with its kind."""
        return self.id.partition(":")[0] not in ("agent", "worker", "specrail")


class Worker(StoredModel):
    """The session that executes an attempt."""

    provider: str
    runtime_version: str | None = None
    session_id: str | None = None
    pid: int | None = None
    job_id: str | None = None
    worktree: str | None = None


class Step(StoredModel):
    """A state that an attempt entered, and the timestamp of the transition."""

    state: StoredState
    at: str


class Attempt(StoredModel):
    """One claim of a task, from the claim to its verdict."""

    task_id: str
    number: int
    nonce: str
    claimed_at: str
    state: StoredState = "READY"
    reason: str = ""
    steps: list[Step] = Field(default_factory=list)
    builder: Actor | None = None
    """None if RStack claimed the task."""
    validator: Actor | None = None
    worker: Worker | None = None
    idempotency_key: str | None = None
    overridden: bool = False
    """Whether the user granted this attempt beyond the attempt limit."""
    origin: str | None = None
    """The snapshot taken before the task's first attempt."""
    base: str | None = None
    """The snapshot taken before this attempt."""
    result: str | None = None
    """The snapshot taken when this attempt ended."""
    files: list[str] = Field(default_factory=list)
    """The paths that the builder reported and that the task did change."""
    cost_usd: float | None = None
    rolled_back_at: str | None = None
    is_manual: bool = False
    """Whether a user did the work, and it was validated without a handoff."""

    @property
    def is_open(self) -> bool:
        return self.state in TRANSITIONS

    @property
    def is_claimed_by_user(self) -> bool:
        return bool(self.builder and self.builder.is_user)

    @property
    def is_supervised(self) -> bool:
        """Whether a worker builds in a worktree, as opposed to the caller in the user's
        checkout.
        """
        return bool(self.builder and self.builder.id.startswith(WORKER_PREFIX))


class LedgerFile(StoredModel):
    schema_version: Literal[1]
    attempts: list[Attempt]
