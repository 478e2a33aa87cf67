"""Mirrors a project's installed dependencies into a worktree.

With a symlink to all of `.venv` or `node_modules`, an editable install or a workspace package would
resolve to the user's source, and the tests would silently run the wrong code. So the mirror has
real directories, a symlink for each package, and a rewritten copy of each file that contains the
project's path. `copy_dependencies` replaces the symlinks before a command that may write to them.
"""

import os
import re
import shlex
import shutil
from dataclasses import dataclass
from fnmatch import fnmatch
from itertools import chain
from pathlib import Path

from specrail.git.commands import run_git_list
from specrail.policy.protected import select_secret_paths
from specrail.sandbox.editable_installs import EDITABLE_INSTALL_PATTERNS, list_editable_files
from specrail.sandbox.host_paths import follow_symlinks, read_optional_text
from specrail.sandbox.python_environments import (
    find_active_venv,
    find_python_prefix,
    is_conda_environment,
    is_venv,
    select_venv,
)
from specrail.sandbox.yarn_pnp import PNP_FILES, rewrite_pnp_file

# Ignored files that code imports. Other ignored files are not copied, as they may hold secrets.
_GENERATED_PATTERNS = (
    *("_version.py", "version.py", "*_pb2.py", "*_pb2_grpc.py", "*.so", "*.egg-info"),
    *("*.d.ts", "*.gen.*", "*.generated.*", "Cargo.lock", "uv.lock"),
    *PNP_FILES,
)
_CACHE_DIRECTORIES = {"__pycache__", ".cache", ".vite", ".vite-temp", ".vitest", ".tmp"}
_VENV_DIRECTORY = re.compile(r"bin|lib(64)?(/(python|pypy)[^/]*(/site-packages)?)?")
_VENV_VARIABLES = ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT")
_YARN_DIRECTORIES = (".yarn/cache", ".yarn/unplugged")
# The mirror's paths differ from those that pnpm recorded, so it would reinstall before each script.
# It would also download the version of itself that the project pins.
_PNPM_ENV = {
    "pnpm_config_verify_deps_before_run": "false",
    "pnpm_config_pm_on_fail": "ignore",
    "npm_config_verify_deps_before_run": "false",
    "npm_config_manage_package_manager_versions": "false",
}
_SCRIPT_INTERPRETER = re.compile(r"""#!(?:/bin/sh\n'{3}exec' ["']?)?(/.*?/bin)/(?:python|pypy)""")


@dataclass(frozen=True)
class DependencyMirror:
    originals: list[Path]
    """The directories that the mirror's symlinks point into."""
    interpreters: list[Path]
    """The `bin` directories of the base interpreters of the virtual environments."""
    env: dict[str, str]
    """Variables that put the mirror's executables first on PATH."""
    directories: tuple[tuple[Path, Path], ...]
    """The value of `SandboxConfig.mirrors`."""


def mirror_dependencies(
    repository: Path, worktree_root: Path, working_directory: Path, external_venv_path: Path
) -> DependencyMirror:
    """Mirror the dependencies of `repository` into `worktree_root`.

    `working_directory` determines which of them go on PATH. A Python environment that is not next
    to the snapshot's files is mirrored at `external_venv_path`.
    """
    project = repository / working_directory.relative_to(worktree_root)
    installed = _find_dependency_directories(repository, worktree_root)
    _exclude_from_git(worktree_root, list(installed.values()))
    active_venv = find_active_venv(project)
    if active_venv and active_venv.resolve() not in map(Path.resolve, installed):
        installed[active_venv] = external_venv_path
    prefix = select_venv(installed, working_directory, active_venv)
    prefix = prefix or find_python_prefix(project, repository)
    if prefix and is_venv(prefix):
        installed.setdefault(prefix, external_venv_path)
    resolved = [(source.resolve(), target) for source, target in installed.items()]
    rewriter = _PathRewriter(dict(resolved) | installed | {repository: worktree_root})
    venvs = list(filter(is_venv, installed))
    for source, target in installed.items():
        if source in venvs:
            _mirror_venv(source, target, "", rewriter)
        else:
            _mirror_node_modules(source, target, rewriter)
    _copy_generated_files(repository, worktree_root)

    originals = [source for source, _ in resolved]
    interpreters = [path for venv in venvs for path in _list_interpreter_directories(venv)]
    selected_venv = installed.get(prefix) if prefix else None
    # Without both, `uv run` tries to reinstall the project.
    env = {"UV_NO_SYNC": "1", "UV_NO_CACHE": "1"}
    search_path = []
    if prefix and not selected_venv:
        originals.append(prefix)
        # Moving a directory to the front of PATH would shadow the user's other programs.
        if str(prefix / "bin") not in os.get_exec_path():
            search_path.append(str(prefix / "bin"))
        if is_conda_environment(prefix):
            env["CONDA_PREFIX"] = str(prefix)
        if editable_files := list_editable_files(prefix, repository):
            _create_overlay_venv(prefix, external_venv_path, editable_files, rewriter)
            selected_venv = external_venv_path
    if selected_venv:
        search_path.insert(0, str(selected_venv / "bin"))
        env |= dict.fromkeys(_VENV_VARIABLES, str(selected_venv))
    if (node_modules := working_directory / "node_modules") in installed.values():
        search_path.append(str(node_modules / ".bin"))
    if any(os.path.isfile(source / ".modules.yaml") for source in installed):
        env |= _PNPM_ENV
    env["PATH"] = os.pathsep.join((*search_path, *map(rewriter.rewrite, os.get_exec_path())))
    return DependencyMirror(originals, interpreters, env, ((repository, worktree_root), *resolved))


