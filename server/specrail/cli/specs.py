"""The commands that show the delivery state of requirements: `trace` and `report`."""

import argparse
import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
lazy from pathlib import Path

from specrail.cli.common import (
    add_format_option,
    add_no_cache_option,
    open_tree,
    require_valid_config,
)
from specrail.cli.terminal import Colorizer, Style, get_colorizer, to_single_line
from specrail_analyzers.api import (
    DEFAULT_SPEC_LOCATIONS,
    DeliveryState,
    EvidenceKind,
    RequirementStatus,
    Trace,
    export_trace,
    format_state,
    format_task_progress,
    iter_evidence_lines,
    merge_exports,
    merge_notices,
    relocate_status,
    summarize_evidence,
)
from specrail_analyzers.formatting import pluralize
lazy from specrail.report.data import collect_report_data
lazy from specrail.report.merging import merge_report_data
lazy from specrail.report.page import write_report
lazy from specrail.report.work_items import read_open_items
lazy from specrail_analyzers.project_tree import Subproject

_STATE_COLORS: dict[DeliveryState, Style] = {
    DeliveryState.VERIFIED: "green",
    DeliveryState.LANDED: "blue",
    DeliveryState.SPECIFIED: "yellow",
}
_STATE_WIDTH = len(DeliveryState.SPECIFIED)
_MAX_ID_WIDTH = 40
_EVIDENCE_INDENT = " " * (_STATE_WIDTH + 4)


def configure_trace(parser: argparse.ArgumentParser) -> None:
    parser.description = "Show the state of each requirement, and the evidence for it."
    parser.add_argument(
        "ids", nargs="*", metavar="ID", help="requirements or specs to show with their evidence"
    )
    add_format_option(parser)
    _add_junit_option(parser)
    add_no_cache_option(parser)
    parser.set_defaults(handler=_run_trace)


def configure_report(parser: argparse.ArgumentParser) -> None:
    parser.description = "Write the delivery report: one self-contained page, and its data as JSON."
    parser.add_argument(
        "--output", default="specrail-report", metavar="DIR", help="default: %(default)s"
    )
    parser.add_argument(
        "--issues", metavar="FILE", help="the output of `gh issue list --json number,title,url`"
    )
    parser.add_argument(
        "--pull-requests", metavar="FILE", help="the output of `gh pr list --json number,title,url`"
    )
    _add_junit_option(parser)
    add_no_cache_option(parser)
    parser.set_defaults(handler=_run_report)


def _add_junit_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--junit", action="append", default=[], metavar="FILE", help="test results, as JUnit XML"
    )


def _run_trace(args: argparse.Namespace) -> int:
    with open_tree(cache=not args.no_cache) as tree:
        selection = tree.select()
        require_valid_config(selection)
        requested = (
            selection.find_requirements(args.ids)
            if args.ids
            else [(subproject, None) for subproject in selection.subprojects]
        )
        traces = [(s, s.project.get_trace(selected, junit=args.junit)) for s, selected in requested]
        if args.format == "json":
            exports = merge_exports({s.prefix: export_trace(trace) for s, trace in traces})
            print(json.dumps(exports, check_circular=False))
            return 0
        lines = [
            line
            for subproject, trace in traces
            for line in _render_trace(subproject, trace, with_evidence=bool(args.ids))
        ]
    lines += map(to_single_line, merge_notices({s.prefix: trace.notices for s, trace in traces}))
    lines.append(_format_totals([status for _, trace in traces for status in trace.requirements]))
    print("\n".join(lines))
    return 0


def _render_trace(subproject: Subproject, trace: Trace, *, with_evidence: bool) -> Iterator[str]:
    prefix, project = subproject
    colorize = get_colorizer()
    statuses_by_spec: defaultdict[str, list[RequirementStatus]] = defaultdict(list)
    for status in trace.requirements:
        statuses_by_spec[status.requirement.spec.path].append(status)
    for spec_status in trace.specs:
        spec = spec_status.spec
        columns = [
            colorize(to_single_line(spec.id), "bold"),
            _colorize_state(colorize, spec_status.state, spec_status.weak_kind),
            to_single_line(prefix + spec.path),
            format_task_progress(spec_status.tasks),
        ]
        yield "  ".join(filter(None, columns))
        statuses = statuses_by_spec[spec.path]
        id_width = min(_MAX_ID_WIDTH, max(len(status.requirement.id) for status in statuses))
        for status in statuses:
            yield _format_requirement(colorize, status, id_width)
            if with_evidence:
                next_step = project.describe_next_step(status)
                for line in iter_evidence_lines(relocate_status(status, prefix), next_step):
                    yield _EVIDENCE_INDENT + to_single_line(line)
        yield ""
    for duplicate in trace.duplicates:
        path, span = duplicate.location
        yield to_single_line(
            f"{duplicate.key} is defined again at {prefix}{path}:{span.line}, which has no state "
            f"of its own: {duplicate.title}"
        )


def _format_totals(statuses: list[RequirementStatus]) -> str:
    if not statuses:
        return f"No requirements: looked for Markdown in {DEFAULT_SPEC_LOCATIONS}."
    counts = Counter((status.state, status.weak_kind) for status in statuses)
    totals = ", ".join(
        f"{counts[state, weak_kind]:,} {format_state(state, weak_kind)}"
        for state in reversed(DeliveryState)
        for weak_kind in (None, *EvidenceKind)
        if counts[state, weak_kind]
    )
    return f"{pluralize(len(statuses), 'requirement')}: {totals}."


def _format_requirement(colorize: Colorizer, status: RequirementStatus, id_width: int) -> str:
    remarks = summarize_evidence(status)
    if status.weak_kind:
        remarks.insert(0, f"{status.weak_kind} evidence")
    if status.branch_state != status.state:
        remarks.append(
            f"{format_state(status.branch_state, status.branch_weak_kind)} on this branch"
        )
    if status.is_exempt:
        remarks.append("optional")
    state = _colorize_state(colorize, status.state, width=_STATE_WIDTH)
    label = to_single_line(f"{status.requirement.id:{id_width}}  {status.requirement.title}")
    suffix = colorize(f"  ({', '.join(remarks)})", "dim") if remarks else ""
    return f"  {state}  {label}{suffix}"


def _colorize_state(
    colorize: Colorizer,
    state: DeliveryState,
    weak_kind: EvidenceKind | None = None,
    *,
    width: int = 0,
) -> str:
    return colorize(format_state(state, weak_kind).ljust(width), _STATE_COLORS.get(state, "dim"))


def _run_report(args: argparse.Namespace) -> int:
    issues = None if args.issues is None else read_open_items(args.issues)
    pull_requests = None if args.pull_requests is None else read_open_items(args.pull_requests)
    with open_tree(cache=not args.no_cache) as tree:
        selection = tree.select()
        require_valid_config(selection)
        report_data = merge_report_data(
            {
                prefix: collect_report_data(
                    project, junit=args.junit, issues=issues, pull_requests=pull_requests
                )
                for prefix, project in selection.subprojects
            }
        )
        output_path = os.path.relpath(os.path.realpath(args.output), tree.root)
        page_path = write_report(
            report_data,
            Path(args.output),
            tree.find_subproject(output_path).project,
            cache=not args.no_cache,
        )
    for notice in report_data["notices"]:
        print(notice)
    print(f"Wrote {page_path}, with {pluralize(len(report_data['requirements']), 'requirement')}.")
    return 0
