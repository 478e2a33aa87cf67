"""Resolves a specifier to a file, as `tsc` would with all packages linked and built."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from specrail_analyzers.boundaries.javascript import (
    NODE_BUILTIN_MODULES,
    UNSCANNED_SUFFIXES,
    is_script,
)
from specrail_analyzers.boundaries.javascript.import_maps import (
    ImportMapIndex,
    strip_registry_prefix,
)
from specrail_analyzers.boundaries.javascript.manifests import (
    ManifestCache,
    as_string_list,
    find_best_match,
    get_package_name,
    join_path,
)
from specrail_analyzers.boundaries.javascript.packages import PackageIndex
from specrail_analyzers.boundaries.javascript.platforms import (
    PLATFORM_SUFFIXES,
    REACT_NATIVE_PACKAGES,
    get_platform_suffix,
)
from specrail_analyzers.boundaries.javascript.tsconfig import CompilerOptions, TsConfigIndex
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.serialization import LazyDict, TransientDict
from specrail_analyzers.workspace.discovery import get_parent_path, iter_ancestor_paths

# Maps a specifier's suffix to the file suffixes that it can resolve to, in tsc's order.
_DEFAULT_SUFFIXES = (".ts", ".tsx", ".d.ts", ".js", ".jsx")
_SUFFIX_SUBSTITUTIONS = {
    ".js": _DEFAULT_SUFFIXES,
    ".ts": _DEFAULT_SUFFIXES,
    ".jsx": (".tsx", ".ts", ".d.ts", ".jsx", ".js"),
    ".tsx": (".tsx", ".ts", ".d.ts", ".jsx", ".js"),
    ".mjs": (".mts", ".d.mts", ".mjs"),
    ".cjs": (".cts", ".d.cts", ".cjs"),
}
# Bundlers also resolve a specifier without a suffix to these.
_IMPLICIT_SUFFIXES = (
    *_DEFAULT_SUFFIXES,
    ".mts",
    ".mjs",
    ".cts",
    ".cjs",
    ".vue",
    ".svelte",
    ".json",
    ".astro",
    ".mdx",
    *UNSCANNED_SUFFIXES,
)
_CONDITIONS = ("types", "import", "require", "node", "module", "source", "default")
_DEFAULT_SOURCE_PATH = "src/index.ts"
_BUILT_SUFFIX = compile_lazily(r"(?:\.d)?\.[cm]?[jt]sx?\Z")
_BUILD_DIRECTORIES = compile_lazily(r"(?:(?:(?:dist|lib)(?:-\w+)?|build|out|esm?|cjs|types)/)+")
# Splits an alias such as `@db/query`, `$lib/query` or `~/query` at the end of its first segment.
_ALIAS = compile_lazily(r"[@$~#]([\w-]*)/(.+)")

# The directory from which a specifier is resolved, the path of the tsconfig, and the specifier.
type _ResolutionKey = tuple[str | None, str, str]


class Resolution(NamedTuple):
    # The path that `tsc` resolves to, or the path that a missing internal file would have. None
    # for an external package.
    path: str | None
    # If the specifier looks internal and does not resolve, the path that it probably refers to.
    missing_path: str | None = None
    # If `missing_path` is a package's build output, the directory that could have its source.
    source_directory: str | None = None
    # The file for each of React Native's platform suffixes, if any platform file matches.
    path_by_platform: dict[str, str] | None = None


_EXTERNAL = Resolution(None)


class SpecifierResolver:
    def __init__(self, manifests: ManifestCache, sources: Iterable[str]) -> None:
        self._files = manifests.files
        self.packages = PackageIndex(manifests)
        self._configs = TsConfigIndex(manifests, self.packages)
        self._import_maps = ImportMapIndex(manifests, self.packages.deno_configs)
        self._get_options = cache(self._configs.get_options)
        self._get_package_directory = cache(self._find_package_directory)
        # Each resolution with the stems that it probed.
        self._resolutions = TransientDict[_ResolutionKey, tuple[Resolution, list[str]]]()
        # The `moduleSuffixes` of the current resolution.
        self._module_suffixes: tuple[str, ...] = ("",)
        # For invalidation: the path stems that the current resolution has probed, and the
        # stems that any import in each directory has probed.
        self._probed_stems: list[str] = []
        self._stems_by_directory = LazyDict[str, set[str]]()
        self._find = cache(self._find_file_or_directory)
        # Read every manifest now, so that its diagnostics do not depend on which imports are
        # resolved later.
        for directory in self.packages.directories:
            self._get_options(join_path(directory, _DEFAULT_SOURCE_PATH))
        self._nx_entry_paths = self._configs.find_nx_entry_paths()
        self._sources_by_config: dict[str, list[str]] = {}
        # The suffixes of the platform files that each stem has, or once had.
        self._platforms_by_stem: dict[str, set[str]] = defaultdict(set)
        for path in sources:
            self._sources_by_config.setdefault(self._get_options(path).path, []).append(path)
            self._record_platform_file(path)
        active_options = [self._get_options(paths[0]) for paths in self._sources_by_config.values()]
        aliases = {key for options in active_options for key in options.paths if key[:1] != "*"}
        self._aliases = dict.fromkeys(aliases | self._import_maps.get_path_aliases(), "")
        suffixes = {suffix for options in active_options for suffix in options.module_suffixes}
        self._is_react_native = not (
            suffixes.isdisjoint(PLATFORM_SUFFIXES)
            and self.packages.dependency_names.isdisjoint(REACT_NATIVE_PACKAGES)
        )
        # The suffixes of the files that an import of a module can load instead of that module.
        self.variant_suffixes = sorted(
            suffixes.union(PLATFORM_SUFFIXES if self._is_react_native else ()) - {""}
        )

    def resolve(self, path: str, specifier: str) -> str | None:
        """Return the path that `specifier` resolves to, or None for an external package.

        For a missing internal file, return the path that it would have.
        """
        return self.get_resolution(path, specifier).path

    def get_resolution(self, path: str, specifier: str) -> Resolution:
        options, directory = self._get_options(path), get_parent_path(path)
        # Without import maps, a bare specifier resolves alike in all directories of a package.
        is_local = specifier.startswith(".") or self.packages.deno_configs
        base = directory if is_local else self._get_package_directory(directory)
        if (key := (base, options.path, specifier)) not in self._resolutions:
            self._resolutions[key] = self._resolve_and_probe(path, specifier, options)
        resolution, probed_stems = self._resolutions[key]
        if probed_stems:
            self._stems_by_directory.setdefault(directory, set()).update(probed_stems)
        return resolution

    def find_nx_entry_points(self, directory: str) -> list[str]:
        """Return the files in `directory` that the aliases of an Nx workspace point to."""
        entry_paths = (path for path in self._nx_entry_paths if path.startswith(f"{directory}/"))
        return list(filter(None, map(self._load, entry_paths)))

    def invalidate(self, path: str) -> set[str]:
        """Return the directories with an import that depends on whether `path` exists."""
        self._find.cache_clear()
        self._resolutions.clear()
        self._record_platform_file(path)
        stems = set(map(_get_stem, (path, *filter(None, iter_ancestor_paths(path)))))
        entries = self._stems_by_directory.items()
        return {directory for directory, probed in entries if not stems.isdisjoint(probed)}

    def uses_known_config(self, path: str) -> bool:
        """Return whether `path` shares its tsconfig with a source that was indexed and still
        exists.

        If it does, adding or removing `path` changes no alias.
        """
        return not self._files.paths.isdisjoint(
            self._sources_by_config.get(self._get_options(path).path, ())
        )

    def is_alias(self, specifier: str) -> bool:
        if get_package_name(specifier) in self.packages.dependency_names:
            return False
        return specifier.startswith("#") or any(
            find_best_match(self._aliases, name) for name in (specifier, f"{specifier}/")
        )

    def resolve_export(
        self, directory: str, subpath: str, options: CompilerOptions | None = None
    ) -> str | None:
        """Return the file that `subpath` ("." or "./a") of the package in `directory`
        resolves to.
        """
        conditions = _CONDITIONS + (options.conditions if options else ())
        entries = list(self.packages.iter_entry_paths(directory, subpath, conditions))
        source_candidates = self._iter_source_candidates(entries, directory)
        return self._load_first(entries) or self._load_first(source_candidates)

    def _find_package_directory(self, directory: str) -> str | None:
        return self.packages.find_enclosing_package(f"{directory}/")

    def _resolve_and_probe(
        self, path: str, specifier: str, options: CompilerOptions
    ) -> tuple[Resolution, list[str]]:
        """Return the resolution of `specifier`, and the stems of the paths that it depends on."""
        self._probed_stems = []
        # Bundlers accept a query string, as in `./icon.svg?raw`.
        specifier = specifier.partition("?")[0]
        resolution = self._resolve_with(options.module_suffixes, path, specifier, options)
        if not self._platforms_by_stem.keys().isdisjoint(self._probed_stems):
            resolution = self._add_platform_files(resolution, path, specifier, options)
        if resolution.path and resolution.path not in self._files.paths:
            self._probed_stems += map(_get_stem, iter_ancestor_paths(resolution.path))
        return resolution, self._probed_stems.copy()

    def _record_platform_file(self, path: str) -> None:
        if suffix := get_platform_suffix(path):
            self._platforms_by_stem[_get_stem(path)].add(suffix)

    def _add_platform_files(
        self, resolution: Resolution, path: str, specifier: str, options: CompilerOptions
    ) -> Resolution:
        # Outside React Native, `a.web.ts` beside `a.ts` is an unrelated module.
        if resolution.missing_path is None and not self._is_react_native:
            return resolution
        path_by_platform = {}
        platforms = filter(None, map(self._platforms_by_stem.get, self._probed_stems))
        for suffix in sorted({""}.union(*platforms)):
            target = self._resolve_with((suffix,), path, specifier, options).path or ""
            if target in self._files.paths and suffix in ("", get_platform_suffix(target)):
                path_by_platform[suffix] = target
        if not any(path_by_platform):
            return resolution
        is_found = resolution.path in self._files.paths
        target = resolution.path if is_found and resolution.path else min(path_by_platform.values())
        return Resolution(target, path_by_platform=path_by_platform)

    def _resolve_with(
        self, module_suffixes: tuple[str, ...], path: str, specifier: str, options: CompilerOptions
    ) -> Resolution:
        self._module_suffixes = module_suffixes
        try:
            return self._resolve(path, specifier, options)
        finally:
            self._module_suffixes = ("",)

    def _resolve(self, path: str, specifier: str, options: CompilerOptions) -> Resolution:
        if specifier in (".", "..") or specifier.startswith(("./", "../")):
            target = join_path(get_parent_path(path), specifier)
            is_directory = specifier.endswith(("/", "."))
            resolved_path = self._load_directory(target) if is_directory else self._load(target)
            return _make_resolution(
                resolved_path or self._load_first(_expand_root_dirs(target, options.root_dirs)),
                target,
            )
        mapped = self._import_maps.map_specifier(path, specifier)
        if mapped and mapped.is_path:
            return _make_resolution(self._load(mapped.target), mapped.target)
        value, wildcard_text = find_best_match(options.paths, specifier) or (None, "")
        alias_paths = [
            join_path("", target.replace("*", wildcard_text)) for target in as_string_list(value)
        ]
        base_url_paths = []
        if options.base_url is not None and not alias_paths:
            base_url_paths.append(join_path(options.base_url, specifier))
        if resolved_path := self._load_first(alias_paths + base_url_paths):
            return Resolution(resolved_path)
        package_directory = self.packages.find_enclosing_package(path)
        if specifier.startswith("#") and package_directory is not None:
            resolution = self._resolve_subpath_import(package_directory, specifier, options)
            if resolution is not None:
                return resolution
        package_specifier = strip_registry_prefix(mapped.target if mapped else specifier)
        name = get_package_name(package_specifier)
        if (directory := self.packages.find_package_directory(name, package_directory)) is not None:
            return self._resolve_member(directory, f".{package_specifier[len(name) :]}", options)
        # `tsc` falls back to installed packages, so an alias such as `@*` can also match one.
        if mapped or name in NODE_BUILTIN_MODULES or name in self.packages.dependency_names:
            return _EXTERNAL
        if alias_paths and wildcard_text != specifier and "node_modules/" not in alias_paths[0]:
            return _make_resolution(None, alias_paths[0])
        return self._resolve_undeclared(package_directory or "", specifier)

    def _resolve_member(self, directory: str, subpath: str, options: CompilerOptions) -> Resolution:
        if resolved_path := self.resolve_export(directory, subpath, options):
            return Resolution(resolved_path)
        conditions = _CONDITIONS + options.conditions
        entries = self.packages.iter_entry_paths(directory, subpath, conditions)
        missing_path = next(entries, join_path(directory, subpath))
        # A build output is ignored by git like a generated file, but its sources are unchecked.
        is_built = _BUILD_DIRECTORIES.match(missing_path.removeprefix(f"{directory}/"))
        source_path = join_path(directory, "src")
        is_source_known = is_built and _BUILT_SUFFIX.search(missing_path)
        return Resolution(directory, missing_path, source_path if is_source_known else None)

    def _resolve_undeclared(self, package_directory: str, specifier: str) -> Resolution:
        """Resolve a bare specifier that no manifest or tsconfig declares."""
        # SvelteKit declares this alias in a generated tsconfig.
        if (
            f"{specifier}/".startswith("$lib/")
            and "@sveltejs/kit" in self.packages.dependency_names
        ):
            target = join_path(package_directory, f"src/{specifier[1:]}")
            return _make_resolution(self._load(target), target)
        if alias := _ALIAS.fullmatch(specifier):
            # `@app/db/query` is an alias of a root, whereas `@scope/name` is likely a package.
            is_root_alias = not alias[1] or "/" in alias[2]
            tails = [f"{alias[1]}/{alias[2]}"] if alias[1] else []
            tails += [alias[2]] if is_root_alias else []
        else:
            tails = [specifier.lstrip("/")] if "/" in specifier and ":" not in specifier else []
        probable_path = self._load_first(
            join_path(package_directory, root + tail) for tail in tails for root in ("./", "src/")
        )
        if probable_path and is_script(probable_path):
            return Resolution(None, probable_path)
        return _EXTERNAL

    def _resolve_subpath_import(
        self, directory: str, specifier: str, options: CompilerOptions
    ) -> Resolution | None:
        conditions = _CONDITIONS + options.conditions
        targets = list(self.packages.iter_subpath_import_targets(directory, specifier, conditions))
        entries = [join_path(directory, target) for target in targets if target.startswith("./")]
        if entries:
            candidates = [*entries, *self._iter_source_candidates(entries, directory)]
            return _make_resolution(self._load_first(candidates), entries[0])
        package_targets = (target for target in targets if not target.startswith("#"))
        return next(
            (
                self._resolve(join_path(directory, "package.json"), t, options)
                for t in package_targets
            ),
            None,
        )

    def _iter_source_candidates(self, entries: list[str], directory: str) -> Iterator[str]:
        """Yield the source paths from which the build outputs `entries` could be compiled."""
        options = self._get_options(join_path(directory, _DEFAULT_SOURCE_PATH))
        configured_paths = [] if options.root_dir is None else [options.root_dir]
        prefix = f"{directory}/" if directory else ""
        for entry in entries:
            stem = _BUILT_SUFFIX.sub("", entry)
            tails = [
                stem[len(output_directory) + 1 :]
                for output_directory in options.output_directories
                if stem.startswith(f"{output_directory}/")
            ]
            relative_stem = stem.removeprefix(prefix)
            tails.append(
                relative_stem[match.end() :]
                if (match := _BUILD_DIRECTORIES.match(relative_stem))
                else relative_stem
            )
            yield from (
                join_path(root, tail)
                for tail in tails
                for root in (*configured_paths, f"{prefix}src")
            )
            yield from (prefix + tail for tail in tails)
        has_exports = self.packages.get_manifest(directory).get("exports") is not None
        if not has_exports and entries[-1:] == [directory]:
            yield f"{prefix}src"

    def _load_first(self, candidates: Iterable[str]) -> str | None:
        return next(filter(None, map(self._load, candidates)), None)

    def _load(self, target: str) -> str | None:
        resolved_path, probed_stems = self._find(target, self._module_suffixes)
        self._probed_stems += probed_stems
        return resolved_path

    def _find_file_or_directory(
        self, target: str, module_suffixes: tuple[str, ...]
    ) -> tuple[str | None, list[str]]:
        """`module_suffixes` repeats the current resolution's, to make it part of the cache key."""
        start = len(self._probed_stems)
        return self._load_file(target) or self._load_directory(target), self._probed_stems[start:]

    def _load_file(self, target: str) -> str | None:
        self._probed_stems.append(_get_stem(target))
        candidates = _iter_file_candidates(target, self._module_suffixes)
        return next(filter(self._files.paths.__contains__, candidates), None)

    def _load_directory(self, directory: str) -> str | None:
        manifest = self.packages.get_manifest(directory)
        configured_paths = [
            text
            for field in ("types", "typings", "main")
            for text in as_string_list(manifest.get(field))
        ]
        names = [*configured_paths, *(f"{name}/index" for name in configured_paths), "index"]
        return next(
            filter(None, (self._load_file(join_path(directory, name)) for name in names)), None
        )


