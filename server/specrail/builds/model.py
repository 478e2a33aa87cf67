"""The model of `build.json`: one job for a worker, across all of its attempts."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, StringConstraints, model_validator

from specrail.store import clock
from specrail.store.attempts import AttemptState
from specrail.store.models import StoredModel
from specrail.workers.models import Capability

type BuildKind = Literal["requirement", "test", "binding", "fix", "task", "question"]
type Phase = Literal[
    "waiting",
    "queued",
    "building",
    "validating",
    "stopped",
    "review",
    "accepted",
    "discarded",
    "answered",
]
type StopCode = Literal["cancelled", "interrupted", "error"]
type ExclusionReason = Literal["ignored", "submodule", "outside-project"]
type Remedy = Literal["install-worker", "set-up-model"]
type DiffSide = Literal["before", "after"]
type ObjectId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40,64}$")]

RUNNING_PHASES = ("building", "validating")
ACTIVE_PHASES = (*RUNNING_PHASES, "queued")
"""The phases in which a process runs the build or is about to."""
PENDING_PHASES = ("waiting", "queued")
SUPERVISED_PHASES = (*RUNNING_PHASES, *PENDING_PHASES)
"""The phases in which a supervisor may hold the build's lock for an unlimited time."""
TERMINAL_PHASES = ("accepted", "discarded", "answered")
SETUP_COMMAND = "set-up-worker"
"""Only an editor has this command. In a terminal, the build's reason has the instructions."""

# Records that predate `stop_code` identify the cause only by these exact values of `reason`.
_LEGACY_STOP_CODES: dict[str, StopCode] = {
    "It was cancelled.": "cancelled",
    "It was interrupted: the editor or command that ran it has ended.": "interrupted",
}
# Some fields have an alias, which is their key in `build.json`.
_ALIAS_CONFIG = ConfigDict(validate_by_name=True, serialize_by_alias=True)

_SUMMARY_FIELDS = {
    *("id", "kind", "requirement", "title", "phase", "state", "reason", "activity", "attempt"),
    *("cost_usd", "tool_calls", "model", "posture", "approvals", "waits_for", "run_id"),
    *("withheld_secrets", "excluded_edits"),
    *("result", "commit", "created_at", "stop_code", "branch", "checkbox_key", "comments"),
    *("remedy", "worktree", "hand_edited_paths"),
}


class BuildApproval(StoredModel):
    """An approval request that blocks a running build until the user decides it."""

    artifact: str
    question: str
    action: str
    asked_at: str = Field(default_factory=clock.get_timestamp)


class ObservedEnforcement(StoredModel):
    """The weakest guard and sandbox status of the build's sessions, or None before the first."""

    governance: str | None = None
    confinement: str | None = None


class Delegation(StoredModel):
    """The parameters of a job that an agent submitted through `sdlc_delegate`."""

    model_config = _ALIAS_CONFIG

    agent: str
    directory: str = Field(default="", alias="folder")
    """The worker's working directory, relative to the project."""
    capabilities: list[Capability]


class ExcludedEdit(StoredModel):
    """An edit by the worker that the result cannot contain. `path` is relative to the project."""

    path: str
    kind: Literal["added", "modified", "deleted"]
    reason: ExclusionReason
    saved_path: str | None = None
    """The absolute path of the worker's version. None if it is deleted, unreadable or too large."""


class LineComment(StoredModel):
    """The user's comment on the lines `line` to `end_line` of one side of a build's diff."""

    id: int
    path: str
    side: DiffSide
    line: int
    end_line: int
    text: str
    excerpt: list[str]
    """The lines that the user commented on."""
    commit: ObjectId
    """The snapshot or result to which the line numbers refer."""
    is_outdated: bool = False
    """Whether `excerpt` has since been changed, so that the line numbers no longer apply."""

    @property
    def location(self) -> str:
        """`path:line` or `path:line-end_line`, with a remark unless it is a line of the result."""
        path = self.path if self.path.isprintable() else ascii(self.path)
        lines = f"{self.line}-{self.end_line}" if self.end_line > self.line else self.line
        if self.is_outdated:
            return f"{path} (these lines have since changed)"
        return f"{path}:{lines}" + (" (before the change)" if self.side == "before" else "")


