"""Gives variables and functions their arithmetic, which builds nodes. `==` stays identity."""

from collections.abc import Callable
from typing import Any

from gradloom.frontends.cntk.default_options import get_global_option
from gradloom.frontends.cntk.ops import math_functions, network, shapes
from gradloom.frontends.cntk.ops.functions import Function
from gradloom.frontends.cntk.variables import Operators
from gradloom.frontends.common.script.location import bad_index


def _output_at(function: Function, key: Any) -> Any:
    try:
        return function.outputs[key]
    except (IndexError, TypeError):
        raise bad_index(f"{key!r} chooses none of {len(function.outputs)} outputs") from None


def _indexed(x: Any, key: Any) -> Any:
    """An integer keeps its axis. Of a function with several outputs, it chooses one."""
    if isinstance(x, Function) and len(x.outputs) > 1:
        return _output_at(x, key)
    items = key if isinstance(key, tuple) else (key,)
    gap = next((n for n, item in enumerate(items) if item is ...), len(items))
    # Keras counts the dynamic axes too.
    skipped = len(x.dynamic_axes) if get_global_option("align_axis", 0) == 1 else 0
    result = x
    for number, item in enumerate(items):
        axis = number - skipped if number < gap else number - len(items)
        if isinstance(item, slice):
            if item != slice(None):
                result = shapes.slice(result, axis, item.start or 0, item.stop or 0, item.step or 1)
        elif isinstance(item, list | tuple):
            parts = [shapes.slice(result, axis, n, n + 1) for n in item]
            result = shapes.splice(*parts, axis=axis)
        elif hasattr(item, "__index__"):
            result = shapes.slice(result, axis, int(item), int(item) + 1)
        elif item is not ... or number != gap:
            raise bad_index(f"a variable cannot be indexed by {item!r}")
    return result


def _swapped(function: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    return lambda x, other: function(other, x)


def attach() -> None:
    binary: dict[str, Callable[..., Any]] = {
        "add": math_functions.plus,
        "sub": math_functions.minus,
        "mul": math_functions.element_times,
        "truediv": math_functions.element_divide,
        "matmul": network.times,
    }
    for name, function in binary.items():
        setattr(Operators, f"__{name}__", function)
        setattr(Operators, f"__r{name}__", _swapped(function))
    Operators.__pow__, Operators.__getitem__ = math_functions.pow, _indexed
    Operators.__neg__, Operators.__abs__ = math_functions.negate, math_functions.abs
