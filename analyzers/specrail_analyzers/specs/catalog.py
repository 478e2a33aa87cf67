"""The project's requirements, indexed by key, ID, previous ID and path."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from typing import NamedTuple
lazy from difflib import SequenceMatcher

from specrail_analyzers.dependency_index import DependencyIndex
from specrail_analyzers.diagnostics import Location
from specrail_analyzers.serialization import TransientDict
from specrail_analyzers.specs.bmad_grouping import BmadGrouper
from specrail_analyzers.specs.candidates import NO_CANDIDATES, Candidates
from specrail_analyzers.specs.dialects.document import Definition, DefinitionPriority, Document
from specrail_analyzers.specs.features import FeatureIndex
from specrail_analyzers.specs.ids import (
    NUMBERED,
    get_id_prefix,
    get_natural_sort_key,
    get_prefix_stem,
    is_id,
    split_id,
    to_identifier_form,
)
from specrail_analyzers.specs.model import Requirement, Spec, make_key
from specrail_analyzers.specs.spec_grouping import SpecGrouper

# The dependency key of results that an ID of a dedicated tool's format could change.
ANY_ITEM_ID = "any item id"

_MIN_TICKET_NUMBER_GAP = 20

type _Identity = tuple[str, str | None, tuple[str, ...], Hashable]


class CatalogChange(NamedTuple):
    # The files whose definitions changed, or that share a key with a changed definition.
    paths: set[str]
    # The ("id" | "prefix" | "number", value) of each added, removed, retired or renamed ID, and
    # its ("id", value, scope).
    dependency_keys: set[Hashable]
    # The keys of the changed requirements, and of the ancestors and descendants of those IDs.
    keys: set[str]
    # True if the set of specs changed, so that any citation may resolve differently.
    specs_changed: bool


class Catalog:
    def __init__(self) -> None:
        self.features = FeatureIndex([])
        # The prefix stems that the project's issue tracker also uses for its keys.
        self.tracker_stems: set[str] = set()
        # Ranks the definitions of a duplicated key. The lowest is in effect, or else the first.
        self.rank_duplicates: Callable[[Sequence[Requirement]], Mapping[Location, int]]
        self.rank_duplicates = lambda _: {}
        # The definition in effect for each key that has duplicates, or None until it is ranked.
        self._effective_by_duplicated_key: dict[str, Requirement | None] = {}
        self._grouper = SpecGrouper()
        self._bmad_grouper = BmadGrouper()
        self._specs: dict[str, Spec] = {}
        self._requirements_by_path: dict[str, list[Requirement]] = {}
        self._definitions_by_key: dict[str, list[Requirement]] = {}
        self._keys_by_id: dict[str, set[str]] = {}
        self._keys_by_root = DependencyIndex[str]()
        # The keys are (prefix, scope), and (prefix, None) for all scopes.
        self._prefixes = DependencyIndex[str]()
        self._previous_ids = DependencyIndex[str]()
        self._parent_links = DependencyIndex[str]()
        self._child_links = DependencyIndex[str]()
        # The paths that define each key that has several definitions.
        self._paths_by_shared_key = DependencyIndex[str]()
        # These equal the definitions of the requirements. After an edit, most are the same objects
        # as in the new document, which makes a comparison much faster.
        self._latest_definitions = TransientDict[str, Sequence[Definition]]()
        # These caches are built on first use.
        self._identifier_forms: DependencyIndex[str] | None = None
        self._candidates_by_id = TransientDict[str, Candidates]()
        # By prefix, and then by scopes.
        self._sorted_ids: dict[str, dict[frozenset[str], list[str]]] = {}
        self._children: dict[str, dict[str, list[str]]] = {}

    def update(self, documents: dict[str, Document | None]) -> CatalogChange:
        documents = self._bmad_grouper.update(documents)
        paths = {
            p for path, doc in documents.items() for p in self._grouper.set_document(path, doc)
        }
        # An unchanged requirement keeps its object, so an edit costs only what it changed.
        removed: list[Requirement] = []
        added: list[Requirement] = []
        changed_paths = set(documents)
        specs_changed = False
        for path in paths:
            old_spec, old_requirements = self._specs.get(path), self.get_definitions(path)
            spec, definitions = self._grouper.get_entry(path) or (None, ())
            reusable = old_requirements if spec == old_spec else []
            latest = self._latest_definitions.pop(path, None) if reusable else ()
            old_definitions = latest or [r.definition for r in reusable]
            start, old_end, end = _find_changed_range(old_definitions, definitions)
            self._latest_definitions[path] = definitions
            if spec == old_spec and start == old_end == end:
                continue
            changed_paths.add(path)
            specs_changed |= _strip_title(old_spec) != _strip_title(spec)
            self._specs.pop(path, None)
            self._requirements_by_path.pop(path, None)
            old_requirements = reusable[start:old_end] if reusable else old_requirements
            requirements = []
            if spec:
                requirements = _create_requirements(
                    spec, definitions[start:end], reusable[start:old_end]
                )
                self._specs[path] = spec
                self._requirements_by_path[path] = (
                    reusable[:start] + requirements + reusable[old_end:]
                )
            removed += _exclude_objects(old_requirements, requirements)
            added += _exclude_objects(requirements, old_requirements)
        self._replace(removed, added)
        if specs_changed:
            self.features = FeatureIndex(self._specs.values())
        keys = {requirement.key for requirement in removed + added}
        changed_identities = set(map(_get_identity, removed)) ^ set(map(_get_identity, added))
        for previous, effective in self._order_duplicates(keys, changed_paths):
            keys.add(effective.key)
            changed_identities |= {_get_identity(previous)} ^ {_get_identity(effective)}
        changed_paths.update(r.spec.path for k in keys for r in self._definitions_by_key.get(k, ()))
        identifiers = {name for _, _, names, _ in changed_identities for name in names}
        dependency_keys: set[Hashable] = {
            ("id", name, scope) for _, scope, names, _ in changed_identities for name in names
        }
        changed_keys = {identity[0] for identity in changed_identities}
        if not all(map(is_id, identifiers)) or any(
            r.definition.notation and r.key in changed_keys for r in removed + added
        ):
            dependency_keys.add(ANY_ITEM_ID)
        related_keys = self._reindex(changed_keys)
        for identifier in identifiers:
            dependency_keys.update(_iter_dependency_keys(identifier))
            self._sorted_ids.pop(get_id_prefix(identifier), None)
            if self._parent_links.has_dependents(identifier):
                related_keys |= self._keys_by_id.get(identifier, set())
            if self._identifier_forms is not None:
                self._index_identifier_forms(self._identifier_forms, identifier)
        return CatalogChange(changed_paths, dependency_keys, related_keys | keys, specs_changed)

    def __iter__(self) -> Iterator[Requirement]:
        """Yield the deliverable requirements, ordered by path."""
        for path in sorted(self._requirements_by_path):
            yield from self.iter_deliverable(path)

    def get(self, key: str) -> Requirement | None:
        definitions = self._definitions_by_key.get(key)
        return definitions[0] if definitions else None

    def __getitem__(self, key: str) -> Requirement:
        return self._definitions_by_key[key][0]

    def find_by_id(self, identifier: str) -> Candidates:
        """Return the requirements with `identifier`, ordered by key."""
        if identifier not in self._candidates_by_id:
            if identifier not in self._keys_by_id:
                return NO_CANDIDATES
            keys = sorted(self._keys_by_id[identifier])
            self._candidates_by_id[identifier] = Candidates(map(self.__getitem__, keys))
        return self._candidates_by_id[identifier]

    def get_specs(self) -> list[Spec]:
        return [
            spec for path, spec in sorted(self._specs.items()) if any(self.iter_deliverable(path))
        ]

    def get_definitions(self, path: str) -> list[Requirement]:
        """Return every definition in `path`, including those that another file overrides."""
        return self._requirements_by_path.get(path, [])

    def get_overridden(self, path: str) -> list[Requirement]:
        """Return the definitions in `path` in place of which another one is in effect."""
        if not self._paths_by_shared_key.has_dependents(path):
            return []
        return [r for r in self.get_definitions(path) if self[r.key] is not r]

    def get_duplicates(self, key: str) -> list[Requirement]:
        """Return the definitions of `key` that conflict with the one in effect."""
        return [
            requirement
            for requirement in self._definitions_by_key.get(key, [])[1:]
            if requirement.definition.priority == DefinitionPriority.DEFINED
        ]

    def get_paths_with_duplicates(self) -> set[str]:
        keys = self._effective_by_duplicated_key
        return {r.spec.path for key in keys for r in self._definitions_by_key[key]}

    def iter_deliverable(self, path: str) -> Iterator[Requirement]:
        deliverable = (r for r in self.get_definitions(path) if r.is_deliverable)
        if not self._paths_by_shared_key.has_dependents(path):
            return deliverable
        return (r for r in deliverable if self[r.key] is r)

    def get_parent(self, requirement: Requirement) -> Requirement | None:
        identifier = requirement.id
        while identifier := _strip_last_number(identifier):
            candidate = self.get(make_key(requirement.spec.scope, identifier))
            if candidate and candidate.is_deliverable:
                return candidate
        return None

    def get_children(self, requirement: Requirement) -> list[Requirement]:
        if not self._keys_by_root.has_dependents(root_key := _get_root_key(requirement.key)):
            return []
        if root_key not in self._children:
            children = self._children[root_key] = {}
            for key in self._keys_by_root.get_dependents([root_key]):
                if parent := self.get_parent(self[key]):
                    children.setdefault(parent.key, []).append(key)
        keys = self._children[root_key].get(requirement.key, ())
        return sorted(map(self.__getitem__, keys), key=lambda child: child.location)

    def get_state_parents(self, requirement: Requirement) -> list[Requirement]:
        """Return the requirements whose states may depend on that of `requirement`."""
        parents = [*filter(None, [self.get_parent(requirement)])]
        if self._child_links.has_dependents(requirement.id) and self._find_linked([requirement.id]):
            parents += (self[key] for key in self._child_links.get_dependents([requirement.id]))
        return parents + self._find_linked(requirement.definition.parent_ids)

    def get_state_children(self, requirement: Requirement) -> list[Requirement]:
        """Return the children of `requirement`, including those that a link of either one declares.

        A link that is part of a cycle is ignored.
        """
        children = self.get_children(requirement)
        child_ids = requirement.definition.child_ids
        if not (child_ids or self._parent_links.has_dependents(requirement.id)):
            return children
        excluded_keys = self.find_state_ancestors([requirement.key]) | {c.key for c in children}
        linked_keys = self._parent_links.get_dependents([requirement.id]) | {
            child.key for child in self._find_linked(child_ids) if child.is_deliverable
        }
        linked_keys -= excluded_keys
        linked = (
            self[key] for key in linked_keys if requirement in self.get_state_parents(self[key])
        )
        return children + sorted(linked, key=lambda child: child.location)

    def find_state_ancestors(self, keys: Iterable[str]) -> set[str]:
        """Return `keys`, and the keys of all requirements whose states may depend on theirs."""
        visited_keys: set[str] = set()
        pending_keys = list(keys)
        while pending_keys:
            if (key := pending_keys.pop()) not in visited_keys:
                visited_keys.add(key)
                if requirement := self.get(key):
                    pending_keys += (parent.key for parent in self.get_state_parents(requirement))
        return visited_keys

    def get_subtree(self, requirement: Requirement) -> list[Requirement]:
        subtrees = (self.get_subtree(child) for child in self.get_children(requirement))
        return [requirement, *(descendant for subtree in subtrees for descendant in subtree)]

    def match_function_name(self, text: str) -> str | None:
        """Return the ID that part of a function name, such as `cart_r001`, refers to."""
        if self._identifier_forms is None:
            self._identifier_forms = DependencyIndex()
            for identifier in self._keys_by_id:
                self._index_identifier_forms(self._identifier_forms, identifier)
        return max(self._identifier_forms.get_dependents([to_identifier_form(text)]), default=None)

    def find_by_previous_id(self, identifier: str) -> list[tuple[Requirement, float]]:
        """Return each requirement that once had `identifier`, with the timestamp of its rename."""
        if not self._previous_ids.has_dependents(identifier):
            return []
        return [
            (self[key], until)
            for key in sorted(self._previous_ids.get_dependents([identifier]))
            for name, until in self[key].definition.get_previous_ids()
            if name == identifier
        ]

    def is_tracker_key(self, identifier: str) -> bool:
        """Return whether `identifier` is a ticket number rather than a requirement.

        CART-506 is a ticket if CART keys appear in tracker URLs and the specs end at CART-010.
        """
        prefix, tag, number = split_id(identifier)
        if (
            get_prefix_stem(prefix) not in self.tracker_stems
            or tag
            or not number.isdigit()
            or number[0] == "0"
        ):
            return False
        highest = get_natural_sort_key("".join(self._get_sorted_ids(prefix)[-1:]))
        return (
            get_natural_sort_key(f"{prefix}{max(0, int(number) - _MIN_TICKET_NUMBER_GAP)}")
            > highest
        )

    def find_similar(self, identifier: str, scopes: Iterable[str] = ()) -> list[Requirement]:
        """Return up to three requirements whose IDs are most similar to the undefined
        `identifier`.
        """
        scope_set = frozenset(scopes)
        renamed = [
            requirement
            for requirement, _ in self.find_by_previous_id(identifier)
            if not scope_set or requirement.spec.scope in scope_set
        ]
        if renamed:
            return renamed
        sorted_ids = self._get_sorted_ids(get_id_prefix(identifier), scope_set)
        position = bisect_left(
            sorted_ids, get_natural_sort_key(identifier), key=get_natural_sort_key
        )
        indexes = range(max(0, position - 12), min(len(sorted_ids), position + 12))
        matcher = SequenceMatcher(b=identifier)

        def get_distance(index: int) -> tuple[bool, float, float]:
            matcher.set_seq1(sorted_ids[index])
            is_transposed = sorted(sorted_ids[index]) == sorted(identifier)
            return not is_transposed, -round(matcher.ratio(), 2), abs(index - position + 0.4)

        nearest = [self.find_by_id(sorted_ids[i]) for i in sorted(indexes, key=get_distance)[:3]]
        return [(found.select_scopes(scope_set) or found)[0] for found in nearest]

    def _find_linked(self, identifiers: Iterable[str]) -> list[Requirement]:
        """Return the requirement of each of `identifiers` that is defined exactly once."""
        return [found[0] for found in map(self.find_by_id, identifiers) if len(found) == 1]

    def _replace(self, removed: list[Requirement], added: list[Requirement]) -> None:
        identifier_by_key = {r.key: r.id for r in removed + added}
        removed_objects = set(map(id, removed))
        for requirement in added:
            self._definitions_by_key.setdefault(requirement.key, []).append(requirement)
        for key, identifier in identifier_by_key.items():
            self._candidates_by_id.pop(identifier, None)
            definitions = [r for r in self._definitions_by_key[key] if id(r) not in removed_objects]
            if len(self._definitions_by_key[key]) > 1:
                paths = [r.spec.path for r in definitions] if len(definitions) > 1 else []
                self._paths_by_shared_key.set_dependencies(key, paths)
            if len(definitions) > 1:
                definitions.sort(key=lambda r: (r.definition.priority, r.location))
                if definitions[1].definition.priority == DefinitionPriority.DEFINED:
                    self._effective_by_duplicated_key.setdefault(key)
            if definitions:
                self._definitions_by_key[key] = definitions
                self._keys_by_id.setdefault(identifier, set()).add(key)
            else:
                del self._definitions_by_key[key]
                self._keys_by_id[identifier].discard(key)
                if not self._keys_by_id[identifier]:
                    del self._keys_by_id[identifier]

    def _order_duplicates(
        self, keys: Set[str], paths: Set[str]
    ) -> list[tuple[Requirement, Requirement]]:
        """Sort the duplicated definitions of `keys` and in `paths`.

        Return the previous and the new definition in effect, for each key where they differ.
        """
        effective_by_key, groups = self._effective_by_duplicated_key, {}
        for key in list(effective_by_key):
            if key in keys and not self.get_duplicates(key):
                del effective_by_key[key]
            elif key in keys or any(r.spec.path in paths for r in self._definitions_by_key[key]):
                groups[key] = self._definitions_by_key[key]
        if not groups:
            return []
        ranks = self.rank_duplicates([r for group in groups.values() for r in group])
        changes = []
        for key, group in groups.items():
            previous = effective_by_key[key] or group[0]
            group.sort(key=lambda r: (r.definition.priority, ranks.get(r.location, 0), r.location))
            effective = effective_by_key[key] = group[0]
            if effective is not previous:
                self._candidates_by_id.pop(effective.id, None)
                changes.append((previous, effective))
        return changes

    def _index_identifier_forms(self, forms: DependencyIndex[str], identifier: str) -> None:
        keys = self._keys_by_id.get(identifier, ())
        is_deliverable = any(self[key].is_deliverable for key in keys)
        forms.set_dependencies(
            identifier, _iter_identifier_forms(identifier) if is_deliverable else ()
        )

    def _reindex(self, keys: set[str]) -> set[str]:
        """Update the indexes for `keys`, and return them with their ancestors and descendants."""
        parent_ids: set[str] = set()
        for key in keys:
            requirement = self.get(key)
            deliverable = [requirement] if requirement and requirement.is_deliverable else []
            if (root_key := _get_root_key(key)) != key:
                self._keys_by_root.set_dependencies(key, [root_key] if deliverable else [])
            self._children.pop(root_key, None)
            changed_ids = self._parent_links.set_dependencies(
                key, (name for r in deliverable for name in r.definition.parent_ids)
            )
            parent_ids.update(map(str, changed_ids))
            self._child_links.set_dependencies(
                key, (name for r in deliverable for name in r.definition.child_ids)
            )
            active = [r for r in deliverable if not r.is_retired]
            self._prefixes.set_dependencies(
                key,
                [(get_id_prefix(r.id), scope) for r in active for scope in (None, r.spec.scope)],
            )
            self._previous_ids.set_dependencies(
                key, (name for r in deliverable for name in r.definition.get_ids()[1:])
            )
        root_keys = set(map(_get_root_key, keys))
        parent_keys = {key for name in parent_ids for key in self._keys_by_id.get(name, ())}
        return keys | root_keys | parent_keys | self._keys_by_root.get_dependents(root_keys)

    def _get_sorted_ids(self, prefix: str, scopes: frozenset[str] = frozenset()) -> list[str]:
        """Return the IDs in use with `prefix` in `scopes`, or in all scopes if it is empty."""
        ids_by_scopes = self._sorted_ids.setdefault(prefix, {})
        if scopes not in ids_by_scopes:
            keys = self._prefixes.get_dependents((prefix, scope) for scope in scopes or [None])
            identifiers = sorted({self[key].id for key in keys})
            ids_by_scopes[scopes] = sorted(identifiers, key=get_natural_sort_key)
        return ids_by_scopes[scopes]


def _find_changed_range(
    old: Sequence[Definition], new: Sequence[Definition]
) -> tuple[int, int, int]:
    """Return the index of the first difference, and the end of the last in `old` and in `new`."""
    start = _count_equal(old, new)
    suffix_length = _count_equal(reversed(old[start:]), reversed(new[start:]))
    return start, len(old) - suffix_length, len(new) - suffix_length


def _count_equal(first: Iterable[Definition], second: Iterable[Definition]) -> int:
    """Return the length of the common prefix."""
    count = 0
    for a, b in zip(first, second, strict=False):
        if a is not b and a != b:
            break
        count += 1
    return count


def _create_requirements(
    spec: Spec, definitions: Sequence[Definition], reusable: list[Requirement]
) -> list[Requirement]:
    """Return a requirement for each of `definitions`, reusing an equal one from `reusable`."""
    by_span = {requirement.definition.span: requirement for requirement in reusable}
    return [
        previous
        if (previous := by_span.pop(definition.span, None)) and previous.definition == definition
        else Requirement(make_key(spec.scope, definition.id), spec, definition)
        for definition in definitions
    ]


def _exclude_objects(
    requirements: list[Requirement], others: list[Requirement]
) -> list[Requirement]:
    """Return the `requirements` that are not in `others`, comparing them by identity."""
    other_objects = set(map(id, others))
    return [requirement for requirement in requirements if id(requirement) not in other_objects]


def _iter_dependency_keys(identifier: str) -> Iterator[Hashable]:
    yield "id", identifier
    yield "prefix", get_id_prefix(identifier)
    yield "number", identifier[len(identifier.rstrip("0123456789")) :]


def _get_root_key(key: str) -> str:
    """Return `key` without its nesting numbers: `FR-001` for `FR-001.2.3`."""
    while parent_key := _strip_last_number(key):
        key = parent_key
    return key


def _iter_identifier_forms(identifier: str) -> Iterator[str]:
    name_prefixes = ("req", "requirement") if get_id_prefix(identifier) == NUMBERED else ("",)
    return (to_identifier_form(name_prefix + identifier) for name_prefix in name_prefixes)


def _strip_last_number(identifier: str) -> str:
    head, dot, tail = identifier.rpartition(".")
    return head if dot and tail[:1].isdigit() and "/" not in tail else ""


def _strip_title(spec: Spec | None) -> Spec | None:
    return spec and spec._replace(title="")


def _get_identity(requirement: Requirement) -> _Identity:
    """Return every attribute of `requirement` that can affect how a citation resolves."""
    definition = requirement.definition
    attributes = (
        definition.priority,
        requirement.is_retired,
        definition.notes,
        definition.namespace,
        definition.revision,
        definition.parent_ids,
        definition.child_ids,
        requirement.spec.path,
    )
    return requirement.key, requirement.spec.scope, definition.get_ids(), attributes
