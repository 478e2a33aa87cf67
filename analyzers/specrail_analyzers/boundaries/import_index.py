"""Indexes the imports of a module tree, both as a graph and as statements in files."""

from collections.abc import Iterable, Iterator, Sequence, Set
from functools import partial
from sys import intern
from typing import NamedTuple

from specrail_analyzers.boundaries.graph import ImportChanges, ImportGraph
from specrail_analyzers.boundaries.module_tree import ModuleTree, UnresolvedTargets
from specrail_analyzers.diagnostics import Diagnostic, Location, Span
from specrail_analyzers.languages.imports import ImportStatement
from specrail_analyzers.serialization import TransientDict
from specrail_analyzers.suppressions import DIRECTIVE_PREFIX
from specrail_analyzers.text import LineIndex
from specrail_analyzers.workspace.file_source import ReadFailure, Scanner, report_read_failure
from specrail_analyzers.workspace.vfs import VirtualFileSystem

# Each `LineIndex` keeps a file's source in memory.
_MAX_LINE_INDEX_COUNT = 32


class ResolvedImport(NamedTuple):
    span: Span
    statement: ImportStatement
    targets: Sequence[str]

    @property
    def is_type_only(self) -> bool:
        return self.statement.is_type_only


class ImportIndex:
    def __init__(
        self, files: VirtualFileSystem, modules: ModuleTree, *, on_demand: bool = False
    ) -> None:
        self.files = files
        self.modules = modules
        # A superset of the loaded paths with an import that resolves to `UnresolvedTargets`.
        self.paths_with_unresolved_imports: set[str] = set()
        # The scanned paths that can have no inline suppression, and so need no second read.
        self.paths_without_directives: set[str] = set()
        self._scanned_paths: set[str] = set()
        self._read_failures: dict[str, ReadFailure] = {}
        self._graphs: dict[bool, ImportGraph] = {}
        # A new process needs these for few files, and gets them again from the cached scans.
        self._statements_by_path = TransientDict[str, list[ImportStatement]]()
        self._resolved_by_path = TransientDict[str, list[ResolvedImport]]()
        self._statements_by_target = TransientDict[str, dict[str, list[ImportStatement]]]()
        self._spans_by_path = TransientDict[str, dict[ImportStatement, Span]]()
        self._line_indexes = TransientDict[str, LineIndex]()
        if not on_demand:
            self._scan(modules.module_by_path.keys())

    @property
    def unreadable_paths(self) -> Set[str]:
        return self._read_failures.keys()

    def update(self, paths: Set[str]) -> ImportChanges:
        """Rescan `paths`, and return the changes to their modules' imports."""
        self._scan(self._scanned_paths & paths)
        return self._refresh_edges({self.modules.module_by_path[path] for path in paths})

    def apply_path_changes(self, added_or_removed: Set[str]) -> set[str]:
        """Apply added and removed paths, and return the modules whose imports may have changed."""
        changes = list(filter(None, map(self.modules.apply_path_change, added_or_removed)))
        if not (names := {change.module for change in changes}):
            return names
        self._discard_scans(added_or_removed)
        self.paths_with_unresolved_imports -= added_or_removed
        self._resolved_by_path.clear()
        self._statements_by_target.clear()
        ancestor_packages = {
            package for name in names for package in self.modules.iter_ancestors(name)
        }
        affected_modules = {
            m
            for change in changes
            for m in change.affected_importers
            if m in self.modules.paths_by_module
        }
        importers = set(affected_modules)
        for graph in self._graphs.values():
            for name in names:
                graph.invalidate(name)
            importers |= graph.get_loaded_importers(ancestor_packages)
        return names.union(affected_modules, self._refresh_edges(importers))

    def get_graph(self, runtime_only: bool = False) -> ImportGraph:
        if runtime_only not in self._graphs:
            self._graphs[runtime_only] = ImportGraph(
                self.modules, partial(self._load_imports, runtime_only)
            )
        return self._graphs[runtime_only]

    def get_statements(self, path: str) -> list[ImportStatement]:
        if path not in self._statements_by_path and path in self.modules.module_by_path:
            self._scan({path})
        return self._statements_by_path.get(path, [])

    def get_read_diagnostics(self, path: str) -> list[Diagnostic]:
        failure = self._read_failures.get(path)
        return [report_read_failure(path, failure)] if failure else []

    def get_resolved_imports(self, path: str) -> list[ResolvedImport]:
        if path not in self._resolved_by_path:
            self._resolved_by_path[path] = [
                ResolvedImport(
                    self._get_span(path, statement),
                    statement,
                    self.modules.resolve(path, statement),
                )
                for statement in self.get_statements(path)
            ]
        return self._resolved_by_path[path]

    def find_import_at(self, path: str, span: Span) -> ResolvedImport:
        """Return the import that starts at `span` or contains it."""
        preceding = [
            resolved
            for resolved in self.get_resolved_imports(path)
            if resolved.span[:2] <= span[:2]
        ]
        return (preceding or self.get_resolved_imports(path))[-1]

    def get_import_spans(self, path: str, imported: str, runtime_only: bool = False) -> list[Span]:
        """Return the span of each statement in `path` that imports the module `imported`."""
        if path not in self._statements_by_target:
            by_target: dict[str, list[ImportStatement]] = {}
            for statement in self.get_statements(path):
                for target in self.modules.resolve(path, statement):
                    by_target.setdefault(target, []).append(statement)
            self._statements_by_target[path] = by_target
        spans = (
            self._get_span(path, statement)
            for statement in self._statements_by_target[path].get(imported, ())
            if not (runtime_only and statement.is_type_only)
        )
        return list(dict.fromkeys(spans))

    def get_import_locations(
        self, importer: str, imported: str, runtime_only: bool = False
    ) -> list[Location]:
        paths = self.modules.paths_by_module[importer]
        return [
            Location(p, span)
            for p in paths
            for span in self.get_import_spans(p, imported, runtime_only)
        ]

    def get_module_paths(self, modules: Iterable[str]) -> set[str]:
        """Return the paths on which diagnostics about `modules` are reported."""
        module_paths, get_module_path = self.modules.paths_by_module, self.modules.get_module_path
        return {
            path
            for module in modules
            for path in module_paths.get(module) or [get_module_path(module)]
        }

    def _scan(self, paths: Set[str]) -> None:
        scanner = self.modules.scanner
        scan_results = self.files.scan(_add_directive_search(scanner), paths) if scanner else {}
        self._discard_scans(self._scanned_paths & paths)
        self._scanned_paths |= paths
        for path in paths:
            scan_result = scan_results.get(path, ([], True))
            if isinstance(scan_result, ReadFailure):
                self._read_failures[path], scan_result = scan_result, ([], False)
            self._statements_by_path[path], may_have_directive = scan_result
            if not may_have_directive:
                self.paths_without_directives.add(path)

    def _discard_scans(self, paths: Set[str]) -> None:
        self._scanned_paths -= paths
        self.paths_without_directives -= paths
        for path in paths:
            self._read_failures.pop(path, None)
            self._statements_by_path.pop(path, None)
            self._resolved_by_path.pop(path, None)
            self._statements_by_target.pop(path, None)
            self._spans_by_path.pop(path, None)
            self._line_indexes.pop(path, None)

    def _get_span(self, path: str, statement: ImportStatement) -> Span:
        spans = self._spans_by_path.setdefault(path, {})
        if statement not in spans:
            spans[statement] = self._get_line_index(path).get_span(statement.start, statement.end)
        return spans[statement]

    def _get_line_index(self, path: str) -> LineIndex:
        if path not in self._line_indexes:
            if len(self._line_indexes) >= _MAX_LINE_INDEX_COUNT:
                self._line_indexes.clear()
            self._line_indexes[path] = LineIndex(self.files.read(path))
        return self._line_indexes[path]

    def _refresh_edges(self, modules: Set[str]) -> dict[str, set[str]]:
        changes: dict[str, set[str]] = {}
        for runtime_only, graph in self._graphs.items():
            for module in modules - graph.unloaded_modules:
                targets = self._resolve_targets(module, runtime_only)
                if changed := graph.set_imports(module, targets):
                    changes.setdefault(module, set()).update(changed)
        return changes

    def _load_imports(
        self, runtime_only: bool, modules: Set[str]
    ) -> Iterator[tuple[str, set[str]]]:
        module_paths = self.modules.paths_by_module
        self._scan(
            {
                path
                for module in modules
                for path in module_paths[module]
                if path not in self._statements_by_path
            }
        )
        return ((module, self._resolve_targets(module, runtime_only)) for module in modules)

    def _resolve_targets(self, module: str, runtime_only: bool) -> set[str]:
        resolve = self.modules.resolve
        all_targets: set[str] = set()
        for path in self.modules.paths_by_module[module]:
            for statement in self.get_statements(path):
                if not (runtime_only and statement.is_type_only):
                    all_targets.update(targets := resolve(path, statement))
                    if type(targets) is UnresolvedTargets:
                        self.paths_with_unresolved_imports.add(path)
        # With one object for each name, the saved graph is smaller and loads faster.
        return set(map(intern, all_targets))


def _add_directive_search(
    scanner: Scanner[list[ImportStatement]],
) -> Scanner[tuple[list[ImportStatement], bool]]:
    """Return a scanner that also tells whether a file may have an inline suppression."""
    return Scanner(
        scanner.name,
        lambda path, source: (scanner.scan(path, source), DIRECTIVE_PREFIX in source),
        scanner.variant,
    )
