"""Runs real VS Code: code-server with the packaged extension, driven through Chromium."""

import json
import os
import re
import signal
import subprocess
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from urllib.parse import quote, urlencode

import psutil
from playwright.sync_api import TimeoutError as PlaywrightTimeoutError
from playwright.sync_api import expect

from tests.support.builds import wait_until
from tests.support.programs import require

EXTENSION_DIRECTORY = Path(__file__).parents[2] / "editors/vscode"
TIMEOUT_SECONDS = 120
_ATTEMPT_TIMEOUT_MS = 3000
# Without a GPU, rendering a spinner uses more CPU than the build.
_NO_ANIMATION_CSS = "*, ::before { animation: none !important; }"
SETTINGS = {
    "chat.disableAIFeatures": True,
    "editor.cursorBlinking": "solid",
    "editor.minimap.enabled": False,
    "files.autoSave": "off",
    "git.enabled": False,
    "remote.autoForwardPorts": False,
    "security.workspace.trust.startupPrompt": "never",
    "typescript.disableAutomaticTypeAcquisition": True,
    "typescript.tsserver.useSyntaxServer": "never",
    "workbench.reduceMotion": "on",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
}


def _retry_on_timeout(attempt):
    def try_once():
        with suppress(PlaywrightTimeoutError):
            attempt()
            return True

    wait_until(try_once)


@cache
def package_extension():
    result = subprocess.run(
        [require("npm"), "run", "package"], cwd=EXTENSION_DIRECTORY, capture_output=True
    )
    assert result.returncode == 0, (result.stdout + result.stderr).decode()
    return EXTENSION_DIRECTORY / "dist/specrail.vsix"


@contextmanager
def start_code_server(home, browser, env):
    """Yield a `CodeServer`. It inherits only `env`, so it cannot find the developer's Specrail."""
    executable = Path(require("code-server"))
    # The launcher uses the first `node` on PATH, and runs no extension on another Node.js version.
    path = os.pathsep.join([str(executable.parent), env["PATH"]])
    environment = env | {"PATH": path, "HOME": str(home), "EXTENSIONS_GALLERY": "{}"}
    # Prevents VS Code from replacing PATH with that of a login shell.
    environment["VSCODE_CLI"] = "1"
    command = [
        executable,
        "--user-data-dir",
        home / "data",
        "--extensions-dir",
        home / "extensions",
    ]
    install_command = [*command, "--install-extension", package_extension()]
    subprocess.run(install_command, env=environment, check=True, capture_output=True)
    command += ["--auth", "none", "--bind-addr", "127.0.0.1:0", "--disable-proxy"]
    command += ["--disable-telemetry", "--disable-update-check"]
    log = home / "code-server.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            command, env=environment, stdout=output, stderr=output, start_new_session=True
        )
    try:
        address = wait_until(lambda: re.search(r"listening on http://([\d.:]+)", log.read_text()))
        yield CodeServer(home, browser, address[1], psutil.Process(process.pid))
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class CodeServer:
    def __init__(self, home, browser, address, process):
        self.home = home
        self._browser = browser
        self._address = address
        self._process = process

    def configure(self, settings, scope="User"):
        file = self.home / "data" / scope / "settings.json"
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps((SETTINGS if scope == "User" else {}) | settings))

    def list_server_processes(self):
        """Return the processes of the running Specrail language servers."""
        processes = []
        for child in self._process.children(recursive=True):
            with suppress(psutil.Error):
                if child.cmdline()[-1:] == ["serve"]:
                    processes.append(child)
        return processes

    @contextmanager
    def open_window(self, project, path, settings=None, **options):
        """Yield a window in a new browser context, with `project` and its file `path` open."""
        self.configure(settings or {})
        context = self._browser.new_context(
            **{"viewport": {"width": 1280, "height": 800}} | options
        )
        context.set_default_timeout(TIMEOUT_SECONDS * 1000)
        expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
        payload = [["openFile", f"vscode-remote://{self._address}{project.root / path}"]]
        query = urlencode({"folder": project.root, "payload": json.dumps(payload)}, quote_via=quote)
        page = context.new_page()
        page.goto(f"http://{self._address}/?{query}")
        page.add_style_tag(content=_NO_ANIMATION_CSS)
        try:
            yield Window(page)
        finally:
            # Navigating away ends the extension host, which would otherwise wait for a
            # reconnection.
            page.goto("about:blank")
            context.close()


