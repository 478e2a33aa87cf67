"""The dashboard: the report page with a section for lifecycle runs."""

import html
import json
import re

import pytest

from specrail.sandbox.models import SandboxConfig
from specrail.sdlc.dashboard import render_dashboard
from specrail.store.errors import StateError
from specrail.workers.events import Ended, EventDispatcher, Ready, Started
from specrail.workers.models import (
    EnforcementStatus,
    Job,
    Usage,
    WorkerResult,
    WorkerStartupFailure,
)
from specrail_analyzers.project import Project
from tests.support.lifecycle import GOOD_SLUG, create_project


@pytest.fixture
def lifecycle(tmp_path, monkeypatch):
    lifecycle = create_project(tmp_path / "my project", monkeypatch)
    lifecycle.plan()
    return lifecycle


def get_dashboard_text(lifecycle, **arguments):
    """Return the text of the dashboard's main element."""
    page = lifecycle.read(lifecycle.call_as_agent("dashboard", **arguments)["path"])
    main = page.partition("<main")[2].partition("</main>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", main)).split())


def test_it_writes_one_file_and_shows_the_chosen_run_first(lifecycle):
    first = lifecycle.current_run.id
    lifecycle.plan(goal="Trim the ends")
    before = lifecycle.read_store_contents()
    details = json.loads(lifecycle.run("bridge", "sdlc_dashboard", "{}").stdout)["details"]
    path = f".rstack/runs/{lifecycle.current_run.id}/dashboard.html"
    assert details == {"run_id": lifecycle.current_run.id, "path": path}
    after = lifecycle.read_store_contents()
    assert after.pop(lifecycle.root / path)
    assert after == before
    assert lifecycle.run_git("status", "--porcelain") == ""
    assert re.search("Trim the ends.*Slugs use hyphens", get_dashboard_text(lifecycle))
    assert re.search(
        "Slugs use hyphens.*Trim the ends", get_dashboard_text(lifecycle, run_id=first)
    )
    with pytest.raises(StateError, match="no run 'absent'"):
        lifecycle.call_as_agent("dashboard", run_id="absent")


def test_the_editors_report_shows_the_current_run_first(lifecycle):
    first = lifecycle.current_run
    lifecycle.plan(goal="Trim the ends")
    lifecycle.write({".rstack/session.json": json.dumps({"run_id": first.id})})
    page = render_dashboard(Project.open(lifecycle.root), first.store)
    assert re.findall(r"<dt>Run</dt><dd><code>(.*?)<", page)[0] == first.id


def log_worker(lifecycle, role, posture, *, task_id="", usd=0):
    """Log one worker session. If `posture` is None, the worker fails to start."""
    job_fields = {
        "sandbox": SandboxConfig(lifecycle.root),
        "task_id": task_id,
        "attempt": 1 if task_id else None,
    }
    job = Job(id=role, role=role, prompt="", capabilities=frozenset(), **job_fields)
    journal = EventDispatcher(job, lambda event: None, lifecycle.current_run)
    journal.emit(Started(process=None))
    if posture:
        journal.emit(Ready(runtime_version="0.9.3", posture=posture))
        usage = Usage(cost_usd=usd)
        outcome = WorkerResult(job_id=role, completed=True, ending="completed", usage=usage)
    else:
        outcome = WorkerStartupFailure(cause="guard-absent", message="No guard.")
    journal.emit(Ended(outcome=outcome))
    journal.close()


# spec: SR-REPORT-R008
def test_each_worker_shows_its_observed_posture(lifecycle):
    task = lifecycle.claim()["id"]
    assert "attempt 1 EXECUTING the caller not observed" in get_dashboard_text(lifecycle)
    verified = EnforcementStatus(governance="verified", confinement="bubblewrap")
    tolerated = EnforcementStatus(governance="tolerated", confinement="none", detail="No guard.")
    log_worker(lifecycle, "builder", verified, task_id=task, usd=0.25)
    log_worker(lifecycle, "builder", None, task_id=task)
    log_worker(lifecycle, "validator", tolerated, task_id=task, usd=0.5)
    log_worker(lifecycle, "builder", verified)
    page_text = get_dashboard_text(lifecycle).replace(" ,", ",")
    assert (
        "attempt 1 EXECUTING builder · tau 0.9.3 verified, confined by bubblewrap "
        "builder · tau not observed validator · tau 0.9.3 tolerated, not confined No guard."
    ) in page_text
    assert "No task delegated COMPLETED builder · tau 0.9.3 verified" in page_text
    assert "$0.75 cost Reported for 1 of 2 attempts" in page_text


