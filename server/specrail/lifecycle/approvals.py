"""Authorizes and records the answers to approval requests, and lists the pending approvals."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from specrail.lifecycle import documents, gates
from specrail.lifecycle.context import CallerContext
from specrail.lifecycle.messages import Message, ToolStep, describe_approval
from specrail.lifecycle.progress import RunProgress
from specrail.lifecycle.results import RefusedError
from specrail.store import approvals, clock, decisions, tasks
from specrail.store.approvals import Approval, ApprovalRequest, ApprovalStatus, RequestStatus
from specrail.store.decisions import DecisionStatus
from specrail.store.errors import StateError
from specrail.store.runs import Run, Store
from specrail.store.settings import load_policy
from specrail.store.stages import STAGES
from specrail.store.tasks import TaskStatus


class UserRequiredError(RefusedError):
    """An agent tried to grant an approval. A request for the user is pending instead.

    `reason` is the caller's justification, or None if the pending request has another description.
    """

    def __init__(self, run: Run, artifact: str, request_id: str, reason: str | None) -> None:
        approval = describe_approval(run, [artifact])
        message = Message(t"Nothing was granted. The request is queued, and needs {approval}")
        super().__init__(
            "person_required", message, artifact=artifact, run_id=run.id, approval_id=request_id
        )
        self.run_id = run.id
        self.artifact = artifact
        self.reason = reason


class PendingApproval(NamedTuple):
    reason: str
    path: str | None
    """The file that the approval would cover."""
    is_stale: bool

    def __str__(self) -> str:
        return f"{self.reason} Read {self.path}" if self.path else self.reason


def record_approval_decision(
    context: CallerContext, run: Run, artifact: str, status: ApprovalStatus, comments: str | None
) -> Approval:
    """Approve or reject `artifact`. An agent's approval raises `UserRequiredError`."""
    request = approvals.find_pending_request(run, artifact)
    if not request:
        _require_known_artifact(run, artifact)
    is_granting = status is ApprovalStatus.APPROVED
    if is_granting:
        _require_content(run, artifact)
        if not context.is_user:
            raise request_user_approval(context, run, artifact, comments or "")
    require_approver(context, run, artifact, is_granting=is_granting)
    approver = context.get_caller_name()
    actor = {
        "name": approver,
        "via": "person" if context.is_user else "tool",
        "tokenVerified": bool(approvals.get_signing_key()),
        "ts": clock.get_timestamp(),
    }
    fields: dict[str, object] = {"actor": actor, "source": "specrail"}
    if comments:
        fields["comments"] = comments
    record = approvals.add_approval(run, artifact, status, approver, **fields)
    run.log_event("approval_gate", artifact=artifact, status=status, approver=approver)
    if is_granting:
        _apply_waiver(run, artifact, request, approver)
    request_status = RequestStatus.APPROVED if is_granting else RequestStatus.REJECTED
    approvals.resolve_request(run, artifact, request_status, approver)
    return record


def request_user_approval(
    context: CallerContext, run: Run, artifact: str, reason: str, **fields: object
) -> UserRequiredError:
    """Queue a request for `artifact` on the caller's behalf, and return the error to raise."""
    detail = f"{context.get_caller_name()} asks for this. {reason}".strip()
    request = approvals.find_pending_request(run, artifact)
    if request and request.id is not None:
        # A pending request is never modified, so that an agent cannot change its description.
        is_repeated = request.detail == detail
        return UserRequiredError(run, artifact, request.id, reason if is_repeated else None)
    request_id = approvals.queue_request(run, artifact, detail, task_id="", **fields)
    return UserRequiredError(run, artifact, request_id, reason)


def require_approver(context: CallerContext, run: Run, artifact: str, is_granting: bool) -> None:
    """Raise unless the policy lets the caller answer, and grant it if `is_granting` is true."""
    policy = load_policy(run.store)
    env_managers = os.environ.get("RSTACK_MANAGER_USERS") or os.environ.get("RSTACK_MANAGERS", "")
    manager_names = (
        *policy.managers,
        *policy.manager_users,
        *policy.manager_allowlist,
        *env_managers.split(","),
    )
    managers = {name.strip().casefold() for name in manager_names} - {""}
    caller_name = context.get_caller_name()
    email = context.get_user_email() if context.is_user else None
    if managers and managers.isdisjoint(name.casefold() for name in (caller_name, email) if name):
        raise StateError(
            f"{caller_name} is not one of the managers: {', '.join(sorted(managers))}."
        )
    needs_signature = is_granting and policy.approvals.require_authenticated_principal
    if needs_signature and not approvals.get_signing_key():
        raise RefusedError(
            "authenticated_principal_required",
            "policy.json requires an authenticated principal: set RSTACK_APPROVAL_SIGNING_KEY.",
            artifact=artifact,
            run_id=run.id,
        )


