"""Rust: functions with a `#[test]` attribute or one like it, and `#[cfg(test)]` modules."""

import posixpath
import re
from collections.abc import Iterator, Sequence
lazy import tomllib

lazy from tree_sitter import Node

from specrail_analyzers.languages.conventions import NamingConvention
from specrail_analyzers.languages.file_types import get_suffix
from specrail_analyzers.languages.grammars import import_grammar
from specrail_analyzers.languages.syntax import TestBlock
from specrail_analyzers.languages.titles import WILDCARD, DeclaredTest
from specrail_analyzers.languages.tree_sitter_syntax import TreeSitterSyntax
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import ByteRange, decode

_ITEM = compile_lazily(rb"fn(?= )|mod(?= )")
_ITEM_TYPES = ("function_item", "mod_item")
_TEST = compile_lazily(rb"#\[(?:(?:\w+::)*(?:test|rstest|test_case|quickcheck)\b|cfg\(test\))")
_PARAMETERIZED = compile_lazily(rb"#\[(?:\w+::)*(?:rstest|test_case)\b")
_PROPTEST = compile_lazily(rb"proptest(?=!)")
_DISABLED = compile_lazily(rb"#\[(?:ignore\b|cfg\((?:any\(\)|false|FALSE)\))")
_PLACEHOLDER = compile_lazily(rb"(?:todo|unimplemented)!")
# The strings in these attributes are test data or conditions, so they cite nothing.
_DATA_ATTRIBUTE = compile_lazily(
    rb"#\[(?:\w+::)*(?:case|test_case|test_matrix|rstest|should_panic|ignore|cfg|cfg_attr)\b"
)


class RustConvention(NamingConvention):
    """The suite is the Cargo target. The name is the test's module path in that target."""

    suffixes = ("rs",)
    manifest_name = "Cargo.toml"
    _TARGET = re.compile(r"(?:^|/)(src/bin|tests|examples|benches)/([^/]+)(?:\.rs$|/)|(?:^|/)src/")

    @classmethod
    def can_declare_tests(cls, path: str) -> bool:
        return get_suffix(path) in cls.suffixes

    def scan_manifest(self, path: str, source: bytes) -> tuple[str, ...]:
        """Return the package name, followed by the names of its library and binary targets."""
        try:
            manifest = tomllib.loads(decode(source))
            tables = [manifest["package"], manifest.get("lib", {}), *manifest.get("bin", [])]
            names = [str(table["name"]) for table in tables if "name" in table]
        except tomllib.TOMLDecodeError, LookupError, TypeError:
            return ()
        return tuple(name.replace("-", "_") for name in names)

    def find_files(self, file: str, suite: str) -> Sequence[str] | None:
        if not suite:
            return None
        # nextest writes `package`, `package::target` or `package::bin/target`.
        package, _, target = suite.replace("-", "_").rpartition("::")
        target = target.rpartition("/")[2]
        paths = []
        for path in self.paths:
            names, relative_path = self._find_package(path)
            own_target, modules = self._split_path(path)
            if package and names and package != names[0]:
                continue
            if file and not modules and posixpath.basename(file) != posixpath.basename(path):
                continue
            if file and file.startswith("src/") != relative_path.startswith("src/") and names:
                continue
            is_in_target = target == own_target if own_target else (not names or target in names)
            if is_in_target:
                paths.append(path)
        return paths

    def format_reported(self, suite: str, name: str, path: str) -> str:
        return name.replace("r#", "")

    def format_declared(self, titles: tuple[str, ...], path: str) -> str:
        return "::".join([*self._split_path(path)[1], *titles])

    def _split_path(self, path: str) -> tuple[str, list[str]]:
        """Return the target of `path` ("" for the default target) and its module path."""
        relative_path = self._find_package(path)[1]
        if not (match := self._TARGET.search(relative_path)):
            return "", []
        modules = relative_path[match.end() :].removesuffix(".rs").split("/")
        if modules in ([""], ["lib"], ["main"]) or modules[-1] == "mod":
            modules.pop()
        return (match[2] or "").replace("-", "_"), modules


