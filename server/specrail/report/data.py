"""Collects the content of `snapshot.json`: the trace's JSON, extended with further fields."""

import os
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from specrail.report.fields import Json
from specrail.report.filters import MAX_EPOCH_SECONDS
from specrail.report.remote_links import find_remote_urls
from specrail.report.task_gaps import iter_task_gaps
from specrail.report.work_items import WorkItem
from specrail_analyzers import __version__
from specrail_analyzers.api import (
    CodeReference,
    Trace,
    export_trace,
    list_evidence_entries,
    summarize_evidence,
)
from specrail_analyzers.diagnostics import Diagnostic
from specrail_analyzers.project import Project

# Diagnostics with these codes mean that some imports were not checked.
_INCOMPLETE_CHECK_CODES = (
    "invalid-config",
    "unchecked-rule",
    "unreadable-file",
    "unresolved-import",
    "unscanned-file",
)


def collect_report_data(
    project: Project,
    *,
    junit: Sequence[str] = (),
    issues: list[WorkItem] | None = None,
    pull_requests: list[WorkItem] | None = None,
) -> Json:
    """Return the report's data. `junit` holds the paths of JUnit XML files with test results."""
    trace = project.get_trace(junit=junit)
    snapshot = export_trace(trace) | _get_provenance(project, trace)
    progress_by_path = {status.spec.path: status.tasks for status in trace.specs}
    for record, status in zip(snapshot["requirements"], trace.requirements, strict=True):
        definition = status.requirement.definition
        gaps = iter_task_gaps(status, progress_by_path[status.requirement.spec.path])
        record |= {
            "previous_ids": list(definition.get_ids()[1:]),
            "text": definition.text,
            "verification": definition.verification.strip(),
            "evidence_summary": summarize_evidence(status),
            "evidence_entries": [entry._asdict() for entry in list_evidence_entries(status)],
            "next_step": project.describe_next_step(status),
            "task_gaps": [gap.name for gap in gaps],
        }
    snapshot["commits"] = {
        commit.sha: {
            "subject": commit.subject,
            "authored_at": _format_iso_timestamp(commit.author_time),
        }
        for status in trace.requirements
        for item, _ in status.get_evidence()
        if (commit := item.commit)
    }
    _add_overview(snapshot, project, trace)
    snapshot["imports"] = _describe_imports(project)
    for name, items in (("issues", issues), ("pull_requests", pull_requests)):
        snapshot[name] = (
            None if items is None else [_serialize_work_item(item, project) for item in items]
        )
    return snapshot


def _get_provenance(project: Project, trace: Trace) -> Json:
    root, head = project.root, trace.head
    origin = find_remote_urls(root, head) if head else None
    return {
        "project": origin.name if origin else os.path.basename(root),
        "specrail_version": __version__,
        "captured_at": _format_iso_timestamp(datetime.now(UTC).timestamp()),
        "origin": origin and origin._asdict(),
        "uncommitted": project.find_uncommitted(head, _iter_traced_paths(trace)) if head else [],
        # A notice can quote an error from git or the OS, which contains absolute paths.
        "notices": [
            text.replace(root, ".") for text in (*_iter_config_notices(project), *trace.notices)
        ],
    }


def _iter_config_notices(project: Project) -> Iterator[str]:
    for diagnostic in project.config_diagnostics:
        message = diagnostic.message_with_location
        yield f"The states may be wrong until the config is fixed. {message}"


def _iter_traced_paths(trace: Trace) -> Iterator[str]:
    for status in trace.requirements:
        yield status.requirement.spec.path
        yield from (test.path for test in status.tests)
        yield from (task.path for task in status.tasks)


def _add_overview(snapshot: Json, project: Project, trace: Trace) -> None:
    """Add components, code references, relations and diagrams to `snapshot`.

    Two specs can share an ID, so these records identify a spec by its path.
    """
    overview = project.get_spec_overview()
    for record, (spec, *_) in zip(snapshot["specs"], trace.specs, strict=True):
        record["component"] = overview.components.get(spec)
        references = overview.code_references.get(spec, ())
        record["code_references"] = list(map(_serialize_code_reference, references))
    snapshot["relations"] = [
        {
            "spec": spec.path,
            "kind": kind,
            "target": target.path,
            "sources": [{"path": path, "line": line} for path, line in sources],
        }
        for spec, kind, target, sources in overview.relations
    ]
    snapshot["diagrams"] = [
        diagram._asdict() | {"spec": diagram.spec and diagram.spec.path}
        for diagram in overview.diagrams
    ]


def _serialize_code_reference(reference: CodeReference) -> Json:
    path, exists, (document, span) = reference
    return {"path": path, "exists": exists, "source": {"path": document, "line": span.line}}


def _describe_imports(project: Project) -> Json | None:
    """Return the boundary rules, their violations and the import graphs, or None without rules."""
    rules = project.get_rules()
    if not rules:
        return None
    baselined = project.get_baselined_diagnostics()
    diagnostics = project.get_diagnostics()
    violations = [diagnostic for diagnostic in diagnostics if diagnostic.rule]
    return {
        "rules": [
            {
                "name": rule.name,
                "summary": rule.summary,
                "requirement": rule.requirement,
                "path": rule.location.path,
                "line": rule.location.span.line,
            }
            for rule in rules
        ],
        "violations": [
            *(_serialize_violation(violation, is_baselined=False) for violation in violations),
            *(_serialize_violation(violation, is_baselined=True) for violation in baselined),
        ],
        "problems": [
            diagnostic.message_with_location
            for diagnostic in diagnostics
            if diagnostic.code in _INCOMPLETE_CHECK_CODES
        ],
        "graphs": [graph.as_record() for graph in project.iter_summary_graphs()],
    }


def _serialize_violation(diagnostic: Diagnostic, *, is_baselined: bool) -> Json:
    return {
        "path": diagnostic.path,
        "line": diagnostic.span.line,
        "rule": diagnostic.rule,
        "subject": diagnostic.subject,
        "baselined": is_baselined,
    }


def _serialize_work_item(item: WorkItem, project: Project) -> Json:
    mentions = project.resolve_citations((item.title, *(item.body or "").splitlines()))
    resolved = (
        requirement
        for _, resolution in mentions
        if resolution.status == "found"
        for requirement in resolution.requirements
        if requirement.is_deliverable
    )
    return {
        "number": item.number,
        "title": item.title,
        "url": item.safe_url,
        "draft": item.draft,
        "author": item.author and item.author.login,
        "labels": [label.name for label in item.labels or ()],
        "requirements": list(dict.fromkeys(requirement.key for requirement in resolved)),
    }


def _format_iso_timestamp(epoch_seconds: float) -> str:
    # Git accepts dates beyond the range of `datetime`.
    timestamp = datetime.fromtimestamp(min(epoch_seconds, MAX_EPOCH_SECONDS), UTC)
    return timestamp.strftime("%Y-%m-%dT%H:%M:%SZ")
