"""The conversion of byte offsets to spans."""

from hypothesis import given
from hypothesis import strategies as st

from specrail_analyzers.text import LineIndex

SOURCE = b"".join(b"x" * (index % 7) + b"\n" for index in range(10_000))


@given(st.lists(st.integers(0, len(SOURCE)) | st.sampled_from([8191, 8192, 16384, 32768])))
def test_a_span_does_not_depend_on_the_earlier_offsets(offsets):
    line_index = LineIndex(SOURCE)
    for offset in offsets:
        expected = SOURCE.count(b"\n", 0, offset) + 1, offset - SOURCE.rfind(b"\n", 0, offset)
        assert line_index.get_span(offset, offset)[:2] == expected
