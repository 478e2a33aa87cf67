"""The incremental analysis of one project: changes invalidate paths, and a read
re-evaluates them.
"""

import os
import time
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from itertools import filterfalse, groupby
from typing import Literal, Self

from specrail_analyzers.boundaries.analysis import BoundaryAnalysis
from specrail_analyzers.cache import DiskCache
from specrail_analyzers.config.settings import CONFIG_FILES, Config, load_config
from specrail_analyzers.diagnostics import CODES, Diagnostic
from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.git.runner import GitError
from specrail_analyzers.sparse_checkout import check_sparse_checkout
from specrail_analyzers.state import get_state_home
from specrail_analyzers.suppressions.filter import SuppressionFilter
from specrail_analyzers.workspace.discovery import (
    get_file_name,
    get_parent_path,
)
from specrail_analyzers.workspace.nested_projects import NestedProject
from specrail_analyzers.workspace.root import find_root, is_fixture_or_vendored
from specrail_analyzers.workspace.vfs import (
    CacheSource,
    CheckoutFileSystem,
    OwnFiles,
    VirtualFileSystem,
)
lazy from specrail_analyzers.rule_bindings import RuleBindings
lazy from specrail_analyzers.spec_ownership import inspect_nested_project, may_be_spec
lazy from specrail_analyzers.specs.analysis import SpecAnalysis
lazy from specrail_analyzers.specs.delivery.base_check import check_commits_since
lazy from specrail_analyzers.specs.delivery.states import Trace
lazy from specrail_analyzers.specs.feature_mapping import FeatureMappingCheck
lazy from specrail_analyzers.specs.missing_specs import check_spec_settings
lazy from specrail_analyzers.specs.model import Requirement
lazy from specrail_analyzers.suppressions.baseline import check_baseline_growth

type AnalysisScope = Literal["specs", "boundaries"]

# A change to one of these can change which files belong to the project.
_DISCOVERY_FILES = {".gitignore", *CONFIG_FILES}
# Each added or removed path costs a git query. Above this count, a full rescan is faster.
_MAX_INCREMENTAL_PATH_COUNT = 5
# Up to these counts, repeating the work in each process costs less than saving its results.
_MAX_UNSAVED_CHANGE_COUNT = 12
_MAX_UNSAVED_EVALUATION_COUNT = 200


