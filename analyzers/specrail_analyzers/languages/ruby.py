"""Ruby: RSpec, Minitest's classes and specs, and the `test "…"` blocks of Rails."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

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
from specrail_analyzers.languages.titles import WILDCARD, DeclaredTest
from specrail_analyzers.languages.tree_sitter_syntax import TreeSitterSyntax
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import decode

_CALLEE = compile_lazily(
    rb"(?<![\w@$:])(?:[xf]?(?:it|specify|example|scenario|describe|context|feature)|its|test|should"
    rb"|shared_examples(?:_for)?|shared_context|skip|pending)(?=[ \t({])"
)
_SUITE = compile_lazily(r"[xf]?(?:describe|context|feature)|shared_\w+")
_DEFINITION = compile_lazily(rb"\b(?:def(?=[ \t]+test_)|(?:class|module)(?=[ \t]+[A-Z]))")
_COLLECTED_FILE = compile_lazily(r"(?:^|/)(?:(?:test|spec)_[^/]*|[^/]*_(?:test|spec))\.rb$")
_SKIP_METADATA = compile_lazily(
    rb""":(?:skip|pending)\Z|(?:(?:skip|pending):|:(?:skip|pending)\s*=>)\s*(?:true\b|["'])"""
)
_VISIBILITY = compile_lazily(rb"\b(?:private|protected|public)\b")
_SECOND_TITLE = compile_lazily(rb""",\s*(["'])(.*?)\1""")
_SKIP_METHODS = ("skip", "pending", "omit", "pend")
_SETUP_METHODS = ("before", "setup")
# Minitest numbers the methods that it generates for `it`.
_MINITEST_NAME = compile_lazily(r"test_(?:\d{4}_)?(.*)", re.DOTALL)


class RubyConvention(BlockConvention):
    """A title is RSpec's full description, or Minitest's class, a newline and its method."""

    suffixes = ("rb",)

    def find_suite_files(self, suite: str) -> Sequence[str] | None:
        # RSpec's suite is a dotted path. Minitest's is a class, which any file can declare.
        return super().find_suite_files(suite) if "." in suite and suite.islower() else None

    def format_reported(self, suite: str, name: str, path: str) -> str:
        if method := _MINITEST_NAME.fullmatch(name):
            return _format_minitest_title(suite, method[1])
        return _format_description(name)


def _format_minitest_title(class_name: str, method: str) -> str:
    return f"{class_name}\n{re.sub(r'\s+', '_', method)}"


def _format_description(text: str) -> str:
    """Return `text` without the spaces that RSpec omits only after a class, as in `Cart#add`."""
    return re.sub(r"\s+(?=[#.]|::)", "", text.strip())


class RubySyntax(TreeSitterSyntax):
    naming_convention = RubyConvention
    comment_prefix = "#"
    doc_prefixes = (b"#",)

    def load_grammar(self) -> object:
        return import_grammar("tree_sitter_ruby").language()

    def iter_test_blocks(self) -> Iterator[TestBlock]:
        if not is_test_file(self.path):
            return
        is_collected_file = bool(_COLLECTED_FILE.search(self.path))
        for node in (
            *self.find_parent_nodes(_CALLEE, "call"),
            *self.find_parent_nodes(_DEFINITION, "method", "class", "module"),
        ):
            block = self._make_call_block(node) if node.type == "call" else self._make_block(node)
            if block and (is_collected_file or not block.is_test or self._is_shared(node)):
                yield block

    def find_declared_tests(self) -> Iterator[DeclaredTest]:
        return declare_tests(self, self.iter_test_blocks(), self._format_titles)

    def _format_titles(self, chain: Sequence[TestBlock]) -> Iterator[str]:
        *scopes, test = chain
        titles = [self._get_title(block) for block in scopes]
        groups = [
            title for title, block in zip(titles, scopes, strict=True) if self._is_call(block)
        ]
        title = self._get_title(test)
        if not self._is_call(test):
            title = title.removeprefix("test_")
        for names in (titles, groups):
            yield _format_minitest_title("::".join(names), title)
        if self._is_call(test):
            if any(self.source.startswith(b"shared_", block.start) for block in scopes):
                groups = [WILDCARD]
            yield _format_description(" ".join([*groups, title]))

    def _get_title(self, block: TestBlock) -> str:
        """Return the description of `block`, with `WILDCARD` for each generated part."""
        start, end = block.name
        is_string = self.source[start - 1 : start] in (b'"', b"'")
        if block.is_test and not is_string and self._is_call(block):
            return WILDCARD
        title = get_block_name(self, block)
        # A second string continues the description, as in `describe Cart, "#add"`.
        if not block.is_test and (second := _SECOND_TITLE.match(self.source, end + is_string)):
            title += f" {decode(second[2])}"
        return re.sub(r"#\{.*?\}", WILDCARD, unescape_title(title.removeprefix(":")))

    def _is_call(self, block: TestBlock) -> bool:
        return not _DEFINITION.match(self.source, block.start)

    def _make_call_block(self, call: Node) -> TestBlock | None:
        method = self.get_field_text(call, "method")
        if self.get_field_text(call, "receiver") not in ("", "RSpec", "::RSpec"):
            return None
        arguments = self.get_statements(call.child_by_field_name("arguments"))
        body = call.child_by_field_name("block")
        is_test = not _SUITE.fullmatch(method)
        has_title = bool(arguments) and arguments[0].type == "string"
        if body is None and (method in _SKIP_METHODS or not has_title):
            return None
        if has_title:
            name = (arguments[0].start_byte + 1, arguments[0].end_byte - 1)
        else:
            name = (arguments[0] if arguments else call.children[0]).byte_range
        is_skipped = (
            method.startswith("x")
            or method in _SKIP_METHODS
            or any(_SKIP_METADATA.match(self.get_text(argument)) for argument in arguments)
            or self._is_skipped_body(body, is_test=is_test)
        )
        ranges = [argument.byte_range for argument in arguments]
        return TestBlock(*call.byte_range, name, is_test, is_skipped, ranges)

    def _make_block(self, definition: Node) -> TestBlock | None:
        if not (name := definition.child_by_field_name("name")):
            return None
        is_test = definition.type == "method"
        is_skipped = self._is_skipped_body(definition, is_test=is_test) or (
            is_test and not self._is_collected_method(definition)
        )
        return TestBlock(*definition.byte_range, name.byte_range, is_test, is_skipped, [])

    def _is_collected_method(self, method: Node) -> bool:
        """Return whether `method` is public, and in a module or a class with a superclass."""
        body = method.parent
        owner = body.parent if body and body.type == "body_statement" else None
        if body is None or owner is None:
            return body is not None and body.type in ("then", "else")
        if owner.type == "method" or (
            owner.type == "class" and not owner.child_by_field_name("superclass")
        ):
            return False
        return method.id not in self._hidden_method_ids

    @cached_property
    def _hidden_method_ids(self) -> set[int]:
        """The node IDs of the statements that follow a `private` or `protected` line."""
        node_ids = set()
        for body in set(self.find_parent_nodes(_VISIBILITY, "body_statement")):
            is_hidden = False
            for statement in body.named_children:
                if statement.type == "identifier" and _VISIBILITY.match(self.get_text(statement)):
                    is_hidden = self.get_text(statement) != b"public"
                elif is_hidden:
                    node_ids.add(statement.id)
        return node_ids

    def _is_shared(self, node: Node) -> bool:
        """Return whether `node` is in a module or in shared examples, which other files include."""
        scopes = [n for n in self.walk_ancestors(node) if n.type in ("call", "class", "module")]
        return (bool(scopes) and scopes[0].type == "module") or any(
            self.get_field_text(scope, "method").startswith("shared_") for scope in scopes
        )

    def _is_skipped_body(self, owner: Node | None, *, is_test: bool) -> bool:
        statements = self._get_body_statements(owner)
        if is_test:
            return not statements or any(map(self._is_skip_call, statements))
        hooks = [
            statement.child_by_field_name("block") or statement
            for statement in statements
            if self._get_method_name(statement) in _SETUP_METHODS
            # A hook with a metadata filter applies only to some of the examples.
            and len(self.get_statements(statement.child_by_field_name("arguments"))) < 2
        ]
        return any(self._is_skip_call(s) for hook in hooks for s in self._get_body_statements(hook))

    def _is_skip_call(self, statement: Node) -> bool:
        return (
            self._get_method_name(statement) in _SKIP_METHODS
            and statement.child_by_field_name("receiver") is None
        )

    def _get_method_name(self, statement: Node) -> str:
        """Return the name of the method that `statement` calls or defines."""
        if statement.type == "identifier":
            return decode(self.get_text(statement))
        return self.get_field_text(statement, "method") or self.get_field_text(statement, "name")

    def _get_body_statements(self, owner: Node | None) -> list[Node]:
        body = owner.child_by_field_name("body") if owner else None
        if body is None or body.type in ("body_statement", "block_body"):
            return self.get_statements(body)
        return [body]
