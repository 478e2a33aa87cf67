"""`specrail verify` with a real pytest, and the effect of its records on states."""

import json
import signal
import subprocess
import time
from functools import partial

import psutil
import pytest

from specrail_analyzers.project import Project
from tests.support.markers import make_requirements_table
from tests.support.projects import SPECRAIL, InProcessProject
from tests.support.verification import (
    CART_SOURCE,
    CART_TESTS,
    DISCOUNT,
    LIMIT,
    PYTEST_COMMAND,
    SPEC,
    TOTAL,
    commit_pytest_project,
    replace_text,
    run_verify,
)

CART, TESTS = "shop/cart.py", "tests/test_cart.py"
ALL_PASSED = dict.fromkeys((TOTAL, DISCOUNT, LIMIT), "passed")


@pytest.fixture
def project(tmp_path):
    return commit_pytest_project(InProcessProject(tmp_path / "project"))


def get_states(project):
    return {r["key"]: r["state"] for r in project.run_json("trace")["requirements"]}


def list_subjects(analysis, code):
    return [d.subject for d in analysis.get_diagnostics() if d.code == code]


# spec: SR-VERIFY-R001
def test_only_bound_tests_run_and_no_file_changes(project):
    assert run_verify(project) == ALL_PASSED
    assert project.run_git("status", "--porcelain", "--ignored") == ""
    result = project.run("verify", TOTAL)
    assert (result.returncode, result.stdout) == (
        0,
        f"passed   {TOTAL}  Total  (1 test)\n1 requirement: 1 passed.\n",
    )


# spec: SR-VERIFY-R002
def test_a_failure_lowers_the_state_until_its_code_changes(project):
    replace_text(project, CART, "RATE = 0.5", "RATE = 0.25")
    result = project.run("verify")
    assert result.returncode == 1
    assert f"{TESTS}:10 test_discount: failed\n           assert 1.0 == 2" in result.stdout
    assert get_states(project) == {TOTAL: "VERIFIED", DISCOUNT: "LANDED", LIMIT: "VERIFIED"}
    [diagnostic] = project.run_json("check")["diagnostics"]
    assert (diagnostic["code"], diagnostic["path"]) == ("failing-test", SPEC)
    assert diagnostic["message"].endswith("failed. assert 1.0 == 2")
    project.write({"shop/other.py": "A = 1\n"})
    assert get_states(project)[DISCOUNT] == "LANDED"
    replace_text(project, CART, "import math", "import math, os")
    assert get_states(project)[DISCOUNT] == "VERIFIED"
    assert "(outdated, last failed)" in project.run("trace", DISCOUNT).stdout


EDITS = [
    (CART, "amount *= RATE", "amount = amount * RATE", [DISCOUNT]),
    (CART, "math.fsum(prices)", "sum(prices)", [TOTAL, DISCOUNT]),
    (CART, "has_coupon=False", "has_coupon=True", [TOTAL, DISCOUNT]),
    (CART, "RATE = 0.5", "RATE = 0.4", [DISCOUNT]),
    ("shop/settings.py", "2", "3", [LIMIT]),
    (CART, "        amount *= RATE\n", "        amount *= RATE\n        amount -= 1\n", [DISCOUNT]),
    (CART, "    return len", "    prices = []\n    return len", [LIMIT]),
    (CART, "    if has_coupon:\n        amount *= RATE\n", "", [TOTAL, DISCOUNT]),
    (TESTS, "== 3", "== 4", [TOTAL]),
    (TESTS, "test_total():", "test_total(tmp_path):", [TOTAL]),
    (CART, "return 0", "return 1", []),
    (CART, "import math\n", "import math\nimport os\n", []),
    (
        CART,
        "    return amount\n",
        "    # A comment.\n\n    return amount\n\n\ndef new(): ...\n",
        [],
    ),
    (CART, "\n", "\r\n", []),
    (TESTS, "from shop", "\n\n\nfrom shop", []),
]


# spec: SR-VERIFY-R003
def test_an_unsaved_edit_outdates_the_requirements_that_execute_it(project):
    run_verify(project)
    analysis = Project(str(project.root))
    for path, old, new, expected in EDITS:
        analysis.set_buffer(path, project.read(path).replace(old, new))
        assert list_subjects(analysis, "outdated-result") == expected, new
        analysis.set_buffer(path, None)
        assert list_subjects(analysis, "outdated-result") == []


