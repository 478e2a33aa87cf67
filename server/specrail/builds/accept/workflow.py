"""The steps of Accept. Only the last step modifies the user's repository."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from specrail.builds import actions, recovery
from specrail.builds.accept import (
    commit_creation,
    commit_message,
    new_branch,
    preconditions,
    transaction,
)
from specrail.builds.accept.checkboxes import check_task
from specrail.builds.accept.commit_plan import CommitPlan, plan_commit
from specrail.builds.accept.hook_repository import HookMode
from specrail.builds.accept.repository_state import (
    MergeConflictError,
    OutdatedResultError,
    RepositoryState,
    make_accept_error,
)
from specrail.builds.model import Build
from specrail.builds.review import load_validation_report
from specrail.builds.store import BuildStore
from specrail.git.commands import resolve_tree
from specrail.git.snapshots import commit_tree
from specrail.lifecycle.context import CallerContext
from specrail.lifecycle.formatting import format_list
from specrail.lifecycle.gates import INDEPENDENCE_WAIVER_PREFIX
from specrail.lifecycle.messages import ApprovalStep, Message
from specrail.lifecycle.results import RefusedError
from specrail.sandbox import LaunchFailure, probe_sandbox
from specrail.store import approvals
from specrail.store.tasks import Task
from specrail.validation import regressions, review_checks
from specrail.validation.dependencies import list_dependency_changes, list_install_commands
from specrail.validation.execution import TestExecutor, TestLaunchError, TestSetupError
from specrail.validation.report import ValidationReport
from specrail.validation.worktree_setup import WorktreeSetup
from specrail_analyzers.formatting import pluralize

NEEDS_UNCOMMITTED = "needs_uncommitted"
UNCONFINED = "unconfined"
NEEDS_NETWORK = "needs_network"
OUTDATED_RESULT = "outdated_result"


@dataclass(frozen=True)
class AcceptOptions:
    """What the user has reviewed and consented to. A refusal's code names a missing consent."""

    reviewed_result: str | None = None
    """The result commit whose diff the user reviewed."""
    commit_first: Collection[str] = ()
    may_run_unconfined: bool = False
    may_use_network: bool = False
    runs_tests: bool = True
    hook_mode: HookMode = "confined"
    allow_failed: bool = False
    branch: str | None = None
    """The name of a new branch for the commit. If it is set, the user's checkout is unchanged."""

    def with_consent(self, refused: RefusedError) -> AcceptOptions:
        """Return these options with the consent that `refused` requires."""
        if refused.refusal.error == preconditions.NOT_PASSED:
            return replace(self, allow_failed=True)
        if refused.refusal.error == preconditions.REQUIREMENT_RENAMED:
            return replace(self, reviewed_result=refused.refusal.model_dump()["result"])
        if get_consent_code(refused) == commit_creation.UNCONFINED_HOOKS:
            return replace(self, hook_mode="unconfined")
        if refused.refusal.error == UNCONFINED:
            return replace(self, may_run_unconfined=True)
        if refused.refusal.error == NEEDS_NETWORK:
            return replace(self, may_use_network=True)
        return replace(self, commit_first=refused.refusal.model_dump()["paths"])


def get_consent_code(refused: RefusedError) -> str:
    """Return the code of the consent that resolves `refused`, which is usually its error code."""
    if isinstance(refused, commit_creation.SandboxedHookError):
        return commit_creation.UNCONFINED_HOOKS
    return OUTDATED_RESULT if isinstance(refused, OutdatedResultError) else refused.refusal.error


def get_attempt_note(refused: RefusedError) -> str | None:
    """Return the builder's note if another attempt resolves `refused`, or else None."""
    if isinstance(refused, OutdatedResultError):
        return refused.note
    is_reworded = refused.refusal.error == preconditions.REQUIREMENT_REWORDED
    return preconditions.REWORDED_NOTE if is_reworded else None


