"""The tools that start a run, clarify its goal, plan it and edit its documents."""

import json
from typing import Literal, Self

from pydantic import Field, model_validator

from specrail.lifecycle.context import CallerContext
from specrail.lifecycle.documents import Document
from specrail.lifecycle.messages import Message, ToolStep, join_lines
from specrail.lifecycle.progress import update_run_status
from specrail.lifecycle.results import RefusedError, Result
from specrail.lifecycle.run_creation import RunMode, find_or_create_run, set_current_run, start_run
from specrail.sdlc import task_sync
from specrail.sdlc.tool import Parameters, RunParameters, Text, Tool
from specrail.store import clock, decisions, files, tasks
from specrail.store.decisions import Decision, DecisionStatus
from specrail.store.files import JsonObject
from specrail.store.lock import lock_file
from specrail.store.runs import Run, RunStatus
from specrail.store.tasks import Task, TaskStatus
lazy from specrail.lifecycle import planning, requirement_tasks
lazy from specrail.store.ledger import open_ledger
lazy from specrail_analyzers.project import Project

_DEFAULT_QUESTIONS = [
    "Who is this for, and what can they not do today?",
    "How will you tell that it works?",
    "What must stay as it is?",
    "What is left out on purpose?",
    "Are there limits on time, cost, data or dependencies?",
]
_NOTHING_TO_PLAN = "Every requirement that the goal names is VERIFIED or RETIRED."
SpecAction = Literal["read", "update"]


class StartParameters(Parameters):
    goal: Text = Field(description="Requirement IDs, a spec, or the change in words.")
    mode: RunMode = Field(
        "interactive", description="`express` has no default gates, and few stages."
    )


class StartResult(Result):
    run_id: str
    goal: str
    mode: RunMode
    status: str


def create_run(context: CallerContext, arguments: StartParameters) -> tuple[str, StartResult]:
    run = start_run(context, arguments.goal, arguments.mode)
    return Message(t"Started {run.id}.\nNext: Plan it with {ToolStep.PLAN}."), StartResult(
        **run.read_manifest()
    )


START_TOOL = Tool(
    "sdlc_start",
    "Start a run, and make it the current one.",
    StartParameters,
    create_run,
)


class ClarifyParameters(RunParameters):
    answers: list[Text] = Field([], description="The user's answers. With none, gives questions.")


class ClarifyResult(Result):
    manifest: JsonObject
    answers: list[str]
    questions: list[str]


def clarify_run(context: CallerContext, arguments: ClarifyParameters) -> tuple[str, ClarifyResult]:
    run = context.require_open_run(arguments.run_id)
    with open_ledger(run) as ledger:
        if arguments.answers:
            _append_answers(run, arguments.answers)
            waiting_tasks = _filter_tasks_needing_context(ledger.tasks)
            resolution = " ".join(arguments.answers)
            for decision in _get_awaited_decisions(run, waiting_tasks):
                decisions.close_decision(
                    run, decision.id, DecisionStatus.RESOLVED, resolution, context.get_caller_name()
                )
            for task in waiting_tasks:
                task.status = TaskStatus.READY
        if not ledger.tasks:
            run.set_status(RunStatus.CLARIFYING)
    if arguments.answers:
        questions = []
        text = Message(t"The answers are in context.md.\nNext: {update_run_status(run)}")
    else:
        questions = get_open_questions(run)
        text = join_lines(f"{number}. {question}" for number, question in enumerate(questions, 1))
    manifest = run.read_manifest()
    return text, ClarifyResult(manifest=manifest, answers=arguments.answers, questions=questions)


def get_open_questions(run: Run) -> list[str]:
    """Return the questions that builders have asked, or the default ones if there are none."""
    waiting_tasks = _filter_tasks_needing_context(tasks.read_tasks(run))
    questions = [decision.question for decision in _get_awaited_decisions(run, waiting_tasks)]
    return questions or _DEFAULT_QUESTIONS


def _filter_tasks_needing_context(all_tasks: list[Task]) -> list[Task]:
    return [task for task in all_tasks if task.status is TaskStatus.NEEDS_CONTEXT]


def _get_awaited_decisions(run: Run, waiting_tasks: list[Task]) -> list[Decision]:
    decision_ids = {task.waiting_on for task in waiting_tasks}
    return [
        decision
        for decision in decisions.read_decisions(run)
        if decision.id in decision_ids and decision.is_pending
    ]


def _append_answers(run: Run, answers: list[str]) -> None:
    path = run.get_path("context.md")
    section = f"\n## Answers ({clock.get_timestamp()})\n\n" + "".join(
        f"- {answer}\n" for answer in answers
    )
    with lock_file(path) as ensure_held:
        content = (files.read_bytes(path) or b"") + section.encode(errors="backslashreplace")
        files.write_bytes(path, content, ensure_held)
    run.log_event("clarification_answers_added", count=len(answers))


