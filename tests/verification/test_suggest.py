"""`specrail suggest` and "Bind a test…", which rank existing tests for a requirement."""

import pytest
from lsprotocol import types

from tests.support.editor import start_editor
from tests.support.markers import make_requirements_table
from tests.support.neovim import run_scenario
from tests.support.projects import InProcessProject

SPEC = "specs/cart/requirements.md"
TOTAL, DISCOUNT, LIMIT = "CART-R001", "CART-R002", "CART-R003"
CART_TESTS = f"""\
import pytest


# spec: {TOTAL}
def test_total():
    assert total([1, 2]) == 3


class TestCoupons:
    @pytest.mark.slow
    def test_coupon_halves_totals(self):
        assert total([4], coupon) == 2


@pytest.mark.skip
def test_coupon_halves_the_total_later():
    assert coupon


def test_unrelated():
    assert greet()
"""
CART_PROJECT = {
    SPEC: make_requirements_table(
        f"{TOTAL} **Total.** The cart sums its lines.",
        f"{DISCOUNT} **Discount.** A coupon halves the total.",
        f"{LIMIT} **Limit.** Ten items fill a basket.",
        "CART-R004 **RETIRED.** A coupon is printed.",
    ),
    "tests/test_cart.py": CART_TESTS,
    "tests/helpers.py": "def test_coupon_halves_the_total():\n    assert coupon\n",
}
MAIL_SPEC = "# Mail\n\n- **FR-001**: A rejected message is retried.\n"
RETRY_TEST = "def test_retries_message():\n    assert send()\n"
TIED_TESTS = {f"tests/test_{name}.py": RETRY_TEST for name in ("alpha", "omega")}


@pytest.fixture
def project(tmp_path):
    return InProcessProject(tmp_path / "project")


def run_suggest(project, *arguments):
    output = project.run_json("suggest", *arguments)
    assert output["version"] == 1
    return {entry["key"]: entry["tests"] for entry in output["requirements"]}


def list_suggested_paths(project):
    return [test["path"] for test in run_suggest(project)["001-mail/FR-001"]]


# spec: SR-VERIFY-R017
def test_unbound_requirements_get_enabled_tests_best_first(project):
    suggestions = run_suggest(project.write(CART_PROJECT))
    assert list(suggestions) == [DISCOUNT, LIMIT]
    best, other = suggestions[DISCOUNT]
    assert best.pop("score") > other["score"]
    assert best == {"path": "tests/test_cart.py", "line": 11, "name": "test_coupon_halves_totals"}
    assert other["name"] == "test_total"
    assert suggestions[LIMIT] == []
    assert run_suggest(project, DISCOUNT)[DISCOUNT][1] == other
    assert "tests/test_cart.py:11 test_coupon_halves_totals" in project.run("suggest").stdout
    assert project.run("suggest", TOTAL).stdout == "No requirement needs a bound test.\n"
    assert project.run("suggest", "CART-R009").returncode == 2


def test_the_scans_of_tests_are_cached_beside_an_earlier_analysis(project, monkeypatch):
    # A file that changed a moment ago is not cached.
    monkeypatch.setattr("specrail_analyzers.workspace.vfs.is_racy", lambda *_: False)
    project.commit(files=CART_PROJECT)
    project.run_json("trace")
    expected = run_suggest(project)
    monkeypatch.setattr("specrail_analyzers.ide.suggestions.corpus.TestIndex", None)
    assert run_suggest(project) == expected


# spec: SR-VERIFY-R018
def test_a_suggestion_changes_no_state_and_no_file(project):
    project.commit(files=CART_PROJECT)
    trace = project.run_json("trace")
    assert run_suggest(project)[DISCOUNT]
    assert project.run_json("trace") == trace
    assert not project.run_git("status", "--porcelain", "--ignored")


# spec: SR-VERIFY-R017
@pytest.mark.parametrize(
    "files",
    [
        {"specs/001-mail/tasks.md": "- [ ] T001 Cover FR-001 in tests/test_omega.py\n"},
        {"specs/001-mail/tasks.md": "- [ ] T001 Build FR-001 in src/omega.py\n"},
        {"src/omega.py": "# 001-mail/FR-001\n"},
        {"tests/test_omega.py": f"{RETRY_TEST}    assert 1, '001-mail/FR-001'\n"},
        {"tests/test_omega.py": f"{RETRY_TEST}\n\nNOTE = 'Spec 001'\n"},
    ],
)
def test_tasks_and_citations_break_a_tie(project, files):
    project.write({"specs/001-mail/spec.md": MAIL_SPEC, **TIED_TESTS})
    assert list_suggested_paths(project) == ["tests/test_alpha.py", "tests/test_omega.py"]
    project.write(files)
    assert list_suggested_paths(project) == ["tests/test_omega.py", "tests/test_alpha.py"]


