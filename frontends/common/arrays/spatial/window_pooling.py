"""Pooling over `rank` spatial axes, and unpooling.

A maximum's index counts through the spatial positions of its channel, in row-major order. Of
equal maxima, the first is chosen, and gets the gradient.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Shape, Value, dims
from gradloom.compiler.ir.sizing import has_symbols
from gradloom.compiler.ops.type_rules import replaced
from gradloom.frontends.common.arrays.basics import grids, indexing, numeric
from gradloom.frontends.common.arrays.spatial import sliding
from gradloom.frontends.common.arrays.spatial.sliding import DataFormat, PadMode, PerAxis, Sliding
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.shape_tensors import listed

Maxima = Value | tuple[Value, Value]
"""Alone, or with their indices."""
Counts = int | Sequence[int | None] | Value
"""How many windows each axis has. None keeps its extent."""


def _as_floats(x: Value) -> Value:
    """The IR pools floats. Only float64 holds every int32."""
    is_wide_integer = x.dtype.is_integer and x.dtype.itemsize > 2
    return ops.cast(x, DType.F64) if is_wide_integer else numeric.widened(x)


def _is_one_window(size: Shape, kernel_size: PerAxis, pad_mode: str, padding: PerAxis) -> bool:
    """Whether the kernel is the symbolic size itself, which then need not be pinned."""
    kernel = sliding.per_axis("kernel_size", kernel_size, len(size))
    is_unpadded = not any(map(any, sliding.explicit_sides(len(size), pad_mode, padding)))
    return has_symbols(kernel) and is_unpadded and pad_mode != "same" and dims.same(kernel, size)


def _as_columns(x: Value) -> Value:
    """Volumes as images with a row for each slice."""
    return ops.reshape(x, (*x.shape[:3], x.shape[3] * x.shape[4]))


def _from_columns(y: Value, like: Value) -> Value:
    return ops.reshape(y, (*y.shape[:3], *like.shape[3:]))


def _plane_maxima(images: Value, plane: ops.Window) -> Sequence[Value]:
    return ops.MaxPool(plane.kernel, plane.stride, plane.padding).emit(images)


def _chosen_places(taps: Value, plane: ops.Window) -> list[Value]:
    """The row and the column that each chosen tap reads."""
    down = ops.FloorDiv()(taps, plane.kernel[1])
    places = []
    for axis, tap in enumerate((down, taps - down * plane.kernel[1])):
        starts = ops.positions(taps.shape[2 + axis], 2 + axis, 4) * plane.stride[axis]
        # A window of nothing but -inf may choose the padding.
        places.append(ops.maximum(starts - plane.padding[axis][0] + tap, 0))
    return places


def _sliding_maxima(x: Value, window: Sliding, with_indices: bool) -> list[Value]:
    """A volume is pooled within its slices, and then across them."""
    plane = window.last_plane()
    y, taps = _plane_maxima(sliding.as_images(x), plane)
    found = [y]
    if with_indices:
        row, column = _chosen_places(taps, plane)
        found.append(row * x.shape[-1] + column)
    found = [sliding.from_images(images, x.shape) for images in found]
    if x.rank < 5:
        return found
    y, taps = _plane_maxima(_as_columns(found[0]), plane := window.plane(0, None))
    if not with_indices:
        return [_from_columns(y, found[0])]
    depth = _chosen_places(taps, plane)[0]
    places = depth * math.prod(x.shape[3:]) + indexing.take_along(_as_columns(found[1]), depth, 2)
    return [_from_columns(y, found[0]), _from_columns(places, found[0])]


def _dilated_table(window: Sliding, axis: int, extent: int) -> Value:
    """A tap in the padding repeats the window's first one that is not."""
    places = ops.transpose(window.places(axis, window.count(axis, extent)), (1, 0))
    start = ops.narrow(places, 1, 0, 1)
    first = ops.select(start < 0, numeric.remainder(start, window.dilation[axis]), start)
    return ops.select((places >= 0) & (places < extent), places, first)


def maxima_along(x: Value, axis: int, table: Value) -> Value:
    """The table has a row of positions for each window."""
    return ops.ReduceMax((axis + 1,), share_ties=False)(ops.Gather(axis)(x, table))


def _tabled_maxima(x: Value, tables: Sequence[Value], with_indices: bool) -> list[Value]:
    """Over the last axes, from the last one back, so that the first in reading order wins."""
    size, places = x.shape, None
    for axis, table in reversed(list(enumerate(tables, x.rank - len(tables)))):
        if with_indices:
            tap = ops.position_of(ops.Gather(axis)(x, table), ops.ReduceMax((axis + 1,)))
            entry = ops.positions(table.shape[0], axis, x.rank) * table.shape[1] + tap
            chosen = ops.Gather()(numeric.flat(table), entry)
            inner = 0 if places is None else indexing.take_along(places, chosen, axis)
            places = chosen * math.prod(size[axis + 1 :]) + inner
        x = maxima_along(x, axis, table)
    return [x] if places is None else [x, places]


