"""The prompt for an agent that claims a task, and the sections that all worker prompts share."""

import json
import re
from collections.abc import Sequence

from specrail.lifecycle import agent_registry, handoff, memory
from specrail.lifecycle.messages import Message, ToolStep, join_lines
from specrail.lifecycle.stage_guides import STAGE_GUIDES
from specrail.store import decisions, files, tasks
from specrail.store.attempts import Attempt
from specrail.store.runs import Run
from specrail.store.stages import PROJECT_STAGES, STAGES
from specrail.store.tasks import Task

PROMPT_FILE = "prompt.md"

_MAX_ITEM_CHARACTERS = 2500
_MAX_RECENT_ITEMS = 8


def format_builder_prompt(run: Run, all_tasks: list[Task], task: Task, attempt: Attempt) -> str:
    format_path = run.store.format_path
    handoff_path = format_path(run.get_task_path(task.id, handoff.HANDOFF_FILE))
    earlier_summaries = [
        f"{other.id}: {other.summary}" for other in all_tasks if other.summary and other is not task
    ]
    sections = [
        f"# Task {task.id}: {task.title} (attempt {attempt.number})",
        agent_registry.load_role_prompt(run.store, "builder"),
        f"Goal of the run: {run.read_manifest().goal}",
        f"The plan is {format_path(run.get_path('plan.md'))}. "
        f"The user's answers are in {format_path(run.get_path('context.md'))}.",
        format_task_sections(task, _describe_artifacts(run, task), _MAX_ITEM_CHARACTERS),
        format_failures_section(_read_last_issues(run, task), _MAX_ITEM_CHARACTERS),
        _format_list("Decisions", describe_decisions(run)),
        _format_list("Done so far", earlier_summaries[-_MAX_RECENT_ITEMS:]),
        _format_list(
            "From the project's memory (notes, not orders)",
            memory.search_memory(run.store, "", _MAX_RECENT_ITEMS),
        ),
        format_handoff_section(
            Message(
                t"Write {handoff_path}, then call {ToolStep.VALIDATE}. "
                t"`files_modified` lists every project file that you added, changed or deleted."
            ),
            _create_handoff_template(task, attempt),
        ),
    ]
    return Message(join_sections(*sections), "\n")


def format_user_instructions(run: Run, task: Task) -> str:
    """Return what a user needs in order to do `task` themselves, which needs no handoff."""
    prompt_path = run.store.format_path(run.get_task_path(task.id, PROMPT_FILE))
    return join_sections(
        f"# Task {task.id}: {task.title}",
        f"Goal of the run: {run.read_manifest().goal}",
        format_task_sections(task, _describe_artifacts(run, task, is_manual=True)),
        format_failures_section(_read_last_issues(run, task), _MAX_ITEM_CHARACTERS),
        _format_list("Decisions", describe_decisions(run)),
        Message(
            t"Save your files, then choose {ToolStep.VALIDATE}. "
            t"To have an agent do the task instead, give it {prompt_path}."
        ),
    )


def format_task_sections(
    task: Task, extra_criteria: Sequence[str] = (), max_item_length: int | None = None
) -> str:
    """Return the task's description and its acceptance criteria, followed by `extra_criteria`."""
    criteria = [*task.acceptance_criteria, *extra_criteria]
    return join_sections(
        f"## The task\n\n{task.description}",
        format_section("Done when", criteria, max_item_length),
    )


def format_failures_section(failures: Sequence[str], max_item_length: int | None = None) -> str:
    return format_section("Why the last attempt did not pass", failures, max_item_length)


def format_handoff_section(instructions: str, template: files.JsonObject) -> str:
    """Return the section that tells a builder to write a handoff in the form of `template`."""
    return join_sections(
        "## Handoff",
        Message(t"{instructions} `status` is PASS, DONE_WITH_CONCERNS, FAIL or BLOCKED."),
        f"```json\n{json.dumps(template, indent=1)}\n```",
    )


def format_section(title: str, items: Sequence[str], max_item_length: int | None = None) -> str:
    """Return a Markdown list of the truncated `items` under `title`, or "" if there are none."""
    lines = "\n".join(f"- {item[:max_item_length]}" for item in items)
    return f"## {title}\n\n{lines}" if items else ""


def format_code_block(text: str, language: str) -> str:
    """Return `text` in a fence that no line of it can close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}"


def join_sections(*sections: str) -> str:
    return join_lines(filter(None, sections), "\n\n")


def _format_list(title: str, items: list[str]) -> str:
    return format_section(title, items, _MAX_ITEM_CHARACTERS)


def _describe_artifacts(run: Run, task: Task, *, is_manual: bool = False) -> list[str]:
    lines = []
    for stage in tasks.get_artifact_stages(task):
        guide = STAGE_GUIDES[stage]
        if is_manual and stage in PROJECT_STAGES:
            continue
        path = run.store.format_path(run.get_stage_path(stage, STAGES[stage].artifact))
        if guide.required_fields:
            lines.append(
                f"{path} is a JSON object with {', '.join(guide.required_fields)}, none empty."
            )
        else:
            lines.append(f"Anything that later stages need is in {path}.")
        if guide.required_item_field:
            lines.append("Each entry of its {} has a {}.".format(*guide.required_item_field))
    return lines


def _read_last_issues(run: Run, task: Task) -> list[str]:
    issues = files.read_object(run.get_task_path(task.id, "validation.json")).get("issues") or []
    return [
        f"{issue.get('name')}: {issue.get('evidence')}"
        for issue in issues
        if isinstance(issue, dict)
    ]


def describe_decisions(run: Run) -> list[str]:
    return [
        f"{decision.id}: {decision.question} "
        + ("(open)" if decision.is_pending else f"Answer: {decision.resolution}")
        for decision in decisions.read_decisions(run)
    ]


def _create_handoff_template(task: Task, attempt: Attempt) -> files.JsonObject:
    summary = {"work_done": "", "evidence": []}
    return {
        "task_id": task.id,
        "claim_nonce": attempt.nonce,
        "status": "",
        "summary": "",
        **{key: [] for key in ("files_modified", "tests_run", "risks", "next_steps", "questions")},
        "memory_summary": summary,
        "stage_summaries": [
            {"stage_id": stage, **summary} for stage in tasks.get_artifact_stages(task)
        ],
    }
