"""Reports the code that a rule covers and cannot check: unresolved imports and unscanned files."""

from collections.abc import Iterable, Iterator, Sequence, Set
from typing import NamedTuple

from specrail_analyzers.boundaries.constraints import Coverage
from specrail_analyzers.boundaries.graph import FilteredGraph
from specrail_analyzers.boundaries.import_index import ImportIndex
from specrail_analyzers.boundaries.module_tree import AUXILIARY_DIRECTORIES, MissingModule
from specrail_analyzers.diagnostics import FILE_START, Diagnostic
from specrail_analyzers.languages.file_types import get_suffix
from specrail_analyzers.languages.imports import ImportStatement
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import LineIndex
from specrail_analyzers.workspace.discovery import get_directory_prefix, iter_ancestor_paths
from specrail_analyzers.workspace.root import is_vendored

_FIXTURE_DIRECTORY = compile_lazily(r"(?:^|/)_*(?:test[_-]?)?fixtures?_*/")
# The headers of the blocks in which an import is allowed to fail.
_OPTIONAL_BLOCK = compile_lazily(rb"[ \t}]*+(?:try\b|except\b|catch\b|with [\w.]*suppress\()")
_MAX_BLOCK_BYTES = 2000


class RuleCoverage(NamedTuple):
    """The modules whose imports one rule depends on."""

    rule_name: str
    runtime_only: bool
    graph_view: FilteredGraph
    constraint_coverages: list[Coverage]


class _Gap(NamedTuple):
    """An unresolved import or an unscanned file, which is reported if a rule covers `module`."""

    module: str
    # Its message lacks the name of the rule.
    diagnostic: Diagnostic
    is_type_only: bool = False


type _MissingImport = tuple[ImportStatement, MissingModule]


class UncheckedCode:
    def __init__(self, imports: ImportIndex) -> None:
        self.diagnostics_by_path: dict[str, list[Diagnostic]] = {}
        self._imports = imports
        self._files = imports.files
        self._unscanned_paths = self._filter_unscanned(self._files.paths)
        self._gaps_by_path: dict[str, list[_Gap]] = {}
        # Whether each probed path is ignored or excluded, according to `_discovery`.
        self._is_ignored: dict[str, bool] = {}
        # The subset of those paths on which a gap's presence or absence depends.
        self._deciding_paths: set[str] = set()
        self._discovery = self._files.discovery
        self._directories: set[str] | None = None

    def update(
        self,
        rules: Iterable[RuleCoverage],
        edited_paths: Set[str] = frozenset(),
        added_or_removed: Set[str] = frozenset(),
        *,
        has_new_edges: bool = True,
    ) -> set[str]:
        """Apply the changes, and return the paths whose diagnostics have changed.

        `has_new_edges` must be True if the import graph, and so the coverage, may have changed.
        """
        self._unscanned_paths -= added_or_removed
        self._unscanned_paths |= self._filter_unscanned(added_or_removed & self._files.paths)
        has_new_ignore_rules = self._refresh_ignored()
        if has_new_ignore_rules or added_or_removed:
            self._gaps_by_path, self._directories, has_new_edges = {}, None, True
            self._deciding_paths = set()
        for path in edited_paths:
            self._gaps_by_path.pop(path, None)
        paths = self._imports.paths_with_unresolved_imports | self._unscanned_paths
        paths = paths.union(self.diagnostics_by_path) if has_new_edges else paths & edited_paths
        self._find_gaps(paths.difference(self._gaps_by_path))
        previous = {path: self.diagnostics_by_path.pop(path, None) for path in paths}
        gaps = [gap for path in paths for gap in self._gaps_by_path[path]]
        rule_names = _find_covering_rules(gaps, rules) if gaps else {}
        for gap in filter(rule_names.__contains__, gaps):
            message = f'Not checked against "{rule_names[gap]}": {gap.diagnostic.message}'
            diagnostic = gap.diagnostic._replace(message=message)
            self.diagnostics_by_path.setdefault(diagnostic.path, []).append(diagnostic)
        return {path for path in paths if previous[path] != self.diagnostics_by_path.get(path)}

    def _filter_unscanned(self, paths: Set[str]) -> set[str]:
        suffixes = self._imports.modules.unscanned_suffixes
        return {path for path in paths if path.endswith(suffixes)} if suffixes else set()

    def _find_gaps(self, paths: Set[str]) -> None:
        self._gaps_by_path |= {path: [] for path in paths}
        paths = {p for p in paths if not is_vendored(p) and not _FIXTURE_DIRECTORY.search(p)}
        for path in paths & self._unscanned_paths:
            if module := self._imports.modules.find_enclosing_module(path):
                message = (
                    f"Specrail cannot read the imports of .{get_suffix(path)} files. "
                    "To accept that, add the file to `exclude`."
                )
                diagnostic = Diagnostic(path, FILE_START, "unscanned-file", message, path)
                self._gaps_by_path[path].append(_Gap(module, diagnostic))
        missing_imports = {path: list(self._iter_missing_imports(path)) for path in paths}
        self._query_ignored(
            {
                probe
                for path, entries in missing_imports.items()
                for _, missing in entries
                for expected_path in missing.expected_paths
                for probe in (expected_path, _get_control_path(path, expected_path))
            }
        )
        for path, entries in missing_imports.items():
            if entries := [entry for entry in entries if not self._is_generated(path, entry[1])]:
                self._gaps_by_path[path] += self._iter_import_gaps(path, entries)

    def _iter_missing_imports(self, path: str) -> Iterator[_MissingImport]:
        for statement in self._imports.get_statements(path):
            missing = self._imports.modules.describe_missing_module(path, statement)
            if not missing or any(map(self._is_listed, missing.substitute_paths)):
                continue
            # Git lists a submodule or a symlink as a file, and rejects a path below it.
            directories = set(map(get_directory_prefix, missing.expected_paths))
            if all(self._files.paths.isdisjoint(iter_ancestor_paths(d)) for d in directories):
                yield statement, missing

    def _iter_import_gaps(self, path: str, entries: list[_MissingImport]) -> Iterator[_Gap]:
        source, module = self._files.read(path), self._imports.modules.module_by_path[path]
        line_index = LineIndex(source)
        for (start, end, specifier, _, is_type_only), missing in entries:
            if not _is_optional(source, start):
                message = f"{specifier} resolves to no module. {missing.hint}"
                span = line_index.get_span(start, end)
                diagnostic = Diagnostic(path, span, "unresolved-import", message, specifier)
                yield _Gap(module, diagnostic, is_type_only)

    def _is_listed(self, path: str) -> bool:
        """Return whether `path` is a file of the project, or a directory that contains one."""
        if self._directories is None:
            prefixes = set(map(get_directory_prefix, self._files.paths))
            self._directories = {name for p in prefixes for name in iter_ancestor_paths(p)}
        return path in self._files.paths or path in self._directories

    def _refresh_ignored(self) -> bool:
        """After a rescan, query `_deciding_paths` again, and return whether any answer changed."""
        if self._discovery is self._files.discovery:
            return False
        previous = {path: self._is_ignored[path] for path in self._deciding_paths}
        self._discovery, self._is_ignored = self._files.discovery, {}
        self._query_ignored(self._deciding_paths)
        return self._is_ignored != previous

    def _query_ignored(self, paths: set[str]) -> None:
        if unknown_paths := paths.difference(self._is_ignored):
            included = set(self._discovery.filter_included(unknown_paths))
            self._is_ignored |= {path: path not in included for path in unknown_paths}

    def _is_generated(self, importer: str, missing: MissingModule) -> bool:
        for path in missing.expected_paths:
            control_path = _get_control_path(importer, path)
            self._deciding_paths.update((path, control_path))
            if self._is_ignored[path] and not self._is_ignored[control_path]:
                return True
        return False


