"""Spelling suggestions."""

from difflib import get_close_matches

from hypothesis import given, settings
from hypothesis import strategies as st

from specrail_analyzers.formatting import find_closest_match

WORDS = st.text("abc", min_size=3, max_size=7)


@settings(max_examples=50)
@given(WORDS, st.lists(WORDS, min_size=5, max_size=15))
def test_the_closest_match_is_that_of_difflib(word, choices):
    expected = next(iter(get_close_matches(word, choices, n=1, cutoff=0.7)), None)
    assert find_closest_match(word, choices) == expected
