"""A stateful property test of a run whose tasks are done by agents, builds and commits."""

import shutil

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from specrail.builds.model import Build
from specrail.builds.store import BuildStore
from specrail.lifecycle import claims, planning
from specrail.lifecycle.context import CallerContext
from specrail.lifecycle.progress import RunProgress
from specrail.lifecycle.results import RefusedError
from specrail.lifecycle.run_creation import start_run
from specrail.sdlc import closing, task_sync
from specrail.store import approvals, clock, tasks
from specrail.store.approvals import ApprovalStatus
from specrail.store.attempts import Actor
from specrail.store.ledger import open_ledger, read_attempts
from specrail.store.runs import Store
from specrail.store.tasks import Task

KEYS = ("A-1", "A-2")
GATED_KEY = "A-2"
HOLDING_STATES = ("building", "passed")
# The phase and the verdict of a build in each state.
BUILD_FIELDS = {
    "building": ("building", "EXECUTING"),
    "passed": ("review", "PASS"),
    "failed": ("review", "CHANGES_REQUESTED"),
    "interrupted": ("stopped", "BLOCKED_INFRA"),
    "discarded": ("discarded", "PASS"),
    "accepted": ("accepted", "PASS"),
    "accepted anyway": ("accepted", "CHANGES_REQUESTED"),
}


class RunMachine(RuleBasedStateMachine):
    """Compares a run with a model of who holds each task. Builds change between syncs."""

    def __init__(self, project):
        super().__init__()
        store = Store.find(project.root)
        shutil.rmtree(store.directory, ignore_errors=True)
        project.set_setting("policy.json", {"required_approvals": {GATED_KEY: ["legal"]}})
        self.user, self.agent = CallerContext(store, True), CallerContext(store, False)
        self.run = start_run(self.user, "Two requirements", "express")
        plan = [Task(id=key, title=key, requirement=key, depends_on=[]) for key in KEYS]
        planning.merge_plan(self.run, plan, [])
        self.holders = dict.fromkeys(KEYS)
        self.builds, self.verified_keys, self.passed_keys = {}, set(), set()
        self.is_gate_open = self.is_closed = False

    def is_startable(self, key):
        is_gated = key == GATED_KEY and not self.is_gate_open
        return not (self.is_closed or is_gated or key in self.passed_keys)

    @rule(key=st.sampled_from(KEYS), state=st.sampled_from(list(BUILD_FIELDS)))
    def change_build(self, key, state):
        if self.builds.get(key, "").startswith("accepted"):
            return
        self.builds[key], (phase, verdict) = state, BUILD_FIELDS[state]
        now = clock.get_timestamp()
        identity = dict.fromkeys(("id", "run_id", "task_id", "title"), key.lower())
        build = Build(**identity, kind="requirement", requirement=key, created_at=now)
        build.phase, build.state = phase, verdict
        build.closed_at = now if phase in ("accepted", "discarded") else None
        BuildStore(self.run.store).save(build)

    @rule(key=st.sampled_from(KEYS))
    def verify_requirement(self, key):
        self.verified_keys.add(key)

    @rule()
    def open_gate(self):
        approvals.add_approval(self.run, "legal", ApprovalStatus.APPROVED, "Tester")
        self.is_gate_open = True

    @rule()
    def sync_run(self):
        task_sync.sync_run(self.run, self.verified_keys)
        assert not task_sync.sync_run(self.run, self.verified_keys)
        for key in filter(self.is_startable, KEYS):
            state, is_claimed = self.builds.get(key), self.holders[key] == "agent"
            if state == "accepted" or (key in self.verified_keys and not is_claimed):
                self.passed_keys.add(key)
                self.holders[key] = None
            elif not is_claimed:
                self.holders[key] = "build" if state in HOLDING_STATES else None

    @rule(key=st.sampled_from(KEYS))
    def claim_as_agent(self, key):
        if self.is_closed:
            return
        is_allowed = self.is_startable(key) and not self.holders[key]
        try:
            with open_ledger(self.run) as ledger:
                claims.claim_task(ledger, key, Actor(id="agent"), base="0" * 40)
        except RefusedError:
            assert not is_allowed
        else:
            assert is_allowed
            self.holders[key] = "agent"

    @rule(is_user=st.sampled_from([False, False, True]))
    def close_run(self, is_user):
        self.sync_run()
        reply = closing.close_run(self.user if is_user else self.agent, self.run.id)
        is_allowed = is_user and not self.is_closed and self.passed_keys != set(KEYS)
        assert reply.details.is_failure() != is_allowed
        if is_allowed:
            self.is_closed, self.holders = True, dict.fromkeys(KEYS)

    @invariant()
    def check_files_match_model(self):
        open_ids = [attempt.task_id for attempt in read_attempts(self.run) if attempt.is_open]
        assert sorted(open_ids) == [key for key in KEYS if self.holders[key]]
        for task in tasks.read_tasks(self.run):
            assert (task.status == "PASS") == (task.id in self.passed_keys)
            assert (task.status == "IN_PROGRESS") == bool(self.holders[task.id])
            assert bool(task.claiming_build_id) == (self.holders[task.id] == "build")
            assert task.status not in ("FAIL", "BLOCKED")
        state, _ = RunProgress(self.run).get_state_and_next_step()
        assert (state == "CLOSED") == self.is_closed
        assert (state == "DONE") == (self.passed_keys == set(KEYS))


# spec: SR-LIFE-R015
def test_a_run_follows_its_model(lifecycle, monkeypatch):
    # These would dominate the duration, and other tests cover them.
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    monkeypatch.setattr(claims, "take_project_snapshot", lambda run: "0" * 40)
    monkeypatch.setattr(claims, "archive_change", lambda run, attempt, result: None)
    monkeypatch.setattr(task_sync, "_load_verified_keys", lambda run: set())
    monkeypatch.setenv("RSTACK_USER", "Tester")
    monkeypatch.setenv("RSTACK_USER_EMAIL", "tester@example.com")
    run_state_machine_as_test(
        lambda: RunMachine(lifecycle), settings=settings(max_examples=30, stateful_step_count=20)
    )
