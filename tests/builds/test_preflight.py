"""Tests that do not work in the sandbox, and tests that a change removes, hide no regression."""

import json
import socket
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specrail.validation.causes import find_minimal_subset
from tests.support.builds import (
    HYPHENS,
    HYPHENS_TEST,
    PASSING_CORE,
    PASSING_FILES,
    PROJECT_FILES,
    make_bound_test,
    make_builder_steps,
)
from tests.support.editor import start_editor, wait_until

ALLOW = "--allow-failing-tests"
BASELINE_STEP = "Running the tests without the change"
CORE_TEST = PROJECT_FILES["tests/test_core.py"]
PYTEST = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python3 -m pytest -q"
QUIET_UNITTEST = "(python3 -m unittest discover -s tests -t .)"


def format_test(name, *statements):
    body = "".join(f"        {statement}\n" for statement in statements)
    header = "import os\nimport socket\nimport unittest\n\n\nclass Old(unittest.TestCase):\n"
    return {f"tests/test_{name}.py": f"{header}    def test_{name}(self):\n{body}"}


def format_config(command):
    return {"specrail.toml": f"[tests]\ncommand = {json.dumps(command)}\n"}


def assert_stopped_before_the_model(site, attempt):
    assert (attempt["state"], attempt["phase"]) == ("BLOCKED_INFRA", "stopped")
    assert (site.last_exit_code, site.jobs) == (2, [])


# spec: SR-BUILD-R070
def test_a_failing_test_stops_the_build_until_the_user_accepts_that_test(inline_project):
    inline_project.commit(files=format_test("first", "assert False"))
    attempt = inline_project.build()
    assert_stopped_before_the_model(inline_project, attempt)
    assert "test_first" in attempt["reason"]
    assert f"specrail resume {attempt['id']} {ALLOW}" in attempt["reason"]
    (resumed,) = inline_project.run_attempts("resume", ALLOW)
    assert (resumed["state"], resumed["attempt"]) == ("PASS", 1)
    assert "\n1 attempt, " in inline_project.run("review").stdout
    log = inline_project.run("review", "--log").stdout
    assert ("Attempt 1" in log, "Attempt 2" in log) == (True, False)
    assert inline_project.build("--task", "Remembered")["state"] == "PASS"

    inline_project.commit(files=format_test("second", "assert False"))
    reason = inline_project.build("--task", "New failure")["reason"]
    assert ("test_second" in reason, "test_first" in reason) == (True, False)


def test_a_known_failure_that_passed_in_between_stops_the_build_again(inline_project):
    inline_project.commit(files=format_test("first", "assert False"))
    assert inline_project.build("--task", "One", ALLOW)["state"] == "PASS"
    inline_project.commit(files=format_test("first", "assert True"))
    assert inline_project.build("--task", "Two")["state"] == "PASS"
    inline_project.commit(files=format_test("first", "assert False"))
    assert inline_project.build("--task", "Three")["state"] == "BLOCKED_INFRA"


def test_the_baseline_is_cached_until_a_dependency_changes(inline_project, monkeypatch, tmp_path):
    (bin_directory := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(bin_directory), prepend=":")
    inline_project.builder = {"README.md": "Text"}
    baseline_run_counts = []
    for title in ("One", "Two", "Three"):
        inline_project.build("--task", title)
        baseline_run_counts.append(inline_project.last_stderr.count(BASELINE_STEP))
        if title == "Two":
            (bin_directory / "installed").touch()
    assert baseline_run_counts == [1, 0, 1]


def test_a_command_that_cannot_start_stops_the_build_before_the_model(inline_project):
    inline_project.commit(files=format_config("no-such-program"))
    attempt = inline_project.build(HYPHENS, ALLOW)
    assert_stopped_before_the_model(inline_project, attempt)
    assert "no-such-program" in attempt["reason"]


# spec: SR-BUILD-R071
@pytest.mark.parametrize(
    ("statement", "command", "expected"),
    [
        ("assert 'APP_MODE' in os.environ", None, "APP_MODE"),
        ("os.getenv('APP_' + 'MODE') or self.skipTest('no')", None, "APP_MODE"),
        ("os.getenv('APP_MODE') or self.skipTest('no')", QUIET_UNITTEST, "APP_MODE"),
        ("assert os.getenv('APP_MODE') and os.getenv('APP_KEY')", None, "APP_KEY and APP_MODE"),
        ("assert not os.environ['APP_MODE']", QUIET_UNITTEST, "APP_MODE"),
    ],
)
def test_a_dropped_variable_is_named_and_its_value_is_not_stored(
    inline_project, monkeypatch, home, statement, command, expected
):
    for name in ("APP_MODE", "APP_KEY", "APP_UNUSED"):
        monkeypatch.setenv(name, "made-up-value")
    files = format_test("variable", "print(os.getenv('APP_' + 'MODE'))", statement)
    inline_project.commit(files=files | (format_config(command) if command else {}))
    attempt = inline_project.build()
    assert_stopped_before_the_model(inline_project, attempt)
    assert f"drops your variable {expected})" in attempt["reason"]
    stored = [
        path for root in (inline_project.root, home) for path in root.rglob("*") if path.is_file()
    ]
    assert not any(b"made-up-value" in path.read_bytes() for path in stored)


