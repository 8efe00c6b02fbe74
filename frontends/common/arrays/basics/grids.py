"""Positions and masks that follow from extents alone.

For numbers they are constants. For symbolic extents the graph computes the same values.
"""

from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value, dims
from gradloom.compiler.ir.sizing import has_symbols
from gradloom.frontends.common.tracing.known import Known


def _counting(length: int, dtype: DType = DType.I64) -> Value:
    return ops.cast(ops.Iota(length, DType.I64)(), dtype)


def lower_triangle(rows: int, columns: int, diagonal: int) -> Value:
    if not has_symbols((rows, columns, diagonal)):
        return Known(np.tri(rows, columns, diagonal, bool))
    return ops.positions(columns, 1, 2) <= ops.positions(rows, 0, 2) + diagonal


def identity(rows: int, columns: int, diagonal: int = 0) -> Value:
    places = ops.positions(rows, 0, 2)
    places = places if dims.same(diagonal, 0) else places + diagonal
    return ops.equal(ops.positions(columns, 1, 2), places)


def padded_positions(extent: int, before: int, after: int, mode: Any) -> Value:
    """Which element each one of a padded axis repeats. `mode` is one of NumPy's."""
    is_short = has_symbols((extent, before, after)) and before < extent and after < extent
    if not (is_short and mode in ("edge", "reflect", "symmetric", "wrap")):
        return Known(np.pad(np.arange(int(extent)), (int(before), int(after)), mode))
    place = _counting(before + extent + after) - before
    if mode == "edge":
        return ops.minimum(ops.maximum(place, 0), extent - 1)
    if mode == "wrap":
        early, late = place + extent, place - extent
    else:
        repeats = int(mode == "symmetric")
        early, late = -repeats - place, 2 * extent - 2 + repeats - place
    return ops.select(place < 0, early, ops.select(place < extent, place, late))


def _sample_points(places: Any, extent: int, count: int, rule: str, scale: float | None) -> Any:
    """Where in an axis each sample lies. The same expressions serve arrays and graph values."""
    if rule == "corners":
        return places * (extent - 1) / dims.maximum(count - 1, 1)
    old, new = (1, scale) if scale else (extent, count)
    return (places + 0.5) * old / new - 0.5 if rule == "centres" else places * old / new


def sample_points(extent: int, count: int, rule: str, scale: float | None = None) -> Value:
    """As float64. Those at the ends may lie outside the axis."""
    points: Value = _sample_points(_counting(count, DType.F64), extent, count, rule, scale)
    return points


def samples(
    extent: int, count: int, rule: str, offset: float, scale: float | None = None
) -> tuple[Value, Value, Value]:
    """For each sample: the element before it, the one after it, and its distance from the first.

    `rule` aligns the two grids by their corners, centres or origins. An `offset` of one half makes
    the first element the nearest. A `scale` stands in for the ratio of the count to the extent.
    """
    if has_symbols((extent, count)):
        points = ops.Clamp()(sample_points(extent, count, rule, scale), 0, extent - 1)
        whole = ops.Floor()(points + offset)
        first = ops.cast(whole, DType.I32)
        return first, ops.minimum(first + 1, extent - 1), points - whole
    places = np.clip(_sample_points(np.arange(count), extent, count, rule, scale), 0, extent - 1)
    low = np.floor(places + offset).astype(np.int32)
    return Known(low), Known(np.minimum(low + 1, extent - 1)), Known(places - low)


def adaptive_windows(extent: int, count: int) -> tuple[Value, Value]:
    """For so many windows that cover an axis: each tap's position, and its share of a mean.

    The shorter windows repeat their last position, with no share.
    """
    if has_symbols((extent, count)):
        numbers = ops.positions(count, 0, 2, DType.I64)
        starts = ops.FloorDiv()(numbers * extent, count)
        lengths = ops.FloorDiv()((numbers + 1) * extent + (count - 1), count) - starts
        taps = _counting(dims.ceil_div(extent, count) + 1)
        shares = ops.cast(taps < lengths, DType.F64) / ops.cast(lengths, DType.F64)
        return starts + ops.minimum(taps, lengths - 1), shares
    first = np.arange(count)[:, None] * extent // count
    sizes = -(-np.arange(1, count + 1)[:, None] * extent // count) - first
    steps = np.arange(sizes.max())
    return Known(first + np.minimum(steps, sizes - 1)), Known((steps < sizes) / sizes)
