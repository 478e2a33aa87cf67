"""After any sequence of changes, the server's diagnostics equal those of a fresh check."""

import asyncio
import contextlib
import shutil

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule, run_state_machine_as_test
from lsprotocol.types import DiagnosticSeverity

from tests.support.editor import start_editor, wait_until
from tests.support.project_changes import READ_FROM_DISK, VERSIONS, ProjectChanges
from tests.support.projects import TempProject

pytestmark = pytest.mark.end_to_end


class ServerStateMachine(ProjectChanges):
    def __init__(self):
        super().__init__()
        self.runner, self.stack = asyncio.Runner(), contextlib.AsyncExitStack()
        self.start_server()

    def start_server(self):
        self.editor = self.runner.run(self.stack.enter_async_context(start_editor(self.directory)))

    def run_editor_action(self, action, *arguments):
        async def run_action():
            action(*arguments)
            await self.editor.flush()

        self.runner.run(run_action())

    @rule(version=VERSIONS.filter(lambda version: version[0] not in READ_FROM_DISK))
    def edit_buffer(self, version):
        self.run_editor_action(self.editor.set_text, *version)

    @precondition(lambda self: self.editor.buffers)
    @rule()
    def close_without_saving(self):
        self.run_editor_action(self.editor.close, next(iter(self.editor.buffers)))

    def wait_for_pending_changes(self):
        self.runner.run(self.editor.flush())

    @rule(runs_check=st.booleans())
    def restart_from_the_cache(self, runs_check):
        self.assert_matches_fresh_check()
        self.runner.run(self.stack.aclose())
        if runs_check:
            self.directory.run_in_process("check")
        self.start_server()

    @rule()
    def assert_matches_fresh_check(self):
        copy = TempProject(self.temp_directory / "copy")
        shutil.rmtree(copy.root)
        shutil.copytree(self.directory.root, copy.root, symlinks=True)
        copy.write({path: text.encode() for path, text in self.editor.buffers.items()})
        expected = sorted(
            (diagnostic["path"], diagnostic["line"], diagnostic["column"], diagnostic["message"])
            for diagnostic in copy.run_json("check", "--no-cache")["diagnostics"]
        )
        with contextlib.suppress(TimeoutError):
            self.runner.run(wait_until(lambda: self.get_published_diagnostics() == expected))
        assert self.get_published_diagnostics() == expected

    def get_published_diagnostics(self):
        return sorted(
            (
                self.editor.to_path(uri),
                d.range.start.line + 1,
                d.range.start.character + 1,
                d.message,
            )
            for uri, diagnostics in self.editor.client.diagnostics.items()
            for d in diagnostics
            if d.severity != DiagnosticSeverity.Hint
        )

    def teardown(self):
        try:
            self.assert_matches_fresh_check()
        finally:
            self.runner.run(self.stack.aclose())
            self.runner.close()
            super().teardown()


# spec: SR-LIVE-R013
def test_diagnostics_end_equal_to_a_fresh_check():
    quick_settings = settings(max_examples=6, stateful_step_count=40, phases=[Phase.generate])
    run_state_machine_as_test(ServerStateMachine, settings=quick_settings)
