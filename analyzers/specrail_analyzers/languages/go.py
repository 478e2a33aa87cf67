"""Go: `func TestName`, the subtests of `t.Run`, and the names that `go test` reports."""

import codecs
import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

lazy from tree_sitter import Node

from specrail_analyzers.languages.conventions import NamingConvention, match_suffixes
from specrail_analyzers.languages.grammars import import_grammar
from specrail_analyzers.languages.syntax import Region, TestBlock, classify_with_pattern
from specrail_analyzers.languages.titles import WILDCARD, DeclaredTest
from specrail_analyzers.languages.tree_sitter_syntax import TreeSitterSyntax
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import ByteRange, decode

_LITERAL = compile_lazily(
    rb""""(?:[^"\\\n]++|\\.)*+"?|`[^`]*+`?|'(?:[^'\\\n]++|\\.)*+'?|//[^\n]*+|/\*(?s:.*?)(?:\*/|\Z)"""
)
# The end of a declaration that a named function follows. Such a function is always top-level.
_DECLARATION_END = compile_lazily(rb"\n}\n(?=(?:\n|//[^\n]*+\n)*+func \w)")
_NUMBERED_TEST = compile_lazily(rb"""(?:Test|Fuzz|Run\(\s*+["`])[A-Za-z_]*+\d""")
# A test function with its leading comments, up to the first variable that its body declares.
_TEST_OPENING = compile_lazily(
    rb"(?P<head>(?:\n|//[^\n]*+\n)*+func Test\w*+\(\w++ \*testing\.T\) \{\n)"
    rb"(?:[^\n}][^\n]*+\n|\n)*?\t(?P<variable>\w++)(?:, \w++)*+ := "
)
# A skip, a loop over a table, a comment that may enclose that variable, and a second declaration.
_SIGNIFICANT_BODY_TEXT = (b"Skip", b"range ", b"/*", b"\n}\n")
_DECLARED_NAMES = (compile_lazily(rb"func (\w++)"), compile_lazily(rb"var\s*+(\w++|\()"))
# The match of `_DECLARED_NAMES` for `var (`, which may declare any name.
_VARIABLE_GROUP = b"("
_ITERATED_NAME = compile_lazily(rb"range(?<=\brange) (\w*)")
_TEST = compile_lazily(rb"func(?= (?:\([^()\n]*\) )?(?:Test|Fuzz)(?![a-z]|Main\())")
_SUBTEST = compile_lazily(rb"""Run(?=\(\s*["`])""")
_ANY_SUBTEST = compile_lazily(rb"Run(?=\()")
_FUNCTION_TYPES = ("function_declaration", "method_declaration")
_ESCAPES = compile_lazily(
    r'(?:\\(?:x[0-9a-fA-F]{2}|[0-3][0-7]{2}))+|\\(?:u\w{4}|U\w{8}|[abfnrtv\\"])', re.ASCII
)
_SKIP = compile_lazily(rb"\w+(?:\.T\(\))?\.Skip(?:f|Now)?\(")
_NO_OP = compile_lazily(rb"\w+\.(?:Parallel|Helper)\(\)|return")
_SIGNATURE = compile_lazily(
    r"Test\w*\((?:\w+ ?)?\*(?:\w+\.)?T,?\)|Fuzz\w*\((?:\w+ ?)?\*(?:\w+\.)?F,?\)"
)
# The go command ignores these paths, and files with this build constraint.
_IGNORED_PATH = compile_lazily(r"(?:^|/)[_.]")
_IGNORE_CONSTRAINT = compile_lazily(
    rb"//(?<![^\n]//)(?:go:build| \+build) ignore\s*$", re.MULTILINE
)
_TABLE_TYPE = compile_lazily(rb"\[(?=(?:\.\.\.)?\])|map(?=\[string\])")
_TABLE_NODE_TYPES = ("slice_type", "implicit_length_array_type", "map_type")
_CASE_NAME_FIELD = compile_lazily(rb"(?i:(?:test|case)?(?:name|desc|description|title|scenario))\b")
_DYNAMIC_SUBTEST = compile_lazily(rb"\.Run\(\s*\w+(?:\.(\w+))?\s*,")
_SKIPPED_CASE = compile_lazily(rb"""(?i:skip)\s*:\s*(?:true\b|"[^"])""")


