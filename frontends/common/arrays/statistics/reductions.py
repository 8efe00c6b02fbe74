"""Sums, products and extremes over axes. No axes, or an empty list of them, means all."""

import math
from dataclasses import dataclass

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.basics import division, numeric
from gradloom.frontends.common.arrays.basics.argument_types import Extents, Integers
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.script.location import bad_value

_SUMMED_AS_INT64 = (DType.BOOL, DType.U8, DType.I8, DType.I16, DType.I32)


def _as_terms(x: Value, dtype: DType | None, widens: bool) -> Value:
    return ops.cast(x, dtype or (DType.I64 if widens and x.dtype in _SUMMED_AS_INT64 else x.dtype))


def total(
    x: Value,
    axis: Integers | None = None,
    keep_dims: bool = False,
    dtype: DType | None = None,
    initial: Operand | None = None,
    widens: bool = False,
    needs_axes: bool = False,
) -> Value:
    """The sum. `widens` adds integers as int64. With `needs_axes`, an empty list sums nothing."""
    if needs_axes and axis == ():
        return x
    result = numeric.reduce(ops.ReduceSum, _as_terms(x, dtype, widens), axis, keep_dims)
    return result if initial is None else result + numeric.as_value(initial, result.dtype)


def product(
    x: Value,
    axis: Integers | None = None,
    keep_dims: bool = False,
    dtype: DType | None = None,
    widens: bool = False,
) -> Value:
    """`widens` multiplies integers as int64."""
    return numeric.reduce(ops.ReduceProd, _as_terms(x, dtype, widens), axis, keep_dims)


def integer_mean(x: Value, axis: Integers | None, keep_dims: bool) -> Value:
    """Exact, and rounded towards zero."""
    count = numeric.as_value(numeric.count_over(x, axis), DType.I64)
    return ops.cast(
        division.truncated_quotient(total(x, axis, keep_dims, DType.I64), count), x.dtype
    )


def sum_to_shape(x: Value, shape: Extents) -> Value:
    """Undoes a broadcast from the shape, by summing."""
    if numeric.broadcast_shape(shape, x.shape) != x.shape:
        raise bad_value(f"{x.type} cannot be summed to shape {list(shape)}")
    aligned = (1,) * (x.rank - len(shape)) + shape
    axes = tuple(axis for axis, extent in enumerate(aligned) if extent == 1)
    return ops.reshape(total(x, axes, widens=True, needs_axes=True), shape)


def all_true(x: Value, axis: Integers | None = None, keep_dims: bool = False) -> Value:
    return numeric.reduce(ops.ReduceMin, numeric.truth(x), axis, keep_dims)


def any_true(x: Value, axis: Integers | None = None, keep_dims: bool = False) -> Value:
    # The largest of no integers is negative, which a cast would make true.
    return numeric.reduce(ops.ReduceMax, numeric.numbers(numeric.truth(x))[0], axis, keep_dims) > 0


def count_nonzero(
    x: Value, axis: Integers | None = None, keep_dims: bool = False, dtype: DType = DType.I32
) -> Value:
    return ops.cast(total(numeric.truth(x), axis, keep_dims, DType.I32), dtype)


@numeric.in_float32
def log_sum_exp(x: Value, axis: Integers | None = None, keep_dims: bool = False) -> Value:
    (x,) = numeric.floats(x)
    top = ops.stop_gradient(numeric.reduce(ops.ReduceMax, x, axis, True))
    top = ops.select(numeric.is_finite(top), top, 0)
    rest = ops.log(total(ops.exp(x - top), axis, keep_dims))
    return rest + ops.reshape(top, rest.shape)


def without_nan(x: Value, fill: float = 0) -> Value:
    return ops.select(ops.equal(x, x), x, fill) if x.dtype.is_inexact else x


def nan_sum(
    x: Value,
    axis: Integers | None = None,
    keep_dims: bool = False,
    dtype: DType | None = None,
    widens: bool = False,
) -> Value:
    """The sum of the elements that are not NaN."""
    return total(without_nan(x), axis, keep_dims, dtype, widens=widens)


