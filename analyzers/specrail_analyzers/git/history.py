"""Reads the commits of a repository incrementally, and caches them."""

import re
from collections.abc import Iterable, Iterator, Set
from functools import cache
from typing import NamedTuple

from specrail_analyzers.cache import DiskCache
from specrail_analyzers.git.runner import LOG_ARGUMENTS, GitError, encode_lines, query_git_text
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.serialization import preserve_identity

_LOG = (
    *("-c", "log.diffMerges=separate", *LOG_ARGUMENTS, "-z", "--format=%x00%H %ct %at %P%x00%B"),
    *("--name-only", "--relative", "--root", "--no-renames", "--ignore-submodules=none"),
    # A cached commit may have been pruned. `--ignore-missing` must precede `--stdin`.
    *("--ignore-missing", "--stdin"),
)
# Matches on any line, because git's trailer parser misses those of a squashed commit. An indented
# line is a continuation.
_SPEC_LINE = compile_lazily(
    r"^([ \t]*+)(?:[*-] ++)?spec[ \t]*+:(.*(?:\n\1[ \t]++(?![*-] |[\w-]+:)\S.*)*)",
    re.IGNORECASE | re.MULTILINE,
)
_SPEC_KEY = compile_lazily(r"spec[ \t]*+:")
# Commit 72a77f0 wrote "not finished" for a build that was stopped.
_FAILED_VALIDATION = compile_lazily(
    r"^[ \t]*+(?:[*-] ++)?Validation: (?:failed|not finished)(?: \(.*\))?[ \t]*$", re.MULTILINE
)
_MIN_SHA_LENGTH = 7
_REVERTS = compile_lazily(rf"This reverts commit ([0-9a-f]{{{_MIN_SHA_LENGTH},64}})")
_MAINLINE = compile_lazily(r"reversing\s+changes\s+made\s+to\s+([0-9a-f]{7,64})")


@preserve_identity
class Commit(NamedTuple):
    # `(time, generation)`, which sorts after every ancestor even with clock skew.
    rank: tuple[int, int]
    sha: str
    parents: tuple[str, ...]
    author_time: int
    subject: str
    spec_lines: tuple[str, ...]
    reverts: tuple[str, ...]
    # For the revert of a merge, the parent that it restored.
    mainline: str | None
    # One NUL-separated string, because a long history has millions of paths and few are read.
    packed_paths: str
    has_failed_validation: bool
    # The `spec_lines` whose paragraph has no `Validation: failed`. A squash can have both kinds.
    validated_spec_lines: tuple[str, ...]

    @property
    def paths(self) -> list[str]:
        """The changed paths, relative to the project. Empty for a merge without a `Spec:` line."""
        return self.packed_paths.split("\0") if self.packed_paths else []