# spec: SR-REPORT-R008
def test_cost_counts_what_was_reported_by_specrail_and_by_rstack(lifecycle):
    assert "– cost Reported for 0 of 0 attempts" in get_dashboard_text(lifecycle)
    lifecycle.run_attempt({"slug.py": GOOD_SLUG}, status="FAIL", cost={"actual_usd": 1.25})
    for usd in (0.5, None):
        lifecycle.current_run.log_event("task_started", task_id="old")
        lifecycle.current_run.log_event("task_validated", task_id="old", status="FAIL")
        lifecycle.current_run.log_event("cost_recorded", task_id="old", usd=usd)
    page_text = get_dashboard_text(lifecycle)
    assert "$1.75 cost Reported for 2 of 3 attempts" in page_text
    assert "attempt 1 CHANGES REQUESTED" in page_text
    assert "old attempt 2 FAIL unknown worker not observed" in page_text


# spec: SR-REPORT-R008
def test_an_approval_shows_as_approved_only_while_valid(lifecycle, monkeypatch):
    lifecycle.approve("plan.md")
    assert "plan.md APPROVED Tester" in get_dashboard_text(lifecycle)
    with monkeypatch.context() as signed:
        signed.setenv("RSTACK_APPROVAL_SIGNING_KEY", "key")
        assert "plan.md INVALID Tester" in get_dashboard_text(lifecycle)
    lifecycle.current_run.get_path("plan.md").write_text("Another plan")
    assert "plan.md STALE Tester" in get_dashboard_text(lifecycle)
    lifecycle.approve("plan.md")
    assert re.search(
        "plan.md APPROVED .* plan.md stale, since replaced", get_dashboard_text(lifecycle)
    )


def test_pending_approvals_and_decisions_are_counted(lifecycle):
    lifecycle.call_as_agent("decisions", question="Keep accents?", recommendation="Drop them")
    lifecycle.call_as_agent("approve", artifact="plan.md", status="APPROVED")
    page_text = get_dashboard_text(lifecycle)
    assert "2 pending 1 approval and 1 decision" in page_text
    assert "plan.md WAITING" in page_text
    lifecycle.call_as_user("decide", decision_id="DEC-001", resolution="Keep")
    assert "Keep accents? DEC-001 RESOLVED Keep by Tester" in get_dashboard_text(lifecycle)


# spec: SR-REPORT-R005
def test_the_page_contains_no_nonce_secret_or_local_path(lifecycle):
    nonce = lifecycle.claim()["_claim"]["nonce"]
    lifecycle.call_as_agent("decisions", question=f"Put password=hunter2 in {lifecycle.root}/.env?")
    page = lifecycle.read(lifecycle.call_as_agent("dashboard")["path"])
    assert "Put password=[redacted] in ./.env?" in page
    assert not [text for text in (nonce, "hunter2", str(lifecycle.root)) if text in page]


# spec: SR-REPORT-R007
@pytest.mark.parametrize("name", ["manifest", "tasks", "ledger", "approvals", "decisions"])
def test_a_corrupt_file_is_named_and_hides_no_other_run(lifecycle, name):
    corrupt_file = lifecycle.current_run.get_path(f"{name}.json")
    lifecycle.plan(goal="Trim the ends")
    corrupt_file.write_text("{")
    page_text = get_dashboard_text(lifecycle)
    assert f"{name}.json cannot be used: it is not valid JSON" in page_text
    assert "PLANNED Trim the ends" in page_text
    assert corrupt_file.read_text() == "{"


# spec: SR-REPORT-R007
def test_a_config_error_is_named(lifecycle):
    lifecycle.write({"specrail.toml": "[trace]\nevidense = []\n"})
    assert "wrong until the config is fixed. specrail.toml:2:" in get_dashboard_text(lifecycle)
