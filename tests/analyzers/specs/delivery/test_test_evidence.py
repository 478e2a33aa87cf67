"""A bound test lands its requirement once it is committed, and verifies it unless it fails."""

import pytest

from specrail_analyzers.project import Project
from tests.support.markers import get_trace_field, make_requirements_table
from tests.support.samples import CART, FEATURES

SPEC_PATH = "specs/loans.md"
SPEC = {SPEC_PATH: "- **LOAN-001**: A loan lasts 21 days.\n"}
TEST = {"tests/test_a.py": "# spec: LOAN-001\ndef test_days():\n    assert get_days() == 21\n"}
JUNIT_CONFIG = {"specrail.toml": '[trace]\njunit = ["junit.xml"]\n'}


def format_report(content):
    case = f'<testcase classname="tests.test_a" name="test_days">{content}</testcase>'
    return {"junit.xml": f"<testsuite>{case}</testsuite>"}


def get_states(project):
    [record] = project.run_json("trace")["requirements"]
    return record["state"], record["branch_state"]


def get_hints(project):
    return [d.message for d in project.get_diagnostics() if d.code == "requirement-state"]


# spec: SR-TRACE-R030
def test_a_test_lands_only_from_the_default_branch(temp_project):
    temp_project.commit(files=SPEC)
    temp_project.run_git("switch", "-qc", "topic")
    temp_project.write(TEST)
    assert get_states(temp_project) == ("SPECIFIED", "SPECIFIED")
    temp_project.commit()
    assert get_states(temp_project) == ("SPECIFIED", "VERIFIED")
    temp_project.run_git("branch", "-f", "main")
    assert get_states(temp_project) == ("VERIFIED", "VERIFIED")
    assert get_trace_field(temp_project, "evidence")["LOAN-001"] == [
        {
            "kind": "test",
            "path": "tests/test_a.py",
            "line": 2,
            "commit": None,
            "description": "test_days",
        }
    ]


def test_a_test_that_is_removed_locally_lands_but_does_not_verify(temp_project):
    temp_project.commit(files=SPEC | TEST)
    temp_project.write({"tests/test_a.py": ""})
    assert get_states(temp_project) == ("LANDED", "LANDED")
    assert "test_days (no longer bound here)" in temp_project.run("trace", "LOAN-001").stdout


@pytest.mark.parametrize(
    ("is_table", "config", "expected"),
    [
        (True, "", "SPECIFIED"),
        (True, 'evidence = ["test"]', "VERIFIED"),
        (False, 'evidence = ["commit", "citation", "task", "feature"]', "SPECIFIED"),
    ],
)
def test_the_layout_and_the_config_select_test_evidence(temp_project, is_table, config, expected):
    spec = {CART: make_requirements_table("LOAN-001")} if is_table else SPEC
    temp_project.commit(files=spec | TEST | {"specrail.toml": f"[trace]\n{config}"})
    assert get_states(temp_project) == (expected, expected)


def test_a_test_that_a_failed_build_added_does_not_verify(temp_project):
    temp_project.commit(files=SPEC)
    temp_project.commit("A task\n\nValidation: failed", TEST)
    assert get_states(temp_project) == ("LANDED", "LANDED")


def test_removing_the_only_test_is_a_regression(temp_project):
    temp_project.commit(files=SPEC | TEST)
    temp_project.run_git("switch", "-qc", "topic")
    temp_project.commit(files={"tests/test_a.py": ""})
    [diagnostic] = temp_project.run_json("check", "--base", "main")["diagnostics"]
    assert "but SPECIFIED here: no test is bound to it" in diagnostic["message"]


# spec: SR-TRACE-R032
def test_a_failing_test_lowers_the_state_and_is_named_in_the_hint(temp_project):
    temp_project.commit(files=SPEC | TEST | JUNIT_CONFIG)
    project = Project.open(temp_project.root)
    assert get_hints(project) == []
    temp_project.write(format_report("<failure/>"))
    assert project.get_trace().requirements[0].state == "LANDED"
    expected = ["LOAN-001: LANDED. The bound test test_days (tests/test_a.py:2) failed."]
    assert get_hints(project) == get_hints(Project.open(temp_project.root)) == expected
    (temp_project.root / "junit.xml").unlink()
    assert project.get_trace().requirements[0].state == "VERIFIED"
    assert get_hints(project) == []


