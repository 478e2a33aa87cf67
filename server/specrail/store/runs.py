"""The state directory and its runs. Every path returned here stays inside that directory."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from specrail.store import clock, files
from specrail.store.errors import CorruptFileError, StateError
from specrail.store.files import JsonObject
from specrail.store.records import (
    Field,
    JsonRecord,
    OpenEnum,
    make_record_decoder,
    to_optional_text,
    to_text,
)
from specrail_analyzers.workspace.root import find_root

STATE_DIRECTORY_NAME = ".rstack"
MANIFEST_VERSION = 2

_RUN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,200}")
_GITIGNORE = """\
# Runs belong to this checkout. Settings and roles are for the team to share.
/*
!/policy.json
!/rstack.config.json
!/agents/
!/skills/
!/plugins/
"""


class RunStatus(OpenEnum):
    STARTED = "STARTED"
    CLARIFYING = "CLARIFYING"
    PLANNED = "PLANNED"
    IN_PROGRESS = "IN_PROGRESS"
    BLOCKED = "BLOCKED"
    DONE = "DONE"
    CLOSED = "CLOSED"
    """The user ended the run before it was done."""


class Closure(JsonRecord):
    """Who closed a run, when and why."""

    closed_by = Field(to_text, "by")
    closed_at = Field(to_text, "at")
    reason = Field(to_text)

    def describe(self) -> str:
        ending = f": {self.reason}" if self.reason else "."
        return f"{self.closed_by} closed the run{ending}"


class Manifest(JsonRecord):
    """The content of a run's `manifest.json`."""

    goal = Field(to_text)
    status = Field(RunStatus)
    """The status that was last written. `RunProgress` derives the current one."""
    mode = Field(to_text)
    profile = Field(to_optional_text)
    build_id = Field(to_optional_text)
    created_at = Field(to_text)
    updated_at = Field(to_text)
    closure = Field(make_record_decoder(Closure), "closed")
    """It is separate from `status`, which RStack may overwrite."""

    @property
    def is_open(self) -> bool:
        """Whether this is a user's run that is neither done nor closed."""
        return not (self.status is RunStatus.DONE or self.closure or self.build_id)

    @property
    def is_express(self) -> bool:
        return self.mode == "express"


def is_safe_name(name: object) -> bool:
    """Return whether `name` is a single path component that cannot leave its directory."""
    return (
        isinstance(name, str)
        and name.isprintable()
        and 0 < len(name.encode()) < 256
        and name != "."
        and not any(part in name for part in ("/", "\\", ".."))
    )


class Store(NamedTuple):
    """The state directory of a project. Constructing one reads and creates nothing."""

    project: Path
    directory: Path

    @classmethod
    def find(cls, project: str | Path | None = None) -> Store:
        """Return the store of `project`, else of RSTACK_PROJECT_ROOT, else of the working
        directory.
        """
        root = Path(project or os.environ.get("RSTACK_PROJECT_ROOT") or _find_current_project())
        root = root.resolve()
        if not root.is_dir():
            raise StateError(f"The project {root} is not a directory.")
        return cls.from_project(root)

    @classmethod
    def from_project(cls, project: str | Path) -> Store:
        root = Path(project)
        directory = root / (os.environ.get("RSTACK_STATE_DIR") or STATE_DIRECTORY_NAME)
        return cls(root, directory.resolve())

    def get_path(self, *names: str) -> Path:
        """Join `names` to the state directory. Raises `StateError` for an unsafe name or a
        symlink.
        """
        path = self.directory
        for name in names:
            if not is_safe_name(name):
                raise StateError(f"{name!r} is not a plain name: it could lead out of {path}.")
            path /= name
            if path.is_symlink():
                raise CorruptFileError(path, "it is a symbolic link, which could lead anywhere")
        return path

    def get_setting_path(self, name: str) -> Path:
        """Return the path of a settings file. The project's copy overrides one in
        RSTACK_STATE_DIR.
        """
        project_path = self.project / STATE_DIRECTORY_NAME / name
        return project_path if os.path.lexists(project_path) else self.directory / name

    def format_path(self, path: Path) -> str:
        """Return `path` for display: relative to the project if it is inside it, else absolute."""
        is_in_project = path.is_relative_to(self.project)
        return (path.relative_to(self.project) if is_in_project else path).as_posix()

    def create(self) -> None:
        """Create the state directory with its `.gitignore`, unless it already has runs."""
        gitignore_path = self.directory / ".gitignore"
        if not os.path.lexists(gitignore_path) and not self.get_path("runs").exists():
            files.write_text(gitignore_path, _GITIGNORE)

    def list_runs(self) -> list[Run]:
        """Return every run, oldest first."""
        manifests = self.get_path("runs").glob("*/manifest.json")
        return [Run(self, name) for name in sorted(path.parent.name for path in manifests)]

    def find_selected_run(self, run_id: str | None = None) -> Run | None:
        """Return the run named by `run_id`, else by RSTACK_RUN_ID, else by `session.json`."""
        if run_id := run_id or os.environ.get("RSTACK_RUN_ID"):
            if run := self._find_run(run_id):
                return run
            raise StateError(f"There is no run {run_id!r} in {self.directory}.")
        return self._find_run(files.read_object(self.get_path("session.json")).get("run_id"))

    def find_current_run(self, run_id: str | None = None) -> Run | None:
        """Return the selected run, else the newest run that does not belong to a build."""
        return self.find_selected_run(run_id) or next(
            (run for run in reversed(self.list_runs()) if not run.is_build_run()), None
        )

    def _find_run(self, run_id: object) -> Run | None:
        if not isinstance(run_id, str) or not _RUN_ID.fullmatch(run_id):
            return None
        run = Run(self, run_id)
        return run if run.get_path("manifest.json").exists() else None


