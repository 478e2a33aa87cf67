"""Reads the settings of sphinx-needs and sphinx-codelinks without executing `conf.py`."""

import ast
import posixpath
import tomllib
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import decode

_DEFAULT_TYPES = [
    {"directive": name, "prefix": f"{name[0].upper()}_"}
    for name in ("req", "spec", "impl", "test", "need")
]
_USES_NEEDS = compile_lazily(rb"sphinx_needs|sphinxcontrib\.needs|\bneeds_(?:types|from_toml)\b")
# The extensions and hooks that can create needs which are not in a document's text.
_GENERATES_NEEDS = compile_lazily(
    rb"autodoc|autoapi|breathe|codelinks|test_reports|source-read|add_need|add_external_need"
)


class NeedType(NamedTuple):
    title: str
    prefix: str


class OneLineStyle(NamedTuple):
    """The syntax of a need that sphinx-codelinks reads from a comment."""

    start: bytes = b"@"
    end: bytes = b"\n"
    separator: bytes = b","
    field_names: tuple[str, ...] = ("title", "id", "type", "links")
    required_count: int = 2
    link_names: tuple[str, ...] = ("links",)


class CodeProject(NamedTuple):
    """A project of sphinx-codelinks."""

    # Relative to the directory of `conf.py`.
    directory: str
    comment_type: str
    include: tuple[str, ...]
    exclude: tuple[str, ...]
    style: OneLineStyle


class NeedsConfig(NamedTuple):
    """The settings of one Sphinx project."""

    types: Mapping[str, NeedType]
    # False if there can be types or link options that the config does not declare as literals.
    has_all_types: bool
    link_options: frozenset[str]
    has_all_link_options: bool
    id_length: int
    is_id_required: bool
    is_id_from_title: bool
    is_title_from_content: bool
    exclude_patterns: tuple[str, ...]
    # The string settings of each source of external needs.
    external_sources: tuple[Mapping[str, str], ...]
    # The path that each key of `needimport` stands for.
    import_paths: Mapping[str, str]
    generates_needs: bool
    code_projects: Mapping[str, CodeProject]
    reference_markers: tuple[str, ...]


def read_configs(config_files: Mapping[str, bytes]) -> dict[str, NeedsConfig]:
    """Return the config of each directory that is the root of a sphinx-needs project."""
    configs = {}
    for directory in sorted({posixpath.dirname(path) for path in config_files}):
        source = config_files.get(posixpath.join(directory, "conf.py"), b"")
        variables = _read_assignments(source)
        needs_table, codelinks_table = (
            _read_toml(config_files, directory, variables.get(variable)).get(table)
            for variable, table in (
                ("needs_from_toml", "needs"),
                ("src_trace_config_from_toml", "codelinks"),
            )
        )
        if not (needs_table or _USES_NEEDS.search(source)):
            continue
        settings = as_dict(needs_table) | {
            name.removeprefix("needs_"): value for name, value in variables.items()
        }
        projects = as_dict(codelinks_table).get("projects") or variables.get("src_trace_projects")
        is_complete = (
            "extensions" in variables
            and "*" not in variables
            and ("needs_from_toml" not in variables or bool(needs_table))
        ) or not source
        toml_directory = posixpath.dirname(str(variables.get("src_trace_config_from_toml", "")))
        configs[directory] = make_config(
            settings, projects, is_complete, bool(_GENERATES_NEEDS.search(source)), toml_directory
        )
    return configs


def make_config(
    settings: Mapping[str, Any],
    projects: object,
    is_complete: bool,
    generates_needs: bool,
    projects_directory: str = "",
) -> NeedsConfig:
    """Build a config from `settings`, in which the value of a computed setting is None.

    The paths in `projects`, those of sphinx-codelinks, are relative to `projects_directory`.
    """
    declared_links = [
        *as_dict(settings.get("links")),
        *(link.get("option") for link in _iter_dicts(settings.get("extra_links"))),
    ]
    external_sources = settings.get("external_needs", [])
    analyses = [as_dict(as_dict(p).get("analyse")) for p in as_dict(projects).values()]
    id_length = settings.get("id_length")
    return NeedsConfig(
        types={
            str(entry.get("directive")).lower(): NeedType(
                str(entry.get("title", "")), str(entry.get("prefix", ""))
            )
            for entry in _iter_dicts(settings.get("types") or _DEFAULT_TYPES)
        },
        has_all_types=bool(settings.get("types")),
        link_options=frozenset({"links", "parent_needs", *map(str, declared_links)}),
        has_all_link_options=is_complete
        and all(settings.get(name, ()) is not None for name in ("links", "extra_links")),
        id_length=id_length if isinstance(id_length, int) else 5,
        is_id_required=bool(settings.get("id_required")),
        is_id_from_title=bool(settings.get("id_from_title")),
        is_title_from_content=bool(settings.get("title_from_content")),
        exclude_patterns=tuple(_iter_strings(settings.get("exclude_patterns"))),
        external_sources=({},)
        if external_sources is None
        else tuple(map(_filter_strings, _iter_dicts(external_sources))),
        import_paths=_filter_strings(as_dict(settings.get("import_keys"))),
        generates_needs=generates_needs or bool(analyses) or not is_complete,
        code_projects={
            name: _make_project(as_dict(project), projects_directory)
            for name, project in as_dict(projects).items()
        },
        reference_markers=tuple(
            marker
            for analysis in analyses
            for marker in _iter_strings(as_dict(analysis.get("need_id_refs")).get("markers"))
        ),
    )


