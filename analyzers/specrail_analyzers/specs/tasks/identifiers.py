"""Finds the identifiers that the text of a task or a requirement names in code spans."""

import re

from specrail_analyzers.patterns import compile_lazily

_CODE_SPAN = compile_lazily(r"`([^`]++)`")
# A name with an optional qualifier, arguments or value, such as `cart.add_item(item)`.
_QUALIFIED_NAME = compile_lazily(r"(?:\w++(?:\.|::))*+(\w++)(?: ?[(:=].*)?", re.ASCII | re.DOTALL)
_WORD_BOUNDARY = compile_lazily(r"[a-z0-9][A-Z]|[A-Za-z0-9]_[A-Za-z]")
_WORD = compile_lazily(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def find_identifiers(text: str) -> tuple[str, ...]:
    """Return the identifiers in `text` that have several words. A single word is too common."""
    matches = filter(None, map(_QUALIFIED_NAME.fullmatch, _CODE_SPAN.findall(text)))
    return tuple(dict.fromkeys(match[1] for match in matches if _WORD_BOUNDARY.search(match[1])))


def split_words(text: str) -> list[str]:
    """Return the lowercase words of `text`, including those within its identifiers."""
    return [word.lower() for word in _WORD.findall(text)]
