"""Writing a spec: free IDs, feature names, duplicates, the order of references, and hints."""

from textwrap import dedent

import pytest
from lsprotocol import types

from specrail_analyzers.project import Project
from tests.support.editor import start_editor
from tests.support.formats import apply_edits
from tests.support.markers import make_requirements_table
from tests.support.samples import CART, CART_SPEC, FEATURES, KIRO, OPENSPEC

PLAIN = "specs/cart.md"
KIRO_PATH = ".kiro/specs/mail/requirements.md"
MAIL = "specs/002-mail/spec.md"
SUM = "- **CART-001**: The cart sums its lines.\n"
MERGE = "- **CART-002**: Equal items share a line.\n"
COUPON = "- **CART-002**: A coupon lowers the total.\n"
STRICTDOC = "[DOCUMENT]\nTITLE: Loans\n\n[REQUIREMENT]\nUID: LOAN-9\nSTATEMENT: It shall lend.\n"
NEED = ".. req:: Sum\n   :id: CART_001\n\n   It shall sum.\n\n"


def complete_free_ids(temp_project, path, text):
    """Return the free IDs that are offered at the ¦ marker, or else at the end of `text`."""
    project = Project(str(temp_project.root), cache=False)
    project.set_buffer(path, text.replace("¦", ""))
    lines = text.partition("¦")[0].split("\n")
    span, _ = project.complete_id(path, len(lines), len(lines[-1]) + 1)
    return [free_id.id for free_id in project.complete_free_id(path, span)]


def list_duplicate_lines(project):
    diagnostics = project.get_diagnostics()
    return [(d.path, d.span.line) for d in diagnostics if d.code == "duplicate-requirement"]


# spec: SR-LIVE-R030
@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        (PLAIN, f"{SUM}{MERGE}- **CART-", ["CART-003"]),
        (PLAIN, f"- **ca¦**: New.\n{SUM}{MERGE}", ["CART-003"]),
        (PLAIN, f"{SUM}- **CART-00¦**: New.\n", ["CART-002"]),
        (PLAIN, f"{SUM}\n## Renewals (CART-", ["CART-002"]),
        (PLAIN, f"{SUM}- **TAX-9**: Tax.\n- **", ["TAX-10", "CART-002"]),
        (PLAIN, f"{SUM}- **CART-001.", ["CART-001.1"]),
        (PLAIN, f"{SUM}- **CART-001.1**: Part.\n- **CART-", ["CART-001.2", "CART-002"]),
        (PLAIN, "## A-099: A\n\n## A-100a: B\n\n## A-", ["A-101"]),
        (PLAIN, f"{SUM}- ~~**CART-002**: Gone.~~\n- **CART-", ["CART-003"]),
        (PLAIN, f"{SUM[:-1]} <!-- specrail: was CART-007 until 2020-01-01 -->\n- C", ["CART-008"]),
        (PLAIN, f"{SUM}\n`CART-002` was removed.\n\n- **CART-", ["CART-003"]),
        (PLAIN, f"{SUM}\nThis follows from CART-", []),
        (PLAIN, "| N | ID | Text |\n|-|-|-|\n| 1 | X-01 | It must. |\n| 2 | X-", ["X-02"]),
        (PLAIN, "| ID | Depends |\n|-|-|\n| X-01 | It must. |\n| X-02 | X-", []),
        (PLAIN, "<table>\n<tr><td>X-01</td><td>It must.</td></tr>\n<tr><td>X-", ["X-02"]),
        ("specs/cart/more.md", "---\nid: CART-", []),
        ("specs/more.md", "---\nid: CART-", ["CART-R003"]),
        (CART, dedent(CART_SPEC[CART]).rstrip() + "\n| `CART-", ["CART-R003"]),
        (MAIL, dedent(FEATURES[MAIL]) + "- **FR-", ["FR-003"]),
        ("specs/003-new/spec.md", "# New\n- **FR-", ["FR-001"]),
        ("specs/002-mail/tasks.md", "- [ ] FR-", []),
        (KIRO_PATH, dedent(KIRO) + "\n### Requirement ", ["3"]),
        (KIRO_PATH, "### Requirement 1\n\n1.1 It SHALL send.\n\n1.", ["1.2"]),
        (KIRO_PATH, dedent(KIRO) + "2.", []),
        ("openspec/specs/a/spec.md", dedent(OPENSPEC) + "\n### Requirement: B (CA", ["CART-003"]),
        ("_bmad-output/prd.md", "## Functional Requirements\n\n- FR9: It lends.\n- FR", ["FR10"]),
        (".planning/REQUIREMENTS.md", "- [ ] **AUTH-01**: Log in.\n- [ ] **AU", ["AUTH-02"]),
        ("loans.sdoc", f"{STRICTDOC}\n[REQUIREMENT]\nUID: ", ["LOAN-10"]),
        ("loans.sdoc", f"{STRICTDOC}RELATIONS:\n- TYPE: Parent\n  VALUE: LOAN-", []),
        ("docs/cart.rst", f"{NEED}.. req:: Merge\n   :id: CART_", ["CART_002"]),
        ("cart.py", "# CART-", []),
    ],
)
def test_the_next_free_id_follows_the_format_of_its_series(temp_project, path, text, expected):
    temp_project.write(FEATURES | ({} if path == PLAIN else CART_SPEC))
    assert complete_free_ids(temp_project, path, text) == expected


