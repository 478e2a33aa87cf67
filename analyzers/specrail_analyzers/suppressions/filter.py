"""Removes suppressed diagnostics, and reports invalid, unused and expired suppressions."""

import time
from collections.abc import Callable, Iterator, Mapping, Set

from specrail_analyzers.config.settings import LoadedConfig
from specrail_analyzers.dependency_index import DependencyIndex
from specrail_analyzers.diagnostics import Diagnostic, Span
from specrail_analyzers.suppressions import BASELINE_PATH
from specrail_analyzers.suppressions.inline import INLINE_SUPPRESSION_SCANNER
from specrail_analyzers.suppressions.model import Suppression
from specrail_analyzers.text import decode
from specrail_analyzers.workspace.file_source import ReadFailure, report_read_failure
from specrail_analyzers.workspace.vfs import VirtualFileSystem
lazy from specrail_analyzers.suppressions.baseline import Baseline, BaselineEntry
lazy from specrail_analyzers.suppressions.configured import read_configured_suppressions


class SuppressionFilter:
    def __init__(self, files: VirtualFileSystem, is_checked: Callable[[str], bool]) -> None:
        """A suppression is reported as unused only if `is_checked` returns True for its code."""
        self.baseline: Baseline | None = None
        # The diagnostics that the baseline suppresses, by path.
        self.baselined: dict[str, list[Diagnostic]] = {}
        self._files = files
        self._is_checked = is_checked
        self._loaded_config: LoadedConfig | None = None
        self._today = ""
        self._were_boundaries_checked = False
        self._configured: list[Suppression] = []
        self._config_errors: list[Diagnostic] = []
        self._read_diagnostics: list[Diagnostic] = []
        self._usage = DependencyIndex[str]()
        self._paths_with_inline: set[str] = set()
        self._paths_with_suppressed: set[str] = set()
        # The code and the span of each baseline entry that matches nothing, by the entry's path.
        self._unused_entries: dict[str, list[tuple[str, Span]]] = {}

    @property
    def _config_paths(self) -> set[str]:
        """The paths of the config and baseline files, whose suppressions apply to other files."""
        paths = {diagnostic.path for diagnostic in self._config_errors + self._read_diagnostics}
        paths.update(suppression.location.path for suppression in self._configured[:1])
        return paths | {BASELINE_PATH} if self.baseline else paths

    def update(self, changed_paths: Set[str], loaded_config: LoadedConfig) -> set[str]:
        """Reload what changed, and return the paths whose diagnostics may have changed.

        After a change to the config, the caller must treat all paths as stale.
        """
        stale_paths = set()
        if self._today != (today := time.strftime("%Y-%m-%d")):
            self._today = today
            stale_paths |= self._paths_with_inline | self._config_paths
        if self._loaded_config is None or BASELINE_PATH in changed_paths:
            stale_paths |= self._read_baseline()
        if loaded_config is not self._loaded_config:
            self._read_config(loaded_config)
            stale_paths |= self._config_paths
        return stale_paths

    def get_dependent_paths(self) -> set[str]:
        """Return the paths to re-evaluate whenever any path is re-evaluated."""
        was_checked = self._were_boundaries_checked
        self._were_boundaries_checked = self._is_checked("boundary-violation")
        is_unchanged = was_checked == self._were_boundaries_checked
        return self._config_paths if is_unchanged else self._config_paths | self._paths_with_inline

    def apply(
        self,
        stale_paths: Set[str],
        raw_diagnostics: Mapping[str, list[Diagnostic]],
        marked_paths: Set[str],
        unmarked_paths: Set[str],
    ) -> dict[str, list[Diagnostic]]:
        """Return the unsuppressed `raw_diagnostics` of `stale_paths`, by path.

        `stale_paths` must include `get_dependent_paths()`. `marked_paths` are additional files to
        scan for inline suppressions, and `unmarked_paths` are known to have none.
        """
        paths = self._files.paths.intersection([*raw_diagnostics, *(marked_paths & stale_paths)])
        paths -= unmarked_paths
        inline = self._files.scan(INLINE_SUPPRESSION_SCANNER, paths) if paths else {}
        baselined = self.baseline.by_path if self.baseline else {}
        affected_paths = (self._paths_with_inline & stale_paths).union(
            self._paths_with_suppressed & stale_paths, baselined.keys() & stale_paths
        )
        remaining = {}
        for path in stale_paths:
            scan_result = inline.get(path)
            inline_suppressions = scan_result if type(scan_result) is list else []
            if inline_suppressions or path in raw_diagnostics or path in affected_paths:
                remaining[path] = self._filter_file(
                    path, raw_diagnostics.get(path, []), inline_suppressions
                )
        for diagnostic in self._iter_config_diagnostics():
            remaining.setdefault(diagnostic.path, []).append(diagnostic)
        return remaining

    def is_suppressed(self, diagnostic: Diagnostic) -> bool:
        """Return whether a suppression matches `diagnostic`. The baseline is not considered."""
        path = diagnostic.path
        scan_result = self._files.scan(INLINE_SUPPRESSION_SCANNER, [path]).get(path)
        inline = scan_result if type(scan_result) is list else []
        valid = [suppression for suppression in inline if not suppression.validate()]
        return any(suppression.matches(diagnostic) for suppression in valid + self._configured)

    def _filter_file(
        self, path: str, diagnostics: list[Diagnostic], inline: list[Suppression]
    ) -> list[Diagnostic]:
        _set_membership(self._paths_with_inline, path, is_member=bool(inline))
        if not (inline or self._configured or (self.baseline and path in self.baseline.by_path)):
            self._paths_with_suppressed.discard(path)
            self._usage.set_dependencies(path, ())
            return list(diagnostics)
        suppression_diagnostics = []
        by_line: dict[int | None, list[Suppression]] = {}
        for suppression in inline:
            if error_message := suppression.validate():
                suppression_diagnostics.append(
                    Diagnostic(*suppression.location, "invalid-config", error_message)
                )
            else:
                by_line.setdefault(suppression.line, []).append(suppression)
        remaining: list[Diagnostic] = []
        used = set()
        for diagnostic in sorted(dict.fromkeys(diagnostics), key=lambda diagnostic: diagnostic[:5]):
            candidates = by_line.get(diagnostic.span.line, []) + self._configured
            matching = [
                suppression for suppression in candidates if suppression.matches(diagnostic)
            ]
            used.update(matching)
            if not matching:
                remaining.append(diagnostic)
        _set_membership(self._paths_with_suppressed, path, is_member=bool(used))
        used_indexes = (index for index, entry in enumerate(self._configured) if entry in used)
        self._usage.set_dependencies(path, used_indexes)
        for suppressions in by_line.values():
            for suppression in suppressions:
                is_used = suppression in used
                suppression_diagnostics += self._check_suppression(suppression, is_used=is_used)
        return self._exclude_baselined(path, remaining) + suppression_diagnostics

    def _exclude_baselined(self, path: str, diagnostics: list[Diagnostic]) -> list[Diagnostic]:
        if not self.baseline or path not in self.baseline.by_path:
            return diagnostics
        unused_spans: dict[BaselineEntry, list[Span]] = {}
        for entry, span in self.baseline.by_path[path]:
            unused_spans.setdefault(entry, []).append(span)
        remaining, baselined_diagnostics = [], []
        for diagnostic in diagnostics:
            if spans := unused_spans.get(BaselineEntry.from_diagnostic(diagnostic)):
                spans.pop(0)
                baselined_diagnostics.append(diagnostic)
            else:
                remaining.append(diagnostic)
        _set_or_remove(self.baselined, path, baselined_diagnostics)
        unused_entries = [
            (entry.section.code, span) for entry, spans in unused_spans.items() for span in spans
        ]
        _set_or_remove(self._unused_entries, path, unused_entries)
        return remaining

    def _iter_config_diagnostics(self) -> Iterator[Diagnostic]:
        yield from self._config_errors + self._read_diagnostics
        for index, suppression in enumerate(self._configured):
            yield from self._check_suppression(
                suppression, is_used=self._usage.has_dependents(index)
            )
        yield from self.baseline.diagnostics if self.baseline else ()
        message = "This violation is gone. Run `specrail baseline`, so that it cannot return."
        for path, entries in self._unused_entries.items():
            for code, span in entries:
                if self._is_checked(code):
                    yield Diagnostic(BASELINE_PATH, span, "unused-exception", message, path)

    def _check_suppression(self, suppression: Suppression, *, is_used: bool) -> list[Diagnostic]:
        if is_used or self._is_checked(suppression.code):
            return suppression.get_diagnostics(self._today, is_unused=not is_used)
        return []

    def _read_config(self, loaded_config: LoadedConfig) -> None:
        self._loaded_config, self._configured, self._config_errors = loaded_config, [], []
        if not loaded_config.config.exceptions:
            return
        for suppression in read_configured_suppressions(loaded_config, self._config_errors):
            if error_message := suppression.validate():
                self._config_errors.append(
                    Diagnostic(*suppression.location, "invalid-config", error_message)
                )
            else:
                self._configured.append(suppression)

    def _read_baseline(self) -> set[str]:
        stale_paths = {BASELINE_PATH, *(self.baseline.by_path if self.baseline else ())}
        self.baseline = None
        self.baselined = {}
        self._unused_entries = {}
        self._read_diagnostics = []
        if not self._files.exists(BASELINE_PATH):
            return stale_paths
        source = self._files.try_read(BASELINE_PATH)
        if isinstance(source, ReadFailure):
            self._read_diagnostics = [report_read_failure(BASELINE_PATH, source)]
            return stale_paths
        self.baseline = Baseline(decode(source))
        return stale_paths.union(self.baseline.by_path)


def _set_membership(paths: set[str], path: str, *, is_member: bool) -> None:
    if is_member:
        paths.add(path)
    else:
        paths.discard(path)


def _set_or_remove[Item](table: dict[str, list[Item]], path: str, items: list[Item]) -> None:
    if items:
        table[path] = items
    else:
        table.pop(path, None)