def accept_build(
    context: CallerContext,
    build_store: BuildStore,
    build_id: str,
    options: AcceptOptions,
    report_progress: Callable[[str], object] = lambda activity: None,
    get_unsaved_paths: Callable[[], Collection[str]] = tuple,
) -> Build:
    """Commit the build's result and return the build, or raise `RefusedError`.

    If it raises, the user's repository is unchanged. `get_unsaved_paths` returns the
    project-relative paths of the editor's modified buffers.
    """
    actions.require_user(context)
    with build_store.lock_build(build_id) as build:
        recovery.recover_build(build_store, build)
        actions.require_command_allowed(build, "accept")
        assert build.base and build.result
        if options.reviewed_result and options.reviewed_result != build.result:
            raise make_accept_error(
                "changed", "The diff is not the one that you reviewed. Review it again."
            )
        preconditions.require_unedited_worktree(build_store, build)
        preconditions.require_current_requirement(build_store, build)
        preconditions.require_resolved_conflicts(build_store, build)
        spec_content = preconditions.read_spec(build_store, build)
        task, report = build_store.read_task(build), load_validation_report(build_store, build)
        _require_independence(build_store, build, report)
        state = RepositoryState.read(context.store.project)
        # An unsaved buffer of the spec could reword the requirement.
        relevant_paths = state.to_repository_paths(filter(None, [task.requirement_path]))
        if updates_checkout := options.branch is None:
            relevant_paths |= state.diff_paths(build.base, build.result)
        else:
            state = new_branch.plan_new_branch(state, str(options.branch))
        transaction.require_saved(state, relevant_paths, get_unsaved_paths())
        if not options.allow_failed:
            preconditions.require_passed(build, report)
        agreed_paths = state.to_repository_paths(options.commit_first)
        find_failure = partial(
            _find_test_failure, context, build_store, build, report, options, report_progress
        )
        plan = plan_commit(
            state,
            build.base,
            build.result,
            task,
            agreed_paths,
            find_failure,
            updates_checkout=updates_checkout,
        )
        if not preconditions.get_validation_failure(build, report):
            plan = replace(plan, tree=check_task(state, plan.tree, task), checked_task=task)
        if updates_checkout:
            transaction.require_applicable(state, build, plan, get_unsaved_paths())
        else:
            transaction.require_saved(state, set(plan.prerequisite_paths), get_unsaved_paths())
        if not plan.prerequisite_paths <= agreed_paths:
            message = (
                "The change needs your uncommitted work in {}, which has to be committed first."
            )
            raise state.make_error(NEEDS_UNCOMMITTED, message, plan.prerequisite_paths)
        install_message = _format_install_message(context.store.project, build.base, build.result)
        report_progress("Committing")
        parent = _commit_prerequisites(state, build, task, plan, options)
        try:
            message_text = commit_message.format_build_message(build, task, report)
            commit = commit_creation.create_commit(
                state, parent, plan.tree, message_text, options.hook_mode
            )
        except commit_creation.TreeRewrittenError as rewritten:
            raise _merge_hook_changes(
                build_store, build, state, plan.tree, rewritten.tree
            ) from None
        # The spec may have been edited while the tests and hooks ran.
        preconditions.require_same_spec(build_store, build, spec_content)
        if not updates_checkout:
            new_branch.create_branch(build_store, build, state, commit, context.get_caller_name())
            worktree_message = actions.close_worktree(build_store, build)
            build.reason = "\n".join(filter(None, [install_message, worktree_message]))
            return build
        transaction.require_applicable(state, build, plan, get_unsaved_paths())
        transaction.apply_commit(build_store, build, state, plan, commit, context.get_caller_name())
        worktree_message = actions.close_worktree(build_store, build)
    hook_message = commit_creation.run_post_commit(state, commit, options.hook_mode)
    build.reason = "\n".join(filter(None, [hook_message, install_message, worktree_message]))
    return build


def _format_install_message(project: Path, base: str, result: str) -> str:
    """Return what the user has to run after Accept, which installs nothing."""
    commands = list_install_commands(list_dependency_changes(project, base, result))
    return (
        f"The dependencies changed. To install them, run: {' && '.join(commands)}"
        if commands
        else ""
    )


def format_accept_message(build_store: BuildStore, build: Build, options: AcceptOptions) -> str:
    prerequisites = ""
    if options.commit_first:
        prerequisites = f", after your {format_list([*options.commit_first])}"
    failure = preconditions.get_validation_failure(
        build, load_validation_report(build_store, build)
    )
    remark = " It had not passed, and the commit says so." if failure else ""
    if failure and build.checkbox_key:
        remark += " Its task is not checked."
    if build.comments:
        remark += f" The builder did not get your {pluralize(len(build.comments), 'comment')}."
    target = f" to the new branch {build.branch}" if build.branch else ""
    summary = f"Committed {str(build.commit)[:7]}{target}: {build.title}{prerequisites}.{remark}"
    return f"{summary}\n{build.reason}".strip()


def _commit_prerequisites(
    state: RepositoryState,
    build: Build,
    task: Task,
    plan: CommitPlan,
    options: AcceptOptions,
) -> str | None:
    """Commit the plan's prerequisites, and return the parent for the build's commit."""
    if not plan.prerequisite_paths:
        return state.commit
    message_text = commit_message.format_prerequisite_message(
        build, task, state.to_project_paths(plan.prerequisite_paths)
    )
    try:
        return commit_creation.create_commit(
            state,
            state.commit,
            plan.prerequisite_tree,
            message_text,
            options.hook_mode,
        )
    except commit_creation.TreeRewrittenError as rewritten:
        message = "A hook rewrites your own work in {}. Commit that yourself, then accept again."
        paths = state.diff_paths(plan.prerequisite_tree, rewritten.tree)
        raise state.make_error("hook_failed", message, paths) from None