class _PathRewriter:
    """Replaces each path prefix that is a key of `replacements` with its value."""

    def __init__(self, replacements: dict[Path, Path]) -> None:
        self._replacements = {str(old): str(new) for old, new in replacements.items()}
        longest_first = "|".join(map(re.escape, sorted(self._replacements, key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<![\w./-])(?:{longest_first})(?![\w.-])")

    def rewrite(self, text: str) -> str:
        return self._pattern.sub(lambda match: self._replacements[match[0]], text)


def _find_dependency_directories(repository: Path, worktree_root: Path) -> dict[Path, Path]:
    """Map each dependency directory next to the snapshot's files to its path in the worktree."""
    targets = {}
    for directory, subdirectories, files in os.walk(worktree_root):
        original = repository / Path(directory).relative_to(worktree_root)
        for name in sorted(set(_list_names(original)) - {*subdirectories, *files}):
            source = original / name
            # Check the resolved name, so that a symlink cannot make any other directory readable.
            is_node_modules = name == "node_modules" == source.resolve().name and source.is_dir()
            if is_node_modules or is_venv(source):
                targets[source] = Path(directory, name)
        if "yarn.lock" in files and not os.path.islink(Path(directory, ".yarn")):
            for path in _YARN_DIRECTORIES:
                source, target = original / path, Path(directory, path)
                if source.is_dir() and source.resolve() == source and not os.path.lexists(target):
                    targets[source] = target
        subdirectories[:] = set(subdirectories) - {".git"}
    return targets


def _list_names(directory: Path) -> list[str]:
    return os.listdir(directory) if directory.is_dir() else []


def _exclude_from_git(worktree_root: Path, directories: list[Path]) -> None:
    (worktree_root / ".git/info").mkdir(exist_ok=True)
    paths = (
        re.sub(r"[][*?\\]", r"\\\g<0>", path.relative_to(worktree_root).as_posix())
        for path in directories
    )
    patterns = "".join(f"/{path}/\n" for path in paths)
    (worktree_root / ".git/info/exclude").write_bytes(os.fsencode(patterns))


def _mirror_venv(
    source: Path, target: Path, relative_directory: str, rewriter: _PathRewriter
) -> None:
    target.mkdir()
    for entry in _list_entries(source):
        target_entry = target / entry.name
        relative_path = f"{relative_directory}/{entry.name}".lstrip("/")
        if entry.is_symlink():
            target_entry.symlink_to(rewriter.rewrite(os.readlink(entry)))
        elif entry.is_dir() and _VENV_DIRECTORY.fullmatch(relative_path):
            _mirror_venv(entry, target_entry, relative_path, rewriter)
        elif relative_path == "pyvenv.cfg":
            shutil.copy(entry, target_entry)
        elif _matches_any(entry.name, EDITABLE_INSTALL_PATTERNS) or (
            relative_directory == "bin" and _is_script(entry)
        ):
            text = rewriter.rewrite(_replace_interpreter(os.fsdecode(entry.read_bytes()), source))
            _write_script(entry, target_entry, text)
        else:
            target_entry.symlink_to(entry.resolve())


def _create_overlay_venv(
    prefix: Path, target: Path, editable_files: list[Path], rewriter: _PathRewriter
) -> None:
    """Create a virtual environment that inherits the packages of the installation `prefix`.

    Its rewritten copies of `editable_files` take precedence over the originals. The installation
    itself cannot be mirrored, because its libraries locate each other by relative paths.
    """
    interpreter = (prefix / "bin/python3").resolve()
    site_packages, bin_directory = target / f"lib/{interpreter.name}/site-packages", target / "bin"
    site_packages.mkdir(parents=True)
    bin_directory.mkdir()
    config = f"home = {interpreter.parent}\ninclude-system-site-packages = true\n"
    (target / "pyvenv.cfg").write_bytes(os.fsencode(config))
    for name in {"python", "python3", interpreter.name}:
        (bin_directory / name).symlink_to(interpreter)
    for file in editable_files:
        text = rewriter.rewrite(read_optional_text(file))
        (site_packages / file.name).write_bytes(os.fsencode(text))
    # A finder module is imported by a `.pth` file that has no path of its own.
    finders = [file.stem for file in editable_files if file.suffix == ".py"]
    for directory in {file.parent for file in editable_files}:
        for file in directory.glob("*.pth"):
            if any(finder in read_optional_text(file) for finder in finders):
                shutil.copy(file, site_packages)
    scripts = chain((prefix / "bin").iterdir(), Path.home().glob(".local/bin/*"))
    for script in filter(_is_script, scripts):
        text = read_optional_text(script)
        match = _SCRIPT_INTERPRETER.match(text)
        is_own_script = match and Path(match[1], "python3").resolve() == interpreter
        if match and is_own_script and not os.path.lexists(bin_directory / script.name):
            text = f"{text[: match.start(1)]}{bin_directory}{text[match.end(1) :]}"
            _write_script(script, bin_directory / script.name, text)


def _write_script(original: Path, target: Path, text: str) -> None:
    target.write_bytes(os.fsencode(_quote_shebang(text, target.parent)))
    shutil.copymode(original, target)


def _is_script(path: Path) -> bool:
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return path.name.startswith("activate") or file.read(2) == b"#!"


def _replace_interpreter(script: str, bin_directory: Path) -> str:
    """Point the shebang of `script` at `bin_directory`, which `_PathRewriter` can rewrite.

    The shebang may name the virtual environment through a symlink, or name the one that it was
    copied from. The mirror's `pip` would then install into one of the user's environments.
    """
    match = _SCRIPT_INTERPRETER.match(script)
    if not match or not is_venv(Path(match[1]).parent):
        return script
    return f"{script[: match.start(1)]}{bin_directory}{script[match.end(1) :]}"


def _quote_shebang(script: str, bin_directory: Path) -> str:
    """Start the interpreter through the shell if its path has a space, which ends a `#!` path."""
    first_line, _, body = script.partition("\n")
    if " " not in str(bin_directory) or not first_line.startswith(f"#!{bin_directory}"):
        return script
    return f"#!/bin/sh\n'''exec' {shlex.quote(first_line[2:])} \"$0\" \"$@\"\n' '''\n{body}"


def _list_interpreter_directories(venv: Path) -> list[Path]:
    """Return the directories on the symlink chain from `venv`'s `python` to its target."""
    directories = [target.parent for target in follow_symlinks(venv / "bin/python")[1:]]
    config = os.fsdecode((venv / "pyvenv.cfg").read_bytes())
    directories += [
        Path(home.strip()) for home in re.findall(r"^home *=(.*)", config, re.MULTILINE)
    ]
    return [path for path in directories if not path.is_relative_to(venv) and any(path.glob("py*"))]


def _mirror_node_modules(source: Path, target: Path, rewriter: _PathRewriter) -> None:
    target.mkdir(parents=True)
    for entry in _list_entries(source):
        target_entry = target / entry.name
        if entry.is_symlink():
            target_entry.symlink_to(rewriter.rewrite(os.readlink(entry)))
        elif entry.is_dir() and entry.name.startswith(("@", ".bin")):
            _mirror_node_modules(entry, target_entry, rewriter)
        else:
            target_entry.symlink_to(entry.resolve())


def _list_entries(directory: Path) -> list[Path]:
    return [entry for entry in directory.iterdir() if entry.name not in _CACHE_DIRECTORIES]


def _copy_generated_files(repository: Path, worktree_root: Path) -> None:
    options = ("--others", "--ignored", "--exclude-standard", "--directory")
    ignored = run_git_list(repository, "ls-files", *options)
    for path in sorted(set(ignored).difference(select_secret_paths(ignored))):
        source, target = repository / path, worktree_root / path
        if (
            not _matches_any(source.name, _GENERATED_PATTERNS)
            or source.is_symlink()
            or os.path.lexists(target)
        ):
            continue
        # A symlink in the snapshot must not redirect this write outside the worktree.
        if not (target.parent.is_dir() and target.parent.resolve().is_relative_to(worktree_root)):
            continue
        if source.is_dir():
            shutil.copytree(source, target, symlinks=True)
        else:
            shutil.copy2(source, target)
            if source.name in PNP_FILES:
                rewrite_pnp_file(target, source.parent, repository)


def _matches_any(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)
