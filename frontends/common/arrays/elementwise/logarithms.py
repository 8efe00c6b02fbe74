"""Logarithms that are composed from IR ops, in forms that keep their digits and their slopes."""

import math

from gradloom.compiler import ops
from gradloom.compiler.ir import Value


def log_to_base(x: Value, base: int) -> Value:
    """A whole power of the base gives a whole number."""
    y = ops.log(x) / math.log(base)
    whole = ops.Round()(y)
    is_power = ops.equal(ops.Pow()(base, whole), x) & (ops.Abs()(y) < math.inf)
    return y + ops.stop_gradient(ops.select(is_power, whole - y, 0))


def log_add_exp(a: Value, b: Value) -> Value:
    larger, smaller = ops.select(a < b, b, a), ops.select(a < b, a, b)
    same_infinity = ops.equal(a, b) & ops.equal(ops.Abs()(a), math.inf)
    return larger + ops.Log1p()(ops.exp(ops.select(same_infinity, 0, smaller - larger)))


def softplus(x: Value) -> Value:
    """log(1 + exp(x))."""
    return ops.select(x > 0, x, 0) + ops.Log1p()(ops.exp(ops.select(x > 0, -x, x)))


def logit(x: Value) -> Value:
    """Near one half, the two logarithms would cancel."""
    central = ops.Abs()(x - 0.5) < 0.25
    near = ops.select(central, x, 0.5)  # Or the unused form's slope could be NaN.
    return ops.select(
        central, ops.Log1p()((2 * near - 1) / (1 - near)), ops.log(x) - ops.Log1p()(-x)
    )


def x_log_y(x: Value, y: Value) -> Value:
    """Zero where x is, unless y is NaN."""
    return x * ops.log(ops.select(ops.equal(x, 0) & ((y <= 0) | ops.equal(y, math.inf)), 1, y))
