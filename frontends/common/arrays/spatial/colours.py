"""Conversions between RGB and HSV, and adjustments that go through HSV."""

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.common.arrays.basics import division, numeric
from gradloom.frontends.common.arrays.basics.numeric import Operand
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
