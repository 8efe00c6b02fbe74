"""The functions of `mindspore.numpy` that apply a script's own function to parts of a tensor."""

from collections.abc import Callable, Sequence
from typing import Any

from gradloom.frontends.common.arrays import numeric
from gradloom.frontends.common.arrays.argument_types import Integers
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.mindspore._api.coercions import numpy_array
from gradloom.frontends.mindspore._api.spellings import expose, on_tensors
from gradloom.frontends.mindspore._core.tensors import Tensor


def _tensor(data: Any) -> Tensor:
    return data if isinstance(data, Tensor) else numpy_array(data)


@on_tensors
def _apply_along_axis(
    function: Callable[..., Any], axis: int, x: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    """The axes of the function's result take the place of the axis."""
    x = _tensor(x)
    axis = numeric.axis_of(axis, x.ndim)
    if not x.ndim or not x.size:
        raise bad_value(f"{x._type} has no vector to apply a function to")
    moved = x.moveaxis(axis, -1)
    rows = moved.reshape(-1, x.shape[axis])
    results = Tensor([_tensor(function(row, *args, **kwargs)) for row in rows])
    whole = results.reshape(moved.shape[:-1] + results.shape[1:])
    outer = x.ndim - 1
    return whole.permute((*range(axis), *range(outer, whole.ndim), *range(axis, outer)))


@on_tensors
def _apply_over_axes(function: Callable[..., Any], x: Any, axes: Integers) -> Any:
    """An axis that the function drops comes back, with length one."""
    x = _tensor(x)
    for axis in (numeric.axis_of(axis, x.ndim) for axis in axes):
        result = _tensor(function(x, axis))
        if x.ndim - result.ndim not in (0, 1):
            raise bad_value(f"the function made {result._type} of {x._type}, which has other axes")
        x = result if result.ndim == x.ndim else result.expand_dims(axis)
    return x


@on_tensors
def _piecewise(
    x: Any, conditions: Any, pieces: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    """The piece of the first condition that holds. A spare last piece is for the rest, or else 0.

    A piece is a value, or a function of the whole of x.
    """
    x = _tensor(x)
    is_single = isinstance(conditions, Tensor) and conditions.ndim == x.ndim
    masks = [_tensor(mask).bool() for mask in ([conditions] if is_single else conditions)]
    values = [_tensor(piece(x, *args, **kwargs) if callable(piece) else piece) for piece in pieces]
    if not masks or len(values) - len(masks) not in (0, 1):
        raise bad_value(f"{len(masks)} conditions cannot choose among {len(values)} pieces")
    result = values.pop() if len(values) > len(masks) else Tensor(0, values[0].dtype)
    for mask, value in reversed(list(zip(masks, values, strict=True))):
        result = value.where(mask, result)
    return result.broadcast_to(x.shape)


expose(_apply_along_axis, numpy="apply_along_axis(func1d, axis, arr, *args, **kwargs)")
expose(_apply_over_axes, numpy="apply_over_axes(func, a, axes)")
expose(_piecewise, numpy="piecewise(x, condlist, funclist, *args, **kw) -> kwargs=kw")
