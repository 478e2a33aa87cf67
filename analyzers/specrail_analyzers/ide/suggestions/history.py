"""Finds the commits that first wrote each test, and the lines that describe a requirement."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from specrail_analyzers.git.added_lines import AddedLines, CommitHeader, iter_added_lines
from specrail_analyzers.git.line_history import read_commit_positions
from specrail_analyzers.git.runner import GitError
from specrail_analyzers.ide.suggestions.corpus import IndexedFile
from specrail_analyzers.ide.suggestions.profiles import RequirementProfile, SourceLine
from specrail_analyzers.languages.file_types import get_suffix

_MAX_COMMIT_COUNT = 5000
# Shorter lines, such as a closing bracket, recur in unrelated commits.
_MIN_LINE_LENGTH = 12


class LineOrigins:
    """The oldest commit that added each line. It is empty if git cannot read the history."""

    def __init__(
        self,
        root: str,
        test_files: Mapping[str, IndexedFile],
        profiles: Sequence[RequirementProfile],
    ) -> None:
        self._declaration_counts = Counter(
            test.declaration for file in test_files.values() for test in file.tests
        )
        self._commit_by_declaration: dict[str, CommitHeader] = {}
        self._commit_by_line: defaultdict[str, dict[str, CommitHeader]] = defaultdict(dict)
        self._commits_by_path: defaultdict[str, set[CommitHeader]] = defaultdict(set)
        lines = (line for p in profiles for line in (*p.task_lines, *p.citation_lines))
        self._profile_paths = {line.path for line in lines}
        self._profile_paths.update(path for p in profiles for path in p.spec.document_paths)
        # Patterns match the former paths of moved tests, and are fewer for git to try.
        matched_paths = {path for path in test_files if "test" in path.lower()}
        patterns = {f":(icase)*test*.{get_suffix(path)}" for path in matched_paths}
        paths = self._profile_paths | (test_files.keys() - matched_paths)
        with suppress(GitError):
            shas = list(read_commit_positions(root))[:_MAX_COMMIT_COUNT]
            for added in iter_added_lines(root, shas[::-1], paths, patterns):
                self._record_additions(added)

    def find_test_commit(self, path: str, declaration: str) -> CommitHeader | None:
        """Return the commit that added a test. A unique `declaration` is followed across files."""
        if self._declaration_counts[declaration] == 1:
            return self._commit_by_declaration.get(declaration)
        return self._commit_by_line[path].get(declaration)

    def find_line_commits(self, lines: Iterable[SourceLine]) -> set[CommitHeader]:
        commits = (
            self._commit_by_line[path].get(text)
            for path, text in lines
            if len(text) >= _MIN_LINE_LENGTH
        )
        return set(filter(None, commits))

    def find_first_mention(self, path: str, identifier: str) -> CommitHeader | None:
        """Return the oldest commit that wrote `identifier` in the file `path`."""
        pattern = re.compile(rf"(?<![\w.]){re.escape(identifier)}(?!\w|\.\d)")
        origins = self._commit_by_line[path].items()
        return next((c for line, c in origins if identifier in line and pattern.search(line)), None)

    def find_file_commits(self, paths: Iterable[str]) -> set[CommitHeader]:
        return {commit for path in paths for commit in self._commits_by_path[path]}

    def _record_additions(self, added: AddedLines) -> None:
        commit, path, lines = added
        self._commits_by_path[path].add(commit)
        declarations = [line for line in lines if line in self._declaration_counts]
        for line in declarations:
            self._commit_by_declaration.setdefault(line, commit)
        for line in lines if path in self._profile_paths else declarations:
            self._commit_by_line[path].setdefault(line, commit)
