"""tracey's rules and tags, and the editor features that every dedicated format shares."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specrail.lifecycle.requirement_tasks import create_task
from specrail_analyzers.project import Project
from specrail_analyzers.specs.dialects.tracey import Tracey
from tests.support.formats import apply_edits, get_findings, get_requirements, get_states

SPEC_PATH = "docs/specs/cart.md"
SPEC = """\
# Cart

r[cart.sum]
The cart MUST sum its lines.

> r[cart.tax+2]
> Tax MUST be added.
>
> It is rounded half up.
"""
CONFIG_PATH = ".config/tracey/config.styx"
CONFIG = """\
specs (
  {
    name shop
    include (manual/**/*.md manual/*.adoc)
    impls ({name rust, include (src/**/*.rs), exclude (src/generated/**)})
  }
)
"""


def make_test(comment):
    return f"// {comment}\n#[test]\nfn sums() {{\n    assert!(sum());\n}}\n"


# spec: SR-TRACE-R101
def test_rules_are_read(temp_project):
    text = (
        f"{SPEC}\nSee r[cart.inline].\nr[cart.wrapped] is prose.\n\n```\nr[cart.example]\n```\n\n"
        "r[cart.link](a.md)\n\n## Old\nr[cart.old status=removed]\nGone.\n\n"
        "r[cart.list] It MUST show:\n\n- a price\n\nOther text.\n"
    )
    catalog = Project.open(temp_project.write({SPEC_PATH: text}).root).requirements
    assert [(r.id, r.definition.revision, r.is_retired, r.definition.text) for r in catalog] == [
        ("cart.sum", "1", False, "The cart MUST sum its lines."),
        ("cart.tax", "2", False, "Tax MUST be added.\n\nIt is rounded half up."),
        ("cart.old", "1", True, "Gone."),
        ("cart.list", "1", False, "It MUST show:\n\n- a price"),
    ]


# spec: SR-TRACE-R101
@pytest.mark.parametrize(
    ("path", "text", "expected_state"),
    [
        ("src/a.rs", "// r[impl cart.sum]\nfn sum() {}\n", "LANDED"),
        ("src/a.rs", "/* See r[cart.sum+1]. */\nfn sum() {}\n", "LANDED"),
        ("src/a.py", 'def sum():\n    """r[impl cart.sum]"""\n', "LANDED"),
        ("src/a.rs", "// r[depends cart.sum] r[related cart.sum]\n", "SPECIFIED"),
        ("src/a.rs", "// TODO: r[impl cart.sum]\n", "SPECIFIED"),
        ("src/a.rs", "// h2[impl cart.sum]\n", "SPECIFIED"),
        ("src/a.rs", "// r[verify cart.sum]\nfn sum() {}\n", "SPECIFIED"),
        ("src/a.rs", make_test("r[verify cart.sum]"), "VERIFIED"),
        ("src/a.rs", make_test("r[impl cart.sum]"), "SPECIFIED"),
        ("src/a.rs", make_test("r[verify cart.sum]\n#[ignore]"), "SPECIFIED"),
        ("a.test.js", "test('a', () => {\n  // r[verify cart.sum]\n  sum();\n});\n", "VERIFIED"),
        (
            "a.test.js",
            "// r[verify cart.sum]\ndescribe('s', () => {\n  it('a', () => sum());\n});\n",
            "VERIFIED",
        ),
        (
            "a.test.js",
            "describe('s', () => {\n  it('a', () => sum());\n  // r[verify cart.sum]\n});\n",
            "SPECIFIED",
        ),
        ("tests/a.bats", '# r[verify cart.sum]\n@test "sums" {\n  sum\n}\n', "VERIFIED"),
    ],
)
def test_tag_determines_state(temp_project, path, text, expected_state):
    temp_project.commit(files={SPEC_PATH: SPEC, path: text})
    assert get_states(temp_project)["cart.sum"] == expected_state


# spec: SR-TRACE-R100
@pytest.mark.parametrize(
    ("text", "expected_findings"),
    [
        ("// r[impl cart.gone]", [(1, "unknown-requirement")]),
        ("// r[cart.gone]", [(1, "unknown-requirement")]),
        ("// r[impl cart.tax]", [(1, "stale-evidence")]),
        ("// r[impl cart.tax+3]", [(1, "stale-evidence")]),
        ("// r[impl cart.tax+2]", []),
        ("// let x = r[i] + attr[a.b];", []),
        ('fn a() { r[cart.gone]; "// r[impl cart.gone]"; }', []),
        ("// Write `r[impl cart.gone]`.", []),
        ("/// ```\n/// r[impl a.b]\n/// ```\n/// r[impl a.b]", [(4, "unknown-requirement")]),
        (
            "// @tracey:ignore-next-line\n// r[impl a.b]\n// r[impl a.b]",
            [(3, "unknown-requirement")],
        ),
        (
            "// @tracey:ignore-start\n// r[impl a.b]\n// @tracey:ignore-end\n// r[impl a.b]",
            [(4, "unknown-requirement")],
        ),
    ],
)
def test_tag_diagnostics(temp_project, text, expected_findings):
    temp_project.write({SPEC_PATH: SPEC, "src/a.rs": f"{text}\n"})
    assert get_findings(temp_project) == [("src/a.rs", *entry) for entry in expected_findings]


# spec: SR-TRACE-R101
def test_config_selects_specs_and_code(temp_project):
    unknown_tag = "// r[impl cart.gone]\n"
    temp_project.write(
        {
            CONFIG_PATH: CONFIG,
            "manual/cart.md": SPEC,
            "manual/mail.adoc": "= Mail\n\nr[mail]\nIt MUST send.\n\n----\n\nr[sample]\n----\n",
            "docs/specs/draft.md": SPEC,
            **dict.fromkeys(["src/a.rs", "src/generated/b.rs", "examples/c.rs"], unknown_tag),
        }
    )
    assert list(get_requirements(temp_project)) == ["cart.sum", "cart.tax", "mail"]
    assert get_findings(temp_project) == [("src/a.rs", 1, "unknown-requirement")]


# spec: SR-TRACE-R101
def test_prefix_selects_among_specs_with_equal_ids(temp_project):
    files = {
        CONFIG_PATH: "specs ({name shop, include (a.md), impls ({})}\n{name http, include (b.md)})",
        "a.md": "r[api.format]\nJSON.\n\nr[api.size]\nSmall.\n",
        "b.md": "h2[api.format]\nFrames.\n",
        "src/a.rs": "// h2[impl api.format]\n// h2[impl api.size]\n",
    }
    temp_project.commit(files=files)
    temp_project.commit("Limit\n\nSpec: shop/api.size", {"src/b.rs": "fn limit() {}\n"})
    assert get_states(temp_project) == {
        "shop/api.format": "SPECIFIED",
        "shop/api.size": "LANDED",
        "http/api.format": "LANDED",
    }
    assert get_findings(temp_project) == [("src/a.rs", 2, "unknown-requirement")]


# spec: SR-TRACE-R100
def test_spec_line_lands_a_free_form_id(temp_project):
    temp_project.commit(files={SPEC_PATH: SPEC})
    temp_project.commit("Add tax\n\nSpec: cart.tax+2", {"src/a.rs": "fn tax() {}\n"})
    assert get_states(temp_project) == {"cart.sum": "SPECIFIED", "cart.tax": "LANDED"}


# spec: SR-TRACE-R100
def test_commit_that_changes_only_a_spec_lands_nothing(temp_project):
    spec = "[DOCUMENT]\nTITLE: Cart\n\n[REQUIREMENT]\nUID: CART-1\nSTATEMENT: It sums.\n"
    temp_project.commit("Specify sums\n\nSpec: CART-1", {"cart.sdoc": spec})
    assert get_states(temp_project) == {"CART-1": "SPECIFIED"}


# spec: SR-TRACE-R103
def test_quick_fix_updates_the_version(temp_project):
    temp_project.write({SPEC_PATH: SPEC, "src/a.rs": "// é r[impl cart.tax]\n"})
    project = Project.open(temp_project.root)
    [diagnostic] = [d for d in project.get_diagnostics() if d.code == "stale-evidence"]
    [fix] = project.get_quick_fixes(diagnostic)
    apply_edits(temp_project, fix.edits)
    assert temp_project.read("src/a.rs") == "// é r[impl cart.tax+2]\n"


def test_an_outdated_tag_links_to_the_rule_after_the_rule_moves(temp_project):
    temp_project.write({SPEC_PATH: SPEC, "src/a.rs": "// r[impl cart.tax]\n"})
    project = Project.open(temp_project.root)
    for text, expected_line in ((SPEC, 6), (f"\n{SPEC}", 7)):
        project.set_buffer(SPEC_PATH, text)
        [diagnostic] = project.get_diagnostics("src/a.rs")
        assert diagnostic.related[0].span.line == expected_line


# spec: SR-TRACE-R103
def test_rename_keeps_versions_and_commits(temp_project):
    temp_project.commit(files={SPEC_PATH: f"{SPEC}\nSee `r[cart.tax]`.\n"})
    temp_project.commit("Add tax\n\nSpec: cart.tax", {"src/a.rs": "// r[depends cart.tax+2]\n"})
    project = Project.open(temp_project.root)
    [requirement] = project.find_renamable_symbol("src/a.rs", 1, 15).requirements
    apply_edits(temp_project, project.compute_rename_edits(requirement, "tax.total").text_edits)
    assert temp_project.read("src/a.rs") == "// r[depends tax.total+2]\n"
    assert "cart.tax]" not in temp_project.read(SPEC_PATH)
    assert get_states(temp_project) == {"cart.sum": "SPECIFIED", "tax.total": "LANDED"}


# spec: SR-TRACE-R103
def test_completion_binding_and_build_use_the_notation(temp_project):
    files = {"src/a.rs": "// r[impl cart.t\n", "tests/tax.rs": make_test("Adds tax.")}
    project = Project.open(temp_project.write({SPEC_PATH: SPEC, **files}).root)
    span, completions = project.complete_id("src/a.rs", 1, 17)
    assert (span.column, [completion.text for completion in completions]) == (11, ["cart.tax+2"])
    fixes = project.iter_binding_fixes("tests/tax.rs", 3)
    assert {fix.edits[0].text for fix in fixes} == {
        "// r[verify cart.sum]\n",
        "// r[verify cart.tax+2]\n",
    }
    statuses = {r.key: project.get_status(r) for r in project.requirements}
    criterion = create_task(statuses, "cart.tax", []).acceptance_criteria[-1]
    assert "`r[verify cart.tax+2]`" in criterion
    assert "`r[impl cart.tax+2]`" in criterion


# spec: SR-TRACE-R100
def test_unused_format_is_not_imported(temp_project):
    spec = "- **CART-001**: It sums.\n\nusers[3] is a subscript.\n"
    temp_project.write({"specs/a.md": spec, "a.rs": "// r[impl a.b]\n"})
    script = (
        "import sys; from specrail_analyzers.project import Project; "
        "list(Project.open(sys.argv[1]).get_diagnostics()); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script, temp_project.root], text=True)
    names = {module.rpartition(".")[2] for module in modules.split()}
    assert names & {"notation_registry", "tracey", "openfasttrace"} == {"notation_registry"}


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*SPEC.encode().splitlines(), *b"r [ ] ( { ``` \xff".split()])))
def test_id_ranges_match_the_source(lines):
    source = b"\n".join(lines)
    spec = Tracey({CONFIG_PATH: source}).read_spec(SPEC_PATH, source)
    for entry in [*spec.items, *spec.tags] if spec else ():
        assert source[slice(*entry.id_range)].decode() == entry.id


