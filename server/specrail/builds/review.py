"""The review of a build: its diff, checks, cost and enforcement status, as text or JSON."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import asdict, dataclass
from fnmatch import fnmatch
from pathlib import Path
from textwrap import indent
from typing import Any

from specrail.builds import handoff
from specrail.builds.model import Build, ExcludedEdit
from specrail.builds.review_worktree import ReviewWorktree
from specrail.builds.store import BuildStore
from specrail.git.change_capture import CaptureError
from specrail.git.commands import find_repository, get_hooks_directory, run_git_list
from specrail.git.snapshots import FileChange
from specrail.git.trees import SYMLINK_MODE
from specrail.lifecycle import changes
from specrail.lifecycle.formatting import format_list
from specrail.policy import protected
from specrail.sandbox.environment import load_project_config
from specrail.store import files
from specrail.store.errors import StateError
from specrail.store.models import parse_model
from specrail.validation.change_checks import check_withheld_secrets
from specrail.validation.dependencies import DependencyChange, list_dependency_changes
from specrail.validation.protected_inputs import classify_protected_change
from specrail.validation.report import Check, TestCounts, ValidationReport, make_warning
from specrail_analyzers.api import PathClassifier, get_path_classifier
from specrail_analyzers.formatting import pluralize
from specrail_analyzers.languages.file_types import is_test_file

_MAX_DISPLAYED_BYTES = 5_000_000
_STATUS_ORDER = ("FAIL", "WARN", "PASS")
_EXCLUSION_DESCRIPTIONS = {
    "ignored": "ignored by git",
    "submodule": "in a submodule",
    "outside-project": "outside the project",
}
_PATTERNS_BY_FLAG_REASON = {
    "a hook": (
        *("*/.husky/*", "*/.githooks/*", "*/git-hooks/*", "*/.pre-commit-*", "*lefthook*"),
        *("*/pre-commit", "*/commit-msg", "*/post-commit", "*/pre-push", "*/.lintstagedrc*"),
    ),
    "git's settings": ("*/.gitattributes", "*/.gitignore", "*/.gitmodules"),
    "the test settings": ("*/conftest.py", "*/pytest.ini", "*/jest.config.*", "*/vitest.config.*"),
    "instructions for agents": ("*/agents.md", "*/claude.md"),
    "the package's settings": ("*/pyproject.toml", "*/setup.py", "*/package.json", "*/cargo.toml"),
}


@dataclass(frozen=True)
class ChangedFile:
    """One file of the diff. The field names are keys of the review's JSON."""

    path: str
    kind: str
    added: int
    removed: int
    binary: bool
    stands_out: str | None
    """Why the file needs the reviewer's particular attention, or None."""


