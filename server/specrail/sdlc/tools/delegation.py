"""The tools that list roles, return their instructions and delegate jobs to workers."""

from collections import Counter
from typing import Self

from pydantic import Field, model_validator

from specrail.lifecycle import agent_registry
from specrail.lifecycle.agent_registry import EntryKind, RegistryEntry
from specrail.lifecycle.context import CallerContext
from specrail.lifecycle.messages import Message, ReviewStep, join_lines, parse_instructions
from specrail.lifecycle.results import Result
from specrail.sdlc.tool import Parameters, Text, Tool
from specrail.store.files import JsonObject
lazy from specrail.builds.delegation import make_delegation_request, run_builds_and_wait
lazy from specrail.builds.model import Build

_MAX_JOBS = 8


class AgentsParameters(Parameters):
    kind: EntryKind | None = Field(None, description="Only entries of this kind.")
    domain: Text | None = Field(None, description="Only entries for this domain.")
    limit: int = Field(80, ge=0, description="The most to list.")


class AgentsResult(Result):
    counts: dict[EntryKind, int]
    items: list[RegistryEntry]


def list_agents(context: CallerContext, arguments: AgentsParameters) -> tuple[str, AgentsResult]:
    entries = agent_registry.list_entries(context.store)
    items = [
        entry
        for entry in entries
        if arguments.kind in (None, entry.kind) and arguments.domain in (None, *entry.domains)
    ][: arguments.limit]
    text = "\n".join(f"{entry.id:26} {entry.description}" for entry in items) or "Nothing matches."
    return text, AgentsResult(counts=Counter(entry.kind for entry in entries), items=items)


AGENTS_TOOL = Tool(
    "sdlc_agents",
    "List Specrail's roles, and the agents, skills and plugins in the project's .rstack directory.",
    AgentsParameters,
    list_agents,
)


class OrchestrateParameters(Parameters):
    goal: Text | None = Field(None, description="The goal to lead a run for.")


class OrchestrateResult(Result):
    loaded: list[str]
    project_root: str


def get_orchestrator_prompt(
    context: CallerContext, arguments: OrchestrateParameters
) -> tuple[str, OrchestrateResult]:
    text = parse_instructions(agent_registry.load_role_prompt(context.store, "orchestrator"))
    if arguments.goal:
        text = Message(t"{text}\n\nGoal: {arguments.goal}")
    project_root = str(context.store.project)
    return text, OrchestrateResult(loaded=["agent.orchestrator"], project_root=project_root)


ORCHESTRATE_TOOL = Tool(
    "sdlc_orchestrate",
    "Get the instructions for leading a run. Changes nothing.",
    OrchestrateParameters,
    get_orchestrator_prompt,
)


class Job(Parameters):
    agent: Text = Field(description="A name that sdlc_agents lists.")
    task: Text = Field(description="What to do.")
    cwd: Text | None = Field(None, description="A directory of the project to work in.")
    tools: list[Text] | None = Field(
        None, description="The only tools that it may use: read, write or shell."
    )


class DelegateParameters(Parameters):
    agent: Text | None = Field(None, description="A name that sdlc_agents lists.")
    task: Text | None = Field(None, description="What it is to do.")
    tasks: list[Job] = Field([], max_length=_MAX_JOBS, description="Several jobs, in place of one.")
    concurrency: int = Field(3, ge=1, le=_MAX_JOBS, description="How many run at once.")

    @model_validator(mode="after")
    def _require_one_form(self) -> Self:
        is_single_job = self.agent and self.task and not self.tasks
        is_job_list = self.tasks and not self.agent and not self.task
        if not (is_single_job or is_job_list):
            raise ValueError("give an agent and a task, or else tasks")
        return self


class JobResult(Result):
    agent: str
    agent_id: str
    build_id: str
    run_id: str
    tools: list[str]
    validator_sandbox: bool
    """Whether the worker was restricted to reading."""
    completed: bool
    """Whether the worker finished. Any change that it made still needs the user's review."""
    exit_code: int
    output: str
    stderr: str
    phase: str
    state: str
    posture: JsonObject
    cost_usd: float


class DelegateResult(Result):
    results: list[JobResult]

    def is_failure(self) -> bool:
        return any(job_result.exit_code for job_result in self.results)


def delegate_jobs(
    context: CallerContext, arguments: DelegateParameters
) -> tuple[str, DelegateResult]:
    jobs = arguments.tasks or [
        Job(agent=str(arguments.agent), task=str(arguments.task), cwd=None, tools=None)
    ]
    build_requests = [
        make_delegation_request(context.store, job.agent, job.task, job.cwd, job.tools)
        for job in jobs
    ]
    builds = run_builds_and_wait(context, build_requests, arguments.concurrency)
    job_results = [_create_job_result(build) for build in builds]
    text = join_lines(map(_format_job_result, job_results), "\n\n")
    return text, DelegateResult(results=job_results)


def _create_job_result(build: Build) -> JobResult:
    assert build.delegation
    is_done = build.phase == "answered" or build.state == "PASS"
    return JobResult(
        agent=build.delegation.agent,
        agent_id=f"agent.{build.delegation.agent}",
        build_id=build.id,
        run_id=build.run_id,
        tools=[*build.delegation.capabilities],
        validator_sandbox=build.kind == "question",
        completed=build.phase in ("answered", "review") or build.is_submitted,
        exit_code=0 if is_done else 1,
        output=build.final_message,
        stderr=build.reason,
        phase=build.phase,
        state=build.state,
        posture=build.posture.model_dump(),
        cost_usd=build.cost_usd,
    )


def _format_job_result(job_result: JobResult) -> str:
    summary = {
        "answered": "answered.",
        "review": Message(
            t"made a change in a worktree ({job_result.state}). The project gets it only "
            t"once the user accepts it: {ReviewStep(str(job_result.build_id))}"
        ),
    }.get(job_result.phase, f"did not finish ({job_result.state}).")
    heading = Message(t"{job_result.agent} {summary}")
    return join_lines(filter(None, (heading, job_result.stderr, job_result.output)))


DELEGATE_TOOL = Tool(
    "sdlc_delegate",
    "Delegate jobs to governed workers, each in its own worktree, and wait for them. A reviewing "
    "agent answers in text. Any other's change is validated, and waits for the user to accept it.",
    DelegateParameters,
    delegate_jobs,
)
