"""The types that `Project` queries return, and the few helpers that need no project.

Every import is lazy, so importing a name from here loads only the module that defines it.
"""

lazy from specrail_analyzers.boundaries.configs import RULE_FILES
lazy from specrail_analyzers.boundaries.javascript.manifests import as_object, parse_json
lazy from specrail_analyzers.boundaries.layering import compute_layers
lazy from specrail_analyzers.ide.completion import IdCompletion
lazy from specrail_analyzers.ide.config_completion import ConfigCompletion
lazy from specrail_analyzers.ide.impact import Impact, ImpactQuery, export_impact, iter_impact_lines
lazy from specrail_analyzers.ide.implementations import ServedRequirement
lazy from specrail_analyzers.ide.import_queries.import_chains import ImportEdge
lazy from specrail_analyzers.ide.import_queries.layer_inference import InferredLayers
lazy from specrail_analyzers.ide.import_queries.package_graph import PackageEdge, PackageGraph
lazy from specrail_analyzers.ide.qualification import FeatureCandidate
lazy from specrail_analyzers.ide.suggestions.ranking import SuggestedTest, SuggestionRanking
lazy from specrail_analyzers.ide.suppression_changes import (
    BaselineUpdate,
    find_new_suppressions,
    is_baseline_subset,
)
lazy from specrail_analyzers.ide.task_items import (
    TaskItem,
    check_task_item,
    find_task_item,
    parse_task_items,
)
lazy from specrail_analyzers.languages.added_comments import diff_comments
lazy from specrail_analyzers.languages.bindings import SourceTest
lazy from specrail_analyzers.languages.imports import JAVASCRIPT_SUFFIXES
lazy from specrail_analyzers.languages.markdown import MarkdownDocument
lazy from specrail_analyzers.languages.mutations import Mutant, list_mutants
lazy from specrail_analyzers.languages.statements import StatementIndex
lazy from specrail_analyzers.languages.titles import WILDCARD
lazy from specrail_analyzers.specs.delivery.cases import CaseResult, read_junit
lazy from specrail_analyzers.specs.delivery.export import export_trace
lazy from specrail_analyzers.specs.delivery.merging import (
    find_key_renames,
    merge_exports,
    merge_notices,
    relocate_paths,
    relocate_status,
)
lazy from specrail_analyzers.specs.delivery.presentation import (
    EvidenceEntry,
    format_task_progress,
    is_uncorroborated,
    iter_evidence_lines,
    list_evidence_entries,
    summarize_evidence,
)
lazy from specrail_analyzers.specs.delivery.results import RunResults
lazy from specrail_analyzers.specs.delivery.states import (
    OUTCOME_PRECEDENCE,
    STATE_DESCRIPTIONS,
    BoundTest,
    DeliveryState,
    Evidence,
    EvidenceKind,
    Outcome,
    RequirementStatus,
    SpecStatus,
    TaskProgress,
    TaskStatus,
    Trace,
    format_state,
)
lazy from specrail_analyzers.specs.model import Requirement
lazy from specrail_analyzers.specs.path_classifier import (
    DEFAULT_SPEC_LOCATIONS,
    PathClassifier,
    get_path_classifier,
    is_fixture_path,
)
lazy from specrail_analyzers.specs.report_data.code_references import CodeReference
lazy from specrail_analyzers.specs.verification.records import (
    FileLines,
    RecordedMutant,
    RecordedTest,
    RecordFiles,
    Records,
    compute_digest,
    encode_records,
    format_ranges,
    parse_ranges,
)
lazy from specrail_analyzers.specs.verification.source_changes import (
    SourceChange,
    list_source_changes,
)
lazy from specrail_analyzers.suppressions import BASELINE_PATH
lazy from specrail_analyzers.workspace.discovery import compile_globs
lazy from specrail_analyzers.workspace.file_source import ReadFailure, Scanner, to_source
lazy from specrail_analyzers.workspace.vfs import CacheSource, VirtualFileSystem

__all__ = [
    "BASELINE_PATH",
    "DEFAULT_SPEC_LOCATIONS",
    "JAVASCRIPT_SUFFIXES",
    "OUTCOME_PRECEDENCE",
    "RULE_FILES",
    "STATE_DESCRIPTIONS",
    "WILDCARD",
    "BaselineUpdate",
    "BoundTest",
    "CacheSource",
    "CaseResult",
    "CodeReference",
    "ConfigCompletion",
    "DeliveryState",
    "Evidence",
    "EvidenceEntry",
    "EvidenceKind",
    "FeatureCandidate",
    "FileLines",
    "IdCompletion",
    "Impact",
    "ImpactQuery",
    "ImportEdge",
    "InferredLayers",
    "MarkdownDocument",
    "Mutant",
    "Outcome",
    "PackageEdge",
    "PackageGraph",
    "PathClassifier",
    "ReadFailure",
    "RecordFiles",
    "RecordedMutant",
    "RecordedTest",
    "Records",
    "Requirement",
    "RequirementStatus",
    "RunResults",
    "Scanner",
    "ServedRequirement",
    "SourceChange",
    "SourceTest",
    "SpecStatus",
    "StatementIndex",
    "SuggestedTest",
    "SuggestionRanking",
    "TaskItem",
    "TaskProgress",
    "TaskStatus",
    "Trace",
    "VirtualFileSystem",
    "as_object",
    "check_task_item",
    "compile_globs",
    "compute_digest",
    "compute_layers",
    "diff_comments",
    "encode_records",
    "export_impact",
    "export_trace",
    "find_key_renames",
    "find_new_suppressions",
    "find_task_item",
    "format_ranges",
    "format_state",
    "format_task_progress",
    "get_path_classifier",
    "is_baseline_subset",
    "is_fixture_path",
    "is_uncorroborated",
    "iter_evidence_lines",
    "iter_impact_lines",
    "list_evidence_entries",
    "list_mutants",
    "list_source_changes",
    "merge_exports",
    "merge_notices",
    "parse_json",
    "parse_ranges",
    "parse_task_items",
    "read_junit",
    "relocate_paths",
    "relocate_status",
    "summarize_evidence",
    "to_source",
]
