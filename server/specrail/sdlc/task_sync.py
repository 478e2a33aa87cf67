"""Brings the tasks of a run into agreement with their builds and their requirements' states.

A build never writes to the run that planned its task. A sync reads the current state of both, so
it gives the same result after a crash, a reload, or an Accept in another process.
"""

from collections.abc import Collection, Container, Sequence
from contextlib import suppress

from specrail.lifecycle.messages import Message
from specrail.lifecycle.progress import update_run_status
from specrail.store import tasks
from specrail.store.errors import StateError
from specrail.store.runs import Run, Store
from specrail.store.tasks import Task, TaskStatus
from specrail_analyzers.errors import SpecrailError
lazy from specrail.builds.model import Build
lazy from specrail.builds.store import BuildStore
lazy from specrail.git.commands import run_git
lazy from specrail.sdlc.task_updates import TaskUpdater
lazy from specrail.store.ledger import open_ledger, preview_ledger
lazy from specrail_analyzers.api import DeliveryState, RequirementStatus
lazy from specrail_analyzers.project import Project


def sync_run(run: Run, verified_keys: Collection[str] | None = None) -> bool:
    """Update the tasks of `run`, and return whether any has changed.

    `verified_keys` is the result of `find_verified_keys`, if the caller has a project open.
    """
    if verified_keys is None:
        verified_keys = _load_verified_keys(run)
    if not _preview_changes(run, verified_keys):
        return False
    with open_ledger(run) as ledger:
        # Read under the lock, or an older state of a build could replace a newer one.
        updater = TaskUpdater(ledger, _list_builds(run.store), verified_keys)
        has_changed = updater.update_tasks()
        updater.write_artifacts()
    updater.withdraw_requests()
    update_run_status(run)
    return has_changed


def update_run(run: Run) -> Message:
    """Sync `run`, store its status, and return its next step."""
    sync_run(run)
    return update_run_status(run)


def sync_builds(store: Store) -> list[Run]:
    """Sync every open run with the builds, and return those that changed. Skip damaged ones."""
    changed_runs = []
    for run in store.list_runs():
        with suppress(StateError):
            if sync_run(run, verified_keys=()):
                changed_runs.append(run)
    return changed_runs


def preview_tasks(run: Run) -> list[Task]:
    """Return the tasks of `run` as a sync would leave them, without writing anything."""
    return _preview_changes(run, _load_verified_keys(run)) or tasks.read_tasks(run)


def find_verified_keys(project: Project, run: Run, unsaved_paths: Container[str] = ()) -> set[str]:
    """Return the requirements of unfinished tasks that are VERIFIED by committed tests.

    An uncommitted binding also makes a landed requirement VERIFIED, but it may be a draft.
    """
    keys = (task.requirement for task in _list_unfinished_tasks(run))
    requirements = list(filter(None, map(project.requirements.get, filter(None, keys))))
    statuses = project.get_trace(requirements).requirements if requirements else ()
    return {
        status.requirement.key
        for status in statuses
        if status.branch_state == DeliveryState.VERIFIED
        and _has_committed_test(run, status, unsaved_paths)
    }


def _has_committed_test(run: Run, status: RequirementStatus, unsaved_paths: Container[str]) -> bool:
    if not status.tests or any(evidence.kind == "test" for evidence in status.branch_evidence):
        return True
    command = ("--no-optional-locks", "status", "--porcelain", "--ignored", "--")
    return any(
        not run_git(run.store.project, *command, path, GIT_LITERAL_PATHSPECS="1")
        for path in {test.path for test in status.tests}
        if path not in unsaved_paths
    )


def _load_verified_keys(run: Run) -> set[str]:
    if any(task.requirement and not task.active_claim for task in _list_unfinished_tasks(run)):
        # A project that cannot be analyzed verifies nothing, and must not stop the other tools.
        with suppress(SpecrailError):
            return find_verified_keys(Project.open(run.store.project), run)
    return set()


def _list_unfinished_tasks(run: Run) -> list[Task]:
    manifest = run.read_manifest()
    if manifest.closure or manifest.build_id:
        return []
    return [task for task in tasks.read_tasks(run) if task.status is not TaskStatus.PASS]


def _preview_changes(run: Run, verified_keys: Collection[str]) -> list[Task] | None:
    """Return the updated tasks of `run`, or None if a sync would change nothing."""
    if not (unfinished_tasks := _list_unfinished_tasks(run)):
        return None
    builds = _list_builds(run.store)
    if not (builds or verified_keys or any(task.claiming_build_id for task in unfinished_tasks)):
        return None
    ledger = preview_ledger(run)
    return ledger.tasks if TaskUpdater(ledger, builds, verified_keys).update_tasks() else None


def _list_builds(store: Store) -> Sequence[Build]:
    return BuildStore(store).list_builds() if store.get_path("builds").is_dir() else ()