# spec: SR-VERIFY-R017
def test_history_is_the_same_when_it_is_read_in_batches(project, monkeypatch):
    project.commit(files={"tests/test_alpha.py": RETRY_TEST})
    project.commit("Change nothing")
    project.commit(files={"specs/001-mail/plan 1.md": "# Plan\n"})
    project.commit(files={"specs/001-mail/spec.md": MAIL_SPEC, **TIED_TESTS})
    project.commit(files={"README.md": "# Mail\n"})
    expected = run_suggest(project)
    monkeypatch.setattr("specrail_analyzers.git.added_lines._MAX_BATCH_PATH_COUNT", 1)
    assert run_suggest(project) == expected
    assert list_suggested_paths(project) == ["tests/test_omega.py", "tests/test_alpha.py"]


# spec: SR-VERIFY-R017
def test_the_best_of_many_tests_is_first_and_ties_keep_their_order(project):
    tests = {f"tests/test_{index:03}.py": RETRY_TEST for index in range(120)}
    tests["tests/test_119.py"] = RETRY_TEST.replace("retries", "retries_rejected")
    project.write({"specs/001-mail/spec.md": MAIL_SPEC, **tests})
    assert list_suggested_paths(project) == [f"tests/test_{i:03}.py" for i in (119, 0, 1, 2, 3)]


# spec: SR-VERIFY-R017
def test_the_test_that_was_committed_with_the_requirement_is_first(project):
    project.commit(files={"tests/test_alpha.py": RETRY_TEST})
    project.commit(files={"specs/001-mail/spec.md": MAIL_SPEC, "tests/é b/test_z.py": RETRY_TEST})
    project.commit(files={"tests/test_beta.py": RETRY_TEST})
    assert list_suggested_paths(project)[0] == "tests/é b/test_z.py"


def test_a_nested_project_has_its_own_tests_with_paths_from_the_root(project):
    files = {"specrail.toml": "", "specs/001-mail/spec.md": MAIL_SPEC, "test_a.py": RETRY_TEST}
    nested_files = {f"mail/{path}": text for path, text in files.items()}
    project.commit(files={"specrail.toml": "", **TIED_TESTS, **nested_files})
    assert list_suggested_paths(project) == ["mail/test_a.py"]


def test_text_without_spaces_matches_a_title(project):
    tests = "it('合計を表示する', () => { f() })\nit('メールを再送する', () => { f() })\n"
    project.write({"specs/001-mail/spec.md": "- **FR-001**: 失敗したメールは再送される。\n"})
    project.write({"mail.test.ts": tests})
    assert run_suggest(project)["001-mail/FR-001"][0]["line"] == 2


async def bind_test(editor, picks):
    @editor.client.feature(types.WORKSPACE_APPLY_EDIT)
    def apply_edit(params):
        editor.apply(params.edit)
        return types.ApplyWorkspaceEditResult(True)

    editor.set_text(SPEC)
    await editor.run_code_action(SPEC, DISCOUNT, "Bind a test…", picks)


# spec: SR-VERIFY-R019
@pytest.mark.parametrize(
    ("other_files", "binding"),
    [
        ({}, f"# spec: {DISCOUNT}"),
        (
            {
                f"tests/test_{name}.py": f'@pytest.mark.spec("{TOTAL}")\ndef test_a():\n    f()\n'
                for name in "ab"
            },
            f'@pytest.mark.spec("{DISCOUNT}")',
        ),
    ],
)
async def test_the_confirmed_test_is_bound_in_the_projects_notation(project, other_files, binding):
    async with start_editor(project.write(CART_PROJECT | other_files)) as editor:
        editor.set_text("tests/test_cart.py", f"\n{CART_TESTS}")
        await bind_test(editor, ["test_coupon_halves_totals"])
        expected = CART_TESTS.replace("    @pytest", f"    {binding}\n    @pytest")
        assert editor.get_text("tests/test_cart.py") == f"\n{expected}"
        assert editor.client.shown_documents[-1].uri == editor.to_uri("tests/test_cart.py")
        assert "Bind a test…" not in await editor.get_code_actions(SPEC, DISCOUNT)


# spec: SR-VERIFY-R018
async def test_dismissing_the_prompt_binds_nothing(project):
    async with start_editor(project.write(CART_PROJECT)) as editor:
        await bind_test(editor, [])
        assert editor.prompts[-1].actions[0].title.startswith("test_coupon_halves_totals")
        assert editor.get_text("tests/test_cart.py") == CART_TESTS


@pytest.mark.end_to_end
def test_neovim_binds_the_selected_test(temp_project):
    temp_project.commit(files=CART_PROJECT)
    run_scenario(temp_project, "suggesting")
