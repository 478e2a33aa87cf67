"""The editor commands that do a run's tasks or close it. They have no tool, so only a user can."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from specrail.lifecycle.context import CallerContext
from specrail.lifecycle.messages import Message, NextStep, describe_missing_plan
from specrail.lsp.commands import builds
from specrail.lsp.commands.command import (
    Arguments,
    CommandResult,
    EditorCommand,
    Invocation,
    execute_command,
)
from specrail.lsp.commands.run_replies import present_reply
from specrail.lsp.run_monitor import create_advisor
from specrail.lsp.server import Server
from specrail.lsp.session import RequestContext, Session
from specrail.sdlc import build_queue
from specrail.sdlc.build_queue import BuildQueue
from specrail.sdlc.commands import RUN_COMMANDS, BuildCommand
from specrail.store import tasks
from specrail.store.runs import Run
from specrail.store.stages import STAGES
from specrail.store.tasks import Task, TaskStatus
from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.formatting import pluralize
lazy from specrail.builds import actions
lazy from specrail.lifecycle import claims
lazy from specrail.lifecycle.gates import PLAN_FILE
lazy from specrail.lifecycle.results import RefusedError, Result
lazy from specrail.sdlc import closing, service, task_builds, task_sync
lazy from specrail.sdlc.parameter_prompts import Prompt, make_run_task_prompt
lazy from specrail.sdlc.service import ToolReply

_PARAMETER_DESCRIPTIONS = {
    "run_id": "The run. By default, the current one.",
    "task_id": "The task.",
    "reason": "Why the run is closed.",
}
_OPTIONAL_PARAMETERS = {"open": ["task_id"], "close": ["reason"]}
# A double click must not start two builds of one task.
_START_LOCKS: defaultdict[Run, asyncio.Lock] = defaultdict(asyncio.Lock)


async def continue_run(server: Server, session: Session, run_id: str) -> None:
    """Start the next build of a run for which the user has chosen "Build the rest"."""
    arguments = {"uri": session.to_uri(""), "run_id": run_id}
    await execute_command(server, _CONTINUE_COMMAND, [arguments])


def _make_editor_command(command: BuildCommand, handler: _Handler) -> EditorCommand:
    return EditorCommand(
        f"specrail.sdlc.{command.id}",
        command.title,
        command.description,
        get_schema=partial(_build_schema, command),
        prompted_parameters=command.parameters,
        make_prompt=_make_prompt,
        run=partial(_run_command, handler),
        metadata={"capability": "building", "security": "person", "aliases": ()},
    )


def _build_schema(command: BuildCommand) -> dict[str, Any]:
    names = [*command.parameters, *_OPTIONAL_PARAMETERS.get(command.id, ()), "run_id"]
    properties = {
        name: {"type": "string", "description": _PARAMETER_DESCRIPTIONS[name]} for name in names
    }
    return {"type": "object", "properties": properties, "required": list(command.parameters)}


def _make_prompt(context: RequestContext, name: str, arguments: Arguments) -> Prompt:
    if name != "task_id":
        return Prompt(_PARAMETER_DESCRIPTIONS[name], takes_text=True)
    caller = CallerContext.from_user(context.project.root)
    return make_run_task_prompt(caller.require_open_run(arguments.get("run_id")))


async def _run_command(handler: _Handler, invocation: Invocation) -> CommandResult:
    invocation.require_text_arguments()
    actions.require_user(invocation.caller)
    return await handler(
        invocation, invocation.caller.require_run(invocation.arguments.get("run_id"))
    )


async def _take_task(invocation: Invocation, run: Run) -> CommandResult:
    arguments = {"run_id": run.id, "task_id": invocation.arguments["task_id"]}
    reply = await invocation.run_in_thread(
        lambda: service.call_tool("sdlc_build_next", arguments, invocation.caller)
    )
    return await present_reply(invocation, reply, "take")


async def _build_task(invocation: Invocation, run: Run) -> CommandResult:
    await _prepare_run(invocation, run)
    return await _start_build(invocation, run, invocation.arguments["task_id"])


async def _build_rest(invocation: Invocation, run: Run) -> CommandResult:
    await _prepare_run(invocation, run)
    task_ids = [task.id for task in tasks.read_tasks(run) if task.status is not TaskStatus.PASS]
    build_queue.write_queue(run, BuildQueue(task_ids))
    return await _build_next_task(invocation, run)


async def _build_next_task(invocation: Invocation, run: Run) -> CommandResult:
    view = next(view for view in (await invocation.session.reload_runs()).runs if view.id == run.id)
    task_view = create_advisor(invocation.session, view).find_task_to_build()
    if not (task_view and (queue := build_queue.read_queue(run))):
        text = Message(t"No task is left to build. {NextStep(run.id, '')}")
        return await present_reply(
            invocation, ToolReply(text, Result.model_validate({"builds": []})), "build-rest"
        )
    # Until a build exists, the queue counts as started, so that a failure here is not repeated.
    if not task_view.blocker:
        build_queue.write_queue(run, BuildQueue(queue.task_ids, task_view.id))
    result = await _start_build(invocation, run, task_view.id)
    if build_ids := result.details.get("builds"):
        build_queue.write_queue(run, BuildQueue(queue.task_ids, task_view.id, build_ids[0]))
    return result


async def _prepare_run(invocation: Invocation, run: Run) -> None:
    invocation.caller.require_open_run(run.id)
    if run.is_build_run():
        raise SpecrailError("This run belongs to a build.")
    if not tasks.read_tasks(run):
        raise SpecrailError(describe_missing_plan(run))
    await asyncio.to_thread(task_sync.sync_run, run)


async def _start_build(invocation: Invocation, run: Run, task_id: str) -> CommandResult:
    """Start or resume the build of `task_id`, unless it has a blocker."""
    async with _START_LOCKS[run]:
        task = tasks.find_task(tasks.read_tasks(run), task_id)
        return await _start_locked_build(invocation, run, task)


async def _start_locked_build(invocation: Invocation, run: Run, task: Task) -> CommandResult:
    try:
        if not task.claiming_build_id:
            await asyncio.to_thread(claims.require_startable, run, task.id)
    except RefusedError as error:
        reply = ToolReply(error.args[0], error.refusal)
        return await present_reply(invocation, reply, "build-task")
    monitor = builds.get_build_monitor(invocation.server, invocation.session)
    candidates = task_builds.list_task_builds(
        await monitor.poll_builds(), run.id, task.id, task.requirement
    )
    open_build = next((build for build in candidates if not build.closed_at), None)
    try:
        if task.claiming_build_id:
            result = CommandResult("", {"builds": [task.claiming_build_id]})
        elif open_build and not task.requirement and "resume" in open_build.commands:
            # The supervisor finds the open build of a requirement itself, but not that of a stage.
            await asyncio.to_thread(monitor.supervisor.resume, open_build.id)
            result = CommandResult("", {"builds": [open_build.id]})
        else:
            request = await invocation.session.run_query(
                lambda context: task_builds.make_task_request(context.project, run, task)
            )
            result = await builds.start_builds(invocation, monitor, [request])
        await asyncio.to_thread(task_sync.sync_run, run, ())
    finally:
        await monitor.poll_builds()
        monitor.request_poll()
    if result.failed or not (result.details.get("builds") and task.claiming_build_id):
        return result
    details = Result.model_validate({**result.details, "run_id": run.id, "task": task})
    reply = ToolReply(Message(NextStep(run.id, "")), details)
    return await present_reply(invocation, reply, "build-task")


async def _open_subject(invocation: Invocation, run: Run) -> CommandResult:
    """Open a task's requirement or artifact, or else the plan."""
    file = run.get_path(PLAN_FILE)
    if task_id := invocation.arguments.get("task_id"):
        task = tasks.find_task(tasks.read_tasks(run), task_id)
        if requirement := await invocation.session.run_query(
            lambda context: context.project.requirements.get(task.requirement)
        ):
            path, span = requirement.location
            await invocation.ui.show_line(
                invocation.session.to_uri(path), span.line, fallback_message=f"See {path}"
            )
            return CommandResult("")
        artifact_paths = (
            run.get_stage_path(stage, STAGES[stage].artifact)
            for stage in tasks.get_artifact_stages(task)
        )
        file = next((path for path in artifact_paths if path.is_file()), file)
    if not file.is_file():
        raise SpecrailError(describe_missing_plan(run))
    return CommandResult("", file=file)


async def _close_run(invocation: Invocation, run: Run) -> CommandResult:
    manifest = run.read_manifest()
    if manifest.is_open:
        task_count = sum(task.status is not TaskStatus.PASS for task in tasks.read_tasks(run))
        detail = (
            f"{manifest.goal}\nIt has {pluralize(task_count, 'unfinished task')}. "
            "Your files and its builds stay as they are."
        )
        await invocation.ui.confirm("Close the run?", "Close the run", detail)
    reason = invocation.arguments.get("reason") or ""
    reply = await invocation.run_in_thread(
        lambda: closing.close_run(invocation.caller, run.id, reason)
    )
    return await present_reply(invocation, reply, "close")


type _Handler = Callable[[Invocation, Run], Awaitable[CommandResult]]

_HANDLERS: dict[str, _Handler] = {
    "build-task": _build_task,
    "take": _take_task,
    "build-rest": _build_rest,
    "open": _open_subject,
    "close": _close_run,
}
_CONTINUE_COMMAND = _make_editor_command(RUN_COMMANDS["build-rest"], _build_next_task)

RUN_EDITOR_COMMANDS = {
    name: _make_editor_command(command, _HANDLERS[name]) for name, command in RUN_COMMANDS.items()
}
