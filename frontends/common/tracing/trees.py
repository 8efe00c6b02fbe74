"""Nested tuples, lists and dicts with tensors at their leaves."""

from __future__ import annotations

import itertools
import reprlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

Structure = Any
"""All that is known of a tree without its leaves. Equal structures compare and hash equal."""
_LEAF = "leaf"
_BY_VALUE = (int, float, str, type(None), np.generic)


class _Same:
    """Compares by identity, and keeps its object alive so that the identity stays valid."""

    def __init__(self, item: Any) -> None:
        self.item = item

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.item is self.item

    def __hash__(self) -> int:
        return id(self.item)


def flatten(tree: Any, is_leaf: Callable[[Any], bool]) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, _describe(tree, is_leaf, leaves)


def _describe(item: Any, is_leaf: Callable[[Any], bool], leaves: list[Any]) -> Structure:
    if is_leaf(item):
        leaves.append(item)
        return _LEAF
    kind = type(item)
    if isinstance(item, tuple | list):
        return "sequence", kind, tuple([_describe(part, is_leaf, leaves) for part in item])
    if isinstance(item, dict):
        return "dict", kind, tuple([(k, _describe(v, is_leaf, leaves)) for k, v in item.items()])
    # The type is kept because 1, 1.0 and True are equal.
    return "static", kind, item if isinstance(item, _BY_VALUE) else _Same(item)


def unflatten(structure: Structure, leaves: list[Any]) -> Any:
    return _build(structure, iter(leaves))


def _build(structure: Any, leaves: Iterator[Any]) -> Any:
    if structure == _LEAF:
        return next(leaves)
    form, kind, content = structure
    if form == "static":
        return content.item if isinstance(content, _Same) else content
    if form == "dict":
        return kind({key: _build(part, leaves) for key, part in content})
    parts = [_build(part, leaves) for part in content]
    return parts if issubclass(kind, list) else tuple.__new__(kind, parts)


def outline(call: Structure) -> str:
    """A call's (args, kwargs) as a script would spell them, with `_` for each leaf."""
    args, kwargs = _build(call, itertools.repeat(_Blank()))
    words = [*map(reprlib.repr, args), *(f"{k}={reprlib.repr(x)}" for k, x in kwargs.items())]
    return f"({', '.join(words)})"


class _Blank:
    def __repr__(self) -> str:
        return "_"


def map_leaves(function: Callable[[Any], Any], tree: Any, is_leaf: Callable[[Any], bool]) -> Any:
    leaves, structure = flatten(tree, is_leaf)
    return unflatten(structure, [function(leaf) for leaf in leaves])
