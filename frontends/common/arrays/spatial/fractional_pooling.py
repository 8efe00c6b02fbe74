"""Fractional pooling (Graham, 2014), whose windows lie at randomly uneven distances."""

import math
from collections.abc import Callable, Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Shape, Value
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.spatial import sliding, window_pooling
from gradloom.frontends.common.arrays.spatial.sliding import DataFormat, PerAxis
from gradloom.frontends.common.arrays.statistics import sorting
from gradloom.frontends.common.script.location import bad_value

Draw = Callable[[Shape], Value]
"""Gives uniform numbers in [0, 1)."""


def _starts(extent: int, kernel: int, count: int, samples: Value) -> Value:
    """Along a new last axis, for each sample. The last window ends with the axis."""
    if count + kernel - 1 > extent:
        raise bad_value(f"an axis of {extent} has no room for {count} windows of {kernel}")
    distance = ops.quotient(extent - kernel, max(count - 1, 1), samples.dtype)
    numbers = ops.Iota(count)()
    offset = ops.Floor()(samples * distance)
    starts = ops.Floor()((ops.cast(numbers, samples.dtype) + samples) * distance) - offset
    return ops.select(numbers < count - 1, ops.cast(starts, DType.I64), extent - kernel)


def max_pool_fixed_kernel(
    rank: int,
    x: Value,
    samples: Value,
    kernel_size: PerAxis,
    output_size: PerAxis,
    data_format: DataFormat = "NCHW",
) -> tuple[Value, Value]:
    """With the indices. Each channel of each sample has a random number for each axis.

    For images they are in the order (width, height).
    """
    batch = sliding.as_batch("pooling", rank, x, data_format)
    planes, size = batch.shape[:2], batch.shape[2:]
    if samples.shape not in ((*planes, rank), (1, planes[1], rank)):
        raise bad_value(f"the random samples need shape {[*planes, rank]}, not {samples.type}")
    kernel = sliding.per_axis("kernel_size", kernel_size, rank)
    counts = sliding.per_axis("output_size", output_size, rank)
    samples = ops.broadcast(numeric.widened(ops.stop_gradient(samples)), (*planes, rank))
    draws = ops.split(samples, 2, [1] * rank)[:: -1 if rank == 2 else 1]
    places = ops.constant(0, DType.I64)
    for axis in range(rank):
        starts = _starts(size[axis], kernel[axis], counts[axis], draws[axis])
        shape = [counts[axis] if n == axis else 1 for n in range(2 * rank)]
        taps = ops.positions(kernel[axis], axis, rank, DType.I64)
        places = places * size[axis] + ops.reshape(starts, (*planes, *shape)) + taps
    places = ops.reshape(places, (*planes, math.prod(counts), math.prod(kernel)))
    pixels = ops.reshape(batch, (*planes, 1, math.prod(size)))
    first = ops.reshape(ops.Iota(math.prod(planes), DType.I64)(), (*planes, 1, 1)) * pixels.shape[3]
    windows = ops.Gather()(numeric.flat(pixels), first + places)
    largest = ops.ReduceMax((3,), share_ties=False)
    chosen = indexing.take_along(places, numeric.expand(ops.position_of(windows, largest), 3), 3)
    y, indices = (
        sliding.like_input(ops.reshape(part, (*planes, *counts)), x, data_format)
        for part in (largest(windows), chosen)
    )
    return y, indices


def _borders(extent: int, count: int, is_pseudo_random: bool, draw: Draw) -> Value:
    """The count + 1 ends of windows whose lengths differ by at most 1."""
    numbers, least = ops.Iota(count + 1, DType.I64)(), extent // count
    if not is_pseudo_random:
        is_long = sorting.argsort(draw((count,)), 0, False) < extent % count
        lengths = ops.pad(ops.cast(is_long, DType.I64) + least, [(1, 0)])
        return numeric.running(ops.Add(), lengths, 0, 0)
    ratio = extent / count
    # A larger phase would make the first window too long, or the last too short.
    most = min((least + 2) / ratio - 1, (extent + 1 - least) / ratio - (count - 1))
    points = (ops.cast(numbers, DType.F64) + ops.cast(draw(()), DType.F64) * most) * ratio
    ends = ops.cast(-ops.Floor()(-points), DType.I64) - 1
    return ops.select(numbers < 1, 0, ops.select(numbers < count, ends, extent))


def pool_by_ratio(
    averages: bool,
    x: Value,
    pooling_ratio: Sequence[float],
    pseudo_random: bool,
    overlapping: bool,
    draw: Draw,
) -> tuple[Value, ...]:
    """Of NHWC images. With the borders between the windows' rows, and between their columns."""
    sliding.require_batch("pooling", 2, x)
    if len(pooling_ratio) != 4 or min(pooling_ratio) < 1 or max(pooling_ratio[::3]) > 1:
        raise bad_value(f"'pooling_ratio' must be 1, two larger ratios and 1, not {pooling_ratio}")
    y, found = numeric.widened(x) if averages else x, []
    for axis in (2, 1):
        extent = int(x.shape[axis])
        (count,) = sliding.per_axis("the pooled size", int(extent / pooling_ratio[axis]), 1)
        found.append(borders := _borders(extent, count, pseudo_random, draw))
        starts, ends = (numeric.expand(ops.narrow(borders, 0, n, count), 1) for n in (0, 1))
        lengths = ops.minimum(ends + int(overlapping), extent) - starts
        taps = ops.Iota(extent // count + 2, DType.I64)()
        table = starts + ops.minimum(taps, lengths - 1)
        if averages:
            shares = ops.cast(taps < lengths, DType.F64) / ops.cast(lengths, DType.F64)
            y = window_pooling.weighted_along(y, axis, table, shares)
        else:
            y = window_pooling.maxima_along(y, axis, table)
    return ops.cast(y, x.dtype), *reversed(found)
