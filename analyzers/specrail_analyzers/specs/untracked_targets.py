"""Finds the missing link targets that git ignores or that are in a submodule.

Whether such a path exists depends on the checkout, so a link to it is never broken.
"""

import posixpath
from collections.abc import Mapping, Set

from specrail_analyzers.workspace.vfs import VirtualFileSystem


class UntrackedTargets:
    def __init__(self, files: VirtualFileSystem) -> None:
        self._files = files
        self._discovery = files.discovery
        # Cached, because each query starts a git process.
        self._is_untracked: dict[str, bool] = {}
        self._linking_paths: set[str] = set()

    def refresh(self) -> set[str]:
        """Return the paths to check again because the ignore rules have changed."""
        if self._discovery is self._files.discovery:
            return set()
        self._discovery = self._files.discovery
        if self._query_targets(self._is_untracked.keys()) == self._is_untracked:
            return set()
        self._is_untracked = {}
        stale_paths, self._linking_paths = self._linking_paths, set()
        return stale_paths

    def find(self, targets_by_path: Mapping[str, Set[str]]) -> set[str]:
        """Return the untracked ones among the missing link targets of each path."""
        self._linking_paths.update(path for path, targets in targets_by_path.items() if targets)
        targets = set[str]().union(*targets_by_path.values())
        self._is_untracked |= self._query_targets(targets - self._is_untracked.keys())
        return {target for target in targets if self._is_untracked[target]}

    def _query_targets(self, targets: Set[str]) -> dict[str, bool]:
        """Return whether each of `targets` is untracked."""
        if not (queries := {target: _get_queries(target) for target in targets}):
            return {}
        included = set(self._discovery.filter_included(set[str]().union(*queries.values())))
        is_in_project = self._discovery.is_in_project
        return {t: is_in_project(t) and not queries[t] <= included for t in targets}


def _get_queries(target: str) -> set[str]:
    """Return the paths to test. A pattern such as `build/` matches only a directory's contents."""
    return {target} if posixpath.splitext(target)[1] else {target, f"{target}/index.md"}
