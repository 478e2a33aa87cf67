"""Creates the build request for a task of a run, and finds the builds that belong to a task."""

import json
from collections.abc import Sequence

from specrail.lifecycle.messages import Message, ToolStep
from specrail.store import files, tasks
from specrail.store.errors import StateError
from specrail.store.files import JsonObject
from specrail.store.runs import Run
from specrail.store.stages import PROJECT_STAGES, STAGES
from specrail.store.tasks import Task
lazy from specrail.builds import build_requests
lazy from specrail.builds.build_requests import BuildRequest
lazy from specrail.builds.model import Build, Delegation
lazy from specrail.lifecycle import documents, prompts
lazy from specrail.lifecycle.stage_guides import STAGE_GUIDES
lazy from specrail.validation.handoff_checks import iter_missing_content
lazy from specrail_analyzers.api import DeliveryState
lazy from specrail_analyzers.project import Project

_MAX_DOCUMENT_CHARACTERS = 6000


def list_task_builds(
    builds: Sequence[Build], run_id: str, task_id: str, requirement: str | None
) -> list[Build]:
    """Return the `builds` of a task. Any build of its requirement counts, wherever it began."""
    if requirement:
        return [build for build in builds if build.requirement == requirement]
    return [build for build in builds if build.planned_task == f"{run_id}/{task_id}"]


def make_task_request(project: Project, run: Run, task: Task) -> BuildRequest:
    """Return the request that builds `task`, with the plan's constraints and decisions."""
    if task.requirement:
        request = _make_requirement_request(project, run, task)
    else:
        request = _make_stage_request(run, task)
    if task.test_command:
        request.task.test_command = task.test_command
    constraints = tasks.read_plan(run.get_path("tasks.json")).constraints
    notes = [*constraints, *prompts.describe_decisions(run)] if task.requirement else []
    return request._replace(planned_task=f"{run.id}/{task.id}", notes=notes)


def parse_artifacts(task: Task, answer: str) -> dict[str, JsonObject]:
    """Return the artifact of each stage in a worker's `answer`. Raise `ValueError` if invalid."""
    try:
        document, _ = json.JSONDecoder().raw_decode(answer, max(answer.find("{"), 0))
    except ValueError, RecursionError:
        raise ValueError("The worker's answer has no JSON object.") from None
    artifacts = {}
    for stage in tasks.get_artifact_stages(task):
        content = document.get(stage) if isinstance(document, dict) else None
        if not isinstance(content, dict):
            raise ValueError(f"The worker's answer has no object for {stage}.")
        if missing := ", ".join(iter_missing_content(stage, content)):
            raise ValueError(f"The worker's artifact for {stage} needs {missing}.")
        artifacts[stage] = content
    return artifacts


def _make_requirement_request(project: Project, run: Run, task: Task) -> BuildRequest:
    key = task.requirement
    requirement = project.requirements.get(key)
    status = project.get_status(requirement) if requirement else None
    if status and status.branch_state == DeliveryState.VERIFIED:
        raise StateError(
            Message(
                t"{key} is VERIFIED, so there is nothing to build. Commit its test, "
                t"or claim the task with {ToolStep.BUILD_NEXT} and validate it."
            )
        )
    if not status or status.children or not status.branch_state.is_open:
        raise StateError(
            Message(t"{key} was retired, removed or split. Update the run with {ToolStep.PLAN}.")
        )
    [request] = build_requests.make_named_requests(project, [key])
    # The run orders its own tasks. One that a user did may not be VERIFIED until they commit it.
    planned_keys = {other.requirement for other in tasks.read_tasks(run)}
    dependencies = [other for other in request.dependencies if other not in planned_keys]
    return request._replace(dependencies=dependencies)


def _make_stage_request(run: Run, task: Task) -> BuildRequest:
    """Return a request that changes the project, or else one whose answer is the artifacts."""
    goal, stages = run.read_manifest().goal, tasks.get_artifact_stages(task)
    is_document = stages and not set(stages) & set(PROJECT_STAGES)
    text = prompts.join_sections(
        f"{task.title}: {goal}",
        task.description,
        prompts.format_section("Constraints", task.acceptance_criteria),
        prompts.format_section("Decisions", prompts.describe_decisions(run)),
        *_format_run_documents(run),
        _format_answer_section(stages) if is_document else "",
    )
    delegation = Delegation(agent="builder", capabilities=["read"]) if is_document else None
    return build_requests.make_task_request(str(text), delegation)


def _format_run_documents(run: Run) -> list[str]:
    """Return a section for each document of `run`, which a worker's worktree does not have."""
    paths = [
        run.get_path("context.md"),
        *(run.get_path("specs", name) for name in documents.DOCUMENT_NAMES),
        *(run.get_stage_path(name, stage.artifact) for name, stage in STAGES.items()),
    ]
    return [
        f"## {path.name}\n\n"
        + prompts.format_code_block(files.read_text(path)[:_MAX_DOCUMENT_CHARACTERS], "")
        for path in paths
        if path.is_file() and not documents.is_blank(path)
    ]


def _format_answer_section(stages: list[str]) -> str:
    outline = {stage: dict.fromkeys(STAGE_GUIDES[stage].required_fields, "") for stage in stages}
    item_fields = filter(None, (STAGE_GUIDES[stage].required_item_field for stage in stages))
    return prompts.join_sections(
        "## Your answer",
        "Answer with only this JSON object. Fill in every field, and add any that you need.",
        *("Each entry of {} has a {}.".format(*names) for names in item_fields),
        prompts.format_code_block(json.dumps(outline, indent=1), "json"),
    )
