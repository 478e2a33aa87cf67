"""The requirements that one ID can mean."""

from collections.abc import Iterable, Set
from functools import cached_property

from specrail_analyzers.specs.features import get_application
from specrail_analyzers.specs.ids import NUMBERED, get_id_prefix
from specrail_analyzers.specs.model import Requirement


class Candidates(tuple[Requirement, ...]):
    """Requirements with distinct scopes.

    Hundreds of features can define FR-001. All its citations share one instance, which caches each
    query, so that resolving a citation takes constant time.
    """

    # The last argument and result of `add_fallbacks`.
    _extension: tuple[Candidates, Candidates] | None = None

    @cached_property
    def _index_by_scope(self) -> dict[str | None, int]:
        return {requirement.spec.scope: index for index, requirement in enumerate(self)}

    @cached_property
    def _by_application(self) -> dict[str, Candidates]:
        groups: dict[str, list[Requirement]] = {}
        for requirement in self:
            groups.setdefault(get_application(requirement.spec.path), []).append(requirement)
        return {application: Candidates(group) for application, group in groups.items()}

    @property
    def scopes(self) -> Set[str | None]:
        return self._index_by_scope.keys()

    @cached_property
    def dialects(self) -> set[str]:
        return {requirement.spec.dialect for requirement in self}

    @cached_property
    def preferred(self) -> Candidates:
        """Those that a bare ID means: deliverable ones before others, and then a global one."""
        # A bugfix's test cites its defect clauses, which are not deliverable.
        deliverable = Candidates(
            r for r in self if r.is_deliverable or get_id_prefix(r.id) == NUMBERED
        )
        candidates = deliverable or Candidates(self)
        return candidates.select_scopes([None]) or candidates

    def select_scopes(self, scopes: Iterable[str | None]) -> Candidates:
        index_by_scope = self._index_by_scope
        indexes = [index_by_scope[scope] for scope in scopes if scope in index_by_scope]
        return Candidates(map(self.__getitem__, sorted(indexes)))

    def select_application(self, application: str) -> Candidates:
        return self._by_application.get(application, NO_CANDIDATES)

    def add_fallbacks(self, fallbacks: Candidates) -> Candidates:
        """Return these, followed by the `fallbacks` of the other scopes."""
        if not self:
            return fallbacks
        if not self._extension or self._extension[0] is not fallbacks:
            others = (r for r in fallbacks if r.spec.scope not in self.scopes)
            self._extension = (fallbacks, Candidates([*self, *others]))
        return self._extension[1]


NO_CANDIDATES = Candidates()
