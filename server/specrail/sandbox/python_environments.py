"""Finds a project's Python environment where its package manager keeps it.

No manager is started, because it could load a plugin from the repository. Each manager derives its
directory from the project's path, and this module derives it in the same way.
"""

import base64
import glob
import hashlib
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from specrail.sandbox.editable_installs import list_editable_files
from specrail.sandbox.host_paths import is_safe_to_expose, read_optional_text
from specrail_analyzers.config.file import parse_toml

_CONDA_NAME = re.compile(r"""^name:[ \t]*["']?([\w.-]+)""", re.MULTILINE)
_XDG_DEFAULTS = {"CACHE": ".cache", "CONFIG": ".config", "DATA": ".local/share"}


def is_venv(directory: Path) -> bool:
    return os.path.isfile(directory / "pyvenv.cfg")


def is_conda_environment(directory: Path) -> bool:
    return os.path.isdir(directory / "conda-meta")


def find_active_venv(project: Path) -> Path | None:
    """Return the virtual environment that a variable selects for `project`."""
    values = filter(None, map(os.environ.get, ("UV_PROJECT_ENVIRONMENT", "VIRTUAL_ENV")))
    return next(filter(is_venv, (project / value for value in values)), None)


def select_venv(
    installed: dict[Path, Path], working_directory: Path, active_venv: Path | None
) -> Path | None:
    """Return the virtual environment among the keys of `installed` for `working_directory`.

    The values of `installed` are their paths in the checkout that has `working_directory`.
    The result is the nearest one above it, and among siblings the active one. If there is none,
    it is the only one below it that has a test runner, such as `backend/.venv`.
    """
    venvs = list(filter(is_venv, installed))
    active_path = active_venv and active_venv.resolve()
    has_manifest = (working_directory / "pyproject.toml").exists()
    nested = [
        venv
        for venv in venvs
        if installed[venv].is_relative_to(working_directory)
        and not has_manifest
        and any((venv / "bin" / runner).exists() for runner in ("pytest", "django-admin"))
    ]
    return min(
        (venv for venv in venvs if working_directory.is_relative_to(installed[venv].parent)),
        key=lambda venv: (-len(installed[venv].parts), venv.resolve() != active_path, venv.name),
        default=nested[0] if len(nested) == 1 else None,
    )


def find_python_prefix(project: Path, repository: Path) -> Path | None:
    """Return the environment of a `project` that has no local or active virtual environment.

    None means that `python3` on PATH works in a worktree as it is.
    """
    candidates = chain(
        _iter_active_conda_environments(),
        _iter_poetry_venvs(project),
        _iter_pdm_venvs(project),
        _iter_hatch_venvs(project),
        _iter_conda_environments(project),
        _iter_default_prefixes(project, repository),
    )
    for prefix in filter(Path.is_absolute, candidates):
        is_inside = repository in prefix.resolve().parents
        if os.path.isfile(prefix / "bin/python3") and (
            is_inside or is_safe_to_expose(prefix, repository)
        ):
            return prefix
    return None


def _iter_active_conda_environments() -> Iterator[Path]:
    # `base` is active in every shell, so Poetry and PDM ignore it too.
    prefix = os.environ.get("CONDA_PREFIX")
    if prefix and os.environ.get("CONDA_DEFAULT_ENV") != "base":
        yield Path(prefix)


def _iter_poetry_venvs(project: Path) -> Iterator[Path]:
    config_directory = os.environ.get("POETRY_CONFIG_DIR") or _get_user_directory(
        "CONFIG", "pypoetry"
    )
    config_files = (project / "poetry.toml", Path(config_directory, "config.toml"))
    cache_directory = (
        os.environ.get("POETRY_CACHE_DIR")
        or _read_setting(config_files, "cache-dir")
        or str(_get_user_directory("CACHE", "pypoetry"))
    )
    template = (
        os.environ.get("POETRY_VIRTUALENVS_PATH")
        or _read_setting(config_files, "virtualenvs", "path")
        or "{cache-dir}/virtualenvs"
    )
    directory = project / os.path.expanduser(template.replace("{cache-dir}", cache_directory))
    venvs = _sort_by_preference(directory.glob(f"*-{_hash_path(project, 'sha256')}-py*"))
    if not venvs:
        return
    # `poetry env use` records a version. Otherwise Poetry takes that of the default interpreter.
    base_name = venvs[0].name.rpartition("-py")[0]
    version = _read_setting([directory / "envs.toml"], base_name, "minor")
    if not version and (interpreter := _find_default_interpreter(project)):
        version = interpreter.resolve().name.removeprefix("python")
    yield from sorted(venvs, key=lambda venv: venv.name != f"{base_name}-py{version}")


def _iter_pdm_venvs(project: Path) -> Iterator[Path]:
    if saved_interpreter := read_optional_text(project / ".pdm-python").strip():
        prefix = (project / saved_interpreter).parent.parent
        if is_venv(prefix) or is_conda_environment(prefix):
            yield prefix
    config_file = _get_user_directory("CONFIG", "pdm") / "config.toml"
    location = _read_setting([config_file], "venv", "location")
    directory = project / os.path.expanduser(location or _get_user_directory("DATA", "pdm/venvs"))
    pattern = f"{glob.escape(project.name)}-{_hash_path(project, 'md5')}-*"
    yield from _sort_by_preference(directory.glob(pattern))


