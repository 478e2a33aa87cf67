"""An edit re-evaluates only what depends on it, and must miss nothing that does."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specrail_analyzers.project import Project

IDS = ["A-001", "A-001.1", "A-001.1.1", "A-001.2", "A-002", "A-002a", "FR-001", "FR-002"]
WORDS = [
    *("Text.", "Other words.", "**RETIRED**", "Depends: A-002.", "<!-- specrail: optional -->"),
    "<!-- specrail: was A-009 until 2999-01-01T00:00:00Z -->",
]
ROWS = st.lists(st.tuples(st.sampled_from(IDS), st.sampled_from(WORDS)), max_size=4)
# The first row keeps each spec's prefixes unchanged, because new prefixes rebuild the analysis.
SPECS = {
    "specs/a.md": "- **A-900**: One.\n- **FR-900**: One.\n",
    "specs/b.md": "- **A-901**: One.\n- **FR-901**: One.\n",
    "specs/001-cart/spec.md": "- **A-902**: One.\n- **FR-902**: One.\n",
    "specs/002-mail/spec.md": "- **A-903**: One.\n- **FR-903**: One.\n",
}
CODE = {
    "a.py": "# A-001.1.1, A-002a\n# 001-cart FR-002\n# A-009\n# specs/a.md#A-001.2",
    # Each file has one citation, so that no other one invalidates it.
    "adjacent.py": "# 002-mail FR-001",
    "ambiguous.py": "# FR-002",
    "clause.py": "# A-002a",
    "header.py": "# Feature: 001-cart\n\n# FR-001",
    "line.py": "# 001-cart and 002-mail both need FR-002",
    "number.py": "# FR-002-001",
    "specs/001-cart/plan.md": "As in 002-mail.\n\nSee FR-001.",
    "specs/002-mail/tasks.md": "- [x] T001 Send it (FR-002)",
    "tests/test_a.py": """
        def test_a_001_1_1(): run()
        def test_fr_001(): run()
        def test_it(): run()  # spec: A-002
    """,
}


def get_results(project):
    return project.get_diagnostics(), project.get_trace()


def test_any_spec_edits_match_a_fresh_run(temp_project):
    temp_project.commit("Build\n\nSpec: A-009, A-001.1", SPECS | CODE)
    temp_project.commit("Build\n\nSpec: FR-001\nSpec: specs/b.md#A-002", {"b.py": ""})
    temp_project.commit("Specify", {"specs/a.md": f"{SPECS['specs/a.md']}- **A-002**: Text.\n"})
    temp_project.commit("Implement A-002 and FR-900", {"c.py": ""})
    temp_project.commit("Specify", SPECS)

    @settings(max_examples=20)
    @given(st.lists(st.tuples(st.sampled_from(list(SPECS)), ROWS), min_size=3, max_size=8))
    def apply_edit(edits):
        incremental, fresh = Project.open(temp_project.root), Project.open(temp_project.root)
        for path, rows in edits:
            get_results(incremental)
            text = SPECS[path] + "".join(f"- **{name}**: {words}\n" for name, words in rows)
            for project in (incremental, fresh):
                project.set_buffer(path, text)
        assert get_results(incremental) == get_results(fresh)

    apply_edit()


CART = "specs/001-cart/spec.md"
DELIVERED = {
    CART: "# Cart\n\n### FR-001: Add\n\nIt adds.\n\n### FR-002: Clear\n\nIt clears.\n\n"
    "## More\n\n- [ ] **FR-003**: It sorts.\n- **FR-004**: It saves.\n- **FR-005**: It loads.\n",
    "specs/001-cart/tasks.md": "- [ ] T001 Save it (FR-004)\n",
    "cart.py": "# FR-001\n",
    "tests/test_cart.py": "def test_it():\n    # spec: FR-002\n    assert run()\n",
    "tests/test_link.py": f"def test_link():\n    # spec: {CART}#fr-002-clear\n    assert run()\n",
}


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        pytest.param("cart.py", "\n", "\nrun()\n", id="stale evidence gains an uncommitted change"),
        pytest.param("tests/test_cart.py", "def", "\ndef", id="a bound test moves"),
        pytest.param("tests/test_cart.py", "FR-002", "FR-005", id="a test is bound elsewhere"),
        pytest.param("specs/001-cart/tasks.md", "[ ]", "[x]", id="a task is checked"),
        pytest.param("specs/001-cart/tasks.md", "FR-004", "FR-005", id="a task is reassigned"),
        pytest.param(CART, "[ ]", "[x]", id="a definition is checked"),
        pytest.param(CART, ": Clear", ": Empty", id="a linked heading is renamed"),
        pytest.param(CART, "It saves.", "It loads.", id="another requirement takes an old text"),
        pytest.param(CART, "**FR-005**", "**FR-006**", id="a dependency is renumbered"),
    ],
)
def test_an_edit_and_its_undo_match_a_fresh_run(temp_project, path, old, new):
    temp_project.commit("Specify", DELIVERED)
    temp_project.commit("Implement FR-005", {"load.py": ""})
    spec = DELIVERED[CART].replace("adds.", "adds twice. Depends: FR-005.")
    files = DELIVERED | {CART: spec.replace("It loads.", "It loads lazily.")}
    temp_project.commit("Reword", {CART: files[CART]})
    incremental = Project(str(temp_project.root), cache=False)
    previous_results = get_results(incremental)
    for text in (files[path].replace(old, new), files[path]):
        fresh = Project(str(temp_project.root), cache=False)
        for project in (incremental, fresh):
            project.set_buffer(path, text)
        assert get_results(incremental) == get_results(fresh) != previous_results
        previous_results = get_results(fresh)


def test_an_edit_keeps_the_statuses_that_it_does_not_affect(temp_project):
    temp_project.commit("Specify", DELIVERED)
    project = Project(str(temp_project.root), cache=False)
    before = project.get_trace().requirements
    for path in ("cart.py", "tests/test_cart.py", "specs/001-cart/tasks.md"):
        project.set_buffer(path, f"{DELIVERED[path]}\n")
    project.set_buffer(CART, DELIVERED[CART].replace("It saves.", "It stores."))
    after = project.get_trace().requirements
    derived_ids = [
        new.requirement.id for old, new in zip(before, after, strict=True) if new is not old
    ]
    assert derived_ids == ["FR-004"]


def test_an_ambiguous_citation_leads_to_the_current_lines_of_its_candidates(temp_project):
    specs = {f"specs/{name}/spec.md": "- **FR-001**: One.\n" for name in ("001-cart", "002-mail")}
    project = Project.open(temp_project.write(specs | {"a.py": "# FR-001"}).root)
    project.get_diagnostics()
    project.set_buffer("specs/002-mail/spec.md", "\n\n- **FR-001**: One.\n")
    assert [target.span.line for target in project.find_symbol_at("a.py", 1, 4).targets] == [1, 3]


def test_a_parent_updates_when_a_child_in_another_file_is_removed(temp_project):
    files = {"specs/a.md": "- **A-001**: Parent.", "specs/b.md": "- **A-002**: Other.\n"}
    project = Project.open(temp_project.write(files).root)
    for child, expected in (("- **A-001.1**: Child.", ("A-001.1",)), ("", ())):
        project.set_buffer("specs/b.md", files["specs/b.md"] + child)
        assert project.get_trace().requirements[0].children == expected


def test_a_link_updates_when_its_heading_changes(temp_project):
    files = {"specs/a.md": "[Steps](../plan.md#steps)", "plan.md": "# Steps"}
    project = Project.open(temp_project.write(files).root)
    assert project.get_diagnostics() == []
    project.set_buffer("plan.md", "# Order")
    assert [diagnostic.code for diagnostic in project.get_diagnostics()] == ["broken-link"]
