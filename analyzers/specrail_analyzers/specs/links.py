"""Resolves a link to its file, heading, line or test."""

import posixpath
import re
from collections.abc import Hashable, Iterable, Set
from typing import NamedTuple
from urllib.parse import unquote

from specrail_analyzers.formatting import find_closest_match, format_suggestion, pluralize
from specrail_analyzers.languages.file_types import is_markdown
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.serialization import LazyDict
from specrail_analyzers.specs.anchors import (
    ANCHOR_SCANNER,
    LINE_COUNT_SCANNER,
    AnchorIndex,
    Anchors,
    normalize_anchor,
)
from specrail_analyzers.specs.bmad_paths import get_artifact_kind
from specrail_analyzers.specs.catalog import Catalog
from specrail_analyzers.specs.path_classifier import PathClassifier
from specrail_analyzers.specs.references import Link
from specrail_analyzers.workspace.discovery import (
    get_file_name,
    get_parent_path,
    iter_ancestor_paths,
)
from specrail_analyzers.workspace.file_source import FileSource, Scanner
lazy from specrail_analyzers.specs.backlinks import find_keyword

_PARTS = compile_lazily(r"(.*?)(?:\?[^#]*)?(?:(#|::|:(?=\d+(?:-\d+)?$))(.*))?", re.DOTALL)
_SPECIAL_CHARACTERS = compile_lazily(r"[?#:%]")
_LINES = compile_lazily(r"L(\d{1,9})(?:C\d+)?(?:-L?(\d{1,9})(?:C\d+)?)?")
_SPEC_ROOT = compile_lazily(r"(?:.*?/)?(?:specs?|openspec|requirements)(?=/)", re.IGNORECASE)
_TOOL_ROOT = compile_lazily(
    r"(?:^|/)(?:\.kiro|\.specify|openspec(?:/changes(?:/archive)?/[^/]+)?)/\Z"
)
_PLACEHOLDER = compile_lazily(r"…|NNN|XXX|\.\.\.|###", re.IGNORECASE)
# Every feature has files with these names, so another feature's file is not a moved copy.
GENERIC_NAMES = frozenset(
    """
    spec requirements plan design proposal tasks research quickstart data-model readme index
    """.split()
)
_SOURCE_SCANNER = Scanner[bytes]("referenced-sources", lambda _, source: source)


class LinkTarget(NamedTuple):
    path: str
    line: int = 1
    # The key of the requirement that contains the anchor.
    requirement_key: str | None = None
    # Set if the link is broken.
    error_message: str | None = None
    # The path that a missing file seems to have moved to.
    moved_to: str | None = None
    # The existing anchor that is most similar to a missing one.
    nearest_anchor: str | None = None
    # True if nothing exists at `path`.
    is_missing: bool = False
    # True if the link is broken only because it is written relative to the project root.
    is_root_relative: bool = False


