"""The JavaScript module tree.

An internal module is named by its path without the suffix, and an external one by its package.
"""

from collections.abc import Sequence, Set

from specrail_analyzers.boundaries.javascript import (
    NODE_BUILTIN_MODULES,
    UNSCANNED_SUFFIXES,
    is_script,
    missing_modules,
    tsconfig,
    workspaces,
)
from specrail_analyzers.boundaries.javascript.import_maps import strip_registry_prefix
from specrail_analyzers.boundaries.javascript.manifests import (
    ManifestCache,
    as_string_list,
    get_package_name,
)
from specrail_analyzers.boundaries.javascript.platforms import (
    PLATFORM_SUFFIXES,
    select_platform_files,
)
from specrail_analyzers.boundaries.javascript.resolver import SpecifierResolver
from specrail_analyzers.boundaries.module_tree import (
    MissingModule,
    ModuleChange,
    ModuleTree,
    UnresolvedTargets,
)
from specrail_analyzers.diagnostics import Diagnostic
from specrail_analyzers.languages.imports import ImportStatement
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.workspace.discovery import get_file_name
from specrail_analyzers.workspace.file_source import Scanner
from specrail_analyzers.workspace.vfs import VirtualFileSystem
lazy from specrail_analyzers.languages.javascript_imports import scan_imports

_SUFFIX = compile_lazily(r"(?<=[^/])(?:\.d)?\.(?:[cm]?[jt]s|[jt]sx)\Z")


def _scan(path: str, source: bytes) -> list[ImportStatement]:
    return scan_imports(path, source)


