"""Real VS Code, for each module that defines a module-scoped `model` fixture."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.support.programs import require
from tests.support.projects import TempProject
from tests.support.tau import MODEL, PROVIDER, install_fake_tau
from tests.support.vscode import start_code_server


@pytest.fixture(scope="module")
def temp_root(tmp_path_factory):
    return tmp_path_factory.mktemp("vscode")


@pytest.fixture(scope="module")
def code_server(temp_root, model):
    """A code-server whose PATH has no Specrail, and starts with two directories that tests fill."""
    chromium = require("chromium", "chromium-browser", "google-chrome")
    env = install_fake_tau(temp_root / "tau", model)
    path_entries = [
        entry for entry in env["PATH"].split(os.pathsep) if not Path(entry, "specrail").exists()
    ]
    env["PATH"] = os.pathsep.join(
        [f"{temp_root}/untrusted/bin", f"{temp_root}/on-path", *path_entries]
    )
    env |= {"SPECRAIL_PROVIDER": PROVIDER, "SPECRAIL_MODEL": MODEL}
    home = TempProject(temp_root / "home").write(
        {".gitconfig": "[user]\nname = T\nemail = t@example.com\n"}
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        with start_code_server(home.root, browser, env) as code_server:
            yield code_server
