"""The base class for languages with a tree-sitter grammar. Files are parsed on demand."""

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

lazy from tree_sitter import Language, Node, Parser

from specrail_analyzers.errors import ParseTimeoutError
from specrail_analyzers.languages.syntax import Region, Syntax
from specrail_analyzers.languages.titles import DeclaredTest
from specrail_analyzers.text import ByteRange, LineIndex, decode

_STRING_NODE_TYPES = ("string", "_str_", "literal_content", "regex", "jsx_text", "heredoc")
# tree-sitter takes quadratic time on some invalid or deeply nested input.
_BASE_TIMEOUT_SECONDS = 1.0
_TIMEOUT_SECONDS_PER_BYTE = 5e-6
_CHUNK_BYTES = 1024


class TreeSitterSyntax(Syntax):
    def load_grammar(self) -> object:
        """Return the language pointer from the grammar's package, which is imported lazily."""
        raise NotImplementedError

    @cached_property
    def root(self) -> Node:
        parser = Parser(Language(self.load_grammar()))
        source = self._parsed_source
        timeout_seconds = _BASE_TIMEOUT_SECONDS + _TIMEOUT_SECONDS_PER_BYTE * len(source)
        deadline = self._deadline = time.thread_time() + timeout_seconds

        # The tree's reference to this callback is invisible to the garbage collector, so
        # capturing `self` would leak both.
        def read_chunk(offset: int, point: object) -> bytes:
            return b"" if time.thread_time() > deadline else source[offset : offset + _CHUNK_BYTES]

        tree = parser.parse(read_chunk)
        self._check_deadline()
        return tree.root_node

    @cached_property
    def _parsed_source(self) -> bytes:
        return self.get_parser_input()

    def get_parser_input(self) -> bytes:
        """Return the text to parse, which must have the offsets and structure of `source`."""
        return self.source

    def classify_offsets(self, offsets: Sequence[int]) -> Iterator[Region]:
        for offset in offsets:
            node_type = self.find_node_at(offset).type
            if "comment" in node_type:
                yield "comment"
            elif any(fragment in node_type for fragment in _STRING_NODE_TYPES):
                yield "string"
            else:
                yield "code"

    def find_node_at(self, offset: int) -> Node:
        node = self.root.descendant_for_byte_range(offset, offset + 1) or self.root
        self._check_deadline()
        return node

    def find_parent_nodes(self, keyword: re.Pattern[bytes], *types: str) -> Iterator[Node]:
        """Yield the nodes of `types` with a child that starts at a match of `keyword`.

        This is much faster than a traversal of the tree.
        """
        for match in keyword.finditer(self._parsed_source):
            node = self.find_node_at(match.start())
            # `parent` searches from the root on each access.
            if (
                node.start_byte == match.start()
                and (parent := node.parent)
                and parent.type in types
            ):
                yield parent

    def get_text(self, node: Node | None) -> bytes:
        return self.source[node.start_byte : node.end_byte] if node else b""

    def get_field_text(self, node: Node, field: str) -> str:
        return decode(self.get_text(node.child_by_field_name(field)))

    def get_statements(self, body: Node | None) -> list[Node]:
        """Return the named children of `body` that are not comments."""
        return [n for n in (body.named_children if body else ()) if "comment" not in n.type]

    def walk_ancestors(self, node: Node) -> Iterator[Node]:
        """Yield the nodes that enclose `node`, innermost first."""
        ancestor = node.parent
        while ancestor:
            self._check_deadline()
            yield ancestor
            ancestor = ancestor.parent

    def declare_test(self, name: ByteRange, titles: Iterable[str]) -> DeclaredTest:
        line = self._line_index.get_line_number(name[0])
        return DeclaredTest(decode(self.source[slice(*name)]), line, tuple(titles))

    @cached_property
    def _line_index(self) -> LineIndex:
        return LineIndex(self.source)

    def _check_deadline(self) -> None:
        if time.thread_time() > self._deadline:
            raise ParseTimeoutError(
                "Parsing timed out: its syntax is invalid or too deeply nested."
            )
