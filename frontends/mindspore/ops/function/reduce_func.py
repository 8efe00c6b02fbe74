"""Reductions, scans and sorting."""

import builtins
import math
from collections.abc import Callable
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays import numeric
from gradloom.frontends.common.script.location import unsupported
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor, operation


def _reduction(rule: Callable[[Value, Any, bool], Value]) -> Callable[..., Tensor]:
    """MindSpore spells the two options differently from one function to the next."""

    @operation
    def reduction(
        input: Value,
        axis: Any = None,
        keep_dims: bool = False,
        *,
        dim: Any = None,
        keepdim: bool = False,
        keepdims: bool = False,
        dtype: Any = None,
    ) -> Value:
        x = input if dtype is None else ops.cast(input, mstype._element(dtype))
        return rule(x, dim if axis is None else axis, keep_dims or keepdim or keepdims)

    return reduction


def _plain(kind: type[ops.Reduce], convert: Callable[[Value], Value] = lambda x: x) -> Any:
    return lambda x, axes, keep: numeric.reduce(kind, convert(x), axes, keep)


def _position(kind: type[ops.ReduceExtreme], x: Value, axis: Any, keep: bool) -> Value:
    if axis is None or not x.rank:
        flat = _position(kind, ops.reshape(x, (x.type.size,)), 0, False)
        return ops.reshape(flat, (1,) * x.rank * keep)
    extreme = kind((numeric.axis_of(axis, x.rank),))
    found = ops.position_of(numeric.numbers(x)[0], extreme)
    return extreme.restore(found, x.shape) if keep else found


def _log_sum_exp(x: Value, axes: Any, keep: bool) -> Value:
    top = ops.stop_gradient(numeric.reduce(ops.ReduceMax, x, axes, True))
    top = ops.select(numeric.is_finite(top), top, 0)
    total = ops.log(numeric.reduce(ops.ReduceSum, ops.exp(x - top), axes, keep))
    return total + ops.reshape(top, total.shape)


sum = reduce_sum = _reduction(_plain(ops.ReduceSum))
prod = reduce_prod = _reduction(_plain(ops.ReduceProd))
amax = reduce_max = _reduction(_plain(ops.ReduceMax))
amin = reduce_min = _reduction(_plain(ops.ReduceMin))
mean = reduce_mean = _reduction(numeric.mean)
all = _reduction(_plain(ops.ReduceMin, numeric.truth))
any = _reduction(_plain(ops.ReduceMax, numeric.truth))
count_nonzero = _reduction(_plain(ops.ReduceSum, lambda x: ops.cast(numeric.truth(x), DType.I32)))
argmax = _reduction(lambda x, axis, keep: _position(ops.ReduceMax, x, axis, keep))
argmin = _reduction(lambda x, axis, keep: _position(ops.ReduceMin, x, axis, keep))
logsumexp = _reduction(_log_sum_exp)


@operation
def _with_position(
    kind: type[ops.ReduceExtreme], x: Value, axis: Any, keep: bool
) -> tuple[Value, Value]:
    """The first extreme, which alone gets the gradient, and where it is."""
    if axis is None:
        x, axis, keep = ops.reshape(x, (x.type.size,)), 0, False
    axis = numeric.axis_of(axis, x.rank)
    place = _position(kind, x, axis, True)
    chosen = ops.select(ops.equal(place, ops.positions(x.shape[axis], axis, x.rank)), x, 0)
    value = numeric.reduce(ops.ReduceSum, chosen, axis, keep)
    return value, ops.reshape(place, value.shape)


def max(input: Tensor, axis: int | None = None, keepdims: bool = False) -> tuple[Tensor, ...]:
    return _with_position(ops.ReduceMax, input, axis, keepdims)


def min(input: Tensor, axis: int | None = None, keepdims: bool = False) -> tuple[Tensor, ...]:
    return _with_position(ops.ReduceMin, input, axis, keepdims)