def test_a_failing_test_of_a_parent_lowers_only_the_parent(temp_project):
    spec = {SPEC_PATH: f"{SPEC[SPEC_PATH]}- **LOAN-001.1**: Weekends count.\n"}
    child_test = {"tests/test_b.py": TEST["tests/test_a.py"].replace("001", "001.1")}
    temp_project.commit(files=spec | TEST | child_test | JUNIT_CONFIG | format_report("<error/>"))
    assert get_trace_field(temp_project) == {"LOAN-001": "LANDED", "LOAN-001.1": "VERIFIED"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {},
            "No trace found. To land it, commit its code with the line `Spec: LOAN-001`, "
            "code that cites it, a bound test or a checked task with its code.",
        ),
        (
            {"specrail.toml": '[trace]\nevidence = ["test"]'},
            "No trace found. To land it, commit a bound test.",
        ),
        (TEST, "A test is bound to it, but is not committed."),
    ],
)
def test_the_hint_says_what_would_provide_evidence(temp_project, files, expected):
    temp_project.commit(files=SPEC)
    temp_project.write(files)
    assert get_hints(Project.open(temp_project.root)) == [f"LOAN-001: SPECIFIED. {expected}"]


def test_the_hint_names_a_checked_task_that_git_does_not_corroborate(temp_project):
    temp_project.commit(files=FEATURES)
    temp_project.commit(files={"specs/001-cart/tasks.md": "- [x] T001 Sum the lines (FR-001)\n"})
    hint = get_hints(Project.open(temp_project.root))[0]
    assert hint.startswith("FR-001: SPECIFIED. Git does not corroborate its checked tasks. To land")


# spec: SR-TRACE-R024
def test_a_tests_own_validates_line_overrides_the_file_header(temp_project):
    spec = "### Requirement 1\n\n#### Acceptance Criteria\n\n1. A\n2. B\n3. C\n"
    text = (
        "/** Validates: Requirements 1.1, 1.2, 1.3 */\nimport x from 'x'\n"
        "/** Validates: Requirements 1.1. */\ndescribe('s', () => {\n  it('a', () => run())\n})\n"
        "// Validates: Requirements 1.2\nit('b', () => run())\nit('c', () => run())\n"
    )
    temp_project.write({".kiro/specs/post/requirements.md": spec, "post.test.ts": text})
    tests_by_key = get_trace_field(temp_project, "tests")
    names = [[test["name"] for test in tests_by_key[f"post/1.{n}"]] for n in (1, 2, 3)]
    assert names == [["a", "c"], ["b", "c"], ["c"]]


_SUITE_TESTS = (
    '    @pytest.mark.spec("FR-001")\n    def test_a(self):\n        assert run()\n'
    '    def test_b(self):\n        """FR-002"""\n        assert run()\n'
    "    def test_c(self):\n        assert run()\n"
)


# spec: SR-TRACE-R024
@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        (
            "test_a.py",
            f'class TestA:\n    """FR-001 through FR-002: rules."""\n{_SUITE_TESTS}',
            ["ac", "bc"],
        ),
        (
            "test_a.py",
            f'@pytest.mark.spec("FR-001", "FR-002")\nclass TestA:\n{_SUITE_TESTS}',
            ["abc", "abc"],
        ),
        ("test_a.py", f"# spec: FR-001, FR-002\nclass TestA:\n{_SUITE_TESTS}", ["abc", "abc"]),
        ("test_a.py", f'class TestA:\n    """FR-002"""\n{_SUITE_TESTS}', ["a", "abc"]),
        (
            "a.test.ts",
            "describe('FR-001, FR-002', () => {\n  it('FR-001 a', () => run())\n"
            "  it('FR-002 b', () => run())\n  it('c', () => run())\n})\n",
            ["ac", "bc"],
        ),
    ],
)
def test_a_tests_own_id_narrows_the_description_of_its_suite(temp_project, path, text, expected):
    spec = "- **FR-001**: It MUST add.\n- **FR-002**: It MUST sum.\n"
    temp_project.write({"specs/001-cart/spec.md": spec, path: text})
    tests_by_key = get_trace_field(temp_project, "tests")
    assert ["".join(t["name"][-1] for t in tests) for tests in tests_by_key.values()] == expected
