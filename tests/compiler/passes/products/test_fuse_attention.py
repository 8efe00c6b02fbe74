"""Which spellings of attention become one op, and that its results and gradients stay."""

import numpy as np
import pytest
from support.compare import interpret, random_arguments, trace
from support.random_layers import with_gradients

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, TensorType, build_region
from gradloom.compiler.passes.target_info import CUDA
from gradloom.compiler.pipeline import run_passes

FUTURE = ~np.tri(6, dtype=bool)
HEADS = (2, 3, 6, 8)


def floats(array):
    return ops.constant(np.asarray(array, np.float32))


def attention(between, after=lambda shares: shares):
    def function(query, key, value):
        scores = ops.cast(ops.Matmul(transpose_b=True)(query, key), DType.F32)
        shares = after(ops.softmax(between(scores), query.rank - 1))
        return ops.Matmul()(ops.cast(shares, value.dtype), value)

    return function


def fused(graph):
    after = run_passes(graph, ["fuse-attention"], target=CUDA)
    return after, [node.op for node in after.walk() if isinstance(node.op, ops.Attention)]


def later_than_the_query():
    steps = ops.Iota(6, DType.I32)()
    return ops.reshape(steps, (6, 1)) < steps


@pytest.mark.parametrize(
    ("between", "shape", "scale", "is_causal"),
    [
        (lambda x: x, HEADS, 1, False),
        (lambda x: x / 4, (5, 6, 16), 0.25, False),
        (lambda x: ops.select(later_than_the_query(), -1e9, x * 0.5), HEADS, 0.5, True),
        (lambda x: ops.select(ops.constant(~FUTURE), x, -np.inf) * 0.5, (6, 8), 0.5, True),
        (lambda x: floats(FUTURE * -1e4) + 0.5 * x, (2, 1, 3, 6, 8), 0.5, True),
        (lambda x: x - floats(FUTURE) * 1e9, HEADS, 1, True),
    ],
)
def test_scales_and_causal_masks_are_taken_in(between, shape, scale, is_causal):
    before = with_gradients(attention(between), *[shape] * 3, dtype=DType.F16)
    after, found = fused(before)
    assert found == [ops.Attention(scale, is_causal)]
    arguments = random_arguments(before)
    for new, old in zip(interpret(after, arguments), interpret(before, arguments), strict=True):
        np.testing.assert_allclose(new, old, rtol=0, atol=4e-3 * np.abs(old).max())


@pytest.mark.parametrize(
    "function",
    [
        attention(lambda x: ops.select(ops.constant(FUTURE.T), -1e9, x)),
        attention(lambda x: ops.select(ops.constant(FUTURE), -5, x)),
        attention(lambda x: (x + floats(FUTURE * -1e4)) * 1e-3),
        attention(lambda x: ops.select(x < 0, -1e9, x)),
        attention(lambda x: x * -1),
        attention(lambda x: 2 / x),
        attention(lambda x: x * floats(np.arange(6))),
        attention(lambda x: x, lambda shares: shares * 2),
        attention(lambda x: x, lambda shares: ops.select(ops.constant(FUTURE), -1e9, shares)),
    ],
)
def test_anything_else_between_the_products_is_left(function):
    assert not fused(trace(function, *[TensorType(DType.F16, HEADS)] * 3))[1]


@pytest.mark.parametrize("type", [TensorType(DType.F32, HEADS), TensorType(DType.F16, (2, 6, 12))])
def test_what_cudnn_does_not_take_is_left(type):
    assert not fused(trace(attention(lambda x: x), type, type, type))[1]


def test_shares_that_the_script_reads_are_left():
    def function(*operands):
        kept = []
        return attention(lambda x: x, lambda x: kept.append(x) or x)(*operands), *kept

    assert not fused(trace(function, *[TensorType(DType.F16, HEADS)] * 3))[1]


def test_a_second_derivative_is_left():
    def gradient(function):
        def differentiated(x):
            region = build_region("forward", [x], lambda params: [function(*params)])
            return ops.Grad((0,)).emit(x, x, regions=[region])[1]

        return differentiated

    once = gradient(lambda x: attention(lambda scores: scores)(x, x, x))
    assert fused(trace(once, TensorType(DType.F16, HEADS)))[1]
    assert not fused(trace(gradient(once), TensorType(DType.F16, HEADS)))[1]
