"""Comparisons, logic and other tests, which give masks. `numeric` has the rest of the operators."""

import functools
import math
import operator
from collections.abc import Sequence

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value
from gradloom.frontends.common.arrays.basics import numeric
from gradloom.frontends.common.arrays.basics.numeric import Operand
from gradloom.frontends.common.tracing.known import Known


def greater(a: Operand, b: Operand) -> Value:
    return numeric.less(b, a)


def greater_equal(a: Operand, b: Operand) -> Value:
    return numeric.less_equal(b, a)


def logical_and(a: Operand, b: Operand) -> Value:
    return numeric.truth(a) & numeric.truth(b)


def logical_or(a: Operand, b: Operand) -> Value:
    return numeric.truth(a) | numeric.truth(b)


def logical_xor(a: Operand, b: Operand) -> Value:
    return numeric.truth(a) ^ numeric.truth(b)


def logical_not(x: Operand) -> Value:
    return ~numeric.truth(x)


def is_finite(x: Operand) -> Value:
    return numeric.is_finite(*numeric.floats(x))


def all_finite(values: Sequence[Value]) -> Value:
    flags = [ops.reduce_all(is_finite(x)) for x in values]
    return functools.reduce(operator.and_, flags) if flags else Known(np.array(True))


def is_nan(x: Operand) -> Value:
    (x,) = numeric.floats(x)
    return ~ops.equal(x, x)


def is_infinite(x: Operand) -> Value:
    return ops.equal(ops.Abs()(*numeric.floats(x)), math.inf)


def is_plus_infinity(x: Operand) -> Value:
    return ops.equal(*numeric.floats(x, math.inf))


def is_minus_infinity(x: Operand) -> Value:
    return ops.equal(*numeric.floats(x, -math.inf))


def is_negative(x: Operand) -> Value:
    return numeric.less(x, 0)


def is_close(
    a: Operand, b: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Value:
    """Whether |a - b| <= atol + rtol * |b|. An infinity is close only to itself."""
    wide = DType.C128 if numeric.promoted_type(a, b).is_complex else DType.F64
    a, b = (ops.cast(x, wide) for x in numeric.comparable(a, b))
    gap = ops.Abs()(a - b)
    limit = numeric.add(numeric.multiply(ops.Abs()(b), rtol), atol)
    close = ops.equal(a, b) | ((gap <= limit) & (gap < math.inf))
    return close | (is_nan(a) & is_nan(b)) if equal_nan else close


def is_within(a: Operand, b: Operand, tolerance: float = 1e-5) -> Value:
    """Whether |a - b| < tolerance."""
    a, b = map(numeric.widened, numeric.floats(a, b))
    return numeric.less(ops.Abs()(a - b), tolerance)


def all_close(
    a: Operand, b: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Value:
    return ops.reduce_all(is_close(a, b, rtol, atol, equal_nan))


def all_equal(a: Value, b: Value, equal_nan: bool = False, broadcast: bool = False) -> Value:
    """False if the shapes differ or, with `broadcast`, if they cannot be made equal."""
    pairs = zip(reversed(a.shape), reversed(b.shape), strict=False)
    fits = all(m == n or 1 in (m, n) for m, n in pairs) if broadcast else a.shape == b.shape
    if not fits:
        return Known(np.array(False))
    same = numeric.equal(a, b)
    return ops.reduce_all(same | (is_nan(a) & is_nan(b)) if equal_nan else same)
