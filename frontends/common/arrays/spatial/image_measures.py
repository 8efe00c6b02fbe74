"""Measures of images: their gradients, and how alike two of them are."""

import math
from collections.abc import Sequence

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.compiler.ops.type_rules import replaced
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.spatial import sliding, window_pooling
from gradloom.frontends.common.script.location import bad_value
from gradloom.frontends.common.tracing.known import Known


def image_gradients(x: Value) -> tuple[Value, Value]:
    """Each pixel's difference to the next one down, and across. The last has 0."""
    sliding.require_batch("ImageGradients", 2, x)

    def along(axis: int) -> Value:
        here, following = (ops.narrow(x, axis, n, x.shape[axis] - 1) for n in (0, 1))
        return ops.Pad((0,) * 4, (1,) * 4, x.shape)(following - here)

    return along(2), along(3)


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
            x, other = (window_pooling.average_pool(2, images, 2) for images in (x, other))
        whole, structure = _similarities(x, other, filter_size, filter_sigma, k1, k2)
        term = whole if level == len(power_factors) else structure
        product = product * ops.Pow()(ops.Relu()(term), power)
    return numeric.mean(product, 1, False)
