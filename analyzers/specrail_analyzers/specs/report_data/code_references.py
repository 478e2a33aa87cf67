"""Finds the product files and directories that a spec names, and whether they exist."""

import posixpath
from collections.abc import Iterable
from typing import NamedTuple

from specrail_analyzers.diagnostics import Location
from specrail_analyzers.languages.file_types import is_code
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.links import LinkTarget, split_target
from specrail_analyzers.specs.model import Spec
from specrail_analyzers.specs.path_classifier import PathClassifier
from specrail_analyzers.specs.report_data.documents import SpecDocument
from specrail_analyzers.workspace.discovery import get_file_name, iter_ancestor_paths
from specrail_analyzers.workspace.vfs import VirtualFileSystem

# A route, a path outside the project, a package, a host name or a placeholder.
_NON_PROJECT_PATH = compile_lazily(r"^(?:[/@]|\.\./|[\w-]+\.[a-z]+/)|\.\.\.|path/to/")


class CodeReference(NamedTuple):
    path: str
    exists: bool
    # The first location at which the spec names it.
    source: Location


def find_code_references(
    documents: Iterable[SpecDocument], files: VirtualFileSystem, path_classifier: PathClassifier
) -> dict[Spec, list[CodeReference]]:
    path_resolver = _PathResolver(files)
    references_by_spec: dict[Spec, dict[str, CodeReference]] = {}
    for document, spec, _, resolved_references, links in documents:
        if spec is None:
            continue
        link_targets = dict(links)
        for link in resolved_references.scanned.links:
            path, exists = path_resolver.locate(
                split_target(link.target)[0], link_targets.get(link)
            )
            if path and path_classifier.is_product(
                path if is_code(path) or "." in path else f"{path}/"
            ):
                reference = CodeReference(path, exists, Location(document, link.span))
                references_by_spec.setdefault(spec, {}).setdefault(path, reference)
    missing = {
        r.path
        for references in references_by_spec.values()
        for r in references.values()
        if not r.exists
    }
    # A missing path that git ignores, such as build output, is not reported.
    expected = set(files.discovery.filter_included(missing))
    return {
        spec: sorted(r for r in references.values() if r.exists or r.path in expected)
        for spec, references in references_by_spec.items()
    }


class _PathResolver:
    def __init__(self, files: VirtualFileSystem) -> None:
        self._files = files
        self._directories = {
            directory for path in files.paths for directory in iter_ancestor_paths(path)
        }
        self._paths_by_name: dict[str, list[str]] = {}
        for path in (*files.paths, *self._directories):
            self._paths_by_name.setdefault(get_file_name(path), []).append(path)

    def locate(self, link_path: str, destination: LinkTarget | None) -> tuple[str | None, bool]:
        """Return the path that `link_path` unambiguously means, or None, and whether it exists."""
        if destination:
            path = destination.path
            return None if path == "." else path, self._files.exists(path)
        if _NON_PROJECT_PATH.search(link_path):
            return None, False
        path = posixpath.normpath(link_path)
        # Authors often omit the leading directories.
        matches = [
            p for p in self._paths_by_name.get(get_file_name(path), ()) if p.endswith(f"/{path}")
        ]
        if matches:
            return None if matches[1:] else matches[0], True
        # `Node.js` and `text/plain` only look like paths.
        is_explicit_path = link_path.endswith("/") or "." in get_file_name(path)
        is_project_path = is_code(path) or (
            is_explicit_path and path.partition("/")[0] in self._directories
        )
        return path if "/" in path and is_project_path else None, self._files.exists(path)
