"""The result of `specrail check`, and its output formats: text, JSON, SARIF and GitHub."""

import os
from collections.abc import Callable, Iterator
from functools import cache
from itertools import groupby
from operator import attrgetter, countOf
from typing import NamedTuple
lazy import json
lazy from pathlib import Path
lazy from urllib.parse import quote

from specrail.cli.terminal import Colorizer, Style, get_colorizer, get_display_width, to_single_line
from specrail_analyzers import __version__
from specrail_analyzers.diagnostics import CODES, Diagnostic, Severity, Span
from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.formatting import pluralize
from specrail_analyzers.project import AnalysisScope
from specrail_analyzers.project_tree import ProjectSelection
from specrail_analyzers.text import decode
lazy from specrail.git.commands import find_repository
lazy from specrail_analyzers.api import DEFAULT_SPEC_LOCATIONS

_SEVERITIES: tuple[Severity, ...] = ("error", "warning", "hint")
_MAX_EXCERPT_LENGTH = 100
_MAX_LISTED_CONFIG_COUNT = 20
_SARIF_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_GITHUB_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_GITHUB_PROPERTY_ESCAPES = _GITHUB_MESSAGE_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})

_SPEC_SETUP_HINT = """
No requirements: looked for Markdown in {locations}.
To begin, put this line in specs/cart.md, and cite CART-001 in a comment:
    - **CART-001**: The cart sums its lines."""
_BOUNDARY_SETUP_HINT = """
No boundary rules: looked in specrail.toml, pyproject.toml, and for import-linter or tach.
To begin, run `specrail init`, or put this in specrail.toml, with your own packages:
    [[boundaries.rules]]
    name = "The domain does not import the web layer"
    type = "forbidden"
    source_modules = ["shop.domain"]
    forbidden_modules = ["shop.web"]"""


class CheckResult(NamedTuple):
    """The diagnostics of one check, with the projects and the analysis (`only`) that it covered."""

    selection: ProjectSelection
    diagnostics: list[Diagnostic]
    only: AnalysisScope | None

    @property
    def reported_diagnostics(self) -> list[Diagnostic]:
        """The errors and warnings. Hints are for editors, so a check prints only their count."""
        return [diagnostic for diagnostic in self.diagnostics if diagnostic.is_error_or_warning]

    def count_diagnostics(self, severity: Severity) -> int:
        return countOf(map(attrgetter("severity"), self.diagnostics), severity)

    def format_summary(self) -> str:
        """Return what was checked and found, or setup hints if there was nothing to check."""
        return "\n".join([*self._describe_configs(), self._format_totals()])

    def _describe_configs(self) -> Iterator[str]:
        """Yield the configs that were read, if one is in a subdirectory, and those skipped."""
        config_paths = self.selection.list_configs()
        if any("/" in path for path in config_paths):
            yield f"Read {_format_paths(config_paths)}."
        if skipped_paths := self.selection.list_skipped_configs():
            yield f"Skipped as fixtures or vendored code: {_format_paths(skipped_paths)}."

    def _format_totals(self) -> str:
        scopes = self._describe_scopes()
        counts = [
            pluralize(self.count_diagnostics(name), name)
            for name in _SEVERITIES
            if self.count_diagnostics(name)
        ]
        if not scopes and not counts:
            return self._format_setup_hints()
        if not self.reported_diagnostics:
            counts.insert(0, "no problems")
        selection = self.selection
        paths = (
            selection.list_module_paths() if self.only == "boundaries" else selection.list_paths()
        )
        against = f" against {' and '.join(scopes)}" if scopes else ""
        return f"Checked {pluralize(len(paths), 'file')}{against}: {', '.join(counts)}."

    def _describe_scopes(self) -> list[str]:
        scopes = []
        if self.only != "boundaries":
            catalogs = self.selection.list_catalogs()
            if requirement_count := sum(1 for catalog in catalogs for _ in catalog):
                specs = pluralize(sum(len(catalog.get_specs()) for catalog in catalogs), "spec")
                scopes.append(f"{pluralize(requirement_count, 'requirement')} in {specs}")
        if self.only != "specs" and self.selection.rule_count:
            scopes.append(pluralize(self.selection.rule_count, "boundary rule"))
        return scopes

    def _format_setup_hints(self) -> str:
        lines = [f"Nothing to check in {self.selection.root}."]
        if self.only != "boundaries":
            lines.append(_SPEC_SETUP_HINT.format(locations=DEFAULT_SPEC_LOCATIONS))
        if self.only != "specs":
            lines.append(_BOUNDARY_SETUP_HINT)
        return "\n".join(lines)


