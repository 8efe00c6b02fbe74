"""Moments that come from a layer's input are as accurate as those that come from its result."""

from dataclasses import replace

import numpy as np
import pytest
from support.compare import interpret
from support.random_layers import with_gradients

from gradloom.compiler import ops
from gradloom.compiler.ir import DType
from gradloom.compiler.passes.target_info import CUDA
from gradloom.compiler.pipeline import run_passes

IMAGE, FILTER = (16, 8, 16, 16), (32, 8, 1, 1)


def layer(dtype, precision=None):
    def function(x, shift, weights, gamma, beta):
        y = ops.Conv(precision=precision)(x + ops.along(shift, 1, 4), weights)
        return ops.BatchNorm().emit(y, gamma, beta)[0]

    return with_gradients(function, IMAGE, (8,), FILTER, (32,), (32,), dtype=dtype)


def errors(graph, arguments, passes):
    """Of the result and each gradient, as root mean squares."""
    exact = interpret(layer(DType.F64), arguments)
    graph = run_passes(graph, ["mixed-precision", *passes], target=replace(CUDA, launch_bytes=0))
    assert any(isinstance(x.op, ops.BatchNorm) for x in graph.walk()) != bool(passes)
    found = interpret(graph, [x.astype(np.float32) for x in arguments])
    return np.array([np.sqrt(np.mean((a - b) ** 2)) for a, b in zip(found, exact, strict=True)])


@pytest.mark.parametrize(
    ("precision", "mean", "seed_scale"),
    [(None, 1, 1), (None, 1000, 1), (DType.BF16, 1, 1), (DType.F16, 1, 1), (DType.F16, 1, 1e-5)],
)
def test_it_is_no_less_accurate(precision, mean, seed_scale):
    """The shift's gradient is zero, unless rounding drops the terms through the moments."""
    graph, rng = layer(DType.F32, precision), np.random.default_rng(0)
    x, shift, *rest, seed = (rng.standard_normal(x.shape).astype("f4") for x in graph.params)
    seed = (seed * seed_scale).astype(np.float16)  # As it is when another layer follows.
    arguments = [x.astype("f8") for x in (x, shift * mean, *rest, seed)]
    direct, folded = (errors(graph, arguments, passes) for passes in ([], ["fold-moments"]))
    assert (folded <= 3 * direct).all(), folded / direct
