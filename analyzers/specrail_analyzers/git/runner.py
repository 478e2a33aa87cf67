"""Read-only git queries, which run no program that the repository configures."""

import os
from collections.abc import Iterable

from specrail_analyzers.git.prefetch import LIST_FILES_ARGUMENTS, take_prefetched_output
from specrail_analyzers.git.process import READ_ONLY

# Overrides the user's log settings. Showing a signature would run a configured program.
LOG_ARGUMENTS = (
    *("log", "--encoding=UTF-8", "--no-color", "--no-notes"),
    *("--no-show-signature", "--no-ext-diff"),
)
PARTIAL_CLONE_REASON = "this clone is partial (run `git fetch --refetch --no-filter`)"


class GitError(Exception):
    """A git query failed. The message is a clause for use in a longer sentence."""


def query_git(
    root: str,
    *arguments: str,
    stdin: bytes = b"",
    allowed_exit_codes: tuple[int, ...] = (0,),
) -> bytes:
    """Return git's stdout. Raise `GitError` unless it exits with one of `allowed_exit_codes`."""
    if (output := take_prefetched_output(root, arguments)) is not None:
        return output
    try:
        result = READ_ONLY.run(root, arguments, stdin=stdin)
    except OSError as error:
        raise GitError(f"git could not be run: {error.strerror}") from error
    if result.returncode not in allowed_exit_codes:
        raise GitError(_extract_error_message(os.fsdecode(result.stderr)))
    return result.stdout


def query_git_text(
    root: str, *arguments: str, stdin: bytes = b"", allowed_exit_codes: tuple[int, ...] = (0,)
) -> str:
    return os.fsdecode(
        query_git(root, *arguments, stdin=stdin, allowed_exit_codes=allowed_exit_codes)
    )


def _extract_error_message(stderr: str) -> str:
    # Git uses exit code 128 for all of these errors. Its messages are untranslated here.
    if "lazy fetching" in stderr or "promisor remote" in stderr:
        return PARTIAL_CLONE_REASON
    if "not a git repository" in stderr:
        return "this is not a git repository"
    lines = (line for line in stderr.splitlines() if not line.startswith("warning: "))
    return next(lines, "").removeprefix("fatal: ")


def find_merge_base(root: str, base: str) -> str:
    """Return the newest commit that HEAD shares with the ref `base`."""
    try:
        return query_git_text(root, "merge-base", "--end-of-options", base, "HEAD").strip()
    except GitError as error:
        reason = str(error) or "it has no commit in common with HEAD"
        hint = "The base must be a ref that has been fetched, with its history"
        raise GitError(f"{reason}. {hint}") from error


def list_files(root: str, *paths: str) -> str:
    """Return the NUL-terminated tracked, untracked and deleted files, each with its status tag.

    If `paths` are given, list only those.
    """
    return query_git_text(root, *LIST_FILES_ARGUMENTS, *(f":(literal){path}" for path in paths))


def is_sparse(root: str) -> bool:
    """Return whether a sparse checkout omits any file."""
    skipped = (entry[2:] for entry in list_files(root).split("\0") if entry.startswith("S"))
    return not all(os.path.lexists(f"{root}/{path}") for path in skipped)


def encode_lines(items: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{item}\n" for item in items))


def find_blobs(root: str, names: list[str]) -> list[str | None]:
    """Return the blob ID of each `COMMIT_ID:./path` in `names`, or None if it is unavailable."""
    if not names:
        return []
    try:
        output = query_git_text(root, "cat-file", "--batch-check", stdin=encode_lines(names))
    except GitError:
        return [None] * len(names)
    rows = (line.split(" ") for line in output.split("\n")[:-1])
    return [fields[0] if fields[-2] == "blob" and fields[-1].isdigit() else None for fields in rows]


def is_blob_missing(root: str, commit: str, path: str) -> bool:
    """Return whether `commit` may have `path`, given that `find_blobs` did not find its blob."""
    try:
        return bool(query_git(root, "ls-tree", commit, "--", f":(literal){path}"))
    except GitError:
        return True


def is_partial(root: str) -> bool:
    keys = r"^(remote\..*\.promisor|extensions\.partialclone)$"
    return bool(query_git(root, "config", "--get-regexp", keys, allowed_exit_codes=(0, 1)))


def read_blobs(root: str, object_ids: list[str]) -> dict[str, bytes]:
    """Return the content of each of `object_ids`, omitting blobs missing from a partial clone."""
    if not object_ids:
        return {}
    try:
        output = query_git(root, "cat-file", "--batch", stdin=encode_lines(object_ids))
    except GitError:
        # Some git versions exit at the first missing object, so filter the list and retry.
        arguments = ("rev-list", "--objects", "--missing=allow-any", "--ignore-missing", "--stdin")
        object_ids = query_git_text(root, *arguments, stdin=encode_lines(object_ids)).split()
        output = query_git(root, "cat-file", "--batch", stdin=encode_lines(object_ids))
    contents, offset = {}, 0
    for object_id in object_ids:
        start = output.index(b"\n", offset) + 1
        size = output[offset:start].split()[-1]
        offset = start
        if size.isdigit():
            contents[object_id] = output[start : start + int(size)]
            offset += int(size) + 1
    return contents
