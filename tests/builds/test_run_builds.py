"""The builds of a run's tasks, driven through LSP messages."""

import asyncio

import pytest

from tests.support.builds import HYPHENS, PLAIN
from tests.support.editor import start_editor, wait_until
from tests.support.lifecycle import LifecycleProject
from tests.support.model import reply_with
from tests.support.runs import PLAIN_FILES, PLAIN_TEST, TWO_REQUIREMENTS, make_session_steps

pytestmark = pytest.mark.end_to_end

METHODS = ["specrail/ask", "specrail/notice", "specrail/buildsChanged"]


class NoticeClient:
    """Records the notices and questions of `editor`, and confirms each question."""

    def __init__(self, editor):
        self.editor, self.notices, self.questions = editor, [], []
        editor.client.feature("specrail/notice")(lambda params: self.notices.append(params))
        editor.client.feature("specrail/buildsChanged")(lambda params: None)
        editor.client.feature("specrail/ask")(lambda params: self.answer_question(params))

    def answer_question(self, params):
        self.questions.append(params)
        return {"choice": 0} if params["choices"] else {"text": "Too broad"}

    async def click_button(self, text, title):
        """Wait for a notice that contains `text`, and run its action `title`."""
        notice = await wait_until(
            lambda: next((n for n in self.notices if text in n["text"]), None)
        )
        assert "specrail " not in notice["text"]
        self.notices.remove(notice)
        [action] = [action for action in notice["actions"] if action["title"] == title]
        return await self.editor.execute(action["command"], action["arguments"])


@pytest.fixture
def project(tau_project, monkeypatch):
    monkeypatch.setattr("tests.support.editor.TIMEOUT_SECONDS", 120)
    tau_project.commit(files=TWO_REQUIREMENTS)
    tau_project.builder = make_session_steps
    return tau_project


# spec: SR-LIFE-R019
async def test_build_the_rest_stops_at_gates_and_reviews_and_survives_a_restart(project):
    lifecycle = LifecycleProject(project.root)
    project.write_setting("policy.json", {"required_approvals": {PLAIN: ["legal"]}})
    async with start_editor(project, handles=METHODS) as editor:
        client = NoticeClient(editor)
        await editor.execute("specrail.sdlc.plan", "slug")
        lifecycle.call_as_agent("plan", constraints=["Add no dependency"])
        refused = await editor.execute("specrail.sdlc.build-rest")
        assert (refused["details"]["error"], project.get_phases()) == ("approvals_missing", {})
        await client.click_button("needs your approval of plan.md", "Approve…")
        assert f"`{PLAIN}` Plain" in client.questions[0]["detail"]
        await wait_until(lambda: project.get_phases() == {HYPHENS: "review"})
    assert "Add no dependency" in project.list_prompts()[0]

    async with start_editor(project, handles=METHODS) as editor:
        client = NoticeClient(editor)
        await editor.execute("specrail.accept", HYPHENS)
        await wait_until(lambda: client.notices)
        assert project.get_phases() == {HYPHENS: "accepted"}
        await client.click_button(f"{HYPHENS} is done. {PLAIN} needs your approval", "Approve…")
        await wait_until(lambda: lifecycle.get_task_statuses()[PLAIN] == "IN_PROGRESS")
        await wait_until(lambda: project.get_phases()[PLAIN] == "review")
        await editor.execute("specrail.discard", PLAIN)
        await client.click_button(f"{PLAIN} is open again", "I'll do it")
        project.write(PLAIN_TEST)
        assert (await client.click_button(f"Do {PLAIN}", "Validate"))["failed"]
        project.write(PLAIN_FILES)
        result = await client.click_button(f"{PLAIN} did not pass", "Validate")
        assert result["text"].endswith("The run is DONE."), result["text"]
    assert len(project.build_store.list_builds()) == 2


async def test_a_worker_writes_the_artifact_of_a_stage_and_then_waits(project):
    lifecycle = LifecycleProject(project.root)
    lifecycle.plan(mode="interactive")
    lifecycle.approve("plan.md")
    project.builder = [reply_with('{"00-environment": {"run_mode": "feature"}}')]
    async with start_editor(project, handles=METHODS) as editor:
        client = NoticeClient(editor)
        await asyncio.gather(*(editor.execute("specrail.sdlc.build-rest") for _ in range(2)))
        await client.click_button("00-environment is done. Build 01", "Read 00-environment")
        [document] = await wait_until(lambda: editor.client.shown_documents)
        assert document.uri.endswith("/environment_report.json")
    assert len(project.build_store.list_builds()) == 1


# spec: SR-LIFE-R018
async def test_a_rejected_plan_shows_its_reason_and_the_run_can_be_closed(project):
    async with start_editor(project, handles=METHODS) as editor:
        client = NoticeClient(editor)
        await editor.execute("specrail.sdlc.plan", "slug")
        [document] = await wait_until(lambda: editor.client.shown_documents)
        assert document.uri.endswith("/plan.md")
        await client.click_button("Planned 2 tasks", "Reject…")
        [run] = (await editor.send("specrail/runs"))[0]["runs"]
        assert run["waiting"][0]["why"].startswith("Tester rejected plan.md: Too broad")
        await client.click_button("Too broad", "Close the run")
        [run] = (await editor.send("specrail/runs"))[0]["runs"]
        assert (run["state"], run["waiting"], run["actions"]) == ("CLOSED", [], [])
        assert (await editor.execute("specrail.sdlc.build-task", HYPHENS))["failed"]


# spec: SR-LIFE-R017
async def test_a_server_in_an_agents_session_neither_builds_nor_closes(project, monkeypatch):
    lifecycle = LifecycleProject(project.root)
    lifecycle.plan("slug")
    monkeypatch.setenv("RSTACK_AGENT_CONTEXT", "builder")
    async with start_editor(project) as editor:
        for name, *arguments in (["close"], ["build-rest"], ["build-task", PLAIN], ["take", PLAIN]):
            result = await editor.execute(f"specrail.sdlc.{name}", *arguments)
            assert result["text"].startswith("Only a user")
    assert lifecycle.call_as_agent("status")["state"] == "PLANNED"
