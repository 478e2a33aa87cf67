"""Types into a document, and times each keystroke until its diagnostics arrive.

Each character is typed before a broken citation, so the diagnostic's column shows which keystroke
the server has applied.
"""

import time
from collections import Counter
from typing import NamedTuple

from benchmarks.lsp_client import Client, Message
from benchmarks.measure import compute_percentile, measure_ms
from specrail_analyzers.api import Requirement
from specrail_analyzers.project import Project

_KEYSTROKE_COUNT = 60
_KEYSTROKE_INTERVAL_SECONDS = 0.05
_MISSING_ANCHOR = "no-such-heading"


class TypingTarget(NamedTuple):
    """A position, counted from 0, and the text that is inserted around the typed characters."""

    path: str
    line: int
    column: int
    prefix: str
    suffix: str

    @property
    def broken_citation(self) -> str:
        return f"{self.path}#{_MISSING_ANCHOR}"


def find_spec_target(project: Project) -> tuple[Requirement, TypingTarget]:
    """Return the middle requirement of the spec with the most, and a position in its text."""
    requirements = [
        requirement for requirement in project.requirements if not requirement.is_retired
    ]
    [(path, _)] = Counter(requirement.spec.path for requirement in requirements).most_common(1)
    candidates = [requirement for requirement in requirements if requirement.spec.path == path]
    requirement = candidates[len(candidates) // 2]
    line, column, _ = requirement.definition.note_span
    # LSP counts UTF-16 code units.
    unit_count = len(project.files.read_line(path, line)[: column - 1].encode("utf-16-le")) // 2
    return requirement, TypingTarget(path, line - 1, unit_count, " ", f" [a](#{_MISSING_ANCHOR})")


class TypingSession:
    def __init__(self, client: Client, target: TypingTarget) -> None:
        """Open the document with the broken citation, and wait for its diagnostic."""
        self._client, self._target = client, target
        self._column = target.column + len(target.prefix)
        self._diagnostic_range: Message | None = None
        client.open(target.path, (client.root / target.path).read_text())
        client.insert_text(target.path, target.line, target.column, target.prefix + target.suffix)
        self._wait_for_moved_diagnostic()

    def measure_p95(self) -> float:
        samples_ms = []
        for _ in range(_KEYSTROKE_COUNT):
            time.sleep(_KEYSTROKE_INTERVAL_SECONDS)
            samples_ms.append(measure_ms(self.type_character))
        return compute_percentile(samples_ms, 95)

    def type_character(self) -> None:
        self._client.insert_text(self._target.path, self._target.line, self._column, "a")
        self._column += 1
        self._wait_for_moved_diagnostic()

    def _wait_for_moved_diagnostic(self) -> None:
        def has_moved(diagnostics: list[Message]) -> bool:
            previous_range = self._diagnostic_range
            ranges = (d["range"] for d in diagnostics if _MISSING_ANCHOR in d["message"])
            self._diagnostic_range = next(ranges, previous_range)
            return self._diagnostic_range != previous_range

        self._client.wait_for_diagnostics(self._target.path, has_moved)
