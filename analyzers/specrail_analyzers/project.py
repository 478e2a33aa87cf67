"""The facade of the analyzers: open a `Project`, apply changes, then query it.

The queries are implemented in `ide`, and each of its modules is imported on first use.
`specrail_analyzers.api` exports the types of their results.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set

from specrail_analyzers.analysis import Analysis, AnalysisScope
from specrail_analyzers.boundaries.checker import RuleInfo
from specrail_analyzers.diagnostics import (
    Diagnostic,
    Location,
    QuickFix,
    Span,
    TextEdit,
    WorkspaceEdit,
)
lazy from specrail_analyzers.ide import (
    binding_fixes,
    completion,
    config_completion,
    id_allocation,
    implementations,
    navigation,
    qualification,
    rename,
    spec_fixes,
    spec_overview,
    suppression_changes,
    task_items,
)
lazy from specrail_analyzers.ide.import_fixes.fixes import iter_boundary_fixes
lazy from specrail_analyzers.ide.import_queries import import_chains, layer_inference, package_graph
lazy from specrail_analyzers.ide.suggestions import queries as suggestion_queries
lazy from specrail_analyzers.ide.suggestions.ranking import SuggestedTest, SuggestionRanking
lazy from specrail_analyzers.specs import selection
lazy from specrail_analyzers.specs.catalog import Catalog
lazy from specrail_analyzers.specs.delivery.states import BoundTest, RequirementStatus
lazy from specrail_analyzers.specs.model import Requirement
lazy from specrail_analyzers.specs.references import Citation
lazy from specrail_analyzers.specs.report_data.uncommitted import find_uncommitted
lazy from specrail_analyzers.specs.resolved_references import ResolvedReference
lazy from specrail_analyzers.specs.resolver import Resolution
lazy from specrail_analyzers.specs.verification.results import VerificationResults
lazy from specrail_analyzers.specs.verification.survivors import SurvivorIndex

__all__ = ["AnalysisScope", "Project"]


class Project(Analysis):
    """An `Analysis` with the queries that the front ends use.

    Lines and columns count characters from 1. The inherited `specs`, `boundaries` and
    `suppressions` are internal to the analyzers.
    """

    # Requirements

    @property
    def requirements(self) -> Catalog:
        return self.specs.index.catalog

    def is_spec(self, path: str) -> bool:
        """Return whether `path` is a spec, by its location or by a dedicated tool's format."""
        return self.specs.index.is_spec(path)

    def select_requirements(
        self, text: str, *, includes_ambiguous: bool = False
    ) -> list[Requirement]:
        """Return the requirements that `text` names by ID or by spec.

        With `includes_ambiguous`, an ambiguous ID selects all its candidates.
        """
        index = self.specs.index
        return selection.select_requirements(index, text, includes_ambiguous=includes_ambiguous)

    def find_requirements(self, *names: str) -> list[Requirement]:
        """Return the distinct requirements in `names`. An unknown name raises `SpecrailError`."""
        index = self.specs.index
        by_key = {
            requirement.key: requirement
            for name in names
            for requirement in selection.find_requirements(index, name)
        }
        return list(by_key.values())

    def search_requirements(self, query: str) -> Iterator[Requirement]:
        return navigation.search_requirements(self.specs.index, query)

    def resolve_citations(self, lines: Sequence[str]) -> Iterator[tuple[Citation, Resolution]]:
        """Resolve the citations in text that is not a project file, such as an issue title."""
        return selection.resolve_citations(self.specs.index, tuple(lines))

    def iter_references(self, requirement: Requirement) -> Iterator[tuple[str, ResolvedReference]]:
        """Yield each reference to `requirement`, with the path of its file."""
        return self.specs.index.iter_references(requirement.key)

    def get_status(self, requirement: Requirement) -> RequirementStatus:
        return self.specs.tracker.get_status(requirement)

    def find_bound_tests(self, requirement: Requirement) -> Sequence[BoundTest]:
        """Return the `tests` of its status, without reading the git history."""
        return self.specs.tracker.find_bound_tests(requirement)

    def describe_next_step(self, status: RequirementStatus) -> str:
        """Return what would raise the state of `status`, or "" if it needs no work."""
        is_open = status.branch_state.is_open
        return self.specs.tracker.format_next_step(status).strip() if is_open else ""

    def load_requirements_at(self, commit: str) -> Catalog:
        return spec_overview.load_catalog_at(self, commit)

    def get_spec_overview(self) -> spec_overview.SpecOverview:
        return spec_overview.build_spec_overview(self)

    def propose_spec_paths(self) -> list[str]:
        """Return the files that seem to define the IDs that code cites, if no spec defines any."""
        return [candidate.path for candidate in self.specs.missing_specs.candidates]

    def find_uncommitted(self, commit: str, paths: Iterable[str]) -> list[str]:
        """Return those of `paths` whose content differs from `commit`."""
        return find_uncommitted(self.files, commit, paths)

    # Task lists

    def list_task_items(self, path: str) -> list[task_items.TaskItem]:
        """Return the tasks of `path`, which are none unless it is a task list with checkboxes."""
        if path not in self.files.paths or not task_items.is_buildable_task_file(path):
            return []
        return task_items.parse_task_items(path, "\n".join(self.files.read_lines(path)).encode())

    def find_task_requirements(self, item: task_items.TaskItem) -> list[Requirement]:
        return task_items.find_cited_requirements(self.specs.index, item)

    # Verification

    @property
    def verification(self) -> VerificationResults:
        """The latest results of `verify`, applied to the current files."""
        self.specs.refresh_verification()
        return self.specs.verification

    @property
    def surviving_mutants(self) -> SurvivorIndex:
        """The mutants that survived `verify --mutate`, applied to the current files."""
        self.specs.refresh_verification()
        return self.specs.survivors

    def iter_implementations(
        self, path: str, line: int | None = None
    ) -> Iterator[implementations.Implementation]:
        """Yield the functions of `path` that serve a requirement, or only those around `line`."""
        if self.verification.has_executed_lines(path):
            yield from implementations.iter_implementations(self.specs, self.files, path, line)

    def find_implementations(self, requirement: Requirement) -> list[Location]:
        self.specs.refresh_verification()
        return implementations.find_implementations(self.specs, self.files, requirement)

    # Suggestions

    def has_test_files(self) -> bool:
        return suggestion_queries.has_test_files(self.files)

    def filter_unbound_requirements(self, requirements: Iterable[Requirement]) -> list[Requirement]:
        """Return those of `requirements` that are not retired, and have no bound test."""
        return suggestion_queries.filter_unbound_requirements(self.specs, requirements)

    def create_suggestion_ranking(self, requirements: Iterable[Requirement]) -> SuggestionRanking:
        return suggestion_queries.create_ranking(self.specs.index, self.files, requirements)

    def compute_binding_edit(self, key: str, test: SuggestedTest) -> TextEdit | None:
        """Return the edit that binds `test` to the requirement `key`, if both still exist."""
        return suggestion_queries.compute_binding_edit(self.specs.index, self.files, key, test)

    # Navigation

    def iter_symbols(self, path: str, lines: range | None = None) -> Iterator[navigation.Symbol]:
        return navigation.iter_symbols(self.specs.index, path, lines)

    def find_symbol_at(self, path: str, line: int, column: int) -> navigation.Symbol | None:
        return navigation.find_symbol_at(self.specs.index, path, line, column)

    def get_symbol_statuses(self, symbol: navigation.Symbol) -> list[RequirementStatus]:
        """Return the status of each requirement of `symbol`, with the latest test results."""
        self.specs.refresh_results()
        return [self.get_status(requirement) for requirement in symbol.requirements]

    def iter_annotations(self, path: str) -> Iterator[tuple[navigation.Symbol, RequirementStatus]]:
        return navigation.iter_annotations(self.specs, path)

    def find_references(
        self, requirements: Sequence[Requirement], *, includes_definitions: bool = False
    ) -> list[Location]:
        index = self.specs.index
        return navigation.find_references(
            index, requirements, includes_definitions=includes_definitions
        )

    def find_requirements_on_line(self, path: str, line: int) -> list[Requirement]:
        return navigation.find_requirements_on_line(self.specs.index, path, line)

    def find_last_line(self, requirement: Requirement) -> int:
        return navigation.find_last_line(self.specs.index, requirement)

    # Editing

    def complete_id(
        self, path: str, line: int, column: int
    ) -> tuple[Span, list[completion.IdCompletion]]:
        """Return the span of the partial ID before a position, and its completions."""
        line_prefix = self.files.read_line(path, line)[: column - 1]
        partial_id, completions = completion.complete_id(self.specs.index, path, line_prefix)
        end = len(line_prefix) + 1
        return Span(line, end - len(partial_id), end), completions

    def complete_free_id(self, path: str, span: Span) -> list[id_allocation.FreeId]:
        """Return the unused IDs that could replace `span`, if it is where a spec defines one."""
        if not self.is_spec(path):
            return []
        return id_allocation.complete_free_id(self.specs, self.files, Location(path, span))

    def complete_feature(
        self, path: str, line: int, column: int
    ) -> list[completion.FeatureCompletion]:
        line_prefix = self.files.read_line(path, line)[: column - 1]
        return completion.complete_feature(self.specs.index, path, line_prefix)

    def complete_config(
        self, path: str, line: int, column: int
    ) -> list[config_completion.ConfigCompletion]:
        if not config_completion.is_config_file(path):
            return []
        return config_completion.complete_config(
            self.files, path, line, column, lambda: self.requirements.features.scopes
        )

    def describe_config_token(self, path: str, line: int, column: int) -> tuple[Span, str] | None:
        if not config_completion.is_config_file(path):
            return None
        return config_completion.describe_config_token(self.files, path, line, column)

    def find_renamable_symbol(self, path: str, line: int, column: int) -> navigation.Symbol | None:
        return rename.find_renamable_symbol(self.specs.index, self.files, path, line, column)

    def compute_rename_edits(self, requirement: Requirement, name: str) -> WorkspaceEdit:
        return rename.compute_rename_edits(self.specs, self.files, requirement, name)

    def get_quick_fixes(self, diagnostic: Diagnostic) -> list[QuickFix]:
        if diagnostic.code == "duplicate-requirement":
            return [*id_allocation.iter_renumbering_fixes(diagnostic, self.specs, self.files)]
        return [
            *spec_fixes.iter_spec_fixes(diagnostic, self.specs.index, self.files),
            *iter_boundary_fixes(diagnostic, self),
        ]

    def count_ambiguous_citations(self, target: str) -> int:
        """Return the number of citations to qualify in the file or directory `target`."""
        lists = qualification.find_ambiguous_lists(self.specs.index, target)
        return sum(len(id_list.citations) for id_list in lists)

    def create_candidate_ranking(self, target: str) -> qualification.CandidateRanking:
        lists = qualification.find_ambiguous_lists(self.specs.index, target)
        return qualification.CandidateRanking(self.files, lists)

    def compute_qualifier_edits(self, target: str, scope: str) -> list[TextEdit]:
        return qualification.compute_qualifier_edits(self.specs.index, target, scope)

    def iter_binding_fixes(self, path: str, line: int) -> Iterator[QuickFix]:
        return binding_fixes.iter_binding_fixes(self.specs, self.files, path, line)

    # Boundaries

    @property
    def rule_count(self) -> int:
        return self.boundaries.rule_count

    def get_rules(self) -> list[RuleInfo]:
        return self.boundaries.get_rules()

    def get_module_paths(self) -> Set[str]:
        """Return the paths of the source files that the boundary rules apply to."""
        return self.boundaries.get_module_paths()

    def get_paths_by_module(self) -> Mapping[str, list[str]]:
        return self.boundaries.get_paths_by_module()

    def find_importers(self, name: str, *, runtime_only: bool) -> list[import_chains.ImportEdge]:
        """Return each import of the module, package or file `name` from outside it."""
        imports, [targets] = import_chains.resolve_module_names(self, name)
        return import_chains.find_importers(imports, targets, runtime_only=runtime_only)

    def find_import_chains(
        self, importer: str, imported: str, *, runtime_only: bool, limit: int | None = None
    ) -> tuple[list[list[import_chains.ImportEdge]], int]:
        """Return the `limit` shortest chains from `importer` to `imported`, and the total count."""
        imports, (sources, targets) = import_chains.resolve_module_names(self, importer, imported)
        chains = import_chains.find_import_chains(
            imports, sources, targets, runtime_only=runtime_only
        )
        located_chains = [
            list(import_chains.iter_chain_edges(imports, chain, runtime_only=runtime_only))
            for chain in chains[:limit]
        ]
        return located_chains, len(chains)

    def probe_import(self, path: str, imported: str) -> import_chains.ImportProbe:
        return import_chains.probe_import(self, path, imported)

    def get_package_graph(self, name: str, depth: int) -> package_graph.PackageGraph:
        return package_graph.get_package_graph(self, name, depth)

    def iter_summary_graphs(self) -> Iterator[package_graph.PackageGraph]:
        return package_graph.iter_summary_graphs(self)

    def iter_inferred_layers(self) -> Iterator[tuple[layer_inference.InferredLayers, str]]:
        return layer_inference.iter_inferred_layers(self)

    def compute_baseline_update(self) -> suppression_changes.BaselineUpdate:
        return suppression_changes.compute_baseline_update(self)
