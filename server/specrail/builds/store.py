"""Stores builds, their logs and their locks.

The record and the log are in `.rstack/builds/`. Every file that makes Specrail execute, kill or
restore something is in the user's state directory, where a repository cannot write.
"""

import os
import re
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from specrail.builds.model import SUPERVISED_PHASES, TERMINAL_PHASES, Build, Phase
from specrail.git.commands import find_repository
from specrail.git.retention import release_commits, retain_commits
from specrail.store import approvals, clock, files, tasks
from specrail.store.errors import CorruptFileError, StateError
from specrail.store.files import JsonObject
from specrail.store.lock import LockBusyError
from specrail.store.models import parse_model
from specrail.store.redaction import redact
from specrail.store.runs import Run, RunStatus, Store
from specrail.store.tasks import Task
from specrail.store.user_files import get_state_directory
from specrail_analyzers.formatting import escape_control_characters
lazy from specrail.builds.comment_anchors import relocate_comments

if sys.platform != "win32":
    import fcntl

type LogKind = Literal["step", "tool", "problem", "reply", "person"]

_RECORD_FILE = "build.json"
_LOG_FILE = "log.jsonl"
_LOCK_FILE = "hold"
# A process that only tests whether a build is locked also takes the lock briefly.
_LOCK_TIMEOUT_SECONDS = 1
_STOP_TIMEOUT_SECONDS = 60
_LOCK_RETRY_SECONDS = 0.02
_MAX_LOGGED_CHARACTERS = 8000
_LOG_PREFIXES = {"step": "", "tool": "  ", "reply": "  | ", "problem": "  ! ", "person": "  > "}


