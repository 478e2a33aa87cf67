"""Prepares the attempt of a user who does a task themselves, and so writes no handoff."""

from specrail.git.commands import resolve_commit
from specrail.lifecycle import changes
from specrail.lifecycle.stage_guides import STAGE_GUIDES
from specrail.store import files, tasks
from specrail.store.attempts import Attempt
from specrail.store.ledger import Ledger
from specrail.store.runs import Run
from specrail.store.stages import PROJECT_STAGES, STAGES
lazy from specrail_analyzers.project import Project


def prepare_attempt(ledger: Ledger, attempt: Attempt) -> None:
    """Write the outline of each required artifact, and include work that preceded the claim."""
    run, task = ledger.run, tasks.find_task(ledger.tasks, attempt.task_id)
    for stage in tasks.get_artifact_stages(task):
        path = run.get_stage_path(stage, STAGES[stage].artifact)
        fields = STAGE_GUIDES[stage].required_fields
        if fields and stage not in PROJECT_STAGES and not path.exists():
            files.write_json(path, dict.fromkeys(fields, ""))
    is_first = attempt.origin == attempt.base
    if task.requirement and is_first and attempt.base:
        head = resolve_commit(run.store.project, "HEAD")
        if head and _has_uncommitted_test(run, task.requirement, head, attempt.base):
            # Against the claim's snapshot, the bound test would pass without the change. A
            # rollback still uses `base`, and so keeps the edits from before the claim.
            attempt.origin = head


def _has_uncommitted_test(run: Run, key: str, head: str, snapshot: str) -> bool:
    """Return whether a test that is bound to `key` is in a file that differs from `head`."""
    if not (paths := {change.path for change in changes.get_changes(run, head, snapshot)}):
        return False
    project = Project.open(run.store.project)
    requirement = project.requirements.get(key)
    tests = project.get_status(requirement).tests if requirement else ()
    return any(test.path in paths for test in tests)
