"""Classifies the text of a task or a heading: optional, deferred, cancelled or verification."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import lru_cache

from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import ByteRange, RangeSet

# An edit parses its whole file again, but changes the text of one task.
_CACHE_SIZE = 2048

_POSTPONED = (
    r"deferred|postponed|descoped|out[ -]of[ -]scope|not in scope|on hold|future work"
    r"|not (?:yet )?(?:done|implemented|started|built)"
)
_DEFERRED = rf"{_POSTPONED}|blocked|partial(?:ly done)?|skipped"
_CANCELLED = r"cancell?ed|dropped|superseded|obsolete|withdrawn|won't (?:do|fix)|not needed|n/a"
_OPTIONAL = r"optional|opcional|optionnel|stretch(?: goal)?|nice[ -]to[ -]have|任意|可选"


class _Label:
    """Matches `words` as a label, as in `(deferred)`, and not within a sentence."""

    def __init__(self, words: str) -> None:
        self._words = re.compile(words.encode())
        self._pattern = re.compile(
            rf"(?:(?:^|[(\[]|\*\*|(?:—|–| -) )(?i:{words})|(?<= )(?:{words.upper()}))"
            r"(?= ?(?:[)\]:.,;*]|—|–|- |\Z)| (?:to|until|by|because|for) )".encode()
        )

    def search(self, text: bytes) -> re.Match[bytes] | None:
        # The first search is several times faster, and rules out most texts.
        return self._words.search(text.lower()) and self._pattern.search(text)


_DEFERRED_LABEL = _Label(_DEFERRED)
_CANCELLED_LABEL = _Label(_CANCELLED)
_OPTIONAL_LABEL = _Label(_OPTIONAL)
_CITATION = r"(?:[A-Z]{2}-[A-Z]?\d|FR\d|[Rr]equirements?:? \d)"
_CITATION_START = r"(?:[A-Z]{2,12}-|FR\d)"
_DEFERRAL = compile_lazily(
    # Before a noun these words describe the product, as in "deferred loading".
    rf"\b(?i:{_POSTPONED}|(?:left|moved) (?:for|to) (?:a )?(?:later|future|follow-up)(?: \w++)?)\b"
    r"(?! (?!(?:to|until|by|because|for|in|here|and|from|as)\b)[a-z`]|[-_`])"
    # Words such as "skipped" usually describe the product, unless they are next to an ID.
    rf"|(?<=\d)\)? (?:is |are |was |were |— |– |- |\()?(?i:{_DEFERRED}|{_CANCELLED}|excluded)"
    r"(?= ?[).,;:]|\s*+\Z| (?:to|by|for|because) )"
    rf"|\b(?P<prefix>(?i:{_DEFERRED}|{_CANCELLED}|defers?|except(?: for)?|excluding|but not"
    rf"|depends on|blocked by)):? (?={_CITATION_START})".encode()
)
# Only the first clause counts, because later ones exclude details of the requirement.
_DEFERRAL_STATEMENT = compile_lazily(
    rb"(?:(?!\b(?:must|shall|should|when|if|while|that|which)\b)[^.;])*?"
    rb"\b(?:is|are)\s+(?:explicitly\s+)?(?:out[\s-]+of[\s-]+scope|not\s+in\s+scope|descoped"
    rb"|(?:deferred|postponed)\s+(?:to|until)\s+(?:an?\s+|the\s+)?(?:later|future|v\d|phase))",
    re.IGNORECASE,
)
_REMOVAL = compile_lazily(r"(?:remove|delete|drop|rename|move|split|replace)\b", re.IGNORECASE)
_DEFERRED_HEADING = compile_lazily(
    rb"(?:^|[:(\[] ?)\W*(?:deferred|postponed|out[ -]of[ -]scope|not in scope|non-goals|backlog"
    rb"|future(?: work| enhancements?)?|post-mvp)(?: tasks| items| work| requirements)?"
    rb"(?! (?!to |until )[a-z])\b",
    re.IGNORECASE,
)
_CLAUSE_END = compile_lazily(r";|\.\s|\),|\s(?:—|–)\s|\n\s*[-*+|] ".encode())
_PARENTHESES = compile_lazily(rb"\([^()]*+\)")
_HAS_CITATION = compile_lazily(_CITATION.encode())
_VERIFICATION = compile_lazily(
    r"(?:(?:final|full|manual(?:ly)?|focused|re)[ -]?)*"
    r"(?:run|verif(?:y|ication|icar)|validat(?:e|ion)|validar|confirm(?:ar)?|check(?:point)?|review"
    r"|audit|inspect|read|record|reconcile|seal|measure|commit|push|merge|archive|smoke|gates?"
    r"|rodar|executar|conferir|ejecutar)\b",
    re.IGNORECASE,
)


@lru_cache(maxsize=_CACHE_SIZE)
def is_deferred(text: bytes) -> bool:
    return _has_label(_DEFERRED_LABEL, text)


@lru_cache(maxsize=_CACHE_SIZE)
def is_cancelled(text: bytes) -> bool:
    return text.startswith(b"~~") or _has_label(_CANCELLED_LABEL, text)


def is_excluded(text: bytes) -> bool:
    """Return whether a requirement's `text` excludes it, with a label or a statement."""
    return (
        is_deferred(text)
        or is_cancelled(text)
        or is_optional(text)
        or b"NEEDS CLARIFICATION" in text
        or bool(_DEFERRAL_STATEMENT.match(text))
    )


@lru_cache(maxsize=_CACHE_SIZE)
def is_optional(text: bytes) -> bool:
    return bool(_OPTIONAL_LABEL.search(text))


def is_deferred_heading(title: bytes) -> bool:
    return bool(_DEFERRED_HEADING.search(title))


def is_verification(title: str) -> bool:
    """Return whether `title` starts with a verb such as "Run" or "Review"."""
    return bool(_VERIFICATION.match(title))


def is_removal(title: str) -> bool:
    """Return whether `title` starts with a verb such as "Delete" or "Rename"."""
    return bool(_REMOVAL.match(title))


@lru_cache(maxsize=_CACHE_SIZE)
def find_deferred_clauses(text: bytes) -> tuple[ByteRange, ...]:
    """Return the range of each clause that cites a requirement in order to exclude it."""
    return tuple(_iter_deferred_clauses(text))


def _iter_deferred_clauses(text: bytes) -> Iterator[ByteRange]:
    citations = [match.start() for match in _HAS_CITATION.finditer(text)]
    if not citations:
        return
    boundaries = [0, *(match.end() for match in _CLAUSE_END.finditer(text)), len(text)]
    parentheses = RangeSet(match.span() for match in _PARENTHESES.finditer(text))

    def has_citation(start: int, end: int) -> bool:
        return bisect_left(citations, start) < bisect_left(citations, end)

    for match in _DEFERRAL.finditer(text):
        offset = match.end() - 1
        index = bisect_right(boundaries, offset)
        start, end = boundaries[index - 1 : index + 1]
        if (enclosing := parentheses.find_enclosing(offset)) and has_citation(*enclosing):
            start, end = enclosing
        elif not has_citation(start, end) and match.start() <= start + len("**"):
            # In "FR-002 — deferred" the citation precedes the separator.
            start = boundaries[max(0, index - 2)]
        if has_citation(start, end):
            yield (match.start() if match["prefix"] else start), end


def _has_label(label: _Label, text: bytes) -> bool:
    """Return whether `label` applies to all of `text`, and not to a citation that follows it."""
    match = label.search(text)
    return match is not None and not re.match(rb":? ?[A-Z]{2,}-\d", text[match.end() :])
