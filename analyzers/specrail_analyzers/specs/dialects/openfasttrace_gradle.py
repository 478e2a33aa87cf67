"""Reads the settings for OpenFastTrace's short tags from a Gradle script, without running it."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import decode
from specrail_analyzers.workspace.discovery import compile_globs, get_file_name, get_parent_path

_COMMENT_LINE = compile_lazily(r"^[ \t]*+//.*", re.MULTILINE)
_TAG_BLOCK = compile_lazily(r"\btag\s*+\{((?:[^{}]|\{[^{}]*+\})*+)\}")
_SETTING = compile_lazily(r"""(\w++)\s*+=\s*+["']([^"'$\n]*+)["']""")
_DIRECTORY = compile_lazily(r"""fileTree\b[^"']{0,40}+["']([^"'$\n]*+)["']""")
_FILTER = compile_lazily(r"""\b(include|exclude)[\s(:\[]*+((?:["'][^"'\n]*+["'][\s,]*+)++)""")
_STRING = compile_lazily(r"""["']([^"']*+)["']""")


class ShortTagConfig(NamedTuple):
    """One `tag` block, which completes a short tag such as `[[sum:2]]` in the matching files."""

    matches: Callable[[str], bool]
    tag_type: str
    # The text before the tag's name in the covered ID, such as `dsn~cart.`.
    id_prefix: str


def iter_short_tag_configs(config_files: Mapping[str, bytes]) -> Iterator[ShortTagConfig]:
    for path, source in config_files.items():
        directory = get_parent_path(path)
        for block in _TAG_BLOCK.findall(_COMMENT_LINE.sub("", decode(source))):
            settings = dict(_SETTING.findall(block))
            covered_type = settings.get("coveredItemArtifactType")
            name_prefix = settings.get("coveredItemNamePrefix")
            if not name_prefix and (name := _find_project_name(directory, config_files)):
                name_prefix = f"{name}."
            tag_type, tree = settings.get("tagArtifactType"), _DIRECTORY.search(block)
            if covered_type and name_prefix and tag_type and tree:
                matches = _compile_filters(posixpath.join(directory, tree[1]), block)
                yield ShortTagConfig(matches, tag_type, f"{covered_type}~{name_prefix}")


def _find_project_name(directory: str, config_files: Mapping[str, bytes]) -> str:
    """Return the name of the Gradle project in `directory`, or "" if no file determines it."""
    for name in ("settings.gradle", "settings.gradle.kts"):
        source = decode(config_files.get(posixpath.join(directory, name), b""))
        if match := re.search(r"""rootProject\.name\s*+=\s*+["']([^"']++)""", source):
            return match[1]
    return get_file_name(directory)


def _compile_filters(directory: str, block: str) -> Callable[[str], bool]:
    """Return a predicate for the paths in `directory` that pass the Ant globs in `block`."""
    prefix = f"{posixpath.normpath(directory)}/".removeprefix("./")
    globs: dict[str, list[str]] = {"include": [], "exclude": []}
    for kind, strings in _FILTER.findall(block):
        globs[kind] += (f"/{glob}" for glob in _STRING.findall(strings))
    is_included = compile_globs(globs["include"] or ["*"])
    is_excluded = compile_globs(globs["exclude"])

    def matches(path: str) -> bool:
        relative_path = path.removeprefix(prefix)
        return (
            path.startswith(prefix)
            and is_included(relative_path)
            and not is_excluded(relative_path)
        )

    return matches
