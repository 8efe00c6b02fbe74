"""Reading images and volumes at points that are data: grids, regions and displaced taps."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Literal

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Shape, Value
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.basics.argument_types import Integers
from gradloom.frontends.common.arrays.basics.randomness import RandomStream
from gradloom.frontends.common.arrays.shapes import join_split
from gradloom.frontends.common.arrays.spatial import convolutions, resampling, sliding
from gradloom.frontends.common.arrays.spatial.sliding import PerAxis, Sliding
from gradloom.frontends.common.arrays.statistics import moments
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.executables import contents

_Taps = list[tuple[Value, Value]]
"""Along one axis: whole coordinates, as floats, each with its weight."""
Border = Literal["zeros", "border", "reflection"]
Noise = Literal["uniform", "gaussian", "zero"]


def _linear_taps(points: Value) -> _Taps:
    below = ops.stop_gradient(ops.Floor()(points))
    return [(below, below + 1 - points), (below + 1, points - below)]


def _nearest_tap(whole: Value) -> _Taps:
    return [(ops.stop_gradient(whole), ops.constant(1, whole.dtype))]


def _cubic_taps(points: Value) -> _Taps:
    below = ops.stop_gradient(ops.Floor()(points))
    return [(below + n, resampling.cubic_weight(below + n - points)) for n in range(-1, 3)]


def _sampled(x: Value, image: Value, axes: Sequence[_Taps]) -> Value:
    """From a batch with its channels last, as (*points, channels). Outside, it is 0."""
    size = x.shape[1:-1]
    pixels = ops.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))
    terms = []
    for corner in itertools.product(*axes):
        row = ops.cast(image, DType.I64)
        for (place, _), extent in zip(corner, size, strict=True):
            is_inside = (place >= 0) & (place < extent)
            whole = ops.cast(ops.select(is_inside, place, 0), DType.I64)
            # A negative row stays negative, and gathers zeros.
            row = ops.select(is_inside, row * extent + whole, -1)
        weight = functools.reduce(operator.mul, (weight for _, weight in corner))
        terms.append(ops.Gather()(pixels, row) * numeric.expand(weight, weight.rank))
    return functools.reduce(operator.add, terms)


def _clipped(points: Value, extent: int) -> Value:
    """A point on an end has no gradient."""
    last = ops.cast(ops.constant(extent - 1, DType.I64), points.dtype)
    return ops.select(points <= 0, 0, ops.select(points >= last, last, points))


def _brought_inside(points: Value, extent: int, border: Border, align_corners: bool) -> Value:
    if border == "reflection" and extent > 1:
        edge, length = (0.0, extent - 1) if align_corners else (-0.5, extent)
        turns = ops.stop_gradient(ops.Floor()((points - edge) / (2 * length) + 0.5))
        points = ops.Abs()(points - edge - turns * (2 * length)) + edge
    return points if border == "zeros" else _clipped(points, extent)


@numeric.in_float32
def grid_sample(
    x: Value,
    grid: Value,
    mode: Literal["bilinear", "nearest", "bicubic"] = "bilinear",
    padding_mode: Border = "zeros",
    align_corners: bool = False,
) -> Value:
    """The grid's last axis holds coordinates from -1 to 1, the one for x's last axis first."""
    rank = x.rank - 2
    if rank not in (2, 3) or grid.rank != x.rank or grid.shape[:: rank + 1] != (x.shape[0], rank):
        raise bad_value(f"{grid.type} is no grid of points in the images or volumes of {x.type}")
    x, grid = numeric.floats(x, grid)

    def taps(extent: int, unit: Value) -> _Taps:
        inside = functools.partial(
            _brought_inside, extent=extent, border=padding_mode, align_corners=align_corners
        )
        points = (unit + 1) / 2 * (extent - 1) if align_corners else ((unit + 1) * extent - 1) / 2
        if mode == "bicubic":
            return [(inside(place), weight) for place, weight in _cubic_taps(points)]
        points = inside(points)
        return _linear_taps(points) if mode == "bilinear" else _nearest_tap(ops.Round()(points))

    axes = list(map(taps, x.shape[2:], reversed(join_split.unstack(grid, -1))))
    image = ops.positions(x.shape[0], 0, rank + 1)
    return sliding.channels_first(_sampled(sliding.in_format(x, "NHWC"), image, axes), "NHWC")


@numeric.in_float32
def affine_grid(theta: Value, size: Integers, align_corners: bool = False) -> Value:
    """For `grid_sample`: where each matrix sends the pixels of a batch of the given shape."""
    extents, rank = size[2:], len(size) - 2
    if rank not in (2, 3) or theta.shape != (size[0], rank, rank + 1):
        raise bad_value(f"{theta.type} is not an affine matrix for each sample of {list(size)}")
    theta = numeric.floats(theta)[0]
    *slopes, grid = (
        ops.reshape(x, (size[0], *[1] * rank, rank)) for x in join_split.unstack(theta, -1)
    )
    for axis, extent in enumerate(extents):
        steps = ops.cast(ops.positions(extent, axis, rank + 1), theta.dtype) * 2 - (extent - 1)
        length = max(extent - 1, 1) if align_corners else extent
        grid = grid + slopes[-1 - axis] * (steps / length)
    return grid


def _displaced_taps(x: Value, offsets: Value, window: Sliding, groups: int) -> Value:
    """As (batch, channels, *kernel, *windows).

    The offsets' channels are (across, down, factor), each for (group of channels, *kernel).
    """
    batch, channels, *size = x.shape
    counts = window.counts(x.shape[2:])
    wanted = (batch, 3 * groups * math.prod(window.kernel), *counts)
    if offsets.shape != wanted or channels % groups:
        raise bad_value(f"{groups} groups of {x.type} need offsets of {wanted}, not {offsets.type}")
    x, offsets = numeric.floats(x, offsets)
    parts = ops.split(offsets, 1, [wanted[1] // 3] * 3)
    across, down, factor = (
        ops.reshape(y, (batch * groups, *window.kernel, *counts)) for y in parts
    )
    rows, places = (ops.cast(window.places(n, counts[n]), x.dtype) for n in (0, 1))
    down = down + ops.reshape(rows, (rows.shape[0], 1, rows.shape[1], 1))
    across = across + numeric.expand(places, 1)
    images = sliding.in_format(ops.reshape(x, (batch * groups, channels // groups, *size)), "NHWC")
    image = ops.positions(batch * groups, 0, 5)
    y = _sampled(images, image, [_linear_taps(down), _linear_taps(across)])
    y = sliding.channels_first(y * numeric.expand(factor, 5), "NHWC")
    return ops.reshape(y, (batch, channels, *window.kernel, *counts))


@numeric.in_float32
def deformed_windows(
    x: Value,
    offsets: Value,
    kernel_size: PerAxis,
    stride: PerAxis,
    padding: PerAxis,
    dilation: PerAxis = 1,
    deformable_groups: int = 1,
) -> Value:
    """Images in which the windows, with their taps displaced and scaled, lie side by side."""
    sliding.require_batch("a deformable convolution", 2, x, offsets)
    window = Sliding.over(x.shape[2:], kernel_size, stride, dilation, padding=padding)
    y = ops.transpose(_displaced_taps(x, offsets, window, deformable_groups), (0, 1, 4, 2, 5, 3))
    return ops.reshape(y, (*x.shape[:2], math.prod(y.shape[2:4]), math.prod(y.shape[4:])))


@numeric.in_float32
def deformable_convolve(
    x: Value,
    weight: Value,
    offsets: Value,
    kernel_size: PerAxis,
    stride: PerAxis,
    padding: PerAxis,
    bias: Value | None = None,
    dilation: PerAxis = 1,
    groups: int = 1,
    deformable_groups: int = 1,
) -> Value:
    """A convolution in which each tap of each window is displaced and scaled."""
    if weight.shape[2:] != sliding.per_axis("kernel_size", kernel_size, 2):
        raise bad_value(f"{weight.type} is not filters of size {kernel_size}")
    tiled = deformed_windows(x, offsets, kernel_size, stride, padding, dilation, deformable_groups)
    return convolutions.convolve(2, tiled, weight, bias, kernel_size, groups=groups)


def _along_rows_and_columns(down: _Taps, across: _Taps) -> list[_Taps]:
    """From taps of shape (region, point) to those for a grid of points in each region."""
    return [
        [(numeric.expand(place, axis), numeric.expand(weight, axis)) for place, weight in taps]
        for axis, taps in ((2, down), (1, across))
    ]


def _bin_taps(start: Value, length: Value, bins: int, samples: int, extent: int) -> _Taps:
    """For evenly spaced points in each bin, whose weights add up to 1."""
    step = length / bins
    count = ops.constant(samples, step.dtype)
    if samples <= 0:
        count = ops.maximum(-ops.Floor()(-step), 1)
        samples = int(contents(count).max(initial=1))
    numbers = ops.Iota(bins * samples)()
    whole = ops.FloorDiv()(numbers, samples)
    within = ops.cast(numbers - whole * samples, step.dtype)
    points = start + step * ops.cast(whole, step.dtype) + (within + 0.5) * step / count
    share = ops.select((within < count) & (points >= -1) & (points <= extent), 1 / count, 0)
    return [(place, weight * share) for place, weight in _linear_taps(_clipped(points, extent))]


@numeric.in_float32
def align_regions(
    x: Value,
    rois: Value,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sample_num: int = 2,
    roi_end_mode: int = 1,
) -> Value:
    """RoIAlign, of regions (image, left, top, right, bottom). `roi_end_mode` extends their ends.

    Without a number of samples for each bin's side, there is about one for each pixel.
    """
    sliding.require_batch("ROIAlign", 2, x)
    if rois.rank != 2 or rois.shape[1] != 5 or roi_end_mode not in (0, 1):
        raise bad_value(f"ROIAlign needs rows of 5 numbers, not {rois.type}, and a mode of 0 or 1")
    x, rois = numeric.floats(x, ops.stop_gradient(rois))
    image, left, top, right, bottom = ops.split(rois, 1, [1] * 5)
    bins = sliding.per_axis("the pooled size", (pooled_height, pooled_width), 2)

    def taps(first: Value, last: Value, count: int, extent: int) -> _Taps:
        start = first * spatial_scale
        length = (last + roi_end_mode) * spatial_scale - start
        length = length if roi_end_mode else ops.maximum(length, 1)
        return _bin_taps(start, length, count, sample_num, extent)

    axes = _along_rows_and_columns(*map(taps, (top, left), (bottom, right), bins, x.shape[2:]))
    image = indexing.strict_positions(ops.cast(image, DType.I64), x.shape[0], "ROIAlign")
    y = _sampled(sliding.in_format(x, "NHWC"), numeric.expand(image, 2), axes)
    regions, rows, across, channels = y.shape
    by_bin = regions, bins[0], rows // bins[0], bins[1], across // bins[1], channels
    return sliding.channels_first(ops.reduce_sum(ops.reshape(y, by_bin), (2, 4)), "NHWC")


def _towards_zero(x: Value) -> Value:
    return ops.cast(ops.cast(x, DType.I32), x.dtype)


def crop_and_resize(
    x: Value,
    boxes: Value,
    indices: Value,
    crop_size: Integers,
    method: Literal["bilinear", "nearest", "bilinear_v2"] = "bilinear",
    extrapolation_value: float = 0.0,
) -> Value:
    """Of NHWC images, as float32. A box is (top, left, bottom, right), from 0 to 1.

    "bilinear_v2" cuts out whole pixels, and aligns their centres with the result's. Beyond the
    image it repeats the edge, where the others give `extrapolation_value`.
    """
    sliding.require_batch("crop_and_resize", 2, x)
    if boxes.rank != 2 or boxes.shape[1] != 4 or indices.shape != boxes.shape[:1]:
        raise bad_value(f"{boxes.type} and {indices.type} are not boxes with an image each")
    x, boxes = numeric.widened(x), ops.cast(boxes, numeric.widened(x).dtype)
    top, left, bottom, right = ops.split(boxes, 1, [1] * 4)
    counts, axes, are_inside = sliding.per_axis("crop_size", crop_size, 2), [], []
    for first, last, count, extent in zip(
        (top, left), (bottom, right), counts, x.shape[1:3], strict=True
    ):
        steps = ops.cast(ops.Iota(count)(), x.dtype)
        points = first * (extent - 1) + steps * ((last - first) * (extent - 1) / max(count - 1, 1))
        points = points if count > 1 else (first + last) * 0.5 * (extent - 1)
        are_inside.append((points >= 0) & (points <= extent - 1))
        if method == "bilinear_v2":
            start, end = (_towards_zero(edge * extent) for edge in (first, last))
            length = ops.maximum(end - start + 1, 1)
            points = start + ops.Clamp()((steps + 0.5) * length / count - 0.5, 0, length - 1)
            points = _clipped(points, extent)
        nearest = ops.stop_gradient(ops.Floor()(points + 0.5))
        axes.append([(nearest, nearest * 0 + 1)] if method == "nearest" else _linear_taps(points))
    image = ops.along(indexing.strict_positions(indices, x.shape[0], "crop_and_resize"), 0, 3)
    y = _sampled(x, image, _along_rows_and_columns(*axes))
    if method != "bilinear_v2":
        is_inside = numeric.expand(are_inside[0], 2) & numeric.expand(are_inside[1], 1)
        y = ops.select(numeric.expand(is_inside, 3), y, extrapolation_value)
    return ops.cast(y, DType.F32)


def central_crop(x: Value, central_fraction: float) -> Value:
    """At least that fraction of the last two axes."""
    sliding.as_batch("CentralCrop", 2, x)
    if not 0 < central_fraction <= 1:
        raise bad_value(f"'central_fraction' must be above 0 and at most 1: {central_fraction}")
    for axis in (x.rank - 2, x.rank - 1):
        extent = int(x.shape[axis])
        margin = int((extent - extent * central_fraction) / 2)
        x = ops.narrow(x, axis, margin, extent - 2 * margin)
    return x


def _noise_like(x: Value, noise: Noise, shape: Shape, stream: RandomStream) -> Value:
    """With each image's range, or with the moments of each of its channels."""
    x = ops.stop_gradient(numeric.widened(x))
    if noise == "uniform":
        low, high = (op((1, 2, 3)).keeping_axes(x) for op in (ops.ReduceMin, ops.ReduceMax))
        return low + numeric.multiply(high - low, stream.uniform(shape))
    if noise == "gaussian":
        deviation, mean = moments.deviation_and_mean(x, (1, 2), keep_dims=True)
        return mean + numeric.multiply(deviation, stream.normal(shape))
    return ops.constant(0, x.dtype)


