"""The tasks of a run, stored in `tasks.json`."""

from pathlib import Path

from specrail.store import files
from specrail.store.errors import CorruptFileError, StateError
from specrail.store.records import (
    Field,
    JsonRecord,
    OpenEnum,
    make_record_decoder,
    to_optional_text,
    to_string_or_none,
    to_text,
    to_text_list,
)
from specrail.store.runs import Run, is_safe_name
from specrail.store.stages import CODE, STAGES, TESTING

_OPTIONAL_FIELD_TYPES = {"_claim": dict, "depends_on": list, "stage_artifacts": list}


class TaskStatus(OpenEnum):
    PENDING = "PENDING"
    """The task has never been claimed, or it was rolled back."""
    READY = "READY"
    """An attempt ended without a validation result, and the task can be claimed again."""
    IN_PROGRESS = "IN_PROGRESS"
    PASS = "PASS"
    FAIL = "FAIL"
    BLOCKED = "BLOCKED"
    """Another attempt requires the user's approval."""
    NEEDS_CONTEXT = "NEEDS_CONTEXT"
    """The builder asked a question that the user has to answer."""


class Claim(JsonRecord):
    """The reservation of a task for one attempt."""

    nonce = Field(to_string_or_none)
    claimed_at = Field(to_text)
    renewed_at = Field(to_text)
    build_id = Field(to_optional_text, "build")
    """The build that holds the task. Such a claim ends with the build, and never expires."""


class AttemptSummary(JsonRecord):
    """The final state of a task's last attempt, and the reason for it."""

    state = Field(to_text)
    reason = Field(to_text)


class TargetDiagnostic(JsonRecord):
    """The diagnostic that a fix build has to remove."""

    path = Field(to_text)
    code = Field(to_text)
    subject = Field(to_text)


class TargetCheckbox(JsonRecord):
    """The item of a task list, such as `tasks.md`, that a build implements."""

    key = Field(to_text)
    """Its file and its name in that file, as in `specs/001-cart/tasks.md#T004`."""
    title = Field(to_text)
    wording = Field(to_text)
    """Its text when the task was created, without checkboxes, task IDs and line wrapping."""
    story = Field(to_optional_text)
    """The number of its user story."""


class Task(JsonRecord):
    """One unit of work: a stage, a requirement, or the job of a build."""

    id = Field(to_text)
    status = Field(TaskStatus)
    title = Field(to_text)
    description = Field(to_text)
    acceptance_criteria = Field(to_text_list)
    depends_on = Field(lambda value: None if value is None else to_text_list(value))
    """The IDs of the prerequisite tasks. None means every earlier task of the plan."""
    output_directory = Field(to_text, "output_dir")
    test_command = Field(to_optional_text)
    summary = Field(to_text)
    """The builder's summary of the attempt that passed, or what else completed the task."""
    waiting_on = Field(to_optional_text)
    """The ID of the decision that holds the builder's question."""
    last_attempt = Field(make_record_decoder(AttemptSummary))
    claim = Field(make_record_decoder(Claim), "_claim")
    started_at: Field[int | None] = Field(lambda value: value, "_started_at")
    """The time of the last claim, in milliseconds since the epoch."""

    requirement = Field(to_text)
    """The key of the requirement to build. It is empty for any other task."""
    requirement_path = Field(to_text)
    former_paths = Field(to_text_list)
    """The paths of the requirement's spec before it was moved."""
    citation = Field(to_text)
    """The form in which code and commits cite the requirement."""
    source = Field(to_text)
    """The lines of the spec that defined the requirement when the task was created."""
    is_test_only = Field(bool, "tests_only")
    """Whether the requirement has landed, so that only its test is missing."""
    binding_keys = Field(to_text_list)
    """The requirements to bind existing tests to, in a build that may add only comments."""
    failed_commit = Field(to_optional_text)
    """The commit of an earlier build of the requirement that was accepted without passing."""
    landing_caveat = Field(to_optional_text)
    """Why the code of a landed requirement may not meet it, such as a failed test."""
    build_id = Field(to_optional_text, "build")
    diagnostic = Field(make_record_decoder(TargetDiagnostic), "finding")
    checkbox = Field(make_record_decoder(TargetCheckbox))
    """If it is set, `requirement_path` is the task list, and `source` has the item's lines."""

    @property
    def forbids_code_changes(self) -> bool:
        """Whether the task is to add a test, and nothing suggests that the code needs a change."""
        return self.is_test_only and not (self.failed_commit or self.landing_caveat)

    @property
    def active_claim(self) -> Claim | None:
        """The claim, if the task is in progress."""
        return self.claim if self.status is TaskStatus.IN_PROGRESS else None

    @property
    def claiming_build_id(self) -> str | None:
        return self.active_claim.build_id if self.active_claim else None

    @property
    def is_destructive(self) -> bool:
        return self.get("destructive") is True or self.get("risk_level") == "destructive"


class TaskPlan(JsonRecord):
    """The content of `tasks.json`."""

    run_id = Field(to_text)
    tasks: Field[list[Task]] = Field(lambda value: value)
    constraints = Field(to_text_list)
    domains = Field(to_text_list)
    plan_digest = Field(to_text, "plan_sha256")
    """The SHA-256 of `plan.md` as Specrail last wrote it."""


def read_tasks(run: Run) -> list[Task]:
    return read_plan(run.get_path("tasks.json")).tasks


def read_plan(path: Path) -> TaskPlan:
    """Read the `tasks.json` at `path`. A missing file is a plan without tasks."""
    content = files.read_json(path, {"tasks": []})
    entries = content.get("tasks") if isinstance(content, dict) else None
    if not isinstance(entries, list) or not all(map(_is_task, entries)):
        raise CorruptFileError(path, 'it needs a list of "tasks", each with an "id" and a "status"')
    return TaskPlan(content, tasks=[Task(entry) for entry in entries])


def find_task(tasks: list[Task], task_id: str) -> Task:
    """Return the task with `task_id`. Raises `StateError` if there is none."""
    for task in tasks:
        if task.id == task_id:
            return task
    valid_ids = ", ".join(task.id for task in tasks) or "none, as it has no plan"
    raise StateError(f"There is no task {task_id!r}. The run's tasks: {valid_ids}.")


def get_artifact_stages(task: Task) -> list[str]:
    """Return the stages whose artifacts `task` writes. Older RStack tasks span several."""
    targets = task.get("stage_artifacts") or []
    stage_ids = [target.get("stage_id") for target in targets if isinstance(target, dict)]
    stage_ids.append(task.id.removeprefix("adopt-"))
    return [stage for stage in STAGES if stage in stage_ids]


def get_policy_stages(task: Task) -> list[str]:
    """Return the stages whose gates and settings apply to `task`."""
    if task.requirement or task.build_id:
        return [CODE, TESTING]
    return get_artifact_stages(task)


def get_prerequisites(tasks: list[Task], task: Task) -> list[str]:
    """Return the IDs of the members of `tasks` that must pass before `task` starts."""
    if task.depends_on is None:
        return [earlier.id for earlier in tasks[: tasks.index(task)]]
    return task.depends_on


def _is_task(entry: object) -> bool:
    return (
        isinstance(entry, dict)
        and is_safe_name(entry.get("id"))
        and isinstance(entry.get("status"), str)
        and all(
            not entry.get(key) or isinstance(entry[key], expected_type)
            for key, expected_type in _OPTIONAL_FIELD_TYPES.items()
        )
    )
