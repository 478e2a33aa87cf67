"""Relates the deltas of OpenSpec changes to the main spec of their capability."""

from collections.abc import Iterator, Mapping

from specrail_analyzers.diagnostics import Diagnostic, Location
from specrail_analyzers.formatting import find_closest_match
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.dialects.document import Definition, Document, NamedHeading
from specrail_analyzers.specs.model import Requirement
from specrail_analyzers.specs.tasks.paths import find_change_directory, is_archived

_ARCHIVE_DATE = compile_lazily(r"/changes/archive/(\d{4}-\d\d-\d\d)-")

# By a requirement's current ID: each ID that it had, with the archive date of that rename.
type _PreviousIds = dict[str, dict[str, str]]


class OpenSpecChanges:
    def __init__(self) -> None:
        self._documents_by_scope: dict[str, dict[str, Document]] = {}
        self._scope_by_path: dict[str, str] = {}
        self._renamed_scopes: set[str] = set()

    def update(self, documents: Mapping[str, Document | None]) -> dict[str, Document]:
        """Store the changed `documents`, and return those to index again, with renames applied."""
        scopes = set()
        for path, document in documents.items():
            if scope := self._scope_by_path.pop(path, None):
                del self._documents_by_scope[scope][path]
                scopes.add(scope)
            if document and document.dialect == "openspec" and document.scope:
                self._scope_by_path[path] = document.scope
                self._documents_by_scope.setdefault(document.scope, {})[path] = document
                scopes.add(document.scope)
        return {path: document for scope in scopes for path, document in self._iter_stale(scope)}

    def iter_diagnostics(self, path: str) -> Iterator[Diagnostic]:
        """Report each heading in the active delta at `path` that names no requirement."""
        if path not in self._scope_by_path or not _is_active_delta(path):
            return
        scope = self._scope_by_path[path]
        documents = self._documents_by_scope[scope]
        headings = documents[path].headings
        # A change may build on another one that is not archived yet.
        names = {
            heading.name
            for other_path, document in documents.items()
            if other_path != path and not is_archived(other_path)
            for heading in document.headings
            if heading.operation in ("", "ADDED", "TO")
        }
        new_name_by_old = {old.name: new.name for old, new in _iter_renames(documents[path])}
        renamed_names = (names - new_name_by_old.keys()) | set(new_name_by_old.values())
        archived_names = {
            heading.name
            for other_path, document in documents.items()
            if is_archived(other_path)
            for heading in document.headings
        }
        for heading in headings:
            name, operation = heading.name, heading.operation
            # OpenSpec applies renames first. `openspec sync` may have applied the delta already.
            candidates = names if operation == "FROM" else renamed_names
            is_applied = (operation == "FROM" and new_name_by_old.get(name) in names) or (
                operation == "REMOVED" and name in archived_names and name not in new_name_by_old
            )
            if operation in ("", "ADDED", "TO") or name in candidates or is_applied:
                continue
            label = "RENAMED" if operation == "FROM" else operation
            message = f'{label} "{name}" names no requirement of {scope}.'
            if operation != "FROM" and name in new_name_by_old:
                message += f' This change renames it to "{new_name_by_old[name]}".'
            elif similar := _find_similar_name(name, candidates):
                message += f' Did you mean "{similar}"?'
            elif operation == "MODIFIED":
                message += " If it is new, move it to ADDED Requirements."
            yield Diagnostic(path, heading.span, "unknown-requirement", message, heading.id)

    def iter_delta_locations(self, requirement: Requirement) -> Iterator[Location]:
        """Yield the name of `requirement` in each active delta that does not define it."""
        for path, document in self._documents_by_scope.get(
            requirement.spec.scope or "", {}
        ).items():
            if _is_active_delta(path) and path != requirement.spec.path:
                yield from (
                    Location(path, heading.span)
                    for heading in document.headings
                    if heading.id == requirement.id
                )

    def _iter_stale(self, scope: str) -> Iterator[tuple[str, Document]]:
        """Yield the documents of `scope` that depend on its other documents."""
        documents = self._documents_by_scope[scope]
        main_ids = {
            definition.id
            for path, document in documents.items()
            if not find_change_directory(path)
            for definition in document.definitions
        }
        previous_ids = _find_previous_ids(documents, main_ids)
        is_all_stale = bool(previous_ids) or scope in self._renamed_scopes
        if previous_ids:
            self._renamed_scopes.add(scope)
        else:
            self._renamed_scopes.discard(scope)
        current_ids = {
            old_id: current_id
            for current_id, old_ids in previous_ids.items()
            for old_id in old_ids.keys() - main_ids
        }
        for path, document in documents.items():
            if _is_active_delta(path):
                yield path, document
            elif is_all_stale:
                definitions = (
                    _replace_id(d, current_ids.get(d.id, d.id))
                    if is_archived(path)
                    else _add_previous_ids(d, previous_ids.get(d.id, {}))
                    for d in document.definitions
                )
                yield path, document._replace(definitions=tuple(definitions))


def _is_active_delta(path: str) -> bool:
    return bool(find_change_directory(path)) and not is_archived(path)


def _iter_renames(document: Document) -> Iterator[tuple[NamedHeading, NamedHeading]]:
    for old, new in zip(document.headings, document.headings[1:], strict=False):
        if (old.operation, new.operation) == ("FROM", "TO"):
            yield old, new


def _find_previous_ids(documents: Mapping[str, Document], main_ids: set[str]) -> _PreviousIds:
    """Follow each rename that the main spec reflects to the ID that it has there."""
    renames = {}
    for path in sorted(documents, key=lambda path: (not is_archived(path), path)):
        date = _ARCHIVE_DATE.search(path)
        for old, new in _iter_renames(documents[path]):
            # If the main spec has the old ID, the rename is pending or the ID was used again.
            if old.id != new.id and (date or old.id not in main_ids):
                renames[old.id] = (new.id, date[1] if date else "")
    previous_ids: _PreviousIds = {}
    for old_id, (new_id, until) in renames.items():
        visited_ids = {old_id}
        while new_id not in main_ids and new_id not in visited_ids and new_id in renames:
            visited_ids.add(new_id)
            new_id = renames[new_id][0]
        if new_id in main_ids and new_id != old_id:
            previous_ids.setdefault(new_id, {})[old_id] = until
    return previous_ids


def _add_previous_ids(definition: Definition, old_ids: Mapping[str, str]) -> Definition:
    notes = (
        ("was", f"{old_id} until {date}T00:00:00Z" if date else old_id)
        for old_id, date in old_ids.items()
        if old_id not in definition.get_ids()
    )
    return definition._replace(notes=(*definition.notes, *notes))


def _replace_id(definition: Definition, new_id: str) -> Definition:
    anchor = new_id if definition.anchor == definition.id else definition.anchor
    return definition._replace(id=new_id, anchor=anchor)


def _find_similar_name(name: str, candidates: set[str]) -> str | None:
    name_by_lowercase = {candidate.lower(): candidate for candidate in sorted(candidates)}
    return name_by_lowercase.get(find_closest_match(name.lower(), name_by_lowercase) or "")
