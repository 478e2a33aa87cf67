"""Schedules builds, each in a child process that ends no later than its supervisor.

A separate process isolates a build's analysis from the editor's, and a crash from other builds.
"""

import json
import logging
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from threading import RLock, Thread

from specrail.builds import actions, build_requests, recovery
from specrail.builds.build_requests import BuildRequest
from specrail.builds.control_files import LAUNCH_FILE, clear_requests, is_cancelled
from specrail.builds.model import ACTIVE_PHASES, PENDING_PHASES, RUNNING_PHASES, Build
from specrail.builds.review_worktree import ReviewWorktree
from specrail.builds.settings import LaunchOptions, Settings, load_settings
from specrail.builds.store import BuildLock, BuildStore
from specrail.builds.watcher import BuildWatcher
from specrail.git.commands import find_repository, run_git
from specrail.lifecycle.context import CallerContext
from specrail.store import files
from specrail.store.lock import lock_file
from specrail.store.runs import Store
from specrail_analyzers.errors import SpecrailError

_SCHEDULER_INTERVAL_SECONDS = 0.25
_EXIT_TIMEOUT_SECONDS = 20


@dataclass
class _ManagedBuild:
    lock: BuildLock
    max_parallel: int
    process: BuildProcess | None = None


class Supervisor:
    """A thread-safe scheduler of builds. Several supervisors may serve one project."""

    def __init__(
        self,
        context: CallerContext,
        *,
        is_attended: bool,
        max_concurrency: int | None = None,
        allows_failing_tests: bool = False,
    ) -> None:
        self.build_store = BuildStore(context.store)
        self.context = context
        self._is_attended = is_attended
        self._allows_failing_tests = allows_failing_tests and context.is_user
        self._max_concurrency = max_concurrency
        self._managed_builds: dict[str, _ManagedBuild] = {}
        self._lock = RLock()
        self._watcher = BuildWatcher(self.build_store, _SCHEDULER_INTERVAL_SECONDS)
        self._scheduler: Thread | None = None
        self._standby_process: BuildProcess | None = None

    def prestart_process(self) -> None:
        """Start a process that imports its modules while the caller prepares the requests."""
        with self._lock:
            if self._standby_process is None:
                self._standby_process = BuildProcess(self.context.store, self._watcher.wake)

    def submit_builds(
        self, requests: Iterable[BuildRequest], settings: Settings | None = None
    ) -> list[str]:
        """Queue `requests`, and return their build IDs.

        A requirement or task has at most one open build, which is reused if it can continue.
        """
        settings = settings or load_settings()
        _require_git(self.context)
        self.context.store.create()
        recovery.reconcile_builds(self.build_store)
        with lock_file(self.context.store.get_path("builds", "orders")):
            return [self._submit_build(request, settings) for request in requests]

    def resume(self, build_id: str, note: str = "", flags: Mapping[str, str] = {}) -> None:
        """Queue the build again. With a `note`, the builder runs again and receives it."""
        build_lock = self._take_waiting_lock(build_id) or self.build_store.acquire_lock(build_id)
        try:
            build = self.build_store.read(build_id)
            actions.reopen_build(self.context, self.build_store, build, note)
            self._enqueue_build(build, build_lock, self._load_resume_settings(build_id, flags))
        except BaseException:
            build_lock.release()
            raise

    def validate_edits(self, build_id: str, flags: Mapping[str, str] = {}) -> None:
        """Validate the build's result again, with the edits in its worktree."""
        actions.submit_edits(self.build_store, build_id)
        self.resume(build_id, flags=flags)

    def resume_dependents(self, accepted: Build) -> None:
        """Take over the builds that wait for `accepted` and no longer have a supervisor."""
        for build in self.build_store.list_builds():
            is_next = build.phase == "waiting" and accepted.key in build.waits_for
            if is_next and (build_lock := self.build_store.try_lock(build.id)):
                self._enqueue_build(
                    self.build_store.read(build.id),
                    build_lock,
                    self._load_resume_settings(build.id),
                )

    def is_managing(self, build_id: str) -> bool:
        return build_id in self._managed_builds

    def watch_builds(self, build_ids: list[str]) -> Iterator[list[Build]]:
        """Yield the builds of `build_ids` at each poll, oldest first, until none is active.

        This includes builds that another supervisor runs. The last poll follows their end.
        """
        for poll in BuildWatcher(self.build_store):
            is_busy = self._has_active_builds()
            builds = [build for build in poll.builds.values() if build.id in build_ids]
            yield builds[::-1]
            if is_busy:
                continue
            if not any(build.phase in ACTIVE_PHASES for build in builds):
                return
            # The other supervisor may have been killed.
            recovery.reconcile_builds(self.build_store)

    def close(self) -> None:
        """Interrupt the running builds. Each keeps its changes and can be resumed."""
        with self._lock:
            processes = [self._standby_process] if self._standby_process else []
            self._standby_process = None
            for build_id, managed_build in list(self._managed_builds.items()):
                if managed_build.process:
                    processes.append(managed_build.process)
                else:
                    self._release_build(build_id)
        for process in processes:
            process.interrupt()
        for process in processes:
            process.wait()
        self._advance_builds()

    def _has_active_builds(self) -> bool:
        """Return False if every managed build waits for the user to accept a dependency."""
        with self._lock:
            phases = {build.id: build.phase for build in self.build_store.list_builds()}
            return any(phases.get(build_id) != "waiting" for build_id in self._managed_builds)

    def _submit_build(self, request: BuildRequest, settings: Settings) -> str:
        open_builds = self.build_store.get_open_builds()
        if request.key and (open_build := open_builds.get(request.key)):
            if self._try_reuse_build(open_build, request, settings):
                return open_build.id
            worktree = ReviewWorktree(self.build_store, open_build)
            if open_build.hand_edited_paths or worktree.list_edited_paths():
                raise SpecrailError(
                    f"{open_build.id} has your edits. Request changes to it, or discard it first."
                )
            reason = "A new build replaced it."
            actions.discard_build(self.context, self.build_store, open_build.id, reason)
        build_id = self.build_store.create_id(request.requirement or request.task.title)
        build_lock = self.build_store.acquire_lock(build_id)
        try:
            build = build_requests.create_build(self.context, request, build_id)
            build.waits_for = [key for key in request.dependencies if key in open_builds]
            build.waits_for += _list_story_predecessors(build, open_builds)
            self._enqueue_build(build, build_lock, settings)
        except BaseException:
            build_lock.release()
            raise
        if unbuilt_keys := [key for key in request.dependencies if key not in open_builds]:
            warning = f"It depends on {', '.join(unbuilt_keys)}, which is not VERIFIED."
            self.build_store.log(build_id, "problem", warning)
        return build_id

    def _try_reuse_build(self, build: Build, request: BuildRequest, settings: Settings) -> bool:
        """Return whether the open `build` satisfies `request`, and resume it if necessary."""
        has_same_source = self.build_store.read_task(build).source == request.task.source
        if build.phase in ACTIVE_PHASES or (has_same_source and build.state == "PASS"):
            return True
        if not has_same_source or build.phase == "review":
            return False
        if (
            build.phase == "stopped"
            or self.is_managing(build.id)
            or not self.build_store.is_locked(build.id)
        ):
            self.resume(build.id, flags=settings.flags)
        return True

    def _take_waiting_lock(self, build_id: str) -> BuildLock | None:
        """Stop managing the build and return its lock, if it only waits for a dependency."""
        with self._lock:
            managed_build = self._managed_builds.get(build_id)
            is_waiting = managed_build and self.build_store.read(build_id).phase == "waiting"
            return self._managed_builds.pop(build_id).lock if is_waiting else None

    def _load_resume_settings(self, build_id: str, flags: Mapping[str, str] = {}) -> Settings:
        """Return the user's current settings, with `flags` or else the build's previous flags."""
        launch_path = self.build_store.get_state_directory(build_id) / LAUNCH_FILE
        previous_settings = files.read_object(launch_path).get("settings", {})
        return load_settings().with_flags(flags or previous_settings.get("flags", {}))

    def _enqueue_build(self, build: Build, build_lock: BuildLock, settings: Settings) -> None:
        state_directory = self.build_store.get_state_directory(build.id)
        clear_requests(state_directory)
        launch = LaunchOptions(
            settings=settings,
            is_attended=self._is_attended,
            allows_failing_tests=self._allows_failing_tests,
        )
        files.write_text(state_directory / LAUNCH_FILE, launch.model_dump_json())
        _set_dependencies(
            build, _list_unaccepted_dependencies(build, self.build_store.list_builds())
        )
        build.state = "READY"
        with self._lock:
            self.build_store.save(build)
            self._managed_builds[build.id] = _ManagedBuild(build_lock, settings.parallel)
            if not self._scheduler:
                self._scheduler = Thread(target=self._run_scheduler, daemon=True, name="supervisor")
                self._scheduler.start()
        self._watcher.wake()

    def _run_scheduler(self) -> None:
        for _ in self._watcher:
            with self._lock:
                self._advance_builds()
                if not self._managed_builds:
                    self._scheduler = None
                    return

    def _advance_builds(self) -> None:
        with self._lock:
            # Read under the lock: an earlier poll would miss a build that was queued since.
            builds = self.build_store.list_builds()
            builds_by_id = {build.id: build for build in builds}
            for build_id, managed_build in list(self._managed_builds.items()):
                try:
                    if not self._advance_build(builds_by_id.get(build_id), managed_build, builds):
                        self._release_build(build_id)
                except (SpecrailError, OSError) as error:
                    self._release_build(build_id, f"It could not be started: {error}")

    def _advance_build(
        self, build: Build | None, managed_build: _ManagedBuild, builds: list[Build]
    ) -> bool:
        """Start `build` if it can run. Return False once it no longer needs this supervisor."""
        if managed_build.process:
            return managed_build.process.is_running
        if (
            not build
            or build.phase not in PENDING_PHASES
            or is_cancelled(self.build_store.get_state_directory(build.id))
        ):
            return False
        if (waits_for := _list_unaccepted_dependencies(build, builds)) != build.waits_for:
            build = build.model_copy()
            _set_dependencies(build, waits_for)
            self.build_store.save(build)
        if build.phase == "queued" and self._has_free_slot(managed_build, builds):
            # Count again under the file lock, because another supervisor may be starting a build.
            with lock_file(self.context.store.get_path("builds", "slots")):
                if self._has_free_slot(managed_build, self.build_store.list_builds()):
                    self._start_build(build, managed_build)
        return True

    def _has_free_slot(self, managed_build: _ManagedBuild, builds: list[Build]) -> bool:
        own_process_count = sum(bool(other.process) for other in self._managed_builds.values())
        running_count = sum(
            self.is_managing(build.id) or self.build_store.is_locked(build.id)
            for build in builds
            if build.phase in RUNNING_PHASES
        )
        max_own_processes = self._max_concurrency or managed_build.max_parallel
        return running_count < managed_build.max_parallel and own_process_count < max_own_processes

    def _start_build(self, build: Build, managed_build: _ManagedBuild) -> None:
        self.build_store.save(
            build.model_copy(update={"phase": "building", "activity": "Starting"})
        )
        self.prestart_process()
        process, self._standby_process = self._standby_process, None
        assert process
        process.assign(build.id, managed_build.lock)
        managed_build.process = process

    def _release_build(self, build_id: str, error_message: str = "") -> None:
        managed_build = self._managed_builds[build_id]
        try:
            if managed_build.process:
                error_message = managed_build.process.read_exit_error()
            recovery.recover_build(self.build_store, self.build_store.read(build_id), error_message)
        except SpecrailError, OSError:
            logging.exception("Could not recover build %s.", build_id)
        finally:
            managed_build.lock.release()
            del self._managed_builds[build_id]