class RustSyntax(TreeSitterSyntax):
    naming_convention = RustConvention
    doc_prefixes = (b"///", b"/**")

    def load_grammar(self) -> object:
        return import_grammar("tree_sitter_rust").language()

    def iter_test_blocks(self) -> Iterator[TestBlock]:
        if not _TEST.search(self.source):
            return
        for item in self.find_parent_nodes(_ITEM, *_ITEM_TYPES):
            if name := item.child_by_field_name("name"):
                yield from self._make_blocks(item, name, item.child_by_field_name("body"))
        if b"proptest!" in self.source:
            yield from self._iter_proptest_blocks()

    def _iter_proptest_blocks(self) -> Iterator[TestBlock]:
        """Yield the functions in `proptest! { … }`, which the grammar leaves as flat tokens."""
        for macro in self.find_parent_nodes(_PROPTEST, "macro_invocation", "scoped_identifier"):
            invocation = macro if macro.type == "macro_invocation" else macro.parent
            tokens = invocation.children[-1].children if invocation else []
            keyword_index = None
            for index, token in enumerate(tokens):
                if token.type == "fn":
                    keyword_index = index
                elif keyword_index and self.source.startswith(b"{", token.start_byte):
                    keyword, name = tokens[keyword_index : keyword_index + 2]
                    yield from self._make_blocks(keyword, name, token)
                    keyword_index = None

    def _make_blocks(self, item: Node, name: Node, body: Node | None) -> Iterator[TestBlock]:
        """Yield the block of the function or module that starts at `item`, if it is for tests."""
        ranges = self._find_attributes(item)
        attributes = [self.source[start:end] for start, end in ranges]
        is_disabled = any(map(_DISABLED.match, attributes))
        is_module = item.type == "mod_item"
        if not any(map(_TEST.match, attributes)) and not (is_module and is_disabled):
            return
        is_test = not is_module and any(
            _TEST.match(text) and not text.startswith(b"#[cfg") for text in attributes
        )
        if is_test:
            is_nested = any(node.type == "function_item" for node in self.walk_ancestors(item))
            is_disabled |= is_nested or self._is_empty(body)
        # Each range omits `#[`, which would make it count as a comment.
        binding_ranges = [
            (start + 2, end)
            for start, end in ranges
            if not _DATA_ATTRIBUTE.match(self.source, start)
        ]
        end = (body or item).end_byte
        yield TestBlock(ranges[-1][0], end, name.byte_range, is_test, is_disabled, binding_ranges)

    def _find_attributes(self, item: Node) -> list[ByteRange]:
        """Return the ranges of the outer attributes of `item`, last first."""
        ranges = []
        sibling = item.prev_sibling
        while sibling:
            if sibling.type == "attribute_item":
                ranges.append(sibling.byte_range)
            elif sibling.type == "token_tree" and self.source.startswith(
                b"#[", sibling.start_byte - 1
            ):
                ranges.append((sibling.start_byte - 1, sibling.end_byte))
            elif "comment" not in sibling.type and sibling.type != "#":
                break
            sibling = sibling.prev_sibling
        return ranges

    def _is_empty(self, body: Node | None) -> bool:
        statements = self.get_statements(body)
        return not statements or bool(_PLACEHOLDER.match(self.source, statements[0].start_byte))

    def find_declared_tests(self) -> Iterator[DeclaredTest]:
        for block in self.iter_test_blocks():
            if not block.is_test:
                continue
            name = self.find_node_at(block.name[0])
            items = [n for n in self.walk_ancestors(name) if n.type in _ITEM_TYPES]
            titles = [self.get_field_text(n, "name").removeprefix("r#") for n in reversed(items)]
            if name.parent and name.parent.type == "token_tree":
                titles.append(decode(self.get_text(name)).removeprefix("r#"))
            yield self.declare_test(block.name, titles)
            if _PARAMETERIZED.search(self.source, block.start, block.name[0]):
                # The macro turns the function into a module with one test for each case.
                yield self.declare_test(block.name, [*titles, WILDCARD])
