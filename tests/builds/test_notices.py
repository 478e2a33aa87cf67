"""The notices about a build in an editor, and their buttons."""

import pytest

from specrail.lsp.build_notices import make_stop_notice
from tests.support.builds import HYPHENS, PROJECT_FILES
from tests.support.editor import start_editor, wait_until
from tests.support.projects import TempProject

pytestmark = pytest.mark.end_to_end

METHODS = ["specrail/notice", "specrail/terminal"]


class NoticeRecorder:
    def __init__(self, editor):
        self.editor, self.notices, self.terminals = editor, [], []
        editor.client.feature(METHODS[0])(lambda params: self.notices.append(params))
        editor.client.feature(METHODS[1])(lambda params: self.terminals.append(params))

    async def click_main_button(self, expected_title, picks=()):
        """Wait for the next notice, and run its first action, which must be `expected_title`."""
        await wait_until(lambda: self.notices)
        action = self.notices.pop(0)["actions"][0]
        assert action["title"] == expected_title
        return await self.editor.execute(action["command"], action["arguments"], picks=picks)


# spec: SR-BUILD-R135
async def test_a_missing_worker_leads_to_its_installer(bare_project, home):
    TempProject(home).write({".config/specrail/settings.toml": "[builder]\nprogram = '/no/tau'\n"})
    async with start_editor(bare_project, handles=METHODS) as editor:
        recorder = NoticeRecorder(editor)
        await editor.execute("specrail.build", HYPHENS)
        await recorder.click_main_button("Set up the worker", picks=["Install Tau"])
        assert recorder.terminals[0]["argv"][-1] == "tau-coding-agent"
        assert recorder.notices.pop()["actions"][0]["command"] == "specrail.resume"
    assert f"Next: specrail resume {HYPHENS.lower()}" in bare_project.run("review", "--list").stdout


# spec: SR-BUILD-R136
async def test_each_step_of_a_review_offers_the_next_as_a_button(inline_project):
    project = inline_project
    rules = {"require_cross_harness_review": True, "fallback_behavior": "block"}
    project.write_setting("policy.json", {"review_policy": rules})
    build = project.build_store.read(project.build()["id"])
    text, actions = make_stop_notice(project.build_store, build)
    assert (actions[0].title, "specrail approve" in text) == ("Approve…", False)
    project.write({"app/core.py": PROJECT_FILES["app/core.py"].replace("lower", "casefold")})
    async with start_editor(project, handles=METHODS) as editor:
        recorder = NoticeRecorder(editor)
        await editor.execute("specrail.discard", HYPHENS)
        await recorder.click_main_button("Restore")
        assert recorder.notices.pop()["actions"][0]["title"] == "Resume"

        await editor.execute("specrail.accept", HYPHENS)
        assert recorder.notices.pop()["actions"][0]["title"] == "Approve…"
        project.write_setting("policy.json", {})
        picks = ["Commit it anyway", "Cancel"]
        refusal = await editor.execute("specrail.accept", HYPHENS, picks=picks)
        assert refusal["details"]["error"] == "conflict"
        titles = [action["title"] for action in recorder.notices.pop()["actions"]]
        assert titles == ["Request changes", "Open worktree"]
