"""Running sums, products and extremes along an axis. Without an axis, of the flat tensor."""

import math
from collections.abc import Callable

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.elementwise import logarithms
from gradloom.frontends.common.arrays.statistics import reductions


@numeric.in_float32
def _scan(
    combine: Callable[[Value, Value], Value],
    identity: float,
    x: Value,
    axis: int | None,
    exclusive: bool,
    reverse: bool,
) -> Value:
    if axis is None:
        x, axis = numeric.flat(x), 0
    axis = numeric.axis_of(axis, x.rank)
    if not x.rank:
        return ops.reshape(_scan(combine, identity, x, None, exclusive, reverse), ())
    reversed_axes = [axis] if reverse else []
    x = numeric.flip(numeric.numbers(x)[0], reversed_axes)
    x = numeric.shifted(x, axis, 1, identity) if exclusive else x
    return numeric.flip(numeric.running(combine, x, axis, identity), reversed_axes)


def _as_terms(x: Value, dtype: DType | None, narrow_as: DType | None) -> Value:
    is_narrow = narrow_as and not x.dtype.is_float and x.dtype.itemsize < narrow_as.itemsize
    return ops.cast(x, dtype or (narrow_as if narrow_as and is_narrow else x.dtype))


def cumulative_sum(
    x: Value,
    axis: int | None = None,
    dtype: DType | None = None,
    exclusive: bool = False,
    reverse: bool = False,
    narrow_as: DType | None = None,
) -> Value:
    """`narrow_as` is the type for smaller integers."""
    return _scan(ops.Add(), 0, _as_terms(x, dtype, narrow_as), axis, exclusive, reverse)


def cumulative_nan_sum(x: Value, axis: int | None = None, dtype: DType | None = None) -> Value:
    """NaN counts as zero."""
    return cumulative_sum(reductions.without_nan(x), axis, dtype, narrow_as=DType.I32)


def cumulative_product(
    x: Value,
    axis: int | None = None,
    dtype: DType | None = None,
    exclusive: bool = False,
    reverse: bool = False,
    narrow_as: DType | None = None,
) -> Value:
    """`narrow_as` is the type for smaller integers."""
    return _scan(ops.Mul(), 1, _as_terms(x, dtype, narrow_as), axis, exclusive, reverse)


def cumulative_log_sum_exp(
    x: Value, axis: int, exclusive: bool = False, reverse: bool = False
) -> Value:
    """An exclusive one starts at the lowest finite number."""
    (x,) = numeric.floats(x)
    start = float(x.dtype.finfo.min) if exclusive else -math.inf
    return _scan(logarithms.log_add_exp, start, x, axis, exclusive, reverse)


def _cumulative_extreme(
    x: Value, axis: int, index_type: DType, largest: bool
) -> tuple[Value, Value]:
    axis = numeric.axis_of(axis, x.rank)
    if not x.rank:
        return x, numeric.as_value(0, index_type)
    keys = ops.stop_gradient(numeric.numbers(x)[0])
    combine, kind = (ops.Maximum(), ops.ReduceMax) if largest else (ops.Minimum(), ops.ReduceMin)
    best = numeric.running(combine, keys, axis, kind(()).identity(keys.dtype))
    leads = ops.equal(keys, best) | ~ops.equal(keys, keys)
    own = ops.select(leads, ops.positions(x.shape[axis], axis, x.rank), 0)
    places = numeric.running(ops.Maximum(), own, axis, 0)
    return indexing.take_along(x, places, axis), ops.cast(places, index_type)


def cumulative_max(x: Value, axis: int, index_type: DType = DType.I64) -> tuple[Value, Value]:
    """The largest element so far, and where it last was."""
    return _cumulative_extreme(x, axis, index_type, largest=True)


def cumulative_min(x: Value, axis: int, index_type: DType = DType.I64) -> tuple[Value, Value]:
    """The smallest element so far, and where it last was."""
    return _cumulative_extreme(x, axis, index_type, largest=False)
