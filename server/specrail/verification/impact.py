"""Answers `impact` for the projects of a tree: for the CLI, for MCP and for a build's worker."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from specrail_analyzers.api import (
    Impact,
    ImpactQuery,
    RecordFiles,
    SourceChange,
    list_source_changes,
)
from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.languages.file_types import is_code
from specrail_analyzers.project_tree import ProjectTree

_LOCATION = re.compile(r"(?P<path>.+):(?P<first>\d{1,7})(?:-(?P<last>\d{1,7}))?", re.DOTALL)
_MAX_LISTED_REQUIREMENT_COUNT = 10


class _Target(NamedTuple):
    argument: str
    # The file or directory with a trailing slash, or "" for the root.
    prefix: str
    lines: frozenset[int] | None


def find_impact(
    tree: ProjectTree, locations: Sequence[str], base: str | None, directory: str
) -> Impact:
    """Return the impact of `locations`, or of the changes to them since the ref `base`.

    A location is `PATH`, `PATH:LINE` or `PATH:FIRST-LAST`, relative to `directory`. Without
    `locations`, `base` defaults to HEAD.
    """
    targets = [_parse_location(location, tree.root, directory) for location in locations]
    selection = tree.select()
    query, files = ImpactQuery(selection.subprojects), tree.root_project.files
    paths = selection.list_paths()
    if base is not None or not targets:
        if any(target.lines for target in targets):
            raise SpecrailError("With a base, pass paths without line numbers.")
        changes = list_source_changes(files, paths, "HEAD" if base is None else base)
        paths.update(change.old_path for change in changes)
        selected_paths = {path for target in targets for path in _select_paths(target, paths)}
        for change in changes:
            if not targets or selected_paths.intersection(change[:2]):
                query.add_change(change)
        return query.get_impact()
    for target in targets:
        for path in _select_paths(target, paths):
            if f"{path}/" == target.prefix or is_code(path):
                query.add_lines(path, files.read(path), target.lines)
    return query.get_impact()


class EditImpactReporter:
    """Tells a worker which requirements its edits touch, each once, from the user's results."""

    def __init__(self, root: str, own_keys: Iterable[str]) -> None:
        self._root = root
        self._reported_keys = set(own_keys)

    def format_notice(self, changes: Iterable[SourceChange]) -> str:
        """Return a notice about the requirements that `changes` newly touch, or ""."""
        query = self._query
        for change in changes:
            if is_code(change.path):
                query.add_change(change)
        impacted = [
            entry
            for entry in query.get_impact().requirements
            if entry.requirement.key not in self._reported_keys
        ]
        if not impacted:
            return ""
        self._reported_keys.update(entry.requirement.key for entry in impacted)
        lines = ["Specrail: the tests of these other requirements execute lines that you changed."]
        lines += (
            f"{requirement.key}  {requirement.title}  ({tests[0].path}:{tests[0].line})"
            for requirement, tests in impacted[:_MAX_LISTED_REQUIREMENT_COUNT]
        )
        if len(impacted) > _MAX_LISTED_REQUIREMENT_COUNT:
            lines.append(f"And {len(impacted) - _MAX_LISTED_REQUIREMENT_COUNT:,} more.")
        return "\n".join(lines)

    @cached_property
    def _query(self) -> ImpactQuery:
        subprojects = ProjectTree(self._root).select().subprojects
        # A project that was never verified is not analyzed.
        return ImpactQuery(
            [s for s in subprojects if os.path.exists(RecordFiles(s.project.root).records_path)]
        )


def _parse_location(argument: str, root: str, directory: str) -> _Target:
    path, lines = argument, None
    if "\0" in argument:
        raise SpecrailError(f"{argument!r} is not a valid path.")
    match = _LOCATION.fullmatch(argument)
    if match and not os.path.lexists(os.path.join(directory, argument)):
        first, last = int(match["first"]), int(match["last"] or match["first"])
        if not 0 < first <= last:
            raise SpecrailError(f"{argument} has no valid lines. They count from 1, in order.")
        path, lines = match["path"], frozenset(range(first, last + 1))
    absolute_path = os.path.realpath(os.path.join(directory, path))
    relative_path = os.path.relpath(absolute_path, os.path.realpath(root)).replace(os.sep, "/")
    if f"{relative_path}/".startswith("../"):
        raise SpecrailError(f"{path} is outside the project, {root}.")
    if lines and os.path.isdir(absolute_path):
        raise SpecrailError(f"{path} is a directory, so it has no lines.")
    return _Target(path, "" if relative_path == "." else f"{relative_path}/", lines)


def _select_paths(target: _Target, paths: Iterable[str]) -> list[str]:
    if selected := sorted(path for path in paths if f"{path}/".startswith(target.prefix)):
        return selected
    raise SpecrailError(f"{target.argument} does not exist, or it is ignored.")
