"""Renders the report's data as one self-contained HTML page, and writes the report's files."""

import json
import operator
from base64 import b64encode
from collections.abc import Callable, Iterable
from hashlib import sha256
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from jinja2 import BytecodeCache, Environment, PackageLoader, StrictUndefined

from specrail.report import filters
from specrail.report.fields import Json
from specrail.report.filters import StateCounts
from specrail.report.graph_layout import compute_layout
from specrail.report.rich_text import parse_rich_text
from specrail.report.task_gaps import TASK_GAPS
from specrail.report.template_cache import open_template_cache
from specrail_analyzers.api import DEFAULT_SPEC_LOCATIONS, STATE_DESCRIPTIONS, DeliveryState
from specrail_analyzers.cache import DiskCache
from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.formatting import pluralize
from specrail_analyzers.project import Project
from specrail_analyzers.workspace.signatures import read_stat_signature

MERMAID_URL = "https://cdn.jsdelivr.net/npm/mermaid@13.0.0/dist/mermaid.min.js"
MERMAID_INTEGRITY = "sha384-TxQHtmX41zT7+Usuq2Lc2q3Scx8O5jnvSSzQp9Gc4i6ikEsihcZ8gi3eLehP3b5F"


class Section(NamedTuple):
    """A section of the page. Its template is `sections/NAME.html`, and its anchor `#NAME`."""

    name: str
    title: str
    is_visible: Callable[[Json], object]
    """Returns a true value if the report's data has content for this section."""


SECTIONS = (
    Section("runs", "Runs", lambda data: data.get("runs")),
    Section("overview", "Overview", lambda data: True),
    Section("specs", "Specs", lambda data: data["specs"]),
    Section("tasks", "Tasks", filters.has_tasks),
    Section(
        "components", "Components", lambda data: any(spec["component"] for spec in data["specs"])
    ),
    Section("requirements", "Requirements", lambda data: data["requirements"]),
    Section("relations", "Relations", lambda data: data["relations"]),
    Section("imports", "Imports", lambda data: data["imports"]),
    Section("diagrams", "Diagrams", lambda data: data["diagrams"]),
    Section(
        "work", "Open work", lambda data: (data["issues"], data["pull_requests"]) != (None, None)
    ),
)
_STYLES = ("theme.css", "layout.css", "parts.css", "records.css", "runs.css", "graph.css")
# The scripts are concatenated into one module, in this order.
_SCRIPTS = ("dom.js", "controls.js", "record.js", "records.js", "diagrams.js")
# The scripts read `evidence_entries`, which has the content of these fields.
_REDUNDANT_FIELDS = frozenset(
    (
        "evidence",
        "commits",
        "citations",
        "tasks",
        "branch_evidence",
        "branch_commits",
        "branch_citations",
    )
)
_FILTERS: dict[str, Callable[..., object]] = {
    "pluralize": pluralize,
    "format_cost": filters.format_cost,
    "format_duration": filters.format_duration,
    "flatten": lambda lists: list(chain.from_iterable(lists)),
    "compute_layout": compute_layout,
    "format_timestamp": filters.format_timestamp,
    "format_number": "{:,}".format,
    "get_subtitle": filters.get_subtitle,
    "count_states": StateCounts,
}


def write_report(snapshot: Json, output_directory: Path, project: Project, *, cache: bool) -> Path:
    """Write index.html and snapshot.json to `output_directory`, and return the page's path."""
    # This module has the settings with which Jinja compiles the templates.
    variant = read_stat_signature(__file__, follow_symlinks=True)
    with open_template_cache(DiskCache(project.root, enabled=cache), variant) as template_cache:
        page = render_page(snapshot, template_cache)
    contents = {
        "index.html": page,
        "snapshot.json": json.dumps(snapshot, check_circular=False) + "\n",
    }
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        _exclude_from_project(output_directory, list(contents), project)
        for name, text in contents.items():
            # Writing through a symlink would overwrite its target.
            (output_directory / name).unlink(missing_ok=True)
            (output_directory / name).write_bytes(text.encode(errors="replace"))
    except OSError as error:
        message = f"The report cannot be written to {output_directory}: {error.strerror}."
        raise SpecrailError(message) from error
    return output_directory / "index.html"


