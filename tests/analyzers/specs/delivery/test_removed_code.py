"""Task and feature evidence is withdrawn when the code that a requirement describes is removed."""

import pytest

from specrail_analyzers.project import Project
from tests.analyzers.specs.delivery.test_git_setups import clone_repository
from tests.analyzers.specs.delivery.test_task_corroboration import SPEC, TASKS, get_state
from tests.analyzers.specs.delivery.test_tasks import get_landed, make_delta

pytestmark = pytest.mark.spec("SR-TRACE-R023")

CODE = {"src/fees.py": "def compute_late_fee(): ...\ndef renew_loan(): ...\ndef lend(): ...\n"}
REMOVAL = {"src/fees.py": "DAYS = 21\n"}
NAMED_REQUIREMENT = "`compute_late_fee()` MUST round down."


def commit_feature(project, requirement=NAMED_REQUIREMENT, task="Charge fees (FR-001)"):
    project.commit(files={SPEC: f"- **FR-001**: {requirement}\n"})
    project.commit(files={TASKS: f"- [x] {task}\n", **CODE})


@pytest.mark.parametrize("citation", [" (FR-001)", ""], ids=["task", "feature"])
def test_the_wording_determines_which_requirements_lose_their_evidence(temp_project, citation):
    is_landed_by_text = {
        NAMED_REQUIREMENT: False,
        "Call `fees.renew_loan(loan)` daily.": False,
        "Set `renewLoan: true`.": False,
        "The system MUST compute a fee for a late return.": False,
        "The system MUST compute a fee.": True,
        "The system MUST renew a loan.": True,
        "`lend` MUST be fast.": True,
        "Use the library's `parse_iso_date`.": True,
        "`compute_late_fee` MUST be removed.": True,
        "The API MUST\n  NOT expose `renew_loan`.": True,
        "Fees MUST NOT be negative. `compute_late_fee` checks that.": False,
    }
    rows = {f"FR-{number:03}": row for number, row in enumerate(is_landed_by_text.items(), 1)}
    task = "- [x] Add `compute_late_fee` and `renew_loan`"
    temp_project.commit(files={SPEC: "".join(f"- **{n}**: {t}\n" for n, (t, _) in rows.items())})
    task += citation.replace("FR-001", ", ".join(rows))
    temp_project.commit(files={TASKS: task, **CODE})
    assert get_landed(temp_project).keys() == rows.keys()
    temp_project.commit(files=REMOVAL)
    assert set(get_landed(temp_project)) == {n for n, (_, is_landed) in rows.items() if is_landed}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"lib/fees.ts": "function computeLateFee() {}\n"}, "LANDED"),
        ({"docs/fees.md": "compute_late_fee\n", "vendor/a.py": "compute_late_fee\n"}, "SPECIFIED"),
        ({"src/other.py": "# FR-001\nX = 1\n"}, "LANDED"),
    ],
    ids=["moved", "outside-the-product", "strong-evidence"],
)
def test_other_files_can_keep_the_requirement_landed(temp_project, files, expected):
    commit_feature(temp_project)
    temp_project.commit(files=REMOVAL | files)
    assert get_state(temp_project) == expected


def test_a_removal_from_a_commit_of_many_files_withdraws_the_evidence(temp_project):
    temp_project.commit(files={SPEC: f"- **FR-001**: {NAMED_REQUIREMENT}\n"})
    other_files = {f"src/module_{number}.py": "X = 1\n" for number in range(501)}
    temp_project.commit(files={TASKS: "- [x] Charge fees (FR-001)\n", **CODE, **other_files})
    assert get_state(temp_project) == "LANDED"
    temp_project.commit(files=REMOVAL)
    assert get_state(temp_project) == "SPECIFIED"


def test_an_identifier_that_the_features_own_tasks_removed_withdraws_nothing(temp_project):
    commit_feature(temp_project, "Inline `compute_late_fee`.")
    tasks = "- [x] Charge fees (FR-001)\n- [x] Inline it (FR-001)\n"
    temp_project.commit(files={TASKS: tasks, **REMOVAL})
    assert get_state(temp_project) == "LANDED"


def test_the_identifier_may_be_in_a_file_that_only_a_task_names(temp_project):
    temp_project.commit(files={SPEC: f"- **FR-001**: {NAMED_REQUIREMENT}\n", **CODE})
    temp_project.commit(files={TASKS: "- [x] Edit fees.py (FR-001)\n", "other.py": ""})
    temp_project.commit(files=REMOVAL)
    assert get_state(temp_project) == "SPECIFIED"


def test_only_the_latest_openspec_change_of_a_requirement_counts(temp_project):
    for name, task, files in [
        ("add", "Add `compute_late_fee`", CODE),
        ("rewrite", "Use a table", CODE),
    ]:
        change = f"openspec/changes/archive/2026-01-01-{name}"
        delta = make_delta("ADDED Requirements", "Compute late fee")
        specs = {f"{change}/specs/fees/spec.md": delta, "openspec/specs/fees/spec.md": delta}
        temp_project.commit(files=specs | {f"{change}/tasks.md": f"- [x] {task}"} | files)
        temp_project.commit(files={"src/fees.py": f"NAME = {name!r}\n"})
        assert bool(get_landed(temp_project)) == (name == "rewrite")


def test_the_next_step_names_the_identifier_and_an_edit_restores_the_state(temp_project):
    commit_feature(temp_project)
    temp_project.commit(files=REMOVAL)
    project = Project.open(temp_project.root)
    [hint] = project.get_diagnostics()
    assert "`compute_late_fee` was later removed from the code." in hint.message
    project.set_buffer(SPEC, "- **FR-001**: Fees MUST round down.\n")
    assert [status.state for status in project.get_trace().requirements] == ["LANDED"]


def test_a_removal_on_a_branch_lowers_only_the_branch_state(temp_project):
    commit_feature(temp_project)
    temp_project.run_git("switch", "-qc", "topic")
    temp_project.commit(files=REMOVAL)
    assert get_state(temp_project) == "LANDED"
    assert get_state(temp_project, "branch_state") == "SPECIFIED"


def test_a_partial_clone_that_lacks_the_earlier_code_reports_unknown(temp_project):
    commit_feature(temp_project)
    temp_project.commit(files=REMOVAL)
    assert get_state(clone_repository(temp_project, "--filter=blob:none")) == "UNKNOWN"