# spec: SR-TRACE-R105
def test_old_version_prevents_verified(temp_project):
    test = "// r[verify cart.tax]\n#[test]\nfn taxes() { assert!(tax()); }\n"
    temp_project.commit(files={SPEC_PATH: SPEC, "tests/tax.rs": test})
    assert get_findings(temp_project) == [("tests/tax.rs", 1, "stale-evidence")]
    [_, status] = Project.open(temp_project.root).get_trace().requirements
    assert (status.state, status.needs_only_test) == ("LANDED", False)
    task = create_task({"cart.tax": status}, "cart.tax", [])
    assert "tests/tax.rs:1 cites revision 1" in task.landing_caveat
    temp_project.commit(files={"tests/tax.rs": test.replace("tax]", "tax+2]")})
    assert get_states(temp_project)["cart.tax"] == "VERIFIED"


# spec: SR-TRACE-R101
def test_config_enables_ids_without_a_dot(temp_project):
    temp_project.write({CONFIG_PATH: CONFIG, "manual/cart.md": "r[total]\nIt sums.\n"})
    assert list(get_states(temp_project)) == ["total"]


def test_mdx_file_is_a_spec(temp_project):
    temp_project.write({f"{SPEC_PATH}x": SPEC})
    assert list(get_requirements(temp_project)) == ["cart.sum", "cart.tax"]