# spec: SR-VERIFY-R004
def test_changed_runs_what_an_edit_affects_and_keeps_other_records(project):
    assert run_verify(project, TOTAL) == {TOTAL: "passed"}
    assert run_verify(project, "--changed") == {DISCOUNT: "passed", LIMIT: "passed"}
    assert run_verify(project, "--changed") == {}
    replace_text(project, CART, "amount *= RATE", "amount *= RATE\n        amount += 1")
    assert run_verify(project, "--changed") == {DISCOUNT: "failed"}
    replace_text(project, CART, ">= MAX_LINES", "> MAX_LINES - 1")
    assert run_verify(project, "--changed") == {DISCOUNT: "failed", LIMIT: "passed"}


# spec: SR-VERIFY-R003
def test_lines_that_nearly_every_test_executes_are_no_signal(project):
    keys = [f"CART-R{number:03}" for number in range(1, 10)]
    tests = "".join(
        f"# spec: {key}\ndef test_{n}():\n    assert cart.total([0], {n == 0}) == 0\n"
        for n, key in enumerate(keys)
    )
    project.write({SPEC: make_requirements_table(*keys), TESTS: f"from shop import cart\n{tests}"})
    run_verify(project)
    analysis = Project(str(project.root))
    analysis.set_buffer(CART, CART_SOURCE.replace("*= RATE", "*= 1"))
    assert list_subjects(analysis, "outdated-result") == keys[:1]
    analysis.set_buffer(CART, CART_SOURCE.replace("math.fsum", "sum"))
    assert list_subjects(analysis, "outdated-result") == []
    replace_text(project, CART, "math.fsum", "sum")
    assert list(run_verify(project, "--changed")) == keys


# spec: SR-VERIFY-R001
def test_skipped_parametrized_inherited_and_unloadable_tests(project):
    source = f"""
        import pytest

        # spec: {TOTAL}
        @pytest.mark.parametrize("n", [1, 2, 3])
        def test_cases(n):
            assert n != 2

        class Base:
            # spec: {DISCOUNT}
            def test_inherited(self):
                assert self.value

        class TestChild(Base):
            value = 1

        # spec: {LIMIT}
        def test_skipped():
            assert pytest.importorskip("no_such_package")
    """
    project.write({TESTS: source})
    assert run_verify(project) == {TOTAL: "failed", DISCOUNT: "passed", LIMIT: "not-run"}
    project.write({TESTS: f"import no_such_package\n{CART_TESTS}"})
    [requirement] = project.run_json("verify", TOTAL)["requirements"]
    assert requirement["outcome"] == "failed"
    assert "no_such_package" in requirement["tests"][0]["message"]


# spec: SR-VERIFY-R005
@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ('command = "no-such-runner"', "exited with 127"),
        ('command = "true"', "reported 0 of 3"),
        ('command = "sleep 60"\ntimeout_seconds = 1', "tests.timeout_seconds"),
    ],
)
def test_tests_that_could_not_run_are_an_error(project, config, expected):
    result = project.write({"specrail.toml": f"[tests]\n{config}"}).run("verify", "--format=json")
    assert result.returncode == 2
    assert {r["outcome"] for r in json.loads(result.stdout)["requirements"]} == {"not-run"}
    assert expected in result.stderr


def test_a_crash_is_not_a_pass(project):
    crash = '@pytest.mark.parametrize("n", [0, 1])\ndef test_a(n):\n    n and os._exit(0)\n'
    project.write({TESTS: f"import os, pytest\n# spec: {TOTAL}\n{crash}"})
    assert project.run("verify", TOTAL).returncode == 2


def test_without_recorded_lines_any_code_change_outdates_a_result(project):
    command = PYTEST_COMMAND.replace("pytest -q", "unittest discover -v -s tests -t .")
    test = f"""
        import unittest
        from shop import cart

        class Cart(unittest.TestCase):
            # spec: {TOTAL}
            def test_total(self):
                self.assertEqual(cart.total([1]), 2)
    """
    files = {"specrail.toml": f'[tests]\ncommand = "{command}"', "tests/__init__.py": ""}
    assert run_verify(project.write(files | {TESTS: test}), TOTAL) == {TOTAL: "failed"}
    analysis = Project(str(project.root))
    assert list_subjects(analysis, "failing-test") == [TOTAL]
    analysis.set_buffer("shop/settings.py", "MAX_LINES = 3\n")
    assert list_subjects(analysis, "outdated-result") == [TOTAL]


