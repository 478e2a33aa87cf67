"""An analysis that a new process resumes from the cache equals a fresh one."""

import gc
import os
import time
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import rule, run_state_machine_as_test

from specrail_analyzers.cache import get_cache_home
from specrail_analyzers.project import Project
from specrail_analyzers.serialization import TransientDict
from specrail_analyzers.workspace.vfs import VirtualFileSystem
from tests.support.markers import make_requirements_table
from tests.support.project_changes import READ_FROM_DISK, VERSIONS, ProjectChanges
from tests.support.resume import reopen_from_cache, save_analysis
from tests.support.samples import CART, NO_HI_FROM_LO, PACKAGE
from tests.support.verification import commit_pytest_project, replace_text

FILES = PACKAGE | {
    CART: make_requirements_table("A-R001", "A-R002"),
    "specrail.toml": NO_HI_FROM_LO,
    "p/lo/a.py": "import p.hi.x  # A-R009",
    "tests/test_a.py": "def test_it(): run()  # spec: A-R001",
}
# The attributes that share a nested container which is never mutated.
READ_ONLY_ALIASES = {
    ("BoundariesConfig.rules", "ConfigFile.values"),
    ("EvidenceIndex._trees", "Repository._trees"),
    ("Project._loaded_config", "SuppressionFilter._loaded_config"),
    ("TaskHistory._checkboxes", "TaskHistory._versions"),
}


def get_results(project):
    return project.get_diagnostics(), project.get_trace()


def open_after_timestamp_granularity(root):
    """Open a project in which no file is so recent that the next process must read it again."""
    time.sleep(0.06)
    return Project.open(root)


def assert_matches_fresh_run(project):
    assert get_results(project) == get_results(Project.open(project.root, cache=False))


@pytest.fixture
def saved(temp_project):
    temp_project.commit("Spec: A-R001", FILES)
    project = open_after_timestamp_granularity(temp_project.root)
    get_results(project)
    project.save_cache()
    return temp_project


class ResumeStateMachine(ProjectChanges):
    def __init__(self):
        super().__init__()
        self.run_process(saves=True)

    @rule(saves=st.booleans())
    def run_process(self, saves):
        project = open_after_timestamp_granularity(self.directory.root)
        assert_matches_fresh_run(project)
        if saves:
            save_analysis(project)

    @rule(
        version=VERSIONS.filter(lambda version: version[0] not in READ_FROM_DISK),
        reads_results=st.booleans(),
    )
    def save_with_a_buffer(self, version, reads_results):
        project = Project.open(self.directory.root)
        project.set_buffer(*version)
        if reads_results:
            get_results(project)
        save_analysis(project)

    def teardown(self):
        try:
            self.run_process(saves=False)
        finally:
            super().teardown()


# spec: SR-LIVE-R012
def test_any_changes_between_processes_match_a_fresh_run():
    quick_settings = settings(max_examples=6, stateful_step_count=40, phases=[Phase.generate])
    run_state_machine_as_test(ResumeStateMachine, settings=quick_settings)


def test_only_the_edited_file_is_scanned_and_nothing_is_written(saved, monkeypatch):
    def list_cache_files():
        return {path: path.stat().st_ino for path in Path(get_cache_home()).glob("*/*")}

    scanned_paths, scan, cache_files = set(), VirtualFileSystem.scan, list_cache_files()

    def record_scan(files, scanner, paths):
        scanned_paths.update(paths := list(paths))
        return scan(files, scanner, paths)

    monkeypatch.setattr(VirtualFileSystem, "scan", record_scan)
    saved.write({"p/lo/a.py": "# A-R008"})
    diagnostics = saved.run_json("check")["diagnostics"]
    assert [d["message"][:6] for d in diagnostics] == ["A-R008"]
    assert scanned_paths == {"p/lo/a.py"}
    assert list_cache_files() == cache_files


def test_a_commit_is_saved_so_that_it_is_applied_once(saved):
    head = saved.commit("Spec: A-R002", {"b.py": ""})
    saved.run("check")
    assert Project.resume(str(saved.root))._specs.tracker.ref_state.head == head


def test_the_junit_files_of_one_command_do_not_apply_to_the_next(saved):
    case = '<testcase classname="test_a" name="test_it"><failure/></testcase>'
    saved.write({"out.xml": f"<testsuite>{case}</testsuite>"})
    assert "FAILED" in saved.run("trace", "--junit", "out.xml").stdout
    assert "FAILED" not in saved.run("trace").stdout


def test_a_junit_file_that_keeps_its_size_and_mtime_is_read_again(saved):
    def write_report(element):
        case = f'<testcase classname="test_a" name="test_it"><{element}/></testcase>'
        saved.write({"out.xml": f"<testsuite>{case}</testsuite>"})
        os.utime(saved.root / "out.xml", ns=(1, 1))
        time.sleep(0.06)

    saved.write({"specrail.toml": "trace.junit = ['out.xml']"})
    write_report("skipped")
    assert "FAILED" not in saved.run("trace").stdout
    write_report("failure")
    assert "FAILED" in saved.run("trace").stdout


def test_a_suppression_expires_between_processes(saved, monkeypatch):
    saved.write({"b.py": "# A-R007  # specrail: ignore[unknown-requirement] until 2990-01-01 Old"})
    project = open_after_timestamp_granularity(saved.root)
    previous = project.get_diagnostics()
    save_analysis(project)
    monkeypatch.setattr(time, "strftime", lambda _: "2991-01-01")
    assert Project.open(saved.root).get_diagnostics() != previous
    assert_matches_fresh_run(Project.open(saved.root))


