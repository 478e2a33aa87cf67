"""Scans for `# tach-ignore(reason) name …`, on an import's line or on the line above it."""

import re
from typing import NamedTuple

from specrail_analyzers.diagnostics import Span
from specrail_analyzers.languages.imports import ImportStatement
from specrail_analyzers.languages.python_lexer import PythonLexer
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import LineIndex, decode, get_line_range
from specrail_analyzers.workspace.file_source import Scanner

_DIRECTIVE = compile_lazily(
    rb"# *+tach-ignore(?:\(([^)\n]{0,1000}+)\))?((?:[ \t]++[\w.\x80-\xff]++)*+)(?=[ \t]*+$)",
    re.MULTILINE,
)


class Directive(NamedTuple):
    span: Span
    # The line to which the directive applies.
    line: int
    names: tuple[str, ...]
    has_reason: bool

    def matches(self, name: str) -> bool:
        return not self.names or name.endswith(self.names)


def _scan(path: str, source: bytes) -> list[Directive]:
    if b"tach-ignore" not in source:
        return []
    lexer, line_index = PythonLexer(source), LineIndex(source)
    directives = []
    for match in _DIRECTIVE.finditer(source):
        literal = lexer.find_literal_at(match.start() + 1)
        if literal and source[literal[0]] == ord("#"):
            span = line_index.get_span(*match.span())
            is_alone = not source[get_line_range(source, literal[0])[0] : literal[0]].strip()
            names = tuple(decode(match[2]).split())
            directives.append(Directive(span, span.line + is_alone, names, bool(match[1])))
    return directives


DIRECTIVES = Scanner("tach-directives", _scan)


def make_combined_scanner(
    imports: Scanner[list[ImportStatement]],
) -> Scanner[tuple[list[ImportStatement], list[Directive]]]:
    """Return a scanner that finds imports and directives in one read of a file."""
    return Scanner(
        f"{imports.name}-and-directives",
        lambda path, source: (imports.scan(path, source), _scan(path, source)),
        imports.variant,
    )
