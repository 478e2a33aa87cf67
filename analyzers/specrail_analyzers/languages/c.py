"""C and C++: GoogleTest, Catch2, doctest, Boost.Test, Criterion, Check, Unity and cmocka.

The grammars parse a test macro differently depending on its arguments. A macro is therefore
matched in the text, and the tree supplies its body and rules out comments and strings.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product

lazy from tree_sitter import Node

from specrail_analyzers.languages.block_convention import (
    BlockConvention,
    declare_tests,
    get_block_name,
    unescape_title,
)
from specrail_analyzers.languages.conventions import get_stem
from specrail_analyzers.languages.file_types import get_suffix, is_code, is_test_file
from specrail_analyzers.languages.grammars import import_grammar
from specrail_analyzers.languages.syntax import TestBlock
from specrail_analyzers.languages.titles import WILDCARD, DeclaredTest
from specrail_analyzers.languages.tree_sitter_syntax import TreeSitterSyntax
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import ByteRange, RangeSet, decode

_STRING = rb'"(?:\\.|[^"\\\n])*+"'
_MAX_PARENTHESIS_DEPTH = 5


def _build_arguments_pattern() -> bytes:
    """Return the pattern of the text between a pair of balanced parentheses."""
    pattern = rb'(?:%b|[^()"])*+' % _STRING
    for _ in range(_MAX_PARENTHESIS_DEPTH):
        pattern = rb'(?:%b|[^()"]|\(%b\))*+' % (_STRING, pattern)
    return pattern


_MACRO = compile_lazily(
    rb"^[ \t]*+(?P<macro>(?:CATCH_|DOCTEST_)?(?:"
    # The second argument of these is the test's name.
    rb"(?P<paired>(?:GTEST_|IGNORE_)?TEST|TEST_[FP]|TYPED_TEST(?:_P)?|Test"
    rb"|BOOST_DATA_TEST_CASE_F)"
    rb"|(?P<test>(?:TEMPLATE_(?:PRODUCT_|LIST_)?)?TEST_CASE(?:_METHOD|_FIXTURE|_TEMPLATE|_CLASS)?"
    rb"(?:_SIG|_DEFINE)?|SCENARIO(?:_METHOD)?|START_TEST|ParameterizedTest|Theory"
    rb"|BOOST_(?:AUTO|FIXTURE|DATA)_TEST_CASE(?:_TEMPLATE)?"
    # A project's own macro, such as SHOP_TEST(name).
    rb"|(?P<custom>[A-Z][A-Z0-9]*+_TEST(?=\(\w++\))))"
    rb"|(?P<section>SECTION|SUBCASE|(?:AND_)?(?:GIVEN|WHEN|THEN))"
    rb"|(?P<suite_end>BOOST_AUTO_TEST_SUITE_END|TEST_SUITE_END)"
    rb"|(?P<suite_start>BOOST_(?:AUTO|FIXTURE)_TEST_SUITE|TEST_SUITE_BEGIN)"
    rb"|(?P<suite>TEST_SUITE)|(?P<named_suite>TestSuite)"
    rb"))[ \t]*+(?:\((?P<arguments>%b)\)|(?=;))" % _build_arguments_pattern(),
    re.MULTILINE,
)
_BODY_START = compile_lazily(rb"(?:\s|//[^\n]*+|/\*.*?\*/)*+\{", re.DOTALL)
_INACTIVE_MACRO = compile_lazily(rb"X|SKIP|DISABLE|IGNORE|TODO|PENDING")
_CRITERION_MACROS = (b"Test", b"ParameterizedTest", b"Theory")
_DISABLING_ARGUMENT = compile_lazily(
    rb"(?:^|,)\s*DISABLED_|\.disabled\s*=\s*(?:true|1)\b|\bdisabled\(\)|enable_if<\s*false\s*>"
    rb"|\bexpected_failures\(\s*[1-9]|\*\s*(?:doctest::)?(?:skip|should_fail|may_fail)\((?:true)?\)"
    rb'|,\s*"[^"\n]*?\[(?:\.[^\]"]*|!(?:hide|shouldfail|mayfail))\]'
)
_SKIP_CALL = compile_lazily(
    rb"(?:GTEST_SKIP|(?:CATCH_)?SKIP|TEST_IGNORE(?:_MESSAGE)?|cr_skip(?:_test)?|skip)\s*\("
)
_NO_OP = compile_lazily(rb"(?:\(\s*void\s*\)\s*\w+|return)?\s*;")
_REGISTRATION = compile_lazily(
    rb"\b(?:RUN_TEST|(?:cmocka_)?unit_test\w*|tcase_add_\w*test\w*(?=\s*\(\s*\w+\s*,))"
    rb"\s*\(\s*(?P<first>\w+)(?:\s*,\s*(?P<second>\w+))?"
)
# In a project's own harness, a test without parameters may return a status or a message.
_FUNCTION = compile_lazily(
    rb"\b(?:void\s++|(?P<result>(?:int|bool)\s++|char\s*+\*\s*+)(?=\w++\s*+\(\s*+(?:void\s*+)?\)))"
    rb"(?P<name>\w++)\s*+\([^(){};]*+\)"
)
_DISABLED_REGION = compile_lazily(rb"#[ \t]*if(?=[ \t]+(?:0|false)\b)")
# The keyword that a BDD macro puts before its title.
_BDD_KEYWORD = compile_lazily(r"(^|/)\s*(?:Scenario|Given|When|Then|And(?: given| when)?): ")
# Catch2's class name for a test without a fixture.
_GLOBAL_SUITE = "global"


class CConvention(BlockConvention):
    """A title is the suite, a newline and the name."""

    suffixes = ("c", "h", "cc", "cpp", "cxx", "hh", "hpp", "cu")

    def find_suite_files(self, suite: str) -> Sequence[str] | None:
        return None

    def format_reported(self, suite: str, name: str, path: str) -> str:
        if suite == name:
            # CTest has "Suite.Name" in both attributes.
            suite, _, name = name.rpartition(".")
        elif suite.rpartition(".")[2] == _GLOBAL_SUITE or ("." in suite and is_code(suite)):
            suite = _GLOBAL_SUITE
        return f"{suite.replace(' > ', '.')}\n{_BDD_KEYWORD.sub(r'\1', name).strip()}"


class CSyntax(TreeSitterSyntax):
    naming_convention = CConvention
    doc_prefixes = (b"/**", b"///", b"/*!", b"//!")

    def load_grammar(self) -> object:
        is_c = get_suffix(self.path) == "c"
        return import_grammar("tree_sitter_c" if is_c else "tree_sitter_cpp").language()

    def iter_test_blocks(self) -> Iterator[TestBlock]:
        # Macros count in any file, because doctest puts tests beside the code that they test.
        blocks = list(self._iter_macro_blocks())
        if is_test_file(self.path):
            blocks += self._iter_function_blocks()
        for block in blocks:
            is_excluded = self._disabled_regions.find_enclosing(block.start) is not None
            yield block._replace(is_skipped=block.is_skipped or is_excluded)

    def find_declared_tests(self) -> Iterator[DeclaredTest]:
        return declare_tests(self, self.iter_test_blocks(), self._format_titles)

    def _format_titles(self, chain: Sequence[TestBlock]) -> Iterator[str]:
        names = [unescape_title(get_block_name(self, block)).strip() for block in chain]
        test_index = next(index for index, block in enumerate(chain) if block.is_test)
        macro = self._macros.get(chain[test_index].start)
        macro_name = decode(macro["macro"]) if macro else ""
        first_word = decode(_get_first_word(macro["arguments"])) if macro else ""
        suites = [_GLOBAL_SUITE, ""]
        suffixes = [""]
        if macro is None or macro_name == "START_TEST":
            suites.append(get_stem(self.path))
        elif "BOOST_" in macro_name:
            suites = [".".join(names[:test_index])]
            if "DATA" in macro_name:
                suites = [".".join(names[: test_index + 1])]
                names[test_index] = f"_{WILDCARD}"
        elif macro["paired"]:
            suites = [first_word]
            if macro_name.endswith("_P") or macro_name.startswith("TYPED"):
                # GoogleTest adds the instantiation's name, and the index of a type or a value.
                suites += [f"{WILDCARD}/{first_word}"]
                suites += [f"{suite}/{WILDCARD}" for suite in suites]
        elif "METHOD" in macro_name:
            suites += [first_word, f"{WILDCARD}.{first_word}"]
        if "TEMPLATE" in macro_name:
            suffixes = [f" - {WILDCARD}", f"<{WILDCARD}>"]
        for suite, suffix in product(suites, suffixes):
            sections = names[test_index + 1 :]
            title = "/".join([names[test_index] + suffix, *sections])
            yield f"{suite}\n{_BDD_KEYWORD.sub(r'\1', title)}"
            yield f"{suite}\n{_BDD_KEYWORD.sub(r'\1', title)}/{WILDCARD}"

    @cached_property
    def _macros(self) -> dict[int, re.Match[bytes]]:
        """The test macros in code, by their offset."""
        matches = _MACRO.finditer(self.source)
        return {m.start("macro"): m for m in matches if self._is_code(m.start("macro"))}

    def _iter_macro_blocks(self) -> Iterator[TestBlock]:
        macros = self._macros.values()
        disabled_suites = {
            _get_first_word(macro["arguments"] or b"")
            for macro in macros
            if macro["named_suite"] and _is_disabled(macro)
        }
        open_suites: list[re.Match[bytes]] = []
        test_end = 0
        for macro in macros:
            if macro["suite_end"] and open_suites:
                yield self._make_macro_block(open_suites.pop(), macro.end(), is_test=False)
            elif macro["arguments"] is None:
                continue
            elif macro["suite_start"]:
                open_suites.append(macro)
            elif (body := self._find_body(macro.end())) is None:
                continue
            elif macro["suite"]:
                yield self._make_macro_block(macro, body.end_byte, is_test=False)
            elif self._is_test_macro(macro, test_end):
                test_end = max(test_end, body.end_byte)
                block = self._make_macro_block(macro, body.end_byte, is_test=True)
                first_word = _get_first_word(macro["arguments"])
                is_skipped = (
                    block.is_skipped
                    or self._is_skipped_body(body)
                    or first_word in disabled_suites
                    or (macro["macro"] == b"START_TEST" and self._is_unregistered(first_word))
                )
                yield block._replace(is_skipped=is_skipped)

    def _is_test_macro(self, macro: re.Match[bytes], test_end: int) -> bool:
        if macro["section"]:
            return macro.start() < test_end
        if macro["custom"]:
            return is_test_file(self.path) and not _INACTIVE_MACRO.match(macro["custom"])
        # Without Criterion, these names are constructors or functions.
        return macro["macro"] not in _CRITERION_MACROS or self._uses_criterion

    def _make_macro_block(self, macro: re.Match[bytes], end: int, *, is_test: bool) -> TestBlock:
        name, arguments = self._find_name(macro), macro.span("arguments")
        return TestBlock(macro.start("macro"), end, name, is_test, _is_disabled(macro), [arguments])

    def _find_name(self, macro: re.Match[bytes]) -> ByteRange:
        start, end = macro.span("arguments")
        if macro["macro"] in (b"ParameterizedTest", b"Theory"):
            pattern = rb",\s*(\w+)\s*(?:,\s*\.|\Z)"
        elif macro["paired"]:
            pattern = rb",\s*(\w+)"
        elif b"BOOST_" in macro["macro"]:
            pattern = rb"(\w+)"
        else:
            pattern = rb'"((?:\\.|[^"\\\n])*+)"' if b'"' in macro["arguments"] else rb"(\w+)"
        name = re.compile(pattern).search(self.source, start, end)
        return name.span(1) if name else (start, end)

    def _iter_function_blocks(self) -> Iterator[TestBlock]:
        """Yield the functions that a runner registers, or that Unity's generator selects."""
        for function in _FUNCTION.finditer(self.source):
            name = function["name"]
            if name not in self._registered_names and not name.startswith(b"test"):
                continue
            if self._is_code(function.start()) and (body := self._find_body(function.end())):
                start = body.parent.start_byte if body.parent else function.start()
                is_static = self.source.startswith(b"static", start)
                # Unity's generator calls only the functions that return nothing.
                needs_caller = is_static or bool(function["result"])
                is_unused = needs_caller and self._word_counts[name] == 1
                is_skipped = is_unused or self._is_unregistered(name) or self._is_skipped_body(body)
                yield TestBlock(start, body.end_byte, function.span("name"), True, is_skipped, [])

    def _find_body(self, offset: int) -> Node | None:
        """Return the braced block that follows `offset`."""
        if not (opening := _BODY_START.match(self.source, offset)):
            return None
        body = self.find_node_at(opening.end() - 1).parent
        return body if body and body.start_byte == opening.end() - 1 else None

    def _is_skipped_body(self, body: Node) -> bool:
        statements = [
            s for s in self.get_statements(body) if not _NO_OP.fullmatch(self.get_text(s))
        ]
        return not statements or any(
            _SKIP_CALL.match(self.source, statement.start_byte) for statement in statements
        )

    def _is_code(self, offset: int) -> bool:
        return next(self.classify_offsets([offset])) == "code"

    def _is_unregistered(self, name: bytes) -> bool:
        """Return whether this file lists the tests to run, and omits `name`."""
        return bool(self._registered_names) and name not in self._registered_names

    @cached_property
    def _registered_names(self) -> set[bytes]:
        return {
            call["second"] if call[0].startswith(b"tcase") else call["first"]
            for call in _REGISTRATION.finditer(self.source)
            if self._is_code(call.start())
            and not self._disabled_regions.find_enclosing(call.start())
        }

    @cached_property
    def _word_counts(self) -> Counter[bytes]:
        return Counter(re.findall(rb"\btest\w*", self.source))

    @cached_property
    def _uses_criterion(self) -> bool:
        return b"criterion" in self.source or b"cr_assert" in self.source

    @cached_property
    def _disabled_regions(self) -> RangeSet:
        """The ranges that `#if 0` excludes from compilation."""
        return RangeSet(
            (node.start_byte, alternative.start_byte if alternative else node.end_byte)
            for node in self.find_parent_nodes(_DISABLED_REGION, "preproc_if")
            for alternative in [node.child_by_field_name("alternative")]
        )


def _is_disabled(macro: re.Match[bytes]) -> bool:
    arguments = macro["arguments"] or b""
    return macro["macro"] == b"IGNORE_TEST" or bool(_DISABLING_ARGUMENT.search(arguments))


def _get_first_word(arguments: bytes) -> bytes:
    return arguments.partition(b",")[0].strip()