def _make_project(table: Mapping[str, Any], base_directory: str) -> CodeProject:
    discovery = as_dict(table.get("source_discover"))
    return CodeProject(
        posixpath.join(base_directory, str(discovery.get("src_dir", ""))),
        str(discovery.get("comment_type", "cpp")),
        tuple(_iter_strings(discovery.get("include"))),
        tuple(_iter_strings(discovery.get("exclude"))),
        _make_style(as_dict(as_dict(table.get("analyse")).get("oneline_comment_style"))),
    )


def _make_style(table: Mapping[str, Any]) -> OneLineStyle:
    style = OneLineStyle(
        str(table.get("start_sequence") or "@").encode(errors="replace"),
        str(table.get("end_sequence") or "\n").encode(errors="replace"),
        str(table.get("field_split_char") or ",").encode(errors="replace"),
    )
    if not (fields := list(_iter_dicts(table.get("needs_fields")))):
        return style
    return style._replace(
        field_names=tuple(str(field.get("name")) for field in fields),
        required_count=sum("default" not in field for field in fields),
        link_names=tuple(
            str(field.get("name"))
            for field in fields
            if field.get("type") == "list[str]" and field.get("name") not in ("tags", "constraints")
        ),
    )


def _read_assignments(source: bytes) -> dict[str, Any]:
    """Return the value of each variable, or None if it is computed. A star import sets `*`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(decode(source))
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return {}
    variables: dict[str, Any] = {}
    # `ast.walk` visits the top-level statements first, so any nested one overrides their values.
    for node in ast.walk(module):
        match node:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=ast.expr() as value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
            ):
                variables[name] = _evaluate_literal(value) if node.col_offset == 0 else None
            case (
                ast.AugAssign(target=ast.Name(id=name))
                | ast.Attribute(value=ast.Name(id=name), attr="append" | "extend" | "update")
            ):
                variables[name] = None
            case ast.alias(name=name, asname=alias):
                variables[alias or name] = None
    return variables


def _evaluate_literal(node: ast.expr) -> object:
    """Evaluate a literal or a `dict(...)` call. Computed values of a dict are omitted."""
    match node:
        case ast.Constant(value=value):
            return value
        case ast.List(elts=elements) | ast.Tuple(elts=elements):
            values = [_evaluate_literal(element) for element in elements]
            return None if None in values else values
        case ast.Dict(keys=key_nodes, values=value_nodes):
            keys = [key and _evaluate_literal(key) for key in key_nodes]
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords):
            keys = [keyword.arg for keyword in keywords]
            value_nodes = [keyword.value for keyword in keywords]
        case _:
            return None
    if not all(isinstance(key, str) for key in keys):
        return None
    entries = zip(keys, map(_evaluate_literal, value_nodes), strict=True)
    return {key: value for key, value in entries if value is not None}


def _read_toml(config_files: Mapping[str, bytes], directory: str, name: object) -> dict[str, Any]:
    path = posixpath.join(directory, name if isinstance(name, str) else "ubproject.toml")
    try:
        return tomllib.loads(decode(config_files.get(posixpath.normpath(path), b"")))
    except tomllib.TOMLDecodeError, RecursionError:
        return {}


def as_dict(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _filter_strings(table: Mapping[str, Any]) -> dict[str, str]:
    return {key: value for key, value in table.items() if isinstance(value, str)}


def _iter_dicts(value: object) -> Iterator[dict[str, Any]]:
    if isinstance(value, list):
        yield from (entry for entry in value if isinstance(entry, dict))


def _iter_strings(value: object) -> Iterator[str]:
    if isinstance(value, list):
        yield from (entry for entry in value if isinstance(entry, str) and entry)
