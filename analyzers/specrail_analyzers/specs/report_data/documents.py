"""The Markdown files that make up each spec."""

from collections.abc import Iterable
from typing import NamedTuple

from specrail_analyzers.languages.file_types import is_markdown
from specrail_analyzers.specs.index import SpecIndex
from specrail_analyzers.specs.links import LinkTarget
from specrail_analyzers.specs.model import Spec
from specrail_analyzers.specs.path_classifier import is_archive_path
from specrail_analyzers.specs.references import Link
from specrail_analyzers.specs.report_data.markdown_facts import MarkdownFacts, create_facts_scanner
from specrail_analyzers.specs.resolved_references import ResolvedReferences
from specrail_analyzers.workspace.discovery import iter_ancestor_paths
from specrail_analyzers.workspace.vfs import VirtualFileSystem


class SpecDocument(NamedTuple):
    path: str
    # None for a document in a spec directory that belongs to no single spec.
    spec: Spec | None
    # Empty for a spec in another syntax.
    facts: MarkdownFacts
    references: ResolvedReferences
    # The value of `references.links`, which resolves them on each use. Empty without a `spec`.
    links: list[tuple[Link, LinkTarget]]


class SpecLocator:
    def __init__(self, specs: Iterable[Spec]) -> None:
        self._spec_by_path = {
            candidate: spec
            for spec in specs
            for candidate in (spec.path, spec.directory)
            if candidate
        }

    def find_spec(self, path: str) -> Spec | None:
        """Return the spec that the file or directory `path` belongs to."""
        candidates = (path, *iter_ancestor_paths(path))
        return next(
            (
                self._spec_by_path[candidate]
                for candidate in candidates
                if candidate in self._spec_by_path
            ),
            None,
        )


def read_documents(index: SpecIndex, files: VirtualFileSystem) -> list[SpecDocument]:
    specs = index.catalog.get_specs()
    spec_locator = SpecLocator(specs)
    paths = [p for p in index.references_by_path if index.is_spec(p) and not is_archive_path(p)]
    scanner = create_facts_scanner({spec.id.encode() for spec in specs})
    scan_results = files.scan(scanner, filter(is_markdown, paths))
    documents = []
    for path in sorted(paths):
        spec, references = spec_locator.find_spec(path), index.references_by_path[path]
        scan_result = scan_results.get(path)
        facts = scan_result if isinstance(scan_result, MarkdownFacts) else MarkdownFacts()
        links = references.links if spec else []
        documents.append(SpecDocument(path, spec, facts, references, links))
    return documents
