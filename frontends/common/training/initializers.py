"""Initial values. They follow NumPy's global seed, as those of the original frameworks do."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from gradloom.compiler.ir import Array, Shape
from gradloom.frontends.common.script.location import bad_value

_piece: ContextVar[tuple[np.random.Generator, int] | None] = ContextVar("piece", default=None)


def new_seed() -> Array:
    return np.random.randint(2**31, size=2)


@contextmanager
def next_rows(generator: np.random.Generator, count: int) -> Iterator[None]:
    """Make a draw give only so many more rows, from a generator that carries on."""
    token = _piece.set((generator, count))
    try:
        yield
    finally:
        _piece.reset(token)


def _source(shape: Shape) -> tuple[np.random.Generator, Shape]:
    if piece := _piece.get():
        return piece[0], (piece[1], *shape[1:])
    # Several times faster than the global generator, and draws float32 with no wider copy.
    return np.random.default_rng(new_seed()), shape


def normal(shape: Shape, deviation: float, mean: float = 0) -> Array:
    generator, shape = _source(shape)
    values = generator.standard_normal(shape, np.float32)
    values *= deviation
    values += mean
    return values


def uniform(shape: Shape, bound: float) -> Array:
    generator, shape = _source(shape)
    values = generator.random(shape, np.float32)
    values -= 0.5
    values *= 2 * bound
    return values


def truncated_normal(shape: Shape, deviation: float, low: float = -2, high: float = 2) -> Array:
    """The limits are in standard deviations."""
    mass = (math.erf(high / math.sqrt(2)) - math.erf(low / math.sqrt(2))) / 2
    if mass < 1e-3:
        raise bad_value(f"almost none of a normal distribution lies from {low} to {high}")
    generator, shape = _source(shape)
    values = generator.standard_normal(math.prod(shape), np.float32)
    outside = np.flatnonzero((values < low) | (values > high))
    while outside.size:
        values[outside] = redrawn = generator.standard_normal(outside.size, np.float32)
        outside = outside[(redrawn < low) | (redrawn > high)]
    values *= deviation
    return values.reshape(shape)


def orthogonal(shape: Shape) -> Array:
    rows, columns = shape[0], math.prod(shape[1:])
    q, r = np.linalg.qr(normal((max(rows, columns), min(rows, columns)), 1))
    q *= np.sign(np.diag(r))
    return np.asarray(q.T if rows < columns else q).reshape(shape)


def fans(shape: Shape) -> tuple[int, int]:
    """Inputs per output and outputs per input, for a weight shaped (outputs, inputs, ...)."""
    if len(shape) < 2:
        raise bad_value(f"this initializer needs at least two axes, not shape {list(shape)}")
    taps = math.prod(shape[2:])
    return shape[1] * taps, shape[0] * taps
