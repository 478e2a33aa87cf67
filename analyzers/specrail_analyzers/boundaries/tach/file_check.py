"""Checks the imports of one file against what its module declares."""

import sys
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from specrail_analyzers.boundaries.tach.declarations import ROOT, Declarations
from specrail_analyzers.boundaries.tach.dependency_rules import (
    DependencyRules,
    TachViolation,
)
from specrail_analyzers.boundaries.tach.directives import Directive
from specrail_analyzers.boundaries.tach.settings import Level, TachSettings
from specrail_analyzers.boundaries.tach.strings import STRING_IMPORT_MARKER
from specrail_analyzers.boundaries.tach.tree import TachModuleTree
from specrail_analyzers.diagnostics import Diagnostic, RelatedLocation, Severity, Span
from specrail_analyzers.languages.imports import ImportStatement
from specrail_analyzers.languages.python_imports import parse_imported_names
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import ByteRange, LineIndex, get_line_range
from specrail_analyzers.workspace.vfs import VirtualFileSystem
lazy from specrail_analyzers.boundaries.tach.primitives import NON_PRIMITIVE_MEMBER_SCANNER

_SEVERITIES: dict[Level, Severity | None] = {"error": None, "warn": "warning"}
_ENTRY = compile_lazily(rb"#[^\n]*+|([\w.*\x80-\xff]++)(?:[\s\\]++as[\s\\]++[\w\x80-\xff]++)?")


class CheckContext(NamedTuple):
    settings: TachSettings
    tree: TachModuleTree
    declarations: Declarations
    rules: DependencyRules
    files: VirtualFileSystem
    rule_name: str


