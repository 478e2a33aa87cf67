"""A builder adds a dependency: validation installs it, and the user's environment is unchanged."""

import asyncio
import json
import shutil
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

import pytest

from specrail.validation.dependencies import list_dependency_changes, list_install_commands
from specrail.workers import shell_tool
from specrail.workers.tool_use import ToolUse
from tests.sandbox.test_mirror_copy import read_tree, write_wheel
from tests.support.builds import HYPHENS, PASSING_CORE, PASSING_FILES
from tests.support.editor import start_editor
from tests.support.programs import require

PYPROJECT = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.15"\n'
WITH_LIBRARY = {"pyproject.toml": f'{PYPROJECT}dependencies = ["shop-lib"]\n'}
IMPORTING_FILES = PASSING_FILES | {"app/core.py": f"import shop_lib\n{PASSING_CORE}"}


@pytest.fixture
def uv_project(inline_project, tmp_path, monkeypatch):
    """A project with a `.venv`, and an index on the loopback that has the package `shop-lib`."""
    require("uv")
    (package_directory := tmp_path / "index/shop-lib").mkdir(parents=True)
    write_wheel(package_directory, 1)
    handler = partial(SimpleHTTPRequestHandler, directory=package_directory.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{server.server_port}")
        inline_project.write({"pyproject.toml": PYPROJECT})
        argv = [shutil.which("uv"), "sync", "--quiet", "--python", sys.executable]
        subprocess.run(argv, cwd=inline_project.root, check=True)
        inline_project.commit()
        yield inline_project
        server.shutdown()


# spec: SR-BUILD-R083
def test_validation_installs_what_an_approved_command_downloaded(uv_project):
    def add_dependency(job):
        tool_use = ToolUse(
            "1", "shell", {"command": "uv add shop-lib", "unconfined": True}, "shell"
        )
        assert not shell_tool.run_command(tool_use, job.sandbox, Event(), None).failed
        return IMPORTING_FILES

    uv_project.builder, venv_before = add_dependency, read_tree(uv_project.root / ".venv")
    assert uv_project.build()["state"] == "PASS"
    review = uv_project.run("review").stdout
    assert "WARN dependencies_changed: pyproject.toml adds shop-lib>=1" in review
    assert "): the dependencies\n! uv.lock" in review
    # A later commit makes Accept run the tests again.
    uv_project.commit(files={"app/web.py": "A = 1\n"})
    assert "To install them, run: uv sync --inexact" in uv_project.run("accept").stdout
    assert read_tree(uv_project.root / ".venv") == venv_before

    async def install_in_editor():
        async with start_editor(uv_project, handles=["specrail/terminal"]) as editor:
            editor.client.feature("specrail/terminal")(lambda params: terminals.append(params))
            await editor.execute("specrail.install-dependencies", HYPHENS)

    terminals = []
    asyncio.run(install_in_editor())
    assert terminals[0]["argv"][-1] == "uv sync --inexact"


# spec: SR-BUILD-R083
def test_an_edited_manifest_is_installed_only_with_approval(uv_project, monkeypatch):
    uv_project.builder = IMPORTING_FILES | WITH_LIBRARY
    attempt = uv_project.build()
    assert attempt["state"] == "BLOCKED_INFRA"
    assert "`uv sync --inexact` fails without network access" in attempt["reason"]

    approved_commands = []

    def approve(context, question, command):
        approved_commands.append(command)
        return "Tester"

    monkeypatch.setattr("specrail.validation.checkout_checks.request_approval", approve)
    assert uv_project.run_attempts("resume")[0]["state"] == "PASS"
    assert (approved_commands, len(uv_project.list_prompts())) == (["uv sync --inexact"], 1)


def format_package(**tables):
    return json.dumps(tables)


@pytest.mark.parametrize(
    ("before", "after", "expected_description", "expected_commands"),
    [
        (
            {"uv.lock": "", "pyproject.toml": ""},
            {"uv.lock": "#", "pyproject.toml": '[dependency-groups]\n"a b" = ["idna", {c = 1}]'},
            "pyproject.toml adds idna",
            ["uv sync --inexact --group 'a b'"],
        ),
        (
            {"poetry.lock": ""},
            {"pyproject.toml": '[tool.poetry.group.dev.dependencies]\nidna = "^3"'},
            "pyproject.toml adds idna@^3",
            ["poetry install"],
        ),
        (
            {},
            {"pyproject.toml": '[project]\ndependencies = ["a; $(b)", "--index-url=c"]'},
            "pyproject.toml adds a; $(b), --index-url=c",
            ["pip install 'a; $(b)'"],
        ),
        (
            {"requirements/dev.txt": "a==1\n"},
            {"requirements/dev.txt": "# Note\na==2 \\\n  --hash=sha256:0\n"},
            "requirements/dev.txt adds a==2 and removes a==1",
            ["pip install -r requirements/dev.txt"],
        ),
        (
            {"web/pnpm-lock.yaml": ""},
            {"web/ui/package.json": format_package(devDependencies={"ms\nPASS": "2"})},
            "web/ui/package.json adds ms\\nPASS@2",
            ["(cd ./web && pnpm install)"],
        ),
        (
            {"package.json": format_package(dependencies={"ms": "2"})},
            {"package.json": format_package()},
            "package.json removes ms@2",
            [],
        ),
        (
            {"go.mod": "module a\n\ngo 1.24\n\nrequire b.example/c v1.0.0\n"},
            {"go.mod": "module a\n\nrequire (\n\tb.example/c v1.0.0\n\td.example/e v2.0.0 // f\n)"},
            "go.mod adds d.example/e v2.0.0",
            [],
        ),
        ({}, {"Cargo.toml": '[dev-dependencies]\nitoa = "1"'}, "Cargo.toml adds itoa@1", []),
        ({"package.json": "{}"}, {"package.json": format_package(version="2")}, None, []),
        ({}, {"pyproject.toml": "project = [", "package.json": "[]"}, None, []),
    ],
)
def test_a_manifest_selects_its_install_command(
    temp_project, before, after, expected_description, expected_commands
):
    temp_project.commit(files={"README.md": ""} | before)
    temp_project.commit(files=after)
    changes = list_dependency_changes(temp_project.root, "HEAD~", "HEAD")
    assert (changes[0].describe() if changes else None) == expected_description
    assert list_install_commands(changes) == expected_commands
