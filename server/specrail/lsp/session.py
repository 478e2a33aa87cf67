"""One project in the server. A single thread owns its analysis, so no lock is needed."""

import asyncio
import gc
import logging
import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from specrail.lifecycle.overview import Overview
from specrail.lsp.capabilities import ResolvedCapabilities
from specrail.lsp.converters import LspConverter, OpenDocument, make_file_uri
from specrail.lsp.diagnostics import (
    FileDiagnostics,
    RunDiagnostic,
    iter_run_diagnostics,
    serialize_diagnostic,
    serialize_run_diagnostic,
    summarize_state_hints,
)
from specrail.lsp.file_watcher import POLL_SECONDS, FileEvents, FileWatcher, RunsWatcher
from specrail_analyzers.config.settings import CONFIG_FILES
from specrail_analyzers.git.refs import find_git_directories, list_outer_ignore_files
from specrail_analyzers.project import Project
from specrail_analyzers.text import normalize_source
from specrail_analyzers.workspace.signatures import StatSignature, read_stat_signature
lazy from specrail.builds.model import Build
lazy from specrail_analyzers.api import RecordFiles

type Change = tuple[str, OpenDocument | None] | FileEvents | Overview
# `NamedTuple` evaluates annotations. The alias keeps it from resolving the lazy `Build`.
type Builds = Sequence[Build]

# A small project is indexed within this time, so requests wait for it instead of returning None.
_INDEX_TIMEOUT_SECONDS = 1.0


class SessionHost(Protocol):
    """The part of the server that a session uses. Every method is called on the event loop."""

    capabilities: ResolvedCapabilities

    def publish_diagnostics(self, session: Session, batch: list[FileDiagnostics]) -> None: ...

    def report_failure(self, message: str) -> None: ...

    def on_config_changed(self) -> None: ...

    def on_runs_changed(self) -> None: ...


class RequestContext(NamedTuple):
    """The state that a query may use, on the analysis thread."""

    project: Project
    converter: LspConverter
    runs: Overview
    builds: Builds
    # The lens handler's cache, by requirement key.
    lens_summaries: dict[str, Any]


