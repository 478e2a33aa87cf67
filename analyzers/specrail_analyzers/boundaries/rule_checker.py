"""Checks rules against one language's imports, and reports each violation on its statement."""

from collections.abc import Callable, Iterable, Iterator, Set
from itertools import pairwise

from specrail_analyzers.boundaries.checker import Checker, FixOptions, RuleInfo
from specrail_analyzers.boundaries.configs.rule_set import RuleSet
from specrail_analyzers.boundaries.constraints import Violation
from specrail_analyzers.boundaries.import_index import ImportIndex
from specrail_analyzers.boundaries.module_tree import AUXILIARY_DIRECTORIES, ModuleTree
from specrail_analyzers.boundaries.rule_state import RuleState
from specrail_analyzers.boundaries.unchecked_code import UncheckedCode
from specrail_analyzers.config.file import KeyPath
from specrail_analyzers.dependency_index import DependencyIndex
from specrail_analyzers.diagnostics import FILE_START, Diagnostic, RelatedLocation
from specrail_analyzers.workspace.vfs import VirtualFileSystem

# One import in a chain: the importer, the imported module, and the rule's `runtime_only`.
type _Step = tuple[str, str, bool]


class RuleChecker:
    def __init__(
        self,
        rule_set: RuleSet,
        files: VirtualFileSystem,
        modules: ModuleTree,
        is_reported: Callable[[str], bool] = bool,
    ) -> None:
        """Violations are reported only in the paths that `is_reported` accepts."""
        # The checkers, including this one, that apply the same config to other module trees.
        self.peers = [self]
        self._rule_set = rule_set
        self._is_reported = is_reported
        modules.track_external_submodules(
            name for rule, _ in rule_set.rules for name in rule.get_external_expressions()
        )
        self.imports = ImportIndex(files, modules, on_demand=True)
        # The steps that the diagnostics of each path show, and their locations by importer.
        self._chain_dependencies = DependencyIndex[str]()
        self._step_locations: dict[str, dict[_Step, RelatedLocation]] = {}
        self._rule_states: list[RuleState] = []
        self._alias_warnings: list[Diagnostic] = []
        self._build_rule_states()
        violating_paths = self.imports.get_module_paths(
            m for rule_state in self._rule_states for m in rule_state.violations
        )
        self.paths = violating_paths.union([rule_set.file.path], self.imports.unreadable_paths)
        self._unchecked_code = UncheckedCode(self.imports)
        self.paths |= self._unchecked_code.update(map(RuleState.get_coverage, self._rule_states))

    @property
    def is_incomplete(self) -> bool:
        has_config_error = any(states[0].get_errors(states) for states in self._get_peer_states())
        return has_config_error or bool(self.imports.unreadable_paths)

    def get_rules(self) -> list[RuleInfo]:
        return [
            states[0].info._replace(
                is_incomplete=bool(states[0].get_errors(states))
                or any(peer.imports.unreadable_paths for peer in self.peers)
            )
            for states in self._get_peer_states()
        ]

    def is_invalidated_by(self, path: str, is_added_or_removed: bool) -> bool:
        # Whether an unreadable file is reported depends on which modules the rules have to load.
        if is_added_or_removed and self.imports.unreadable_paths:
            return True
        return self.imports.modules.is_invalidated_by(path, is_added_or_removed)

    def update(self, changed: Set[str], added_or_removed: Set[str]) -> set[str]:
        imports, modules = self.imports, self.imports.modules
        # Adding or removing a file can move a violation to another path, so record the violations
        # first.
        previous_violations = self._collect_violations() if added_or_removed else None
        affected_modules = imports.apply_path_changes(added_or_removed)
        paths = {path for path in changed if path in modules.module_by_path}
        changes = imports.update(paths)
        existing_modules = affected_modules & modules.paths_by_module.keys()
        paths |= added_or_removed | imports.get_module_paths(existing_modules)
        violating_paths: set[str] = set()
        if affected_modules or (
            changes and any(rule_state.is_outdated for rule_state in self._rule_states)
        ):
            previous_violations = (
                self._collect_violations() if previous_violations is None else previous_violations
            )
            self._build_rule_states()
            violating_paths = {
                path for path, *_ in previous_violations ^ self._collect_violations()
            }.union(imports.unreadable_paths)
        elif changes:
            violating_paths = imports.get_module_paths(
                m for rule_state in self._rule_states for m in rule_state.update(changes)
            )
            self._alias_warnings = list(self._report_unresolved_aliases())
        violating_paths |= self._unchecked_code.update(
            map(RuleState.get_coverage, self._rule_states),
            paths,
            added_or_removed,
            has_new_edges=bool(changes),
        )
        self.paths.update(violating_paths, imports.unreadable_paths)
        edited_modules = filter(None, map(modules.module_by_path.get, paths))
        moved_steps = self._take_moved_steps(affected_modules.union(edited_modules))
        stale_paths = paths | violating_paths | self._chain_dependencies.get_dependents(moved_steps)
        return (
            stale_paths | {self._rule_set.file.path} if affected_modules or changes else stale_paths
        )

    def get_diagnostics(self, path: str) -> list[Diagnostic]:
        diagnostics = self.imports.get_read_diagnostics(path)
        if path == self._rule_set.file.path:
            diagnostics += [
                diagnostic
                for states in self._get_peer_states()
                for diagnostic in states[0].get_config_diagnostics(states)
            ]
            diagnostics += self._alias_warnings
        if not self._is_reported(path):
            return diagnostics
        diagnostics += self._unchecked_code.diagnostics_by_path.get(path, ())
        steps: set[_Step] = set()
        file_module = self.imports.modules.module_by_path.get(path, "")
        for module in self.imports.modules.iter_ancestors(file_module):
            for rule_state in self._rule_states:
                for violation in rule_state.get_violations(module):
                    diagnostics += self._make_diagnostics(path, rule_state, violation)
                    steps.update(_iter_later_steps(violation, rule_state))
        self._chain_dependencies.set_dependencies(path, steps)
        return diagnostics

    def iter_violating_paths(self, rule: str) -> Iterator[str]:
        for rule_state in self._rule_states:
            if rule_state.rule.name == rule:
                yield from self.imports.get_module_paths(rule_state.violations)

    def get_fix_options(self, diagnostic: Diagnostic) -> FixOptions:
        locations = [related[:2] for related in diagnostic.related]
        matching_states = (
            rule_state
            for rule_state in self._rule_states
            if rule_state.rule.name == diagnostic.rule
        )
        rule_state = next(
            rule_state for rule_state in matching_states if rule_state.info.location in locations
        )
        return FixOptions(
            rule_state.resolver.entry_points.get(diagnostic.subject, []), rule_state.runtime_only
        )

    def _report_unresolved_aliases(self) -> Iterator[Diagnostic]:
        """Report an import of `@/…` or `~/…` that was not resolved. No npm package has such
        a name.
        """
        if self.imports.modules.separator != "/":
            return
        graph = self.imports.get_graph(self._rule_states[0].runtime_only)
        unresolved = (
            name for name in graph.get_external_packages() if f"{name}/".startswith(("@/", "~/"))
        )
        product_imports = [
            (module, name)
            for name in unresolved
            for module in graph.get_importers(name)
            if AUXILIARY_DIRECTORIES.isdisjoint(module.split("/"))
        ]
        if product_imports:
            module, name = min(product_imports)
            alias = f"{name[0]}/*"
            message = f"Imports of {alias}, as in {module}, were not checked. "
            message += "Add the alias to `paths` in tsconfig.json."
            yield Diagnostic(*self._rule_states[0].info.location, "unchecked-rule", message, alias)

    def _get_peer_states(self) -> Iterable[list[RuleState]]:
        """Return the states of each rule in all peers. Only the first peer returns them."""
        states_by_key: dict[KeyPath, list[RuleState]] = {}
        for peer in self.peers if self is self.peers[0] else ():
            for state in peer._rule_states:
                states_by_key.setdefault(state.key, []).append(state)
        return states_by_key.values()

    def _collect_violations(self) -> set[tuple[str, int, int, frozenset[Violation]]]:
        """Return a (path, rule index, constraint index, violations) entry for each
        violating path.
        """
        return {
            (path, rule_index, *entry)
            for rule_index, rule_state in enumerate(self._rule_states)
            for module, violations in rule_state.violations.items()
            for path in self.imports.get_module_paths([module])
            for entry in violations.items()
        }

    def _build_rule_states(self) -> None:
        rule_states: list[RuleState] = []
        # A rule that depends on the modules matched by other rules is evaluated after them.
        rules = sorted(self._rule_set.rules, key=lambda entry: entry.rule.depends_on_other_rules)
        for configured_rule in rules:
            covered_modules = [
                name
                for state in rule_states
                if not state.rule.depends_on_other_rules
                for name in state.resolver.matched_modules
            ]
            rule_states.append(
                RuleState(configured_rule, self._rule_set, self.imports, covered_modules)
            )
        self._rule_states = rule_states
        self._alias_warnings = list(self._report_unresolved_aliases())

    def _make_diagnostics(
        self, path: str, rule_state: RuleState, violation: Violation
    ) -> Iterator[Diagnostic]:
        chain, rule, imports = violation.chain, rule_state.rule, self.imports
        if chain[1:]:
            if imports.modules.module_by_path[path] != chain[0]:
                return
            spans = imports.get_import_spans(path, chain[1], rule_state.runtime_only)
            # The first step of such a chain may be to the module's own package, with no statement.
            if rule_state.follows_package_init and chain[2:] and not spans:
                spans = [FILE_START] if imports.modules.is_within(*chain[:2]) else []
        else:
            spans = [FILE_START] if imports.modules.get_module_path(chain[0]) == path else []
        if not spans:
            return
        requirement_suffix = f" ({rule.requirement})" if rule.requirement else ""
        message = f'Breaks "{rule.name}"{requirement_suffix}: {violation.reason}'
        message += f" ({' → '.join(chain)})." if chain[1:] else "."
        message = f"{message} {' '.join(rule.broken_contract_guidance.split())}".rstrip()
        related = (
            *map(self._get_step_location, _iter_later_steps(violation, rule_state)),
            RelatedLocation(*rule_state.info.location, "The rule", kind="rule"),
        )
        subject, code = chain[:2][-1], "boundary-violation"
        for span in spans:
            yield Diagnostic(path, span, code, message, subject, related, rule.severity, rule.name)

    def _get_step_location(self, step: _Step) -> RelatedLocation:
        locations = self._step_locations.setdefault(step[0], {})
        if step not in locations:
            locations[step] = self._locate_step(*step)
        return locations[step]

    def _take_moved_steps(self, importers: Set[str]) -> list[_Step]:
        """Discard and return the steps from `importers` whose locations are outdated."""
        moved_steps = []
        for importer in self._step_locations.keys() & importers:
            locations = self._step_locations[importer]
            exists = importer in self.imports.modules.paths_by_module
            for step, location in list(locations.items()):
                if not exists or location != self._locate_step(*step):
                    del locations[step]
                    moved_steps.append(step)
        return moved_steps

    def _locate_step(self, importer: str, imported: str, runtime_only: bool) -> RelatedLocation:
        if locations := self.imports.get_import_locations(importer, imported, runtime_only):
            return RelatedLocation(*locations[0], f"{importer} imports {imported}")
        path = self.imports.modules.get_module_path(importer)
        return RelatedLocation(path, FILE_START, f"{imported} is initialized before {importer}")


def _iter_later_steps(violation: Violation, rule_state: RuleState) -> Iterator[_Step]:
    """Yield the steps of the chain after the offending import."""
    return ((*edge, rule_state.runtime_only) for edge in pairwise(violation.chain[1:]))


def link_peers(checkers: Iterable[RuleChecker]) -> list[Checker]:
    """Make `checkers`, which share a config file, report its rules and its errors once."""
    peers = list(checkers)
    for checker in peers:
        checker.peers = peers
    return list(peers)
