"""Resolution of links in and into specs."""

import pytest

from specrail_analyzers.project import Project
from tests.support.markers import check_diagnostics
from tests.support.samples import CART_SPEC, OPENSPEC

BROKEN = "broken-link"
TARGETS = {
    **CART_SPEC,
    "specs/cart/my plan.md": "# Plan\n## Größe & `code`\n## Step\n## Step\n<a id='hand'></a>\n",
    "src/cart.py": "one = 1\ntwo = 2\n",
    "tests/test_cart.py": "class TestCart:\n    def test_sum(self):\n        pass\n",
}


# spec: SR-LIVE-R009
def test_links_in_a_spec(temp_project):
    spec = """
        # Cart
        [a](my%20plan.md) [b](<my plan.md#größe--code>) [c](my%20plan.md#step-1) [d](#cart)
        [e](my%20plan.md#hand) [f](../../src/cart.py#L2) [g](/src/cart.py) [h](../../src)
        [i](requirements.md#CART-R001) tests/test_cart.py::TestCart::test_sum
        [j](https://example.com/gone.md) [k](mailto:a@example.com) [l](../../../other/repo.md)
        [t](…) [u](...) [v](docs/…/plan.md)

        [m](«gone.md») [n](«my%20plan.md#step-2») [o](«#basket») ![p](«gone.png»)
        [q](«../../src/cart.py#L3») «tests/test_cart.py::test_gone»
        [r](«Requirements.md») [s][ref]

        [ref]: «../../src/gone.py»
    """
    check_diagnostics(temp_project, TARGETS | {"specs/cart/spec.md": spec}, BROKEN)


@pytest.mark.parametrize("anchor", ["xtep-123-of-checkout", "step-123-of-chekout"])
def test_a_typo_at_either_end_gets_a_suggestion_among_many_headings(temp_project, anchor):
    headings = "".join(f"## Step {number} of checkout\n" for number in range(300))
    files = {"specs/cart/plan.md": headings, "specs/cart/spec.md": f"[a](«plan.md#{anchor}»)"}
    [diagnostic] = check_diagnostics(temp_project, TARGETS | files, BROKEN)
    assert diagnostic["message"].endswith("Did you mean #step-123-of-checkout?")


def test_a_quoted_path_leads_to_its_file_once_that_exists(temp_project):
    project = Project.open(temp_project.write({"specs/cart/spec.md": "In `src/cart.py:2`."}).root)
    assert project.find_symbol_at("specs/cart/spec.md", 1, 6) is None
    project.set_buffer("src/cart.py", TARGETS["src/cart.py"])
    [target] = project.find_symbol_at("specs/cart/spec.md", 1, 6).targets
    assert (target.path, target.span.line) == ("src/cart.py", 2)


def test_only_links_into_a_spec_are_checked(temp_project):
    files = {
        "README.md": "[a](specs/cart/requirements.md) [b](«specs/cart/gone.md») [c](docs/gone.md)",
        "a.py": "# «specs/cart/gone.md», specs/cart/requirements.md and docs/gone.md",
    }
    check_diagnostics(temp_project, TARGETS | files, BROKEN)


def test_a_quoted_path_may_be_planned_or_deleted(temp_project):
    files = {
        "specs/cart/spec.md": "`src/planned.py` `specs/old/spec.md`\n```\n[a](gone.md)\n```",
        "a.py": 'SAMPLE = "specs/cart/gone.md"',
    }
    check_diagnostics(temp_project, TARGETS | files)


def test_an_openspec_heading_is_cited_by_its_anchor(temp_project):
    code = """
        # @spec openspec/specs/cart/spec.md#requirement-sum-lines
        # @spec openspec/specs/cart/spec.md#CART-002
        # @spec «openspec/specs/cart/spec.md#requirement-sum-line»
    """
    [diagnostics] = check_diagnostics(
        temp_project, {"openspec/specs/cart/spec.md": OPENSPEC, "a.py": code}, BROKEN
    )
    assert "Did you mean #requirement-sum-lines?" in diagnostics["message"]
    temp_project.commit()
    assert {row["state"] for row in temp_project.run_json("trace")["requirements"]} == {"LANDED"}


def test_a_link_to_an_archived_change_suggests_its_new_path(temp_project):
    moved = "openspec/changes/archive/2026-03-01-tax/tasks.md"
    files = {moved: "- [x] 1 Do it", "a.py": "# «openspec/changes/tax/tasks.md#task-1»"}
    [diagnostics] = check_diagnostics(temp_project, files, BROKEN)
    assert f"Did it move to {moved}?" in diagnostics["message"]


@pytest.mark.parametrize("target", ["cart.py", "notes.md"])
def test_line_link_follows_edits_of_its_target(temp_project, target):
    spec = f"- **FR-001**: See [the code](../{target}#L3).\n"
    project = Project.open(temp_project.write({"specs/a.md": spec, target: "a\nb\nc\n"}).root)
    for text, expected_count in [(None, 0), ("a\nb\n", 1), ("a\nc\n", 1), ("a\nb\nd\n", 0)]:
        project.set_buffer(target, text)
        assert [d.code for d in project.get_diagnostics()].count("broken-link") == expected_count
