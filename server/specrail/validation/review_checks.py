"""Checks the verdicts of validator agents, and the policy on their independence."""

from collections.abc import Iterator

from specrail.lifecycle.gates import INDEPENDENCE_WAIVER_PREFIX, get_profile
from specrail.lifecycle.messages import describe_approval
from specrail.store import approvals, files, tasks
from specrail.store.attempts import Attempt, Verdict
from specrail.store.errors import CorruptFileError
from specrail.store.runs import Run
from specrail.store.settings import ReviewRules, load_policy
from specrail.store.stages import ARCHITECTURE, CODE, TESTING
from specrail.store.tasks import Task
from specrail.validation.report import Check, ValidatorReview, make_failure, make_pass, make_warning

INDEPENDENCE_CHECK = "review_independence"

_TYPE_BY_STAGE = {
    ARCHITECTURE: "architecture",
    CODE: "code",
    TESTING: "test",
    "12-security-threat-model": "security",
    "13-compliance-checker": "compliance",
}
_VERDICT_BY_FALLBACK: dict[str, Verdict] = {"ask_user": "NEEDS_CONTEXT", "block": "BLOCKED_POLICY"}


def get_validator_types(task: Task) -> list[str]:
    """Return the review types that Specrail's own checks of `task` satisfy."""
    return [
        _TYPE_BY_STAGE[stage] for stage in tasks.get_policy_stages(task) if stage in _TYPE_BY_STAGE
    ] or ["generic"]


def check_reviews(
    run: Run,
    task: Task,
    attempt: Attempt,
    supervised_reviews: list[ValidatorReview],
    checks_passed: bool,
) -> Iterator[Check]:
    """Check `supervised_reviews`, which a build ran, and the task's `validator-*.json` files.

    Independence is checked only if `checks_passed` is set and every review passed, so that a
    failing attempt does not consume a waiver.
    """
    for review in supervised_reviews:
        yield (check := _check_supervised_review(review))
        checks_passed = checks_passed and check.status != "FAIL"
    review_types: list[object] = [review["validator_type"] for review in supervised_reviews]
    for path in sorted(run.get_path("tasks", task.id).glob("validator-*.json")):
        try:
            document = files.read_object(run.get_task_path(task.id, path.name))
        except CorruptFileError as error:
            document = {"issues": str(error)}
        review_types.append(document.get("validator_type"))
        if document.get("status") != "PASS":
            checks_passed = False
            yield make_failure(
                "outside_review", f"{path.name} does not say PASS: {document.get('issues')}"
            )
    if checks_passed:
        yield _check_independence(run, task, attempt, review_types)


def _check_supervised_review(review: ValidatorReview) -> Check:
    name, text = f"{review['validator_type']}_review", review["text"]
    if review["status"] == "FAIL":
        return make_failure(name, text)
    if review["status"] == "PASS":
        return make_pass(name, text)
    # The builder is not at fault, so this uses no attempt, and Resume repeats the review.
    summary = "The validator was asked twice, and gave no clear verdict."
    return make_failure(name, f"{summary}\n{text or 'Its replies were empty.'}", "BLOCKED_INFRA")


def _check_independence(
    run: Run, task: Task, attempt: Attempt, review_types: list[object]
) -> Check:
    rules = load_review_rules(run, attempt.is_supervised)
    if not (violations := "; ".join(_iter_policy_violations(rules, task, attempt, review_types))):
        return make_pass(INDEPENDENCE_CHECK, "The review policy is met.")
    if rules.fallback_behavior not in _VERDICT_BY_FALLBACK:
        return make_warning(INDEPENDENCE_CHECK, violations)
    waiver = INDEPENDENCE_WAIVER_PREFIX + task.id
    if approvals.consume_approval(run, waiver):
        return make_warning(INDEPENDENCE_CHECK, f"The user waived this: {violations}")
    approvals.queue_request(run, waiver, f"Pass {task.id} although {violations}.", task_id=task.id)
    approval = (
        f"your approval of {waiver}." if attempt.is_manual else describe_approval(run, [waiver])
    )
    message = f"{violations}. To pass without that needs {approval}"
    return make_failure(INDEPENDENCE_CHECK, message, _VERDICT_BY_FALLBACK[rules.fallback_behavior])


def load_review_rules(run: Run, is_supervised: bool) -> ReviewRules:
    """Return the review policy, with the run's profile supplying the defaults."""
    profile = get_profile(run)
    is_strict = profile == "enterprise-webapp"
    # A build runs its validator in a separate session, so the same harness is acceptable.
    forbids_same_harness = is_strict or (profile != "lean-mvp" and not is_supervised)
    defaults = ReviewRules(is_strict, forbids_same_harness, (), "block" if is_strict else "warn")
    configured_rules = load_policy(run.store).review_policy._asdict()
    return defaults._replace(
        **{name: rule for name, rule in configured_rules.items() if rule is not None}
    )


def _iter_policy_violations(
    rules: ReviewRules, task: Task, attempt: Attempt, review_types: list[object]
) -> Iterator[str]:
    # The harnesses are those that made the claim and validate calls. A review file cannot prove its
    # author, so it is independent only if another harness submits it.
    builder, validator = (actor and actor.harness for actor in (attempt.builder, attempt.validator))
    is_other_harness = builder and validator and builder != validator
    if rules.require_cross_harness_review and not (is_other_harness and review_types):
        yield "no review was submitted from a harness other than the builder's"
    if rules.forbid_same_harness_builder_and_validator and review_types and not is_other_harness:
        yield "a review may have come from the builder's own harness"
    independent_types = review_types if is_other_harness else []
    for validator_type in rules.required_validators:
        if validator_type not in (*get_validator_types(task), *independent_types):
            yield f"there is no independent {validator_type} review"
