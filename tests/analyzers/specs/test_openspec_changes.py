"""The deltas of OpenSpec changes: the names that they use, and renames."""

import pytest

from specrail_analyzers.project import Project
from tests.support.formats import apply_edits, get_findings
from tests.support.markers import check_diagnostics, get_trace_field

MAIN = "openspec/specs/loans/spec.md"
DELTA = "openspec/changes/longer/specs/loans/spec.md"
ARCHIVE = "openspec/changes/archive/2020-01-0{}-change/specs/loans/spec.md"


def format_requirement(name, operation=""):
    section = f"{operation} Requirements".strip()
    return f"## {section}\n\n### Requirement: {name}\n\nIt SHALL last 21 days.\n\n"


def format_rename(old_name, new_name):
    return (
        f"## RENAMED Requirements\n\n- FROM: `### Requirement: {old_name}`\n"
        f"- TO: `### Requirement: {new_name}`\n\n"
    )


@pytest.mark.spec("SR-TRACE-R111")
@pytest.mark.parametrize(
    "delta",
    [
        format_requirement("Renew a loan", "MODIFIED"),
        format_requirement("«Renew loans»", "MODIFIED"),
        format_requirement("«renew a loan»", "Modified"),
        format_requirement("«Renew loans»", "REMOVED"),
        "## REMOVED Requirements\n\n- `### Requirement: «Renew loans»`\n",
        format_requirement("Renew loans", "ADDED"),
        format_rename("«Renew loans»", "Extend"),
        "## RENAMED Requirements\nFROM: ### Requirement: «Renew»\nTO: ### Requirement: Extend\n",
        format_rename("Renew a loan", "Extend") + format_requirement("Extend", "MODIFIED"),
        format_rename("Renew a loan", "Extend") + format_requirement("«Renew a loan»", "MODIFIED"),
        f"```\n{format_requirement('Example', 'MODIFIED')}```\n",
        # Another active change adds it.
        format_requirement("Hold", "MODIFIED"),
        # The main spec already reflects these two.
        format_rename("Renew", "Renew a loan"),
        format_requirement("Fine", "REMOVED"),
        format_requirement("«Fine»", "MODIFIED"),
    ],
)
def test_delta_must_name_a_requirement(temp_project, delta):
    files = {
        MAIN: format_requirement("Renew a loan"),
        DELTA: delta,
        "openspec/changes/holds/specs/loans/spec.md": format_requirement("Hold", "ADDED"),
        ARCHIVE.format(1): format_requirement("Fine", "MODIFIED"),
    }
    check_diagnostics(temp_project, files, "unknown-requirement")


@pytest.mark.spec("SR-TRACE-R112")
@pytest.mark.parametrize(
    ("message", "files", "expected"),
    [
        ("Build\n\nSpec: loans/requirement-renew", {"a.py": ""}, "LANDED"),
        (f"Build\n\nSpec: {MAIN}#requirement-renew", {"a.py": ""}, "LANDED"),
        ("Build", {"a.py": f"# {ARCHIVE.format(1)}#requirement-renew\n"}, "LANDED"),
        ("Build", {ARCHIVE.format(1)[:-19] + "tasks.md": "- [x] 1 Do\n", "a.py": ""}, "LANDED"),
        ("Build", {"a.py": ""}, "SPECIFIED"),
    ],
)
def test_renames_keep_evidence(temp_project, message, files, expected):
    added = {ARCHIVE.format(1): format_requirement("Renew", "ADDED")}
    temp_project.commit(files={MAIN: format_requirement("Renew")} | added)
    temp_project.commit(message, files)
    renames = {
        ARCHIVE.format(2): format_rename("Renew", "Extend"),
        ARCHIVE.format(3): format_rename("Extend", "Prolong"),
    }
    temp_project.run_git("tag", "base")
    temp_project.commit(files={MAIN: format_requirement("Prolong")} | renames)
    assert get_trace_field(temp_project) == {"loans/requirement-prolong": expected}
    assert temp_project.run_json("check", "--base", "base")["diagnostics"] == []


@pytest.mark.spec("SR-TRACE-R112")
def test_link_to_the_old_heading_is_reported_and_still_binds(temp_project):
    test = f"# spec: {MAIN}#requirement-renew\ndef test_renew():\n    assert renew()\n"
    temp_project.commit(files={MAIN: format_requirement("Renew"), "tests/test_a.py": test})
    temp_project.commit(
        files={
            MAIN: format_requirement("Extend"),
            ARCHIVE.format(2): format_rename("Renew", "Extend"),
        }
    )
    assert get_trace_field(temp_project) == {"loans/requirement-extend": "VERIFIED"}
    [diagnostic] = temp_project.run_json("check")["diagnostics"]
    assert diagnostic["message"].endswith("It was renamed to #requirement-extend.")


