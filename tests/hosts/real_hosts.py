"""Runs each real host in a temporary home directory, against the scripted model."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from specrail.harnesses.registry import REGISTRY
from specrail.hosts.setup.detection import find_host
from tests.support.model import KEY, Model, call
from tests.support.programs import get_cached_program_path, require
from tests.support.projects import TempProject

# Claude Code starts its first turn while MCP servers are still starting.
WAIT_FOR_MCP = call("WaitForMcpServers")
# This command needs approval, and is harmless if it runs.
COMMAND_NEEDING_APPROVAL = "echo FROM scratch > Dockerfile"


def read_approvals(project):
    records = project.read_state("approvals.json")
    return [
        (record["artifact"].partition(":")[0], record["status"], record["approver"])
        for record in records
    ]


def call_sdlc_tool(name, **arguments):
    return lambda request: call(request.find_tool(f"sdlc_{name}"), **arguments)


class Host:
    name = ""
    is_in_ci = False
    variables = ()

    def __init__(self, home):
        self.home, program = TempProject(home), REGISTRY[self.name].executable
        self.program = require(program) if self.is_in_ci else shutil.which(program)
        if not self.program:
            pytest.skip(f"{program} is not installed")
        self.env = {
            **{name: os.environ[name] for name in ("PATH", "TMPDIR") if name in os.environ},
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "DO_NOT_TRACK": "1",
            **dict(self.variables),
        }

    def install_adapter(self, project):
        process_result = project.run("setup", self.name, env=self.env)
        assert process_result.returncode == 0, process_result.stderr
        self.adapter = Path(process_result.stdout.splitlines()[0].removeprefix("Wrote "))
        return self

    def replace_specrail(self, *command):
        (self.adapter / "installed.json").write_text(json.dumps({"hook": command}))

    def run_session(self, project, *steps, prompt="Go", **variables):
        """Run one headless turn, and return the model."""
        with Model(sessions=lambda _: steps) as model:
            process_result = subprocess.run(
                self.build_headless_command(model, project, prompt),
                cwd=project.root,
                env=self.configure_model(model, project) | variables,
                input=self.get_stdin(prompt),
                capture_output=True,
                text=True,
                timeout=300,
            )
        assert process_result.returncode == 0 and model.requests, (
            process_result.stdout + process_result.stderr
        )
        # Drop requests without tools, which a host sends to generate the session's title.
        model.requests[:] = [request for request in model.requests if request.tools]
        return model

    def configure_model(self, model, project):
        """Write the host's model settings, and return its environment."""
        offline = str(Path(__file__).with_name("offline"))
        port = model.origin.rpartition(":")[2]
        return self.env | {"PYTHONPATH": offline, "MODEL_PORT": port}

    def get_stdin(self, prompt):
        return ""


class Tau(Host):
    name = "tau"
    variables = (("GROQ_API_KEY", KEY),)

    def configure_model(self, model, project):
        disabled_extensions = [{"path": name, "enabled": False} for name in ("sandbox", "web")]
        settings = {
            "telemetry": False,
            "project_trust": "always",
            "extensions": {"list": disabled_extensions},
        }
        self.home.write({".tau/settings.json": json.dumps(settings)})
        return super().configure_model(model, project)

    def build_command(self, model):
        return [self.program, "--provider", "groq", "--model", "mock", "--base-url", model.url]

    def build_headless_command(self, model, project, prompt):
        return [*self.build_command(model), "-p", prompt]


class Pi(Host):
    name, is_in_ci = "pi", True
    variables = (("PI_OFFLINE", "1"), ("PI_TELEMETRY", "0"), ("PI_SKIP_VERSION_CHECK", "1"))

    def __init__(self, home):
        super().__init__(home)
        self.env["PATH"] = get_cached_program_path("pi")

    def configure_model(self, model, project):
        provider = {"baseUrl": model.url, "api": "openai-completions", "apiKey": KEY}
        providers = {"providers": {"scripted": provider | {"models": [{"id": "mock"}]}}}
        self.home.write({".pi/agent/models.json": json.dumps(providers)})
        return self.env

    def build_command(self, model):
        return [self.program, "--provider", "scripted", "--model", "mock", "--no-session"]

    def build_headless_command(self, model, project, prompt):
        return [*self.build_command(model), "-p", prompt]


