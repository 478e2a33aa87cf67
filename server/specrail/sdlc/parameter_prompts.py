"""The prompt that an editor shows for each parameter of a command, with its choices."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from specrail.lifecycle import agent_registry, documents
from specrail.lifecycle.approvals import get_pending_approvals
from specrail.lifecycle.context import CallerContext
from specrail.lifecycle.messages import Message, ToolStep, describe_missing_plan
from specrail.lifecycle.progress import RunProgress
from specrail.sdlc.commands import Command
from specrail.sdlc.formatting import format_artifact
from specrail.sdlc.service import load_tool
from specrail.sdlc.tools.planning import get_open_questions
from specrail.store import approvals, decisions, tasks
from specrail.store.errors import StateError
from specrail.store.runs import Run
from specrail.store.stages import STAGES
from specrail.store.tasks import TaskStatus
from specrail_analyzers.project import Project


class Choice(NamedTuple):
    value: str | None
    """None omits the parameter."""
    label: str
    description: str = ""


class Prompt(NamedTuple):
    prompt: str
    choices: Sequence[Choice] = ()
    takes_text: bool = False
    """Whether the user can enter free text."""
    detail: str = ""
    """Context that the user needs in order to answer. It can have several lines."""


class _PromptContext(NamedTuple):
    context: CallerContext
    project: Project
    command: Command
    arguments: Mapping[str, Any]

    @property
    def run(self) -> Run:
        return self.context.require_run(self.arguments.get("run_id"))


def create_parameter_prompt(
    context: CallerContext,
    project: Project,
    command: Command,
    name: str,
    arguments: Mapping[str, Any],
) -> Prompt:
    """Return the prompt for the parameter `name`. Raises `StateError` if it has no valid value."""
    if make_prompt := _FACTORY_BY_PARAMETER.get(name):
        return make_prompt(_PromptContext(context, project, command, arguments))
    schema = load_tool(command.tool).parameters.model_json_schema()["properties"][name]
    values = schema.get("anyOf", [schema])[0].get("enum", ())
    choices = [Choice(value, value) for value in values]
    return Prompt(schema["description"], choices, takes_text=not choices)


def iter_requirement_choices(project: Project, *, only_open: bool = True) -> Iterator[Choice]:
    for status in project.get_trace().requirements:
        if status.branch_state.is_open or not only_open:
            key = status.requirement.key
            yield Choice(key, key, f"{status.requirement.title} · {status.summary}")


def make_choice_prompt(prompt: str, choices: Iterable[Choice], empty_message: str) -> Prompt:
    """Return a prompt for one of `choices`. Raises `StateError` if there are none."""
    if not (choice_list := list(choices)):
        raise StateError(empty_message)
    return Prompt(prompt, choice_list)


def _make_goal_prompt(request: _PromptContext) -> Prompt:
    choices = []
    run = request.context.store.find_current_run() if request.command.id == "plan" else None
    if run and not run.read_manifest().closure:
        choices.append(Choice(None, "The current run", run.read_manifest().goal))
    choices += [
        Choice(status.spec.id, status.spec.id, f"{status.spec.title} · {status.branch_state}")
        for status in request.project.get_trace().specs
        if status.branch_state.is_open
    ]
    choices += iter_requirement_choices(request.project)
    return Prompt("A requirement, a spec, or the change in words", choices, takes_text=True)


def _make_mode_prompt(request: _PromptContext) -> Prompt:
    choices = [
        Choice("interactive", "Interactive", "You approve the plan before work starts"),
        Choice("express", "Express", "No default gates, and only the stages of a small change"),
    ]
    return Prompt("How should the run go?", choices)


def _make_requirement_prompt(request: _PromptContext) -> Prompt:
    choices = list(iter_requirement_choices(request.project, only_open=False))
    return make_choice_prompt("Which requirement?", choices, "The project has no requirements.")


def _make_run_prompt(request: _PromptContext) -> Prompt:
    runs = reversed(request.context.store.list_runs())
    choices = [Choice(run.id, run.id, run.read_manifest().goal) for run in runs]
    return make_choice_prompt(
        "Which run?", choices, Message(t"There is no run. Start one with {ToolStep.START}.")
    )


def _make_answers_prompt(request: _PromptContext) -> Prompt:
    detail = "\n".join(get_open_questions(request.run))
    return Prompt("Your answer to the open questions", takes_text=True, detail=detail)


def _make_artifact_prompt(request: _PromptContext) -> Prompt:
    run = request.run
    if request.command.id == "spec":
        names = [
            name for name in documents.DOCUMENT_NAMES if approvals.find_artifact_file(run, name)
        ]
        return make_choice_prompt(
            "Which document?", [Choice(name, name) for name in names], "The run has no documents."
        )
    progress = RunProgress(run)
    choices = [
        Choice(name, name, str(pending))
        for name, pending in get_pending_approvals(progress).items()
    ]
    if request.command.id == "reject":
        choices += [Choice(name, name, "Approved now.") for name in sorted(progress.gates.approved)]
    return make_choice_prompt(
        f"What to {request.command.id}", choices, "Nothing is waiting for approval."
    )


def _make_comments_prompt(request: _PromptContext) -> Prompt:
    artifact = format_artifact(str(request.arguments.get("artifact", "it")))
    return Prompt(f"Why do you {request.command.id} {artifact}?", takes_text=True)


def make_run_task_prompt(run: Run) -> Prompt:
    """Return a prompt for a task of `run` that is neither finished nor claimed."""
    all_tasks = tasks.read_tasks(run)
    choices = [
        Choice(task.id, task.id, task.title)
        for task in all_tasks
        if task.status not in (TaskStatus.PASS, TaskStatus.IN_PROGRESS)
    ]
    empty_message = "No task is left to start." if all_tasks else describe_missing_plan(run)
    return make_choice_prompt("Which task?", choices, empty_message)


def _make_task_prompt(request: _PromptContext) -> Prompt:
    candidates = tasks.read_tasks(request.run)
    empty_message = Message(t"The run has no plan. Make one with {ToolStep.PLAN}.")
    if candidates and request.command.id in ("validate", "release"):
        candidates = [
            task
            for task in candidates
            if task.status is TaskStatus.IN_PROGRESS and not task.claiming_build_id
        ]
        empty_message = Message(t"No task is claimed. Claim one with {ToolStep.BUILD_NEXT}.")
    elif candidates and request.command.id == "rollback":
        candidates = [task for task in candidates[::-1] if task.status is not TaskStatus.PENDING]
        empty_message = Message("No task has been started.")
    choices = [Choice(task.id, task.id, f"{task.title} · {task.status}") for task in candidates]
    return make_choice_prompt("Which task?", choices, empty_message)


def _make_stage_prompt(request: _PromptContext) -> Prompt:
    return Prompt(
        "Which stage?", [Choice(name, name, stage.title) for name, stage in STAGES.items()]
    )


def _make_decision_prompt(request: _PromptContext) -> Prompt:
    choices = [
        Choice(decision.id, decision.id, decision.question)
        for decision in decisions.read_decisions(request.run)
        if decision.is_pending
    ]
    return make_choice_prompt("Which decision?", choices, "No decision is pending.")


def _make_resolution_prompt(request: _PromptContext) -> Prompt:
    decision_id = request.arguments.get("decision_id", "")
    decision = decisions.find_decision(decisions.read_decisions(request.run), decision_id)
    if request.command.id == "waive":
        return Prompt(f"Why is {decision.id} waived?", takes_text=True, detail=decision.question)
    choices = [
        Choice(answer, answer, "Recommended" if answer == decision.recommendation else "")
        for answer in decision.suggested_answers
    ]
    return Prompt(
        f"The answer to {decision.id}", choices, takes_text=True, detail=decision.question
    )


def _make_query_prompt(request: _PromptContext) -> Prompt:
    return Prompt("Text to look for", [Choice(None, "The latest entries")], takes_text=True)


def _make_agent_prompt(request: _PromptContext) -> Prompt:
    agents = (
        entry
        for entry in agent_registry.list_entries(request.context.store)
        if entry.kind == "agent"
    )
    return Prompt(
        "Which agent?", [Choice(agent.name, agent.name, agent.description) for agent in agents]
    )


_FACTORY_BY_PARAMETER: dict[str, Callable[[_PromptContext], Prompt]] = {
    "agent": _make_agent_prompt,
    "answers": _make_answers_prompt,
    "artifact": _make_artifact_prompt,
    "comments": _make_comments_prompt,
    "decision_id": _make_decision_prompt,
    "goal": _make_goal_prompt,
    "mode": _make_mode_prompt,
    "query": _make_query_prompt,
    "question": lambda request: Prompt("What has to be decided?", takes_text=True),
    "required_before_stage": _make_stage_prompt,
    "requirement": _make_requirement_prompt,
    "resolution": _make_resolution_prompt,
    "run_id": _make_run_prompt,
    "stage_id": _make_task_prompt,
    "target_stage": _make_stage_prompt,
    "task": lambda request: Prompt("What should it do?", takes_text=True),
    "task_id": _make_task_prompt,
}
