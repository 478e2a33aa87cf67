"""Reports requirements that a project seems to have, and that were not read."""

import re
from collections.abc import Iterator, Set
from itertools import islice
from typing import NamedTuple

from specrail_analyzers.config.settings import LoadedConfig
from specrail_analyzers.diagnostics import FILE_START, Diagnostic
from specrail_analyzers.formatting import pluralize
from specrail_analyzers.languages.file_types import is_code, is_markdown, is_test_file
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.dialects.notation_registry import UNREADABLE_FORMATS
from specrail_analyzers.specs.ids import NUMBERED, get_id_prefix, get_prefix_stem
from specrail_analyzers.specs.index import SpecIndex
from specrail_analyzers.specs.path_classifier import (
    DEFAULT_SPEC_LOCATIONS,
    is_archive_path,
    is_fixture_path,
)
from specrail_analyzers.specs.prefilter import NOTATION_MENTION_PREFIX
from specrail_analyzers.specs.references import Citation
from specrail_analyzers.workspace.discovery import compile_globs
from specrail_analyzers.workspace.file_source import FileSource, Scanner
lazy from specrail_analyzers.languages.markdown import MarkdownDocument
lazy from specrail_analyzers.specs.dialects import definition_parser, inference
lazy from specrail_analyzers.specs.dialects.document import DefinitionPriority
lazy from specrail_analyzers.specs.grammar import get_grammar

# An ID with one of these prefixes is a requirement in any project.
_COMMON_PREFIXES = {"FR-", "NFR-", "FR", "NFR", "SC-", "REQ-", NUMBERED}
_MIN_ORPHAN_CITATION_COUNT = 10
# Bounds the work in a large project that has no specs.
_MAX_SCANNED_FILE_COUNT = 100

# These files always hold requirements.
_FORMAT_BY_ENDING = {
    ".reqif": "ReqIF",
    ".reqifz": "ReqIF",
    ".trlc": "TRLC",
    ".reqw": "ReqView",
    "/reqstool_config.yml": "reqstool",
    "/software_verification_cases.yml": "reqstool",
    "/reqstool/requirements.yml": "reqstool",
}
# These files hold requirements only if `_SPEC_PATH` matches their path.
_DOCUMENT_FORMAT_BY_ENDING = {
    ".adoc": "AsciiDoc",
    ".asciidoc": "AsciiDoc",
    ".doc": "Word",
    ".docx": "Word",
    ".odt": "OpenDocument",
    ".pdf": "PDF",
    ".rst": "reStructuredText",
    ".tex": "LaTeX",
    ".xlsx": "Excel",
}
_ENDINGS = (*_FORMAT_BY_ENDING, *_DOCUMENT_FORMAT_BY_ENDING)
# `requirements.rst` is usually a manual's page about system requirements.
_SPEC_PATH = compile_lazily(
    r"/(?:specs|specifications?|requirements|reqs)/.*(?<!\.pdf)\Z"
    r"|[/._ -](?:srs|prd)\.\w+\Z"
    r"|[/._ -](?:specs?|specifications?|requirements)\.(?!rst|pdf)\w+\Z"
)
_TOOL_SPEC_PATH = compile_lazily(r"(?:^|/)specs/[^/]+/(?:requirements|spec)\.md\Z")
_STATEMENT_SCANNER = Scanner[bool](
    "normative-statements",
    lambda _, source: source.count(b" SHALL ") + source.count(b" MUST ") >= 3,
)


class SpecCandidate(NamedTuple):
    """A Markdown file outside the spec locations that defines IDs which code cites."""

    path: str
    # The first citation of one of its IDs.
    citing_path: str
    citation: Citation