def max_pool(
    rank: int,
    x: Value,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    pad_mode: PadMode = "pad",
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    dilation: PerAxis = 1,
    return_indices: bool = False,
    data_format: DataFormat = "NCHW",
    index_type: DType = DType.I64,
) -> Maxima:
    """Without a stride, the windows lie side by side."""
    batch = sliding.as_batch("pooling", rank, x, data_format)
    size, is_dilated = batch.shape[2:], max(sliding.per_axis("dilation", dilation, rank)) > 1
    if not (is_dilated or return_indices) and _is_one_window(size, kernel_size, pad_mode, padding):
        pixels = ops.reshape(batch, (*batch.shape[:2], math.prod(size)))
        largest = ops.ReduceMax((2,), share_ties=False)(pixels)
        found = [ops.reshape(largest, largest.shape + (1,) * rank)]
    else:
        window = Sliding.over(size, kernel_size, stride or kernel_size, dilation, pad_mode, padding)
        window = window.rounding_up(size) if ceil_mode else window
        if is_dilated:
            tables = [_dilated_table(window, axis, extent) for axis, extent in enumerate(size)]
            found = _tabled_maxima(batch, tables, return_indices)
        else:
            found = _sliding_maxima(_as_floats(batch), window, return_indices)
    y, *places = (sliding.like_input(part, x, data_format) for part in found)
    y = ops.cast(y, x.dtype)
    return (y, ops.cast(places[0], index_type)) if places else y


def max_pool_with_sample_indices(
    x: Value,
    kernel_size: PerAxis,
    stride: PerAxis,
    pad_mode: PadMode,
    data_format: DataFormat = "NCHW",
) -> tuple[Value, Value]:
    """These indices count through a sample's channels too, in the order of x's axes."""
    sliding.require_batch("pooling", 2, x)
    batch = sliding.channels_first(x, data_format)
    window = Sliding.over(batch.shape[2:], kernel_size, stride, 1, pad_mode)
    y, places = _sliding_maxima(_as_floats(batch), window, with_indices=True)
    channel = ops.positions(batch.shape[1], 1, 4)
    if data_format == "NCHW":
        places = channel * math.prod(batch.shape[2:]) + places
    else:
        places = places * batch.shape[1] + channel
    y = ops.cast(y, x.dtype)
    return sliding.in_format(y, data_format), sliding.in_format(places, data_format)


def _plane_sums(images: Value, plane: ops.Window, averages: bool) -> Value:
    geometry = plane.kernel, plane.stride, plane.padding
    return ops.average_pool(images, *geometry) if averages else ops.SumPool(*geometry)(images)


def average_pool(
    rank: int,
    x: Value,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    pad_mode: PadMode = "pad",
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    divisor_override: int | None = None,
    data_format: DataFormat = "NCHW",
) -> Value:
    """What `ceil_mode` adds to the padding is never counted."""
    batch = sliding.as_batch("pooling", rank, x, data_format)
    size = batch.shape[2:]
    if not divisor_override and _is_one_window(size, kernel_size, pad_mode, padding):
        mean = numeric.mean(batch, tuple(range(2, batch.rank)), True)
        return sliding.like_input(mean, x, data_format)
    window = Sliding.over(size, kernel_size, stride or kernel_size, 1, pad_mode, padding)
    reach = window.rounding_up(size) if ceil_mode else window
    y = _as_floats(batch)
    if count_include_pad and not divisor_override:
        y = ops.pad(y, [(0, 0), (0, 0), *window.sides])
        beyond = ((0, a[1] - b[1]) for a, b in zip(reach.sides, window.sides, strict=True))
        reach = replace(reach, sides=tuple(beyond))
    pooled = functools.partial(_plane_sums, averages=not divisor_override)
    y = sliding.from_images(pooled(sliding.as_images(y), reach.last_plane()), y.shape)
    if rank == 3:
        y = _from_columns(pooled(_as_columns(y), reach.plane(0, None)), y)
    y = y / divisor_override if divisor_override else y
    return sliding.like_input(ops.cast(y, x.dtype), x, data_format)


@numeric.in_float32
def power_pool(
    rank: int,
    x: Value,
    norm_type: float,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    ceil_mode: bool = False,
) -> Value:
    """The p-th root of each window's sum of p-th powers. A partial window is scaled up."""
    if norm_type == 0:
        raise bad_value("'norm_type' must not be 0")
    powers = numeric.power(x, float(norm_type))
    mean = average_pool(rank, powers, kernel_size, stride, ceil_mode=ceil_mode)
    total = mean * math.prod(sliding.per_axis("kernel_size", kernel_size, rank))
    # The root has no slope at 0, which a window of rectified zeros would reach.
    is_zero = ops.equal(total, 0)
    root = numeric.power(ops.select(is_zero, 1, total), 1 / norm_type)
    return ops.select(is_zero, 0 if norm_type > 0 else math.inf, root)


