"""The full title under which a runner reports a test, as far as the source determines it."""

import re
from typing import NamedTuple

from specrail_analyzers.patterns import compile_lazily

# Represents title text that is known only at run time, such as a parameter.
WILDCARD = "\0"

_ESCAPE = compile_lazily(
    r"\\(?:u\{(?P<braced>[0-9a-fA-F]+)\}|(?P<hex>x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4})|(?P<other>.))",
    re.DOTALL,
)
_CONTROL_ESCAPES = dict(zip("nrtbfv0\n", [*"\n\r\t\b\f\v ", ""], strict=True))


class DeclaredTest(NamedTuple):
    """A test in a source file. `name` and `line` equal those of its `SourceTest`."""

    name: str
    line: int
    # The enclosing classes, suites or modules, outermost first, and then its own title.
    titles: tuple[str, ...]
    # If set, the tests that are declared up to this line are its sections, whose cases it shares.
    last_line: int = 0


def matches_title(pattern: str, title: str) -> bool:
    """Return whether `title` equals `pattern`, where each `WILDCARD` matches any text."""
    if WILDCARD not in pattern:
        return pattern == title
    prefix, *middle, suffix = pattern.split(WILDCARD)
    if not title.startswith(prefix):
        return False
    offset = len(prefix)
    for literal in middle:
        if (offset := title.find(literal, offset)) < 0:
            return False
        offset += len(literal)
    return title.endswith(suffix, offset)


def decode_javascript_string(text: str) -> str:
    """Return the value of the JavaScript string literal whose content is `text`."""

    def decode_escape(escape: re.Match[str]) -> str:
        if other := escape["other"]:
            return _CONTROL_ESCAPES.get(other, other)
        return chr(min(int(escape["braced"] or escape["hex"][1:], 16), 0x10FFFF) or 32)

    # The round trip through UTF-16 joins surrogate pairs.
    decoded = _ESCAPE.sub(decode_escape, text)
    return decoded.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
