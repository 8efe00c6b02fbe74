"""A concatenation costs what its parts cost."""

import numpy as np
import pytest
from support.compare import assert_devices_agree, trace
from support.scans import with_gradients

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, TensorType
from gradloom.compiler.pipeline import LOWERING, graph_passes, run_passes

tanh, sigmoid = ops.Tanh(), ops.Sigmoid()


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("cuda") if request.param == "cuda" else "cpu"


def floats(*shapes):
    return [TensorType(DType.F32, shape) for shape in shapes]


def kernels(graph):
    lowered = run_passes(graph, [*graph_passes(), *LOWERING])
    return [node.regions[0] for node in lowered.nodes if isinstance(node.op, ops.Fused)]


def gates(total, memory):
    write, keep, candidate, show = ops.split(total, 1, [memory.shape[1]] * 4)
    memory = sigmoid(keep) * memory + sigmoid(write) * tanh(candidate)
    return sigmoid(show) * tanh(memory)


def test_an_lstms_gates_and_their_gradients_are_one_kernel(device):
    graph = with_gradients(trace(gates, *floats((3, 80), (3, 20))))
    (kernel,) = kernels(graph)
    assert ops.Concat(1, by_parts=True) in [value.op for value in kernel.results]
    assert_devices_agree(graph, device=device)


@pytest.mark.parametrize("axis", [0, 1, 3])
def test_parts_of_different_shapes(device, axis):
    def function(x, w):
        y = ops.Conv()(x, w)
        parts = [tanh(y), sigmoid(ops.narrow(y, axis, 1, 2)), -y, ops.narrow(y, axis, 0, 1)]
        return ops.Concat(axis)(*parts)

    assert_devices_agree(trace(function, *floats((3, 5, 2, 4), (19, 5, 1, 1))), device=device)


@pytest.mark.parametrize("axis", [0, 1])
def test_parts_are_stored_by_the_product_that_makes_them(device, axis):
    def function(x, w):
        y = ops.Matmul()(x, w)
        return ops.Concat(axis)(tanh(y), sigmoid(y)), ops.reduce_sum(y, (0,))

    graph = trace(function, *floats((7, 5), (5, 19)))
    assert len(kernels(graph)) == 1
    assert_devices_agree(graph, device=device)


def test_no_kernel_has_many_parts(device):
    def function(x):
        return ops.Concat(1)(*(ops.narrow(x, 1, n * 7 % 40, 1) for n in range(40)))

    graph = trace(function, np.zeros((2, 40, 3), np.int32))
    assert max(len(node.inputs) for body in kernels(graph) for node in body.nodes) == 16
    assert_devices_agree(graph, device=device)
