"""Collects what the project says about a requirement: its text, its tasks and its citations."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from specrail_analyzers.ide.suggestions.corpus import IndexedFile
from specrail_analyzers.languages.file_types import is_code, is_markdown, is_test_file
from specrail_analyzers.specs.index import SpecIndex
from specrail_analyzers.specs.model import Requirement, Spec
from specrail_analyzers.specs.tasks.index import TaskIndex
from specrail_analyzers.workspace.vfs import VirtualFileSystem

# The lines around a citation in code that describe what it implements.
_PRECEDING_LINE_COUNT = 2
_FOLLOWING_LINE_COUNT = 5


class SourceLine(NamedTuple):
    path: str
    # The line without its indentation.
    text: str


class SpecProfile(NamedTuple):
    spec: Spec
    # The spec's file, and the other Markdown files of its directory.
    document_paths: tuple[str, ...]
    # The text of the spec's file, and of all `document_paths`.
    text: str
    document_text: str
    # The files with tests that name its feature.
    mentioning_paths: frozenset[str]


class RequirementProfile(NamedTuple):
    requirement: Requirement
    spec: SpecProfile
    definition_lines: tuple[SourceLine, ...]
    # The nearest heading above its definition.
    heading: str
    # Its tasks, and the other lines of documents that cite it.
    task_lines: tuple[SourceLine, ...]
    # The lines of product code that cite it, and the text around them.
    citation_lines: tuple[SourceLine, ...]
    citation_text: str
    # The path and line of each citation in a file with tests. None of them binds a test.
    mentions: tuple[tuple[str, int], ...]


def build_profiles(
    index: SpecIndex,
    files: VirtualFileSystem,
    test_files: Mapping[str, IndexedFile],
    requirements: Iterable[Requirement],
) -> list[RequirementProfile]:
    tasks = TaskIndex(files, index, is_committed=False)
    read_lines = cache(files.read_lines)
    markdown_paths = sorted(filter(is_markdown, files.paths))
    paths_by_scope = defaultdict[str | None, list[str]](list)
    for path, file in test_files.items():
        for scope in index.catalog.features.resolve_names(file.feature_names, path):
            paths_by_scope[scope].append(path)

    def read_line(path: str, line: int) -> SourceLine:
        return SourceLine(path, "".join(read_lines(path)[line - 1 : line]).strip())

    @cache
    def build_spec_profile(spec: Spec) -> SpecProfile:
        siblings = (
            p for p in markdown_paths if spec.directory and p.startswith(f"{spec.directory}/")
        )
        paths = tuple(dict.fromkeys([spec.path, *siblings]))
        texts = ["\n".join(read_lines(path)) for path in paths]
        return SpecProfile(
            spec, paths, texts[0], "\n".join(texts), frozenset(paths_by_scope[spec.scope])
        )

    def build_profile(requirement: Requirement) -> RequirementProfile:
        spec, definition = requirement.spec, requirement.definition
        references = [(p, r.span.line) for p, r in index.iter_references(requirement.key)]
        document_positions = [
            (r.path, tasks.get_task(r).line) for r in tasks.find_tasks(requirement)
        ]
        document_positions += [(path, line) for path, line in references if is_markdown(path)]
        code_positions = [(p, line) for p, line in references if is_code(p) and not is_test_file(p)]
        preceding_lines = reversed(read_lines(spec.path)[: definition.first_line - 1])
        definition_range = range(definition.first_line, definition.last_line + 1)
        return RequirementProfile(
            requirement,
            build_spec_profile(spec),
            tuple(read_line(spec.path, line) for line in definition_range),
            next((line for line in preceding_lines if line.startswith("#")), ""),
            tuple(read_line(*position) for position in dict.fromkeys(document_positions)),
            tuple(read_line(*position) for position in code_positions),
            "\n".join(
                text
                for path, line in code_positions
                for text in read_lines(path)[
                    max(0, line - 1 - _PRECEDING_LINE_COUNT) : line + _FOLLOWING_LINE_COUNT
                ]
            ),
            tuple((path, line) for path, line in references if path in test_files),
        )

    return list(map(build_profile, requirements))