def var(input: Tensor, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    count = math.prod(input.shape[n] for n in numeric.axes_of(axis, input.ndim))
    centred = input - mean(input, axis, True)
    return sum(centred * centred, axis, keepdims) / builtins.max(count - ddof, 0)


def std(input: Tensor, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    return operation(ops.sqrt)(var(input, axis, ddof, keepdims))


@operation
def _vector_norm(x: Value, order: float, axes: Any, keep: bool) -> Value:
    size = ops.Abs()(numeric.floats(x)[0])
    if math.isinf(order):
        return numeric.reduce(ops.ReduceMax if order > 0 else ops.ReduceMin, size, axes, keep)
    if order == 0:
        return numeric.reduce(ops.ReduceSum, ops.cast(size > 0, size.dtype), axes, keep)
    total = numeric.reduce(ops.ReduceSum, ops.Pow()(size, order), axes, keep)
    # The root's slope at zero is infinite, which would make the gradient of a zero vector NaN.
    empty = ops.equal(total, 0)
    safe = ops.select(empty, 1, total)
    return ops.select(empty, 0, ops.sqrt(safe) if order == 2 else ops.Pow()(safe, 1 / order))


def norm(A: Tensor, ord: Any = None, dim: Any = None, keepdim: bool = False) -> Tensor:
    if ord not in (None, "fro") and len(numeric.axes_of(dim, A.ndim)) > 1:
        raise unsupported(f"the matrix norm of order {ord!r}")
    return _vector_norm(A, 2 if ord in (None, "fro") else ord, dim, keepdim)


@operation
def _scan(
    op: ops.Elementwise, identity: int, x: Value, axis: Any, exclusive: bool, reverse: bool
) -> Value:
    if axis is None:
        x, axis = ops.reshape(x, (x.type.size,)), 0
    axis = numeric.axis_of(axis, x.rank)
    x = numeric.flip(numeric.numbers(x)[0], [axis] * reverse)
    x = numeric.shifted(x, axis, 1, identity) if exclusive else x
    return numeric.flip(numeric.running(op, x, axis, identity), [axis] * reverse)


def cumsum(x: Tensor, axis: int | None = None, dtype: Any = None) -> Tensor:
    return _scan(ops.Add(), 0, Tensor(x, dtype), axis, False, False)


def cumprod(input: Tensor, dim: int | None = None, dtype: Any = None) -> Tensor:
    return _scan(ops.Mul(), 1, Tensor(input, dtype), dim, False, False)


@operation
def topk(
    input: Value, k: Any, dim: int | None = None, largest: bool = True, sorted: bool = True
) -> tuple[Value, Value]:
    axis = numeric.axis_of(-1 if dim is None else dim, input.rank)
    places = numeric.top_positions(input, checks.integers(k)[0], axis, largest)
    return numeric.take_along(input, places, axis), places


@operation
def sort(input_x: Value, axis: int = -1, descending: bool = False) -> tuple[Value, Value]:
    axis = numeric.axis_of(axis, input_x.rank)
    places = numeric.argsort(input_x, axis, descending)
    return numeric.take_along(input_x, places, axis), places


def argsort(input: Tensor, axis: int = -1, descending: bool = False) -> Tensor:
    return sort(input, axis, descending)[1]


@operation
def unsorted_segment_sum(input_x: Value, segment_ids: Value, num_segments: Any) -> Value:
    return ops.ScatterAdd(checks.integers(num_segments)[0])(input_x, segment_ids)


def var_mean(
    input: Tensor, axis: Any = None, ddof: int = 0, keepdims: bool = False
) -> tuple[Tensor, Tensor]:
    return var(input, axis, ddof, keepdims), mean(input, axis, keepdims)


def cdist(x1: Tensor, x2: Tensor, p: float = 2.0) -> Tensor:
    return _vector_norm(x1[..., None, :] - x2[..., None, :, :], p, -1, False)


def top_k(input_x: Tensor, k: int, sorted: bool = True) -> tuple[Tensor, ...]:
    return topk(input_x, k)


publish(globals())
