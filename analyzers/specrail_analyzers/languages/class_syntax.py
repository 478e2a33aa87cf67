"""The base class for languages whose tests are annotated methods of classes."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from specrail_analyzers.languages.class_convention import CLASS_PREFIX
from specrail_analyzers.languages.file_types import is_test_file
from specrail_analyzers.languages.syntax import TestBlock
from specrail_analyzers.languages.titles import WILDCARD, DeclaredTest, decode_javascript_string
from specrail_analyzers.languages.tree_sitter_syntax import TreeSitterSyntax
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import ByteRange, RangeSet, decode

if TYPE_CHECKING:
    from tree_sitter import Node

_ANNOTATION_NAME = compile_lazily(r"@?(?:\w++(?:\.|::?))*+(\w*)")
_STRING = compile_lazily(r'"(?:\\.|[^"\\])*+"')
_DIRECTIVE = compile_lazily(
    rb"^[ \t]*+#[ \t]*+(if|el(?:se)?if|else|endif)\b([^\n/]*+)", re.MULTILINE
)


@dataclass(frozen=True, slots=True)
class Annotation:
    """An annotation or attribute. `name` has no qualifier."""

    name: str
    text: str
    node: Node

    def has_code(self, pattern: str) -> bool:
        """Return whether `pattern` matches its text, in which each string is replaced by `""`."""
        return bool(re.search(pattern, _STRING.sub('""', self.text)))

    def get_string(self, prefix_pattern: str) -> str | None:
        """Return the value of the concatenated string literals that follow `prefix_pattern`."""
        pattern = rf"{prefix_pattern}\s*+((?:{_STRING.pattern}\s*+\+?\s*+)++)"
        if not (match := re.search(pattern, self.text)):
            return None
        return "".join(decode_javascript_string(text[1:-1]) for text in _STRING.findall(match[1]))


@dataclass(frozen=True, slots=True, eq=False)
class Declaration:
    """A type or a function."""

    node: Node
    name: str
    # Excludes the backticks around the name.
    name_range: ByteRange
    annotations: list[Annotation]
    modifiers: set[str]
    # The type that declares it.
    parent: Declaration | None

    def find_annotations(self, name_pattern: str) -> list[Annotation]:
        return [item for item in self.annotations if re.fullmatch(name_pattern, item.name)]

    def get_enclosing_types(self) -> list[Declaration]:
        """Return the types around it, outermost first."""
        types, parent = [], self.parent
        while parent:
            types.append(parent)
            parent = parent.parent
        return types[::-1]


class ClassSyntax(TreeSitterSyntax):
    """Finds the types and functions of a test file. A subclass decides which are tests."""

    doc_prefixes: ClassVar[tuple[bytes, ...]] = (b"///", b"/**")
    type_node_types: ClassVar[tuple[str, ...]]
    function_node_type: ClassVar[str]
    # The other nodes whose children can be declarations.
    container_node_types: ClassVar[tuple[str, ...]]
    # Matches a statement that skips the test, or marks it as expected to fail.
    skip_statement: ClassVar[re.Pattern[bytes]]
    # Matches a statement that always fails. As the first statement, it marks a placeholder.
    failure_statement: ClassVar[re.Pattern[bytes]]

    def is_test(self, function: Declaration) -> bool:
        """Return whether `function` is declared as a test, even if it cannot run."""
        raise NotImplementedError

    def is_disabled(self, declaration: Declaration) -> bool:
        """Return whether a runner skips or does not collect the type or test `declaration`."""
        raise NotImplementedError

    def get_binding_ranges(self, annotation: Annotation) -> list[ByteRange]:
        """Return the parts of `annotation` that describe a test, as opposed to its data."""
        raise NotImplementedError

    def iter_reported_names(self, test: Declaration) -> Iterator[str]:
        """Yield the patterns of the names under which runners report `test`."""
        raise NotImplementedError

    def iter_annotation_nodes(self, modifier: Node) -> Iterator[Node]:
        """Yield the annotations in `modifier`, which precedes the name of a declaration."""
        if modifier.type.endswith(("annotation", "attribute")):
            yield modifier

    def get_body_statements(self, function: Node) -> list[Node]:
        return self.get_statements(function.child_by_field_name("body"))

    def iter_class_titles(self, types: list[Declaration]) -> Iterator[str]:
        """Yield the patterns of the suite of a test inside the nested `types`."""
        names = [
            # The tests of an abstract type are reported under each of its subclasses.
            WILDCARD if declaration.modifiers & {"abstract", "interface"} else declaration.name
            for declaration in types
        ]
        yield CLASS_PREFIX + ".".join(names)

    def iter_function_blocks(self) -> Iterator[TestBlock]:
        for test in self.tests:
            statements = self.get_body_statements(test.node)
            is_skipped = self.is_disabled(test) or not self.can_verify(statements)
            yield self._create_block(test, is_test=True, is_skipped=is_skipped)

    def iter_test_blocks(self) -> Iterator[TestBlock]:
        blocks = list(self.iter_function_blocks())
        starts = sorted(block.start for block in blocks)
        for declaration in self.types:
            start, end = declaration.node.byte_range
            if bisect_left(starts, start) < bisect_left(starts, end):
                is_skipped = self.is_disabled(declaration)
                blocks.append(self._create_block(declaration, is_test=False, is_skipped=is_skipped))
        for block in blocks:
            is_excluded = self._excluded_ranges.find_enclosing(block.name[0])
            yield block._replace(is_skipped=True) if is_excluded else block

    def find_declared_tests(self) -> Iterator[DeclaredTest]:
        for test in self.tests:
            for class_title in self.iter_class_titles(test.get_enclosing_types()):
                for name in dict.fromkeys(self.iter_reported_names(test)):
                    yield self.declare_test(test.name_range, (class_title, name))

    def can_verify(self, statements: list[Node]) -> bool:
        """Return whether a test with the top-level `statements` runs code and can pass."""
        return (
            bool(statements)
            and not self.failure_statement.match(self.source, statements[0].start_byte)
            and not any(self.skip_statement.match(self.source, s.start_byte) for s in statements)
        )

    @cached_property
    def types(self) -> list[Declaration]:
        return [item for item in self._declarations if item.node.type in self.type_node_types]

    @cached_property
    def tests(self) -> list[Declaration]:
        functions = (d for d in self._declarations if d.node.type == self.function_node_type)
        return list(filter(self.is_test, functions))

    @cached_property
    def _declarations(self) -> list[Declaration]:
        """The types and functions outside function bodies, in source order."""
        if not is_test_file(self.path):
            return []
        declarations = []
        stack: list[tuple[Node, Declaration | None]] = [(self.root, None)]
        while stack:
            node, parent = stack.pop()
            is_type = node.type in self.type_node_types
            name = node.child_by_field_name("name")
            if name and (is_type or node.type == self.function_node_type):
                parent = self._read_declaration(node, name, parent)
                declarations.append(parent)
            if is_type or node.is_error or node.type in self.container_node_types:
                stack += [(child, parent) for child in reversed(node.named_children)]
        return declarations

    def _read_declaration(self, node: Node, name: Node, parent: Declaration | None) -> Declaration:
        annotations: list[Annotation] = []
        modifiers = set()
        for child in node.children:
            if child.start_byte >= name.start_byte:
                break
            for modifier in child.children if child.type == "modifiers" else [child]:
                modifiers.add(decode(self.get_text(modifier)))
                annotations += map(self._read_annotation, self.iter_annotation_nodes(modifier))
        start, end = name.byte_range
        if self.source.startswith(b"`", start):
            start, end = start + 1, end - 1
        text = decode(self.source[start:end])
        return Declaration(node, text, (start, end), annotations, modifiers, parent)

    def _read_annotation(self, node: Node) -> Annotation:
        text = decode(self.get_text(node))
        match = _ANNOTATION_NAME.match(text)
        return Annotation(match[1].removesuffix("Attribute") if match else "", text, node)

    def _create_block(
        self, declaration: Declaration, *, is_test: bool, is_skipped: bool
    ) -> TestBlock:
        ranges = [r for item in declaration.annotations for r in self.get_binding_ranges(item)]
        name_range = declaration.name_range
        if self.source.endswith(b"`", 0, name_range[0]):
            ranges.append(name_range)
        return TestBlock(*declaration.node.byte_range, name_range, is_test, is_skipped, ranges)

    @cached_property
    def _excluded_ranges(self) -> RangeSet:
        """The branches of `#if false`, which are never compiled."""
        ranges: list[ByteRange] = []
        # For each open conditional, the start of its current branch if that is excluded.
        starts: list[int | None] = []
        for directive in _DIRECTIVE.finditer(self.source):
            if directive[1] != b"if" and starts and (start := starts.pop()) is not None:
                ranges.append((start, directive.start()))
            if directive[1] != b"endif":
                starts.append(directive.end() if directive[2].strip() == b"false" else None)
        return RangeSet(ranges)
