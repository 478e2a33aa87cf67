"""Stops a build and keeps its result, whether its process ended normally or was killed."""

import logging
import time
from contextlib import suppress

from specrail.builds import control_files
from specrail.builds.model import ACTIVE_PHASES, TERMINAL_PHASES, Build, Remedy, StopCode
from specrail.builds.store import BuildStore, remove_directory
from specrail.lifecycle.results import RefusedError
from specrail.store import approvals, clock, files, tasks
from specrail.store.attempts import TRANSITIONS, Verdict
from specrail.store.ledger import open_ledger
from specrail.workers.models import ProcessId
from specrail_analyzers.errors import SpecrailError
lazy from specrail.builds.accept.transaction import recover_transaction
lazy from specrail.builds.review_worktree import ReviewWorktree
lazy from specrail.builds.worktree import BuildWorktree
lazy from specrail.workers.processes import terminate_process

RETENTION_DAYS = 14
STOP_MESSAGES: dict[StopCode, str] = {
    "cancelled": "It was cancelled.",
    "interrupted": "It was interrupted: the editor or command that ran it has ended.",
}

_RETENTION_SECONDS = RETENTION_DAYS * 24 * 60 * 60


def reconcile_builds(build_store: BuildStore) -> list[Build]:
    """Recover and return the builds whose process has died, and remove the expired builds."""
    recovered_builds = []
    for cached_build in build_store.list_builds():
        if not _needs_recovery(build_store, cached_build):
            continue
        build_lock = build_store.try_lock(cached_build.id)
        if not build_lock:
            continue
        try:
            build = build_store.read(cached_build.id)
            if _has_expired(build):
                if build.worktree and (message := ReviewWorktree(build_store, build).close()):
                    logging.warning("Build %s has expired. %s", build.id, message)
                build_store.remove(build)
            elif recover_build(build_store, build):
                recovered_builds.append(build)
        except (SpecrailError, RefusedError, OSError) as error:
            # The next call retries it. One broken build must not hide the others.
            logging.warning("Could not recover build %s: %s", cached_build.id, error)
        finally:
            build_lock.release()
    return recovered_builds


def recover_build(build_store: BuildStore, build: Build, error_message: str = "") -> bool:
    """Clean up after the process of `build`, and return whether its work was interrupted.

    The caller holds the build's lock. `error_message` says why the process failed, if it did.
    """
    state_directory = build_store.get_state_directory(build.id)
    if (state_directory / control_files.JOURNAL_FILE).exists():
        return recover_transaction(build_store, build)
    is_cancelled = control_files.is_cancelled(state_directory)
    is_interrupted = build.phase in ACTIVE_PHASES or (build.phase == "waiting" and is_cancelled)
    if is_interrupted:
        if process := files.read_object(state_directory / control_files.WORKER_FILE):
            terminate_process(ProcessId.model_validate(process))
        if error_message:
            mark_stopped(build_store, build, "error", error_message)
        else:
            mark_stopped(build_store, build, "cancelled" if is_cancelled else "interrupted")
    remove_temporary_files(build_store, build)
    return is_interrupted


def mark_stopped(
    build_store: BuildStore,
    build: Build,
    stop_code: StopCode,
    error_message: str = "",
    verdict: Verdict = "BLOCKED_INFRA",
    remedy: Remedy | None = None,
) -> None:
    """Capture the worker's changes, end the open attempt and save `build` as stopped.

    `error_message` becomes the build's reason only if `stop_code` is "error".
    """
    reason = STOP_MESSAGES.get(stop_code, error_message)
    state_directory = build_store.get_state_directory(build.id)
    if build.base and not build.is_submitted:
        try:
            BuildWorktree(build_store, build).capture_result()
        except SpecrailError as error:
            saved_directory = state_directory / f"kept-{clock.get_filename_timestamp()}"
            with suppress(FileNotFoundError):
                (state_directory / control_files.WORKTREE_DIRECTORY / "work").rename(
                    saved_directory
                )
                # The same capture error may have stopped the build, so duplicates are removed.
                sentences = [reason, str(error), f"Its files are in {saved_directory}."]
                stop_code, reason = "error", " ".join(dict.fromkeys(sentences)).strip()
    _finish_open_attempt(build_store, build, verdict, reason)
    if control_files.is_cancelled(state_directory):
        with suppress(SpecrailError):
            approvals.withdraw_all_requests(build_store.get_run(build))
    build.phase, build.state = "stopped", verdict
    build.activity, build.approvals = "", []
    build.set_reason(reason, stop_code)
    build.remedy = remedy if stop_code == "error" else None
    build_store.log(build.id, "problem", reason)
    build_store.save(build)


def remove_temporary_files(build_store: BuildStore, build: Build) -> None:
    """Remove the worktree and the temporary files. Save the build's result before this call."""
    state_directory = build_store.get_state_directory(build.id)
    worktree_directory = state_directory / control_files.WORKTREE_DIRECTORY
    # Without the reference, a partially deleted worktree cannot be captured as a result.
    remove_directory(worktree_directory / "reference")
    remove_directory(worktree_directory)
    if (temp_link := state_directory / control_files.TEMP_LINK).is_symlink():
        remove_directory(temp_link.readlink())
        temp_link.unlink()
    (state_directory / control_files.WORKER_FILE).unlink(missing_ok=True)


def _finish_open_attempt(
    build_store: BuildStore, build: Build, verdict: Verdict, reason: str
) -> None:
    with suppress(SpecrailError), open_ledger(build_store.get_run(build)) as ledger:
        attempt = ledger.get_open_attempt(tasks.find_task(ledger.tasks, build.task_id))
        if attempt and attempt.is_supervised:
            is_allowed = verdict in TRANSITIONS[attempt.state]
            ledger.finish(attempt.nonce, verdict if is_allowed else "BLOCKED_INFRA", reason)


def _needs_recovery(build_store: BuildStore, build: Build) -> bool:
    if build.phase in ACTIVE_PHASES or _has_expired(build):
        return True
    leftover_paths = (
        build_store.get_state_directory(build.id) / name
        for name in (control_files.JOURNAL_FILE, control_files.TEMP_LINK)
    )
    return any(path.exists() for path in leftover_paths)


def _has_expired(build: Build) -> bool:
    closed_timestamp = clock.parse_timestamp(build.closed_at)
    return (
        build.phase in TERMINAL_PHASES
        and closed_timestamp is not None
        and time.time() - closed_timestamp > _RETENTION_SECONDS
    )