class History:
    def __init__(self, root: str, cache: DiskCache, shallow_commits: frozenset[str]) -> None:
        self.shallow_commits = shallow_commits
        self._root = root
        self._cache = cache
        self._variant = sorted(shallow_commits)
        self.commits: dict[str, Commit] = cache.load("history", self._variant)
        self._merges: dict[str, Commit] = {}
        self._is_dirty = False

    def extend(self, tips: Iterable[str]) -> None:
        """Read the commits reachable from `tips` that are not yet loaded."""
        if not (new_tips := [tip for tip in tips if tip not in self.commits]):
            return
        parents = {parent for commit in self.commits.values() for parent in commit.parents}
        exclusions = [f"^{sha}" for sha in self.commits.keys() - parents]
        merges = []
        for commit in self._read_commits([*new_tips, *exclusions], "--topo-order", "--reverse"):
            self.commits[commit.sha] = commit
            if commit.parents[1:] and commit.spec_lines:
                merges.append(commit.sha)
        if merges:
            self.commits |= {commit.sha: commit for commit in self._read_merges(merges)}
        self._is_dirty = True
        if missing_tips := [tip for tip in new_tips if tip not in self.commits]:
            raise GitError(f"commit {missing_tips[0]} is missing")

    def load_changed_paths(self, commits: Set[Commit]) -> dict[str, list[str]]:
        """Return the paths that each of `commits` changed relative to its first parent, by SHA."""
        merges = {commit.sha for commit in commits if commit.parents[1:]}
        if unread := sorted(merges - self._merges.keys()):
            self._merges |= {commit.sha: commit for commit in self._read_merges(unread)}
        return {commit.sha: self._merges.get(commit.sha, commit).paths for commit in commits}

    def find_reachable(self, tips: Iterable[str]) -> set[str]:
        reachable: set[str] = set()
        pending = list(tips)
        while pending:
            if (sha := pending.pop()) not in reachable and sha in self.commits:
                reachable.add(sha)
                pending += self.commits[sha].parents
        return reachable

    def sort_newest_first(self, shas: Iterable[str]) -> list[Commit]:
        requested = set(shas)
        # `self.commits` is almost sorted already, which makes this fast.
        return sorted((c for sha, c in self.commits.items() if sha in requested), reverse=True)

    def exclude_reverted(self, commits: list[Commit]) -> Iterator[Commit]:
        """Yield the `commits`, which are newest first, that are not reverted.

        Reverting a revert restores the original commit.
        """
        reverted: set[str] = set()

        @cache
        def group_by_abbreviation() -> dict[str, list[Commit]]:
            groups: dict[str, list[Commit]] = {}
            for commit in commits:
                groups.setdefault(commit.sha[:_MIN_SHA_LENGTH], []).append(commit)
            return groups

        for commit in commits:
            if commit.sha in reverted:
                continue
            yield commit
            for name in commit.reverts:
                reverted_commit = self.commits.get(name)
                if reverted_commit is None:
                    candidates = group_by_abbreviation().get(name[:_MIN_SHA_LENGTH], ())
                    reverted_commit = next((c for c in candidates if c.sha.startswith(name)), None)
                if reverted_commit:
                    reverted |= self._get_merged_commits(reverted_commit, commit.mainline)

    def save_cache(self) -> None:
        if self._is_dirty:
            self._cache.store("history", self._variant, self.commits)
            self._is_dirty = False

    def _get_merged_commits(self, commit: Commit, mainline: str | None) -> set[str]:
        if not commit.parents[1:]:
            return {commit.sha}
        mainline_parent = next(
            (p for p in commit.parents if mainline and p.startswith(mainline)), commit.parents[0]
        )
        return self.find_reachable([commit.sha]) - self.find_reachable([mainline_parent])

    def _read_merges(self, shas: list[str]) -> Iterator[Commit]:
        return self._read_commits(shas, "--no-walk", "-m", "--first-parent")

    def _read_commits(self, revisions: list[str], *options: str) -> Iterator[Commit]:
        log = query_git_text(self._root, *_LOG, *options, stdin=encode_lines(revisions))
        fields = log.split("\0")
        start = 1
        while start + 1 < len(fields):
            # An empty field terminates the paths. The message field before them can also be empty.
            end = fields.index("", start + 2)
            sha, commit_time, author_time, *parents = fields[start].split()
            message = fields[start + 1].encode(errors="replace").decode().replace("\r\n", "\n")
            ranks = [self.commits[parent].rank for parent in parents if parent in self.commits]
            time = max([int(commit_time), *(rank[0] for rank in ranks)])
            mainline = _MAINLINE.search(message) if "reversing" in message else None
            spec_lines = validated_spec_lines = _parse_spec_lines(message)
            has_failed = "Validation: " in message and bool(_FAILED_VALIDATION.search(message))
            if has_failed:
                paragraphs = re.split(r"\n\s*\n", message)
                validated = (text for text in paragraphs if not _FAILED_VALIDATION.search(text))
                validated_spec_lines = _parse_spec_lines("\n\n".join(validated))
            yield Commit(
                (time, 1 + max((rank[1] for rank in ranks), default=0)),
                sha,
                tuple(parents),
                int(author_time),
                message.partition("\n")[0],
                spec_lines,
                tuple(_REVERTS.findall(message)),
                mainline and mainline[1],
                "\0".join(fields[start + 2 : end]).removeprefix("\n"),
                has_failed,
                validated_spec_lines,
            )
            start = end + 1


def _parse_spec_lines(message: str) -> tuple[str, ...]:
    # This test is much faster than the search, and rules out most messages.
    if not _SPEC_KEY.search(message.casefold()):
        return ()
    return tuple(" ".join(line.split()) for _, line in _SPEC_LINE.findall(message))