def _require_independence(
    build_store: BuildStore, build: Build, report: ValidationReport | None
) -> None:
    """Refuse a build without the review that policy requires, even with `allow_failed`."""
    run, waiver = build_store.get_run(build), INDEPENDENCE_WAIVER_PREFIX + build.task_id
    rules = review_checks.load_review_rules(run, is_supervised=True)
    checks = report.checks if report else []
    requirements = (
        rules.require_cross_harness_review,
        rules.forbid_same_harness_builder_and_validator,
        rules.required_validators,
    )
    is_met = any(
        check.name == review_checks.INDEPENDENCE_CHECK and check.status != "FAIL"
        for check in checks
    )
    if is_met or not any(requirements) or rules.fallback_behavior == "warn":
        return
    if waiver not in approvals.get_approved_artifacts(run, approvals.read_history(run)):
        approvals.queue_request(
            run, waiver, f"Accept {build.id} without that review.", task_id=build.task_id
        )
        message = "policy.json requires an independent review, which this build has not passed."
        step = ApprovalStep((waiver,), run.id)
        raise make_accept_error("review_required", Message(t"{message} To waive it: {step}"))


def _find_test_failure(
    context: CallerContext,
    build_store: BuildStore,
    build: Build,
    report: ValidationReport | None,
    options: AcceptOptions,
    report_progress: Callable[[str], object],
    plan: CommitPlan,
) -> str | None:
    """Run the tests on `plan.tree`, and return the evidence of a regression, or None.

    Tests that already failed in validation are not rerun, because the user has seen that failure.
    """
    tests = report.execution if report else None
    if not report or not tests or not options.runs_tests or plan.tree in build.tested_trees:
        return None
    if any(issue.name == regressions.TESTS_PASS_CHECK for issue in report.issues):
        return None
    approver, project = None, context.store.project
    if isinstance(sandbox_error := probe_sandbox(), LaunchFailure):
        if not options.may_run_unconfined:
            message = (
                f"`{tests.command}` has to run first, with your own access to files and the network"
            )
            raise make_accept_error(UNCONFINED, f"{message} ({sandbox_error.message}).")
        approver = context.get_caller_name()
    setup = replace(
        WorktreeSetup.load(context.store, build.run_id),
        unsandboxed_approver=approver,
        approve_network=lambda command: options.may_use_network,
    )
    executor = TestExecutor(
        project, tests.command, setup.timeout_seconds, tests.reports, approver, setup=setup
    )
    base_commit = commit_tree(project, plan.prerequisite_tree, [], "Before the change")
    report_progress(f"Running {tests.command} on what would be committed")
    try:
        test_run = executor.run_on_commit(base_commit, plan.tree)
        check = regressions.check_regressions(
            test_run,
            lambda: executor.run_on_commit(base_commit, base_commit),
            may_remove_tests=not test_run.has_passed,
        )
    except TestLaunchError as error:
        needs_network = isinstance(error, TestSetupError) and error.cause.needs_network
        code = NEEDS_NETWORK if needs_network else "tests_fail"
        raise make_accept_error(code, str(error)) from None
    if check.status == "FAIL":
        return check.evidence
    build.tested_trees = [*build.tested_trees, plan.tree]
    build_store.save(build)
    return None


def _merge_hook_changes(
    build_store: BuildStore,
    build: Build,
    state: RepositoryState,
    planned_tree: str,
    rewritten: str,
) -> Exception:
    """Merge a hook's edits into the build's result, and return the error that requests a review."""
    assert build.base and build.result
    paths = state.diff_paths(planned_tree, rewritten)
    before = commit_tree(state.root, planned_tree, [], "Before")
    try:
        rewritten_commit = commit_tree(state.root, rewritten, [before], "Hooked")
        tree = state.merge_trees(before, resolve_tree(state.root, build.result), rewritten_commit)
    except MergeConflictError:
        return state.make_error(
            "hook_failed", "A hook rewrites {}, where you have edits too.", paths
        )
    build.result = commit_tree(state.root, tree, [build.base], "Result")
    build_store.retain_commits(build)
    build_store.save(build)
    message = "Your hook rewrote {}. The diff now includes that: review it, then accept again."
    return state.make_error("changed", message, paths)
