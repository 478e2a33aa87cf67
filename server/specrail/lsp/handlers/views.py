"""The requests behind an editor's views of the runs and of the report."""

import asyncio
from dataclasses import asdict
from typing import Any

from specrail.lifecycle.overview import Overview
from specrail.lsp.commands.runs import continue_run
from specrail.lsp.run_monitor import create_advisor, start_run_monitor
from specrail.lsp.server import Server
from specrail.lsp.session import RequestContext, Session
from specrail.lsp.user_interface import serialize_actions
from specrail.sdlc.formatting import format_editor_message
from specrail.store.runs import Store
lazy from specrail.sdlc.dashboard import render_dashboard

type Json = dict[str, Any]


def register(server: Server) -> None:
    start_run_monitor(server, continue_run)

    @server.feature("specrail/runs")
    async def get_runs(params: Json) -> list[Json]:
        sessions = server.get_sessions(params.get("uri"))
        overviews = await asyncio.gather(*(session.reload_runs() for session in sessions))
        pairs = zip(sessions, overviews, strict=True)
        return [s.to_project_info() | _serialize_runs(s, overview, server) for s, overview in pairs]

    @server.feature("specrail/report")
    async def get_report(params: Json) -> Json | None:
        if not (sessions := server.get_sessions(params.get("uri"))):
            return None
        html = await sessions[0].run_query(_render_report)
        return sessions[0].to_project_info() | {"html": html}


def _render_report(context: RequestContext) -> str:
    return render_dashboard(context.project, Store.from_project(context.project.root))


def _serialize_runs(session: Session, overview: Overview, server: Server) -> Json:
    serialized, uri = asdict(overview), session.to_uri("")
    for run, entry in zip(overview.runs, serialized["runs"], strict=True):
        advisor = create_advisor(session, run)
        text, actions = advisor.suggest_run_step()
        entry["next"] = format_editor_message(text, server.format_command)
        entry["actions"] = serialize_actions(actions, uri)
        for task, task_entry in zip(run.tasks, entry["tasks"], strict=True):
            task_entry["next"], actions = advisor.suggest_task_step(task)
            task_entry["actions"] = serialize_actions(actions, uri)
    approvals = (approval for run in serialized["runs"] for approval in run["waiting"])
    for entry in (*serialized["runs"], *serialized["damaged"], *approvals):
        entry["uri"] = entry["path"] and session.to_uri(entry["path"])
    return serialized
