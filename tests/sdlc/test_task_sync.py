"""Builds, commits and a user's own work complete the tasks of a run, and a user can close one."""

import json

import pytest

from specrail.builds.model import Build
from specrail.sdlc import task_builds, task_sync
from specrail.store import actions, clock, tasks
from specrail.store.errors import StateError
from specrail_analyzers.project import Project
from tests.support.builds import (
    HYPHENS,
    HYPHENS_TEST,
    PASSING_FILES,
    PLAIN,
    PROJECT_FILES,
    SHORT,
    SPEC,
    InlineBuildProject,
    create_build_project,
)
from tests.support.lifecycle import LifecycleProject, get_failures
from tests.support.programs import require
from tests.support.runs import CORE, PLAIN_FILES, TWO_REQUIREMENTS

SPEC_LINE = f"Add hyphens\n\nSpec: {HYPHENS}"


class RunProject(InlineBuildProject, LifecycleProject):
    def get_counts(self):
        return self.call_as_agent("status")["counts"]

    def save_build(self, **fields):
        """Store a build record, as the process of a build would."""
        defaults = {"id": "b-1", "run_id": "r", "task_id": "t", "kind": "requirement", "title": "T"}
        defaults |= {"requirement": HYPHENS, "created_at": clock.get_timestamp()}
        self.build_store.save(Build(**defaults | fields))


@pytest.fixture
def project(tmp_path, monkeypatch):
    require("bwrap", "sandbox-exec")
    project = create_build_project(tmp_path / "my project", monkeypatch, RunProject)
    project.install_fakes(monkeypatch)
    project.commit(files=TWO_REQUIREMENTS)
    project.plan("slug", mode="interactive")
    project.approve("plan.md")
    return project


# spec: SR-LIFE-R015, SR-LIFE-R016
def test_an_accepted_build_and_a_users_own_work_finish_a_run(project):
    project.build()
    assert project.call_as_agent("build_next", task_id=HYPHENS)["error"] == "task_claimed"
    refusal = project.call_as_agent("build_next", task_id=HYPHENS, action="release")
    assert refusal["error"] == "task_supervised"
    assert project.call_as_agent("validate", task_id=HYPHENS)["error"] == "task_supervised"
    project.run("discard")
    assert project.get_task_statuses()[HYPHENS] == "PENDING"
    project.run("restore")
    assert f"Build {PLAIN} with `specrail sdlc build-next`" in project.run("accept").stdout
    assert project.get_task_statuses() == {HYPHENS: "PASS", PLAIN: "PENDING"}
    assert project.call_as_user("rollback", stage_id=HYPHENS)["status"] == "NO_CHECKPOINT"
    assert "was accepted as" in project.text

    project.call_as_user("build_next")
    project.write(PLAIN_FILES)
    assert project.call_as_user("validate")["status"] == "PASS", project.text
    assert project.read_state("manifest.json")["status"] == "DONE"
    assert project.call_as_user("rollback", stage_id=PLAIN)["restored_files"] == list(PLAIN_FILES)


# spec: SR-LIFE-R016
def test_a_users_failures_use_no_attempt_and_an_agent_still_needs_a_handoff(project):
    for _ in range(3):
        project.call_as_user("build_next", task_id=HYPHENS)
        failures = get_failures(project.call_as_user("validate"))
        assert "code_changed" in failures and "builder_contract_exists" not in failures
    assert project.get_task_statuses()[HYPHENS] == "FAIL"
    project.claim(task_id=PLAIN)
    assert list(get_failures(project.call_as_user("validate"))) == ["builder_contract_exists"]


def test_a_users_work_from_before_the_claim_counts_and_survives_a_rollback(project):
    project.write(PASSING_FILES)
    project.call_as_user("build_next", task_id=HYPHENS)
    assert project.call_as_user("validate")["status"] == "PASS", project.text
    assert project.call_as_user("rollback", stage_id=HYPHENS)["restored_files"] == []


# spec: SR-LIFE-R015
def test_a_verified_requirement_completes_its_task_and_status_writes_nothing(project):
    project.commit(SPEC_LINE, files={CORE: PASSING_FILES[CORE]})
    project.write(HYPHENS_TEST)
    assert project.get_counts() == {"PENDING": 2}, "an uncommitted binding is a draft"
    project.commit()
    stored = project.read_store_contents()
    assert project.get_counts() == {"PASS": 1, "PENDING": 1}
    assert project.read_store_contents() == stored
    project.call_as_agent("plan")
    assert project.claim()["id"] == PLAIN
    assert project.get_task_statuses() == {HYPHENS: "PASS", PLAIN: "IN_PROGRESS"}


def test_a_commit_neither_ends_a_claim_nor_overrules_a_failed_validation(project):
    task = project.claim(task_id=HYPHENS)
    project.submit_output(task, HYPHENS_TEST | {"app/web.py": "NAME = 'web'\n"})
    project.commit(SPEC_LINE)
    assert project.get_counts() == {"IN_PROGRESS": 1, "PENDING": 1}
    assert project.call_as_agent("validate")["status"] == "FAIL"
    assert project.get_counts() == {"FAIL": 1, "PENDING": 1}
    project.commit(files={**PASSING_FILES, "app/web.py": ""})
    assert project.get_counts() == {"PASS": 1, "PENDING": 1}


