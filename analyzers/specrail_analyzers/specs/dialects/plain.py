"""Any other Markdown spec. Its IDs are global, and can be defined in any form."""

import re

from specrail_analyzers.languages.markdown import MarkdownDocument
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.dialects.document import (
    DefinitionPriority,
    Document,
    RawDefinition,
    make_document,
)
from specrail_analyzers.specs.dialects.feature import exclude_title, parse_feature_path
from specrail_analyzers.workspace.discovery import get_file_name, get_parent_path

_GENERIC_STEM = compile_lazily(r"(?:specs?|requirements|readme|index)$", re.IGNORECASE)
# These files usually repeat IDs in the form of a definition, but can be a feature's only spec.
_OVERVIEW_STEM = compile_lazily(
    r"(?:readme|index|overview|summary|plan|tasks|status|report|test[_-]?(?:spec|plan))$",
    re.IGNORECASE,
)
# These files repeat IDs, or number items that are not requirements.
_AUXILIARY_DOCUMENT = compile_lazily(
    r"(?:^|/)checklists/|(?:^|[/_-])"
    r"(?:traceability|coverage|matrix|analysis|research|quickstart|backlog|changelog)\.\w+$",
    re.IGNORECASE,
)
# A review in a numbered feature's directory numbers its findings.
_FEATURE_REVIEW = compile_lazily(
    r"(?:^|/)specs/\d[^/]*/(?:(?:deep|code|spec|plan|design)[_-])?review"
    r"(?:[_-](?:brief|code|spec|plan|notes|report))?\.md$",
    re.IGNORECASE,
)


def read(path: str, markdown: MarkdownDocument, raw_definitions: list[RawDefinition]) -> Document:
    stem = get_file_name(path).rpartition(".")[0]
    if (feature := parse_feature_path(path)) and feature.stem != "bugfix":
        raw_definitions = exclude_title(markdown, raw_definitions)
    if _AUXILIARY_DOCUMENT.search(path) or _FEATURE_REVIEW.search(path):
        raw_definitions = [
            raw_definition._replace(priority=DefinitionPriority.MENTIONED)
            for raw_definition in raw_definitions
            if not raw_definition.is_inferred
        ]
    elif _OVERVIEW_STEM.match(stem):
        raw_definitions = [
            d._replace(priority=max(d.priority, DefinitionPriority.PROPOSED))
            for d in raw_definitions
        ]
    directory = get_parent_path(path)
    name = get_file_name(directory) if directory and _GENERIC_STEM.match(stem) else stem
    # Each document numbers its user stories and acceptance criteria from 1.
    is_local = bool(raw_definitions) and all(
        raw_definition.id.startswith(("US-", "AC-")) for raw_definition in raw_definitions
    )
    return make_document("plain", markdown, raw_definitions, name, scope=name if is_local else None)
