"""The packaged extension in real VS Code. Windows load slowly, so each test covers a workflow."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.builds import DEMO, PASS_REPLY, make_builder_steps, wait_until
from tests.support.model import Model, call_shell, reply_with
from tests.support.projects import SPECRAIL, TempProject
from tests.support.task_sample import MARKUP_TITLE, commit_task_sample
from tests.support.verification import DISCOUNT as DISCOUNT_KEY
from tests.support.verification import commit_pytest_project

pytestmark = [pytest.mark.end_to_end, pytest.mark.xdist_group("vscode")]

CART = "src/shop/domain/cart.py"
CHECKOUT = "src/shop/services/checkout.py"
TRUST_DISABLED = {"security.workspace.trust.enabled": False}
QUESTION = "Who knows about prices?"
RISKY_COMMAND = "touch Dockerfile && rm Dockerfile # [a link](command:specrail.accept)"
DISCOUNT = """
    def total_with(self, percent_off: int) -> Cents:
        return self.total * (100 - percent_off) // 100
"""
DISCOUNT_TEST = """from shop.domain.cart import Cart


# spec: SHOP-CART-R005
def test_a_discount_is_rounded_down():
    cart = Cart()
    cart.add("tea", 355)
    assert cart.total_with(percent_off=10) == 319
"""


@pytest.fixture(scope="module")
def model():
    def make_steps(prompt):
        if prompt.startswith("# Review"):
            return [PASS_REPLY]
        if QUESTION in prompt:
            return [reply_with("Only the cart knows prices.")]
        cart = (DEMO / CART).read_text() + DISCOUNT
        return [
            call_shell(RISKY_COMMAND),
            *make_builder_steps({CART: cart, "tests/test_discount.py": DISCOUNT_TEST}),
        ]

    with Model(sessions=make_steps) as model:
        yield model


def create_demo_project(root):
    shutil.copytree(DEMO, root, ignore=shutil.ignore_patterns("__pycache__"))
    project = TempProject(root).write({".gitignore": ".venv\n__pycache__/\n"})
    project.run_git("init", "-q", "-b", "main")
    project.run_git("config", "user.name", "Tester")
    project.run_git("config", "user.email", "tester@example.com")
    project.commit()
    return project


def write_logging_wrapper(path, invocation_log, target=SPECRAIL):
    """Write a script at `path` that appends its name to `invocation_log` and executes `target`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\necho "$0" >> "{invocation_log}"\nexec "{target}" "$@"\n')
    path.chmod(0o755)
    return str(path)


# spec: SR-CODE-R001, SR-CODE-R002
def test_executable_discovery_and_workspace_trust(code_server, temp_root, model):
    project, invocation_log = create_demo_project(temp_root / "untrusted"), temp_root / "trace"
    invocation_log.touch()
    venv_executable = write_logging_wrapper(project.root / ".venv/bin/specrail", invocation_log)
    path_executable = write_logging_wrapper(project.root / "bin/specrail", invocation_log)
    write_logging_wrapper(project.root / "bin/git", invocation_log, shutil.which("git"))
    project.write({".vscode/settings.json": json.dumps({"specrail.server.path": path_executable})})
    request_count = len(model.requests)

    with code_server.open_window(project, CHECKOUT) as window:
        window.click_button(
            window.locate_notification("specrail program was not found"), "How to Install"
        )
        expect(window.editor).to_contain_text("uv tool install")
        expect(window.status_item).to_have_text("Specrail is off")

        installed_executable = write_logging_wrapper(temp_root / "on-path/specrail", invocation_log)
        window.run_command("Specrail: Restart Server")
        window.open_file(CHECKOUT, 25)
        expect(window.error_underlines).to_have_count(1)
        window.run_command("Specrail: Delegate Task…")
        expect(window.locate_notification("only checks an untrusted workspace")).to_be_visible()
        assert invocation_log.read_text().split() == [installed_executable]
        assert not (project.root / ".rstack").exists()
        assert len(model.requests) == request_count

        window.click_button(
            window.locate_notification("untrusted workspace"), "Manage Workspace Trust"
        )
        window.page.get_by_role("button", name=re.compile("^Trust")).first.click()
        wait_until(lambda: venv_executable in invocation_log.read_text())
        assert path_executable not in invocation_log.read_text()

        configured_executable = write_logging_wrapper(
            temp_root / "my tools/specrail", invocation_log
        )
        code_server.configure({"specrail.server.path": configured_executable}, "Machine")
        wait_until(lambda: configured_executable in invocation_log.read_text())
        unresponsive_executable = write_logging_wrapper(
            temp_root / "mute", invocation_log, temp_root / "sleeper"
        )
        (temp_root / "sleeper").write_text("#!/bin/sh\nexec sleep 600\n")
        (temp_root / "sleeper").chmod(0o755)
        code_server.configure({"specrail.server.path": unresponsive_executable}, "Machine")
        wait_until(lambda: unresponsive_executable in invocation_log.read_text())
        code_server.configure({"specrail.server.path": shutil.which("false")}, "Machine")
        expect(window.locate_notification("could not start")).to_be_visible()
    code_server.configure({}, "Machine")
    shutil.rmtree(project.root)
    Path(installed_executable).unlink()


