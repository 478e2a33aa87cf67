"""Checks the documents that a builder writes: its handoff and the artifact of each stage."""

from collections.abc import Iterator

from specrail.lifecycle.documents import is_empty
from specrail.lifecycle.formatting import format_list
from specrail.lifecycle.handoff import Execution, Handoff
from specrail.lifecycle.stage_guides import STAGE_GUIDES
from specrail.store import files, tasks
from specrail.store.attempts import Attempt
from specrail.store.errors import CorruptFileError
from specrail.store.files import JsonObject
from specrail.store.runs import Run
from specrail.store.settings import load_config
from specrail.store.stages import PROJECT_STAGES, STAGES, TESTING
from specrail.store.tasks import Task
from specrail.validation.report import Check, check_no_violations, make_failure, make_warning

_RUN_MODES = ("greenfield", "brownfield", "feature")


def check_handoff(
    run: Run, task: Task, handoff: Handoff, earlier_attempts: list[Attempt]
) -> Iterator[Check]:
    """Check that `handoff` reports success, is complete, and belongs to this attempt."""
    if handoff.status not in ("PASS", "DONE_WITH_CONCERNS"):
        yield make_failure(
            "builder_status", f"The builder reports {handoff.status}: {handoff.summary}"
        )
    if handoff.status == "DONE_WITH_CONCERNS":
        yield make_warning(
            "builder_status", f"The builder has concerns: {format_list([*map(str, handoff.risks)])}"
        )

    stages = tasks.get_artifact_stages(task)
    summarized_stages = sorted(summary.stage_id for summary in handoff.stage_summaries)
    # The worker of a claim that ended without validation may still be writing this file.
    needs_nonce = not all(attempt.validator for attempt in earlier_attempts)
    conditions = {
        f"the task_id {task.id}": handoff.task_id == task.id,
        "an entry in tests_run": handoff.tests_run,
        "a memory_summary": handoff.memory_summary,
        f"stage_summaries for exactly [{', '.join(stages)}]": summarized_stages == stages,
        "the claim_nonce from the prompt": handoff.claim_nonce or not needs_nonce,
    }
    missing = [description for description, is_met in conditions.items() if not is_met]
    yield check_no_violations("builder_contract_complete", "builder.json lacks", missing)

    limits, usage = load_config(run.store).guardrails, handoff.execution or Execution()
    for unit, count, limit in (
        ("tool calls", usage.tool_calls, limits.max_tool_calls_per_task),
        ("messages", usage.messages, limits.max_messages_per_task),
    ):
        if (count or 0) > limit:
            yield make_warning(
                "builder_within_limits", f"It reports {count} {unit}; the limit is {limit}."
            )


def check_artifacts(run: Run, task: Task, *, is_manual: bool = False) -> Iterator[Check]:
    """Check that the artifact of each stage of `task` has the content that the stage requires.

    With `is_manual`, the report on code or tests is optional, because the change itself is checked.
    """
    for stage in tasks.get_artifact_stages(task):
        name = f"artifact_{stage}"
        try:
            path = run.get_stage_path(stage, STAGES[stage].artifact)
            if is_manual and stage in PROJECT_STAGES and not path.exists():
                continue
            if not STAGE_GUIDES[stage].required_fields:
                files.read_json(path)  # It only has to be valid JSON.
                continue
            content = files.read_object(path)
        except CorruptFileError as error:
            yield make_failure(name, str(error))
            continue
        missing = list(iter_missing_content(stage, content))
        yield check_no_violations(name, f"{run.store.format_path(path)} needs", missing)
    if (registry := run.store.get_setting_path("validators") / "registry.json").exists():
        yield make_warning(
            "custom_checks", f"The checks in {run.store.format_path(registry)} were not run."
        )


def iter_missing_content(stage: str, content: JsonObject) -> Iterator[str]:
    guide = STAGE_GUIDES[stage]
    yield from (field for field in guide.required_fields if is_empty(content.get(field)))
    if guide.required_item_field:
        field, item_field = guide.required_item_field
        if any(is_empty(entry.get(item_field)) for entry in _to_records(content.get(field))):
            yield f"a {item_field} for each of its {field}"
    if "run_mode" in guide.required_fields and content.get("run_mode") not in _RUN_MODES:
        yield f"a run_mode of {' or '.join(_RUN_MODES)}"
    threats = _to_records(content.get("threats"))
    if "threats" in guide.required_fields and any(map(_is_unmitigated, threats)):
        yield "a mitigation for each high or critical threat"
    if stage == TESTING and _has_failures(content):
        yield "to count no failures"


def _to_records(value: object) -> list[JsonObject]:
    """Coerce `value` to a list of objects. An item of another type becomes an empty object."""
    if isinstance(value, list):
        return [item if isinstance(item, dict) else {} for item in value]
    return [] if is_empty(value) else _to_records([value])


def _is_unmitigated(threat: JsonObject) -> bool:
    levels = {str(threat.get(key)).lower() for key in ("risk", "severity")}
    return bool(levels & {"high", "critical"}) and is_empty(threat.get("mitigation"))


def _has_failures(report: JsonObject) -> bool:
    counts = [
        count
        for totals in _to_records(report.get("totals"))
        for name, count in totals.items()
        if name.lower().startswith(("fail", "error"))
    ]
    has_failure_count = any(count and count != "0" for count in counts)
    return has_failure_count or bool(_to_records(report.get("failures")))
