"""Separates Python code from strings and comments without parsing it."""

import re

from specrail_analyzers.patterns import compile_lazily, format_negated_class
from specrail_analyzers.text import ByteRange, get_line_range

# CPython's own limit for nested f-strings.
_MAX_NESTING = 150


def _expand_quotes(pattern: str) -> str:
    """Return `pattern` for both quote characters: Q is the opening quote and O the other one.

    B is any byte other than Q and a backslash.
    """
    return "|".join(
        pattern.replace("Q", quote)
        .replace("O", other)
        .replace("B", format_negated_class(f"{quote}\\"))
        for quote, other in ("\"'", "'\"")
    )


_LONG_TAIL = r"QQB*+(?:(?:\\.|Q(?!QQ))B*+)*+QQQ"
_SHORT_TAIL = r"(?!QQ)[^Q\\\n]*+(?:\\.[^Q\\\n]*+)*+Q"
_PLAIN = rf"Q(?<![fFtT]Q)(?<![fFtT][rR]Q)(?:{_SHORT_TAIL}|{_LONG_TAIL})"
# Most f-strings end where a plain string would, so their fields need no scan.
_SIMPLE_FIELD = r"\{(?:[^QO{}#\n\\]++|O[^QO{}\n\\]*+O)*+\}"
_SIMPLE_FORMATTED = rf"Q(?!QQ)(?:[^Q\\{{\n]++|\\[^{{]|\{{\{{|{_SIMPLE_FIELD})*+Q"
_LITERAL = rf"#[^\n]*+\n|{_expand_quotes(_PLAIN)}|{_expand_quotes(_SIMPLE_FORMATTED)}"
_PLAIN_CODE = format_negated_class("\"'#") + "*+"
_CODE = compile_lazily(f"{_PLAIN_CODE}(?:(?:{_LITERAL}){_PLAIN_CODE})*+".encode(), re.DOTALL)

_STRING = compile_lazily(_expand_quotes(f"Q(?:{_SHORT_TAIL}|{_LONG_TAIL})").encode(), re.DOTALL)
_FORMAT_PREFIX = compile_lazily(rb"(?<!\w)(?:[ft]r?|r[ft])\Z", re.IGNORECASE)
_TEXT_TOKEN = compile_lazily(rb"""\\[^{}]|\{\{|[{}"'\n]""", re.DOTALL)
_CODE_TOKEN = compile_lazily(rb"""\\\n|[][(){}:"'#\n]""")
_NEXT_LINE = compile_lazily(rb"(?:[ \t\f]*+(?:#[^\n]*+)?\n)*+\f*+([ \t]*+)")


class PythonLexer:
    """A forward-only lexer: callers must pass offsets in ascending order."""

    def __init__(self, source: bytes) -> None:
        self._source = source
        self._last_literal = (0, 0)
        self._code_offset = 0
        self._has_valid_fields = True

    def find_literal_at(self, offset: int) -> ByteRange | None:
        """Return the range of the string or comment at `offset`, or None if `offset` is in code."""
        while self._code_offset < offset:
            stop = _CODE.match(self._source, self._code_offset, offset).end()  # type: ignore[union-attr]
            if stop == offset:
                self._code_offset = offset
                return None
            self._code_offset = self._find_literal_end(stop)
            self._last_literal = (stop, self._code_offset)
        return self._last_literal if offset < self._code_offset else None

    def find_block_end(self, start: int, indent: int) -> int:
        """Return the end offset of the block whose header has `indent` and ends at `start`."""
        depth = 0
        while token := _CODE_TOKEN.search(self._source, start):
            start, text = token.end(), token[0]
            if text in b"\"'#":
                start = self._find_literal_end(token.start())
            elif text in b"([{":
                depth += 1
            elif text in b")]}":
                depth -= 1
            elif text == b"\n" and (line := _NEXT_LINE.match(self._source, start)):
                # An import cannot be inside brackets, so it implies an unclosed bracket.
                is_closed = depth <= 0 or self._source.startswith(
                    (b"import ", b"from "), line.end()
                )
                if is_closed and len(line[1]) <= indent:
                    return start
                start = line.end()
        return len(self._source)

    def _find_literal_end(self, start: int) -> int:
        source = self._source
        if source[start : start + 1] == b"#":
            return get_line_range(source, start)[1]
        if self._has_valid_fields and self._is_formatted(start):
            if end := self._find_formatted_end(start):
                return end
            # Retrying at each later f-string would take quadratic time on an invalid file.
            self._has_valid_fields = False
        if string := _STRING.match(source, start):
            return string.end()
        if len(quote := self._get_quote(start)) == 3:
            # The string is unterminated, and so is any later one. Lex the remainder as code.
            self._source = source[:start] + source[start:].replace(quote, b"   ")
        return get_line_range(source, start)[1]

    def _find_formatted_end(self, start: int) -> int | None:
        """Return the end offset of the f-string or t-string at `start`, or None if it is
        invalid.
        """
        source = self._source
        # Each entry is a quote for a string's text, ":" for a format spec, or an open bracket.
        stack = [self._get_quote(start)]
        position = start + len(stack[0])
        while stack:
            top = stack[-1]
            is_in_code = top in b"([{"
            token = (_CODE_TOKEN if is_in_code else _TEXT_TOKEN).search(source, position)
            if token is None or len(stack) > 2 * _MAX_NESTING:
                return None
            text, (token_start, position) = token[0], token.span()
            if not is_in_code:
                if text == b"{" or (text == b"{{" and top == b":"):
                    stack.append(b"{")
                    position = token_start + 1
                elif top == b":":
                    if text == b"}":
                        del stack[-2:]
                elif source.startswith(top, token_start):
                    position = token_start + len(stack.pop())
                elif text == b"\n" and len(top) == 1:
                    return None
            elif text in b"([{" or (text == b":" and top == b"{" and stack[-2] not in b"([{"):
                stack.append(text)
            elif text in b")]}":
                stack.pop()
            elif text == b"#":
                position = get_line_range(source, token_start)[1]
            elif text in b"\"'":
                if self._is_formatted(token_start):
                    stack.append(self._get_quote(token_start))
                    position = token_start + len(stack[-1])
                elif string := _STRING.match(source, token_start):
                    position = string.end()
                else:
                    return None
        return position

    def _is_formatted(self, start: int) -> bool:
        return bool(_FORMAT_PREFIX.search(self._source, max(0, start - 2), start))

    def _get_quote(self, start: int) -> bytes:
        quote = self._source[start : start + 1]
        return quote * 3 if self._source.startswith(quote * 3, start) else quote
