"""Pickles a graph of analyzer objects, so that loading it decodes only the parts that are used.

No class needs code for this. Two kinds of value are pickled separately, and decoded on first use:
an attribute that is the only reference to a large container, and each value of a `LazyDict`.

Instances keep their identity across those pickles. Named tuples and nested containers are copied,
so a nested container that is later mutated must not be reachable from two attributes.
"""

import gc
import io
import marshal
import pickle
import sys
from collections.abc import Buffer, Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from enum import Enum
from functools import cache, lru_cache
from itertools import accumulate, pairwise
from types import CellType, FunctionType
from typing import Any, NamedTuple, SupportsIndex

# `deserialize` reads only this many leading chunks. The others are decoded on first use.
EAGER_CHUNK_COUNT = 2

# A shorter container is decoded with its owner, because each pickle has a fixed cost.
_MIN_LAZY_LENGTH = 16
_LENGTH_BYTES = 8
_CONTAINER_TYPES = (dict, list, set, frozenset)
_COPIED_TYPES = (type, Enum, *_CONTAINER_TYPES)
_KEYS_VIEW_TYPE: type = type({}.keys())
_CACHE_WRAPPER_TYPE = type(cache(len))
_PACKAGE_PREFIX = f"{__package__}."

_identity_types: set[type] = set()


def preserve_identity[Record: type](record_type: Record) -> Record:
    """Class decorator for a named tuple that is compared with `is`, or is too large to copy."""
    _identity_types.add(record_type)
    return record_type


class LazyDict[Key, Value](dict[Key, Value]):
    """A dict whose values, after `deserialize`, are each decoded on first use."""


class TransientDict[Key, Value](dict[Key, Value]):
    """A dict that is empty after `deserialize`."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return TransientDict, ()


def serialize(value: object, external_objects: Sequence[object] = ()) -> list[memoryview]:
    """Return the chunks that encode `value`, with a placeholder for each of `external_objects`.

    Raise `pickle.PicklingError` or `TypeError` if it refers to a resource, such as an open file.
    """
    file, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
    _GraphPickler(file, external_objects, buffers.append).dump(value)
    chunks = [file.getbuffer(), *(buffer.raw() for buffer in buffers)]
    lengths = marshal.dumps(list(map(len, chunks)))
    return [memoryview(len(lengths).to_bytes(_LENGTH_BYTES) + lengths), *chunks]


def deserialize(data: Buffer, external_objects: Sequence[object] = ()) -> Any:
    """Decode the concatenated chunks in `data`, with `external_objects` for its placeholders.

    The result refers to `data` for the values that are not yet decoded.
    """
    view = memoryview(data)
    offset = _LENGTH_BYTES + int.from_bytes(view[:_LENGTH_BYTES])
    offsets = accumulate(marshal.loads(view[_LENGTH_BYTES:offset]), initial=offset)
    chunks = (view[start:end] for start, end in pairwise(offsets))
    return _unpickle(next(chunks), external_objects, chunks)


def _unpickle(
    data: Buffer, external_objects: Sequence[object], buffers: Iterable[Buffer] = ()
) -> Any:
    unpickler = _Unpickler(io.BytesIO(data), buffers=buffers)
    unpickler.external_objects = external_objects
    return unpickler.load()


def select_entries[Key, Value](
    table: dict[Key, Value], keys: Iterable[Key]
) -> LazyDict[Key, Value]:
    """Return the entries of `table` for `keys`, without decoding any."""
    return _DecodingDict((key, dict.__getitem__(table, key)) for key in keys)


class _EncodedValue(NamedTuple):
    data: Buffer
    # The objects that `data` refers to by index. They are part of the enclosing pickle.
    external_objects: tuple[object, ...]


class _DecodingDict(LazyDict[Any, Any]):
    """A `LazyDict` that may hold encoded values. Until it is saved, a dict has no overhead."""

    def __getitem__(self, key: Any) -> Any:
        value = dict.__getitem__(self, key)
        if type(value) is _EncodedValue:
            value = self[key] = _unpickle(*value)
        return value

    def __iter__(self) -> Iterator[Any]:
        # With this override, `copy`, `update` and `|` read the values through `__getitem__`.
        return dict.__iter__(self)

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self else default

    def pop(self, key: Any, *default: Any) -> Any:
        self.get(key)
        return dict.pop(self, key, *default)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __eq__ = Mapping.__eq__
    items = Mapping.items  # type: ignore[assignment]
    values = Mapping.values  # type: ignore[assignment]
    popitem = MutableMapping.popitem
    setdefault = MutableMapping.setdefault


class _LazyAttribute:
    """A descriptor that decodes the instance's attribute of the same name on first use."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._owner, self._name = owner, name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        try:
            value = instance.__dict__[self._name]
        except KeyError:
            # The attribute was deleted. The base class may define it as a `cached_property`.
            return getattr(super(self._owner, instance), self._name)
        if type(value) is _EncodedValue:
            value = instance.__dict__[self._name] = _unpickle(*value)
        return value

    def __set__(self, instance: Any, value: Any) -> None:
        instance.__dict__[self._name] = value

    def __delete__(self, instance: Any) -> None:
        if self._name not in instance.__dict__:
            raise AttributeError(self._name)
        del instance.__dict__[self._name]


