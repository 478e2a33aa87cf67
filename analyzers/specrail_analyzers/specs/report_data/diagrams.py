"""The Mermaid diagrams in plans and other spec documents."""

import re
from bisect import bisect
from collections.abc import Iterator
from textwrap import dedent
from typing import NamedTuple

from specrail_analyzers.languages.markdown import MarkdownDocument
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.model import Spec
from specrail_analyzers.text import LineIndex, decode

_FENCE_LINES = compile_lazily(r"\A.*\n?|^[ \t]*+(?:`{3,}|~{3,})\s*\Z", re.MULTILINE)
_QUOTE_MARKS = compile_lazily(r"^[ \t]*+>[> ]?", re.MULTILINE)


class Diagram(NamedTuple):
    # None if its document belongs to no single spec, or until that spec is known.
    spec: Spec | None
    path: str
    line: int
    # The title of the enclosing section.
    title: str
    source: str


def iter_diagrams(path: str, markdown: MarkdownDocument) -> Iterator[Diagram]:
    line_index = LineIndex(markdown.source)
    headings = [unit for unit in markdown.blocks if unit.kind == "heading"]
    for (start, end), language in markdown.fences:
        if language.lower().split()[:1] == ["mermaid"]:
            heading_index = bisect(headings, start, key=lambda heading: heading.start)
            title = markdown.get_title(headings[heading_index - 1]) if heading_index else ""
            block = _QUOTE_MARKS.sub("", decode(markdown.source[start:end]))
            source = dedent(_FENCE_LINES.sub("", block)).strip()
            yield Diagram(None, path, line_index.get_line_number(start), title, source)
