"""Runs all checks of a claimed task in order. The ledger is not locked while the tests run."""

from threading import Event

from specrail.git.commands import run_git
from specrail.git.snapshots import list_withheld_secrets, take_snapshot
from specrail.lifecycle.change_archive import archive_change
from specrail.lifecycle.handoff import HANDOFF_FILE, Handoff, read_handoff
from specrail.lifecycle.messages import Message, ToolStep
from specrail.lifecycle.results import RefusedError
from specrail.store import tasks
from specrail.store.attempts import VALIDATOR_ID, Actor, Attempt
from specrail.store.errors import CorruptFileError
from specrail.store.ledger import InvalidTransitionError, open_ledger
from specrail.store.lock import LockBusyError, lock_file
from specrail.store.runs import Run
from specrail.store.tasks import Task
from specrail.validation.approval import consume_approvals
from specrail.validation.change_checks import check_changed_files, check_withheld_secrets
from specrail.validation.checkout_checks import run_checkout_checks
from specrail.validation.context import BuildHooks, ValidationContext
from specrail.validation.handoff_checks import check_artifacts, check_handoff
from specrail.validation.persistence import CheckResults, save_result
from specrail.validation.report import ValidationReport, get_verdict, make_failure, make_warning
from specrail.validation.review_checks import check_reviews
from specrail_analyzers.errors import SpecrailError


def validate_task(
    run: Run,
    task_id: str,
    harness: str | None,
    cancel_event: Event | None = None,
    build_hooks: BuildHooks | None = None,
) -> ValidationReport:
    """Validate the open attempt of `task_id`, and record the verdict.

    `harness` is the caller's harness, which counts as the validator's. Raises `RefusedError` if the
    task cannot be validated now, for example while an approval is pending.
    """
    try:
        with lock_file(run.get_path("attempts", task_id, "validation"), timeout_seconds=0):
            validator = Actor(id=VALIDATOR_ID, harness=harness)
            return _validate_locked_task(run, task_id, validator, cancel_event, build_hooks)
    except LockBusyError as error:
        raise RefusedError("task_busy", f"{task_id} is being validated. {error}") from None
    except InvalidTransitionError as error:
        raise RefusedError("stale_claim", str(error), task_id=task_id) from None


def _validate_locked_task(
    run: Run,
    task_id: str,
    validator: Actor,
    cancel_event: Event | None,
    build_hooks: BuildHooks | None,
) -> ValidationReport:
    results = CheckResults()
    with open_ledger(run) as ledger:
        task = tasks.find_task(ledger.tasks, task_id)
        if not (attempt := ledger.get_open_attempt(task)):
            message: str = Message(
                t"{task_id} is {task.status}. Claim it with {ToolStep.BUILD_NEXT} first."
            )
            raise RefusedError("task_not_claimed", message, task_id=task_id, status=task.status)
        if attempt.is_supervised and not build_hooks:
            message = f"{task_id} is being built by a worker, whose supervisor validates it."
            raise RefusedError("task_supervised", message, task_id=task_id)
        has_handoff = run.get_task_path(task_id, HANDOFF_FILE).exists()
        attempt.is_manual = attempt.is_claimed_by_user and not has_handoff
        if not attempt.is_manual:
            results.handoff = _read_handoff(run, attempt, results)
        if attempt.state != "OUTPUT_READY":
            ledger.submit_output(attempt.nonce)
        ledger.begin_validation(attempt.nonce, validator)
        other_attempts = [other for other in ledger.attempts if other is not attempt]
    # A build and a user need no handoff, because every change since the claim is theirs.
    if results.handoff or build_hooks or attempt.is_manual:
        try:
            _collect_checks(run, task, attempt, other_attempts, cancel_event, build_hooks, results)
            # The claim stays open, so the validation can be repeated. A build closes its own claim.
            if cancel_event and cancel_event.is_set() and not build_hooks:
                raise RefusedError("cancelled", "The validation was cancelled.", task_id=task_id)
        except RefusedError:
            with open_ledger(run) as ledger:
                ledger.submit_output(attempt.nonce)
            raise
    return save_result(run, attempt.nonce, results)


def _read_handoff(run: Run, attempt: Attempt, results: CheckResults) -> Handoff | None:
    """Return the handoff, or add the reason for its absence to `results` and return None."""
    try:
        handoff = read_handoff(run, attempt.task_id)
    except CorruptFileError as error:
        results.checks.append(
            make_failure("builder_contract_complete", f"{HANDOFF_FILE}: {error.reason}")
        )
        return None
    if handoff is None and attempt.is_supervised:
        message = f"The builder wrote no valid {HANDOFF_FILE}, so it reported no status or risks."
        results.checks.append(make_warning("builder_contract_exists", message))
    elif handoff is None:
        path = run.store.format_path(run.get_task_path(attempt.task_id, HANDOFF_FILE))
        results.checks.append(make_failure("builder_contract_exists", f"There is no {path}."))
    elif handoff.claim_nonce not in (None, "", attempt.nonce):
        raise InvalidTransitionError(
            f"{HANDOFF_FILE} was written under another claim than the current one."
        )
    return handoff


def _collect_checks(
    run: Run,
    task: Task,
    attempt: Attempt,
    other_attempts: list[Attempt],
    cancel_event: Event | None,
    build_hooks: BuildHooks | None,
    results: CheckResults,
) -> None:
    checks, handoff = results.checks, results.handoff
    if handoff and handoff.status == "BLOCKED" and handoff.questions:
        checks.append(
            make_failure("builder_has_context", " ".join(handoff.questions), "NEEDS_CONTEXT")
        )
    elif handoff:
        earlier_attempts = [other for other in other_attempts if other.task_id == task.id]
        checks += [
            *check_handoff(run, task, handoff, earlier_attempts),
            *check_artifacts(run, task),
        ]
    elif attempt.is_manual:
        checks += check_artifacts(run, task, is_manual=True)
    reviews = []
    try:
        if build_hooks:
            result = build_hooks.result
        else:
            result = take_snapshot(run.store.project, include_submodule_edits=True)
            archive_change(run, attempt, result)
            checks += check_withheld_secrets(list_withheld_secrets(run.store.project))
        # A claim made by RStack has no snapshot, so HEAD is used instead.
        base = attempt.base or run_git(run.store.project, "rev-parse", "--verify", "HEAD")
        origin = attempt.origin or base
        reported_files = handoff.files_modified if handoff else []
        context = ValidationContext(
            run,
            task,
            attempt,
            other_attempts,
            origin,
            base,
            result,
            reported_files,
            build_hooks,
            cancel_event,
        )
        results.result, results.files = result, context.task_files
        if get_verdict(checks) == "NEEDS_CONTEXT":
            return
        checks += check_changed_files(context)
        checkout_checks, results.test_run = run_checkout_checks(
            context, checks_passed=get_verdict(checks) == "PASS"
        )
        checks += checkout_checks
        consume_approvals(context)
        if build_hooks and get_verdict(checks) == "PASS":
            reviews = build_hooks.run_reviews(context, checks)
    except SpecrailError as error:
        checks.append(make_failure("checks_ran", str(error), "BLOCKED_INFRA"))
    checks += check_reviews(
        run, task, attempt, reviews, checks_passed=get_verdict(checks) == "PASS"
    )
