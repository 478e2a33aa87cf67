"""Polls a project's builds, and reports their progress, approvals, outcomes and logs."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from lsprotocol import types

from specrail.builds import control_files
from specrail.builds.model import ACTIVE_PHASES, Build, BuildApproval
from specrail.builds.store import BuildStore
from specrail.builds.watcher import BuildPoll, BuildWatcher
from specrail.lifecycle.context import CallerContext
from specrail.lsp.build_notices import make_stop_notice
from specrail.lsp.server import Server, show_progress
from specrail.lsp.session import Session
from specrail.lsp.user_interface import (
    NOTICE_METHOD,
    PromptCancelledError,
    UserInterface,
    disable_links,
    to_single_line,
)
from specrail.report.filters import format_cost
from specrail.sdlc import service
from specrail.sdlc.formatting import format_reply
from specrail.sdlc.parameter_prompts import Choice, Prompt
from specrail_analyzers.errors import SpecrailError
lazy from specrail.builds.supervisor import Supervisor

type OutcomeReporter = Callable[[Server, Session, Build], Coroutine[Any, Any, None]]

BUILDS_CHANGED, BUILD_LOGGED = "specrail/buildsChanged", "specrail/buildLogged"

_ACTIVE_POLL_SECONDS, _IDLE_POLL_SECONDS = 0.2, 1.0


class BuildMonitor:
    """Monitors all builds in the project's store, including those of other processes."""

    def __init__(self, server: Server, session: Session, report_outcome: OutcomeReporter) -> None:
        self.context = CallerContext.from_editor(session.root)
        self.build_store = BuildStore(self.context.store)
        self.is_subscribed = server.supports_method(BUILDS_CHANGED)
        self.log_offsets: dict[str, int] = {}
        """The offset that the client has reached in each subscribed log, by build ID."""
        self._server, self._session = server, session
        self._report_outcome = report_outcome
        self._watcher = BuildWatcher(self.build_store)
        self._prompt_tasks: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._progress_queues: dict[str, asyncio.Queue[Build | None]] = {}
        """Each active build's polled states, followed by None once it is no longer active."""
        self._wake_event = asyncio.Event()
        self._poll_lock = asyncio.Lock()
        server.create_task(self._poll_until_shutdown())

    @cached_property
    def supervisor(self) -> Supervisor:
        supervisor = Supervisor(self.context, is_attended=True)
        self._server.exit_stack.callback(supervisor.close)
        return supervisor

    async def poll_builds(self) -> list[Build]:
        """Read the builds, report what has changed since the previous poll, and return them."""
        async with self._poll_lock:
            poll = await asyncio.to_thread(
                self._watcher.poll, should_recover=self._server.is_trusted
            )
            builds = list(poll.builds.values())
            for build in builds:
                self._handle_build_update(build, poll)
            self._update_progress(poll)
            self._cancel_obsolete_prompts(builds)
            self._send_logs()
            if poll.has_changes:
                self._publish(builds)
            return builds

    def reset_dismissed_prompts(self, build: Build) -> None:
        """Make the next poll prompt again for the approvals of `build` that the user dismissed."""
        for approval in build.approvals:
            key = _make_prompt_key(build, approval)
            if key in self._prompt_tasks and self._prompt_tasks[key].done():
                del self._prompt_tasks[key]

    def attach_session(self, session: Session) -> None:
        """Switch to `session`. A workspace folder that is reopened gets a new one."""
        session.builds, self._session = self._session.builds, session

    def request_poll(self) -> None:
        self._wake_event.set()

    async def _poll_until_shutdown(self) -> None:
        while not self._server.was_shut_down:
            has_active_build = False
            try:
                has_active_build = any(
                    build.phase in ACTIVE_PHASES for build in await self.poll_builds()
                )
            except (SpecrailError, OSError) as error:
                self._server.report_failure(f"Specrail cannot read the builds: {error}")
            await asyncio.sleep(_ACTIVE_POLL_SECONDS)
            if not has_active_build:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wake_event.wait(), _IDLE_POLL_SECONDS)
            self._wake_event.clear()

    def _publish(self, builds: list[Build]) -> None:
        def get_lens_inputs(entries: Sequence[Build]) -> list[object]:
            return [(build.id, build.summary, build.commands) for build in entries]

        if get_lens_inputs(builds) != get_lens_inputs(self._session.builds):
            self._server.schedule_refresh()
        self._session.builds = builds
        if self.is_subscribed:
            entries = [build.to_summary() for build in builds]
            self._server.protocol.notify(
                BUILDS_CHANGED, {"uri": self._session.to_uri(""), "builds": entries}
            )

    def _send_logs(self) -> None:
        for build_id, offset in self.log_offsets.items():
            entries, self.log_offsets[build_id] = self.build_store.read_log(build_id, offset)
            if entries:
                params = {
                    "build": build_id,
                    "entries": entries,
                    "offset": self.log_offsets[build_id],
                }
                self._server.protocol.notify(BUILD_LOGGED, params)

    def _handle_build_update(self, build: Build, poll: BuildPoll) -> None:
        if not self._server.is_trusted:
            return
        if build.id in poll.recovered_ids and build.phase != "stopped":
            UserInterface(self._server, "Build").show_message(f"{build.name}: {build.reason}")
        if build.phase in ACTIVE_PHASES and build.id not in self._progress_queues:
            updates = self._progress_queues[build.id] = asyncio.Queue()
            self._server.create_task(self._show_progress(build, updates))
        for approval in build.approvals:
            if (key := _make_prompt_key(build, approval)) not in self._prompt_tasks:
                self._prompt_tasks[key] = self._server.create_task(
                    self._prompt_approval(build, approval)
                )
        previous = poll.previous_builds.get(build.id)
        has_ended = previous and (
            previous.phase in ACTIVE_PHASES or previous.attempt != build.attempt
        )
        should_report = has_ended or (poll.is_first and build.stop_code == "interrupted")
        if not should_report or build.phase not in ("review", "stopped"):
            return
        if build.phase == "stopped" and self._server.supports_method(NOTICE_METHOD):
            if build.stop_code != "cancelled":
                UserInterface(self._server, "Build").show_notice(
                    self._session.to_uri(""),
                    *make_stop_notice(self.build_store, build),
                    types.MessageType.Warning,
                )
        # A client that supports `BUILDS_CHANGED` reports the other outcomes itself.
        elif not self._server.supports_method(BUILDS_CHANGED):
            self._prompt_tasks[build.id, build.phase] = self._server.create_task(
                self._report_outcome(self._server, self._session, build)
            )

    def _update_progress(self, poll: BuildPoll) -> None:
        for build_id, updates in list(self._progress_queues.items()):
            build = poll.builds.get(build_id)
            if build and build.phase in ACTIVE_PHASES:
                updates.put_nowait(build)
            else:
                self._progress_queues.pop(build_id).put_nowait(None)

    def _cancel_obsolete_prompts(self, builds: list[Build]) -> None:
        current_keys = {(build.id, str(build.phase)) for build in builds}
        current_keys.update(
            _make_prompt_key(build, approval) for build in builds for approval in build.approvals
        )
        for key in self._prompt_tasks.keys() - current_keys:
            self._prompt_tasks.pop(key).cancel()

    async def _show_progress(self, build: Build, updates: asyncio.Queue[Build | None]) -> None:
        def cancel() -> None:
            control_files.send_cancel(self.build_store.get_state_directory(build.id))

        message, title = _format_activity(build), _format_progress_text(f"Building {build.name}")
        async with show_progress(self._server, title, message, on_cancel=cancel) as report:
            while current := await updates.get():
                if (activity := _format_activity(current)) != message:
                    message = activity
                    report(message)

    async def _prompt_approval(self, build: Build, approval: BuildApproval) -> None:
        ui = UserInterface(self._server, "Approval", is_unprompted=True)
        choices = [Choice("APPROVED", "Approve"), Choice("REJECTED", "Reject")]
        prompt = Prompt(f"{build.name}: {approval.question}", choices, detail=approval.action)
        try:
            status = await ui.prompt(prompt)
            arguments = {"run_id": build.run_id, "artifact": approval.artifact, "status": status}
            reply = await asyncio.to_thread(
                service.call_tool, "sdlc_approve", arguments, self.context
            )
            if reply.details.is_failure():
                ui.show_message(
                    format_reply(reply, self._server.format_command), types.MessageType.Warning
                )
        except PromptCancelledError:
            logging.info("The approval for %s is still pending.", build.id)
        except SpecrailError as error:
            ui.show_message(str(error), types.MessageType.Warning)


def _make_prompt_key(build: Build, approval: BuildApproval) -> tuple[str, str]:
    return build.id, approval.artifact + approval.asked_at


def _format_activity(build: Build) -> str:
    cost = f" ({format_cost(build.cost_usd)})" if build.cost_usd else ""
    return _format_progress_text(
        f"{build.summary if build.approvals else build.activity or build.summary}{cost}"
    )


def _format_progress_text(text: str) -> str:
    return disable_links(to_single_line(text))
