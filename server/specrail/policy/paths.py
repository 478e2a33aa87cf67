"""Checks one access to one path, both as written and with its symlinks resolved."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePath
lazy import glob
lazy import tempfile

from specrail.policy import protected
from specrail.policy.effects import AccessKind, FileAccess, RuleMatch
from specrail.policy.models import ActionRequest
from specrail.policy.placeholders import (
    BRACKET,
    DOWNLOADED,
    UNKNOWN,
    is_unknown,
    may_match_many,
    restore_wildcards,
)
from specrail.policy.rules import Rule
from specrail.policy.shell.limits import TooLargeError, enforce_limit
from specrail.store.runs import STATE_DIRECTORY_NAME

MAX_MATCHES = 2000
_MAX_DIRECTORIES, _MAX_ENTRIES = 20_000, 200_000
_MAX_PATH_CHARACTERS = 4096
_STREAM = re.compile(r"/dev/(null|stdout|stderr|tty|fd/\d+)")
_DISK_DEVICE = re.compile(r"/dev/(sd|hd|vd|xvd|nvme|mmcblk|r?disk|mapper|md|dm-)")


def is_stream(path: str) -> bool:
    return bool(_STREAM.fullmatch(path))


def check_file_access(file_access: FileAccess, request: ActionRequest) -> Iterator[RuleMatch]:
    is_mutation = file_access.access in ("write", "unlink")
    if len(file_access.path) > _MAX_PATH_CHARACTERS or "\0" in file_access.path:
        if is_mutation:
            yield RuleMatch(Rule.MALFORMED, file_access.path)
        return
    if is_mutation and not os.path.isabs(file_access.path):
        yield RuleMatch(Rule.UNPARSEABLE, file_access.path, affects_only_files=True)
    yield from _check_path(file_access.access, restore_wildcards(file_access.path), request)
    # A match of an unknown segment on disk is only a possible target.
    is_guess = is_unknown(file_access.path)
    should_expand = is_mutation or file_access.access == "mention" or not is_guess
    try:
        matches = expand_pattern(file_access.path) if should_expand else []
    except TooLargeError:
        yield RuleMatch(Rule.TOO_LARGE, file_access.path)
        return
    if is_mutation and len(matches) > MAX_MATCHES:
        yield RuleMatch(Rule.TOO_LARGE, file_access.path)
    for match in matches:
        yield from _check_path("mention" if is_guess else file_access.access, match, request)


def expand_pattern(path: str) -> list[str]:
    """Return the existing paths that match `path`, up to `MAX_MATCHES + 1` of them."""
    if not os.path.isabs(path) or "\0" in path or not (may_match_many(path) or BRACKET in path):
        return []
    pattern = restore_wildcards(glob.escape(path)).replace(UNKNOWN, "*").replace(DOWNLOADED, "*")
    matches, directory_count = [PurePath(path).anchor], 0
    # Expand one segment at a time, because a single glob of `*/../*/../*` takes exponential time.
    for part in PurePath(pattern).parts[1:]:
        directories = [*filter(os.path.isdir, matches)]
        enforce_limit(
            directory_count := directory_count + len(directories), _MAX_DIRECTORIES, "directories"
        )
        children = (
            m for parent in directories for m in glob.iglob(os.path.join(glob.escape(parent), part))
        )
        matches = [*islice(children, _MAX_ENTRIES + 1)]
        enforce_limit(len(matches), _MAX_ENTRIES, "files")
    if path.endswith("/"):
        matches = [f"{match}/" for match in matches if os.path.isdir(match)]
    return matches[: MAX_MATCHES + 1]


def _check_path(access: AccessKind, path: str, request: ActionRequest) -> Iterator[RuleMatch]:
    normalized_path = os.path.normpath(path)
    if is_stream(normalized_path):
        return
    # The kernel resolves a symlink before `..`, but a file tool may normalize the path first.
    real_paths = set()
    if os.path.isabs(path):
        real_paths = {_resolve_symlinks(path, access), _resolve_symlinks(normalized_path, access)}
    for candidate in sorted({normalized_path, *real_paths}):
        # Report both rules: reading a secret only asks, but outside a worker's worktree it blocks.
        outside_rule = (
            _check_outside_project(access, candidate, request) if candidate in real_paths else None
        )
        for rule in filter(None, (_check_protected(access, candidate, request), outside_rule)):
            is_in_project = PurePath(candidate).is_relative_to(request.project)
            yield RuleMatch(
                rule, os.path.relpath(candidate, request.project) if is_in_project else candidate
            )


def _resolve_symlinks(path: str, access: AccessKind) -> str:
    directory, name = os.path.split(path)
    if access == "unlink" and name not in ("", ".", ".."):
        return os.path.join(os.path.realpath(directory), name)
    return os.path.realpath(path)


def _check_protected(access: AccessKind, path: str, request: ActionRequest) -> Rule | None:
    parts = _get_relative_parts(path, request.project) or _split_lowercase(path)
    if access == "list":
        return None
    if access == "read":
        return Rule.SECRET_READ if protected.is_secret(parts) and os.path.exists(path) else None
    state_parts = (
        _get_relative_parts(path, request.state_directory) if request.state_directory else None
    )
    if state_parts is None and STATE_DIRECTORY_NAME in parts:
        state_parts = parts[parts.index(STATE_DIRECTORY_NAME) + 1 :]
    if state_parts is not None:
        return None if protected.is_builder_output(state_parts, request.task) else Rule.STATE
    if protected.is_guard(parts):
        return Rule.GUARD
    if access == "mention":
        return None
    if protected.is_secret(parts):
        return Rule.SECRET_WRITE
    return Rule.CONFIG if protected.is_config(parts) else None


def _check_outside_project(access: AccessKind, path: str, request: ActionRequest) -> Rule | None:
    if access == "mention" or PurePath(path).is_relative_to(request.project):
        return None
    if access in ("list", "read"):
        return None if request.mode == "session" else Rule.OUTSIDE_WORKTREE
    if _DISK_DEVICE.match(path):
        return Rule.BROAD_DELETE
    if request.mode != "session":
        return Rule.OUTSIDE_WORKTREE
    user_paths = filter(None, (request.state_directory, _find_repository_root(request.project)))
    is_user_path = any(map(PurePath(path).is_relative_to, user_paths))
    if is_user_path or protected.is_note(_split_lowercase(path)):
        return None
    return None if is_temp_path(path, request) else Rule.OUTSIDE_PROJECT


def is_temp_path(path: str, request: ActionRequest) -> bool:
    """Return whether `path` is in a temp directory, outside the subtrees of the project and of
    home.
    """
    for temp in map(os.path.realpath, (tempfile.gettempdir(), "/tmp")):
        if children := _get_relative_parts(path, temp):
            user_parts = (
                _get_relative_parts(user_paths, temp)
                for user_paths in (request.project, os.path.expanduser("~"))
            )
            return not any(parts and parts[0] == children[0] for parts in user_parts)
    return False


def _find_repository_root(project: str) -> str | None:
    """Return the root of the repository that contains `project`, unless it is the home
    directory.
    """
    directories = map(str, (PurePath(project), *PurePath(project).parents))
    root = next((path for path in directories if os.path.lexists(os.path.join(path, ".git"))), None)
    return None if root == os.path.realpath(os.path.expanduser("~")) else root


def _split_lowercase(path: str) -> tuple[str, ...]:
    # The default file systems of macOS and Windows are case-insensitive.
    return PurePath(path.lower()).parts


def _get_relative_parts(path: str, directory: str) -> tuple[str, ...] | None:
    parts, directory_parts = _split_lowercase(path), _split_lowercase(directory)
    return (
        parts[len(directory_parts) :] if parts[: len(directory_parts)] == directory_parts else None
    )
