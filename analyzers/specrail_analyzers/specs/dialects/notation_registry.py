"""Registers the formats of dedicated tools, and loads those that a project uses."""

import re
from binascii import crc32
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import NamedTuple

from specrail_analyzers.languages.file_types import MARKDOWN_SUFFIXES
lazy from specrail_analyzers.specs.backlinks import BacklinkTable
lazy from specrail_analyzers.specs.dialects.doorstop import Doorstop
lazy from specrail_analyzers.specs.dialects.notation import Backlink, Notation, ParsedSpec, Tag
lazy from specrail_analyzers.specs.dialects.openfasttrace import OpenFastTrace
lazy from specrail_analyzers.specs.dialects.sphinx_needs import SphinxNeeds
lazy from specrail_analyzers.specs.dialects.strictdoc import StrictDoc
lazy from specrail_analyzers.specs.dialects.tracey import Tracey


class Trigger(NamedTuple):
    """Matches a file whose path ends with one of `suffixes`, and whose source has `pattern`.

    A `pattern` that starts with a literal is much faster. `\\n` also matches the file's start.
    """

    suffixes: tuple[str, ...]
    pattern: bytes = b""


class Registration(NamedTuple):
    # A lambda, which defers the lazy import of the format's module.
    load: Callable[[], type[Notation]]
    # A project uses the format if any of its files matches one of these.
    triggers: tuple[Trigger, ...]
    # The path suffixes, such as "/conf.py", of the files that the class is instantiated with.
    config_suffixes: tuple[str, ...] = ()
    # A file that matches one of these is also a config file. Editing one rescans the project.
    config_triggers: tuple[Trigger, ...] = ()


# Appended to a format's name for a file that matches one of its `config_triggers`.
CONFIG_NAME_SUFFIX = "/config"

_NEED_SOURCE = (
    rb"(?:needimport|needservice|list2need|src-trace|auto(?:module|class|function|method))"
)

NOTATIONS: dict[str, Registration] = {
    "doorstop": Registration(
        lambda: Doorstop,
        (Trigger((".doorstop.yml",)),),
        ("/.doorstop.yml", "/.doorstop.skip", "/.doorstop.skip-all"),
    ),
    "strictdoc": Registration(
        lambda: StrictDoc,
        (Trigger((".sdoc",)), Trigger(MARKDOWN_SUFFIXES, rb"\n\*\*[UM]ID\*\*: ")),
        ("/strictdoc.toml", "/strictdoc_config.py"),
    ),
    "tracey": Registration(
        lambda: Tracey,
        (
            Trigger((".config/tracey/config.styx",)),
            # Without a config, an ID has a dot. `users[3]` and `map[string]` are not markers.
            Trigger(
                (*MARKDOWN_SUFFIXES, ".adoc"), rb"\n(?:> ?)?[a-z0-9]++\[[\w-]++\.[\w.+-]++[ \]]"
            ),
        ),
        ("/.config/tracey/config.styx",),
    ),
    "openfasttrace": Registration(
        lambda: OpenFastTrace,
        (
            Trigger((*MARKDOWN_SUFFIXES, ".rst"), rb"\n`{0,2}[A-Za-z]++~[^\s~]++~\d"),
            Trigger((".adoc",), rb"oft-sid="),
        ),
        config_triggers=(
            Trigger((".gradle", ".gradle.kts"), rb"coveredItemArtifactType"),
            Trigger(("settings.gradle", "settings.gradle.kts")),
        ),
    ),
    "sphinx-needs": Registration(
        lambda: SphinxNeeds,
        (
            Trigger(("conf.py",), rb"sphinx(?:_|contrib\.)needs|needs_types"),
            Trigger(("ubproject.toml",)),
            # Without a config, a need has a type's usual name or an ID in the style of S-CORE.
            Trigger((".rst", *MARKDOWN_SUFFIXES), rb":id: +[a-z_]+__\w"),
            Trigger((".rst",), rb"\.\. +(?:\w*req|spec|need)::.*(?:\n +:.*){0,20}?\n +:id:"),
            Trigger(
                MARKDOWN_SUFFIXES, rb"\{(?:\w*req|spec|need)\}.*(?:\n *[:\w-].*){0,20}?\n *:?id:"
            ),
        ),
        config_suffixes=("/conf.py", "/ubproject.toml"),
        config_triggers=(
            Trigger((".toml",), rb"\n\[+(?:needs|codelinks)\b"),
            Trigger((".json",), rb'"current_version"'),
            # The directives that create needs from other data.
            Trigger(MARKDOWN_SUFFIXES, rb"\{%b\}" % _NEED_SOURCE),
            Trigger((".rst", *MARKDOWN_SUFFIXES), rb"\.\. +%b ?::" % _NEED_SOURCE),
        ),
    ),
}


