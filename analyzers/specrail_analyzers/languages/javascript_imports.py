"""Scans JavaScript and TypeScript for imports.

Regular expressions parse each import, which tolerates nearby syntax errors and syntax that is newer
than the grammar. tree-sitter separates code from comments and strings where `javascript_lexer`
cannot, which most files never need.
"""

import re
from collections.abc import Iterator

from specrail_analyzers.languages.imports import COMPONENT_SUFFIXES, ImportList, ImportStatement
from specrail_analyzers.languages.javascript_lexer import classify_leading_offsets
from specrail_analyzers.text import decode, get_line_range
lazy from specrail_analyzers.languages.embedded_scripts import extract_script
lazy from specrail_analyzers.languages.javascript import JavaScriptSyntax

# The bounds keep a file full of commented-out keywords from taking quadratic time.
_COMMENT = r"//[^\n]{0,1000}+\n|/\*(?:[^*]{1,1000}+|\*(?!/)){0,50}+\*/"
_GAP = rf"\s*+(?:(?:{_COMMENT})\s*+){{0,20}}+"
_NAME = r"[\w$\x80-\xff]++"
# An export's name can be any string.
_QUOTED_NAME = r"""(?:"[^"\n]{0,200}+"|'[^'\n]{0,200}+')"""
_LIST = rf"""\{{(?:[^{{}}/"']++|{_COMMENT}|{_QUOTED_NAME}){{0,1000}}+\}}"""
_NAMESPACE = rf"\*(?:{_GAP}as{_GAP}(?:{_NAME}|{_QUOTED_NAME}))?"
_STRING = r"""(?P<quote>["'`])(?P<module>[^"'`\n]{1,1000}+)(?P=quote)"""
_STATEMENT = re.compile(
    rf"(?:import|export)(?![\w$]){_GAP}(?:(?P<phase>type|typeof|defer|source)(?![\w$]){_GAP})?"
    rf"(?:(?P<names>(?:{_NAME}{_GAP},{_GAP})?(?:{_NAME}|{_LIST}|{_NAMESPACE}))"
    rf"{_GAP}from{_GAP})?{_STRING}".encode()
)
_CALL = re.compile(
    rf"(?:import\s++(?P<phase>type)\s++{_NAME}\s*+=\s*+require"
    r"|import(?:\.(?:defer|source))?|require)"
    rf"{_GAP}\({_GAP}{_STRING}(?:{_GAP}\)|(?={_GAP},))".encode()
)
# Each pattern starts with a literal, for which `re` searches several times faster than for an
# alternation. A match ends where its keyword does.
_KEYWORDS = (
    (re.compile(rb"port(?:(?<=import)|(?<=export)(?=\s*+(?:[{*/]|type\b)))"), len("import")),
    (re.compile(rb"quire(?<=require)"), len("require")),
)
_IDENTIFIER_END = re.compile(rb"(?:[\w$#]|(?<!\.\.)\.)\Z")
_IN_COMMENT = re.compile(rb"[ \t]*+(?:\*[ \t]|//)")
_REFERENCE = re.compile(rb"""///[ \t]*+<reference[ \t]++path=["']([^"'\n]++)["'][^\n]*+""")
_JSDOC_KEYWORD = re.compile(rb"import(?:(?<=@import)|\()")
_JSDOC_MARGIN = re.compile(rb"(?<=\n)[ \t]*+\*(?!/)")
# An `@import` tag, or the braces of a tag that takes a type.
_JSDOC_TAG = re.compile(
    rb"(?<=[\s*])@(?:(?=import\s)|(?:type|typedef|param|arg|argument|returns?|prop|property|template"
    rb"|satisfies|extends|augments|implements|this|enum|throws)\s*+"
    rb"(?P<type>\{(?:[^{}]++|\{(?:[^{}]++|\{[^{}]*+\})*+\})*+\}))"
)
_COMMENTS = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_DECLARATIONS = re.compile(r"\.d\.(?:\w+\.)?[cm]?ts\Z")
# `import()` returns a promise. With any other member, or after `typeof`, it denotes a type.
_TYPE_MEMBER = re.compile(rb"\s*+\.\s*+(?!(?:then|catch|finally)\b)")
_TYPEOF = re.compile(rb"\btypeof\s++\Z")


