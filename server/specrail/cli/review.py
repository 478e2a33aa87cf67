"""The commands that inspect and commit a finished build: `review` and `accept`."""

import argparse
import sys
from typing import NamedTuple

from specrail.builds.model import TERMINAL_PHASES, Build
from specrail.builds.store import BuildStore
from specrail.cli.build_monitor import (
    add_build_argument,
    open_build_store,
    print_builds,
    run_and_tail_builds,
)
from specrail.cli.common import add_format_option
from specrail.cli.terminal import Style, colorize, print_json, print_to_stderr
from specrail.lifecycle.context import CallerContext
from specrail.lifecycle.results import RefusedError
from specrail.sdlc.formatting import format_errors_for_terminal, format_message
from specrail_analyzers.formatting import escape_control_characters
lazy from specrail.builds.accept.commit_creation import UNCONFINED_HOOKS
lazy from specrail.builds.accept.hook_repository import HookMode
lazy from specrail.builds.accept.preconditions import (
    NOT_PASSED,
    REQUIREMENT_RENAMED,
    REQUIREMENT_REWORDED,
    WORKTREE_EDITED,
)
lazy from specrail.builds.accept.workflow import (
    NEEDS_NETWORK,
    NEEDS_UNCOMMITTED,
    OUTDATED_RESULT,
    UNCONFINED,
    AcceptOptions,
    accept_build,
    format_accept_message,
    get_attempt_note,
    get_consent_code,
)
lazy from specrail.builds.review import load_review
lazy from specrail.builds.supervisor import Supervisor
lazy from specrail.lifecycle.progress import update_run_status
lazy from specrail.sdlc import task_sync

# By the first character of a line. "d" is the start of `diff --git`.
_DIFF_STYLES: dict[str, Style] = {"+": "green", "-": "red", "@": "blue", "d": "bold"}


class _ConsentPrompt(NamedTuple):
    question: str
    hint: str
    """Printed instead of `question` when stdin is not a terminal."""


def configure_review(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Show a build's checks, cost, guard and sandbox status, and diff. Without BUILD, list the "
        "open builds, unless there is exactly one to review."
    )
    add_build_argument(parser)
    view = parser.add_mutually_exclusive_group()
    view.add_argument("--list", action="store_true", help="list all builds, including closed ones")
    view.add_argument("--log", action="store_true", help="show the build's log")
    add_format_option(parser)
    parser.set_defaults(handler=_run_review)


def configure_accept(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Commit a build's diff as one commit. Your staged, unstaged and ignored files are kept."
    )
    add_build_argument(parser)
    parser.add_argument(
        "--commit-first", action="store_true", help="commit the uncommitted files that it needs"
    )
    parser.add_argument(
        "--allow-failed", action="store_true", help="commit a build that did not pass"
    )
    parser.add_argument(
        "--branch", metavar="NAME", help="commit to this new branch, and leave your checkout alone"
    )
    parser.add_argument("--no-test", action="store_true", help="do not test what is committed")
    hooks = parser.add_mutually_exclusive_group()
    hooks.add_argument("--no-verify", action="store_true", help="do not run your git hooks")
    hooks.add_argument(
        "--unconfined-hooks",
        action="store_true",
        help="run your git hooks, and any worker's code that they execute, outside the sandbox",
    )
    add_format_option(parser)
    parser.set_defaults(handler=_run_accept)


@format_errors_for_terminal()
def _run_review(args: argparse.Namespace) -> int:
    _, build_store = open_build_store()
    builds = build_store.list_builds()
    if args.list:
        print_builds(builds, args.format)
        return 0
    open_builds = [build for build in builds if build.phase not in TERMINAL_PHASES]
    name = args.build
    if not name and len(open_builds) == 1 and (args.log or "review" in open_builds[0].commands):
        name = open_builds[0].id
    if args.log:
        _print_log(build_store, build_store.find(name, "log"), args.format)
    elif name:
        _print_review(build_store, build_store.find(name, "review"), args.format)
    else:
        print_builds(open_builds, args.format)
    return 0


def _print_log(build_store: BuildStore, build: Build, output_format: str) -> None:
    if output_format == "json":
        entries, _ = build_store.read_log(build.id)
        print_json({"entries": entries})
    else:
        lines, _ = build_store.format_log_lines(build.id)
        print("\n".join(lines))


def _print_review(build_store: BuildStore, build: Build, output_format: str) -> None:
    review = load_review(build_store, build)
    if output_format == "json":
        print_json({"attempts": [review.as_json()]})
        return
    print(escape_control_characters(review.report), end="\n\n")
    for line in escape_control_characters(review.diff).splitlines():
        style = _DIFF_STYLES.get(line[:1])
        print(colorize(line, style) if style else line)
    if next_commands := [name for name in build.cli_commands if name not in ("review", "log")]:
        print(f"\nNext: specrail {'|'.join(next_commands)} {build.id}")