def _format_paths(paths: list[str]) -> str:
    text = to_single_line(", ".join(paths[:_MAX_LISTED_CONFIG_COUNT]))
    omitted_count = len(paths) - _MAX_LISTED_CONFIG_COUNT
    return f"{text} and {omitted_count} more (see `specrail doctor`)" if omitted_count > 0 else text


def _render_text(result: CheckResult) -> str:
    blocks, colorize = [], get_colorizer()
    for path, group in groupby(result.reported_diagnostics, lambda diagnostic: diagnostic.path):
        diagnostics = list(group)
        line_count = max(diagnostic.span.line for diagnostic in diagnostics)
        lines = result.selection.read(path).split(b"\n", line_count)
        for diagnostic in diagnostics:
            source_line = decode(b"".join(lines[diagnostic.span.line - 1 : diagnostic.span.line]))
            blocks.append(_format_diagnostic(diagnostic, source_line.rstrip(), colorize))
    return "\n\n".join([*blocks, result.format_summary()])


def _format_diagnostic(diagnostic: Diagnostic, source_line: str, colorize: Colorizer) -> str:
    """Return the message, the source line with carets under the span, and related locations."""
    line, column, _ = diagnostic.span
    color: Style = "red" if diagnostic.severity == "error" else "yellow"
    location = ""
    if diagnostic.path:
        location = colorize(f"{to_single_line(diagnostic.path)}:{line}:{column}: ", "bold")
    label = colorize(f"{diagnostic.severity}[{diagnostic.code}]", color)
    output_lines = [f"{location}{label} {to_single_line(diagnostic.message)}"]
    margin = " " * len(str(line))
    if source_line:
        before, marked, after = _split_excerpt(to_single_line(source_line), diagnostic.span)
        padding = " " * get_display_width(before)
        carets = colorize("^" * max(1, get_display_width(marked)), color)
        output_lines.append(f"  {colorize(f'{line} |', 'dim')} {before}{marked}{after}")
        output_lines.append(f"  {colorize(f'{margin} |', 'dim')} {padding}{carets}")
    for path, span, message, _ in diagnostic.related:
        related_line = to_single_line(f"  {margin} = {path}:{span.line}: {message}")
        output_lines.append(colorize(related_line, "dim"))
    return "\n".join(output_lines)


