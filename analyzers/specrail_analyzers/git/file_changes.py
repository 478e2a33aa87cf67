"""Reads which blobs a commit replaced, without needing the blobs themselves."""

from collections.abc import Collection
from typing import NamedTuple

from specrail_analyzers.git.runner import LOG_ARGUMENTS, encode_lines, query_git_text

_LOG = (
    *("-c", "log.follow=false", *LOG_ARGUMENTS, "-z", "--format=%H", "--raw", "--no-abbrev"),
    *("--relative", "--root", "--no-renames", "--no-walk", "--stdin"),
)


class FileChange(NamedTuple):
    path: str
    # None if the commit added the file, or deleted it.
    old_blob: str | None
    new_blob: str | None


def read_file_changes(root: str, shas: Collection[str]) -> dict[str, list[FileChange]]:
    """Return the changes in each of the non-merge commits `shas`.

    Git is several times slower with pathspecs than without, so the caller filters the paths.
    """
    if not shas:
        return {}
    output = query_git_text(root, *_LOG, stdin=encode_lines(shas))
    changes: dict[str, list[FileChange]] = {}
    fields = iter(output.split("\0")[:-1])
    sha = ""
    for field in fields:
        if field.lstrip("\n").startswith(":"):
            old_blob, new_blob = (b if b.strip("0") else None for b in field.split()[2:4])
            changes.setdefault(sha, []).append(FileChange(next(fields), old_blob, new_blob))
        else:
            sha = field.strip()
    return changes
