"""Python: pytest and unittest. The lexer classifies offsets, so most files need no parse."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

lazy from tree_sitter import Node

from specrail_analyzers.languages.conventions import NamingConvention, get_stem, match_suffixes
from specrail_analyzers.languages.file_types import is_test_file
from specrail_analyzers.languages.grammars import import_grammar
from specrail_analyzers.languages.python_lexer import PythonLexer
from specrail_analyzers.languages.syntax import Region, TestBlock
from specrail_analyzers.languages.titles import DeclaredTest
from specrail_analyzers.languages.tree_sitter_syntax import TreeSitterSyntax
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import ByteRange, decode

_DEFINITION = compile_lazily(rb"def(?=[ \t]+test)|class(?=[ \t])")
_COMMENT_LINES = compile_lazily(rb"\n[ \t]*+(#)[^\n]*+(?:\s++#[^\n]*+){20,}+")
# A `bytes.translate` table that maps every byte but the newline to a space.
_BLANKS = b" " * 10 + b"\n" + b" " * 245
_SKIP_MARK = compile_lazily(
    rb"(?:^@|mark\.|unittest\.)"
    rb"(?:skip\b|expectedFailure\b|skip[iI]f\(\s*(?:True|1)\s*[,)]|skipUnless\(\s*False"
    # An `xfail` with a condition is expected to pass wherever the condition is false.
    rb"|xfail\b(?!\()|xfail\(\s*+(?:\)|(?:condition=)?True\b"
    rb"|(?:reason|strict|raises|run)\s*=(?![^@]{0,500}\bcondition=)))"
)
_SKIP_STATEMENT = compile_lazily(
    rb"(?:pytest\.(?:skip|xfail)|self\.skipTest)\(|raise (?:unittest\.)?SkipTest\b"
)
_COLLECTION_OPT_OUT = compile_lazily(rb"__test__\s*=\s*False\b")
_PLACEHOLDER = compile_lazily(
    rb"pass|\.\.\.|return(?: None)?|raise NotImplementedError\b.*", re.DOTALL
)
_NON_TEST_DECORATOR = compile_lazily(rb"@(?:\w+\.)*(?:fixture|yield_fixture|property)\b")
# The strings in these decorators are test data or conditions, so they cite nothing.
_DATA_DECORATOR = compile_lazily(
    rb"@[\w.]*?(?:param|given|example|patch|mock|data|cases|skip|xfail|settings|filterwarnings)",
    re.IGNORECASE,
)
_SETUP_METHODS = ("setUp", "setUpClass", "asyncSetUp", "setup_method", "setup_class")
_BEFORE_DOCSTRING = compile_lazily(rb"(?:\A|[^\s(\[{,=+%\\])\s*\n[ \t]*[rRuU]?\Z|\A\s*[rRuU]?\Z")
_AFTER_DOCSTRING = compile_lazily(rb"[ \t]*+(?:#[^\n]*+)?(?:\n\s*+|\Z)(?![)\]},.%])")


class PythonConvention(NamingConvention):
    """The suite is the dotted module and classes. Parameters follow the name in brackets."""

    suffixes = ("py",)

    def find_files(self, file: str, suite: str) -> Sequence[str] | None:
        # The suite comes first: for an inherited test, `file` is that of the base class.
        parts = re.split(r"[./\\:]+", suite)
        for length in range(len(parts), 0, -1):
            candidates = self._paths_by_stem.get(parts[length - 1], [])
            modules = ((path, path.removesuffix(".py").replace("/", ".")) for path in candidates)
            if paths := match_suffixes(".".join(parts[:length]), modules, "."):
                return paths
        return self._match_file(file) if file else []

    def format_reported(self, suite: str, name: str, path: str) -> str:
        parts = re.split(r"[./\\:]+", suite) if suite else []
        stem = get_stem(path)
        classes = parts[len(parts) - parts[::-1].index(stem) :] if stem in parts else parts
        # A parameter ID, a subtest's description or an xdist group can follow the name.
        return ".".join([*classes, re.split(r"[\[ @]", name, maxsplit=1)[0]])

    def format_declared(self, titles: tuple[str, ...], path: str) -> str:
        return ".".join(titles)


class PythonSyntax(TreeSitterSyntax):
    naming_convention = PythonConvention
    comment_prefix = "#"

    def load_grammar(self) -> object:
        return import_grammar("tree_sitter_python").language()

    def get_parser_input(self) -> bytes:
        # At each comment the grammar scans all following comments, which takes quadratic time.
        lexer = PythonLexer(self.source)

        def blank_comments(lines: re.Match[bytes]) -> bytes:
            literal = lexer.find_literal_at(lines.start(1) + 1)
            is_comment = literal is not None and literal[0] == lines.start(1)
            return lines[0].translate(_BLANKS) if is_comment else lines[0]

        return _COMMENT_LINES.sub(blank_comments, self.source)

    def classify_offsets(self, offsets: Sequence[int]) -> Iterator[Region]:
        lexer = PythonLexer(self.source)
        for offset in offsets:
            if (literal := lexer.find_literal_at(offset)) is None:
                yield "code"
            else:
                yield "comment" if self._is_comment_or_docstring(*literal) else "string"

    def iter_test_blocks(self) -> Iterator[TestBlock]:
        if not is_test_file(self.path):
            return
        module = self._make_block(self.root, self.root, (0, 0))
        is_skipped = module.is_skipped or self._opts_out(self.root)
        yield module._replace(start=0, end=len(self.source), is_skipped=is_skipped)
        for node in self.find_parent_nodes(_DEFINITION, "function_definition", "class_definition"):
            name, body = node.child_by_field_name("name"), node.child_by_field_name("body")
            definition = (
                node.parent if node.parent and node.parent.type == "decorated_definition" else node
            )
            if name and body and not _is_local(definition):
                block = self._make_block(definition, body, name.byte_range)
                statements = self.get_statements(body)
                if statements and _is_string_statement(statements[0]):
                    block.binding_ranges.append(statements[0].byte_range)
                if node.type == "class_definition":
                    yield block._replace(is_skipped=block.is_skipped or self._skips_in_setup(node))
                else:
                    yield self._complete_test_block(block, definition, statements)

    def find_declared_tests(self) -> Iterator[DeclaredTest]:
        """Yield the declared tests, repeating an inherited method for each subclass in this
        file.
        """
        if not is_test_file(self.path):
            return
        # The name range of each test, by its enclosing classes and then by its name.
        members: dict[tuple[str, ...], dict[str, ByteRange]] = {}
        inherited_members: dict[tuple[str, ...], dict[str, ByteRange]] = {}
        for node in self.find_parent_nodes(_DEFINITION, "function_definition", "class_definition"):
            name = node.child_by_field_name("name")
            if not name or _is_local(node):
                continue
            classes = [n for n in self.walk_ancestors(node) if n.type == "class_definition"]
            scope = tuple(self.get_field_text(n, "name") for n in reversed(classes))
            title = decode(self.get_text(name))
            if node.type == "function_definition":
                members.setdefault(scope, {})[title] = name.byte_range
                yield self.declare_test(name.byte_range, (*scope, title))
                continue
            bases = node.child_by_field_name("superclasses")
            inherited: dict[str, ByteRange] = {}
            for base in reversed(bases.named_children if bases else []):
                base_path = tuple(decode(self.get_text(base)).partition("[")[0].split("."))
                inherited |= members.get((*scope, *base_path)) or members.get(base_path, {})
            members[*scope, title] = dict(inherited)
            inherited_members[*scope, title] = inherited
        for scope, tests in inherited_members.items():
            for title, name_range in tests.items():
                if members[scope].get(title) == name_range:
                    yield self.declare_test(name_range, (*scope, title))

    def _is_comment_or_docstring(self, start: int, end: int) -> bool:
        source = self.source
        return source.startswith(b"#", start) or bool(
            source.startswith((b'"""', b"'''"), start)
            and _BEFORE_DOCSTRING.search(source[max(0, start - 200) : start])
            and _AFTER_DOCSTRING.match(source, end)
        )

    def _complete_test_block(
        self, block: TestBlock, definition: Node, statements: list[Node]
    ) -> TestBlock:
        is_empty = all(
            _is_string_statement(statement) or _PLACEHOLDER.fullmatch(self.get_text(statement))
            for statement in statements
        )
        is_fixture = any(
            _NON_TEST_DECORATOR.match(self.source, child.start_byte)
            for child in definition.children
        )
        classes = [n for n in self.walk_ancestors(definition) if n.type == "class_definition"]
        names = [self._get_collection_name(class_node) for class_node in classes]
        return block._replace(
            is_test=True,
            is_skipped=block.is_skipped or is_empty or is_fixture or None in names,
            class_names=tuple(filter(None, names)),
        )

    def _get_collection_name(self, class_node: Node) -> str | None:
        """Return the name that must match `python_classes`, or None if pytest rejects the class.

        The name is empty if it has no effect: a class with a base may be a `unittest.TestCase`,
        and the tests of a base class run in its subclasses.
        """
        if class_node.id not in self._collection_names:
            name = self.get_field_text(class_node, "name")
            bases = set(re.findall(r"\w+", self.get_field_text(class_node, "superclasses")))
            result: str | None = name
            if name in self._base_class_names:
                result = ""
            elif self._opts_out(class_node.child_by_field_name("body")):
                result = None
            elif bases - {"object"}:
                result = ""
            elif not self._get_methods(class_node).keys().isdisjoint(("__init__", "__new__")):
                result = None
            self._collection_names[class_node.id] = result
        return self._collection_names[class_node.id]

    @cached_property
    def _collection_names(self) -> dict[int, str | None]:
        """The results of `_get_collection_name`, by node ID."""
        return {}

    @cached_property
    def _base_class_names(self) -> set[str]:
        return {
            name
            for node in self.find_parent_nodes(_DEFINITION, "class_definition")
            for name in re.findall(r"\w+", self.get_field_text(node, "superclasses"))
        }

    def _get_methods(self, class_node: Node) -> dict[str, Node]:
        members = self.get_statements(class_node.child_by_field_name("body"))
        definitions = (member.child_by_field_name("definition") or member for member in members)
        return {self.get_field_text(node, "name"): node for node in definitions}

    def _skips_in_setup(self, class_node: Node) -> bool:
        methods = self._get_methods(class_node)
        return any(
            _SKIP_STATEMENT.match(self.source, statement.start_byte)
            for name in _SETUP_METHODS
            if name in methods
            for statement in self.get_statements(methods[name].child_by_field_name("body"))
        )

    def _opts_out(self, body: Node | None) -> bool:
        """Return whether the module or class with `body` sets `__test__ = False`."""
        return any(
            _COLLECTION_OPT_OUT.match(self.source, statement.start_byte)
            for statement in self.get_statements(body)
        )

    def _find_decorator_strings(self, decorator: Node) -> Iterator[ByteRange]:
        """Yield the ranges of the string arguments of `decorator` that no marker covers."""
        if _DATA_DECORATOR.match(self.source, decorator.start_byte):
            return
        pending = [decorator]
        while pending:
            node = pending.pop()
            if node.type == "string":
                if not self.markers.find_enclosing(node.start_byte):
                    yield node.byte_range
            elif self.get_field_text(node, "name") != "reason":
                pending += node.named_children

    def _make_block(self, definition: Node, body: Node, name: ByteRange) -> TestBlock:
        statements = body.named_children
        marks = [child for child in definition.children if child.type == "decorator"]
        binding_ranges = [r for mark in marks for r in self._find_decorator_strings(mark)]
        marks += [s for s in statements if self.source.startswith(b"pytestmark", s.start_byte)]
        is_skipped = any(_SKIP_STATEMENT.match(self.source, s.start_byte) for s in statements)
        for mark in marks + self._find_referenced_assignments(marks):
            # A skip inside `pytest.param` skips that case alone.
            is_skipped |= b"param(" not in self.get_text(mark) and self._has_skip(mark)
            binding_ranges += [
                m for m in self.markers.find_within(mark.byte_range) if not self._is_skipped_case(m)
            ]
        return TestBlock(*definition.byte_range, name, False, is_skipped, binding_ranges)

    def _is_skipped_case(self, marker: ByteRange) -> bool:
        node: Node | None = self.find_node_at(marker[0])
        while node and not (
            node.type == "keyword_argument" and self.get_text(node)[:5] == b"marks"
        ):
            node = node.parent
        return node is not None and self._has_skip(node)

    def _has_skip(self, node: Node) -> bool:
        """Return whether `node` has a skip mark outside its strings and comments."""
        offsets = (
            node.start_byte + skip.start() for skip in _SKIP_MARK.finditer(self.get_text(node))
        )
        return any(
            self.find_node_at(offset).type not in ("string_content", "comment")
            for offset in offsets
        )

    def _find_referenced_assignments(self, marks: list[Node]) -> list[Node]:
        """Return the module-level assignments that `marks` use, such as a `pytest.param` list."""
        if not marks or not self._mark_assignments:
            return []
        identifiers = {
            identifier
            for mark in marks
            for identifier in re.findall(rb"[@ (=\[](\w+)", self.get_text(mark))
        }
        return [
            self._mark_assignments[identifier]
            for identifier in identifiers & self._mark_assignments.keys()
        ]

    @cached_property
    def _mark_assignments(self) -> dict[bytes, Node]:
        assignments = (
            statement.children[0]
            for statement in self.root.named_children
            if statement.type == "expression_statement" and b"mark." in self.get_text(statement)
        )
        return {self.get_text(node.child_by_field_name("left")): node for node in assignments}


def _is_string_statement(statement: Node) -> bool:
    return statement.child_count == 1 and statement.children[0].type == "string"


def _is_local(node: Node) -> bool:
    """Return whether `node` is nested in a function."""
    ancestor = node.parent
    while ancestor and ancestor.type != "function_definition":
        ancestor = ancestor.parent
    return ancestor is not None
