"""Means, variances and covariances. `ddof` is taken from the count that a variance divides by."""

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.basics.argument_types import Integers
from gradloom.frontends.common.arrays.statistics import reductions
from gradloom.frontends.common.arrays.statistics.reductions import count_nonzero, total
from gradloom.frontends.common.script.location import bad_value


@numeric.in_float32
def variance(
    x: Value, axis: Integers | None = None, ddof: float = 0, keep_dims: bool = False
) -> Value:
    centred = numeric.subtract(x, numeric.mean(x, axis, True))
    squares = total(ops.real(centred * ops.conj(centred)), axis, keep_dims)
    return numeric.divide(squares, max(numeric.count_over(x, axis) - ddof, 0))


@numeric.in_float32
def deviation(
    x: Value, axis: Integers | None = None, ddof: float = 0, keep_dims: bool = False
) -> Value:
    """The standard deviation."""
    return ops.sqrt(variance(x, axis, ddof, keep_dims))


def variance_and_mean(
    x: Value, axis: Integers | None = None, ddof: float = 0, keep_dims: bool = False
) -> tuple[Value, Value]:
    return variance(x, axis, ddof, keep_dims), numeric.mean(x, axis, keep_dims)


def deviation_and_mean(
    x: Value, axis: Integers | None = None, ddof: float = 0, keep_dims: bool = False
) -> tuple[Value, Value]:
    return deviation(x, axis, ddof, keep_dims), numeric.mean(x, axis, keep_dims)


def mean_and_variance(
    x: Value, axis: Integers | None = None, keep_dims: bool = False
) -> tuple[Value, Value]:
    return numeric.mean(x, axis, keep_dims), variance(x, axis, 0, keep_dims)


def nan_mean(
    x: Value, axis: Integers | None = None, keep_dims: bool = False, dtype: DType | None = None
) -> Value:
    """The mean of the elements that are not NaN."""
    (x,) = numeric.floats(ops.cast(x, dtype) if dtype and dtype.is_float else x)
    wide = numeric.widened(x)
    count = count_nonzero(ops.equal(x, x), axis, keep_dims, wide.dtype)
    return ops.cast(reductions.nan_sum(wide, axis, keep_dims) / count, dtype or x.dtype)


@numeric.in_float32
def nan_variance(
    x: Value, axis: Integers | None = None, ddof: float = 0, keep_dims: bool = False
) -> Value:
    """The variance of the elements that are not NaN."""
    (x,) = numeric.floats(x)
    is_number = ops.equal(x, x)
    centred = ops.select(is_number, x - nan_mean(x, axis, True), 0)
    count = count_nonzero(is_number, axis, keep_dims, x.dtype.real)
    squares = ops.real(centred * ops.conj(centred))
    return total(squares, axis, keep_dims) / ops.maximum(count - ddof, 0)


@numeric.in_float32
def nan_deviation(
    x: Value, axis: Integers | None = None, ddof: float = 0, keep_dims: bool = False
) -> Value:
    """The standard deviation of the elements that are not NaN."""
    return ops.sqrt(nan_variance(x, axis, ddof, keep_dims))


@numeric.in_float32
def weighted_mean(
    x: Value, axis: Integers | None = None, weights: Value | None = None
) -> tuple[Value, Value]:
    """And the sums of the weights, which have x's shape or are a vector along the axis."""
    x, weights = numeric.floats(x, ops.full(x.type, 1) if weights is None else weights)
    if weights.shape != x.shape:
        axes = numeric.axes_of(axis, x.rank)
        if len(axes) != 1 or weights.shape != (x.shape[axes[0]],):
            raise bad_value(f"the weights, {weights.type}, fit neither {x.type} nor its one axis")
        weights = ops.broadcast(ops.along(weights, axes[0], x.rank), x.shape)
    weight = total(weights, axis)
    return total(x * weights, axis) / weight, weight


def _variables(x: Value, in_rows: bool) -> Value:
    if x.rank > 2:
        raise bad_value(f"a covariance needs vectors or matrices, not {x.type}")
    if x.rank < 2:
        return ops.reshape(x, (1, x.type.size))
    return x if in_rows or x.shape[0] == 1 else ops.transpose(x, (1, 0))


def _observation_weights(weights: Value | None, x: Value) -> Value:
    if weights is None:
        return ops.full(x.type.with_shape(x.shape[1:]), 1)
    if weights.shape != x.shape[1:]:
        raise bad_value(f"{x.shape[1]} observations need as many weights, not {weights.type}")
    return ops.cast(weights, x.dtype)


@numeric.in_float32
def covariance(
    x: Value,
    y: Value | None = None,
    in_rows: bool = True,
    ddof: float = 1,
    fweights: Value | None = None,
    aweights: Value | None = None,
) -> Value:
    """Of the variables of x and y. Observations have a frequency and an importance as weights."""
    x = ops.Concat(0)(*numeric.floats(*(_variables(part, in_rows) for part in (x, y) if part)))
    importance = _observation_weights(aweights, x)
    weights = _observation_weights(fweights, x) * importance
    weight = total(weights)
    centred = x - total(x * weights, (1,), True) / weight
    freedom = ops.maximum(ops.real(weight - total(weights * importance) / weight * ddof), 0)
    products = numeric.matmul(centred * weights, ops.conj(centred), transpose_b=True)
    matrix = numeric.divide(products, freedom)
    return ops.reshape(matrix, ()) if x.shape[0] == 1 else matrix


@numeric.in_float32
def correlation(x: Value, y: Value | None = None, in_rows: bool = True) -> Value:
    """Pearson's coefficients."""
    matrix = covariance(x, y, in_rows)
    if not matrix.rank:
        return matrix / matrix
    own = ops.sqrt(indexing.take_along(matrix, ops.positions(matrix.shape[0], 0, 2), 1))
    matrix = matrix / own / ops.transpose(own, (1, 0))
    return matrix if matrix.dtype.is_complex else ops.Clamp()(matrix, -1, 1)
