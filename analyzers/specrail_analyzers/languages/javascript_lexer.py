"""Separates JavaScript code from comments and strings, as far as that needs no grammar.

Whether `/` starts a regular expression, and `<` a JSX element, depends on the grammar. The lexer
stops at the first such token that could matter, and leaves the remaining offsets to a parser.
"""

import re
from collections.abc import Iterable
from functools import cache

lazy from specrail_analyzers.languages.syntax import Region

_COMMENT = r"//[^\n]*+\n|/\*[^*]*+(?:\*(?!/)[^*]*+)*+\*/|\A#![^\n]*+\n"
# A template counts only if its substitutions can contain no literal and no import.
_TEMPLATE = r"""`(?:[^`\\$]++|\\.|\$(?!\{)|\$\{[^`"'{}/<]*+\})*+`"""
_QUOTED = r"Q[^Q\\\n]*+(?:\\.[^Q\\\n]*+)*+Q"
_STRING = "|".join((_QUOTED.replace("Q", '"'), _QUOTED.replace("Q", "'"), _TEMPLATE))
# No operand precedes such a `/`, so it is not a division.
_REGEX = (
    r"(?:(?<=[(\[])|(?<=[,=:&|?] ))/(?![/*])"
    r"(?:[^/\\\[\n]++|\\[^\n]|\[(?:[^\]\\\n]++|\\[^\n])*+\])++/"
)
# Whether it is a division or a regular expression, the next line starts in code.
_LINE_AFTER_SLASH = r"""/(?![/*])(?:[^\n"'`/<]++|/(?!\*))*+\n"""


def classify_leading_offsets(
    source: bytes, offsets: Iterable[int], *, has_jsx: bool
) -> list[Region]:
    """Return the region of each of the ascending `offsets` before the first ambiguous token."""
    regions: list[Region] = []
    position = 0
    for offset in offsets:
        if position > offset:
            regions.append(regions[-1])
            continue
        position = _compile_code_pattern(has_jsx).match(source, position, offset).end()  # type: ignore[union-attr]
        if position == offset:
            regions.append("code")
        elif literal := _compile_literal_pattern().match(source, position):
            regions.append("comment" if literal["comment"] else "string")
            position = literal.end()
        else:
            break
    return regions


@cache
def _compile_code_pattern(has_jsx: bool) -> re.Pattern[bytes]:
    """Return a pattern for a run of code, with any whole literals in it."""
    plain_code = rf"""[^"'`/#{"<" if has_jsx else ""}]*+"""
    tokens = rf"{_COMMENT}|{_STRING}|{_REGEX}|{_LINE_AFTER_SLASH}|#(?=\w)"
    return re.compile(f"{plain_code}(?:(?:{tokens}){plain_code})*+".encode(), re.DOTALL)


@cache
def _compile_literal_pattern() -> re.Pattern[bytes]:
    return re.compile(f"(?P<comment>{_COMMENT})|{_STRING}|{_REGEX}".encode(), re.DOTALL)