@cache
def _get_lazy_subclass(base: type, attribute_names: tuple[str, ...]) -> type:
    descriptors = {name: _LazyAttribute() for name in attribute_names}
    namespace = {"__module__": base.__module__, "_serialized_type": base, **descriptors}
    return type(base)(base.__name__, (base,), namespace)


def _create_instance(base: type, lazy_attribute_names: tuple[str, ...]) -> object:
    instance_type = _get_lazy_subclass(base, lazy_attribute_names) if lazy_attribute_names else base
    return object.__new__(instance_type)


def _create_function(
    code: bytes, module_name: str, defaults: Any, closure: Any, keyword_defaults: Any
) -> FunctionType:
    namespace = vars(_import_module(module_name))
    return FunctionType(marshal.loads(code), namespace, None, defaults, closure, keyword_defaults)


def _create_cell() -> CellType:
    return CellType()


def _create_cache_wrapper(function: Callable[..., Any], parameters: dict[str, Any]) -> object:
    return lru_cache(**parameters)(function)


def _get_external_object(index: int) -> object:
    """A placeholder in a pickle, which `_Unpickler` replaces."""
    raise pickle.UnpicklingError(f"external object {index} can only be loaded by `deserialize`")


def _import_module(name: str) -> Any:
    __import__(name)
    return sys.modules[name]


class _Unpickler(pickle.Unpickler):
    external_objects: Sequence[object]

    def find_class(self, module_name: str, name: str) -> Any:
        if name == _get_external_object.__name__:
            return self.external_objects.__getitem__
        return _find_global(module_name, name)


@cache
def _find_global(module_name: str, name: str) -> Any:
    value = _import_module(module_name)
    for attribute_name in name.split("."):
        value = getattr(value, attribute_name)
    return value


@cache
def _is_record_type(value_type: type) -> bool:
    """Return whether the items of an instance of `value_type` are all of its state."""
    return hasattr(value_type, "_fields") and not value_type.__dictoffset__


@cache
def _is_plain_class(value_type: type) -> bool:
    """Return whether `value_type` is an analyzer class whose state is its `__dict__`."""
    customizations = {"__slots__", "__new__", "__reduce__", "__getstate__", "__setattr__"}
    return value_type.__module__.startswith(_PACKAGE_PREFIX) and all(
        customizations.isdisjoint(key for key, value in vars(base).items() if value != ())
        for base in value_type.__mro__[:-1]
    )


