"""Reads the lines that commits added to some files."""

import os
from collections.abc import Collection, Iterator, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from specrail_analyzers.git.runner import LOG_ARGUMENTS, encode_lines, query_git, query_git_text
from specrail_analyzers.text import decode

_LOG = (
    *("-c", "core.quotePath=false", "-c", "log.follow=false", *LOG_ARGUMENTS),
    *("--relative", "--root", "--no-renames", "--no-merges", "--no-walk=unsorted", "--stdin"),
)
_PATCH = ("--format=%x01%H %at %s", "--patch", "--unified=0", "--no-prefix", "--no-textconv")
# git compares each entry of each commit's tree with every pathspec.
_MAX_BATCH_PATH_COUNT = 50


class CommitHeader(NamedTuple):
    sha: str
    author_time: int
    subject: str


class AddedLines(NamedTuple):
    commit: CommitHeader
    path: str
    # Without their indentation.
    lines: list[str]


class _Batch(NamedTuple):
    shas: list[str]
    paths: set[str]


def iter_added_lines(
    root: str, shas: Sequence[str], paths: Set[str], patterns: Collection[str]
) -> Iterator[AddedLines]:
    """Yield the additions to `paths` and to the pathspecs `patterns`, in the order of `shas`."""

    def read_patches(batch: _Batch) -> bytes:
        # A path with a line break cannot be a line of git's input.
        pathspecs = [*patterns, *(f":(literal){path}" for path in batch.paths if "\n" not in path)]
        if not batch.shas or not pathspecs:
            return b""
        return query_git(root, *_LOG, *_PATCH, stdin=encode_lines([*batch.shas, "--", *pathspecs]))

    with ThreadPoolExecutor(os.process_cpu_count()) as executor:
        outputs = list(executor.map(read_patches, _split_commits(root, shas, paths)))
    for output in outputs:
        yield from _parse_patches(output)


def _split_commits(root: str, shas: Sequence[str], paths: Set[str]) -> list[_Batch]:
    """Split `shas` into consecutive batches that each change few of `paths`."""
    if not shas or len(paths) <= _MAX_BATCH_PATH_COUNT:
        return [_Batch(list(shas), set(paths))]
    options = ("--format=%x00%x00%H", "--name-only", "-z")
    output = query_git_text(root, *_LOG, *options, stdin=encode_lines(shas))
    batches = [_Batch([], set())]
    for record in filter(None, output.split("\0\0")):
        sha, _, names = record.strip("\0").partition("\0\n")
        if len(batches[-1].paths) >= _MAX_BATCH_PATH_COUNT:
            batches.append(_Batch([], set()))
        batches[-1].shas.append(sha)
        batches[-1].paths.update(filter(paths.__contains__, names.split("\0")))
    return batches


def _parse_patches(output: bytes) -> Iterator[AddedLines]:
    # Each line of a hunk has a prefix, so a file's content cannot look like these separators.
    for record in (b"\n" + output).split(b"\n\x01")[1:]:
        header, *diffs = decode(record).split("\ndiff --git ")
        sha, author_time, subject = header.partition("\n")[0].split(" ", 2)
        commit = CommitHeader(sha, int(author_time or 0), subject)
        for diff in diffs:
            file_header, _, hunks = diff.partition("\n@@")
            if lines := [line[1:].strip() for line in hunks.split("\n") if line[:1] == "+"]:
                yield AddedLines(commit, file_header.partition("\n+++ ")[2].rstrip("\t"), lines)
