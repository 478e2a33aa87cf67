"""Finds the project's source files, and builds a module tree for each language."""

from collections.abc import Sequence, Set
from functools import cached_property

from specrail_analyzers.boundaries.javascript import SCRIPT_SUFFIXES, is_script
from specrail_analyzers.boundaries.module_tree import ModuleTree
from specrail_analyzers.diagnostics import Diagnostic
from specrail_analyzers.workspace.discovery import (
    get_file_name,
    get_parent_path,
    select_paths_under,
)
from specrail_analyzers.workspace.root import is_vendored
from specrail_analyzers.workspace.vfs import VirtualFileSystem
lazy from specrail_analyzers.boundaries.javascript.modules import JavaScriptModuleTree
lazy from specrail_analyzers.boundaries.python.modules import AllFilesModuleTree, PythonModuleTree
lazy from specrail_analyzers.boundaries.python.roots import (
    expand_source_roots,
    find_packages,
    find_top_level_packages,
    get_default_roots,
)
lazy from specrail_analyzers.boundaries.python.services import Service, split_services


class SourceLayout:
    """The packages in one file listing. It can tell whether a later listing has the same
    packages.
    """

    def __init__(self, files: VirtualFileSystem, source_roots: Sequence[str]) -> None:
        self.files = files
        self._source_roots = source_roots
        # File names whose presence determines where a package is.
        self._package_markers = {"__init__.py", "pyproject.toml"}
        # The directories of the packages that have several source roots.
        self._split_package_prefixes: set[str] = set()

    @cached_property
    def python_paths(self) -> set[str]:
        return {path for path in self.files.paths if path.endswith(".py")}

    @cached_property
    def sorted_paths(self) -> list[str]:
        return sorted(self.files.paths)

    @cached_property
    def javascript_paths(self) -> set[str]:
        return set(filter(is_script, self.files.paths))

    def is_unchanged_by(self, added_or_removed: Set[str]) -> bool:
        """Return whether the package roots and each language's directories survive
        `added_or_removed`.
        """
        if not self._package_markers.isdisjoint(map(get_file_name, added_or_removed)):
            return False
        prefixes = tuple(self._split_package_prefixes)
        if any(path.endswith(".py") and path.startswith(prefixes) for path in added_or_removed):
            return False
        for suffixes in (".py", SCRIPT_SUFFIXES):
            sourceless_directories = {
                get_parent_path(path) for path in added_or_removed if path.endswith(suffixes)
            }
            for path in self.files.paths:
                if not sourceless_directories:
                    break
                if path.endswith(suffixes) and path not in added_or_removed:
                    sourceless_directories.discard(get_parent_path(path))
            if sourceless_directories:
                return False
        return True

    def find_python_packages(self, names: Sequence[str], prefix: str = "") -> dict[str, list[str]]:
        """Return the source roots of each of `names`, preferring the directory `prefix`."""
        self._package_markers.update(f"{name.rpartition('.')[2]}.py" for name in names)
        packages = self._find_packages_under(names, prefix) if prefix else {}
        if missing_names := [name for name in names if name not in packages]:
            packages |= find_packages(
                missing_names, self.python_paths, self._configured_roots, self._default_roots
            )
        return packages

    def find_services(self, names: Sequence[str]) -> list[Service]:
        """Return the services with the packages in `names`, and all others, since a chain can
        cross them.
        """
        packages = self.find_python_packages(names)
        roots = [root for roots in packages.values() for root in roots]
        roots += self._configured_roots or self._default_roots
        all_packages = find_top_level_packages(roots, self.python_paths) | packages
        return self.split_services(all_packages, names)

    def split_services(self, packages: dict[str, list[str]], names: Sequence[str]) -> list[Service]:
        prefixes = {
            f"{root}{name.replace('.', '/')}/"
            for name, roots in packages.items()
            for root in roots
            if roots[1:]
        }
        self._split_package_prefixes |= prefixes
        if not prefixes:
            return [Service(packages)]
        return split_services(packages, names, self._sorted_python_paths)

    def build_python_tree(
        self, service: Service, *, includes_all_files: bool = False
    ) -> PythonModuleTree:
        """Build the tree of `service`. `includes_all_files` adds the files outside its packages."""
        if not includes_all_files:
            return PythonModuleTree(self._sorted_python_paths, service.packages)
        return AllFilesModuleTree(
            self._sorted_python_paths,
            service.packages,
            [*self._default_roots, *(self._configured_roots or ()), service.prefix],
            lambda path: service.owns(path) and not is_vendored(path),
        )

    def build_python_trees(self, names: Sequence[str] = ()) -> list[PythonModuleTree]:
        return list(map(self.build_python_tree, self.find_services(names)))

    def build_javascript_tree(self, diagnostics: list[Diagnostic]) -> ModuleTree:
        return JavaScriptModuleTree(self.files, self.javascript_paths, diagnostics)

    def _find_packages_under(self, names: Sequence[str], prefix: str) -> dict[str, list[str]]:
        """Find the packages as if the directory `prefix` were the project's root."""
        paths = [path[len(prefix) :] for path in select_paths_under(self.sorted_paths, prefix)]
        python_paths = {path for path in paths if path.endswith(".py")}
        configured_roots = [
            root[len(prefix) :] for root in self._configured_roots or () if root.startswith(prefix)
        ]
        packages = find_packages(
            names, python_paths, configured_roots or None, get_default_roots(paths)
        )
        return {name: [prefix + root for root in roots] for name, roots in packages.items()}

    @cached_property
    def _sorted_python_paths(self) -> list[str]:
        return sorted(self.python_paths)

    @cached_property
    def _default_roots(self) -> list[str]:
        return get_default_roots(self.files.paths)

    @cached_property
    def _configured_roots(self) -> list[str] | None:
        if not self._source_roots:
            return None
        return expand_source_roots(self._source_roots, self.python_paths)
