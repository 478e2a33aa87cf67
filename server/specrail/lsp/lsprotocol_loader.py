"""Imports `lsprotocol.types` faster. That import is the largest part of the server's startup."""

from importlib import import_module
from typing import Any

import attrs


def load_protocol_types() -> None:
    """Import the types, and defer the processing of each class by attrs until its first use.

    attrs compiles methods for each of more than 500 classes, of which a session uses few.
    """
    define = attrs.define
    attrs.define = _define_lazily  # type: ignore[assignment]
    try:
        import_module("lsprotocol.types")
    finally:
        attrs.define = define
    # Otherwise the first converter would use every class. `_complete_class` resolves its types.
    vars(import_module("lsprotocol._hooks"))["_resolved_forward_references"] = True


class _LazyMember:
    """Stands in for a class attribute that attrs generates."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> Any:
        _complete_class(owner)
        return getattr(owner if instance is None else instance, self._name)


_GENERATED_NAMES = ("__attrs_attrs__", "__init__")


def _define_lazily(cls: type) -> type:
    for name, method in (("__eq__", _is_equal), ("__repr__", _format_repr)):
        if name not in vars(cls):
            setattr(cls, name, method)
    for name in _GENERATED_NAMES:
        setattr(cls, name, _LazyMember(name))
    return cls


def _complete_class(cls: type) -> None:
    """Replace the lazy members of `cls`. attrs processes a copy, so that no other thread can see a
    class that is partly processed.
    """
    annotations = cls.__annotations__
    namespace = {name: vars(cls)[name] for name in annotations if name in vars(cls)}
    copy = type(cls.__name__, (), namespace | {"__annotations__": annotations})
    attrs.define(copy, slots=False, eq=False, repr=False, on_setattr=attrs.setters.NO_OP)
    attrs.resolve_types(copy, import_module("lsprotocol.types").ALL_TYPES_MAP, {})
    for name in _GENERATED_NAMES:
        setattr(cls, name, vars(copy)[name])


def _is_equal(left: object, right: object) -> bool:
    return type(left) is type(right) and vars(left) == vars(right)


def _format_repr(value: object) -> str:
    return f"{type(value).__name__}({vars(value)})"
