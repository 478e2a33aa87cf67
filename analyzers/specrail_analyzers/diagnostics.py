"""Source locations, diagnostics, quick fixes and the table of diagnostic codes."""

from typing import Literal, NamedTuple

type Severity = Literal["error", "warning", "hint"]

# These codes report an incomplete check, which can affect any path.
_PROJECT_WIDE_CODES = (
    "invalid-config",
    "unchecked-rule",
    "unchecked-prefix",
    "missing-specs",
    "incomplete-clone",
)


class Span(NamedTuple):
    """Part of one line. Lines and columns count characters from 1; `end` is exclusive."""

    line: int
    column: int
    end: int

    def contains(self, line: int, column: int) -> bool:
        return line == self.line and self.column <= column <= self.end

    def move(self, line_count: int) -> Span:
        return Span(self.line + line_count, self.column, self.end)

    def get_text(self, lines: list[str]) -> str:
        return lines[self.line - 1][self.column - 1 : self.end - 1]


FILE_START = Span(1, 1, 1)


class Location(NamedTuple):
    path: str
    span: Span


class RelatedLocation(NamedTuple):
    path: str
    span: Span
    message: str
    # "rule" marks the definition of the violated boundary rule.
    kind: Literal["rule", "context"] = "context"


class TextEdit(NamedTuple):
    path: str
    span: Span
    text: str
    # For a multi-line edit, the range runs from the start of `span` to the end of `end_span`.
    end_span: Span | None = None


class WorkspaceEdit(NamedTuple):
    # These name each file by the path that it has before the moves.
    text_edits: list[TextEdit]
    # The new path of each file that moves, by its old path.
    moved_paths: dict[str, str]


class QuickFix(NamedTuple):
    title: str
    edits: tuple[TextEdit, ...]


class Diagnostic(NamedTuple):
    path: str
    span: Span
    code: str
    message: str
    subject: str = ""
    related: tuple[RelatedLocation, ...] = ()
    # None selects the default severity of `code`.
    severity: Severity | None = None
    # The name of the violated boundary rule.
    rule: str = ""

    @property
    def is_error_or_warning(self) -> bool:
        """False for a hint, which only reports unfinished work."""
        return self.severity != "hint"

    @property
    def message_with_location(self) -> str:
        return f"{self.path}:{self.span.line}: {self.message}"

    def applies_to(self, path_prefixes: tuple[str, ...]) -> bool:
        """Return whether this concerns one of `path_prefixes`, each of which ends with `/`."""
        return self.code in _PROJECT_WIDE_CODES or f"{self.path}/".startswith(path_prefixes)

    def to_json(self) -> dict[str, object]:
        """Return the public JSON form, whose keys must not change."""
        return {
            "code": self.code,
            "severity": self.severity,
            "message": self.message,
            "path": self.path,
            "line": self.span.line,
            "column": self.span.column,
            "end_column": self.span.end,
            "subject": self.subject,
            **({"rule": self.rule} if self.rule else {}),
            "related": [
                {"path": path, "line": span.line, "column": span.column, "message": message}
                for path, span, message, _ in self.related
            ],
        }


class DiagnosticCode(NamedTuple):
    severity: Severity
    summary: str


CODES = {
    "unknown-requirement": DiagnosticCode(
        "error", "An ID with a known prefix names no requirement."
    ),
    "duplicate-requirement": DiagnosticCode("error", "An ID is defined twice."),
    "broken-link": DiagnosticCode("error", "A link in or into a spec has no target."),
    "boundary-violation": DiagnosticCode("error", "An import breaks a boundary rule."),
    "expired-exception": DiagnosticCode("error", "An exception is past its review date."),
    "invalid-config": DiagnosticCode("error", "A setting or an inline exception is invalid."),
    "unreadable-file": DiagnosticCode("error", "A file could not be checked."),
    "stale-evidence": DiagnosticCode(
        "warning", "A requirement was reworded after its newest evidence."
    ),
    "failing-test": DiagnosticCode("warning", "A test that is bound to a requirement failed."),
    "retired-requirement": DiagnosticCode("warning", "A retired requirement is still cited."),
    "status-drift": DiagnosticCode("warning", "A status.json disagrees with the evidence."),
    "unused-exception": DiagnosticCode("warning", "An exception matches no diagnostic."),
    "unchecked-rule": DiagnosticCode(
        "warning", "A boundary rule is of a kind that Specrail cannot run."
    ),
    "unchecked-path": DiagnosticCode(
        "warning", "A path on the command line is excluded or ignored."
    ),
    "unresolved-import": DiagnosticCode(
        "warning", "An import that a rule covers looks internal, but resolves to no module."
    ),
    "unscanned-file": DiagnosticCode(
        "warning", "A rule covers a source file whose imports Specrail cannot read."
    ),
    "unchecked-prefix": DiagnosticCode(
        "warning", "Most citations of a prefix name no requirement, so none is an error."
    ),
    "missing-specs": DiagnosticCode(
        "warning", "Requirements are cited, but the project has no specs."
    ),
    "incomplete-clone": DiagnosticCode(
        "warning", "A sparse or partial clone lacks a file that is needed."
    ),
    "state-regression": DiagnosticCode(
        "error", "A requirement's state is lower than on the base ref."
    ),
    "ambiguous-requirement": DiagnosticCode(
        "hint", "An ID exists in several features, and none is named."
    ),
    "outdated-result": DiagnosticCode(
        "hint", "Code that a requirement's tests execute has changed since they ran."
    ),
    "surviving-mutant": DiagnosticCode(
        "hint", "A requirement's tests still pass after an edit to a line that they execute."
    ),
    "requirement-state": DiagnosticCode("hint", "A requirement is not yet VERIFIED."),
}