# spec: SR-LIVE-R030
def test_the_id_of_a_deleted_requirement_is_not_free(temp_project):
    temp_project.commit(files={PLAIN: SUM + MERGE, "specs/tax.md": "Unlike CART-003 of the shop."})
    temp_project.commit(files={PLAIN: SUM, "specs/tax.md": ""})
    assert complete_free_ids(temp_project, PLAIN, f"{SUM}- **CART-") == ["CART-003"]


# spec: SR-LIVE-R031
@pytest.mark.parametrize(
    ("text", "expected_line"),
    [
        (SUM + COUPON + MERGE, 2),
        (SUM + MERGE + COUPON, 3),
        (SUM + COUPON + MERGE.replace("a line", "one line"), 2),
        (SUM + MERGE + MERGE, 3),
    ],
)
def test_the_uncommitted_definition_is_the_duplicate(temp_project, text, expected_line):
    temp_project.commit(files={PLAIN: SUM + MERGE})
    temp_project.write({PLAIN: text})
    project = Project(str(temp_project.root), cache=False)
    assert list_duplicate_lines(project) == [(PLAIN, expected_line)]
    assert project.requirements["CART-002"].title.startswith("Equal items")
    temp_project.commit()
    project.refresh_git()
    assert list_duplicate_lines(project) == [(PLAIN, 3)]


@pytest.mark.end_to_end
def test_a_cached_check_follows_the_commit_of_a_duplicate(temp_project):
    temp_project.commit(files={PLAIN: SUM + MERGE})
    temp_project.write({PLAIN: SUM + COUPON + MERGE})
    assert f"{PLAIN}:2:" in temp_project.run_executable("check").stdout
    temp_project.commit()
    assert f"{PLAIN}:3:" in temp_project.run_executable("check").stdout


def test_a_duplicate_in_an_earlier_file_is_marked(temp_project):
    temp_project.commit(files={PLAIN: SUM + MERGE})
    temp_project.write({"specs/a.md": COUPON})
    assert list_duplicate_lines(Project(str(temp_project.root))) == [("specs/a.md", 1)]


def test_without_a_commit_either_definition_can_be_renumbered(temp_project):
    temp_project.write({PLAIN: SUM + MERGE})
    project = Project(str(temp_project.root), cache=False)
    project.set_buffer(PLAIN, SUM + COUPON + MERGE)
    assert list_duplicate_lines(project) == [(PLAIN, 2)]
    [duplicate] = (d for d in project.get_diagnostics() if d.code == "duplicate-requirement")
    assert [fix.title for fix in project.get_quick_fixes(duplicate)] == [
        "Renumber as CART-003",
        f"Renumber the definition at {PLAIN}:3 as CART-003",
    ]
    temp_project.write({PLAIN: COUPON + SUM + MERGE})
    assert list_duplicate_lines(Project(str(temp_project.root))) == [(PLAIN, 1)]


