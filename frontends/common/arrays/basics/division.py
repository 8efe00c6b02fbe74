"""Quotients and remainders, exact as NumPy's are. Both operands have one type."""

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Value


def _opposed(remainder: Value, other: Value) -> Value:
    """Whether something remains, and its sign is not the other's."""
    return ~ops.equal(remainder, 0) & ((remainder < 0) ^ (other < 0))


def floor_quotient(a: Value, b: Value) -> Value:
    if a.dtype.is_integer:
        return ops.FloorDiv()(a, b)
    if a.dtype.is_narrow_float:
        return ops.cast(floor_quotient(ops.cast(a, DType.F32), ops.cast(b, DType.F32)), a.dtype)
    a, b = ops.stop_gradient(a), ops.stop_gradient(b)
    # The floor of a / b is one too high where that quotient rounds up to an integer.
    rest = ops.Rem()(a, b)
    nearly = (a - rest) / b - ops.cast(_opposed(rest, b), a.dtype)
    whole = ops.Floor()(nearly)
    whole = ops.select(nearly - whole > 0.5, whole + 1, whole)
    return ops.select(ops.equal(b, 0), a / b, whole)


def floor_remainder(a: Value, b: Value) -> Value:
    """With the sign of b. An integer's remainder by zero is zero."""
    if a.dtype.is_integer:
        return ops.select(ops.equal(b, 0), 0, a - ops.FloorDiv()(a, b) * b)
    rest = ops.Rem()(a, b)
    return ops.select(_opposed(rest, b), rest + b, rest)


def truncated_quotient(a: Value, b: Value) -> Value:
    if a.dtype.is_integer:
        return ops.FloorDiv()(a, b) + ops.cast(_opposed(floor_remainder(a, b), a), a.dtype)
    return truncate(a / b)


def truncated_remainder(a: Value, b: Value) -> Value:
    """With the sign of a."""
    if a.dtype.is_float:
        return ops.Rem()(a, b)
    rest = floor_remainder(a, b)
    return ops.select(_opposed(rest, a), rest - b, rest)


def truncate(x: Value) -> Value:
    return ops.select(x < 0, -ops.Floor()(-x), ops.Floor()(x)) if x.dtype.is_inexact else x


def share(part: Value, whole: Value) -> Value:
    """Zero unless the whole is positive, and so is its slope there."""
    return ops.select(whole > 0, part / ops.select(whole > 0, whole, 1), 0)