@dataclass(frozen=True)
class Review:
    build: Build
    summary: str
    risks: list[str]
    checks: list[Check]
    files: list[ChangedFile]
    diff: str
    test_counts: TestCounts | None

    def as_json(self) -> dict[str, Any]:
        return self.build.to_summary() | {
            "summary": self.summary,
            "risks": self.risks,
            "checks": [check.model_dump() for check in self.checks],
            "tests": self.test_counts.model_dump() if self.test_counts else None,
            "files": [asdict(file) for file in self.files],
            "report": self.report,
            "diff": self.diff,
        }

    @property
    def report(self) -> str:
        lines = [*self._iter_header_lines(), *self._iter_check_lines(), *self._iter_file_lines()]
        return "\n".join([*lines, *self._iter_comment_lines()])

    def _iter_header_lines(self) -> Iterator[str]:
        build = self.build
        yield f"{build.id}: {build.title} ({build.summary})"
        if build.reason and not any(build.reason in check.evidence for check in self.checks):
            yield _quote_text(build.reason)
        cost = f"${build.cost_usd:.2f}" if build.cost_usd else "no known cost"
        usage = (
            pluralize(build.attempt_count, "attempt"),
            pluralize(build.tool_calls, "tool call"),
            cost,
        )
        yield ", ".join(filter(None, (*usage, build.model)))
        guard_status = build.posture.governance or "not observed"
        sandbox_status = build.posture.confinement or "not observed"
        yield f"Guard: {guard_status}. Confinement: {sandbox_status}."
        if build.checkbox_key and build.state == "PASS":
            yield f"Accept also checks the box of {_format_path(build.checkbox_key)}."
        if build.hand_edited_paths:
            yield f"You edited {format_list([*map(_format_path, build.hand_edited_paths)])}."
        risk_lines = [f"Risk: {risk}" for risk in self.risks]
        if builder_text := "\n".join([self.summary, *risk_lines]).strip():
            yield f"\nThe builder says\n{_quote_text(builder_text)}"

    def _iter_check_lines(self) -> Iterator[str]:
        is_validated = any(check.status != "WARN" for check in self.checks)
        yield "\nChecks" if is_validated else "\nThis version has not been validated."
        for check in sorted(self.checks, key=lambda check: _STATUS_ORDER.index(check.status)):
            first_line, _, remaining_lines = check.evidence.strip().partition("\n")
            yield f"  {check.status} {check.name}: {first_line}"
            if remaining_lines and check.status != "PASS":
                yield _quote_text(remaining_lines, "       | ")

    def _iter_file_lines(self) -> Iterator[str]:
        yield "\nFiles" if self.files else "\nNo file has changed."
        for file in self.files:
            size = "binary" if file.binary else f"+{file.added} -{file.removed}"
            description = f"{_format_path(file.path)} ({file.kind}, {size})"
            yield f"! {description}: {file.stands_out}" if file.stands_out else f"  {description}"

    def _iter_comment_lines(self) -> Iterator[str]:
        if self.build.comments:
            yield "\nYour comments, which Request Changes sends"
        for comment in self.build.comments:
            yield f"  {comment.id}. {comment.location}"
            yield _quote_text(comment.text, "     | ")


def load_review(build_store: BuildStore, build: Build) -> Review:
    report = load_validation_report(build_store, build)
    changed_files, diff, dependency_changes = [], "", []
    if build.base and build.result:
        project = build_store.store.project
        dependency_changes = list_dependency_changes(project, build.base, build.result)
        manifest_paths = {change.path for change in dependency_changes}
        changed_files = _list_changed_files(
            build_store, build, build.base, build.result, manifest_paths
        )
        diff = changes.format_diff(build_store.get_run(build), build.base, build.result)
    warnings = _iter_omission_warnings(build, build_store.get_excluded_directory(build.id))
    return Review(
        build=build,
        summary=handoff.get_change_summary(build),
        risks=handoff.get_string_list(handoff.parse_handoff(build), "risks"),
        checks=[
            *(report.checks if report else ()),
            *_check_dependencies(dependency_changes),
            *warnings,
            *_check_worktree(build_store, build),
        ],
        files=changed_files,
        diff=diff,
        test_counts=report.execution.counts if report and report.execution else None,
    )


def load_validation_report(build_store: BuildStore, build: Build) -> ValidationReport | None:
    """Return the latest attempt's report, or None if that attempt has not been validated."""
    run = build_store.get_run(build)
    path = run.get_attempt_path(build.task_id, build.attempt, "validation.json")
    content = files.read_object(path)
    return parse_model(ValidationReport, content, path) if content else None


def read_file_versions(
    build_store: BuildStore, build: Build, path: str
) -> tuple[str | None, str | None]:
    """Return the text of `path` before and after the build, with None where it does not exist."""
    run, base, result = build_store.get_run(build), build.base, build.result
    changes_by_path = {change.path: change for change in handoff.list_changes(run, build)}
    if not (change := changes_by_path.get(path)):
        raise StateError(f"{build.id} does not change {path}.")

    def read_version(commit: str | None) -> str:
        content = changes.read_content(run, str(commit), path)
        if len(content) > _MAX_DISPLAYED_BYTES or changes.is_binary(path, content):
            return f"[{pluralize(len(content), 'byte')}, not shown]\n"
        return content.decode(errors="replace")

    return (
        None if change.kind == "added" else read_version(base),
        None if change.kind == "deleted" else read_version(result),
    )


