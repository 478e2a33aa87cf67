"""Creates one task for each unfinished leaf requirement that a goal names."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from specrail.lifecycle.results import RefusedError
from specrail.store.tasks import Task
from specrail_analyzers.api import DeliveryState, Requirement, RequirementStatus
from specrail_analyzers.project import Project

type Statuses = dict[str, RequirementStatus]

PARENT_PREFIX = "It is part of "


class RequirementPlan(NamedTuple):
    tasks: list[Task]
    """One task for each unfinished leaf, in dependency order."""
    notes: list[str]
    prerequisites: dict[str, list[str]]
    """The unfinished prerequisites by requirement key, including those outside this plan."""


def plan_goal(project: Project, goal: str) -> RequirementPlan | None:
    """Return the plan for the requirements that `goal` names, or None if it is free text."""
    requirements = resolve_goal(project, goal)
    return plan_leaves(project, requirements) if requirements else None


def resolve_goal(project: Project, goal: str) -> list[Requirement]:
    """Return the requirements that `goal` names. The list is empty if it is free text."""
    _reject_unresolved_ids(project, goal)
    return project.select_requirements(goal)


def plan_leaves(project: Project, requirements: list[Requirement]) -> RequirementPlan:
    statuses = {status.requirement.key: status for status in project.get_trace().requirements}
    planned = dict.fromkeys(
        leaf
        for requirement in requirements
        for leaf in _iter_open_leaves(statuses, requirement.key)
    )
    prerequisites = {key: _get_prerequisites(statuses, key) for key in planned}
    unplanned = {
        key: [other for other in prerequisites[key] if other not in planned] for key in planned
    }
    notes = [
        f"{key} depends on {other}, which is not VERIFIED and not in this plan."
        for key in planned
        for other in unplanned[key]
    ]
    graph = {key: [other for other in prerequisites[key] if other in planned] for key in planned}
    ordered = [create_task(statuses, key, graph[key]) for key in _sort_topologically(graph, notes)]
    return RequirementPlan(ordered, notes, {key: graph[key] + unplanned[key] for key in planned})


def to_task_id(key: str) -> str:
    """Convert a requirement `key` such as `cart/FR-001` to a valid directory name."""
    return key.replace("/", "--")


def _reject_unresolved_ids(project: Project, goal: str) -> None:
    """Reject an unknown or ambiguous ID, which would silently make `goal` free text."""
    for citation, resolution in project.resolve_citations((" ".join(goal.split()),)):
        if resolution.status == "unknown":
            raise RefusedError("unknown_requirement", f"No spec defines {citation.id}.")
        if resolution.status == "ambiguous":
            keys = " or ".join(requirement.key for requirement in resolution.requirements)
            raise RefusedError("ambiguous_requirement", f"Name {citation.id} as {keys}.")


def _iter_open_leaves(statuses: Statuses, key: str) -> Iterator[str]:
    status = statuses.get(key)
    if status and status.branch_state.is_open:
        for child in status.children:
            yield from _iter_open_leaves(statuses, child)
        if not status.children:
            yield key


def _get_lineage(statuses: Statuses, key: str) -> list[RequirementStatus]:
    """Return the status of `key`, followed by those of its ancestors."""
    status = statuses[key]
    return [status, *(_get_lineage(statuses, status.parent) if status.parent else ())]


def _get_prerequisites(statuses: Statuses, key: str) -> list[str]:
    lineage = _get_lineage(statuses, key)
    lineage_keys = {status.requirement.key for status in lineage}
    dependencies = (
        other for status in lineage for other in status.depends if other not in lineage_keys
    )
    leaves = (leaf for other in dependencies for leaf in _iter_open_leaves(statuses, other))
    return [leaf for leaf in dict.fromkeys(leaves) if leaf != key]


def _sort_topologically(graph: dict[str, list[str]], notes: list[str]) -> list[str]:
    """Sort `graph`. Remove one edge of each cycle, and append a note about it to `notes`."""
    while True:
        try:
            return list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            cycle = error.args[1]
            first = next(key for key in graph if key in cycle)
            graph[first].remove(cycle[cycle.index(first, 1) - 1])
            notes.append(f"{', '.join(sorted({*cycle}))} depend on each other. {first} goes first.")


def create_task(statuses: Statuses, key: str, prerequisites: list[str]) -> Task:
    requirement, *parents = (status.requirement for status in _get_lineage(statuses, key))
    definition = requirement.definition
    description = [
        f"Build {key}, from {requirement.spec.path}:{definition.span.line}.",
        definition.text,
        *(f"{PARENT_PREFIX}{parent.key}: {parent.definition.text}" for parent in parents),
    ]
    failed_build = statuses[key].failed_build
    binding = f"A test of it has the comment `{requirement.binding}` on the line above it."
    if definition.citation_tag:
        binding += f" The code that implements it has the comment `{definition.citation_tag}`."
    task = Task(
        id=to_task_id(key),
        title=requirement.title,
        description="\n\n".join(description),
        acceptance_criteria=[*filter(None, [definition.verification.strip()]), binding],
        requirement=key,
        citation=requirement.citation,
        requirement_path=requirement.spec.path,
        # The code may be complete, so validation cannot require the test to fail without a change.
        tests_only=statuses[key].branch_state == DeliveryState.LANDED,
        failed_commit=failed_build.sha if failed_build else None,
        depends_on=[to_task_id(other) for other in prerequisites],
        stage_artifacts=[],
    )
    if caveat := _describe_landing_caveat(statuses[key]):
        task.landing_caveat = caveat
    return task


def _describe_landing_caveat(status: RequirementStatus) -> str:
    """Return why the code of a landed requirement may not meet it, or ""."""
    if status.branch_state != DeliveryState.LANDED:
        return ""
    if status.branch_weak_kind and not status.failed_tests:
        return "Only checked tasks indicate that the requirement is implemented."
    return status.describe_failed_tests() or " ".join(status.coverage_gaps)