# spec: SR-VERIFY-R025
def test_an_edit_outdates_a_requirement_until_its_tests_pass(code_server, temp_root):
    project = TempProject(temp_root / "cart").write({".gitignore": ".venv\n"})
    (commit_pytest_project(project).root / ".venv").symlink_to(sys.prefix)

    with code_server.open_window(project, "shop/cart.py", TRUST_DISABLED) as window:
        lenses = window.editor.locator(".codelens-decoration")
        window.status_item.click()
        window.click_row_button(window.locate_row("Requirements", "3 landed"), "Run Bound Tests")
        expect(window.locate_row("Requirements", "1 test · 1 passed")).to_be_visible()
        expect(lenses).to_contain_text([f"Serves CART-R001, {DISCOUNT_KEY}", "Serves CART-R003"])

        window.open_file("shop/cart.py", 11, 23)
        window.keyboard.type("+1")
        expect(window.locate_row("Requirements", "1 test · outdated")).to_be_visible()
        expect(lenses).to_contain_text(["outdated"])
        lenses.get_by_text("Run tests").click()
        window.click_button(window.dialog, "Save and run")
        expect(lenses).to_contain_text(["FAILED"])
        expect(window.locate_row("Requirements", f"{DISCOUNT_KEY} · LANDED")).to_be_visible()
        window.run_command("Testing: Focus on Test Explorer View")
        test_rows = window.page.locator(".test-explorer").get_by_role("treeitem")
        expect(test_rows.first).to_have_attribute("aria-label", re.compile(r"\(Failed\)"))

        window.open_file("shop/cart.py", 11, 25)
        for key in ("Backspace", "Backspace", "Control+s"):
            window.keyboard.press(key)
        expect(lenses).to_contain_text(["outdated"])
        window.click_row_button(test_rows.first, "Run Test")
        expect(test_rows.first).to_have_attribute("aria-label", re.compile(r"\(Passed\)"))
        window.status_item.click()
        expect(window.locate_row("Requirements", f"{DISCOUNT_KEY} · VERIFIED")).to_be_visible()


@pytest.fixture(scope="module")
def shop(temp_root):
    project = create_demo_project(temp_root / "shop")
    project.commit(files={"web/price.ts": "// SHOP-PAY-R001\nconst fee = 490;\nexport { fee };\n"})
    # This environment provides the server, and pytest for the build's validation.
    (project.root / ".venv").symlink_to(sys.prefix)
    return project


@pytest.fixture(scope="module")
def shared_window(code_server, shop):
    with code_server.open_window(shop, CHECKOUT, TRUST_DISABLED) as window:
        window.status_item.click()
        yield window


@pytest.fixture
def window(shared_window):
    yield shared_window
    shared_window.keyboard.press("Escape")
    shared_window.run_command("View: Revert and Close Editor")


# spec: SR-CODE-R004, SR-CODE-R005, SR-CODE-R006
def test_fix_build_resume_review_and_accept(window, code_server, shop):
    window.open_file(CHECKOUT, 25, 10)
    expect(window.error_underlines).to_have_count(1)
    window.apply_quick_fix("SHOP-PAY-R002")
    expect(window.locate_line("# SHOP-PAY-R002")).to_be_visible()
    expect(window.error_underlines).to_have_count(0)

    window.run_command("Specrail: Build Requirement with Tau…")
    window.select_quick_pick("Build which requirement?", "Discount codes · SPECIFIED")
    expect(window.locate_notification("Allow this")).to_be_visible()
    expect(window.status_item).to_contain_text("1 for you")
    window.keyboard.press("End")
    window.keyboard.type(" \n\n# SHOP-CART-R099 ")
    expect(window.error_underlines).to_have_count(1)
    expect(window.locate_row("Runs", RISKY_COMMAND)).to_be_visible()

    window.run_command("Notifications: Clear All Notifications")
    [server] = code_server.list_server_processes()
    server.kill()
    window.click_button(window.locate_notification("It was interrupted"), "Resume")
    expect(window.locate_line("R099")).to_be_visible()
    expect(window.error_underlines).to_have_count(1)

    window.click_button(window.locate_notification("Allow this"), "Answer…")
    expect(window.dialog.locator(".dialog-message-detail")).to_have_text(RISKY_COMMAND)
    window.click_button(window.dialog, "Approve")
    window.run_command("File: Revert File")
    expect(window.locate_line("R099")).to_be_hidden()
    window.open_file(CART)
    window.keyboard.type("# Mine. \n")
    window.click_button(window.locate_notification("SHOP-CART-R005 is ready for review"), "Review")
    expect(window.locate_line("def total_with")).to_be_visible()
    expect(window.locate_line("def test_a_discount")).to_be_visible()
    for text in ("checks passed", "test_discount.py", "Guard verified", "tool calls"):
        expect(window.locate_row("Runs", text)).to_be_visible()
    window.click_row_button(window.locate_row("Runs", "Discount codes"), "Show Build Log")
    expect(window.page.locator(".output-view")).to_contain_text("Passed")
    window.run_command("View: Toggle Panel Visibility")

    window.click_button(window.editor, "Accept")
    window.click_button(window.dialog, "Save and Accept")
    expect(window.locate_row("Requirements", "SHOP-CART-R005 · VERIFIED")).to_be_visible()
    expect(window.status_item).to_have_text("6/9")
    expect(window.page.get_by_role("tab", name="Review")).to_be_hidden()
    assert "Spec: SHOP-CART-R005" in shop.run_git("log", "-1", "--format=%B")
    assert shop.run_git("diff", "--shortstat") == "1 file changed, 1 insertion(+)"
    assert shop.read(CART) == f"# Mine. \n{(DEMO / CART).read_text()}{DISCOUNT}"


