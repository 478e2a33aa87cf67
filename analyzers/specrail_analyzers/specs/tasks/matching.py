"""Matches the tasks of two versions of a file, which may be renumbered or reworded."""

from collections.abc import Hashable, Sequence
from operator import attrgetter

from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.tasks.model import Checkbox

# The share of words that a reworded task must keep, with the same ID and with another.
_MIN_OVERLAP_WITH_ID = 0.3
_MIN_OVERLAP_WITHOUT_ID = 0.7
# Several epics files may use one story number, so the titles must agree too.
_MIN_STORY_OVERLAP = 0.5
# Above this number of pairs, reworded tasks are matched only by ID, which keeps the cost linear.
_MAX_PAIR_COUNT = 2500
# Excludes articles, numbers and most IDs, which unrelated tasks share.
_WORD = compile_lazily(r"[^\W\d]{3,}")


def match_checkboxes(old: Sequence[Checkbox], new: Sequence[Checkbox]) -> dict[int, int]:
    """Return the index in `old` for each index in `new` that is the same task."""
    matches: dict[int, int] = {}
    unmatched = dict(enumerate(old))
    for get_key in (attrgetter("id", "title"), attrgetter("title"), attrgetter("id")):
        candidates: dict[Hashable, list[int]] = {}
        for old_index, checkbox in reversed(unmatched.items()):
            candidates.setdefault(get_key(checkbox), []).append(old_index)
        for index, checkbox in enumerate(new):
            indexes = candidates.get(get_key(checkbox))
            if index in matches or not indexes or not get_key(checkbox):
                continue
            if compute_word_overlap(old[indexes[-1]].title, checkbox.title) >= _MIN_OVERLAP_WITH_ID:
                matches[index] = indexes.pop()
                del unmatched[matches[index]]
    remaining = [index for index in range(len(new)) if index not in matches]
    if len(remaining) * len(unmatched) <= _MAX_PAIR_COUNT:
        for index in remaining:
            overlaps = {
                i: compute_word_overlap(other.title, new[index].title)
                for i, other in unmatched.items()
            }
            best = max(overlaps, key=overlaps.__getitem__, default=None)
            if best is not None and overlaps[best] >= _MIN_OVERLAP_WITHOUT_ID:
                matches[index] = best
                del unmatched[best]
    return matches


def is_same_story(planned: Checkbox, written: Checkbox) -> bool:
    """Return whether a story of an epics file is the one in a story file."""
    if planned.id != written.id:
        return False
    return compute_word_overlap(planned.title, written.title) >= _MIN_STORY_OVERLAP


def compute_word_overlap(first: str, second: str) -> float:
    """Return the share of the shorter text's words that both texts have."""
    if first == second:
        return 1
    words, other_words = (set(_WORD.findall(text.lower())) for text in (first, second))
    return len(words & other_words) / max(1, min(len(words), len(other_words)))
