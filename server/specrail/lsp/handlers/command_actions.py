"""The code actions and lenses that run a build command or a lifecycle command."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lsprotocol import types

from specrail.builds.settings_sources import get_builder_title
from specrail.lifecycle.overview import RunView, TaskView
from specrail.lsp.commands.builds import (
    BUILD_EDITOR_COMMANDS,
    add_command_variants,
    format_diagnostic_id,
)
from specrail.lsp.commands.lifecycle import LIFECYCLE_EDITOR_COMMANDS
from specrail.lsp.commands.runs import RUN_EDITOR_COMMANDS
from specrail.lsp.diagnostics import iter_pending_decisions, to_lsp_diagnostic
from specrail.lsp.session import RequestContext
from specrail.sdlc.next_steps import BUTTON_LABELS
lazy from specrail.builds.model import Build
lazy from specrail_analyzers.api import Requirement, RequirementStatus, TaskItem

BUILD_KIND = "specrail.build"
LIFECYCLE_KIND = "specrail.lifecycle"

_RUN_COMMANDS = LIFECYCLE_EDITOR_COMMANDS | RUN_EDITOR_COMMANDS
_MAX_FIX_ACTION_COUNT = 3
_TODO = re.compile(r"(?:#|//|/\*|--|<!--)\s*(?:TODO|FIXME)\b\W*(\w.*)")
_LENS_COMMANDS = ("accept", "request-changes", "discard", "cancel")


class _LifecycleAction(NamedTuple):
    title: str
    command: str
    arguments: dict[str, str | None]


def iter_build_actions(
    context: RequestContext, path: str, lines: range
) -> Iterator[types.CodeAction]:
    # The URI of a file selects the project that has its specs, which may be an enclosing one.
    uri = context.converter.to_uri("" if context.project.inherits_specs else path)
    builder = get_builder_title()
    diagnostics_by_id = {
        format_diagnostic_id(diagnostic): diagnostic
        for diagnostic in context.project.get_diagnostics(path)
        if diagnostic.span.line in lines and diagnostic.is_error_or_warning
    }
    has_several = len(diagnostics_by_id) > 1
    for name, diagnostic in list(diagnostics_by_id.items())[:_MAX_FIX_ACTION_COUNT]:
        suffix = f": {diagnostic.code}, line {diagnostic.span.line}" if has_several else ""
        command = BUILD_EDITOR_COMMANDS["fix"].to_lsp_command(
            f"Fix with {builder}{suffix}", uri, finding=name
        )
        lsp_diagnostics = [to_lsp_diagnostic(diagnostic, context.converter)]
        yield types.CodeAction(
            command.title, types.CodeActionKind.QuickFix, lsp_diagnostics, command=command
        )
    for item in context.project.list_task_items(path):
        if item.task.line <= lines.start <= item.task.last_line:
            for command in iter_task_commands(context, uri, item, builder, in_lens=False):
                yield types.CodeAction(command.title, BUILD_KIND, command=command)
    requirements = context.project.find_requirements_on_line(path, lines.start)
    for requirement in requirements:
        suffix = f": {requirement.label}" if len(requirements) > 1 else ""
        status = context.project.get_status(requirement)
        for command in iter_build_commands(context, uri, status, builder, in_lens=False):
            yield types.CodeAction(command.title + suffix, BUILD_KIND, command=command)
    if not requirements and (
        todo := _TODO.search(context.project.files.read_line(path, lines.start))
    ):
        origin = f"This is the TODO at {path}:{lines.start}. Take it out once it is done."
        task = f"{todo[1].strip()}\n\n{origin}"
        command = BUILD_EDITOR_COMMANDS["task"].to_lsp_command(
            f"Do this TODO with {builder}", uri, task=task
        )
        yield types.CodeAction(command.title, BUILD_KIND, command=command)


def iter_build_commands(
    context: RequestContext, uri: str, status: RequirementStatus, builder: str, *, in_lens: bool
) -> Iterator[types.Command]:
    """Yield the commands that apply to a requirement's build. With `in_lens`, only the main
    ones.
    """
    key = status.requirement.key
    if build := _find_open_build(context, key):
        yield from _iter_open_build_commands(uri, build, in_lens=in_lens)
    elif status.branch_state.is_open:
        verb = "Write a test" if status.needs_only_test else "Build"
        yield BUILD_EDITOR_COMMANDS["build"].to_lsp_command(
            f"{verb} with {builder}", uri, requirement=key
        )


def iter_task_commands(
    context: RequestContext, uri: str, item: TaskItem, builder: str, *, in_lens: bool
) -> Iterator[types.Command]:
    """Yield the commands for an item of a task list, as `iter_build_commands` does."""
    if build := _find_open_build(context, item.key):
        yield from _iter_open_build_commands(uri, build, in_lens=in_lens)
    elif item.is_open:
        title = f"Build task with {builder}"
        yield BUILD_EDITOR_COMMANDS["build"].to_lsp_command(title, uri, requirement=item.key)


def _find_open_build(context: RequestContext, key: str) -> Build | None:
    return next((b for b in context.builds if b.key == key and not b.closed_at), None)


def _iter_open_build_commands(uri: str, build: Build, *, in_lens: bool) -> Iterator[types.Command]:
    for approval in build.approvals:
        arguments = {"run_id": build.run_id, "artifact": approval.artifact}
        yield LIFECYCLE_EDITOR_COMMANDS["approve"].to_lsp_command(
            "The worker waits for your approval…", uri, **arguments
        )
    is_active = build.phase not in ("review", "stopped", "waiting")
    first, *others = ["log", *build.commands[:-1]] if is_active else build.commands
    yield BUILD_EDITOR_COMMANDS[first].to_lsp_command(
        f"{BUTTON_LABELS[first]} ({build.summary})", uri, build=build.id
    )
    for name in add_command_variants(others):
        if name in _LENS_COMMANDS or not in_lens or (name == "resume" and build.remedy):
            title = (
                BUTTON_LABELS[name] if in_lens else BUILD_EDITOR_COMMANDS[name].title.capitalize()
            )
            yield BUILD_EDITOR_COMMANDS[name].to_lsp_command(title, uri, build=build.id)


def iter_lifecycle_actions(
    context: RequestContext, path: str, lines: range
) -> Iterator[types.CodeAction]:
    actions = [*_iter_decision_actions(context, path, lines.start)]
    if run := next((run for run in context.runs.runs if path.startswith(f"{run.path}/")), None):
        actions += _iter_run_file_actions(context, run, path, lines.start)
    else:
        for requirement in context.project.find_requirements_on_line(path, lines.start):
            actions += _iter_requirement_actions(context, requirement)
    for title, command, arguments in actions:
        lsp_command = _RUN_COMMANDS[command].to_lsp_command(
            title, context.converter.to_uri(path), **arguments
        )
        yield types.CodeAction(title, LIFECYCLE_KIND, command=lsp_command)


def _iter_decision_actions(
    context: RequestContext, path: str, line: int
) -> Iterator[_LifecycleAction]:
    for run, decision, location in iter_pending_decisions(context.project, context.runs, [path]):
        if (location.path, location.span.line) == (path, line):
            arguments: dict[str, str | None] = {"run_id": run.id, "decision_id": decision.id}
            yield _LifecycleAction(f"Resolve {decision.id}…", "decide", arguments)
            yield _LifecycleAction(f"Waive {decision.id}…", "waive", arguments)


def _iter_requirement_actions(
    context: RequestContext, requirement: Requirement
) -> Iterator[_LifecycleAction]:
    key, label = requirement.key, requirement.label
    planned = (
        (run, task) for run in context.runs.runs if run.state != "CLOSED" for task in run.tasks
    )
    run, task = next((pair for pair in planned if pair[1].requirement == key), (None, None))
    if run and task:
        yield from _iter_task_actions(run, task)
    if context.project.get_status(requirement).branch_state.is_open:
        yield _LifecycleAction(f"Plan {label}", "plan", {"goal": key})
    yield _LifecycleAction(f"Trace {label}", "trace", {"requirement": key, "task_id": None})
    yield _LifecycleAction(f"Raise a decision on {label}…", "raise", {"requirement": key})


def _iter_run_file_actions(
    context: RequestContext, run: RunView, path: str, line: int
) -> Iterator[_LifecycleAction]:
    """Yield the actions for the task or artifact at `line` of a file in the directory of `run`."""
    task, artifact = None, None
    match path.removeprefix(f"{run.path}/").split("/"):
        case ["plan.md"]:
            artifact, text = "plan.md", context.project.files.read_line(path, line)
            matching_tasks = (t for t in run.tasks if t.id in re.findall(r"[^\s`*:,()]+", text)[:3])
            task = next(matching_tasks, None)
        case ["specs", name]:
            artifact = name
        case ["tasks.json"]:
            preceding_text = "\n".join(context.project.files.read_lines(path)[:line])
            by_id = {task.id: task for task in run.tasks}
            ids = reversed(re.findall(r'"id"\s*:\s*"([^"]*)"', preceding_text))
            task = next((by_id[name] for name in ids if name in by_id), None)
        case ["tasks" | "attempts", name, *_]:
            task = next((task for task in run.tasks if task.id == name), None)
        case ["artifacts", "stages", stage, *_]:
            task = next((task for task in run.tasks if stage in task.stages), None)
            known_artifacts = (*run.approved, *(approval.artifact for approval in run.waiting))
            artifact = next(
                (name for name in known_artifacts if name == f"stage-approval:{stage}"), None
            )
    if run.state == "CLOSED":
        return
    if artifact:
        arguments: dict[str, str | None] = {"run_id": run.id, "artifact": artifact}
        if artifact not in run.approved:
            yield _LifecycleAction(f"Approve {artifact}", "approve", arguments)
        yield _LifecycleAction(f"Reject {artifact}", "reject", arguments)
    builder = get_builder_title()
    if artifact == "plan.md" and run.is_open:
        yield _LifecycleAction(f"Build the rest with {builder}", "build-rest", {"run_id": run.id})
        yield _LifecycleAction("Close the run…", "close", {"run_id": run.id})
    if task and task.status not in ("IN_PROGRESS", "PASS"):
        # On a requirement, the build action has the same effect.
        arguments = {"run_id": run.id, "task_id": task.id}
        yield _LifecycleAction(f"Build with {builder} (task {task.id})", "build-task", arguments)
    if task:
        yield from _iter_task_actions(run, task)
        yield _LifecycleAction(
            f"Trace task {task.id}", "trace", {"run_id": run.id, "task_id": task.id}
        )


def _iter_task_actions(run: RunView, task: TaskView) -> Iterator[_LifecycleAction]:
    arguments: dict[str, str | None] = {"run_id": run.id, "task_id": task.id}
    if task.builder == "build":
        return
    if task.status == "IN_PROGRESS":
        yield _LifecycleAction(f"Validate task {task.id}", "validate", arguments)
        yield _LifecycleAction(f"Release task {task.id}", "release", arguments)
    elif task.status != "PASS":
        yield _LifecycleAction(f"I'll do it (claim task {task.id})", "take", arguments)
    if task.status != "PENDING":
        rollback_arguments: dict[str, str | None] = {"run_id": run.id, "stage_id": task.id}
        yield _LifecycleAction(f"Roll back task {task.id}", "rollback", rollback_arguments)
