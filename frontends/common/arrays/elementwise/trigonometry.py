"""Trigonometric and hyperbolic functions that are composed from IR ops."""

import functools
import math

from gradloom.compiler import ops
from gradloom.compiler.ir import Value

_ONE_SIDED = 20
"""From here on, exp(-x) is lost beside exp(x) in float64."""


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
    far = x * side > 1
    # Each form gets a harmless operand where it is not used, or its slope there could be NaN.
    small, large = ops.select(far, 0, x * side), ops.select(far, x * side, 1)
    near_zero = ops.Log1p()(small + small * small / (1 + ops.sqrt(1 + small * small)))
    inverse = 1 / large
    beyond = ops.log(large) + ops.Log1p()(ops.sqrt(1 + inverse * inverse))
    return side * ops.select(far, beyond, near_zero)


def arccosh(x: Value) -> Value:
    bounded = ops.minimum(x, 2**30)  # From here on the root is one.
    return ops.log(x) + ops.Log1p()(ops.sqrt(bounded - 1) * ops.sqrt(bounded + 1) / bounded)


def _has_minus_sign(x: Value) -> Value:
    return (x < 0) | (1 / x < 0)


def angle(y: Value, x: Value) -> Value:
    """As C's `atan2`, for signed zeros and infinities too."""
    endless = ops.equal(ops.Abs()(x), math.inf) & ops.equal(ops.Abs()(y), math.inf)
    y, x = ops.select(endless, ops.sign(y), y), ops.select(endless, ops.sign(x), x)
    steep = ops.Abs()(y) > ops.Abs()(x)
    over, under = ops.select(steep, -x, y), ops.select(steep, y, x)
    side = 1 - 2 * ops.cast(_has_minus_sign(y), y.dtype)
    turn = ops.select(_has_minus_sign(x), side * math.pi, 0)
    base = ops.select(steep, side * (math.pi / 2), turn)
    return base + arctan(over / ops.select(ops.equal(under, 0), math.inf, under))


def _other_leg(x: Value) -> Value:
    """sqrt(1 - x * x). With two roots, the slope at each end is infinite and not NaN."""
    return ops.sqrt(1 - x) * ops.sqrt(1 + x)


def arcsin(x: Value) -> Value:
    return angle(x, _other_leg(x))


def arccos(x: Value) -> Value:
    return angle(_other_leg(x), x)


def arctanh(x: Value) -> Value:
    return (ops.Log1p()(x) - ops.Log1p()(-x)) * 0.5


def tan(x: Value) -> Value:
    return ops.Sin()(x) / ops.Cos()(x)


def _sinh_near_zero(x: Value) -> Value:
    return (ops.Expm1()(x) - ops.Expm1()(-x)) * 0.5


def _half_exp(x: Value) -> Value:
    """exp(x) alone would overflow before its half does."""
    return ops.exp(x - 1) * (math.e / 2)


def sinh(x: Value) -> Value:
    far = ops.Abs()(x) > _ONE_SIDED
    near = _sinh_near_zero(ops.select(far, 0, x))
    return ops.select(far, ops.sign(x) * _half_exp(ops.Abs()(x)), near)


def cosh(x: Value) -> Value:
    """Through the half angle, since near zero the slopes of exp(x) and exp(-x) would cancel."""
    far = ops.Abs()(x) > _ONE_SIDED
    half = _sinh_near_zero(ops.select(far, 0, x) * 0.5)
    return ops.select(far, _half_exp(ops.Abs()(x)), 1 + 2 * half * half)
