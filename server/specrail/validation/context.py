"""The inputs that the checks of one attempt share, and the changes derived from them."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from threading import Event

from specrail.git.snapshots import FileChange
from specrail.git.trees import list_tree_paths
from specrail.lifecycle import changes
from specrail.runners.base import ProjectFiles
from specrail.store import tasks
from specrail.store.attempts import Attempt
from specrail.store.runs import Run
from specrail.store.stages import CODE, TESTING
from specrail.store.tasks import Task
from specrail.validation.baseline import Baseline
from specrail.validation.report import Check, ValidatorReview
from specrail.validation.snapshot_analysis import SnapshotAnalysis
from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.languages.file_types import is_markdown, is_test_file

# A diff line that is deleted, or that could disable a test.
_REWRITE = re.compile(r"^-|^\+.*(?i:skip|ignore|xfail|\.only|__test__)", re.MULTILINE)


@dataclass(frozen=True)
class BuildHooks:
    """What a build supplies to its validation. Without it, the change is in the user's files."""

    result: str
    """The commit with the worker's change."""
    get_analysis: Callable[[], SnapshotAnalysis]
    """Returns the analysis of the snapshot that the build started from."""
    run_reviews: Callable[[ValidationContext, list[Check]], list[ValidatorReview]]
    """Runs the validator agents, given the checks so far, and returns their reviews."""
    report_progress: Callable[[str], None]
    baselines: dict[str, Baseline]
    """The snapshot's baseline for each test command. It is shared between attempts."""
    request_approval: Callable[[str, str, str], str | None]
    """Prompts for a queued request, given its name, question and details. Returns the approver."""


@dataclass(frozen=True)
class ValidationContext:
    run: Run
    task: Task
    attempt: Attempt
    other_attempts: list[Attempt]
    origin: str
    """The snapshot from before the task's first attempt."""
    base: str
    """The snapshot from before this attempt."""
    result: str
    """The commit under validation."""
    reported_files: list[str]
    """The handoff's `files_modified`."""
    build_hooks: BuildHooks | None = None
    cancel_event: Event | None = None
    approved_actions: list[dict[str, object]] = field(default_factory=list)
    """The approvals that this validation has relied on, and has yet to consume."""

    @property
    def project(self) -> Path:
        return self.run.store.project

    def report_progress(self, activity: str) -> None:
        if self.build_hooks:
            self.build_hooks.report_progress(activity)

    def is_rewrite(self, change: FileChange) -> bool:
        """Return whether `change` deletes lines of a file, or adds one that could disable a
        test.
        """
        if change.kind != "modified":
            return change.kind == "deleted"
        diff = changes.create_patch(
            self.run, self.origin, self.result, [change.path], "--text", "-U0"
        )
        return bool(_REWRITE.search(diff.partition("\n@@")[2]))

    @cached_property
    def changes_since_origin(self) -> list[FileChange]:
        return changes.get_changes(self.run, self.origin, self.result)

    @cached_property
    def paths_since_base(self) -> set[str]:
        return {change.path for change in changes.get_changes(self.run, self.base, self.result)}

    @cached_property
    def reported_paths(self) -> dict[str, str | None]:
        """Maps each reported file to its project-relative path, or to None outside the project."""
        return {
            reported: changes.to_project_path(self.run, reported)
            for reported in self.reported_files
        }

    @cached_property
    def changed_paths(self) -> set[str]:
        return self.paths_since_base | {change.path for change in self.changes_since_origin}

    @cached_property
    def had_test_files(self) -> bool:
        return any(map(is_test_file, list_tree_paths(self.project, self.origin)))

    @property
    def concurrent_attempts(self) -> list[Attempt]:
        """The other attempts that were open at any time since this one was claimed."""
        return [
            other
            for other in self.other_attempts
            if other.is_open or any(step.at > self.attempt.claimed_at for step in other.steps)
        ]

    @property
    def task_files(self) -> list[str]:
        """The reported files that did change. In a build, every change is the worker's.

        A user reports nothing, and is credited with the files that no concurrent attempt changed.
        """
        if self.build_hooks:
            return sorted(self.changed_paths)
        if self.attempt.is_manual:
            other_paths = {path for other in self.concurrent_attempts for path in other.files}
            return sorted(self.changed_paths - other_paths)
        return sorted(self.changed_paths.intersection(self.reported_paths.values()))

    @property
    def needs_tests(self) -> bool:
        stages = tasks.get_artifact_stages(self.task)
        is_code_task = CODE in stages or TESTING in stages or "requirement" in self.task
        changes_code = any(not is_markdown(change.path) for change in self.changes_since_origin)
        return bool(is_code_task or changes_code or self.task.test_command)


def read_project_files(run: Run, *commits: str) -> ProjectFiles:
    """Return the files of all `commits`. A file's text is from the first commit that has it."""
    paths = {path for commit in commits for path in list_tree_paths(run.store.project, commit)}

    @cache
    def read_text(path: str) -> str | None:
        for commit in commits if path in paths else ():
            with suppress(SpecrailError):
                return changes.read_text(run, commit, path)
        return None

    return ProjectFiles(paths, read_text)
