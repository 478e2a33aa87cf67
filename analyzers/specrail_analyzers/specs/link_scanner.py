"""Scans a file for Markdown links and for paths in its text."""

import string
from collections.abc import Iterator
from typing import Literal

from specrail_analyzers.languages.markdown import MarkdownDocument
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import ByteRange, RangeSet, decode

# "link" is a Markdown link, and "path" is bare text. "quoted" is in backquotes or a string, where a
# path is often planned, deleted or only an example. "source" follows `Source:`, as in a BMAD
# story, where the fragment is a heading's approximate text.
# "reference" is a path field of a tracing tool's format. Its fragment is a keyword in that file.
type LinkStyle = Literal["link", "path", "quoted", "source", "reference"]

_MAX_PATH_LENGTH = 400
_PATH_BYTES = (string.ascii_letters + string.digits + "_./%+-").encode()
_FRAGMENT = r"(?:#[\w%.\x80-\xff-]*[\w\x80-\xff]|(?:::\w++)++|:\d++(?:-\d++)?)"
_PATH_END = compile_lazily(rf"\.md\b(?![./-]\w){_FRAGMENT}?|\.\w{{1,4}}(?:::\w++)++".encode())
# The later words of a heading. An ID ends them, because it is a citation of its own.
_HEADING_WORDS = r"(?:(?::| &| /| -)? (?![A-Z][A-Z-]*+\d)\w(?:[\w'/-]|\.(?=\w))*+){1,20}"
_SOURCE_LABEL = compile_lazily(rb"Source\**:\** \Z")
_SOURCE_HEADING = compile_lazily(_HEADING_WORDS.encode())
_QUOTED_PATH = compile_lazily(
    rf"`+ ?([\w./@+-]{{1,400}}(?:\.md{_FRAGMENT}{_HEADING_WORDS}"
    rf"|(?:\.[a-z]\w*+|/[a-z][\w-]*+|/){_FRAGMENT}?)) ?`+".encode()
)
_DESTINATION = compile_lazily(rb"\](?:\(|:)\s*+(?:<([^<>\n]*+)>|((?:[^\s()]|\([^\s()]*+\))++))")
_QUOTED_LINK = compile_lazily(rb'"(?<= ")[^"\n]{0,200}?\]\([^"\n]{1,400}+"')
_EXAMPLE_INTRODUCTION = compile_lazily(rb"(?i:e\.g\.|example|format|such as|like)\W{1,4}\Z")
_EXTERNAL_TARGET = compile_lazily(r"[A-Za-z][A-Za-z0-9+-]*:(?![\d:])|//|www\.|.*[{}<>$*]")


def find_path_start(source: bytes, offset: int) -> int:
    """Return the start offset of the path that ends at `offset`."""
    earliest = max(0, offset - _MAX_PATH_LENGTH)
    return earliest + len(source[earliest:offset].rstrip(_PATH_BYTES))


def iter_bare_paths(source: bytes) -> Iterator[tuple[ByteRange, str, LinkStyle]]:
    """Yield the paths to a Markdown file, and the paths to a test that use `::`."""
    for tail in _PATH_END.finditer(source):
        start = find_path_start(source, tail.start())
        previous_byte = source[start - 1 : start]
        # After one of these characters, the text is the tail of a URL, a glob or a template.
        is_tail = previous_byte and (previous_byte in b":*>}$~\\]" or previous_byte >= b"\x80")
        if start < tail.start() and not is_tail:
            style: LinkStyle = "quoted" if previous_byte == b"`" else "path"
            end = tail.end()
            if b"#" in tail[0] and _SOURCE_LABEL.search(source, max(0, start - 12), start):
                words = _SOURCE_HEADING.match(source, end)
                style, end = "source", words.end() if words else end
            yield (start, end), decode(source[start:end]), style


def iter_markdown_paths(markdown: MarkdownDocument) -> Iterator[tuple[ByteRange, str, LinkStyle]]:
    source = markdown.source
    examples = RangeSet(_iter_quoted_examples(source) if markdown.links else ())
    for (start, end), target in markdown.links:
        destinations = list(_DESTINATION.finditer(source, start, end))
        if destinations and target and not _EXTERNAL_TARGET.match(target):
            style: LinkStyle = "quoted" if examples.find_enclosing(start) else "link"
            yield destinations[-1].span(destinations[-1].lastindex or 0), target, style
    for start, end in markdown.code_spans:
        if quoted := _QUOTED_PATH.fullmatch(source, start, end):
            yield quoted.span(1), decode(quoted[1]), "quoted"


def _iter_quoted_examples(source: bytes) -> Iterator[ByteRange]:
    """Yield the quotations that show a link as an example, as in `e.g. "See [a](b.md)"`."""
    for quotation in _QUOTED_LINK.finditer(source):
        if _EXAMPLE_INTRODUCTION.search(source, max(0, quotation.start() - 12), quotation.start()):
            yield quotation.span()
