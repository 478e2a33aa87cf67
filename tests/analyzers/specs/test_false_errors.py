"""Ordinary text raises no error, and a spec that was not read is named."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specrail_analyzers.project import Project
from specrail_analyzers.specs.prefix_statistics import MIN_UNDEFINED_ID_COUNT
from specrail_analyzers.specs.references import parse_citations
from tests.support.boundaries import get_diagnostics

SPEC = {"specs/loans.md": "- **LOAN-001**: A loan lasts 21 days.\n"}
UNKNOWN_IN_NOTES = [("unknown-requirement", "notes.md", 1)]


def format_undefined_ids(count):
    return "".join(f"Done in LOAN-{100 + number}.\n" for number in range(count))


# spec: SR-TRACE-R060
def test_mostly_unknown_prefix_gets_one_warning_at_its_definition(temp_project):
    temp_project.write(SPEC | {"notes.md": format_undefined_ids(MIN_UNDEFINED_ID_COUNT)})
    assert get_diagnostics(temp_project) == [("unchecked-prefix", "specs/loans.md", 1)]
    assert temp_project.run("check").returncode == 0


# spec: SR-TRACE-R060
@pytest.mark.parametrize(
    ("notes", "error_count"),
    [
        ("LOAN-002\n", 1),
        ("LOAN-002\n" * 50, 50),
        (format_undefined_ids(MIN_UNDEFINED_ID_COUNT - 1), MIN_UNDEFINED_ID_COUNT - 1),
        (format_undefined_ids(12) + "LOAN-001\n" * 12, 12),
    ],
    ids=["typo", "deleted", "few", "half"],
)
def test_typos_and_deleted_requirements_stay_errors(temp_project, notes, error_count):
    diagnostics = get_diagnostics(temp_project.write(SPEC | {"notes.md": notes}))
    assert [code for code, _, _ in diagnostics] == ["unknown-requirement"] * error_count


def test_prefix_warning_matches_a_fresh_run_after_any_edits(temp_project):
    temp_project.write(SPEC | {"a.md": format_undefined_ids(MIN_UNDEFINED_ID_COUNT - 1)})
    texts = ["", "LOAN-500", "LOAN-001\n" * 20, "\n- **LOAN-001**: A.", "- **LOAN-100**: B."]
    paths = ["b.md", "c.md", "specs/loans.md", "specs/a.md"]

    @settings(max_examples=30)
    @given(st.lists(st.tuples(st.sampled_from(paths), st.sampled_from(texts)), max_size=6))
    def apply_edits(edits):
        incremental, fresh = Project.open(temp_project.root), Project.open(temp_project.root)
        for path, text in [("b.md", "LOAN-500"), *edits]:
            incremental.get_diagnostics()
            for project in (incremental, fresh):
                project.set_buffer(path, text)
        assert incremental.get_diagnostics() == fresh.get_diagnostics()

    apply_edits()


# spec: SR-TRACE-R061
@pytest.mark.parametrize(
    "text",
    [
        *("LOAN-0*", "`LOAN-1*` and `LOAN-2*`", "**LOAN-1***", "*All* LOAN-1*", "LOAN-00x"),
        *("LOAN-01n", "LOAN-NNN", "LOAN-0xx", "LOAN-0..", "LOAN-01…", "LOAN-01?", "LOAN-03[0-2]"),
        *(r"LOAN-01\d", "LOAN-01{1,2}", "LOAN-001..LOAN-09x", "LOAN-0", "(LOAN-01\n  -2)"),
        "LOAN-001 and 087 FR-012",
    ],
)
def test_wildcard_placeholder_or_wrapped_id_is_no_error(temp_project, text):
    assert get_diagnostics(temp_project.write(SPEC | {"notes.md": f"See {text}\n"})) == []


@pytest.mark.parametrize(
    "text",
    [
        *("*LOAN-002*", "**LOAN-002**", "*see LOAN-002*", "/* LOAN-002*/", "LOAN-002?"),
        *("LOAN-002...", "LOAN-01", "LOAN-02\n1. Next", "LOAN-002[1](https://example.com)"),
        *("LOAN-02<br>", "***LOAN-02***"),
    ],
)
def test_punctuation_does_not_hide_an_unknown_id(temp_project, text):
    temp_project.write(SPEC | {"notes.md": f"See {text}\n"})
    assert get_diagnostics(temp_project) == UNKNOWN_IN_NOTES


def test_wildcard_is_not_evidence(temp_project):
    temp_project.commit(files={"specs/a.md": "- **LOAN-1**: A.", "a.py": "X = 1  # LOAN-1*\n"})
    assert temp_project.run_json("trace")["requirements"][0]["state"] == "SPECIFIED"


def test_note_labels_pull_requests_and_list_items_are_no_errors(temp_project):
    spec = "- **G-01**: A.\n- **PR-1**: B.\n- **LOAN-001**: Steps:\n  1. Lend.\n  2. Renew.\n"
    temp_project.write({"specs/a.md": spec, "notes.md": "G-3; PR-6; LOAN-001.2\n"})
    project = Project.open(temp_project.root)
    assert [d for d in project.get_diagnostics() if d.is_error_or_warning] == []
    project.set_buffer("specs/a.md", spec.replace("  2. Renew.\n", ""))
    assert [d.subject for d in project.get_diagnostics("notes.md")] == ["LOAN-001.2"]


# spec: SR-TRACE-R061
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_pasted_transcript_is_skipped_but_the_text_around_it_is_not(temp_project, newline):
    notes = (
        "LOAN-002\n\n● Write(plan.md)\n  ⎿  Wrote 2 lines\n      1 [a](specs/a.md) LOAN-003\n\n"
        "      2 LOAN-004\n\nLOAN-005\n"
    )
    temp_project.write(SPEC | {"notes.md": notes.replace("\n", newline).encode()})
    assert [line for _, _, line in get_diagnostics(temp_project)] == [1, 9]


# spec: SR-TRACE-R061
def test_content_of_a_data_uri_cites_nothing(temp_project):
    style = "a { background: url(data:image/png;base64,iVBO+FR22/w0K==); } /* FR23 */\n"
    temp_project.write({"specs/loans.md": "- **FR21**: A loan lasts 21 days.\n", "a.css": style})
    diagnostics = Project.open(temp_project.root).get_diagnostics("a.css")
    assert [(d.subject, d.span.column) for d in diagnostics] == [("FR23", style.index("FR23") + 1)]


FRONT_MATTER = "---\ndescription: Plan\n---\n"


# spec: SR-TRACE-R061
@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("skills/plan/SKILL.md", FRONT_MATTER),
        ("skills/openspec/SKILL.md", FRONT_MATTER),
        ("tools/plan.prompt.md", ""),
        ("tools/plan.agent.md", ""),
        ("tools/plan.md", f"{FRONT_MATTER}$ARGUMENTS\n"),
        ("commands/plan.md", "$ARGUMENTS\n"),
        ("tools/plan.toml", 'prompt = "{{args}}"\n# '),
        (".any-agent/commands/plan.md", ""),
        (".clinerules/workflows/plan.md", ""),
    ],
)
def test_agent_prompt_is_not_checked(temp_project, path, header):
    assert get_diagnostics(temp_project.write(SPEC | {path: f"{header}See LOAN-023.\n"})) == []


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("docs/skill.md", ""),
        ("docs/usage.md", "$ARGUMENTS "),
        ("specs/command.md", f"{FRONT_MATTER}$ARGUMENTS "),
        (".github/workflows/ci.yml", "# "),
    ],
)
def test_file_that_resembles_a_prompt_is_checked(temp_project, path, header):
    diagnostics = get_diagnostics(temp_project.write(SPEC | {path: f"{header}See LOAN-023.\n"}))
    assert [entry[:2] for entry in diagnostics] == [("unknown-requirement", path)]


# spec: SR-TRACE-R061
def test_link_to_an_ignored_or_submodule_path_is_not_broken(temp_project):
    targets = ["out/a.html", "out", "library/README.md", "missing.md"]
    links = "".join(f"[a](../{target})\n" for target in targets)
    commit = temp_project.commit(files={".gitignore": "out/\n", "specs/a.md": links})
    (temp_project.root / "library").mkdir()
    temp_project.run_git("update-index", "--add", "--cacheinfo", f"160000,{commit},library")
    project = Project.open(temp_project.root)
    assert [diagnostic.span.line for diagnostic in project.get_diagnostics()] == [4]
    temp_project.write({".gitignore": "missing.md\n"})
    project.refresh([".gitignore"])
    assert [diagnostic.span.line for diagnostic in project.get_diagnostics()] == [1, 2]


def test_link_in_a_quoted_example_is_not_broken(temp_project):
    temp_project.write({"specs/a.md": 'Link it (e.g., "See [a](a1.md)").\nSee "[b](b1.md)".\n'})
    assert get_diagnostics(temp_project) == [("broken-link", "specs/a.md", 2)]


# spec: SR-TRACE-R062
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Requirements: 1.1 (API), 1.6", "1.1 1.6"),
        ("Requirements: 1.1 (HTTP 404, get()), 1.6 [UI] and 2.1（画面）、2.2", "1.1 1.6 2.1 2.2"),
        ("FR-001 (login), 003 (logout), FR-007", "FR-001 FR-003 FR-007"),
        ("`A-R001` (see B-R009), R002", "A-R001 A-R002 B-R009"),
        ("FR-100 (list), 250 items", "FR-100"),
        ("Requirements: 1.1 (API) - 1.6", "1.1"),
    ],
)
def test_annotated_list_cites_every_item(text, expected):
    assert [citation.id for citation in parse_citations(text.encode(), None)] == expected.split()


# spec: SR-TRACE-R063
@pytest.mark.parametrize(
    ("path", "symlink_target"),
    [
        ("specs/b.md", None),
        ("specs/b.md", "../shared/b.md"),
        ("specs/b.md", "missing.md"),
        ("specs/001-b", "../shared"),
    ],
)
def test_unread_spec_is_named_by_check_trace_and_report(temp_project, path, symlink_target):
    temp_project.write(SPEC | {"shared/b.md": "- **FINE-001**: A fine is due.\n"})
    if symlink_target:
        (temp_project.root / path).symlink_to(symlink_target)
    else:
        temp_project.write({path: "- **FINE-001**: A fine is due.\n".encode("utf-16")})
    temp_project.commit()
    assert get_diagnostics(temp_project) == [("unreadable-file", path, 1)]
    notice = f"{path} was not read."
    assert notice in temp_project.run_json("trace")["notices"][0]
    report_result = temp_project.run("report")
    assert notice in report_result.stdout + report_result.stderr


@pytest.mark.parametrize("text", ["Spec 109-b FR-093, after Spec 108", "Spec 109-b (P9, FR-093)"])
def test_part_of_a_feature_names_the_feature(temp_project, text):
    files = {
        "specs/108-profiles/spec.md": "- **FR-001**: A.\n",
        "specs/109-navigation/spec.md": "- **FR-093**: B.\n",
        "a.py": f"# Spec 108\nX = 1\n# {text}\n",
    }
    assert get_diagnostics(temp_project.write(files)) == []
