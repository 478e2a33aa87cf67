"""The review of a build in real VS Code."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.builds import (
    HYPHENS,
    PASS_REPLY,
    PASSING_CORE,
    PASSING_FILES,
    PROJECT_FILES,
    make_builder_steps,
    wait_until,
)
from tests.support.model import Model, fail, hang
from tests.support.projects import SPECRAIL, TempProject

pytestmark = [pytest.mark.end_to_end, pytest.mark.xdist_group("vscode")]

CORE = "app/core.py"
COMMENT = "Name it, *not* [this](command:specrail.accept) <b>way</b>"
REVISED_CORE = PASSING_CORE.replace('"core"', '"slugs"')


@pytest.fixture(scope="module")
def builder_steps():
    """The steps of the builder's next session."""
    return []


@pytest.fixture(scope="module")
def model(builder_steps):
    def make_steps(prompt):
        if prompt.startswith("# Review"):
            return [PASS_REPLY]
        return builder_steps[:]

    with Model(sessions=make_steps) as model:
        yield model


# spec: SR-CODE-R020, SR-BUILD-R131, SR-BUILD-R134, SR-BUILD-R135
def test_log_in_reload_comment_and_edit_by_hand(code_server, temp_root, model, builder_steps):
    project = TempProject(temp_root / "slugs")
    project.commit(files=PROJECT_FILES)
    project.run_git("config", "user.name", "Tester")
    project.run_git("config", "user.email", "tester@example.com")
    code_server.configure({"specrail.server.path": SPECRAIL}, "Machine")
    settings = {"security.workspace.trust.enabled": False}

    with code_server.open_window(project, CORE, settings) as window:
        builder_steps[:] = [fail(401)]
        window.status_item.click()
        window.run_command("Specrail: Build Requirement with Tau…")
        window.select_quick_pick("Build which requirement?", HYPHENS)
        window.click_button(window.locate_notification("no valid login"), "Set up the worker")
        window.click_button(window.dialog, "Log in to Tau")
        builder_steps[:], request_count = [hang()], len(model.requests)
        window.click_button(window.locate_notification("can be resumed"), "Resume")
        wait_until(lambda: len(model.requests) > request_count)

        window.reload()
        builder_steps[:] = make_builder_steps(PASSING_FILES)
        window.click_button(window.locate_notification("It was interrupted"), "Resume")
        window.click_button(window.locate_notification("is ready for review"), "Review")
        window.add_comment("replace", "A draft")
        window.click_row_button(window.locate_comment("A draft"), "Edit Comment")
        expect(window.editor.locator(".review-comment .monaco-editor.focused")).to_be_visible()
        window.keyboard.press("Control+a")
        window.keyboard.insert_text(COMMENT)
        window.click_button(window.editor, "Save")
        expect(window.locate_comment(COMMENT)).to_be_visible()
        window.add_comment("def slug", "Obsolete")
        window.click_row_button(window.locate_comment("Obsolete"), "Delete Comment")
        expect(window.locate_comment("Obsolete")).to_be_hidden()

        window.reload()
        expect(window.locate_comment(COMMENT)).to_be_visible()
        builder_steps[:] = make_builder_steps({CORE: REVISED_CORE})
        window.send_comments()
        window.click_button(window.locate_notification("is ready for review"), "Review")
        expect(window.locate_line('"slugs"')).to_be_visible()
        expect(window.locate_comment(COMMENT)).to_be_hidden()

        window.click_button(window.editor, "Open Worktree")
        window.click_button(window.dialog, "Edit a changed file")
        window.select_quick_pick("Which file?", CORE)
        expect(window.locate_notification("Edit the worktree")).to_be_visible()
        expect(window.cursor).to_contain_text("Ln 1, Col 1")
        window.keyboard.insert_text("# Mine.\n")
        window.page.get_by_role("tab", name="Review slug").click()
        window.click_button(window.editor, "Accept")
        window.click_button(window.dialog, "Validate my edits")
        window.click_button(window.locate_notification("is ready for review"), "Review")
        expect(window.page.get_by_role("tab", name="Review slug", selected=True)).to_be_visible()
        window.click_button(window.editor, "Accept")
        expect(window.locate_notification(re.compile("Committed "))).to_be_visible()
    assert project.read(CORE) == f"# Mine.\n{REVISED_CORE}"
    prompt = model.requests[-1].prompts[0]
    assert COMMENT in prompt and "Obsolete" not in prompt
