"""Generates the mutants of a source file: small edits to its functions that a test should detect.

Each operator changes behavior outright. Boundary and literal mutations are omitted, because they
are often equivalent to the original.
"""

from collections.abc import Iterator
from typing import NamedTuple

lazy from tree_sitter import Node

from specrail_analyzers.errors import ParseTimeoutError
from specrail_analyzers.languages.file_types import is_test_file
from specrail_analyzers.languages.go import GoSyntax
from specrail_analyzers.languages.javascript import JavaScriptSyntax
from specrail_analyzers.languages.python import PythonSyntax
from specrail_analyzers.languages.registry import create_syntax
from specrail_analyzers.languages.tree_sitter_syntax import TreeSitterSyntax
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import LineIndex, decode

_MAX_EXCERPT_CHARACTERS = 60
_HEADER_BYTES = 2000
_GENERATED_MARKER = compile_lazily(rb"(?m)^ *(?://|#|/?\*).*(?:DO NOT EDIT|@generated)")
_OPERATOR_PAIRS = (
    *(("==", "!="), ("===", "!=="), ("<", ">="), (">", "<="), ("in", "not in"), ("is", "is not")),
    *(("+", "-"), ("*", "/"), ("and", "or"), ("&&", "||")),
)
_OPPOSITE_OPERATORS = {a: b for pair in _OPERATOR_PAIRS for a, b in (pair, pair[::-1])}
_OPPOSITE_BOOLEANS = {"true": "false", "false": "true", "True": "False", "False": "True"}
_ARITHMETIC_OPERATORS = ("+", "-", "*", "/")
_BINARY_TYPES = ("binary_expression", "binary_operator", "boolean_operator", "comparison_operator")
_CONDITIONAL_TYPES = ("if_statement", "elif_clause", "ternary_expression")
_BLOCK_TYPES = (
    *("block", "statement_block", "statement_list", "switch_case", "switch_default"),
    *("expression_case", "type_case", "default_case"),
)
_FUNCTION_TYPES = (
    *("function_definition", "function_declaration", "function_expression", "arrow_function"),
    *("generator_function", "generator_function_declaration", "method_definition"),
    *("method_declaration", "func_literal"),
)
_CALL_TYPES = ("call", "call_expression")
_WRAPPER_TYPES = ("expression_statement", "await", "await_expression", "parenthesized_expression")
_THROW_TYPES = ("raise_statement", "throw_statement")
_EFFECT_TYPES = (
    *_CALL_TYPES,
    *_THROW_TYPES,
    *("augmented_assignment", "augmented_assignment_expression", "assignment_expression"),
    *("assignment_statement", "update_expression", "inc_statement", "dec_statement"),
)
# No test should depend on these nodes.
_EXCLUDED_TYPES = ("assert_statement", "defer_statement", "decorator", "type", "type_annotation")
_EXCLUDED_FUNCTIONS = ("__repr__", "__del__", "GoString")
# Logging, telemetry, delays and locking, by the callee of a call whose result is discarded.
_INCIDENTAL_CALLEE = compile_lazily(
    r"""(?ix)
    (?:^|[.\#]) (?: \w*logger | _*logging | console | warnings | slog | klog | glog | logrus | zap
        | _*(?:metrics|statsd|tracer|telemetry) ) [.(?]
    | log (?:\(\))? \?? \. (?:debug|info|warn|error|exception|critical|trace|print|log|with)
    | ^ (?: p?print(?:ln)? | fmt\.print\w* | (?:self\.|this\.)?_*(?:log|debug) | super ) $
    | \. (?: sleep | r?(?:un)?lock | print_exc ) $
    """
)
_EMPTY_VALUE = compile_lazily(r"None|undefined|null|NotImplemented")
_GO_ZERO_VALUE = compile_lazily(r'nil|false|0|""|[\w.]+\{\}')


class Mutant(NamedTuple):
    path: str
    line: int
    last_line: int
    # The byte range that `replacement` replaces.
    start: int
    end: int
    replacement: bytes
    description: str
    # The nearest enclosing function that has a name.
    function_name: str

    def apply(self, source: bytes) -> bytes:
        return source[: self.start] + self.replacement + source[self.end :]


class _Edit(NamedTuple):
    node: Node
    replacement: bytes
    description: str


class _Scope(NamedTuple):
    function: Node | None = None
    name: str = ""


