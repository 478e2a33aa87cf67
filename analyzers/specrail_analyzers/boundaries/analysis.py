"""Runs the boundary checkers of every config that a project has, and merges their diagnostics."""

from collections.abc import Iterator, Set

from specrail_analyzers.boundaries.checker import Checker, RuleInfo
from specrail_analyzers.boundaries.configs import RULE_FILES, find_tool_configs
from specrail_analyzers.boundaries.sources import SourceLayout
from specrail_analyzers.config.file import ConfigFile
from specrail_analyzers.config.settings import LoadedConfig
from specrail_analyzers.diagnostics import Diagnostic
from specrail_analyzers.workspace.discovery import get_file_name
from specrail_analyzers.workspace.root import is_fixture_or_vendored
from specrail_analyzers.workspace.vfs import VirtualFileSystem
lazy from specrail_analyzers.boundaries.configs import import_linter, native, tach

# When more paths than this are added or removed at once, a rebuild is as fast as an incremental
# update.
_MAX_INCREMENTAL_PATH_COUNT = 100


class BoundaryAnalysis:
    def __init__(self, files: VirtualFileSystem) -> None:
        self.checkers: list[Checker] = []
        # The import-linter and tach configs that were read, and those that were skipped.
        self.tool_config_paths: list[str] = []
        self.skipped_config_paths: list[str] = []
        self._files = files
        self._sources: SourceLayout | None = None
        self._known_paths: set[str] = set()
        self._config_diagnostics: list[Diagnostic] = []
        self._module_paths: set[str] = set()

    @property
    def rule_count(self) -> int:
        return len(self.get_rules())

    @property
    def is_incomplete(self) -> bool:
        """Whether a config error or an unreadable file could be hiding violations."""
        errors = (
            path.code != "unchecked-rule" and path.severity != "warning"
            for path in self._config_diagnostics
        )
        return any(errors) or any(checker.is_incomplete for checker in self.checkers)

    def get_rules(self) -> list[RuleInfo]:
        rules = (rule for checker in self.checkers for rule in checker.get_rules())
        return list(dict.fromkeys(rules))

    def get_module_paths(self) -> Set[str]:
        return self._module_paths

    def filter_paths_without_directives(self, paths: Set[str]) -> set[str]:
        """Return those of `paths` in which the scan for imports saw no inline suppression."""
        indexes = (checker.imports for checker in self.checkers)
        return set[str]().union(*(index.paths_without_directives & paths for index in indexes))

    def get_paths_by_module(self) -> dict[str, list[str]]:
        """Return a file of each module. A name has several if several services define it."""
        paths_by_module: dict[str, set[str]] = {}
        for checker in self.checkers:
            for name, paths in checker.imports.modules.paths_by_module.items():
                paths_by_module.setdefault(name, set()).add(paths[0])
        return {name: sorted(paths) for name, paths in paths_by_module.items()}

    def update(self, changed: Set[str], config: LoadedConfig) -> set[str]:
        """Apply the `changed` paths, and return the paths whose diagnostics may have changed."""
        added_or_removed = {
            path for path in changed if (path in self._known_paths) != (path in self._files.paths)
        }
        self._known_paths ^= added_or_removed
        if self._needs_rebuild(changed, added_or_removed):
            previous_paths, previous_module_paths = self._get_diagnostic_paths(), self._module_paths
            self._rebuild(config)
            return (
                previous_paths
                | self._get_diagnostic_paths()
                | (previous_module_paths ^ self._module_paths)
            )
        stale_paths = {
            path for checker in self.checkers for path in checker.update(changed, added_or_removed)
        }
        self._module_paths -= added_or_removed
        for checker in self.checkers:
            self._module_paths |= added_or_removed & checker.imports.modules.module_by_path.keys()
        return stale_paths

    def iter_diagnostics(self, paths: Set[str]) -> Iterator[Diagnostic]:
        yield from (
            diagnostic for diagnostic in self._config_diagnostics if diagnostic.path in paths
        )
        for checker in self.checkers:
            for path in paths & checker.paths:
                yield from checker.get_diagnostics(path)

    def iter_violating_paths(self, rule: str) -> Iterator[str]:
        """Yield the paths that may violate the rule named `rule`."""
        return (path for checker in self.checkers for path in checker.iter_violating_paths(rule))

    def _get_diagnostic_paths(self) -> set[str]:
        config_error_paths = (diagnostic.path for diagnostic in self._config_diagnostics)
        return RULE_FILES.union(config_error_paths, *(checker.paths for checker in self.checkers))

    def _needs_rebuild(self, changed: Set[str], added_or_removed: Set[str]) -> bool:
        if self._sources is None or not RULE_FILES.isdisjoint(map(get_file_name, changed)):
            return True
        is_bulk_change = len(added_or_removed) > _MAX_INCREMENTAL_PATH_COUNT
        if is_bulk_change or not self._sources.is_unchanged_by(added_or_removed):
            return True
        return any(
            checker.is_invalidated_by(path, path in added_or_removed)
            for checker in self.checkers
            for path in changed
        )

    def _rebuild(self, config: LoadedConfig) -> None:
        self._known_paths = set(self._files.paths)
        files, config_errors = self._files, self._config_diagnostics
        config_errors.clear()
        sources = self._sources = SourceLayout(files, config.config.boundaries.source_roots)
        self.checkers, self.tool_config_paths, self.skipped_config_paths = [], [], []
        if config.config.boundaries.rules:
            self.checkers += native.create_checkers(config, sources, config_errors)
        for path, tool in find_tool_configs(files):
            if is_fixture_or_vendored(path):
                self.skipped_config_paths.append(path)
                continue
            self.tool_config_paths.append(path)
            create = tach.create_checkers if tool == "tach" else import_linter.create_checkers
            self.checkers += create(ConfigFile(files, path), sources, config_errors)
        self._module_paths = set[str]().union(
            *(checker.imports.modules.module_by_path for checker in self.checkers)
        )
