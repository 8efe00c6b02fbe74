"""Reductions, scans and sorting."""

import builtins
import math
from collections.abc import Callable
from typing import Any

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value, dims
from gradloom.frontends.common.arrays import indexing, numeric, sorting
from gradloom.frontends.common.script.location import unsupported
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core import element_types as mstype
from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore._core.tensors import Tensor, operation, simple_operation
from gradloom.frontends.mindspore.ops.function._precision import in_float32

_SUMMED_AS_INT64 = (DType.BOOL, DType.U8, DType.I8, DType.I16, DType.I32)


def _reduction(
    rule: Callable[[Value, Any, bool], Value], as_int64: tuple[DType, ...] = ()
) -> Callable[..., Tensor]:
    """MindSpore spells the two options differently from one function to the next."""

    @simple_operation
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
        usual = DType.I64 if input.dtype in as_int64 else input.dtype
        x = ops.cast(input, usual if dtype is None else mstype._element(dtype))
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


@numeric.in_float32
def _log_sum_exp(x: Value, axes: Any, keep: bool) -> Value:
    (x,) = numeric.floats(x)
    top = ops.stop_gradient(numeric.reduce(ops.ReduceMax, x, axes, True))
    top = ops.select(numeric.is_finite(top), top, 0)
    total = ops.log(numeric.reduce(ops.ReduceSum, ops.exp(x - top), axes, keep))
    return total + ops.reshape(top, total.shape)


sum = _reduction(_plain(ops.ReduceSum), _SUMMED_AS_INT64)
prod = _reduction(_plain(ops.ReduceProd), _SUMMED_AS_INT64)
reduce_sum, reduce_prod = _reduction(_plain(ops.ReduceSum)), _reduction(_plain(ops.ReduceProd))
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
    """The extreme, and where it first is. Along an axis, only that element gets the gradient."""
    if axis is None:
        return numeric.reduce(kind, x, None, False), _position(kind, x, None, False)
    axis = numeric.axis_of(axis, x.rank)
    place = _position(kind, x, axis, True)
    extreme, source = kind((axis,), share_ties=False), numeric.numbers(x)[0]
    value = ops.cast(extreme.keeping_axes(source) if keep else extreme(source), x.dtype)
    return value, ops.reshape(place, value.shape)


def max(input: Tensor, axis: int | None = None, keepdims: bool = False) -> tuple[Tensor, ...]:
    return _with_position(ops.ReduceMax, input, axis, keepdims)


def min(input: Tensor, axis: int | None = None, keepdims: bool = False) -> tuple[Tensor, ...]:
    return _with_position(ops.ReduceMin, input, axis, keepdims)


@in_float32
def var(input: Tensor, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    count = math.prod(input.shape[n] for n in numeric.axes_of(axis, input.ndim))
    centred = input - mean(input, axis, True)
    return sum(centred * centred, axis, keepdims) / builtins.max(count - ddof, 0)


@in_float32
def std(input: Tensor, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    return operation(ops.sqrt)(var(input, axis, ddof, keepdims))


@operation
def _vector_norm(x: Value, order: float, axes: Any, keep: bool) -> Value:
    size = ops.Abs()(numeric.floats(x)[0])
    extreme = ops.ReduceMax if order > 0 else ops.ReduceMin
    if math.isinf(order):
        return numeric.reduce(extreme, size, axes, keep)
    if order in (0, 1):
        terms = size if order else ops.cast(numeric.truth(size), size.dtype)
        return numeric.reduce(ops.ReduceSum, terms, axes, keep)
    # Squares cannot overflow or vanish in float64. Other powers are taken of ratios up to one.
    wide = ops.cast(size, DType.F64)
    if order == 2:
        return ops.cast(_root_of_sum(wide, order, axes, keep), size.dtype)
    unit = ops.stop_gradient(numeric.reduce(extreme, wide, axes, True))
    unit = ops.select((unit > 0) & (unit < math.inf), unit, 1)
    root = _root_of_sum(wide / unit, order, axes, keep)
    return ops.cast(root * ops.reshape(unit, root.shape), size.dtype)


def _root_of_sum(size: Value, order: float, axes: Any, keep: bool) -> Value:
    total = numeric.reduce(ops.ReduceSum, ops.Pow()(size, order), axes, keep)
    # The root's slope at zero is infinite, which would make the gradient of a zero vector NaN.
    empty = ops.equal(total, 0) & (order > 0)
    safe = ops.select(empty, 1, total)
    return ops.select(empty, 0, ops.sqrt(safe) if order == 2 else ops.Pow()(safe, 1 / order))


def norm(A: Tensor, ord: Any = None, dim: Any = None, keepdim: bool = False) -> Tensor:
    if ord not in (None, "fro") and len(numeric.axes_of(dim, A.ndim)) > 1:
        raise unsupported(f"the matrix norm of order {ord!r}")
    return _vector_norm(A, 2 if ord in (None, "fro") else ord, dim, keepdim)


@operation
@numeric.in_float32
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
    x = Tensor(input, dtype or (None if input._type.dtype.is_float else mstype.int64))
    return _scan(ops.Mul(), 1, x, dim, False, False)


@operation
def topk(
    input: Value, k: Any, dim: int | None = None, largest: bool = True, sorted: bool = True
) -> tuple[Value, Value]:
    axis = numeric.axis_of(-1 if dim is None else dim, input.rank)
    places = sorting.top_positions(input, checks.extents(k)[0], axis, largest)
    return numeric.take_along(input, places, axis), places


@operation
def sort(input_x: Value, axis: int = -1, descending: bool = False) -> tuple[Value, Value]:
    axis = numeric.axis_of(axis, input_x.rank)
    places = sorting.argsort(input_x, axis, descending)
    return numeric.take_along(input_x, places, axis), places


def argsort(input: Tensor, axis: int = -1, descending: bool = False) -> Tensor:
    return sort(input, axis, descending)[1]


@operation
def unsorted_segment_sum(input_x: Value, segment_ids: Value, num_segments: Any) -> Value:
    """Elements with a negative id are left out."""
    count = checks.extents(num_segments)[0]
    inside = numeric.positions_of(segment_ids) < count
    shown = "the" if dims.is_symbolic(count) else count
    indexing.require_inside(
        inside, f"UnsortedSegmentSum: an id is out of range for {shown} segments"
    )
    return ops.ScatterAdd(count)(input_x, segment_ids)


def var_mean(
    input: Tensor, axis: Any = None, ddof: int = 0, keepdims: bool = False
) -> tuple[Tensor, Tensor]:
    return var(input, axis, ddof, keepdims), mean(input, axis, keepdims)


@in_float32
def cdist(x1: Tensor, x2: Tensor, p: float = 2.0) -> Tensor:
    return _vector_norm(x1[..., None, :] - x2[..., None, :, :], p, -1, False)


def top_k(input_x: Tensor, k: int, sorted: bool = True) -> tuple[Tensor, ...]:
    return topk(input_x, k)


publish(globals())
