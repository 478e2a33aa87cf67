"""Extends the lines that Python reports as executed to all the lines that a test depends on.

Python reports only some lines of a statement, and none for a signature or for a constant, which
run once at import.
"""

import ast
import re
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from specrail.runners.selection import Coverage
from specrail_analyzers.languages.file_types import is_test_file

_BLOCK_NODES = (ast.stmt, ast.ExceptHandler, ast.match_case)
_CONSTANT = re.compile(rb"^[ \t]*+([A-Z][A-Z\d_]++)[ \t]*+[:=]", re.MULTILINE)


class _Statement(NamedTuple):
    # Its own lines without its blocks, and the signatures of the functions around it.
    lines: frozenset[int]
    # The variables and attributes that those lines read.
    names: frozenset[str]


class _Module(NamedTuple):
    statements_by_line: dict[int, list[_Statement]]
    # The lines of the assignments outside functions, by the name that they bind.
    assignments: dict[str, set[int]]


class CoverageExpander:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._load_module = cache(lambda path: _parse_module(root / path))
        self._paths_by_constant: dict[str, set[str]] = {}

    def preload_modules(self, paths: Iterable[str]) -> None:
        """Parse `paths` while the tests are still running, so that `expand_lines` is quick."""
        for path in paths:
            self._load_module(path)

    def index_constants(self, loaded_paths: Iterable[str]) -> None:
        # Other modules are matched by name alone, so only constants count. A search finds them,
        # because parsing every loaded module would take longer than many test runs.
        for path in filterfalse(is_test_file, loaded_paths):
            with suppress(OSError):
                for name in _CONSTANT.findall((self._root / path).read_bytes()):
                    self._paths_by_constant.setdefault(name.decode(), set()).add(path)

    def expand_lines(self, executed: Mapping[str, Iterable[int]]) -> Coverage:
        coverage: dict[str, set[int]] = {}
        for path, lines in executed.items():
            module, names = self._load_module(path), set[str]()
            expanded = coverage.setdefault(path, set())
            for line in lines:
                expanded.add(line)
                for statement in module.statements_by_line.get(line, ()):
                    expanded |= statement.lines
                    names |= statement.names
            for name in names:
                is_local = name in module.assignments
                for owner in [path] if is_local else self._paths_by_constant.get(name, ()):
                    if assigned_lines := self._load_module(owner).assignments.get(name):
                        coverage.setdefault(owner, set()).update(assigned_lines)
        return coverage


def _parse_module(file: Path) -> _Module:
    module = _Module({}, {})
    try:
        with warnings.catch_warnings(action="ignore"):
            _index_block(ast.parse(file.read_bytes()), module, None)
    except OSError, SyntaxError, ValueError, RecursionError:
        # The executed lines still count as they were reported.
        return _Module({}, {})
    return module


def _index_block(parent: ast.AST, module: _Module, signature: _Statement | None) -> None:
    """Add the statements in `parent` to `module`. `signature` is None outside functions."""
    for node in ast.iter_child_nodes(parent):
        if not isinstance(node, _BLOCK_NODES):
            continue
        own = _read_statement(node)
        combined = own
        if signature:
            combined = _Statement(own.lines | signature.lines, own.names | signature.names)
            for line in own.lines:
                module.statements_by_line.setdefault(line, []).append(combined)
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            for target in ast.walk(node):
                if isinstance(target, ast.Name) and isinstance(target.ctx, ast.Store):
                    module.assignments.setdefault(target.id, set()).update(own.lines)
        is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        _index_block(node, module, combined if is_function else signature)


def _read_statement(statement: ast.stmt | ast.ExceptHandler | ast.match_case) -> _Statement:
    children = list(ast.iter_child_nodes(statement))
    parts = [n for c in children if not isinstance(c, _BLOCK_NODES) for n in ast.walk(c)]
    lines, names = set[int](), set[str]()
    if not isinstance(statement, ast.match_case):
        has_blocks = any(isinstance(child, _BLOCK_NODES) for child in children)
        lines.update([statement.lineno] if has_blocks else _get_lines(statement))
    for part in parts:
        if isinstance(part, ast.expr | ast.arg | ast.pattern):
            lines.update(_get_lines(part))
        if isinstance(part, ast.Name | ast.Attribute) and isinstance(part.ctx, ast.Load):
            names.add(part.id if isinstance(part, ast.Name) else part.attr)
    return _Statement(frozenset(lines), frozenset(names))


def _get_lines(node: ast.stmt | ast.ExceptHandler | ast.expr | ast.arg | ast.pattern) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)
