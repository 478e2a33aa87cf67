"""File discovery, and the diagnostics for unreadable files."""

import os

import pytest

from specrail_analyzers.project import Project
from specrail_analyzers.workspace.discovery import FileDiscovery
from specrail_analyzers.workspace.file_source import MAX_FILE_BYTES
from tests.support.markers import check_diagnostics
from tests.support.projects import TempProject
from tests.support.samples import CART, CART_SPEC, LAYERED

UNKNOWN = "unknown-requirement"
UNKNOWN_CITATION = "# CART-R009"


@pytest.mark.parametrize("is_in_git", [True, False])
def test_ignored_excluded_and_nested_files_are_skipped(temp_project, is_in_git):
    if is_in_git:
        temp_project.run_git("init")
    files = {
        ".gitignore": "build/\n*.gen.py\n.env/",
        "specrail.toml": 'exclude = ["old/**"]',
        "src/.gitignore": "!kept.gen.py",
        "src/kept.gen.py": "# «CART-R009»",
        "src/a b/é.py": "# «CART-R009»",
        "inner/pyproject.toml": "[tool.specrail]",
        "inner/specs/a.md": "- **CART-R009**: It is defined here.",
        **dict.fromkeys(
            ["build/a.py", "a.gen.py", "old/a.py", "inner/a.py", ".env/a.py"], UNKNOWN_CITATION
        ),
    }
    check_diagnostics(temp_project, CART_SPEC | files, UNKNOWN)


def test_a_batch_of_paths_is_classified_like_each_path_alone(temp_project, tmp_path):
    temp_project.commit(files={".gitignore": "out/\n*.log\nlink", "src/a.py": "", "LICENSE": ""})
    temp_project.write({"out/kept/a.py": "", "a.log": "", "gone.log": ""})
    temp_project.run_git("add", "--force", "out/kept", "a.log", "gone.log")
    temp_project.run_git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},sub")
    (temp_project.root / "sub").mkdir()
    (temp_project.root / "gone.log").unlink()
    for name in ("link", "listed_link"):
        (temp_project.root / name).symlink_to(tmp_path)
    included = ["src/b.py", "new/", "a.log", "gone.log", "out/kept/", "out/kept/a.py", "LICENSE/a"]
    omitted = ["b.log", "out/b.py", "out/kept/b.py", "sub/a.py", "link/a.py", "listed_link/a.py"]
    discovery = FileDiscovery(str(temp_project.root), ())
    assert discovery.filter_included(included + omitted) == included
    assert [path for path in included + omitted if discovery.filter_included([path])] == included


def test_installed_packages_are_skipped_outside_git(temp_project):
    files = {
        "env/pyvenv.cfg": "",
        "env/lib/a.py": UNKNOWN_CITATION,
        "node_modules/a/a.js": UNKNOWN_CITATION,
    }
    check_diagnostics(temp_project, CART_SPEC | files)


def test_a_tracked_file_counts_though_ignored_and_a_deleted_one_does_not(temp_project):
    temp_project.commit(files=CART_SPEC | {"a.py": UNKNOWN_CITATION, "b.py": UNKNOWN_CITATION})
    (temp_project.root / "b.py").unlink()
    check_diagnostics(temp_project, {".gitignore": "*.py", "a.py": "# «CART-R009»"}, UNKNOWN)


def test_the_project_is_found_from_a_subdirectory(temp_project):
    temp_project.commit(files=CART_SPEC | {"src/a.py": UNKNOWN_CITATION})
    [diagnostic] = TempProject(temp_project.root / "src").run_json("check")["diagnostics"]
    assert diagnostic["path"] == "src/a.py"


@pytest.mark.parametrize("is_in_git", [True, False])
def test_special_files_cause_no_diagnostic(temp_project, is_in_git):
    if is_in_git:
        temp_project.run_git("init")
    temp_project.write({"logo.png": b"\x89PNG\0\0 CART-R009", "empty.py": ""})
    (temp_project.root / "loop").symlink_to(".")
    (temp_project.root / "self.py").symlink_to("self.py")
    (temp_project.root / "dangling.md").symlink_to("gone")
    os.mkfifo(temp_project.root / "pipe.py")
    check_diagnostics(temp_project, CART_SPEC | {"a.py": "def broken(:\n  # «CART-R009»"}, UNKNOWN)


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("# coding: latin-1\nx = 'é'; import p.hi\n".encode("latin-1"), 2),
        ("x = 'é'; import p.hi\n".encode("utf-8-sig"), 1),
        ("\x0c\r\nx = '🛒'; import p.hi\r\n".encode(), 2),
        ("def broken(:\nx = 'é'; import p.hi\n".encode(), 2),
    ],
)
def test_violations_are_located_in_any_python_encoding(temp_project, content, line):
    [diagnostic] = temp_project.write(LAYERED | {"p/lo/a.py": content}).run_json("check")[
        "diagnostics"
    ]
    assert (diagnostic["line"], diagnostic["column"]) == (line, len("x = 'é'; ") + 1)


