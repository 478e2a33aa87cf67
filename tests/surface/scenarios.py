"""A sample project, and user workflows that drive it only through the `specrail` executable."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.home import isolate_home
from tests.support.model import Model, call_in_parallel, reply_with, write
from tests.support.projects import SPECRAIL, TempProject
from tests.support.tau import install_fake_tau

PASSING_REQUIREMENT, FAILING_REQUIREMENT = "SLUG-R001", "SLUG-R002"
SPEC_PATH = "specs/slug/requirements.md"
PROJECT_FILES = {
    "specrail.toml": """
        [tests]
        command = "python3 -m unittest discover -v -s tests -t ."

        [[boundaries.rules]]
        name = "The core stays apart"
        type = "forbidden"
        source_modules = ["app.core"]
        forbidden_modules = ["app.web"]
    """,
    ".gitignore": "__pycache__\n",
    SPEC_PATH: """
        # SLUG requirements

        | ID | Requirement | Verification |
        |---|---|---|
        | `SLUG-R001` | **Hyphens.** Spaces become hyphens. | Unit test. |
        | `SLUG-R002` | **Short.** Slugs are cut. | Unit test. |
        | `SLUG-R003` | **Lower case.** Slugs have no capitals. | Unit test. |
    """,
    "app/__init__.py": "",
    "app/web.py": "",
    "app/core.py": "def slug(text):\n    return text.lower()\n",
    "tests/__init__.py": "",
    "tests/test_core.py": """
        import unittest

        from app import core


        class Core(unittest.TestCase):
            def test_lower(self):
                assert core.slug("A") == "a"
    """,
}
PASSING_CHANGE = {
    "app/core.py": 'def slug(text):\n    return text.lower().replace(" ", "-")\n',
    "tests/test_hyphens.py": (
        "import unittest\n\nfrom app import core\n\n\nclass Hyphens(unittest.TestCase):\n"
        f"    # spec: {PASSING_REQUIREMENT}\n"
        '    def test_hyphens(self):\n        assert core.slug("a b") == "a-b"\n'
    ),
}
FAILING_CHANGE = {"app/core.py": "def slug(text):\n    return text.upper()\n"}
SETTINGS_PATH = ".config/specrail/settings.toml"
# Every key of settings.toml. An unknown key is an error, so renaming one fails the builds.
SETTINGS = """
parallel = 2

[builder]
harness = "tau"
program = "{program}"
provider = "groq"
model = "mock"
variables = ["LANG"]

[validator]
harness = "tau"

[limits]
seconds = 900
tool_calls = 100
cost_usd = 2
repeats = 4
"""
SERVER_MESSAGES = ("ask", "show", "notice", "requirementsChanged", "runsChanged", "buildsChanged")
FULL_CLIENT_CAPABILITIES = {
    "experimental": {f"specrail/{name}": True for name in SERVER_MESSAGES},
    "textDocument": {
        "codeAction": {"codeActionLiteralSupport": {"codeActionKind": {"valueSet": []}}},
        "publishDiagnostics": {"dataSupport": True},
        "rename": {"prepareSupport": True},
    },
}


class CliProject(TempProject):
    """Runs `executable` in the project, and records JSON output in `outputs`."""

    def __init__(self, root, executable=SPECRAIL):
        super().__init__(root)
        self.executable = executable
        self.outputs = {}

    def run_cli(self, *arguments, stdin="", environment=None):
        return subprocess.run(
            [self.executable, *arguments],
            cwd=self.root,
            env=os.environ | (environment or {}),
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=300,
        )

    def record_json(self, label, *arguments, **options):
        """Record the exit status and the JSON on stdout under `label`, and return that JSON."""
        process = self.run_cli(*arguments, **options)
        assert "\nTraceback" not in f"\n{process.stderr}", process.stderr
        stdout = json.loads(process.stdout or "null")
        self.outputs[label] = {"exit_status": process.returncode, "stdout": stdout}
        return stdout

    def record_exit_status(self, label, *arguments):
        process = self.run_cli(*arguments)
        assert "\nTraceback" not in f"\n{process.stderr}", process.stderr
        self.outputs[label] = {"exit_status": process.returncode}

    def call_tool(self, tool, case="", **parameters):
        """Call `sdlc_<tool>` through the bridge, and return the result's details."""
        label = f"bridge sdlc_{tool} {case}".strip()
        result = self.record_json(label, "bridge", f"sdlc_{tool}", json.dumps(parameters))
        return result and result["details"]


