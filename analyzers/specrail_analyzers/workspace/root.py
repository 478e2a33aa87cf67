"""Finds the root directory of a project."""

import os
import re

from specrail_analyzers.patterns import compile_lazily

_MAX_SEARCH_BYTES = 8 * 1024 * 1024
_TOOL_TABLE = compile_lazily(
    rb"""^[ \t]*\[{1,2}[ \t]*tool[ \t]*\.[ \t]*"?specrail"?[ \t]*[.\]]""", re.MULTILINE
)
_VENDOR_DIRECTORY = (
    r"_?vendor(?:ed)?|third[_-]?party|node_modules|site-packages|test[_-]?data|[^/]*\{\{[^/]*"
)
_FIXTURE_DIRECTORY = r"_*(?:tests?|(?:test[_-])?fixtures?|snapshots)_*"


def find_root(start: str, *, default: str | None = None) -> str:
    """Return the nearest directory, from `start` upward, with Specrail config or `.git`.

    If there is none, return `default`, or `start` if `default` is None.
    """
    start = directory = os.path.realpath(start)
    while not _is_root(directory):
        directory, name = os.path.split(directory)
        if not name:
            return start if default is None else default
    return directory


def is_vendored(path: str) -> bool:
    """Return whether `path` is in a directory of third-party code, test data or a template."""
    return bool(re.search(f"(?i)(?:^|/)(?:{_VENDOR_DIRECTORY})/", path))


def is_fixture_or_vendored(path: str) -> bool:
    """Return whether `path` is in a directory whose config files define no nested project."""
    return is_vendored(path) or bool(re.search(f"(?i)(?:^|/)(?:{_FIXTURE_DIRECTORY})/", path))


def _is_root(directory: str) -> bool:
    return bool(find_config_name(directory)) or os.path.lexists(os.path.join(directory, ".git"))


def find_config_name(directory: str) -> str | None:
    """Return the name of the file in `directory` that has Specrail's config, or None."""
    if os.path.isfile(os.path.join(directory, "specrail.toml")):
        return "specrail.toml"
    if not os.path.isfile(pyproject := os.path.join(directory, "pyproject.toml")):
        return None
    try:
        with open(pyproject, "rb") as file:
            return "pyproject.toml" if has_specrail_table(file.read(_MAX_SEARCH_BYTES)) else None
    except OSError:
        return None


def has_specrail_table(pyproject: bytes) -> bool:
    # A search instead of a parse, so that an invalid pyproject.toml still counts.
    content = pyproject.removeprefix(b"\xef\xbb\xbf")
    return b"specrail" in content and bool(_TOOL_TABLE.search(content))
