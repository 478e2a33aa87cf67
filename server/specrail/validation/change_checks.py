"""Checks which files an attempt changed, and compares them with those that its builder reported."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from specrail.git.snapshots import list_withheld_secrets
from specrail.lifecycle import changes
from specrail.lifecycle.formatting import format_list
from specrail.store import tasks
from specrail.store.attempts import Attempt
from specrail.store.stages import CODE
from specrail.validation.conflict_markers import find_conflict_markers
from specrail.validation.context import ValidationContext
from specrail.validation.report import (
    Check,
    check_no_violations,
    make_failure,
    make_pass,
    make_warning,
)
from specrail_analyzers.formatting import pluralize
from specrail_analyzers.languages.file_types import is_code, is_test_file

_STUB = re.compile(
    r"^\+(?:\s*raise NotImplementedError|.*\b(?:todo|unimplemented)!\("
    r"|.*\b(?:throw new \w*Error|panic)\(.(?i:not implemented)|.*\bTODO:? implement)",
    re.MULTILINE,
)
_ABSTRACT = re.compile(r"abstractmethod|\bABC\b|\bProtocol\b")


def check_changed_files(context: ValidationContext) -> Iterator[Check]:
    task = context.task
    if context.build_hooks:
        yield _check_any_file_changed(context)
        if paths := find_conflict_markers(context.run, context.origin, context.result):
            message = (
                f"Resolve the merge conflicts in {format_list(paths)}, and delete the markers."
            )
            yield make_failure("no_conflict_markers", message)
    elif context.attempt.is_manual:
        if task.requirement or CODE in tasks.get_artifact_stages(task):
            yield _check_any_file_changed(context)
    else:
        yield _check_reported_files(context)
        yield _check_unreported_files(context)

    earlier_attempts = [other for other in context.other_attempts if other.task_id == task.id]
    task_paths = {*context.task_files, *_collect_files(earlier_attempts)}
    is_manual = context.attempt.is_manual
    built_paths = sorted(context.changed_paths if is_manual else context.changed_paths & task_paths)
    if CODE in tasks.get_artifact_stages(task) and not (built_paths or is_manual):
        yield make_failure("code_changed", "No project file that builder.json lists has changed.")
    code_paths = [path for path in built_paths if is_code(path) and not is_test_file(path)]
    if CODE in tasks.get_policy_stages(task):
        stubs = [path for path in code_paths if _has_new_stub(context, path)]
        yield check_no_violations("no_stubs", "code that is not implemented", stubs)
    edited_tests = [
        change.path
        for change in context.changes_since_origin
        if change.kind == "modified" and is_test_file(change.path) and context.is_rewrite(change)
    ]
    if edited_tests:
        message = f"Review the edits to these existing tests: {format_list(edited_tests)}."
        yield make_warning("existing_tests_unchanged", message)
    if code_paths and task.forbids_code_changes:
        message = f"The task is to add a test, but {format_list(code_paths)} changed."
        yield make_warning("only_tests_changed", message)


def check_withheld_secrets(paths: list[str]) -> list[Check]:
    """Return a warning about the secret files in `paths`, since tests that need one will fail."""
    if not paths:
        return []
    names = format_list([path if path.isprintable() else ascii(path) for path in paths])
    evidence = f"The snapshot omits the uncommitted content of these secret files: {names}"
    return [make_warning("secrets_withheld", evidence)]


def _check_any_file_changed(context: ValidationContext) -> Check:
    if file_count := len(context.changes_since_origin):
        return make_pass("code_changed", f"{pluralize(file_count, 'file')} changed.")
    return make_failure("code_changed", "No file has changed.")


def _check_reported_files(context: ValidationContext) -> Check:
    unchanged_files = [
        reported_file
        for reported_file, path in context.reported_paths.items()
        if path is None or not _is_reported_change_real(context, path)
    ]
    description = "in files_modified, but unchanged in the project"
    return check_no_violations("listed_files_changed", description, unchanged_files)


def _is_reported_change_real(context: ValidationContext, path: str) -> bool:
    if not changes.is_project_change(context.run, path):
        return (context.project / path).exists()
    # Git reports a submodule for an edit inside it, and a snapshot omits edits to secrets.
    return (
        path in context.changed_paths
        or not context.changed_paths.isdisjoint(_list_parents(path))
        or path in list_withheld_secrets(context.project)
    )


def _check_unreported_files(context: ValidationContext) -> Check:
    name = "changed_files_listed"
    # A build works in its own worktree, so it changes no file here until it is accepted.
    concurrent_attempts = [
        attempt
        for attempt in context.concurrent_attempts
        if not (attempt.is_open and attempt.is_supervised)
    ]
    reported_paths = set(context.task_files)
    for path in filter(None, context.reported_paths.values()):
        reported_paths.update(_list_parents(path))
    unreported_paths = context.paths_since_base - reported_paths
    unreported_paths -= _collect_files(concurrent_attempts)
    # Another open attempt may have changed them. So may the user, if the claim took no snapshot.
    is_only_author = context.attempt.base and not any(
        attempt.is_open for attempt in concurrent_attempts
    )
    if unreported_paths and is_only_author:
        path_list = format_list(sorted(unreported_paths))
        return make_failure(name, f"changed, but not in files_modified: {path_list}")
    attributed_paths = reported_paths | _collect_files(context.other_attempts)
    if unattributed_paths := unreported_paths | (context.changed_paths - attributed_paths):
        path_list = format_list(sorted(unattributed_paths))
        return make_warning(name, f"Changed, perhaps by someone else: {path_list}")
    return make_pass(name, "Every changed file is listed.")


def _has_new_stub(context: ValidationContext, path: str) -> bool:
    diff = changes.create_patch(
        context.run, context.origin, context.result, [path], "--text", "--unified=8"
    )
    return bool(_STUB.search(diff)) and not _ABSTRACT.search(diff)


def _collect_files(attempts: list[Attempt]) -> set[str]:
    return {path for attempt in attempts for path in attempt.files}


def _list_parents(path: str) -> list[str]:
    return [parent.as_posix() for parent in PurePosixPath(path).parents]