class _Mutator:
    """The operators. A subclass supplies the syntax of its language."""

    negation_template = b"!(%b)"
    empty_statement = b"{}"
    empty_value = "undefined"

    def __init__(self, syntax: TreeSitterSyntax) -> None:
        self.syntax = syntax

    def iter_mutants(self) -> Iterator[Mutant]:
        get_line_number = LineIndex(self.syntax.source).get_line_number
        stack = [(self.syntax.root, "", _Scope())]
        while stack:
            node, parent_type, scope = stack.pop()
            if node.type in _FUNCTION_TYPES:
                scope = _Scope(node, self._get_function_name(node) or scope.name)
            if scope.name in _EXCLUDED_FUNCTIONS or self._is_excluded(node, parent_type):
                continue
            if scope.function and not node.has_error:
                for target, *edit in self._iter_edits(node, parent_type, scope.function):
                    start, end = target.byte_range
                    lines = get_line_number(start), get_line_number(end - 1)
                    yield Mutant._make((self.syntax.path, *lines, start, end, *edit, scope.name))
            # The operands of a `raise` only build its message.
            if node.type not in _THROW_TYPES:
                stack += ((child, node.type, scope) for child in reversed(node.named_children))

    def remove_statement(self, statement: Node) -> bytes:
        return self.empty_statement

    def replace_result(self, statement: Node, value: Node, function: Node) -> Iterator[_Edit]:
        if not _EMPTY_VALUE.fullmatch(self._format_excerpt(value)):
            description = f"return `{self.empty_value}` instead of `{self._format_excerpt(value)}`"
            yield _Edit(value, f" {self.empty_value}".encode(), description)

    def _iter_edits(self, node: Node, parent_type: str, function: Node) -> Iterator[_Edit]:
        if _is_statement(node, parent_type) and self._has_effect(_unwrap(node)):
            description = f"remove `{self._format_excerpt(node)}`"
            yield _Edit(node, self.remove_statement(node), description)
        elif node.type == "return_statement":
            for value in self.syntax.get_statements(node)[:1]:
                yield from self._mutate_result(node, value, function)
        elif node.type == "arrow_function":
            if (body := node.child_by_field_name("body")) and body.type not in _BLOCK_TYPES:
                yield from self._mutate_result(node, body, function)
        elif condition := self._get_condition(node):
            negated = self.negation_template % self.syntax.get_text(condition)
            yield _Edit(condition, negated, f"negate `{self._format_excerpt(condition)}`")
        elif node.type in _BINARY_TYPES:
            yield from self._replace_operator(node)

    def _mutate_result(self, statement: Node, value: Node, function: Node) -> Iterator[_Edit]:
        text = self._format_excerpt(value)
        if opposite := _OPPOSITE_BOOLEANS.get(text):
            yield _Edit(value, opposite.encode(), f"return `{opposite}` instead of `{text}`")
        elif not self._is_incidental_call(value):
            yield from self.replace_result(statement, value, function)

    def _replace_operator(self, node: Node) -> Iterator[_Edit]:
        operator = node.child_by_field_name("operator") or node.child_by_field_name("operators")
        if not operator or not (opposite := _OPPOSITE_OPERATORS.get(operator.type)):
            return
        if operator.type in _ARITHMETIC_OPERATORS:
            is_redundant = any("string" in child.type for child in node.named_children)
        else:
            # Negating a condition already inverts its comparison.
            is_logical = operator.type in ("and", "or", "&&", "||")
            is_redundant = not is_logical and self._is_condition(node)
        if not is_redundant and not (operator.type == "in" and node.type == "binary_expression"):
            excerpt = self._format_excerpt(node)
            description = f"replace `{operator.type}` with `{opposite}` in `{excerpt}`"
            yield _Edit(operator, f" {opposite} ".encode(), description)

    def _get_condition(self, node: Node) -> Node | None:
        if node.type == "conditional_expression":
            return self.syntax.get_statements(node)[1]
        if node.type not in _CONDITIONAL_TYPES:
            return None
        condition = node.child_by_field_name("condition")
        return condition and _unwrap(condition, ("parenthesized_expression",))

    def _is_condition(self, node: Node) -> bool:
        parent = node.parent
        while parent and parent.type == "parenthesized_expression":
            parent = parent.parent
        return parent is not None and self._get_condition(parent) == node

    def _has_effect(self, expression: Node) -> bool:
        if expression.type != "assignment":
            return expression.type in _EFFECT_TYPES
        # Removing the assignment of a Python local would only raise `UnboundLocalError`.
        target = expression.child_by_field_name("left")
        is_member = target is not None and target.type in ("attribute", "subscript")
        return is_member and expression.child_by_field_name("right") is not None

    def _is_excluded(self, node: Node, parent_type: str) -> bool:
        if node.type == "if_statement" and not node.child_by_field_name("alternative"):
            # A condition that guards only logging is as incidental as the logging.
            statements = [*filter(None, [node.child_by_field_name("consequence")])]
            while len(statements) == 1 and statements[0].type in _BLOCK_TYPES:
                statements = self.syntax.get_statements(statements[0])
            return all(map(self._is_incidental_call, statements))
        is_incidental = _is_statement(node, parent_type) and self._is_incidental_call(node)
        return is_incidental or node.type in _EXCLUDED_TYPES

    def _is_incidental_call(self, node: Node) -> bool:
        if (call := _unwrap(node)).type not in _CALL_TYPES:
            return False
        callee = "".join(self.syntax.get_field_text(call, "function").split())
        return bool(_INCIDENTAL_CALLEE.search(callee[:_HEADER_BYTES]))

    def _get_function_name(self, function: Node) -> str:
        parent = function.parent
        is_assigned = parent is not None and parent.type == "variable_declarator"
        return self.syntax.get_field_text(parent if parent and is_assigned else function, "name")

    def _format_excerpt(self, node: Node) -> str:
        end = min(node.end_byte, node.start_byte + _HEADER_BYTES)
        text = " ".join(decode(self.syntax.source[node.start_byte : end]).split()).rstrip(";")
        is_short = len(text) <= _MAX_EXCERPT_CHARACTERS
        return text if is_short else f"{text[: _MAX_EXCERPT_CHARACTERS - 1]}…"


