"""Keeps each comment on the lines that it quotes, when a build's snapshot or result changes."""

from difflib import SequenceMatcher

from specrail.builds.model import Build, LineComment
from specrail.lifecycle import changes
from specrail.store.runs import Run
from specrail_analyzers.errors import SpecrailError


def read_lines(run: Run, commit: str, path: str) -> list[str] | None:
    """Return the lines of `path` as a diff editor numbers them, or None if `commit` lacks it."""
    try:
        content = changes.read_content(run, commit, path)
    except SpecrailError:
        return None
    if changes.is_binary(path, content):
        return [changes.BINARY_DIFF_NOTICE]
    return content.decode(errors="replace").replace("\r\n", "\n").removesuffix("\n").split("\n")


def relocate_comments(run: Run, build: Build) -> None:
    """Update the line numbers of the comments of `build` to its current commits."""
    for comment in (*build.comments, *build.sent_comments):
        commit = build.get_commit(comment.side)
        if not commit or commit == comment.commit:
            continue
        line = _find_line(run, comment, read_lines(run, commit, comment.path) or [])
        comment.commit, comment.is_outdated = commit, line is None
        if line:
            comment.line, comment.end_line = line, line + len(comment.excerpt) - 1


def _find_line(run: Run, comment: LineComment, new_lines: list[str]) -> int | None:
    """Return the line of `new_lines` at which the comment's lines start, if they are unchanged."""
    if comment.is_outdated:
        return None
    old_lines = read_lines(run, comment.commit, comment.path) or []
    for old_index, new_index, size in SequenceMatcher(
        None, old_lines, new_lines
    ).get_matching_blocks():
        if old_index < comment.line and comment.end_line <= old_index + size:
            return comment.line - old_index + new_index
    return None
