"""Classifies the files that the BMAD Method writes, by their paths."""

import re
from functools import lru_cache
from typing import Literal

from specrail_analyzers.patterns import compile_lazily

# A "shard" is one section of a PRD that was split into a directory.
type ArtifactKind = Literal["prd", "shard", "epics", "story"]

_OUTPUT_DIRECTORY = compile_lazily(
    r"(?:^|/)(?:[_.]?bmad-output|(?:planning|implementation|sprint)-artifacts)/", re.IGNORECASE
)
# Version 4 writes to `docs/`. Version 6 writes to a configurable output directory.
_ROOT = r"(?:^|/)(?:docs|[_.]?bmad-output|planning-artifacts)/"
_NOT_A_REPORT = r"(?![^/]*(?:validation|report|review|retro|checklist|template|summary))"
_PATTERNS: dict[ArtifactKind, str] = {
    "story": (
        r"(?:^|/)(?:(?:implementation|sprint)-artifacts|(?:docs|[_.]?bmad-output)/stories)/"
        r"(?:[^/]+/)?(?:story[-_.])?\d{1,3}[-.]\d{1,3}[a-z]?(?:[-._][^/]*)?\.md\Z"
    ),
    "epics": (
        rf"{_ROOT}(?:{_NOT_A_REPORT}epics(?:[-_][^/]*)?"
        rf"|epics(?:[-_][^/]*)?/{_NOT_A_REPORT}[^/]+|prd/{_NOT_A_REPORT}epic[^/]*)\.md\Z"
    ),
    "prd": (
        rf"{_ROOT}(?:prds/[^/]+/)?prd\.md\Z"
        rf"|(?:^|/)(?:[_.]?bmad-output|planning-artifacts)/{_NOT_A_REPORT}prd[-_][^/]*\.md\Z"
    ),
    "shard": rf"{_ROOT}prd(?:[-_][^/]*)?/{_NOT_A_REPORT}[^/]*requirements[^/]*\.md\Z",
}
_KEYWORDS = ("prd", "epic", "stories/", "-artifacts/")


@lru_cache(maxsize=10_000)
def get_artifact_kind(path: str) -> ArtifactKind | None:
    lowercase_path = path.lower()
    if not lowercase_path.endswith(".md") or not any(map(lowercase_path.__contains__, _KEYWORDS)):
        return None
    kinds = (kind for kind, pattern in _PATTERNS.items() if re.search(pattern, lowercase_path))
    return next(kinds, None)


def is_sprint_status(path: str) -> bool:
    """Return whether `path` is the file in which BMAD records the status of every story."""
    return f"/{path}".endswith("/sprint-status.yaml")


def is_in_output_directory(path: str) -> bool:
    """Return whether `path` is in a directory that only BMAD uses, unlike `docs/`."""
    return bool(_OUTPUT_DIRECTORY.search(path))