class _GraphPickler(pickle.Pickler):
    """Writes the outer pickle, which has every instance and the encoded values."""

    def __init__(
        self,
        file: io.BytesIO,
        external_objects: Sequence[object],
        add_buffer: Callable[[pickle.PickleBuffer], None],
    ) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL, buffer_callback=add_buffer)
        self._external_indexes = {id(value): index for index, value in enumerate(external_objects)}
        self._value_encoder = _ValueEncoder()

    def reducer_override(self, value: Any) -> Any:
        value_type: type = type(value)
        if value_type is _EncodedValue:
            # An out-of-band buffer is not copied when the outer pickle is loaded.
            return tuple.__new__, (value_type, (pickle.PickleBuffer(value.data), *value[1:]))
        if _is_record_type(value_type):
            # Unlike the default, this runs no Python code when it is loaded.
            return tuple.__new__, (value_type, tuple(value))
        if id(value) in self._external_indexes:
            return _get_external_object, (self._external_indexes[id(value)],)
        if isinstance(value, LazyDict):
            encode = self._value_encoder.encode
            entries = [(key, encode(item)) for key, item in dict.items(value)]
            return _DecodingDict, (), None, None, iter(entries)
        if _is_plain_class(value_type):
            return self._reduce_instance(value)
        if value_type is object:
            raise pickle.PicklingError("a sentinel would lose its identity; use an enum member")
        if value_type is _KEYS_VIEW_TYPE:
            return dict.keys, tuple(gc.get_referents(value))
        return _reduce_callable(value)

    def _reduce_instance(self, instance: object) -> tuple[Any, ...]:
        attributes = vars(instance)
        encoded = {
            name: self._value_encoder.encode(attributes[name])
            for name in attributes
            if _can_be_lazy(attributes, name)
        }
        base = getattr(type(instance), "_serialized_type", type(instance))
        return _create_instance, (base, tuple(encoded)), attributes | encoded


def _can_be_lazy(attributes: dict[str, Any], name: str) -> bool:
    value_type = type(attributes[name])
    return value_type is _EncodedValue or (
        value_type in _CONTAINER_TYPES
        and len(attributes[name]) >= _MIN_LAZY_LENGTH
        # The two references are `attributes` and the argument. Any other is an alias.
        and sys.getrefcount(attributes[name]) == 2
    )


def _reduce_callable(value: Any) -> Any:
    """Reduce a closure, one of its cells or a memoized method, which `pickle` rejects."""
    if isinstance(value, FunctionType) and "<" in value.__qualname__:
        code, module_name = marshal.dumps(value.__code__), value.__globals__["__name__"]
        arguments = (code, module_name, value.__defaults__, value.__closure__, value.__kwdefaults__)
        return _create_function, arguments
    if isinstance(value, CellType):
        # The contents are set after the cell is created, because they may refer to it.
        return _create_cell, (), (None, {"cell_contents": value.cell_contents})
    if isinstance(value, _CACHE_WRAPPER_TYPE):
        module_attributes = vars(sys.modules[value.__module__])
        if module_attributes.get(getattr(value, "__name__", "")) is not value:
            return _create_cache_wrapper, (value.__wrapped__, value.cache_parameters())
    return NotImplemented


# The functions that the reduced form of a named tuple or an external object calls.
_REDUCER_IDS = {id(function) for function in (tuple.__new__, getattr, _get_external_object)}


class _ValueEncoder(pickle.Pickler):
    """Pickles single values. The instances that they refer to become external objects."""

    def __init__(self) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file, pickle.HIGHEST_PROTOCOL)
        self._root: object = None
        self._external_objects: list[object] = []
        # By `id`. Two dicts can hold the same value.
        self._encoded_values: dict[int, _EncodedValue] = {}

    def encode(self, value: object) -> _EncodedValue:
        if type(value) is _EncodedValue:
            return value
        if id(value) not in self._encoded_values:
            self._root, self._external_objects, self.memo = value, [], {}
            self._file.seek(0)
            self._file.truncate()
            self.dump(value)
            encoded = _EncodedValue(self._file.getvalue(), tuple(self._external_objects))
            self._encoded_values[id(value)] = encoded
        return self._encoded_values[id(value)]

    def reducer_override(self, value: Any) -> Any:
        value_type: type = type(value)
        if value_type not in _identity_types:
            if _is_record_type(value_type):
                return tuple.__new__, (value_type, value[:])
            if value is self._root or isinstance(value, _COPIED_TYPES) or id(value) in _REDUCER_IDS:
                return NotImplemented
        self._external_objects.append(value)
        return _get_external_object, (len(self._external_objects) - 1,)
