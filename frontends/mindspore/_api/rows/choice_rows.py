"""Limits, and choices by a condition."""

from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.elementwise import choices
from gradloom.frontends.common.tracing import trees
from gradloom.frontends.common.tracing.base_tensor import is_tensor
from gradloom.frontends.mindspore._api.coercions import numpy_tensor
from gradloom.frontends.mindspore._api.spellings import expose, on_tensors
from gradloom.frontends.mindspore._core.tensors import Tensor, operation


def _clip(x: Value, low: Operand | None = None, high: Operand | None = None) -> Value:
    """In the type of x, whatever that of the limits."""
    return ops.cast(choices.clamp(x, low, high, share_ties=True), x.dtype)


_clip_tensor, _first_that_holds = operation(_clip), operation(choices.first_that_holds)


@on_tensors
def _clip_each(x: Any, low: Any = None, high: Any = None) -> Any:
    """Of a tensor, or of each one in a list, tuple or dict."""
    return trees.map_leaves(lambda t: _clip_tensor(t, low, high), x, is_tensor)


def _as_tensors(items: Any) -> list[Tensor]:
    return list(map(numpy_tensor, items))


@on_tensors
def _numpy_select(condlist: Any, choicelist: Any, default: Any = 0) -> Tensor:
    """For each element, the choice of the first condition that holds."""
    default = numpy_tensor(default) if isinstance(default, list | tuple) else default
    return _first_that_holds(_as_tensors(condlist), _as_tensors(choicelist), default)


@on_tensors
def _piecewise(x: Any, condlist: Any, funclist: Any, args: Any, kw: Any) -> Tensor:
    """Each piece is a function or a number. One more than there are conditions is the default."""
    x, conditions = numpy_tensor(x), _as_tensors(condlist)
    if x.ndim and conditions and not conditions[0].ndim:
        conditions = _as_tensors([condlist])
    pieces = [piece(x, *args, **kw) if callable(piece) else piece for piece in funclist]
    if len(pieces) == len(conditions) + 1:
        conditions.append(Tensor(True))
    return _numpy_select(conditions, pieces)


@on_tensors
def _true_positions(condition: Any) -> Any:
    """A vector for each axis."""
    return condition.nonzero(as_tuple=True)


@on_tensors
def _pick(x: Any, axis: int, position: Any) -> Any:
    """A view of one position along an axis, which is dropped."""
    return x[(slice(None),) * numeric.axis_of(axis, x.ndim) + (position,)]


_LIMITS = "min=None, max=None) -> low=min, high=max"
expose(
    choices.clamp,
    ops=f"clamp|clip(input, {_LIMITS}",
    mint=f"clamp|clip(input, {_LIMITS}",
    mint_functional=f"clamp(input, {_LIMITS}",
    method=f"clamp|clamp_|clip({_LIMITS}",
)
expose(_clip, numpy="clip(x, xmin, xmax, dtype=None)")
expose(choices.clamp, ops=f"clamp_(input, {_LIMITS}", in_place=True)
expose(
    _clip_each,
    ops="""clip_by_value(x, clip_value_min=None, clip_value_max=None)
            -> low=clip_value_min, high=clip_value_max;
        clip_by_value(x, clip_value_min, clip_value_max)""",
)

expose(
    _pick,
    ops="SelectView()(input_tensor, input_indices, axis)",
    mint="select(input, dim, index)",
    method="select(dim: int, index)",
)
expose(
    choices.where,
    simple=True,
    ops="Select()(condition, input, other); select|where(condition, input, other)",
    mint="where(condition, input, other)",
    method="select|where(condition, y)",
    numpy="where(condition, x=None, y=None); also: where(condition, input, other)",
)
expose(_true_positions, mint="where(condition)")
expose(_numpy_select, numpy="select(condlist, choicelist, default=0)")
expose(_piecewise, numpy="piecewise(x, condlist, funclist, *args, **kw)")
