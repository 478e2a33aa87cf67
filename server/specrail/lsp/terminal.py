"""Runs a program in the editor's terminal, where the user can interact with it."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from specrail.lsp.server import Server
from specrail.lsp.user_interface import to_single_line
from specrail_analyzers.errors import SpecrailError

TERMINAL_METHOD = "specrail/terminal"

# An editor closes the terminal when its program exits, which would hide the output.
_WAIT_FOR_ENTER = 'printf "\\nExit status %s. Press Enter to close." $status; read _'


async def run_in_terminal(
    server: Server, title: str, argv: Sequence[str], directory: Path, *, keeps_output: bool = False
) -> None:
    """Run `argv` until the terminal closes. It stays open after a failure, or if `keeps_output`."""
    if not server.supports_method(TERMINAL_METHOD):
        raise SpecrailError(f"This editor cannot open a terminal. Run this: {shlex.join(argv)}")
    condition = "false" if keeps_output else "[ $status = 0 ]"
    # With a trap, Ctrl-C ends only the program, and the shell continues.
    script = f'trap : INT; "$@"; status=$?; {condition} || {{ {_WAIT_FOR_ENTER}; }}'
    params = {
        "title": to_single_line(title),
        "argv": ["/bin/sh", "-c", script, "sh", *argv],
        "directory": str(directory),
    }
    await server.protocol.send_request_async(TERMINAL_METHOD, params)
