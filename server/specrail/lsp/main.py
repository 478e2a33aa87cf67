"""The entry point of the language server: registers the handlers and serves stdio."""

from typing import BinaryIO

from specrail.lsp.handlers import (
    build_views,
    code_actions,
    commands,
    editing,
    hover,
    lenses,
    navigation,
    qualification,
    requirement_tree,
    sync,
    views,
)
from specrail.lsp.server import Server

_HANDLER_MODULES = (
    sync,
    build_views,
    hover,
    navigation,
    editing,
    lenses,
    code_actions,
    qualification,
    commands,
    requirement_tree,
    views,
)


def serve(stdin: BinaryIO, stdout: BinaryIO) -> int:
    """Serve until the client exits. Return 0 after a `shutdown` request, as LSP specifies."""
    server = Server()
    for module in _HANDLER_MODULES:
        module.register(server)
    with server.exit_stack:
        server.start_io(stdin, stdout)
    return 0 if server.was_shut_down else 1
