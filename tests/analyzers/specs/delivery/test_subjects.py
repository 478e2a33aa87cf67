"""Which IDs in commit subjects land a requirement."""

import pytest

from specrail_analyzers.project import Project
from tests.support.markers import check_diagnostics, get_trace_field, make_requirements_table
from tests.support.samples import CART

SPEC = "specs/loans.md"
FIRST, SECOND = "specs/001-loans/spec.md", "specs/002-fines/spec.md"
DAYS, RENEWAL = "A loan lasts 21 days.", "A loan can be renewed."


def format_spec(*texts, prefix="LOAN"):
    return "".join(f"- **{prefix}-{n:03}**: {text}\n" for n, text in enumerate(texts, 1))


def get_landed_keys(project):
    return [key for key, state in get_trace_field(project).items() if state == "LANDED"]


@pytest.fixture
def repository(temp_project):
    temp_project.commit("Specify", {SPEC: format_spec(DAYS, RENEWAL)})
    return temp_project


@pytest.fixture
def features(temp_project):
    spec = format_spec(DAYS, prefix="FR")
    temp_project.commit("Specify", {FIRST: spec, SECOND: spec})
    return temp_project


def get_evidence_subjects(project, messages):
    """Commit code with each of `messages`, and return the subjects that became evidence."""
    for index, message in enumerate(messages):
        project.commit(message, {"loans.py": f"DAYS = {index}\n"})
    evidence = get_trace_field(project, "evidence")
    return [item["description"] for items in evidence.values() for item in reversed(items)]


# spec: SR-TRACE-R031
def test_a_subject_that_names_a_requirement_lands_it(repository):
    subjects = [
        "feat: loan period (LOAN-001)",
        "LOAN-001: Limit the period",
        "[LOAN-001] Limit the period (#12)",
        "fix(loans)!: save the draft of a loan, LOAN-001",
        "feat: undo the last loan (LOAN-001)",
        "Implement LOAN-001",
    ]
    assert get_evidence_subjects(repository, subjects) == subjects


# spec: SR-TRACE-R031
def test_a_subject_that_reports_no_delivery_lands_nothing(repository):
    subjects = [
        'Revert "Limit the period (LOAN-002)"',
        "WIP: LOAN-001",
        "feat: period (LOAN-001) [wip]",
        "Add a TODO for LOAN-001",
        "defer LOAN-001",
        "spec: add LOAN-001",
        "spec(loans): add LOAN-001",
        "docs: LOAN-001",
        "fixup! LOAN-001",
        "feat(loans): start on LOAN-001",
        "LOAN-001: Prepare the schema",
        "Add a stub (LOAN-001)",
        "Remove LOAN-001",
        "Lend books without LOAN-001",
        "Lend books; LOAN-001 later",
        "Add a failing test for LOAN-001",
        "Implement loans",
        "Tidy\n\nThis relates to LOAN-001.",
        "Tidy LOAN-001\n\nSpec: none (formatting)",
    ]
    assert get_evidence_subjects(repository, subjects) == []


@pytest.mark.parametrize(
    "files",
    [
        {"README.md": "Loans\n"},
        {"tests/helper.py": "DAYS = 21\n"},
        {SPEC: format_spec(DAYS, RENEWAL, "A fine is due."), ".gitignore": "out\n"},
    ],
)
def test_a_commit_without_product_changes_lands_nothing(repository, files):
    repository.commit("Add LOAN-001", files)
    assert get_landed_keys(repository) == []


def test_the_table_layout_ignores_subjects(temp_project):
    temp_project.commit("Add A-R001", {CART: make_requirements_table("A-R001"), "a.py": "X = 1"})
    assert get_landed_keys(temp_project) == []


@pytest.mark.parametrize("body", ["This reverts commit {sha}.", "Reverts example/loans#12"])
def test_a_revert_withdraws_a_subject_even_without_its_hash(repository, body):
    sha = repository.commit("Add LOAN-001 (#12)", {"loans.py": "DAYS = 21\n"})
    repository.commit(f'Revert "Add LOAN-001" (#13)\n\n{body.format(sha=sha)}', {"loans.py": ""})
    assert get_landed_keys(repository) == []
    repository.commit("Add LOAN-001 again", {"loans.py": "DAYS = 21\n"})
    assert get_landed_keys(repository) == ["LOAN-001"]


@pytest.mark.parametrize(
    ("subject", "path", "expected"),
    [
        ("Merge branch 'feature/LOAN-001-period'", "loans.py", ["LOAN-001"]),
        ("Merge pull request #4 from example/LOAN-001", "loans.py", ["LOAN-001"]),
        ("Merge branch 'feature/LOAN-001-period'", "README.md", []),
        ("Merge branch 'topic' into feature/LOAN-001", "loans.py", []),
    ],
)
def test_a_merge_lands_what_its_source_delivers(repository, subject, path, expected):
    repository.run_git("switch", "-qc", "topic")
    repository.commit("Work", {path: "DAYS = 21\n"})
    repository.run_git("switch", "-q", "main")
    repository.run_git("merge", "--no-ff", "-m", subject, "topic")
    assert get_landed_keys(repository) == expected


