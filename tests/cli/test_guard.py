"""Commands in these tests are only classified. None is ever run."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.projects import SPECRAIL

RUN = ".rstack/runs/r1"


@pytest.fixture
def project(temp_project):
    temp_project.write(
        {f"{RUN}/manifest.json": '{"run_id": "r1", "goal": "Cart", "status": "PLANNED"}'}
    )
    set_task_status(temp_project, "IN_PROGRESS")
    return temp_project


def set_task_status(project, status, nonce="first"):
    task = {"id": "cart", "status": status, "_started_at": 1, "_claim": {"nonce": nonce}}
    project.write({f"{RUN}/tasks.json": json.dumps({"tasks": [task]})})


def run_guard(project, *options, stdin="", cwd=".", **rstack_env):
    text = stdin if isinstance(stdin, str) else json.dumps(stdin)
    environment = os.environ | {f"RSTACK_{name}": value for name, value in rstack_env.items()}
    process_result = project.run(
        "guard", *options, input=text, env=environment, cwd=project.root / cwd
    )
    (line,) = process_result.stdout.splitlines()
    verdict = json.loads(line)
    is_blocked = verdict["decision"] == "block" and "--explain" not in options
    assert process_result.returncode == (2 if is_blocked else 0)
    assert not is_blocked or verdict["reason"] in process_result.stderr
    return verdict


def approve_artifact(project, name):
    process_result = project.run("approve", name, stdin=subprocess.DEVNULL)
    assert process_result.returncode == 0, process_result.stderr
    return process_result.stdout


@pytest.mark.parametrize(
    "stdin",
    [
        {"tool_name": "Bash", "tool_input": {"command": "git stash drop"}},
        {"toolName": "bash", "input": {"command": "git stash drop"}},
        {"tool": "terminal", "input": {"cmd": "git stash drop"}},
        {"command": "git stash drop"},
        '\ufeff{"command": "git stash drop"}\r\n',
        "{ git stash drop; }",
    ],
)
def test_every_input_format_is_parsed(stdin, temp_project):
    assert run_guard(temp_project, stdin=stdin)["category"] == "git-force"


def test_options_can_specify_the_call(temp_project):
    assert run_guard(temp_project, "--command", "ls") == {
        "decision": "allow",
        "category": None,
        "reason": "No rule applies.",
        "context": "builder",
        "tool": "bash",
    }
    assert run_guard(temp_project, "--path", ".env")["category"] == "secret-write"
    assert run_guard(temp_project, "--tool", "Read", "--path", ".git/HEAD")["decision"] == "allow"


def test_empty_input_is_allowed(temp_project):
    assert run_guard(temp_project, stdin=" \n")["decision"] == "allow"


@pytest.mark.parametrize(
    "stdin",
    [
        '{"tool_name": "Bash", "tool_in',
        "{}",
        "[]",
        '{"tool": "bash", "input": 1}',
        " " * 2**24 + "a",
    ],
    ids=range(5),
)
# spec: SR-SAFE-R011
def test_input_that_cannot_be_read_is_blocked(stdin, temp_project):
    assert run_guard(temp_project, stdin=stdin)["category"] == "invalid-input"


def test_paths_are_relative_to_the_agent_working_directory(project, tmp_path):
    project.commit()
    call = {"command": "touch tasks.json"}
    assert run_guard(project, stdin=call, cwd=RUN)["decision"] == "block"
    call["cwd"] = str(project.root / RUN)
    assert (
        run_guard(project, "--project", str(project.root), stdin=call, cwd=tmp_path)["decision"]
        == "block"
    )


@pytest.mark.parametrize(
    ("options", "agent", "rstack_env", "role"),
    [
        ((), "", {"AGENT_CONTEXT": "Reviewer"}, "reviewer"),
        (("--context", "security"), "", {"AGENT_CONTEXT": "builder"}, "security"),
        (("--context", "builder"), "", {"AGENT_CONTEXT": "validator"}, "validator"),
        (("--context", "builder"), "", {"VALIDATOR_CONTEXT": "1"}, "validator"),
        (("--context", "builder"), "plugin:Code-Reviewer", {}, "validator"),
    ],
)
# spec: SR-SAFE-R009
def test_the_strictest_role_applies(options, agent, rstack_env, role, temp_project):
    call = {"command": "touch a", "agent_type": agent}
    verdict = run_guard(temp_project, *options, stdin=call, ALLOW_DESTRUCTIVE="1", **rstack_env)
    assert (verdict["context"], verdict["category"]) == (role, "validator-sandbox")


# spec: SR-SAFE-R011
def test_an_unknown_role_is_blocked(temp_project):
    verdict = run_guard(temp_project, "--context", "builder", stdin="ls", AGENT_CONTEXT="validatr")
    assert (verdict["decision"], verdict["category"]) == ("block", "unknown-role")


# spec: SR-SAFE-R012
def test_an_approval_covers_one_action_once(project):
    def call(command, description="", **options):
        tool_input = {"command": command, "description": description}
        return run_guard(
            project, stdin={"tool": "Bash", "input": tool_input}, TASK_ID="cart", **options
        )

    blocked_verdict = call("rm -r build", "Tidy up")
    name = blocked_verdict["approval_artifact"]
    assert (blocked_verdict["decision"], blocked_verdict["run_id"]) == ("block", "r1")
    assert "each by its name" in blocked_verdict["reason"]
    assert f"specrail approve {name}" in blocked_verdict["reason"]
    assert "rm -r build" in approve_artifact(project, name)

    project.commit(files={"shop/a": ""})
    assert call("rm -r build shop")["decision"] == "block"
    assert call("rm -r build", cwd="shop")["decision"] == "block"
    assert call("rm -r build", "Tidy up again")["decision"] == "allow"
    assert call("rm -r build")["decision"] == "block"


# spec: SR-SAFE-R012
def test_an_approval_is_bound_to_the_content_and_the_attempt(project):
    def write(content):
        call = {"tool": "write", "input": {"path": "Dockerfile", "content": content}}
        return run_guard(project, "--task", "cart", "--run-id", "r1", stdin=call)

    approve_artifact(project, write("FROM a")["approval_artifact"])
    assert write("FROM b")["decision"] == "block"
    set_task_status(project, "IN_PROGRESS", nonce="second")
    assert write("FROM a")["decision"] == "block"


# spec: SR-SAFE-R012
def test_a_legacy_task_wide_approval_allows_nothing(project):
    record = {"id": "1", "artifact": "destructive-action:cart", "status": "APPROVED"}
    record |= {"approver": "Tester", "timestamp": "2027-01-01T00:00:00.000Z"}
    project.write({f"{RUN}/approvals.json": json.dumps([record])})
    assert run_guard(project, "--task", "cart", stdin="rm -r shop")["decision"] == "block"


@pytest.mark.parametrize(
    ("command", "decision"),
    [
        ("rm -r shop", "allow"),
        ("rm .rstack/policy.json", "block"),
        ("specrail approve plan.md", "block"),
        ("rm -r shop; $HIDDEN", "block"),
    ],
)
# spec: SR-SAFE-R008
def test_allowing_destruction_does_not_allow_approving(command, decision, project):
    assert run_guard(project, stdin=command, ALLOW_DESTRUCTIVE="1")["decision"] == decision


def test_a_task_out_of_attempts_may_only_read(project):
    set_task_status(project, "BLOCKED")
    assert (
        run_guard(project, "--path", "a", TASK_ID="cart")["category"] == "attempt-budget-exhausted"
    )
    assert run_guard(project, "--command", "git status", TASK_ID="cart")["decision"] == "allow"
    assert run_guard(project, "--tool", "sdlc_build_next", TASK_ID="cart")["decision"] == "allow"


@pytest.mark.parametrize("path", [".rstack/policy.json", f"{RUN}/approvals.json"])
# spec: SR-SAFE-R011
def test_a_corrupt_file_blocks_and_is_named(path, project):
    project.write({path: "{"})
    command = "ls" if "policy" in path else "rm -r shop"
    verdict = run_guard(project, stdin=command, GUARD_FAIL_OPEN="1")
    assert (verdict["decision"], verdict["category"]) == ("block", "guard-unavailable")
    assert path in verdict["reason"]


@pytest.mark.parametrize("crash", ["raise ImportError", "import os; os.kill(os.getpid(), 9)"])
# spec: SR-SAFE-R011
def test_a_crash_blocks_unless_fail_open_is_set(crash, temp_project, tmp_path, monkeypatch):
    (tmp_path / "tree_sitter_bash.py").write_text(crash)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    verdict = run_guard(temp_project, stdin="ls")
    assert (verdict["decision"], verdict["category"]) == ("block", "guard-unavailable")
    assert run_guard(temp_project, stdin="ls", GUARD_FAIL_OPEN="1")["decision"] == "allow"


# spec: SR-SAFE-R011
def test_a_timeout_blocks(temp_project, monkeypatch):
    monkeypatch.setenv("RSTACK_GUARD_TIMEOUT_MS", "30")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([SPECRAIL, "guard"], cwd=temp_project.root, **pipes) as process:
        assert process.wait(60) == 2
        assert json.load(process.stdout)["category"] == "guard-unavailable"


def test_verdicts_are_logged_without_secrets(project):
    run_guard(project, stdin="API_TOKEN=planted pytest", TASK_ID="cart")
    run_guard(project, stdin={"tool": "write", "input": {"path": ".env", "content": "KEY=planted"}})
    log = project.read(f"{RUN}/guard.jsonl")
    records = [json.loads(line) for line in log.splitlines()]
    assert [(r["decision"], r["task_id"], r["action"][-4:]) for r in records] == [
        ("allow", "cart", "test"),
        ("block", "", ".env"),
    ]
    assert "planted" not in log


def test_explain_writes_no_file(project):
    before = set(project.root.rglob("*"))
    assert run_guard(project, "--explain", stdin="rm -r shop")["decision"] == "block"
    assert set(project.root.rglob("*")) == before


def test_the_guard_loads_no_heavy_library(project):
    project.write({".rstack/policy.json": '{"required_approvals": {"cart": ["plan.md"]}}'})
    command = [sys.executable, "-X", "importtime", SPECRAIL, "guard", "--command", "rm -r shop"]
    imports = subprocess.run(command, cwd=project.root, capture_output=True, text=True).stderr
    assert "tree_sitter_bash" in imports
    assert not [name for name in ("pydantic", "pygls", "psutil") if name in imports]


def test_an_allowed_edit_loads_neither_shutil_nor_urllib(project):
    command = [sys.executable, "-X", "importtime", SPECRAIL, "guard", "--path", "app.py"]
    imports = subprocess.run(command, cwd=project.root, capture_output=True, text=True).stderr
    assert "argparse" in imports
    assert not [name for name in ("shutil", "urllib") if name in imports]


# spec: SR-SAFE-R012
def test_an_approval_for_one_task_is_not_for_another(project):
    approve_artifact(
        project, run_guard(project, "--task", "cart", stdin="rm -r shop")["approval_artifact"]
    )
    assert run_guard(project, "--task", "mail", stdin="rm -r shop")["decision"] == "block"


def test_the_log_leaves_git_status_clean(temp_project):
    temp_project.commit()
    assert run_guard(temp_project, "--task", "cart", stdin="touch a")["decision"] == "allow"
    assert (temp_project.root / ".rstack/guard.jsonl").exists()
    assert temp_project.run_git("status", "--porcelain") == ""
