"""The annotations of JUnit, TestNG and kotlin.test, which Java and Kotlin share."""

import re
from collections.abc import Iterator

from specrail_analyzers.languages.class_syntax import Annotation, ClassSyntax, Declaration
from specrail_analyzers.languages.titles import WILDCARD
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import ByteRange

# A composed annotation, such as `@RetryingTest`, conventionally ends in "Test".
_TEST = r"(?!Before|After)\w*Test|TestFactory|TestTemplate|Theory|Property|Example"
_LIFECYCLE = r"(?:Before|After)\w*|DataProvider|Factory"
_DISABLED = r"Disabled|Ignored?|ExpectedToFail"
# The strings in these annotations are test data or the reason for a skip.
_DATA = compile_lazily(
    r"\w*Sources?|Parameters|(?:Dis|En)abled\w*|Ignore|Sql|With\w+|SuppressWarnings"
)
_DEFAULT_INVOCATION_NAMES = {
    "ParameterizedTest": "[{index}] {arguments}",
    "RepeatedTest": "repetition {currentRepetition} of {totalRepetitions}",
}


class JUnitSyntax(ClassSyntax):
    skip_statement = re.compile(
        rb"(?:\w+\.)*(?:assumeTrue\(\s*false\s*[,)]|assumeFalse\(\s*true\s*[,)])"
        rb"|Assumptions\.abort\(|throw (?:new )?(?:Skip|TestAborted)Exception\("
    )
    failure_statement = re.compile(rb"(?:Assert(?:ions)?\.)?fail\(|TODO\(|throw\b")

    def is_public(self, declaration: Declaration) -> bool:
        raise NotImplementedError

    def is_inner_class(self, declaration: Declaration) -> bool:
        """Return whether `declaration` is a class that needs an instance of its enclosing class."""
        raise NotImplementedError

    def is_test(self, function: Declaration) -> bool:
        if function.find_annotations(_TEST):
            return True
        if not function.parent or not self.is_public(function):
            return False
        # TestNG's `@Test` on a class applies to its public methods.
        if function.parent.find_annotations("Test"):
            return not function.find_annotations(_LIFECYCLE)
        # JUnit 3 collects by name.
        return function.name.startswith("test") and self._is_test_case(function.parent)

    def is_disabled(self, declaration: Declaration) -> bool:
        if (
            "private" in declaration.modifiers
            or declaration.find_annotations(_DISABLED)
            or any(
                annotation.has_code(r"\benabled\s*=\s*false\b")
                for annotation in declaration.find_annotations("Test")
            )
        ):
            return True
        if declaration.node.type == self.function_node_type:
            return "static" in declaration.modifiers
        # A custom runner of JUnit 4 may collect inner classes.
        return self.is_inner_class(declaration) and not (
            "abstract" in declaration.modifiers
            or declaration.find_annotations("Nested")
            or any(outer.find_annotations("RunWith") for outer in declaration.get_enclosing_types())
        )

    def get_binding_ranges(self, annotation: Annotation) -> list[ByteRange]:
        return [] if _DATA.fullmatch(annotation.name) else [annotation.node.byte_range]

    def iter_class_titles(self, types: list[Declaration]) -> Iterator[str]:
        yield from super().iter_class_titles(types)
        if any(map(_get_display_name, types)):
            # Surefire can report the display name of the class, with or without the outer ones.
            names = [_get_display_name(declaration) or declaration.name for declaration in types]
            yield from dict.fromkeys((" ".join(names), names[-1]))

    def iter_reported_names(self, test: Declaration) -> Iterator[str]:
        yield test.name
        has_parameters = not self.source.startswith(b"()", self._get_name_end(test))
        signature = f"{test.name}({WILDCARD})" if has_parameters else f"{test.name}()"
        if has_parameters:
            yield signature
        if display_name := _get_display_name(test):
            yield display_name
        display_name = display_name or signature
        for annotation in test.find_annotations("|".join(_DEFAULT_INVOCATION_NAMES)):
            template = annotation.get_string(r"\bname\s*=")
            template = template or _DEFAULT_INVOCATION_NAMES[annotation.name]
            template = template.replace("''", "'").replace("{displayName}", display_name)
            invocation = re.sub(r"\{[^{}]*\}", WILDCARD, template)
            # Gradle reports only the invocation's name, and Surefire can prepend the method's.
            yield from (invocation, f"{display_name} {invocation}", display_name + invocation)

    def _get_name_end(self, declaration: Declaration) -> int:
        end = declaration.name_range[1]
        return end + self.source.startswith(b"`", end)

    def _is_test_case(self, declaration: Declaration) -> bool:
        header_end = declaration.node.children[-1].start_byte
        return b"TestCase" in self.source[declaration.name_range[1] : header_end]


def _get_display_name(declaration: Declaration) -> str | None:
    annotations = declaration.find_annotations("DisplayName")
    return annotations[0].get_string(r"\(\s*(?:value\s*=)?") if annotations else None
