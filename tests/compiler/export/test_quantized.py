import itertools

import numpy as np
import pytest
from onnx import numpy_helper
from support.compare import assert_same, interpret, trace
from support.onnx_runtime import fused_op_counts, op_counts, run_model

from gradloom.compiler import ops
from gradloom.compiler.export import Traced, to_onnx

GRIDS = list(itertools.product((4, 7, 8), (False, True), (False, True)))
LEARNED = [ops.FakeQuant(bits, x, x, learned=True) for bits in (2, 8) for x in (False, True)]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def rounded(x, low, high, op=ops.FakeQuant()):  # noqa: B008
    return op(x, *(ops.constant(np.atleast_1d(end), x.dtype) for end in (low, high)))


def rounded_weights(weights, op):
    """Constants throughout, which constant folding would be glad to evaluate."""
    axes = None if op.axis == -1 else tuple(i for i in range(weights.ndim) if i != op.axis)
    low, high = weights.min(axes, initial=0), weights.max(axes, initial=0)
    return rounded(ops.constant(weights), low, high, op)


def both(function, x):
    graph = trace(function, x)
    model = to_onnx(Traced(graph, {}))
    return model, run_model(model, x)[0], interpret(graph, [x])[0]


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("ends", [(-1.3, 2.1), (0, 0)])
@pytest.mark.parametrize("before", [ops.Neg(), ops.Relu(), ops.Relu(1.0)])
def test_activations_land_on_the_training_grid(grid, ends, before):
    op = ops.FakeQuant(*grid)
    model, found, expected = both(lambda x: rounded(before(x), *ends, op), normal(200) * 2)
    np.testing.assert_array_equal(found, expected)
    assert op_counts(model)["QuantizeLinear"] == 1


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("axis", [-1, 0, 1])
def test_weights_are_stored_as_their_levels(grid, axis):
    weights = normal(5, 40)
    weights[1], weights[2], weights[:, 3] = 0, np.abs(weights[2]), 0
    op = ops.FakeQuant(*grid, axis)
    model, found, expected = both(lambda x: x * rounded_weights(weights, op), normal(5, 40))
    np.testing.assert_array_equal(found, expected)
    stored = [numpy_helper.to_array(x) for x in model.graph.initializer if x.dims == [5, 40]]
    assert [x.dtype for x in stored] == [np.int8]


@pytest.mark.parametrize("op", LEARNED)
def test_a_learned_grid_goes_by_its_upper_end(op):
    weights = normal(200, seed=1)
    model, found, expected = both(
        lambda x: rounded(x, -9, 1.3, op) * rounded(ops.constant(weights), 5, 0.7, op), normal(200)
    )
    np.testing.assert_array_equal(found, expected)
    assert op_counts(model)["DequantizeLinear"] == 2


def layer(weights, bias, op, activations):
    def function(x):
        y = ops.Conv(padding=((1, 1), (1, 1)))(rounded(x, -3, 4), rounded_weights(weights, op))
        return rounded(ops.Relu(6)(y + ops.constant(bias[:, None, None])), 0, 5, activations)

    return function


@pytest.mark.parametrize(
    ("op", "activations", "tiny", "kernel"),
    [
        (ops.FakeQuant(symmetric=True, axis=0), ops.FakeQuant(), False, "QLinearConv"),
        (ops.FakeQuant(), ops.FakeQuant(symmetric=True), False, "QLinearConv"),
        (ops.FakeQuant(7, axis=0), ops.FakeQuant(4), False, "QLinearConv"),
        (ops.FakeQuant(axis=0), ops.FakeQuant(), False, "Conv"),
        (ops.FakeQuant(symmetric=True, axis=0), ops.FakeQuant(), True, "Conv"),
    ],
)
def test_a_layer_runs_on_integers_when_it_can(op, activations, tiny, kernel, tmp_path):
    """It cannot with a zero point for each channel, or with a bias too large for its step."""
    weights = normal(8, 4, 3, 3) / 6
    weights[0] *= 1e-9 if tiny else 0
    function = layer(weights, np.abs(normal(8)), op, activations)
    model, found, expected = both(function, normal(2, 4, 6, 6, seed=1))
    levels_apart = np.rint(np.abs(found - expected) / activations.grid(0, 5).step)
    assert levels_apart.max() <= 1 and levels_apart.mean() < 0.02
    assert fused_op_counts(model, tmp_path)[kernel] == 1


def test_a_range_that_follows_the_data_is_spelled_out():
    def function(x):
        ends = (kind((1,))(x) for kind in (ops.ReduceMin, ops.ReduceMax))
        return ops.FakeQuant(axis=0)(x, *ends)

    _, found, expected = both(function, normal(3, 50))
    assert_same([found], [expected])
