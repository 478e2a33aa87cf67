"""Finds the broken paths that are not references from their file: drafted text, and data."""

import re
from collections.abc import Iterator
from itertools import accumulate

from specrail_analyzers.diagnostics import Span
from specrail_analyzers.languages.file_types import is_markdown, is_prose
from specrail_analyzers.languages.markdown import MarkdownDocument, parse_markdown
from specrail_analyzers.languages.registry import create_syntax
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.dialects.document import compute_section_ends
from specrail_analyzers.specs.links import GENERIC_NAMES
from specrail_analyzers.specs.path_classifier import is_record_path
from specrail_analyzers.specs.references import Link
from specrail_analyzers.specs.resolved_references import ResolvedReferences
from specrail_analyzers.text import ByteRange, LineIndex, RangeSet, decode, get_line_range
from specrail_analyzers.workspace.discovery import get_file_name

_PLAN_PATH = compile_lazily(r"(?:^|[/_-])(?:(?:plan|design|tasks?)\.md$|plans/)", re.IGNORECASE)
# A block whose subject is a document, as in `15. Update CHANGELOG.md` or `| README.md | ... |`.
_TARGET_DOCUMENT = compile_lazily(
    rb"[|\d. *`]*+(?i:(?:update|create|edit|modify|rewrite|add to|in|file:)[*` ]++)?"
    rb"(?:[\w.-]++/)*+([\w-]++)\.md\b(?!`?\])"
)
_FENCE = compile_lazily(rb"^[ \t]*+```[ \t]*+(\w*+)[^`\n]*+$", re.MULTILINE)
_MARKDOWN_FENCE = compile_lazily(rb"```[^\w\n]*+(?:markdown|md)")
_CREATION_VERB = compile_lazily(r"\b(?:create|new file:?) \[[^][]*+\]\(\Z", re.IGNORECASE)
_STRING = compile_lazily(rb"""["']([\w./-]++)(?=["'])""")
_CONTEXT_LENGTH = 400


def iter_exempt_links(references: ResolvedReferences, source: bytes) -> Iterator[Span]:
    path = references.path
    # The file may have been shortened on disk since it was scanned.
    line_count = source.count(b"\n") + 1
    links = [
        link
        for link, target in references.checked_links
        if target.error_message and link.style != "reference" and link.span.line <= line_count
    ]
    if not links:
        return
    if is_record_path(path) and references.scanned.document is None:
        # A reader can follow a Markdown link, so it is checked even in a record.
        yield from (link.span for link in links if link.style != "link")
    if is_markdown(path):
        if _PLAN_PATH.search(path) or _MARKDOWN_FENCE.search(source):
            yield from _iter_drafted_links(path, parse_markdown(source), links)
    elif not is_prose(path):
        yield from _iter_runtime_paths(path, source, links)


def _iter_drafted_links(path: str, markdown: MarkdownDocument, links: list[Link]) -> Iterator[Span]:
    """Yield the `links` in text that is meant for another file, or to a file to be created."""
    is_plan = bool(_PLAN_PATH.search(path))
    ranges = [*_iter_nested_fences(markdown.source), *(_iter_drafts(markdown) if is_plan else ())]
    line_index = LineIndex(markdown.source)
    drafted_lines = RangeSet(
        (line_index.get_line_number(start), line_index.get_line_number(end - 1) + 1)
        for start, end in sorted(ranges)
    )
    lines = decode(markdown.source).split("\n")
    for link in links:
        line_number, end = link.span.line, link.span.column - 1
        if drafted_lines.find_enclosing(line_number) or (
            is_plan
            and _CREATION_VERB.search(lines[line_number - 1], max(0, end - _CONTEXT_LENGTH), end)
        ):
            yield link.span


def _iter_drafts(markdown: MarkdownDocument) -> Iterator[ByteRange]:
    """Yield the parts of a plan that specify the text of a document outside its feature."""
    source, section_ends = markdown.source, compute_section_ends(markdown)
    next_heading_start = len(source)
    for block in reversed(markdown.blocks):
        line_start, line_end = get_line_range(source, block.start)
        if block.kind == "heading":
            next_heading_start = line_start
        if not (document := _TARGET_DOCUMENT.match(source, block.start, line_end)):
            continue
        if decode(document[1]).lower() in GENERIC_NAMES - {"readme", "index"}:
            continue
        match block.kind:
            case "heading":
                yield block.start, section_ends[block]
            case "paragraph":
                yield block.start, next_heading_start
            case "row":
                yield block.start, block.end
            case "item" if line_end + 1 < block.end:
                yield line_end + 1, block.end


def _iter_nested_fences(source: bytes) -> Iterator[ByteRange]:
    """Yield the `markdown` fences as their author meant them.

    CommonMark ends such a fence at the end of the first fence inside it.
    """
    start = depth = 0
    for fence in _FENCE.finditer(source):
        if depth:
            # A fence without a language opens a block if a blank line is only above it.
            is_opening = fence[1] or (
                source.endswith(b"\n\n", 0, fence.start())
                and source[fence.end() : fence.end() + 2].strip()
            )
            depth += 1 if is_opening else -1
            if not depth:
                yield start, fence.end()
        elif fence[1] in (b"markdown", b"md"):
            start, depth = fence.start(), 1


def _iter_runtime_paths(path: str, source: bytes, links: list[Link]) -> Iterator[Span]:
    """Yield the `links` that a program uses, or that name a file which it handles."""
    spans_by_name: dict[str, list[Span]] = {}
    for link in links:
        name = get_file_name(link.target)
        # Every feature has a `spec.md`, so that name alone identifies no file.
        if "#" not in name and name.lower().removesuffix(".md") not in GENERIC_NAMES:
            spans_by_name.setdefault(name, []).append(link.span)
    for name in set(map(decode, _STRING.findall(source))) if spans_by_name else ():
        yield from spans_by_name.get(name, ())
    # In a command, a relative path depends on the working directory.
    if spans := [link.span for link in links if link.target.startswith(".")]:
        lines = source.split(b"\n")
        line_starts = [0, *accumulate(len(line) + 1 for line in lines)]
        offsets = [
            line_starts[line - 1] + len(decode(lines[line - 1])[: column - 1].encode())
            for line, column, _ in spans
        ]
        regions = create_syntax(path, source).classify_offsets(offsets)
        yield from (span for span, region in zip(spans, regions, strict=True) if region == "code")
