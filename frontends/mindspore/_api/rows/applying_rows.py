"""The functions of `mindspore.numpy` that apply a script's own function to parts of a tensor."""

from collections.abc import Callable, Sequence
from typing import Any

from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.argument_types import Integers
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._api.coercions import numpy_tensor
from gradloom.frontends.mindspore._api.spellings import expose, on_tensors
from gradloom.frontends.mindspore._core.tensors import Tensor


@on_tensors
def _apply_along_axis(
    function: Callable[..., Any], axis: int, x: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    """The axes of the function's result take the place of the axis."""
    x = numpy_tensor(x)
    axis = numeric.axis_of(axis, x.ndim)
    if not x.ndim or not x.size:
        raise bad_value(f"{x._type} has no vector to apply a function to")
    moved = x.moveaxis(axis, -1)
    rows = moved.reshape(-1, x.shape[axis])
    results = Tensor([numpy_tensor(function(row, *args, **kwargs)) for row in rows])
    whole = results.reshape(moved.shape[:-1] + results.shape[1:])
    outer = x.ndim - 1
    return whole.permute((*range(axis), *range(outer, whole.ndim), *range(axis, outer)))


@on_tensors
def _apply_over_axes(function: Callable[..., Any], x: Any, axes: Integers) -> Any:
    """An axis that the function drops comes back, with length one."""
    x = numpy_tensor(x)
    for axis in (numeric.axis_of(axis, x.ndim) for axis in axes):
        result = numpy_tensor(function(x, axis))
        if x.ndim - result.ndim not in (0, 1):
            raise bad_value(f"the function made {result._type} of {x._type}, which has other axes")
        x = result if result.ndim == x.ndim else result.expand_dims(axis)
    return x


expose(_apply_along_axis, numpy="apply_along_axis(func1d, axis, arr, *args, **kwargs)")
expose(_apply_over_axes, numpy="apply_over_axes(func, a, axes)")
