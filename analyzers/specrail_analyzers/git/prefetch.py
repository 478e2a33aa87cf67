"""Starts git queries before the rest of Specrail is imported, so that they overlap with that.

On a large tree the listing takes longer than Python's startup, and importing `subprocess` alone
takes a third of that. This module therefore imports only built-in modules.
"""

import os
lazy import fcntl

from specrail_analyzers.git.process import READ_ONLY

type _Arguments = tuple[str, ...]

LIST_FILES_ARGUMENTS = ("ls-files", "-ztcod", "--exclude-standard")
GIT_DIRECTORIES_ARGUMENTS = ("rev-parse", "--git-dir", "--git-common-dir")
HEAD_ARGUMENTS = ("rev-parse", "--quiet", "--verify", "HEAD")
BRANCHES_ARGUMENTS = (
    "for-each-ref",
    "--format=%(refname)%00%(objectname)%00%(upstream)%00%(symref)%00%(HEAD)",
    *("refs/heads", "refs/remotes"),
)

_PIPE_BYTES = 1 << 20

# The process ID and the stdout descriptor of each prefetch, by root directory and arguments.
_prefetch_processes: dict[tuple[str, _Arguments], tuple[int, int]] = {}


def prefetch_current_directory(*, includes_refs: bool) -> None:
    """Prefetch the file list if the current directory is the root of a worktree.

    `includes_refs` adds the queries of `read_ref_state`. A long-lived process must not set it,
    because the refs could change before their first use.
    """
    if not (os.path.lexists(".git") and hasattr(os, "posix_spawnp")):
        return
    root, env = os.getcwd(), READ_ONLY.build_env()
    ref_queries = (GIT_DIRECTORIES_ARGUMENTS, HEAD_ARGUMENTS, BRANCHES_ARGUMENTS)
    for arguments in (LIST_FILES_ARGUMENTS, *(ref_queries if includes_refs else ())):
        if (root, arguments) not in _prefetch_processes:
            _start_query(root, arguments, env)


def take_prefetched_output(root: str, arguments: _Arguments) -> bytes | None:
    """Return the output of a successful prefetch of `arguments` once, and otherwise None."""
    if not (process := _prefetch_processes.pop((root, arguments), None)):
        return None
    pid, read_fd = process
    with open(read_fd, "rb") as pipe:
        output = pipe.read()
    return output if os.waitpid(pid, 0)[1] == 0 else None


def _start_query(root: str, arguments: _Arguments, env: dict[str, str]) -> None:
    read_fd, write_fd = os.pipe()
    _enlarge_pipe(write_fd)
    command = READ_ONLY.build_command(("-C", root, *arguments))
    file_actions = [
        (os.POSIX_SPAWN_DUP2, write_fd, 1),
        (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
    ]
    try:
        pid = os.posix_spawnp("git", command, env, file_actions=file_actions)
        _prefetch_processes[root, arguments] = pid, read_fd
    except OSError:
        os.close(read_fd)
    os.close(write_fd)


def _enlarge_pipe(pipe_fd: int) -> None:
    """Raise the pipe's capacity where possible, so that git can finish before it is read."""
    try:  # noqa: SIM105
        fcntl.fcntl(pipe_fd, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    except AttributeError, OSError:
        pass
