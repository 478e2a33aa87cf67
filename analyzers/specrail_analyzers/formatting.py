"""Formats counts, lists and spelling suggestions for messages."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
lazy from difflib import SequenceMatcher

# The C0 and C1 controls except tab and line feed, and the overrides of the text direction.
_CONTROL_CHARACTERS = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e]"
# The number of choices that `SpellingIndex` compares on each side of a word, in each sort order.
_NEIGHBOR_COUNT = 10
_MIN_SIMILARITY = 0.7


def pluralize(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_choices[T](
    items: Sequence[T], max_count: int = 5, *, get_text: Callable[[T], str] = str
) -> str:
    """Return `a, b or c`, truncated to `max_count` items."""
    choices = list(map(get_text, items[:max_count]))
    if len(items) > max_count:
        choices[-1] = f"{len(items) - max_count + 1} more"
    return " or ".join(filter(None, (", ".join(choices[:-1]), *choices[-1:])))


def find_closest_match(word: str, choices: Iterable[str]) -> str | None:
    """Return the choice that `difflib.get_close_matches` ranks first, with fewer comparisons."""
    matcher, upper_bounds = SequenceMatcher(b=word[:200]), []
    for choice in choices:
        matcher.set_seq1(choice)
        if matcher.real_quick_ratio() >= _MIN_SIMILARITY:
            upper_bounds.append((matcher.quick_ratio(), choice))
    best_ratio, best_choice = _MIN_SIMILARITY, None
    for upper_bound, choice in sorted(upper_bounds, reverse=True):
        if upper_bound < best_ratio:
            break
        matcher.set_seq1(choice)
        if ((ratio := matcher.ratio()), choice) >= (best_ratio, best_choice or ""):
            best_ratio, best_choice = ratio, choice
    return best_choice


class SpellingIndex:
    """Limits the search for a close match, for choices in which many words are looked up."""

    def __init__(self, choices: Iterable[str]) -> None:
        self._choices = sorted(choices)
        self._reversed_choices = sorted(choice[::-1] for choice in self._choices)

    def find_neighbors(self, word: str) -> Iterable[str]:
        """Return the choices that share the longest prefix or suffix with `word`, or all if few."""
        if len(self._choices) <= 4 * _NEIGHBOR_COUNT:
            return self._choices
        by_suffix = (text[::-1] for text in _select_neighbors(self._reversed_choices, word[::-1]))
        return {*_select_neighbors(self._choices, word), *by_suffix}


def _select_neighbors(sorted_words: list[str], word: str) -> list[str]:
    index = bisect_left(sorted_words, word)
    return sorted_words[max(0, index - _NEIGHBOR_COUNT) : index + _NEIGHBOR_COUNT]


def format_suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that suggests the closest choice, or ""."""
    return f" Did you mean {choice}?" if (choice := find_closest_match(word, choices)) else ""


def escape_control_characters(
    text: str, *, keep: str = "\n\t", replacement: str | None = None
) -> str:
    """Return `text` with every unprintable character, except those in `keep`, made harmless.

    Each becomes `replacement`, or by default its Python escape sequence. Untrusted text could
    otherwise move the cursor, forge a line of output, or hide part of an approval request.
    """
    if text.isprintable():
        return text
    if "\n" in keep:
        text = text.replace("\r\n", "\n")
    parts = []
    for character in text:
        if character.isprintable() or character in keep:
            parts.append(character)
        else:
            parts.append(ascii(character)[1:-1] if replacement is None else replacement)
    return "".join(parts)


def replace_control_characters(text: str) -> str:
    """Return `text` for display in an editor, which may run in a terminal.

    Unlike `escape_control_characters`, this keeps the invisible characters of ordinary prose, such
    as no-break spaces and joiners.
    """
    return text if text.isprintable() else re.sub(_CONTROL_CHARACTERS, "\ufffd", text)
