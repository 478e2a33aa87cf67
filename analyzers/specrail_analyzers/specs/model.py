"""The `Spec` and `Requirement` records."""

from typing import NamedTuple

from specrail_analyzers.diagnostics import Location
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.serialization import preserve_identity
from specrail_analyzers.specs.dialects.document import Definition, DefinitionPriority
from specrail_analyzers.specs.ids import format_id

# A bracketed remark retires a requirement. "Removed items are hidden" does not.
_RETIRED = compile_lazily(
    r"\[?RETIRED\b|[\[(](?i:retired|removed|withdrawn|deleted|superseded|dropped|obsolete)"
    r"(?:\s*[-–—:,;)\]]| (?:by|in|per)\b)"
)


class Spec(NamedTuple):
    id: str
    title: str
    dialect: str
    # The file that defines its requirements, and the directory that belongs to it, if any.
    path: str
    directory: str | None
    # Its feature, if its IDs are not global.
    scope: str | None
    # The prefixes of the IDs that it defines.
    prefixes: frozenset[str]
    # The prefixes of the IDs that can only be cited. An undefined ID with one is not an error.
    citable_prefixes: frozenset[str] = frozenset()


@preserve_identity
class Requirement(NamedTuple):
    # Unique in the project: the ID, or `feature/ID` where IDs are scoped.
    key: str
    spec: Spec
    definition: Definition

    @property
    def id(self) -> str:
        return self.definition.id

    @property
    def title(self) -> str:
        return self.definition.title

    @property
    def is_heading(self) -> bool:
        """Whether it is an OpenSpec requirement without an ID, identified by its heading's
        anchor.
        """
        return self.id == self.definition.anchor and self.spec.dialect == "openspec"

    @property
    def label(self) -> str:
        """Its name in a message."""
        return f'"{self.title}"' if self.is_heading else format_id(self.id)

    @property
    def location(self) -> Location:
        return Location(self.spec.path, self.definition.span)

    @property
    def is_deliverable(self) -> bool:
        return self.definition.priority != DefinitionPriority.MENTIONED

    @property
    def is_retired(self) -> bool:
        return self.definition.is_struck_out or bool(_RETIRED.match(self.definition.title))

    @property
    def citation(self) -> str:
        """The text that cites it from anywhere in the project."""
        return f"{self.spec.path}#{self.id}" if self.is_heading else self.key

    @property
    def binding(self) -> str:
        """The text of a comment that binds the test below it."""
        return self.definition.binding_tag or f"spec: {self.key}"


def make_key(scope: str | None, identifier: str) -> str:
    return f"{scope}/{identifier}" if scope else identifier
