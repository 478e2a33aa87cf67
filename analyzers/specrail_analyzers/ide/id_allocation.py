"""Finds the next free ID of a series, for a new definition or for a duplicate."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count, takewhile
from typing import NamedTuple

from specrail_analyzers.diagnostics import Diagnostic, Location, QuickFix, Span, TextEdit
from specrail_analyzers.git.line_history import read_past_lines
from specrail_analyzers.git.runner import GitError
from specrail_analyzers.specs.analysis import SpecAnalysis
from specrail_analyzers.specs.duplicate_order import DefinitionAge
from specrail_analyzers.specs.ids import NUMBERED, NUMBERED_WORDS, get_id_prefix
from specrail_analyzers.specs.model import Requirement
from specrail_analyzers.workspace.vfs import VirtualFileSystem

# The letter is that of an inserted requirement, as in FR-007a or Kiro's 3A.
_LAST_NUMBER = re.compile(r"(.*?)(\d{1,9})[A-Za-z]?", re.ASCII)
_MARKUP = r"(?:<[^<>]*>|[*_`~\[【 ])*"
# The text before an ID that is being defined: Markdown's block markers, or a field's name.
_DEFINITION_PREFIX = re.compile(
    rf"[\s>]*(?:#+ (?:[\d.]+ )?(?:(?i:requirement): )?|[-*+] |\d+[.)] |\|)? *(?:\[.\] )?{_MARKUP}"
    r"|#+ .*(?:[(\[]|[-–—:] )[`*]*|\s*(?:[-*] )?[:*]*(?i:u?id)\**: *[`\"']?"
)
_NUMBERED_HEADING_PREFIX = re.compile(rf"#+ \**(?i:{'|'.join(NUMBERED_WORDS.values())}) ?")
_MAX_PREFIX_LENGTH = 200

_read_past_lines = lru_cache(maxsize=16)(read_past_lines)


class _Series(NamedTuple):
    """The IDs that differ only in their last number."""

    # The text before the number: `CART-R` for CART-R001, and `2.` for Kiro's 2.3.
    stem: str
    scope: str | None


class FreeId(NamedTuple):
    id: str
    # The highest ID that its series has used, or "" if the series is new.
    previous_id: str


def complete_free_id(
    specs: SpecAnalysis, files: VirtualFileSystem, location: Location
) -> list[FreeId]:
    """Return the next ID of each series that the partial ID at `location` could define.

    The series of the nearest definition above comes first.
    """
    (path, span), index = location, specs.index
    lines, line = files.read_lines(path), files.read_line(path, span.line)
    line_prefix, partial_id = line[: span.column - 1], line[span.column - 1 : span.end - 1].upper()
    all_definitions = index.catalog.get_definitions(path)
    definitions = [r for r in all_definitions if r.definition.span.line != span.line]
    is_heading = bool(_NUMBERED_HEADING_PREFIX.fullmatch(line_prefix))
    if not (is_heading or _is_definition_prefix(line_prefix, definitions, lines)):
        return []
    scope = next((r.spec.scope for r in all_definitions), None)
    scope = scope or index.catalog.features.find_enclosing_scope(path)
    above = [r for r in definitions if r.definition.span.line < span.line]
    templates = [*reversed(above), *definitions[len(above) :]]
    if not any(r.is_deliverable for r in all_definitions) and _has_other_main_file(specs, path):
        # A plan or a task list cites the IDs of its feature.
        return []
    stems = [*_iter_stems(templates, above[-1:], partial_id)]
    if not stems and (partial_id or not definitions):
        # A new spec or a new series follows the conventions of the other specs.
        templates = [r for r in index.catalog if r.spec.path != path and "." not in r.id]
        templates = [r for r in templates if scope or not r.spec.scope]
        stems = [*_iter_stems(templates, (), partial_id)]
    template_by_stem = dict(reversed(stems))
    free_ids = []
    for stem in dict.fromkeys(stem for stem, _ in stems):
        template = template_by_stem[stem]
        is_criterion = bool(stem) and get_id_prefix(template.id) == NUMBERED
        if is_heading == bool(stem) or (is_criterion and not _is_written(template, lines)):
            continue
        series = _Series(stem, scope if template.spec.scope else None)
        free_id = _find_free_id(specs, series, template, location)
        if free_id.id.upper().startswith(partial_id):
            free_ids.append(free_id)
    return free_ids


def iter_renumbering_fixes(
    diagnostic: Diagnostic, specs: SpecAnalysis, files: VirtualFileSystem
) -> Iterator[QuickFix]:
    """Yield the fixes that give one definition of a duplicated ID the next free ID.

    Citations are not edited, because they mean the definition that keeps the ID.
    """
    catalog = specs.index.catalog
    for duplicate in catalog.get_definitions(diagnostic.path):
        if duplicate.definition.span != diagnostic.span:
            continue
        effective = catalog[duplicate.key]
        if not (parts := _LAST_NUMBER.fullmatch(duplicate.id)) or duplicate.is_heading:
            continue
        new_id = _find_free_id(specs, _Series(parts[1], duplicate.spec.scope), duplicate).id
        if edits := _make_renumbering_edits(specs, files, duplicate, new_id):
            yield QuickFix(f"Renumber as {new_id}", edits)
        # Without a commit, the order of the two definitions is only an inference.
        if _is_uncommitted(specs, effective) and (
            edits := _make_renumbering_edits(specs, files, effective, new_id)
        ):
            path, span = effective.location
            yield QuickFix(f"Renumber the definition at {path}:{span.line} as {new_id}", edits)


def _is_definition_prefix(
    line_prefix: str, definitions: Sequence[Requirement], lines: Sequence[str]
) -> bool:
    """Return whether an ID after `line_prefix` would be a definition rather than a citation."""
    if len(line_prefix) > _MAX_PREFIX_LENGTH:
        return False
    spans = (requirement.definition.span for requirement in definitions)
    prefixes = [lines[span.line - 1][: span.column - 1] for span in spans]
    if definitions and all(requirement.definition.notation for requirement in definitions):
        # These formats also list links, one on each line.
        return line_prefix.strip() in {prefix.strip() for prefix in prefixes}
    if line_prefix.lstrip().startswith("|") and prefixes:
        columns = {prefix.count("|") for prefix in prefixes if "|" in prefix} or {1}
        is_cell_start = re.fullmatch(_MARKUP, line_prefix.rpartition("|")[2])
        return bool(is_cell_start) and line_prefix.count("|") in columns
    return bool(_DEFINITION_PREFIX.fullmatch(line_prefix))


def _has_other_main_file(specs: SpecAnalysis, path: str) -> bool:
    return any(
        spec.directory and path.startswith(f"{spec.directory}/") and spec.path != path
        for spec in specs.index.catalog.get_specs()
    )


def _iter_stems(
    templates: Iterable[Requirement], preceding: Sequence[Requirement], partial_id: str
) -> Iterator[tuple[str, Requirement]]:
    """Yield each stem that fits `partial_id`, with a requirement that shows its format.

    A nested series fits if it is that of the `preceding` definition, or if its parent was typed.
    """
    for requirement in templates:
        if requirement.is_heading or not (parts := _LAST_NUMBER.fullmatch(requirement.id)):
            continue
        stem = parts[1]
        is_typed = partial_id.startswith(stem.upper())
        is_offered = "." not in stem or requirement in preceding
        if is_typed or (is_offered and stem.upper().startswith(partial_id)):
            yield stem, requirement
        if partial_id.startswith(f"{requirement.id.upper()}."):
            yield f"{requirement.id}.", requirement


def _find_free_id(
    specs: SpecAnalysis, series: _Series, template: Requirement, typed_at: Location | None = None
) -> FreeId:
    """Return the ID after the highest of `series`, ignoring the line of `typed_at`."""
    index = specs.index
    pattern = re.compile(rf"{re.escape(series.stem)}(\d{{1,9}})(?![\d])", re.ASCII)

    def is_typed(path: str, span: Span) -> bool:
        return typed_at is not None and (path, span.line) == (typed_at.path, typed_at.span.line)

    matches, paths = [], {typed_at.path if typed_at else template.spec.path}
    for path in index.references_by_path:
        for requirement in index.catalog.get_definitions(path):
            if requirement.spec.scope == series.scope and not is_typed(*requirement.location):
                for match in filter(None, map(pattern.match, requirement.definition.get_ids())):
                    matches.append(match)
                    paths.add(path)
    highest = max(matches, key=lambda match: int(match[1]), default=None)
    # A spec may list an ID as retired, and code may still cite a deleted requirement.
    reserved_ids = {
        citation.id
        for path, references in index.references_by_path.items()
        for citation, resolution in references.unresolved
        if resolution.status == "unknown" and citation.id.startswith(series.stem)
        if not resolution.scopes or series.scope in resolution.scopes
        if not is_typed(path, citation.span)
    }
    reserved_numbers = {int(match[1]) for match in map(pattern.match, reserved_ids) if match}
    reserved_numbers.update(_iter_committed_numbers(specs, series, pattern, paths))
    first_number = int(highest[1]) + 1 if highest else 1
    number = next(n for n in count(first_number) if n not in reserved_numbers)
    samples = [match[1] for match in matches]
    if not samples and (parts := _LAST_NUMBER.fullmatch(template.id)) and parts[1] == series.stem:
        samples = [parts[2]]
    width = len(max((s for s in samples if s.startswith("0")), key=int, default=""))
    return FreeId(f"{series.stem}{number:0{width}}", highest[0] if highest else "")


def _iter_committed_numbers(
    specs: SpecAnalysis, series: _Series, pattern: re.Pattern[str], paths: set[str]
) -> Iterator[int]:
    """Yield the numbers of `series` that `paths` defined in any commit, including deleted ones."""
    if not (head := specs.tracker.ref_state.head):
        return
    prefix_pattern = _DEFINITION_PREFIX if series.stem else _NUMBERED_HEADING_PREFIX
    with suppress(GitError):
        for line in _read_past_lines(specs.repository.root, head, tuple(sorted(paths))):
            match = pattern.search(line, 0, _MAX_PREFIX_LENGTH)
            if match and prefix_pattern.fullmatch(line, 0, match.start()):
                yield int(match[1])


def _is_written(requirement: Requirement, lines: list[str]) -> bool:
    """Return False if the ID is implied, as that of an item in an ordered list is."""
    return requirement.definition.span.get_text(lines).lstrip("0") == requirement.id.lstrip("0")


def _is_uncommitted(specs: SpecAnalysis, requirement: Requirement) -> bool:
    ages = specs.definition_history.compute_ages([requirement])
    return ages.get(requirement.location) != DefinitionAge.COMMITTED


def _make_renumbering_edits(
    specs: SpecAnalysis, files: VirtualFileSystem, requirement: Requirement, new_id: str
) -> tuple[TextEdit, ...]:
    """Return the edits that renumber `requirement` and the children below it."""
    catalog, path = specs.index.catalog, requirement.spec.path
    lines = files.read_lines(path)
    if not _is_written(requirement, lines):
        return ()
    following = (r for r in catalog.get_definitions(path) if r.location > requirement.location)
    children = takewhile(lambda r: r.id.startswith(f"{requirement.id}."), following)
    # A committed child that is in effect belongs to the definition that keeps the ID.
    moved = (r for r in children if catalog[r.key] is not r or _is_uncommitted(specs, r))
    return tuple(
        TextEdit(*member.location, new_id + member.id.removeprefix(requirement.id))
        for member in (requirement, *moved)
        if _is_written(member, lines)
    )