def _adaptive_counts(rank: int, x: Value, output_size: Counts) -> Shape:
    if x.rank < rank or any(dims.same(extent, 0) for extent in x.shape[-rank:]):
        raise bad_value(f"adaptive pooling needs {rank} axes that are not empty, not {x.type}")
    wanted = listed(output_size) if isinstance(output_size, Value) else output_size
    given = wanted if isinstance(wanted, Sequence) else [wanted] * rank
    if len(given) == rank:
        given = [e if n is None else n for n, e in zip(given, x.shape[-rank:], strict=True)]
    return sliding.per_axis("output_size", [n for n in given if n is not None], rank)


@numeric.in_float32
def adaptive_average_pool(rank: int, x: Value, output_size: Counts) -> Value:
    """The windows cover each of the last axes as evenly as they can."""
    counts, x = _adaptive_counts(rank, x, output_size), numeric.floats(x)[0]
    if dims.same(counts, (1,) * rank):
        return numeric.mean(x, tuple(range(-rank, 0)), True)
    for axis, count in enumerate(counts, x.rank - rank):
        if (taps := dims.exact_quotient(x.shape[axis], count)) is not None:
            x = ops.reshape(x, replaced(x.shape, axis, count, taps))
            x = ops.reduce_sum(x * ops.quotient(1, taps, x.dtype), [axis + 1])
        else:
            x = weighted_along(x, axis, *grids.adaptive_windows(x.shape[axis], count))
    return x


def weighted_along(x: Value, axis: int, table: Value, shares: Value) -> Value:
    """For each row of a table of positions, the sum of those elements times their shares."""
    shares = ops.reshape(shares, shares.shape + (1,) * (x.rank - axis - 1))
    return ops.reduce_sum(ops.Gather(axis)(x, table) * ops.cast(shares, x.dtype), [axis + 1])


@numeric.in_float32
def adaptive_max_pool(
    rank: int,
    x: Value,
    output_size: Counts,
    return_indices: bool = False,
    index_type: DType = DType.I64,
) -> Maxima:
    """The windows cover each of the last axes as evenly as they can."""
    axes = list(enumerate(_adaptive_counts(rank, x, output_size), x.rank - rank))
    if return_indices:
        tables = [grids.adaptive_windows(x.shape[axis], count)[0] for axis, count in axes]
        y, places = _tabled_maxima(x, tables, with_indices=True)
        return y, ops.cast(places, index_type)
    for axis, count in reversed(axes):
        if (taps := dims.exact_quotient(x.shape[axis], count)) is not None:
            x = ops.reshape(x, replaced(x.shape, axis, count, taps))
            x = ops.ReduceMax((axis + 1,), share_ties=False)(x)
        else:
            x = maxima_along(x, axis, grids.adaptive_windows(x.shape[axis], count)[0])
    return x


def _unpooled_size(window: Sliding, counts: Shape, wanted: Sequence[int] | None) -> Shape:
    usual = tuple(
        (count - 1) * window.stride[axis] + window.kernel[axis] - sum(window.sides[axis])
        for axis, count in enumerate(counts)
    )
    size = tuple(wanted or usual)
    if len(size) != len(usual) or any(
        abs(a - b) > step or a < 1 for a, b, step in zip(size, usual, window.stride, strict=True)
    ):
        raise bad_value(f"the output size must be within a stride of {usual}, not {size}")
    return size


def max_unpool(
    rank: int,
    x: Value,
    indices: Value,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    output_size: Sequence[int] | None = None,
    data_format: DataFormat = "NCHW",
) -> Value:
    """Zeros, with each element at its index. The output size may be a whole shape."""
    if indices.shape != x.shape:
        raise bad_value(f"the indices, {indices.type}, need the shape of {x.type}")
    batch, indices = (sliding.as_batch("unpooling", rank, y, data_format) for y in (x, indices))
    if output_size and len(output_size) > rank:
        output_size = output_size[-rank:] if data_format[1] == "C" else output_size[-rank - 1 : -1]
    steps = stride if stride and any(sliding.per_axis("stride", stride, rank, 0)) else kernel_size
    window = Sliding.over(batch.shape[2:], kernel_size, steps, padding=padding)
    size = _unpooled_size(window, batch.shape[2:], output_size)
    planes, area = batch.shape[0] * batch.shape[1], math.prod(size)
    places = indexing.strict_positions(indices, area, "MaxUnpool")
    places = ops.reshape(places, (planes, math.prod(batch.shape[2:])))
    places = places + ops.positions(planes, 0, 2, DType.I64) * area
    y = _assigned(numeric.flat(batch), numeric.flat(places), planes * area)
    return sliding.like_input(ops.reshape(y, (*batch.shape[:2], *size)), x, data_format)


def _assigned(x: Value, places: Value, length: int) -> Value:
    """Of the elements for one place, the last stays. Each gets that place's gradient."""
    x, places = numeric.flip(x, [0]), numeric.flip(places, [0])
    stays = ops.equal(ops.FirstPositions(length)(places), ops.Iota(x.shape[0])())
    nothing = ops.select(numeric.is_finite(x), x - ops.stop_gradient(x), 0)
    return ops.ScatterAdd(length)(ops.select(stays, x, nothing), places)
