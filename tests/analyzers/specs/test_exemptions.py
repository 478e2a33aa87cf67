"""An unresolved reference that its context explains is no error, and a similar mistake is one."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specrail_analyzers.project import Project
from specrail_analyzers.specs.duplicates import MIN_RESTATEMENT_COUNT
from tests.support.markers import check_diagnostics

LOANS = "- **LOAN-001**: A loan lasts 21 days.\n"
SPEC = {"specs/loans.md": LOANS}
FEATURES = {
    "specs/101-cart/spec.md": "- **FR-001**: Sum.\n- **FR-A1**: Round.\n",
    "specs/102-mail/spec.md": "- **FR-001**: Send.\n- **FR-002**: Retry.\n- **FR-B1**: Sign.\n",
}
UNKNOWN = "unknown-requirement"
RETIREMENT_TABLE = "## Retired IDs\n\n| Old | New |\n|---|---|\n| LOAN-002 | {} |\n"


# spec: SR-TRACE-R065
@pytest.mark.parametrize(
    "text",
    [
        "LOAN-002 and LOAN-003 were removed.",
        "It replaces the retired\nLOAN-002.",
        "LOAN-002,\nLOAN-003 and LOAN-004 are unassigned.",
        "LOAN-002 is\nwithdrawn.",
        "LOAN-001 (was LOAN-002), LOAN-003 (removed in 2.0), ~~LOAN-004~~",
        "Write an ID, e.g. LOAN-002, or `### LOAN-003: Title`.",
        "Fees have LOAN-100..119, and fines have LOAN-200 ~ LOAN-209.",
        "«LOAN-002»: deleted loans are hidden.",
        "A late copy is removed («LOAN-002»).",
        "See `«LOAN-002»` and `loans «LOAN-003»`.",
        "LOAN-001..«009»",
        "## «LOAN-002»: Notes",
    ],
)
def test_sentence_explains_an_undefined_id(temp_project, text):
    check_diagnostics(temp_project, SPEC | {"notes.md": text}, UNKNOWN)


# spec: SR-TRACE-R065
def test_retired_id_is_an_error_only_in_code(temp_project):
    files = {
        "register.md": RETIREMENT_TABLE.format("«LOAN-003»"),
        "notes.md": "LOAN-002 allowed renewals, unlike «LOAN-003».",
        "loans.py": "# «LOAN-002»",
        "audits/probe.py": "# LOAN-002 and «LOAN-003»",
    }
    check_diagnostics(temp_project, SPEC | files, UNKNOWN)


def test_retirement_applies_only_to_its_feature(temp_project):
    files = {
        "specs/101-cart/plan.md": "FR-009 was removed.",
        "specs/101-cart/notes.md": "See FR-009.",
        "specs/102-mail/notes.md": "See «FR-009».",
    }
    check_diagnostics(temp_project, FEATURES | files, UNKNOWN)


def test_records_and_test_data_are_not_checked(temp_project):
    unchecked_paths = [
        "docs/audits/a.md",
        "BACKLOG.md",
        "DEVLOG.md",
        "tests/a.csv",
        "tests/fixtures-a/a.py",
    ]
    checked_paths = ["src/audits/a.py", "specs/research/a.md", "data/a.csv", "a-fixtures/a.py"]
    files = dict.fromkeys([*unchecked_paths, "README.md.in"], "# See LOAN-002")
    files |= dict.fromkeys(checked_paths, "# See «LOAN-002»")
    check_diagnostics(temp_project, SPEC | files, UNKNOWN)


def test_comment_on_a_test_string_is_not_a_citation(temp_project):
    files = {
        "tests/test_a.py": """
            # spec: «LOAN-002»
            @pytest.mark.spec("«LOAN-002»")
            def test_lookup():
                # LOAN-002 and LOAN-003 exist, but «LOAN-004» is the subject.
                assert find("LOAN-002", "LOAN-003.yml"), "LOAN-004 failed"
        """,
        "a.py": 'KEY = "LOAN-002"  # «LOAN-002»',
    }
    check_diagnostics(temp_project, SPEC | files, UNKNOWN)


def test_id_declared_in_an_unparsed_form_is_no_error(temp_project):
    files = {
        "specs/loans.md": f"""{LOANS}- **LOAN-002** `Late`, **LOAN-003** `Lost`