class Session:
    def __init__(self, host: SessionHost, root: str, client_root: str) -> None:
        self.root = root
        self.scan_count = 0
        # Replaced atomically and never mutated, so any thread may read it.
        self.builds: Builds = ()
        # Whether each project that is directly nested in this one inherits its specs, by root.
        self.nested_roots: Mapping[str, bool] = {}
        self._inherits_specs = False
        self._host = host
        self.client_root = client_root
        self._capabilities = host.capabilities
        self._loop = asyncio.get_running_loop()
        self._executor = ThreadPoolExecutor(1, "analysis")
        self._start_time = time.monotonic()
        self._pending_changes: deque[Change] = deque()
        # Only the analysis thread may access the attributes below.
        self._project: Project | None = None
        self._converter: LspConverter
        self._documents: dict[str, OpenDocument] = {}
        # The URI under which the client currently has diagnostics, by path.
        self._published_uris: dict[str, str] = {}
        self._dirty_paths: set[str] = set()
        self._runs = Overview()
        self._lens_summaries: dict[str, Any] = {}
        self._run_diagnostics: dict[str, list[RunDiagnostic]] = {}
        self._watched_directories: set[str] = set()
        self._nesting_inputs: set[str] = set()
        self._records_signature: StatSignature | None = None
        self._watcher = FileWatcher(root, self._enqueue_change)
        self.indexed = self._loop.run_in_executor(self._executor, self._index)
        self._runs_watcher = RunsWatcher(root, self._on_runs_loaded)
        self._poll_task = self._loop.create_task(self._poll_unwatched_inputs())

    def to_uri(self, path: str) -> str:
        return make_file_uri(Path(self.client_root, path))

    def to_project_info(self) -> dict[str, object]:
        """Return the fields that identify the project in `specrail/*` messages."""
        return {"name": Path(self.root).name, "uri": self.to_uri("")}

    def set_document(self, path: str, document: OpenDocument | None) -> None:
        self._enqueue_change((path, document))

    def set_inherits_specs(self, inherits_specs: bool) -> None:
        """Set whether the session of an enclosing project checks this one's citations."""
        if inherits_specs != self._inherits_specs:
            self._inherits_specs = inherits_specs
            self._enqueue_change(FileEvents())

    def refresh_results(self) -> None:
        """Publish the results of a `verify` that has ended, without waiting for the next poll."""
        self._enqueue_change(FileEvents())

    async def run_query[T](self, query: Callable[[RequestContext], T]) -> T:
        """Run `query` on the analysis thread, after all pending changes are applied."""
        return await self._loop.run_in_executor(self._executor, lambda: query(self._get_context()))

    async def reload_runs(self) -> Overview:
        """Reload the runs from disk. Later queries see the same overview."""
        return await asyncio.wrap_future(self._runs_watcher.reload())

    async def get_unsaved_paths(self) -> list[str]:
        """Return the paths of the open documents whose text differs from the file on disk."""

        def is_saved(path: str, document: OpenDocument) -> bool:
            file, text = Path(self.root, path), document.text.encode(errors="replace")
            on_disk = file.read_bytes() if file.is_file() else b""
            # Some editors send a final line ending that the file does not have.
            return normalize_source(on_disk).rstrip(b"\n") == normalize_source(text).rstrip(b"\n")

        return await self.run_query(
            lambda _: [p for p, d in self._documents.items() if not is_saved(p, d)]
        )

    async def is_ready(self) -> bool:
        """Return whether indexing is complete, waiting up to `_INDEX_TIMEOUT_SECONDS` from its
        start.
        """
        if not self.indexed.done():
            timeout_seconds = self._start_time + _INDEX_TIMEOUT_SECONDS - time.monotonic()
            await asyncio.wait([self.indexed], timeout=max(0, timeout_seconds))
        return self.indexed.done()

    def close(self) -> asyncio.Future[None]:
        self._poll_task.cancel()
        self._watcher.stop()
        self._runs_watcher.stop()
        return self._loop.run_in_executor(self._executor, self._shutdown)

    async def _poll_unwatched_inputs(self) -> None:
        def enqueue_changed_inputs() -> None:
            if self._project and (paths := self._project.find_changed_unwatched_paths()):
                has_config_changes = any(Path(path).name in CONFIG_FILES for path in paths)
                self._enqueue_change(
                    FileEvents(
                        paths,
                        needs_new_watches=has_config_changes,
                        has_config_changes=has_config_changes,
                    )
                )
            # A query may already have loaded new records, but only a change publishes them.
            signature = read_stat_signature(RecordFiles(self.root).records_path)
            if signature != self._records_signature:
                self._records_signature = signature
                self.refresh_results()

        while True:
            await asyncio.sleep(POLL_SECONDS)
            await self._loop.run_in_executor(self._executor, enqueue_changed_inputs)

    def _on_runs_loaded(self, overview: Overview) -> None:
        self._enqueue_change(overview)
        self._loop.call_soon_threadsafe(self._host.on_runs_changed)

    def _enqueue_change(self, change: Change) -> None:
        self._pending_changes.append(change)
        self._executor.submit(self._process_changes)

    def _index(self) -> None:
        # Without a saved analysis, the boundaries are published first, because they are much
        # faster than the specs. Evidence is read last, because its cost grows with the history.
        with self._reset_on_error():
            resumed = Project.resume(self.root)
            project = self._use_project(resumed or Project(self.root, only="boundaries"))
            if not resumed:
                project.get_diagnostics()
            edited_paths, _ = self._drain_changes()
            self._apply_changes(project, edited_paths, [])
            if not resumed:
                self._publish_changed(project, self._converter, set())
                project.save_cache()
                project.enable_spec_analysis()
            with project.defer_delivery_checks():
                self._publish_changed(project, self._converter, set())
            self._dirty_paths |= edited_paths
            self._pending_changes.append(FileEvents(needs_new_watches=True))
        self._process_changes()
        if self._project:
            self._project.save_cache()
        # Scan results are long-lived. Without this, garbage collection passes over them add
        # latency.
        gc.freeze()

    def _use_project(self, project: Project) -> Project:
        self._project = project
        project.files.add_scan_listener(self._count_scan)
        self._converter = LspConverter(
            project.files, self.client_root, self._capabilities, self._documents
        )
        for path, document in self._documents.items():
            project.set_buffer(path, document.text)
        return project

    def _get_context(self) -> RequestContext:
        if (project := self._project) is None:
            self._watch_project(project := self._use_project(Project(self.root)))
        return RequestContext(
            project, self._converter, self._runs, self.builds, self._lens_summaries
        )

    def _process_changes(self) -> None:
        """Apply all pending changes, then analyze once."""
        if self._pending_changes or not self._project:
            with self._reset_on_error():
                edited_paths, file_events = self._drain_changes()
                project, converter, *_ = self._get_context()
                self._apply_changes(project, edited_paths, file_events)
                self._publish_changed(
                    project, converter, edited_paths | self._refresh_run_diagnostics(project)
                )

    @contextmanager
    def _reset_on_error(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            logging.exception("The analysis of %s failed", self.root)
            # The project's state may be inconsistent, so the next change reopens it.
            self._project, self._dirty_paths = None, set(self._published_uris)
            message = f"Specrail could not check {self.root}: {error!r}"
            self._loop.call_soon_threadsafe(self._host.report_failure, message)

    def _drain_changes(self) -> tuple[set[str], list[FileEvents]]:
        edited_paths, file_events = set(), []
        while self._pending_changes:
            if isinstance(change := self._pending_changes.popleft(), FileEvents):
                file_events.append(change)
            elif isinstance(change, Overview):
                self._runs = change
            else:
                path, document = change
                edited_paths.add(path)
                self._documents.pop(path, None)
                if document:
                    self._documents[path] = document
        return edited_paths, file_events

    def _apply_changes(
        self, project: Project, edited_paths: set[str], file_events: list[FileEvents]
    ) -> None:
        self._converter.invalidate(None if file_events else edited_paths)
        project.inherits_specs = self._inherits_specs
        for path in edited_paths:
            project.set_buffer(
                path, self._documents[path].text if path in self._documents else None
            )
        for events in file_events:
            project.refresh(events.paths)
            if events.needs_rescan:
                project.refresh()
            if events.has_git_changes:
                project.refresh_git()
        is_nesting_changed = self._update_nested_roots(project)
        directories = [directory for events in file_events for directory in events.directories]
        is_ignored = project.files.discovery.is_ignored
        has_new_directories = not all(map(is_ignored, directories))
        if any(events.needs_rescan for events in file_events):
            # Git's index can gain a file in an ignored directory.
            has_new_directories |= not project.get_file_directories() <= self._watched_directories
        needs_new_watches = any(events.needs_new_watches for events in file_events)
        if has_new_directories or is_nesting_changed or needs_new_watches:
            self._watch_project(project)
            is_nesting_changed |= self._update_nested_roots(project)
        if is_nesting_changed or any(events.has_config_changes for events in file_events):
            self._loop.call_soon_threadsafe(self._host.on_config_changed)

    def _update_nested_roots(self, project: Project) -> bool:
        """Update `nested_roots`, and return whether the files that determine them have changed."""
        self.nested_roots = {
            os.path.normpath(os.path.join(self.root, nested.prefix)): nested.inherits_specs
            for nested in project.list_nested_projects()
        }
        previous_inputs = self._nesting_inputs
        self._nesting_inputs = project.files.discovery.list_nesting_inputs()
        return previous_inputs != self._nesting_inputs

    def _watch_project(self, project: Project) -> None:
        watched = None
        # Repeat until stable: files and directories can be created before the watches are active.
        while (directories := project.get_directories()) != watched:
            watched = self._watched_directories = directories
            self._watcher.watch(
                directories, find_git_directories(self.root), list_outer_ignore_files(self.root)
            )
            project.refresh()

    def _publish_changed(
        self, project: Project, converter: LspConverter, edited_paths: set[str]
    ) -> None:
        paths = project.take_changed_paths() | edited_paths | self._dirty_paths
        self._dirty_paths = set()
        # Open documents go first, so that they do not wait for the conversion of other files.
        self._publish_paths(project, converter, paths & self._documents.keys())
        self._publish_paths(project, converter, paths - self._documents.keys())
        converter.invalidate(())

    def _publish_paths(self, project: Project, converter: LspConverter, paths: set[str]) -> None:
        batch = []
        for path in sorted(paths):
            is_open = path in self._documents
            lsp_diagnostics = [
                serialize_diagnostic(diagnostic, converter)
                for diagnostic in summarize_state_hints(project.get_diagnostics(path))
                if is_open or diagnostic.is_error_or_warning
            ]
            lsp_diagnostics += [
                serialize_run_diagnostic(run_diagnostic, converter)
                for run_diagnostic in self._run_diagnostics.get(path, ())
            ]
            uri, previous_uri = converter.to_uri(path), self._published_uris.pop(path, None)
            # A file that is opened through a symlink has a different URI.
            if previous_uri and previous_uri != uri:
                batch.append(FileDiagnostics(previous_uri, []))
            if lsp_diagnostics or previous_uri or is_open:
                batch.append(FileDiagnostics(uri, lsp_diagnostics, converter.get_version(path)))
            if lsp_diagnostics:
                self._published_uris[path] = uri
        self._loop.call_soon_threadsafe(self._host.publish_diagnostics, self, batch)

    def _refresh_run_diagnostics(self, project: Project) -> set[str]:
        """Recompute the diagnostics about runs, and return the paths where they changed."""
        previous, self._run_diagnostics = self._run_diagnostics, {}
        for diagnostic in iter_run_diagnostics(project, self._runs, self._documents):
            self._run_diagnostics.setdefault(diagnostic.location.path, []).append(diagnostic)
        paths = previous.keys() | self._run_diagnostics.keys()
        return {path for path in paths if previous.get(path) != self._run_diagnostics.get(path)}

    def _count_scan(self) -> None:
        self.scan_count += 1

    def _shutdown(self) -> None:
        self._watcher.stop()
        if self._project:
            self._project.save_cache()
        batch = [FileDiagnostics(uri, []) for uri in self._published_uris.values()]
        self._loop.call_soon_threadsafe(self._host.publish_diagnostics, self, batch)
        self._executor.shutdown(wait=False, cancel_futures=True)
