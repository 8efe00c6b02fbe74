"""Counts of the elements that fall into bins."""

import math
from collections.abc import Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, TensorType, Value
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.basics.argument_types import Extent
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.basics.requirements import require_all, require_count
from gradloom.frontends.common.arrays.statistics import differences, reductions, searching
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.common.tracing.counts import lengths
from gradloom.frontends.common.tracing.executables import contents


def _tally(bins: Value, count: int, weights: Value | None, dtype: DType | None) -> Value:
    """A bin that is out of range counts nowhere."""
    if weights is None:
        weights = ops.full(TensorType(DType.I64, bins.shape), 1)
    elif weights.shape != bins.shape:
        raise bad_value(f"the weights, {weights.type}, need the shape {list(bins.shape)}")
    terms = numeric.widened(weights) if weights.dtype.is_float else numeric.numbers(weights)[0]
    return ops.cast(ops.ScatterAdd(count)(terms, bins), dtype or weights.dtype)


def count_integers(
    x: Value,
    weights: Value | None = None,
    minlength: int = 0,
    length: Extent | None = None,
    dtype: DType | None = None,
) -> Value:
    """How often each integer from 0 occurs. Without a length, it reads x to find the largest."""
    if not x.dtype.is_integer:
        raise bad_type(f"bincount takes integers, not {x.type}")
    if minlength < 0 or (length is None and x.rank != 1):
        raise bad_value(f"bincount takes a vector and a length, not {x.type} and {minlength}")
    require_all(x >= 0, "bincount takes no negative number")
    if length is None:
        elements = contents(x)
        (length,) = lengths(max(int(elements.max()) + 1 if elements.size else 0, minlength))
    return _tally(x, length, weights, dtype)


def _span(x: Value, limits: Sequence[Operand] | None, margin: float) -> tuple[Value, Value]:
    """As float64. Without limits the data's own, and equal ones move apart by the margin."""
    ends = limits or reductions.extremes(ops.stop_gradient(x))
    if len(ends) != 2:
        raise bad_value(f"a range is two numbers, not {len(ends)}")
    low, high = (numeric.as_value(end, DType.F64) for end in ends)
    if not limits and x.type.size == 0:
        low, high = numeric.as_value(0, DType.F64), numeric.as_value(1, DType.F64)
    is_sound = (low <= high) & numeric.is_finite(high - low)
    require_all(is_sound, "a histogram's range must be finite, and must not fall")
    margins = ops.cast(ops.equal(low, high), DType.F64) * margin
    return low - margins, high + margins


def equal_bins(
    x: Value, bins: int = 100, low: Operand = 0, high: Operand = 0, clamps: bool = False
) -> Value:
    """Counts in bins of one width. Equal limits stand for the data's own.

    An element beyond them is left out, or with `clamps` goes to the nearest bin.
    """
    require_count("number of bins", bins)
    is_given = isinstance(low, Value) or isinstance(high, Value) or low != high
    low, high = _span(x, (low, high) if is_given else None, 1)
    wide = ops.cast(ops.stop_gradient(x), DType.F64)
    place = ops.Clamp()(ops.Floor()((wide - low) * bins / (high - low)), 0, bins - 1)
    counts = ops.equal(wide, wide) if clamps else (wide >= low) & (wide <= high)
    dtype = DType.I32 if clamps else DType.F32 if x.dtype.is_narrow_float else x.dtype
    return _tally(ops.cast(ops.select(counts, place, -1), DType.I32), bins, None, dtype)


def bin_edges(x: Value, bins: int | Value, limits: Sequence[Operand] | None = None) -> Value:
    """`bins` is the edges themselves, or how many bins of one width are to cover the limits."""
    if isinstance(bins, Value):
        if bins.rank != 1 or bins.shape[0] < 2:
            raise bad_value(f"the edges of bins must be a vector of two or more, not {bins.type}")
        rises = differences.difference(ops.cast(bins, DType.F64)) >= 0
        require_all(rises, "the edges of bins must not fall")
        return bins
    require_count("number of bins", bins)
    low, high = _span(x, limits, 0.5)
    steps = ops.cast(ops.Iota(bins + 1)(), DType.F64)
    edges = ops.select(steps < bins, low + steps * ((high - low) / bins), high)
    # In the type of the data, so that its extremes stay inside.
    return ops.cast(edges, numeric.widened(x).dtype if x.dtype.itemsize < 8 else DType.F64)


def histogram(
    coordinates: Sequence[Value], edges: Sequence[Value], weights: Value | None, density: bool
) -> Value:
    """With an axis for each coordinate. A bin holds its lower edge, and the last one both."""
    shape = [row.shape[0] - 1 for row in edges]
    cell, inside = numeric.as_value(0, DType.I32), numeric.truth(True)
    for x, row, count in zip(coordinates, edges, shape, strict=True):
        place = searching.search_sorted(row, x, right=True) - 1
        inside &= (place >= 0) & numeric.less_equal(x, indexing.get_item(row, count))
        cell = cell * count + ops.minimum(place, count - 1)
    flat = _tally(ops.select(inside, cell, -1), math.prod(shape), weights, DType.F32)
    counts = ops.reshape(flat, shape)
    if density:
        counts = counts / reductions.total(counts)
        for axis, row in enumerate(edges):
            widths = ops.cast(differences.difference(row), DType.F32)
            counts = counts / ops.along(widths, axis, len(shape))
    return counts


def confusion_matrix(
    labels: Value,
    predictions: Value,
    num_classes: int,
    weights: Value | None = None,
    dtype: DType = DType.I32,
) -> Value:
    """A row for each true class, and a column for each predicted one."""
    if labels.rank != 1 or any(x and x.shape != labels.shape for x in (predictions, weights)):
        raise bad_value("a confusion matrix needs vectors of one length")
    require_count("number of classes", num_classes)
    row, column = (indexing.strict_positions(x, num_classes) for x in (labels, predictions))
    each = ops.broadcast(numeric.as_value(weights or 1, dtype), labels.shape)
    cells = ops.ScatterAdd(num_classes * num_classes)(each, row * num_classes + column)
    return ops.reshape(cells, (num_classes, num_classes))
