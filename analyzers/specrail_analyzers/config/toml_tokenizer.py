"""An error-tolerant TOML tokenizer, for documents that are being edited."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from specrail_analyzers.config.file import KeyPath
from specrail_analyzers.patterns import compile_lazily

type TokenRole = Literal["header", "key", "value"]

# Marks the cursor. It is tokenized as a letter, so there is always a token at the cursor.
CURSOR = "\0"

_MAX_KEY_DEPTH = 8
_TOKEN = compile_lazily(
    r"""\#.*
      | \"\"\"(?s:\\.|.)*?(?:\"{3,5}|\Z) | '''(?s:.)*?(?:'{3,5}|\Z)
      | "(?P<basic>(?:\\.|[^"\n])*+)"? | '(?P<literal>[^'\n]*+)'?
      | (?P<bare>[\w\0-]++)
      | [][{},=\n]""",
    re.VERBOSE,
)


class Token(NamedTuple):
    role: TokenRole
    key: KeyPath
    """The key path of a value. For a segment of a key or header, the preceding segments."""
    text: str
    start: int
    is_quoted: bool
    is_inline: bool
    """Whether the token is inside an array or an inline table."""


def tokenize_toml(text: str) -> Iterator[Token]:
    table: KeyPath = ()
    key: KeyPath = ()
    role: TokenRole | None = "key"
    is_array = False
    table_counts: Counter[KeyPath] = Counter()
    # Each open bracket, with the key path of its table or of its current array item.
    brackets: list[tuple[str, KeyPath]] = []
    for match in _TOKEN.finditer(text):
        lexeme = match[0]
        if (group := match.lastgroup) and role:
            yield Token(
                role, key, match[group], match.start(group), group != "bare", bool(brackets)
            )
            key, role = (key, None) if role == "value" else (_extend_key(key, match[group]), role)
        elif lexeme == "\n" and not brackets:
            key, role = table, "key"
        elif role == "header":
            is_array |= lexeme == "["
            if lexeme == "]":
                table, role = (*key, table_counts[key]) if is_array else key, None
                table_counts[key] += 1
        elif lexeme == "[" and role == "key" and not brackets:
            key, role, is_array = (), "header", False
        elif lexeme == "=" and role == "key" and key != table:
            role = "value"
        elif lexeme in ("[", "{") and role == "value":
            key, role = (_extend_key(key, 0), "value") if lexeme == "[" else (key, "key")
            brackets.append((lexeme, key))
        elif lexeme == "," and brackets:
            bracket, key = brackets.pop()
            if bracket == "[" and isinstance(key[-1], int):
                key = (*key[:-1], key[-1] + 1)
            role = "value" if bracket == "[" else "key"
            brackets.append((bracket, key))
        elif lexeme in ("]", "}") and brackets:
            role = None
            brackets.pop()


def _extend_key(key: KeyPath, part: str | int) -> KeyPath:
    """Append `part`, up to `_MAX_KEY_DEPTH`. Without the limit, a line of dots is quadratic."""
    return (*key, part)[:_MAX_KEY_DEPTH]