# spec: SR-LIVE-R031
@pytest.mark.parametrize(
    ("path", "committed", "template", "duplicate_id", "expected_id"),
    [
        (PLAIN, SUM, "- **{0}**: New.\n  - **{0}.1**: Part.\n" + SUM, "CART-001", "CART-002"),
        (KIRO_PATH, dedent(KIRO), "### Requirement {0}\n\n1. It SHALL.\n" + dedent(KIRO), 2, 3),
        ("docs/a.rst", NEED, ".. req:: New\n   :id: {0}\n\n" + NEED, "CART_001", "CART_002"),
        (
            "loans.sdoc",
            STRICTDOC,
            STRICTDOC.replace("UID", "UID: {0}\nSTATEMENT: New.\n\n[REQUIREMENT]\nUID"),
            "LOAN-9",
            "LOAN-10",
        ),
    ],
)
def test_renumbering_edits_only_the_new_definition(
    temp_project, path, committed, template, duplicate_id, expected_id
):
    temp_project.commit(files={path: committed})
    temp_project.write({path: template.format(duplicate_id).encode()})
    project = Project(str(temp_project.root), cache=False)
    duplicate = next(d for d in project.get_diagnostics() if d.code == "duplicate-requirement")
    [fix] = project.get_quick_fixes(duplicate)
    apply_edits(temp_project, fix.edits)
    assert temp_project.read(path) == template.format(expected_id)


# spec: SR-LIVE-R032
@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("# spec: ", ["001-cart/", "002-mail/", "mail/"]),
        ("# spec: ma", ["002-mail/", "mail/"]),
        ("# Feature: 001", ["001-cart"]),
        ("# 002-", ["002-mail/"]),
        ("# 002-mail/", ["FR-001", "FR-002"]),
        ("# spec: mail/2", ["2", "2.1"]),
        ("mail", []),
        ("total = 00", []),
        ("size = mail/", []),
    ],
)
def test_feature_names_are_completed(temp_project, typed, expected):
    temp_project.write({**FEATURES, KIRO_PATH: KIRO, "a.py": typed})
    project, position = Project(str(temp_project.root)), ("a.py", 1, len(typed) + 1)
    completions = project.complete_feature(*position) or project.complete_id(*position)[1]
    assert [completion.text for completion in completions] == expected


# spec: SR-LIVE-R033
async def test_writing_a_spec_in_an_editor(temp_project):
    rows = [f"CART-R{number:03}" for number in range(1, 47)]
    citations = dict.fromkeys(
        ["README.md", "specs/cart/plan.md", "tests/a.py", "z.py"], "# CART-R001"
    )
    temp_project.commit(files={CART: make_requirements_table(*rows), **FEATURES, **citations})
    async with start_editor(temp_project) as editor:
        editor.set_text(CART)
        await editor.assert_diagnostics(CART, ("requirement-state", "CART-R001"), hints=True)
        assert editor.get_diagnostics(CART)[0].message.startswith("46 requirements in this file")

        context = types.ReferenceContext(include_declaration=True)
        locations = await editor.request(
            types.TEXT_DOCUMENT_REFERENCES, CART, "CART-R001", context=context
        )
        expected_paths = ["z.py", "tests/a.py", CART, "specs/cart/plan.md", "README.md"]
        assert [editor.to_path(location.uri) for location in locations] == expected_paths

        editor.replace(MAIL, "- **FR-002", "- **FR-\n- **FR-002")
        result = await editor.request(types.TEXT_DOCUMENT_COMPLETION, MAIL, "FR-¦\n")
        first_item = result.items[0]
        assert (first_item.label, first_item.detail) == ("FR-003", "Next free ID, after FR-002")

        editor.replace(MAIL, "FR-\n", "FR-002**: Mail is signed.\n")
        await editor.assert_diagnostics(MAIL, ("duplicate-requirement", "FR-002"))
        await editor.apply_fix(MAIL, "Mail is signed", "Renumber as FR-003")
        await editor.assert_diagnostics(MAIL)
        assert "- **FR-003**: Mail is signed.\n- **FR-002**: Bounces" in editor.get_text(MAIL)
