"""Colours of images, and measures of how alike two images are."""

import math
from collections.abc import Sequence

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.compiler.ops.type_rules import replaced
from gradloom.frontends.common.arrays.basics import division, numeric
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.spatial import sliding, subsampling
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.known import Known


def _three_channels(x: Value) -> list[Value]:
    if x.shape[-1:] != (3,):
        raise bad_value(f"colours need a last axis of 3, not {x.type}")
    return ops.split(numeric.floats(x)[0], x.rank - 1, [1, 1, 1])


@numeric.in_float32
def rgb_to_hsv(x: Value) -> Value:
    """Along the last axis. A hue is a share of a full turn."""
    red, green, blue = _three_channels(x)
    value = ops.maximum(ops.maximum(red, green), blue)
    chroma = value - ops.minimum(ops.minimum(red, green), blue)
    beyond_red = ops.select(green >= value, blue - red + 2 * chroma, red - green + 4 * chroma)
    hue = division.share(ops.select(red >= value, green - blue, beyond_red), 6 * chroma)
    return ops.Concat(x.rank - 1)(
        ops.select(hue < 0, hue + 1, hue), division.share(chroma, value), value
    )


@numeric.in_float32
def hsv_to_rgb(x: Value) -> Value:
    """Along the last axis."""
    hue, saturation, value = _three_channels(x)
    sector = numeric.remainder(hue * 6 + Known(np.array([5, 3, 1], hue.dtype.numpy)), 6)
    return value - value * saturation * ops.Clamp()(ops.minimum(sector, 4 - sector), 0, 1)


@numeric.in_float32
def adjust_hue(x: Value, delta: Operand) -> Value:
    """Of RGB colours along the last axis."""
    hue, *rest = _three_channels(rgb_to_hsv(x))
    return hsv_to_rgb(ops.Concat(x.rank - 1)(hue + numeric.as_value(delta, hue.dtype), *rest))


@numeric.in_float32
def adjust_saturation(x: Value, scale: Operand) -> Value:
    """Of RGB colours along the last axis."""
    hue, saturation, value = _three_channels(rgb_to_hsv(x))
    saturation = ops.Clamp()(saturation * numeric.as_value(scale, hue.dtype), 0, 1)
    return hsv_to_rgb(ops.Concat(x.rank - 1)(hue, saturation, value))


def image_gradients(x: Value) -> tuple[Value, Value]:
    """Each pixel's difference to the next one down, and across. The last has 0."""
    sliding.require_batch("ImageGradients", 2, x)

    def along(axis: int) -> Value:
        here, following = (ops.narrow(x, axis, n, x.shape[axis] - 1) for n in (0, 1))
        return ops.Pad((0,) * 4, (1,) * 4, x.shape)(following - here)

    return along(2), along(3)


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


def _in_unit_range(x: Value, other: Value, max_val: float) -> tuple[Value, Value]:
    sliding.require_batch("comparing images", 2, x, other)
    if x.shape != other.shape or max_val <= 0:
        raise bad_value(f"cannot compare {x.type} and {other.type} with max_val={max_val}")
    dtype = DType.F64 if x.dtype is DType.F64 else DType.F32
    return ops.cast(x, dtype) / max_val, ops.cast(other, dtype) / max_val


def peak_signal_to_noise(x: Value, other: Value, max_val: float = 1.0) -> Value:
    """For each pair of images, in decibels."""
    x, other = _in_unit_range(x, other, max_val)
    return ops.log(numeric.mean((x - other) * (x - other), (1, 2, 3), False)) * (-10 / math.log(10))


def _blurred(x: Value, size: int, sigma: float) -> Value:
    """By a Gaussian, where it fits into the image."""
    bell = np.exp(-0.5 * ((np.arange(size) - (size - 1) / 2) / sigma) ** 2)
    for axis in (2, 3):
        taps = ops.reshape(Known(bell / bell.sum()), replaced((1,) * 4, axis, size))
        filters = ops.broadcast(ops.cast(taps, x.dtype), (x.shape[1], *taps.shape[1:]))
        x = ops.Conv(groups=x.shape[1])(x, filters)
    return x


def _similarities(
    x: Value, y: Value, size: int, sigma: float, k1: float, k2: float
) -> tuple[Value, Value]:
    """For each channel of each image: the whole similarity, and that without the luminance."""
    if size < 1 or sigma <= 0:
        raise bad_value(f"the filter's size and sigma must be positive, not {size} and {sigma}")
    mean_x, mean_y, products, squares = (
        _blurred(part, size, sigma) for part in (x, y, x * y, x * x + y * y)
    )
    mixed, own = mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
    luminance = (2 * mixed + k1**2) / (own + k1**2)
    structure = (2 * (products - mixed) + k2**2) / (squares - own + k2**2)
    whole = numeric.mean(luminance * structure, (2, 3), False)
    return whole, numeric.mean(structure, (2, 3), False)


def structural_similarity(
    x: Value,
    other: Value,
    max_val: float = 1.0,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Value:
    """SSIM (Wang and others, 2004), for each pair of images."""
    x, other = _in_unit_range(x, other, max_val)
    return numeric.mean(_similarities(x, other, filter_size, filter_sigma, k1, k2)[0], 1, False)


def multiscale_similarity(
    x: Value,
    other: Value,
    max_val: float,
    power_factors: Sequence[float],
    filter_size: int,
    filter_sigma: float,
    k1: float,
    k2: float,
) -> Value:
    """MS-SSIM, for each pair of images. They are halved for each factor after the first."""
    x, other = _in_unit_range(x, other, max_val)
    product = ops.full(x.type.with_shape(x.shape[:2]), 1)
    for level, power in enumerate(power_factors, 1):
        if level > 1:
            x, other = (subsampling.average_pool(2, images, 2) for images in (x, other))
        whole, structure = _similarities(x, other, filter_size, filter_sigma, k1, k2)
        term = whole if level == len(power_factors) else structure
        product = product * ops.Pow()(ops.Relu()(term), power)
    return numeric.mean(product, 1, False)
