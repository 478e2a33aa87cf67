"""The dashboard: the report page with the state of each run and build."""

from functools import partial

from specrail.builds.model import TERMINAL_PHASES, Build
from specrail.builds.store import BuildStore
from specrail.lifecycle.approvals import get_pending_approvals
from specrail.lifecycle.progress import RunProgress
from specrail.report.data import collect_report_data
from specrail.report.page import render_page
from specrail.report.runs import describe_run
from specrail.store import files
from specrail.store.errors import StateError
from specrail.store.files import JsonObject
from specrail.store.runs import Run, Store
from specrail_analyzers.project import Project

_REVIEW_STATES = {"PASS": "IN_REVIEW", "NEEDS_CONTEXT": "NEEDS_CONTEXT"}
_CLOSING_EVENTS = {f"build_{phase}": phase for phase in TERMINAL_PHASES}


def render_dashboard(project: Project, store: Store, first_run: Run | None = None) -> str:
    """Return the HTML report with every run: `first_run` or the current one, then the newest."""
    first_run = first_run or _find_current_run(store)
    runs = sorted(store.list_runs(), key=lambda run: (run == first_run, run.id), reverse=True)
    builds = {build.run_id: build for build in BuildStore(store).list_builds()}
    descriptions = [
        describe_run(run, partial(_describe_progress, builds.get(run.id))) for run in runs
    ]
    return render_page(collect_report_data(project) | {"runs": descriptions})


def _find_current_run(store: Store) -> Run | None:
    try:
        return store.find_current_run()
    except StateError:
        # The damaged run is still listed, with its error.
        return None


def _describe_progress(build: Build | None, run: Run) -> JsonObject:
    progress = RunProgress(run)
    if build:
        state, next_text = _get_build_state(build, BuildStore(run.store)), build.next_command or ""
    elif run.is_build_run():
        state, next_text = _read_expired_build_state(run), ""
    else:
        status, next_step = progress.get_state_and_next_step()
        state, next_text = status.value, str(next_step)
    waiting = [
        {"artifact": artifact, "why": str(pending)}
        for artifact, pending in get_pending_approvals(progress).items()
    ]
    return {"state": state, "next": next_text, "waiting": waiting}


def _get_build_state(build: Build, builds: BuildStore) -> str:
    match build.phase:
        case "building" | "validating" if not builds.is_locked(build.id):
            return "INTERRUPTED"
        case "building" | "validating":
            return "WAITING" if build.approvals else "IN_PROGRESS"
        case "stopped":
            return (
                "FAILED" if build.stop_code == "error" else (build.stop_code or "stopped").upper()
            )
        case "review":
            return _REVIEW_STATES.get(build.state, "FAILED")
        case _:
            return _format_phase(build.phase, build.state)


def _read_expired_build_state(run: Run) -> str:
    """Return the state of a build whose record was deleted, two weeks after it had ended."""
    events = files.read_lines(run.get_path("events.jsonl"), containing="build_")
    for event in reversed(list(events)):
        if phase := _CLOSING_EVENTS.get(str(event.get("type"))):
            return _format_phase(phase, event.get("state"))
    return "ENDED"


def _format_phase(phase: str, attempt_state: object) -> str:
    if phase != "accepted":
        return phase.upper()
    return "DONE" if attempt_state == "PASS" else "OVERRIDDEN"
