"""Classifies the lines of a file by whether a test's coverage can include them."""

import ast
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from specrail_analyzers.languages.statements import StatementIndex
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.verification.line_changes import list_code_lines

# Coverage tools do not agree on lines that have only brackets, or a keyword that opens a block.
_STRUCTURAL_LINE = compile_lazily(rb"\W*(?:(?:else|try|finally|default|do)\W*)?")


class ExecutableLines(NamedTuple):
    in_functions: set[int]
    # They run when the file is loaded, whichever test is running.
    outside_functions: set[int]


def classify_lines(path: str, source: bytes, lines: Iterable[int]) -> ExecutableLines:
    """Classify `lines`, omitting those without a statement."""
    texts = source.split(b"\n")
    code_lines = {
        line
        for line in set(lines).intersection(list_code_lines(path, source))
        if not _STRUCTURAL_LINE.fullmatch(texts[line - 1])
    }
    if path.endswith(".py"):
        return _classify_python_lines(source, code_lines)
    in_functions = StatementIndex(path, source).expand_lines(code_lines) & code_lines
    return ExecutableLines(in_functions, code_lines - in_functions)


def _classify_python_lines(source: bytes, lines: set[int]) -> ExecutableLines:
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError, ValueError, RecursionError:
        return ExecutableLines(lines, set())
    functions = (n for n in nodes if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef))
    docstrings = (n for n in nodes if isinstance(n, ast.Expr) and isinstance(n.value, ast.Constant))
    lines = lines.difference(_iter_lines(docstrings))
    in_functions = lines.intersection(_iter_lines(functions))
    return ExecutableLines(in_functions, lines - in_functions)


def _iter_lines(statements: Iterable[ast.stmt]) -> Iterator[int]:
    for statement in statements:
        yield from range(statement.lineno, (statement.end_lineno or statement.lineno) + 1)
