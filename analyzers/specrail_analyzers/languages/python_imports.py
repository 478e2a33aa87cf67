"""Scans Python for imports with a lexer, which is 13 times as fast as a full parse."""

import re
from sys import intern

from specrail_analyzers.languages.imports import ImportList, ImportStatement
from specrail_analyzers.languages.python_lexer import PythonLexer
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import ByteRange

# The maximum distance from `from` to its `import`.
_MAX_HEAD_BYTES = 1000

_GAP = r"(?:[ \t\f]|\\\n)"
_WORD = r"[\w\x80-\xff]"
_FROM = rf"from(?!{_WORD})((?:[\w\x80-\xff.]|{_GAP})+?)(?<!{_WORD})"
_SIMPLE_HEAD = compile_lazily(rb"(?<!\\\n)[ \t]*+((?:from ([\w.]++) )?)import[ (]")
_ANY_HEAD = compile_lazily(
    rf"(?:^|[;:]){_GAP}*+((?:lazy{_GAP}++)?(?:{_FROM})?)\Z".encode(), re.MULTILINE
)
_KEYWORD = compile_lazily(rf"(?<!{_WORD})import(?!{_WORD})".encode())
_TAIL = compile_lazily(
    rf"import(?!{_WORD}){_GAP}*+"
    r"(\((?:[\w\x80-\xff\s,\\]++|#[^\n]*+)*+\)|\(?(?:[\w\x80-\xff \t\f,.*]++|\\\n)*+)".encode()
)
_CALL = compile_lazily(
    rb"""(?<!\w)(?:import_module|__import__)\(\s*+(?:name\s*+=\s*+)?["'](\.*+)([\w.]*+)["']\s*+"""
    rb"""(?:\)|,\s*+(?:package\s*+=\s*+)?(?:["']([\w.]++)["']\s*+[,)]|(__package__|__name__))?)"""
)
_TYPE_CHECKING = compile_lazily(
    rb"([ \t]*+)(?:el)?if[ \t(]++(?:\w++\.)?TYPE_CHECKING[ \t)]*+:",
)
_NON_NAME_TEXT = compile_lazily(r"#[^\n]*|[()\\]")


def scan_imports(source: bytes) -> list[ImportStatement]:
    imports = ImportList()
    lexer = PythonLexer(source)
    blocks = _TypeCheckingBlocks(source, lexer)
    search_start = 0
    while (keyword := source.find(b"import", search_start)) >= 0:
        min_offset = max(0, keyword - _MAX_HEAD_BYTES)
        line_start = source.rfind(b"\n", min_offset, keyword) + 1 or min_offset
        search_start = keyword + len(b"import")
        is_type_only = blocks.contains(keyword)
        head = _SIMPLE_HEAD.match(source, line_start)
        if head is None or head.end(1) != keyword:
            if source[search_start : search_start + 1] == b"_":
                call_start = keyword - 2 if source.endswith(b"__", 0, keyword) else keyword
                call = _CALL.match(source, call_start)
                if (
                    call
                    and (module := _resolve_dynamic_import(call))
                    and not lexer.find_literal_at(keyword)
                ):
                    imports.append(ImportStatement(*_get_call_range(call), module))
                continue
            head = _match_complex_head(source, lexer, line_start, min_offset, keyword)
        if (
            head is None
            or lexer.find_literal_at(keyword)
            or not (tail := _TAIL.match(source, keyword))
        ):
            continue
        start = head.start(1)
        names = tail[1].rstrip()
        search_start = end = tail.start(1) + len(names)
        if head[2]:
            # Module names repeat across files, so interning halves memory use and cache size.
            module = intern(head[2].translate(None, b" \t\f\\\n").decode(errors="replace"))
            imports.append(
                ImportStatement(start, end, module, names.decode(errors="replace"), is_type_only)
            )
        else:
            for module in parse_imported_names(names.decode(errors="replace")):
                imports.append(ImportStatement(start, end, intern(module), None, is_type_only))
    return imports


def parse_imported_names(text: str) -> list[str]:
    """Return the names in `a.b as c, (d, e)`, without their aliases."""
    if text.isidentifier():
        return [text]
    return [name for name, _ in parse_bound_names(text)]


def parse_bound_names(text: str) -> list[tuple[str, str]]:
    """Return `(imported name, local name)` for each name in `a.b as c, (d, e)`."""
    names = []
    for clause in _NON_NAME_TEXT.sub(" ", text).split(","):
        tokens = clause.split()
        if name := "".join(tokens[: tokens.index("as")] if "as" in tokens else tokens):
            names.append((name, tokens[-1] if "as" in tokens else name))
    return names


def _resolve_dynamic_import(call: re.Match[bytes]) -> str | None:
    """Return the module that an `import_module` or `__import__` call loads, if it is static."""
    dots, name, package, package_variable = (group.decode() for group in call.groups(b""))
    if dots and package:
        return ".".join(filter(None, (package.rsplit(".", len(dots) - 1)[0], name)))
    # `__name__` equals the package only in `__init__.py`, the one file where a single dot works.
    is_own_package = package_variable == "__package__" or (package_variable and dots == ".")
    return dots + name if not dots or is_own_package else None


def _get_call_range(call: re.Match[bytes]) -> ByteRange:
    """Return the range of `call`, ending at the module name if there are further arguments."""
    return call.start(), call.end() if b"," not in call[0] else call.end(2) + 1


def _match_complex_head(
    source: bytes, lexer: PythonLexer, line_start: int, min_offset: int, keyword: int
) -> re.Match[bytes] | None:
    """Match the start of a statement that shares its line, spans lines or has unusual spacing."""
    if not _KEYWORD.match(source, keyword):
        return None
    start = line_start
    while start > min_offset and source[start - 2 : start] == b"\\\n":
        start = source.rfind(b"\n", min_offset, start - 1) + 1 or min_offset
    while head := _ANY_HEAD.search(source, start, keyword):
        if not head[2] or not lexer.find_literal_at(head.start(1)):
            break
        start = head.start(1) + 1
    return head


class _TypeCheckingBlocks:
    """The bodies of `if TYPE_CHECKING:`. It advances with the scan, so both share one lexer."""

    def __init__(self, source: bytes, lexer: PythonLexer) -> None:
        self._source = source
        self._lexer = lexer
        self._next_occurrence = source.find(b"TYPE_CHECKING")
        self._scanned_offset = self._block_end = 0

    def contains(self, offset: int) -> bool:
        source = self._source
        while 0 <= (occurrence := self._next_occurrence) < offset:
            line_start = (
                source.rfind(b"\n", self._scanned_offset, occurrence) + 1 or self._scanned_offset
            )
            header = _TYPE_CHECKING.match(source, line_start)
            self._scanned_offset = occurrence + 1
            if header and not self._lexer.find_literal_at(occurrence):
                self._block_end = self._lexer.find_block_end(header.end(), len(header[1]))
                self._scanned_offset = self._block_end
            self._next_occurrence = source.find(b"TYPE_CHECKING", self._scanned_offset)
        return offset < self._block_end
