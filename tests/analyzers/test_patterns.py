"""Regular expressions that are compiled on first use."""

import pkgutil
import re
from importlib import import_module

import pytest

import specrail_analyzers
from specrail_analyzers.patterns import compile_lazily, format_negated_class
from specrail_analyzers.serialization import deserialize, serialize


def test_a_pattern_is_compiled_on_first_use():
    pattern = compile_lazily("(")
    assert pattern.pattern == "("
    with pytest.raises(re.PatternError):
        pattern.match("")


def test_a_used_pattern_is_serialized_with_its_flags():
    pattern = compile_lazily(b"a+", re.IGNORECASE)
    assert pattern.findall(b"Aa b a") == [b"Aa", b"a"]
    assert deserialize(b"".join(serialize(pattern))).findall(b"Aa b a") == [b"Aa", b"a"]


def test_every_lazy_constant_is_a_valid_pattern():
    proxy_type = type(compile_lazily(""))
    modules = pkgutil.walk_packages(specrail_analyzers.__path__, "specrail_analyzers.")
    values = [value for module in modules for value in vars(import_module(module.name)).values()]
    patterns = [value for value in values if type(value) is proxy_type]
    assert patterns
    assert all(pattern.groups >= 0 for pattern in patterns)


@pytest.mark.parametrize("characters", ["\"'#", "\\", "\0\n", "]^-\x7f"])
def test_a_negated_class_matches_every_other_byte(characters):
    matches = re.findall(format_negated_class(characters).encode(), bytes(range(256)))
    assert set(range(256)) - set(b"".join(matches)) == set(characters.encode())
