"""Matches test results in the languages whose runners report a qualified class and a method."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from specrail_analyzers.languages.conventions import NamingConvention
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import decode
from specrail_analyzers.workspace.file_source import ReadFailure, Scanner

# Precedes the nested class names in a title, which distinguishes them from a display name.
CLASS_PREFIX = "\x01"

_NAMESPACE = compile_lazily(r"^\W*?(?:package|namespace)[ \t]++([\w.`]++)", re.MULTILINE)
# The lookahead captures the text that can name supertypes.
_TYPE = compile_lazily(
    r"\b(?:class|interface|record|object|struct|enum|actor|extension)\s++(\w++)(?=([^{;]{0,300}+))"
)
# Kotlin's suffix of an internal method, an empty parameter list, and an invocation's index.
_NAME_SUFFIX = compile_lazily(
    r"(?<=[\w)])(?:\$\w++)?(?:\(\))?(?:\[[^\[\]]*+\](?:\(\d++\))?)?$|\(\)$"
)


class _TypeDeclaration(NamedTuple):
    path: str
    name: str
    # The packages or namespaces that its file declares.
    namespaces: tuple[str, ...]
    supertypes: tuple[str, ...]


def _scan_types(path: str, source: bytes) -> tuple[_TypeDeclaration, ...]:
    text = decode(source)
    namespaces = tuple(name.replace("`", "") for name in _NAMESPACE.findall(text)) or ("",)
    return tuple(
        _TypeDeclaration(path, name, namespaces, tuple(re.findall(r"\b[A-Z]\w*", header)))
        for name, header in _TYPE.findall(text)
    )


_TYPES = Scanner("declared-types", _scan_types)


class ClassConvention(NamingConvention):
    """The suite is a qualified class name or a display name. A title is `(class, name)`."""

    def find_files(self, file: str, suite: str) -> Sequence[str] | None:
        """Return the files of the class `suite` and of the classes that it inherits tests from."""
        pending = self._resolve_class(suite)[1]
        visited = set(pending)
        while pending:
            subtype = pending.pop()
            for name in subtype.supertypes:
                candidates = self._types_by_name.get(name, [])
                siblings = [other for other in candidates if other.namespaces == subtype.namespaces]
                supertypes = set(siblings or candidates) - visited
                visited |= supertypes
                pending += supertypes
        return sorted({declaration.path for declaration in visited}) or None

    def format_reported(self, suite: str, name: str, path: str) -> str:
        # Some .NET loggers repeat the class in the name.
        titles = (self._resolve_class(suite)[0], name.removeprefix(f"{suite}."))
        return self.format_declared(titles, path)

    def format_declared(self, titles: tuple[str, ...], path: str) -> str:
        class_title, name = (re.sub(r"\s+", " ", title).strip() for title in titles)
        return f"{class_title}\n{_NAME_SUFFIX.sub('', name)}"

    def is_in_namespace(self, path: str, declared: tuple[str, ...], reported: str) -> bool:
        """Return whether `path`, with its `declared` namespaces, has the types of `reported`."""
        return reported in declared

    def _resolve_class(self, suite: str) -> tuple[str, list[_TypeDeclaration]]:
        """Return the title of `suite`, and the declarations of its outermost class."""
        # NUnit appends the arguments of a fixture.
        segments = re.split(r"[.$+]", suite.partition("(")[0])
        for index, name in enumerate(segments):
            namespace = ".".join(segments[:index])
            if declarations := [
                declaration
                for declaration in self._types_by_name.get(name, ())
                if self.is_in_namespace(declaration.path, declaration.namespaces, namespace)
            ]:
                return CLASS_PREFIX + ".".join(segments[index:]), declarations
        return suite, []

    @cached_property
    def _types_by_name(self) -> dict[str, list[_TypeDeclaration]]:
        index: dict[str, list[_TypeDeclaration]] = {}
        for declarations in self._file_source.scan(_TYPES, self.paths).values():
            if not isinstance(declarations, ReadFailure):
                for declaration in declarations:
                    index.setdefault(declaration.name, []).append(declaration)
        return index
