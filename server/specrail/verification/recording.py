"""Stores the results of a run in the user's state directory, beside those of earlier runs."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from specrail.runners.selection import Coverage, ObservedResult, SelectedTest
from specrail.store import files
from specrail.store.lock import lock_file
from specrail.store.redaction import redact
from specrail.store.user_files import get_project_state_directory
from specrail_analyzers.api import (
    FileLines,
    RecordedTest,
    RecordFiles,
    Records,
    compute_digest,
    encode_records,
    format_ranges,
    parse_ranges,
)
from specrail_analyzers.languages.file_types import is_test_file
from specrail_analyzers.project import Project

# A line is common if this share of the tests executes it, in a project with enough requirements.
_COMMON_TEST_SHARE = 0.8
_MIN_REQUIREMENT_COUNT = 8


class Recorder:
    """Records one run. Create it before the tests start, with a `project` that has no buffers."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._record_files = RecordFiles(project.root)
        # This also pins the version of each code file, so that an edit during the run is noticed.
        self._code_digest = project.verification.compute_code_digest()
        self._sources: dict[str, bytes] = {}
        self.store_version = cache(self._store_version)

    def save_results(self, results: Mapping[SelectedTest, ObservedResult]) -> None:
        """Replace the records of the tests in `results`, and drop those of unbound tests."""
        new_tests = [self._make_record(test, result) for test, result in results.items()]
        rerun = {(test.path, test.source.line, test.source.name) for test in results}

        def merge_tests(records: Records) -> Records:
            test_lists = map(self._project.find_bound_tests, self._project.requirements)
            bound_tests = [{test[:3] for test in tests} for tests in test_lists]
            all_tests = set[tuple[str, int, str]]().union(*bound_tests)
            find_result = self._project.verification.find_result
            earlier = filter(None, (find_result(*test) for test in sorted(all_tests - rerun)))
            tests = (*dict.fromkeys(result.test for result in earlier), *new_tests)
            has_enough = sum(map(bool, bound_tests)) >= _MIN_REQUIREMENT_COUNT
            common_lines = _find_common_lines(tests, len(all_tests)) if has_enough else ()
            return records._replace(tests=tests, common_lines=tuple(common_lines))

        self.update_records(merge_tests)

    def update_records(self, update: Callable[[Records], Records]) -> None:
        """Replace the records with the result of `update`, under a lock against other runs."""
        get_project_state_directory(Path(self._project.root))
        records_path = Path(self._record_files.records_path)
        (sources_directory := Path(self._record_files.sources_directory)).mkdir(
            parents=True, exist_ok=True
        )
        with lock_file(records_path):
            records = update(self._project.verification.records)
            digests = {entry.digest for test in records.tests for entry in test.lines}
            digests.update(mutant.digest for mutant in records.mutants)
            stored_digests = set(os.listdir(sources_directory))
            for digest in (digests - stored_digests) & self._sources.keys():
                files.write_bytes(sources_directory / digest, self._sources[digest])
            files.write_bytes(records_path, encode_records(records))
            for digest in stored_digests - digests:
                (sources_directory / digest).unlink()

    def _store_version(self, path: str) -> str:
        """Return the digest of `path` as it was tested, or "" if it changed during the run."""
        digest = compute_digest(source := self._project.files.read(path))
        if digest != self._project.verification.get_digest(path):
            return ""
        self._sources[digest] = source
        return digest

    def _make_record(self, test: SelectedTest, result: ObservedResult) -> RecordedTest:
        direct, fixture = map(self._filter_coverage, (result.coverage, result.fixture_coverage))
        if all(map(is_test_file, direct)):
            # The test only inspects what its fixtures have done.
            direct, fixture = _merge_coverage(direct, fixture), {}
        # A test that starts the product as a process executes none of its lines itself.
        has_product_lines = not all(map(is_test_file, direct))
        own_lines = {*range(test.source.first_line, test.source.last_line + 1), test.source.line}
        direct = _merge_coverage(direct, {test.path: own_lines})
        return RecordedTest(
            test.path,
            test.source.name,
            test.source.line,
            result.outcome,
            redact(result.message),
            round(result.duration_seconds, 3),
            tuple(
                FileLines(
                    path,
                    self.store_version(path),
                    format_ranges(lines),
                    format_ranges(lines.difference(direct.get(path, ()))),
                )
                for path, lines in _merge_coverage(direct, fixture).items()
            ),
            "" if has_product_lines else self._code_digest,
        )

    def _filter_coverage(self, coverage: Coverage | None) -> Coverage:
        paths = self._project.files.paths
        return {path: lines for path, lines in (coverage or {}).items() if lines and path in paths}


def _merge_coverage(first: Coverage, second: Coverage) -> Coverage:
    return {path: {*first.get(path, ()), *second.get(path, ())} for path in (*first, *second)}


def _find_common_lines(tests: Sequence[RecordedTest], bound_count: int) -> Iterator[FileLines]:
    tests = [test for test in tests if not test.code_digest]
    # The tests of a few requirements share lines that are far from common in the whole project.
    threshold = max(_COMMON_TEST_SHARE * len(tests), bound_count / 2)
    ranges_by_version: dict[tuple[str, str], list[str]] = {}
    for test in tests:
        for path, digest, ranges, _ in test.lines:
            ranges_by_version.setdefault((path, digest), []).append(ranges)
    for version, all_ranges in ranges_by_version.items():
        if len(all_ranges) >= threshold and (lines := _select_frequent(all_ranges, threshold)):
            yield FileLines(*version, format_ranges(lines))


def _select_frequent(all_ranges: Iterable[str], threshold: float) -> list[int]:
    counts = Counter(line for ranges in all_ranges for line in parse_ranges(ranges))
    return [line for line, count in counts.items() if count >= threshold]