class Build(StoredModel):
    model_config = _ALIAS_CONFIG

    schema_version: Literal[1] = 1
    id: str
    run_id: str
    task_id: str
    kind: BuildKind
    title: str
    created_at: str
    requirement: str | None = None
    checkbox_key: str | None = None
    """The item of a task list that it builds, as in `specs/001-cart/tasks.md#T004`."""
    planned_task: str | None = None
    """The task of a lifecycle run for which it was started, as `run_id/task_id`."""
    stories: list[str] = Field(default_factory=list)
    """Builds that share one of these keys run in order."""
    delegation: Delegation | None = None
    waits_for: list[str] = Field(default_factory=list)
    """The `key` of each build that has to be accepted first."""

    phase: Phase = "queued"
    state: AttemptState = "READY"
    reason: str = ""
    """The explanation of `phase` for the user. Logic must use `stop_code` instead."""
    stop_code: StopCode | None = None
    """The cause of the stop that `reason` describes, or None if it describes something else."""
    remedy: Remedy | None = None
    """What the user has to do before the stopped build can be resumed, if that is known."""
    activity: str = ""
    attempt: int = 0
    """The number of the latest attempt in the ledger. Show `attempt_count` to the user."""
    preflight_stop_count: int = 0
    approvals: list[BuildApproval] = Field(default_factory=list)
    posture: ObservedEnforcement = ObservedEnforcement()
    model: str = ""
    cost_usd: float = 0
    tool_calls: int = 0

    base: ObjectId | None = None
    """The snapshot that every attempt starts from."""
    result: ObjectId | None = None
    """The worker's changes, as a commit on top of `base`, or None if there are none."""
    withheld_secrets: list[str] = Field(default_factory=list)
    """The secret files whose uncommitted content `base` omits."""
    excluded_edits: list[ExcludedEdit] = Field(default_factory=list)
    handoff: str | None = None
    """The text of the worker's `builder.json`."""
    is_submitted: bool = Field(default=False, alias="is_handed_in")
    """Whether the builder has finished, so that only validation remains."""
    final_message: str = Field(default="", alias="last_words")
    earlier_summary: str = ""
    """Describes the changes that the attempts before the latest one made."""
    notes: list[str] = Field(default_factory=list)
    """The user's instructions to the builder, oldest first."""
    comments: list[LineComment] = Field(default_factory=list)
    """The comments that the next Request Changes sends."""
    sent_comments: list[LineComment] = Field(default_factory=list)
    last_comment_id: int = 0
    worktree: str | None = None
    """The path of the open `ReviewWorktree`, for display. No file is read or removed by it."""
    hand_edited_paths: list[str] = Field(default_factory=list)
    is_hand_edited: bool = False
    """Whether the user has edited `result` since the builder last ran."""
    failures: list[str] = Field(default_factory=list, alias="faults")
    """The failed checks of the latest validation."""
    conflicts: list[str] = Field(default_factory=list)
    """Describes the conflicts that a rebase left in `result`, until an attempt passes."""
    tested_trees: list[ObjectId] = Field(default_factory=list, alias="tested")
    """The trees on which the tests have passed."""

    commit: ObjectId | None = None
    branch: str | None = None
    """The new branch that has `commit`, or None if it went to the current branch."""
    closed_at: str | None = None
    phase_before_discard: Phase = "stopped"

    @model_validator(mode="before")
    @classmethod
    def _add_missing_stop_code(cls, record: Any) -> Any:
        if not isinstance(record, dict) or "stop_code" in record:
            return record
        default_code = "error" if record.get("phase") == "stopped" else None
        stop_code = _LEGACY_STOP_CODES.get(str(record.get("reason")), default_code)
        return record | {"stop_code": stop_code}

    @property
    def key(self) -> str | None:
        """The requirement or the item of a task list. Each has at most one open build."""
        return self.requirement or self.checkbox_key

    @property
    def name(self) -> str:
        return self.requirement or self.title

    @property
    def attempt_count(self) -> int:
        """The number of attempts, without those that the preflight stopped before they ran."""
        return self.attempt - self.preflight_stop_count

    @property
    def commands(self) -> list[str]:
        """The IDs of the manifest's commands that apply in this phase, the most useful first."""
        review_commands = ["review", "accept", "request-changes"] if self.result else []
        if self.phase == "review" and self.result and self.state == "CHANGES_REQUESTED":
            review_commands.append("resume")  # It validates the same result again.
        setup_commands = [SETUP_COMMAND] if self.remedy else []
        commands_by_phase = {
            "waiting": ["resume", "discard"],
            "queued": ["cancel"],
            "building": ["steer", "cancel"],
            "validating": ["cancel"],
            "stopped": [*setup_commands, "resume", *review_commands, "discard"],
            "review": [*(review_commands or ["review", "request-changes"]), "discard"],
            "discarded": ["restore"],
        }
        return [*commands_by_phase.get(self.phase, ()), "log"]

    @property
    def diff_commands(self) -> list[str]:
        """The IDs of the commands that work on the diff, and leave the phase as it is."""
        if self.phase == "accepted" and not self.branch:
            return ["install-dependencies"]
        if "accept" not in self.commands:
            return []
        return [
            *("comment", "open-worktree", "try"),
            *(["edit-comment", "delete-comment"] if self.comments else []),
            *(["validate-edits"] if self.worktree else []),
        ]

    @property
    def cli_commands(self) -> list[str]:
        return [command for command in self.commands if command != SETUP_COMMAND]

    def can_run(self, command: str) -> bool:
        return command in self.commands or command in self.diff_commands

    def get_commit(self, side: DiffSide) -> str | None:
        return self.base if side == "before" else self.result

    @property
    def next_command(self) -> str | None:
        """The suggested command line, or None if the build is active or closed."""
        is_idle = self.phase in ("waiting", "stopped", "review")
        return f"specrail {self.cli_commands[0]} {self.id}" if is_idle else None

    @property
    def summary(self) -> str:
        if self.approvals:
            return "waiting for your approval"
        if self.phase == "review":
            verdicts = {"PASS": "passed, ready for review", "NEEDS_CONTEXT": "has a question"}
            return verdicts.get(self.state, "failed")
        if self.phase == "waiting" and self.waits_for:
            return f"waiting for {', '.join(self.waits_for)}"
        return self.phase

    def set_reason(self, reason: str, stop_code: StopCode | None = None) -> None:
        """Set the fields together, so that none of them describes an earlier `reason`."""
        self.reason, self.stop_code, self.remedy = reason, stop_code, None

    def to_summary(self) -> dict[str, Any]:
        """Return the JSON object that `--format json` and the editor protocol publish."""
        commands = {"commands": self.commands, "diff_commands": self.diff_commands}
        return self.model_dump(include=_SUMMARY_FIELDS) | commands | {"attempt": self.attempt_count}
