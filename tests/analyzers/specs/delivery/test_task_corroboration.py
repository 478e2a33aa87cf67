"""Which histories corroborate a checked task."""

import pytest

from tests.analyzers.specs.delivery.test_git_setups import clone_repository
from tests.support.markers import get_trace_field

pytestmark = pytest.mark.spec("SR-TRACE-R021")

SPEC, TASKS = "specs/001-loans/spec.md", "specs/001-loans/tasks.md"
SPECIFIED = {SPEC: "- **FR-001**: Lend.\n"}
CODE = {"src/loans.py": "DAYS = 21\n"}
OTHER_CODE = {"other.py": "X = 1\n"}


def make_tasks(mark, text="T001 Lend a book for 21 days"):
    return {TASKS: f"- [{mark}] {text} (FR-001)\n"}


OPEN, CHECKED = make_tasks(" "), make_tasks("x")
CHECKED_WITH_FILE = make_tasks("x", "T001 Lend in `loans.py`")


def get_state(project, field="state"):
    [state] = get_trace_field(project, field).values()
    return state


def commit_all(project, *changes):
    return [project.commit(files=files) for files in changes]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([SPECIFIED | OPEN, CHECKED | CODE], "LANDED"),
        ([SPECIFIED | OPEN, CHECKED | {"tests/test_a.py": ""}], "LANDED"),
        ([SPECIFIED | OPEN, CODE, CHECKED], "SPECIFIED"),
        ([SPECIFIED, CHECKED | {"README.md": "", ".gitignore": ""}], "SPECIFIED"),
        ([SPECIFIED, CHECKED | {".specify/scripts/setup.sh": ""}], "SPECIFIED"),
        ([SPECIFIED, CHECKED | CODE, OPEN, CHECKED], "SPECIFIED"),
        # Named files.
        ([SPECIFIED, CODE, CHECKED_WITH_FILE], "LANDED"),
        ([SPECIFIED, CHECKED_WITH_FILE, CODE], "LANDED"),
        ([CODE, SPECIFIED, CHECKED_WITH_FILE], "SPECIFIED"),
        ([SPECIFIED | CODE, CHECKED_WITH_FILE], "SPECIFIED"),
        ([SPECIFIED, CODE, make_tasks("x", "Edit loans.py and fines.py")], "SPECIFIED"),
        ([SPECIFIED, CODE, make_tasks("x", "Port src/loans.py from Node.js")], "LANDED"),
        ([OTHER_CODE, SPECIFIED, make_tasks("x", "Implement spec.md")], "SPECIFIED"),
        # A first commit that imports everything.
        ([SPECIFIED | CHECKED_WITH_FILE | CODE], "LANDED"),
        ([SPECIFIED | CHECKED_WITH_FILE | OTHER_CODE], "SPECIFIED"),
        # Rewording keeps the commit that checked the task.
        ([SPECIFIED, CHECKED | CODE, make_tasks("x", "T007 Lend a book for 28 days")], "LANDED"),
        ([SPECIFIED, CHECKED, make_tasks("x", "T001 Lend a book") | CODE], "SPECIFIED"),
        ([SPECIFIED, CHECKED | CODE, make_tasks("x", "T001 Send e-mail reminders")], "SPECIFIED"),
    ],
)
def test_a_linear_history(temp_project, changes, expected):
    commit_all(temp_project, *changes)
    assert get_state(temp_project) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [("loans/api.py", "LANDED"), ("api.py", "SPECIFIED"), ("pi.py", "SPECIFIED")],
    ids=["unique", "ambiguous", "part-of-a-file-name"],
)
def test_a_path_suffix_must_identify_one_file(temp_project, name, expected):
    paths = ["src/loans/api.py"] if name == "pi.py" else ["src/loans/api.py", "src/fees/api.py"]
    checked = make_tasks("x", f"T001 Lend in `{name}`")
    commit_all(temp_project, SPECIFIED, dict.fromkeys(paths, "X = 1\n"), checked)
    assert get_state(temp_project) == expected


def test_a_much_later_edit_to_an_existing_file_corroborates_nothing(temp_project, monkeypatch):
    commit_all(temp_project, CODE, SPECIFIED, CHECKED_WITH_FILE)
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2090-01-01T00:00:00Z")
    temp_project.commit(files={"src/loans.py": "DAYS = 28\n"})
    assert get_state(temp_project) == "SPECIFIED"


@pytest.mark.parametrize(("files", "expected"), [(CODE, "LANDED"), ({}, "SPECIFIED")])
def test_a_move_neither_loses_nor_adds_corroboration(temp_project, files, expected):
    commit_all(temp_project, SPECIFIED, CHECKED | files)
    temp_project.run_git("mv", "specs/001-loans", "specs/002-loans")
    temp_project.commit(files={} if files else OTHER_CODE)
    assert get_state(temp_project) == expected


