"""Builds regular expressions that cost less to import or to match."""

import re
from itertools import pairwise
from typing import Any, cast


def compile_lazily[Text: (str, bytes)](pattern: Text, flags: int = 0) -> re.Pattern[Text]:
    """Return a proxy for `re.compile(pattern, flags)`, for use as a module's constant.

    A short run uses fewer than half of the patterns in the modules that it imports. The proxy has
    the attributes of the compiled pattern, but not its type or identity. It is neither a valid
    argument of the functions in `re`, nor the `re` attribute of its matches.
    """
    return cast(re.Pattern[Text], _LazyPattern(pattern, flags))


def format_negated_class(characters: str) -> str:
    """Return the equivalent of `[^characters]` in a bytes pattern, as a list of ranges.

    `re` compares each byte with every item of a short class. It compiles three or more ranges to
    a bitmap, which matches about twice as fast.
    """
    excluded = [-1, *sorted(set(characters.encode("ascii"))), 256]
    ranges = ((low + 1, high - 1) for low, high in pairwise(excluded) if high - low > 1)
    return "[" + "".join(rf"\x{first:02x}-\x{last:02x}" for first, last in ranges) + "]"


class _LazyPattern:
    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern = pattern
        self._flags = flags

    def __getattr__(self, name: str) -> Any:
        value = getattr(re.compile(self.pattern, self._flags), name)
        # Later lookups find the instance attribute, and do not call this method.
        setattr(self, name, value)
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return _LazyPattern, (self.pattern, self._flags)
