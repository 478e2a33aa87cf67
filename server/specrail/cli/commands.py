"""The table of commands, and the dispatch to one of them.

Importing is most of a short command's run time, so only the selected command's module is loaded.
To add a command, write a `configure_*` function in its topic's module, and add one row here.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from specrail_analyzers import __version__
lazy from specrail.cli import (
    agents,
    boundaries,
    builds,
    check,
    comments,
    doctor,
    impact,
    imports,
    lifecycle,
    review,
    servers,
    specs,
    suggestion,
    trust,
    verification,
    worktree,
)

type ConfigureParser = Callable[[argparse.ArgumentParser], None]


class Command(NamedTuple):
    """A row of `COMMANDS`."""

    summary: str
    """The line that `specrail --help` prints."""
    load: Callable[[], ConfigureParser]
    """Imports the function that sets the parser's description, arguments and `handler`."""


COMMANDS = {
    "check": Command(
        "report broken spec references and boundary violations", lambda: check.configure_check
    ),
    "trace": Command("show each requirement's state and evidence", lambda: specs.configure_trace),
    "report": Command("write the delivery report", lambda: specs.configure_report),
    "verify": Command(
        "run the tests that are bound to requirements", lambda: verification.configure_verify
    ),
    "impact": Command(
        "show the requirements whose tests execute some lines", lambda: impact.configure_impact
    ),
    "suggest": Command(
        "rank existing tests for requirements without one", lambda: suggestion.configure_suggest
    ),
    "init": Command(
        "create a config, with layers inferred from the imports", lambda: boundaries.configure_init
    ),
    "baseline": Command(
        "record existing violations and spec errors, and drop fixed ones",
        lambda: boundaries.configure_baseline,
    ),
    "why": Command("show how one module depends on another", lambda: imports.configure_why),
    "who-imports": Command("list the imports of a module", lambda: imports.configure_who_imports),
    "graph": Command("print the import graph as Mermaid or DOT", lambda: imports.configure_graph),
    "serve": Command("run the language server", lambda: servers.configure_serve),
    "build": Command("build requirements with a worker", lambda: builds.configure_build),
    "review": Command(
        "show a build's diff, checks and cost, or list the builds", lambda: review.configure_review
    ),
    "accept": Command("commit a build's diff", lambda: review.configure_accept),
    "comment": Command("comment on lines of a build's diff", lambda: comments.configure_comment),
    "worktree": Command(
        "check out a build's result, to edit it by hand", lambda: worktree.configure_worktree
    ),
    "try": Command(
        "run a command on a build's result, in the sandbox", lambda: worktree.configure_try
    ),
    "request-changes": Command(
        "start another attempt of a build, with a note", lambda: builds.configure_request_changes
    ),
    "discard": Command(
        "discard a build (restorable for two weeks)", lambda: builds.configure_discard
    ),
    "restore": Command("restore a discarded build", lambda: builds.configure_restore),
    "resume": Command("resume a stopped build", lambda: builds.configure_resume),
    "steer": Command("send a note to a running worker", lambda: builds.configure_steer),
    "cancel": Command("stop a build, and keep its files", lambda: builds.configure_cancel),
    "trust": Command(
        "show and grant the project's requests for access", lambda: trust.configure_trust
    ),
    "doctor": Command("check the setup, and suggest fixes", lambda: doctor.configure_doctor),
    "sdlc": Command("plan, run and inspect a lifecycle run", lambda: lifecycle.configure_sdlc),
    "approve": Command("approve or reject a request", lambda: lifecycle.configure_approve),
    "bridge": Command(
        "call a lifecycle tool with JSON, for agent harnesses", lambda: agents.configure_bridge
    ),
    "guard": Command(
        "allow or block an agent's tool call, for hooks", lambda: agents.configure_guard
    ),
    "mcp": Command("serve the tools over MCP, on stdio", lambda: servers.configure_mcp),
    "setup": Command(
        "install or remove the adapter for an agent host", lambda: agents.configure_setup
    ),
    "hook": Command("serve an installed adapter's requests", lambda: servers.configure_hook),
}


def run_command(arguments: list[str]) -> int:
    """Run the command that `arguments[0]` names, and return its exit status."""
    if arguments in ([], ["help"]):
        _make_root_parser().print_help()
        return 0 if arguments else 2
    name, *command_arguments = arguments
    if name not in COMMANDS:
        # This exits, after printing the help, the version or a usage error.
        _make_root_parser().parse_args(arguments)
    # `add_argument` creates a formatter. The default one would import `shutil`, and with it four
    # compression modules, to find the terminal's width, which only help and usage text needs.
    fixed_width_formatter = partial(argparse.HelpFormatter, width=80)
    parser = argparse.ArgumentParser(prog=f"specrail {name}", formatter_class=fixed_width_formatter)
    parser.formatter_class = argparse.HelpFormatter
    configure_parser = COMMANDS[name].load()
    configure_parser(parser)
    args = parser.parse_args(command_arguments)
    exit_status: int = args.handler(args)
    return exit_status


def _make_root_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="specrail",
        description="Tie code to its requirements, and keep imports inside their boundaries.",
    )
    parser.add_argument("--version", action="version", version=f"specrail {__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        subparsers.add_parser(name, help=command.summary)
    return parser