class BuildProcess:
    """The child process of one build. It can start before it is assigned a build.

    It stops when its socket closes, which also happens if the supervisor is killed.
    """

    def __init__(self, store: Store, on_exit: Callable[[], object]) -> None:
        self._store = store
        self._output_file = tempfile.TemporaryFile()  # noqa: SIM115 - see `read_exit_error`.
        self._socket, child_socket = socket.socketpair()
        with child_socket:
            # With -P, a module in the project directory cannot shadow one of Specrail's.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "specrail.builds.process"],
                cwd=store.project,
                stdin=child_socket.fileno(),
                stdout=self._output_file,
                stderr=self._output_file,
                start_new_session=True,
            )

        def wait_for_exit() -> None:
            self._process.wait()
            on_exit()

        Thread(target=wait_for_exit, daemon=True).start()

    @property
    def is_running(self) -> bool:
        return self._process.returncode is None

    def assign(self, build_id: str, build_lock: BuildLock) -> None:
        """Send the build and its lock, which is then held while either process is alive."""
        assignment = json.dumps([str(self._store.project), str(self._store.directory), build_id])
        socket.send_fds(self._socket, [assignment.encode()], [build_lock.descriptor])

    def interrupt(self) -> None:
        self._socket.close()

    def wait(self) -> None:
        try:
            self._process.wait(_EXIT_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def read_exit_error(self) -> str:
        """Return why the process failed, or "". Call this once, after it has exited."""
        self.interrupt()
        with self._output_file as output_file:
            output_file.seek(0)
            last_line = output_file.read().decode(errors="replace").strip().rpartition("\n")[2]
        exit_code = self._process.returncode
        cause = f"signal {-exit_code}" if exit_code < 0 else last_line
        return f"Its process failed ({cause})." if exit_code else ""


def _list_story_predecessors(build: Build, open_builds: Mapping[str, Build]) -> list[str]:
    """Return the other open builds of the stories of `build`, oldest first.

    Built from one base, they would write the same code. A build that itself waits for `build`,
    which replaces an earlier one, is omitted.
    """
    successor_keys = {build.key}
    while keys := {
        key
        for key, other in open_builds.items()
        if key not in successor_keys and not successor_keys.isdisjoint(other.waits_for)
    }:
        successor_keys |= keys
    return [
        key
        for key, other in reversed([*open_builds.items()])
        if set(other.stories) & set(build.stories)
        and key not in {*successor_keys, *build.waits_for}
    ]


def _list_unaccepted_dependencies(build: Build, builds: list[Build]) -> list[str]:
    # A commit on a new branch is not in the files from which `build` would start.
    is_applied_by_key = {
        other.key: other.phase == "accepted" and not other.branch for other in reversed(builds)
    }
    return [key for key in build.waits_for if not is_applied_by_key.get(key)]


def _set_dependencies(build: Build, requirement_keys: list[str]) -> None:
    """Make `build` wait for `requirement_keys`, or queue it if there are none."""
    build.waits_for = requirement_keys
    if requirement_keys:
        build.phase = "waiting"
        build.set_reason(f"It waits until {', '.join(requirement_keys)} is accepted.")
    else:
        build.phase = "queued"
        build.set_reason("")


def _require_git(context: CallerContext) -> None:
    project = context.store.project
    message = "A build starts from a git snapshot, so the project must be a git repository"
    try:
        repository = find_repository(project)
    except SpecrailError as error:
        raise SpecrailError(f"{message}: {error}") from None
    if repository != project and not run_git(project, "ls-files", "-co", "--exclude-standard"):
        raise SpecrailError(f"{message}: the one at {repository} ignores it. Run `git init`.")