# spec: SR-LIVE-R010
@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [
        ("p/lo/a.py", b"#" * (MAX_FILE_BYTES + 1), "over the limit of 8 MiB"),
        ("a.go", b"/" * (MAX_FILE_BYTES + 1), "over the limit of 8 MiB"),
        (CART, CART_SPEC[CART].encode("utf-16"), "Save it as UTF-8"),
        (CART, "- **A-001**: Größe".encode("latin-1"), "Save it as UTF-8"),
    ],
    ids=["large module", "large file", "UTF-16 spec", "Latin-1 spec"],
)
def test_an_unreadable_file_is_reported(temp_project, path, content, cause):
    [diagnostic] = temp_project.write(CART_SPEC | LAYERED | {path: content}).run_json("check")[
        "diagnostics"
    ]
    assert (diagnostic["code"], diagnostic["severity"], diagnostic["path"]) == (
        "unreadable-file",
        "error",
        path,
    )
    assert cause in diagnostic["message"]


# spec: SR-LIVE-R011
def test_a_check_runs_nothing_from_the_project_and_writes_nothing_into_it(temp_project):
    side_effect_source = f"open({str(temp_project.root / 'ran')!r}, 'w')"
    modules = dict.fromkeys(
        ["p/__init__.py", "json.py", "sitecustomize.py", "conftest.py"], side_effect_source
    )
    files = {"specs/a.md": "- **A-001**: One.", "a.py": "# A-001", ".gitattributes": "* filter=x"}
    temp_project.commit("Build\n\nSpec: A-001", LAYERED | modules | files)
    for setting in ("core.fsmonitor", "filter.x.clean", "diff.external", "core.pager"):
        temp_project.run_git("config", setting, "touch ran #")
    temp_project.write({"a.py": "# A-001"})

    def get_mtimes():
        return {path: path.stat().st_mtime_ns for path in temp_project.root.rglob("*")}

    original_mtimes = get_mtimes()
    assert [temp_project.run(command).returncode for command in ("check", "trace")] == [0, 0]
    assert get_mtimes() == original_mtimes


# spec: SR-LIVE-R010
def test_a_parse_timeout_is_reported(temp_project):
    temp_project.write(CART_SPEC | {"tests/test_a.py": "# CART-R001\npass\n" + "<!--" * 20_000})
    [diagnostic] = temp_project.run_json("check")["diagnostics"]
    assert (diagnostic["code"], diagnostic["severity"]) == ("unreadable-file", "error")
    assert "Parsing timed out" in diagnostic["message"]


def test_many_consecutive_comments_do_not_time_out(temp_project):
    comments = "    # assert it's\n" * 20_000
    test = f"def test_a():\n    run()\n{comments}\n# spec: CART-R001\ndef test_b(): run()"
    check_diagnostics(temp_project, CART_SPEC | {"tests/test_a.py": test})
    [row] = temp_project.run_json("trace", "CART-R001")["requirements"]
    assert [test["name"] for test in row["tests"]] == ["test_b"]


def test_adding_and_removing_files_matches_a_fresh_listing(temp_project):
    temp_project.commit(
        files={".gitignore": "*.log", "specrail.toml": 'exclude = ["old"]', "d/a": ""}
    )
    TempProject(temp_project.root / "other").commit(files={"a.py": ""})
    project = Project(str(temp_project.root))
    project.set_buffer("open.py", "")
    added = ["new.py", "[n]ew.py", "-x", ":top", "a.log", "old/a.py", "other/b.py", "open.py"]
    for path in [*added, *added, "d/a", "d"]:
        file = temp_project.root / path
        if path == "d":
            file.rmdir()
        if file.exists():
            file.unlink()
        else:
            temp_project.write({path: ""})
        project.refresh([path])
        project.get_diagnostics()
        assert project.files.paths == Project(str(temp_project.root)).files.paths | {"open.py"}, (
            path
        )
