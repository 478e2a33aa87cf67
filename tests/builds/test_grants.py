"""`[tests]` prepares each worktree, and a repository's requests need the user's grant."""

import socket
import tomllib
from pathlib import Path

import pytest

from specrail.sandbox.environment import ProjectEnvironment
from tests.builds.test_preflight import assert_stopped_before_the_model, format_test
from tests.support.builds import HYPHENS, PASSING_FILES
from tests.support.editor import start_editor

TESTS_TABLE = '[tests]\ncommand = "python3 -m unittest discover -v -s tests -t ."\n'
REQUESTS = {"specrail.toml": f'{TESTS_TABLE}[sandbox]\npass_env = ["APP_KEY"]\nports = [5999]\n'}


def format_config(*lines):
    return {"specrail.toml": TESTS_TABLE + "\n".join(lines)}


def get_grant(project):
    return ProjectEnvironment.load(project.root).granted


def get_first_remedy(reason):
    """Return the first block of config lines in `reason`."""
    lines = reason.partition("`specrail trust`:\n")[2].split("\n")
    end_index = next(index for index, line in enumerate(lines) if not line.startswith("  "))
    return "\n".join(lines[:end_index])


# spec: SR-BUILD-R081
def test_a_grant_covers_exactly_the_requests_that_were_displayed(inline_project):
    inline_project.write(REQUESTS | {".worktreeinclude": "# Local\n*.local\n", "a.local": ""})
    result = inline_project.run("trust")
    assert (result.returncode, bool(get_grant(inline_project))) == (1, False)
    assert all(name in result.stdout for name in ("APP_KEY", "`a.local`", "localhost:5999"))
    assert inline_project.run("trust", "--yes").returncode == 0
    assert get_grant(inline_project).ports == (5999,)

    inline_project.write({".worktreeinclude": "*\n"})
    assert not get_grant(inline_project)
    inline_project.write({".worktreeinclude": "*.local\n"})
    assert get_grant(inline_project)
    inline_project.run("trust", "--revoke")
    assert not get_grant(inline_project)


# spec: SR-BUILD-R081
def test_neither_an_agent_nor_an_invalid_config_gets_a_grant(inline_project, monkeypatch):
    inline_project.write({"specrail.toml": '[sandbox]\nports = [1]\npass_env = "A"\n'})
    assert inline_project.run("trust", "--yes").returncode == 2
    inline_project.write(REQUESTS)
    monkeypatch.setenv("RSTACK_AGENT_CONTEXT", "builder")
    assert inline_project.run("trust", "--yes").returncode == 2
    assert not list(Path.home().rglob("trust.json"))


# spec: SR-BUILD-R082
def test_the_offered_lines_give_the_tests_a_file_and_a_variable(inline_project, monkeypatch):
    monkeypatch.setenv("APP_KEY", "made-up-value")
    test = format_test("inputs", "assert os.getenv('APP_KEY') == open('key.local').read()")
    inline_project.commit(files=test | format_config())
    inline_project.write({"key.local": "made-up-value", "unused.local": ""})
    attempt = inline_project.build()
    assert_stopped_before_the_model(inline_project, attempt)
    remedy = get_first_remedy(attempt["reason"])
    assert tomllib.loads(remedy) == {"sandbox": {"pass_env": ["APP_KEY"], "files": ["/key.local"]}}

    inline_project.commit(files=format_config(remedy))
    inline_project.run("trust", "--yes")
    # The granted file stays out of the result, even when git no longer ignores it.
    inline_project.builder = PASSING_FILES | {".gitignore": "__pycache__\n", "key.local": "other"}
    assert inline_project.run_attempts("resume")[0]["state"] == "PASS"
    changed_files = inline_project.run_attempts("review")[0]["files"]
    assert {file["path"] for file in changed_files} == {*PASSING_FILES, ".gitignore"}


# spec: SR-BUILD-R082
def test_the_offered_port_extends_the_list_in_pyproject(inline_project):
    config = TESTS_TABLE.replace("[", "[tool.specrail.") + "[tool.specrail.sandbox]\nports = [1]"
    (inline_project.root / "specrail.toml").unlink()
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        test = format_test("service", f"socket.create_connection(('127.0.0.1', {port}))")
        inline_project.commit(files=test | {"pyproject.toml": config})
        reason = inline_project.build()["reason"]
    assert get_first_remedy(reason) == f"  [tool.specrail.sandbox]\n  ports = [1, {port}]"
    assert "requests access that you have not granted" in reason


