"""The contents of sliding windows: laying them out, and adding them up again."""

import math
from typing import Literal

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.argument_types import Integers
from gradloom.frontends.common.arrays.spatial import sliding
from gradloom.frontends.common.arrays.spatial.sliding import PadMode, PerAxis, Sliding
from gradloom.frontends.common.script.location import bad_value


def _windows(x: Value, window: Sliding) -> Value:
    """As (batch, channels, tap, *windows)."""
    rank = len(window.kernel)
    for axis in reversed(range(rank)):
        x = window.taps(axis, x, 2 + axis)
    x = ops.transpose(x, (0, 1, *range(2, x.rank, 2), *range(3, x.rank, 2)))
    return ops.reshape(x, (*x.shape[:2], math.prod(window.kernel), *x.shape[-rank:]))


def image_to_columns(
    x: Value, kernel_size: PerAxis, dilation: PerAxis = 1, padding: PerAxis = 0, stride: PerAxis = 1
) -> Value:
    """Each window of the images, as (batch, channels, tap, window)."""
    sliding.require_batch("unfolding", 2, x)
    y = _windows(x, Sliding.over(x.shape[2:], kernel_size, stride, dilation, padding=padding))
    return ops.reshape(y, (*y.shape[:3], y.shape[3] * y.shape[4]))


def windows_by_tap(
    x: Value,
    kernel_size: PerAxis,
    pad_mode: PadMode,
    padding: PerAxis,
    stride: PerAxis,
    dilation: PerAxis,
) -> Value:
    """Each window of the images, as (channels, *kernel, batch, *windows)."""
    sliding.require_batch("unfolding", 2, x)
    window = Sliding.over(x.shape[2:], kernel_size, stride, dilation, pad_mode, padding)
    y = numeric.move_axis(_windows(x, window), 0, 2)
    return ops.reshape(y, (y.shape[0], *window.kernel, *y.shape[2:]))


def columns_to_image(
    x: Value,
    output_size: Integers,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: PerAxis = 0,
    stride: PerAxis = 1,
) -> Value:
    """Adds up overlapping windows, given as (batch, channels, tap, window)."""
    size = sliding.per_axis("output_size", output_size, 2)
    window = Sliding.over(size, kernel_size, stride, dilation, padding=padding)
    counts = window.counts(size)
    if x.rank != 4 or x.shape[2:] != (math.prod(window.kernel), math.prod(counts)):
        raise bad_value(f"{x.type} does not hold {counts} windows of size {window.kernel}")
    y = ops.reshape(numeric.numbers(x)[0], (*x.shape[:2], *window.kernel, *counts))
    y = ops.transpose(y, (0, 1, 2, 4, 3, 5))
    for axis, extent in enumerate(size):
        y = window.overlapped(axis, y, 2 + axis, extent)
    return ops.cast(y, x.dtype)


def unfold(
    x: Value, kernel_size: PerAxis, dilation: PerAxis = 1, padding: PerAxis = 0, stride: PerAxis = 1
) -> Value:
    """Each window of the images, as (batch, channels * taps, window). The batch may be absent."""
    y = image_to_columns(
        sliding.as_batch("unfolding", 2, x), kernel_size, dilation, padding, stride
    )
    return ops.reshape(y, (*x.shape[:-3], y.shape[1] * y.shape[2], y.shape[3]))


def fold(
    x: Value,
    output_size: Integers,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: PerAxis = 0,
    stride: PerAxis = 1,
) -> Value:
    """Adds up overlapping windows, given as `unfold` gives them."""
    taps = math.prod(sliding.per_axis("kernel_size", kernel_size, 2))
    if x.rank not in (2, 3) or x.shape[-2] % taps:
        raise bad_value(f"{x.type} is not (batch, channels * {taps} taps, windows)")
    columns = ops.reshape(x, (math.prod(x.shape[:-2]), x.shape[-2] // taps, taps, x.shape[-1]))
    y = columns_to_image(columns, output_size, kernel_size, dilation, padding, stride)
    return ops.reshape(y, (*x.shape[:-2], *y.shape[1:]))


def patches_as_channels(
    rank: int,
    x: Value,
    kernel_size: PerAxis,
    stride: PerAxis,
    dilation: PerAxis = 1,
    pad_mode: Literal["same", "valid"] = "valid",
) -> Value:
    """Each window becomes a pixel, with all channels of its first tap, then of its second..."""
    sliding.require_batch("extracting patches", rank, x)
    window = Sliding.over(x.shape[2:], kernel_size, stride, dilation, pad_mode)
    y = numeric.move_axis(_windows(x, window), 2, 1)
    return ops.reshape(y, (y.shape[0], y.shape[1] * y.shape[2], *y.shape[3:]))


@numeric.in_float32
def dilate(
    x: Value,
    weight: Value,
    stride: PerAxis,
    dilation: PerAxis,
    pad_mode: Literal["same", "valid"] = "same",
) -> Value:
    """Grey-scale dilation: each window's largest sum of a pixel and the channel's weight there."""
    sliding.require_batch("dilation", 2, x)
    if weight.rank != 3 or weight.shape[0] != x.shape[1]:
        raise bad_value(f"{weight.type} is not a window for each channel of {x.type}")
    window = Sliding.over(x.shape[2:], weight.shape[1:], stride, dilation, pad_mode)
    heights = ops.reshape(weight, (weight.shape[0], math.prod(window.kernel), 1, 1))
    sums = numeric.add(_windows(x, window), heights)
    is_inside = _windows(ops.full(sums.type.with_shape((1, 1, *x.shape[2:])), 1), window) > 0
    largest = ops.ReduceMax((2,), share_ties=False)
    return largest(ops.select(is_inside, sums, largest.identity(sums.dtype)))
