"""The commands that start and control builds.

They are `build`, `resume`, `request-changes`, `steer`, `cancel`, `discard` and `restore`.
"""

import argparse

from specrail.builds import actions
from specrail.cli.build_monitor import (
    add_build_argument,
    format_build_outcome,
    open_build_store,
    run_and_tail_builds,
)
from specrail.cli.common import add_format_option, open_project, require_valid_config
from specrail.lifecycle.context import CallerContext
from specrail.sdlc.formatting import format_errors_for_terminal
from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.formatting import escape_control_characters
lazy from specrail.builds import build_requests
lazy from specrail.builds.binding_requests import BindingPlan
lazy from specrail.builds.settings import Settings, load_settings
lazy from specrail.builds.supervisor import Supervisor
lazy from specrail.sdlc import task_sync

_MODEL_FLAGS = ("provider", "model", "base_url")


def configure_build(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Build requirements with a worker in a separate worktree, and validate the result. Your "
        "files do not change until you accept. A parent or a spec selects its unfinished leaves. "
        "Exit status: 0 if all builds passed, 1 if one did not, 2 if the preflight failed or the "
        "worker could not start."
    )
    parser.add_argument(
        "ids",
        nargs="*",
        metavar="ID",
        help="a requirement, a spec, or a task as in specs/001-cart/tasks.md#T004",
    )
    parser.add_argument("--task", metavar="TEXT", help="a task description, instead of IDs")
    parser.add_argument(
        "--bind-tests",
        action="store_true",
        help="bind existing tests to the IDs, in one build that may add only comments",
    )
    add_worker_options(parser)
    parser.set_defaults(handler=_run_build)


def configure_resume(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Resume a cancelled, interrupted or blocked build from its saved files. If the builder has "
        "finished, validate its work again with your current files and config."
    )
    add_build_argument(parser)
    add_worker_options(parser)
    parser.set_defaults(handler=_run_resume)


def configure_request_changes(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Start another attempt of a build with a note and your comments, and show its progress."
    )
    add_build_argument(parser)
    parser.add_argument(
        "note",
        nargs="?",
        metavar="NOTE",
        help="what to change, or the answer to a question; optional if there are comments",
    )
    add_worker_options(parser)
    parser.set_defaults(handler=_run_request_changes)


def configure_steer(parser: argparse.ArgumentParser) -> None:
    parser.description = "Send a note to a running worker, which reads it after its current step."
    add_build_argument(parser)
    parser.add_argument("note", metavar="NOTE")
    parser.set_defaults(handler=_run_steer)


def configure_cancel(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Stop a build, whichever editor or command runs it. It keeps its files, and can be resumed."
    )
    add_build_argument(parser)
    parser.set_defaults(handler=_run_cancel)


def configure_discard(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Discard a build, and stop it if it is running. `specrail restore` undoes this for two "
        "weeks."
    )
    add_build_argument(parser)
    parser.set_defaults(handler=_run_discard)


def configure_restore(parser: argparse.ArgumentParser) -> None:
    parser.description = "Restore a build that was discarded in the last two weeks."
    add_build_argument(parser)
    parser.set_defaults(handler=_run_restore)


def add_worker_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--provider", metavar="P", help="the model's provider, such as anthropic")
    parser.add_argument("--model", metavar="M", help="default: the worker's configured model")
    parser.add_argument("--base-url", metavar="URL", help="the model's endpoint")
    parser.add_argument(
        "--allow-failing-tests",
        action="store_true",
        help="accept the tests that fail before any change as known failures of this project",
    )
    add_format_option(parser)


def load_worker_settings(args: argparse.Namespace) -> Settings:
    return load_settings().with_flags({name: getattr(args, name) for name in _MODEL_FLAGS})


@format_errors_for_terminal()
def _run_build(args: argparse.Namespace) -> int:
    if bool(args.ids) == (args.task is not None):
        raise SpecrailError("pass either the IDs to build or --task.")
    if args.bind_tests and not args.ids:
        raise SpecrailError("--bind-tests takes IDs, not --task.")
    context, _ = open_build_store()
    settings = load_worker_settings(args)

    def start_builds(supervisor: Supervisor) -> list[str]:
        if not args.ids:
            return supervisor.submit_builds([build_requests.make_task_request(args.task)], settings)
        with open_project(str(context.store.project)) as project:
            require_valid_config(project)
            if args.bind_tests:
                request = BindingPlan(project, args.ids).make_request()
                return supervisor.submit_builds([request], settings)
            requests = build_requests.make_named_requests(project, args.ids)
            return supervisor.submit_builds(requests, settings)

    return run_and_tail_builds(
        context, start_builds, args.format, allows_failing_tests=args.allow_failing_tests
    )


@format_errors_for_terminal()
def _run_resume(args: argparse.Namespace) -> int:
    context, build_store = open_build_store()
    return _resume_build(args, context, build_store.find(args.build, "resume").id, note="")


@format_errors_for_terminal()
def _run_request_changes(args: argparse.Namespace) -> int:
    context, build_store = open_build_store()
    name, note = args.build, args.note
    # A single operand is the note, unless it names a build.
    if name and note is None and not build_store.has_build(name):
        name, note = None, name
    build = build_store.find(name, "request-changes")
    return _resume_build(args, context, build.id, actions.make_change_note(build, note or ""))


def _resume_build(
    args: argparse.Namespace, context: CallerContext, build_id: str, note: str
) -> int:
    def start_builds(supervisor: Supervisor) -> list[str]:
        supervisor.resume(build_id, note, load_worker_settings(args).flags)
        return [build_id]

    return run_and_tail_builds(
        context, start_builds, args.format, allows_failing_tests=args.allow_failing_tests
    )


@format_errors_for_terminal()
def _run_steer(args: argparse.Namespace) -> int:
    _, build_store = open_build_store()
    build = build_store.find(args.build, "steer")
    actions.steer_build(build_store, build, args.note)
    print(f"Sent to {build.id}.")
    return 0


@format_errors_for_terminal()
def _run_cancel(args: argparse.Namespace) -> int:
    _, build_store = open_build_store()
    build = build_store.find(args.build, "cancel")
    actions.require_command_allowed(build, "cancel")
    print(format_build_outcome(actions.cancel_build(build_store, build.id)))
    return 0


@format_errors_for_terminal()
def _run_discard(args: argparse.Namespace) -> int:
    context, build_store = open_build_store()
    build = build_store.find(args.build, "discard")
    remark = escape_control_characters(actions.discard_build(context, build_store, build.id))
    task_sync.sync_builds(context.store)
    print(f"Discarded. For two weeks, `specrail restore {build.id}` restores it. {remark}".strip())
    return 0


@format_errors_for_terminal()
def _run_restore(args: argparse.Namespace) -> int:
    _, build_store = open_build_store()
    build = build_store.find(args.build, "restore")
    print(format_build_outcome(actions.restore_build(build_store, build.id)))
    return 0
