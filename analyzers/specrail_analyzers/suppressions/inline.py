"""Scans for `specrail: ignore[code] reason`, on a diagnostic's line or alone above it."""

import re

from specrail_analyzers.diagnostics import Location
from specrail_analyzers.languages.file_types import is_markdown
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.suppressions import DIRECTIVE_PREFIX
from specrail_analyzers.suppressions.model import Suppression
from specrail_analyzers.text import LineIndex, RangeSet, decode
from specrail_analyzers.workspace.file_source import Scanner
lazy from specrail_analyzers.languages.embedded_scripts import iter_esm_ranges
lazy from specrail_analyzers.languages.markdown import MarkdownDocument
lazy from specrail_analyzers.languages.registry import create_syntax

_DIRECTIVE = compile_lazily(
    DIRECTIVE_PREFIX + rb"[ \t]*+ignore\b(?:[ \t]*+\[([^][\n]*+)\])?([^\n]*+)"
)
_COMMENT_START = compile_lazily(rb"(?:#|//|/\*|\*|--|<!--|;|%|\.\.)[ \t]*\Z")
_COMMENT_ONLY_LINE = compile_lazily(rb"[ \t]*+(?:#|//|\{?/\*+|\*|--|<!--|;|%|\.\.)[ \t]*")
_OWNER = compile_lazily(r"\bowner(?: ?= ?|: )([^\s,;()]++)", re.IGNORECASE)
# Also matches a date in the reason, such as "until 2030-01-31".
_REVIEW_DATE = compile_lazily(
    r"\b(?:review(?:[ _-]by)?|until|expires)(?: ?= ?|:? (?=\d++[-/.]\d++[-/.]\d))([\w/.-]*\w)",
    re.IGNORECASE,
)


def _scan_suppressions(path: str, source: bytes) -> list[Suppression]:
    if DIRECTIVE_PREFIX not in source:
        return []
    source, directives = _find_comment_directives(path, source)
    line_index = LineIndex(source)
    suppressions: list[Suppression] = []
    for match in reversed(directives):
        span = line_index.get_span(*match.span())
        line: int | None = span.line
        if _COMMENT_ONLY_LINE.fullmatch(
            source, source.rfind(b"\n", 0, match.start()) + 1, match.start()
        ):
            # Several may be stacked above one line.
            is_stacked = suppressions and suppressions[-1].location.span.line == span.line + 1
            line = suppressions[-1].line if is_stacked else span.line + 1
        details = _parse_details(decode(re.split(rb"-->|\*/", match[2])[0]))
        codes = decode(match[1] or b"").replace(",", " ").split() or [""]
        suppressions += [Suppression(Location(path, span), code, *details, line) for code in codes]
    return suppressions[::-1]


def _parse_details(text: str) -> tuple[str, str, str]:
    """Return the reason, the owner and the review date in `text`."""
    owner = match[1] if (match := _OWNER.search(text)) else ""
    review_date = match[1] if (match := _REVIEW_DATE.search(text)) else ""
    reason = _REVIEW_DATE.sub("", _OWNER.sub("", text))
    return re.sub(r"\([\s,;]*+\)", "", reason).strip(" \t:,;-"), owner, review_date


def _find_comment_directives(path: str, source: bytes) -> tuple[bytes, list[re.Match[bytes]]]:
    """Return the parsed source, and its directives outside strings and code samples."""
    if is_markdown(path):
        markdown = MarkdownDocument(source)
        esm_ranges = iter_esm_ranges(markdown.source) if path.endswith(".mdx") else ()
        comments = RangeSet([*markdown.comments, *esm_ranges])
        return markdown.source, [
            m for m in _find_directives(markdown.source) if comments.find_enclosing(m.start())
        ]
    directives = _find_directives(source)
    regions = create_syntax(path, source).classify_offsets(
        [directive.start() for directive in directives]
    )
    return source, [m for m, region in zip(directives, regions, strict=True) if region != "string"]


def _find_directives(source: bytes) -> list[re.Match[bytes]]:
    return [
        directive
        for directive in _DIRECTIVE.finditer(source)
        if _COMMENT_START.search(source, max(0, directive.start() - 12), directive.start())
    ]


INLINE_SUPPRESSION_SCANNER = Scanner("suppressions", _scan_suppressions)
