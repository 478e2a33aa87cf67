"""C#: the test methods of xUnit, NUnit and MSTest."""

import re
from collections.abc import Iterator

lazy from tree_sitter import Node

from specrail_analyzers.languages.class_convention import ClassConvention
from specrail_analyzers.languages.class_syntax import Annotation, ClassSyntax, Declaration
from specrail_analyzers.languages.grammars import import_grammar
from specrail_analyzers.languages.titles import WILDCARD
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import ByteRange

# A derived attribute, such as `[SkippableFact]`, conventionally ends in the name of its base.
_XUNIT_TEST = r"\w*(?:Fact|Theory)"
_MSTEST_TEST = r"\w*TestMethod"
_TEST = rf"{_XUNIT_TEST}|{_MSTEST_TEST}|\w*Test|TestCase(?:Source)?"
# The positional arguments of these attributes are test data.
_DATA = compile_lazily(r"\w*Data|DataRow|TestCase(?:Source)?|TestFixture|Arguments|Ignore|Explicit")
_DESCRIPTION = compile_lazily(rb"(?:(?:Test|Display|TestDisplay)Name|Description|Category)\s*[=:]")
_DISPLAY_NAME_PREFIX = r"(?:\b(?:Display|Test)Name\s*=|TestMethod\()"
_ELSE_DIRECTIVE = compile_lazily(rb"^[ \t]*+#[ \t]*+el(?:se|if)\b[^\n/]*+", re.MULTILINE)
_SKIP_ARGUMENT = r"\b(?:(?:Skip|Ignore(?:Reason)?)\s*=(?!\s*null\b)|Explicit\s*=\s*true\b)"


class CSharpConvention(ClassConvention):
    suffixes = ("cs",)


class CSharpSyntax(ClassSyntax):
    naming_convention = CSharpConvention
    type_node_types = ("class_declaration", "record_declaration")
    function_node_type = "method_declaration"
    container_node_types = (
        "compilation_unit",
        "namespace_declaration",
        "file_scoped_namespace_declaration",
        "declaration_list",
    )
    skip_statement = re.compile(rb"Assert\.(?:Ignore|Inconclusive|Skip)\(|Skip\.If\(\s*true\s*[,)]")
    failure_statement = re.compile(rb"Assert\.Fail\(|throw\b")

    def load_grammar(self) -> object:
        return import_grammar("tree_sitter_c_sharp").language()

    def get_parser_input(self) -> bytes:
        # The grammar does not parse the code after `#else` or `#elif`.
        return _ELSE_DIRECTIVE.sub(lambda match: b" " * len(match[0]), self.source)

    def iter_annotation_nodes(self, modifier: Node) -> Iterator[Node]:
        if modifier.type == "attribute_list":
            yield from (node for node in modifier.named_children if node.type == "attribute")

    def is_test(self, function: Declaration) -> bool:
        return bool(function.find_annotations(_TEST))

    def is_disabled(self, declaration: Declaration) -> bool:
        if "private" in declaration.modifiers or declaration.find_annotations("Ignore|Explicit"):
            return True
        # NUnit runs a method if any of its cases is enabled.
        annotations = declaration.find_annotations(f"{_TEST}|TestFixture")
        if annotations and all(map(_is_always_skipped, annotations)):
            return True
        is_function = declaration.node.type == self.function_node_type
        return is_function and not _is_collected(declaration)

    def get_binding_ranges(self, annotation: Annotation) -> list[ByteRange]:
        if not _DATA.fullmatch(annotation.name):
            return [annotation.node.byte_range]
        arguments = annotation.node.named_children[-1].named_children
        return [n.byte_range for n in arguments if _DESCRIPTION.match(self.source, n.start_byte)]

    def iter_reported_names(self, test: Declaration) -> Iterator[str]:
        display_names = (item.get_string(_DISPLAY_NAME_PREFIX) for item in test.annotations)
        names = [test.name, *filter(None, display_names)]
        yield from names
        if not self.source.startswith(b"()", test.name_range[1]):
            # MSTest puts a space before the arguments. A generic method has type arguments.
            for separator in ("", " ", f"<{WILDCARD}>"):
                yield from (f"{name}{separator}({WILDCARD})" for name in names)


def _is_always_skipped(annotation: Annotation) -> bool:
    is_conditional = annotation.has_code(r"\bSkip(?:When|Unless)\s*=")
    return annotation.has_code(_SKIP_ARGUMENT) and not is_conditional


def _is_collected(test: Declaration) -> bool:
    """Return whether `test` and its class have the visibility and attributes that are required."""
    if not (test_class := test.parent):
        return False
    # Another part of the class, or a subclass, may have the modifier or the attribute.
    is_incomplete = bool(test_class.modifiers & {"partial", "abstract"})
    if test.find_annotations(_XUNIT_TEST):
        return is_incomplete or "public" in test_class.modifiers
    if test.find_annotations(_MSTEST_TEST) and not (
        is_incomplete or test_class.find_annotations(r"\w*TestClass")
    ):
        return False
    return "public" in test.modifiers