@pytest.mark.spec("SR-TRACE-R111", "SR-TRACE-R112")
def test_edits_match_a_fresh_run(temp_project):
    files = {
        MAIN: format_requirement("Renew"),
        DELTA: format_requirement("Renew", "MODIFIED"),
        ARCHIVE.format(2): "",
        "a.py": f"# {MAIN}#requirement-renew\n",
    }
    temp_project.commit("Build\n\nSpec: loans/requirement-renew", files)
    project, buffers = Project.open(temp_project.root), {}
    for path, text in [
        (MAIN, format_requirement("Renew")),
        (MAIN, format_requirement("Extend")),
        (ARCHIVE.format(2), format_rename("Renew", "Extend")),
        (DELTA, format_requirement("Extend", "MODIFIED")),
        (MAIN, format_requirement("extend")),
        (ARCHIVE.format(2), ""),
    ]:
        project.set_buffer(path, text)
        buffers[path] = text
        fresh = Project.open(temp_project.root)
        for buffer in buffers.items():
            fresh.set_buffer(*buffer)
        assert project.get_diagnostics() == fresh.get_diagnostics()
        assert project.get_trace() == fresh.get_trace()


@pytest.mark.spec("SR-TRACE-R111")
def test_editor_rename_updates_active_deltas(temp_project):
    modified = format_requirement("Renew", "MODIFIED")
    temp_project.write(
        {MAIN: format_requirement("Renew"), DELTA: modified, ARCHIVE.format(1): modified}
    )
    project = Project.open(temp_project.root)
    [status] = project.get_trace().requirements
    edits = project.compute_rename_edits(status.requirement, "Extend").text_edits
    assert [edit[:3] for edit in edits] == [(path, (3, 18, 23), "Extend") for path in (MAIN, DELTA)]


def test_still_holds_note_leaves_the_requirement_name_unchanged(temp_project):
    spec = "## Requirements\n\n### Requirement: Renew\n\nIt SHALL add {} days.\nOnce only.\n"
    temp_project.commit(files={MAIN: spec.format(7)})
    temp_project.commit("Renew\n\nSpec: loans/requirement-renew", {"a.py": "DAYS = 7\n"})
    temp_project.commit(files={MAIN: spec.format(14)})
    project = Project.open(temp_project.root)
    [diagnostic] = [d for d in project.get_diagnostics() if d.code == "stale-evidence"]
    [fix] = project.get_quick_fixes(diagnostic)
    apply_edits(temp_project, fix.edits)
    assert "Renew\n\nIt SHALL add 14 days.<!-- specrail: holds " in temp_project.read(MAIN)
    assert get_findings(temp_project) == []


@pytest.mark.spec("SR-TRACE-R112")
@pytest.mark.parametrize(
    ("line", "expected_id"),
    [
        ("LOAN-FR-001\n", "LOAN-FR-001"),
        ("**ID:** `LOAN-FR-001`\r\n", "LOAN-FR-001"),
        ("LOAN-FR-001 <!-- specrail: holds abc -->\n", "LOAN-FR-001"),
        ("LOAN-FR-001 applies too.\n", "requirement-renew"),
        ("SHA-256\n", "requirement-renew"),
    ],
)
def test_id_alone_below_the_heading_names_the_requirement(temp_project, line, expected_id):
    spec = format_requirement("Renew").replace("It SHALL", f"{line}\nIt SHALL")
    temp_project.commit(files={MAIN: spec})
    temp_project.commit("Build\n\nSpec: loans/requirement-renew", {"a.py": ""})
    assert get_trace_field(temp_project) == {f"loans/{expected_id}": "LANDED"}
    test = f"# spec: {MAIN}#requirement-renew\ndef test_renew():\n    assert renew()\n"
    if expected_id == "LOAN-FR-001":
        test += "# spec: LOAN-FR-001\ndef test_extend():\n    assert extend()\n"
    temp_project.write({"test_a.py": test})
    [tests] = get_trace_field(temp_project, "tests").values()
    assert len(tests) == test.count("def ")
    assert temp_project.run_json("check")["diagnostics"] == []
