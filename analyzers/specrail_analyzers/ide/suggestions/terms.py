"""Splits prose and code into search terms."""

import re
from functools import lru_cache
from itertools import chain

from specrail_analyzers.specs.ids import ID, ID_START

_ID = re.compile(ID_START + ID)
# Chinese, Japanese and Korean text is indexed as overlapping pairs of characters.
_CJK_CHARACTERS = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_TOKEN = re.compile(rf"[{_CJK_CHARACTERS}]++|[^\W{_CJK_CHARACTERS}]++")
_CJK_CHARACTER = re.compile(f"[{_CJK_CHARACTERS}]")
_WORD = re.compile(r"[A-Z]++(?![^\W\d_])|[A-Z]+(?=[A-Z])|[A-Z]?[^\W\d_A-Z]++|\d++")
_PLURAL_SUFFIX = re.compile(r"(?<=..[^su])s\Z")
_SUFFIX = re.compile(r"(?<=...)(?:(?:at|iz)?(?:ion|ing|ed|er|or|e)|ization|ment|able|ly|ie)\Z")
_STOP_WORDS = frozenset(
    """
    an and are as at be been by can def do does for from func has have if in into is it its may
    must of on or self shall should so spec such test tests than that the their then there these
    this to via was when which will with
    """.split()
)


def extract_terms(text: str) -> list[str]:
    """Return the stemmed words of `text`, in order and without requirement IDs.

    An identifier of several words also gives one compound term, which starts with "_".
    """
    return list(chain.from_iterable(map(_extract_chunk_terms, text.split())))


def is_compound(term: str) -> bool:
    return term.startswith("_")


@lru_cache(maxsize=200_000)
def _extract_chunk_terms(chunk: str) -> tuple[str, ...]:
    """Return the terms of `chunk`, which has no whitespace. Most chunks recur many times."""
    return tuple(chain.from_iterable(map(_split_token, _TOKEN.findall(_ID.sub(" ", chunk)))))


@lru_cache(maxsize=200_000)
def _split_token(token: str) -> tuple[str, ...]:
    if _CJK_CHARACTER.match(token):
        return tuple(token[index : index + 2] for index in range(max(1, len(token) - 1)))
    words = [word.lower() for word in _WORD.findall(token)]
    stems = [_strip_suffixes(word) for word in words if len(word) > 1 and word not in _STOP_WORDS]
    return (*stems, "_" + "".join(stems)) if len(stems) > 1 else tuple(stems)


def _strip_suffixes(word: str) -> str:
    """Remove common English suffixes, so that `retries`, `retried` and `retry` are equal."""
    stem = _SUFFIX.sub("", _PLURAL_SUFFIX.sub("", word))
    if len(stem) > 3 and (stem[-1] in "iy" or (stem[-1] == stem[-2] and stem[-1].isalpha())):
        return stem[:-1]
    return stem
