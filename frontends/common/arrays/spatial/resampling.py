"""Resizing sequences, images and volumes, one axis at a time."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Shape, Value, dims
from gradloom.compiler.ops.type_rules import replaced
from gradloom.frontends.common.arrays.basics import grids, numeric
from gradloom.frontends.common.arrays.basics.argument_types import Integers
from gradloom.frontends.common.arrays.spatial import sliding, window_pooling
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.executables import contents
from gradloom.frontends.common.tracing.known import Known

Filter = Literal["nearest", "linear", "cubic", "tabled cubic"]
"""The cubic is PyTorch's, and the tabled one TensorFlow's."""
Alignment = Literal["corners", "centres", "origins"]
Mode = Literal["nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic", "area"]
Kernel = Literal[
    "lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"
]
Factors = float | Sequence[float] | Value

_TABLE_STEPS = 1024
_LARGEST_DIVISOR = 1024
"""A factor with a longer fraction, such as 0.3, needs the rounding of floats."""


def _repeats(sources: Value, extent: int, rule: str) -> int | None:
    """How often these positions repeat each element, if that is all they do."""
    times = dims.exact_quotient(sources.shape[0], extent)
    if times is None or dims.is_symbolic(times):
        return None
    if not isinstance(sources, Known):
        return None if rule == "corners" else times
    return times if np.array_equal(sources.array, np.arange(extent).repeat(times)) else None


def _nearest(x: Value, axis: int, count: int, rule: str, scale: float | None) -> Value:
    extent = x.shape[axis]
    sources = grids.samples(extent, count, rule, 0 if rule == "origins" else 0.5, scale)[0]
    if scale or not (times := _repeats(sources, extent, rule)):
        return ops.Gather(axis)(x, sources)
    spread = ops.broadcast(numeric.expand(x, axis + 1), replaced(x.shape, axis, extent, times))
    return ops.reshape(spread, replaced(x.shape, axis, count))


def _linear(x: Value, axis: int, count: int, rule: str, scale: float | None) -> Value:
    scale = None if scale and count == x.shape[axis] else scale  # As in PyTorch, it is copied.
    sources, following, share = grids.samples(x.shape[axis], count, rule, 0, scale)
    share = ops.along(ops.cast(share, x.dtype), axis, x.rank)
    below, above = ops.Gather(axis)(x, sources), ops.Gather(axis)(x, following)
    return below + (above - below) * share


def cubic_weight(distance: Value, slope: float = -0.75) -> Value:
    """Keys' kernel, for distances up to 2. It has the given slope at 1."""
    d = ops.Abs()(distance)
    near, far = ((slope + 2) * d - (slope + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * slope
    return ops.select(d < 1, near, far)


def _cubic(x: Value, axis: int, points: Value, is_tabled: bool, drops_outside: bool) -> Value:
    """Taps outside the axis repeat its ends, or else the others share their weight."""
    whole = ops.Floor()(points := numeric.expand(points, 1))
    fraction, offsets = points - whole, ops.cast(ops.positions(4, 1, 2), DType.F64) - 1
    if is_tabled:
        fraction = ops.Round()(fraction * _TABLE_STEPS) / _TABLE_STEPS
    shares = cubic_weight(offsets - fraction, -0.5 if drops_outside else -0.75)
    places = ops.cast(whole + offsets, DType.I32)
    inside = ops.minimum(ops.maximum(places, 0), x.shape[axis] - 1)
    if drops_outside:
        shares = ops.select(ops.equal(inside, places), shares, 0)
        shares = shares / ops.ReduceSum((1,)).keeping_axes(shares)
    return window_pooling.weighted_along(x, axis, inside, shares)


@numeric.in_float32
def resized(
    x: Value, size: Shape, filter: Filter, rule: Alignment, scales: Sequence[float | None] = ()
) -> Value:
    """Resamples the last axes. A scale stands in for the ratio of an axis's two lengths."""
    size = sliding.per_axis("size", size, len(size))
    y = x if filter == "nearest" else numeric.floats(x)[0]
    for axis, count in enumerate(size, x.rank - len(size)):
        scale = scales[axis - x.rank] if scales else None
        if filter in ("nearest", "linear"):
            y = (_nearest if filter == "nearest" else _linear)(y, axis, count, rule, scale)
        else:
            points = grids.sample_points(x.shape[axis], count, rule, scale)
            is_tabled = filter == "tabled cubic"
            y = _cubic(y, axis, points, is_tabled, drops_outside=is_tabled and rule == "centres")
    return y


def resize_images(
    filter: Filter,
    x: Value,
    size: Integers,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Value:
    """With neither option, the first pixels of the two grids coincide."""
    sliding.require_batch("resizing", 2, x)
    if align_corners and half_pixel_centers:
        raise bad_value("'align_corners' and 'half_pixel_centers' exclude each other")
    rule: Alignment = "corners" if align_corners else "centres" if half_pixel_centers else "origins"
    return resized(x, sliding.per_axis("size", size, 2), filter, rule)


def _scaled(extent: int, factor: float) -> tuple[int, float | None]:
    """The new extent, and the factor unless it is exactly the ratio of the two."""
    times, parts = float(factor).as_integer_ratio()
    if dims.is_symbolic(extent) and parts <= _LARGEST_DIVISOR:
        return extent * times // parts, None if parts == 1 else factor
    count = math.floor(int(extent) * factor)
    return count, None if count == int(extent) * factor else factor


def scaled_size(
    x: Value, size: Shape | None, scale_factor: Factors | None
) -> tuple[Shape, list[float | None]]:
    """The new extents, with any scales for `resized`."""
    extents, wanted = x.shape[2:], size if scale_factor is None else scale_factor
    if wanted is None or (size is not None and scale_factor is not None):
        raise bad_value("give exactly one of 'size' and 'scale_factor'")
    wanted = contents(wanted).tolist() if isinstance(wanted, Value) else wanted
    given = list(wanted) if isinstance(wanted, Sequence) else [wanted]
    if len(given) not in (1, len(extents)) or not extents:
        raise bad_value(f"{given} does not have a number for each axis of {list(extents)}")
    times = len(extents) // len(given)
    if size is not None:
        return size * times, []
    found = list(map(_scaled, extents, given * times))
    return tuple(count for count, _ in found), [scale for _, scale in found]


def interpolate(
    x: Value,
    size: Integers | None = None,
    scale_factor: Factors | None = None,
    mode: Mode = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    *,
    cubic: Filter = "cubic",
) -> Value:
    """Resizes the axes after the batch and the channels."""
    counts, scales = scaled_size(x, size, scale_factor)
    scales = [] if recompute_scale_factor else scales
    if mode == "area":
        return window_pooling.adaptive_average_pool(len(counts), x, counts)
    if mode in ("nearest", "nearest-exact"):
        return resized(x, counts, "nearest", "origins" if mode == "nearest" else "centres", scales)
    filter = cubic if mode == "bicubic" else "linear"
    return resized(x, counts, filter, "corners" if align_corners else "centres", scales)


def resize_by_area(x: Value, size: Integers, align_corners: bool = False) -> Value:
    """Of NHWC images, as float32. Each new pixel is the mean of the area that it covers."""
    sliding.require_batch("resizing", 2, x)
    y = ops.cast(x, DType.F32)
    for axis, count in enumerate(map(int, sliding.per_axis("size", size, 2)), 1):
        extent, ends = int(x.shape[axis]), int(align_corners and count > 1)
        width = (extent - ends) / (count - ends)
        starts = np.arange(count)[:, None] * width
        places = np.floor(starts) + np.arange(math.ceil(width) + 1)
        covered = np.minimum(places + 1, starts + width) - np.maximum(places, starts)
        shares = covered.clip(0) / width if width else places == 0
        table = Known(np.minimum(places, extent - 1).astype(np.int32))
        y = window_pooling.weighted_along(y, axis, table, Known(shares))
    return y


def _kernel_weight(kernel: Kernel, d: Value) -> Value:
    """At these distances, which are not negative."""
    if kernel.startswith("lanczos"):
        radius, angle = int(kernel[-1]), ops.maximum(d, 1e-6) * math.pi
        lobes = ops.Sin()(angle) * ops.Sin()(angle / radius) * radius / (angle * angle)
        return ops.select(d < radius, lobes, 0)
    if kernel == "gaussian":
        return ops.select(d < 1.5, ops.exp(d * d * -2), 0)
    if kernel == "box":
        return (ops.sign(0.5 - d) + 1) / 2
    if kernel == "triangle":
        return ops.maximum(1 - d, 0)
    near, far = (7 * d - 12) * d * d / 6 + 8 / 9, ((36 - 7 * d) * d - 60) * d / 18 + 16 / 9
    cubic = cubic_weight(d, -0.5) if kernel == "keyscubic" else ops.select(d < 1, near, far)
    return ops.select(d < 2, cubic, 0)


def scale_and_translate(
    x: Value,
    size: Integers,
    scale: Value,
    translation: Value,
    kernel_type: Kernel = "lanczos3",
    antialias: bool = True,
) -> Value:
    """Of NHWC images, as float32. What comes from outside them is 0."""
    sliding.require_batch("ScaleAndTranslate", 2, x)
    if scale.shape != (2,) or translation.shape != (2,):
        raise bad_value(f"{scale.type} and {translation.type} need a number for each of two axes")
    y = ops.cast(x, DType.F32)
    for axis, count in enumerate(sliding.per_axis("size", size, 2), 1):
        factor, shift = (
            ops.cast(ops.narrow(ops.stop_gradient(pair), 0, axis - 1, 1), DType.F32)
            for pair in (scale, translation)
        )
        points = (ops.cast(ops.positions(count, 0, 2), DType.F32) + 0.5 - shift) / factor
        distances = ops.Abs()(ops.cast(ops.Iota(x.shape[axis])(), DType.F32) + 0.5 - points)
        distances = distances * ops.minimum(factor, 1) if antialias else distances
        shares = _kernel_weight(kernel_type, distances)
        total = ops.ReduceSum((1,)).keeping_axes(shares)
        is_inside = (points >= 0) & (points <= x.shape[axis]) & ~ops.equal(total, 0)
        shares = ops.select(is_inside, shares / total, 0)
        y = numeric.matmul(numeric.move_axis(y, axis, 3), shares, transpose_b=True)
        y = numeric.move_axis(y, 3, axis)
    return y