# spec: SR-CODE-R007
def test_completion_writes_a_boundary_rule(window):
    window.open_file("specrail.toml", 9)
    window.accept_suggestion("[rul", "[[boundaries.rules]]")
    window.accept_suggestion("", '"protected"')
    window.keyboard.type("Money")
    window.keyboard.press("End")
    expect(window.error_underlines).to_have_count(1)
    window.accept_suggestion("\nprot", "protected_modules")
    window.accept_suggestion("mone", "shop.domain.money")
    expect(window.locate_line('protected_modules = ["shop.domain.money"]')).to_be_visible()
    expect(window.error_underlines).to_have_count(0)


# spec: SR-CODE-R008
def test_extension_coexists_with_the_typescript_server(window):
    window.open_file("web/price.ts", 1, 8)
    window.expect_hover("Checkout refuses")
    window.open_file("web/price.ts", 2, 8)
    window.expect_hover("const fee: 490")
    window.keyboard.press("F2")
    window.page.locator(".rename-box input").fill("charge")
    window.keyboard.press("Enter")
    expect(window.locate_line("export { charge")).to_be_visible()


# spec: SR-TRACE-R080
def test_requirements_view_filter_and_report_panel(window, shop):
    rows = window.locate_rows("Requirements")
    window.run_command("Specrail: Filter Requirements…")
    window.submit_input("Words of an ID", "cart Verified price")
    expect(rows).to_have_text([re.compile(text) for text in ("CART", "Totals", "Line price")])
    window.locate_row("Requirements", "Line price").click()
    expect(window.cursor).to_contain_text("Ln 6, Col 4")

    commit_task_sample(shop)
    window.run_command("Specrail: Filter Requirements…")
    window.submit_input("Words of an ID", "task evidence")
    expect(rows).to_contain_text(
        ["2 of 5 landed (1 on task evidence) · 2/3 tasks", f"{MARKUP_TITLE}FR-001 · task evidence"]
    )
    rows.last.locator(".monaco-tl-twistie").click()
    window.locate_row("Requirements", "T001").click()
    expect(window.locate_line("T001 Limit")).to_be_visible()
    expect(window.cursor).to_contain_text("Ln 3, Col 1")
    window.run_command("Specrail: Clear Requirements Filter")
    expect(window.locate_row("Requirements", "SHOP-PAY-R002")).to_be_visible()

    window.run_command("Specrail: Open Report")
    report = window.page.frame_locator("iframe.webview").frame_locator("#active-frame")
    expect(report.locator("body")).to_contain_text("Discount codes")


# spec: SR-CODE-R003
def test_run_commands_work_from_the_palette_and_the_runs_view(window, shop):
    window.run_command("Specrail: Start Run…")
    window.select_quick_pick("A requirement, a spec", "Gift wrap", "Use what you typed")
    window.select_quick_pick("How should the run go?", "Interactive")
    expect(window.locate_row("Runs", "Gift wrap")).to_be_visible()
    window.run_command("Specrail: Raise Decision…")
    window.submit_input("What has to be decided?", "Paper or cloth?")
    window.click_row_button(window.locate_row("Runs", "Paper or cloth?"), "Resolve Decision")
    window.submit_input("The answer to DEC-001", "Paper")
    expect(window.locate_row("Runs", "Paper or cloth?")).to_be_hidden()
    [decisions] = shop.root.glob(".rstack/runs/*gift-wrap*/decisions.json")
    assert '"resolution": "Paper"' in decisions.read_text()
    window.locate_row("Runs", "Gift wrap").click()
    window.click_button(window.page.locator(".pane-header", has_text="Runs"), "More Actions")
    window.page.get_by_role("menuitem", name="Delegate Task").click(delay=200)
    window.select_quick_pick("Which agent?", "security-reviewer")
    window.submit_input("What should it do?", QUESTION)
    expect(window.page.get_by_text("Only the cart knows prices.").first).to_be_visible()
    window.run_command("Specrail: Show Orchestrator Instructions")
    expect(window.editor.locator(".tab.active")).to_contain_text("Orchestrator")
