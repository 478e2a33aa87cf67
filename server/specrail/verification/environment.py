"""The command and the variables with which the user would run the tests in their checkout."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from specrail.git.commands import find_repository
from specrail.runners.base import ProjectFiles
from specrail.sandbox.python_environments import (
    find_active_venv,
    find_python_prefix,
    is_venv,
    select_venv,
)
from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.project import Project
from specrail_analyzers.text import decode

_PYTHON_MANIFEST = re.compile(r"/(?:pyproject\.toml|setup\.py|manage\.py|requirements[^/]*\.txt)$")


def get_project_files(project: Project) -> ProjectFiles:
    def read_text(path: str) -> str | None:
        source = project.files.try_read(path)
        return decode(source) if isinstance(source, bytes) else None

    return ProjectFiles(project.files.paths, read_text)


def build_user_env(project: Project) -> Mapping[str, str]:
    """Return this process's variables, with the project's environments activated."""
    root = Path(project.root)
    env = dict(os.environ)
    # Specrail may itself be running under pytest, but this is a new session.
    env.pop("PYTEST_CURRENT_TEST", None)
    directories = [root / "node_modules/.bin"]
    if prefix := _find_python_environment(project):
        directories.insert(0, prefix / ("Scripts" if os.name == "nt" else "bin"))
    env["PATH"] = os.pathsep.join(
        [*map(str, filter(Path.is_dir, directories)), *os.get_exec_path()]
    )
    if not project.files.discovery.is_ignored("__pycache__/module.pyc"):
        # Bytecode would appear among the user's changes.
        env["PYTHONDONTWRITEBYTECODE"] = "1"
    return env | project.config.tests.env


def _find_python_environment(project: Project) -> Path | None:
    """Return the environment that a build of `project` would mirror."""
    root = Path(project.root)
    try:
        repository = find_repository(root)
    except SpecrailError:
        repository = root
    directories = [parent for parent in (root, *root.parents) if parent.is_relative_to(repository)]
    manifests = (path for path in project.files.paths if _PYTHON_MANIFEST.search(path))
    directories += {(root / path).parent for path in manifests}
    venvs = {venv: venv for parent in directories for venv in filter(is_venv, parent.glob("*/"))}
    active_venv = find_active_venv(root)
    venv = select_venv(venvs, root, active_venv) or active_venv
    return venv or find_python_prefix(root, repository)
