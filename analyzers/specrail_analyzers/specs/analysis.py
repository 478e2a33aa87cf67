"""Produces the diagnostics about requirements: citations, links and delivery."""

import glob
import os
import time
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace
from itertools import chain

from specrail_analyzers.cache import DiskCache
from specrail_analyzers.config.settings import Config
from specrail_analyzers.diagnostics import Diagnostic
from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.git.refs import read_ref_state
from specrail_analyzers.languages.file_types import is_code, is_markdown
from specrail_analyzers.languages.registry import affects_matching
from specrail_analyzers.specs.delivery.cases import CaseResult, read_junit
from specrail_analyzers.specs.delivery.outcomes import OutcomeSources
from specrail_analyzers.specs.delivery.results import RunResults
from specrail_analyzers.specs.delivery.states import BoundTest
from specrail_analyzers.specs.delivery.status_file import check_status_file
from specrail_analyzers.specs.delivery.tracker import DeliveryTracker
from specrail_analyzers.specs.exemptions.index import ExemptionIndex
from specrail_analyzers.specs.index import SpecIndex
from specrail_analyzers.specs.missing_specs import MissingSpecCheck
from specrail_analyzers.specs.model import Spec
from specrail_analyzers.specs.prefilter import SUPPRESSION_MENTION
from specrail_analyzers.specs.prefix_statistics import PrefixStatistics
from specrail_analyzers.specs.untracked_targets import UntrackedTargets
from specrail_analyzers.specs.verification.results import VerificationResults
from specrail_analyzers.specs.verification.survivors import SurvivorIndex
from specrail_analyzers.workspace.discovery import get_file_name, get_parent_path
from specrail_analyzers.workspace.file_source import ReadFailure, report_read_failure
from specrail_analyzers.workspace.repository import Repository
from specrail_analyzers.workspace.signatures import StatSignature, is_racy, read_stat_signature
from specrail_analyzers.workspace.vfs import VirtualFileSystem
lazy from specrail_analyzers.specs.duplicate_order import DefinitionHistory

_SYMLINK_REASON = "It is a symbolic link, which is not followed. Replace it with its target."