def _get_control_path(importer: str, expected_path: str) -> str:
    """Return a path beside `importer` with the suffix of `expected_path`.

    If that is ignored too, as with `*.js` in a project that compiles in place, then the ignore
    pattern is no evidence that `expected_path` is generated.
    """
    return f"{get_directory_prefix(importer)}control.{get_suffix(expected_path)}"


def _is_optional(source: bytes, offset: int) -> bool:
    """Return whether the statement at `offset` is in a `try` block, judging by indentation."""
    indent = offset
    for line in reversed(source[max(0, offset - _MAX_BLOCK_BYTES) : offset + 1].split(b"\n")):
        if (code := line.lstrip()) and len(line) - len(code) <= indent:
            if _OPTIONAL_BLOCK.match(line):
                return True
            indent = len(line) - len(code) - 1
    return False


def _find_covering_rules(gaps: Sequence[_Gap], rules: Iterable[RuleCoverage]) -> dict[_Gap, str]:
    """Map each of `gaps` that a rule covers to the name of the first such rule."""
    rule_names: dict[_Gap, str] = {}
    for rule in rules:
        pending = [
            gap
            for gap in gaps
            if gap not in rule_names and not (rule.runtime_only and gap.is_type_only)
        ]
        chained_modules = _find_chained_modules({gap.module for gap in pending}, rule)
        for gap in pending:
            path = gap.diagnostic.path
            # No import can load a notebook.
            is_chained = gap.module in chained_modules and not path.endswith(".ipynb")
            # A rule about every module is not meant for examples, docs and build scripts.
            is_auxiliary = not AUXILIARY_DIRECTORIES.isdisjoint(path.split("/"))
            if is_chained or any(
                gap.module in importers and (isinstance(importers, Set) or not is_auxiliary)
                for importers, _ in rule.constraint_coverages
            ):
                rule_names[gap] = rule.rule_name
    return rule_names


def _find_chained_modules(modules: set[str], rule: RuleCoverage) -> set[str]:
    """Return the `modules` that a chain from the source modules of `rule` reaches."""
    sources = [
        importers for importers, follows_chains in rule.constraint_coverages if follows_chains
    ]
    chained: set[str] = set()
    unchained: set[str] = set()
    # Each backward search ends at the nearest source, or at the result of an earlier search.
    for module in modules if sources else ():
        visited, frontier = {module}, {module}
        while frontier and chained.isdisjoint(frontier):
            if any(name in importers for importers in sources for name in frontier):
                break
            frontier = rule.graph_view.get_importers(frontier) - visited - unchained
            visited |= frontier
        if frontier:
            chained.add(module)
        else:
            unchained |= visited
    return chained
