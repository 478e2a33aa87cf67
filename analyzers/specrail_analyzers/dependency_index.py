"""A two-way index of dependencies, so that a change recomputes only its dependents."""

from collections.abc import Hashable, Iterable, Sequence, Set
from typing import Any


class DependencyIndex[Dependent: Hashable]:
    def __init__(self) -> None:
        # Tuples and dicts use much less memory than small sets.
        self._dependencies: dict[Dependent, tuple[Hashable, ...]] = {}
        self._dependents: dict[Hashable, dict[Dependent, None]] = {}

    def set_dependencies(
        self, dependent: Dependent, dependency_keys: Iterable[Hashable]
    ) -> set[Any]:
        """Replace the dependencies of `dependent`, and return the added and removed keys."""
        current_keys = set(dependency_keys)
        changed_keys = current_keys.symmetric_difference(self._dependencies.pop(dependent, ()))
        if current_keys:
            self._dependencies[dependent] = tuple(current_keys)
        for dependency_key in changed_keys:
            if dependency_key in current_keys:
                self._dependents.setdefault(dependency_key, {})[dependent] = None
            else:
                del self._dependents[dependency_key][dependent]
                if not self._dependents[dependency_key]:
                    del self._dependents[dependency_key]
        return changed_keys

    def get_dependencies(self, dependent: Dependent) -> Sequence[Any]:
        return self._dependencies.get(dependent, ())

    def get_dependency_keys(self) -> Set[Any]:
        return self._dependents.keys()

    def has_dependents(self, dependency_key: Hashable) -> bool:
        return dependency_key in self._dependents

    def get_dependents(self, dependency_keys: Iterable[Hashable]) -> set[Dependent]:
        if not (keys := list(dependency_keys)):
            # A resumed analysis decodes `_dependents` when it is first read.
            return set()
        return set[Dependent]().union(*filter(None, map(self._dependents.get, keys)))
