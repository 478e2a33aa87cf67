"""Closes a run. There is no tool for this, because only a user can end a run early."""

from specrail.lifecycle import claims
from specrail.lifecycle.context import CallerContext
from specrail.lifecycle.progress import RunProgress
from specrail.lifecycle.results import Refusal, Result
from specrail.sdlc import task_sync
from specrail.sdlc.service import ToolReply
from specrail.store import approvals
from specrail.store.ledger import open_ledger
from specrail.store.runs import Run, RunStatus
from specrail.store.tasks import TaskStatus
from specrail_analyzers.formatting import pluralize


class CloseResult(Result):
    run_id: str
    status: str
    unfinished_tasks: list[str]
    open_builds: list[str]


def close_run(context: CallerContext, run_id: str | None, reason: str = "") -> ToolReply:
    """Release the run's claims and withdraw its requests. No project file or build is changed."""
    run = context.require_run(run_id)
    if refusal := _find_refusal(context, run):
        return refusal
    user_name = context.get_caller_name()
    with open_ledger(run) as ledger:
        build_ids = [task.claiming_build_id for task in ledger.tasks if task.claiming_build_id]
        for task in ledger.tasks:
            claims.release_claim(ledger, task, f"{user_name} closed the run")
        run.close(user_name, reason.strip())
    approvals.withdraw_all_requests(run)
    task_ids = [task.id for task in ledger.tasks if task.status is not TaskStatus.PASS]
    text = f"Closed the run, with {pluralize(len(task_ids), 'unfinished task')}."
    if build_ids:
        text += f" You can still accept or discard {', '.join(build_ids)}."
    result = CloseResult(
        run_id=run.id, status=RunStatus.CLOSED, unfinished_tasks=task_ids, open_builds=build_ids
    )
    return ToolReply(text, result)


def _find_refusal(context: CallerContext, run: Run) -> ToolReply | None:
    if not context.is_user:
        message = "Only a user can close a run, and this process is in an agent's session."
        return ToolReply(message, Refusal(error="person_required"))
    if run.is_build_run():
        message = "This run belongs to a build. Discarding the build ends it."
        return ToolReply(message, Refusal(error="task_supervised"))
    task_sync.sync_run(run)
    state, _ = RunProgress(run).get_state_and_next_step()
    if state in (RunStatus.DONE, RunStatus.CLOSED):
        return ToolReply(f"The run is already {state}.", Refusal(error="run_ended"))
    return None
