"""Swift: the tests of XCTest, Swift Testing and Quick."""

import re
from collections.abc import Iterator
from functools import cached_property

lazy from tree_sitter import Node

from specrail_analyzers.languages.class_convention import ClassConvention
from specrail_analyzers.languages.class_syntax import Annotation, Declaration
from specrail_analyzers.languages.closure_syntax import ClosureSyntax
from specrail_analyzers.languages.grammars import import_grammar
from specrail_analyzers.languages.syntax import TestBlock
from specrail_analyzers.languages.titles import WILDCARD
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import ByteRange

_DISABLING_TRAIT = (
    r'\.disabled\(\s*(?:"*\s*\)(?!\s*\{)|if:\s*true\s*[,)])|\.enabled\(\s*if:\s*false\s*[,)]'
)
_TAGS = compile_lazily(rb"\.tags\(([^()]*+)\)")
_IDENTIFIER = compile_lazily(rb"\w++")


class SwiftConvention(ClassConvention):
    suffixes = ("swift",)

    def is_in_namespace(self, path: str, declared: tuple[str, ...], reported: str) -> bool:
        # The namespace is the module, whose name derives from the directory of its target.
        return not reported or reported in re.sub(r"[^\w/]", "_", path).split("/")


class SwiftSyntax(ClosureSyntax):
    naming_convention = SwiftConvention
    # The grammar uses this node type for structs, enums, actors and extensions too.
    type_node_types = ("class_declaration",)
    function_node_type = "function_declaration"
    container_node_types = ("source_file", "class_body", "enum_class_body")
    skip_statement = re.compile(
        rb"throw XCTSkip\(|try XCTSkip(?:If\(\s*true|Unless\(\s*false)\s*[,)]|try Test\.cancel\("
        rb"|(?:try )?(?:await )?(?:XCTExpectFailure|withKnownIssue)\b"
    )
    failure_statement = re.compile(rb"XCTFail\(|Issue\.record\(|fail\(|fatalError\(|throw\b")
    framework_marker = re.compile(rb"\b(?:import Quick|QuickSpec|AsyncSpec)\b")
    call_start = re.compile(
        rb"(?<![\w.])(?:(?:(?P<disabled>x|(?=pending))|f)?"
        rb"(?:(?P<suite>describe|context|pending)|it))"
        rb'\(\s*+"(?P<title>(?:\\.|[^"\\\n])*+)"'
    )

    def load_grammar(self) -> object:
        return import_grammar("tree_sitter_swift").language()

    def is_test(self, function: Declaration) -> bool:
        if function.find_annotations("Test"):
            return True
        # XCTest collects by name. The superclass may be declared in another file.
        parent = function.parent
        return (
            function.name.startswith("test")
            and parent is not None
            and ("extension" in parent.modifiers or _is_subclass(parent))
            and not any(node.type in ("parameter", "->") for node in function.node.children)
        )

    def is_disabled(self, declaration: Declaration) -> bool:
        if declaration.node.type != self.function_node_type:
            # The traits of a suite apply to its extensions.
            is_extension = "extension" in declaration.modifiers
            return _has_disabling_attribute(declaration) or (
                is_extension and declaration.name.partition(".")[0] in self._disabled_suite_names
            )
        is_hidden = bool(declaration.modifiers & {"private", "fileprivate", "static", "class"})
        if declaration.parent and "extension" in declaration.parent.modifiers:
            is_hidden |= bool(declaration.parent.modifiers & {"private", "fileprivate"})
        return _has_disabling_attribute(declaration) or (
            is_hidden and not declaration.find_annotations("Test")
        )

    def get_binding_ranges(self, annotation: Annotation) -> list[ByteRange]:
        start, end = annotation.node.byte_range
        for node in annotation.node.named_children:
            if self.get_text(node) == b"arguments":
                return [(start, node.start_byte)]
        return [(start, end)]

    def get_body_statements(self, function: Node) -> list[Node]:
        body = function.child_by_field_name("body")
        return self.get_closure_statements(body) if body else []

    def get_closure_statements(self, closure: Node) -> list[Node]:
        groups = (node for node in closure.named_children if node.type == "statements")
        return self.get_statements(next(groups, None))

    def iter_reported_names(self, test: Declaration) -> Iterator[str]:
        yield test.name
        if any(node.type == "parameter" for node in test.node.children):
            yield f"{test.name}({WILDCARD})"
        for annotation in test.find_annotations("Test"):
            if display_name := annotation.get_string(r"Test\("):
                yield display_name

    def iter_test_blocks(self) -> Iterator[TestBlock]:
        yield from super().iter_test_blocks()
        # A tag is an identifier, so it binds like the name of a suite around its declaration.
        for declaration in (*self.types, *self.tests):
            for annotation in declaration.find_annotations("Test|Suite"):
                for tags in _TAGS.finditer(self.source, *annotation.node.byte_range):
                    for tag in _IDENTIFIER.finditer(self.source, *tags.span(1)):
                        yield TestBlock(*declaration.node.byte_range, tag.span(), False, False, [])

    @cached_property
    def _disabled_suite_names(self) -> set[str]:
        return {t.name for t in self.types if not t.parent and _has_disabling_attribute(t)}


def _is_subclass(declaration: Declaration) -> bool:
    return "class" in declaration.modifiers and any(
        node.type == "inheritance_specifier" for node in declaration.node.children
    )


def _has_disabling_attribute(declaration: Declaration) -> bool:
    return any(
        annotation.has_code(rf"{_DISABLING_TRAIT}|^@available\(\s*\*\s*,\s*unavailable\b")
        for annotation in declaration.annotations
    )
