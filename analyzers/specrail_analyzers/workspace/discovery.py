"""Lists the files that belong to a project."""

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
lazy import warnings

lazy from pathspec import GitIgnoreSpec
lazy from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from specrail_analyzers.git.runner import GitError, list_files, query_git_text
from specrail_analyzers.workspace.nested_projects import (
    NestedProject,
    ProjectInspector,
    find_nested_projects,
    iter_enclosing_prefixes,
)

# Outside git there may be no ignore file, so generated directories are recognized by name.
_GENERATED_DIRECTORIES = {
    *(".git", ".hg", ".svn", ".jj", "node_modules", "site-packages", "__pycache__"),
    *(".tox", ".nox", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis"),
}
# `git check-ignore` compares each path with every index entry, since no rule ignores a tracked
# file. For more paths than this, the last listing replaces the index.
_MAX_INDEX_QUERY_COUNT = 10

type PathMatcher = Callable[[str], bool]
# Returns True for an ignored path, False for a re-included one, and None if no pattern matches.
type _IgnoreMatcher = Callable[[str], bool | None]


def compile_globs(globs: Sequence[str]) -> PathMatcher:
    """Return a predicate that matches a path against `globs`, in .gitignore syntax."""
    return _compile_valid_globs(globs).match_file if globs else lambda path: False


def validate_globs(globs: Sequence[str]) -> str | None:
    """Return an error message for the first invalid one of `globs`, or None."""
    invalid_globs = (glob for glob in globs if not _compile_glob(glob))
    return next((f"`{glob}` is not a valid glob." for glob in invalid_globs), None)


def _compile_valid_globs(globs: Sequence[str]) -> GitIgnoreSpec:
    """As in git, an invalid glob matches nothing."""
    return GitIgnoreSpec(list(filter(None, map(_compile_glob, globs))), backend="simple")


def _compile_glob(glob: str) -> GitIgnoreSpecPattern | None:
    # `re` warns about `[[`, which is common in the paths of Next.js routes.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        try:
            return GitIgnoreSpecPattern(glob)
        except ValueError, re.PatternError:
            return None


def get_parent_path(path: str) -> str:
    return path.rpartition("/")[0]


def get_directory_prefix(path: str) -> str:
    """Return the directory of `path` with a trailing slash, or "" at the root."""
    return path[: path.rfind("/") + 1]


def get_file_name(path: str) -> str:
    return path.rpartition("/")[2]


def iter_ancestor_paths(path: str) -> Iterator[str]:
    """Yield the ancestor directories of `path`, nearest first, ending with "" for the root."""
    while path:
        path = get_parent_path(path)
        yield path


def select_paths_under(sorted_paths: Sequence[str], prefix: str) -> Sequence[str]:
    """Return the `sorted_paths` in the directory `prefix`, which is "" or ends in "/"."""
    if not prefix:
        return sorted_paths
    # "0" is the character after "/".
    end = bisect_left(sorted_paths, f"{prefix[:-1]}0")
    return sorted_paths[bisect_left(sorted_paths, prefix) : end]


class FileDiscovery:
    """The files that git would list, without `exclude` matches and nested projects with specs."""

    def __init__(
        self,
        root: str,
        exclude: Sequence[str],
        inspect_project: ProjectInspector | None = None,
        *,
        tracked_only: bool = False,
    ) -> None:
        self._root = root
        self._tracked_only = tracked_only
        self._is_excluded = compile_globs(exclude)
        self._ignore_files: dict[str, _IgnoreMatcher] = {}
        self._ignored_paths: set[str] = set()
        # The paths with git's skip-worktree flag, which a sparse checkout does not write to disk.
        self.skip_worktree_paths: set[str] = set()
        # The tracked files that are missing from the disk. They may return in an ignored directory.
        self._deleted_paths: set[str] = set()
        # An empty list means that an enclosing repository ignores the project's directory.
        tracked = self._list_git_files()
        tracked = tracked if tracked_only else tracked or None
        self._is_in_git = tracked is not None
        discovered = list(self._walk() if tracked is None else tracked)
        self.nested_projects = find_nested_projects(root, discovered, inspect_project)
        # The `exclude` setting of each nested project that shares its files with this one.
        self._nested_excludes = {
            prefix: compile_globs(project.exclude)
            for prefix, project in self.nested_projects.items()
            if project.inherits_specs
        }
        self.paths = set(
            filter(self.is_in_project, discovered)
            if exclude or self.nested_projects
            else discovered
        )

    def refresh_paths(self, files: Set[str]) -> bool:
        """Update the added or removed `files`. Return False if a full listing is needed."""
        directories = tuple(f"{path}/" for path in files)
        if (
            not self._is_in_git
            or any(os.path.isdir(f"{self._root}/{path}") for path in files)
            or any(path.startswith(directories) for path in self.paths)
            or (discovered := self._list_git_files(*files)) is None
        ):
            return False
        self.paths -= files
        self.paths.update(filter(self.is_in_project, discovered))
        return discovered <= files

    def filter_included(self, paths: Iterable[str]) -> list[str]:
        """Return the `paths` that would be listed if they existed. Directories end with `/`."""
        paths = [
            path for path in paths if self.is_in_project(path) and ".git" not in path.split("/")
        ]
        if not self._is_in_git:
            return [path for path in paths if not self._matches_ignore_rules(path)]
        paths = [path for path in paths if not self._is_below_listed_entry(path)]
        if len(paths) <= _MAX_INDEX_QUERY_COUNT:
            return self._query_unignored(paths)
        unignored = set(self._query_unignored(paths, "--no-index"))
        listed = self._list_files_and_directories() if len(unignored) < len(paths) else set()
        return [path for path in paths if path in unignored or path.rstrip("/") in listed]

    def is_ignored(self, path: str) -> bool:
        """Return whether `path` is ignored. True is cached, since a log file can change
        constantly.
        """
        if path not in self._ignored_paths and not self.filter_included([path]):
            self._ignored_paths.add(path)
        return path in self._ignored_paths

    def list_directories(self) -> set[str]:
        """Return every directory in which a project file could appear, including empty ones."""
        paths = self.paths.union(filter(self.is_in_project, self._deleted_paths))
        paths |= self.list_nesting_inputs()
        directories = {""} | {
            directory for path in paths for directory in iter_ancestor_paths(path)
        }
        frontier = set(directories)
        while frontier:
            entries = (path for directory in frontier for path in self._list_entries(directory))
            new_directories = [
                path for path in entries if path.endswith("/") and path[:-1] not in directories
            ]
            frontier = (
                {path[:-1] for path in self.filter_included(new_directories)}
                if new_directories
                else set()
            )
            directories |= frontier
        return directories

    def is_in_project(self, path: str) -> bool:
        nested = self.nested_projects
        for prefix in iter_enclosing_prefixes(path, nested) if nested else ():
            is_excluded = self._nested_excludes.get(prefix)
            if is_excluded is None or is_excluded(path[len(prefix) :]):
                return False
        return not self._is_excluded(path)

    def is_in_nested_project(self, path: str) -> bool:
        return any(iter_enclosing_prefixes(path, self.nested_projects))

    def filter_own_paths(self, paths: Set[str]) -> set[str]:
        """Return the `paths` that are in no nested project."""
        if not self.nested_projects:
            return set(paths)
        return {path for path in paths if not self.is_in_nested_project(path)}

    def list_nested_projects(self) -> list[NestedProject]:
        """Return the projects that are directly nested in this one, and not excluded."""
        return [
            project
            for prefix, project in self.nested_projects.items()
            if not (
                self.is_in_nested_project(prefix[:-1]) or self._is_excluded(project.config_path)
            )
        ]

    def list_nesting_inputs(self) -> set[str]:
        """Return the files whose removal would move a nested project's files into this one."""
        return {
            prefix + path
            for prefix, project in self.nested_projects.items()
            for path in (project.config_name, project.spec_path)
            if path and not self._is_excluded(prefix + path)
        }

    def _is_below_listed_entry(self, path: str) -> bool:
        """Return whether `path` is in a submodule or behind a symlink, which git lists as files."""
        entries = filter(self.paths.__contains__, iter_ancestor_paths(path.rstrip("/")))
        return not all(os.path.isfile(f"{self._root}/{entry}") for entry in entries)

    def _query_unignored(self, paths: list[str], *options: str) -> list[str]:
        if not paths:
            return []
        request = os.fsencode("\0".join(f"./{path.rstrip('/')}" for path in paths))
        arguments = ("check-ignore", "-z", "--stdin", *options)
        try:
            output = query_git_text(
                self._root, *arguments, stdin=request, allowed_exit_codes=(0, 1)
            )
        except GitError:
            # One path that git rejects, as behind an ignored symlink, fails the whole request.
            halves = (paths[: len(paths) // 2], paths[len(paths) // 2 :]) if paths[1:] else ()
            return [path for half in halves for path in self._query_unignored(half, *options)]
        ignored = set(output.split("\0"))
        return [path for path in paths if f"./{path.rstrip('/')}" not in ignored]

    def _list_files_and_directories(self) -> set[str]:
        """Return the listed and the deleted files, and the directories above them."""
        files = self.paths | self._deleted_paths
        prefixes = set(map(get_directory_prefix, files))
        return files.union(*map(iter_ancestor_paths, prefixes))

    def _list_git_files(self, *paths: str) -> set[str] | None:
        try:
            output = list_files(self._root, *paths)
        except GitError:
            return None
        entries = output.split("\0")[:-1]
        self.skip_worktree_paths.difference_update(paths)
        self.skip_worktree_paths.update(_find_tagged_paths(output, "S"))
        deleted = _find_tagged_paths(output, "R")
        self._deleted_paths |= deleted
        if self._tracked_only:
            entries = [entry for entry in entries if entry[0] != "?"]
        return {entry[2:] for entry in entries if entry[-1] != "/"} - deleted

    def _walk(self) -> Iterator[str]:
        directories = [""]
        while directories:
            for path in self._list_entries(directories.pop()):
                if self._matches_ignore_rules(path):
                    continue
                if path.endswith("/"):
                    directories.append(path[:-1])
                else:
                    yield path

    def _list_entries(self, directory: str) -> list[str]:
        """Return the entries of `directory`, or [] for a virtual environment or nested
        repository.
        """
        prefix = f"{directory}/" if directory else ""
        try:
            with os.scandir(os.path.join(self._root, directory)) as entries:
                names = [
                    f"{entry.name}/" if entry.is_dir(follow_symlinks=False) else entry.name
                    for entry in entries
                ]
        except OSError:
            return []
        if directory and not {"pyvenv.cfg", ".git", ".git/"}.isdisjoint(names):
            return []
        return [prefix + name for name in names]

    def _matches_ignore_rules(self, path: str) -> bool:
        if not _GENERATED_DIRECTORIES.isdisjoint(path.split("/")):
            return True
        for directory in iter_ancestor_paths(path.rstrip("/")):
            is_ignored = self._get_ignore_matcher(directory)(path[len(directory) :].lstrip("/"))
            if is_ignored is not None:
                return is_ignored
        return False

    def _get_ignore_matcher(self, directory: str) -> _IgnoreMatcher:
        if directory not in self._ignore_files:
            self._ignore_files[directory] = _read_ignore_file(
                f"{self._root}/{directory}/.gitignore"
            )
        return self._ignore_files[directory]


def _find_tagged_paths(listing: str, tag: str) -> set[str]:
    """Return the paths with the status `tag` in the output of `list_files`. Most have none."""
    return {text.partition("\0")[0] for text in f"\0{listing}".split(f"\0{tag} ")[1:]}


def _read_ignore_file(absolute_path: str) -> _IgnoreMatcher:
    if not os.path.isfile(absolute_path):
        return lambda path: None
    try:
        with open(absolute_path, encoding="utf-8-sig", errors="replace") as file:
            lines = file.read().splitlines()
    except OSError:
        return lambda path: None
    spec = _compile_valid_globs(lines)
    return lambda path: spec.check_file(path).include
