"""Helpers for the dialects that have one directory per feature."""

import re
from typing import NamedTuple

from specrail_analyzers.languages.markdown import MarkdownDocument
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.dialects.document import RawDefinition, find_title_heading
from specrail_analyzers.specs.ids import LOCALLY_NUMBERED_PREFIXES, get_id_prefix

_MAIN_FILE = compile_lazily(
    r"(?P<folder>(?P<above>(?:.*/)?)specs?/(?P<slug>(?:(?!checklists/)[^/]+/)*(?!checklists/)[^/]+))"
    r"/(?P<stem>spec|requirements|bugfix)\.md",
    re.IGNORECASE,
)


class Feature(NamedTuple):
    directory: str
    name: str
    # The name, prefixed with enough of the path to be unique in a monorepo.
    scope: str
    stem: str


def parse_feature_path(path: str) -> Feature | None:
    """Return the feature whose `spec.md`, `requirements.md` or `bugfix.md` is at `path`."""
    if not (match := _MAIN_FILE.fullmatch(path)):
        return None
    parent_prefix = re.sub(r"(?:\.kiro|\.specify|openspec(?:/changes/.*)?)/$", "", match["above"])
    slug = match["slug"]
    return Feature(
        match["folder"], slug.rpartition("/")[2], parent_prefix + slug, match["stem"].lower()
    )


def exclude_title(
    markdown: MarkdownDocument, raw_definitions: list[RawDefinition]
) -> list[RawDefinition]:
    """Drop the definition in the title. `# SHOP-CART-001` names the spec, not a requirement."""
    title = find_title_heading(markdown)
    return [raw_definition for raw_definition in raw_definitions if raw_definition.block != title]


def has_local_numbering(raw_definitions: list[RawDefinition]) -> bool:
    """Return whether the IDs have a prefix such as FR-, which each feature numbers from 1."""
    return any(
        get_id_prefix(raw_definition.id) in LOCALLY_NUMBERED_PREFIXES
        for raw_definition in raw_definitions
    )
