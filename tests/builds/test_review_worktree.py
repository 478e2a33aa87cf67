"""Editing and running a build's result before Accept."""

import json
import re
from pathlib import Path

from tests.support.builds import HYPHENS, PASSING_CORE, PASSING_FILES, PROJECT_FILES
from tests.support.projects import TempProject

CORE = "app/core.py"
EDITED_CORE = PASSING_CORE.replace('"core"', '"mine"')


def open_worktree(project):
    return TempProject(Path(json.loads(project.run("worktree", "--format", "json").stdout)["path"]))


def find_saved_directory(output):
    return Path(re.search(r"are saved in (.*)\.", output)[1])


# spec: SR-BUILD-R131
def test_accept_commits_hand_edits_only_after_validation(inline_project):
    project = inline_project
    project.allow_attempts(3)
    project.commit(files={"app/old.py": "OLD = 1\n"})
    project.build()
    worktree = open_worktree(project)
    assert "no saved edits" in project.run("worktree", "--validate").stderr
    worktree.write({CORE: EDITED_CORE.replace("lower", "upper"), "notes.local": "Mine"})
    assert f"Your edits to {CORE} in the worktree" in project.run("review").stdout
    refusal = json.loads(project.run("accept", "--allow-failed", "--format", "json").stdout)
    assert (refusal["error"], refusal["paths"]) == ("worktree_edited", [CORE])

    [failed] = project.run_attempts("worktree", "--validate")
    assert "tests_pass" in project.get_checks(failed["id"], "FAIL")
    assert project.run("accept").returncode == 1

    worktree.write({CORE: EDITED_CORE, "app/new.py": "SIZE = 9\n"})
    (worktree.root / "app/old.py").unlink()
    project.write({"app/other.py": "OTHER = 1\n"})
    assert project.run_attempts("worktree", "--validate")[0]["state"] == "PASS"
    assert len(project.list_prompts()) == 1
    assert '+NAME = "mine"' in project.list_prompts("# Review")[-1]
    assert project.read(CORE) == PROJECT_FILES[CORE]

    output = project.run("accept").stdout
    committed_paths = project.run_git("show", "--format=", "--name-only").split()
    assert set(committed_paths) == {*PASSING_FILES, "app/new.py", "app/old.py"}
    assert project.read(CORE) == EDITED_CORE
    [saved_file] = find_saved_directory(output).glob("*/notes.local")
    assert (saved_file.read_text(), worktree.root.exists()) == ("Mine", False)
    assert project.run_git("for-each-ref", "refs/specrail") == ""


# spec: SR-BUILD-R132
def test_request_changes_keeps_hand_edits_and_updates_the_worktree(inline_project):
    project = inline_project
    project.build()
    worktree = open_worktree(project)
    worktree.write({CORE: EDITED_CORE})
    project.builder = {"app/new.py": "SIZE = 9\n"}
    project.run("request-changes", "Add a size.")
    assert f'unless the user says otherwise\n\n- "{CORE}"' in project.list_prompts()[-1]
    assert (worktree.read(CORE), worktree.read("app/new.py")) == (EDITED_CORE, "SIZE = 9\n")

    def edit_concurrently(job):
        worktree.write({"app/new.py": "SIZE = 1\n"})
        return {"app/new.py": "SIZE = 2\n"}

    project.builder = edit_concurrently
    project.run("request-changes", "Make it smaller.")
    assert worktree.read("app/new.py") == "SIZE = 1\n"
    [conflicting] = project.run_attempts("worktree", "--validate")
    assert "no_conflict_markers" in project.get_checks(conflicting["id"], "FAIL")
    assert {"SIZE = 1", "SIZE = 2"} < set(worktree.read("app/new.py").splitlines())
    assert "conflict markers" in project.run("accept", "--allow-failed").stderr
    assert "has your edits" in project.run("build", HYPHENS).stderr


# spec: SR-BUILD-R132
def test_hand_edits_outlast_discard_and_expiry(inline_project, monkeypatch):
    project = inline_project
    project.build()
    worktree = open_worktree(project)
    worktree.write({CORE: EDITED_CORE})
    saved_directory = find_saved_directory(project.run("discard").stdout)
    project.run("restore")
    assert open_worktree(project).read(CORE) == EDITED_CORE
    project.run("discard")
    worktree.write({"app/late.py": "LATE = 1\n"})

    monkeypatch.setattr("specrail.builds.recovery._RETENTION_SECONDS", -1)
    assert project.run_attempts("review", "--list") == []
    assert not worktree.root.exists()
    project.write(PASSING_FILES).run_git("apply", str(max(saved_directory.glob("*.patch"))))
    assert (project.read(CORE), project.read("app/late.py")) == (EDITED_CORE, "LATE = 1\n")


# spec: SR-BUILD-R133
def test_neither_an_edit_nor_a_command_writes_to_the_users_files(inline_project):
    project = inline_project
    user_file = project.root / "app/web.py"

    def write_links(job):
        (job.directory / "external.txt").symlink_to(user_file)
        (job.directory / "internal.txt").symlink_to(CORE)
        return PASSING_FILES

    project.builder = write_links
    project.build()
    worktree = open_worktree(project)
    assert (worktree.root / "internal.txt").is_symlink()
    assert "worktree_edited" not in project.run("review").stdout
    worktree.write({CORE: EDITED_CORE})

    script = "python3 -c 'from app import core; print(core.NAME, core.slug(input()))'"
    command = f"{script}; echo x > {CORE}; echo x > external.txt; exit 7"
    result = TempProject.run(project, "try", command, input="A b\n")
    assert (result.returncode, result.stdout) == (7, "mine a-b\n")
    (worktree.root / "external.txt").write_text("Edited")
    assert (user_file.read_text(), worktree.read(CORE)) == ("", EDITED_CORE)