CLARIFY_TOOL = Tool(
    "sdlc_clarify",
    "Get the questions to ask the user, or record the answers. Answers resume a task that "
    "needs context.",
    ClarifyParameters,
    clarify_run,
)


class PlanParameters(RunParameters):
    goal: Text | None = Field(
        None, description="Plan the run for this goal, starting one if need be."
    )
    constraints: list[Text] | None = Field(None, description="What every task must respect.")
    domains: list[Text] | None = Field(None, description="The areas that the work touches.")

    @model_validator(mode="after")
    def _reject_goal_with_run_id(self) -> Self:
        if self.goal and self.run_id:
            raise ValueError("give a goal or a run_id, not both")
        return self


class PlanResult(Result):
    manifest: JsonObject
    tasks: list[JsonObject]


def create_plan(context: CallerContext, arguments: PlanParameters) -> tuple[str, PlanResult]:
    # Resolve the goal first, so that a goal that cannot be planned creates no run.
    run = None if arguments.goal else context.require_open_run(arguments.run_id)
    goal = run.read_manifest().goal if run else str(arguments.goal)
    project = Project.open(context.store.project)
    requirement_plan = requirement_tasks.plan_goal(project, goal)
    if run is None:
        if requirement_plan and not requirement_plan.tasks:
            raise RefusedError("nothing_to_plan", _NOTHING_TO_PLAN)
        run = find_or_create_run(context, goal)
        set_current_run(run)
    # A task that was completed by other means stays in the plan, so its approval stays valid.
    task_sync.sync_run(run, task_sync.find_verified_keys(project, run))
    all_tasks, notes = planning.plan_run(
        run, requirement_plan, arguments.constraints, arguments.domains
    )
    if not all_tasks:
        raise RefusedError("nothing_to_plan", _NOTHING_TO_PLAN, run_id=run.id)
    id_width = max(len(task.id) for task in all_tasks)
    rows = [f"  {task.status:13} {task.id:{id_width}}  {task.title}" for task in all_tasks]
    heading = f"The plan is {run.store.format_path(run.get_path('plan.md'))}."
    text = join_lines([heading, *rows, *notes, t"Next: {update_run_status(run)}"])
    return text, PlanResult(manifest=run.read_manifest(), tasks=[*all_tasks])


PLAN_TOOL = Tool(
    "sdlc_plan",
    "Plan a task for each unverified requirement that the goal names, or else the stages of a "
    "free-text goal. Planning again keeps the work that has begun.",
    PlanParameters,
    create_plan,
)


class SpecParameters(RunParameters):
    artifact: Document = Field(description="The document.")
    action: SpecAction = Field("read", description="`update` replaces it.")
    content: str | None = Field(None, max_length=1_000_000, description="Its new text.")
    trace_mapping: JsonObject | None = Field(None, description="An entry for traceability.json.")

    @model_validator(mode="after")
    def _validate_content(self) -> Self:
        if (self.action == "update") != (self.content is not None or bool(self.trace_mapping)):
            raise ValueError("`update` needs content or a trace_mapping, and `read` takes neither")
        if self.content is not None and self.artifact.endswith(".json"):
            try:
                json.loads(self.content)
            except (ValueError, RecursionError) as error:
                raise ValueError(f"the content of {self.artifact} must be JSON: {error}") from None
        return self


class SpecResult(Result):
    artifact: str
    path: str
    exists: bool
    action: SpecAction

    def is_document(self) -> bool:
        return self.action == "read"


def read_or_update_document(
    context: CallerContext, arguments: SpecParameters
) -> tuple[str, SpecResult]:
    run = context.require_run(arguments.run_id)
    path = run.get_path("specs", arguments.artifact)
    display_path = run.store.format_path(path)
    if arguments.action == "read":
        text = (
            files.read_text(path) if path.exists() else f"{display_path} has not been written yet."
        )
    else:
        context.require_open_run(run.id)
        if arguments.content is not None:
            files.write_text(path, arguments.content)
        if arguments.trace_mapping:
            run.add_mapping(
                {"type": "spec_update", **arguments.trace_mapping, "artifact": arguments.artifact}
            )
        run.log_event("spec_updated", artifact=arguments.artifact)
        text = Message(t"Updated {display_path}.\nNext: {update_run_status(run)}")
    return text, SpecResult(
        artifact=arguments.artifact,
        path=display_path,
        exists=path.exists(),
        action=arguments.action,
    )


SPEC_TOOL = Tool(
    "sdlc_spec",
    "Read or replace one of the run's documents. Replacing it makes its approval stale.",
    SpecParameters,
    read_or_update_document,
)