@pytest.mark.parametrize(
    ("subject", "paths", "expected"),
    [
        ("Add FR-001", [], []),
        ("Finish 002-fines", [], []),
        ("Add FR-001 (Spec 007)", ["specs/002-fines/plan.md"], []),
        ("Add 002-fines/FR-001", [], ["002-fines/FR-001"]),
        ("Add fines (Spec 002 PR B, FR-001)", [], ["002-fines/FR-001"]),
        ("feat(002): add fines (FR-001)", [], ["002-fines/FR-001"]),
        ("Add FR-001", ["specs/002-fines/plan.md"], ["002-fines/FR-001"]),
        ("Add FR-001", ["specs/001-loans/plan.md", "specs/002-fines/plan.md"], []),
    ],
)
def test_a_shared_id_needs_its_feature(features, subject, paths, expected):
    features.commit(subject, dict.fromkeys(["loans.py", *paths], "X = 1\n"))
    assert get_landed_keys(features) == expected


def test_a_later_feature_does_not_make_a_subject_ambiguous(temp_project):
    spec = format_spec(DAYS, prefix="FR")
    temp_project.commit("Add FR-001", {FIRST: spec, "loans.py": "DAYS = 21\n"})
    temp_project.commit("Specify fines", {SECOND: spec})
    assert get_landed_keys(temp_project) == ["001-loans/FR-001"]


def test_a_renamed_feature_keeps_a_subject_ambiguous(features):
    features.commit("Add FR-001", {"loans.py": "DAYS = 21\n"})
    features.run_git("mv", "specs/002-fines", "specs/003-fines")
    features.commit("Move")
    assert get_landed_keys(features) == []


def test_an_id_that_was_undefined_at_the_commit_lands_nothing(repository):
    repository.commit("Add LOAN-003", {"loans.py": "DAYS = 21\n"})
    repository.commit("Specify", {SPEC: format_spec(DAYS, RENEWAL, "A fine is due.")})
    assert get_landed_keys(repository) == []


@pytest.mark.parametrize("texts", [("A fine is due.", DAYS, RENEWAL), (RENEWAL,)])
def test_an_id_that_meant_another_requirement_lands_nothing(repository, texts):
    repository.commit("Add LOAN-001", {"loans.py": "DAYS = 21\n"})
    repository.commit("Specify", {SPEC: format_spec(*texts)})
    assert get_landed_keys(repository) == []


def test_giving_the_old_text_to_another_id_withdraws_a_subject_incrementally(repository):
    repository.commit("Add LOAN-001", {"loans.py": "DAYS = 21\n"})
    project, states = Project.open(repository.root), []
    for prefix, second_text in (("", RENEWAL), ("\n", RENEWAL), ("\n", DAYS), ("", RENEWAL)):
        project.set_buffer(SPEC, prefix + format_spec("A fine is due.", second_text))
        states.append(project.get_trace().requirements[0].state)
    assert states == ["LANDED", "LANDED", "SPECIFIED", "LANDED"]


def test_rewording_makes_a_subject_stale(repository):
    repository.commit("Add LOAN-001", {"loans.py": "DAYS = 21\n"})
    check_diagnostics(repository, {SPEC: "- **«LOAN-001»**: It lasts 28 days.\n"}, "stale-evidence")


def test_a_prefix_that_a_tracker_shares_lands_nothing(repository):
    subjects = [f"LOAN-{number}: Fix a bug" for number in ("001", "040", "041", "042")]
    assert get_evidence_subjects(repository, subjects) == []


def test_a_key_in_a_tracker_url_withdraws_unpadded_ids_incrementally(temp_project):
    temp_project.commit("Add LOAN-1", {SPEC: f"- **LOAN-1**: {DAYS}\n", "loans.py": "X = 1\n"})
    project = Project.open(temp_project.root)
    assert project.get_trace().requirements[0].state == "LANDED"
    project.set_buffer("loans.py", "# https://tracker.example/browse/LOAN-70\n")
    assert project.get_trace().requirements[0].state == "SPECIFIED"


def test_a_failed_build_that_its_subject_names_is_not_verified(repository):
    repository.commit(files={"tests/test_a.py": "def test_loan_001():\n    assert DAYS == 21\n"})
    repository.commit("Add LOAN-001\n\nValidation: failed", {"loans.py": "DAYS = 20\n"})
    assert get_landed_keys(repository) == ["LOAN-001"]


def test_a_wildcard_names_no_requirement(repository):
    assert get_evidence_subjects(repository, ["Add LOAN-001*"]) == []
    repository.commit(files={"fines.py": "# LOAN-001*\nRATE = 1\n"})
    assert get_landed_keys(repository) == []


def test_an_unknown_feature_beside_a_unique_id_lands_nothing(temp_project):
    temp_project.commit("Specify", {FIRST: format_spec(DAYS, prefix="FR")})
    assert get_evidence_subjects(temp_project, ["Add fines (Spec 001/007 PR B, FR-001)"]) == []


def test_spec_as_a_commit_type_is_not_a_spec_line(repository):
    assert get_evidence_subjects(repository, ["spec: reword LOAN-001"]) == []
