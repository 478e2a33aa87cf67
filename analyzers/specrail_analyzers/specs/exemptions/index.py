"""Keeps the exemptions of each file, and applies one file's ID declarations to the others.

Only a file with an unknown ID or a broken link is read, so a clean project pays nothing.
"""

from collections.abc import Iterator, Set

from specrail_analyzers.dependency_index import DependencyIndex
from specrail_analyzers.diagnostics import Span
from specrail_analyzers.languages.file_types import is_code
from specrail_analyzers.specs.index import SpecIndex
from specrail_analyzers.specs.path_classifier import is_archive_path, is_in_record_directory
from specrail_analyzers.specs.resolved_references import ResolvedReferences
from specrail_analyzers.workspace.vfs import VirtualFileSystem
lazy from specrail_analyzers.specs.exemptions.citations import CitationClassifier
lazy from specrail_analyzers.specs.exemptions.links import iter_exempt_links


class ExemptionIndex:
    def __init__(self, files: VirtualFileSystem, index: SpecIndex) -> None:
        self._files = files
        self._index = index
        self._spans_by_path: dict[str, set[Span]] = {}
        # The keys are (ID, scope of the declaring file or None, "retirement" or "definition").
        self._declarations = DependencyIndex[str]()
        self._unknown_ids = DependencyIndex[str]()

    def update(self, paths: Set[str]) -> set[str]:
        """Classify `paths` again, and return the other paths whose diagnostics may have changed."""
        changed_ids: set[str] = set()
        for path in paths:
            references = self._index.references_by_path.get(path)
            if references and not is_archive_path(path) and references.has_errors():
                changed_ids |= self._classify_file(references)
            elif self._spans_by_path.pop(path, None) is not None:
                self._unknown_ids.set_dependencies(path, ())
                changed_ids.update(key[0] for key in self._declarations.set_dependencies(path, ()))
        return self._unknown_ids.get_dependents(changed_ids)

    def get_exempt_spans(self, references: ResolvedReferences) -> Set[Span]:
        """Return the spans of the references in one file that get no error."""
        if references.path not in self._spans_by_path:
            return frozenset()
        return self._spans_by_path[references.path] | set(self._iter_declared_spans(references))

    def _classify_file(self, references: ResolvedReferences) -> set[str]:
        """Store the exemptions of one file, and return the IDs whose declarations changed."""
        path, source = references.path, self._files.read(references.path)
        spans = self._spans_by_path[path] = set(iter_exempt_links(references, source))
        classifier = CitationClassifier(references, source, self._files, self._index)
        scope = self._index.catalog.features.find_enclosing_scope(path)
        declarations = []
        for citation, resolution in references.unresolved:
            # A range declares its implied IDs too.
            if resolution.status != "unknown" or citation.context == "string":
                continue
            if declaration := classifier.find_declaration(citation):
                declarations.append((citation.id, scope, declaration))
            if citation.is_certain and (declaration or classifier.is_exempt(citation, resolution)):
                spans.add(citation.span)
        self._unknown_ids.set_dependencies(path, references.get_unknown_ids())
        return {key[0] for key in self._declarations.set_dependencies(path, declarations)}

    def _iter_declared_spans(self, references: ResolvedReferences) -> Iterator[Span]:
        # A document or an audit's script may discuss a retired ID. Other code is out of date.
        is_live_code = is_code(references.path) and not is_in_record_directory(references.path)
        kinds = ("definition",) if is_live_code else ("definition", "retirement")
        for citation, resolution in references.iter_unknown():
            if any(
                self._declarations.has_dependents((citation.id, scope, kind))
                for scope in resolution.scopes or (None,)
                for kind in kinds
            ) or self._declarations.has_dependents((citation.id, None, "definition")):
                yield citation.span
