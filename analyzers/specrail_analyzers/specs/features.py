"""Indexes the project's ID prefixes, and its features: the specs that have their own ID scope.

An application is a directory with specs of its own. The project root is the application "".
"""

import re
from collections.abc import Container, Iterable, Set
from functools import lru_cache

from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.feature_names import get_feature_aliases
from specrail_analyzers.specs.ids import NUMBERED, get_prefix_stem
from specrail_analyzers.specs.model import Spec
from specrail_analyzers.workspace.discovery import get_file_name, iter_ancestor_paths

# The scope of a feature that is cited by number but does not exist in the project.
MISSING_FEATURE = "?"

_SPEC_DIRECTORY = compile_lazily(
    r"(?:^|/)(?:(?:docs?|documentation|\.\w+)/(?:[^/]+/)*?)?"
    r"(?:specs?|specifications?|requirements|reqs|openspec|\.planning|[_.]?bmad-output)/",
    re.IGNORECASE,
)


@lru_cache(maxsize=10_000)
def get_application(spec_path: str) -> str:
    """Return the directory that owns the spec: `apps/web` for `apps/web/docs/specs/a.md`."""
    match = _SPEC_DIRECTORY.search(spec_path)
    return spec_path[: match.start()] if match else ""


def find_nearest_directory(path: str, directories: Container[str]) -> str | None:
    """Return the nearest ancestor of `path` that is one of `directories`."""
    return next((d for d in iter_ancestor_paths(path) if d in directories), None)


class FeatureIndex:
    def __init__(self, specs: Iterable[Spec]) -> None:
        self.prefixes: set[str] = set()
        self.spec_ids: set[str] = set()
        self._by_name: dict[str, set[str]] = {}
        self._scope_by_path: dict[str, str] = {}
        self._prefixes_by_scope: dict[str, set[str]] = {}
        self._application_by_scope: dict[str, str] = {}
        self._applications_by_prefix: dict[str, set[str]] = {}
        self._numbered_applications: set[str] = set()
        # By (application, prefix).
        self._numbering_scopes: dict[tuple[str, str], set[str]] = {}
        citable_prefixes: set[str] = set()
        for spec in specs:
            self.prefixes |= spec.prefixes
            citable_prefixes |= spec.citable_prefixes
            self.spec_ids.add(spec.id)
            application = get_application(spec.path)
            for prefix in spec.prefixes:
                self._applications_by_prefix.setdefault(prefix, set()).add(application)
            if spec.scope and (spec.directory or spec.dialect in ("bmad", "gsd", "plain")):
                self._add_feature(spec, spec.scope, application)
        for scope, prefixes in self._prefixes_by_scope.items():
            for prefix in prefixes:
                key = (self._application_by_scope[scope], prefix)
                self._numbering_scopes.setdefault(key, set()).add(scope)
        self.stems = {get_prefix_stem(prefix) for prefix in self.prefixes | citable_prefixes}
        if NUMBERED in self.stems:
            self.stems |= {"REQ", "REQUIREMENT"}

    @property
    def scopes(self) -> list[str]:
        return sorted(self._application_by_scope)

    def resolve_names(self, names: Iterable[str], path: str = "") -> set[str]:
        """Return the scopes that `names` refer to in the file at `path`.

        A name with a directory, such as `apps/web/001-cart`, overrides the others.
        """
        scopes = set()
        for name in names:
            if name in self._by_name:
                if "/" in name:
                    return set(self._by_name[name])
                scopes |= self._resolve_name(name, path)
            elif name.startswith("#") and self._numbered_applications:
                scopes.add(MISSING_FEATURE)
        return scopes

    def get_qualifier(self, scope: str, path: str) -> str:
        """Return the shortest name that selects only `scope` in the file at `path`."""
        name = get_file_name(scope)
        return name if self.resolve_names([name.lower()], path) == {scope} else scope

    def find_enclosing_scope(self, path: str) -> str | None:
        """Return the scope of the feature whose directory contains `path`, or whose file it is."""
        key = path if path in self._scope_by_path else None
        return self._scope_by_path.get(
            key or find_nearest_directory(path, self._scope_by_path) or ""
        )

    def find_application(self, path: str, prefix: str) -> str | None:
        """Return the nearest application around `path` among several that define `prefix`."""
        applications = self._applications_by_prefix.get(prefix, ())
        return find_nearest_directory(path, applications) if len(applications) > 1 else None

    def has_local_prefix(self, scope: str, prefix: str) -> bool:
        """Return whether the feature `scope` defines its own IDs with `prefix`."""
        return prefix in self._prefixes_by_scope.get(scope, ())

    def get_numbering_scopes(self, application: str, prefix: str) -> Set[str]:
        """Return the features of `application` that define their own IDs with `prefix`."""
        return self._numbering_scopes.get((application, prefix), frozenset())

    def _add_feature(self, spec: Spec, scope: str, application: str) -> None:
        self._scope_by_path[spec.directory or spec.path] = scope
        self._application_by_scope[scope] = application
        aliases = get_feature_aliases(get_file_name(scope))
        if any(alias.startswith("#") for alias in aliases):
            self._numbered_applications.add(application)
        for name in (*aliases, scope.lower(), (spec.directory or scope).lower()):
            self._by_name.setdefault(name, set()).add(scope)
        # OpenSpec capabilities cite each other's IDs without qualifying them.
        if spec.dialect != "openspec":
            self._prefixes_by_scope.setdefault(scope, set()).update(spec.prefixes)

    def _resolve_name(self, name: str, path: str) -> set[str]:
        """Return the scopes of the known `name`, preferring the nearest application of `path`."""
        scopes = self._by_name[name]
        # Each application numbers its features from 1, so a number never means another's feature.
        applications = (
            self._numbered_applications
            if name.startswith("#")
            else {self._application_by_scope[scope] for scope in scopes}
        )
        if len(applications) > 1:
            nearest = find_nearest_directory(path, applications)
            if nearest is not None:
                local_scopes = {s for s in scopes if self._application_by_scope[s] == nearest}
                return local_scopes or {MISSING_FEATURE}
        # The key `001-cart/FR-001` names the root's feature, and not an application's namesake.
        return {name} if name in scopes else scopes
