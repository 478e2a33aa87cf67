"""Recognizes task files, and the feature or OpenSpec change that a file belongs to."""

import re

from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.bmad_paths import get_artifact_kind, is_sprint_status
from specrail_analyzers.specs.dialects.feature import parse_feature_path
from specrail_analyzers.specs.path_classifier import is_fixture_path
from specrail_analyzers.workspace.discovery import get_parent_path

_TASK_FILE = compile_lazily(
    r"(?:^|/)(?:(?:[^/]*[-_.])?tasks|tasks[-_.][^/]*|specs/.+/tasks/[^/]+)\.md\Z", re.IGNORECASE
)
_CHANGE_DIRECTORY = compile_lazily(
    r"(?:.*/)?openspec/changes/(?:archive/)?[^/]+(?=/)", re.IGNORECASE | re.DOTALL
)


def is_story_list(path: str) -> bool:
    """Return whether `path` is a BMAD story, epics or sprint status file."""
    has_stories = get_artifact_kind(path) in ("story", "epics") or is_sprint_status(path)
    return has_stories and not is_fixture_path(path)


def is_task_file(path: str) -> bool:
    lowercase_path = path.lower()
    return is_story_list(path) or (
        "tasks" in lowercase_path
        and bool(_TASK_FILE.search(path))
        and "/checklists/" not in lowercase_path
        and not is_fixture_path(path)
    )


def find_change_directory(path: str) -> str | None:
    """Return the directory of the OpenSpec change that contains `path`."""
    match = _CHANGE_DIRECTORY.match(path)
    return match[0] if match else None


def get_feature_directory(path: str) -> str:
    """Return the directory that groups the spec or task file at `path` with the others."""
    directory = get_parent_path(path)
    return find_change_directory(path) or (
        directory.removesuffix("/tasks") if is_task_file(path) else directory
    )


def find_delta_scope(path: str) -> str | None:
    """Return the scope of the capability that the OpenSpec delta at `path` changes."""
    feature = parse_feature_path(path) if find_change_directory(path) else None
    return feature.scope if feature else None


def is_archived(path: str) -> bool:
    return "openspec/changes/archive/" in path.lower()
