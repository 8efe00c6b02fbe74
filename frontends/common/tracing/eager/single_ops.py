"""Finds out when a function comes to a single op, so that later calls need not run it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from gradloom.compiler.ir import Builder, Graph, Op, Value

_MOST_REMEMBERED = 256


class Shortcut(NamedTuple):
    op: Op
    operands: tuple[int | Value, ...]
    """A place among the function's arguments, or the value that it makes of a number."""


class Shortcuts:
    """Of a function whose ops follow from its operands' types and its other arguments alone."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._found: dict[Hashable, Shortcut | None] = {}
        self._met_once: set[Hashable] = set()

    def find(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> Shortcut | None:
        """Each argument is a value, or else hashable as the keywords are."""
        key = (*map(_key, args), *keywords, *map(_key, keywords.values()))
        try:
            return self._found[key]
        except KeyError:
            if len(self._met_once) >= _MOST_REMEMBERED:
                self._found, self._met_once = {}, set()
            if key in self._met_once:  # Where shapes keep changing, most never come again.
                self._found[key] = self._traced(args, keywords)
            self._met_once.add(key)
            return None

    def _traced(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> Shortcut | None:
        stand_ins = [Value(x.type) if isinstance(x, Value) else x for x in args]
        with Builder(Graph()) as builder:
            try:
                result = self._function(*stand_ins, **keywords)
            except Exception:
                return None  # The call itself reports that, with the script's line.
        nodes = builder.graph.nodes
        if len(nodes) != 1 or nodes[0].outputs != [result] or not nodes[0].inputs:
            return None
        operands = (stand_ins.index(x) if x in stand_ins else x for x in nodes[0].inputs)
        return Shortcut(nodes[0].op, tuple(operands))


def _key(argument: Any) -> tuple[Any, Any]:
    if isinstance(argument, Value):
        return argument.type.dtype.numpy, argument.type.shape
    return type(argument), argument or str(argument)  # The two zeros are equal as keys.
