"""Classifies a path as a spec, a fixture, an archive or product code."""

import re
from functools import cache, lru_cache

from specrail_analyzers.languages.file_types import is_code, is_markdown, is_test_file
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.bmad_paths import get_artifact_kind
from specrail_analyzers.suppressions import BASELINE_PATH
from specrail_analyzers.workspace.discovery import compile_globs, get_parent_path

DEFAULT_SPEC_LOCATIONS = (
    "specs/, .kiro/specs/, openspec/, requirements/, or named spec.md or requirements.md"
)

_SPEC_DIRECTORY = compile_lazily(
    r"(?:^|/)(?:specs?|specifications?|requirements|reqs|openspec)/"
    # Elsewhere, `prd/` is often the production environment.
    r"|(?:^|(?:^|/)(?:docs?|documentation)/(?:[^/]+/)?)"
    r"(?:prds?|[bfs]rs|[bf]rds?|(?:business|functional|product)[-_](?:requirements|specs?))/",
    re.IGNORECASE,
)
_SPEC_NAME = compile_lazily(
    r"(?:^|[/._ -])(?:specs?|specifications?|requirements|srs|prd)\.(?:md|markdown|mdx)$",
    re.IGNORECASE,
)
_DECISION_RECORD = compile_lazily(
    r"(?:^|/)(?:adrs?|(?:architecture[-_])?(?:decisions|decision[-_]records))/(?:[^/]+/)?"
    r"(?:adr[-_ ]?)?\d[^/]*\.md$",
    re.IGNORECASE,
)
# Templates, agent prompts, test data and vendored code all contain example IDs.
_FIXTURE_DIRECTORY = compile_lazily(
    r"(?:^|/)(?:_*fixtures_*|testdata|__snapshots__|node_modules|site-packages|vendor|third_party"
    r"|(?:tests?|__tests__)/(?:[^/]+/)*?(?:fixtures[-_][^/]+|[^/]+[-_]fixtures|test[-_]data)"
    r"|\.github/ISSUE_TEMPLATE"
    r"|[_.]bmad|\.bmad-(?!output)[\w-]+"
    r"|\.specify(?!/specs/)|\.kiro(?!/specs/)|openspec/schemas"
    r"|\.(?:claude|codex|cursor|gemini|opencode|qwen|roo|windsurf|agents|rstack|specstory)"
    # Every agent keeps its prompts in a hidden directory of its own. Forges keep CI jobs there.
    r"|\.[\w-]+/(?:agents?|chatmodes|commands?|prompts|recipes|skills?)"
    r"|\.(?!github/|gitea/|forgejo/)[\w-]+/workflows)/",
    re.IGNORECASE,
)
_FIXTURE_SUFFIXES = (
    *(".map", ".snap", ".lock", ".log", ".svg"),
    *(".md.in", ".md.j2", ".md.jinja", ".md.tmpl"),
)
_ARCHIVE_PATH = compile_lazily(
    r"(?:^|/)(?:(?:change(?:log|s)|history|news|release[_-]?notes)(?:\.(?:md|rst|txt))?$"
    r"|openspec/changes/archive/|\.planning/(?:workstreams/[^/]+/)?milestones/)",
    re.IGNORECASE,
)
_RECORD_PATH = compile_lazily(
    r"(?:^|/)(?:(?:_?archived?|archives|audits?|backlog|post-?mortems|retrospectives|traces"
    r"|brainstorms?|research|rfcs?|proposals)/|(?:backlog|dev[-_]?log)(?:[-_]\w+)?\.md$)",
    re.IGNORECASE,
)
_TEST_DATA_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".xml")
_DOCUMENTATION_DIRECTORY = compile_lazily(
    r"(?:^|/)(?:docs?|specs|openspec|\.kiro|\.planning|\.specify|\.github|\.rstack)/", re.IGNORECASE
)
_DATA_SUFFIXES = (".yaml", ".yml", ".toml", ".bzl", ".bazel", "BUILD", ".cmake")


class PathClassifier:
    def __init__(self, spec_globs: tuple[str, ...]) -> None:
        self._is_configured_spec = compile_globs(spec_globs)
        # Cached, because every link to a file classifies it again.
        self._is_spec_document = lru_cache(maxsize=10_000)(self._matches_spec_path)

    def is_spec(self, path: str) -> bool:
        """Return whether `path` is a Markdown file that defines requirements or accompanies one."""
        return is_markdown(path) and self._is_spec_document(path)

    def has_definitions(self, path: str) -> bool:
        """Return whether `path` can define IDs. A decision record can, without being a spec."""
        return is_markdown(path) and (self._is_spec_document(path) or is_decision_record(path))

    def is_spec_area(self, path: str) -> bool:
        """Return whether a link to the file or directory `path` leads into a spec."""
        return self.is_spec(path) or "/specs/" in f"/{path}/" or "/openspec/" in f"/{path}/"

    def is_product(self, path: str) -> bool:
        """Return whether `path` is neither a spec nor documentation."""
        return not (
            is_markdown(path) or path.endswith((".rst", ".adoc")) or _is_documentation(path)
        )

    def is_product_data(self, path: str) -> bool:
        """Return whether `path` is a config or build file of the product."""
        # `is_test_file` accepts only the suffixes of code, so this classifies a sibling module.
        return path.endswith(_DATA_SUFFIXES) and self.is_product_code(f"{path}.py")

    def is_product_code(self, path: str) -> bool:
        return (
            is_code(path)
            and not (is_test_file(path) or is_fixture_path(path))
            and self.is_product(path)
        )

    def _matches_spec_path(self, path: str) -> bool:
        is_default_location = _SPEC_DIRECTORY.search(path) or _SPEC_NAME.search(path)
        return self._is_configured_spec(path) or bool(
            (is_default_location or get_artifact_kind(path)) and not is_fixture_path(path)
        )


@cache
def get_path_classifier(spec_globs: tuple[str, ...]) -> PathClassifier:
    return PathClassifier(spec_globs)


def is_fixture_path(path: str) -> bool:
    directory, _, name = path.lower().rpartition("/")
    return (
        _is_fixture_directory(directory)
        or name.endswith(_FIXTURE_SUFFIXES)
        or name.rpartition(".")[0].endswith(".min")
        or name in ("status.json", BASELINE_PATH)
        or ("template" in name and name.endswith(".md"))
    )


@lru_cache(maxsize=10_000)
def _is_fixture_directory(directory: str) -> bool:
    return bool(_FIXTURE_DIRECTORY.search(f"{directory}/"))


def is_decision_record(path: str) -> bool:
    return bool(_DECISION_RECORD.search(path)) and not is_fixture_path(path)


def is_archive_path(path: str) -> bool:
    """Return whether `path` is a changelog or an archive, which may cite removed requirements."""
    return bool(_ARCHIVE_PATH.search(path))


def is_record_path(path: str) -> bool:
    """Return whether `path` records past or proposed work, and so describes another revision."""
    return not is_code(path) and is_in_record_directory(path)


def is_in_record_directory(path: str) -> bool:
    """For code, this does not show that it is a record: `src/audits/` may be a feature."""
    return bool(_RECORD_PATH.search(path))


def is_test_data_path(path: str) -> bool:
    """Return whether `path` is a data file in a test directory."""
    directory = get_parent_path(path)
    return path.endswith(_TEST_DATA_SUFFIXES) and is_test_file(f"{directory}/data.py")


def _is_documentation(path: str) -> bool:
    match = _DOCUMENTATION_DIRECTORY.search(path)
    # `src/shop/specs/rules.py` is product code, despite its directory's name.
    return match is not None and (match.start() == 0 or not is_code(path))
