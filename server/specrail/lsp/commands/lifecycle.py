"""The lifecycle commands of the manifest, as the editor commands `specrail.sdlc.<id>`."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any

from specrail.lifecycle.context import CallerContext
from specrail.lsp.commands.command import Arguments, CommandResult, EditorCommand, Invocation
from specrail.lsp.commands.run_replies import present_reply
from specrail.lsp.session import RequestContext
from specrail.lsp.user_interface import ASK_METHOD
from specrail.sdlc.commands import COMMANDS, Command
from specrail.sdlc.formatting import format_artifact
from specrail.store import approvals, files
from specrail.store.runs import Run
from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.formatting import pluralize
lazy from specrail.builds.model import Build, BuildApproval
lazy from specrail.lifecycle import documents
lazy from specrail.lifecycle.approvals import describe_gate
lazy from specrail.lifecycle.handoff import HANDOFF_FILE
lazy from specrail.sdlc import service
lazy from specrail.sdlc.parameter_prompts import Choice, Prompt, create_parameter_prompt
lazy from specrail.sdlc.service import ToolReply
lazy from specrail.store.ledger import read_attempts


def _make_editor_command(command: Command) -> EditorCommand:
    metadata_fields = ("tool", "capability", "security", "aliases")
    prompted = command.prompted_parameters
    return EditorCommand(
        f"specrail.sdlc.{command.id}",
        command.title,
        command.description,
        get_schema=partial(_build_schema, command),
        prompted_parameters=command.parameters if prompted is None else prompted,
        make_prompt=partial(_make_prompt, command),
        run=partial(_run_command, command),
        metadata={name: getattr(command, name) for name in metadata_fields},
    )


def _build_schema(command: Command) -> dict[str, Any]:
    schema: dict[str, Any] = service.load_tool(command.tool).parameters.model_json_schema()
    required = (*schema.get("required", ()), *command.required_parameters)
    return schema | {
        "properties": {k: v for k, v in schema["properties"].items() if k not in command.preset},
        "required": [name for name in required if name not in command.preset],
    }


def _make_prompt(
    command: Command, context: RequestContext, name: str, arguments: Arguments
) -> Prompt:
    # A worker's approval requests belong to its build's run, which is never the current run.
    worker_approvals = (
        _get_worker_approvals(command, context.builds, arguments) if name == "artifact" else {}
    )
    choices = [
        Choice(key, build.name, approval.action)
        for key, (build, approval) in worker_approvals.items()
    ]
    caller = CallerContext.from_user(context.project.root)
    try:
        prompt = create_parameter_prompt(caller, context.project, command, name, arguments)
    except SpecrailError:
        if not choices:
            raise
        prompt = Prompt(f"What to {command.id}")
    return prompt._replace(choices=[*choices, *prompt.choices])


def _get_worker_approvals(
    command: Command, builds: Sequence[Build], arguments: Arguments
) -> dict[str, tuple[Build, BuildApproval]]:
    if command.id not in ("approve", "reject") or arguments.get("run_id"):
        return {}
    return {
        f"{b.id}/{approval.artifact}": (b, approval) for b in builds for approval in b.approvals
    }


async def _run_command(command: Command, invocation: Invocation) -> CommandResult:
    worker_approvals = _get_worker_approvals(
        command, invocation.session.builds, invocation.arguments
    )
    if selected := worker_approvals.get(str(invocation.arguments.get("artifact"))):
        build, approval = selected
        invocation.arguments.update(run_id=build.run_id, artifact=approval.artifact)
    arguments = {**invocation.arguments, **command.preset}
    if command.id == "approve":
        await _confirm_approval(invocation)
    elif command.security == "execute":
        await _confirm_unsaved_files(invocation)
    if command.id == "validate":
        await _confirm_missing_handoff(invocation)
    elif command.id == "rollback":
        detail = "Its change to the project is undone. What that replaces is kept with the run."
        await invocation.ui.confirm(f"Roll back {arguments['stage_id']}?", "Roll back", detail)
    reply = await invocation.run_in_thread(partial(_call_tool, command, arguments, invocation))
    return await present_reply(invocation, reply, command.id)


def _call_tool(command: Command, arguments: Arguments, invocation: Invocation) -> ToolReply:
    reply = service.call_tool(command.tool, arguments, invocation.caller)
    if command.id == "validate":
        run = invocation.caller.require_run(arguments.get("run_id"))
        if _needs_new_claim(run, arguments["task_id"]):
            # The user goes on fixing their work, so the task stays theirs.
            claim = {"run_id": run.id, "task_id": arguments["task_id"]}
            service.call_tool("sdlc_build_next", claim, invocation.caller)
    return reply


def _needs_new_claim(run: Run, task_id: str | None) -> bool:
    """Return whether a user's own work on `task_id` has failed validation."""
    attempts = [attempt for attempt in read_attempts(run) if attempt.task_id == task_id]
    failed_states = ("CHANGES_REQUESTED", "BLOCKED_INFRA")
    return bool(attempts) and attempts[-1].is_manual and attempts[-1].state in failed_states


async def _confirm_unsaved_files(invocation: Invocation) -> None:
    if unsaved := await invocation.session.get_unsaved_paths():
        file_count = pluralize(len(unsaved), "file")
        message = f"{invocation.command.title} uses the files on disk. {file_count} unsaved:"
        await invocation.ui.confirm(message, "Go on", "\n".join(unsaved))


async def _confirm_approval(invocation: Invocation) -> None:
    """Ensure that the user has seen what they approve: the saved file, or the request's detail."""
    run = invocation.caller.require_run(invocation.arguments.get("run_id"))
    artifact = str(invocation.arguments["artifact"])
    if file := approvals.find_artifact_file(run, artifact):
        path, text = run.store.format_path(file), files.read_text(file)
        if path in await invocation.session.get_unsaved_paths():
            raise SpecrailError(f"The {artifact} in the editor is not the one on disk. Save it.")
        await invocation.ui.show_file(file)
        # A standard message cannot hold a document, so such a client only has the open file.
        if invocation.server.supports_method(ASK_METHOD) and not documents.is_blank(file):
            await invocation.ui.confirm(f"Approve {artifact}?", "Approve", text.strip())
            if files.read_text(file) != text:
                raise SpecrailError(f"{artifact} changed while you read it. Nothing was approved.")
    elif request := approvals.find_pending_request(run, artifact):
        await invocation.ui.confirm(
            f"Approve {format_artifact(artifact)}?", "Approve", request.detail
        )
    elif invocation.server.supports_method(ASK_METHOD) and (
        detail := await asyncio.to_thread(describe_gate, run, artifact)
    ):
        await invocation.ui.confirm(f"Approve {artifact}?", "Approve", detail)


async def _confirm_missing_handoff(invocation: Invocation) -> None:
    run = invocation.caller.require_run(invocation.arguments.get("run_id"))
    task = invocation.arguments["task_id"]
    needs_handoff = any(
        attempt.task_id == task and attempt.is_open and not attempt.is_claimed_by_user
        for attempt in read_attempts(run)
        if not attempt.is_supervised
    )
    if needs_handoff and not run.get_task_path(task, HANDOFF_FILE).exists():
        detail = f"Its agent has no {HANDOFF_FILE} yet, so it would fail and use up an attempt."
        await invocation.ui.confirm(f"Validate {task}?", "Validate", detail)


LIFECYCLE_EDITOR_COMMANDS = {command.id: _make_editor_command(command) for command in COMMANDS}