@dataclass(frozen=True)
class Extremum:
    """The largest or the smallest element. NaN counts as either."""

    kind: type[ops.ReduceExtreme]

    def value(
        self,
        x: Value,
        axis: Integers | None = None,
        keep_dims: bool = False,
        initial: Operand | None = None,
        where: Operand | None = None,
    ) -> Value:
        """The extreme of `initial` and the elements that `where` picks. Ties share the gradient."""
        found = numeric.reduce(self.kind, _picked(x, initial, where), axis, keep_dims)
        return self._with_initial(found, initial)

    def position(
        self,
        x: Value,
        axis: int | None = None,
        keep_dims: bool = False,
        index_type: DType = DType.I32,
    ) -> Value:
        """Where the first extreme is. Without an axis, a scalar position in the flat tensor."""
        if axis is None or not x.rank:
            return self.position(numeric.flat(x), 0, False, index_type)
        axis = numeric.axis_of(axis, x.rank)
        if x.shape[axis] < 1:
            raise bad_value(f"{x.type} has no extreme along axis {axis}, which is empty")
        extreme = self.kind((axis,))
        found = ops.cast(ops.position_of(numeric.numbers(x)[0], extreme), index_type)
        return extreme.restore(found, x.shape) if keep_dims else found

    def with_position(
        self,
        x: Value,
        axis: int | None = None,
        keep_dims: bool = False,
        initial: Operand | None = None,
        where: Operand | None = None,
        index_type: DType = DType.I32,
    ) -> tuple[Value, Value]:
        """The first extreme along the axis, which gets the whole gradient, and its position.

        Without an axis both are scalars, and the position is 0.
        """
        if axis is None or not x.rank:
            return self.value(x, None, False, initial, where), numeric.as_value(0, index_type)
        x = self._with_initial(_picked(x, initial, where), initial)
        place = self.position(x, axis, keep_dims, index_type)
        extreme = self.kind((numeric.axis_of(axis, x.rank),), share_ties=False)
        (source,) = numeric.numbers(x)
        found = extreme.keeping_axes(source) if keep_dims else extreme(source)
        return ops.cast(found, x.dtype), place

    def of_numbers(self, x: Value, axis: Integers | None = None, keep_dims: bool = False) -> Value:
        """The extreme of the elements that are not NaN, or NaN if there are none."""
        if not x.dtype.is_float:
            return self.value(x, axis, keep_dims)
        found = self.value(without_nan(x, self.kind(()).identity(x.dtype)), axis, keep_dims)
        return ops.select(any_true(ops.equal(x, x), axis, keep_dims), found, math.nan)

    def _with_initial(self, x: Value, initial: Operand | None) -> Value:
        combine = numeric.maximum if self.kind is ops.ReduceMax else numeric.minimum
        return x if initial is None else combine(x, numeric.as_value(initial, x.dtype))


def _picked(x: Value, initial: Operand | None, where: Operand | None) -> Value:
    if where is None or where is True:
        return x
    if initial is None:
        raise bad_value("'where' needs an 'initial' value to stand for the elements left out")
    mask = ops.broadcast(numeric.truth(where), x.shape)
    return ops.select(mask, x, numeric.as_value(initial, x.dtype))


LARGEST, SMALLEST = Extremum(ops.ReduceMax), Extremum(ops.ReduceMin)


def extremes(
    x: Value, axis: Integers | None = None, keep_dims: bool = False
) -> tuple[Value, Value]:
    """The smallest and the largest of the elements that are not NaN."""
    return SMALLEST.of_numbers(x, axis, keep_dims), LARGEST.of_numbers(x, axis, keep_dims)


def peak_to_peak(x: Value, axis: Integers | None = None, keep_dims: bool = False) -> Value:
    return numeric.subtract(LARGEST.value(x, axis, keep_dims), SMALLEST.value(x, axis, keep_dims))
