"""JavaScript and TypeScript: the `describe`, `it` and `test` calls of the common runners."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from specrail_analyzers.languages.conventions import NamingConvention
from specrail_analyzers.languages.file_types import get_suffix, is_test_file
from specrail_analyzers.languages.grammars import import_grammar
from specrail_analyzers.languages.syntax import TestBlock
from specrail_analyzers.languages.titles import WILDCARD, DeclaredTest, decode_javascript_string
from specrail_analyzers.languages.tree_sitter_syntax import TreeSitterSyntax
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import decode

# A named tuple evaluates its annotations, which would resolve a lazy import.
if TYPE_CHECKING:
    from tree_sitter import Node

_CALLEE = compile_lazily(
    rb"(?<![\w.$])[xf]?(?:it|test|specify|describe|suite|context|Deno(?=\.test\b))(?=\s*[.(])"
)
_CHAIN_NODE_TYPES = ("call_expression", "member_expression")
_MAX_CHAIN_LENGTH = 8
_SUITE = compile_lazily(rb"[xf]?(?:describe|suite|context)\b|test\.describe\b")
_SKIP = compile_lazily(
    rb"x|\w+(?:\s*\.\w+)*?\s*\."
    rb"(?:(?:skip|todo|fixme|ignore|fail|fails|failing|expectFailure)\b"
    rb"|skipIf\(true\)|runIf\(false\))"
)
_NON_TEST_CALLEE = compile_lazily(rb"(?:Deno\.)?test\.(?:step|use|extend|before|after)")
_SKIP_CALL = compile_lazily(
    rb"(?:return\s+)?(?:(?:this|t|ctx|context|test)\.(?:skip|todo|fixme)|skip|pending)"
    rb"\(\s*(?:\)|true\b|['\"`])|test\.fail\(\s*(?:\)|true\b)"
)
_SKIP_OPTION = compile_lazily(rb"(?:skip|todo|ignore|fails|expectFailure)\s*:\s*(?:true\b|['\"])")
_TAG_OPTIONS = ("tag", "tags", "annotation", "meta")
_STRING_TYPES = ("string", "template_string")
_TABLE = compile_lazily(rb"\.\s*(?:each|for)\b")
_PLACEHOLDER = compile_lazily(r"%[sdifjoOpc#$%]|\$(?:#|[\w$]+(?:\.\w+)*)")


class _TestCall(NamedTuple):
    """A call that declares a test or a suite."""

    node: Node
    callee: bytes
    title: Node
    other_arguments: list[Node]
    # The members of its options object, by key.
    options: dict[str, Node]


class JavaScriptConvention(NamingConvention):
    """Runners join titles with a space or an angle bracket, and some report no file."""

    suffixes = ("js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts")
    # XML and TAP do not preserve control characters, so they and their escapes equal a space.
    _SEPARATOR = re.compile(r"(?:[\s\x01-\x1f]|\\+[nrtbfv]|(?<=\s)[>›](?=\s))+")

    def find_files(self, file: str, suite: str) -> Sequence[str] | None:
        file = file or (suite if self._is_file(suite) else "")
        return self._match_file(file) if file else None

    def format_reported(self, suite: str, name: str, path: str) -> str:
        return self._normalize(name if self._is_file(suite) else f"{suite} {name}")

    def format_declared(self, titles: tuple[str, ...], path: str) -> str:
        # A parameter may be empty, in which case the spaces around it collapse.
        return re.sub(f" ?{WILDCARD} ?", WILDCARD, self._normalize(" ".join(titles)))

    def _is_file(self, suite: str) -> bool:
        return self.can_declare_tests(suite) and " > " not in suite

    def _normalize(self, title: str) -> str:
        return self._SEPARATOR.sub(" ", f" {title} ").strip()


class JavaScriptSyntax(TreeSitterSyntax):
    naming_convention = JavaScriptConvention
    doc_prefixes = (b"/**",)

    def load_grammar(self) -> object:
        if get_suffix(self.path) == "tsx":
            return import_grammar("tree_sitter_typescript").language_tsx()
        if "ts" in get_suffix(self.path):
            return import_grammar("tree_sitter_typescript").language_typescript()
        return import_grammar("tree_sitter_javascript").language()

    def iter_test_blocks(self) -> Iterator[TestBlock]:
        for call in self._find_calls():
            if call.title.type in _STRING_TYPES:
                name = (call.title.start_byte + 1, call.title.end_byte - 1)
                is_test = not _SUITE.match(call.callee)
                tags = [call.options[key].byte_range for key in _TAG_OPTIONS if key in call.options]
                yield TestBlock(
                    *call.node.byte_range, name, is_test, self._is_skipped(call), [name, *tags]
                )

    def find_declared_tests(self) -> Iterator[DeclaredTest]:
        calls = [call for call in self._find_calls() if call.title != call.node]
        titles = {
            call.node.id: self._evaluate_title(call)
            for call in calls
            if call.title.type in _STRING_TYPES or call.other_arguments
        }
        for call in calls:
            if call.node.id not in titles or _SUITE.match(call.callee):
                continue
            full_title = [titles[call.node.id]]
            for node in self.walk_ancestors(call.node):
                if node.id in titles:
                    full_title.insert(0, titles[node.id])
                elif node.type in ("function_declaration", "variable_declarator"):
                    # A named function declares its tests in whichever suite calls it.
                    full_title.insert(0, WILDCARD)
            name = (call.title.start_byte + 1, call.title.end_byte - 1)
            yield self.declare_test(name, full_title)

    def _find_calls(self) -> Iterator[_TestCall]:
        if not is_test_file(self.path):
            return
        for call in self.find_parent_nodes(_CALLEE, *_CHAIN_NODE_TYPES):
            # Ascend to the last call of a chain such as `it.each(cases)("title", …)`.
            for _ in range(_MAX_CHAIN_LENGTH):
                outer = call.parent
                if (
                    not outer
                    or outer.start_byte != call.start_byte
                    or outer.type not in _CHAIN_NODE_TYPES
                ):
                    break
                call = outer
            callee = self.get_text(call.child_by_field_name("function"))
            arguments = call.child_by_field_name("arguments")
            title, *other_arguments = self.get_statements(arguments) or [call]
            if _NON_TEST_CALLEE.match(callee):
                continue
            options = self._read_options([title, *other_arguments])
            if title.type == "object" and "name" in options:
                # Deno also accepts `Deno.test({ name, fn })` and `Deno.test({ name }, fn)`.
                title = options["name"].child_by_field_name("value") or title
                if function := options.get("fn"):
                    other_arguments = [function.child_by_field_name("value") or function]
            yield _TestCall(call, callee, title, other_arguments, options)

    def _read_options(self, arguments: list[Node]) -> dict[str, Node]:
        return {
            self.get_field_text(member, "key") or self.get_field_text(member, "name"): member
            for argument in arguments
            if argument.type == "object"
            for member in argument.named_children
        }

    def _is_skipped(self, call: _TestCall) -> bool:
        if not call.other_arguments or _SKIP.match(call.callee):
            return True
        if any(_SKIP_OPTION.match(self.source, o.start_byte) for o in call.options.values()):
            return True
        # A timeout or an options object may follow the function.
        bodies = (argument.child_by_field_name("body") for argument in call.other_arguments)
        if (body := next(filter(None, bodies), None)) is None:
            return False
        statements = self.get_statements(body) if body.type == "statement_block" else [body]
        return not statements or any(
            _SKIP_CALL.match(self.source, statement.start_byte) for statement in statements
        )

    def _evaluate_title(self, call: _TestCall) -> str:
        title = self._evaluate_string(call.title)
        return _PLACEHOLDER.sub(WILDCARD, title) if _TABLE.search(call.callee) else title

    def _evaluate_string(self, node: Node) -> str:
        if node.type not in _STRING_TYPES:
            return WILDCARD
        literals, start = [], node.start_byte + 1
        for child in node.named_children:
            if child.type == "template_substitution":
                literals.append(self.source[start : child.start_byte])
                start = child.end_byte
        literals.append(self.source[start : node.end_byte - 1])
        return WILDCARD.join(decode_javascript_string(decode(text)) for text in literals)
