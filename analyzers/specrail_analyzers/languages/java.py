"""Java: the test methods of JUnit 3 to 6 and of TestNG."""

from functools import cached_property

from specrail_analyzers.languages.class_convention import ClassConvention
from specrail_analyzers.languages.class_syntax import Declaration
from specrail_analyzers.languages.grammars import import_grammar
from specrail_analyzers.languages.junit import JUnitSyntax


class JavaConvention(ClassConvention):
    suffixes = ("java",)


class JavaSyntax(JUnitSyntax):
    naming_convention = JavaConvention
    type_node_types = ("class_declaration", "interface_declaration", "record_declaration")
    function_node_type = "method_declaration"
    container_node_types = ("program", "class_body", "interface_body")

    def load_grammar(self) -> object:
        return import_grammar("tree_sitter_java").language()

    def is_public(self, declaration: Declaration) -> bool:
        return "public" in declaration.modifiers

    def is_inner_class(self, declaration: Declaration) -> bool:
        return (
            declaration.parent is not None
            and "class" in declaration.modifiers
            and "static" not in declaration.modifiers
        )

    def is_disabled(self, declaration: Declaration) -> bool:
        if declaration.node.type == self.function_node_type:
            # A `@Test` method must return void, and JUnit 4 also requires that it is public.
            if declaration.find_annotations("Test") and "void" not in declaration.modifiers:
                return True
            if self._uses_junit_4 and not self.is_public(declaration):
                return True
        return super().is_disabled(declaration)

    @cached_property
    def _uses_junit_4(self) -> bool:
        return b"import org.junit.Test;" in self.source