@contextmanager
def isolate_environment(directory):
    """Point HOME into `directory`, and unset the variables that configure Specrail."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        (directory / "home").mkdir()
        isolate_home(directory / "home", monkeypatch)
        for name in list(os.environ):
            is_setting = name.startswith("SPECRAIL_") and name != "SPECRAIL_REQUIRE_PROGRAMS"
            if is_setting or name in ("VIRTUAL_ENV", "PI_CODING_AGENT_DIR"):
                monkeypatch.delenv(name)
        # A sandboxed command sees only the interpreters that are on PATH.
        monkeypatch.setenv("PATH", str(Path(sys.base_prefix, "bin")), prepend=os.pathsep)
        yield monkeypatch


def create_project(directory, executable=SPECRAIL):
    project = CliProject(directory / "project", executable)
    project.commit(files=PROJECT_FILES)
    return project


def make_write_step(files):
    """Return the model step that writes `files` and the builder's handoff."""
    handoff = json.dumps({"status": "PASS", "summary": "Did what the task asks."})
    files = files | {"builder.json": handoff}
    return call_in_parallel(*(write(path, text) for path, text in files.items()))


@contextmanager
def serve_scripted_worker(directory, monkeypatch):
    """Put the fake Tau on PATH, and yield the mutable list of the builder's model steps."""
    builder_steps = []

    def select_steps(prompt):
        # Only a builder is asked for builder.json. The heading of a prompt may be reworded.
        is_builder = "builder.json" in prompt and "VERDICT" not in prompt
        return builder_steps if is_builder else [reply_with("It is correct.\nVERDICT: PASS")]

    with Model(sessions=select_steps) as model:
        for name, value in install_fake_tau(directory / "tau", model).items():
            monkeypatch.setenv(name, value)
        yield builder_steps


def run_lifecycle(project):
    """Take a run through decisions, an approval and its first task, then add to the memory."""
    project.call_tool("start", goal="Slugs use hyphens")
    project.call_tool("clarify")
    project.call_tool("clarify", "with answers", answers=["Only spaces change."])
    project.call_tool("plan")
    project.call_tool("decisions", "raising", question="Keep accents?")
    project.call_tool("decide", decision_id="DEC-001", resolution="Keep them.")
    project.call_tool("decisions", "raising", question="Cut long slugs?")
    project.call_tool("build_next", "without approval")
    project.call_tool("approve", artifact="plan.md", status="APPROVED")
    project.record_json("sdlc approve", "sdlc", "approve", "plan.md", "--format", "json")
    task = project.call_tool("build_next")["task"]
    summary = {"work_done": "Described the environment.", "evidence": ["app/core.py"]}
    [artifact] = task["stage_artifacts"]
    handoff = {
        "task_id": task["id"],
        "claim_nonce": task["_claim"]["nonce"],
        "status": "PASS",
        "summary": "Did all that the task asks.",
        "files_modified": [],
        "tests_run": ["all passed"],
        "risks": [],
        "next_steps": [],
        "memory_summary": summary,
        "stage_summaries": [{"stage_id": artifact["stage_id"], **summary}],
    }
    project.write({artifact["artifact_path"]: '{"run_mode": "feature"}'})
    project.write({f"{task['output_dir']}/builder.json": json.dumps(handoff)})
    project.call_tool("validate")
    project.call_tool("memory", "appending", action="append", learning="Slugs are ASCII.")


def run_builds(project, builder_steps):
    """Leave a failed and a passed build in review."""
    project.write({".rstack/rstack.config.json": '{"guardrails": {"maxTaskAttempts": 1}}'})
    builder_steps[:] = [make_write_step(FAILING_CHANGE)]
    project.record_json("build, failing", "build", FAILING_REQUIREMENT, "--format", "json")
    builder_steps[:] = [make_write_step(PASSING_CHANGE)]
    project.record_json("build", "build", PASSING_REQUIREMENT, "--format", "json")
