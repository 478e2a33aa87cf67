"""Converts Markdown to the text that a reader sees, using the parser's events."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, Literal

lazy import pyromark

from specrail_analyzers.formatting import replace_control_characters
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import decode

# "html" is a tag that is probably meant as text, such as the `<String>` of `List<String>`.
type _FragmentKind = Literal["text", "html", "image", "struck"]

_INLINE_SYNTAX = compile_lazily(r"[*`<&\\~\[]|(?<!\w)_")
# A leading entity makes the parser read the first line as a paragraph, even if it starts with `>`.
_PARAGRAPH_PREFIX = "&#32; "
_EXPLICIT_ANCHOR = compile_lazily(r"\s\{#[^{}]*+\}")
# MkDocs hides `{ #id }`, and GitHub renders it as text, so it is in an anchor but not in a title.
_ATTRIBUTE_LIST = compile_lazily(r" \{:? #[\w-]++ ?\}$")
_FORMATTING_TAG = compile_lazily(
    r"</?(?:(a|b|big|code|del|em|font|i|img|ins|kbd|mark|s|small|span|strike|strong|sub|sup|tt|u)"
    r"|br|BR|details|div|li|ol|p|summary|tbody|td|th|thead|tr|ul)(?:\s[^=>]*+=[^>]*+|\s*+/?)>"
)
_STRIKE_TAGS = ("del", "s", "strike")
_INLINE_TAGS = ("Emphasis", "Strong", "Link")
# The operators in `2*3*4` and `1~5, 7~9` are hidden from the parser as private-use characters.
_OPERATOR = compile_lazily(r"\*(?<=\d\*)(?=\d)|~(?<![~\\]~)(?!~)")
_PLACEHOLDERS = {"*": "\U000f0000", "~": "\U000f0001"}


def to_plain_text(markdown: bytes | str) -> str:
    """Return inline `markdown` as one line of text without markup."""
    return replace_control_characters(_render_line(markdown, ("text", "html", "image", "struck")))


def to_title_text(markdown: str) -> str:
    """Like `to_plain_text`, but drop struck-out words, unless nothing else remains."""
    title = _render_line(markdown, ("text", "html", "image")) or to_plain_text(markdown)
    return replace_control_characters(_ATTRIBUTE_LIST.sub("", title))


def to_anchor(heading: bytes | str) -> str:
    """Return the anchor that GitHub generates for the Markdown source `heading`."""
    return to_slug(_render_line(heading, ("text", "struck")))


def to_slug(heading: str) -> str:
    """Return the anchor that GitHub generates for the plain text `heading`."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def to_effective_text(markdown: str, *, starts_inline: bool) -> str:
    """Return the text of the blocks in `markdown`, without the parts that are struck out.

    With `starts_inline`, the first line continues a paragraph or a cell, and cannot open a block.
    """
    if starts_inline:
        if "\n" not in markdown and not _INLINE_SYNTAX.search(markdown):
            return markdown
        markdown = _PARAGRAPH_PREFIX + markdown
    return _render(markdown, ("text", "html", "image"))


# Cached, because a heading is rendered several times, and again in each version of its file.
@lru_cache(maxsize=2000)
def _render_line(markdown: bytes | str, kinds: tuple[_FragmentKind, ...]) -> str:
    line = " ".join((markdown if isinstance(markdown, str) else decode(markdown)).split())
    if "{#" in line:
        line = _EXPLICIT_ANCHOR.sub("", line)
    if not _INLINE_SYNTAX.search(line):
        return line
    return " ".join(_render(_PARAGRAPH_PREFIX + line, kinds).split())


def _render(markdown: str, kinds: tuple[_FragmentKind, ...]) -> str:
    markdown, operator_count = _OPERATOR.subn(lambda match: _PLACEHOLDERS[match[0]], markdown)
    text = "".join([text for kind, text in _iter_fragments(markdown) if kind in kinds])
    if operator_count:
        for operator, placeholder in _PLACEHOLDERS.items():
            text = text.replace(placeholder, operator)
    return text


@cache
def _get_parser() -> Any:
    flags = pyromark.Options
    options = flags.ENABLE_STRIKETHROUGH | flags.ENABLE_TABLES | flags.ENABLE_TASKLISTS
    return pyromark.Markdown(options=options)


def _iter_fragments(markdown: str) -> Iterator[tuple[_FragmentKind, str]]:
    kind: _FragmentKind = "text"
    for event in _get_parser().events(markdown):
        if type(event) is str:
            yield "text", " "
            continue
        [(name, value)] = event.items()
        if name == "Text" or name == "Code":
            yield kind, value
        elif name == "Start" or name == "End":
            tag = value if type(value) is str else next(iter(value))
            if tag == "Strikethrough":
                kind = "struck" if name == "Start" else "text"
            elif tag == "Image":
                kind = "image" if name == "Start" else "text"
            elif tag not in _INLINE_TAGS:
                yield "text", " "
        elif name == "Html":
            yield from _iter_fragments(_PARAGRAPH_PREFIX + value)
        elif name == "InlineHtml" and not value.startswith("<!--"):
            if not (html_tag := _FORMATTING_TAG.fullmatch(value)):
                yield "html", value
            elif html_tag[1] in _STRIKE_TAGS:
                kind = "text" if value.startswith("</") else "struck"
            elif not html_tag[1]:
                yield "html", " "