def glimpses(
    x: Value,
    size: Integers,
    offsets: Value,
    centered: bool,
    normalized: bool,
    noise: Noise,
    stream: RandomStream,
) -> Value:
    """A window of each NHWC image, around its (row, column). Outside the image it has noise."""
    sliding.require_batch("ExtractGlimpse", 2, x)
    if offsets.shape != (x.shape[0], 2):
        raise bad_value(f"{offsets.type} is not a row and a column for each image of {x.type}")
    size = sliding.per_axis("size", size, 2)
    around = _noise_like(x, noise, (x.shape[0], *size, x.shape[3]), stream)
    x, offsets = numeric.floats(x, ops.stop_gradient(offsets))
    axes = []
    for centre, count, extent in zip(
        ops.split(offsets, 1, [1, 1]), size, x.shape[1:3], strict=True
    ):
        centre = centre * extent if normalized else centre
        centre = (centre + extent) / 2 if centered else centre
        places = ops.cast(centre - count / 2, DType.I32) + ops.Iota(count)()
        axes.append([(ops.cast(places, x.dtype), ops.full(x.type.with_shape((1, 1)), 1))])
    taps, image = _along_rows_and_columns(*axes), ops.positions(x.shape[0], 0, 3)
    is_inside = _sampled(ops.full(x.type.with_shape((*x.shape[:3], 1)), 1), image, taps) > 0
    return ops.select(is_inside, _sampled(x, image, taps), ops.cast(around, x.dtype))