def test_a_read_error_is_not_resumed(temp_project, monkeypatch):
    def raise_os_error(*_, **__):
        raise OSError(5, "Input/output error")

    temp_project.commit(files={CART: FILES[CART]})
    with monkeypatch.context() as patches:
        patches.setattr("specrail_analyzers.workspace.vfs.open", raise_os_error, raising=False)
        project = open_after_timestamp_granularity(temp_project.root)
        assert [d.code for d in project.get_diagnostics()] == ["unreadable-file"]
    assert_matches_fresh_run(reopen_from_cache(project))


def test_another_state_directory_or_scope_does_not_resume(saved, monkeypatch):
    root = str(saved.root)
    assert Project.resume(root)
    assert not Project.resume(root, only="specs")
    assert not Project.resume(root, tracked_only=True)
    assert not Project.resume(root, cache=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(saved.root / "state"))
    assert not Project.resume(root)


def test_a_partial_clone_is_not_saved(temp_project):
    temp_project.commit(files=FILES)
    temp_project.run_git("config", "remote.origin.promisor", "true")
    temp_project.run("check")
    assert not Project.resume(str(temp_project.root))


@pytest.mark.parametrize(
    "corrupt", [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"9", b"7")]
)
def test_a_corrupt_file_is_replaced(saved, corrupt):
    [path] = Path(get_cache_home()).glob("*/analysis-all")
    header, _, body = path.read_bytes().partition(b"\n")
    path.write_bytes(header + b"\n" + corrupt(body))
    assert not Project.resume(str(saved.root))
    assert saved.run("check").stdout == saved.run("check", "--no-cache").stdout
    assert Project.resume(str(saved.root))


def test_an_older_analysis_from_a_concurrent_process_is_brought_up_to_date(saved):
    older = Project.open(saved.root)
    get_results(older)
    saved.commit("Spec: A-R002", {"p/lo/a.py": "# A-R007"})
    saved.run("check")
    assert_matches_fresh_run(reopen_from_cache(older))


def test_a_save_removes_the_file_of_a_killed_writer_but_not_of_a_running_one(saved):
    [path] = Path(get_cache_home()).glob("*/analysis-all")
    abandoned_path, active_path = path.with_suffix(".1.1"), path.with_suffix(".2.1")
    abandoned_path.touch()
    active_path.touch()
    os.utime(abandoned_path, (1, 1))
    save_analysis(Project.open(saved.root))
    assert list(path.parent.glob("analysis-all.*")) == [active_path]


def test_results_of_verify_and_their_outdating_are_resumed(temp_project):
    def get_outcomes():
        project = open_after_timestamp_granularity(temp_project.root)
        assert_matches_fresh_run(project)
        [test] = reopen_from_cache(project).get_trace().requirements[-1].tests
        return test.outcome, test.outdated_outcome

    commit_pytest_project(temp_project)
    assert get_outcomes() == (None, None)
    temp_project.run("verify")
    assert get_outcomes() == ("passed", None)
    replace_text(temp_project, "shop/cart.py", ">= MAX_LINES", "> MAX_LINES")
    assert get_outcomes() == (None, "passed")


def test_no_nested_container_is_reachable_from_two_attributes(temp_project):
    """Each would get its own copy in the next process, and miss the other's mutations."""
    tasks = {"specs/001-a/spec.md": "- **FR-001**: One.", "specs/001-a/tasks.md": "- [x] FR-001"}
    temp_project.commit("Spec: A-R001", FILES | tasks)
    project = Project.open(temp_project.root)
    get_results(project)
    owners_by_id, visited_ids, pending = {}, set(), [(project, "", 0)]
    while pending:
        value, owner, depth = pending.pop()
        if (id(value), owner) in visited_ids or isinstance(value, TransientDict):
            continue
        visited_ids.add((id(value), owner))
        if isinstance(value, dict | list | set) and depth:
            owners_by_id.setdefault(id(value), set()).add(owner)
        if isinstance(value, dict | list | set | tuple):
            pending += ((item, owner, depth + 1) for item in gc.get_referents(value))
        elif type(value).__module__.startswith("specrail") and not isinstance(value, type):
            attributes = getattr(value, "__dict__", {}).items()
            pending += ((item, f"{type(value).__name__}.{name}", 0) for name, item in attributes)
    shared_owners = {tuple(sorted(owners)) for owners in owners_by_id.values() if len(owners) > 1}
    assert sorted(shared_owners - READ_ONLY_ALIASES) == []


@pytest.mark.parametrize(
    ("old", "new", "keeps_evidence"),
    [
        ("# Cart", "# Cart\n\nAn introduction.", True),
        ("# Cart", "# Basket\n", False),
        ("It sums.", "It sums. <!-- specrail: optional -->\n", False),
        ("It sums.", "It sums.\n- **A-001.1**: It rounds.", False),
        ("It sums.", "It sums. Depends on A-002.\n", False),
    ],
)
def test_only_a_moved_requirement_keeps_its_derived_status(temp_project, old, new, keeps_evidence):
    spec = "# Cart\n\n- **A-001**: It sums.\n- **A-002**: It ships.\n"
    temp_project.commit(files={"specs/cart.md": spec, "cart.py": "# A-002"})
    project = open_after_timestamp_granularity(temp_project.root)
    previous = project.get_trace().requirements[-1]
    project.get_diagnostics()
    temp_project.write({"specs/cart.md": spec.replace(old, new)})
    project.refresh(["specs/cart.md"])
    assert_matches_fresh_run(project)
    assert (project.get_trace().requirements[-1].evidence is previous.evidence) == keeps_evidence
