"""Keeps the tasks of open runs in step with builds and commits, and continues "Build the rest"."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from specrail.builds.settings_sources import get_builder_title
from specrail.lifecycle.overview import Overview, RunView, TaskView
from specrail.lsp.server import Server
from specrail.lsp.session import RequestContext, Session
from specrail.lsp.user_interface import UserInterface
from specrail.sdlc import build_queue
from specrail.sdlc.next_steps import RunAdvisor
from specrail.store import clock
from specrail.store.runs import Run, Store
from specrail.store.tasks import TaskStatus
from specrail_analyzers.errors import SpecrailError
lazy from specrail.builds.model import Build
lazy from specrail.builds.store import BuildStore
lazy from specrail.sdlc import task_sync

type RunContinuation = Callable[[Server, Session, str], Coroutine[Any, Any, object]]

_MONITORS: WeakKeyDictionary[Server, RunMonitor] = WeakKeyDictionary()


def start_run_monitor(server: Server, continue_run: RunContinuation) -> None:
    _MONITORS[server] = monitor = RunMonitor(server, continue_run)
    server.idle_callbacks.append(lambda: server.create_task(monitor.update_sessions()))


def get_run_monitor(server: Server) -> RunMonitor:
    return _MONITORS[server]


def create_advisor(session: Session, run: RunView) -> RunAdvisor:
    return RunAdvisor(run, session.builds, get_builder_title() if run.is_open else "")


class _SessionState:
    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.runs: dict[str, RunView] = {}
        """The runs as of the previous update, by ID."""
        self.build_states: list[tuple[str, str]] = []


class RunMonitor:
    """Compares each update with the previous one, so it sees the changes of any process."""

    def __init__(self, server: Server, continue_run: RunContinuation) -> None:
        self._server, self._continue_run = server, continue_run
        self._started_at = clock.get_timestamp()
        self._states: WeakKeyDictionary[Session, _SessionState] = WeakKeyDictionary()

    async def update_sessions(self) -> None:
        for session in self._server.get_sessions(None):
            try:
                if session.indexed.done():
                    await self.update(session)
            except (SpecrailError, OSError, RuntimeError) as error:
                # A damaged file has its own diagnostic, and a closed session has no executor.
                logging.warning("The runs of %s were not updated: %s", session.root, error)

    async def update(self, session: Session, commanded_run_id: str | None = None) -> set[str]:
        """Sync the open runs of `session`, and return the IDs of those whose next build starts.

        `commanded_run_id` is a run whose changes the calling command reports itself.
        """
        state = self._states.setdefault(session, _SessionState())
        if not self._server.is_trusted:
            return set()
        async with state.lock:
            overview = await session.run_query(lambda context: context.runs)
            if not any(run.is_open for run in (*overview.runs, *state.runs.values())):
                return set()
            known_ids = set(state.runs)
            overview, builds = await self._sync_runs(session, state, overview)
            continued_ids = set()
            for run in overview.runs:
                advisor = RunAdvisor(run, builds, get_builder_title() if run.is_open else "")
                previous = state.runs.get(run.id)
                is_new = run.id not in known_ids
                if previous and self._should_continue(session, previous, advisor, is_new):
                    continued_ids.add(run.id)
                    self._server.create_task(self._continue_run(self._server, session, run.id))
                if run.id != commanded_run_id:
                    self._report_changes(session, previous, advisor, run.id in continued_ids)
            state.runs = {run.id: run for run in overview.runs}
            return continued_ids

    async def _sync_runs(
        self, session: Session, state: _SessionState, overview: Overview
    ) -> tuple[Overview, Sequence[Build]]:
        store = Store.from_project(session.root)
        build_states = [(build.id, build.summary) for build in session.builds]
        has_build_changes, state.build_states = build_states != state.build_states, build_states
        for view in filter(lambda run: run.is_open, overview.runs):
            run = Run(store, view.id)
            # Record the state before the sync, so that the sync's own changes are reported.
            is_changed = state.runs.get(view.id) != view
            state.runs.setdefault(view.id, view)
            verified_keys = await _find_verified_keys(session, run, view)
            if verified_keys or has_build_changes or is_changed:
                await asyncio.to_thread(task_sync.sync_run, run, verified_keys)
                overview = await session.reload_runs()
        if has_build_changes:
            self._server.on_runs_changed()  # The buttons of a task depend on its build.
        if overview.runs == list(state.runs.values()):
            return overview, session.builds
        # `session.builds` may be older than the builds that the sync has read.
        return overview, await asyncio.to_thread(BuildStore(store).list_builds)

    def _should_continue(
        self, session: Session, previous: RunView, advisor: RunAdvisor, is_first_update: bool
    ) -> bool:
        """Return whether the change from `previous` lets "Build the rest" start its next build."""
        run = Run(Store.from_project(session.root), advisor.run.id)
        if not (previous.is_open and (queue := build_queue.read_queue(run))):
            return False
        if advisor.is_queue_ended(queue):
            build_queue.delete_queue(run)
            return False
        # Opening a project starts no worker, whatever happened while it was closed.
        build = advisor.find_queue_build(queue)
        if is_first_update and not (build and (build.closed_at or "") >= self._started_at):
            return False
        return advisor.run != previous and advisor.can_continue_queue(queue)

    def _report_changes(
        self, session: Session, previous: RunView | None, advisor: RunAdvisor, is_continued: bool
    ) -> None:
        """Show what has completed a task or returned it to the run, with the next step."""
        previous_tasks = {task.id: task for task in previous.tasks} if previous else {}
        sentences = [
            sentence
            for task in advisor.run.tasks
            if task.id in previous_tasks
            and (sentence := _describe_change(previous_tasks[task.id], task, advisor))
        ]
        if sentences and advisor.run.state != "CLOSED":
            next_step, actions = ("", ()) if is_continued else advisor.suggest_run_step()
            text = " ".join([*sentences[-3:], next_step]).strip()
            UserInterface(self._server, "Run").show_notice(session.to_uri(""), text, actions)


async def _find_verified_keys(session: Session, run: Run, view: RunView) -> set[str]:
    keys = [
        task.requirement
        for task in view.tasks
        if task.requirement and task.status != TaskStatus.PASS and task.builder in (None, "build")
    ]

    def has_verified_requirement(context: RequestContext) -> bool:
        requirements = filter(None, map(context.project.requirements.get, keys))
        return any(context.project.get_status(r).branch_state == "VERIFIED" for r in requirements)

    is_any_verified = bool(keys) and await session.run_query(has_verified_requirement)
    if not is_any_verified:
        return set()
    unsaved_paths = await session.get_unsaved_paths()
    return await session.run_query(
        lambda context: task_sync.find_verified_keys(context.project, run, unsaved_paths)
    )


def _describe_change(previous: TaskView, task: TaskView, advisor: RunAdvisor) -> str:
    if task.status == TaskStatus.PASS:
        # A claim ends with a validation, which has its own result.
        is_news = previous.status != TaskStatus.PASS and previous.builder in (None, "build")
        return f"{task.id} is done." if is_news else ""
    # The editor reports a build that has failed or stopped.
    if previous.builder == "build" and not task.builder and not advisor.find_open_build(task):
        return f"{task.id} is open again: {str(task.attempts[-1]['reason']).rstrip('.')}."
    return ""
