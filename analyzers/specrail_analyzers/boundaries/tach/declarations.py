"""The modules and interfaces that tach's config files declare, with absolute names."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from specrail_analyzers.boundaries.graph import find_shortest_path
from specrail_analyzers.boundaries.tach.settings import (
    Dependency,
    Domain,
    Interface,
    Module,
    TachSettings,
    read_settings,
)
from specrail_analyzers.boundaries.tach.tree import TachModuleTree
from specrail_analyzers.config.file import ConfigFile, KeyPath
from specrail_analyzers.diagnostics import Diagnostic, Location
from specrail_analyzers.formatting import format_suggestion
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.workspace.discovery import get_file_name, get_parent_path
from specrail_analyzers.workspace.vfs import VirtualFileSystem

ROOT = "<root>"
DOMAIN_FILE = "tach.domain.toml"

type Matcher = Callable[[str], object]

_GLOB_PART = compile_lazily(r"(\.\*\*\Z|\*\*\.|\*+|\?|\[[^]\\[]+\]|\{[^{}]*\})")


class ModuleDeclaration(NamedTuple):
    """One declared module. A table with a glob or several paths produces several of these."""

    name: str
    options: Module
    file: ConfigFile
    key: KeyPath
    glob: str | None = None

    def locate_option(self, option: str, value: str = "") -> Location:
        return self.file.locate_key((*self.key, option), value)


class InterfaceDeclaration(NamedTuple):
    options: Interface
    module_matchers: list[Matcher]
    member_matchers: list[Matcher]
    location: Location


class _ModuleReference(NamedTuple):
    """A name, a glob or a regular expression in the option `key[-1]`."""

    name: str
    # The name as written, which is relative in a domain file.
    configured_name: str
    file: ConfigFile
    key: KeyPath


class Declarations:
    def __init__(
        self, file: ConfigFile, key: KeyPath, settings: TachSettings, tree: TachModuleTree
    ) -> None:
        self.modules: dict[str, ModuleDeclaration] = {}
        self.interfaces: list[InterfaceDeclaration] = []
        self.diagnostics: list[Diagnostic] = []
        # The module names in options other than `path`, which need all declarations to validate.
        self._references: list[_ModuleReference] = []
        self._owners: dict[str, ModuleDeclaration] = {}
        # The packages that contain a declared module.
        self._split_packages = {""}
        self._settings = settings
        self._tree = tree
        self._implied_root = ModuleDeclaration(ROOT, Module(depends_on=()), file, key)
        self._add_domain(file, key, Domain(None, settings.modules, settings.interfaces), "")

    def read_domains(self, files: VirtualFileSystem) -> None:
        for path in (path for path in self._tree.source_paths if path.endswith(DOMAIN_FILE)):
            root = self._tree.find_source_root(path)
            if (
                root is None
                or get_file_name(path) != DOMAIN_FILE
                or not self._tree.is_walked(path, root)
            ):
                continue
            file = ConfigFile(files, path)
            if domain := read_settings(Domain, file, (), self.diagnostics):
                self._add_domain(
                    file, (), domain, get_parent_path(path)[len(root) :].replace("/", ".")
                )

    def find_owner(self, name: str) -> ModuleDeclaration:
        """Return the nearest declared module at or above `name`."""
        if name not in self._owners:
            if name in self.modules or not name:
                return self.modules.get(name or ROOT, self._implied_root)
            self._owners[name] = self.find_owner(name.rpartition(".")[0])
        return self._owners[name]

    def is_sole_owner(self, owner: ModuleDeclaration, name: str) -> bool:
        """Return whether `owner` owns `name` and all of its descendants."""
        return self.find_owner(name) is owner and name not in self._split_packages

    def validate(self) -> Iterator[Diagnostic]:
        """Yield a diagnostic for each error for which tach rejects the config, and for each name
        that matches no module, which tach ignores.
        """
        yield from filter(None, map(self._validate_reference, self._references))
        settings = self._settings
        layers = [layer.name for layer in settings.layers]
        for name, module in self.modules.items():
            options, file, key = module.options, module.file, module.key
            if options.layer is not None and options.layer not in layers:
                hint = format_suggestion(options.layer, layers)
                yield file.make_error((*key, "layer"), f"There is no layer {options.layer}.{hint}")
            if name == ROOT and settings.root_module == "forbid":
                yield file.make_error((*key, "path"), "`root_module` forbids the root module.")
            for dependency in options.depends_on or ():
                if error_message := self._validate_dependency(name, dependency.path):
                    yield file.make_error((*key, "depends_on"), error_message, dependency.path)

    def _validate_reference(self, reference: _ModuleReference) -> Diagnostic | None:
        name, configured_name, file, key = reference
        if name in self.modules or name == ROOT:
            return None
        try:
            matches = _compile_regex_matcher(name) if key[-1] == "from" else make_name_matcher(name)
        except re.error:
            # `_add_interface` has reported it.
            return None
        if key[-1] == "visibility" and _is_glob(name):
            matches = _compile_glob_matcher(name, ".")
        if any(map(matches, [*self.modules, ROOT])):
            return None
        if not (self._tree.has_module(name) or any(map(matches, self._tree.children))):
            return self._report_unmatched_name(name, file, key, configured_name)
        if key[-1] in ("depends_on", "visibility"):
            return None
        message = f"{name} is not declared in `modules`, so `{key[-1]}` does not apply to it."
        return Diagnostic(*file.locate_key(key, configured_name), "unchecked-rule", message, name)

    def _report_unmatched_name(
        self, name: str, file: ConfigFile, key: KeyPath, configured_name: str
    ) -> Diagnostic:
        suggestion = format_suggestion(name, self._tree.children)
        return file.make_error(key, f"No module matches {name}.{suggestion}", configured_name)

    def _validate_dependency(self, name: str, dependency: str) -> str | None:
        settings = self._settings
        if dependency == ROOT and settings.root_module in ("forbid", "dependenciesonly"):
            return "`root_module` lets nothing depend on the root module."
        if dependency not in self.modules or dependency == name:
            return None
        visibility = self.modules[dependency].options.visibility
        # Here tach matches the whole dotted name, so `*` also matches dots.
        if visibility is not None and not any(
            _compile_glob_matcher(v, ".")(name) for v in visibility
        ):
            return f"{name} is not in the `visibility` of {dependency}."
        if settings.forbid_circular_dependencies and (
            route := find_shortest_path([dependency], {name}, self._get_dependencies)
        ):
            return f"These dependencies form a cycle: {' → '.join([name, *route])}."
        return None

    def _get_dependencies(self, name: str) -> list[str]:
        dependencies = self.modules[name].options.depends_on if name in self.modules else None
        return [dependency.path for dependency in dependencies or ()]

    def _add_domain(self, file: ConfigFile, key: KeyPath, domain: Domain, package: str) -> None:
        prefix = f"{package}." if package else ""

        def qualify_name(name: str) -> str:
            if get_file_name(file.path) != DOMAIN_FILE:
                return name
            if name == "<domain_root>":
                return package
            return name[2:] if name.startswith("//") else prefix + name

        def qualify_names(relative_names: tuple[str, ...] | None) -> tuple[str, ...] | None:
            return relative_names and tuple(map(qualify_name, relative_names))

        def qualify_dependencies(relative_names: tuple[Dependency, ...]) -> tuple[Dependency, ...]:
            return tuple(
                replace(target, path=qualify_name(target.path)) for target in relative_names
            )

        def add_references(option_key: KeyPath, names: Iterable[str] | None) -> None:
            self._references += [
                _ModuleReference(qualify_name(name), name, file, option_key) for name in names or ()
            ]

        tables = [((*key, "modules", n), module) for n, module in enumerate(domain.modules)]
        if domain.root:
            tables.insert(0, (("root",), replace(domain.root, path="<domain_root>")))
        for option_key, module in tables:
            options = replace(
                module,
                depends_on=module.depends_on and qualify_dependencies(module.depends_on),
                cannot_depend_on=qualify_dependencies(module.cannot_depend_on),
                visibility=qualify_names(module.visibility),
            )
            add_references((*option_key, "depends_on"), (d.path for d in module.depends_on or ()))
            add_references(
                (*option_key, "cannot_depend_on"), (d.path for d in module.cannot_depend_on)
            )
            add_references((*option_key, "visibility"), module.visibility)
            if bool(module.path) == bool(module.paths):
                self.diagnostics.append(
                    file.make_error(option_key, "Give either `path` or `paths`.")
                )
            if module.strict:
                hint = "Declare an interface, as tach does when it next reads tach.toml."
                self.diagnostics.append(
                    make_unenforced_diagnostic(file, (*option_key, "strict"), hint)
                )
            for relative_names in filter(None, (module.path, *module.paths)):
                self._add_module(
                    ModuleDeclaration(qualify_name(relative_names), options, file, option_key),
                    relative_names,
                )
        for index, interface in enumerate(domain.interfaces):
            add_references((*key, "interfaces", index, "from"), interface.from_)
            add_references((*key, "interfaces", index, "visibility"), interface.visibility)
            owners = qualify_names(interface.from_) or ()
            interface = replace(
                interface, from_=owners, visibility=qualify_names(interface.visibility)
            )
            self._add_interface(interface, file, (*key, "interfaces", index))

    def _add_module(self, module: ModuleDeclaration, configured_path: str) -> None:
        option_key = (*module.key, "paths" if module.options.paths else "path")
        if _is_glob(module.name):
            matches = filter(make_name_matcher(module.name), self._tree.get_importable_modules())
            declarations = [
                module._replace(name=name, glob=module.name) for name in sorted(matches)
            ]
        elif module.name in (ROOT, ".") or self._tree.has_module(module.name):
            declarations = [module._replace(name=ROOT) if module.name == "." else module]
        else:
            declarations = []
        if not declarations:
            self.diagnostics.append(
                self._report_unmatched_name(module.name, module.file, option_key, configured_path)
            )
        for declaration in declarations:
            existing = self.modules.get(declaration.name)
            if existing and existing.glob in (None, declaration.glob):
                self.diagnostics.append(
                    module.file.make_error(option_key, f"{declaration.name} is declared twice.")
                )
            self.modules[declaration.name] = declaration
            self._split_packages.update(
                self._tree.iter_ancestors(self._tree.get_parent(declaration.name))
            )

    def _add_interface(self, interface: Interface, file: ConfigFile, key: KeyPath) -> None:
        try:
            owners, members = (
                list(map(_compile_regex_matcher, p)) for p in (interface.from_, interface.expose)
            )
        except re.error as error:
            message = f"{error.pattern[1:-1]!r} is not a valid regular expression: {error.msg}."  # type: ignore[index]
            self.diagnostics.append(file.make_error(key, message))
        else:
            self.interfaces.append(
                InterfaceDeclaration(interface, owners, members, file.locate_key((*key, "expose")))
            )


def make_unenforced_diagnostic(file: ConfigFile, key: KeyPath, consequence: str) -> Diagnostic:
    message = f"Specrail does not enforce `{key[-1]}`. {consequence}"
    return Diagnostic(*file.locate_key(key), "unchecked-rule", message, str(key[-1]))


def _compile_regex_matcher(pattern: str) -> Matcher:
    # Most patterns are plain names, and compiling each would slow start-up.
    return pattern.__eq__ if pattern.isidentifier() else re.compile(f"^{pattern}$").search


def _is_glob(name: str) -> bool:
    return not set("*?[{").isdisjoint(name)


def make_name_matcher(glob: str) -> Matcher:
    """Return a matcher in which `*` matches within a segment, and `a.**` matches `a` and below."""
    return _compile_glob_matcher(glob, "[^.]") if _is_glob(glob) else glob.__eq__


@lru_cache(maxsize=1000)
def _compile_glob_matcher(glob: str, character: str) -> Matcher:
    def translate(part: str) -> str:
        if part in wildcards:
            return wildcards[part]
        if part[:1] == "{" and part[-1] == "}":
            return f"(?:{'|'.join(map(re.escape, part[1:-1].split(',')))})"
        if part[:1] == "[" and part[-1] == "]":
            return part.replace("[!", "[^")
        return f"{character}*" if part[:1] == "*" else re.escape(part)

    wildcards = {".**": r"(?:\..+)?", "**.": r"(?:.+\.)?", "**": ".*", "?": character}
    try:
        return re.compile("".join(map(translate, _GLOB_PART.split(glob)))).fullmatch
    except re.error:
        return glob.__eq__
