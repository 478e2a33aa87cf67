"""Assigns each spec document to a spec and a scope, which depend on the neighboring documents."""

from collections import Counter
from collections.abc import Iterable
from operator import attrgetter

from specrail_analyzers.serialization import LazyDict
from specrail_analyzers.specs.dialects.document import Definition, DefinitionPriority, Document
from specrail_analyzers.specs.features import get_application
from specrail_analyzers.specs.ids import (
    LOCALLY_NUMBERED_PREFIXES,
    get_id_prefix,
    get_namespace_prefix,
    split_id,
)
from specrail_analyzers.specs.model import Spec, make_key
from specrail_analyzers.workspace.discovery import get_parent_path, iter_ancestor_paths

type SpecEntry = tuple[Spec, tuple[Definition, ...]]


class _KeyCollisions:
    """Tracks the keys that more than one application defines."""

    def __init__(self) -> None:
        self._keys_by_path: dict[str, set[tuple[str, str]]] = {}
        self._definition_counts: dict[tuple[str, str], dict[str, int]] = {}
        # The number of colliding keys, by application and key prefix.
        self._collision_counts: Counter[tuple[str, str]] = Counter()

    def has_collision(self, application: str, key_prefixes: Iterable[str]) -> bool:
        """Return whether `application` repeats another's key with one of `key_prefixes`."""
        return any((application, prefix) in self._collision_counts for prefix in key_prefixes)

    def set_keys(self, path: str, keys: set[tuple[str, str]]) -> set[str]:
        """Set the (key prefix, key) pairs of `path`; return the applications to rescope."""
        application, previous_keys = get_application(path), self._keys_by_path.get(path, set())
        self._keys_by_path[path] = keys
        previous_collisions = set(self._collision_counts)
        for key in keys ^ previous_keys:
            counts = self._definition_counts.setdefault(key, {})
            self._count_collisions(key[0], counts, -1)
            counts[application] = counts.get(application, 0) + (1 if key in keys else -1)
            if not counts[application]:
                del counts[application]
            self._count_collisions(key[0], counts, 1)
        self._collision_counts = +self._collision_counts
        return {changed for changed, _ in previous_collisions ^ self._collision_counts.keys()}

    def _count_collisions(self, prefix: str, counts: dict[str, int], increment: int) -> None:
        if len(counts) > 1:
            for application in counts:
                self._collision_counts[application, prefix] += increment


