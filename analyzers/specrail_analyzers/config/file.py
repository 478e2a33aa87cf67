"""Parses a TOML or INI config file, and locates its keys for diagnostics."""

import re
from functools import cached_property
from typing import Any
lazy import configparser
lazy import tomllib

from specrail_analyzers.config.decoder import KeyPath as KeyPath
from specrail_analyzers.diagnostics import FILE_START, Diagnostic, Location, Span
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.workspace.file_source import ReadFailure
from specrail_analyzers.workspace.vfs import VirtualFileSystem

_TABLE = compile_lazily(r"\s*\[(\[?)([^][]+)\]\]?\s*(?:[#;].*)?$")
_TOML_KEY = compile_lazily(r"""\s*([\w."' -]+?)\s*=""")
_INI_KEY = compile_lazily(r"([\w-]+)\s*[=:]")
_POSITION = compile_lazily(r" \(at line (\d+), column \d+\)")
_MAX_KEY_DEPTH = 100
_DEEP_KEY = rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\]|\\.)*+"|'[^']*+')[ \t]*+){{{_MAX_KEY_DEPTH}}}"""


def parse_toml(text: str) -> dict[str, Any]:
    """Parse `text`. Raise `ValueError` for invalid syntax or excessive nesting."""
    # tomllib's memory grows with the square of a dotted key's length.
    for line_number, line in enumerate(text.split("\n"), 1):
        if line.count(".") >= _MAX_KEY_DEPTH and re.search(_DEEP_KEY, line):
            raise ValueError(
                f"A key has over {_MAX_KEY_DEPTH} parts (at line {line_number}, column 1)"
            )
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ValueError("The values are nested too deeply") from None


class ConfigFile:
    """A parsed config file. After a parse error, `values` is empty and `diagnostics` has it."""

    def __init__(self, files: VirtualFileSystem, path: str) -> None:
        self.path = path
        self.values: dict[str, Any] = {}
        self.diagnostics: list[Diagnostic] = []
        self._is_toml = path.endswith(".toml")
        source = files.try_read(path)
        self._lines: list[str] = []
        if isinstance(source, ReadFailure):
            self._add_syntax_error(1, f"This file cannot be read. {source.reason}")
            return
        self._lines = source.decode(errors="replace").split("\n")
        try:
            text = source.decode()
        except UnicodeDecodeError as error:
            line_number = source.count(b"\n", 0, error.start) + 1
            self._add_syntax_error(line_number, "Save this file as UTF-8.")
            return
        if self._is_toml:
            self._parse_toml(text)
        else:
            self._parse_ini(text)

    def make_error(self, key: KeyPath, message: str, value: str = "") -> Diagnostic:
        return Diagnostic(*self.locate_key(key, value), "invalid-config", message, value)

    def locate_key(self, key: KeyPath, value: str = "") -> Location:
        """Return the location of `value` under `key`, else of `key`, else of its nearest parent."""
        while key and key not in self._key_lines:
            key = key[:-1]
        if not key:
            return Location(self.path, FILE_START)
        first_line = self._key_lines[key]
        if value:
            value_pattern = re.compile(rf"(?<![\w.*]){re.escape(value)}(?![\w.*])")
            for line_number, line in enumerate(self._lines[first_line - 1 :], first_line):
                if (match := value_pattern.search(line)) and not line.lstrip().startswith("#"):
                    return Location(
                        self.path, Span(line_number, match.start() + 1, match.end() + 1)
                    )
        return Location(self.path, self._get_line_span(first_line))

    def _parse_toml(self, text: str) -> None:
        try:
            self.values = parse_toml(text)
        except ValueError as error:
            position = _POSITION.search(str(error))
            line = int(position[1]) if position else text.rstrip().count("\n") + 1
            self._add_syntax_error(
                line, f"This is not valid TOML: {_POSITION.sub('', str(error))}."
            )

    def _parse_ini(self, text: str) -> None:
        parser = configparser.ConfigParser(interpolation=None)
        try:
            parser.read_string(text, self.path)
        except configparser.Error as error:
            line = getattr(error, "lineno", None) or getattr(error, "errors", [(1,)])[0][0]
            self._add_syntax_error(
                line, f"This is not valid INI: {' '.join(error.message.split())}"
            )
        else:
            self.values = {name: dict(parser[name]) for name in parser.sections()}

    def _add_syntax_error(self, line: int, message: str) -> None:
        self.diagnostics.append(
            Diagnostic(self.path, self._get_line_span(line), "invalid-config", message)
        )

    def _get_line_span(self, line_number: int) -> Span:
        line = "".join(self._lines[line_number - 1 : line_number]).rstrip()
        return Span(line_number, len(line) - len(line.lstrip()) + 1, len(line) + 1)

    @cached_property
    def _key_lines(self) -> dict[KeyPath, int]:
        # The standard parsers record no positions. The file is valid, so regular expressions
        # suffice.
        lines: dict[KeyPath, int] = {}
        table: KeyPath = ()
        arrays: dict[KeyPath, int] = {}
        for line_number, line in enumerate(self._lines, 1):
            if header := _TABLE.match(line):
                key = table = self._split_key(header[2])
                if header[1]:
                    arrays[table] = arrays.get(table, -1) + 1
                    key = table = (*table, arrays[table])
            elif entry := (_TOML_KEY if self._is_toml else _INI_KEY).match(line):
                key = (*table, *self._split_key(entry[1]))
            else:
                continue
            for length in range(1, len(key) + 1):
                lines.setdefault(key[:length], line_number)
        return lines

    def _split_key(self, name: str) -> KeyPath:
        return tuple(part.strip(" \"'") for part in name.split(".")) if self._is_toml else (name,)
