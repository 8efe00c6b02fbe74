"""Holds a function's gradient to finite differences, for real and complex operands."""

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import build_region
from support.compare import evaluate, interpret, trace


def draw(*shape, dtype="f8", seed=0):
    rng = np.random.default_rng([seed, *shape])
    parts = rng.standard_normal((2, *shape))
    return np.asarray(parts[0] + 1j * parts[1] if dtype[0] == "c" else parts[0], dtype)


def loss_of(function):
    """A real scalar, curved in every part of every result."""

    def loss(*operands):
        results = function(*operands)
        results = results if isinstance(results, list | tuple) else [results]
        parts = [part(y) for y in results if y.dtype.is_inexact for part in (ops.real, ops.imag)]
        weights = (ops.constant(draw(*y.shape, seed=n), y.dtype) for n, y in enumerate(parts))
        return sum(ops.reduce_sum(ops.Sin()(y + w)) for y, w in zip(parts, weights, strict=True))

    return loss


def gradient_of(function):
    def gradient(*operands):
        body = build_region("forward", operands, lambda params: [loss_of(function)(*params)])
        seed = ops.constant(1, body.results[0].dtype)
        return ops.Grad(tuple(range(len(operands)))).emit(*operands, seed, regions=[body])[1:]

    return gradient


def assert_gradient_is_right(function, *arrays):
    """Along one random direction for each operand."""
    loss = trace(loss_of(function), *arrays)
    for number, found in enumerate(evaluate(gradient_of(function), *arrays)):
        direction = draw(*found.shape, dtype=found.dtype.str[1:], seed=99)
        ends = [
            interpret(loss, [*arrays[:number], arrays[number] + step, *arrays[number + 1 :]])[0]
            for step in (-1e-6 * direction, 1e-6 * direction)
        ]
        slope = np.vdot(found, direction).real
        np.testing.assert_allclose(slope, (ends[1] - ends[0]) / 2e-6, rtol=1e-5, atol=1e-7)
