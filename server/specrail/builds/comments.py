"""The user's comments on lines of a build's diff, which Request Changes sends to the builder."""

import re

from specrail.builds import actions, handoff
from specrail.builds.comment_anchors import read_lines
from specrail.builds.model import Build, DiffSide, LineComment
from specrail.builds.store import BuildStore
from specrail.store.errors import StateError
from specrail_analyzers.formatting import pluralize

_LOCATION = re.compile(r"(?P<path>.+):(?P<line>\d{1,9})(?:-(?P<end_line>\d{1,9}))?", re.DOTALL)


def add_comment(
    build_store: BuildStore,
    build_id: str,
    location: str,
    text: str,
    side: DiffSide = "after",
    reviewed_result: str | None = None,
) -> LineComment:
    """Add a comment at `location`, which is `path:line` or `path:line-end_line` on `side`.

    `reviewed_result` is the result whose line numbers the user saw. Any other result is refused.
    """
    if not (match := _LOCATION.fullmatch(location)):
        raise StateError(f"The location {location!r} is not PATH:LINE or PATH:LINE-LINE.")
    path = match["path"].removeprefix("./")
    line, end_line = sorted([int(match["line"]), int(match["end_line"] or match["line"])])
    with build_store.lock_build(build_id) as build:
        actions.require_command_allowed(build, "comment")
        if reviewed_result and reviewed_result != build.result:
            raise StateError("The diff is not the one that you commented on. Review it again.")
        run, commit = build_store.get_run(build), str(build.get_commit(side))
        if path not in (change.path for change in handoff.list_changes(run, build)):
            raise StateError(f"{build.id} does not change {path}.")
        if (lines := read_lines(run, commit, path)) is None:
            raise StateError(f"{path} does not exist {side} the change.")
        if line < 1 or end_line > len(lines):
            line_count = pluralize(len(lines), "line")
            raise StateError(f"{location} is out of range: it has {line_count} {side} the change.")
        build.last_comment_id += 1
        comment = LineComment(
            id=build.last_comment_id,
            path=path,
            side=side,
            line=line,
            end_line=end_line,
            text=_require_text(text),
            excerpt=lines[line - 1 : end_line],
            commit=commit,
        )
        build.comments = [*build.comments, comment]
        build_store.save(build)
        return comment


def edit_comment(build_store: BuildStore, build_id: str, comment_id: str, text: str) -> None:
    with build_store.lock_build(build_id) as build:
        _find_comment(build, comment_id).text = _require_text(text)
        build_store.save(build)


def delete_comment(build_store: BuildStore, build_id: str, comment_id: str) -> None:
    with build_store.lock_build(build_id) as build:
        build.comments.remove(_find_comment(build, comment_id))
        build_store.save(build)


def _find_comment(build: Build, comment_id: str) -> LineComment:
    for comment in build.comments:
        if str(comment.id) == comment_id:
            return comment
    raise StateError(f"{build.id} has no unsent comment {comment_id}.")


def _require_text(text: str) -> str:
    """Return `text` without surrounding blank lines. Raise `StateError` if it is blank."""
    if not text.strip():
        raise StateError("The comment is empty.")
    return text.replace("\r\n", "\n").strip("\n").rstrip()