class Run(NamedTuple):
    """One execution of the lifecycle for a goal, stored in `runs/<id>/`."""

    store: Store
    id: str

    def get_path(self, *names: str) -> Path:
        return self.store.get_path("runs", self.id, *names)

    def get_task_path(self, task_id: str, name: str) -> Path:
        return self.get_path("tasks", task_id, name)

    def get_attempt_path(self, task_id: str, number: int, name: str) -> Path:
        """Return a path for an attempt's records, outside the task directory that its builder
        writes.
        """
        return self.get_path("attempts", task_id, str(number), name)

    def get_stage_path(self, stage: str, *names: str) -> Path:
        return self.get_path("artifacts", "stages", stage, *names)

    def read_manifest(self) -> Manifest:
        return _read_manifest(self.get_path("manifest.json"))

    def is_build_run(self) -> bool:
        """Return whether a build owns this run. Only its supervisor advances such a run."""
        try:
            return "build_id" in self.read_manifest()
        except CorruptFileError:
            return False

    def set_status(self, status: RunStatus) -> None:
        with files.edit_json(self.get_path("manifest.json"), _read_manifest) as manifest:
            if manifest.status != status:
                manifest.status = status
                manifest.updated_at = clock.get_timestamp()

    def close(self, closed_by: str, reason: str) -> None:
        with files.edit_json(self.get_path("manifest.json"), _read_manifest) as manifest:
            manifest.status, manifest.updated_at = RunStatus.CLOSED, clock.get_timestamp()
            manifest.closure = Closure(by=closed_by, at=manifest.updated_at, reason=reason)
        self.log_event("run_closed", by=closed_by, reason=reason)

    def log_event(self, event: str, /, **fields: object) -> None:
        files.append_line(
            self.get_path("events.jsonl"), {"ts": clock.get_timestamp(), "type": event, **fields}
        )

    def add_mapping(self, mapping: JsonObject) -> None:
        """Append `mapping` to the run's `traceability.json`."""
        path = self.get_path("traceability.json")
        with files.edit_json(path, files.read_object) as trace:
            trace.setdefault("run_id", self.id)
            if not isinstance(trace.setdefault("mappings", []), list):
                raise CorruptFileError(path, '"mappings" must be a list')
            trace["mappings"].append({**mapping, "ts": clock.get_timestamp()})


def _read_manifest(path: Path) -> Manifest:
    manifest = Manifest(files.read_object(path))
    if manifest.get("schema_version", 1) not in range(1, MANIFEST_VERSION + 1):
        raise CorruptFileError(path, "its schema_version needs a newer Specrail")
    if not all(isinstance(manifest.get(key), str) for key in ("goal", "status")):
        raise CorruptFileError(path, 'it needs a "goal" and a "status"')
    return manifest


def _find_current_project() -> Path:
    # RStack stores its runs in its working directory, which may be below the project root.
    working_directory = Path.cwd()
    root = Path(find_root(str(working_directory)))
    for directory in (working_directory, *working_directory.parents):
        if directory.is_relative_to(root) and (directory / STATE_DIRECTORY_NAME / "runs").is_dir():
            return directory
    return root
