"""A project together with the projects nested in it, addressed by paths from one root.

Each directory with Specrail config is analyzed by its own `Project`. An import-linter or tach
config in a subdirectory needs none, because the enclosing project runs its rules. A nested project
without specs inherits them: the enclosing project also reads its files, for their citations.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from threading import Lock
from typing import NamedTuple

from specrail_analyzers.diagnostics import FILE_START, Diagnostic
from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.project import AnalysisScope, Project
from specrail_analyzers.workspace.discovery import (
    get_directory_prefix,
    get_parent_path,
    iter_ancestor_paths,
)
from specrail_analyzers.workspace.root import find_root, is_fixture_or_vendored
from specrail_analyzers.workspace.vfs import CacheSource
lazy from specrail_analyzers.specs.catalog import Catalog
lazy from specrail_analyzers.specs.model import Requirement


class Subproject(NamedTuple):
    """A project of a tree, which may be the one at its root."""

    # The project's directory relative to the tree's root. It is "" or ends in "/".
    prefix: str
    project: Project

    @property
    def name(self) -> str:
        return self.prefix[:-1] or "."

    def relocate(self, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
        """Return the project's `diagnostics` with paths relative to the tree's root."""
        if not (prefix := self.prefix):
            return list(diagnostics)
        return [
            diagnostic._replace(
                path=diagnostic.path and prefix + diagnostic.path,
                related=tuple(r._replace(path=prefix + r.path) for r in diagnostic.related),
            )
            for diagnostic in diagnostics
        ]


class ProjectTree:
    """The projects at and below `root`, apart from those of fixtures and vendored code."""

    def __init__(
        self,
        root: str,
        *,
        cache: bool = True,
        only: AnalysisScope | None = None,
        copy_of: CacheSource | None = None,
        tracked_only: bool = False,
    ) -> None:
        self.root = root
        self._uses_cache = cache
        self._scope = only
        self._copy_of = copy_of
        self._tracked_only = tracked_only
        self._projects: dict[str, Project] = {}

    @property
    def root_project(self) -> Project:
        return self._open("").project

    def select(self, path_prefixes: Sequence[str] = ("",)) -> ProjectSelection:
        """Return the projects that contain one of `path_prefixes`, or that are below one.

        Each prefix is a file or a directory with a trailing slash, or "" for the root. It selects
        its project even in a fixture directory.
        """
        selected: dict[str, Subproject] = {}
        pending = [s for prefix in path_prefixes for s in self._find_readers(prefix)]
        while pending:
            prefix, project = subproject = pending.pop()
            if selected.setdefault(prefix, subproject) is not subproject:
                continue
            for nested in project.list_nested_projects():
                if (prefix + nested.prefix).startswith(tuple(path_prefixes)):
                    pending.append(self._open(prefix + nested.prefix))
                    pending[-1].project.inherits_specs = nested.inherits_specs
            pending += self._open_skipped_tool_configs(subproject, path_prefixes)
        subprojects = [selected[prefix] for prefix in sorted(selected)]
        return ProjectSelection(self.root, subprojects, tuple(path_prefixes))

    def find_subproject(self, path: str) -> Subproject:
        """Return the nearest project that contains the file or directory `path`."""
        return self._open(self._find_prefix(path))

    def get_diagnostics(self) -> list[Diagnostic]:
        return self.select().get_diagnostics()

    def set_buffer(self, path: str, text: str | None) -> None:
        """Override the content of `path` in the projects that are open."""
        for prefix, project in self._projects.items():
            if path.startswith(prefix):
                project.set_buffer(path.removeprefix(prefix), text)

    def refresh(self, paths: Sequence[str] | None = None) -> None:
        """Invalidate the files in `paths`. None rescans every project."""
        for prefix, project in list(self._projects.items()):
            if prefix and not os.path.isdir(project.root):
                del self._projects[prefix]
            elif paths is None:
                project.refresh()
            else:
                project.refresh(p.removeprefix(prefix) for p in paths if p.startswith(prefix))

    def save_cache(self) -> None:
        for project in self._projects.values():
            project.save_cache()

    def _find_prefix(self, path: str) -> str:
        real_root = os.path.realpath(self.root)
        start = os.path.normpath(os.path.join(real_root, path))
        # A symlink belongs to the project that contains it, not to that of its target.
        directory = find_root(
            os.path.dirname(start) if os.path.islink(start) else start, default=""
        )
        if not directory.startswith(os.path.join(real_root, "")) or directory == real_root:
            return ""
        return os.path.relpath(directory, real_root).replace(os.sep, "/") + "/"

    def _find_readers(self, path: str) -> list[Subproject]:
        """Return the project that contains `path`, and those from which it inherits its specs."""
        prefix, project = subproject = self.find_subproject(path)
        if not prefix or os.path.lexists(os.path.join(project.root, ".git")):
            return [subproject]
        enclosing_directory = get_parent_path(prefix[:-1])
        enclosing = self.find_subproject(enclosing_directory)
        project.inherits_specs = any(
            nested.inherits_specs and enclosing.prefix + nested.prefix == prefix
            for nested in enclosing.project.list_nested_projects()
        )
        if project.inherits_specs:
            return [subproject, *self._find_readers(enclosing_directory)]
        return [subproject]

    def _open(self, prefix: str, only: AnalysisScope | None = None) -> Subproject:
        if prefix not in self._projects:
            root, only = os.path.normpath(os.path.join(self.root, prefix)), only or self._scope
            can_resume = self._uses_cache and not self._copy_of
            self._projects[prefix] = Project.resume(
                root, cache=can_resume, only=only, tracked_only=self._tracked_only
            ) or Project(
                root,
                cache=self._uses_cache,
                only=only,
                copy_of=self._copy_of and self._copy_of.select_directory(prefix),
                tracked_only=self._tracked_only,
            )
        return Subproject(prefix, self._projects[prefix])

    def _open_skipped_tool_configs(
        self, subproject: Subproject, path_prefixes: Sequence[str]
    ) -> Iterator[Subproject]:
        """Yield a project for each skipped import-linter or tach config above a requested path."""
        nested_prefixes = filter(None, path_prefixes)
        if self._scope == "specs" or not any(map(is_fixture_or_vendored, nested_prefixes)):
            return
        for path in subproject.project.list_skipped_configs():
            prefix = subproject.prefix + get_directory_prefix(path)
            if any(path_prefix.startswith(prefix) for path_prefix in path_prefixes):
                yield self._open(prefix, "boundaries")


class ProjectSelection(NamedTuple):
    """The projects that cover `path_prefixes`. All paths are relative to `root`."""

    root: str
    # Sorted by prefix, so that a project precedes those nested in it.
    subprojects: list[Subproject]
    path_prefixes: tuple[str, ...]

    @property
    def rule_count(self) -> int:
        return sum(project.rule_count for _, project in self.subprojects)

    def list_paths(self) -> set[str]:
        """Return the files under `path_prefixes` that a project reads."""
        paths = {prefix + path for prefix, p in self.subprojects for path in p.files.paths}
        return self._select_paths(paths)

    def list_module_paths(self) -> set[str]:
        """Return the source files under `path_prefixes` that a boundary rule applies to."""
        paths = {prefix + path for prefix, p in self.subprojects for path in p.get_module_paths()}
        return self._select_paths(paths)

    def list_catalogs(self) -> list[Catalog]:
        """Return the requirements of each project whose specs are analyzed."""
        return [p.requirements for _, p in self.subprojects if p.is_in_scope("unknown-requirement")]

    def list_configs(self) -> list[str]:
        """Return the config files that were read."""
        return [prefix + path for prefix, p in self.subprojects for path in p.list_configs()]

    def list_skipped_configs(self) -> list[str]:
        """Return the config files of fixtures and vendored code under `path_prefixes`."""
        paths = {pre + path for pre, p in self.subprojects for path in p.list_skipped_configs()}
        paths.difference_update(self.list_configs())
        return sorted(path for path in paths if path.startswith(self.path_prefixes))

    def read(self, path: str) -> bytes:
        if not path:
            return b""
        prefix, project = self._find_owner(f"{path}/")
        return project.files.read(path.removeprefix(prefix))

    @property
    def config_diagnostics(self) -> list[Diagnostic]:
        return [d for s in self.subprojects for d in s.relocate(s.project.config_diagnostics)]

    def get_diagnostics(self) -> list[Diagnostic]:
        """Return the sorted diagnostics that concern `path_prefixes`."""
        diagnostics = [
            diagnostic
            for subproject in self.subprojects
            for diagnostic in subproject.relocate(subproject.project.get_diagnostics())
            if "" in self.path_prefixes or diagnostic.applies_to(self.path_prefixes)
        ]
        return sorted(set(diagnostics)) if self.subprojects[1:] else diagnostics

    def list_unchecked_paths(self) -> list[str]:
        """Return the files and directories in `path_prefixes` that have no file of any project."""
        unchecked = {prefix[:-1] for prefix in self.path_prefixes} - {""}
        for path in self.list_paths() if unchecked else ():
            unchecked.difference_update((path, *iter_ancestor_paths(path)))
        return sorted(unchecked)

    def report_unchecked_paths(self) -> list[Diagnostic]:
        message = "This path was not checked, because it is excluded, ignored by git or empty."
        return [
            diagnostic
            for path in self.list_unchecked_paths()
            for diagnostic in self._find_owner(f"{path}/").project.apply_severity(
                [Diagnostic(path, FILE_START, "unchecked-path", message)]
            )
        ]

    def check_against_base(self, base: str) -> list[Diagnostic]:
        """Return the diagnostics about the commits since the ref `base`.

        A `Spec:` line may name a requirement of any of the projects.
        """
        by_project = [s.relocate(s.project.check_against_base(base)) for s in self.subprojects]
        # The errors about `Spec:` lines have no path. A name is unknown if no project knows it.
        unknown_names = set.intersection(
            *({d.subject for d in diagnostics if not d.path} for diagnostics in by_project)
        )
        return list(
            dict.fromkeys(
                d
                for diagnostics in by_project
                for d in diagnostics
                if d.path or d.code != "unknown-requirement" or d.subject in unknown_names
            )
        )

    def find_named_or_all(self, names: Sequence[str]) -> list[tuple[Subproject, list[Requirement]]]:
        """Return the requirements in `names` by project, or all of them if `names` is empty."""
        if names:
            return self.find_requirements(names)
        return [(s, list(s.project.requirements)) for s in self.subprojects]

    def find_requirements(self, names: Sequence[str]) -> list[tuple[Subproject, list[Requirement]]]:
        """Return each project that defines one of `names`, with those requirements.

        `DIRECTORY:NAME` looks only in that project. An unknown name raises `SpecrailError`.
        """
        by_prefix: dict[str, dict[str, Requirement]] = {}
        for name in names:
            directory, _, local_name = name.partition(":")
            scoped = [(s, local_name) for s in self.subprojects if s.name == directory]
            errors = []
            candidates = scoped or [(subproject, name) for subproject in self.subprojects]
            for (prefix, project), candidate_name in candidates:
                try:
                    found = project.find_requirements(candidate_name)
                except SpecrailError as error:
                    errors.append((not any(project.requirements), error))
                else:
                    by_prefix.setdefault(prefix, {}).update((r.key, r) for r in found)
            if len(errors) == len(candidates):
                raise min(errors, key=lambda entry: entry[0])[1]
        return [
            (s, list(by_prefix[s.prefix].values()))
            for s in self.subprojects
            if s.prefix in by_prefix
        ]

    def _select_paths(self, paths: set[str]) -> set[str]:
        if "" in self.path_prefixes:
            return paths
        return {path for path in paths if f"{path}/".startswith(self.path_prefixes)}

    def _find_owner(self, path: str) -> Subproject:
        return next(s for s in reversed(self.subprojects) if path.startswith(s.prefix))


class ProjectCache:
    """Keeps projects in memory between requests, so that each re-evaluates only what changed."""

    def __init__(self) -> None:
        self._by_root: dict[str, ProjectTree] = {}
        self._lock = Lock()

    @contextmanager
    def acquire(self, root: str) -> Iterator[ProjectTree]:
        """Yield the tree at `root`, synchronized with the disk, to one thread at a time.

        The caller must remove any buffer that it sets.
        """
        with self._lock:
            is_new = root not in self._by_root
            tree = self._by_root.pop(root, None) or ProjectTree(root)
            tree.refresh()
            # Any other exception may leave the state inconsistent, so the tree is dropped.
            try:
                yield tree
            except SpecrailError:
                self._by_root[root] = tree
                raise
            if is_new:
                tree.save_cache()
            self._by_root[root] = tree
