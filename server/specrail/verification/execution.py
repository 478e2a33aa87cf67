"""Runs one invocation of a test runner in the user's checkout, and collects its results."""

import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import NamedTuple

from specrail.runners import registry
from specrail.runners.selection import Invocation, ObservedResult, SelectedTest, Selection
from specrail.sandbox import make_shell_argv
from specrail.sandbox.process import kill_process_tree, wrap_with_subreaper
from specrail_analyzers.api import CaseResult, RunResults
from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.project import Project
from specrail_analyzers.text import decode

_POLL_SECONDS = 0.1
_TAIL_LINE_COUNT = 15


class VerificationCancelledError(SpecrailError):
    """The user stopped the run. No process is left, and nothing was recorded."""


class InvocationResult(NamedTuple):
    results: Mapping[SelectedTest, ObservedResult]
    problem: str = ""
    """Why the runner reported none of its tests, or stopped before all had run."""


class LocalExecutor(NamedTuple):
    project: Project
    cancel_event: Event
    on_poll: Callable[[Invocation], None]
    """Called repeatedly while an invocation is running."""

    def run(self, selection: Selection, invocation: Invocation) -> InvocationResult:
        report_path = selection.output_directory / "junit.xml"
        log_path = selection.output_directory / "output.log"
        report_path.unlink(missing_ok=True)
        env = registry.build_env({**selection.env, **invocation.env}, report_path)
        started_at = time.time()
        exit_code = self._run_command(selection.root, invocation, env, log_path)
        output = decode(log_path.read_bytes())
        if exit_code is None:
            timeout = f"{self.project.config.tests.timeout_seconds} s (`tests.timeout_seconds`)"
            return InvocationResult(
                {}, _describe_problem(invocation, f"exceeded {timeout}", output)
            )
        results = invocation.read_results()
        if not results and (fallback := invocation.create_fallback(output)):
            return self.run(selection, fallback)
        if not results:
            report_paths = [report_path, *self._find_new_reports(selection.root, started_at)]
            report_cases = registry.read_reports(report_paths)
            cases = registry.merge_cases(
                registry.parse_output(output), report_cases, selection.root
            )
            results = dict(self._match_cases(invocation, cases))
        has_failure = any(result.outcome == "failed" for result in results.values())
        is_complete = len(results) == len(invocation.tests)
        if results and (is_complete or has_failure or not exit_code):
            return InvocationResult(results)
        reported = f"reported {len(results)} of {len(invocation.tests)} selected tests"
        summary = f"exited with {exit_code}, and {reported}"
        return InvocationResult(results, _describe_problem(invocation, summary, output))

    def _run_command(
        self, root: Path, invocation: Invocation, env: Mapping[str, str], log_path: Path
    ) -> int | None:
        """Return the exit status, or None after a timeout. No descendant outlives this call."""
        timeout_seconds = self.project.config.tests.timeout_seconds or float("inf")
        deadline = time.monotonic() + timeout_seconds
        with log_path.open("wb") as log:
            process = subprocess.Popen(
                wrap_with_subreaper(make_shell_argv(invocation.command)),
                cwd=root,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            while time.monotonic() < deadline:
                with suppress(subprocess.TimeoutExpired):
                    return process.wait(_POLL_SECONDS)
                if self.cancel_event.is_set():
                    raise VerificationCancelledError("The test run was cancelled.")
                self.on_poll(invocation)
            return None
        finally:
            kill_process_tree(process)

    def _find_new_reports(self, root: Path, started_at: float) -> list[Path]:
        paths = registry.find_reports([root], self.project.config.trace.junit)
        # File times are coarser than the clock.
        return sorted(path for path in paths if path.stat().st_mtime >= started_at - 0.05)

    def _match_cases(
        self, invocation: Invocation, cases: Sequence[CaseResult]
    ) -> Iterator[tuple[SelectedTest, ObservedResult]]:
        run_results = RunResults(cases, self.project.files)
        for test in invocation.tests:
            identity = (test.path, test.source.line, test.source.name)
            if outcome := run_results.get_outcome(*identity):
                matching_cases = run_results.find_cases(*identity)
                message = next(case.message for case in matching_cases if case.outcome == outcome)
                coverage = invocation.read_coverage(test), invocation.read_fixture_coverage(test)
                yield test, ObservedResult(outcome, message, 0, *coverage)


def _describe_problem(invocation: Invocation, summary: str, output: str) -> str:
    tail = output.rstrip().split("\n")[-_TAIL_LINE_COUNT:]
    return "\n".join([f"`{invocation.command}` {summary}.", *filter(None, tail)])