# spec: SR-BUILD-R080
def test_the_setup_and_variables_apply_but_not_the_workers_edit_of_them(inline_project):
    test = format_test("setup", "assert open('generated.txt').read() == os.environ['MODE'] == 'a'")
    config = format_config('setup = "printf $MODE >generated.txt"', 'env = { MODE = "a" }')
    inline_project.commit(files=test | config)

    def write_files(job):
        assert (job.directory / "generated.txt").read_text() == job.sandbox.env["MODE"] == "a"
        return PASSING_FILES | format_config('setup = "false"', 'env = { MODE = "b" }')

    inline_project.builder = write_files
    assert inline_project.build()["state"] == "PASS"
    changed_files = inline_project.run_attempts("review")[0]["files"]
    assert "generated.txt" not in {file["path"] for file in changed_files}


def test_the_result_is_captured_without_the_git_directory_that_a_setup_changed(inline_project):
    inline_project.commit(files=format_config('setup = "echo invalid >.git/index"'))
    assert inline_project.build()["state"] == "PASS"


def test_a_change_that_breaks_the_setup_is_the_builders_fault(inline_project):
    inline_project.commit(files=format_config('setup = "! grep replace app/core.py"'))
    attempt = inline_project.build()
    assert attempt["state"] == "CHANGES_REQUESTED"
    assert "exited with 1" in inline_project.get_checks(attempt["id"], "FAIL")["tests_pass"]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (['setup = "sleep 100"', "timeout_seconds = 1"], "Raise `timeout_seconds`"),
        (['services = ["no-such-server"]'], "The service `no-such-server` exited with 127"),
    ],
)
def test_a_broken_environment_stops_the_build_before_the_model(inline_project, lines, expected):
    inline_project.commit(files=format_config(*lines))
    attempt = inline_project.build()
    assert_stopped_before_the_model(inline_project, attempt)
    assert expected in attempt["reason"]


# spec: SR-BUILD-R081
def test_a_setup_with_granted_network_access_runs_no_code_of_a_worker(inline_project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        script = (
            "import os, socket\nif not os.path.exists('downloaded.local'):\n"
            f"    socket.create_connection({address})\n    open('downloaded.local', 'w')\n"
        )
        setup = 'setup = "python3 download.py"'
        inline_project.commit(files=format_config(setup) | {"download.py": script})
        remedy = inline_project.build()["reason"].partition("`specrail trust`:\n")[2]
        inline_project.commit(files=format_config(setup, remedy))
        inline_project.run("trust", "--yes")
        connect = f"socket.socket().connect_ex({address})"
        inline_project.builder = PASSING_FILES | {"download.py": f"{script}assert {connect}\n"}
        assert inline_project.run_attempts("resume")[0]["state"] == "PASS"


# spec: SR-BUILD-R081
async def test_the_editor_asks_before_a_build_and_grants_or_revokes(bare_project):
    bare_project.commit(files=REQUESTS)
    async with start_editor(bare_project) as editor:
        await editor.execute("specrail.build", HYPHENS)
        assert "localhost:5999" in editor.prompts[0].message
        assert not get_grant(bare_project) and not bare_project.get_phases()
        await editor.execute("specrail.trust", picks=["Grant"])
        assert get_grant(bare_project).pass_env == ("APP_KEY",)
        await editor.execute("specrail.trust", picks=["Revoke"])
    assert not get_grant(bare_project)


# spec: SR-BUILD-R082
def test_doctor_runs_the_preflight_and_offers_the_same_lines(inline_project):
    def get_tests_row(*options):
        rows = inline_project.run_json("doctor", *options)["checks"]
        return next(row for row in rows if row["subject"] == "tests")

    inline_project.write(format_test("file", "open('a.local')") | {"a.local": ""})
    assert get_tests_row("--no-test")["status"] == "note"
    row = get_tests_row()
    assert row["status"] == "broken"
    inline_project.write(format_config(row["detail"].partition("`specrail trust`:\n")[2]))
    inline_project.run("trust", "--yes")
    row = get_tests_row()
    assert (row["status"], "2 tests ran: 2 passed" in row["detail"]) == ("ok", True)


# spec: SR-BUILD-R082
async def test_the_editor_runs_the_preflight_and_then_asks_for_the_grant(bare_project):
    bare_project.write(format_test("file", "open('a.local')") | {"a.local": ""})
    async with start_editor(bare_project) as editor:
        result = await editor.execute("specrail.preflight")
        assert result["failed"] and result["text"].startswith("Failed:")
        bare_project.write(format_config(result["text"].partition("`specrail trust`:\n")[2]))
        assert (await editor.execute("specrail.preflight", picks=["Run without it"]))["failed"]
        result = await editor.execute("specrail.preflight", picks=["Grant"])
        assert (result["failed"], "2 tests ran: 2 passed" in result["text"]) == (False, True)