# spec: SR-BUILD-R071
@pytest.mark.parametrize("on_error", ["raise", "self.skipTest('later')"])
def test_a_service_on_the_users_loopback_is_named(inline_project, on_error):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        connect = f"try: socket.create_connection(('127.0.0.1', {port}))"
        inline_project.commit(files=format_test("service", connect, f"except OSError: {on_error}"))
        attempt = inline_project.build()
    if on_error != "raise" and sys.platform != "linux":
        pytest.skip("Only Linux counts a sandbox's failed connections.")
    assert_stopped_before_the_model(inline_project, attempt)
    assert "cannot reach a service" in attempt["reason"]
    assert on_error == "raise" or f"localhost:{port}" in attempt["reason"]


# spec: SR-BUILD-R071
def test_a_skip_that_names_a_service_stops_the_build(inline_project):
    inline_project.commit(files=format_test("service", "self.skipTest('Redis is not running')"))
    assert "cannot reach a service: Redis is not running" in inline_project.build()["reason"]


# spec: SR-BUILD-R073
def test_an_intentional_skip_is_counted_and_does_not_stop_the_build(inline_project):
    inline_project.commit(files=format_test("windows", "self.skipTest('Windows only')"))
    assert inline_project.build()["state"] == "PASS"
    counts = inline_project.run_attempts("review")[0]["tests"]
    [group] = counts.pop("reasons")
    assert counts == {"ran": 2, "passed": 2, "failed": 0, "skipped": 1}
    assert (group["outcome"], group["reason"]) == ("skipped", "Windows only")
    text = inline_project.run("review").stdout
    assert "2 tests ran: 2 passed, 0 failed. 1 skipped." in text
    assert "1 skipped (Windows only)" in text


# spec: SR-BUILD-R070
@pytest.mark.parametrize(
    "files",
    [
        HYPHENS_TEST,
        HYPHENS_TEST | format_config(QUIET_UNITTEST),
        make_bound_test(HYPHENS, 'new.A and core.slug(" ") == "-"', "from app import core, new"),
    ],
    ids=["assertion", "unnamed", "import"],
)
def test_the_requirements_own_failing_test_does_not_stop_its_build(inline_project, files):
    inline_project.commit(files=files)
    inline_project.builder = {"app/core.py": PASSING_CORE, "app/new.py": "A = 1\n"}
    assert inline_project.build()["state"] == "PASS"


def test_a_test_whose_teardown_fails_too_is_counted_once(inline_project, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    source = "def teardown_function():\n    1 / 0\n\ndef test_old():\n    assert False\n"
    inline_project.commit(files=format_config(PYTEST) | {"tests/test_old.py": source})
    assert inline_project.build()["reason"].count(" failed (") == 1


def test_a_project_with_no_tests_yet_is_built(inline_project):
    (inline_project.root / "tests/test_core.py").unlink()
    assert inline_project.build()["state"] == "PASS"


# spec: SR-BUILD-R070
def test_a_delegating_agent_cannot_accept_failing_tests(inline_project, monkeypatch):
    inline_project.commit(files=format_test("first", "assert False"))
    job = {"agent": "builder", "task": "Use hyphens"}
    inline_project.run("bridge", "sdlc_delegate", json.dumps({"tasks": [job]}))
    assert list(inline_project.get_phases().values()) == ["stopped"]
    monkeypatch.setenv("RSTACK_AGENT_CONTEXT", "builder")
    assert inline_project.run("resume", ALLOW).returncode == 2
    assert (inline_project.jobs, list(Path.home().rglob("known-failures.json"))) == ([], [])


# spec: SR-BUILD-R072
@pytest.mark.parametrize(
    ("command", "change"),
    [
        (None, {"tests/test_core.py": "import unittest\n"}),
        (None, {"tests/test_core.py": CORE_TEST.replace("test_lower", "check_lower")}),
        (None, {"tests/test_core.py": None}),
        (QUIET_UNITTEST, {"tests/test_core.py": "import unittest\n"}),
        (PYTEST, {"pytest.ini": "[pytest]\naddopts = --deselect tests/test_core.py\n"}),
    ],
    ids=["deleted", "renamed", "file-deleted", "unnamed", "deselected"],
)
def test_a_removed_test_fails_validation_without_an_approver(
    inline_project, monkeypatch, command, change
):
    if command == PYTEST:
        monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    if command:
        inline_project.commit(files=format_config(command) | {"pytest.ini": "[pytest]\n"})
    inline_project.builder = PASSING_FILES | change
    attempt = inline_project.build()
    assert attempt["state"] == "CHANGES_REQUESTED"
    assert "test_lower" in inline_project.get_checks(attempt["id"], "FAIL")["no_tests_removed"]


# spec: SR-BUILD-R070
# spec: SR-BUILD-R072
async def test_the_editor_asks_about_failing_tests_and_about_a_removed_test(tau_project):
    tau_project.commit(files=format_test("first", "assert False"))
    tau_project.builder = make_builder_steps(
        PASSING_FILES | {"tests/test_core.py": "import unittest\n"}
    )
    async with start_editor(tau_project) as editor:
        await editor.execute("specrail.build", HYPHENS, picks=["Approve", "Approve"])
        await wait_until(lambda: tau_project.get_phases() == {HYPHENS: "review"})
        failing, removed = (request.message for request in editor.prompts[:2])
    assert "known failures" in failing and "test_first" in failing
    assert "removes 1 test" in removed and "test_lower" in removed
    assert tau_project.build_store.list_builds()[0].state == "PASS"


@given(st.sets(st.integers(0, 19), min_size=1, max_size=4))
def test_bisection_finds_exactly_the_required_variables(indexes):
    required = {f"V{index}" for index in indexes}
    candidates = [f"V{index}" for index in range(20)]
    assert set(find_minimal_subset(candidates, required.issubset)) == required
