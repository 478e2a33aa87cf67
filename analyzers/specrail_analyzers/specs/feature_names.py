"""Finds candidate feature names in text: `002-mail`, `Spec 012`, `Feature: cart`.

The scan does not know which features exist. A feature number is normalized to `#12`.
"""

import re
import string
import sys

from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import decode

# The further features of a list, as in `Spec 001/002` or `specs 001, 002 and 003`. Only a number
# with a leading zero follows a word or a comma, because another may be a count.
_NUMBER_LIST = rb"((?:/\d{3}\b|(?: ?[+&,]|,? and) ?0\d\d\b)*+)"
# Two patterns, because `re` is fast only when a pattern starts with a literal.
_KEYWORD_PATTERNS = [
    compile_lazily(cue + rb"[ /:#*`_-]{1,5}+(\w[\w-]*+)" + _NUMBER_LIST)
    for cue in (rb"pec(?<=\b[Ss]pec)s?", rb"eature(?<=\b[Ff]eature)")
]
_ABBREVIATED_NUMBER = compile_lazily(rb"S(?<![\w-]S)(0\d\d)(?= [A-Z]+-\d)")
_TIMESTAMP = compile_lazily(r"(\d{8}(?:-?\d{4}(?:\d\d)?)?|\d{4}-\d\d-\d\d)-(.+)")
_DIGITS = compile_lazily(rb"\d+")
_DIRECTORY = compile_lazily(rb"[\w.-]++(?:/[\w.-]++)++")
_DIRECTORY_BYTES = (string.ascii_letters + string.digits + "_./-").encode()
_NUMBER_PREFIX = compile_lazily(rb"(?i:spec|feature)-(?=\d)|S(?=0\d\d$)")
# One part of a numbered feature, as in `Spec 109-b`.
_FEATURE_PART = compile_lazily(rb"pec(?<=\b[Ss]pec) (\d{3})-[a-z](?![\w-])")
_HYPHEN = compile_lazily(rb"-(?<=[a-z0-9]-)[a-z][a-z0-9-]*+")
_SLUG_BYTES = (string.ascii_lowercase + string.digits + "-").encode()
_PUNCTUATION_TABLE = bytes.maketrans(b"/#:,([`*\"'_", b" " * 11)
_KEYWORDS = (b"spec", b"specs", b"feature")
_FILLER = compile_lazily(rb"US\d+|T\d+|spec\.md|requirements\.md|s|\xc2\xa7")
_TRAILING_NAME = compile_lazily(
    rb"[`*]*+ ?(?:\(|\xef\xbc\x88|,? ?(?:from|of|in) )[`*]*+((?i:spec|feature)[ /-])?(\w[\w-]*+)"
    rb"(?![ ,/]*+[A-Z]+-\d)"
)


def find_feature_names(source: bytes, start: int, end: int) -> tuple[str, ...]:
    names: set[str] = set()
    for pattern in _KEYWORD_PATTERNS:
        for name, number_list in pattern.findall(source, start, end):
            names.update(map(normalize_name, (name, *_DIGITS.findall(number_list))))
    for pattern in (_ABBREVIATED_NUMBER, _FEATURE_PART):
        for number in pattern.findall(source, start, end):
            names.add(normalize_name(number))
    for tail in _HYPHEN.finditer(source, start, end):
        earliest = max(start, tail.start() - 80)
        head = earliest + len(source[earliest : tail.start()].rstrip(_SLUG_BYTES))
        names.add(decode(source[head : tail.end()]).strip("-"))
    return tuple(sorted(map(sys.intern, names))) if names else ()


def find_adjacent_names(source: bytes, line_start: int, start: int, end: int) -> tuple[str, ...]:
    """Return the names directly before and after the ID list `source[start:end]`."""
    names = []
    preceding = source[max(line_start, start - 120) : start]
    text = preceding.rstrip(b"/ `:#")
    if directory := _DIRECTORY.fullmatch(text, len(text.rstrip(_DIRECTORY_BYTES))):
        names.append(re.sub(r"/(?:spec|requirements)\.md$", "", normalize_name(directory[0])))
    names += [
        f"#{int(part[1])}"
        for part in _FEATURE_PART.finditer(preceding)
        if not preceding[part.end() :].strip(b" (")
    ]
    words = preceding.translate(_PUNCTUATION_TABLE).split()
    while words and _FILLER.fullmatch(words[-1]):
        words.pop()
    if words:
        prefix = _NUMBER_PREFIX.match(words[-1])
        word = words[-1][prefix.end() :] if prefix else words[-1]
        follows_keyword = word != words[-1] or b"".join(words[-2:-1]).lower() in _KEYWORDS
        # A bare number names a feature only if it is zero-padded.
        if follows_keyword or not word.isdigit() or (len(word) == 3 and word.startswith(b"0")):
            names.append(normalize_name(word))
    if (trailing_match := _TRAILING_NAME.match(source, end)) and (
        trailing_match[1] or not trailing_match[2].isdigit()
    ):
        names.append(normalize_name(trailing_match[2]))
    return tuple(names)


def get_feature_aliases(directory_name: str) -> list[str]:
    """Return the normalized names that refer to the feature in `directory_name`."""
    name = directory_name.lower()
    if timestamped := _TIMESTAMP.fullmatch(name):
        return [name, timestamped[1], timestamped[2]]
    number = re.match(r"\d{1,4}(?=-\D)", name)
    return [name, f"#{int(number[0])}"] if number else [name]


def normalize_name(word: bytes) -> str:
    return f"#{int(word)}" if word.isdigit() and len(word) < 5 else decode(word).lower()
