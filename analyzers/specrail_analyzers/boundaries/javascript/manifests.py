"""Reads and caches the JSON and YAML files that control module resolution."""

import json
import posixpath
import re
from typing import Any

lazy import yaml

from specrail_analyzers.boundaries.module_tree import AUXILIARY_DIRECTORIES
from specrail_analyzers.diagnostics import Diagnostic, Span
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import decode
from specrail_analyzers.workspace.vfs import VirtualFileSystem

type JsonObject = dict[str, Any]

_STRING = r'("(?:[^"\\\n]++|\\.)*+"?)'
_COMMENT = compile_lazily(rf"{_STRING}|//[^\n]*+|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = compile_lazily(rf"{_STRING}|,(?=\s*+[\]}}])")


class ManifestCache:
    def __init__(self, files: VirtualFileSystem, diagnostics: list[Diagnostic]) -> None:
        self.files = files
        self.diagnostics = diagnostics
        # The value is None for a path that was probed and does not exist.
        self.by_path: dict[str, JsonObject | None] = {}

    def get(self, path: str) -> JsonObject | None:
        if path not in self.by_path:
            exists = not path.startswith("../") and self.files.exists(path)
            self.by_path[path] = self._parse(path) if exists else None
        return self.by_path[path]

    def _parse(self, path: str) -> JsonObject | None:
        if not isinstance(source := self.files.try_read(path), bytes):
            if path in self.files.paths:
                self._report_error(path, 1, f"cannot be read. {source.reason}")
            return None
        try:
            return as_object(
                (_parse_yaml if path.endswith(".yaml") else parse_json)(decode(source))
            )
        except (ValueError, RecursionError) as error:
            line, error_message = getattr(error, "lineno", 1), getattr(error, "msg", error)
            self._report_error(path, line, f"has a syntax error: {error_message}.")
            return {}

    def _report_error(self, path: str, line: int, description: str) -> None:
        message = f"Imports cannot be resolved, because this file {description}"
        diagnostic = Diagnostic(path, Span(line, 1, 1), "unreadable-file", message, path)
        # Fixtures and templates are often invalid on purpose, so they get only a warning.
        is_auxiliary = not AUXILIARY_DIRECTORIES.isdisjoint(path.split("/"))
        self.diagnostics.append(
            diagnostic._replace(severity="warning") if is_auxiliary else diagnostic
        )


def parse_json(text: str) -> object:
    """Parse JSON with the comments and trailing commas that a tsconfig may have."""
    text = _COMMENT.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
    return json.loads(_TRAILING_COMMA.sub(r"\1", text).strip(" ") or "{}") if text.strip() else {}


def _parse_yaml(text: str) -> object:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from error


def as_object(value: object) -> JsonObject:
    return value if isinstance(value, dict) else {}


def as_string_list(value: object) -> list[str]:
    """Return the strings in `value`, which may be a list or a single item."""
    return [item for item in (value if isinstance(value, list) else [value]) if type(item) is str]


def join_path(directory: str, relative: str) -> str:
    """Return the normalized path relative to the project root. The root itself is ""."""
    is_joined = directory and not relative.startswith("/")
    path = posixpath.normpath(f"{directory}/{relative}" if is_joined else relative)
    return "" if path == "." else path


def get_package_name(specifier: str) -> str:
    segment_count = 2 if specifier.startswith("@") else 1
    return "/".join(specifier.split("/")[:segment_count])


def find_best_match(patterns: JsonObject, name: str) -> tuple[object, str] | None:
    """Return the value of the most specific key that matches `name`, and the text that `*`
    matched.
    """
    if name in patterns:
        return patterns[name], ""
    matches = []
    for key in patterns:
        prefix, star, suffix = key.partition("*")
        if star and name.startswith(prefix) and name[len(prefix) :].endswith(suffix):
            matches.append(
                (len(prefix), len(key), key, name[len(prefix) : len(name) - len(suffix)])
            )
    return (patterns[max(matches)[2]], max(matches)[3]) if matches else None
