"""Specrail's and RStack's commands. An agent may not run those that record a user's decision."""

import json

from specrail.policy.placeholders import may_match_many, restore_wildcards
from specrail.policy.programs.command import CommandHandler, SimpleCommand, map_programs
from specrail.policy.programs.unknown import SPECRAIL_PROGRAMS
from specrail.policy.rules import Rule
from specrail.policy.sdlc_tools import get_sdlc_tool_effects

# A client of `serve`, `mcp` or `hook` acts as the editor or the host, and so can approve.
_USER_ONLY_COMMANDS = {
    *("approve", "serve", "mcp", "hook", "build", "review", "accept", "request-changes"),
    *("discard", "restore", "resume", "steer", "cancel", "trust", "comment", "worktree", "try"),
}
_READ_ONLY_COMMANDS = {
    *("check", "trace", "doctor", "why", "who-imports", "graph", "impact", "suggest"),
}
# A subcommand of `sdlc` that is in neither set is for the user only.
_READ_ONLY_SDLC_COMMANDS = {
    *("status", "trace", "dashboard", "agents", "orchestrate", "dor-check", "ready", "memory"),
}
_MUTATING_SDLC_COMMANDS = {
    *("start", "clarify", "plan", "spec", "decisions", "build-next", "next"),
    *("rollback", "remember", "delegate", "release", "raise"),
}


def _handle_specrail(command: SimpleCommand) -> None:
    words = [word for word in command.words if word != "--"]
    subcommand, *arguments = words or ["--help"]
    if arguments in (["--help"], ["-h"]) and not may_match_many(subcommand):
        return
    if subcommand in _USER_ONLY_COMMANDS or may_match_many(subcommand):
        command.add_rule_match(Rule.SELF_APPROVAL)
    elif subcommand == "setup":
        command.add_rule_match(Rule.GUARD)
    elif subcommand == "verify":
        command.mark_check()
    elif subcommand == "bridge":
        _handle_bridge(command, arguments)
    elif subcommand == "sdlc":
        _handle_sdlc(command, arguments)
    elif subcommand not in _READ_ONLY_COMMANDS and not subcommand.startswith("-"):
        command.mark_mutating()
        command.add_possible_writes(arguments if subcommand != "guard" else [])


def _handle_sdlc(command: SimpleCommand, words: list[str]) -> None:
    subcommand = next(iter(words), "status")
    if subcommand == "validate":
        command.mark_check()
    elif subcommand in _MUTATING_SDLC_COMMANDS:
        command.mark_mutating()
    elif subcommand not in _READ_ONLY_SDLC_COMMANDS:
        command.add_rule_match(Rule.SELF_APPROVAL)


def _handle_bridge(command: SimpleCommand, words: list[str]) -> None:
    operands = [word for word in words if not word.startswith("-")]
    if not operands:
        return
    tool, text, *_ = [*operands, "{}"]
    if may_match_many(tool):
        command.add_rule_match(Rule.SELF_APPROVAL)
        return
    try:
        parameters = dict(json.loads(restore_wildcards(text)))
    except ValueError, TypeError:
        # Assume the most privileged call if the parameters cannot be parsed.
        parameters = {"status": "waived", "question": text}
    command.shell.effects += get_sdlc_tool_effects(tool.lower(), parameters)


def check_aliased_approval(command: SimpleCommand) -> None:
    """Treat an unknown program that has an `approve` argument as Specrail."""
    if (
        command.words[:1] == ["approve"]
        or command.words[:2] == ["trust", "--yes"]
        or "sdlc_approve" in command.words
        or command.words[:2] == ["sdlc", "approve"]
    ):
        command.add_rule_match(Rule.SELF_APPROVAL)


HANDLERS: dict[str, CommandHandler] = {
    **map_programs(SPECRAIL_PROGRAMS, _handle_specrail),
    "rstack-bridge": lambda command: _handle_bridge(command, command.words),
}
