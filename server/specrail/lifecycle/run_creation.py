"""Creates runs, and selects the current run."""

import os
import re
from contextlib import suppress
from typing import Literal

from specrail.lifecycle import memory
from specrail.lifecycle.context import CallerContext
from specrail.store import clock, files
from specrail.store.errors import CorruptFileError
from specrail.store.runs import MANIFEST_VERSION, Run, RunStatus
from specrail.store.settings import load_config
from specrail_analyzers import __version__

RunMode = Literal["interactive", "express"]


def start_run(context: CallerContext, goal: str, mode: RunMode, build_id: str | None = None) -> Run:
    """Create a run, and make it the current run unless it belongs to the build `build_id`."""
    run = _create_run(context, goal, mode, build_id)
    if not build_id:
        set_current_run(run)
    return run


def _create_run(
    context: CallerContext, goal: str, mode: RunMode, build_id: str | None = None
) -> Run:
    store, profile = context.store, load_config(context.store).profile
    store.create()
    memory.ensure_project_id(store)
    run = _create_run_directory(context, goal)
    now, user_name = clock.get_timestamp(), context.get_user_name()
    files.write_json(run.get_path("approvals.json"), [])
    files.write_text(run.get_path("context.md"), f"# Context\n\nGoal: {goal}\n")
    # The manifest is written last, because only a directory with a manifest counts as a run.
    manifest = {
        "schema_version": MANIFEST_VERSION,
        "run_id": run.id,
        "created_at": now,
        "updated_at": now,
        "goal": goal,
        "mode": mode,
        "status": RunStatus.STARTED,
        "project_root": str(store.project),
        "specrail_version": __version__,
        "started_by": {"name": user_name, "email": context.get_user_email()},
        "profile": profile,
    }
    if build_id:
        manifest["build_id"] = build_id
    files.write_json(run.get_path("manifest.json"), manifest)
    run.log_event("run_started", goal=goal, started_by=user_name, profile=profile)
    return run


def find_or_create_run(context: CallerContext, goal: str) -> Run:
    """Return the unfinished run with `goal`, else a new run. The current run does not change."""
    for run in reversed(context.store.list_runs()):
        with suppress(CorruptFileError):
            manifest = run.read_manifest()
            if manifest.goal == goal and manifest.is_open:
                return run
    return _create_run(context, goal, "interactive")


def set_current_run(run: Run) -> None:
    with files.edit_json(run.store.get_path("session.json"), files.read_object) as session:
        session.update(run_id=run.id, ts=clock.get_timestamp(), pid=os.getpid())


def _create_run_directory(context: CallerContext, goal: str) -> Run:
    slug = re.sub(r"[^a-z0-9]+", "-", goal.lower())[:64].strip("-") or "run"
    while True:
        run = Run(context.store, f"{clock.get_filename_timestamp()}-{slug}")
        try:
            run.get_path().mkdir(parents=True)
        except FileExistsError:
            continue  # The same goal was started in the same millisecond.
        return run
