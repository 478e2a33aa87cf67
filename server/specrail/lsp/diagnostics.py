"""Converts diagnostics to LSP, and derives those about runs: decisions, approvals, corrupt
files.
"""

from collections.abc import Container, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from lsprotocol import types
from lsprotocol.converters import get_converter

from specrail.lifecycle.overview import DecisionView, Overview, RunView
from specrail.lsp.converters import LspConverter
from specrail_analyzers.diagnostics import Diagnostic, Location, Span
from specrail_analyzers.formatting import escape_control_characters, replace_control_characters
from specrail_analyzers.project import Project

# An LSP diagnostic as plain JSON. A spec can have thousands, which each keystroke publishes.
type DiagnosticJson = dict[str, Any]

_get_protocol_converter = cache(get_converter)
_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "hint": types.DiagnosticSeverity.Hint,
}
_TAGS = {
    "retired-requirement": [types.DiagnosticTag.Deprecated],
    "unused-exception": [types.DiagnosticTag.Unnecessary],
}

_MAX_STATE_HINT_COUNT = 5


class FileDiagnostics(NamedTuple):
    uri: str
    diagnostics: list[DiagnosticJson]
    # The version of the document, if it is open.
    version: int | None = None


class RunDiagnostic(NamedTuple):
    location: Location
    severity: types.DiagnosticSeverity
    code: str
    message: str
    subject: str


def summarize_state_hints(diagnostics: Sequence[Diagnostic]) -> Sequence[Diagnostic]:
    """Replace the `requirement-state` hints of one file with a single hint, if it has many."""
    hints = [d for d in diagnostics if d.code == "requirement-state" and d.severity == "hint"]
    if len(hints) <= _MAX_STATE_HINT_COUNT:
        return diagnostics
    message = (
        f"{len(hints):,} requirements in this file are not VERIFIED, and this is the first. "
        "Hover over an ID for its state and its next step."
    )
    others = [d for d in diagnostics if d.code != "requirement-state" or d.severity != "hint"]
    return [hints[0]._replace(message=message), *others]


def serialize_diagnostic(diagnostic: Diagnostic, converter: LspConverter) -> DiagnosticJson:
    capabilities = converter.capabilities
    severity = _SEVERITIES[diagnostic.severity or "error"]
    message = replace_control_characters(diagnostic.message)
    fields = _serialize_fields(diagnostic, diagnostic.path, diagnostic.span, converter)
    fields |= {"message": message, "severity": severity}
    if diagnostic.code in _TAGS and capabilities.supports_diagnostic_tags:
        fields["tags"] = _TAGS[diagnostic.code]
    if diagnostic.related and capabilities.supports_related_information:
        fields["relatedInformation"] = [
            {
                "location": converter.to_location_json(Location(related.path, related.span)),
                "message": replace_control_characters(related.message),
            }
            for related in diagnostic.related
        ]
    return fields


def serialize_run_diagnostic(diagnostic: RunDiagnostic, converter: LspConverter) -> DiagnosticJson:
    message = escape_control_characters(diagnostic.message)
    fields = _serialize_fields(diagnostic, *diagnostic.location, converter)
    return fields | {"message": message, "severity": diagnostic.severity}


def to_lsp_diagnostic(diagnostic: Diagnostic, converter: LspConverter) -> types.Diagnostic:
    fields = serialize_diagnostic(diagnostic, converter)
    return _get_protocol_converter().structure(fields, types.Diagnostic)


def iter_run_diagnostics(
    project: Project, overview: Overview, open_paths: Container[str]
) -> Iterator[RunDiagnostic]:
    """Yield the diagnostics about runs. Runs other than the current one need an open file."""
    severities = types.DiagnosticSeverity
    for corrupt_file in overview.damaged:
        message = f"This file cannot be used: {corrupt_file.problem}. What it governs is stopped."
        location = _locate_line(project, corrupt_file.path)
        yield RunDiagnostic(location, severities.Error, "damaged-state", message, corrupt_file.path)
    for _, decision, location in iter_pending_decisions(project, overview, open_paths):
        message = f"{decision.id} is pending: {decision.question}"
        yield RunDiagnostic(
            location, severities.Information, "pending-decision", message, decision.id
        )
    for run in overview.runs:
        for approval in run.waiting:
            if approval.path and (run.current or approval.path in open_paths):
                severity = severities.Warning if approval.stale else severities.Information
                code = "stale-approval" if approval.stale else "pending-approval"
                message = f"{approval.artifact} waits for your approval. {approval.why}"
                location = _locate_line(project, approval.path)
                yield RunDiagnostic(location, severity, code, message, approval.artifact)


def iter_pending_decisions(
    project: Project, overview: Overview, open_paths: Container[str]
) -> Iterator[tuple[RunView, DecisionView, Location]]:
    """Yield each pending decision, located at its requirement or else at the task that it
    blocks.
    """
    for run in overview.runs:
        path = f"{run.path}/{'plan.md' if run.tasks else 'decisions.json'}"
        for decision in run.decisions:
            if decision.status != "pending":
                continue
            catalog = project.requirements
            if decision.requirement and (requirement := catalog.get(decision.requirement)):
                yield run, decision, requirement.location
            elif run.current or path in open_paths:
                search_text = decision.before if run.tasks else decision.id
                yield run, decision, _locate_line(project, path, search_text)


def _serialize_fields(
    diagnostic: Diagnostic | RunDiagnostic, path: str, span: Span, converter: LspConverter
) -> DiagnosticJson:
    range_ = converter.to_range_json(path, span)
    fields: DiagnosticJson = {"range": range_, "code": diagnostic.code, "source": "specrail"}
    if converter.capabilities.supports_diagnostic_data:
        fields["data"] = {"subject": diagnostic.subject}
    return fields


def _locate_line(project: Project, path: str, search_text: str = "") -> Location:
    """Return the first line of `path` that contains `search_text`, or else its first line."""
    lines = project.files.read_lines(path)
    index = next((index for index, line in enumerate(lines) if search_text in line), 0)
    return Location(path, Span(index + 1, 1, len(lines[index]) + 1))