def get_pending_approvals(progress: RunProgress) -> dict[str, PendingApproval]:
    """Return the next step's gates, the queued requests and the stale approvals, by artifact."""
    run = progress.run
    if run.is_build_run():
        return _get_build_approvals(run)
    if run.read_manifest().closure:
        # The guard still queues an agent's actions in the current run.
        return {
            request.artifact: PendingApproval(request.detail, path=None, is_stale=False)
            for request in approvals.read_pending_requests(run)
            if request.artifact.startswith(approvals.ACTION_PREFIX)
        }
    reasons = _get_next_step_gates(progress)
    for request in approvals.read_pending_requests(run):
        reasons[request.artifact] = request.detail
    stale_approvers = approvals.get_stale_artifacts(progress.gates.history)
    for artifact, approver in stale_approvers.items():
        reasons[artifact] = f"It has changed since {approver} approved it."
    for artifact, record in approvals.get_rejections(progress.gates.history).items():
        if artifact in reasons:
            rejection = describe_rejection(record)
            reasons[artifact] = f"{rejection}\n{reasons[artifact]}"
    pending = {}
    for artifact, reason in reasons.items():
        if artifact not in progress.gates.approved:
            path = approvals.find_artifact_file(run, artifact)
            display_path = run.store.format_path(path) if path else None
            pending[artifact] = PendingApproval(reason, display_path, artifact in stale_approvers)
    return pending


def describe_gate(run: Run, artifact: str) -> str:
    """Return what approving `artifact` allows, for a gate that has no document."""
    progress = RunProgress(run)
    lines = []
    for task in progress.tasks:
        if artifact == gates.OVERRIDE_PREFIX + task.id:
            reason = task.last_attempt.reason if task.last_attempt else ""
            lines.append(f"{task.id} gets one more attempt. {reason}".strip())
        elif artifact in progress.gates.get_missing_approvals(task):
            lines.append(f"{task.id} needs it: {task.title}")
    return "\n".join(lines)


def describe_rejection(record: Approval) -> str:
    ending = f": {record.comments}" if record.comments else "."
    return f"{record.approver} rejected {record.artifact}{ending}"


def iter_build_approvals(store: Store) -> Iterator[tuple[Run, str, PendingApproval]]:
    """Yield the run, the artifact and the description of each request that a build waits for."""
    for run in filter(Run.is_build_run, store.list_runs()):
        for artifact, pending_approval in _get_build_approvals(run).items():
            yield run, artifact, pending_approval


def _get_next_step_gates(progress: RunProgress) -> dict[str, str]:
    """Return the artifacts that the next task or the release requires, each with the reason."""
    if task := progress.find_next_task():
        artifacts = progress.gates.get_missing_approvals(task)
        if task.status is TaskStatus.BLOCKED:
            artifacts.append(gates.OVERRIDE_PREFIX + task.id)
        return dict.fromkeys(artifacts, f"{task.id} needs it.")
    artifacts = progress.gates.get_missing_release_approvals() if progress.tasks else []
    return dict.fromkeys(artifacts, "The release needs it.")


def _get_build_approvals(run: Run) -> dict[str, PendingApproval]:
    """Return a build's requests, except overrides, which Resume and Request Changes grant."""
    return {
        request.artifact: PendingApproval(
            f"{run.read_manifest().goal}\n{request.detail}", path=None, is_stale=False
        )
        for request in approvals.read_pending_requests(run)
        if not request.artifact.startswith(gates.OVERRIDE_PREFIX)
    }


def _require_known_artifact(run: Run, artifact: str) -> None:
    """Reject a misspelled `artifact`, whose approval would be recorded but open no gate."""
    known_artifacts = approvals.get_approved_artifacts(run, approvals.read_history(run))
    known_artifacts.update(load_policy(run.store).list_required_artifacts())
    known_artifacts.update(gates.STAGE_APPROVAL_PREFIX + stage for stage in STAGES)
    task_prefixes = (
        gates.STAGE_APPROVAL_PREFIX,
        gates.OVERRIDE_PREFIX,
        gates.INDEPENDENCE_WAIVER_PREFIX,
    )
    for task in tasks.read_tasks(run):
        known_artifacts.update(prefix + task.id for prefix in task_prefixes)
    if artifact not in known_artifacts and not approvals.find_artifact_file(run, artifact):
        raise RefusedError(
            "unknown_artifact",
            Message(
                t"The run has no document, gate or request named {artifact}. "
                t"{ToolStep.STATUS} shows what is waiting."
            ),
        )


def _require_content(run: Run, artifact: str) -> None:
    """Reject the approval of a document that is missing or still an empty template."""
    if path := approvals.find_artifact_file(run, artifact):
        is_blank = documents.is_blank(path)
    else:
        is_blank = artifact in (gates.PLAN_FILE, *documents.DOCUMENT_NAMES)
    if is_blank:
        display_path = run.store.format_path(path or run.get_path("specs", artifact))
        message = f"{display_path} has not been written yet, so there is nothing to approve."
        raise RefusedError("artifact_blank", message, artifact=artifact)


def _apply_waiver(run: Run, artifact: str, request: ApprovalRequest | None, approver: str) -> None:
    """Close the decision that the approval of `artifact` waives, if there is one."""
    waived = DecisionStatus.WAIVED
    if artifact.startswith(gates.DECISION_WAIVER_PREFIX) and request:
        decision_id = artifact.removeprefix(gates.DECISION_WAIVER_PREFIX)
        decisions.close_decision(run, decision_id, waived, request.resolution, approver)
    elif artifact.startswith(gates.INDEPENDENCE_WAIVER_PREFIX):
        task_id = artifact.removeprefix(gates.INDEPENDENCE_WAIVER_PREFIX)
        task = tasks.find_task(tasks.read_tasks(run), task_id)
        for decision in decisions.read_decisions(run):
            if decision.id == task.waiting_on and decision.is_pending:
                resolution = f"{artifact} is approved."
                decisions.close_decision(run, decision.id, waived, resolution, approver)