class _Section(NamedTuple):
    """One or more top-level declarations, with their leading comments."""

    text: bytes
    # The last of the offsets that it contains, relative to `text`.
    last_offset: int | None
    declared_names: frozenset[bytes]
    iterated_names: frozenset[bytes]

    def blank_test_body(self) -> bytes:
        """Return `text`, with one placeholder statement for a test's body that has no offset."""
        opening = _TEST_OPENING.match(self.text)
        if not opening or not self.text.endswith(b"\n}\n"):
            return self.text
        head, (start, end) = opening["head"], opening.span("variable")
        body = self.text[len(head) : -1]
        is_significant = any(text in body for text in _SIGNIFICANT_BODY_TEXT)
        if is_significant or (self.last_offset or 0) >= len(head) or _NUMBERED_TEST.search(body):
            return self.text
        return (head.ljust(start) + self.text[start:end]).ljust(len(self.text) - 3) + b"\n}\n"


class GoConvention(NamingConvention):
    """The suite is the package's import path. The name joins subtests with slashes."""

    suffixes = ("go",)
    manifest_name = "go.mod"

    def scan_manifest(self, path: str, source: bytes) -> tuple[str, ...]:
        return tuple(re.findall(r'^\s*module\s+"?([^\s"]+)', decode(source), re.MULTILINE)[:1])

    def find_files(self, file: str, suite: str) -> Sequence[str] | None:
        if suite in ("", "command-line-arguments"):
            return None
        packages = self._paths_by_package
        if suite in packages:
            return packages[suite]
        # Some converters shorten the import path. Without a go.mod, only its end is known.
        names = [name for name in packages if name.endswith(f"/{suite}")]
        if not self._manifests:
            names = match_suffixes(suite, ((name, name) for name in packages), "/") or [""]
        return [path for name in names for path in packages.get(name, [])]

    def format_reported(self, suite: str, name: str, path: str) -> str:
        # Go numbers the repetitions of a subtest's name.
        return re.sub(r"#\d{2,}(?=/|$)", "", name)

    def format_declared(self, titles: tuple[str, ...], path: str) -> str:
        title = "".join(map(self._rewrite_character, "/".join(titles)))
        return re.sub(r"#\d{2,}(?=/|$)", "", title)

    @staticmethod
    def _rewrite_character(character: str) -> str:
        """Apply the `rewrite` function of Go's testing package."""
        if character.isspace():
            return "_"
        if character.isprintable() or character == WILDCARD:
            return character
        return {"\a": r"\a", "\b": r"\b"}.get(character) or ascii(character)[1:-1]

    @cached_property
    def _paths_by_package(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for path in self.paths:
            modules, relative_path = self._find_package(path)
            package = posixpath.dirname("/".join([*modules, relative_path]))
            index.setdefault(package, []).append(path)
        return index


class GoSyntax(TreeSitterSyntax):
    naming_convention = GoConvention
    doc_prefixes = (b"//", b"/*")
    _parser_input: bytes | None = None

    def load_grammar(self) -> object:
        return import_grammar("tree_sitter_go").language()

    def get_parser_input(self) -> bytes:
        return self._parser_input or self.source

    def classify_offsets(self, offsets: Sequence[int]) -> Iterator[Region]:
        return classify_with_pattern(_LITERAL, self.source, offsets)

    def skip_unrelated_tests(self, offsets: Sequence[int]) -> None:
        """Replace the unrelated top-level functions with spaces, which parse much faster."""
        if not self.path.endswith("_test.go"):
            return
        sections = list(self._split_sections(offsets))
        # An ID in a table binds each test that iterates over the table's variable or function.
        cited = {s for s in sections if s.last_offset is not None}
        cited_names = {name for s in cited for name in s.declared_names}
        # A `Validates:` line in the header binds all tests.
        if _VARIABLE_GROUP in cited_names or b"Validates:" in sections[0].text:
            return
        related = cited | {
            s for s in sections if cited_names & s.iterated_names or _NUMBERED_TEST.search(s.text)
        }
        table_names = {_VARIABLE_GROUP}.union(*(s.iterated_names for s in related))
        related |= {s for s in sections if table_names & s.declared_names}
        self._parser_input = b"".join(
            s.blank_test_body() if s in related else b" " * len(s.text) for s in sections
        )

    def _split_sections(self, offsets: Sequence[int]) -> Iterator[_Section]:
        source = self.source
        ends = [match.end() for match in _DECLARATION_END.finditer(source)]
        regions = self.classify_offsets([end - 1 for end in ends])
        ends = [end for end, region in zip(ends, regions, strict=True) if region == "code"]
        for start, end in pairwise([0, *ends, len(source)]):
            own_offsets = offsets[bisect_left(offsets, start) : bisect_left(offsets, end)]
            yield _Section(
                source[start:end],
                own_offsets[-1] - start if own_offsets else None,
                frozenset(n for p in _DECLARED_NAMES for n in p.findall(source, start, end)),
                frozenset(_ITERATED_NAME.findall(source, start, end)),
            )

    def iter_test_blocks(self) -> Iterator[TestBlock]:
        if not self.path.endswith("_test.go"):
            return
        if _IGNORED_PATH.search(self.path) or _IGNORE_CONSTRAINT.search(self.source):
            yield TestBlock(0, len(self.source), (0, 0), False, True, [])
        tables = self._find_tables()
        for function in self.find_parent_nodes(_TEST, *_FUNCTION_TYPES):
            if name := function.child_by_field_name("name"):
                is_skipped = self._is_skipped(function) or not self._has_test_signature(function)
                case_ranges = self._find_case_ranges(function, tables)
                yield TestBlock(
                    *function.byte_range, name.byte_range, True, is_skipped, case_ranges
                )
        for selector in self.find_parent_nodes(_SUBTEST, "selector_expression"):
            arguments = selector.next_named_sibling
            if arguments and arguments.named_child_count == 2:
                title, function = arguments.named_children
                if function.type == "func_literal":
                    text = (title.start_byte + 1, title.end_byte - 1)
                    start, end = selector.start_byte, arguments.end_byte
                    yield TestBlock(start, end, text, True, self._is_skipped(function), [text])

    def find_declared_tests(self) -> Iterator[DeclaredTest]:
        if not self.path.endswith("_test.go"):
            return
        for function in self.find_parent_nodes(_TEST, *_FUNCTION_TYPES):
            if name := function.child_by_field_name("name"):
                yield self.declare_test(name.byte_range, self._get_function_titles(function))
        for selector in self.find_parent_nodes(_ANY_SUBTEST, "selector_expression"):
            if title := self._get_subtest_title(selector.parent):
                titles: list[str] = []
                for node in self.walk_ancestors(selector):
                    if node.type in _FUNCTION_TYPES:
                        titles[:0] = self._get_function_titles(node)
                    elif enclosing_title := self._get_subtest_title(node):
                        titles.insert(0, self._evaluate_title(enclosing_title))
                yield self.declare_test((title.start_byte + 1, title.end_byte - 1), titles)

    def _get_subtest_title(self, call: Node | None) -> Node | None:
        """Return the first argument of `call`, if it has the form `t.Run(title, func…)`."""
        if not call or call.type != "call_expression":
            return None
        callee = call.child_by_field_name("function")
        arguments = call.child_by_field_name("arguments")
        if not callee or not arguments or self.get_field_text(callee, "field") != "Run":
            return None
        types = [argument.type for argument in arguments.named_children]
        return arguments.named_children[0] if types[1:] == ["func_literal"] else None

    def _get_function_titles(self, function: Node) -> list[str]:
        if not _TEST.match(self.source, function.start_byte):
            # Any test may call a helper function.
            return [WILDCARD]
        name = self.get_field_text(function, "name")
        if function.type == "function_declaration":
            return [name]
        # A method of a testify suite is a subtest of the function that instantiates the suite.
        type_names = re.findall(r"\w+", self.get_field_text(function, "receiver"))
        callers = self._suite_callers.get(type_names[-1], []) if type_names else []
        return [callers[0] if len(callers) == 1 else WILDCARD, name]

    @cached_property
    def _suite_callers(self) -> dict[str, list[str]]:
        """The names of the test functions that instantiate each type."""
        callers: dict[str, list[str]] = {}
        for function in self.find_parent_nodes(_TEST, "function_declaration"):
            body = self.get_field_text(function, "body")
            for type_name in {a or b for a, b in re.findall(r"new\((\w+)\)|\b(\w+)\{", body)}:
                callers.setdefault(type_name, []).append(self.get_field_text(function, "name"))
        return callers

    def _evaluate_title(self, title: Node) -> str:
        content = decode(self.get_text(title))[1:-1]
        if title.type == "interpreted_string_literal":
            return _ESCAPES.sub(_decode_escapes, content).replace(WILDCARD, r"\x00")
        return content if title.type == "raw_string_literal" else WILDCARD

    def _is_skipped(self, function: Node) -> bool:
        body = function.child_by_field_name("body")
        statements = [
            statement
            for group in self.get_statements(body)
            for statement in self.get_statements(group)
            if not _NO_OP.fullmatch(self.get_text(statement))
        ]
        return not statements or any(_SKIP.match(self.source, s.start_byte) for s in statements)

    def _has_test_signature(self, function: Node) -> bool:
        if function.child_by_field_name("result"):
            return False
        if function.type == "method_declaration":
            # The parameters of a suite's method depend on its framework.
            return True
        parameters = self.get_statements(function.child_by_field_name("parameters"))
        parameter_text = decode(b",".join(map(self.get_text, parameters)))
        return bool(
            _SIGNATURE.fullmatch(f"{self.get_field_text(function, 'name')}({parameter_text})")
        )

    def _find_tables(self) -> dict[str, list[Node]]:
        """Return the slice and map literals, by their top-level function or variable."""
        tables: dict[str, list[Node]] = {}
        for type_node in self.find_parent_nodes(_TABLE_TYPE, *_TABLE_NODE_TYPES):
            table = type_node.parent
            if not table or table.type != "composite_literal":
                continue
            owner = None
            for ancestor in self.walk_ancestors(table):
                if ancestor.type == "literal_value":
                    # A literal inside another literal is a case's data.
                    owner = None
                    break
                if ancestor.type in (*_FUNCTION_TYPES, "var_spec"):
                    owner = ancestor
            if owner:
                tables.setdefault(self._get_owner_key(owner), []).append(table)
        return tables

    def _get_owner_key(self, owner: Node) -> str:
        return self.get_field_text(owner, "receiver") + self.get_field_text(owner, "name")

    def _find_case_ranges(self, function: Node, tables: dict[str, list[Node]]) -> list[ByteRange]:
        """Return the ranges of the names and comments of the table cases that `function` runs."""
        body = self.get_text(function)
        iterated_names = dict.fromkeys(map(decode, _ITERATED_NAME.findall(body)))
        if not iterated_names:
            return []
        # The fields that name subtests. The empty name stands for a map's key.
        title_fields = set(_DYNAMIC_SUBTEST.findall(body))
        return [
            byte_range
            for key in (self._get_owner_key(function), *iterated_names)
            for table in tables.get(key, ())
            for byte_range in self._iter_table_ranges(table, title_fields)
        ]

    def _iter_table_ranges(self, table: Node, title_fields: set[bytes]) -> Iterator[ByteRange]:
        table_type = self.get_text(table.child_by_field_name("type"))
        first_field = re.search(rb"\bstruct\s*\{(?:\s|//[^\n]*+)*+(\w+)", table_type)
        is_map = table_type.startswith(b"map")
        elements = table.child_by_field_name("body")
        if not elements or not (first_field or title_fields):
            return

        def is_title_field(field: bytes) -> bool:
            is_conventional = first_field is not None and _CASE_NAME_FIELD.fullmatch(field)
            return field in title_fields or bool(is_conventional)

        # The ranges of each case. A comment belongs to the case on its line, or else the next.
        pending: list[ByteRange] = []
        previous_row, is_enabled = -1, True
        for element in elements.named_children:
            if element.type == "comment":
                if element.start_point.row != previous_row:
                    pending.append(element.byte_range)
                elif is_enabled:
                    yield element.byte_range
                continue
            value = element.child_by_field_name("value") or element
            value = next(iter(value.named_children), value)
            value = value.child_by_field_name("body") or value
            fields = value.named_children if value.type == "literal_value" else []
            if is_map and b"" in title_fields and (key := element.child_by_field_name("key")):
                pending.append(key.byte_range)
            for index, field in enumerate(fields):
                name = self.get_text(field.child_by_field_name("key"))
                if not name and index == 0 and first_field:
                    name = first_field[1]
                if field.type == "comment" or (name and is_title_field(name)):
                    pending.append(field.byte_range)
            is_enabled = bool(fields) and not any(
                _SKIPPED_CASE.match(self.source, field.start_byte) for field in fields
            )
            if is_enabled:
                yield from pending
            pending, previous_row = [], element.end_point.row


def _decode_escapes(escapes: re.Match[str]) -> str:
    r"""Decode escapes by Python's rules, except that `\\x` and octal escapes denote UTF-8 bytes."""
    decoded = codecs.decode(escapes[0].encode(), "unicode_escape", "replace")
    return decoded if escapes[0][1] in "uU" else decode(decoded.encode("latin-1"))