def _iter_hatch_venvs(project: Path) -> Iterator[Path]:
    default_config_file = _get_user_directory("CONFIG", "hatch") / "config.toml"
    config_files = [Path(os.environ.get("HATCH_CONFIG") or default_config_file)]
    data_directory = (
        os.environ.get("HATCH_DATA_DIR")
        or _read_setting(config_files, "dirs", "data")
        or _get_user_directory("DATA", "hatch")
    )
    location = _read_setting(config_files, "dirs", "env", "virtual")
    directory = project / os.path.expanduser(location or Path(data_directory, "env/virtual"))
    if project in directory.parents:
        pattern = "*"
    else:
        hashed_path = Path(str(project).casefold()) if sys.platform == "darwin" else project
        pattern = f"*/{_hash_path(hashed_path, 'sha256')}/*"
    # Hatch also creates environments for its own tools, such as `hatch-build`.
    yield from _sort_by_preference(
        venv
        for venv in directory.glob(pattern)
        if not re.fullmatch(r"hatch-(?!test).*|.*-build", venv.name)
    )


def _iter_conda_environments(project: Path) -> Iterator[Path]:
    """Yield the environments in `project`, and the one that its `environment.yml` names."""
    yield from sorted(metadata.parent for metadata in project.glob("*/conda-meta"))
    text = "\n".join(read_optional_text(project / f"environment.{s}") for s in ("yml", "yaml"))
    if name := _CONDA_NAME.search(text):
        registered = read_optional_text(Path.home() / ".conda/environments.txt").splitlines()
        yield from (prefix for prefix in map(Path, registered) if prefix.name == name[1])


def _iter_default_prefixes(project: Path, repository: Path) -> Iterator[Path]:
    """Yield the default interpreter's prefix, if pyenv selects it or it imports `repository`."""
    if not (interpreter := _find_default_interpreter(project)):
        return
    prefix = interpreter.parent.parent
    if not is_venv(prefix):
        prefix = interpreter.resolve().parent.parent
    if _find_pyenv_interpreter(project) or list_editable_files(prefix, repository):
        yield prefix


def _find_default_interpreter(project: Path) -> Path | None:
    """Return the interpreter that `python3` starts in `project`."""
    executable = shutil.which("python3")
    return _find_pyenv_interpreter(project) or (Path(executable) if executable else None)


def _find_pyenv_interpreter(project: Path) -> Path | None:
    """Resolve `python3` if it is a pyenv shim. A worktree lacks an ignored `.python-version`."""
    shims = Path(shutil.which("python3") or "").parent
    if shims.name != "shims":
        return None
    version_files = (directory / ".python-version" for directory in (project, *project.parents))
    version_file = next(filter(os.path.isfile, version_files), shims.parent / "version")
    names = os.environ.get("PYENV_VERSION", "").replace(":", "\n")
    for name in (names or read_optional_text(version_file)).splitlines():
        # A partial version such as 3.12 selects its latest release.
        pattern = re.compile(rf"{re.escape(name.strip())}((?:\.\d+)*)")
        matches = sorted(
            (bool(match[1]), [-int(part) for part in match[1].split(".")[1:]], interpreter)
            for interpreter in shims.parent.glob("versions/*/bin/python3")
            if (match := pattern.fullmatch(interpreter.parent.parent.name))
        )
        if matches:
            return matches[0][2]
    return None


def _sort_by_preference(directories: Iterable[Path]) -> list[Path]:
    """Return the virtual environments in `directories`: those with pytest, then the newest."""
    return sorted(
        filter(is_venv, directories),
        key=lambda venv: (not (venv / "bin/pytest").exists(), -venv.stat().st_mtime_ns),
    )


def _hash_path(path: Path, algorithm: str) -> str:
    digest = hashlib.new(algorithm, os.fsencode(path), usedforsecurity=False).digest()
    return base64.urlsafe_b64encode(digest).decode()[:8]


def _get_user_directory(kind: str, name: str) -> Path:
    """Return the platform's directory of `kind`, a key of `_XDG_DEFAULTS`, joined with `name`."""
    default = _XDG_DEFAULTS[kind]
    if sys.platform == "darwin":
        default = "Library/Caches" if kind == "CACHE" else "Library/Application Support"
    return Path(os.environ.get(f"XDG_{kind}_HOME") or Path.home() / default, name)


def _read_setting(files: Iterable[Path], *keys: str) -> str | None:
    """Return the string at `keys` in the first of the TOML `files` that has one."""
    for file in files:
        with suppress(ValueError, LookupError, TypeError):
            value: Any = parse_toml(read_optional_text(file))
            for key in keys:
                value = value[key]
            if isinstance(value, str) and "\0" not in value:
                return value
    return None