class JavaScriptModuleTree(ModuleTree):
    scanner = Scanner("javascript-imports", _scan)
    unscanned_suffixes = UNSCANNED_SUFFIXES

    def __init__(
        self, files: VirtualFileSystem, paths: Set[str], diagnostics: list[Diagnostic]
    ) -> None:
        super().__init__()
        self._files = files
        self._manifests = ManifestCache(files, diagnostics)
        self.resolver = SpecifierResolver(self._manifests, paths)
        for path in files.paths:
            self._add_path(path)
        top_level_assets = {name for name in self._unscanned_children if "/" not in name}
        self._internal_top_level_names = self.top_level_names | top_level_assets

    def resolve(self, path: str, statement: ImportStatement) -> Sequence[str]:
        specifier = statement.specifier
        resolution = self.resolver.get_resolution(path, specifier)
        if resolution.path_by_platform and (
            paths := select_platform_files(path, resolution.path_by_platform)
        ):
            return [module for target in paths for module in self._find_targets(target, specifier)]
        targets = self._find_targets(resolution.path, specifier)
        return targets if resolution.missing_path is None else UnresolvedTargets(targets)

    def describe_missing_module(
        self, path: str, statement: ImportStatement
    ) -> MissingModule | None:
        resolution = self.resolver.get_resolution(path, statement.specifier)
        if resolution.source_directory and resolution.source_directory not in self.children:
            resolution = resolution._replace(source_directory=None)
        return missing_modules.describe_missing_module(path, statement.specifier, resolution)

    def get_variants(self, name: str) -> set[str]:
        variants = (name + suffix for suffix in self.resolver.variant_suffixes)
        return set(filter(self.paths_by_module.__contains__, variants))

    def is_directory(self, name: str) -> bool:
        return any(map(self.has_code, self.children.get(name, ())))

    def has_code(self, name: str) -> bool:
        return (
            not name.endswith(".mdx") if name in self.paths_by_module else self.is_directory(name)
        )

    def is_invalidated_by(self, path: str, is_added_or_removed: bool) -> bool:
        if (
            get_file_name(path) in (*workspaces.MANIFEST_NAMES, *tsconfig.CONFIG_NAMES)
            or path in self._manifests.by_path
        ):
            return True
        if not is_added_or_removed or "node_modules/" in path:
            return is_added_or_removed
        # The top-level names determine which specifiers refer to external packages.
        top_level_name, is_nested, _ = path.partition("/")
        sibling_paths = (
            other for other in self._files.paths if other.startswith(f"{top_level_name}/")
        )
        if (
            not is_nested
            or top_level_name not in self._internal_top_level_names
            or all("node_modules/" in p for p in sibling_paths)
        ):
            return True
        return is_script(path) and not self.resolver.uses_known_config(path)

    def apply_path_change(self, path: str) -> ModuleChange:
        if path in self._files.paths:
            name = self._add_path(path)
        elif path in self.module_by_path:
            name = self._remove(path)
        else:
            self._unlink(self._unscanned_children, name := path)
        directories = self.resolver.invalidate(path)
        affected_modules = (
            self.children.get(directory, ()) if directory else self.top_level_names
            for directory in directories
        )
        return ModuleChange(name, set[str]().union(*affected_modules))

    def get_entry_points(self, package: str) -> list[str]:
        """Return the index module of `package`, and the modules that its package.json exports."""
        paths = []
        if package in self.resolver.packages.directories:
            subpaths = (
                key for key in self.resolver.packages.get_exports(package) if "*" not in key
            )
            paths = [self.resolver.resolve_export(package, subpath) for subpath in subpaths]
            # In a monorepo, tsconfig `paths` often maps a package name directly to its source.
            manifest_path = f"{package}/package.json"
            manifest = self.resolver.packages.get_manifest(package)
            paths += [
                self.resolver.resolve(manifest_path, name)
                for name in as_string_list(manifest.get("name"))
            ]
        paths += self.resolver.find_nx_entry_points(package)
        names = [
            package,
            f"{package}/index",
            *filter(None, (self.module_by_path.get(path or "") for path in paths)),
        ]
        suffixes = ("", *self.resolver.variant_suffixes)
        variants = [name + suffix for name in names for suffix in suffixes]
        if not any(map(self.paths_by_module.__contains__, variants)):
            variants += [f"{package}/index{suffix}" for suffix in PLATFORM_SUFFIXES]
        return [name for name in dict.fromkeys(variants) if name in self]

    def normalize_name(self, expression: str) -> str:
        name = super().normalize_name(expression)
        top_level_name = name.partition("/")[0]
        if (
            top_level_name in self._internal_top_level_names
            or "*" in top_level_name
            or _SUFFIX.sub("", name) in self.top_level_names
        ):
            return _SUFFIX.sub("", name)
        package = get_package_name(name)
        directory = self.resolver.packages.members.get(package)
        if directory is not None:
            subpath = name.removeprefix(package)
            path = subpath and self.resolver.resolve_export(directory, f".{subpath}")
            return self.module_by_path.get(path or "") or directory + name[len(package) :]
        is_npm_scope = name == top_level_name and name.startswith("@")
        return f"{name}/*" if is_npm_scope else self._get_external_name(name)

    def get_external_package(self, expression: str) -> str | None:
        name = self.normalize_name(expression)
        top_level_name = name.partition("/")[0]
        if top_level_name in self._internal_top_level_names or (
            "*" in name and not top_level_name.startswith(("@", "node:"))
        ):
            return None
        # Rules name modules by path. An alias treated as an external package would silently match
        # nothing.
        return None if "*" not in name and self.resolver.is_alias(name) else get_package_name(name)

    def find_matches(self, expression: str) -> list[str]:
        if not (name := self.normalize_name(expression)).startswith("@") or "*" not in name:
            return super().find_matches(expression)
        members, is_match = self.resolver.packages.members, self.compile_pattern(name).fullmatch
        return sorted(
            directory for name, directory in members.items() if is_match(name) and directory in self
        )

    def _find_targets(self, target: str | None, specifier: str) -> Sequence[str]:
        if target is None:
            return (self._find_nearest_external_module(self._get_external_name(specifier)),)
        if target in self.module_by_path:
            return (self.module_by_path[target],)
        # An import of a build output counts as an import of the directory that would contain it.
        nearest = self._find_nearest_ancestor(target)
        is_known = nearest in self._unscanned_children or nearest in self.children
        return (nearest,) if is_known and nearest not in self.paths_by_module else ()

    def _add_path(self, path: str) -> str:
        if is_script(path):
            self._add(path, name := _SUFFIX.sub("", path), name.partition("/")[0])
            return name
        # Stylesheets, images and data files can be imported too.
        if "node_modules/" not in path:
            self._link(self._unscanned_children, path, path.partition("/")[0])
        return path

    def _get_external_name(self, specifier: str) -> str:
        specifier = strip_registry_prefix(specifier)
        top_level_name = specifier.partition("/")[0]
        if top_level_name in NODE_BUILTIN_MODULES:
            return f"node:{specifier}"
        # The `npm:` prefix distinguishes the package `utils` from the directory `utils`.
        return f"npm:{specifier}" if top_level_name in self._internal_top_level_names else specifier

    def _find_nearest_external_module(self, name: str) -> str:
        package = get_package_name(name)
        if package not in self._unscanned_children:
            return package
        return max(package, self._find_nearest_ancestor(name), key=len)
