"""Vector norms, and the distances and scalings that are made of them."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.argument_types import Integers
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.basics.requirements import require_all
from gradloom.frontends.common.arrays.shapes import join_split
from gradloom.frontends.common.arrays.statistics.reductions import total
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.known import Known


def vector_norm(
    x: Value,
    order: float = 2,
    axis: Integers | None = None,
    keep_dims: bool = False,
    dtype: DType | None = None,
) -> Value:
    """The axes count as one. Order 0 gives the number of elements that are not zero."""
    if not isinstance(order, int | float):
        raise bad_value(f"the order of a vector norm must be a number, not {order!r}")
    size = ops.Abs()(numeric.floats(ops.cast(x, dtype or x.dtype))[0])
    extreme = ops.ReduceMax if order > 0 else ops.ReduceMin
    if math.isinf(order):
        return numeric.reduce(extreme, size, axis, keep_dims)
    if order in (0, 1):
        return total(size if order else ops.cast(numeric.truth(size), size.dtype), axis, keep_dims)
    # Squares cannot overflow or vanish in float64. Other powers are taken of ratios up to one.
    wide = ops.cast(size, DType.F64)
    if order == 2:
        return ops.cast(_root_of_sum(wide, order, axis, keep_dims), size.dtype)
    unit = ops.stop_gradient(numeric.reduce(extreme, wide, axis, True))
    unit = ops.select((unit > 0) & (unit < math.inf), unit, 1)
    root = _root_of_sum(wide / unit, order, axis, keep_dims)
    return ops.cast(root * ops.reshape(unit, root.shape), size.dtype)


def _root_of_sum(size: Value, order: float, axis: Integers | None, keep_dims: bool) -> Value:
    powers = total(ops.Pow()(size, order), axis, keep_dims)
    # The root's slope at zero is infinite, which would make the gradient of a zero vector NaN.
    empty = ops.equal(powers, 0) & (order > 0)
    safe = ops.select(empty, 1, powers)
    return ops.select(empty, 0, ops.sqrt(safe) if order == 2 else ops.Pow()(safe, 1 / order))


@numeric.in_float32
def sum_of_squares(x: Value) -> Value:
    return total(numeric.multiply(x, x))


@numeric.in_float32
def distance(x: Value, y: Value, order: float = 2) -> Value:
    return vector_norm(numeric.subtract(*numeric.floats(x, y)), order)


@numeric.in_float32
def distances_between(x: Value, y: Value, order: float = 2) -> Value:
    """From each row of x to each row of y, in batches."""
    if min(x.rank, y.rank) < 2 or x.shape[-1] != y.shape[-1]:
        raise bad_value(
            f"distances need matrices with rows of one length, not {x.type} and {y.type}"
        )
    x, y = numeric.floats(x, y)
    return vector_norm(numeric.expand(x, x.rank - 1) - numeric.expand(y, y.rank - 2), order, (-1,))


@numeric.in_float32
def distances_within(x: Value, order: float = 2) -> Value:
    """From each row to each later one."""
    if x.rank < 2:
        raise bad_value(f"distances between rows need a matrix, not {x.type}")
    pairs = np.triu_indices(int(x.shape[-2]), 1)
    first, second = (ops.Gather(x.rank - 2)(numeric.floats(x)[0], Known(rows)) for rows in pairs)
    return vector_norm(first - second, order, (-1,))


@numeric.in_float32
def cosine_similarity(
    x: Value, y: Value, axis: Integers | None = (1,), epsilon: float = 1e-8
) -> Value:
    x, y = numeric.floats(x, y)
    lengths = vector_norm(x, 2, axis) * vector_norm(y, 2, axis)
    return total(x * y, axis) / numeric.maximum(lengths, epsilon)


@numeric.in_float32
def normalize(x: Value, order: float = 2, axis: Integers = (1,), epsilon: float = 1e-12) -> Value:
    """Divided by its norm, or by epsilon if that is more."""
    return numeric.divide(x, numeric.maximum(vector_norm(x, order, axis, True), epsilon))


@numeric.in_float32
def limit_slices(x: Value, order: float, axis: int, limit: float) -> Value:
    """Scales down each slice along the axis whose norm is above the limit."""
    if x.rank < 2 or order <= 0 or limit < 0:
        raise bad_value(
            f"renorm needs two axes or more, a positive order and a limit that is not negative, "
            f"not {x.type}, {order} and {limit}"
        )
    others = tuple(n for n in range(x.rank) if n != numeric.axis_of(axis, x.rank))
    norms = vector_norm(x, order, others, True)
    return numeric.multiply(x, ops.select(norms > limit, limit / (norms + 1e-7), 1))


@numeric.in_float32
def limit_length(x: Value, limit: Operand, axis: Integers | None = None) -> Value:
    """Scaled down where its Euclidean norm over the axes is above the limit."""
    length = numeric.maximum(vector_norm(x, 2, axis, True), limit)
    return numeric.divide(numeric.multiply(x, limit), length)


def _scaled(x: Value, factor: Value) -> Value:
    scaled = numeric.multiply(numeric.widened(x), factor)
    return ops.cast(scaled, x.dtype) if x.dtype.is_float else scaled


def limit_joint_length(
    tensors: Sequence[Value], limit: Operand, length: Operand | None = None
) -> list[Value]:
    """All scaled down by one factor, if their Euclidean norm as one vector is above the limit."""
    if length is None:
        squares = (sum_of_squares(numeric.widened(x)) for x in tensors)
        length = ops.sqrt(functools.reduce(numeric.add, squares))
    factor = numeric.divide(limit, numeric.maximum(length, limit))
    return [_scaled(x, factor) for x in tensors]


def limit_joint_norm(
    tensors: Sequence[Value], limit: Operand, order: float = 2, must_be_finite: bool = False
) -> list[Value]:
    """As `limit_joint_length` for any order, with a margin of a millionth."""
    each = numeric.promote(*(vector_norm(numeric.widened(x), order) for x in tensors))
    norm = vector_norm(join_split.stack(each), order)
    if must_be_finite:
        require_all(numeric.is_finite(norm), "the norm to clip by is not finite")
    factor = numeric.minimum(numeric.divide(limit, norm + 1e-6), 1.0, share_ties=False)
    return [_scaled(x, factor) for x in tensors]
