"""The titles and wording digests of requirements, and heading anchors."""

import pytest

from specrail_analyzers.languages.markdown_text import to_anchor
from tests.support.markers import get_trace_field

SPEC = "specs/loans.md"
# The digest that release 72a77f0 wrote for "Store at -5 C.".
LEGACY_NOTE = "<!-- specrail: holds c3a29102 -->"


def is_stale(project):
    return "stale-evidence" in [d["code"] for d in project.run_json("check")["diagnostics"]]


def commit_wordings(project, *texts):
    project.write({"a.py": "DAYS = 21  # LOAN-001\n"})
    for text in texts:
        project.commit("Change", {SPEC: f"- **LOAN-001**: {text}\n"})


# spec: SR-TRACE-R072
@pytest.mark.parametrize("form", ["- **LOAN-001**: {}. More.", "## LOAN-001: {}\nText."])
@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("Reply in <5 s and retry >2 times", None),
        ("Return List<String> for *.csv and *.tsv", None),
        ("Keep snake_case_names, a[0] and 2*3*4 in 1~5 or 7~9 s", None),
        ("No jargon (e.g. tokens) is shown, i.e. none", None),
        ("> 5 loans are refused", None),
        ("Return `List<String>` for `*.csv`", "Return List<String> for *.csv"),
        ("R&amp;D pays &lt; 5 \\* 2", "R&D pays < 5 * 2"),
        ("Lend _a_ [book](https://example.com/a_(b))<br>now", "Lend a book now"),
    ],
)
def test_title_keeps_its_meaning(temp_project, form, markdown, expected):
    temp_project.write({SPEC: form.format(markdown)})
    assert get_trace_field(temp_project, "title") == {"LOAN-001": expected or markdown}


@pytest.mark.parametrize("label", ["**User Story:** ", "**Historia**: ", "#### User Story\n"])
def test_kiro_title_is_the_story(temp_project, label):
    spec = f"### Requirement 1\n\n{label}As a reader, I borrow.\n\n1. **WHEN** asked THEN lend\n"
    temp_project.write({".kiro/specs/a/requirements.md": spec})
    assert get_trace_field(temp_project, "title") == {
        "a/1": "As a reader, I borrow",
        "a/1.1": "WHEN asked THEN lend",
    }


def test_a_subheading_is_not_a_title(temp_project):
    temp_project.write(
        {
            ".kiro/specs/a/requirements.md": "### Requirement 1\n#### Acceptance Criteria\n1. Lend",
            SPEC: "## LOAN-001\n\n### Details\n\n- A loan must end.\n",
        }
    )
    titles = get_trace_field(temp_project, "title")
    assert titles == {"a/1": "", "a/1.1": "Lend", "LOAN-001": "A loan must end"}


@pytest.mark.parametrize(
    ("heading", "expected"),
    [
        ("1. `List<String>` & _more_", "1-liststring--more"),
        ("Use List<String> in snake_case", "use-list-in-snake_case"),
        ("Cache { #c-1 }", "cache--c-1-"),
        ("R&amp;D [plan](a.md) ~~old~~", "rd-plan-old"),
    ],
)
def test_anchor_equals_the_one_on_github(heading, expected):
    assert to_anchor(heading) == expected


# spec: SR-TRACE-R073
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Store at -5 C.", "Store at 5 C."),
        ("-5 C is the limit.", "5 C is the limit."),
        ("Wait <5 s.", "Wait >5 s."),
        ("Wait 1.5 s.", "Wait 15 s."),
        ("Wait .5 s.", "Wait 5 s."),
        ("Require `a != b`.", "Require `a = b`."),
        ("Require `!ready`.", "Require `ready`."),
        ("Require `a && b`.", "Require `a || b`."),
        ("Send 5 MB.", "Send 5 Mb."),
        ("Charge $5.", "Charge €5."),
        ("Hash with SHA-256.", "Hash with SHA-512."),
        ("Do not lend.", "Do ~~not~~ lend."),
    ],
)
def test_changed_meaning_is_stale(temp_project, old, new):
    commit_wordings(temp_project, old, new)
    assert is_stale(temp_project)


# spec: SR-TRACE-R073
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Store at -5 C always.", "Store at\n  -5 C\n  always"),
        ("Store at -5 C always.", "**Store** at `-5` C _always_!"),
        ("Lend:\n  - [ ] a book", "Lend:\n  * [x] a book"),
        (
            "See TAX-001 and [this](https://a.example).",
            "See VAT-002 and [this](https://b.example).",
        ),
        ("A well-known < 5 - or so.", "A well known &lt; 5 — or so."),
    ],
)
def test_changed_formatting_is_not_stale(temp_project, old, new):
    commit_wordings(temp_project, old, new)
    assert not is_stale(temp_project)


# spec: SR-TRACE-R073
def test_legacy_note_holds_only_for_its_wording(temp_project):
    commit_wordings(temp_project, "Store it cold.", f"Store at -5 C. {LEGACY_NOTE}")
    assert not is_stale(temp_project)
    commit_wordings(temp_project, f"Store at **-5** C. {LEGACY_NOTE}")
    assert not is_stale(temp_project)
    commit_wordings(temp_project, f"Store at 5 C. {LEGACY_NOTE}")
    assert is_stale(temp_project)
