"""Reads the state of a repository's refs: its default branch and HEAD."""

import os
from typing import NamedTuple

from specrail_analyzers.git.prefetch import (
    BRANCHES_ARGUMENTS,
    GIT_DIRECTORIES_ARGUMENTS,
    HEAD_ARGUMENTS,
)
from specrail_analyzers.git.runner import LOG_ARGUMENTS, GitError, query_git_text


class RefState(NamedTuple):
    # The default branch's name, and the commits at its local and upstream tips.
    default_branch: str | None = None
    default_tips: tuple[str, ...] = ()
    head: str | None = None
    branch: str | None = None
    # The boundary commits of a shallow clone.
    shallow_commits: frozenset[str] = frozenset()
    # Why the history may be incomplete, or None if it is complete.
    incomplete_reason: str | None = None


def find_git_directories(root: str) -> list[str]:
    """Return the worktree's git directory and the common one, or [] outside a repository."""
    try:
        return _read_git_directories(root)
    except GitError:
        return []


def list_outer_ignore_files(root: str) -> list[str]:
    """Return the absolute paths outside `root` from which git would read ignore patterns."""
    config_home = os.getenv("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    default_file = os.path.join(config_home, "git", "ignore")
    try:
        # This is `../` once for each level below the top of the worktree.
        depth = query_git_text(root, "rev-parse", "--show-cdup").count("/")
        arguments = ("config", "--type=path", f"--default={default_file}", "core.excludesFile")
        excludes_file = query_git_text(root, *arguments).removesuffix("\n")
    except GitError:
        return []
    paths = [f"{'../' * level}.gitignore" for level in range(1, depth + 1)]
    # The user's config files can name another `core.excludesFile`.
    paths += [os.path.expanduser("~/.gitconfig"), os.path.join(config_home, "git", "config")]
    paths.append(os.path.join("../" * depth, excludes_file))
    return [os.path.normpath(os.path.join(root, path)) for path in paths]


def read_ref_state(root: str, configured_branch: str | None) -> RefState:
    """Return the current state. After a git error, only `incomplete_reason` is set."""
    try:
        shallow_commits = _read_shallow_commits(_read_git_directories(root)[1])
        head = query_git_text(root, *HEAD_ARGUMENTS, allowed_exit_codes=(0, 1)).strip() or None
        output = query_git_text(root, *BRANCHES_ARGUMENTS)
        rows = (line.split("\0") for line in output.split("\n")[:-1])
        refs = {row[0]: _Ref(*row[1:]) for row in rows}
        name = configured_branch or _detect_default_branch(root, refs)
    except GitError as error:
        return RefState(incomplete_reason=str(error))
    local = refs.get(f"refs/heads/{name}")
    upstream = (local and local.upstream) or f"refs/remotes/origin/{name}"
    tip_refs = (local, refs.get(upstream) or refs.get(f"refs/remotes/{name}"))
    tips = tuple(dict.fromkeys(ref.commit for ref in tip_refs if ref))
    incomplete_reason = (
        "this clone is shallow (run `git fetch --unshallow`)" if shallow_commits else None
    )
    if head and not tips:
        cause = f"there is no branch {name}" if name else "the default branch cannot be detected"
        incomplete_reason = incomplete_reason or f"{cause} (set `trace.default_branch`)"
    branch = next(
        (n.removeprefix("refs/heads/") for n, r in refs.items() if r.head_marker == "*"), None
    )
    return RefState(name, tips, head, branch, shallow_commits, incomplete_reason)


class _Ref(NamedTuple):
    """The columns of `BRANCHES_ARGUMENTS` after the name."""

    commit: str
    upstream: str
    symbolic_target: str
    head_marker: str


def _read_git_directories(root: str) -> list[str]:
    directories = query_git_text(root, *GIT_DIRECTORIES_ARGUMENTS).splitlines()
    return [os.path.realpath(os.path.join(root, directory)) for directory in directories]


def _read_shallow_commits(common_directory: str) -> frozenset[str]:
    try:
        with open(os.path.join(common_directory, "shallow"), encoding="ascii") as file:
            return frozenset(file.read().split())
    except FileNotFoundError:
        return frozenset()


def _detect_default_branch(root: str, refs: dict[str, _Ref]) -> str | None:
    remote_heads = sorted(refs, key=lambda name: not name.startswith("refs/remotes/origin/"))
    for name in remote_heads:
        if name.endswith("/HEAD") and refs[name].symbolic_target:
            return refs[name].symbolic_target.split("/", 3)[-1]
    local = [name.removeprefix("refs/heads/") for name in refs if name.startswith("refs/heads/")]
    branch_names = {*local, *(name.removeprefix("refs/remotes/origin/") for name in refs)}
    for name in ("main", "master", "trunk"):
        if name in branch_names:
            return name
    if len(local) < 2:
        return next(iter(local), None)
    # The branch that received the first commit is the base of the others.
    reflogs = query_git_text(
        root, *LOG_ARGUMENTS, "--walk-reflogs", "--branches", "--format=%gD %gs"
    )
    for line in reflogs.splitlines():
        selector, _, action = line.partition(" ")
        if action.startswith(("commit (initial)", "clone:")):
            return selector.rpartition("@")[0].removeprefix("refs/heads/")
    return next(
        (name for name in ("develop", "development", "default") if name in branch_names), None
    )
