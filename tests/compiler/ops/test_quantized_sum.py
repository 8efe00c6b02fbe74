"""The quantized exchange: its meaning, its packed form, and the kernels that it becomes."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from support.compare import trace

from gradloom.compiler import ops
from gradloom.compiler.errors import OpError
from gradloom.compiler.ir import DType, TensorType
from gradloom.compiler.pipeline import graph_passes, run_passes
from gradloom.compiler.reference.communicator import collective_result
from gradloom.compiler.reference.interpreter import Interpreter

RANKS = 3
SHAPES = [(4, 2, 3, 3), (7,), (5, 37), (), (2, 3), (2, 1, 37), (32, 32, 3, 3)]


def on_ranks(graph, arguments):
    """Each rank's results, and the operands that rank 0 sent."""
    barrier, operands, sent = threading.Barrier(RANKS, timeout=30), [None] * RANKS, []

    def run(rank):
        def exchange(node, operand):
            operands[rank] = operand
            sent.extend([operand] * (rank == 0))
            barrier.wait()
            result = collective_result(node.op, operands, rank)
            barrier.wait()
            return result

        communicator = SimpleNamespace(rank=lambda node: rank, exchange=exchange)
        return Interpreter(communicator=communicator).run(graph, arguments[rank])

    with ThreadPoolExecutor(RANKS) as threads:
        return list(threads.map(run, range(RANKS))), sent


def bucket(bits, shapes=SHAPES):
    op = ops.ReduceQuantized(RANKS, count=len(shapes), bits=bits)
    grads = [TensorType(DType.F64, shape) for shape in shapes]
    types, rng = [*grads, *op.error_types(grads)], np.random.default_rng(bits)
    arguments = [[rng.normal(size=type.shape) for type in types] for _ in range(RANKS)]
    return trace(op.emit, *types), arguments


@pytest.mark.parametrize("bits", ops.PACKED_BITS)
def test_the_packed_exchange_means_what_the_mark_does(bits):
    graph, arguments = bucket(bits)
    expected, _ = on_ranks(graph, arguments)
    found, _ = on_ranks(run_passes(graph, graph_passes()), arguments)
    for rank in range(RANKS):
        for got, wanted in zip(found[rank], expected[rank], strict=True):
            np.testing.assert_allclose(got, wanted, atol=1e-12)
        for own, first in zip(found[rank][: len(SHAPES)], found[0], strict=False):
            np.testing.assert_array_equal(own, first)


@pytest.mark.parametrize("bits", ops.PACKED_BITS)
def test_what_rounding_takes_from_a_sum_is_carried(bits):
    graph, arguments = bucket(bits, [(6, 32)])
    found, _ = on_ranks(run_passes(graph, graph_passes()), arguments)

    def carried(ranks):
        return sum(x[1].reshape(6, 32) for x in ranks) + np.concatenate([x[2][0] for x in ranks])

    exact = sum(x[0] for x in arguments) + carried(arguments)
    assert np.abs(found[0][0] - exact).max() > 1e-3
    np.testing.assert_allclose(found[0][0] + carried(found), exact, atol=1e-12)


@pytest.mark.parametrize("bits", ops.PACKED_BITS)
def test_packed_bits_cross_the_wire(bits):
    graph, arguments = bucket(bits, [(6, 256)])
    _, (codes, levels, summed_codes, _) = on_ranks(run_passes(graph, graph_passes()), arguments)
    assert codes.dtype == summed_codes.dtype == np.uint8
    assert (codes.size, summed_codes.size) == (6 * 256 * bits // 8, 2 * 256 * bits // 8)
    assert levels.size == 6 * (2 if bits == 1 else 1)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (ops.ReduceQuantized(2, bits=3), "number of bits"),
        (ops.ReduceQuantized(2, count=2), "needs 2 gradients"),
        (ops.ReduceQuantized(2), r"carried errors must be f32\[2,4,1\], f32\[1,4,1\]"),
    ],
)
def test_type_rules(op, message):
    with pytest.raises(OpError, match=message):
        trace(op.emit, TensorType(DType.F32, (4,)))