def test_a_file_that_changes_during_the_run_is_not_recorded_as_tested(project):
    replace_text(project, TESTS, "== 3\n", f'== 3\n    open("{CART}", "a").write("RATE = 1")\n')
    assert run_verify(project, TOTAL) == {TOTAL: "passed"}
    assert list_subjects(Project(str(project.root)), "outdated-result") == [TOTAL]


def test_named_junit_files_take_precedence_and_damaged_records_are_ignored(project, home):
    run_verify(project)
    case = '<testcase classname="tests.test_cart" name="test_total"><failure/></testcase>'
    project.write({"out.xml": f"<testsuite>{case}</testsuite>"})
    assert project.run_json("trace", "--junit", "out.xml")["requirements"][0]["state"] == "LANDED"
    [records] = home.rglob("records.json")
    records.write_text('{"version": 1, "tests": [1]')
    assert run_verify(project, "--changed") == ALL_PASSED


# spec: SR-VERIFY-R005
@pytest.mark.end_to_end
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_no_process_and_no_change(project, tmp_path, signal_number):
    pid_file = tmp_path / "pid"
    test = f"""
        import subprocess

        # spec: {TOTAL}
        def test_slow():
            script = "echo $$ > {pid_file}.tmp; mv {pid_file}.tmp {pid_file}; exec sleep 600"
            subprocess.run(script, shell=True, start_new_session=True)
    """
    project.commit(files={TESTS: test})
    # A shell makes its background jobs ignore SIGINT, and their children inherit that.
    restore_signal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    command = [SPECRAIL, "verify"]
    with subprocess.Popen(command, cwd=project.root, preexec_fn=restore_signal) as process:
        while not pid_file.exists():
            assert process.poll() is None
            time.sleep(0.05)
        sleeper = psutil.Process(int(pid_file.read_text()))
        process.send_signal(signal_number)
    sleeper.wait(60)
    assert project.run_git("status", "--porcelain", "--ignored") == ""


# spec: SR-VERIFY-R003
def test_a_line_of_set_up_serves_no_requirement_but_outdates_its_tests(project):
    fixture = "@pytest.fixture\ndef prices():\n    return [cart.total([1]), cart.unused()]\n"
    source = CART_TESTS.replace("test_limit()", "test_limit(prices)")
    run_verify(project.write({TESTS: f"import pytest\n{source}{fixture}"}))
    analysis = Project(str(project.root))

    def find_test_names(text):
        line = CART_SOURCE.split("\n").index(text) + 1
        return [test.name for test in analysis.verification.find_tests(CART, [line])]

    assert find_test_names("    return amount") == ["test_total", "test_discount"]
    assert find_test_names("    return 0") == []
    analysis.set_buffer(CART, CART_SOURCE.replace("return amount", "return -amount"))
    assert list_subjects(analysis, "outdated-result") == [TOTAL, DISCOUNT, LIMIT]


@pytest.mark.parametrize(("command", "has_lines"), [("{}", True), ("sh run.sh", False)])
def test_a_command_may_set_the_module_search_path(project, command, has_lines):
    script = f"PYTHONPATH=. {PYTEST_COMMAND}"
    config = f'[tests]\ncommand = "{command.format(script)}"'
    assert run_verify(project.write({"specrail.toml": config, "run.sh": script})) == ALL_PASSED
    assert bool(Project(str(project.root)).verification.find_tests(CART, [9])) == has_lines


@pytest.mark.parametrize("venv", [".venv", "backend/.venv"])
def test_the_projects_virtual_environment_is_activated(project, monkeypatch, venv):
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    project.write(
        {
            "specrail.toml": '[tests]\ncommand = "pytest"\n',
            "backend/pyproject.toml": "",
            ".gitignore": ".venv\n",
            f"{venv}/pyvenv.cfg": "",
            f"{venv}/bin/pytest": "#!/bin/sh\necho from the environment\nexit 3\n",
        }
    )
    (project.root / venv / "bin/pytest").chmod(0o755)
    assert "from the environment" in project.run("verify").stderr
