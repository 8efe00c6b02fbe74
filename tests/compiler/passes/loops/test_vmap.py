"""Each batching rule gives what a loop over the batch does, whichever operands are batched."""

import itertools

import numpy as np
import pytest
from support.compare import trace

from gradloom.compiler import ops
from gradloom.compiler.errors import OpError
from gradloom.compiler.ir import DType, build_region, verify
from gradloom.compiler.pipeline import run_passes
from gradloom.compiler.reference.interpreter import Interpreter

CONV = {"stride": (2, 1), "padding": ((1, 0), (2, 1)), "dilation": (1, 2), "groups": 2}
IMAGE, FILTER, FEATURES = (2, 4, 3, 2), (6, 2, 2, 2), (2, 6, 2, 3)


def indices(x):
    """Some are outside an axis of three, at either end."""
    return ops.cast(x * 2 + 1, DType.I32)


def recurrence(start, weight, steps):
    def step(carried, slices):
        new = ops.Tanh()(carried[0] * weight + slices[0])
        return [new], [new, slices[0]]

    last, stacks = ops.scan(step, [start], [steps], reverse=True)
    return [*last, *stacks]


def branch(x, y):
    sides = [build_region("side", [x, y], side) for side in (lambda p: p[:1], lambda p: p[1:])]
    return ops.If().emit(ops.constant(False), x, y, regions=sides)


def custom_gradient(x, y):
    def function(params):
        forward = build_region("forward", params, lambda p: [p[0] * p[1]])
        backward = build_region("backward", params * 2, lambda p: [p[3] * p[1], p[3] * p[0]])
        return ops.CustomGradient().emit(*params, regions=[forward, backward])

    return ops.Recompute().emit(x, y, regions=[build_region("block", [x, y], function)])


CASES = {
    "broadcasting": (lambda a, b: ops.select(a > b, a, b * b), [(3,), (2, 1)]),
    "views": (
        lambda a: ops.pad(ops.transpose(ops.narrow(a, 1, 1, 2), (1, 0)), [(1, 0), (0, 2)]),
        [(2, 3)],
    ),
    "concat": (ops.Concat(1), [(2, 1), (2, 2)]),
    "matmul": (ops.Matmul(True, True), [(3, 2), (4, 3)]),
    "matmul/batched": (ops.Matmul(), [(2, 1, 3), (2, 3, 2)]),
    "conv": (ops.Conv(**CONV), [IMAGE, FILTER]),
    "conv_grad_input": (ops.ConvGradInput(size=IMAGE[2:], **CONV), [FEATURES, FILTER]),
    "conv_grad_filter": (ops.ConvGradFilter(kernel=FILTER[2:], **CONV), [IMAGE, FEATURES]),
    "pools": (
        lambda x, y: ops.PickPool((2, 2))(y, ops.MaxPool((2, 2)).emit(x)[1]),
        [IMAGE, IMAGE],
    ),
    "batch_norm": (ops.BatchNorm().emit, [(3, 2, 2), (2,), (2,)]),
    "batch_norm_inference": (
        lambda x, a, b: ops.BatchNormInference(0)(x, a, b, a, b * b),
        [(2, 3), (2,), (2,)],
    ),
    "cross_entropy": (
        lambda x, y: ops.SoftmaxCrossEntropy(0)(x, ops.softmax(y, 0)),
        [(2, 3), (2, 3)],
    ),
    "gather": (lambda x, i: ops.Gather(1)(x, indices(i)), [(2, 3, 2), (4, 2)]),
    "scatter_add": (lambda x, i: ops.ScatterAdd(3, 1)(x, indices(i)), [(2, 4, 2, 2), (4, 2)]),
    "scatter_reduce": (
        lambda x, i: ops.Tanh()(ops.ScatterReduce(3)(x, indices(i))),
        [(4, 2), (4,)],
    ),
    "scan": (recurrence, [(2,), (2,), (4, 2)]),
    "if": (branch, [(2,), (2,)]),
    "custom_gradient": (custom_gradient, [(2,), (2,)]),
}


def mapped(function, is_batched):
    def apply(*operands):
        def on_slices(slices):
            results = function(
                *(slices.pop(0) if a else x for a, x in zip(is_batched, operands, strict=True))
            )
            return results if isinstance(results, list) else [results]

        return ops.vmap(on_slices, list(itertools.compress(operands, is_batched)))

    return apply


def with_gradients(function):
    def apply(*operands):
        body = build_region("forward", operands, lambda params: function(*params))
        seeds = [ops.constant(np.random.default_rng(1).normal(size=y.shape)) for y in body.results]
        return ops.Grad(tuple(range(len(operands)))).emit(*operands, *seeds, regions=[body])

    return apply


@pytest.mark.parametrize("name", CASES)
def test_a_rule_gives_the_values_and_gradients_of_a_loop(name):
    (function, shapes), rng = CASES[name], np.random.default_rng(0)
    for is_batched in filter(any, itertools.product([False, True], repeat=len(shapes))):
        arrays = [rng.normal(size=(3,) * a + x) for a, x in zip(is_batched, shapes, strict=True)]
        graph = trace(with_gradients(mapped(function, is_batched)), *arrays)
        expanded = run_passes(graph, ["vmap"])
        verify(expanded)
        names = [node.op.name for node in expanded.walk()]
        assert (names.count("vmap"), names.count("scan")) == (0, name == "scan")
        results = (
            Interpreter().run(run_passes(x, ["autodiff"]), arrays) for x in (expanded, graph)
        )
        for found, expected in zip(*results, strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


def test_a_shared_result_cannot_depend_on_the_slices():
    def function(batch, row):
        body = build_region("body", [row], lambda params: [-params[0]])
        return ops.Vmap(2, mapped=1, shared=1).emit(batch, regions=[body])

    with pytest.raises(OpError, match="a shared result depends on the slices"):
        trace(function, np.ones((2, 3)), np.ones(3))
