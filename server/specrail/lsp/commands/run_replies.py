"""Presents the reply of a lifecycle operation in an editor, with its next step as buttons."""

from pathlib import Path

from specrail.lifecycle.messages import NextStep, list_steps
from specrail.lifecycle.overview import RunView
from specrail.lsp.commands.command import CommandResult, Invocation
from specrail.lsp.run_monitor import create_advisor, get_run_monitor
from specrail.lsp.user_interface import is_long_message
from specrail.sdlc.formatting import format_editor_message
from specrail.sdlc.next_steps import Suggestion, list_message_actions
from specrail_analyzers.formatting import escape_control_characters, pluralize
lazy from specrail.lifecycle.gates import PLAN_FILE
lazy from specrail.sdlc.service import ToolReply

_CLAIM_COMMANDS = ("build-next", "take", "build-task", "build-rest")
# The suggestion for one of these refusals has the same content, in wording for a user.
_GATE_CODES = ("approvals_missing", "attempts_exhausted", "decisions_pending")


async def present_reply(invocation: Invocation, reply: ToolReply, command_id: str) -> CommandResult:
    details, failed = reply.details.model_dump(), reply.details.is_failure()
    run_ids = [step.run_id for step in list_steps(reply.text) if isinstance(step, NextStep)]
    if command_id in _CLAIM_COMMANDS:
        run_ids.append(details.get("run_id", ""))
    run, suggestion = None, Suggestion("")
    if run_ids:
        task_id = (details.get("task") or {}).get("id") if command_id in _CLAIM_COMMANDS else None
        run, suggestion = await _suggest_next_step(invocation, run_ids[0], task_id)
    text = escape_control_characters(
        format_editor_message(reply.text, invocation.server.format_command, suggestion.text)
    )
    actions = suggestion.actions or list_message_actions(
        reply.text, invocation.arguments.get("run_id")
    )
    file, notice_text = None, text
    if command_id == "dashboard" or reply.details.is_document():
        file = Path(invocation.session.root, details.get("path", ""))
    elif command_id == "plan" and run and not failed:
        file = Path(invocation.session.root, run.path, PLAN_FILE)
        notice_text = f"Planned {pluralize(len(run.tasks), 'task')}. {suggestion.text}"
    elif command_id == "validate" and "verdict" in details and is_long_message(text):
        outcome = "did not pass" if failed else "passed"
        notice_text = f"{details['task_id']} {outcome}. {suggestion.text}"
    elif is_long_message(text):
        # The tools that a document of instructions mentions are not steps for the user.
        has_step = actions and (failed or command_id == "delegate")
        notice_text = suggestion.text or (text.partition("\n")[0] if has_step else "")
    elif details.get("error") in _GATE_CODES and suggestion.actions:
        notice_text = suggestion.text
    has_notice = notice_text and (suggestion.text or actions)
    notice = Suggestion(notice_text, actions) if has_notice else None
    return CommandResult(text, details, failed, file if file and file.is_file() else None, notice)


async def _suggest_next_step(
    invocation: Invocation, run_id: str, task_id: str | None
) -> tuple[RunView | None, Suggestion]:
    """Return the run `run_id` and the next step of its task `task_id`, or else of the run."""
    session = invocation.session
    await session.reload_runs()
    continued_ids = await get_run_monitor(invocation.server).update(session, run_id)
    run = next((run for run in (await session.reload_runs()).runs if run.id == run_id), None)
    if not run:
        # The overview omits the run of a build.
        is_build_run = any(build.run_id == run_id for build in session.builds)
        return None, Suggestion("The build continues." if is_build_run else "")
    if run_id in continued_ids:
        return run, Suggestion("The next build starts.")
    advisor = create_advisor(session, run)
    task = next((task for task in run.tasks if task.id == task_id), None)
    suggestion = advisor.suggest_task_step(task) if task else None
    return run, suggestion if suggestion and suggestion.actions else advisor.suggest_run_step()
