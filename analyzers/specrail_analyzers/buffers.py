"""The source of an open document, and the results that an edit updates instead of recomputing."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Self


class Buffer(bytes):
    """One version of an open document's normalized source."""

    # The latest result of each computation, with its source. All versions share this dict.
    results: dict[Hashable, tuple[bytes, Any]]

    def __new__(cls, source: bytes, previous: bytes | None = None) -> Self:
        buffer = super().__new__(cls, source)
        buffer.results = previous.results if isinstance(previous, Buffer) else {}
        return buffer

    def __reduce__(self) -> tuple[type[bytes], tuple[bytes]]:
        return bytes, (bytes(self),)


class SourceEdit(NamedTuple):
    """The replacement of `old[start:old_end]` with `new[start:new_end]`."""

    old: bytes
    new: bytes
    start: int
    old_end: int
    new_end: int

    @property
    def added_line_count(self) -> int:
        """Negative if the edit removes lines."""
        removed_count = self.old.count(b"\n", self.start, self.old_end)
        return self.new.count(b"\n", self.start, self.new_end) - removed_count

    def expand(self, line_count: int) -> SourceEdit:
        """Return this edit as a replacement of whole lines, with `line_count` more on each side."""
        start, end = self.start, self.old_end - 1
        for _ in range(line_count + 1):
            start = max(0, self.old.rfind(b"\n", 0, start))
            end = found if (found := self.old.find(b"\n", end + 1)) >= 0 else len(self.old)
        start += start > 0
        return self._replace(start=start, old_end=end, new_end=end + self.new_end - self.old_end)


def compute_incrementally[Result](
    source: bytes,
    key: Hashable,
    compute: Callable[[], Result],
    update: Callable[[Result, SourceEdit], Result | None],
) -> Result:
    """Return `compute()`, which must depend only on `source` and `key`.

    If `source` is a buffer, first try to `update` the result of an earlier version. `update`
    returns what `compute` would, or None if it cannot.
    """
    if not isinstance(source, Buffer):
        return compute()
    result = None
    if key in source.results:
        old_source, result = source.results[key]
        if old_source != source:
            result = update(result, find_edit(old_source, source))
    result = compute() if result is None else result
    source.results[key] = (source, result)
    return result


def collect_matches[Match: Hashable](
    source: bytes, key: Hashable, search: Callable[[bytes], tuple[Match, ...]], max_line_count: int
) -> tuple[Match, ...]:
    """Return `search(source)`, the distinct matches that each span up to `max_line_count` lines.

    For a buffer, the search is repeated only if an edit changes the matches around it.
    """

    def update(matches: tuple[Match, ...], edit: SourceEdit) -> tuple[Match, ...] | None:
        old, new, start, old_end, new_end = edit.expand(max_line_count)
        is_same = set(search(old[start:old_end])) == set(search(new[start:new_end]))
        return matches if is_same else None

    return compute_incrementally(source, key, lambda: search(source), update)


def find_edit(old: bytes, new: bytes) -> SourceEdit:
    """Return the shortest single replacement that turns `old` into `new`."""
    view, shorter_length = memoryview(old), min(len(old), len(new))
    start = _find_match_length(
        shorter_length, lambda low, high: new.startswith(view[low:high], low)
    )
    suffix_length = _find_match_length(
        shorter_length - start,
        lambda low, high: new.endswith(view[len(old) - high : len(old) - low], 0, len(new) - low),
    )
    return SourceEdit(old, new, start, len(old) - suffix_length, len(new) - suffix_length)


def _find_match_length(max_length: int, is_equal: Callable[[int, int], bool]) -> int:
    """Bisect for the first difference. `is_equal` compares the bytes between two distances."""
    low, high = 0, max_length
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if is_equal(low, middle) else (low, middle - 1)
    return low
