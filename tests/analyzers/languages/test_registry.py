"""Languages are selected by file suffix, and their modules and grammars load on demand."""

import subprocess
import sys

import pytest

from specrail_analyzers.languages.registry import LANGUAGES

PROGRAM = """
import sys
from specrail_analyzers.languages import registry
{statement}
print(*sys.modules)
"""


def get_loaded_modules(statement):
    command = [sys.executable, "-c", PROGRAM.format(statement=statement)]
    return set(subprocess.check_output(command, text=True).split())


@pytest.mark.parametrize(
    ("statement", "expected_grammars"),
    [
        ("list(registry.create_syntax('a.py', b'# a').classify_offsets([2]))", set()),
        ("registry.affects_matching('a.md')", set()),
        ("registry.create_syntax('a.go', b'').root", {"tree_sitter_go"}),
        ("registry.create_syntax('a.ts', b'').root", {"tree_sitter_typescript"}),
    ],
)
def test_a_grammar_loads_only_for_a_parse(statement, expected_grammars):
    packages = {name.partition(".")[0] for name in get_loaded_modules(statement)}
    assert {name for name in packages if name.startswith("tree_sitter_")} == expected_grammars


def test_a_grammar_does_not_load_the_reader_of_its_query_files():
    modules = get_loaded_modules("assert registry.create_syntax('a.py', b'a').root.children")
    assert "importlib.resources" not in modules


def test_a_file_loads_only_its_own_language():
    modules = get_loaded_modules("registry.create_syntax('a.rs', b'')")
    language_modules = {load().__module__ for load in LANGUAGES.values()}
    assert modules & language_modules == {"specrail_analyzers.languages.rust"}


@pytest.mark.parametrize("suffixes", LANGUAGES)
def test_a_naming_convention_has_the_suffixes_of_its_language(suffixes):
    convention = LANGUAGES[suffixes]().naming_convention
    assert convention is None or convention.suffixes == suffixes
