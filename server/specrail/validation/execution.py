"""Runs the project's test command in a fresh worktree, and parses its results."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from threading import Event

from specrail.runners import registry
from specrail.runners.base import ProjectFiles
from specrail.runners.nested_projects import ProjectCommand, split_projects
from specrail.sandbox import (
    CommandLimits,
    CommandResult,
    LaunchFailure,
    make_shell_argv,
    run_sandboxed,
    run_unsandboxed,
)
from specrail.sandbox.build_caches import save_build_caches
from specrail.sandbox.environment import ProjectEnvironment, copy_untracked_files
from specrail.sandbox.worktrees import Worktree, create_temp_worktree
from specrail.store import files
from specrail.store.redaction import get_redacted_tail
from specrail.validation.report import TestRun
from specrail.validation.worktree_setup import SetupError, WorktreeSetup
from specrail_analyzers.api import (
    BoundTest,
    CaseResult,
    Outcome,
    ReadFailure,
    RunResults,
    Scanner,
    to_source,
)
from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.languages.registry import affects_matching

# A verbose run of a large suite prints megabytes, and each lost line is a lost result.
_MAX_OUTPUT_BYTES = 64_000_000
_COMMAND_NOT_FOUND_EXIT_CODE = 127
_REPORT_NAME = "junit.xml"
_DEPENDENCY_DIRECTORIES = frozenset({".git", "node_modules", "__pycache__"})
# These files mark a virtual environment, a conda environment and a build cache.
_GENERATED_MARKERS = frozenset({"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"})


@dataclass(frozen=True)
class SourceTree:
    """A worktree's test sources, kept in memory to match results after the worktree is deleted."""

    contents: Mapping[str, bytes] = field(default_factory=dict)

    @property
    def paths(self) -> Set[str]:
        return self.contents.keys()

    def exists(self, path: str) -> bool:
        return path in self.contents

    def scan[T](self, scanner: Scanner[T], paths: Iterable[str]) -> dict[str, T | ReadFailure]:
        return {
            path: scanner.scan_source(path, to_source(path, self.contents[path])) for path in paths
        }


class TestLaunchError(SpecrailError):
    """The tests did not start, or were cancelled."""


class TestSetupError(TestLaunchError):
    """An installation, the setup or a service failed. The message names it."""

    def __init__(self, cause: SetupError) -> None:
        super().__init__(str(cause))
        self.cause = cause


@dataclass(frozen=True)
class TestRunResult:
    run: TestRun
    cases: Sequence[CaseResult]
    """Empty if the runner does not name its tests."""
    has_report: bool
    """Whether the cases come from JUnit XML, which omits no test."""
    exit_description: str
    has_stopped_early: bool = False
    """Whether a failure may have kept other tests from running."""
    sources: SourceTree = field(default_factory=SourceTree)
    has_timed_out: bool = False
    duration_seconds: float = 0
    has_unnamed_failure: bool = False
    """Whether the command of one project failed without naming a failing test."""

    @property
    def has_passed(self) -> bool:
        return self.run.status == "PASS"

    @property
    def output(self) -> str:
        return get_redacted_tail(f"{self.run.stdout_tail}\n{self.run.stderr_tail}")

    def get_outcome(self, test: BoundTest) -> Outcome | None:
        """Return the outcome of `test`, or None if no case matches it unambiguously."""
        return self._results.get_outcome(test.path, test.line, test.name)

    def find_cases(self, test: BoundTest) -> list[CaseResult]:
        return self._results.find_cases(test.path, test.line, test.name)

    @cached_property
    def _results(self) -> RunResults:
        return RunResults(self.cases, self.sources)


@dataclass(frozen=True)
class _ProjectRun:
    """The run of the root's command, or of a nested project's."""

    result: CommandResult
    output_cases: list[CaseResult]
    report_cases: list[CaseResult]
    has_stopped_early: bool

    @property
    def has_failed(self) -> bool:
        return self.result.exit_code != 0

    @property
    def has_unnamed_failure(self) -> bool:
        cases = (*self.output_cases, *self.report_cases)
        return self.has_failed and all(case.outcome != "failed" for case in cases)


