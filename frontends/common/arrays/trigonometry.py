"""Trigonometric and hyperbolic functions that are composed from IR ops."""

import functools
import math

from gradloom.compiler import ops
from gradloom.compiler.ir import Value


def arctan(x: Value) -> Value:
    """Three halvings of the angle leave it small enough for a short series."""
    far = ops.Abs()(x) > 1
    t = ops.select(far, -1 / ops.select(far, x, 1), x)
    for _ in range(3):
        t = t / (1 + ops.sqrt(1 + t * t))
    series = functools.reduce(lambda s, n: 1 / n - t * t * s, range(13, 0, -2), t * 0)
    return 8 * t * series + ops.select(far, ops.sign(x) * (math.pi / 2), 0)


def arcsinh(x: Value) -> Value:
    side = 1 - 2 * ops.cast(x < 0, x.dtype)
    return side * ops.log(x * side + ops.sqrt(x * x + 1))


def angle(y: Value, x: Value) -> Value:
    steep = ops.Abs()(y) > ops.Abs()(x)
    over, under = ops.select(steep, -x, y), ops.select(steep, y, x)
    side = 1 - 2 * ops.cast(y < 0, y.dtype)
    base = ops.select(steep, side * (math.pi / 2), ops.select(x < 0, side * math.pi, 0))
    return base + arctan(over / ops.select(ops.equal(under, 0), 1, under))


def arcsin(x: Value) -> Value:
    return angle(x, ops.sqrt((1 - x) * (1 + x)))


def arccos(x: Value) -> Value:
    return angle(ops.sqrt((1 - x) * (1 + x)), x)


def arctanh(x: Value) -> Value:
    return (ops.Log1p()(x) - ops.Log1p()(-x)) * 0.5


def tan(x: Value) -> Value:
    return ops.Sin()(x) / ops.Cos()(x)


def sinh(x: Value) -> Value:
    return (ops.Expm1()(x) - ops.Expm1()(-x)) * 0.5


def cosh(x: Value) -> Value:
    return (ops.exp(x) + ops.exp(-x)) * 0.5