@pytest.mark.parametrize("merge_option", ["--no-ff", "--squash"])
@pytest.mark.parametrize(("files", "expected"), [(CODE, "LANDED"), ({}, "SPECIFIED")])
def test_the_merge_that_brought_it_in(temp_project, merge_option, files, expected):
    temp_project.commit(files=SPECIFIED | OPEN)
    temp_project.run_git("switch", "-qc", "topic")
    commit_all(temp_project, files, CHECKED)
    assert get_state(temp_project) == "SPECIFIED"
    assert get_state(temp_project, "branch_state") == expected
    temp_project.run_git("switch", "-q", "main")
    temp_project.commit(files=OTHER_CODE)
    temp_project.run_git("switch", "-q", "topic")
    temp_project.run_git("merge", "-q", "--no-edit", "main")
    temp_project.run_git("switch", "-q", "main")
    temp_project.run_git("merge", "-q", "--no-commit", merge_option, "topic")
    temp_project.commit("Merge")
    assert get_state(temp_project) == expected


def test_a_task_file_that_both_sides_of_a_merge_changed(temp_project):
    tasks = "- [{}] T001 Lend (FR-001)\n\n\n\n\n- [{}] T002 Renew (FR-001)\n"
    temp_project.commit(files=SPECIFIED | {TASKS: tasks.format(" ", " ")})
    temp_project.run_git("switch", "-qc", "topic")
    temp_project.commit(files={TASKS: tasks.format("x", " ")} | CODE)
    temp_project.run_git("switch", "-q", "main")
    temp_project.commit(files={TASKS: tasks.format(" ", "x")} | OTHER_CODE)
    temp_project.run_git("merge", "-q", "--no-edit", "topic")
    assert get_state(temp_project) == "LANDED"


def test_reverted_code_corroborates_nothing_until_it_is_reapplied(temp_project):
    commit_all(temp_project, {"src/loans.py": ""}, SPECIFIED, CODE, CHECKED_WITH_FILE)
    temp_project.run_git("revert", "--no-edit", "HEAD~")
    assert get_state(temp_project) == "SPECIFIED"
    temp_project.run_git("revert", "--no-edit", "HEAD")
    assert get_state(temp_project) == "LANDED"


@pytest.mark.parametrize(
    "changes",
    [
        [SPECIFIED, CHECKED | {"vendor/dates.py": ""}],
        [OTHER_CODE, CODE, SPECIFIED, CHECKED_WITH_FILE],
        [SPECIFIED, CODE | {"lib/loans.py": ""}, CHECKED_WITH_FILE],
        [CODE, SPECIFIED, {"README.md": ""}, make_tasks("x", "Edit loans.py, as README.md says")],
    ],
    ids=["vendored-code", "file-before-spec", "ambiguous-file-name", "referenced-document"],
)
def test_unrelated_files_corroborate_nothing(temp_project, changes):
    commit_all(temp_project, *changes)
    assert get_state(temp_project) == "SPECIFIED"


def test_a_named_file_that_is_created_much_later_corroborates(temp_project, monkeypatch):
    commit_all(temp_project, SPECIFIED, CHECKED_WITH_FILE)
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2090-01-01T00:00:00Z")
    temp_project.commit(files=CODE)
    assert get_state(temp_project) == "LANDED"


def test_an_unrelated_deleted_task_file_is_not_the_source_of_a_move(temp_project):
    old_path = "specs/002-fines/tasks.md"
    commit_all(temp_project, SPECIFIED, {old_path: CHECKED[TASKS], **OTHER_CODE})
    temp_project.run_git("rm", "-q", old_path)
    temp_project.commit(files={TASKS: f"{CHECKED[TASKS]}- [ ] T002 Renew\n- [ ] T003 Return\n"})
    assert get_state(temp_project) == "SPECIFIED"


def test_a_revert_that_checks_a_task_gets_no_corroboration_from_its_branch(temp_project):
    commit_all(temp_project, SPECIFIED, CHECKED, OPEN)
    temp_project.run_git("switch", "-qc", "topic")
    temp_project.commit(files=OTHER_CODE)
    temp_project.run_git("revert", "--no-edit", "main")
    assert get_state(temp_project, "branch_state") == "SPECIFIED"


def test_a_project_below_the_repository_root(temp_project):
    for files in (SPECIFIED | {"specrail.toml": ""}, CHECKED | CODE):
        temp_project.commit(files={f"app/{path}": text for path, text in files.items()})
    assert get_state(type(temp_project)(temp_project.root / "app")) == "LANDED"


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none"])
def test_missing_history_is_unknown(temp_project, option):
    commit_all(temp_project, SPECIFIED, CHECKED, make_tasks("x", "T001 Lend a book") | CODE)
    assert get_state(clone_repository(temp_project, option)) == "UNKNOWN"
