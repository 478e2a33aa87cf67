"""The state of "Build the rest": the tasks of a run that the user has asked a worker to build.

It is in the user's state directory, so that neither a repository nor an agent can start a worker.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from specrail.store import files
from specrail.store.records import to_optional_text, to_text_list
from specrail.store.runs import Run
from specrail.store.user_files import get_project_state_directory
lazy from specrail_analyzers.state import get_project_state_path


class BuildQueue(NamedTuple):
    task_ids: Sequence[str]
    """The tasks that were unfinished at the request. It does not cover tasks planned later."""
    started_task_id: str | None = None
    """The task whose build was started last. The queue is paused until that task passes."""
    build_id: str | None = None
    """The build of that task."""


def read_queue(run: Run) -> BuildQueue | None:
    if not (record := files.read_object_or_empty(_get_path(run))):
        return None
    return BuildQueue(
        to_text_list(record.get("task_ids")),
        to_optional_text(record.get("started_task_id")),
        to_optional_text(record.get("build_id")),
    )


def write_queue(run: Run, queue: BuildQueue) -> None:
    get_project_state_directory(run.store.project)
    files.write_json(_get_path(run), queue._asdict())


def delete_queue(run: Run) -> None:
    _get_path(run).unlink(missing_ok=True)


def _get_path(run: Run) -> Path:
    return Path(get_project_state_path(run.store.project), "queues", f"{run.get_path().name}.json")