def _list_changed_files(
    build_store: BuildStore, build: Build, base: str, result: str, manifest_paths: Set[str]
) -> list[ChangedFile]:
    """Return the files that differ between `base` and `result`, flagged files first."""
    run, project = build_store.get_run(build), build_store.store.project
    classifier = get_path_classifier(load_project_config(project).config.specs.paths)
    spec_path = build_store.read_task(build).requirement_path
    tree_entries = run_git_list(project, "ls-tree", "-r", result)
    symlink_paths = {
        entry.partition("\t")[2] for entry in tree_entries if entry.startswith(SYMLINK_MODE)
    }
    hooks_directory = get_hooks_directory(find_repository(project)).resolve()
    changed = []
    for change in changes.get_changes(run, base, result):
        patch = changes.format_file_diff(run, base, result, change)
        reason: str | None = classify_protected_change(
            run, base, result, change, classifier.is_spec
        )
        if not reason and change.path in manifest_paths:
            reason = "the dependencies"
        reason = reason or _get_flag_reason(change, classifier, patch)
        if change.path == spec_path:
            reason = "the requirement's own spec"
        elif change.path in symlink_paths:
            reason = "a symbolic link"
        elif (project / change.path).is_relative_to(hooks_directory):
            reason = "a hook"
        body = patch.partition("\n@@")[2]
        added, removed = body.count("\n+"), body.count("\n-")
        is_binary = changes.BINARY_DIFF_NOTICE in patch and not body
        changed.append(ChangedFile(change.path, change.kind, added, removed, is_binary, reason))
    return sorted(changed, key=lambda file: not file.stands_out)


def _get_flag_reason(change: FileChange, classifier: PathClassifier, patch: str) -> str | None:
    path = f"/{change.path.lower()}"
    for reason, patterns in _PATTERNS_BY_FLAG_REASON.items():
        if any(fnmatch(path, pattern) for pattern in patterns):
            return reason
    if protected.is_config(parts := path.split("/")[1:]) or protected.is_guard(parts):
        return "protected configuration"
    if change.kind == "modified" and is_test_file(change.path):
        return "an existing test"
    added_lines = (line for line in patch.split("\n") if line.startswith("+"))
    if any("specrail:" in line and "ignore" in line for line in added_lines):
        return "an exception to the rules"
    return "a spec" if classifier.is_spec_area(change.path) else None


def _quote_text(text: str, prefix: str = "  | ") -> str:
    """Prefix each line, so that an agent's text cannot imitate a line of the report."""
    return indent("\n".join(text.splitlines()), prefix, lambda line: True)


def _format_path(path: str) -> str:
    return path if path.isprintable() else ascii(path)


def _check_dependencies(dependency_changes: Sequence[DependencyChange]) -> list[Check]:
    # Manifests come first, because they name the packages.
    ordered = sorted(dependency_changes, key=lambda change: not (change.added or change.removed))
    evidence = "; ".join(change.describe() for change in ordered)
    return [make_warning("dependencies_changed", f"{evidence}.")] if evidence else []


def _check_worktree(build_store: BuildStore, build: Build) -> list[Check]:
    try:
        paths = ReviewWorktree(build_store, build).list_edited_paths() if build.worktree else []
    except CaptureError as error:
        return [make_warning("worktree_edited", f"Your worktree cannot be read: {error}")]
    names = format_list([*map(_format_path, paths)])
    evidence = f"Your edits to {names} in the worktree are not validated or in this diff yet."
    return [make_warning("worktree_edited", evidence)] if paths else []


def _iter_omission_warnings(build: Build, saved_directory: Path) -> Iterator[Check]:
    """Yield warnings about the files that the build's snapshot and result omit."""
    yield from check_withheld_secrets(build.withheld_secrets)
    if edits := build.excluded_edits:
        evidence = (
            "These edits were not validated, and Accept does not apply them: "
            f"{format_list([_describe_edit(edit) for edit in edits])}."
        )
        if any(edit.saved_path for edit in edits):
            evidence += f"\nThe worker's versions are saved in {saved_directory}"
        yield make_warning("edits_excluded", evidence)


def _describe_edit(edit: ExcludedEdit) -> str:
    remark = "" if edit.saved_path or edit.kind == "deleted" else ", not saved"
    details = f"{edit.kind}, {_EXCLUSION_DESCRIPTIONS[edit.reason]}{remark}"
    return f"{_format_path(edit.path)} ({details})"