def _split_excerpt(line: str, span: Span) -> tuple[str, str, str]:
    """Return the text before, in and after `span`, truncated if `line` is long."""
    start, end = span.column - 1, span.end - 1
    before, marked, after = line[:start], line[start:end][: 2 * _MAX_EXCERPT_LENGTH], line[end:]
    if len(line) > _MAX_EXCERPT_LENGTH:
        context_length = max(20, (_MAX_EXCERPT_LENGTH - len(marked)) // 2)
        before = f"…{before[-context_length:]}" if len(before) > context_length else before
        after = f"{after[:context_length]}…" if len(after) > context_length else after
    return before, marked, after


def _render_json(result: CheckResult) -> str:
    content = {
        "version": 1,
        "diagnostics": [diagnostic.to_json() for diagnostic in result.reported_diagnostics],
        "hints": result.count_diagnostics("hint"),
        "summary": result.format_summary(),
    }
    return json.dumps(content, indent=2)


def _render_sarif(result: CheckResult) -> str:
    """Return a SARIF 2.1.0 log, for code scanning."""
    rules = [
        {"id": name, "shortDescription": {"text": code.summary}} for name, code in CODES.items()
    ]
    repository_root = _find_repository_root(result.selection.root)
    prefix = _get_path_prefix(result.selection.root, repository_root)
    # GitHub rejects the whole log if one result has no location.
    get_default_path = cache(lambda: _find_default_path(result.selection))
    results = [
        _make_sarif_result(diagnostic._replace(path=diagnostic.path or get_default_path()), prefix)
        for diagnostic in result.reported_diagnostics
    ]
    run = {
        "tool": {"driver": {"name": "Specrail", "version": __version__, "rules": rules}},
        "originalUriBaseIds": {"SRCROOT": {"uri": f"{Path(repository_root).as_uri()}/"}},
        "columnKind": "unicodeCodePoints",
        "results": results,
    }
    return json.dumps({"$schema": _SARIF_SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _find_repository_root(root: str) -> str:
    """GitHub ignores `uriBaseId`, and resolves each path from the top of the repository."""
    try:
        return str(find_repository(Path(root)))
    except SpecrailError:
        return root


def _find_default_path(selection: ProjectSelection) -> str:
    """Return the file that shows a diagnostic about a commit: a spec, or else any file."""
    spec_paths = (
        prefix + requirement.spec.path
        for prefix, project in selection.subprojects
        if project.is_in_scope("unknown-requirement")
        for requirement in project.requirements
    )
    return min(spec_paths, default="") or min(selection.list_paths(), default=".")


def _make_sarif_result(diagnostic: Diagnostic, prefix: str) -> dict[str, object]:
    return {
        "ruleId": diagnostic.code,
        "level": diagnostic.severity,
        "message": {"text": diagnostic.message},
        "locations": [_make_sarif_location(prefix + diagnostic.path, diagnostic.span)],
        "relatedLocations": [
            {"id": index, **_make_sarif_location(prefix + path, span), "message": {"text": message}}
            for index, (path, span, message, _) in enumerate(diagnostic.related)
        ],
    }


def _make_sarif_location(path: str, span: Span) -> dict[str, object]:
    return {
        "physicalLocation": {
            "artifactLocation": {"uri": quote(os.fsencode(path)), "uriBaseId": "SRCROOT"},
            "region": {"startLine": span.line, "startColumn": span.column, "endColumn": span.end},
        }
    }


def _render_github(result: CheckResult) -> str:
    """Return GitHub Actions workflow commands, which become annotations on a pull request."""
    root = result.selection.root
    # GitHub resolves the paths from its workspace.
    prefix = _get_path_prefix(root, os.path.realpath(os.getenv("GITHUB_WORKSPACE") or root))
    lines = []
    for diagnostic in result.reported_diagnostics:
        location = ""
        if diagnostic.path:
            line, column, end = diagnostic.span
            path = (prefix + diagnostic.path).translate(_GITHUB_PROPERTY_ESCAPES)
            location = f"file={path},line={line},col={column},endColumn={end},"
        message = diagnostic.message.translate(_GITHUB_MESSAGE_ESCAPES)
        lines.append(f"::{diagnostic.severity} {location}title={diagnostic.code}::{message}")
    return "\n".join(map(to_single_line, [*lines, *result.format_summary().split("\n")]))


def _get_path_prefix(root: str, base_directory: str) -> str:
    """Return the path from `base_directory` to `root` with a trailing slash, or ""."""
    parts = os.path.relpath(root, base_directory).split(os.sep)
    if all(part in (os.curdir, os.pardir) for part in parts):
        return ""
    return "/".join(parts) + "/"


RENDERERS: dict[str, Callable[[CheckResult], str]] = {
    "text": _render_text,
    "json": _render_json,
    "sarif": _render_sarif,
    "github": _render_github,
}
