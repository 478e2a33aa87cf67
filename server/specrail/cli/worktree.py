"""The commands that edit and run a build's result before Accept: `worktree` and `try`."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
lazy import termios

from specrail.builds import actions
from specrail.cli.build_monitor import add_build_argument, open_build_store, run_and_tail_builds
from specrail.cli.builds import add_worker_options, load_worker_settings
from specrail.cli.terminal import print_json, print_to_stderr
from specrail.sdlc.formatting import format_errors_for_terminal
lazy from specrail.builds.result_commands import run_on_result
lazy from specrail.builds.supervisor import Supervisor


def configure_worktree(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Check out a build's result for editing by hand, and print the directory. The edits are "
        "validated before you can accept them. A program that you start there is not sandboxed."
    )
    add_build_argument(parser)
    parser.add_argument(
        "--validate", action="store_true", help="add your edits to the result, and validate it"
    )
    add_worker_options(parser)
    parser.set_defaults(handler=_run_worktree)


def configure_try(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Run a shell command in the sandbox, on a temporary copy of a build's result that has your "
        "dependencies and the edits in its worktree. The exit status is the command's."
    )
    add_build_argument(parser)
    parser.add_argument("command", metavar="COMMAND")
    parser.add_argument(
        "--network", action="store_true", help="share your network, including its local ports"
    )
    parser.set_defaults(handler=_run_try)


@format_errors_for_terminal()
def _run_worktree(args: argparse.Namespace) -> int:
    context, build_store = open_build_store()
    build = build_store.find(args.build, "open-worktree")

    def start_builds(supervisor: Supervisor) -> list[str]:
        supervisor.validate_edits(build.id, load_worker_settings(args).flags)
        return [build.id]

    if args.validate:
        return run_and_tail_builds(
            context, start_builds, args.format, allows_failing_tests=args.allow_failing_tests
        )
    directory = actions.open_worktree(build_store, build.id)
    if args.format == "json":
        print_json({"path": str(directory)})
        return 0
    print(directory)
    print_to_stderr(
        "This has the worker's code, and what you run there is not sandboxed.\n"
        f"To run a command in the sandbox: specrail try {build.id} COMMAND\n"
        f"To validate your edits: specrail worktree {build.id} --validate"
    )
    return 0


@format_errors_for_terminal()
def _run_try(args: argparse.Namespace) -> int:
    _, build_store = open_build_store()
    build = build_store.find(args.build, "try")
    with _restore_terminal_mode():
        result = run_on_result(build_store, build, args.command, has_network=args.network)
    if result.violation:
        print_to_stderr(result.violation)
    return 1 if result.exit_code is None else result.exit_code


@contextmanager
def _restore_terminal_mode() -> Iterator[None]:
    """Undo the raw mode that an interactive command leaves if it is killed."""
    attributes = termios.tcgetattr(sys.stdin) if sys.stdin.isatty() else None
    try:
        yield
    finally:
        if attributes:
            termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, attributes)
