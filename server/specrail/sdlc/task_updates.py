"""The rules by which a build or a VERIFIED requirement claims, releases or completes a task."""

from collections.abc import Collection, Sequence

from specrail.builds.model import Build
from specrail.git.commands import resolve_commit
from specrail.lifecycle import changes, claims, gates
from specrail.lifecycle.progress import RunProgress
from specrail.sdlc import task_builds
from specrail.store import approvals, checkpoints, files
from specrail.store.attempts import VALIDATOR_ID, WORKER_PREFIX, Actor, Attempt, Worker
from specrail.store.files import JsonObject
from specrail.store.ledger import Ledger
from specrail.store.stages import STAGES
from specrail.store.tasks import Claim, Task, TaskStatus
from specrail.validation.review_checks import load_review_rules


class TaskUpdater:
    """Updates `ledger` in memory. `write_artifacts` and `withdraw_requests` write other files."""

    def __init__(
        self, ledger: Ledger, builds: Sequence[Build], verified_keys: Collection[str]
    ) -> None:
        self._ledger, self._run = ledger, ledger.run
        self._builds, self._verified_keys = builds, verified_keys
        self._artifacts: list[tuple[Task, str, JsonObject]] = []
        self._completed_ids: list[str] = []

    def update_tasks(self) -> bool:
        """Apply the rules to each unfinished task, and return whether any has changed."""
        if self._run.read_manifest().closure:
            return False
        event_count = len(self._ledger.events)
        progress = RunProgress(self._run, self._ledger.tasks)
        for task in self._ledger.tasks:
            if task.status is not TaskStatus.PASS:
                self._update_task(progress, task)
                if task.get("status") == TaskStatus.PASS:
                    self._completed_ids.append(task.id)
                    progress = RunProgress(self._run, self._ledger.tasks)
        return len(self._ledger.events) > event_count

    def write_artifacts(self) -> None:
        for task, stage, content in self._artifacts:
            checkpoints.save_checkpoint(self._run, stage, task.id)
            files.write_json(self._run.get_stage_path(stage, STAGES[stage].artifact), content)

    def withdraw_requests(self) -> None:
        """Withdraw the requests for another attempt at the tasks that were completed."""
        for task_id in self._completed_ids:
            if approvals.find_pending_request(self._run, gates.OVERRIDE_PREFIX + task_id):
                approvals.withdraw_request(self._run, gates.OVERRIDE_PREFIX + task_id)

    def _update_task(self, progress: RunProgress, task: Task) -> None:
        builds = task_builds.list_task_builds(self._builds, self._run.id, task.id, task.requirement)
        held_build = next((build for build in builds if build.id == task.claiming_build_id), None)
        if _are_gates_open(progress, task):
            if build := next((b for b in builds if self._is_unrecorded_result(task, b)), None):
                self._record_result(task, build)
                return
            is_free = not task.active_claim or task.claiming_build_id
            if is_free and self._is_verified(task):
                claims.release_claim(self._ledger, task, "its requirement is VERIFIED")
                self._ledger.complete(task, f"{task.requirement} is VERIFIED by committed work.")
                return
        if task.claiming_build_id and not (held_build and _holds_task(held_build)):
            reason = _describe_outcome(held_build) if held_build else "its build was deleted"
            claims.release_claim(self._ledger, task, reason)
            # A build leaves no work in the checkout, so planning again may drop the task.
            if all(a.is_supervised and not a.validator for a in self._ledger.get_attempts(task)):
                task.status = TaskStatus.PENDING
        build = next(filter(_holds_task, builds), None)
        # A build never takes over a claim, even an expired one.
        if build and not task.active_claim and not progress.find_blocker(task):
            self._claim_task(task, build)

    def _is_unrecorded_result(self, task: Task, build: Build) -> bool:
        """Return whether `build` delivered after the run began, and no attempt has its result."""
        has_result = build.phase == "answered" and build.kind == "question"
        has_result |= build.phase == "accepted" and build.state == "PASS"
        is_recorded = any(
            attempt.validator and attempt.worker and attempt.worker.job_id == build.id
            for attempt in self._ledger.get_attempts(task)
        )
        is_recent = (build.closed_at or "") >= self._run.read_manifest().created_at
        return has_result and is_recent and not is_recorded

    def _record_result(self, task: Task, build: Build) -> None:
        ledger = self._ledger
        if task.claiming_build_id != build.id:
            claims.release_claim(ledger, task, f"the build {build.id} has done the task")
        attempt = ledger.get_open_attempt(task) or self._claim_task(task, build)
        ledger.submit_output(attempt.nonce)
        ledger.begin_validation(attempt.nonce, Actor(id=VALIDATOR_ID))
        if failure := self._read_artifacts(task, build):
            ledger.finish(attempt.nonce, "CHANGES_REQUESTED", failure)
        else:
            task.summary = _describe_result(build)
            ledger.finish(attempt.nonce, "PASS", task.summary)
        if build.base and build.result and changes.has_snapshot(self._run, build.result):
            changed_files = changes.get_changes(self._run, build.base, build.result)
            attempt.files = [change.path for change in changed_files]
        event = {"task_id": task.id, "attempt": attempt.number, "verdict": attempt.state}
        ledger.events.append(("task_validated", event | {"status": task.status, "build": build.id}))

    def _read_artifacts(self, task: Task, build: Build) -> str:
        """Collect the artifacts in the answer of `build`. Return why they do not pass, or ""."""
        if build.kind != "question":
            return ""
        if self._requires_review():
            return "The policy requires an independent review, which this answer has not had."
        try:
            artifacts = task_builds.parse_artifacts(task, build.final_message)
        except ValueError as error:
            return str(error)
        self._artifacts += [(task, stage, content) for stage, content in artifacts.items()]
        return ""

    def _claim_task(self, task: Task, build: Build) -> Attempt:
        attempt = self._ledger.claim(task, Actor(id=WORKER_PREFIX + build.id))
        self._ledger.start(attempt.nonce, Worker(provider="build", job_id=build.id), attempt.nonce)
        task.claim = Claim(task.claim or {}, build=build.id)
        return attempt

    def _is_verified(self, task: Task) -> bool:
        """Return whether the requirement is VERIFIED, and that bypasses no failure or review."""
        if task.requirement not in self._verified_keys or self._requires_review():
            return False
        validated = [attempt for attempt in self._ledger.get_attempts(task) if attempt.result]
        failed = [attempt for attempt in validated if attempt.validator and attempt.state != "PASS"]
        return not failed or self._is_superseded(failed[-1])

    def _is_superseded(self, attempt: Attempt) -> bool:
        """Return whether the committed files differ from those that failed in `attempt`."""
        head = resolve_commit(self._run.store.project, "HEAD")
        if not (attempt.files and head and attempt.result):
            return True
        if not changes.has_snapshot(self._run, attempt.result):
            return True
        changed_files = changes.get_changes(self._run, attempt.result, head)
        return any(change.path in attempt.files for change in changed_files)

    def _requires_review(self) -> bool:
        rules = load_review_rules(self._run, is_supervised=True)
        is_required = rules.require_cross_harness_review or rules.required_validators
        return bool(is_required) and rules.fallback_behavior != "warn"


def _are_gates_open(progress: RunProgress, task: Task) -> bool:
    """Return whether completing `task` skips no gate. The release checks its own gates later."""
    missing = set(progress.gates.get_missing_approvals(task))
    missing -= set(progress.gates.get_missing_release_approvals())
    return not missing and not gates.get_blocking_decisions(progress.run, task)


def _holds_task(build: Build) -> bool:
    """Return whether `build` is open, and has neither failed nor stopped."""
    if build.phase == "review":
        return build.state in ("PASS", "NEEDS_CONTEXT")
    return not build.closed_at and build.phase != "stopped"


def _describe_outcome(build: Build) -> str:
    outcomes = {"discarded": "was discarded", "accepted": "was accepted, and did not complete it"}
    return f"its build {build.id} {outcomes.get(build.phase, build.summary)}"


def _describe_result(build: Build) -> str:
    if not build.commit:
        return f"The build {build.id} wrote its artifact."
    target = f" on the branch {build.branch}" if build.branch else ""
    return f"The build {build.id} was accepted as {build.commit[:7]}{target}."