# The formats that only their content identifies, and that cannot be read.
UNREADABLE_FORMATS = {
    # A file with coverage results is a report, and not a spec.
    "SpecObject XML": Trigger((".xml",), rb"(?s)<specobjects\s(?!.*<shallowCoverageStatus>)"),
    "tracey Typst": Trigger((".typ",), rb'#(?:r|req)\("[\w+-]++\.[\w.+-]++"[,)]'),
}

_NAMED_TRIGGERS = (
    *((name, trigger) for name, entry in NOTATIONS.items() for trigger in entry.triggers),
    *(
        (name + CONFIG_NAME_SUFFIX, trigger)
        for name, entry in NOTATIONS.items()
        for trigger in entry.config_triggers
    ),
    *UNREADABLE_FORMATS.items(),
)
TRIGGER_SUFFIXES = tuple({suffix for _, t in _NAMED_TRIGGERS for suffix in t.suffixes})


def find_triggered_names(path: str, source: bytes) -> set[str]:
    """Return the name of each format that has a trigger for this file."""
    if not path.endswith(TRIGGER_SUFFIXES):
        return set()
    text = b"\n" + source
    return {
        name
        for name, (suffixes, pattern) in _NAMED_TRIGGERS
        if path.endswith(suffixes) and re.search(pattern, text)
    }


def is_config_file(name: str, path: str) -> bool:
    return f"/{path}".endswith(NOTATIONS[name].config_suffixes)


class NotationSet:
    """The formats that one project uses."""

    def __init__(self, config_files_by_name: Mapping[str, Mapping[str, bytes]]) -> None:
        self._notations = {
            name: NOTATIONS[name].load()(config_files)
            for name, config_files in config_files_by_name.items()
        }
        # The part of a cache key that identifies these formats and their config.
        self.config_variant = tuple((n.name, n.get_config_key()) for n in self)
        self.variant: object = self.config_variant
        self._backlink_table: BacklinkTable | None = None

    def with_backlinks(self, backlinks: Sequence[Backlink]) -> NotationSet:
        notations = copy(self)
        notations.variant = self.config_variant, crc32(repr(backlinks).encode())
        notations._backlink_table = BacklinkTable(backlinks) if backlinks else None
        return notations

    def iter_tags(self, path: str, source: bytes) -> Iterator[tuple[str, Tag]]:
        """Yield each tag of a file, with the name of its format."""
        for notation in self:
            yield from ((notation.name, tag) for tag in notation.iter_tags(path, source))
        if self._backlink_table:
            yield from self._backlink_table.iter_tags(path, source)

    def __iter__(self) -> Iterator[Notation]:
        return iter(self._notations.values())

    def __bool__(self) -> bool:
        return bool(self._notations)

    def get(self, name: str) -> Notation | None:
        return self._notations.get(name)

    def get_names(self) -> Iterable[str]:
        return self._notations.keys()

    def read_spec(self, path: str, source: bytes) -> tuple[Notation, ParsedSpec] | None:
        """Parse the file with the first format that accepts it."""
        for notation in self:
            if notation.claims(path, source) and (spec := notation.read_spec(path, source)):
                return notation, spec
        return None
