"""Nested tuples, lists, dicts and records, with tensors at their leaves."""

from __future__ import annotations

import itertools
import reprlib
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator
from types import MemberDescriptorType
from typing import Any

import numpy as np

from gradloom.frontends.common.watching.snapshots import members, refill

Structure = Any
"""All that is known of a tree without its leaves. Equal structures compare and hash equal."""
Test = Callable[[Any], bool]
_LEAF = "leaf"
_BY_VALUE = (int, float, str, type(None), np.generic)
_BASES = (OrderedDict, defaultdict, dict, list, object)


class _Same:
    """Compares by identity, and keeps its object alive so that the identity stays valid."""

    def __init__(self, item: Any) -> None:
        self.item = item

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.item is self.item

    def __hash__(self) -> int:
        return id(self.item)


class Record:
    """A frontend's object that every tree takes for its attributes."""


def is_dataclass(item: Any) -> bool:
    return hasattr(type(item), "__dataclass_fields__")


def _is_no_record(item: Any) -> bool:
    return False


class Flattened:
    """A tree taken apart. An object for which `is_record` holds is taken for its attributes."""

    def __init__(self, tree: Any, is_leaf: Test, is_record: Test = _is_no_record) -> None:
        self._is_leaf, self._is_record = is_leaf, is_record
        self.leaves: list[Any] = []
        self.statics: list[Any] = []
        """The other objects at its ends."""
        self.containers: list[Any] = []
        """Those of its nodes that can change."""
        self._numbers: dict[int, int] = {}
        self.structure: Structure = self._describe(tree)

    def _describe(self, item: Any) -> Structure:
        if self._is_leaf(item):
            self.leaves.append(item)
            return _LEAF
        kind = type(item)
        if issubclass(kind, tuple):
            return "tuple", kind, tuple([self._describe(part) for part in item])
        if issubclass(kind, (list, dict, Record)) or self._is_record(item):
            return self._container(item, kind)
        # The type is kept because 1, 1.0 and True are equal.
        if issubclass(kind, _BY_VALUE):
            return "static", kind, item
        self.statics.append(item)
        return "static", kind, _Same(item)

    def _container(self, item: Any, kind: type) -> Structure:
        if id(item) in self._numbers:
            return "again", None, self._numbers[id(item)]
        self._numbers[id(item)] = len(self.containers)
        self.containers.append(item)
        if kind is dict:
            return "dict", kind, tuple([(key, self._describe(x)) for key, x in item.items()])
        if kind is list:
            return "list", kind, tuple([self._describe(part) for part in item])
        parts = members(item) if issubclass(kind, list | dict) else []
        pairs = [(key, dict.get(item, key)) for key in parts] if issubclass(kind, dict) else None
        content = tuple(map(self._describe, parts)) if pairs is None else self._named(pairs)
        return "object", kind, (content, self._named(_attributes(item)))

    def _named(self, pairs: list[tuple[Any, Any]]) -> tuple[tuple[Any, Structure], ...]:
        return tuple([(name, self._describe(value)) for name, value in pairs])


def _attributes(item: Any) -> list[tuple[str, Any]]:
    kind = type(item)
    names = ["__dict__"] if kind.__dictoffset__ and kind is not OrderedDict else []
    names += ["default_factory"] if issubclass(kind, defaultdict) else []
    names += slot_names(kind)
    return [(name, object.__getattribute__(item, name)) for name in names if _has(item, name)]


def slot_names(kind: type) -> list[str]:
    classes = (cls for cls in kind.__mro__ if "__slots__" in vars(cls))
    return [
        name for cls in classes for name, x in vars(cls).items() if type(x) is MemberDescriptorType
    ]


def _has(item: Any, name: str) -> bool:
    try:
        object.__getattribute__(item, name)
    except AttributeError:
        return False
    return True


def flatten(tree: Any, is_leaf: Test) -> tuple[list[Any], Structure]:
    flat = Flattened(tree, is_leaf)
    return flat.leaves, flat.structure


def unflatten(structure: Structure, leaves: list[Any]) -> Any:
    return _build(structure, iter(leaves), [])


def rebuilt(structure: Structure, leaves: list[Any]) -> tuple[Any, list[Any]]:
    """The tree, and its containers in the order of `Flattened.containers`."""
    containers: list[Any] = []
    return _build(structure, iter(leaves), containers), containers


def _build(structure: Any, leaves: Iterator[Any], made: list[Any]) -> Any:
    if structure == _LEAF:
        return next(leaves)
    form, kind, content = structure
    if form == "tuple":
        return tuple.__new__(kind, [_build(part, leaves, made) for part in content])
    if form == "static":
        return content.item if type(content) is _Same else content
    if form == "again":
        return made[content]
    if form == "list":
        made.append(items := [])
        items += [_build(part, leaves, made) for part in content]
        return items
    # No constructor runs, since a subclass's may take anything.
    base: Any = next(x for x in _BASES if issubclass(kind, x))
    made.append(item := base.__new__(kind))
    parts, attributes = content if form == "object" else (content, ())
    if issubclass(kind, dict):
        refill(item, [(key, _build(part, leaves, made)) for key, part in parts])
    elif issubclass(kind, list):
        refill(item, [_build(part, leaves, made) for part in parts])
    for name, part in attributes:
        object.__setattr__(item, name, _build(part, leaves, made))
    return item


def outline(call: Structure) -> str:
    """A call's (args, kwargs) as a script would spell them, with `_` for each leaf."""
    args, kwargs = _build(call, itertools.repeat(_Blank()), [])
    words = [*map(reprlib.repr, args), *(f"{k}={reprlib.repr(x)}" for k, x in kwargs.items())]
    return f"({', '.join(words)})"


class _Blank:
    def __repr__(self) -> str:
        return "_"


def map_leaves(function: Callable[[Any], Any], tree: Any, is_leaf: Test) -> Any:
    """The tree itself, if it has no such leaf."""
    leaves, structure = flatten(tree, is_leaf)
    return unflatten(structure, [function(leaf) for leaf in leaves]) if leaves else tree