class _PythonMutator(_Mutator):
    negation_template = b"(not (%b))"
    empty_statement = b"pass"
    empty_value = "None"


class _GoMutator(_Mutator):
    """Keeps the original code in a dead branch, because an unused variable does not compile."""

    def remove_statement(self, statement: Node) -> bytes:
        return b"if false { %b }" % self.syntax.get_text(statement)

    def replace_result(self, statement: Node, value: Node, function: Node) -> Iterator[_Edit]:
        values = map(self._format_excerpt, self.syntax.get_statements(value))
        result = function.child_by_field_name("result")
        if not result or all(map(_GO_ZERO_VALUE.fullmatch, values)):
            return
        types: list[Node | None] = [result]
        if result.type == "parameter_list":
            types = [
                declaration.child_by_field_name("type")
                for declaration in self.syntax.get_statements(result)
                for _ in declaration.children_by_field_name("name") or [declaration]
            ]
        zero_values = b", ".join(b"*new(%b)" % self.syntax.get_text(node) for node in types)
        replacement = b"{ %b; return %b }" % (self.remove_statement(statement), zero_values)
        description = f"return the zero value instead of `{self._format_excerpt(value)}`"
        yield _Edit(statement, replacement, description)


_MUTATOR_CLASSES: dict[type, type[_Mutator]] = {
    PythonSyntax: _PythonMutator,
    JavaScriptSyntax: _Mutator,
    GoSyntax: _GoMutator,
}


def list_mutants(path: str, source: bytes) -> list[Mutant]:
    """Return the mutants of `source`. Tests, generated files and other languages have none."""
    if is_test_file(path) or _GENERATED_MARKER.search(source, endpos=_HEADER_BYTES):
        return []
    syntax = create_syntax(path, source)
    if not (mutator_class := _MUTATOR_CLASSES.get(type(syntax))):
        return []
    assert isinstance(syntax, TreeSitterSyntax)
    try:
        return list(mutator_class(syntax).iter_mutants())
    except ParseTimeoutError as error:
        raise ParseTimeoutError(f"{path}: {error}") from None


def _is_statement(node: Node, parent_type: str) -> bool:
    if parent_type in _BLOCK_TYPES:
        # The other children of a `case` are its values.
        return parent_type == "block" or node.type.endswith("_statement")
    is_unbraced_body = parent_type in ("if_statement", "else_clause", "for_in_statement")
    # Go's `if` can begin with a statement, which is not its body.
    is_last = is_unbraced_body and node.next_sibling is None
    return is_last and node.type in ("expression_statement", *_THROW_TYPES)


def _unwrap(node: Node, wrapper_types: tuple[str, ...] = _WRAPPER_TYPES) -> Node:
    while node.type in wrapper_types and node.named_child_count == 1:
        node = node.named_children[0]
    return node
