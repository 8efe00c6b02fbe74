"""Convolutions of vectors, and polynomials, whose coefficients start with the highest power."""

from typing import Literal

from gradloom.compiler import ops
from gradloom.compiler.ir import Value, dims
from gradloom.frontends.common.arrays.basics import indexing, numeric
from gradloom.frontends.common.arrays.basics.requirements import whole
from gradloom.frontends.common.script.location import bad_value

Overlap = Literal["full", "same", "valid"]


def _vector(x: Value) -> Value:
    if x.rank > 1:
        raise bad_value(f"expected a vector, not {x.type}")
    return numeric.flat(x)


def convolve(x: Value, y: Value, mode: Overlap = "full") -> Value:
    x, y = numeric.numbers(_vector(x), _vector(y))
    x, y = (y, x) if x.shape[0] < y.shape[0] else (x, y)
    (length,), (taps,) = x.shape, y.shape
    if taps < 1:
        raise bad_value("an empty vector cannot be convolved")
    start, count = {
        "full": (0, length + taps - 1),
        "same": ((taps - 1) // 2, length),
        "valid": (taps - 1, length - taps + 1),
    }[mode]
    # A gather gives zeros beyond the ends.
    windows = ops.Gather()(x, ops.positions(count, 0, 2) + start - ops.positions(taps, 1, 2))
    return numeric.matmul(windows, y)


def correlate(x: Value, y: Value, mode: Overlap = "valid") -> Value:
    x, y = numeric.floats(_vector(x), _vector(y))
    if x.shape[0] < y.shape[0]:
        return ops.conj(numeric.flip(correlate(y, x, mode), [0]))
    return convolve(x, ops.conj(numeric.flip(y, [0])), mode)


def _aligned(p: Value, q: Value) -> list[Value]:
    both = numeric.numbers(_vector(p), _vector(q))
    length = dims.maximum(both[0].shape[0], both[1].shape[0])
    return [ops.pad(x, [(length - x.shape[0], 0)]) for x in both]


def add(p: Value, q: Value) -> Value:
    return ops.Add()(*_aligned(p, q))


def subtract(p: Value, q: Value) -> Value:
    return ops.Sub()(*_aligned(p, q))


@numeric.in_float32
def evaluate(p: Value, x: Value) -> Value:
    """By Horner's rule."""
    p, x = numeric.floats(_vector(p), x)
    y = ops.full(x.type, 0)
    for n in range(p.shape[0]):
        coefficient = indexing.get_item(p, n)
        y = y * x + coefficient if n else y + coefficient
    return y


def _falling(count: int, like: Value) -> Value:
    """From the count down to 1."""
    return ops.cast(count - ops.Iota(count)(), like.dtype)


def derivative(p: Value, order: int = 1) -> Value:
    whole("order", order, 0)
    (p,) = numeric.numbers(_vector(p))
    for _ in range(order):
        degree = dims.maximum(p.shape[0] - 1, 0)
        p = ops.narrow(p, 0, 0, degree) * _falling(degree, p)
    return p


def integral(p: Value, order: int = 1, constants: Value | None = None) -> Value:
    """There is one constant for each integration, or one for all. Without any they are zero."""
    whole("order", order, 0)
    (p,) = numeric.floats(_vector(p))
    given = _vector(numeric.as_value(constants or 0, p.dtype))
    if given.shape[0] != 1 and given.shape[0] < order:
        raise bad_value(f"{order} integrations need one constant or as many, not {given.type}")
    for n in range(order):
        constant = ops.narrow(given, 0, min(n, given.shape[0] - 1), 1)
        p = ops.Concat(0)(p / _falling(p.shape[0], p), constant)
    return p
