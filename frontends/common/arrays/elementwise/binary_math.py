"""Arithmetic on several operands, element by element. `numeric` has that of Python's operators."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Literal

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.basics import division, numeric
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.arrays.elementwise import logarithms, trigonometry
from gradloom.frontends.common.script.location import bad_value


def _composed(rule: Callable[[Value, Value], Value]) -> Callable[[Operand, Operand], Value]:
    """A function of floats that takes several ops, and must round to float16 only once."""
    widened = numeric.in_float32(rule)

    def meaning(a: Operand, b: Operand) -> Value:
        return widened(*numeric.floats(a, b))

    return meaning


def _scaled(x: Operand, factor: Operand) -> Operand:
    if isinstance(x, Value) and type(factor) is int and factor == 1:
        return x
    if isinstance(x, Value) or isinstance(factor, Value):
        return numeric.multiply(x, factor)
    numeric.promoted_type(x, factor)  # It refuses what is no number.
    return x if type(factor) is int and factor == 1 else x * factor


def add(a: Operand, b: Operand, alpha: Operand = 1) -> Value:
    """a + alpha * b."""
    return numeric.add(a, _scaled(b, alpha))


def subtract(a: Operand, b: Operand, alpha: Operand = 1) -> Value:
    """a - alpha * b."""
    return numeric.subtract(a, _scaled(b, alpha))


@numeric.in_float32
def _total(*terms: Operand) -> Value:
    return numeric.promote(functools.reduce(numeric.add, terms))[0]


def add_all(terms: Sequence[Operand]) -> Value:
    if not terms:
        raise bad_value("there must be at least one tensor to add")
    return _total(*terms)


@numeric.in_float32
def add_product(x: Operand, tensor1: Operand, tensor2: Operand, value: Operand = 1) -> Value:
    """x + tensor1 * tensor2 * value."""
    return numeric.add(x, numeric.multiply(numeric.multiply(tensor1, tensor2), value))


@numeric.in_float32
def add_quotient(x: Operand, tensor1: Operand, tensor2: Operand, value: Operand = 1) -> Value:
    """x + tensor1 / tensor2 * value."""
    return numeric.add(x, numeric.multiply(numeric.divide(tensor1, tensor2), value))


@numeric.in_float32
def lerp(x: Operand, end: Operand, weight: Operand) -> Value:
    """x + (end - x) * weight."""
    return numeric.add(x, numeric.multiply(numeric.subtract(end, x), weight))


def divide(a: Operand, b: Operand, rounding_mode: Literal["floor", "trunc"] | None = None) -> Value:
    """Unless it is rounded, the quotient of integers is a float."""
    if rounding_mode is None:
        return numeric.divide(a, b)
    return (numeric.floor_divide if rounding_mode == "floor" else truncated_quotient)(a, b)


def divide_within_type(a: Operand, b: Operand) -> Value:
    """The quotient of integers is truncated."""
    return divide(a, b, None if numeric.promoted_type(a, b).is_inexact else "trunc")


def truncated_quotient(a: Operand, b: Operand) -> Value:
    return numeric.unwrapped(division.truncated_quotient, a, b)


def truncated_remainder(a: Operand, b: Operand) -> Value:
    """With the sign of a."""
    return numeric.unwrapped(division.truncated_remainder, a, b)


def quotient_and_remainder(a: Operand, b: Operand) -> tuple[Value, Value]:
    return numeric.floor_divide(a, b), numeric.remainder(a, b)


def divide_or_zero(a: Operand, b: Operand) -> Value:
    """Zero where b is."""
    a, b = numeric.floats(a, b)
    is_zero = ops.equal(b, 0)
    return ops.select(is_zero, 0, a / ops.select(is_zero, 1, b))


def divide_unless_zero(a: Operand, b: Operand) -> Value:
    """Zero where a is."""
    a, b = numeric.floats(a, b)
    return a / ops.select(ops.equal(a, 0) & ~(ops.Abs()(b) > 0), 1, b)


def multiply_or_zero(a: Operand, b: Operand) -> Value:
    """Zero where b is, even if a is infinite or NaN."""
    a, b = numeric.numbers(a, b)
    return ops.select(ops.equal(b, 0) & ~numeric.is_finite(a), 0, a) * b


@numeric.in_float32
def squared_difference(a: Operand, b: Operand) -> Value:
    difference = numeric.subtract(a, b)
    return numeric.multiply(difference, difference)


def float_power(a: Operand, b: Operand, precision: DType = DType.F64) -> Value:
    dtype = precision.complex if numeric.promoted_type(a, b).is_complex else precision
    return ops.Pow()(numeric.as_value(a, dtype), numeric.as_value(b, dtype))


@numeric.in_float32
def ldexp(a: Operand, b: Operand) -> Value:
    """a * 2 ** b."""
    a, b = numeric.floats(a, b)
    return a * ops.Pow()(2, b)


def maximum_of_numbers(a: Operand, b: Operand) -> Value:
    """NaN only where both are."""
    a, b = numeric.promote(a, b)
    return ops.select((a >= b) | ~ops.equal(b, b), a, b)


def minimum_of_numbers(a: Operand, b: Operand) -> Value:
    """NaN only where both are."""
    a, b = numeric.promote(a, b)
    return ops.select((a <= b) | ~ops.equal(b, b), a, b)


def copy_sign(a: Operand, b: Operand, as_float: bool = True) -> Value:
    """The size of a, negative where b is below zero."""
    size = ops.Abs()(*(numeric.floats(a) if as_float else numeric.numbers(a)))
    return ops.select(numeric.less(b, 0), -size, size)


def heaviside(x: Operand, at_zero: Operand) -> Value:
    """0 below zero and 1 above it."""
    x, at_zero = numeric.numbers(x, at_zero)
    step = ops.select(ops.equal(x, x), ops.cast(x > 0, x.dtype), ops.stop_gradient(x))
    return ops.select(ops.equal(x, 0), at_zero, step)


def _hypotenuse(a: Value, b: Value) -> Value:
    """In units of the longer side, whose square could overflow. The slope at the origin is 0."""
    longer = ops.stop_gradient(maximum_of_numbers(ops.Abs()(a), ops.Abs()(b)))
    is_limit = ops.equal(longer, math.inf) | (ops.equal(a, 0) & ops.equal(b, 0))
    unit = ops.select(is_limit, 1, longer)
    a, b = (ops.select(is_limit, 1, side) / unit for side in (a, b))
    return ops.select(is_limit, longer, unit * ops.sqrt(a * a + b * b))


def _log_add_exp2(a: Value, b: Value) -> Value:
    return logarithms.log_add_exp(a * math.log(2), b * math.log(2)) / math.log(2)


hypotenuse, arctan2 = _composed(_hypotenuse), _composed(trigonometry.angle)
log_add_exp, log_add_exp2 = _composed(logarithms.log_add_exp), _composed(_log_add_exp2)
x_log_y = _composed(logarithms.x_log_y)