class SpecGrouper:
    def __init__(self) -> None:
        self.documents = LazyDict[str, Document]()
        self._prefixes: dict[str, frozenset[str]] = {}
        self._paths_by_directory: dict[str, set[str]] = {}
        # The plain documents that number from FR-001, by document name.
        self._locally_numbered_paths: dict[str, set[str]] = {}
        self._collisions = _KeyCollisions()

    def set_document(self, path: str, document: Document | None) -> set[str]:
        """Add, replace or remove the document at `path`; return the paths whose entries may
        change.
        """
        previous = self.documents.pop(path, None)
        if previous and document and _has_same_ids(previous, document):
            self.documents[path] = document
            return {path}
        self._prefixes.pop(path, None)
        for directory in iter_ancestor_paths(path):
            directory_paths = self._paths_by_directory.setdefault(directory, set())
            if document:
                directory_paths.add(path)
            else:
                directory_paths.discard(path)
        if document:
            self.documents[path] = document
            definitions = (
                d for d in document.definitions if d.priority != DefinitionPriority.MENTIONED
            )
            self._prefixes[path] = frozenset(
                get_id_prefix(name) for d in definitions for name in d.get_ids()
            ).union(
                get_namespace_prefix(d.notation, d.namespace)
                for d in document.definitions
                if d.notation
            )
        directories = {d.directory for d in (previous, document) if d and d.directory}
        if path.lower().endswith("/spec.md"):
            directories.add(get_parent_path(path))
        rescoped_paths = self._update_local_numbering(
            path, _get_local_numbering_name(previous), _get_local_numbering_name(document)
        )
        for changed_path in {path} | rescoped_paths:
            applications = self._collisions.set_keys(changed_path, self._get_keys(changed_path))
            directories |= applications - {""}
        return {path}.union(
            rescoped_paths, *(self._paths_by_directory[directory] for directory in directories)
        )

    def _update_local_numbering(
        self, path: str, old_name: str | None, new_name: str | None
    ) -> set[str]:
        """Move `path` from `old_name` to `new_name`; return the paths whose scopes may have
        changed.
        """
        if old_name == new_name:
            return set()
        # Only a document whose name was or becomes unique gains or loses a scope or a longer name.
        paths = self._get_uniquely_named_paths(old_name, new_name)
        if old_name:
            self._locally_numbered_paths[old_name].remove(path)
            if not self._locally_numbered_paths[old_name]:
                del self._locally_numbered_paths[old_name]
        if new_name:
            self._locally_numbered_paths.setdefault(new_name, set()).add(path)
        return paths | self._get_uniquely_named_paths(old_name, new_name)

    def _get_uniquely_named_paths(self, *names: str | None) -> set[str]:
        groups = [
            self._locally_numbered_paths[name]
            for name in names
            if name in self._locally_numbered_paths
        ]
        groups += (
            self._locally_numbered_paths.values() if len(self._locally_numbered_paths) == 1 else []
        )
        return {path for group in groups if len(group) == 1 for path in group}

    def _get_keys(self, path: str) -> set[tuple[str, str]]:
        """Return the (key prefix, key) of each definition whose key lacks its application."""
        document = self.documents.get(path)
        if document is None or (document.scope and document.directory):
            return set()
        scope = self._get_local_scope(path)
        return {
            (make_key(scope, get_id_prefix(definition.id)), make_key(scope, definition.id))
            for definition in document.definitions
            if definition.priority == DefinitionPriority.DEFINED
        }

    def _get_scope(self, path: str) -> str | None:
        """Return the scope of `path`, which starts with its application if another has its keys."""
        scope, application = self._get_local_scope(path), get_application(path)
        key_prefixes = (make_key(scope, prefix) for prefix in self._prefixes[path])
        if application and self._collisions.has_collision(application, key_prefixes):
            return f"{application}/{scope}" if scope else application
        return scope

    def _get_local_scope(self, path: str) -> str | None:
        """Return the scope of `path` within its application. Documents that each number from
        FR-001 are separate features.
        """
        document = self.documents[path]
        same_name_paths = self._locally_numbered_paths.get(document.name, set())
        if path not in same_name_paths:
            return document.scope
        if len(same_name_paths) > 1:
            return path.rpartition(".")[0]
        return document.name if len(self._locally_numbered_paths) > 1 else None

    def get_entry(self, path: str) -> SpecEntry | None:
        document = self.documents.get(path)
        if document is None:
            return None
        main_path = None if document.notation else self._find_main_file(path)
        if main_path is None and document.dialect == "plain" and not self._prefixes[path]:
            return None
        if main_path is None or main_path == path:
            return self._make_spec(path), document.definitions
        # A document beside a feature's main file can only add IDs with other prefixes.
        spec = self._make_spec(main_path)
        additional_definitions = [
            d for d in document.definitions if get_id_prefix(d.id) not in spec.prefixes
        ]
        auxiliary_spec = spec._replace(path=path, directory=None, prefixes=frozenset())
        return auxiliary_spec, tuple(
            definition._replace(priority=DefinitionPriority.MENTIONED)
            for definition in additional_definitions
        )

    def _find_main_file(self, path: str) -> str | None:
        """Return the main file of the nearest enclosing feature directory."""
        for directory in iter_ancestor_paths(path):
            for name in ("requirements.md", "spec.md", "bugfix.md"):
                main_path = self._find_document(directory, name)
                if main_path and self.documents[main_path].directory and self._prefixes[main_path]:
                    return main_path
        return None

    def _find_document(self, directory: str, name: str) -> str | None:
        candidates = (f"{directory}/{n}" for n in (name, name.upper(), name[:-3].upper() + ".md"))
        return next((path for path in candidates if path in self.documents), None)

    def _make_spec(self, path: str) -> Spec:
        document = title_document = self.documents[path]
        if document.directory and (overview := self._find_document(document.directory, "spec.md")):
            title_document = self.documents[overview]
        identifier = title_document.title_id or document.title_id
        # A file that defines a single requirement has that requirement's ID in its title.
        if identifier is None or any(d.id == identifier for d in document.definitions[:1]):
            identifier = document.name
        citable_definitions = document.definitions if document.dialect in ("adr", "gsd") else ()
        return Spec(
            identifier,
            title_document.title or document.title or document.name,
            document.dialect,
            path,
            document.directory,
            self._get_scope(path),
            self._prefixes[path],
            frozenset(get_id_prefix(d.id) for d in citable_definitions),
        )


def _has_same_ids(first: Document, second: Document) -> bool:
    """Return whether two documents differ only in the text or the position of definitions."""
    get_attributes = attrgetter("id", "notes", "priority", "notation", "namespace")
    return (
        first._replace(definitions=()) == second._replace(definitions=())
        and len(first.definitions) == len(second.definitions)
        and all(
            get_attributes(a) == get_attributes(b)
            for a, b in zip(first.definitions, second.definitions, strict=True)
            if a is not b
        )
    )


def _get_local_numbering_name(document: Document | None) -> str | None:
    """Return the name of `document` if it is a plain document that defines FR-001 and FR-002."""
    if not document or document.dialect not in ("plain", "bmad") or document.scope:
        return None
    parts = (
        split_id(d.id) for d in document.definitions if d.priority == DefinitionPriority.DEFINED
    )
    numbers = {
        (prefix, number.lstrip("0"))
        for prefix, _, number in parts
        if prefix in LOCALLY_NUMBERED_PREFIXES
    }
    starts_at_one = any(
        (prefix, "1") in numbers and (prefix, "2") in numbers for prefix in ("FR-", "FR")
    )
    return document.name if starts_at_one else None
