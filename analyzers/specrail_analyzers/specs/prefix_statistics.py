"""Finds the prefixes whose citations mostly do not resolve, which are probably a tracker's."""

from collections import Counter
from collections.abc import Iterator, Set

from specrail_analyzers.dependency_index import DependencyIndex
from specrail_analyzers.diagnostics import Diagnostic
from specrail_analyzers.specs.ids import CUSTOM_PREFIX, NUMBERED, get_id_prefix, get_prefix_stem
from specrail_analyzers.specs.index import SpecIndex
from specrail_analyzers.specs.path_classifier import is_archive_path

# Fewer distinct undefined IDs are typos or deleted requirements, however often they are cited.
MIN_UNDEFINED_ID_COUNT = 10

_PSEUDO_PREFIX_LABELS = {NUMBERED: "requirement numbers", CUSTOM_PREFIX: "`specs.pattern` IDs"}


class PrefixStatistics:
    """Counts the resolved and unknown citations of each prefix, incrementally by file."""

    def __init__(self, index: SpecIndex) -> None:
        # The `unchecked-prefix` warning of each prefix whose unknown IDs are not errors.
        self.warnings: dict[str, Diagnostic] = {}
        self._index = index
        # By prefix: the number of unknown citations minus the number of resolved ones.
        self._balances = Counter[str]()
        self._balances_by_path: dict[str, dict[str, int]] = {}
        self._unknown_ids = DependencyIndex[str]()
        self._unknown_ids_by_prefix: dict[str, set[str]] = {}

    def update(self, paths: Set[str]) -> set[str]:
        """Count `paths` again, and return the paths whose diagnostics may have changed."""
        for path in paths:
            self._count_file(path)
        previous_warnings = self.warnings
        self.warnings = {warning.subject: warning for warning in self._iter_warnings()}
        changed_warnings = set(previous_warnings.values()) ^ set(self.warnings.values())
        stale_paths = {warning.path for warning in changed_warnings}
        for prefix in previous_warnings.keys() ^ self.warnings.keys():
            unknown_ids = self._unknown_ids_by_prefix.get(prefix, ())
            stale_paths |= self._unknown_ids.get_dependents(unknown_ids)
        return stale_paths

    def _count_file(self, path: str) -> None:
        references = self._index.references_by_path.get(path)
        if previous_balances := self._balances_by_path.pop(path, None):
            self._balances.subtract(previous_balances)
        elif references is None:
            return
        unknown_ids: list[str] = []
        if references and not is_archive_path(path):
            unknown_ids = references.get_unknown_ids()
            balances = Counter(map(get_id_prefix, unknown_ids))
            for key, resolved in references.by_key.items():
                balances[get_id_prefix(key.rpartition("/")[2])] -= len(resolved)
            self._balances.update(balances)
            # A plain dict loads from the cache several times faster.
            self._balances_by_path[path] = dict(balances)
        for identifier in self._unknown_ids.set_dependencies(path, unknown_ids):
            identifiers = self._unknown_ids_by_prefix.setdefault(get_id_prefix(identifier), set())
            if self._unknown_ids.has_dependents(identifier):
                identifiers.add(identifier)
            else:
                identifiers.discard(identifier)

    def _iter_warnings(self) -> Iterator[Diagnostic]:
        for prefix, identifiers in self._unknown_ids_by_prefix.items():
            is_mostly_unknown = (
                len(identifiers) >= MIN_UNDEFINED_ID_COUNT and self._balances[prefix] > 0
            )
            if is_mostly_unknown and (warning := self._report_first_definition(prefix)):
                yield warning

    def _report_first_definition(self, prefix: str) -> Diagnostic | None:
        label = _PSEUDO_PREFIX_LABELS.get(prefix, f"{prefix.rstrip('-')} IDs")
        message = (
            f"Most citations of {label} name no requirement, so they are not reported. If they are "
            "an issue tracker's keys, list the prefix in `specs.ignore`. If not, a spec is missing."
        )
        for path in sorted(self._index.mention_index.get_dependents([get_prefix_stem(prefix)])):
            for requirement in self._index.catalog.get_definitions(path):
                if get_id_prefix(requirement.id) == prefix:
                    return Diagnostic(*requirement.location, "unchecked-prefix", message, prefix)
        return None
