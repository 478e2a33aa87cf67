"""Runs one build from its claim to its review: build, validate, and retry with the failures."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from threading import Lock

from specrail.builds import handoff, prompts, recovery, validators
from specrail.builds.context import BuildContext
from specrail.builds.control_files import WORKTREE_DIRECTORY
from specrail.builds.model import BuildApproval
from specrail.builds.preflight import run_preflight
from specrail.builds.project_context.loading import ProjectContext, load_project_context
from specrail.builds.review_worktree import ReviewWorktree
from specrail.builds.sessions import run_session
from specrail.builds.worktree import BuildWorktree
from specrail.git.change_capture import CaptureError
from specrail.git.commands import resolve_tree
from specrail.git.snapshots import list_withheld_secrets
from specrail.lifecycle import claims
from specrail.lifecycle.progress import update_run_status
from specrail.lifecycle.prompts import PROMPT_FILE
from specrail.lifecycle.results import RefusedError
from specrail.sandbox import SandboxConfig
from specrail.sandbox.worktrees import Worktree, create_temp_worktree
from specrail.store import approvals, clock, files, tasks
from specrail.store.attempts import (
    VALIDATOR_ID,
    WORKER_PREFIX,
    Actor,
    Attempt,
    AttemptState,
    Verdict,
    Worker,
)
from specrail.store.ledger import InvalidTransitionError, open_ledger
from specrail.store.redaction import redact
from specrail.store.runs import RunStatus
from specrail.store.tasks import Task, TaskStatus
from specrail.validation import new_diagnostics, pipeline, regressions, review_checks
from specrail.validation.baseline import Baseline
from specrail.validation.change_checks import check_withheld_secrets
from specrail.validation.check_commands.detection import resolve_check_commands
from specrail.validation.checkout_checks import create_worktree_setup, resolve_test_command
from specrail.validation.context import BuildHooks, ValidationContext, read_project_files
from specrail.validation.report import Check, ValidationReport, ValidatorReview
from specrail.validation.snapshot_analysis import SnapshotAnalysis
from specrail.validation.worktree_setup import WorktreeSetup
from specrail.verification.impact import EditImpactReporter
from specrail.workers.models import Capability, WorkerResult, WorkerStartupFailure
from specrail_analyzers.api import SourceChange
from specrail_analyzers.config.settings import Config
from specrail_analyzers.diagnostics import Diagnostic
from specrail_analyzers.errors import SpecrailError

_ALL_CAPABILITIES: list[Capability] = ["read", "write", "shell"]
_ABORT_CODES = ("cancelled", "guard-failed")
_POLICY_CAUSES = {
    *("guard-absent", "guard-failed", "cannot-block"),
    *("time-limit", "tool-call-limit", "cost-limit", "repetition"),
}


class _BuildStoppedError(Exception):
    def __init__(self, reason: str, verdict: Verdict = "BLOCKED_INFRA") -> None:
        super().__init__(reason)
        self.verdict = verdict


def run_build(context: BuildContext) -> None:
    """Run the build until it is ready for review, answered or stopped."""
    try:
        if context.build.kind == "question":
            _answer_question(context)
        else:
            _BuildRunner(context).run()
    except (_BuildStoppedError, SpecrailError, RefusedError, OSError) as error:
        verdict = error.verdict if isinstance(error, _BuildStoppedError) else "BLOCKED_INFRA"
        # After a stop request, `error` is only a consequence of that request.
        stop_code = context.stop_code or "error"
        recovery.mark_stopped(
            context.build_store, context.build, stop_code, str(error), verdict, context.remedy
        )
    recovery.remove_temporary_files(context.build_store, context.build)


class _BuildRunner:
    def __init__(self, context: BuildContext) -> None:
        self._context, self._build, self._run = context, context.build, context.run
        self._baselines: dict[str, Baseline] = {}
        self._reported_diagnostics: list[Diagnostic] | None = None
        self._message_before_reminder: str | None = None
        self._worktree_setup: WorktreeSetup
        self._project_context: Future[ProjectContext]
        self._analysis_lock = Lock()
        self._executor = ThreadPoolExecutor(2)

    def run(self) -> None:
        context, build = self._context, self._build
        needs_preflight = True
        while True:
            attempt, task = self._claim_attempt()
            if needs_preflight:
                self._run_preflight(attempt, task)
                needs_preflight = False
            if not build.is_submitted and not self._run_builder(attempt, task):
                continue
            if build.delegation and not build.result and build.handoff is None:
                self._close_unchanged(attempt)
                return
            handoff.save_handoff(self._run, build, attempt)
            report = self._validate_attempt(attempt)
            update_run_status(self._run)
            self._log_unpassed_checks(report)
            self._raise_if_blocked(report)
            self._record_results(report)
            # The builder changes the user's own edits only at their request.
            if report.retry_recommendation != "retry_builder" or build.is_hand_edited:
                self._enter_review(report)
                return
            with context.edit_build():
                build.is_submitted, build.phase = False, "building"

    def _claim_attempt(self) -> tuple[Attempt, Task]:
        context, build, harness = self._context, self._build, self._context.settings.builder.harness
        if context.stop_event.is_set():
            raise _BuildStoppedError(context.stop_reason)
        try:
            with open_ledger(self._run) as ledger:
                builder = Actor(id=WORKER_PREFIX + harness, harness=harness)
                attempt = claims.claim_task(ledger, build.task_id, builder, build.base)
                assert attempt
                attempt.origin = attempt.base
                job_id = f"{build.id}-{attempt.number}"
                worktree_path = str(context.state_directory / WORKTREE_DIRECTORY)
                worker = Worker(provider=harness, job_id=job_id, worktree=worktree_path)
                ledger.start(attempt.nonce, worker, idempotency_key=job_id)
                task = tasks.find_task(ledger.tasks, build.task_id)
        except RefusedError as refused:
            self._request_gate_approvals(refused)
            return self._claim_attempt()
        if not build.base:
            build.withheld_secrets = list_withheld_secrets(self._run.store.project)
            for warning in check_withheld_secrets(build.withheld_secrets):
                context.log("problem", warning.evidence)
        with context.edit_build():
            build.attempt, build.base, build.state = attempt.number, attempt.base, "EXECUTING"
        context.report_progress(f"Attempt {build.attempt_count}")
        context.build_store.retain_commits(build)
        return attempt, task

    def _run_preflight(self, attempt: Attempt, task: Task) -> None:
        base, cancel = str(self._build.base), self._context.stop_event
        hooks = self._create_hooks(base)
        validation_context = ValidationContext(
            self._run, task, attempt, [], base, base, base, [], hooks, cancel
        )
        analysis = self._analysis.result()
        self._project_context = self._executor.submit(
            _load_project_context, validation_context, analysis.initial_config
        )
        try:
            run_preflight(self._context, validation_context, analysis)
        except Exception:
            with self._context.edit_build():
                self._build.preflight_stop_count += 1
            raise
        self._worktree_setup = create_worktree_setup(validation_context, analysis.initial_config)

    def _create_hooks(self, result: str) -> BuildHooks:
        context = self._context

        def request_approval(artifact: str, question: str, details: str) -> str | None:
            approval = BuildApproval(artifact=artifact, question=question, action=details)
            return context.request_approval(approval, context.stop_event)

        def review_diff(
            validation: ValidationContext, checks: list[Check]
        ) -> list[ValidatorReview]:
            project_context = self._project_context.result()
            return validators.run_validators(context, project_context, validation, checks)

        return BuildHooks(
            result,
            self._analysis.result,
            review_diff,
            context.report_progress,
            self._baselines,
            request_approval,
        )

    def _request_gate_approvals(self, refused: RefusedError) -> None:
        """Request the approvals that `refused` lists. Stop the build unless all are granted."""
        missing_artifacts = refused.refusal.model_dump().get("missing_approvals")
        question = "policy.json asks for this approval before work starts."
        requests = (
            BuildApproval(artifact=artifact, question=question, action=artifact)
            for artifact in missing_artifacts or ()
        )
        if not missing_artifacts or not all(
            self._context.request_approval(request, self._context.stop_event)
            for request in requests
        ):
            is_gate = refused.refusal.error not in ("task_claimed", "snapshot_failed")
            raise _BuildStoppedError(str(refused), "BLOCKED_POLICY" if is_gate else "BLOCKED_INFRA")

    @cached_property
    def _analysis(self) -> Future[SnapshotAnalysis]:
        assert self._build.base
        arguments = (self._run.store.project, self._build.base, Path(tempfile.mkdtemp()))
        return self._executor.submit(SnapshotAnalysis, *arguments)

    @cached_property
    def _impact_reporter(self) -> EditImpactReporter:
        return EditImpactReporter(str(self._run.store.project), [self._build.requirement or ""])

    @cached_property
    def _worktree(self) -> BuildWorktree:
        return BuildWorktree(self._context.build_store, self._build)

    @cached_property
    def _builder_worktree(self) -> Worktree:
        self._context.report_progress("Copying the project")
        return self._worktree.open(self._worktree_setup)

    @cached_property
    def _session_path(self) -> Path:
        """Stores the builder's conversation until the process's temporary files are removed."""
        return Path(tempfile.mkdtemp()) / "session.jsonl"

    def _format_builder_prompt(self, task: Task) -> str:
        build, handoff_name = self._build, self._worktree.handoff_name
        if self._session_path.exists():
            return prompts.format_retry_prompt(build, handoff_name)
        self._context.report_progress("Reading the rules")
        changed_paths = [change.path for change in handoff.list_changes(self._run, build)]
        sections = self._project_context.result().format_sections(changed_paths)
        return prompts.format_builder_prompt(self._run.store, build, task, sections, handoff_name)

    def _run_builder(self, attempt: Attempt, task: Task) -> bool:
        """Run a builder session. Return False if its changes were rejected before validation."""
        context, build, worktree = self._context, self._build, self._builder_worktree
        with context.edit_build():
            build.earlier_summary = handoff.get_change_summary(build) if build.result else ""
            build.handoff, build.final_message, build.is_hand_edited = None, "", False
        self._message_before_reminder = None
        prompt = self._format_builder_prompt(task)
        files.write_text(self._run.get_task_path(build.task_id, PROMPT_FILE), prompt)
        context.report_progress("Starting the builder")
        outcome = run_session(
            context,
            "builder",
            context.settings.builder,
            prompt,
            _get_sandbox(context, worktree),
            build.delegation.capabilities if build.delegation else _ALL_CAPABILITIES,
            self._format_edit_feedback,
            get_follow_up=self._format_handoff_reminder,
            session_path=self._session_path,
        )
        with context.edit_build():
            build.final_message = self._select_final_message(outcome)
        try:
            self._worktree.capture_result()
            handoff_text = self._worktree.take_handoff()
        except CaptureError as error:
            self._reject_attempt(attempt, str(error))
            return False
        with context.edit_build():
            build.handoff, build.is_submitted, build.state = handoff_text, True, "OUTPUT_READY"
        return True

    def _format_handoff_reminder(self, final_message: str) -> str:
        """Return a reminder the first time that a session finishes without a handoff, or ""."""
        if self._message_before_reminder is not None:
            return ""
        try:
            with self._analysis_lock:
                is_answer = self._build.delegation and not self._worktree.read_changes([])
            if is_answer or handoff.has_valid_status(self._worktree.read_handoff()):
                return ""
        except CaptureError:
            return ""  # Capturing the result reports it.
        self._message_before_reminder = final_message
        self._context.report_progress(f"Asking the builder for {self._worktree.handoff_name}")
        return prompts.format_handoff_reminder(self._build, self._worktree.handoff_name)

    def _select_final_message(self, outcome: WorkerResult | WorkerStartupFailure) -> str:
        """Return the builder's message about its work. Stop the build if it did not finish.

        The work was finished before a reminder, so a model error or a limit after it is ignored.
        """
        is_aborted = isinstance(outcome, WorkerResult) and outcome.ending in _ABORT_CODES
        if self._message_before_reminder is None or is_aborted:
            return _require_final_message(outcome)
        return redact(self._message_before_reminder)

    def _reject_attempt(self, attempt: Attempt, failure: str) -> None:
        """Fail `attempt` without validating it, and stop the build if no attempts remain."""
        with open_ledger(self._run) as ledger:
            ledger.submit_output(attempt.nonce)
            ledger.begin_validation(attempt.nonce, Actor(id=VALIDATOR_ID))
            ledger.finish(attempt.nonce, "CHANGES_REQUESTED", failure)
            is_last_attempt = (
                tasks.find_task(ledger.tasks, attempt.task_id).status is TaskStatus.BLOCKED
            )
        self._context.log("problem", failure)
        with self._context.edit_build() as build:
            build.failures = [failure]
        if is_last_attempt:
            raise _BuildStoppedError(failure, "CHANGES_REQUESTED")

    def _format_edit_feedback(self, paths: Sequence[Path]) -> str:
        """Return the text to append to the result of a tool call that wrote `paths`."""
        analysis = self._analysis.result()
        with self._analysis_lock:
            try:
                changes = self._worktree.read_changes(paths)
            except CaptureError as error:
                return f"Specrail: {error}"
            analysis.apply_changes(changes)
            before = self._reported_diagnostics
            if before is None:
                before = analysis.initial_diagnostics
            self._reported_diagnostics = analysis.list_diagnostics()
            note = new_diagnostics.format_edit_feedback(
                new_diagnostics.find_new_diagnostics(before, self._reported_diagnostics, changes)
            )
            impact_note = self._impact_reporter.format_notice(
                SourceChange(
                    path, path, analysis.get_original_file(path).content or b"", file.content or b""
                )
                for path, file in changes.items()
            )
        ignored_notes = [
            f"Specrail: git ignores {path}, so it is not part of your result."
            for path in self._worktree.list_excluded_paths(paths)
        ]
        return "\n".join(filter(None, [note, impact_note, *ignored_notes]))

    def _validate_attempt(self, attempt: Attempt) -> ValidationReport:
        context, build = self._context, self._build
        with context.edit_build():
            build.phase, build.state = "validating", "VALIDATING"
        context.report_progress("Validating")
        with open_ledger(self._run) as ledger:
            try:
                ledger.submit_output(attempt.nonce)
            except InvalidTransitionError as error:
                raise _BuildStoppedError(str(error)) from None
        hooks = self._create_hooks(str(build.result or build.base))
        harness = validators.get_validator_runtime(context).harness
        while True:
            try:
                return pipeline.validate_task(
                    self._run, build.task_id, harness, context.stop_event, hooks
                )
            except RefusedError as refused:
                if not (artifact := refused.refusal.model_dump().get("approval_artifact")):
                    raise
                details = next(
                    request.detail
                    for request in approvals.read_pending_requests(self._run)
                    if request.artifact == artifact
                )
                approval = BuildApproval(artifact=artifact, question="Allow this?", action=details)
                if not context.request_approval(approval, context.stop_event):
                    raise _BuildStoppedError(f"No user approved this. {details}") from None

    def _log_unpassed_checks(self, report: ValidationReport) -> None:
        for check in report.checks:
            if check.status != "PASS":
                self._context.log("problem", f"{check.status} {check.name}: {check.evidence}")

    def _raise_if_blocked(self, report: ValidationReport) -> None:
        """Stop the build if `report` failed for a cause that the builder cannot fix."""
        if report.verdict != "PASS" and self._context.stop_event.is_set():
            raise _BuildStoppedError(self._context.stop_reason)
        check = _find_deciding_check(report)
        is_review_missing = check and check.name == review_checks.INDEPENDENCE_CHECK
        if report.verdict == "BLOCKED_INFRA" or is_review_missing:
            raise _BuildStoppedError(self._format_reason(report), report.verdict)

    def _record_results(self, report: ValidationReport) -> None:
        """Copy the failures and the tested tree to the build. The caller saves it."""
        build, execution = self._build, report.execution
        has_regression = any(issue.name == regressions.TESTS_PASS_CHECK for issue in report.issues)
        # With pinned files, the tests ran on a different tree than the result's.
        if execution and not execution.held and not has_regression:
            build.tested_trees = [resolve_tree(self._run.store.project, str(build.result))]
        if report.verdict == "PASS":
            build.conflicts = []
        build.failures = [f"{issue.name}: {issue.evidence}" for issue in report.issues]

    def _enter_review(self, report: ValidationReport) -> None:
        self._context.log("step", "Passed" if report.verdict == "PASS" else "Did not pass")
        if self._build.worktree:
            try:
                ReviewWorktree(self._context.build_store, self._build).update()
            except SpecrailError as error:
                self._context.log("problem", f"Your worktree was not updated: {error}")
        with self._context.edit_build() as build:
            build.phase, build.state, build.activity = "review", report.verdict, ""
            build.set_reason(self._format_reason(report))

    def _format_reason(self, report: ValidationReport) -> str:
        check = _find_deciding_check(report)
        return check.evidence.partition("\n")[0] if check else ""

    def _close_unchanged(self, attempt: Attempt) -> None:
        """Close a delegated job that only replied. Another attempt would have the same result."""
        reason = "It changed no file."
        with open_ledger(self._run) as ledger:
            ledger.finish(attempt.nonce, "NEEDS_CONTEXT", reason)
        _close_answered(self._context, "NEEDS_CONTEXT", reason)


def _load_project_context(validation: ValidationContext, config: Config) -> ProjectContext:
    checks = resolve_check_commands(read_project_files(validation.run, validation.origin), config)
    return load_project_context(
        validation.project,
        validation.origin,
        validation.task,
        resolve_test_command(validation, config.test_command),
        [check.command for check in checks],
    )


def _find_deciding_check(report: ValidationReport) -> Check | None:
    """Return the first failed check that requires the verdict of `report`."""
    return next((issue for issue in report.issues if issue.calls_for == report.verdict), None)


def _answer_question(context: BuildContext) -> None:
    build, store = context.build, context.run.store
    assert build.delegation
    task = context.build_store.read_task(build)
    prompt = prompts.format_question_prompt(store, build.delegation.agent, task)
    with create_temp_worktree(store.project, claims.take_project_snapshot(context.run)) as worktree:
        with context.edit_build():
            build.attempt, build.state = build.attempt + 1, "EXECUTING"
        context.report_progress("Starting the worker")
        sandbox, capabilities = _get_sandbox(context, worktree), build.delegation.capabilities
        outcome = run_session(
            context, "reviewer", context.settings.builder, prompt, sandbox, capabilities
        )
    build.final_message = _require_final_message(outcome)
    _close_answered(context, "OUTPUT_READY")


def _close_answered(context: BuildContext, state: AttemptState, reason: str = "") -> None:
    context.run.set_status(RunStatus.DONE)
    with context.edit_build() as build:
        build.phase, build.state, build.activity = "answered", state, ""
        build.closed_at = clock.get_timestamp()
        build.set_reason(reason)


def _get_sandbox(context: BuildContext, worktree: Worktree) -> SandboxConfig:
    delegation = context.build.delegation
    directory = worktree.root / (delegation.directory if delegation else "")
    if directory.resolve() != directory or not directory.is_dir():
        relative_directory = directory.relative_to(worktree.root)
        raise _BuildStoppedError(f"The worktree has no directory {relative_directory}.")
    return replace(worktree.sandbox, working_directory=directory)


def _require_final_message(outcome: WorkerResult | WorkerStartupFailure) -> str:
    """Return the session's redacted final message. Stop the build if it did not complete."""
    if isinstance(outcome, WorkerResult) and outcome.completed:
        return redact(outcome.text)
    cause = outcome.cause if isinstance(outcome, WorkerStartupFailure) else outcome.ending
    raise _BuildStoppedError(
        outcome.message, "BLOCKED_POLICY" if cause in _POLICY_CAUSES else "BLOCKED_INFRA"
    )
