"""The server's state: a session for each project, the open documents, and progress reporting."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import ExitStack, asynccontextmanager
from functools import cached_property, partial
from json import JSONDecodeError
from pathlib import Path
from typing import Any
from uuid import uuid4

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from specrail.lsp.capabilities import ResolvedCapabilities
from specrail.lsp.converters import OpenDocument, get_client_root, get_relative_path, parse_file_uri
from specrail.lsp.diagnostics import DiagnosticJson, FileDiagnostics
from specrail.lsp.protocol import StrictProtocol, create_lenient_converter
from specrail.lsp.session import RequestContext, Session
from specrail.sdlc.formatting import format_editor_command
from specrail_analyzers import __version__
from specrail_analyzers.config.settings import CONFIG_FILES
from specrail_analyzers.workspace.root import find_root

RUNS_CHANGED = "specrail/runsChanged"

# A session that reads a file, and the file's path in its project.
type _Owner = tuple[Session, str]

_REFRESH_DEBOUNCE_SECONDS = 0.3
_PROGRESS_INTERVAL_SECONDS = 0.25


class Server(LanguageServer):
    protocol: StrictProtocol
    # Set by the `initialize` request.
    capabilities: ResolvedCapabilities

    def __init__(self) -> None:
        super().__init__(
            "specrail",
            __version__,
            text_document_sync_kind=types.TextDocumentSyncKind.Incremental,
            protocol_cls=StrictProtocol,
            converter_factory=create_lenient_converter,
        )
        self.workspace_directories: list[str] = []
        self.sessions: dict[str, Session] = {}
        self.shows_inlay_hints = False
        self.format_command = format_editor_command
        # In an untrusted workspace, the server runs no command and starts no worker.
        self.is_trusted = True
        self.was_shut_down = False
        # Called after a burst of changes has been analyzed.
        self.idle_callbacks: list[Callable[[], object]] = []
        self.exit_stack = ExitStack()
        self._documents: dict[str, OpenDocument] = {}
        self._document_owners: dict[str, list[_Owner]] = {}
        # The session of the enclosing project, for each nested project that inherits its specs.
        self._spec_providers: dict[Session, Session] = {}
        # By URI. Two sessions report on a file that they share, or that moves between them.
        self._diagnostics: dict[str, dict[Session, list[DiagnosticJson]]] = {}
        self._tasks: set[asyncio.Future[Any]] = set()
        self._refresh_timer: asyncio.TimerHandle | None = None
        self._last_failure = ""

    def report_server_error(self, error: Exception, source: Any) -> None:
        if isinstance(error, JSONDecodeError | UnicodeDecodeError):
            self.protocol.send_error(None, types.ErrorCodes.ParseError, str(error))
        else:
            super().report_server_error(error, source)

    def supports_method(self, method: str) -> bool:
        """Return whether the client lists the custom `method` as an experimental capability."""
        return method in self.capabilities.custom_methods

    def write_temp_file(self, name: str, text: str) -> Path:
        # Each call uses a new directory, or the editor would show its existing buffer for the path.
        file = Path(tempfile.mkdtemp(dir=self._temp_directory), name)
        file.write_text(text, "utf-8")
        return file

    @cached_property
    def _temp_directory(self) -> str:
        """A directory for files that only the editor needs. It is deleted when the server exits."""
        directory = tempfile.TemporaryDirectory(prefix="specrail-", ignore_cleanup_errors=True)
        return self.exit_stack.enter_context(directory)

    def get_sessions(self, uri: object) -> list[Session]:
        """Return the session that contains the file or directory at `uri`, or else all sessions."""
        if not (absolute_path := isinstance(uri, str) and parse_file_uri(uri)):
            return list(self.sessions.values())
        if os.path.isdir(absolute_path):
            owners = self._find_owners(os.path.join(absolute_path, ""))[:1]
        else:
            owners = self._get_owners(absolute_path)[-1:]
        return [session for session, _ in owners] or list(self.sessions.values())

    def set_document(self, uri: str, document: OpenDocument | None) -> None:
        if (absolute_path := parse_file_uri(uri)) is None:
            return
        owners = self._get_owners(absolute_path)
        for session, path in owners:
            session.set_document(path, document)
        if document is None:
            self._documents.pop(absolute_path, None)
            self._document_owners.pop(absolute_path, None)
        else:
            self._documents[absolute_path] = document
            self._document_owners[absolute_path] = owners

    def register_query[P](
        self,
        method: str,
        query: Callable[[RequestContext, str, P], object],
        *,
        options: object = None,
        waits_for_index: bool = False,
    ) -> None:
        """Handle the text document request `method` by calling `query(context, path, params)`."""

        @self.feature(method, options)
        async def handle(params: Any) -> object:
            return await self.run_query(
                params.text_document.uri,
                lambda context, path: query(context, path, params),
                waits_for_index=waits_for_index,
            )

    async def run_query[T](
        self, uri: str, query: Callable[[RequestContext, str], T], *, waits_for_index: bool = False
    ) -> T | None:
        """Call `query(context, path)` on the analysis thread of the project that contains `uri`.

        That is the project that has the file's specs, or that the file configures. Return None if
        there is none, or if it is still indexing and `waits_for_index` is False.
        """
        absolute_path = parse_file_uri(uri)
        if not (owners := self._get_owners(absolute_path) if absolute_path else []):
            return None
        session, path = owners[0] if owners[0][1] in CONFIG_FILES else owners[-1]
        if not (waits_for_index or await session.is_ready()):
            return None
        return await session.run_query(lambda context: query(context, path))

    async def run_query_in_owners[T](
        self, uri: str, query: Callable[[RequestContext, str], T]
    ) -> list[T]:
        """Like `run_query`, but return the result of each indexed project that reads the file."""
        absolute_path = parse_file_uri(uri)
        return [
            await session.run_query(partial(lambda path, context: query(context, path), path))
            for session, path in (self._get_owners(absolute_path) if absolute_path else ())
            if await session.is_ready()
        ]

    def create_task[T](self, coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run `coroutine` in the background. The event loop holds only a weak reference to
        a task.
        """
        task = asyncio.ensure_future(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def sync_sessions(self) -> None:
        """Open a session for each workspace folder, nested project and open document, and close
        all others.
        """
        pending = [
            self._get_session(find_root(directory), directory)
            for directory in self.workspace_directories
        ]
        active_sessions = set(pending)
        self._spec_providers = {}
        for session in pending:
            for root, inherits_specs in session.nested_roots.items():
                directory = os.path.join(session.client_root, os.path.relpath(root, session.root))
                if (nested := self._get_session(root, directory)) not in active_sessions:
                    active_sessions.add(nested)
                    pending.append(nested)
                if inherits_specs:
                    self._spec_providers[nested] = session
        for absolute_path, document in self._documents.items():
            previous_owners = self._document_owners.get(absolute_path, [])
            owners = self._document_owners[absolute_path] = self._find_owners(absolute_path)
            for session, path in set(previous_owners).difference(owners):
                session.set_document(path, None)
            for session, path in set(owners).difference(previous_owners):
                session.set_document(path, document)
            active_sessions.update(session for session, _ in owners)
        for session in set(self.sessions.values()) - active_sessions:
            self.sessions.pop(session.root).close()
            self.on_runs_changed()
        for session in active_sessions:
            session.set_inherits_specs(session in self._spec_providers)

    def on_config_changed(self) -> None:
        # A config file makes its directory a project root.
        if not self.was_shut_down:
            self.sync_sessions()

    def on_runs_changed(self) -> None:
        if self.supports_method(RUNS_CHANGED) and not self.was_shut_down:
            self.protocol.notify(RUNS_CHANGED, {})

    def publish_diagnostics(self, session: Session, batch: list[FileDiagnostics]) -> None:
        if self.was_shut_down:
            return
        for uri, diagnostics, version in batch:
            by_session = self._diagnostics.pop(uri, {}) | {session: diagnostics}
            if by_session := {owner: items for owner, items in by_session.items() if items}:
                self._diagnostics[uri] = by_session
            merged: list[DiagnosticJson] = []
            for items in by_session.values():
                merged += [item for item in items if item not in merged]
            if len(by_session) > 1:
                merged.sort(key=lambda item: tuple(item["range"]["start"].values()))
            params: dict[str, Any] = {"uri": uri, "diagnostics": merged}
            if version is not None:
                params["version"] = version
            self.protocol.notify_json(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS, params)
        self.schedule_refresh()

    def schedule_refresh(self) -> None:
        """Refresh lenses and hints after a delay. An edit or a commit can change them in
        any file.
        """
        if self._refresh_timer:
            self._refresh_timer.cancel()
        self._refresh_timer = asyncio.get_running_loop().call_later(
            _REFRESH_DEBOUNCE_SECONDS, self._send_refresh
        )

    def report_failure(self, message: str) -> None:
        if message != self._last_failure:
            self._last_failure = message
            self.window_show_message(types.ShowMessageParams(types.MessageType.Error, message))

    def _send_refresh(self) -> None:
        if self.was_shut_down:
            return
        if self.capabilities.supports_lens_refresh:
            self.workspace_code_lens_refresh(None)
        if self.capabilities.supports_hint_refresh:
            self.workspace_inlay_hint_refresh(None)
        for callback in self.idle_callbacks:
            callback()

    def _get_owners(self, absolute_path: str) -> list[_Owner]:
        return self._document_owners.get(absolute_path) or self._find_owners(absolute_path)

    def _find_owners(self, absolute_path: str) -> list[_Owner]:
        """Return the project that contains a file, then those from which it inherits its specs."""
        directory = os.path.dirname(absolute_path)
        real_directory = os.path.realpath(directory)
        enclosing_roots = [
            workspace_root
            for workspace_root in map(find_root, self.workspace_directories)
            if (real_directory + os.sep).startswith(os.path.join(workspace_root, ""))
        ]
        if self.workspace_directories and not enclosing_roots:
            return []
        root = find_root(directory, default=max(enclosing_roots, key=len, default=real_directory))
        # Without workspace folders, one open file must not trigger indexing of `~` or `/`.
        if not self.workspace_directories and root in (
            os.path.realpath(os.path.expanduser("~")),
            os.path.dirname(root),
        ):
            return []
        sessions = [self._get_session(root, directory)]
        while sessions[-1] in self._spec_providers:
            sessions.append(self._spec_providers[sessions[-1]])
        return [(session, get_relative_path(session.root, absolute_path)) for session in sessions]

    def _get_session(self, root: str, directory: str) -> Session:
        if root not in self.sessions:
            session = self.sessions[root] = Session(self, root, get_client_root(root, directory))
            self.create_task(show_indexing_progress(self, session))
        return self.sessions[root]


@asynccontextmanager
async def show_progress(
    server: Server,
    title: str,
    message: str | None = None,
    on_cancel: Callable[[], None] | None = None,
) -> AsyncIterator[Callable[[str], None]]:
    """Show a progress indicator, and yield a function that updates its message."""
    progress, token = server.work_done_progress, str(uuid4())
    if not await _create_progress_token(server, token):
        yield lambda message: None
        return
    progress.begin(
        token,
        types.WorkDoneProgressBegin(title, cancellable=bool(on_cancel) or None, message=message),
    )
    if on_cancel:
        progress.tokens[token].add_done_callback(lambda _: on_cancel())
    try:
        yield lambda message: progress.report(token, types.WorkDoneProgressReport(message=message))
    finally:
        progress.end(token, types.WorkDoneProgressEnd())


async def show_indexing_progress(server: Server, session: Session) -> None:
    name = os.path.basename(session.root)
    async with show_progress(server, "Specrail: indexing", name) as report:
        while not (await asyncio.wait([session.indexed], timeout=_PROGRESS_INTERVAL_SECONDS))[0]:
            report(f"{name}, {session.scan_count:,} file scans")


async def _create_progress_token(server: Server, token: str) -> bool:
    if not server.capabilities.supports_progress:
        return False
    try:
        await server.work_done_progress.create_async(token)
    except JsonRpcException:
        return False
    return True
