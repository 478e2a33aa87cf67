"""PHP: PHPUnit's methods, attributes and doc comments, and Pest's `it`, `test` and `describe`."""

import re
from collections.abc import Iterator, Sequence

lazy from tree_sitter import Node

from specrail_analyzers.languages.block_convention import (
    BlockConvention,
    declare_tests,
    get_block_name,
    unescape_title,
)
from specrail_analyzers.languages.file_types import is_test_file
from specrail_analyzers.languages.grammars import import_grammar
from specrail_analyzers.languages.syntax import TestBlock
from specrail_analyzers.languages.titles import DeclaredTest
from specrail_analyzers.languages.tree_sitter_syntax import TreeSitterSyntax
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import ByteRange

_CLASS = compile_lazily(rb"\b(?:class|trait)(?=\s)")
_PEST_CALLEE = compile_lazily(rb"(?<![\w$>:])(?:it|test|describe|todo|arch)(?=\s*\()")
# PHPUnit's default file suffix, and Codeception's.
_COLLECTED_SUFFIXES = ("Test.php", "Cest.php")
_TEST_ATTRIBUTE = compile_lazily(rb"(?:[\w\\]*\\)?Test\b")
_TEST_ANNOTATION = compile_lazily(rb"@test(?![\w-])")
# The strings in these attributes are test data or conditions, so they cite nothing.
_DATA_ATTRIBUTE = compile_lazily(rb"(?:[\w\\]*\\)?(?:TestWith|DataProvider|Depends|Requires)")
_SKIP_CALL = compile_lazily(
    rb"(?:\$this->|self::|static::|test\(\)->)markTest(?:Skipped|Incomplete)\("
)
_SKIP_MODIFIER = compile_lazily(rb"""(?:todo|fails)\(|skip\(\s*(?:\)|true\b|["'])""")
_TAG_MODIFIERS = ("group", "note", "issue", "ticket")
_STRING_TYPES = ("string", "encapsed_string")
_DATA_SET = compile_lazily(r" with (?:data set [#\"]|\().*", re.DOTALL)


class PhpConvention(BlockConvention):
    """A title is PHPUnit's method or Pest's description, without its data set."""

    suffixes = ("php",)

    def format_reported(self, suite: str, name: str, path: str) -> str:
        return _DATA_SET.sub("", name)


class PhpSyntax(TreeSitterSyntax):
    naming_convention = PhpConvention
    doc_prefixes = (b"/**",)

    def load_grammar(self) -> object:
        return import_grammar("tree_sitter_php").language_php()

    def iter_test_blocks(self) -> Iterator[TestBlock]:
        if not is_test_file(self.path):
            return
        for class_node in self.find_parent_nodes(_CLASS, "class_declaration", "trait_declaration"):
            yield from self._iter_class_blocks(class_node)
        for call in self.find_parent_nodes(_PEST_CALLEE, "function_call_expression"):
            if block := self._make_pest_block(call):
                yield block

    def find_declared_tests(self) -> Iterator[DeclaredTest]:
        return declare_tests(self, self.iter_test_blocks(), self._format_titles)

    def _format_titles(self, chain: Sequence[TestBlock]) -> Iterator[str]:
        *scopes, test = chain
        groups = [
            f"`{get_block_name(self, block)}` → "
            for block in scopes
            if self.source.startswith(b"describe", block.start)
        ]
        prefix = "it " if self.source.startswith(b"it", test.start) else ""
        title = "".join([*groups, prefix, get_block_name(self, test)])
        yield _DATA_SET.sub("", unescape_title(title))

    def _iter_class_blocks(self, class_node: Node) -> Iterator[TestBlock]:
        members = self.get_statements(class_node.child_by_field_name("body"))
        methods = [member for member in members if member.type == "method_declaration"]
        is_skipped = not self._is_collected_class(class_node) or any(
            self.get_field_text(method, "name") in ("setUp", "setUpBeforeClass")
            and self._has_skip_call(method)
            for method in methods
        )
        if tests := list(filter(self._is_test_method, methods)):
            yield self._make_block(class_node, is_test=False, is_skipped=is_skipped)
        for method in tests:
            is_hidden = any(
                self.get_text(child) in (b"private", b"protected") for child in method.children
            )
            is_skipped = is_hidden or self._is_empty(method) or self._has_skip_call(method)
            yield self._make_block(method, is_test=True, is_skipped=is_skipped)

    def _is_collected_class(self, class_node: Node) -> bool:
        child_types = {child.type for child in class_node.children}
        # The tests of a trait or an abstract class run in the classes that use it.
        if child_types & {"trait", "abstract_modifier"}:
            return True
        is_test_case = "base_clause" in child_types or self.path.endswith("Cest.php")
        return is_test_case and self.path.endswith(_COLLECTED_SUFFIXES)

    def _is_test_method(self, method: Node) -> bool:
        comment = method.prev_sibling
        return (
            self.get_field_text(method, "name").startswith("test")
            or any(_TEST_ATTRIBUTE.match(self.source, s) for s, _ in self._get_attributes(method))
            or (
                comment is not None
                and self.source.startswith(b"/**", comment.start_byte)
                and bool(_TEST_ANNOTATION.search(self.get_text(comment)))
            )
        )

    def _make_block(self, declaration: Node, *, is_test: bool, is_skipped: bool) -> TestBlock:
        name = declaration.child_by_field_name("name") or declaration
        ranges = [
            (start, end)
            for start, end in self._get_attributes(declaration)
            if not _DATA_ATTRIBUTE.match(self.source, start)
        ]
        return TestBlock(*declaration.byte_range, name.byte_range, is_test, is_skipped, ranges)

    def _make_pest_block(self, call: Node) -> TestBlock | None:
        arguments = self.get_statements(call.child_by_field_name("arguments"))
        title, *others = [argument.children[-1] for argument in arguments] or [call]
        if title.type not in _STRING_TYPES:
            return None
        name = (title.start_byte + 1, title.end_byte - 1)
        ranges, is_skipped, chain = [name], False, call
        for modifier in self.walk_ancestors(call):
            method = modifier.child_by_field_name("name")
            if modifier.type != "member_call_expression" or method is None:
                break
            chain = modifier
            is_skipped |= bool(_SKIP_MODIFIER.match(self.source, method.start_byte))
            if self.get_field_text(modifier, "name") in _TAG_MODIFIERS:
                ranges.append((method.end_byte, modifier.end_byte))
        if others:
            is_skipped |= self._is_empty(others[0]) or self._has_skip_call(others[0])
        else:
            # Without a closure, only a chain such as `->expect(…)` tests anything.
            is_skipped |= chain == call
        callee = self.get_field_text(call, "function")
        is_skipped |= callee == "todo"
        return TestBlock(*chain.byte_range, name, callee != "describe", is_skipped, ranges)

    def _has_skip_call(self, function: Node) -> bool:
        statements = self.get_statements(function.child_by_field_name("body"))
        return any(_SKIP_CALL.match(self.source, statement.start_byte) for statement in statements)

    def _is_empty(self, function: Node) -> bool:
        body = function.child_by_field_name("body")
        if body is None:
            return function.type == "method_declaration"
        return body.type == "compound_statement" and not self.get_statements(body)

    def _get_attributes(self, declaration: Node) -> list[ByteRange]:
        groups = self.get_statements(declaration.child_by_field_name("attributes"))
        return [
            attribute.byte_range for group in groups for attribute in self.get_statements(group)
        ]