class Analysis:
    """A project's files, configuration and diagnostics.

    Paths are relative to `root` and use `/`. A change does no work until the next read. The spec
    modules are imported lazily, so a check of only the boundaries never loads them.
    """

    def __init__(
        self,
        root: str,
        *,
        cache: bool = True,
        only: AnalysisScope | None = None,
        copy_of: CacheSource | None = None,
        tracked_only: bool = False,
    ) -> None:
        self.root = root
        self._cache = DiskCache(copy_of.root if copy_of else root, enabled=cache)
        self.files = (
            CheckoutFileSystem(root, self._cache, copy_of)
            if copy_of
            else VirtualFileSystem(root, self._cache, tracked_only=tracked_only)
        )
        self._scope = only
        # While delivery checks are deferred, the paths that were evaluated without them.
        self._deferred_paths: set[str] | None = None
        self._loaded_config = load_config(self.files)
        # The lambda defers the import, which a project without nested ones never needs.
        self.files.inspect_nested_project = lambda *arguments: inspect_nested_project(*arguments)
        # The boundary rules never apply to a nested project, even if the specs do.
        self._own_files = OwnFiles(self.files)
        self._boundaries = BoundaryAnalysis(self._own_files.view)
        self._inherits_specs = False
        self._suppressions = SuppressionFilter(self.files, self._is_checked)
        self._specs: SpecAnalysis | None = None
        self._rule_bindings: RuleBindings | None = None
        self._feature_mapping_check: FeatureMappingCheck | None = None
        self._changed_paths = self.files.rescan(self._loaded_config.config.exclude)
        self._changed_paths.update(CONFIG_FILES)
        self._needs_rescan = self._has_git_changes = False
        self._added_or_removed: set[str] = set()
        self._stale_paths: set[str] = set()
        self._diagnostics_by_path: dict[str, list[Diagnostic]] = {}
        self._unreported_paths: set[str] = set()
        self._sparse_checkout_diagnostic: Diagnostic | None = None
        self._tracked_only = tracked_only
        self._is_checkout = copy_of is not None
        # The paths that changed, and those that were evaluated, since the analysis was saved.
        self._unsaved_changes: set[str] = set()
        self._unsaved_evaluations: set[str] = set()
        self._is_saved = False

    @classmethod
    def resume(
        cls,
        root: str,
        *,
        cache: bool = True,
        only: AnalysisScope | None = None,
        tracked_only: bool = False,
    ) -> Self | None:
        """Return the analysis that `save_cache` stored for these arguments, if there is one.

        Whatever has changed since, on disk or in git, is applied by the next read.
        """
        saved = DiskCache(root, enabled=cache).load(*_get_state_key(only, tracked_only))
        if not isinstance(analysis := saved.get("analysis"), cls):
            return None
        analysis._changed_paths |= analysis.files.discard_process_state()
        analysis._unreported_paths = set(analysis._diagnostics_by_path)
        analysis.inherits_specs = False
        if analysis._specs:
            analysis._specs.discard_process_state()
        analysis.refresh()
        analysis._update_file_list()
        return analysis

    @classmethod
    def open(
        cls, start: str | os.PathLike[str], *, cache: bool = True, only: AnalysisScope | None = None
    ) -> Self:
        """Open the project that contains the directory `start`."""
        root = find_root(os.fspath(start))
        return cls.resume(root, cache=cache, only=only) or cls(root, cache=cache, only=only)

    def enable_spec_analysis(self) -> None:
        """Add the spec analysis to a project that was opened with `only="boundaries"`."""
        self._scope, self._is_saved = None, False

    @contextmanager
    def defer_delivery_checks(self) -> Iterator[None]:
        """Omit the diagnostics that depend on evidence, which reads the git history.

        The first read after the block adds them.
        """
        deferred_paths = self._deferred_paths = set[str]()
        try:
            yield
        finally:
            self._deferred_paths = None
            if self._specs:
                paths = self._specs.get_status_paths() | self._specs.get_paths_with_suppressions()
                self._stale_paths.update(CONFIG_FILES, paths & deferred_paths)

    @property
    def inherits_specs(self) -> bool:
        """Whether an enclosing project checks this one's citations, so that this one does not."""
        return self._inherits_specs

    @inherits_specs.setter
    def inherits_specs(self, value: bool) -> None:
        if value != self._inherits_specs:
            self._inherits_specs, self._specs = value, None
            self._stale_paths |= self.files.paths | self._diagnostics_by_path.keys()

    def is_in_scope(self, code: str) -> bool:
        """Return whether `only` includes `code`, which is a code that a baseline can hold."""
        return self._scope != ("specs" if code == "boundary-violation" else "boundaries")

    def has_history_for(self, code: str) -> bool:
        """Return False if `code` depends on commits that a shallow clone may lack."""
        is_history_needed = code in ("stale-evidence", "status-drift")
        return not (is_history_needed and self.specs.tracker.ref_state.shallow_commits)

    def set_buffer(self, path: str, text: str | None) -> None:
        """Override the content of `path` with an editor's `text`. None removes the override."""
        if self.files.set_buffer(path, text):
            self._changed_paths.add(path)
            self._needs_rescan |= text is None and get_file_name(path) in _DISCOVERY_FILES

    def refresh(self, paths: Iterable[str] | None = None) -> None:
        """Invalidate the files or directories in `paths`. None rescans the whole project."""
        for path in paths or ():
            self.files.invalidate(path)
            self._changed_paths.add(path)
            self._needs_rescan |= (
                get_file_name(path) in _DISCOVERY_FILES
                or self._can_change_nesting(path)
                or len(self._added_or_removed) > _MAX_INCREMENTAL_PATH_COUNT
            )
            if not self._needs_rescan and self.files.can_change_listing(path):
                self._added_or_removed.add(path)
        if paths is None:
            self._needs_rescan = self._has_git_changes = True

    def refresh_git(self) -> None:
        """Invalidate the git refs and their commits."""
        self._has_git_changes = True

    @property
    def config(self) -> Config:
        self._apply_pending_changes()
        return self._loaded_config.config

    @property
    def config_diagnostics(self) -> list[Diagnostic]:
        self._apply_pending_changes()
        return self._loaded_config.diagnostics

    @property
    def boundaries(self) -> BoundaryAnalysis:
        self._apply_pending_changes()
        return self._boundaries

    @property
    def boundary_files(self) -> VirtualFileSystem:
        """The files to which boundary rules can apply."""
        self._apply_pending_changes()
        return self._own_files.view

    @property
    def suppressions(self) -> SuppressionFilter:
        self._evaluate()
        return self._suppressions

    @property
    def specs(self) -> SpecAnalysis:
        self._apply_pending_changes()
        assert self._specs, "this project was opened for boundaries only"
        return self._specs

    def get_directories(self) -> set[str]:
        """Return the directories in which a change can affect the analysis."""
        self._update_file_list()
        return self.files.discovery.list_directories()

    def get_file_directories(self) -> set[str]:
        """Return the directories that directly contain a project file. This reads none of them."""
        self._update_file_list()
        return set(map(get_parent_path, self.files.discovery.paths))

    def find_changed_unwatched_paths(self) -> set[str]:
        """Return the changed inputs that watches on `get_directories` may not have reported."""
        return self.files.probes.find_changed_paths()

    def get_diagnostics(self, path: str | None = None) -> list[Diagnostic]:
        """Return the sorted diagnostics of `path`, or of all files, with severities applied."""
        self._evaluate()
        paths = sorted(self._diagnostics_by_path) if path is None else [path]
        return [
            diagnostic for path in paths for diagnostic in self._diagnostics_by_path.get(path, ())
        ]

    def list_nested_projects(self) -> list[NestedProject]:
        """Return the projects directly nested in this one, without fixtures and vendored code."""
        self._update_file_list()
        projects = self.files.discovery.list_nested_projects()
        return [project for project in projects if not is_fixture_or_vendored(project.prefix)]

    def list_configs(self) -> list[str]:
        """Return the config files that this project reads: its own, import-linter's and tach's."""
        tool_paths = self.boundaries.tool_config_paths
        file = self._loaded_config.file
        return list(dict.fromkeys([file.path, *tool_paths] if file else tool_paths))

    def list_skipped_configs(self) -> list[str]:
        """Return the config files in directories of fixtures or vendored code."""
        tool_paths = self.boundaries.skipped_config_paths
        nested_paths = (p.config_path for p in self.files.discovery.list_nested_projects())
        return [*filter(is_fixture_or_vendored, nested_paths), *tool_paths]

    def get_baselined_diagnostics(self) -> list[Diagnostic]:
        """Return the sorted diagnostics that the baseline suppresses."""
        baselined = self.suppressions.baselined.values()
        return sorted(diagnostic for diagnostics in baselined for diagnostic in diagnostics)

    def take_changed_paths(self) -> set[str]:
        """Return the paths whose diagnostics have changed since the previous call."""
        self._evaluate()
        changed, self._unreported_paths = self._unreported_paths, set()
        return changed

    def check_against_base(self, base: str) -> list[Diagnostic]:
        """Return the diagnostics about the commits since the ref `base`."""
        diagnostics = []
        try:
            if self._scope != "boundaries":
                specs = self.specs
                diagnostics += check_commits_since(
                    base, specs.repository, specs.tracker.ref_state, specs.index, self.config.trace
                )
            growth = check_baseline_growth(self.suppressions.baseline, self.files, base)
            diagnostics += [d for d in growth if self.is_in_scope(d.code)]
        except GitError as error:
            raise SpecrailError(f"Cannot compare with {base}: {error}.") from error
        return self.apply_severity(diagnostics)

    def get_trace(
        self, requirements: Iterable[Requirement] | None = None, *, junit: Sequence[str] = ()
    ) -> Trace:
        """Return the status of `requirements`, or of all. `junit` lists test result files."""
        specs = self.specs
        if junit:
            specs.load_results(junit)
        else:
            specs.refresh_results()
        trace = specs.tracker.build_trace(
            specs.index.catalog if requirements is None else requirements
        )
        notices = trace.notices + specs.notices + specs.describe_unread_specs()
        if self._sparse_checkout_diagnostic:
            notices.append(self._sparse_checkout_diagnostic.message)
        return trace._replace(notices=notices)

    def save_cache(self) -> None:
        """Store the scan results and the state for `resume`, unless little has changed."""
        if not (self._cache.is_enabled and self._needs_save):
            return
        specs = self._specs
        self._is_saved, self._unsaved_changes, self._unsaved_evaluations = True, set(), set()
        with self.files.save_cache():
            if specs:
                specs.save_cache()
            if not self._is_checkout and (specs is None or specs.is_reproducible):
                self._cache.store(
                    *_get_state_key(self._scope, self._tracked_only), {"analysis": self}
                )

    @property
    def _needs_save(self) -> bool:
        return (
            not self._is_saved
            or len(self._unsaved_changes) > _MAX_UNSAVED_CHANGE_COUNT
            or len(self._unsaved_evaluations) > _MAX_UNSAVED_EVALUATION_COUNT
            or (self._specs is not None and self._specs.needs_save)
        )

    def _can_change_nesting(self, path: str) -> bool:
        """Return whether a change at `path` can remove a nested project, or its first or last
        spec.
        """
        discovery = self.files.discovery
        if any(f"{file}/".startswith(f"{path}/") for file in discovery.list_nesting_inputs()):
            return True
        is_shared = discovery.is_in_nested_project(path) and discovery.is_in_project(path)
        return is_shared and may_be_spec(path)

    def _apply_pending_changes(self) -> None:
        self._update_file_list()
        changed, self._changed_paths = self._changed_paths, set()
        unscanned_paths = changed
        if self._scope != "boundaries" and self._specs is None:
            self._specs = SpecAnalysis(self.files, self._cache, self._loaded_config.config)
            unscanned_paths = changed | self.files.paths
        self._stale_paths |= self._suppressions.update(changed, self._loaded_config)
        if unscanned_paths:
            self._stale_paths |= unscanned_paths
            self._unsaved_changes |= unscanned_paths
            if self._specs:
                if not self._inherits_specs:
                    self._stale_paths |= self._specs.update(unscanned_paths)
                specs_config = self._loaded_config.config.specs
                if specs_config.features or specs_config.paths or specs_config.pattern:
                    self._stale_paths.update(CONFIG_FILES)
            self._update_boundaries(changed)
            self._update_sparse_checkout_diagnostic()
        if self._has_git_changes and self._specs:
            self._stale_paths |= self._specs.refresh_git_state()
        self._has_git_changes = False

    def _update_sparse_checkout_diagnostic(self) -> None:
        previous = self._sparse_checkout_diagnostic
        current = self._sparse_checkout_diagnostic = check_sparse_checkout(self.files)
        self._stale_paths |= {diagnostic.path for diagnostic in (previous, current) if diagnostic}

    def _update_boundaries(self, changed: Set[str]) -> None:
        changed = self._own_files.update(changed)
        rules = self._loaded_config.config.boundaries.rules
        if self._specs and not self._rule_bindings and any("requirement" in r for r in rules):
            self._rule_bindings = RuleBindings(self._boundaries, self._suppressions)
        # A requirement's state can depend on a rule, so rule bindings need the boundaries too.
        if self._scope != "specs" or self._rule_bindings:
            self._stale_paths |= self._boundaries.update(changed, self._loaded_config)
        if self._specs and self._rule_bindings:
            self._stale_paths |= self._rule_bindings.update(self._specs)

    def _update_file_list(self) -> None:
        added_or_removed, self._added_or_removed = self._added_or_removed, set()
        if self._needs_rescan or (
            added_or_removed and not self.files.refresh_paths(added_or_removed)
        ):
            self._needs_rescan = False
            # An ignore file outside the project can change which missing files count as generated.
            self._changed_paths.add(".gitignore")
            nested_projects = self.files.discovery.nested_projects
            self._changed_paths |= self.files.rescan(self._loaded_config.config.exclude)
            if nested_projects != self.files.discovery.nested_projects:
                # The files of past commits, too, may have moved between the projects.
                self._specs = None
                self._stale_paths |= self._diagnostics_by_path.keys()
        if not self._changed_paths.isdisjoint(CONFIG_FILES):
            self._changed_paths |= self._reload_config()

    def _reload_config(self) -> set[str]:
        """Reload the config, and return the paths that a changed `exclude` added or removed."""
        previous = self._loaded_config.config
        self._loaded_config = load_config(self.files)
        config = self._loaded_config.config
        has_new_exclude = previous.exclude != config.exclude
        if has_new_exclude or previous.specs != config.specs or previous.trace != config.trace:
            self._specs = None
        self._stale_paths.update(CONFIG_FILES)
        if previous != config:
            self._stale_paths |= self.files.paths | self._diagnostics_by_path.keys()
        return self.files.rescan(config.exclude) if has_new_exclude else set()

    def _evaluate(self) -> None:
        self._apply_pending_changes()
        if self._specs:
            if self._stale_paths:
                self._specs.refresh_results()
            self._stale_paths |= self._specs.take_result_changes()
        stale_paths, self._stale_paths = self._stale_paths, set()
        if not stale_paths:
            return
        self._unsaved_evaluations |= stale_paths
        if self._deferred_paths is not None:
            self._deferred_paths |= stale_paths
        stale_paths |= self._suppressions.get_dependent_paths()
        raw_diagnostics: dict[str, list[Diagnostic]] = {}
        for diagnostic in self._iter_raw_diagnostics(stale_paths):
            raw_diagnostics.setdefault(diagnostic.path, []).append(diagnostic)
        # Without the spec scan, only the files that the rules cover are searched for suppressions.
        paths_with_suppressions = (
            self._specs.get_paths_with_suppressions()
            if self._specs and not self._inherits_specs
            else self._boundaries.get_module_paths()
        )
        unmarked_paths = self._boundaries.filter_paths_without_directives(stale_paths)
        unsuppressed = self._suppressions.apply(
            stale_paths, raw_diagnostics, paths_with_suppressions, unmarked_paths
        )
        for path in unsuppressed.keys() | (stale_paths & self._diagnostics_by_path.keys()):
            diagnostics = self.apply_severity(unsuppressed.get(path, []))
            if diagnostics and self.files.discovery.is_in_nested_project(path):
                diagnostics = list(filterfalse(_is_unused_boundary_suppression, diagnostics))
            if diagnostics != self._diagnostics_by_path.pop(path, []):
                self._unreported_paths.add(path)
            if diagnostics:
                self._diagnostics_by_path[path] = diagnostics

    def _iter_raw_diagnostics(self, paths: Set[str]) -> Iterable[Diagnostic]:
        yield from (
            diagnostic for diagnostic in self._loaded_config.diagnostics if diagnostic.path in paths
        )
        if self._sparse_checkout_diagnostic and self._sparse_checkout_diagnostic.path in paths:
            yield self._sparse_checkout_diagnostic
        diagnostics: Iterable[Diagnostic] = (
            self._boundaries.iter_diagnostics(paths) if self._scope != "specs" else ()
        )
        if self._rule_bindings:
            diagnostics = map(self._rule_bindings.add_requirement_link, diagnostics)
            yield from self._rule_bindings.iter_diagnostics(paths)
        yield from diagnostics
        if self._specs:
            yield from self._specs.iter_diagnostics(paths)
            if self._deferred_paths is None:
                yield from self._specs.iter_delivery_diagnostics(paths)
            yield from self._check_feature_mapping(self._specs, paths)
            if not paths.isdisjoint(CONFIG_FILES):
                index = self._specs.index
                errors = check_spec_settings(self._loaded_config, index, self.files.paths)
                yield from (error for error in errors if error.path in paths)

    def _check_feature_mapping(self, specs: SpecAnalysis, paths: Set[str]) -> Iterable[Diagnostic]:
        config, file = self._loaded_config.config, self._loaded_config.file
        if not (config.specs.features and file and file.path in paths):
            return ()
        self._feature_mapping_check = self._feature_mapping_check or FeatureMappingCheck()
        return self._feature_mapping_check.iter_diagnostics(
            self._loaded_config, specs.index.catalog.features, self.files.paths
        )

    def _is_checked(self, code: str) -> bool:
        """Return whether the check for `code` ran fully. If not, its suppressions are not
        unused.
        """
        if code != "boundary-violation":
            is_complete = self._scope is None and self._deferred_paths is None
            return is_complete and not self._inherits_specs and self.has_history_for(code)
        return self._scope != "specs" and not (
            self._loaded_config.diagnostics or self._boundaries.is_incomplete
        )

    def apply_severity(self, diagnostics: list[Diagnostic]) -> list[Diagnostic]:
        adjusted, overrides = [], self._loaded_config.config.severity
        for diagnostic in diagnostics:
            code = diagnostic.code
            severity = overrides.get(code) or diagnostic.severity or CODES[code].severity
            if severity == diagnostic.severity:
                adjusted.append(diagnostic)
            elif severity != "off":
                adjusted.append(diagnostic._replace(severity=severity))
        # The diagnostics are nearly sorted, so this is faster than removing duplicates with a set.
        return [diagnostic for diagnostic, _ in groupby(sorted(adjusted))]


def _get_state_key(only: AnalysisScope | None, tracked_only: bool) -> tuple[str, object]:
    """Return the name and the variant of a saved analysis in the cache."""
    name = f"analysis-{only or 'all'}{'-tracked' if tracked_only else ''}"
    # These locate the records of `verify`, and convert the dates in specs.
    return name, (get_state_home(), time.tzname, time.timezone, time.altzone)


def _is_unused_boundary_suppression(diagnostic: Diagnostic) -> bool:
    """In a nested project's file, only that project can tell whether such a comment is unused."""
    return (diagnostic.code, diagnostic.subject) == ("unused-exception", "boundary-violation")
