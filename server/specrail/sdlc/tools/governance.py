"""The tools for decisions, readiness checks and approvals."""

from typing import Literal

from pydantic import Field, field_validator

from specrail.lifecycle import gates
from specrail.lifecycle.approvals import (
    describe_rejection,
    record_approval_decision,
    request_user_approval,
    require_approver,
)
from specrail.lifecycle.context import CallerContext
from specrail.lifecycle.gates import DECISION_WAIVER_PREFIX, Readiness
from specrail.lifecycle.messages import Message
from specrail.lifecycle.progress import update_run_status
from specrail.lifecycle.results import RefusedError, Result
from specrail.lifecycle.run_creation import find_or_create_run, set_current_run
from specrail.sdlc import task_sync
from specrail.sdlc.tool import Name, RunParameters, Text, Tool
from specrail.store import decisions, tasks
from specrail.store.approvals import ACTION_PREFIX, ApprovalStatus, RequestStatus, resolve_request
from specrail.store.decisions import Decision, DecisionStatus
from specrail.store.files import JsonObject
from specrail.store.runs import Run, RunStatus
from specrail.store.stages import ARCHITECTURE, CODE, STAGES
lazy from specrail_analyzers.project import Project

ApprovalAnswer = Literal["APPROVED", "REJECTED"]


class DecisionsParameters(RunParameters):
    question: Text | None = Field(None, description="A decision to raise before listing.")
    impact: Literal["architecture", "security", "budget", "scope", "delivery"] = Field(
        "scope", description="What the answer affects."
    )
    required_before_stage: Text = Field(ARCHITECTURE, description="The stage that waits for it.")
    recommendation: str = Field("", description="The answer that you would give.")
    owner: Text = Field("product-owner", description="Who decides.")
    requirement: Text | None = Field(None, description="The requirement that it is about.")


class DecisionsResult(Result):
    run_id: str
    decisions: list[JsonObject]
    summary: JsonObject


def list_decisions(
    context: CallerContext, arguments: DecisionsParameters
) -> tuple[str, DecisionsResult]:
    if arguments.required_before_stage not in STAGES:
        message = f"required_before_stage must be one of {', '.join(STAGES)}."
        raise RefusedError("invalid_required_before_stage", message)
    key = None
    if arguments.question and arguments.requirement:
        key = _resolve_requirement_key(context, arguments.requirement)
    if key and not arguments.run_id:
        run = _select_requirement_run(context, key)
    else:
        run = context.require_run(arguments.run_id)
    if arguments.question:
        context.require_open_run(run.id)
        fields = arguments.model_dump(
            include={"impact", "required_before_stage", "recommendation", "owner"}
        )
        links = {"requirement": key} if key else {}
        decisions.add_decision(run, arguments.question, links=links, **fields)
        update_run_status(run)
    all_decisions = decisions.read_decisions(run)
    text = "\n".join(map(_format_decision, all_decisions)) or "The run has no decisions."
    if key and not arguments.run_id and run != context.store.find_current_run():
        text += f"\nThis is not the current run. To decide, give its id: {run.id}"
    summary = decisions.summarize_decisions(all_decisions)
    return text, DecisionsResult(run_id=run.id, decisions=[*all_decisions], summary=summary)


def _resolve_requirement_key(context: CallerContext, reference: str) -> str:
    matches = Project.open(context.store.project).select_requirements(reference)
    if len(matches) != 1:
        raise RefusedError("unknown_requirement", f"{reference} does not name one requirement.")
    return matches[0].key


def _select_requirement_run(context: CallerContext, key: str) -> Run:
    """Return the current run if it builds `key`, else the run that planning `key` will use."""
    current_run = context.store.find_current_run()
    if current_run and current_run.read_manifest().closure:
        current_run = None
    if current_run and any(task.requirement == key for task in tasks.read_tasks(current_run)):
        return current_run
    # An unfinished run stays current, even though the decision belongs to another run.
    is_active = current_run and current_run.read_manifest().status is not RunStatus.DONE
    run = find_or_create_run(context, key)
    set_current_run(current_run if current_run and is_active else run)
    return run


def _format_decision(decision: Decision) -> str:
    line = f"{decision.id}  {decision.status:8}  {decision.question}"
    if decision.is_pending:
        return f"{line} (before {decision.required_before_stage})"
    return f"{line} -> {decision.resolution}"


DECISIONS_TOOL = Tool(
    "sdlc_decisions",
    "List the run's decisions. With a question, raise a new one first.",
    DecisionsParameters,
    list_decisions,
)


