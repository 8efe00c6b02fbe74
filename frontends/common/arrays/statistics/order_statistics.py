"""Elements picked by their rank, most with their positions. Equal elements keep their order."""

import math

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.basics.argument_types import Extent
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.basics.requirements import require_all
from gradloom.frontends.common.arrays.statistics import reductions, sorting
from gradloom.frontends.common.script.location import bad_value


def sorted_positions(
    x: Value, axis: int = -1, descending: bool = False, index_type: DType = DType.I32
) -> Value:
    axis = numeric.axis_of(axis, x.rank)
    if not x.rank:
        return numeric.as_value(0, index_type)
    return ops.cast(sorting.argsort(x, axis, descending), index_type)


def _taken(x: Value, places: Value, axis: int, index_type: DType) -> tuple[Value, Value]:
    elements = indexing.take_along(x, places, numeric.axis_of(axis, x.rank))
    return elements, ops.cast(places, index_type)


def sort(
    x: Value, axis: int = -1, descending: bool = False, index_type: DType = DType.I32
) -> tuple[Value, Value]:
    return _taken(x, sorted_positions(x, axis, descending), axis, index_type)


def top_k(
    x: Value, k: Extent, axis: int = -1, largest: bool = True, index_type: DType = DType.I32
) -> tuple[Value, Value]:
    """The k most extreme elements, in order."""
    if not x.rank:
        raise bad_value(f"cannot take the top {k} of a tensor of rank 0")
    axis = numeric.axis_of(axis, x.rank)
    if k == 0:
        none = ops.narrow(x, axis, 0, 0)
        return none, ops.cast(none, index_type)
    return _taken(x, sorting.top_positions(x, k, axis, largest), axis, index_type)


def in_top_k(scores: Value, labels: Value, k: int) -> Value:
    """False for a label that names no class, and for a row that is not all finite."""
    if scores.rank != 2 or labels.shape != scores.shape[:1]:
        raise bad_value(f"scores of type {scores.type} need a label a row, not {labels.type}")
    labels = indexing.positions_of(labels)
    places = ops.minimum(ops.maximum(labels, 0), scores.shape[1] - 1)
    own = indexing.take_along(scores, numeric.expand(places, 1), 1)
    is_sound = ops.equal(places, labels) & reductions.all_true(numeric.is_finite(scores), (1,))
    return is_sound & (reductions.count_nonzero(scores > own, (1,)) < k)


def _with_axis(x: Value, axis: int | None) -> tuple[Value, int]:
    """No axis stands for the flat tensor."""
    if axis is None or not x.rank:
        x, axis = numeric.flat(x), 0
    axis = numeric.axis_of(axis, x.rank)
    if x.shape[axis] < 1:
        raise bad_value(f"{x.type} has no element to pick along axis {axis}")
    return x, axis


def _reduced_shape(x: Value, axis: int | None, keep_dims: bool) -> tuple[int, ...]:
    axes = numeric.axes_of(axis, x.rank)
    return tuple(
        1 if n in axes else x.shape[n] for n in range(x.rank) if keep_dims or n not in axes
    )


def _picked(x: Value, places: Value, axis: int, shape: tuple[int, ...]) -> tuple[Value, Value]:
    values, places = _taken(x, places, axis, DType.I64)
    return ops.reshape(values, shape), ops.reshape(places, shape)


def kth_element(
    x: Value, k: int, axis: int = -1, keep_dims: bool = False, largest: bool = False
) -> tuple[Value, Value]:
    """The k-th smallest, or largest. The first is number 1."""
    shape = _reduced_shape(x, axis, keep_dims)
    x, axis = _with_axis(x, axis)
    places = ops.narrow(sorting.top_positions(x, k, axis, largest), axis, k - 1, 1)
    return _picked(x, places, axis, shape)


def _count_of_numbers(x: Value, axis: int) -> Value:
    return reductions.count_nonzero(ops.equal(x, x), (axis,), True)


def median(
    x: Value, axis: int | None = None, keep_dims: bool = False, skips_nan: bool = False
) -> tuple[Value, Value]:
    """The lower of two middle elements. Unless it skips them, the first NaN if there is one."""
    shape = _reduced_shape(x, axis, keep_dims)
    x, axis = _with_axis(x, axis)
    count = _count_of_numbers(x, axis)
    rank = ops.maximum(count - 1, 0) >> 1
    rank = rank if skips_nan else ops.select(count < x.shape[axis], count, rank)
    return _picked(x, indexing.take_along(sorted_positions(x, axis), rank, axis), axis, shape)


@numeric.in_float32
def quantile(
    x: Value, q: Operand, axis: int | None = None, keep_dims: bool = False, skips_nan: bool = False
) -> Value:
    """Interpolates linearly between ranks. A vector of fractions q gives a new first axis."""
    shape = _reduced_shape(x, axis, keep_dims)
    x, axis = _with_axis(numeric.floats(x)[0], axis)
    q = numeric.as_value(q, DType.F64)
    if q.rank > 1:
        raise bad_value(f"'q' must be a number or a vector, not {q.type}")
    require_all((q >= 0) & (q <= 1), "'q' must be from 0 to 1")
    count = _count_of_numbers(x, axis)
    last = ops.maximum(count - 1, 0)
    rank = ops.along(q, axis, x.rank) * ops.cast(last, DType.F64)
    below, ordered = ops.cast(rank, DType.I32), sort(x, axis)[0]
    share = ops.cast(rank - ops.cast(below, DType.F64), x.dtype)
    above = ops.select(share > 0, below + 1, below)
    low, high = (indexing.take_along(ordered, places, axis) for places in (below, above))
    # Between equal infinities the difference is NaN.
    result = low + ops.select(ops.equal(low, high), 0, high - low) * share
    result = result if skips_nan else ops.select(count < x.shape[axis], math.nan, result)
    return ops.reshape(numeric.move_axis(result, axis, 0), (*q.shape, *shape))
