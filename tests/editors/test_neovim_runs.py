"""A lifecycle run in real Neovim."""

import json

import pytest

from tests.support.builds import create_build_project
from tests.support.neovim import run_scenario
from tests.support.programs import require
from tests.support.runs import (
    CORE,
    LINE_COMMENT,
    PLAIN_FILES,
    REVISED_CORE,
    TWO_REQUIREMENTS,
    make_session_steps,
)
from tests.support.tau import require_real_tau

pytestmark = pytest.mark.end_to_end


# spec: SR-LIFE-R020
@pytest.mark.parametrize("runtime", ["fake-tau", "tau"])
def test_a_run_goes_from_plan_to_done(tmp_path, monkeypatch, runtime):
    require("bwrap", "sandbox-exec")
    project = create_build_project(tmp_path / "my project", monkeypatch)
    project.commit(files=TWO_REQUIREMENTS)
    project.builder = make_session_steps
    with project.model:
        if runtime == "tau":
            project.use_real_tau(monkeypatch, require_real_tau())
        else:
            project.use_fake_tau(monkeypatch)
        user_files = json.dumps(PLAIN_FILES)
        run_scenario(project, "running", LINE_COMMENT=LINE_COMMENT, USER_FILES=user_files)
    assert project.run_git("show", f"HEAD:{CORE}") == REVISED_CORE.strip()
    assert "Status: DONE" in project.run("sdlc", "status").stdout
