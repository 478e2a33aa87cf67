"""The state of a running build: its record, its approval requests and the user's controls."""

import select
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Lock, RLock, Thread

from specrail.builds import control_files
from specrail.builds.model import Build, BuildApproval, Remedy, StopCode
from specrail.builds.recovery import STOP_MESSAGES
from specrail.builds.settings import LaunchOptions
from specrail.builds.store import BuildStore, LogKind
from specrail.store import approvals, files
from specrail.workers.worker import Worker

_POLL_SECONDS = 0.1


class BuildContext:
    """Shared by all threads of the process that runs one build."""

    def __init__(self, build_store: BuildStore, build_id: str) -> None:
        self.build_store = build_store
        self.build = build_store.read(build_id)
        self.run = build_store.get_run(self.build)
        self.state_directory = build_store.get_state_directory(build_id)
        launch = LaunchOptions.model_validate(
            files.read_object(self.state_directory / control_files.LAUNCH_FILE)
        )
        self.settings, self.is_attended = launch.settings, launch.is_attended
        self.allows_failing_tests = launch.allows_failing_tests
        self.stop_event = Event()
        self.stop_code: StopCode | None = None
        self.remedy: Remedy | None = None
        """The remedy for the failure of the latest worker session, if there is one."""
        self._worker: Worker | None = None
        self._accepts_steering = False
        self._steering_offset = 0
        self._update_lock = RLock()
        self._approval_lock = Lock()

    @property
    def stop_reason(self) -> str:
        """The message for the first `request_stop` call, or "" if there was none."""
        return STOP_MESSAGES[self.stop_code] if self.stop_code else ""

    @contextmanager
    def edit_build(self) -> Iterator[Build]:
        """Yield the build and then save it. No other thread saves a partial edit."""
        with self._update_lock:
            yield self.build
            self.build_store.save(self.build)

    def log(self, kind: LogKind, text: str) -> None:
        self.build_store.log(self.build.id, kind, text)

    def report_progress(self, activity: str) -> None:
        """Log `activity` as a step, and publish it as the build's current activity."""
        self.log("step", activity)
        with self.edit_build() as build:
            build.activity = activity

    def request_stop(self, stop_code: StopCode) -> None:
        self.stop_code = self.stop_code or stop_code
        self.stop_event.set()

    def set_active_worker(self, worker: Worker | None, accepts_steering: bool = False) -> None:
        """Set the session that receives cancellation and, with `accepts_steering`, notes."""
        self._worker, self._accepts_steering = worker, accepts_steering

    def start_control_monitor(self, supervisor_fd: int) -> None:
        """Start a thread that handles control files and the closing of `supervisor_fd`."""
        Thread(target=self._monitor_controls, args=(supervisor_fd,), daemon=True).start()

    def request_approval(self, approval: BuildApproval, withdrawn_event: Event) -> str | None:
        """Wait for the user's decision on the queued `approval`, and return the approver's name.

        Return None if it is rejected, if `withdrawn_event` is set or if the build is unattended.
        """
        if not self.is_attended:
            self.log(
                "problem",
                f"No user is available to approve: {approval.question}\n{approval.action}",
            )
            return None
        with self._approval_lock:
            with self.edit_build() as build:
                build.approvals = [approval]
            try:
                approver = self._wait_for_approver(approval.artifact, withdrawn_event)
            finally:
                with self.edit_build() as build:
                    build.approvals = []
        if not withdrawn_event.is_set():
            decision = f"{approver} approved" if approver else "Rejected"
            self.log("person", f"{decision}: {approval.action}")
        return approver

    def _wait_for_approver(self, artifact: str, withdrawn_event: Event) -> str | None:
        while approvals.find_pending_request(self.run, artifact):
            if withdrawn_event.wait(_POLL_SECONDS):
                return None
        history = approvals.read_history(self.run)
        if artifact not in approvals.get_approved_artifacts(self.run, history):
            return None
        return next(record.approver for record in reversed(history) if record.artifact == artifact)

    def _monitor_controls(self, supervisor_fd: int) -> None:
        while True:
            # The supervisor writes nothing more, so the socket becomes readable only at EOF.
            watched_fds = [] if self.stop_event.is_set() else [supervisor_fd]
            has_closed = select.select(watched_fds, [], [], _POLL_SECONDS)[0]
            if control_files.is_cancelled(self.state_directory):
                self.request_stop("cancelled")
            elif has_closed:
                self.request_stop("interrupted")
            # Steering precedes cancellation, so that a note sent just before a cancel is saved.
            if (worker := self._worker) and self._accepts_steering:
                self._forward_steering(worker)
            if worker and self.stop_event.is_set():
                worker.cancel()

    def _forward_steering(self, worker: Worker) -> None:
        entries, self._steering_offset = files.read_lines_from(
            self.state_directory / control_files.STEERING_FILE, self._steering_offset
        )
        for note in (str(entry["note"]) for entry in entries):
            with self.edit_build() as build:
                build.notes = [*build.notes, note]
            if not worker.steer(note):
                self.log("problem", "The note arrived after the builder had finished.")
