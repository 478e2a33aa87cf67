"""Terminal output: colors, display widths, and untrusted text made safe to print."""

import os
import sys
from collections.abc import Callable, Mapping
from typing import Literal
lazy import json
lazy from unicodedata import combining, east_asian_width

from specrail_analyzers.formatting import escape_control_characters

type Style = Literal["bold", "dim", "red", "green", "yellow", "blue"]
type Colorizer = Callable[[str, Style], str]

_ANSI_STYLES = {"bold": "1", "dim": "2", "red": "1;31", "green": "32", "yellow": "33", "blue": "34"}
# Emoji sequences and several scripts need these, and they cannot move the cursor.
_ZERO_WIDTH_JOINERS = "\u200c\u200d"


def colorize(text: str, style: Style) -> str:
    """Return `text` in `style`, or unchanged if color is disabled for stdout."""
    return get_colorizer()(text, style)


def get_colorizer() -> Colorizer:
    """Return an equivalent of `colorize` that does not inspect stdout on each call."""
    if _is_color_enabled():
        return lambda text, style: f"\x1b[{_ANSI_STYLES[style]}m{text}\x1b[0m"
    return lambda text, style: text


def to_single_line(text: str) -> str:
    """Return `text` with each control character replaced by a space.

    A file's content or name must not be able to move the cursor or to forge a line of output.
    Bytes of a file name that are not valid UTF-8 stay visible as escapes.
    """
    if text.isprintable():
        return text
    encodable_text = text.encode(errors="backslashreplace").decode()
    return escape_control_characters(encodable_text, keep=_ZERO_WIDTH_JOINERS, replacement=" ")


def get_display_width(text: str) -> int:
    """Return the number of terminal columns that `text` occupies."""
    if text.isascii():
        return len(text)
    return sum(
        2 if east_asian_width(character) in "WF" else 1
        for character in text
        if not combining(character)
    )


def print_to_stderr(text: str) -> None:
    print(escape_control_characters(text), file=sys.stderr, flush=True)


def print_json(content: Mapping[str, object], *, indent: int | None = 2) -> None:
    """Print `content` as a JSON object, with the version of the output format first."""
    print(json.dumps({"version": 1, **content}, indent=indent))


def _is_color_enabled() -> bool:
    if os.getenv("NO_COLOR"):
        return False
    return bool(os.getenv("FORCE_COLOR")) or (sys.stdout.isatty() and os.getenv("TERM") != "dumb")