- **LOAN-004.1**: A part, unlike **«LOAN-006»**.
- **LOAN-011** ~ **LOAN-013**: Moved.
- **D-1**: A decision.
""",
        "specs/notes.md": "- D-2 keeps the cache\n",
        "docs/LOAN-005.md": "# LOAN-005: Return a copy\n",
        "a.py": "# LOAN-003, LOAN-004, LOAN-005, «LOAN-006», LOAN-012, D-2, «D-3»",
    }
    check_diagnostics(temp_project, files, UNKNOWN)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("specs/101-cart/plan.md", "This amends 102 FR-002, not 103 «FR-002» or 102 «FR-003»."),
        ("a.py", "X = 1\n\n# Like Spec 102.\nY = 2\n# Spec 101 (FR-002), Spec 101 «FR-002»"),
        ("a.py", "# Spec 101 («FR-002»)"),
        ("a.py", "# Spec 101 FR-B1, Spec 101 «FR-B2»"),
    ],
)
def test_id_of_another_feature_is_no_error(temp_project, path, text):
    check_diagnostics(temp_project, FEATURES | {path: text}, UNKNOWN)


# spec: SR-TRACE-R065
@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("specs/tasks.md", "- [ ] Update README.md from [a](«a.md»)\n  - See [b](b.md)\n"),
        ("specs/design.md", "`docs/a.md`:\n\n> See [b](b.md)\n\n## Next\n\n[c](«c.md»)"),
        ("specs/design.md", "## Edit docs/a.md\n\n[b](b.md)\n\n## spec.md\n\n[c](«c.md»)"),
        ("specs/design.md", "| A | B |\n|-|-|\n| `a.md` | [b](b.md) |\n| Code | [c](«c.md») |"),
        ("specs/plan.md", "Create [a](a.py) like [b](«b.py»)."),
        ("specs/notes.md", "`docs/a.md`:\n\n[b](«b.md»)"),
        ("specs/a.md", "```markdown\n```sh\nls\n```\n[b](b.md)\n```\n```\n[c](«c.md»)"),
        ("specs/a.md", "```md\nRun:\n\n```\n[b](b.md)\n```\n```\n[c](«c.md»)"),
        ("docs/audits/a.md", "specs/a.md#b and [c](«../../specs/c.md»)"),
        ("ci/run.sh", "pandoc ../doc/srs.md  # «../doc/prd.md»"),
        ("a.py", "# specs/old.md, «specs/a/spec.md»\nremove('old.md', 'spec.md')"),
        ("a.py", "# specs/cart/spec.md, «specs/mail/spec.md»"),
    ],
)
def test_drafted_or_runtime_path_is_not_a_broken_link(temp_project, path, text):
    files = {"openspec/changes/add/specs/cart/spec.md": "", "old/specs/mail/spec.md": ""}
    check_diagnostics(temp_project, SPEC | files | {path: text}, "broken-link")


def get_severities(project):
    return [item["severity"] for item in project.run_json("check")["diagnostics"]]


def test_link_relative_to_the_project_root_is_a_warning(temp_project):
    temp_project.write({"specs/a.md": "[a](src/a.py)\n[b](lib/a.py)", "src/a.py": ""})
    assert get_severities(temp_project) == ["warning", "error"]


# spec: SR-TRACE-R066
@pytest.mark.parametrize(
    ("path", "entry", "count", "expected"),
    [
        ("specs/loans.sv.md", "## {}: Regel\n\nText.\n", MIN_RESTATEMENT_COUNT, ["warning"]),
        ("specs/map.md", "- **{}**: Summary.\n", MIN_RESTATEMENT_COUNT, ["warning"]),
        ("specs/old.md", "## {}: Rule\n\nText.\n", MIN_RESTATEMENT_COUNT, ["warning"]),
        ("specs/old.md", "## {}: Rule\n\nText.\n", 2, ["error"] * 2),
        ("specs/tax.md", "## {}: Tax\n\nText.\n", 6, ["error"] * 6),
    ],
    ids=["translation", "overview", "copy", "few", "collision"],
)
def test_restated_spec_gets_one_warning(temp_project, path, entry, count, expected):
    identifiers = [f"LOAN-{number:03}" for number in range(1, count + 1)]
    original = "".join(f"## {identifier}: Rule\n\nText.\n" for identifier in identifiers)
    temp_project.write({"specs/loans.md": original, path: "".join(map(entry.format, identifiers))})
    assert get_severities(temp_project) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("- [SEP-2549: Cache lists](https://example.com/2549)", []),
        ("- [REQ-001: It must cache](https://example.com/1)", ["REQ-001"]),
        ("| ID | Text |\n|-|-|\n| M1-M11 | A. |\n| PR-1 | B. |\n| PR-001 | C. |", ["PR-001"]),
        ("- **SC-001（第一期）**：通過。\n\n## US-C01｜概覽\n", ["SC-001", "US-C01"]),
    ],
)
def test_labels_define_nothing(temp_project, text, expected):
    files = {"specs/a.md": text, "specs/001-cart/review.md": "- **FIND-001**: A finding.\n"}
    requirements = temp_project.write(files).run_json("trace")["requirements"]
    assert [requirement["id"] for requirement in requirements] == expected


def test_exemptions_match_a_fresh_run_after_any_edits(temp_project):
    temp_project.write(SPEC | {"notes.md": "See LOAN-002.", "a.py": "# LOAN-002"})
    texts = ["", LOANS, "LOAN-002", RETIREMENT_TABLE.format("None"), "# LOAN-002: Renew"]
    paths = ["register.md", "LOAN-002.md", "specs/loans.md"]

    @settings(max_examples=30)
    @given(st.lists(st.tuples(st.sampled_from(paths), st.sampled_from(texts)), max_size=6))
    def apply_edits(edits):
        incremental, fresh = Project.open(temp_project.root), Project.open(temp_project.root)
        for path, text in edits:
            incremental.get_diagnostics()
            for project in (incremental, fresh):
                project.set_buffer(path, text)
        assert incremental.get_diagnostics() == fresh.get_diagnostics()

    apply_edits()
