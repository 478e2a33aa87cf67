"""Decides whether a commit reworks the lines that an earlier commit added."""

import re
from collections import Counter
from collections.abc import Iterator, Set
from functools import cache
from itertools import groupby
from typing import NamedTuple

from specrail_analyzers.git.history import Commit
from specrail_analyzers.git.runner import GitError, query_git_text
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import is_comment_line

_DIFF = (
    *("diff-tree", "-r", "-p", "-U1", "--root", "--relative"),
    *("--no-renames", "--no-ext-diff", "--no-textconv"),
)
# Omits what a formatter changes: whitespace, quotes, commas, semicolons and parentheses.
_TOKEN = compile_lazily(r"""\w+|[^\w\s'",;()]""")

_Tokens = tuple[str, ...]


class _Diff(NamedTuple):
    added: list[_Tokens]
    removed: list[_Tokens]
    # The two lines around each insertion that is inside a block of code.
    surrounding: list[_Tokens]


class ReworkDetector:
    def __init__(self, root: str) -> None:
        self._root = root
        self._get_diff = cache(self._read_diff)

    def is_rework(self, commit: Commit, earlier: Commit, paths: Set[str]) -> bool:
        """Return whether `commit` changes, or inserts next to, a line of `earlier` in `paths`.

        Moving or reformatting code, editing comments and only deleting code do not count.
        """
        try:
            earlier_lines = set(self._get_diff(earlier.sha, ()).added)
            local = self._get_diff(commit.sha, tuple(sorted(paths)))
            if earlier_lines.isdisjoint([*local.removed, *local.surrounding]):
                return False
            whole = self._get_diff(commit.sha, ())
        except GitError:
            return False
        if not _count_tokens(whole.added) - _count_tokens(whole.removed):
            return False
        changed_lines = set(local.removed).difference(whole.added).union(local.surrounding)
        return not earlier_lines.isdisjoint(changed_lines)

    def _read_diff(self, sha: str, paths: tuple[str, ...]) -> _Diff:
        pathspecs = (f":(literal){path}" for path in paths)
        patch = query_git_text(self._root, *_DIFF, sha, "--", *pathspecs)
        diff = _Diff([], [], [])
        for runs in _parse_hunks(patch):
            for index, (marker, lines) in enumerate(runs):
                if marker == "-":
                    diff.removed.extend(filter(None, lines))
                elif marker == "+" and any(lines):
                    diff.added.extend(filter(None, lines))
                    if 0 < index < len(runs) - 1 and runs[index - 1][0] == " ":
                        neighbors = [runs[index - 1][1][-1], runs[index + 1][1][0]]
                        diff.surrounding.extend(neighbors if all(neighbors) else ())
        return diff


def _parse_hunks(patch: str) -> Iterator[list[tuple[str, list[_Tokens]]]]:
    """Yield each hunk as its runs of lines that have the same diff marker."""
    for hunk in re.findall(r"^@@ .*\n((?:[-+ \\].*\n|\n)+)", patch, re.MULTILINE):
        lines = (line or " " for line in hunk.split("\n")[:-1] if not line.startswith("\\"))
        yield [
            (marker, [_tokenize_line(line[1:]) for line in run])
            for marker, run in groupby(lines, key=lambda line: line[0])
        ]


def _tokenize_line(line: str) -> _Tokens:
    """Return the tokens of `line`, or none if it is a comment or only punctuation."""
    has_code = re.search(r"\w", line) and not is_comment_line(line.encode(errors="replace"))
    return tuple(_TOKEN.findall(line)) if has_code else ()


def _count_tokens(lines: list[_Tokens]) -> Counter[str]:
    return Counter(token for line in lines for token in line)