@dataclass(frozen=True)
class TestExecutor:
    """Runs the shell command `command` in worktrees of `project`."""

    project: Path
    command: str
    timeout_seconds: float
    report_globs: Sequence[str] = ()
    """Globs of the JUnit files that the command writes."""
    unsandboxed_approver: str | None = None
    """The user who approved running without a sandbox, if none is available."""
    cancel_event: Event | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    """Variables for every run, in addition to the sandbox's."""
    setup: WorktreeSetup | None = None
    """By default, it follows the project's config and grant, and asks for no network access."""

    def get_setup(self) -> WorktreeSetup:
        return self.setup or WorktreeSetup(
            ProjectEnvironment.load(self.project),
            self.timeout_seconds,
            cancel_event=self.cancel_event,
            unsandboxed_approver=self.unsandboxed_approver,
        )

    @property
    def is_cancelled(self) -> bool:
        return self.cancel_event is not None and self.cancel_event.is_set()

    @contextmanager
    def create_worktree(
        self,
        base: str,
        result: str,
        path_filter: Callable[[str], bool] = lambda path: True,
        untracked_paths: Sequence[str] = (),
    ) -> Iterator[Worktree]:
        """Yield a worktree of `base` with the changes in `result` whose path passes `path_filter`.

        Its dependencies are installed and its setup has run. It has copies of the user's files
        `untracked_paths`, so pass those only if no worker's code will run in it.
        """
        setup = self.get_setup()
        with create_temp_worktree(self.project, base) as new_worktree:
            copy_untracked_files(self.project, new_worktree, untracked_paths)
            worktree = setup.configure(new_worktree)
            try:
                setup.apply_change(worktree, base, result, path_filter)
                worktree = setup.run_setup(worktree, base, result, path_filter)
            except SetupError as error:
                raise TestSetupError(error) from None
            yield worktree

    def run_on_commit(
        self, base: str, result: str, path_filter: Callable[[str], bool] = lambda path: True
    ) -> TestRunResult:
        """Run all tests in a worktree that `create_worktree` makes from the same arguments."""
        with self.create_worktree(base, result, path_filter) as worktree:
            return self.run(worktree)

    def run_on_snapshot(self, snapshot: str) -> TestRunResult:
        """Run all tests of `snapshot`, which has no worker's code, and keep the build caches."""
        with self.create_worktree(snapshot, snapshot) as worktree:
            run_result = self.run(worktree)
            if run_result.run.exit_code is not None:
                save_build_caches(self.project, worktree.root, worktree.temp_directory)
            return run_result

    def run(self, worktree: Worktree, test_names: Sequence[str] = ()) -> TestRunResult:
        """Run the tests in `worktree`, or raise `TestLaunchError`.

        A runner that supports selection may run only the tests in `test_names`.
        """
        sources = _read_test_sources(worktree.root)
        project = ProjectFiles(sources.paths, partial(read_project_text, worktree.root))
        runs = [
            self._run_project(part, project, worktree, test_names)
            for part in split_projects(self.command)
        ]
        output_cases = [case for run in runs for case in run.output_cases]
        report_cases = [case for run in runs for case in run.report_cases]
        # The most severe result sorts last. It gives the exit status and ends the output.
        runs.sort(
            key=lambda run: (run.result.exit_code is None, run.has_unnamed_failure, run.has_failed)
        )
        result = runs[-1].result
        test_run = TestRun(
            tier=result.backend,
            status="PASS" if result.exit_code == 0 else "FAIL",
            command=self.command,
            exit_code=result.exit_code,
            stdout_tail=get_redacted_tail("".join(run.result.stdout for run in runs)),
            stderr_tail=get_redacted_tail("".join(run.result.stderr for run in runs)),
            reports=list(self.report_globs),
        )
        return TestRunResult(
            test_run,
            cases=registry.merge_cases(output_cases, report_cases, worktree.root),
            has_report=bool(report_cases),
            exit_description=self.describe_exit(result),
            has_stopped_early=any(
                run.has_stopped_early for run in runs if run.has_failed or result.exit_code == 0
            ),
            sources=sources,
            has_timed_out=result.termination_reason == "timed-out",
            duration_seconds=sum(run.result.duration_seconds for run in runs),
            has_unnamed_failure=any(run.has_unnamed_failure for run in runs),
        )

    def _run_project(
        self,
        part: ProjectCommand,
        project: ProjectFiles,
        worktree: Worktree,
        test_names: Sequence[str],
    ) -> _ProjectRun:
        """Run `part`, and make the paths in its cases relative to the root of `worktree`."""
        for stale_report in self._find_reports(worktree, part.directory):
            stale_report.unlink()
        own_files = project.select_directory(part.directory)
        part = part._replace(command=registry.make_verbose(part.command, own_files))
        result = self.run_command(part.shell_command, worktree, test_names)
        report_cases = registry.read_reports(self._find_reports(worktree, part.directory))

        def resolve_path(case: CaseResult) -> CaseResult:
            is_relative = part.directory and case.file in own_files.paths
            return case._replace(file=f"{part.directory}/{case.file}") if is_relative else case

        output = f"{result.stdout}\n{result.stderr}"
        return _ProjectRun(
            result,
            list(map(resolve_path, registry.parse_output(output))),
            list(map(resolve_path, report_cases)),
            registry.has_stopped_early(part.command, own_files, output),
        )

    def run_command(
        self, command: str, worktree: Worktree, test_names: Sequence[str] = ()
    ) -> CommandResult:
        """Run `command` in `worktree` without parsing its output, or raise `TestLaunchError`."""
        report_path = worktree.temp_directory / _REPORT_NAME
        env = registry.build_env({**worktree.sandbox.env, **self.env}, report_path, test_names)
        argv, sandbox = make_shell_argv(command), replace(worktree.sandbox, env=env)
        limits = CommandLimits(self.timeout_seconds, _MAX_OUTPUT_BYTES, self.cancel_event)
        if self.unsandboxed_approver:
            result = run_unsandboxed(argv, sandbox, limits, approved_by=self.unsandboxed_approver)
        else:
            result = run_sandboxed(argv, sandbox, limits)
        if isinstance(result, LaunchFailure) and result.cause == "service-failed":
            raise TestSetupError(SetupError(get_redacted_tail(result.message)))
        if isinstance(result, LaunchFailure):
            raise TestLaunchError(f"`{self.command}` did not run: {result.message}")
        if result.termination_reason == "cancelled":
            raise TestLaunchError(f"`{self.command}` did not run: it was cancelled")
        is_pytest_missing = result.stderr.rstrip().endswith("No module named pytest")
        if result.exit_code == _COMMAND_NOT_FOUND_EXIT_CODE or is_pytest_missing:
            stderr = get_redacted_tail(result.stderr)
            raise TestLaunchError(f"`{self.command}` could not start: {stderr}")
        return result

    def describe_exit(self, result: CommandResult) -> str:
        match result.termination_reason:
            case "timed-out":
                setting = "`timeout_seconds` under [tests] in specrail.toml"
                return f"timed out after {self.timeout_seconds:g} s (set by {setting})"
            case "resource-limit":
                return "exceeded a resource limit"
            case _:
                return f"exited with {result.exit_code}"

    def _find_reports(self, worktree: Worktree, directory: str) -> list[Path]:
        """Return the JUnit files, ignoring a symlink or named pipe at a report's path."""
        bases = (worktree.root, worktree.root / directory)
        candidates = [
            worktree.temp_directory / _REPORT_NAME,
            *registry.find_reports(bases, self.report_globs),
        ]
        return [
            path
            for path in dict.fromkeys(candidates)
            if path.resolve() == path and path.is_file()
            if path.stat().st_size <= files.MAX_FILE_BYTES
        ]


def _read_test_sources(root: Path) -> SourceTree:
    """Read the files under `root` that affect matching cases to tests, except dependencies."""
    contents = {}
    for directory, subdirectories, names in root.walk():
        if directory != root and not _GENERATED_MARKERS.isdisjoint([*names, *subdirectories]):
            subdirectories.clear()
            continue
        subdirectories[:] = [name for name in subdirectories if name not in _DEPENDENCY_DIRECTORIES]
        prefix = f"{directory.relative_to(root).as_posix()}/".removeprefix("./")
        # A workspace's manifests determine which options its test scripts accept.
        for path in (
            prefix + n for n in names if n == "package.json" or affects_matching(prefix + n)
        ):
            if (content := _read_regular_file(root / path)) is not None:
                contents[path] = content
    return SourceTree(contents)


def read_project_text(root: Path, path: str) -> str | None:
    content = _read_regular_file(root / path)
    return None if content is None else content.decode(errors="replace")


def _read_regular_file(path: Path) -> bytes | None:
    """Return None for an unreadable file, or a symlink, which could point outside the worktree."""
    with suppress(SpecrailError):
        return None if path.is_symlink() else files.read_bytes(path)
    return None