@pytest.mark.parametrize(
    "policy",
    [
        {"required_approvals": {HYPHENS: ["legal"]}},
        {"review_policy": {"required_validators": ["security"], "fallback_behavior": "block"}},
    ],
)
def test_a_commit_bypasses_no_gate_or_review(project, policy):
    project.set_setting("policy.json", policy)
    project.commit(SPEC_LINE, files=PASSING_FILES)
    assert project.get_counts() == {"PENDING": 2}
    if "required_approvals" in policy:
        project.approve("legal")
        assert project.get_task_statuses()[HYPHENS] == "PASS"


@pytest.mark.parametrize(
    ("fields", "expected_status"),
    [
        ({"state": "PASS"}, "PASS"),
        ({"state": "CHANGES_REQUESTED"}, "PENDING"),
        ({"state": "PASS", "closed_at": "2020-01-01T00:00:00.000Z"}, "PENDING"),
    ],
)
def test_only_a_passing_build_accepted_during_the_run_counts(project, fields, expected_status):
    project.save_build(**{"phase": "accepted", "closed_at": clock.get_timestamp()} | fields)
    task_sync.sync_run(project.current_run, ())
    assert project.get_task_statuses()[HYPHENS] == expected_status


def test_a_task_builds_without_the_builds_of_prerequisites_that_have_passed(project):
    project.commit(files=PROJECT_FILES)
    project.plan("slug")
    run = project.current_run
    task = tasks.find_task(tasks.read_tasks(run), SHORT)
    assert not task_builds.make_task_request(Project.open(project.root), run, task).dependencies


def test_planning_again_drops_a_returned_task_whose_requirement_is_retired(project):
    for phase in ("building", "stopped"):
        project.save_build(phase=phase)
        task_sync.sync_run(project.current_run, ())
    project.commit(files={SPEC: project.read(SPEC).replace("**Hyphens", "**RETIRED Hyphens")})
    run = project.current_run
    with pytest.raises(StateError, match="sdlc_plan"):
        task_builds.make_task_request(Project.open(project.root), run, tasks.read_tasks(run)[0])
    project.call_as_user("plan")
    assert project.get_task_statuses() == {PLAIN: "PENDING"}


def test_the_answer_of_a_document_stage_becomes_its_artifact(project):
    project.plan("Slugs use hyphens", mode="interactive")
    project.approve("plan.md")
    run = project.current_run
    request = task_builds.make_task_request(None, run, tasks.read_tasks(run)[0])
    assert request.kind == "question" and '"run_mode"' in request.task.description
    for index, mode in enumerate(["unknown", "feature"]):
        project.save_build(
            id=f"b-{index}",
            kind="question",
            requirement=None,
            planned_task=request.planned_task,
            phase="answered",
            closed_at=clock.get_timestamp(),
            final_message=f"```json\n{json.dumps({'00-environment': {'run_mode': mode}})}\n```",
        )
        task_sync.sync_run(run)
        assert project.get_task_statuses()["00-environment"] == ["FAIL", "PASS"][index]
    artifact = project.read_state(
        "artifacts", "stages", "00-environment", "environment_report.json"
    )
    assert artifact == {"run_mode": "feature"}
    assert project.call_as_user("rollback", stage_id="00-environment")["status"] == "SUCCESS"
    assert project.get_counts() == {"PENDING": 15}


# spec: SR-LIFE-R017
def test_only_a_user_closes_a_run_and_nothing_advances_it_afterwards(project, monkeypatch):
    project.claim()
    project.call_as_agent("approve", artifact=f"guardrail-override:{PLAIN}", status="APPROVED")
    with monkeypatch.context() as patch:
        patch.setenv("RSTACK_AGENT_CONTEXT", "builder")
        assert project.run("sdlc", "close").returncode == 1
    assert project.call_as_agent("status")["state"] == "IN_PROGRESS"

    assert "2 unfinished tasks" in project.run("sdlc", "close", "Out of scope").stdout
    project.commit(SPEC_LINE, files=PASSING_FILES)
    status = project.call_as_agent("status")
    assert (status["state"], status["pending_requests"]) == ("CLOSED", [])
    assert status["counts"] == {"READY": 1, "PENDING": 1}
    assert "Tester closed the run: Out of scope" in project.text
    for tool in ("build_next", "validate", "plan", "clarify"):
        with pytest.raises(StateError, match="closed the run"):
            project.call_as_agent(tool)
    assert project.run("sdlc", "close").returncode == 1
    action = actions.request_action(project.current_run, None, {"run": "ls"}, "ls")
    assert action in project.run("approve").stdout
    assert project.approve(action)["status"] == "APPROVED"
    closed_id = project.current_run.id
    assert project.call_as_agent("plan", goal="slug")["manifest"]["run_id"] != closed_id


# spec: SR-LIFE-R018
def test_the_status_shows_a_rejection_until_it_is_approved(project):
    project.run("approve", "--reject", "plan.md", "-m", "Too broad")
    assert "Rejected: Tester rejected plan.md: Too broad" in project.run("sdlc", "status").stdout
    project.approve("plan.md")
    assert project.call_as_agent("status")["rejections"] == []