class LinkResolver:
    def __init__(
        self, file_source: FileSource, catalog: Catalog, path_classifier: PathClassifier
    ) -> None:
        self._file_source = file_source
        self._catalog = catalog
        self._path_classifier = path_classifier
        # These caches are built on first use.
        self._paths_by_name: dict[str, list[str]] | None = None
        # By file name, and then by the key of each directory name in the path.
        self._paths_by_directory: dict[str, dict[str, list[str]]] = {}
        # None for a file that could not be read.
        self._anchor_indexes = LazyDict[str, AnchorIndex | None]()
        self._line_counts: dict[str, int | None] = {}

    def invalidate_listing(self) -> None:
        self._paths_by_name = None
        self._paths_by_directory.clear()

    def find_changed_anchors(self, paths: Set[str]) -> set[Hashable]:
        """Return the dependency keys of the `paths` in which a fragment may resolve differently."""
        dependency_keys: set[Hashable] = set()
        for path in paths & self._anchor_indexes.keys():
            previous = self._anchor_indexes.pop(path)
            # Most edits keep a document's anchors. Those of code cost more to find than to resolve.
            is_document = is_markdown(path) and path in self._file_source.paths
            current = self._get_anchor_index(path) if is_document else None
            if previous and current and previous.has_same_targets(current):
                # Keep the lookups that it has built.
                self._anchor_indexes[path] = previous
            else:
                dependency_keys.add(("anchors", path))
        for path in paths & self._line_counts.keys():
            previous_count = self._line_counts.pop(path)
            if path not in self._file_source.paths or previous_count != self._get_line_count(path):
                dependency_keys.add(("anchors", path))
        return dependency_keys

    def resolve(
        self, source_path: str, link: Link, dependency_keys: set[Hashable]
    ) -> LinkTarget | None:
        """Return the target of `link`, or None if it is unrelated to specs.

        Adds the keys on which the result depends to `dependency_keys`.
        """
        link_path, separator, fragment = split_target(link.target)
        candidates = list(self._get_candidate_paths(source_path, link_path, link.style == "link"))
        # A story quotes the text that it will write elsewhere, including that text's links.
        is_story = get_artifact_kind(source_path) == "story"
        is_reference = link.style == "reference"
        is_in_spec = is_reference or (self._path_classifier.is_spec(source_path) and not is_story)
        involves_spec = is_in_spec or any(map(self._path_classifier.is_spec_area, candidates))
        if not candidates or not involves_spec:
            return None
        dependency_keys.update(("path", path) for path in candidates)
        path = next((path for path in candidates if path in self._file_source.paths), None)
        if path is not None:
            if is_reference:
                destination = self._resolve_keyword(path, fragment)
            else:
                destination = self._resolve_fragment(path, separator, fragment)
            is_approximate = link.style == "source" or (link.style == "quoted" and " " in fragment)
            if is_approximate and destination.error_message and not destination.requirement_key:
                line = self._find_similar_heading(path, fragment)
                destination = LinkTarget(path, line) if line else destination
            if fragment:
                dependency_keys.add(("text" if is_reference else "anchors", path))
        elif (path := next(filter(self._file_source.exists, candidates[:2]), None)) is not None:
            destination = LinkTarget(path)
        elif link.style == "quoted" or not self._is_internal_path(link, link_path, dependency_keys):
            return None
        else:
            path = candidates[0]
            dependency_keys.add(("name", get_file_name(path)))
            if link.style != "link" and self._is_abbreviation(link_path):
                return None
            root_path = link_path.removeprefix("./")
            is_root_relative = "/" in root_path and root_path in self._file_source.paths
            moved_to = root_path if is_root_relative else self._find_moved(path)
            error_message = f"{path} does not exist."
            if is_root_relative:
                error_message += f" The link reaches {root_path} only from the project root."
            elif moved_to:
                error_message += f" Did it move to {moved_to}?"
            destination = LinkTarget(
                path,
                error_message=error_message,
                moved_to=moved_to,
                is_missing=True,
                is_root_relative=is_root_relative,
            )
        if destination.error_message and link.style == "quoted":
            return None
        return destination if is_in_spec or self._path_classifier.is_spec_area(path) else None

    def _get_candidate_paths(
        self, source_path: str, link_path: str, is_link: bool
    ) -> Iterable[str]:
        if not link_path:
            return [source_path]
        if link_path.startswith("/"):
            bases = [""]
        elif is_link or link_path.startswith("."):
            bases = [get_parent_path(source_path)]
            if not is_link and not link_path.startswith(".."):
                bases.insert(0, "")
        else:
            bases = ["", *iter_ancestor_paths(source_path)]
        paths = [posixpath.normpath(f"./{base}/{link_path}") for base in dict.fromkeys(bases)]
        if any(path == ".." or path.startswith("../") for path in paths):
            return []
        if is_link and not posixpath.splitext(paths[0])[1]:
            # Site generators allow links without the suffix.
            paths.append(f"{paths[0]}.md")
        return dict.fromkeys(paths)

    def _is_internal_path(self, link: Link, link_path: str, dependency_keys: set[Hashable]) -> bool:
        """Return whether a missing path is meant to be in this project.

        It could instead be a site route, a placeholder or a path in another repository.
        """
        if _PLACEHOLDER.search(link_path):
            return False
        if link.style == "link" and not link_path.startswith("/"):
            return True
        path = posixpath.normpath(link_path).lstrip("/")
        if link.style == "reference" and "/" not in path:
            return True
        spec_root = _SPEC_ROOT.match(path)
        directory = spec_root[0] if spec_root else path.partition("/")[0]
        dependency_keys.add(("path", directory))
        return "/" in path and "." in get_file_name(path) and self._file_source.exists(directory)

    def _resolve_keyword(self, path: str, keyword: str) -> LinkTarget:
        source = self._file_source.scan(_SOURCE_SCANNER, [path]).get(path) if keyword else None
        if not isinstance(source, bytes):
            return LinkTarget(path)
        if byte_range := find_keyword(source, keyword):
            return LinkTarget(path, source.count(b"\n", 0, byte_range[0]) + 1)
        return LinkTarget(path, error_message=f"{path} does not contain {keyword!r}.")

    def _get_anchor_index(self, path: str) -> AnchorIndex | None:
        if path not in self._anchor_indexes:
            anchors = self._file_source.scan(ANCHOR_SCANNER, [path]).get(path)
            self._anchor_indexes[path] = (
                AnchorIndex(anchors, self._catalog.get_definitions(path))
                if isinstance(anchors, Anchors)
                else None
            )
        return self._anchor_indexes[path]

    def _get_line_count(self, path: str) -> int | None:
        if path not in self._line_counts:
            line_count = self._file_source.scan(LINE_COUNT_SCANNER, [path]).get(path)
            self._line_counts[path] = line_count if isinstance(line_count, int) else None
        return self._line_counts[path]

    def _resolve_fragment(self, path: str, separator: str, fragment: str) -> LinkTarget:
        if separator != "::" and (
            lines := _LINES.fullmatch(f"L{fragment}" if separator == ":" else fragment)
        ):
            return self._resolve_lines(path, int(lines[1]), int(lines[2] or lines[1]))
        has_anchor = fragment and (separator == "::" or is_markdown(path))
        if not (index := has_anchor and self._get_anchor_index(path)):
            return LinkTarget(path)
        anchors = index.anchors
        if separator == "::":
            names = fragment.partition("[")[0].split("::")
            if missing := [name for name in names if name not in anchors.lines]:
                hint = format_suggestion(
                    missing[0], index.name_spellings.find_neighbors(missing[0])
                )
                return LinkTarget(path, error_message=f"{path} has no {missing[0]}.{hint}")
            return LinkTarget(path, anchors.lines[names[-1]])
        return self._resolve_heading(path, fragment, index)

    def _resolve_lines(self, path: str, first_line: int, last_line: int) -> LinkTarget:
        if (line_count := self._get_line_count(path)) is None:
            return LinkTarget(path)
        if not 0 < first_line <= last_line <= line_count:
            return LinkTarget(path, error_message=f"{path} has {pluralize(line_count, 'line')}.")
        return LinkTarget(path, first_line)

    def _resolve_heading(self, path: str, fragment: str, index: AnchorIndex) -> LinkTarget:
        anchor = normalize_anchor(fragment)
        if line := index.anchors.lines.get(anchor):
            requirement = index.requirement_by_line.get(line)
            return LinkTarget(path, line, requirement.key if requirement else None)
        if requirement := index.requirement_by_id.get(anchor):
            return LinkTarget(path, requirement.definition.first_line, requirement.key)
        if anchor == "top":
            return LinkTarget(path)
        if requirement := index.requirement_by_previous_heading.get(anchor):
            # The link is broken, but remains evidence for the renamed requirement.
            message = f"{path} has no heading #{fragment}. It was renamed to #{requirement.id}."
            line = requirement.definition.span.line
            return LinkTarget(path, line, requirement.key, message, nearest_anchor=requirement.id)
        word = fragment.lower()
        nearest = find_closest_match(word, index.heading_spellings.find_neighbors(word))
        error_message = f"{path} has no heading #{fragment}."
        error_message += f" Did you mean #{nearest}?" if nearest else ""
        return LinkTarget(path, error_message=error_message, nearest_anchor=nearest)

    def _find_similar_heading(self, path: str, fragment: str) -> int | None:
        """Return the line of the heading that has the most leading words of `fragment`.

        Return 1 if headings only share a word with it, if it is an ID, or if `path` is a BMAD
        epics file, which each planning round overwrites. Otherwise return None.
        """
        if not (index := self._get_anchor_index(path)):
            return None
        words = re.findall(r"[^\W_]+", re.sub(r"(?<=\d)\.(?=\d)", "", fragment.lower()))
        # One word of several, such as "Story" in "Story 4.3", does not identify a heading.
        for word_count in range(len(words), min(len(words), 2) - 1, -1):
            if line := index.find_heading_line(words[:word_count]):
                return line
        is_exempt = re.match(r"[A-Z][A-Z-]*+\d", fragment) or get_artifact_kind(path) == "epics"
        return 1 if is_exempt or not index.heading_words.isdisjoint(words) else None

    def _find_by_name(self, name: str) -> list[str]:
        if self._paths_by_name is None:
            self._paths_by_name = {}
            for path in self._file_source.paths:
                self._paths_by_name.setdefault(get_file_name(path), []).append(path)
        return self._paths_by_name.get(name, [])

    def _find_by_directories(self, query_path: str) -> list[str]:
        """Return a small superset of the files that have the name and every directory name of
        `query_path`. Every feature has a `spec.md`, so a search by name alone would be linear.
        """
        *directories, name = query_path.split("/")
        if name not in self._paths_by_directory:
            groups = self._paths_by_directory[name] = {}
            for path in self._find_by_name(name):
                for key in set(map(_get_directory_key, path.split("/")[:-1])):
                    groups.setdefault(key, []).append(path)
        groups = self._paths_by_directory[name]
        matches = (groups.get(_get_directory_key(directory), []) for directory in directories)
        return min(matches, key=len, default=self._find_by_name(name))

    def _is_abbreviation(self, link_path: str) -> bool:
        """Return whether `link_path` exists in a spec tool's directory or an OpenSpec change."""
        return any(
            path.endswith(f"/{link_path}") and _TOOL_ROOT.search(path.removesuffix(link_path))
            for path in self._find_by_directories(link_path)
        )

    def _find_moved(self, missing_path: str) -> str | None:
        """Return the only file with the same name and similar directories, or else the same
        name.
        """
        same_name_paths = self._find_by_name(get_file_name(missing_path))
        # An archived change gains a parent directory, and a date before its name.
        directory_pattern = "".join(
            rf"(?:[^/]+/)*?(?:[\d-]+-)?{re.escape(f)}/" for f in missing_path.split("/")[:-1]
        )
        similar = [
            path
            for path in self._find_by_directories(missing_path)
            if re.match(directory_pattern, path)
        ]
        if len(similar) > 1 and all("/archive/" in path for path in similar):
            return max(similar)
        is_generic = get_file_name(missing_path).lower().removesuffix(".md") in GENERIC_NAMES
        candidates = similar or ([] if is_generic else same_name_paths)
        return candidates[0] if len(candidates) == 1 else None


def is_checked_link(link: Link) -> bool:
    """Return False for a quoted path that names no heading, which is never broken or evidence."""
    return link.style != "quoted" or "#" in link.target


def _get_directory_key(name: str) -> str:
    """Return a directory's `name` without any leading date or number."""
    return name.lstrip("0123456789-")


def split_target(target: str) -> tuple[str, str, str]:
    """Split `target` into (path, separator, fragment): ("a b.md", "#", "c") for `a%20b.md#c`."""
    if not _SPECIAL_CHARACTERS.search(target):
        return target, "", ""
    parts = _PARTS.fullmatch(target)
    assert parts, "the pattern matches any text"
    return unquote(parts[1]), parts[2] or "", unquote(parts[3] or "")
