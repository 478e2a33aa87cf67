"""Which commits land a requirement."""

import subprocess

import pytest

from tests.support.markers import get_trace_field, make_requirements_table
from tests.support.projects import TempProject
from tests.support.samples import CART


@pytest.fixture
def repository(temp_project):
    temp_project.commit("Specify", {CART: make_requirements_table("A-R001", "A-R002", "A-R003")})
    return temp_project


def get_landed_keys(project, field="state"):
    return [key for key, state in get_trace_field(project, field).items() if state == "LANDED"]


def commit_implementation(project, identifier):
    return project.commit(f"Build\n\nSpec: {identifier}", {f"{identifier}.py": "x = 1"})


# spec: SR-TRACE-R003
@pytest.mark.parametrize(
    "message",
    [
        "Add\n\nSpec: A-R001, R002",
        "Spec: A-R001, A-R002",
        "Add\n\nSpec: A-R001\nSpec: A-R002\n\nCo-authored-by: Tester <tester@example.com>",
        "Squash\n\n* One\n\nSpec: A-R001\n\n* Two\n\n    spec: a-r002\nCloses #3",
        "Add\r\n\r\nSpec: A-R001,\r\n  A-R002\r\n",
        "Add A-R003 later\n\nSpec: A-R001..R002\nSpec: none (A-R003 is not done)",
    ],
)
def test_a_spec_line_counts_anywhere_in_the_message(repository, message):
    sha = repository.commit(message, {"a.py": "x = 1"})
    assert get_trace_field(repository, "commits") == {
        "A-R001": [sha],
        "A-R002": [sha],
        "A-R003": [],
    }


def test_a_commit_of_specs_and_docs_alone_lands_nothing(repository):
    files = {"docs/a.png": "x", "README.md": "x", "specs/cart/status.txt": "x", ".github/a.yml": ""}
    repository.commit("Write\n\nSpec: A-R001", files)
    assert get_landed_keys(repository) == []


def test_a_revert_undoes_a_landing_and_can_be_reverted(repository):
    commit_implementation(repository, "A-R001")
    repository.run_git("revert", "--no-edit", "HEAD")
    assert get_landed_keys(repository) == []
    repository.run_git("revert", "--no-edit", "HEAD")
    assert get_landed_keys(repository) == ["A-R001"]


def test_a_revert_may_abbreviate_the_hash(repository):
    sha = repository.commit("Lend\n\nSpec: A-R001", {"loans.py": "DAYS = 21\n"})
    assert get_landed_keys(repository) == ["A-R001"]
    repository.commit(f"Undo\n\nThis reverts commit {sha[:9]}.", {"loans.py": ""})
    assert get_landed_keys(repository) == []


def test_a_topic_branch_lands_when_merged_and_not_when_the_merge_is_reverted(repository):
    repository.run_git("switch", "-c", "topic")
    commit_implementation(repository, "A-R001")
    assert (get_landed_keys(repository), get_landed_keys(repository, "branch_state")) == (
        [],
        ["A-R001"],
    )
    repository.run_git("switch", "main")
    commit_implementation(repository, "A-R002")
    assert get_landed_keys(repository, "branch_state") == ["A-R002"]
    repository.run_git("merge", "topic", "-m", "Merge\n\nSpec: A-R003")
    assert get_landed_keys(repository) == ["A-R001", "A-R002", "A-R003"]
    repository.run_git("revert", "--no-edit", "-m", "1", "HEAD")
    assert get_landed_keys(repository) == ["A-R002"]


def test_rewritten_history_is_not_served_from_the_cache(repository):
    commit_implementation(repository, "A-R001")
    assert get_landed_keys(repository) == ["A-R001"]
    repository.run_git("commit", "--amend", "-m", "Build\n\nSpec: A-R002")
    assert get_landed_keys(repository) == ["A-R002"]


def test_a_cached_commit_may_have_been_pruned(repository):
    commit_implementation(repository, "A-R001")
    assert get_landed_keys(repository) == ["A-R001"]
    repository.run_git("commit", "--amend", "-m", "Build\n\nSpec: A-R002")
    repository.run_git("reflog", "expire", "--expire=now", "--all")
    repository.run_git("gc", "--prune=now")
    assert get_landed_keys(repository) == ["A-R002"]


def test_a_branch_with_a_missing_commit_gives_unknown_states(repository):
    branch = repository.run_git("symbolic-ref", "HEAD").strip()
    repository.write({f".git/{branch}": "1" * 40 + "\n"})
    assert set(get_trace_field(repository).values()) == {"UNKNOWN"}


def test_the_default_branch_may_have_any_name(temp_project):
    temp_project.run_git("init", "-b", "stable")
    temp_project.commit("Specify", {CART: make_requirements_table("A-R001", "A-R002")})
    commit_implementation(temp_project, "A-R001")
    temp_project.run_git("switch", "-c", "next")
    commit_implementation(temp_project, "A-R002")
    assert get_landed_keys(temp_project) == ["A-R001"]
    temp_project.write({"specrail.toml": '[trace]\ndefault_branch = "next"'})
    assert get_landed_keys(temp_project) == ["A-R001", "A-R002"]


def clone_repository(origin, *options):
    target = origin.root.with_name("clone")
    subprocess.run(["git", "clone", "-q", *options, origin.root.as_uri(), target], check=True)
    return TempProject(target)


def test_the_default_branch_is_the_local_one_with_its_upstream(repository):
    local = clone_repository(repository)
    commit_implementation(repository, "A-R001")
    commit_implementation(local, "A-R002")
    local.run_git("fetch")
    assert get_landed_keys(local) == ["A-R001", "A-R002"]


# spec: SR-TRACE-R008
def test_in_a_shallow_clone_landing_is_unknown(repository):
    for identifier in ("A-R001", "A-R003", "A-R002"):
        commit_implementation(repository, identifier)
    shallow = clone_repository(repository, "--depth", "2")
    assert get_trace_field(shallow) == {
        "A-R001": "UNKNOWN",
        "A-R002": "LANDED",
        "A-R003": "UNKNOWN",
    }
    assert "git fetch --unshallow" in shallow.run("trace").stdout
    shallow.run_git("fetch", "--unshallow")
    assert get_landed_keys(shallow) == ["A-R001", "A-R002", "A-R003"]


# spec: SR-TRACE-R008
def test_outside_git_landing_is_unknown_in_any_language(temp_project, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    monkeypatch.setenv("LANGUAGE", "de")
    trace = temp_project.write({CART: make_requirements_table("A-R001")}).run_json("trace")
    assert trace["requirements"][0]["state"] == "UNKNOWN"
    assert trace["notices"] == ["Landing is unknown, because this is not a git repository."]


def test_a_nested_project_is_landed_only_by_its_own_files(temp_project):
    temp_project.commit(
        "Specify",
        {"shop/specrail.toml": "", f"shop/{CART}": make_requirements_table("A-R001", "A-R002")},
    )
    temp_project.commit("Other\n\nSpec: A-R001", {"other/a.py": "x = 1"})
    temp_project.commit("Shop\n\nSpec: A-R002", {"shop/a.py": "x = 1"})
    assert get_landed_keys(TempProject(temp_project.root / "shop")) == ["A-R002"]
