"""The user's commands on an existing build, except for Accept."""

from pathlib import Path

from specrail.builds import control_files, recovery
from specrail.builds.model import SUPERVISED_PHASES, Build
from specrail.builds.requirement_changes import prepare_next_attempt
from specrail.builds.store import BuildStore
from specrail.lifecycle.approvals import record_approval_decision
from specrail.lifecycle.context import CallerContext
from specrail.lifecycle.gates import OVERRIDE_PREFIX
from specrail.store import decisions, tasks
from specrail.store.approvals import ApprovalStatus
from specrail.store.decisions import DecisionStatus
from specrail.store.errors import StateError
from specrail.store.ledger import open_ledger
from specrail.store.runs import RunStatus
from specrail.store.tasks import TaskStatus
lazy from specrail.builds.rebase import rebase_result
lazy from specrail.builds.review_worktree import ReviewWorktree

_COMMENTS_NOTE = "Address the comments on the diff."
_HAND_EDIT_ANSWER = "The user edited the result by hand."


def require_user(context: CallerContext) -> None:
    if not context.is_user:
        raise StateError(
            "Only a user can run this command, and this process is in an agent's session."
        )


def require_command_allowed(build: Build, command: str) -> None:
    if build.can_run(command):
        return
    is_unchanged = build.phase in ("review", "stopped") and not build.result
    qualifier = ", with no change" if is_unchanged else ""
    raise StateError(f"`{command}` does not apply to {build.id} ({build.summary}{qualifier}).")


def steer_build(build_store: BuildStore, build: Build, note: str) -> None:
    require_command_allowed(build, "steer")
    control_files.send_steering(build_store.get_state_directory(build.id), require_note(note))
    build_store.log(build.id, "person", note)


def cancel_build(build_store: BuildStore, build_id: str) -> Build:
    """Cancel the build, whichever process runs it, and return it once it has stopped."""
    if build_store.read(build_id).phase in SUPERVISED_PHASES:
        control_files.send_cancel(build_store.get_state_directory(build_id))
    with build_store.lock_build(build_id, is_stopping=True) as build:
        recovery.recover_build(build_store, build)
        return build


def discard_build(
    context: CallerContext, build_store: BuildStore, build_id: str, reason: str = ""
) -> str:
    """Discard the build. Return a sentence that says where the user's edits are saved, or ""."""
    cancel_build(build_store, build_id)
    with build_store.lock_build(build_id) as build:
        require_command_allowed(build, "discard")
        build.phase_before_discard = build.phase
        if reason:
            build.set_reason(reason)
        build_store.close(build, "discarded", by=context.get_caller_name())
        return close_worktree(build_store, build)


def open_worktree(build_store: BuildStore, build_id: str) -> Path:
    """Return the project's directory in a worktree that has the build's result."""
    with build_store.lock_build(build_id) as build:
        require_command_allowed(build, "open-worktree")
        (worktree := ReviewWorktree(build_store, build)).open()
        build_store.save(build)
        return worktree.directory


def close_worktree(build_store: BuildStore, build: Build) -> str:
    """Close the worktree of the closed `build`, as `ReviewWorktree.close` does."""
    if not (build.worktree or build.hand_edited_paths):
        return ""
    message = ReviewWorktree(build_store, build).close(keeps_edited=build.phase == "discarded")
    build_store.save(build)
    if message:
        build_store.log(build.id, "step", message)
    return message


def submit_edits(build_store: BuildStore, build_id: str) -> None:
    """Add the worktree's edits to the result, so that resuming the build only validates it."""
    with build_store.lock_build(build_id) as build:
        require_command_allowed(build, "open-worktree")
        has_edits = ReviewWorktree(build_store, build).apply_edits()
        if not (has_edits or (build.is_hand_edited and build.phase == "stopped")):
            raise StateError(f"The worktree of {build.name} has no saved edits to validate.")
        build.is_submitted = True
        build_store.save(build)


def restore_build(build_store: BuildStore, build_id: str) -> Build:
    with build_store.lock_build(build_id) as build:
        require_command_allowed(build, "restore")
        open_builds = build_store.get_open_builds()
        if build.key and (open_build := open_builds.get(build.key)):
            raise StateError(f"{open_build.id} is open for the same work. Discard it first.")
        build.phase, build.closed_at = build.phase_before_discard, None
        build_store.get_run(build).set_status(RunStatus.IN_PROGRESS)
        build_store.log(build.id, "person", "Restored")
        build_store.save(build)
        return build


def reopen_build(context: CallerContext, build_store: BuildStore, build: Build, note: str) -> None:
    """Prepare `build` for another attempt. The caller holds its lock, and saves it.

    If the attempt limit is reached, a call by the user also approves one more attempt.
    """
    recovery.recover_build(build_store, build)
    if build.can_run("validate-edits"):
        ReviewWorktree(build_store, build).apply_edits()
    command = "request-changes" if note and build.phase != "stopped" else "resume"
    require_command_allowed(build, command)
    if requirement_note := prepare_next_attempt(build_store, build):
        build.notes = [*build.notes, requirement_note]
        build_store.log(build.id, "step", requirement_note)
    run = build_store.get_run(build)
    with open_ledger(run) as ledger:
        task = tasks.find_task(ledger.tasks, build.task_id)
        if task.status in (TaskStatus.PASS, TaskStatus.NEEDS_CONTEXT):
            task.status = TaskStatus.READY
        needs_override = task.status is TaskStatus.BLOCKED or ledger.is_exhausted(task)
    if needs_override and context.is_user:
        record_approval_decision(
            context, run, OVERRIDE_PREFIX + build.task_id, ApprovalStatus.APPROVED, note or None
        )
    if answer := note or (_HAND_EDIT_ANSWER if build.is_hand_edited else ""):
        all_decisions = decisions.read_decisions(run)
        for decision in (decision for decision in all_decisions if decision.is_pending):
            decisions.close_decision(
                run, decision.id, DecisionStatus.RESOLVED, answer, context.get_caller_name()
            )
    if note:
        build.notes, build.is_submitted = [*build.notes, require_note(note)], False
        build_store.log(build.id, "person", note)
        for comment in build.comments:
            build_store.log(build.id, "person", f"{comment.location}: {comment.text}")
        build.sent_comments, build.comments = [*build.sent_comments, *build.comments], []
    if not build.result:
        # There are no changes to keep, so the next attempt takes a new snapshot.
        build.base, build.is_submitted = None, False
    elif note or build.is_submitted or build.stop_code == "error":
        rebase_result(build_store, build, runs_builder=bool(note))
    open_builds = build_store.get_open_builds()
    build.waits_for = [key for key in build.waits_for if key in open_builds]


def make_change_note(build: Build, note: str) -> str:
    """Return the note of Request Changes. `note` may be blank if `build` has comments to send."""
    return _COMMENTS_NOTE if build.comments and not note.strip() else require_note(note)


def require_note(note: str) -> str:
    """Return `note` without surrounding whitespace. Raise `StateError` if it is blank."""
    if not note.strip():
        raise StateError("The note is empty.")
    return note.strip()
