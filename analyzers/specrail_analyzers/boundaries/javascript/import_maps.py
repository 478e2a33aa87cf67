"""Applies the import maps of Deno configs to specifiers."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

from specrail_analyzers.boundaries.javascript.manifests import (
    JsonObject,
    ManifestCache,
    as_object,
    as_string_list,
    join_path,
)
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.workspace.discovery import get_parent_path, iter_ancestor_paths

_REGISTRY_SPECIFIER = compile_lazily(r"(?:npm|jsr):/?((?:@[^/]+/)?[^/@]+)(?:@[^/]*)?")


class MappedSpecifier(NamedTuple):
    # A path from the project root if `is_path`, and otherwise a package specifier or a URL.
    target: str
    is_path: bool


class _ImportMap(NamedTuple):
    # The directory that relative targets are resolved against.
    directory: str
    content: JsonObject


class ImportMapIndex:
    def __init__(self, manifests: ManifestCache, deno_configs: Mapping[str, JsonObject]) -> None:
        self._deno_configs = deno_configs
        self._maps: dict[str, _ImportMap] = {}
        for directory, config in deno_configs.items():
            self._maps[directory] = _ImportMap(directory, config)
            # Deno ignores `importMap` if the config has a map of its own.
            if config.keys().isdisjoint(("imports", "scopes")):
                for relative_path in as_string_list(config.get("importMap")):
                    path = join_path(directory, relative_path)
                    content = manifests.get(path) or {}
                    self._maps[directory] = _ImportMap(get_parent_path(path), content)
        self._get_tables = cache(lambda directory: list(self._iter_tables(directory)))

    def map_specifier(self, path: str, specifier: str) -> MappedSpecifier | None:
        """Return what the import maps of the file `path` map the bare `specifier` to, if any."""
        for directory, table in self._get_tables(get_parent_path(path)) if self._maps else ():
            if (target := _find_target(table, specifier)) is not None:
                is_path = target.startswith(("./", "../"))
                return MappedSpecifier(join_path(directory, target) if is_path else target, is_path)
        return None

    def get_path_aliases(self) -> set[str]:
        """Return the keys that map to paths, with `*` appended to each prefix key."""
        return {
            f"{key}*" if key.endswith("/") else key
            for import_map in self._maps.values()
            for key, target in as_object(import_map.content.get("imports")).items()
            if isinstance(target, str) and target.startswith(".")
        }

    def _iter_tables(self, importer_directory: str) -> Iterator[_ImportMap]:
        """Yield the tables of the nearest config, and then those of its workspace root."""
        ancestors = list(iter_ancestor_paths(f"{importer_directory}/"))
        owners = [directory for directory in ancestors if directory in self._maps]
        roots = [directory for directory in owners if "workspace" in self._deno_configs[directory]]
        for owner in dict.fromkeys(owners[:1] + roots[:1]):
            directory, content = self._maps[owner]
            scopes = as_object(content.get("scopes"))
            tables = {join_path(directory, scope): table for scope, table in scopes.items()}
            for table in (*map(tables.get, ancestors), content.get("imports")):
                if table:
                    yield _ImportMap(directory, as_object(table))


def strip_registry_prefix(specifier: str) -> str:
    """Return `specifier` without a registry and a version: `npm:a@1/b` becomes `a/b`."""
    match = _REGISTRY_SPECIFIER.match(specifier)
    return match[1] + specifier[match.end() :] if match else specifier


def _find_target(table: JsonObject, specifier: str) -> str | None:
    if isinstance(target := table.get(specifier), str):
        return target
    for prefix in filter(None, iter_ancestor_paths(specifier)):
        remainder = specifier[len(prefix) + 1 :]
        if isinstance(target := table.get(f"{prefix}/"), str):
            return target + remainder
        # The entry of a registry package also maps its subpaths.
        if isinstance(target := table.get(prefix), str) and _REGISTRY_SPECIFIER.match(target):
            return f"{target}/{remainder}"
    return None
