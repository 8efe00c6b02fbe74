"""Functions over functions."""

import operator
from collections.abc import Callable
from typing import Any

from gradloom.frontends.common.compiled.ast_transform import traceable
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor
from gradloom.frontends.mindspore.ops.function import GradOperation

_KINDS: dict[str, Callable[[Any], bool]] = {
    "Tensor": lambda x: isinstance(x, Tensor),
    "Number": lambda x: isinstance(x, int | float),
    "Int": lambda x: isinstance(x, int),
    "Float": lambda x: isinstance(x, float),
    "Bool": lambda x: isinstance(x, bool),
    "String": lambda x: isinstance(x, str),
    "Tuple": lambda x: isinstance(x, tuple),
    "List": lambda x: isinstance(x, list),
    "Dictionary": lambda x: isinstance(x, dict),
    "None": lambda x: x is None,
    "Function": callable,
    "Cell": callable,
    **dict.fromkeys(("RowTensor", "IndexedSlices", "COOTensor", "CSRTensor"), lambda x: False),
}


def _apply(function: Callable[..., Any], *args: Any) -> Any:
    return traceable(function)(*args)


class MultitypeFuncGraph:
    """Overloads, chosen by the kinds of the arguments."""

    def __init__(self, name: str, read_value: bool = False) -> None:
        self.name = name
        self.entries: list[tuple[list[str], Callable[..., Any]]] = []

    def register(self, *type_names: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
        kinds = ["Tensor" if kind is mstype.tensor else kind for kind in type_names]
        if unknown := [kind for kind in kinds if kind not in _KINDS]:
            raise bad_value(f"{self.name} cannot be registered for the kind {unknown[0]!r}")

        def add(function: Callable[..., Any]) -> Callable[..., Any]:
            self.entries.append((kinds, function))
            return function

        return add

    def __call__(self, *args: Any) -> Any:
        # What MindSpore holds as a number may be a scalar tensor here, such as a rate.
        for lenient in (False, True):
            for kinds, function in self.entries:
                if len(kinds) == len(args) and all(
                    map(_matches, kinds, args, [lenient] * len(args))
                ):
                    return _apply(function, *args)
        given = ", ".join(type(arg).__name__ for arg in args)
        raise bad_type(f"{self.name} has no function registered for ({given})")


def _matches(kind: str, item: Any, lenient: bool) -> bool:
    scalar = lenient and kind in ("Number", "Float") and isinstance(item, Tensor) and not item.ndim
    return scalar or _KINDS[kind](item)


class Map:
    """Applies a function across sequences of equal length."""

    def __init__(self, ops: Callable[..., Any] | None = None, reverse: bool = False) -> None:
        self.ops, self.reverse = ops, reverse

    def __call__(self, *args: Any) -> Any:
        function, *sequences = (self.ops, *args) if self.ops else args
        return self._across(function, sequences)

    def _across(self, function: Any, sequences: list[Any]) -> Any:
        if not all(isinstance(x, tuple | list) and len(x) == len(sequences[0]) for x in sequences):
            raise bad_value(f"{type(self).__name__} needs tuples or lists of one length")
        order = -1 if self.reverse else 1
        rows = list(zip(*sequences, strict=True))[::order]
        results = [self._one(function, list(row)) for row in rows][::order]
        return results if isinstance(sequences[0], list) else tuple(results)

    def _one(self, function: Any, items: list[Any]) -> Any:
        return _apply(function, *items)


class HyperMap(Map):
    """Like Map, but goes down into nested sequences."""

    def __call__(self, *args: Any) -> Any:
        function, *items = (self.ops, *args) if self.ops else args
        return self._one(function, items)

    def _one(self, function: Any, items: list[Any]) -> Any:
        nested = isinstance(items[0], tuple | list)
        return self._across(function, items) if nested else _apply(function, *items)


def add_flags(fn: Callable[..., Any] | None = None, **flags: Any) -> Any:
    """The flags guide MindSpore's own optimizer."""
    return fn or add_flags


core = add_flags
hyper_map, hyper_add = HyperMap(), HyperMap(operator.add)
grad_all, grad_by_list = GradOperation(get_all=True), GradOperation(get_by_list=True)
grad_all_with_sens = GradOperation(get_all=True, sens_param=True)
grad_by_list_with_sens = GradOperation(get_by_list=True, sens_param=True)

publish(globals(), "grad_all", "grad_by_list", "grad_all_with_sens", "grad_by_list_with_sens")
