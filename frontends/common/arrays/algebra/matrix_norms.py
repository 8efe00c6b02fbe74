"""Norms of matrices, and condition numbers."""

import math

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.algebra import linear_systems
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.argument_types import Integers
from gradloom.frontends.common.arrays.shapes import reshaping
from gradloom.frontends.common.arrays.statistics import norms
from gradloom.frontends.common.script.location import bad_value

_ORDERS = ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)


def matrix_norm(
    x: Value,
    order: float | str = "fro",
    axis: Integers = (-2, -1),
    keep_dims: bool = False,
    dtype: DType | None = None,
) -> Value:
    """A negative order takes the least where the positive one takes the greatest."""
    axes = [numeric.axis_of(number, x.rank) for number in axis]
    if len(axes) != 2 or axes[0] == axes[1]:
        raise bad_value(f"a matrix norm needs two axes of {x.type}, not {list(axis)}")
    x = reshaping.move_axes(ops.cast(x, dtype or x.dtype), axis, (-2, -1))
    norm = _of_last_axes(linear_systems.as_matrix(x), order)
    return reshaping.expand_dims(norm, axis) if keep_dims else norm


@numeric.in_float32
def _of_last_axes(x: Value, order: float | str) -> Value:
    if order not in _ORDERS:
        raise bad_value(f"a matrix norm's order is one of {_ORDERS}, not {order!r}")
    if order == "fro":
        return norms.vector_norm(x, 2, (-2, -1))
    if isinstance(order, str):
        return norms.vector_norm(linear_systems.singular_values(x), 1, (-1,))
    if abs(order) == 2:
        sizes = linear_systems.singular_values(x)
    else:
        sizes = norms.vector_norm(x, 1, (-2 if abs(order) == 1 else -1,))
    return numeric.reduce(ops.ReduceMax if order > 0 else ops.ReduceMin, sizes, -1, False)


@numeric.in_float32
def condition_number(x: Value, order: float | str = 2) -> Value:
    """The norm times that of the inverse. Orders 2 and -2 need no square matrix."""
    if isinstance(order, str) or abs(order) != 2:
        return matrix_norm(x, order) * matrix_norm(linear_systems.inverse(x), order)
    return matrix_norm(x, order) / matrix_norm(x, -order)