class BuildLock:
    """An exclusive `flock` on a build. The kernel releases it when its last holder exits."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def release(self) -> None:
        os.close(self.descriptor)


class BuildStore:
    """The builds of one project. Only the holder of a build's lock may modify that build."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._cache: dict[str, tuple[tuple[int, int], Build]] = {}

    def get_run(self, build: Build) -> Run:
        return Run(self.store, build.run_id)

    def read_task(self, build: Build) -> Task:
        return tasks.find_task(tasks.read_tasks(self.get_run(build)), build.task_id)

    def get_path(self, build_id: str, name: str) -> Path:
        return self.store.get_path("builds", build_id, name)

    def get_state_directory(self, build_id: str) -> Path:
        name = self.get_path(build_id, _RECORD_FILE).parent.name
        return (get_state_directory() / "builds" / name).resolve()

    def get_excluded_directory(self, build_id: str) -> Path:
        """Return where the edits that the build's result cannot contain are saved."""
        return self.get_state_directory(build_id) / "excluded"

    def create_id(self, name: str) -> str:
        """Return a new build ID derived from `name`, and reserve it by creating its directory."""
        slug = re.sub(r"[^a-z0-9]+", "-", name.lower())[:32].strip("-") or "build"
        while True:
            build_id = f"{slug}-{os.urandom(2).hex()}"
            with suppress(FileExistsError):
                self.get_state_directory(build_id).mkdir(0o700, parents=True)
                return build_id

    def read(self, build_id: str) -> Build:
        path = self.get_path(build_id, _RECORD_FILE)
        build = parse_model(Build, files.read_object(path), path)
        if build.id != build_id:
            raise CorruptFileError(path, "its id differs from the name of its directory")
        return build

    def list_builds(self) -> list[Build]:
        """Return the builds, newest first. They are cached objects and must not be modified.

        A corrupt record is skipped here. `find` reports it.
        """
        directory, cache = self.store.get_path("builds"), {}
        for name in os.listdir(directory) if directory.is_dir() else ():
            with suppress(OSError, StateError):
                status = os.stat(f"{directory}/{name}/{_RECORD_FILE}")
                signature, entry = (status.st_ino, status.st_mtime_ns), self._cache.get(name)
                if entry is None or entry[0] != signature:
                    entry = (signature, self.read(name))
                cache[name] = entry
        self._cache = cache
        builds = [build for _, build in cache.values()]
        return sorted(builds, key=lambda build: build.created_at, reverse=True)

    def get_open_builds(self) -> dict[str, Build]:
        """Return the build of each `key` that has one outside `TERMINAL_PHASES`."""
        return {
            build.key: build
            for build in self.list_builds()
            if build.key and build.phase not in TERMINAL_PHASES
        }

    def find(self, name: str | None, command: str) -> Build:
        """Return the build whose ID or `key` is `name`.

        Without `name`, return the only build to which `command` applies.
        """
        if name:
            return self.read(self._resolve_name(name, command))
        builds = [build for build in self.list_builds() if build.can_run(command)]
        if command == "resume":  # An unfinished build takes precedence over a failed one.
            builds = [build for build in builds if build.phase != "review"] or builds
        build_ids = [build.id for build in builds]
        if not build_ids:
            raise StateError(f"No build is ready for `{command}`.")
        if len(build_ids) > 1:
            raise StateError(f"Name one of the builds: {', '.join(build_ids)}.")
        return self.read(build_ids[0])

    def has_build(self, name: str) -> bool:
        """Return whether `name` is the ID or the `key` of a build."""
        return any(
            name.lower() in (build.id, (build.key or "").lower()) for build in self.list_builds()
        )

    def save(self, build: Build) -> None:
        """Write `build`. Its stored comments always refer to its stored commits."""
        if build.comments or build.sent_comments:
            relocate_comments(self.get_run(build), build)
        files.write_json(self.get_path(build.id, _RECORD_FILE), build.model_dump())

    def close(self, build: Build, phase: Phase, **event_fields: object) -> None:
        """Save `build` in the terminal `phase`, and log `event_fields` to its run's events."""
        run = self.get_run(build)
        build.phase, build.closed_at = phase, clock.get_timestamp()
        self.save(build)
        self.log(build.id, "person", phase.capitalize())
        # The build is closed even if its run is corrupt or deleted.
        with suppress(StateError):
            run.set_status(RunStatus.DONE)
            run.log_event(
                f"build_{phase}", task_id=build.task_id, state=build.state, **event_fields
            )
            approvals.withdraw_all_requests(run)

    def try_lock(self, build_id: str) -> BuildLock | None:
        """Return the build's lock, or None if it is already held."""
        if sys.platform == "win32":
            raise StateError("Builds need Linux or macOS. On Windows, use WSL.")
        directory = self.get_state_directory(build_id)
        directory.mkdir(0o700, parents=True, exist_ok=True)
        descriptor = os.open(directory / _LOCK_FILE, os.O_CREAT | os.O_RDWR, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        return BuildLock(descriptor)

    def is_locked(self, build_id: str) -> bool:
        if build_lock := self.try_lock(build_id):
            build_lock.release()
        return build_lock is None

    def acquire_lock(self, build_id: str, *, is_stopping: bool = False) -> BuildLock:
        """Return the build's lock, or raise `LockBusyError`.

        This waits for a process that has finished or `is_stopping`, but not for one that is active.
        """
        start_time = time.monotonic()
        while not (build_lock := self.try_lock(build_id)):
            is_active = not is_stopping and self.read(build_id).phase in SUPERVISED_PHASES
            timeout_seconds = _LOCK_TIMEOUT_SECONDS if is_active else _STOP_TIMEOUT_SECONDS
            if time.monotonic() - start_time > timeout_seconds:
                raise LockBusyError(f"{build_id} is in use: it is running, or being accepted.")
            time.sleep(_LOCK_RETRY_SECONDS)
        return build_lock

    @contextmanager
    def lock_build(self, build_id: str, *, is_stopping: bool = False) -> Iterator[Build]:
        """Hold the build's lock, and yield the record as read under that lock."""
        build_lock = self.acquire_lock(build_id, is_stopping=is_stopping)
        try:
            yield self.read(build_id)
        finally:
            build_lock.release()

    def log(self, build_id: str, kind: LogKind, text: str) -> None:
        entry = {
            "at": clock.get_timestamp(),
            "kind": kind,
            "text": redact(text[:_MAX_LOGGED_CHARACTERS]),
        }
        files.append_unlocked(self.get_path(build_id, _LOG_FILE), entry)

    def read_log(self, build_id: str, offset: int = 0) -> tuple[list[JsonObject], int]:
        """Return the complete log entries from the byte `offset` on, and the next offset."""
        return files.read_lines_from(self.get_path(build_id, _LOG_FILE), offset)

    def format_log_lines(self, build_id: str, offset: int = 0) -> tuple[list[str], int]:
        """Return `read_log` as display lines. Each line's prefix identifies its source."""
        entries, offset = self.read_log(build_id, offset)
        lines = [
            _LOG_PREFIXES.get(str(entry.get("kind")), "") + line
            for entry in entries
            for line in escape_control_characters(str(entry.get("text"))).split("\n")
        ]
        return lines, offset

    def get_log_size(self, build_id: str) -> int:
        path = self.get_path(build_id, _LOG_FILE)
        return path.stat().st_size if path.is_file() else 0

    def retain_commits(self, build: Build) -> None:
        """Keep `git gc` from deleting the snapshot and the result."""
        if build.base:
            retain_commits(find_repository(self.store.project), build.id, build.base, build.result)

    def release_commits(self, build: Build) -> None:
        release_commits(find_repository(self.store.project), build.id)

    def remove(self, build: Build) -> None:
        self.release_commits(build)
        shutil.rmtree(self.get_path(build.id, _RECORD_FILE).parent)
        remove_directory(self.get_state_directory(build.id))

    def _resolve_name(self, name: str, command: str) -> str:
        """Return the ID for `name`, preferring an open build to which `command` applies."""
        if re.fullmatch(r"[a-z0-9-]+", name) and self.get_path(name, _RECORD_FILE).exists():
            return name
        builds = [
            build for build in self.list_builds() if (build.key or "").lower() == name.lower()
        ]
        if not builds:
            raise StateError(f"There is no build {name}. `specrail review` lists the builds.")
        builds = [build for build in builds if build.can_run(command)] or builds
        return next((build for build in builds if build.phase not in TERMINAL_PHASES), builds[0]).id


def remove_directory(directory: Path) -> None:
    """Remove `directory`, including read-only subdirectories such as Go's module cache."""
    shutil.rmtree(directory, ignore_errors=True)
    for parent, names, _ in os.walk(directory):
        for name in names:
            if not os.path.islink(path := os.path.join(parent, name)):
                os.chmod(path, 0o700)
    shutil.rmtree(directory, ignore_errors=True)
