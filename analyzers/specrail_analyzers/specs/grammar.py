"""The grammar of ID lists, short forms and ranges, shared by specs, code and commit messages."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Literal, NamedTuple

from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.ids import (
    ID_START,
    NESTING,
    NUMBERED,
    NUMBERED_WORDS,
    get_id_pattern,
    split_id,
)

# A larger range cites only its two endpoints.
MAX_RANGE_SIZE = 60

# "short" abbreviates relative to the previous ID, and "implied" is inside a range. "loose" may not
# be a citation at all, so it never produces a diagnostic.
type CitationForm = Literal["full", "short", "implied", "loose"]


class Token(NamedTuple):
    id: str
    start: int
    end: int
    form: CitationForm
    # The offsets of the enclosing list, including a leading word such as "Requirements:".
    list_start: int
    list_end: int = 0


_EMPHASIS = r"[`*]{0,3}"
_SEPARATOR = compile_lazily(
    rf"{_EMPHASIS}(?:(?P<range> ?(?:\.\.\.?|…) ?|-|–|—|〜|~| (?:to|through|thru|–|-|~) )"
    rf"|(?P<slash> ?/ ?)|,? (?:and|or|&|\+) |, ?|、|，){_EMPHASIS}".encode()
)
# A remark on one item of a list, as in `1.1 (API), 1.6`.
_ANNOTATION = compile_lazily(
    rf"{_EMPHASIS} ?(?:\((?:[^()]|\([^()]{{0,80}}+\)){{1,200}}+\)|\[[^][]{{1,200}}+\]"
    r"|（(?:(?!）).){1,200}+）)".encode()
)
# What follows the first digits of an ID in a glob, a regular expression or a template.
_WILDCARD = compile_lazily(rb"\[\d++[-,\d]*+\](?![(\[])|\{\d|\\d|\\\*|\.\*(?!\*)")
# These are also punctuation, so they are wildcards only after fewer than three digits.
_SHORT_NUMBER_WILDCARD = compile_lazily(r"\?|\.\.|…|\.[xX]\b|[#$%{]|<[a-zA-Z]>".encode())
_SHORT_NUMBER = compile_lazily(r"(?<![\d.])\d{1,2}([xn]?)\Z")
_ASTERISKS = compile_lazily(rb"\*++(?!/)")
_OPEN_EMPHASIS = compile_lazily(rb"(?<![\w*/])\*(?:\*\*)?(?:[^\s*](?:[^*]|\*\*)*+)?\Z")
_MAX_EMPHASIS_LENGTH = 200
# The rest of an ID that was wrapped, after any indentation and diff marker.
_WRAPPED_DIGITS = compile_lazily(rb"[ \t]*+\n[ \t>]*+[-+]?\d++(?![.)] )")
_END = r"(?![A-Za-z0-9%]|\.\d)"
_SHORT = compile_lazily(
    rf"([A-Z]{{0,2}})(\d{{1,9}}+)({NESTING}[a-z]?){_END}|\.\d{{1,4}}+{_END}".encode()
)
_NUMBER = r"\d{1,3}+(?:[A-Z]?\.\d{1,3}+)?(?![A-Za-z0-9]|\.\d)"
# `R4.5` abbreviates "Requirement 4.5". Any further number is a clause of that criterion.
ABBREVIATED_NUMBER = r"R([1-9]\d?\.\d{1,2}+)(?![A-Za-z0-9%])"
_ABBREVIATED = compile_lazily(ABBREVIATED_NUMBER.encode())
_NEXT_NUMBER = compile_lazily(f"({_NUMBER})".encode())
NUMBERED_SEPARATOR = r"[*_]{0,2} ?(?::|：)?[*_]{0,2} ?(?:(?:bugfix|requirements)\.md )?"
# Matches `spec: mail/1.2` from its second letter, which is lowercase in `Spec` and `spec` alike.
KEY_PREFIX = r"""pec(?:: ?|\(["'])[\w.-]++/"""
_LOOSE_OR_NUMBERED = (
    rf"(?P<loose>[A-Z]{{1,2}}\d{{2,9}}+{NESTING}{_END}|R\d\.\d)"
    rf"|(?:Depends(?: on)?:?|Requires:?|After)[*` ]{{1,5}}(?P<sibling>\.\d{{1,4}}+{_END})"
    rf"|(?:{'|'.join(NUMBERED_WORDS.values())}){NUMBERED_SEPARATOR}(?P<number>{_NUMBER})"
    rf"|[Ss]{KEY_PREFIX}(?P<keyed>{_NUMBER})"
)
# A shorter gap between two IDs of a list cannot hold an annotation with a third.
_MIN_ANNOTATION_LENGTH = 5
_HEAD_GROUPS = ("full", "loose", "sibling", "number", "keyed")
# The first byte of an ID, of `spec:`, and of "Requirement" in each language.
_FIRST_BYTE = b"[A-Zs%b]" % bytes(word.encode()[0] for word in NUMBERED_WORDS)


class CitationGrammar:
    def __init__(self, custom_pattern: str | None) -> None:
        self.id = re.compile(get_id_pattern(custom_pattern).encode())
        head = rf"{ID_START}(?:(?P<full>{get_id_pattern(custom_pattern)})|{_LOOSE_OR_NUMBERED})"
        first_byte = b"(?s:.)" if custom_pattern else _FIRST_BYTE
        # Matches the first byte of a head. `re` is much faster if a pattern starts with a set.
        self._start = re.compile(b"%b(?<=(?=%b)(?s:.))" % (first_byte, head.encode()))

    def iter_tokens(self, source: bytes, start: int, end: int) -> Iterator[Token]:
        """Yield the IDs in the single line `source[start:end]`."""
        first_id = latest_id = ""
        line_start = start
        while match := self._start.search(source, start, end):
            group = next(filter(match.group, _HEAD_GROUPS))
            start = match.end(group)
            if head := self._parse_head(match, group, first_id, latest_id):
                id_list = self._parse_list(source, head, end)
                start = id_list[-1].end
                for token in id_list:
                    form = "loose" if _is_incomplete(source, token, line_start) else token.form
                    yield Token(token.id, token.start, token.end, form, token.list_start, start)
                for previous, following in pairwise(id_list):
                    if following.start - previous.end > _MIN_ANNOTATION_LENGTH:
                        yield from self.iter_tokens(source, previous.end, following.start)
                if match["full"]:
                    first_id, latest_id = first_id or head.id, id_list[-1].id

    def _parse_head(
        self, match: re.Match[bytes], group: str, first_id: str, latest_id: str
    ) -> Token | None:
        text = match[group].decode(errors="replace")
        identifier: str | None = text
        form: CitationForm = "full"
        if group == "loose":
            identifier, form = latest_id and _expand_short_form(latest_id, text, "loose"), "loose"
            if not identifier and (number := _ABBREVIATED.match(match.string, match.start())):
                return Token(number[1].decode(), *number.span(1), "full", match.start())
        elif group == "sibling":
            identifier, form = first_id and _expand_short_form(first_id, text, "list"), "short"
        elif group == "number" and "." not in text:
            form = "loose"
        list_start = match.start(group if group in ("sibling", "keyed") else 0)
        return Token(identifier, *match.span(group), form, list_start) if identifier else None

    def _parse_list(self, source: bytes, head: Token, end: int) -> list[Token]:
        id_list = [head]
        while True:
            last = id_list[-1]
            annotation = _ANNOTATION.match(source, last.end, end)
            separator = _SEPARATOR.match(source, annotation.end() if annotation else last.end, end)
            if (
                separator is None
                or (token := self._parse_next(source, separator, end, last)) is None
            ):
                break
            # A full ID starts its own list, because the annotation may name the previous feature.
            if annotation and (token.form == "full" or separator["range"]):
                break
            if separator["range"]:
                implied_ids = _expand_range(last.id, token.id)
                id_list += [
                    Token(i, last.start, token.end, "implied", head.list_start) for i in implied_ids
                ]
            id_list.append(token._replace(form="loose") if head.form == "loose" else token)
        return id_list

    def _parse_next(
        self, source: bytes, separator: re.Match[bytes], end: int, last: Token
    ) -> Token | None:
        offset = separator.end()
        if split_id(last.id)[0] == NUMBERED:
            abbreviated = _ABBREVIATED.match(source, offset, end)
            match = abbreviated or _NEXT_NUMBER.match(source, offset, end)
            if match and (b"." in match[1] or "." not in last.id):
                # In `R5.3, 5.7` the second number may be a section of another document.
                is_uncertain = not (abbreviated or separator["range"]) and _ABBREVIATED.match(
                    source, last.list_start
                )
                form: CitationForm = "loose" if is_uncertain else "short"
                return Token(match[1].decode(), *match.span(1), form, last.list_start)
        elif match := self.id.match(source, offset, end):
            return Token(match[0].decode(errors="replace"), *match.span(), "full", last.list_start)
        elif match := _SHORT.match(source, offset, end):
            # In `SC-005 and 087 FR-012`, the number is the feature of the next ID.
            is_before_id = source.startswith(b" ", match.end()) and match[0].isdigit()
            if is_before_id and self.id.match(source, match.end() + 1, end):
                return None
            is_tight = separator["slash"] or (separator["range"] and b" " not in separator["range"])
            short = match[0].decode()
            if identifier := _expand_short_form(last.id, short, "tight" if is_tight else "list"):
                return Token(identifier, *match.span(), "short", last.list_start)
        return None


@cache
def get_grammar(custom_pattern: str | None) -> CitationGrammar:
    return CitationGrammar(custom_pattern)


def _is_incomplete(source: bytes, token: Token, line_start: int) -> bool:
    """Return whether `token` is only the start of an ID: a wildcard, a placeholder or wrapped."""
    if _WILDCARD.match(source, token.end):
        return True
    if (asterisks := _ASTERISKS.match(source, token.end)) and len(asterisks[0]) % 2:
        # An odd asterisk is a wildcard unless it closes emphasis.
        search_start = max(line_start, token.start - _MAX_EMPHASIS_LENGTH)
        return not _OPEN_EMPHASIS.search(source, search_start, token.start)
    short_number = _SHORT_NUMBER.search(token.id)
    if short_number is None:
        return False
    is_wrapped = short_number[0][0] == "0" and _WRAPPED_DIGITS.match(source, token.end)
    return bool(short_number[1] or is_wrapped or _SHORT_NUMBER_WILDCARD.match(source, token.end))


def _expand_short_form(
    previous_id: str, short: str, separator_kind: Literal["tight", "list", "loose"]
) -> str | None:
    """Return the ID that `short` abbreviates after `previous_id`, or None if that is
    implausible.
    """
    if short[0] == ".":
        return previous_id.rpartition(".")[0] + short if "." in previous_id else None
    prefix, tag, number = split_id(previous_id)
    short_tag = short[: len(short) - len(short.lstrip("ABCDEFGHIJKLMNOPQRSTUVWXYZ"))]
    if len(prefix) == 1 or (short_tag != tag and (short_tag or separator_kind == "loose")):
        return None
    if short_tag:
        return prefix + short
    # In `FR-100, 250 items` the second number is not an ID. Zero padding or a separator without
    # spaces indicates that it is.
    has_same_width = _count_leading_digits(short) == _count_leading_digits(number)
    is_id = has_same_width and (separator_kind == "tight" or short[0] == "0")
    return prefix + tag + short if is_id else None


def _count_leading_digits(number: str) -> int:
    return len(number) - len(number.lstrip("0123456789"))


def _expand_range(low: str, high: str) -> list[str]:
    (head, first), (other_head, last) = _split_last_number(low), _split_last_number(high)
    if head != other_head or not first or not last or int(last) - int(first) >= MAX_RANGE_SIZE:
        return []
    return [f"{head}{number:0{len(first)}}" for number in range(int(first) + 1, int(last))]


def _split_last_number(identifier: str) -> tuple[str, str]:
    head = identifier.rstrip("0123456789")
    return head, identifier[len(head) :][:9]
