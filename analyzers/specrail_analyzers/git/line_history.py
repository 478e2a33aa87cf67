"""Queries that relate the lines of a file to the commits that changed other paths before them."""

from collections.abc import Sequence

from specrail_analyzers.git.runner import LOG_ARGUMENTS, query_git, query_git_text
from specrail_analyzers.text import decode


def read_commit_positions(root: str) -> dict[str, int]:
    """Return the position of each commit of HEAD, where 0 is the newest."""
    shas = query_git_text(root, "rev-list", "--date-order", "HEAD", "--").split()
    return {sha: position for position, sha in enumerate(shas)}


def read_changed_paths(root: str, paths: Sequence[str]) -> dict[str, list[str]]:
    """Return the files at or below `paths` that each commit of HEAD changed."""
    options = ("--format=%x01%H", "--name-only", "--no-renames", "--relative", "--root", "-z")
    pathspecs = (f":(literal){path}" for path in paths)
    output = query_git_text(root, *LOG_ARGUMENTS, *options, "--no-follow", "HEAD", "--", *pathspecs)
    records = (record.split("\0") for record in output.split("\x01")[1:])
    return {sha: [name.removeprefix("\n") for name in names if name] for sha, *names in records}


def read_past_lines(root: str, commit: str, paths: Sequence[str]) -> frozenset[str]:
    """Return every line that `commit` or one of its ancestors added to one of `paths`."""
    options = ("--format=", "--patch", "--unified=0", "--no-textconv", "--no-renames", "--root")
    pathspecs = (f":(literal){path}" for path in paths)
    output = query_git(root, *LOG_ARGUMENTS, *options, "--no-follow", commit, "--", *pathspecs)
    return frozenset(line[1:] for line in decode(output).split("\n") if line.startswith("+"))


def read_line_commits(root: str, path: str) -> dict[str, str]:
    """Return the commit that last changed each line of `path` at HEAD, by its stripped text.

    Blaming the working tree or a buffer would run the repository's clean filter.
    """
    output = query_git(root, "blame", "--porcelain", "--no-textconv", "HEAD", "--", path)
    commits: dict[str, str] = {}
    sha = None
    for line in output.split(b"\n"):
        # Each record starts with its commit, and ends with a tab and the line's text.
        sha = sha or decode(line.partition(b" ")[0])
        if line.startswith(b"\t"):
            commits[decode(line).strip().removeprefix("\ufeff")] = sha
            sha = None
    return commits