class SpecAnalysis:
    """The spec analysis for one config. A config change needs a new instance."""

    def __init__(self, files: VirtualFileSystem, cache: DiskCache, config: Config) -> None:
        self.index = SpecIndex(files, config.specs)
        self.repository = Repository(files, cache)
        self.missing_specs = MissingSpecCheck(files, self.index)
        self.notices: list[str] = []
        self._files = files
        self._config = config
        self._tracker: DeliveryTracker | None = None
        # By path, the JUnit files that were read, or None if they must be read again.
        self._result_signatures: dict[str, StatSignature | None] | None = {}
        self.verification = VerificationResults(files)
        self.survivors = SurvivorIndex(files, self.index, self.verification)
        self._outcomes = OutcomeSources()
        # Whether new test results may have changed a state since `take_result_changes`.
        self._has_result_changes = False
        self._prefix_statistics = PrefixStatistics(self.index)
        self._exemptions = ExemptionIndex(files, self.index)
        self._untracked_targets = UntrackedTargets(files)
        self._symlink_paths: set[str] = set()
        self._definition_history: DefinitionHistory | None = None
        # The lambda defers the import, which a project without duplicates never needs.
        self.index.catalog.rank_duplicates = lambda rs: self.definition_history.compute_ages(rs)

    @property
    def definition_history(self) -> DefinitionHistory:
        if self._definition_history is None:
            self._definition_history = DefinitionHistory(self._files, self.repository, self.index)
        return self._definition_history

    @property
    def tracker(self) -> DeliveryTracker:
        """Created on first use, so that a project without requirements never reads git history."""
        if self._tracker is None:
            ref_state = read_ref_state(self._files.root, self._config.trace.default_branch)
            self._tracker = DeliveryTracker(
                self.repository, ref_state, self.index, self._config.trace
            )
        return self._tracker

    @property
    def needs_save(self) -> bool:
        return self._tracker is not None and self._tracker.needs_save

    @property
    def is_reproducible(self) -> bool:
        """Whether another process would derive the same results from the same files and refs."""
        return self._tracker is None or self._tracker.is_reproducible

    def save_cache(self) -> None:
        self.repository.save_cache()
        if self._tracker:
            self._tracker.mark_saved()

    def discard_process_state(self) -> None:
        """Discard the JUnit files that an earlier process passed to `load_results`."""
        if self._outcomes.prefers_reported:
            self._use_cases(())
            self._result_signatures = None

    def update(self, changed: Set[str]) -> set[str]:
        """Apply the `changed` paths, and return the paths whose diagnostics may have changed."""
        change = self.index.update(changed)
        if (cases := self._outcomes.reported.cases) and any(map(affects_matching, changed)):
            self._use_cases(cases, prefers_reported=self._outcomes.prefers_reported)
        stale_paths = set(change.paths)
        test_paths = self.verification.update(changed)
        self.survivors.update(changed, change)
        if self._tracker:
            stale_paths |= self._tracker.invalidate_tests(test_paths)
            stale_paths |= self._tracker.apply_index_change(change)
        stale_paths |= self._prefix_statistics.update(change.paths)
        stale_paths |= self._exemptions.update(change.paths)
        stale_paths |= self._untracked_targets.refresh()
        self._symlink_paths -= changed
        self._symlink_paths.update(filter(self._is_spec_symlink, changed))
        stale_paths |= self.missing_specs.update(change.paths)
        return stale_paths | self._find_status_files(stale_paths)

    def refresh_git_state(self) -> set[str]:
        """Apply a commit, pull or checkout, and return the paths whose diagnostics may have
        changed.
        """
        stale_paths = self._untracked_targets.refresh()
        if not (paths_with_duplicates := self.index.catalog.get_paths_with_duplicates()):
            self._definition_history = None
        elif self.definition_history.refresh_head():
            stale_paths |= self.update(paths_with_duplicates)
        if self._tracker is None:
            return stale_paths
        ref_state = read_ref_state(self._files.root, self._config.trace.default_branch)
        if ref_state == self._tracker.ref_state:
            return stale_paths
        self._tracker.set_ref_state(ref_state)
        return stale_paths | self.get_status_paths()

    def bind_rules(self, rules: dict[str, list[BoundTest]]) -> set[str]:
        """Bind boundary rules to requirements; return the paths whose diagnostics may have
        changed.
        """
        paths = self.tracker.bind_rules(rules) if rules or self._tracker else set()
        return paths | self._find_status_files(paths)

    def load_results(self, report_paths: Sequence[str]) -> None:
        """Use the JUnit files that the user named, in preference to recorded results."""
        self.refresh_verification()
        self._use_cases(_read_reports(report_paths), prefers_reported=True)

    def _use_cases(self, cases: Sequence[CaseResult], *, prefers_reported: bool = False) -> None:
        all_cases = chain(self._outcomes.reported.cases, cases)
        self._has_result_changes |= bool(self.verification.records.tests) or any(
            case.outcome == "failed" for case in all_cases
        )
        reported = RunResults(cases, self._files)
        self._outcomes = OutcomeSources(reported, self._outcomes.recorded, prefers_reported)
        self.tracker.set_outcomes(self._outcomes)

    def refresh_verification(self) -> None:
        """Reload the results of `verify`, if a run has changed them."""
        if self.verification.has_new_records:
            self.verification.reload()
            self._outcomes = replace(self._outcomes, recorded=self.verification)
            self._has_result_changes = True
            self.tracker.set_outcomes(self._outcomes)

    def refresh_results(self) -> None:
        """Reload the results of `verify` and of the files in `trace.junit`, if they changed."""
        self.refresh_verification()
        root, patterns = self._files.root, self._config.trace.junit
        report_paths = {
            p for pattern in patterns for p in glob.glob(pattern, root_dir=root, recursive=True)
        }
        paths, now = [os.path.join(root, path) for path in sorted(report_paths)], time.time_ns()
        signatures = {path: read_stat_signature(path, follow_symlinks=True) for path in paths}
        if signatures == self._result_signatures:
            return
        try:
            self._use_cases(_read_reports(paths))
            is_reliable = not any(is_racy(s, now) for s in filter(None, signatures.values()))
            self._result_signatures, self.notices = signatures if is_reliable else None, []
        except (SpecrailError, OSError) as error:
            # A test run may be writing the file. Without it, no test is known to fail.
            self._use_cases(())
            self._result_signatures, self.notices = None, [str(error)]

    def take_result_changes(self) -> set[str]:
        """Return the paths whose diagnostics new test results may have changed."""
        self.refresh_verification()
        has_changes, self._has_result_changes = self._has_result_changes, False
        status_paths = self.get_status_paths() if has_changes else set()
        return status_paths | self.survivors.refresh_diagnostics()

    def get_paths_with_suppressions(self) -> set[str]:
        return self.index.mention_index.get_dependents([SUPPRESSION_MENTION])

    def describe_unread_specs(self) -> list[str]:
        """Return a notice for each spec whose requirements are missing from the trace."""
        reasons = dict.fromkeys(self._symlink_paths, _SYMLINK_REASON) | {
            path: failure.reason
            for path, failure in self.index.read_failures.items()
            if self.index.path_classifier.is_spec(path)
        }
        notices = [f"{path} was not read. {reason}" for path, reason in sorted(reasons.items())]
        return notices + [diagnostic.message for diagnostic in self.missing_specs.diagnostics]

    def iter_diagnostics(self, paths: Set[str]) -> Iterator[Diagnostic]:
        index = self.index
        references = [index.references_by_path[p] for p in paths & index.references_by_path.keys()]
        prefix_warnings = self._prefix_statistics.warnings
        untracked_paths = self._untracked_targets.find(
            {entry.path: entry.get_missing_paths() for entry in references}
        )
        for entry in references:
            exempt_spans = self._exemptions.get_exempt_spans(entry)
            yield from entry.iter_diagnostics(prefix_warnings, untracked_paths, exempt_spans)
            yield from index.openspec_changes.iter_diagnostics(entry.path)
        yield from (warning for warning in prefix_warnings.values() if warning.path in paths)
        for path in paths & self._symlink_paths:
            # Only a warning, because the target may be a spec that is checked at its own path.
            diagnostic = report_read_failure(path, ReadFailure(_SYMLINK_REASON))
            yield diagnostic._replace(severity="warning")
        for path in paths & index.read_failures.keys():
            yield from self._report_read_failure(path)
        yield from (d for d in self.missing_specs.diagnostics if d.path in paths)
        yield from self.survivors.iter_diagnostics(paths)

    def iter_delivery_diagnostics(self, paths: Set[str]) -> Iterator[Diagnostic]:
        """Yield the diagnostics that depend on evidence."""
        if specs := [path for path in paths if self.index.catalog.get_definitions(path)]:
            yield from self.tracker.iter_diagnostics(specs)
        for path in paths:
            if path.endswith("/status.json") and (spec := self._find_sibling_spec(path)):
                statuses = self.tracker.get_file_statuses(spec.path)
                yield from check_status_file(
                    path, self._files.read(path), self.tracker.get_spec_status(spec), statuses
                )

    def _is_spec_symlink(self, path: str) -> bool:
        """Return whether `path` is a symlink in place of a spec or of a directory of specs."""
        if path not in self._files.paths or path in self.index.references_by_path:
            return False
        may_be_directory = "." not in get_file_name(path)[1:]
        spec_path = f"{path}/index.md" if may_be_directory else path
        return self.index.path_classifier.is_spec(spec_path) and os.path.islink(
            os.path.join(self._files.root, path)
        )

    def _report_read_failure(self, path: str) -> Iterator[Diagnostic]:
        failure = self.index.read_failures[path]
        diagnostic = report_read_failure(path, failure)
        if self.index.path_classifier.is_spec(path):
            yield diagnostic
        elif not failure.is_binary:
            # An unreadable data file can hide at most a citation, so it gets only a warning.
            yield (
                diagnostic
                if is_code(path) or is_markdown(path)
                else diagnostic._replace(severity="warning")
            )

    def get_status_paths(self) -> set[str]:
        """Return the paths whose diagnostics depend on delivery states."""
        paths = {spec.path for spec in self.index.catalog.get_specs()}
        return paths | self._find_status_files(paths)

    def _find_status_files(self, paths: Set[str]) -> set[str]:
        specs = (path for path in paths if is_markdown(path))
        return {f"{get_parent_path(path)}/status.json" for path in specs} & self._files.paths

    def _find_sibling_spec(self, path: str) -> Spec | None:
        if path not in self._files.paths:
            return None
        return next(
            (
                s
                for s in self.index.catalog.get_specs()
                if get_parent_path(s.path) == get_parent_path(path)
            ),
            None,
        )


def _read_reports(report_paths: Iterable[str]) -> list[CaseResult]:
    return [case for path in report_paths for case in read_junit(path)]