class ClaudeCode(Host):
    name, is_in_ci = "claude-code", True
    variables = (
        ("ANTHROPIC_API_KEY", KEY),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("DISABLE_AUTOUPDATER", "1"),
        # Otherwise the model sees an MCP server's tools only after it has searched for them.
        ("ENABLE_TOOL_SEARCH", "false"),
    )

    def configure_model(self, model, project):
        return self.env | {"ANTHROPIC_BASE_URL": model.origin}

    def build_command(self, model):
        # Claude Code itself allows all of these, so only Specrail can block one.
        allowed = "Bash,Read,Write,Edit,Agent,mcp__plugin_specrail_specrail"
        return [self.program, "--permission-mode", "default", "--allowedTools", allowed]

    def build_headless_command(self, model, project, prompt):
        return [*self.build_command(model), "-p", prompt]

    def run_session(self, project, *steps, **options):
        model = super().run_session(project, WAIT_FOR_MCP, *steps, **options)
        del model.results[: 1 + model.requests[-1].retry_count]
        return model

    def replace_specrail(self, *command):
        (self.adapter / "hooks/installed.sh").write_text(f"exec {shlex.join(command)}\n")

    def set_timeout(self, seconds):
        hooks = self.adapter / "hooks/hooks.json"
        hooks.write_text(hooks.read_text().replace('"timeout": 15', f'"timeout": {seconds}'))


class Hermes(Host):
    name = "hermes"

    def install_adapter(self, project):
        settings = """
            # A user comment.
            model:
              {provider: custom, default: mock, base_url: "${MODEL_URL}", context_length: 128000}
            lsp: {enabled: false}
            security: {tirith_enabled: false, allow_lazy_installs: false}
        """
        self.home.write({".hermes/config.yaml": settings})
        return super().install_adapter(project)

    def configure_model(self, model, project):
        return super().configure_model(model, project) | {
            "MODEL_URL": model.url,
            "OPENAI_API_KEY": KEY,
        }

    def build_command(self, model):
        return [self.program]

    def build_headless_command(self, model, project, prompt):
        return [self.program, "-z", prompt]


# Importing the unused model clients dominates Operator's startup time, so they are mocked.
_OPERATOR = """
import sys
from unittest.mock import MagicMock
for name in "anthropic google google.tts ollama groq mistral cerebras litellm".split():
    sys.modules[f"operator_use.providers.{name}"] = MagicMock()
from operator_use.cli.commands import app
app()
"""


class Operator(Host):
    name = "operator"
    variables = (("LITELLM_LOCAL_MODEL_COST_MAP", "True"), ("ANONYMIZED_TELEMETRY", "false"))

    def __init__(self, home):
        """Create a venv that links to Operator's packages, since setup writes to site-packages."""
        super().__init__(home)
        packages = Path(find_host(REGISTRY[self.name]).site_packages)
        python, venv = packages.parents[2] / "bin/python", home / "operator"
        subprocess.run([python, "-m", "venv", "--without-pip", venv], check=True)
        (venv / packages.relative_to(packages.parents[2]) / "operator_packages.pth").write_text(
            str(packages)
        )
        self.program = venv / "path/operator-use"
        TempProject(venv).write({"path/operator-use": f"#!{venv}/bin/python{_OPERATOR}"})
        self.program.chmod(0o755)
        self.env["PATH"] = f"{venv}/path{os.pathsep}{os.environ['PATH']}"

    def configure_model(self, model, project):
        agent = {"id": "operator", "workspace": str(project.root), "llmConfig": {"model": "mock"}}
        provider = {"apiKey": KEY, "apiBase": model.url}
        config = {"agents": {"list": [agent]}, "providers": {"openai": provider}}
        self.home.write({".operator-use/config.json": json.dumps(config)})
        return super().configure_model(model, project)

    def build_headless_command(self, model, project, prompt):
        return [self.program, "agent"]

    def get_stdin(self, prompt):
        return f"{prompt}\n"


HOSTS = {host.name: host for host in (Tau, Pi, ClaudeCode, Hermes, Operator)}
