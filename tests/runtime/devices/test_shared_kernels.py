"""Kernels that differ only in where slices start, or in numbers, are one kernel."""

import numpy as np
import pytest
from support.compare import assert_devices_agree, random_arguments, run_on, trace

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, TensorType
from gradloom.compiler.ir.assumptions import Assumptions
from gradloom.compiler.ir.dims import symbol
from gradloom.compiler.pipeline import LOWERING, run_passes
from gradloom.compiler.plan.sharing import shared_kernels
from gradloom.runtime import State, compile_graph

matmul = ops.Matmul()


def floats(*shapes):
    return [TensorType(DType.F32, shape) for shape in shapes]


def chain(x, h, w, turns=6):
    """Overlapping windows along the lanes, a pad and a number, all of which move."""
    for t in range(turns):
        moved = ops.pad(ops.narrow(h, 1, 0, 3), [(0, 0), (t, 17 - t)])
        h = ops.Tanh()(matmul(ops.narrow(x, 1, 3 * t, 20), w) + matmul(h, w) + moved * (t + 2.0))
    return h


def kernels(graph):
    return shared_kernels(run_passes(graph, LOWERING)).values()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_each_step_runs_the_kernel_at_its_own_place(cuda, device):
    graph = trace(chain, *floats((3, 40), (3, 20), (20, 20)))
    assert [len(kernel.nodes) for kernel in kernels(graph)] == [1, 1, 5, 5]
    assert_devices_agree(graph, device=device)


def test_a_few_kernels_keep_their_numbers():
    graph = trace(lambda *xs: chain(*xs, turns=4), *floats((3, 40), (3, 20), (20, 20)))
    assert [len(kernel.nodes) for kernel in kernels(graph)] == [1] * 8


def test_starts_may_be_symbolic():
    def blocks(x, w):
        rows = x.shape[0] // 6
        return [matmul(ops.narrow(x, 0, t * rows, rows), w) for t in range(6)]

    with Assumptions({"b": 2}):
        graph = trace(blocks, *floats((6 * symbol("b"), 5), (5, 7)))
    graph.sizes = {"b": 2}
    assert len(kernels(graph)) == 1
    executable = compile_graph(graph, device="cpu")
    for rows in (2, 5):
        x, w = random_arguments(trace(blocks, *floats((6 * rows, 5), (5, 7))))
        np.testing.assert_allclose(np.concatenate(executable.run([x, w])), x @ w, atol=1e-5)


def test_steps_share_their_packed_weights():
    def held(turns):
        graph = trace(
            lambda x, w: [matmul(ops.narrow(x, 0, 8 * t, 8), w) for t in range(turns)],
            *floats((56, 256), (256, 256)),
        )
        graph.state.add(graph.params[1])
        x, w = random_arguments(graph)
        executable = compile_graph(graph, [state := State(w)], device="cpu")
        executable.run([x]), state.write(2 * w)
        expected = run_on("reference", graph, [x, 2 * w])[:turns]
        np.testing.assert_allclose(executable.run([x]), expected, atol=1e-3)
        return executable.nbytes

    assert held(7) - held(5) < 256 * 256
