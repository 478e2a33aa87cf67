"""A serialized object graph behaves like the original, although its parts are decoded on use."""

import pickle
from functools import cache, cached_property
from typing import NamedTuple

import pytest

from specrail_analyzers import serialization
from specrail_analyzers.serialization import (
    LazyDict,
    TransientDict,
    deserialize,
    preserve_identity,
    serialize,
)


@preserve_identity
class Record(NamedTuple):
    number: int


class Node:
    @cached_property
    def squares(self):
        return [number**2 for number in self.numbers]

    def count_numbers(self):
        return len(self.numbers)


@pytest.fixture
def node(monkeypatch):
    monkeypatch.setattr(serialization, "_PACKAGE_PREFIX", __name__)
    node = Node()
    node.numbers = list(range(20))
    return node


def reload(value):
    # The second pass saves values that are still encoded.
    for _ in range(2):
        value = deserialize(b"".join(serialize(value)))
    return value


def test_a_large_attribute_is_decoded_on_first_use_and_keeps_changes(node):
    loaded = reload(node)
    assert not isinstance(vars(loaded)["numbers"], list)
    loaded.numbers.append(20)
    assert reload(loaded).numbers == list(range(21))


def test_an_aliased_attribute_remains_one_object(node):
    node.aliases = (node.numbers,)
    node.table = dict.fromkeys(node.numbers)
    node.keys = node.table.keys()
    loaded = reload(node)
    loaded.table["new"] = None
    assert loaded.aliases[0] is loaded.numbers
    assert "new" in loaded.keys


def test_instances_and_marked_records_keep_their_identity(node):
    node.record = Record(1)
    node.numbers += [node, node.record]
    node.table = LazyDict(record=node.record, nodes=[node])
    loaded = reload(node)
    assert loaded.numbers[-2] is loaded.table["nodes"][0] is loaded
    assert loaded.numbers[-1] is loaded.table["record"] is loaded.record


@pytest.mark.parametrize("delete", [delattr, lambda node, name: vars(node).pop(name)])
def test_a_deleted_cached_property_is_computed_again(node, delete):
    assert len(node.squares) == 20
    loaded = reload(node)
    loaded.numbers = [3]
    delete(loaded, "squares")
    assert loaded.squares == [9]


def test_closures_and_memoized_methods_refer_to_the_loaded_objects(node):
    node.get_last = lambda offset=1: node.numbers[-offset]
    node.get_count = cache(node.count_numbers)
    loaded = reload(node)
    loaded.numbers.append(99)
    assert (loaded.get_last(), loaded.get_count()) == (99, 21)


@pytest.mark.parametrize(
    "operation",
    [
        lambda table: table["a"],
        lambda table: (table.get("a"), table.get("z", 0)),
        lambda table: (table.pop("a"), table.pop("z", 0), len(table)),
        lambda table: table.setdefault("a", []),
        lambda table: table.popitem(),
        lambda table: (list(table.values()), list(table.items())),
        lambda table: (table == {"a": [1]}, table != {"a": [1]}),
        lambda table: table.copy(),
        lambda table: {**table},
        lambda table: table | {},
        lambda table: {} | table,
    ],
)
def test_a_lazy_dict_behaves_like_a_dict(operation):
    assert operation(reload(LazyDict(a=[1]))) == operation({"a": [1]})


def test_a_transient_dict_is_loaded_empty():
    assert reload(TransientDict(a=1)) == {}


def test_a_sentinel_is_rejected():
    with pytest.raises(pickle.PicklingError):
        serialize([object()])
