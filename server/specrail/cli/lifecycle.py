"""The commands with which a user drives a lifecycle run: `sdlc` and `approve`."""

import argparse
import json
import shlex
import sys
from textwrap import indent
from typing import Literal, NamedTuple

from specrail.cli.common import add_format_option
from specrail.lifecycle.context import CallerContext
from specrail.sdlc import service
from specrail.sdlc.formatting import format_errors_for_terminal, format_reply
from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.formatting import escape_control_characters
lazy from specrail.lifecycle.approvals import (
    PendingApproval,
    get_pending_approvals,
    iter_build_approvals,
)
lazy from specrail.lifecycle.progress import RunProgress
lazy from specrail.sdlc import closing
lazy from specrail.sdlc.arguments import create_command_parser
lazy from specrail.sdlc.commands import COMMANDS, RUN_COMMANDS, find_command
lazy from specrail.store.actions import ACTION_PREFIX

type _Decision = Literal["APPROVED", "REJECTED"]

_DECISION_BY_KEY: dict[str, _Decision] = {"a": "APPROVED", "r": "REJECTED"}


class _ApprovalRequest(NamedTuple):
    run_id: str | None
    """None stands for the current run."""
    artifact: str
    pending: PendingApproval | None
    """None if the user named an artifact that is not waiting for approval."""


def configure_sdlc(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Plan, run and inspect a lifecycle run. Each command's --help lists its arguments."
    )
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    close = RUN_COMMANDS["close"]
    rows = [*(command.help for command in COMMANDS), f"{'close REASON':31} {close.description}"]
    parser.epilog = "commands:\n" + "\n".join(f"  {row}" for row in rows)
    parser.add_argument("command", nargs="?", default="status", help="default: status")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the command's arguments")
    parser.set_defaults(handler=_run_sdlc)


def configure_approve(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Approve or reject a run's documents and requests. Without a NAME, show the pending ones."
    )
    parser.add_argument("artifacts", nargs="*", metavar="NAME", help="such as plan.md")
    parser.add_argument("--reject", action="store_true", help="reject instead of approving")
    parser.add_argument("--comments", "-m", metavar="TEXT", help="a note to store with the record")
    parser.add_argument("--run-id", metavar="ID", help="default: the current run")
    parser.set_defaults(handler=_run_approve)


@format_errors_for_terminal()
def _run_sdlc(args: argparse.Namespace) -> int:
    if args.command == "close":
        return _run_close(args.arguments)
    command = find_command(args.command)
    if not command:
        valid_names = ", ".join([*(command.id for command in COMMANDS), "close"])
        raise SpecrailError(
            f"there is no sdlc command {args.command!r}. The commands are: {valid_names}."
        )
    parser = create_command_parser(command, f"specrail sdlc {command.id}")
    add_format_option(parser)
    parameters = vars(parser.parse_intermixed_args(args.arguments))
    output_format = parameters.pop("format")
    context = CallerContext.from_terminal()
    reply = service.call_tool(command.tool, {**parameters, **command.preset}, context)
    return _print_reply(reply, output_format)


def _run_close(arguments: list[str]) -> int:
    description = f"{RUN_COMMANDS['close'].description}. Only a user can, so this has no tool."
    parser = argparse.ArgumentParser("specrail sdlc close", description=description)
    parser.add_argument("reason", nargs="?", default="", help="Why the run is closed.")
    parser.add_argument("--run-id", help="The run. By default, the current one.")
    add_format_option(parser)
    args = parser.parse_args(arguments)
    reply = closing.close_run(CallerContext.from_terminal(), args.run_id, args.reason)
    return _print_reply(reply, args.format)


def _print_reply(reply: service.ToolReply, output_format: str = "text") -> int:
    """Print `reply`, and return the exit status for it."""
    if output_format == "json":
        print(json.dumps(reply.to_envelope()["details"], ensure_ascii=False, indent=2))
    else:
        print(format_reply(reply))
    return 1 if reply.details.is_failure() else 0


@format_errors_for_terminal()
def _run_approve(args: argparse.Namespace) -> int:
    context = CallerContext.from_terminal()
    requests = _list_pending_requests(context, args.run_id)
    if args.artifacts:
        requests = [_find_request(requests, name, args.run_id) for name in args.artifacts]
    elif not requests:
        print("Nothing is waiting for approval.")
    exit_status = 0
    for request in requests:
        if decision := _get_decision(args, request):
            comments = args.comments
            if decision == "REJECTED" and not (comments or args.reject):
                print("  Why? ", end="", flush=True)
                comments = sys.stdin.readline().strip()
            parameters = {
                "artifact": request.artifact,
                "status": decision,
                "comments": comments,
                "run_id": request.run_id,
            }
            exit_status |= _print_reply(service.call_tool("sdlc_approve", parameters, context))
    return exit_status


def _list_pending_requests(context: CallerContext, run_id: str | None) -> list[_ApprovalRequest]:
    """Return the requests of run `run_id`, or those of the current run and of every build."""
    requests = []
    if run := context.store.find_current_run(run_id):
        for artifact, pending in get_pending_approvals(RunProgress(run)).items():
            requests.append(_ApprovalRequest(run_id, artifact, pending))
    if not run_id:
        for build_run, artifact, pending in iter_build_approvals(context.store):
            requests.append(_ApprovalRequest(build_run.id, artifact, pending))
    return requests


def _find_request(
    requests: list[_ApprovalRequest], artifact: str, run_id: str | None
) -> _ApprovalRequest:
    """Return the current run's request for `artifact`, unless exactly one build waits for it."""
    matches = [request for request in requests if request.artifact == artifact]
    is_unambiguous = matches and (len(matches) == 1 or not matches[0].run_id)
    return matches[0] if is_unambiguous else _ApprovalRequest(run_id, artifact, None)


def _get_decision(args: argparse.Namespace, request: _ApprovalRequest) -> _Decision | None:
    """Return the decision from `args` or from a prompt, or None to leave `request` pending."""
    # An action's name is a digest, and the agent that relayed it may have misdescribed the action.
    is_pending_action = request.pending and request.artifact.startswith(ACTION_PREFIX)
    if not args.artifacts or (is_pending_action and not args.reject):
        description = indent(str(request.pending), "  | ")
        print(escape_control_characters(f"{request.artifact}\n{description}"))
        if sys.stdin.isatty():
            print("  [a]pprove, [r]eject or [s]kip? ", end="", flush=True)
            return _DECISION_BY_KEY.get(sys.stdin.readline().strip().lower()[:1])
    if args.artifacts:
        return "REJECTED" if args.reject else "APPROVED"
    options = ["--run-id", request.run_id] if request.run_id else []
    command = shlex.join(["specrail", "approve", *options, request.artifact])
    print(escape_control_characters(f"  To approve: {command}"))
    return None
