"""A lifecycle run in real VS Code."""

import pytest
from playwright.sync_api import expect

from tests.support.builds import HYPHENS, PLAIN, PROJECT_FILES, wait_until
from tests.support.model import Model
from tests.support.projects import SPECRAIL, TempProject
from tests.support.runs import (
    CORE,
    LINE_COMMENT,
    PLAIN_FILES,
    REVISED_CORE,
    TWO_REQUIREMENTS,
    make_session_steps,
)

pytestmark = [pytest.mark.end_to_end, pytest.mark.xdist_group("vscode")]


@pytest.fixture(scope="module")
def model():
    with Model(sessions=make_session_steps) as model:
        yield model


def write_empty_file(window, project, path, text):
    window.open_file(path)
    # The tab becomes active before its editor has loaded the file and taken the focus.
    window.editor.locator(f'.monaco-editor[data-uri$="{path}"] .view-lines').click()
    window.keyboard.insert_text(text)
    expect(window.editor.locator(".tab.dirty")).to_have_count(1)
    window.keyboard.press("Control+s")
    wait_until(lambda: project.read(path))
    expect(window.editor.locator(".tab.dirty")).to_have_count(0)


# spec: SR-LIFE-R020
def test_a_run_goes_from_plan_to_done(code_server, temp_root):
    project = TempProject(temp_root / "slugs")
    project.commit(files=PROJECT_FILES | TWO_REQUIREMENTS | dict.fromkeys(PLAIN_FILES, ""))
    project.run_git("config", "user.name", "Tester")
    project.run_git("config", "user.email", "tester@example.com")
    code_server.configure({"specrail.server.path": SPECRAIL}, "Machine")
    settings = {"security.workspace.trust.enabled": False, "editor.autoIndent": "none"}

    with code_server.open_window(project, CORE, settings) as window:
        window.status_item.click()
        window.run_command("Specrail: Plan…")
        window.select_quick_pick("A requirement, a spec", "slug", "Use what you typed")
        expect(window.locate_line(f"`{PLAIN}` Plain")).to_be_visible()
        # A notification expires while a slow window is still loading, but the view's row stays.
        window.locate_rows("Runs").get_by_text("Approve…", exact=True).click()
        expect(window.dialog).to_contain_text(f"`{HYPHENS}` Hyphens")
        window.click_button(window.dialog, "Approve")
        window.click_button(window.locate_notification("or do it yourself"), "Build with Tau")

        window.click_button(window.locate_notification("is ready for review"), "Review")
        window.add_comment("replace", LINE_COMMENT)
        window.send_comments()
        window.click_button(window.locate_notification("is ready for review"), "Review")
        expect(window.locate_line("Return a slug.")).to_be_visible()
        window.click_button(window.editor, "Accept")

        window.click_button(window.locate_notification(f"{HYPHENS} is done"), "I'll do it")
        expect(window.locate_line("Accents are dropped.")).to_be_visible()
        for path, text in PLAIN_FILES.items():
            write_empty_file(window, project, path, text)
        window.locate_rows("Runs").get_by_text("Validate", exact=True).click()
        expect(window.locate_notification("The run is DONE")).to_be_visible()
        expect(window.locate_row("Runs", "slug · DONE")).to_be_visible()
    assert project.run_git("show", f"HEAD:{CORE}") == REVISED_CORE.strip()
    assert not list(project.root.glob(f".rstack/runs/*/tasks/{PLAIN}/builder.json"))
