"""Creates build requests from requirements, diagnostics and text, and a build from a request."""

from collections.abc import Collection
from typing import NamedTuple

from specrail.builds import checkbox_tasks
from specrail.builds.model import Build, BuildKind, Delegation
from specrail.lifecycle import planning, requirement_tasks
from specrail.lifecycle.context import CallerContext
from specrail.lifecycle.results import RefusedError
from specrail.lifecycle.run_creation import start_run
from specrail.store import clock
from specrail.store.tasks import TargetDiagnostic, Task
from specrail.validation.new_diagnostics import format_diagnostic
from specrail_analyzers.api import Requirement, TaskItem
from specrail_analyzers.diagnostics import Diagnostic
from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.formatting import format_suggestion
from specrail_analyzers.project import Project

MAX_BUILDS = 50

_MAX_TITLE_CHARACTERS = 64


class BuildRequest(NamedTuple):
    kind: BuildKind
    task: Task
    dependencies: Collection[str] = ()
    """The keys of the unfinished requirements that this one depends on."""
    delegation: Delegation | None = None
    stories: Collection[str] = ()
    planned_task: str | None = None
    notes: Collection[str] = ()

    @property
    def checkbox_key(self) -> str | None:
        return self.task.checkbox.key if self.task.checkbox else None

    @property
    def key(self) -> str | None:
        return self.requirement or self.checkbox_key

    @property
    def requirement(self) -> str | None:
        return self.task.requirement or None

    @property
    def path(self) -> str | None:
        """The spec or source file from which the task was derived, if any."""
        diagnostic = self.task.diagnostic
        return self.task.requirement_path or (diagnostic.path if diagnostic else None)


def make_named_requests(project: Project, names: list[str]) -> list[BuildRequest]:
    """Return the requests for `names`, each a requirement, a spec or an item of a task list."""
    items = {name: checkbox_tasks.resolve_task_item(project, name) for name in names}
    requests = [make_checkbox_request(project, item) for item in items.values() if item]
    for item in items.values():
        if item and not item.is_open:
            raise SpecrailError(f"There is nothing to build: {item.key} is checked or cancelled.")
    if requirement_names := [name for name, item in items.items() if not item]:
        requests += _make_requirement_requests(project, requirement_names)
    if len(requests) > MAX_BUILDS:
        message = f"The request needs {len(requests)} builds, but the limit is {MAX_BUILDS}."
        raise SpecrailError(message)
    return requests


def make_checkbox_request(project: Project, item: TaskItem) -> BuildRequest:
    task = checkbox_tasks.create_checkbox_task(project, item)
    task.title = _shorten_title(task.title)
    return BuildRequest("task", task, stories=checkbox_tasks.list_task_stories(project, item))


def _make_requirement_requests(project: Project, names: list[str]) -> list[BuildRequest]:
    """Return a request for each unfinished leaf requirement of `names`, prerequisites first."""
    selected = [
        requirement for name in names for requirement in _resolve_requirements(project, name)
    ]
    plan = requirement_tasks.plan_leaves(project, selected)
    if not plan.tasks:
        message = f"There is nothing to build: {', '.join(names)} is VERIFIED or RETIRED."
        raise SpecrailError(message)
    return [
        _make_requirement_request(project, task, plan.prerequisites[task.requirement])
        for task in plan.tasks
    ]


def make_task_request(text: str, delegation: Delegation | None = None) -> BuildRequest:
    if not text.strip():
        raise SpecrailError("The task description is empty.")
    is_question = delegation and "write" not in delegation.capabilities
    return BuildRequest(
        "question" if is_question else "task",
        _create_plain_task(text.strip(), text),
        (),
        delegation,
    )


def make_fix_request(diagnostic: Diagnostic) -> BuildRequest:
    related_lines = [
        f"{location.path}:{location.span.line}: {location.message}"
        for location in diagnostic.related
    ]
    description = "\n".join(
        ["Fix the cause of this problem:", format_diagnostic(diagnostic), *related_lines]
    )
    task = _create_plain_task(
        description, f"Fix the {diagnostic.code} in {diagnostic.path.rpartition('/')[2]}"
    )
    task.diagnostic = TargetDiagnostic(
        path=diagnostic.path, code=diagnostic.code, subject=diagnostic.subject
    )
    return BuildRequest("fix", task)


def create_build(context: CallerContext, request: BuildRequest, build_id: str) -> Build:
    """Start a run for `request`, and return its build. The caller saves the build."""
    title = request.task.title or str(request.requirement)
    goal = f"Build {request.requirement}: {title}" if request.requirement else title
    run = start_run(context, goal, "express", build_id)
    planning.merge_plan(run, [Task(request.task, build=build_id, depends_on=[])], [])
    return Build(
        id=build_id,
        run_id=run.id,
        task_id=request.task.id,
        kind=request.kind,
        title=title,
        created_at=clock.get_timestamp(),
        requirement=request.requirement,
        checkbox_key=request.checkbox_key,
        stories=list(request.stories),
        delegation=request.delegation,
        planned_task=request.planned_task,
        notes=list(request.notes),
    )


def create_task(project: Project, requirement: Requirement) -> Task:
    """Return the task for `requirement`, regardless of its delivery state."""
    lineage = [requirement]
    while parent := project.requirements.get_parent(lineage[-1]):
        lineage.append(parent)
    statuses = {
        status.requirement.key: status for status in project.get_trace(lineage).requirements
    }
    return _add_source(project, requirement_tasks.create_task(statuses, requirement.key, []))


def get_requirement_text(task: Task) -> tuple[str, str]:
    """Return the requirement's text and its verification, as the builder received them."""
    body = task.description.partition("\n\n")[2]
    text = body.partition(f"\n\n{requirement_tasks.PARENT_PREFIX}")[0]
    *verification, _binding = task.acceptance_criteria
    return text, "".join(verification)


def _make_requirement_request(
    project: Project, task: Task, dependencies: list[str]
) -> BuildRequest:
    parent = project.requirements.get_parent(project.requirements[task.requirement])
    return BuildRequest(
        "test" if task.forbids_code_changes else "requirement",
        _add_source(project, task),
        dependencies,
        stories=[parent.key] if parent else [],
    )


def _add_source(project: Project, task: Task) -> Task:
    """Return `task` with its requirement's Markdown source."""
    requirement = project.requirements[task.requirement]
    definition = requirement.definition
    spec_lines = project.files.read_lines(requirement.spec.path)
    lines = spec_lines[definition.first_line - 1 : definition.last_line]
    return Task(task, source="\n".join(lines))


def _resolve_requirements(project: Project, name: str) -> list[Requirement]:
    try:
        if selected := requirement_tasks.resolve_goal(project, name):
            return selected
    except RefusedError as refused:
        if refused.refusal.error != "unknown_requirement":
            raise SpecrailError(str(refused)) from None
    hint = format_suggestion(name, (requirement.key for requirement in project.requirements))
    raise SpecrailError(f"{name} is not a requirement or spec.{hint}")


def _shorten_title(title: str) -> str:
    short_title = " ".join(title.strip().partition("\n")[0].split())
    if len(short_title) > _MAX_TITLE_CHARACTERS:
        short_title = f"{short_title[:_MAX_TITLE_CHARACTERS].rsplit(' ', 1)[0]}…"
    return short_title


def _create_plain_task(description: str, title: str) -> Task:
    return Task(
        id="task",
        title=_shorten_title(title),
        description=description,
        acceptance_criteria=[],
        stage_artifacts=[],
    )