class Window:
    def __init__(self, page):
        self.page = page
        self.keyboard = page.keyboard
        self.editor = page.locator(".editor-group-container.active")
        self.error_underlines = self.editor.locator(".squiggly-error")
        self.status_item = page.locator('[id="specrail.specrail.specrail"]')
        self.cursor = page.locator('[id="status.editor.selection"]')
        self.dialog = page.locator(".monaco-dialog-box")
        self.input = page.locator(".quick-input-box input")

    def run_command(self, title):
        """Run a command from the palette."""
        self._select_in_quick_open(f">{title}", re.compile(rf"^{re.escape(title)}(,|$)"))

    def _select_in_quick_open(self, text, name):
        """Type `text` and click the option `name`. Retry, because a focus change closes the
        input.
        """

        def choose():
            self.keyboard.press("F1")
            self.input.fill(text, timeout=_ATTEMPT_TIMEOUT_MS)
            self.locate_option(name).first.click(timeout=_ATTEMPT_TIMEOUT_MS)

        _retry_on_timeout(choose)

    def locate_option(self, name):
        return self.page.locator(".quick-input-list").get_by_role("option", name=name)

    def select_quick_pick(self, prompt, text, name=None):
        self.page.get_by_placeholder(prompt).fill(text)
        self.locate_option(name or text).first.click()

    def submit_input(self, prompt, text):
        """Submit `text` in the input box that shows `prompt`."""
        expect(self.page.locator(".quick-input-message")).to_contain_text(prompt)
        self.input.fill(text)
        self.input.press("Enter")

    def open_file(self, path, line=1, column=1):
        self._select_in_quick_open(f"{path}:{line}:{column}", Path(path).name)
        expect(self.editor.locator(".tab.active")).to_contain_text(Path(path).name)
        expect(self.cursor).to_contain_text(f"Ln {line},")

    def locate_line(self, text):
        return self.editor.locator(".view-line", has_text=text)

    def expect_hover(self, text):
        """Reopen the hover until it contains `text`, since a starting server contributes
        nothing.
        """

        def show_hover():
            for key in ("Escape", "Control+k", "Control+i"):
                self.keyboard.press(key)
            self.editor.locator(".monaco-hover", has_text=text).wait_for(
                timeout=_ATTEMPT_TIMEOUT_MS
            )

        _retry_on_timeout(show_hover)

    def apply_quick_fix(self, title):
        self.keyboard.press("Control+.")
        self.page.locator(".action-widget .monaco-list-row", has_text=title).first.wait_for()
        self.keyboard.press("Enter")

    def accept_suggestion(self, text, label):
        """Type `text`, and accept the suggestion `label` that appears automatically."""
        self.keyboard.type(text)
        self.page.locator(".suggest-widget.visible").get_by_label(label).first.click()

    def add_comment(self, line_text, text):
        """Comment on the line of the open review that contains `line_text`."""

        def open_input():
            line = self.locate_line(line_text).last
            line.hover(position={"x": 2, "y": 8})
            editor = line.locator("xpath=ancestor::*[contains(@class, 'overflow-guard')][1]")
            editor.locator(".comment-range-glyph.line-hover").click(timeout=_ATTEMPT_TIMEOUT_MS)
            self.page.locator(".comment-form .monaco-editor.focused").wait_for(
                timeout=_ATTEMPT_TIMEOUT_MS
            )

        _retry_on_timeout(open_input)
        self.keyboard.insert_text(text)
        self.click_button(self.editor, re.compile("^Add Comment"))
        expect(self.locate_comment(text)).to_be_visible()

    def locate_comment(self, text):
        return self.editor.locator(".review-comment", has_text=text)

    def send_comments(self):
        """Choose Request Changes in the open review, with its comments and no note."""
        self.click_button(self.editor, "Request Changes")
        self.locate_option(re.compile(r"^Send \d+ comment")).click()

    def reload(self):
        # VS Code restores no editors if the address has a payload that opens a file.
        address = self.page.url.partition("&payload=")[0]
        self.page.evaluate("address => history.replaceState(null, '', address)", address)
        # Unlike the browser's reload, the command waits until the window's state is stored.
        with self.page.expect_event("load"):
            self.run_command("Developer: Reload Window")
        self.page.add_style_tag(content=_NO_ANIMATION_CSS)

    def locate_rows(self, view):
        return self.page.locator(".sidebar").get_by_role("tree", name=view).get_by_role("treeitem")

    def locate_row(self, view, text):
        return self.locate_rows(view).and_(self.page.get_by_label(text)).first

    def click_row_button(self, row, button):
        """Click an inline `button`, which `row` shows only on hover."""
        row.hover()
        row.get_by_role("button", name=button).click()

    def locate_notification(self, text):
        return self.page.locator(".notification-list-item", has_text=text).first

    def click_button(self, container, button):
        container.get_by_role("button", name=button).first.click()