def scan_imports(path: str, source: bytes) -> list[ImportStatement]:
    imports, grammar_path = ImportList(), path
    if path.endswith(COMPONENT_SUFFIXES):
        script = extract_script(path, source)
        source = script.code
        grammar_path = f"{path}.tsx" if script.has_jsx else f"{path}.ts"
        imports += (ImportStatement(*span, decode(src)) for span, src in script.external_sources)
    imports += (
        ImportStatement(*match.span(), f"./{decode(match[1])}", is_type_only=True)
        for match in (_REFERENCE.finditer(source) if b"<reference" in source else ())
        if match.start() == 0 or source[match.start() - 1] == ord("\n")
    )
    # `tsc` ignores JSDoc types in TypeScript files.
    if not path.endswith(("ts", "tsx")) and _needs_jsdoc_scan(source):
        imports += _iter_jsdoc_imports(JavaScriptSyntax(grammar_path, source))
    is_declaration_file = bool(_DECLARATIONS.search(path))
    imports += _iter_code_imports(grammar_path, source, is_declaration_file=is_declaration_file)
    imports.sort(key=lambda statement: statement.start)
    return imports


def _iter_code_imports(
    path: str, source: bytes, *, is_declaration_file: bool
) -> Iterator[ImportStatement]:
    end = 0
    for match in _filter_code_matches(path, source, list(_iter_candidates(source))):
        if match.start() < end:
            continue
        end = match.end()
        if match.re is _CALL:
            names = None
            is_type = match[0].startswith(b"import") and bool(
                _TYPE_MEMBER.match(source, end)
                or _TYPEOF.search(source, max(0, match.start() - 40), match.start())
            )
        else:
            names = decode(match["names"]) if match["names"] else None
            is_type = names is not None and "type" in names and _has_only_type_imports(names)
        is_type_only = is_type or is_declaration_file or match["phase"] in (b"type", b"typeof")
        yield ImportStatement(*match.span(), decode(match["module"]), names, is_type_only)


def _filter_code_matches(
    path: str, source: bytes, candidates: list[re.Match[bytes]]
) -> list[re.Match[bytes]]:
    """Return the `candidates`, which are in source order, that start in no comment or string."""
    offsets = [match.start() for match in candidates]
    regions = classify_leading_offsets(source, offsets, has_jsx=not path.endswith("ts"))
    if remaining_offsets := offsets[len(regions) :]:
        # Parse only up to the last candidate, if that prefix is valid.
        syntax = JavaScriptSyntax(path, source[: get_line_range(source, candidates[-1].end())[1]])
        if len(syntax.source) * 2 >= len(source) or syntax.root.has_error:
            syntax = JavaScriptSyntax(path, source)
        regions += syntax.classify_offsets(remaining_offsets)
    return [match for match, region in zip(candidates, regions, strict=True) if region == "code"]


def _needs_jsdoc_scan(source: bytes) -> bool:
    if b"/**" not in source:
        return False
    offsets = [keyword.start() for keyword in _JSDOC_KEYWORD.finditer(source)]
    regions = classify_leading_offsets(source, offsets, has_jsx=True)
    return "comment" in regions or len(regions) < len(offsets)


def _iter_jsdoc_imports(syntax: JavaScriptSyntax) -> Iterator[ImportStatement]:
    """Yield each `@import` tag, and each `import()` in the type of a tag."""
    source, offset = syntax.source, syntax.source.find(b"/**")
    while offset >= 0 and (keyword := _JSDOC_KEYWORD.search(source, offset)):
        node = syntax.find_node_at(keyword.start())
        start, offset = node.start_byte, keyword.end()
        if node.type != "comment" or not source.startswith(b"/**", start):
            continue
        offset = node.end_byte
        text = _JSDOC_MARGIN.sub(lambda margin: b" " * len(margin[0]), source[start:offset])
        for tag in _JSDOC_TAG.finditer(text):
            matches = (
                _CALL.finditer(text, *tag.span("type"))
                if tag["type"]
                else filter(None, [_STATEMENT.match(text, tag.end())])
            )
            for match in matches:
                span = start + match.start(), start + match.end()
                yield ImportStatement(*span, decode(match["module"]), is_type_only=True)


def split_named_imports(names: str) -> list[list[str]]:
    """Return the tokens of each entry between the braces of `a, { b as c, type d }`."""
    entries = _COMMENTS.sub(" ", names).partition("{")[2].rstrip("} ").split(",")
    return [tokens for entry in entries if (tokens := entry.split())]


def _iter_candidates(source: bytes) -> Iterator[re.Match[bytes]]:
    starts = (m.end() - length for keyword, length in _KEYWORDS for m in keyword.finditer(source))
    for start in sorted(starts):
        match = _STATEMENT.match(source, start) or _CALL.match(source, start)
        if not match or _IDENTIFIER_END.search(source, max(0, start - 1), start):
            continue
        line_start = source.rfind(b"\n", max(0, start - 200), start) + 1
        if (line_start or start < 200) and _IN_COMMENT.match(source, line_start):
            continue
        if match["quote"] != b"`" or (match.re is _CALL and b"${" not in match["module"]):
            yield match


def _has_only_type_imports(names: str) -> bool:
    entries = split_named_imports(names) if names.startswith("{") else []
    return bool(entries) and all(tokens[0] == "type" and len(tokens) % 2 == 0 for tokens in entries)