def render_page(snapshot: Json, template_cache: BytecodeCache | None = None) -> str:
    """Return the HTML for `snapshot`, the result of `collect_report_data`."""
    environment = Environment(
        loader=PackageLoader("specrail.report"),
        bytecode_cache=template_cache,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= _FILTERS
    environment.tests["contains"] = operator.contains
    environment.policies["json.dumps_kwargs"] = {
        "separators": (",", ":"),
        "ensure_ascii": False,
        "check_circular": False,
    }
    environment.globals |= {"snapshot": snapshot, "specs": _group_by_spec_path(snapshot)}
    script = _read_assets(_SCRIPTS)
    has_unknown = any(
        record["state"] == DeliveryState.UNKNOWN for record in snapshot["requirements"]
    )
    return environment.get_template("page.html").render(
        sections=[section for section in SECTIONS if section.is_visible(snapshot)],
        state_descriptions={
            state: STATE_DESCRIPTIONS[state]
            for state in DeliveryState
            if state != DeliveryState.UNKNOWN or has_unknown
        },
        task_gaps=TASK_GAPS if filters.has_tasks(snapshot) else (),
        default_spec_locations=DEFAULT_SPEC_LOCATIONS,
        data=_make_script_data(snapshot),
        style=_read_assets(_STYLES),
        script=script,
        policy=_make_content_security_policy(script),
    )


def _group_by_spec_path(snapshot: Json) -> dict[str, Json]:
    specs = {spec["path"]: spec | {"requirements": []} for spec in snapshot["specs"]}
    for record in snapshot["requirements"]:
        specs[record["path"]]["requirements"].append(record)
    return specs


def _make_script_data(snapshot: Json) -> Json:
    """Return the data for the page's scripts. Records omit empty fields, to reduce its size."""
    records = [
        {name: value for name, value in record.items() if value and name not in _REDUNDANT_FIELDS}
        | {name: parse_rich_text(record[name]) for name in ("text", "verification") if record[name]}
        for record in snapshot["requirements"]
    ]
    return {
        "records": records,
        "commits": snapshot["commits"],
        "origin": snapshot["origin"],
        "work": [*(snapshot["issues"] or ()), *(snapshot["pull_requests"] or ())],
        "mermaid": {"src": MERMAID_URL, "integrity": MERMAID_INTEGRITY},
    }


def _read_assets(names: Iterable[str]) -> str:
    directory = files("specrail.report") / "assets"
    return "\n".join((directory / name).read_text(encoding="utf-8") for name in names)


def _make_content_security_policy(script: str) -> str:
    """Return a policy that lets only `script` and Mermaid run, and blocks all other requests."""
    digest = b64encode(sha256(script.encode()).digest()).decode()
    return (
        f"default-src 'none'; script-src 'sha256-{digest}' {MERMAID_URL}; "
        "style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
    )


def _exclude_from_project(output_directory: Path, names: list[str], project: Project) -> None:
    """Keep the files `names` out of the analysis, where they would cite every requirement.

    An empty `output_directory` gets a .gitignore. Any other must already be excluded.
    """
    root, target = Path(project.root).resolve(), output_directory.resolve()
    if not target.is_relative_to(root):
        return
    paths = [(target / name).relative_to(root).as_posix() for name in names]
    if not (visible_paths := project.files.discovery.filter_included(paths)):
        return
    if any(output_directory.iterdir()):
        raise SpecrailError(
            f"{' and '.join(visible_paths)} would be read as part of the project. Choose a new "
            "or empty directory, or list the report's files in .gitignore or in the `exclude` "
            "setting."
        )
    (output_directory / ".gitignore").write_text("*\n", encoding="utf-8")
