"""Attributes reported cases to the tests in the source, by file, suite and full title."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from specrail_analyzers.languages.conventions import NamingConvention
from specrail_analyzers.languages.registry import create_syntax, load_naming_conventions
from specrail_analyzers.languages.titles import WILDCARD, DeclaredTest, matches_title
from specrail_analyzers.specs.delivery.cases import CaseResult
from specrail_analyzers.specs.delivery.states import OUTCOME_PRECEDENCE, Outcome
from specrail_analyzers.workspace.file_source import FileSource, ReadFailure, Scanner


def _scan_declared_tests(path: str, source: bytes) -> tuple[DeclaredTest, ...]:
    return tuple(create_syntax(path, source).find_declared_tests())


_DECLARED_TESTS = Scanner("declared-tests", _scan_declared_tests)


class _TestKey(NamedTuple):
    path: str
    line: int
    name: str


class _Candidate(NamedTuple):
    key: _TestKey
    pattern: str
    last_line: int


class RunResults:
    """The cases of a test run. Files are read from `file_source` only when a query needs them."""

    def __init__(
        self, cases: Iterable[CaseResult] = (), file_source: FileSource | None = None
    ) -> None:
        self.cases = tuple(cases)
        self._matchers: list[_Matcher] = []
        if file_source and self.cases:
            self._matchers = [
                _Matcher(convention_class(file_source), file_source, self.cases)
                for convention_class in load_naming_conventions()
            ]

    def find_cases(self, path: str, line: int, name: str) -> list[CaseResult]:
        """Return the cases of a test, or none if an ambiguous failure may belong to it."""
        for matcher in self._matchers:
            if matcher.convention.can_declare_tests(path):
                return matcher.find_cases(_TestKey(path, line, name))
        return []

    def get_outcome(self, path: str, line: int, name: str) -> Outcome | None:
        """Return the outcome of a test, or None if it is unknown. Any failed case fails it."""
        outcomes = {case.outcome for case in self.find_cases(path, line, name)}
        return next((outcome for outcome in OUTCOME_PRECEDENCE if outcome in outcomes), None)


class _Group(NamedTuple):
    """The cases that can come from the same files."""

    paths: Sequence[str]
    cases: list[CaseResult]
    has_location: bool


class _Matcher:
    """Matches the tests of one language."""

    def __init__(
        self, convention: NamingConvention, file_source: FileSource, cases: Sequence[CaseResult]
    ) -> None:
        self.convention = convention
        self._file_source = file_source
        self._cases = cases
        self._pending: dict[str, list[_Group]] | None = None
        self._declared: dict[str, list[_Candidate]] = {}
        self._certain: dict[_TestKey, list[CaseResult]] = {}
        self._ambiguous: dict[_TestKey, list[CaseResult]] = {}

    def find_cases(self, key: _TestKey) -> list[CaseResult]:
        if self._pending is None:
            self._pending = self._group_cases()
        for group in self._pending.pop(key.path, ()):
            self._match_group(group)
        # The line only distinguishes tests with equal names, since it changes with edits.
        declared = self._declared.get(key.path, ())
        same_name_keys = {candidate.key for candidate in declared if candidate.key.name == key.name}
        if len(same_name_keys) == 1:
            key = same_name_keys.pop()
        # A test has the cases of its sections too.
        last_line = max((c.last_line for c in declared if c.key == key), default=0)
        keys = [key, *sorted({c.key for c in declared if key.line < c.key.line <= last_line})]
        certain = [case for k in keys for case in self._certain.get(k, ())]
        ambiguous = [case for k in keys for case in self._ambiguous.get(k, ())]
        has_failed = any(case.outcome == "failed" for case in certain)
        may_have_failed = any(case.outcome == "failed" for case in ambiguous)
        return [] if may_have_failed and not has_failed else certain

    def _group_cases(self) -> dict[str, list[_Group]]:
        """Return the groups of cases that each path may declare."""
        by_location: dict[tuple[str, str], list[CaseResult]] = {}
        for case in self._cases:
            by_location.setdefault((case.file, case.suite), []).append(case)
        by_files: dict[tuple[str, ...] | None, list[CaseResult]] = {}
        for location, cases in by_location.items():
            files = self.convention.find_files(*location)
            by_files.setdefault(None if files is None else tuple(files), []).extend(cases)
        groups: dict[str, list[_Group]] = {}
        for paths, cases in by_files.items():
            group = _Group(self.convention.paths if paths is None else paths, cases, bool(paths))
            for path in group.paths:
                groups.setdefault(path, []).append(group)
        return groups

    def _match_group(self, group: _Group) -> None:
        if not group.cases:
            return
        self._read_files([path for path in group.paths if path not in self._declared])
        literals: dict[str, list[_Candidate]] = {}
        patterns: list[_Candidate] = []
        for path in group.paths:
            for candidate in self._declared[path]:
                if WILDCARD in candidate.pattern:
                    patterns.append(candidate)
                else:
                    literals.setdefault(candidate.pattern, []).append(candidate)
        by_title: dict[str, list[CaseResult]] = {}
        for case in group.cases:
            title = self.convention.format_reported(case.suite, case.name, group.paths[0])
            by_title.setdefault(title, []).append(case)
        group.cases.clear()
        for title, cases in by_title.items():
            exact = literals.get(title, [])
            inexact = [c for c in patterns if matches_title(c.pattern, title)]
            if len(exact) == len(cases) == 1:
                # A literal title accounts for its one case, so a pattern beside it has none.
                inexact = [c for c in inexact if c.key.path != exact[0].key.path and _has_text(c)]
            inexact = [c for c in inexact if not any(_is_section(e, c) for e in exact)]
            owner = _find_owner(exact, inexact, cases, group.has_location)
            keys = {candidate.key for candidate in (*exact, *inexact)}
            for case in cases:
                # The reported line distinguishes the tests that have the same title.
                at_line = [key for key in keys if case.file and key.line == case.line]
                if owner is None and len(at_line) == 1:
                    self._certain.setdefault(at_line[0], []).append(case)
                    continue
                for key in keys:
                    cases_by_key = self._certain if key == owner else self._ambiguous
                    cases_by_key.setdefault(key, []).append(case)

    def _read_files(self, paths: Sequence[str]) -> None:
        scanned = self._file_source.scan(_DECLARED_TESTS, paths) if paths else {}
        for path in paths:
            tests = scanned.get(path, ())
            if isinstance(tests, ReadFailure):
                tests = ()
            self._declared[path] = [
                _Candidate(
                    _TestKey(path, test.line, test.name),
                    self.convention.format_declared(test.titles, path),
                    test.last_line,
                )
                for test in tests
            ]


def _find_owner(
    exact: list[_Candidate], inexact: list[_Candidate], cases: list[CaseResult], has_location: bool
) -> _TestKey | None:
    """Return the one candidate that `cases` belong to, or None if that is ambiguous."""
    # Of "adds %i" and "adds %i to %i" in one file, the second owns "adds 1 to 2".
    candidates = exact + [
        general
        for general in inexact
        if not any(_is_more_specific(other, general) for other in inexact)
    ]
    if len({candidate.key for candidate in candidates}) != 1:
        return None
    if not has_location:
        # A title that is all parameters would match the cases of other languages. A literal
        # title with several outcomes may also be declared in a file that is not in the tree.
        has_conflict = bool(exact) and len({case.outcome for case in cases}) > 1
        if has_conflict or not _has_text(candidates[0]):
            return None
    return candidates[0].key


def _is_section(candidate: _Candidate, outer: _Candidate) -> bool:
    return (
        candidate.key.path == outer.key.path
        and outer.key.line < candidate.key.line <= outer.last_line
    )


def _is_more_specific(candidate: _Candidate, general: _Candidate) -> bool:
    return (
        candidate.key.path == general.key.path
        and matches_title(general.pattern, candidate.pattern)
        and not matches_title(candidate.pattern, general.pattern)
    )


def _has_text(candidate: _Candidate) -> bool:
    return bool(candidate.pattern.strip(WILDCARD))
