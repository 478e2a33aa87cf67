"""The `comment` command, which adds, edits and deletes comments on lines of a build's diff."""

import argparse

from specrail.builds import comments
from specrail.cli.build_monitor import open_build_store
from specrail.sdlc.formatting import format_errors_for_terminal
from specrail_analyzers.errors import SpecrailError


def configure_comment(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Comment on lines of a build's diff. `specrail review` lists the comments, and `specrail "
        "request-changes` sends them to the builder."
    )
    parser.add_argument("build", metavar="BUILD", help="its id or requirement")
    parser.add_argument(
        "target",
        metavar="LOCATION",
        help="PATH:LINE or PATH:LINE-LINE; with --edit or --delete, the comment's number",
    )
    parser.add_argument("text", nargs="?", metavar="TEXT")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--before", action="store_true", help="count lines in the file as it was before the change"
    )
    mode.add_argument("--edit", action="store_true", help="replace a comment's text")
    mode.add_argument("--delete", action="store_true", help="delete a comment")
    parser.set_defaults(handler=_run_comment)


@format_errors_for_terminal()
def _run_comment(args: argparse.Namespace) -> int:
    if args.delete == (args.text is not None):
        raise SpecrailError("pass either TEXT or --delete.")
    _, build_store = open_build_store()
    build = build_store.find(args.build, "comment")
    if args.delete:
        comments.delete_comment(build_store, build.id, args.target)
        print(f"Deleted comment {args.target}.")
    elif args.edit:
        comments.edit_comment(build_store, build.id, args.target, args.text)
        print(f"Edited comment {args.target}.")
    else:
        comment = comments.add_comment(
            build_store, build.id, args.target, args.text, "before" if args.before else "after"
        )
        print(f"Added comment {comment.id}. To send it: specrail request-changes {build.id}")
    return 0
