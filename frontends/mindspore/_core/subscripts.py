"""Reading and assigning `tensor[key]`, and the views that a subscript gives."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from gradloom.compiler.ir import Value, dims
from gradloom.frontends.common.arrays.basics import indexing
from gradloom.frontends.common.tracing.base_tensor import BaseTensor
from gradloom.frontends.common.tracing.extents import for_compiler
from gradloom.frontends.common.tracing.known import Known, unshared
from gradloom.frontends.common.tracing.shape_tensors import listed
from gradloom.frontends.common.tracing.symbols import with_numbers
from gradloom.frontends.common.tracing.trace import Restart, Strategy, building, current_frame
from gradloom.frontends.common.tracing.views import Lens
from gradloom.frontends.mindspore._core import release
from gradloom.frontends.mindspore._core.unwrapping import holds_tensors, stacked, unwrapped
from gradloom.frontends.mindspore._core.view_functions import (
    always,
    attach,
    has_extents,
    never,
    sharing,
)


def read_part(whole: BaseTensor, key: Any) -> Any:
    key = for_compiler(_subscript(whole, key))
    part = whole._wrap(_applied(indexing.get_item, whole, key))
    return attach(part, whole, _subscript_lens(key))


def write_part(whole: BaseTensor, key: Any, new: BaseTensor) -> None:
    frame = current_frame()
    if whole._view and frame and not frame.trace.python and frame.trace.strategy is Strategy.PLAIN:
        raise Restart(Strategy.REGIONS, "only the source tells a chain of subscripts")
    whole._write(_applied(indexing.set_item, whole, _subscript(whole, key), new))


def _applied(function: Callable[..., Value], *args: Any) -> Value:
    with building():
        return unshared(function(*map(unwrapped, args)))


def _subscript_lens(key: Any) -> Lens:
    """What an index tensor or a list picks is a copy, though a write to it goes through."""
    parts = key if isinstance(key, tuple) else (key,)
    is_basic = not any(isinstance(part, BaseTensor | list | np.ndarray) for part in parts)
    key = key if is_basic else unwrapped(key)
    return _lens_of(key, sharing() if is_basic else never)


def _lens_of(key: Any, follows: Callable[[], bool]) -> Lens:
    def get(whole: Value) -> Value:
        return _applied(indexing.get_item, whole, key)

    def put(whole: Value, part: Value) -> Value:
        return _applied(indexing.set_item, whole, key, part)

    def at_sizes(sizes: dims.Sizes) -> Lens:
        return _lens_of(with_numbers(key, sizes), follows)

    return Lens(
        get,
        _while_it_has_values(key),
        follows,
        put,
        at_sizes=at_sizes if has_extents(key) else None,
    )


def _while_it_has_values(key: Any) -> Callable[[], bool]:
    """An index that a trace has computed is gone after it, and with it the way back."""
    frame, parts = current_frame(), key if isinstance(key, tuple) else (key,)
    if not frame or not any(isinstance(x, Value) and not isinstance(x, Known) for x in parts):
        return always
    trace = weakref.ref(frame.trace)
    return lambda: bool((now := current_frame()) and now.trace is trace())


def _subscript(whole: BaseTensor, key: Any) -> Any:
    if isinstance(key, tuple) or (isinstance(key, list) and _stands_for_tuple(key, whole)):
        return tuple(_part(whole, part) for part in key)
    return _part(whole, key)


def _stands_for_tuple(key: list[Any], whole: BaseTensor) -> bool:
    """Release 2 reads `x[[rows, columns]]` as `x[rows, columns]`, as NumPy once did."""
    if any(part is None or part is ... or type(part) is slice for part in key):
        return True
    is_nested = any(isinstance(part, BaseTensor | list | tuple) for part in key)
    return is_nested and len(key) <= whole._type.rank and release.is_2("a nested list as an index")


def _part(whole: BaseTensor, key: Any) -> Any:
    if type(key) is slice and current_frame():
        return slice(*map(_bound, (key.start, key.stop, key.step)))
    if holds_tensors(key):
        return whole._wrap(_applied(stacked, key))
    return key


def _bound(given: Any) -> Any:
    is_integer = isinstance(given, BaseTensor) and given._type.dtype.is_integer
    return listed(given._read()) if is_integer and not given._type.rank else given