def _make_resolution(resolved_path: str | None, expected_path: str) -> Resolution:
    return Resolution(resolved_path) if resolved_path else Resolution(expected_path, expected_path)


def _iter_file_candidates(target: str, module_suffixes: tuple[str, ...]) -> Iterator[str]:
    stem, dot, suffix = target.rpartition(".")
    for other in _SUFFIX_SUBSTITUTIONS.get(dot + suffix, ()):
        yield from (stem + module_suffix + other for module_suffix in module_suffixes)
    yield target
    for other in _IMPLICIT_SUFFIXES:
        yield from (target + module_suffix + other for module_suffix in module_suffixes)


def _get_stem(path: str) -> str:
    """Return `path` without suffixes, which is common to every file that it can resolve to."""
    dot = path.find(".", path.rfind("/") + 1)
    return path if dot < 0 else path[:dot]


def _expand_root_dirs(target: str, root_dirs: tuple[str, ...]) -> list[str]:
    """Return the equivalent of `target` in each directory that `rootDirs` merges."""
    enclosing_roots = [
        root for root in root_dirs if f"/{target}".startswith(f"/{root}".rstrip("/") + "/")
    ]
    if not enclosing_roots:
        return []
    return [
        join_path(root, target[len(max(enclosing_roots, key=len)) :].lstrip("/"))
        for root in root_dirs
    ]