class FileCheck:
    def __init__(
        self,
        context: CheckContext,
        path: str,
        imports: list[ImportStatement],
        directives: list[Directive],
    ) -> None:
        self.diagnostics: list[Diagnostic] = []
        # The declared modules that the file imports.
        self.dependencies: set[str] = set()
        # The other files on which the result depends.
        self.consulted_paths: set[str] = set()
        self._context = context
        self._path = path
        self._importer = context.declarations.find_owner(context.tree.module_by_path[path])
        self._directives = {directive.line: directive for directive in reversed(directives)}
        self._unused_directives = set(directives)
        self._skipped_directives: set[Directive] = set()
        # The ranges of the imported names in the statement that was queried last.
        self._name_ranges_cache: tuple[ImportStatement | None, list[ByteRange]] = None, []
        if not self._importer.options.unchecked and not self._is_ignored(self._importer.name):
            for statement, module in self._filter_imports(imports):
                self._check_import(statement, module)
        self._check_directives([d for d in directives if d not in self._skipped_directives])

    def _filter_imports(
        self, imports: list[ImportStatement]
    ) -> Iterator[tuple[ImportStatement, str]]:
        """Yield the imports that can be violations. Most are external or stay within the module."""
        settings, tree, declarations, *_ = self._context
        options = self._importer.options
        restricts_externals = (
            options.cannot_depend_on_external or options.depends_on_external is not None
        )
        checks_all_imports = bool(self._directives or restricts_externals)
        for statement in imports:
            if statement.is_type_only and settings.ignore_type_checking_imports:
                continue
            module = (
                statement.specifier
                if statement.specifier[0] != "."
                else tree.resolve_relative_name(self._path, statement.specifier)
            )
            may_be_internal = not module or tree.has_module(module.partition(".")[0])
            if checks_all_imports or (
                may_be_internal and not declarations.is_sole_owner(self._importer, module)
            ):
                yield statement, module

    def _check_import(self, statement: ImportStatement, module: str) -> None:
        _, tree, declarations, rules, *_ = self._context
        # All names from one module have the same result, unless an interface or a directive
        # distinguishes them.
        is_module_level_check = module not in tree.directories and tree.has_module(module)
        is_module_level_check = is_module_level_check and not (
            declarations.interfaces or self._directives
        )
        members = (
            []
            if is_module_level_check or statement.names == STRING_IMPORT_MARKER
            else parse_imported_names(statement.names or "")
        )
        for index, name in enumerate([f"{module}.{member}" for member in members] or [module]):
            violations: list[TachViolation] = []
            if tree.is_excluded(name):
                continue
            if tree.is_same_distribution(name, self._path) or self._is_django_model(statement):
                owner = declarations.find_owner(name)
                if owner.name != self._importer.name and not self._is_ignored(owner.name):
                    self.dependencies.add(owner.name)
                    violations += rules.find_violations(
                        self._importer, owner, name, self._is_primitive
                    )
            elif statement.names != STRING_IMPORT_MARKER:
                # The directive may be meant for `tach check-external`, which checks more than
                # Specrail, but never the standard library.
                if name.partition(".")[0] not in sys.stdlib_module_names:
                    self._skipped_directives.update(self._iter_directives(statement, index))
                if statement.specifier[0] != "." and (
                    violation := rules.check_external(self._importer, name)
                ):
                    violations.append(violation)
            for violation in violations:
                self._report(statement, index, name, violation)

    def _report(
        self, statement: ImportStatement, index: int, name: str, violation: TachViolation
    ) -> None:
        level = self._context.settings.rules.local_imports
        if (
            level == "error"
            or statement.names == STRING_IMPORT_MARKER
            or not self._is_local(statement)
        ):
            level = "error"
        if level == "off":
            return
        severity = "warning" if violation.is_deprecation else _SEVERITIES[level]
        tree, rule_name = self._context.tree, self._context.rule_name
        if violation.kind == "member":
            span, subject = self._get_name_span(statement, index), name
        else:
            span = self._line_index.get_span(statement.start, statement.end)
            is_external = violation.kind == "external"
            subject = name.partition(".")[0] if is_external else tree.get_defining_module(name)
        importer = tree.module_by_path[self._path]
        message = f'Breaks "{rule_name}": {violation.reason} ({importer} → {subject}).'
        related = (RelatedLocation(*violation.location, "The rule", kind="rule"),)
        code = "boundary-violation"
        diagnostic = Diagnostic(
            self._path, span, code, message, subject, related, severity, rule_name
        )
        matching_directives = [
            directive
            for directive in self._iter_directives(statement, index)
            if directive.matches(name) or directive.matches(subject)
        ]
        self._unused_directives.difference_update(matching_directives[:1])
        self.diagnostics += [] if matching_directives else [diagnostic]

    def _check_directives(self, directives: list[Directive]) -> None:
        rules = self._context.settings.rules
        for directive in directives:
            reports = []
            if directive in self._unused_directives:
                message = "There is no violation for this tach-ignore to ignore."
                reports.append((rules.unused_ignore_directives, "unused-exception", message))
            if not directive.has_reason:
                message = "This needs a reason: `# tach-ignore(reason)`."
                reports.append((rules.require_ignore_directive_reasons, "invalid-config", message))
            self.diagnostics += [
                Diagnostic(
                    self._path, directive.span, code, message, "", (), _SEVERITIES[level] or "error"
                )
                for level, code, message in reports
                if level != "off"
            ]

    def _iter_directives(self, statement: ImportStatement, index: int) -> Iterator[Directive]:
        if self._directives:
            lines = (
                self._line_index.get_line_number(statement.start),
                self._get_name_span(statement, index).line,
            )
            yield from (self._directives[line] for line in lines if line in self._directives)

    def _get_name_span(self, statement: ImportStatement, index: int) -> Span:
        start, end, names = statement.start, statement.end, statement.names
        if names not in (None, STRING_IMPORT_MARKER):
            if self._name_ranges_cache[0] is not statement:
                matches = _ENTRY.finditer(self._source, end - len((names or "").encode()), end)
                self._name_ranges_cache = (
                    statement,
                    [entry.span(1) for entry in matches if entry[1]],
                )
            start, end = (self._name_ranges_cache[1][index : index + 1] or [(start, end)])[0]
        return self._line_index.get_span(start, end)

    def _is_primitive(self, name: str) -> bool:
        tree = self._context.tree
        paths = tree.paths_by_module.get(tree.get_parent(name), [])
        self.consulted_paths.update(paths)
        members = self._context.files.scan(NON_PRIMITIVE_MEMBER_SCANNER, paths).values()
        return not any(
            tree.get_last_segment(name) in member_names
            for member_names in members
            if type(member_names) is set
        )

    def _is_django_model(self, statement: ImportStatement) -> bool:
        """Return whether `statement` is a foreign key's `app.Model`. The app needs no
        `__init__.py`.
        """
        app, _, model = statement.specifier.partition(".")
        return (
            statement.names == STRING_IMPORT_MARKER
            and "." not in model
            and app in self._context.tree.directories
        )

    def _is_local(self, statement: ImportStatement) -> bool:
        """Return whether `statement` is inside a block, rather than at module level."""
        line_prefix = self._source[
            get_line_range(self._source, statement.start)[0] : statement.start
        ]
        return line_prefix[:1].isspace() or (b":" in line_prefix and b"=" not in line_prefix)

    def _is_ignored(self, name: str) -> bool:
        return name == ROOT and self._context.settings.root_module == "ignore"

    @cached_property
    def _source(self) -> bytes:
        return self._context.files.read(self._path)

    @cached_property
    def _line_index(self) -> LineIndex:
        return LineIndex(self._source)