@format_errors_for_terminal()
def _run_accept(args: argparse.Namespace) -> int:
    context, build_store = open_build_store()
    build = build_store.find(args.build, "accept")
    options = AcceptOptions(
        build.result,
        runs_tests=not args.no_test,
        hook_mode=_get_hook_mode(args),
        allow_failed=args.allow_failed,
        branch=args.branch,
    )
    while True:
        try:
            build = accept_build(context, build_store, build.id, options, print_to_stderr)
            break
        except RefusedError as error:
            if not _request_consent(args, build.id, error):
                if args.format == "json":
                    print_json({"message": str(error), **error.refusal.model_dump()})
                return 1
            if (note := get_attempt_note(error)) or error.refusal.error == WORKTREE_EDITED:
                return _start_next_attempt(context, build.id, note, args.format)
            options = options.with_consent(error)
    updated_runs = task_sync.sync_builds(context.store)
    if args.format == "json":
        print_builds([build], args.format)
        return 0
    print(escape_control_characters(format_accept_message(build_store, build, options)))
    for run in updated_runs:
        next_step = format_message(update_run_status(run))
        print(escape_control_characters(f"Next in the run {run.id}: {next_step}"))
    if not build.branch:
        _print_unblocked_builds(build_store, build)
    return 0


def _print_unblocked_builds(build_store: BuildStore, accepted: Build) -> None:
    open_builds = build_store.get_open_builds()
    for key, build in open_builds.items():
        is_next = build.phase == "waiting" and accepted.key in build.waits_for
        if is_next and open_builds.keys().isdisjoint(build.waits_for):
            print(escape_control_characters(f"{key} can start now: specrail resume {build.id}"))


def _get_hook_mode(args: argparse.Namespace) -> HookMode:
    if args.no_verify:
        return "skip"
    return "unconfined" if args.unconfined_hooks else "confined"


def _request_consent(args: argparse.Namespace, build_id: str, error: RefusedError) -> bool:
    """Return whether an option or the user's answer allows proceeding despite `error`."""
    error_code = get_consent_code(error)
    if error_code == NEEDS_UNCOMMITTED and args.commit_first:
        return True
    print_to_stderr(str(error))
    prompt = _get_consent_prompt(error, build_id)
    if not prompt:
        return False
    if not sys.stdin.isatty():
        print_to_stderr(prompt.hint)
        return False
    print(f"{prompt.question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _get_consent_prompt(error: RefusedError, build_id: str) -> _ConsentPrompt | None:
    """Return the prompt for `error`, or None if consent cannot override that refusal."""
    attempt_command = f'specrail request-changes {build_id} "{get_attempt_note(error)}"'
    prompts = {
        NEEDS_UNCOMMITTED: _ConsentPrompt(
            "Commit that first?", "Pass --commit-first to commit that first."
        ),
        UNCONFINED: _ConsentPrompt(
            "Run it?", "Accept from a terminal to allow that, or pass --no-test."
        ),
        NEEDS_NETWORK: _ConsentPrompt(
            "Run it in the sandbox, with network access?",
            "Accept from a terminal to allow that, or pass --no-test.",
        ),
        UNCONFINED_HOOKS: _ConsentPrompt(
            "Run your hooks outside the sandbox?",
            "Pass --unconfined-hooks to allow that, or --no-verify to skip the hooks.",
        ),
        NOT_PASSED: _ConsentPrompt("Commit it anyway?", "Pass --allow-failed to commit it anyway."),
        REQUIREMENT_RENAMED: _ConsentPrompt(
            "Accept the diff with these edits?",
            f"To commit the diff with these edits: specrail accept {build_id}",
        ),
        REQUIREMENT_REWORDED: _ConsentPrompt(
            "Start another attempt with the new text?",
            f"For another attempt with the new text: {attempt_command}",
        ),
        WORKTREE_EDITED: _ConsentPrompt(
            "Validate your edits?", f"To validate them: specrail worktree {build_id} --validate"
        ),
        OUTDATED_RESULT: _ConsentPrompt(
            "Move the work onto your current files, and have the builder resolve that?",
            f"To have the builder resolve that on your current files: {attempt_command}",
        ),
    }
    return prompts.get(get_consent_code(error))


def _start_next_attempt(
    context: CallerContext, build_id: str, note: str | None, output_format: str
) -> int:
    """Send `note` to the builder. Without one, validate the edits in the build's worktree."""

    def start_builds(supervisor: Supervisor) -> list[str]:
        if note:
            supervisor.resume(build_id, note)
        else:
            supervisor.validate_edits(build_id)
        return [build_id]

    # The exit status is never 0, because nothing was committed even if the attempt passes.
    return run_and_tail_builds(context, start_builds, output_format) or 1
