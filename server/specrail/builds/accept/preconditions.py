"""Accept's checks that the build passed, and that its requirement is still the one it built."""

from specrail.builds.accept.reference_renaming import rename_references
from specrail.builds.accept.repository_state import OutdatedResultError, make_accept_error
from specrail.builds.model import Build
from specrail.builds.requirement_changes import find_requirement_change, update_task
from specrail.builds.review_worktree import ReviewWorktree
from specrail.builds.store import BuildStore
from specrail.git.commands import find_repository
from specrail.lifecycle import changes
from specrail.lifecycle.formatting import format_list
from specrail.store import files
from specrail.validation.conflict_markers import find_conflict_markers
from specrail.validation.report import ValidationReport

NOT_PASSED = "not_passed"
REQUIREMENT_REWORDED = "requirement_reworded"
REQUIREMENT_RENAMED = "requirement_renamed"
REQUIREMENT_REMOVED = "requirement_removed"
WORKTREE_EDITED = "worktree_edited"

REWORDED_NOTE = "Update the work for the reworded requirement."

_REVIEW_CHECKS = ("code_review", "security_review")


def get_validation_failure(build: Build, report: ValidationReport | None) -> str | None:
    """Return the names of the failed checks or "not finished", or None if the build passed."""
    failed_names = [
        check.name
        for check in (report.checks if report else ())
        # Older passing builds may have a review without a verdict, stored as a warning.
        if check.status == "FAIL" or (check.name in _REVIEW_CHECKS and check.status != "PASS")
    ]
    if failed_names:
        return ", ".join(dict.fromkeys(failed_names))
    return None if build.state == "PASS" else "not finished"


def require_passed(build: Build, report: ValidationReport | None) -> None:
    if not (failure := get_validation_failure(build, report)):
        return
    reason = "Its validator gave no verdict." if build.state == "PASS" else build.reason
    consequence = "Its commit would say `Validation: failed`"
    if build.requirement:
        consequence += f", and would not make {build.requirement} VERIFIED"
    lines = [f"{build.id} did not pass validation ({failure}).", reason, f"{consequence}."]
    raise make_accept_error(NOT_PASSED, "\n".join(filter(None, lines)))


def require_unedited_worktree(build_store: BuildStore, build: Build) -> None:
    """Refuse a result that lacks the edits in its worktree, even if the user allows a failure."""
    if build.worktree and (paths := ReviewWorktree(build_store, build).list_edited_paths()):
        message = (
            f"You edited {format_list(paths)} in the worktree. Those edits have to be validated, "
            "and then you review the diff that has them."
        )
        raise make_accept_error(WORKTREE_EDITED, message, paths)


def require_resolved_conflicts(build_store: BuildStore, build: Build) -> None:
    """Refuse a result that has the markers of a rebase, even if the user allows a failed build."""
    assert build.base and build.result
    if not build.conflicts:
        return
    if paths := find_conflict_markers(build_store.get_run(build), build.base, build.result):
        message = f"The change has conflict markers in {format_list(paths)}."
        refused = make_accept_error("conflict", message, paths)
        raise OutdatedResultError(refused, "Resolve the remaining conflicts.")


def require_current_requirement(build_store: BuildStore, build: Build) -> None:
    """Raise `RefusedError` if the requirement was reworded or removed, and apply a rename.

    If the rename changes the diff, raise once, so that the user reviews the new diff.
    """
    if not (change := find_requirement_change(build_store, build)):
        return
    old_key, diff = build.key, change.format_diff()
    if change.kind == "removed":
        summary = f"{old_key} was removed or retired after the build. Restore it, or discard"
        raise make_accept_error(REQUIREMENT_REMOVED, f"{summary} {build.id}.\n{diff}")
    if change.kind == "reworded":
        raise make_accept_error(
            REQUIREMENT_REWORDED, f"{old_key} was reworded after the build.\n{diff}"
        )
    assert build.base and build.result
    repository, reviewed = find_repository(build_store.store.project), build.result
    build.result = rename_references(
        repository, build.base, reviewed, change.old_task, change.new_task
    )
    update_task(build_store, build, change)
    summary = f"{old_key} is now {build.requirement}, in {change.new_task.requirement_path}."
    build_store.log(build.id, "step", summary)
    if build.result != reviewed:
        edits = changes.format_diff(build_store.get_run(build), reviewed, build.result).rstrip()
        error = make_accept_error(
            REQUIREMENT_RENAMED, f"{summary} The diff now has these edits:\n{edits}"
        )
        error.refusal = error.refusal.model_copy(update={"result": build.result})
        raise error


def read_spec(build_store: BuildStore, build: Build) -> bytes | None:
    """Return the content of the file that defines the build's requirement, if there is one."""
    path = build_store.read_task(build).requirement_path
    return files.read_bytes(build_store.store.project / path) if path else None


def require_same_spec(
    build_store: BuildStore, build: Build, expected_content: bytes | None
) -> None:
    if read_spec(build_store, build) != expected_content:
        raise make_accept_error("busy", "The spec changed while Accept was running. Accept again.")