class DecideParameters(RunParameters):
    decision_id: Name = Field(description="Such as DEC-001.")
    resolution: Text = Field(description="The answer, or the reason to waive it.")
    status: Literal["resolved", "waived"] = Field(
        "resolved", description="Only the user can waive."
    )
    resolved_by: Text | None = Field(None, description="Whose answer it is, if not the caller's.")


class DecideResult(Result):
    decision_id: str
    status: Literal["resolved", "waived"]
    resolution: str
    resolved_by: str


def resolve_decision(
    context: CallerContext, arguments: DecideParameters
) -> tuple[str, DecideResult]:
    run = context.require_open_run(arguments.run_id)
    decision = decisions.find_decision(decisions.read_decisions(run), arguments.decision_id)
    if not context.is_user and not decision.is_pending:
        message = f"{decision.id} is closed. Only the user can change its answer."
        raise RefusedError("decision_closed", message)
    status, resolution = DecisionStatus(arguments.status), arguments.resolution
    waiver = DECISION_WAIVER_PREFIX + decision.id
    is_waiving = status is DecisionStatus.WAIVED
    if is_waiving:
        if not context.is_user:
            reason = f'It would waive "{decision.question}", because: {resolution}'
            raise request_user_approval(context, run, waiver, reason, resolution=resolution)
        require_approver(context, run, waiver, is_granting=True)
    caller = resolved_by = context.get_caller_name()
    if arguments.resolved_by not in (None, caller):
        resolved_by = f"{caller}, for {arguments.resolved_by}"
    decision = decisions.close_decision(run, decision.id, status, resolution, resolved_by)
    request_status = RequestStatus.APPROVED if is_waiving else RequestStatus.REJECTED
    resolve_request(run, waiver, request_status, caller)
    text = Message(t"{decision.id} is {status}.\nNext: {task_sync.update_run(run)}")
    return text, DecideResult(**decision)


DECIDE_TOOL = Tool(
    "sdlc_decide",
    "Resolve or waive a decision. An agent's waiver only queues a request for the user.",
    DecideParameters,
    resolve_decision,
)


class DorCheckParameters(RunParameters):
    target_stage: str = Field(CODE, description="The stage to check for.")

    @field_validator("target_stage")
    @classmethod
    def _validate_stage(cls, stage: str) -> str:
        if stage not in STAGES:
            raise ValueError(f"must be one of {', '.join(STAGES)}")
        return stage


def check_definition_of_ready(
    context: CallerContext, arguments: DorCheckParameters
) -> tuple[str, Readiness]:
    report = gates.check_readiness(context.require_run(arguments.run_id), arguments.target_stage)
    return f"{report.status}: {report.message} {report.score}% of decisions are closed.", report


DOR_CHECK_TOOL = Tool(
    "sdlc_dor_check",
    "Check the Definition of Ready: find the open decisions that are due by a stage.",
    DorCheckParameters,
    check_definition_of_ready,
)


class ApproveParameters(RunParameters):
    artifact: Name = Field(description="A document such as plan.md, or the name of a request.")
    status: ApprovalAnswer = Field(description="The answer.")
    comments: str | None = Field(None, max_length=20_000, description="A note for the record.")
    approver: str | None = Field(None, description="Ignored: the record names the caller.")


class ApproveResult(Result):
    id: str
    artifact: str
    status: ApprovalAnswer
    approver: str
    timestamp: str
    run_id: str


def approve_artifact(
    context: CallerContext, arguments: ApproveParameters
) -> tuple[str, ApproveResult]:
    if not context.store.find_selected_run(arguments.run_id):
        run_ids = [run.id for run in context.store.list_runs() if not run.is_build_run()]
        if len(run_ids) > 1:
            message = "There are several runs and none is current. Name one with run_id."
            raise RefusedError("ambiguous_run", message, runs=run_ids)
    run, status = context.require_run(arguments.run_id), ApprovalStatus(arguments.status)
    if not arguments.artifact.startswith(ACTION_PREFIX):
        context.require_open_run(run.id)
    record = record_approval_decision(context, run, arguments.artifact, status, arguments.comments)
    summary = f"{record.approver} {status.lower()} {record.artifact}."
    if status is ApprovalStatus.REJECTED:
        summary = describe_rejection(record)
    return Message(t"{summary}\nNext: {task_sync.update_run(run)}"), ApproveResult(**record)


APPROVE_TOOL = Tool(
    "sdlc_approve",
    "Approve or reject a document or a request. An agent's approval only queues a request for the "
    "user.",
    ApproveParameters,
    approve_artifact,
)
