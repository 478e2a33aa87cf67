"""Extracts the JavaScript that Vue, Svelte, Astro and MDX files embed in markup."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import ByteRange

# An attribute value may span lines and contain `>`, as Vue's `generic` does.
_ATTRIBUTES = (
    rb"""(?:[^<>"'{]++|"[^"]{0,2000}+"|'[^']{0,2000}+'"""
    rb"|\{(?:[^{}]{1,2000}+|\{[^{}]{0,2000}+\}){0,100}+\}){0,100}+"
)
# A tag must start a line or follow another tag, which excludes most `<script>` text in strings.
_MARKUP_TOKEN = compile_lazily(
    rb"^[ \t]*+<!--(?:.*?-->|.*)"
    rb"|(?:^|(?<=>))[ \t]*+<script(?![\w-])(?P<attributes>" + _ATTRIBUTES + rb")>"
    rb"""|\{\s{0,20}+(?:#?await\s{1,20}+)?(?P<call>import\((?:"[^"\n]*+"|'[^'\n]*+')\))""",
    re.MULTILINE | re.DOTALL,
)
_SOURCE_ATTRIBUTE = compile_lazily(rb"""(?<=\s)src=["'](\.\.?/[^"'\n]++)["']""")
_JSX_ATTRIBUTE = compile_lazily(rb"""\blang=["']?[jt]sx""")
# The bundler processes neither a data block nor an inline script of Astro.
_UNBUNDLED_ATTRIBUTE = compile_lazily(rb"""\bis:inline\b|\btype=["']?[\w/+]*(?:json|importmap)""")
_FRONTMATTER = compile_lazily(
    rb"(?:\s++|<!--.*?-->)*+---(?P<body>.*?)(?:^[ \t]*+---|---[ \t]*+$|\Z)",
    re.MULTILINE | re.DOTALL,
)
_YAML_FRONTMATTER = compile_lazily(rb"---[ \t]*+\n.*?^---[ \t]*+$", re.MULTILINE | re.DOTALL)
# MDX has no indented code, so a fence may have any indentation. An ESM block starts in column 1,
# and ends at a blank line outside braces and template literals.
_MDX_TOKEN = compile_lazily(
    rb"^[ \t]*+(?:(?:[-*+]|\d++[.)])[ \t]++)?(?P<fence>`{3,}+(?=[^`\n]*+$)|~{3,}+)"
    rb".*?(?:^[ \t]*+(?P=fence)[`~]*+[ \t]*+$|\Z)"
    rb"|(?<!`)\{(?:/\*.*?(?:\*/|\Z)|`(?:[^`\\]++|\\.)*+)"
    rb"|^(?P<esm>(?:import|export) (?:[^\n`{]++|`(?:[^`\\]++|\\.)*+`|\{[^{}`]*+\}|[`{]"
    rb"|\n(?![ \t]*+\n))*+)",
    re.MULTILINE | re.DOTALL,
)
# The lines that can precede an ESM block. After a line of a paragraph, `import` is text.
_MDX_BLOCK_END = compile_lazily(rb"\s*+(?:|#.*|[<{].*[>}]\s*+|/?>\s*+|[-`~*=_]{3,}+\s*+)")


class EmbeddedScript(NamedTuple):
    # The file's source, with the markup replaced by whitespace so that offsets are preserved.
    code: bytes
    has_jsx: bool
    # The range and the value of each relative `src` attribute of a script tag.
    external_sources: list[tuple[ByteRange, bytes]]


def extract_script(path: str, source: bytes) -> EmbeddedScript:
    if path.endswith(".mdx"):
        return EmbeddedScript(_mask_markup(source, list(iter_esm_ranges(source))), True, [])
    ranges, external_sources, offset, has_jsx = [], [], 0, False
    if path.endswith(".astro") and (frontmatter := _FRONTMATTER.match(source)):
        ranges.append(frontmatter.span("body"))
        offset = frontmatter.end()
    while token := _MARKUP_TOKEN.search(source, offset):
        offset, attributes = token.end(), token["attributes"]
        if token["call"]:
            ranges.append(token.span("call"))
        if attributes is None:
            continue
        if not attributes.endswith(b"/"):
            end = source.find(b"</script", offset)
            offset = len(source) if end < 0 else end
        if not _UNBUNDLED_ATTRIBUTE.search(attributes):
            ranges.append((token.end(), offset))
            has_jsx |= bool(_JSX_ATTRIBUTE.search(attributes))
            if attribute := _SOURCE_ATTRIBUTE.search(source, *token.span("attributes")):
                external_sources.append((attribute.span(), attribute[1]))
    return EmbeddedScript(_mask_markup(source, ranges), has_jsx, external_sources)


def iter_esm_ranges(source: bytes) -> Iterator[ByteRange]:
    """Yield the blocks of `import` and `export` statements in the MDX `source`."""
    frontmatter = _YAML_FRONTMATTER.match(source)
    for token in _MDX_TOKEN.finditer(source, frontmatter.end() if frontmatter else 0):
        if token["esm"]:
            line_end = max(0, token.start() - 1)
            if _MDX_BLOCK_END.fullmatch(source, source.rfind(b"\n", 0, line_end) + 1, line_end):
                yield token.span()


def _mask_markup(source: bytes, ranges: list[ByteRange]) -> bytes:
    code = bytearray(b" " * len(source))
    for start, end in ranges:
        # The newline ends a trailing line comment or a statement without a semicolon.
        code[start : end + 1] = source[start:end] + (b"\n" if end < len(source) else b"")
    return bytes(code)