class MissingSpecCheck:
    def __init__(self, files: FileSource, index: SpecIndex) -> None:
        self.diagnostics: list[Diagnostic] = []
        # Ordered by the number of cited IDs, highest first.
        self.candidates: list[SpecCandidate] = []
        self._files = files
        self._index = index
        self._markdown_paths: set[str] = set()
        self._unsupported_paths: set[str] = set()
        self._unrecognized_paths: set[str] = set()
        pattern = index.config.pattern
        self._definition_scanner = Scanner(
            "candidate-definitions",
            lambda path, source: _scan_defined_ids(path, source, pattern),
            pattern,
        )

    def update(self, changed: Set[str]) -> set[str]:
        """Apply the `changed` paths, and return the paths whose diagnostics may have changed."""
        existing_paths = changed & self._files.paths
        self._markdown_paths -= changed
        self._markdown_paths.update(filter(is_markdown, existing_paths))
        self._unsupported_paths -= changed
        self._unsupported_paths.update(filter(_find_unsupported_format, existing_paths))
        self._unrecognized_paths -= changed
        self._unrecognized_paths |= self._find_unrecognized_specs(existing_paths)
        has_definitions = bool(self._index.catalog.features.prefixes)
        previous = self.diagnostics
        self.candidates = [] if has_definitions else self._find_candidates()
        self.diagnostics = list(self._iter_format_diagnostics(has_definitions=has_definitions))
        self.diagnostics += self._iter_unread_source_diagnostics()
        if not has_definitions and (diagnostic := self._report_orphan_citations()):
            self.diagnostics.append(diagnostic)
        else:
            self.diagnostics += map(_report_unrecognized_spec, sorted(self._unrecognized_paths))
        return {diagnostic.path for diagnostic in (*previous, *self.diagnostics)}

    def _iter_format_diagnostics(self, *, has_definitions: bool) -> Iterator[Diagnostic]:
        """Yield one diagnostic for each format that cannot be read."""
        paths_by_format: dict[str, list[str]] = {}
        for path in sorted(self._unsupported_paths):
            name = _find_unsupported_format(path)
            # Beside specs that were read, a document is probably an export or an attachment.
            is_attachment = has_definitions and name in _DOCUMENT_FORMAT_BY_ENDING.values()
            if name and not is_attachment and not self._index.is_spec(path):
                paths_by_format.setdefault(name, []).append(path)
        for name in UNREADABLE_FORMATS:
            paths = self._index.mention_index.get_dependents([NOTATION_MENTION_PREFIX + name])
            # `is_test_file` accepts only the suffixes of code, so this classifies a sibling module.
            if spec_paths := sorted(path for path in paths if not is_test_file(f"{path}.py")):
                paths_by_format[name] = spec_paths
        for name, (path, *other_paths) in paths_by_format.items():
            others = f" and {pluralize(len(other_paths), 'other file')}" if other_paths else ""
            message = (
                f"Specrail cannot read requirements in the {name} format, so those of "
                f"{path}{others} were not checked. Convert them to Markdown, or list the files "
                "in `exclude`."
            )
            yield Diagnostic(path, FILE_START, "missing-specs", message, name)

    def _iter_unread_source_diagnostics(self) -> Iterator[Diagnostic]:
        for notation in self._index.notations:
            for path in notation.paths_with_unread_sources[:1]:
                message = (
                    f"{path} takes {notation.name} items from a source that Specrail cannot read, "
                    "so no undefined ID is reported. Commit a valid export of that source, or "
                    "give it an `id_prefix`."
                )
                yield Diagnostic(path, FILE_START, "missing-specs", message, notation.name)

    def _find_unrecognized_specs(self, paths: Set[str]) -> set[str]:
        """Return the spec tools' files that state requirements, none with a readable ID."""
        index, empty_paths = self._index, []
        for path in filter(_TOOL_SPEC_PATH.search, paths):
            if index.is_spec(path) and path in index.references_by_path:
                document = index.references_by_path[path].scanned.document
                if not (document and (document.definitions or document.headings)):
                    empty_paths.append(path)
        results = self._files.scan(_STATEMENT_SCANNER, empty_paths) if empty_paths else {}
        return {p for p, result in results.items() if result is True and not is_archive_path(p)}

    def _find_candidates(self) -> list[SpecCandidate]:
        paths = sorted(
            path
            for path in self._markdown_paths
            if self._index.mention_index.get_dependencies(path)
            and not (self._index.path_classifier.has_definitions(path) or is_archive_path(path))
        )
        results = self._files.scan(self._definition_scanner, paths[:_MAX_SCANNED_FILE_COUNT])
        ids_by_path = {p: ids for p, ids in results.items() if isinstance(ids, frozenset)}
        prefixes = {get_id_prefix(i) for ids in ids_by_path.values() for i in ids}
        first_citations: dict[str, tuple[str, Citation]] = {}
        for path, citation in self._iter_code_citations(prefixes):
            first_citations.setdefault(citation.id, (path, citation))
        candidates = []
        while first_citations:
            cited_ids = {p: ids & first_citations.keys() for p, ids in ids_by_path.items()}
            best_path = min(cited_ids, key=lambda path: (-len(cited_ids[path]), path))
            if not cited_ids[best_path]:
                break
            citations = [first_citations.pop(i) for i in sorted(cited_ids[best_path])]
            candidates.append(SpecCandidate(best_path, *citations[0]))
        return candidates

    def _iter_code_citations(self, prefixes: Set[str]) -> Iterator[tuple[str, Citation]]:
        index = self._index
        paths = index.mention_index.get_dependents(map(get_prefix_stem, prefixes))
        return (
            (path, citation)
            for path in sorted(filter(is_code, paths))[:_MAX_SCANNED_FILE_COUNT]
            for citation in index.scan_file(path).citations
            if citation.form == "full" and citation.context != "string"
            if get_id_prefix(citation.id) in prefixes and not index.is_external(citation.id)
        )

    def _report_orphan_citations(self) -> Diagnostic | None:
        """Return a single diagnostic if code cites requirements and no spec defines any."""
        if self.candidates:
            spec_path, path, citation = self.candidates[0]
            suggestion = (
                f"{spec_path} seems to define them. Add it to `specs.paths`, "
                "or run `specrail init`."
            )
        else:
            citations = self._iter_code_citations(_COMMON_PREFIXES)
            orphans = list(islice(citations, _MIN_ORPHAN_CITATION_COUNT))
            if len(orphans) < _MIN_ORPHAN_CITATION_COUNT:
                return None
            path, citation = orphans[0]
            suggestion = (
                f"Specs are Markdown files in {DEFAULT_SPEC_LOCATIONS}, "
                "and must not be ignored by git."
            )
        message = (
            f"Code cites requirements such as {citation.id}, but no spec defines any, so none was "
            f"checked. {suggestion}"
        )
        return Diagnostic(path, citation.span, "missing-specs", message, citation.id)


