"""Kotlin: the test functions of JUnit, TestNG and kotlin.test, and the spec styles of Kotest."""

import re
from collections.abc import Iterator

lazy from tree_sitter import Node

from specrail_analyzers.languages.class_convention import ClassConvention
from specrail_analyzers.languages.class_syntax import Declaration
from specrail_analyzers.languages.closure_syntax import ClosureSyntax
from specrail_analyzers.languages.grammars import import_grammar
from specrail_analyzers.languages.junit import JUnitSyntax
from specrail_analyzers.languages.syntax import TestBlock
from specrail_analyzers.languages.titles import WILDCARD, DeclaredTest, decode_javascript_string
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import decode

_MODIFIER_AS_IDENTIFIER = compile_lazily(
    rb"\b(?:abstract|actual|annotation|const|data|enum|expect|external|final|infix|inline|inner"
    rb"|internal|open|operator|override|private|protected|public|sealed|value)"
    rb"(?=[ \t]*+[^\w\s@`/])"
)
_LONG_DELIMITER = compile_lazily(rb'(?<!")"{4,5}+(?!")')
_ARGUMENTS = compile_lazily(rb'\((?:"(?:\\.|[^"\\\n])*+"|[^()"]|\([^()]*+\))*+\)')
_TOP_LEVEL_ANNOTATIONS = compile_lazily(
    rb"^(?:@[\w.]++(?:%b)?[ \t]*+)++" % _ARGUMENTS.pattern, re.MULTILINE
)
_DISABLED_CONFIG = compile_lazily(rb"\benabled\s*=\s*false\b")
_INTERPOLATION = compile_lazily(r"(?<!\\)\$(?:\{[^}]*\}|[A-Za-z_]\w*)")
# Kotest prefixes the titles of some spec styles with their keyword.
_TITLE_PREFIXES = {b"then": "Then: ", b"scenario": "Scenario: ", b"should": "should "}


class KotlinConvention(ClassConvention):
    suffixes = ("kt",)


class KotlinSyntax(JUnitSyntax, ClosureSyntax):
    naming_convention = KotlinConvention
    type_node_types = ("class_declaration", "object_declaration")
    function_node_type = "function_declaration"
    container_node_types = ("source_file", "class_body")
    framework_marker = re.compile(rb"\bio\.kotest\b|Spec\s*\(")
    call_start = re.compile(
        rb"(?<![\w.])(?P<keyword>`?(?P<disabled>x)?f?"
        rb"(?i:(?P<suite>context|describe|feature|given|when|and)"
        rb"|test|it|should|then|scenario|expect)`?\(\s*+)?"
        rb'"(?P<title>(?:\\.|[^"\\\n])*+)"'
        # Without a keyword, the title is the receiver, as in StringSpec, FreeSpec and WordSpec.
        rb"(?(keyword)|(?=\s*+(?:\{|\.config\(|(?P<infix>-|should|When|`when`)\s*+\{)))"
    )

    def load_grammar(self) -> object:
        return import_grammar("tree_sitter_kotlin").language()

    def get_parser_input(self) -> bytes:
        """Mask the valid syntax that the grammar misreads."""
        # It rejects a variable that is named like a modifier, as in `open.close()`.
        source = _MODIFIER_AS_IDENTIFIER.sub(lambda match: match[0].upper(), self.source)
        # It rejects a raw string that ends with a quotation mark.
        source = _LONG_DELIMITER.sub(lambda match: b'"""'.rjust(len(match[0])), source)
        # It can read a top-level `@Tag("a") class A {}` as an expression.
        return _TOP_LEVEL_ANNOTATIONS.sub(_mask_arguments, source)

    def is_public(self, declaration: Declaration) -> bool:
        return not declaration.modifiers & {"private", "protected"}

    def is_inner_class(self, declaration: Declaration) -> bool:
        return "inner" in declaration.modifiers

    def iter_annotation_nodes(self, modifier: Node) -> Iterator[Node]:
        if modifier.type == "annotation":
            # `@[Test Ignore]` has several.
            yield from modifier.named_children

    def get_body_statements(self, function: Node) -> list[Node]:
        body = next((node for node in function.children if node.type == "function_body"), None)
        expressions = self.get_statements(body)
        if expressions and expressions[0].type == "block":
            return self.get_statements(expressions[0])
        # The lambda of a coroutine builder is the body.
        if expressions and self.source.startswith(
            (b"runTest", b"runBlocking"), expressions[0].start_byte
        ):
            closure = self.find_trailing_closure(expressions[0].start_byte)
            return self.get_closure_statements(closure) if closure else expressions
        return [node for node in expressions if self.get_text(node) != b"Unit"]

    def get_closure_statements(self, closure: Node) -> list[Node]:
        return [node for node in self.get_statements(closure) if node.type != "lambda_parameters"]

    def is_suite_call(self, match: re.Match[bytes]) -> bool:
        return bool(match["suite"] or match["infix"])

    def is_call_disabled(self, match: re.Match[bytes], closure: Node) -> bool:
        return bool(
            match["disabled"]
            or match["title"].startswith(b"!")
            or _DISABLED_CONFIG.search(self.source, match.end(), closure.start_byte)
        )

    def find_declared_tests(self) -> Iterator[DeclaredTest]:
        yield from super().find_declared_tests()
        suites: list[TestBlock] = []
        for block in self.iter_call_blocks():
            suites = [suite for suite in suites if block.start < suite.end]
            if not block.is_test:
                suites.append(block)
                continue
            types = [item for item in self.types if item.node.start_byte <= block.start]
            types = [item for item in types if block.start < item.node.end_byte]
            for class_title in self.iter_class_titles(types):
                for name in self._get_kotest_names(block, suites):
                    yield self.declare_test(block.name, (class_title, name))

    def _get_kotest_names(self, test: TestBlock, suites: list[TestBlock]) -> list[str]:
        """Return the title of `test`, with and without its prefix and its enclosing `suites`."""
        titles = [self._evaluate_title(block) for block in (*suites, test)]
        keyword = self.source[test.start : test.name[0]].partition(b"(")[0].lower()
        prefixed_title = _TITLE_PREFIXES.get(keyword, "") + titles[-1]
        paths = (separator.join(titles) for separator in (" ", " - ", " -- "))
        return list(dict.fromkeys((titles[-1], prefixed_title, *paths)))

    def _evaluate_title(self, block: TestBlock) -> str:
        literals = _INTERPOLATION.split(decode(self.source[slice(*block.name)]))
        return WILDCARD.join(map(decode_javascript_string, literals))


def _mask_arguments(annotations: re.Match[bytes]) -> bytes:
    """Make each argument list in `annotations` a part of the annotation's name."""
    return _ARGUMENTS.sub(lambda arguments: b"_" * len(arguments[0]), annotations[0])
