"""Programs that end processes. A process that is selected by name or port may be anyone's."""

import re

from specrail.policy.placeholders import is_unknown
from specrail.policy.programs.command import CommandHandler, SimpleCommand, map_programs
from specrail.policy.rules import Rule
from specrail.policy.shell.options import ParsedOptions

# In `-HUP`, the letters are a signal's name and not options.
_SIGNAL_NAME = re.compile(r"-[A-Z]{2,}\d?")
_PROCESS_LISTERS = {
    *("ps", "pgrep", "pidof", "lsof", "fuser", "ss", "netstat", "jps", "top"),
    *("get-process", "gps", "get-nettcpconnection", "tasklist"),
}


def _classify_kill(command: SimpleCommand, is_broad: bool) -> None:
    if is_broad:
        command.add_rule_match(Rule.PROCESS_KILL)
    command.mark_mutating()


def _has_listed_processes(command: SimpleCommand) -> bool:
    return not _PROCESS_LISTERS.isdisjoint(command.shell.program_names)


def _handle_kill(command: SimpleCommand) -> None:
    words = command.words
    if _is_probe(words):
        return
    # A first word with a hyphen is the signal. As a target, -1 means every process of the user.
    targets = words[1:] if words and words[0].startswith("-") else words
    is_from_listing = any(map(is_unknown, targets)) and _has_listed_processes(command)
    _classify_kill(command, is_from_listing or "-1" in targets)


def _handle_kill_by_name(command: SimpleCommand) -> None:
    if _is_probe(command.words):
        return
    words = [word for word in command.words if not _SIGNAL_NAME.fullmatch(word)]
    options = ParsedOptions(words, "-P -F --parent --pidfile --signal")
    is_by_id = command.name == "pkill" and options.has("-P -F --parent --pidfile")
    _classify_kill(command, not is_by_id)


def _is_probe(words: list[str]) -> bool:
    """Return whether `words` only list the signals, or test that a process exists."""
    return words[:1] in (["-0"], ["-l"], ["-L"]) and not any(w.startswith("-") for w in words[1:])


def _handle_fuser(command: SimpleCommand) -> None:
    if ParsedOptions(command.words).has("-k --kill"):
        _classify_kill(command, True)


def _handle_windows_kill(command: SimpleCommand) -> None:
    is_by_id = any(re.fullmatch(r"(?i)/+pid|-p?id|\d+", word) for word in command.words)
    is_by_name = any(re.fullmatch(r"(?i)/+(im|fi)|-(im|fi|n\w*)", word) for word in command.words)
    _classify_kill(command, is_by_name or not is_by_id)


HANDLERS: dict[str, CommandHandler] = {
    "kill": _handle_kill,
    "fuser": _handle_fuser,
    **map_programs("pkill killall", _handle_kill_by_name),
    **map_programs(
        "killall5 skill slay fkill kill-port killport",
        lambda command: _classify_kill(command, True),
    ),
    **map_programs("taskkill stop-process spps", _handle_windows_kill),
}