def _scan_defined_ids(path: str, source: bytes, custom_pattern: str | None) -> frozenset[str]:
    """Return the IDs that a Markdown file would define, except those that may be tickets."""
    markdown = MarkdownDocument(source)
    raw_definitions = [
        d
        for d in definition_parser.parse_definitions(path, markdown, get_grammar(custom_pattern))
        if d.priority != DefinitionPriority.MENTIONED
    ]
    prefixes = _COMMON_PREFIXES | inference.find_statement_prefixes(
        markdown.source, raw_definitions
    )
    return frozenset(d.id for d in raw_definitions if get_id_prefix(d.id) in prefixes)


def _find_unsupported_format(path: str) -> str | None:
    lowercase_path = f"/{path.lower()}"
    if not lowercase_path.endswith(_ENDINGS) or is_fixture_path(path) or is_test_file(path):
        return None
    formats = _FORMAT_BY_ENDING
    if _SPEC_PATH.search(lowercase_path):
        formats = formats | _DOCUMENT_FORMAT_BY_ENDING
    return next((name for end, name in formats.items() if lowercase_path.endswith(end)), None)


def check_spec_settings(
    loaded_config: LoadedConfig, index: SpecIndex, paths: Set[str]
) -> Iterator[Diagnostic]:
    """Report each glob of `specs.paths`, and a `specs.pattern`, that matches nothing."""
    config, key = loaded_config.config.specs, (*loaded_config.key, "specs")
    if (file := loaded_config.file) is None or not (config.paths or config.pattern):
        return
    catalog = index.catalog
    spec_paths = sorted(
        path for path in paths if is_markdown(path) or catalog.get_definitions(path)
    )
    for glob in config.paths:
        if not glob.startswith("!") and not any(map(compile_globs([glob]), spec_paths)):
            message = f"`{glob}` matches no Markdown file of the project."
            yield file.make_error((*key, "paths"), message, glob)
    if config.pattern is not None:
        pattern = re.compile(config.pattern)
        identifiers = (r.id for path in spec_paths for r in catalog.get_definitions(path))
        if not any(map(pattern.fullmatch, identifiers)):
            message = "`specs.pattern` matches no ID that a spec defines."
            yield file.make_error((*key, "pattern"), message)


def _report_unrecognized_spec(path: str) -> Diagnostic:
    message = (
        f"{path} states requirements, but none has an ID that Specrail can read, so none was "
        "checked. Use headings such as `### Requirement 1` above numbered criteria, or IDs "
        "such as `FR-001`."
    )
    return Diagnostic(path, FILE_START, "missing-specs", message, path)
