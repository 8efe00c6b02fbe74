"""Collectives' meanings, gradients and buckets, with a thread standing for each rank."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from support.compare import trace
from support.random_layers import with_gradients

from gradloom.compiler import ops
from gradloom.compiler.errors import OpError
from gradloom.compiler.ir import DType, TensorType
from gradloom.compiler.pipeline import LOWERING, graph_passes, run_passes
from gradloom.compiler.plan.buffers import plan_memory
from gradloom.compiler.plan.steps import Move, Run
from gradloom.compiler.reference.communicator import collective_result
from gradloom.compiler.reference.interpreter import Interpreter

RANKS = 3


def on_ranks(graph, arguments):
    """Each rank's results, given each rank's arguments."""
    graph, barrier = run_passes(graph, graph_passes()), threading.Barrier(RANKS, timeout=30)
    operands = [None] * RANKS

    def run(rank):
        def exchange(node, operand):
            operands[rank] = operand
            barrier.wait()
            result = collective_result(node.op, operands, rank)
            barrier.wait()
            return result

        communicator = SimpleNamespace(rank=lambda node: rank, exchange=exchange)
        return Interpreter(communicator=communicator).run(graph, arguments[rank])

    with ThreadPoolExecutor(RANKS) as threads:
        return list(threads.map(run, range(RANKS)))


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (ops.AllReduce(RANKS), [[30, 33, 36]] * 3),
        (ops.AllReduce(RANKS, reduction="max"), [[20, 21, 22]] * 3),
        (ops.AllGather(RANKS), [[0, 1, 2, 10, 11, 12, 20, 21, 22]] * 3),
        (ops.ReduceScatter(RANKS), [[30], [33], [36]]),
        (ops.AllToAll(RANKS), [[0, 10, 20], [1, 11, 21], [2, 12, 22]]),
        (ops.BroadcastFrom(RANKS, root=1), [[10, 11, 12]] * 3),
    ],
)
def test_meanings(op, expected):
    arguments = [[np.arange(3) + 10 * rank] for rank in range(RANKS)]
    found = on_ranks(trace(op, *arguments[0]), arguments)
    assert [results[0].tolist() for results in found] == expected


@pytest.mark.parametrize(
    "op",
    [
        *(ops.AllReduce(RANKS, reduction=how) for how in ("sum", "max", "min", "prod")),
        *(ops.ReduceScatter(RANKS, reduction=how) for how in ("sum", "max")),
        ops.AllGather(RANKS),
        ops.AllToAll(RANKS),
        ops.BroadcastFrom(RANKS, root=2),
        ops.ReduceGradients(RANKS, scale=0.25),
    ],
    ids=str,
)
def test_a_gradient_is_the_slope_of_the_sum_over_ranks(op):
    graph, rng = with_gradients(op, (6, 2), dtype=DType.F64), np.random.default_rng(0)
    xs, directions = rng.normal(size=(2, RANKS, 6, 2))
    seeds = rng.normal(size=(RANKS, *graph.params[1].shape))

    def loss_and_gradients(xs):
        ys, grads = zip(*on_ranks(graph, list(zip(xs, seeds, strict=True))), strict=True)
        return (np.array(ys) * seeds).sum(), np.array(grads)

    above, below = (loss_and_gradients(xs + step * directions)[0] for step in (1e-6, -1e-6))
    slope = (loss_and_gradients(xs)[1] * directions).sum()
    assert slope == pytest.approx((above - below) / 2e-6, rel=1e-6)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (ops.ReduceScatter(3), "3 ranks cannot share 4 rows"),
        (ops.BroadcastFrom(2, root=2), "no rank 2"),
        (ops.AllReduce(2, reduction="mean"), "reduction must be"),
        (ops.AllGather(2, (1, 1)), "distinct members"),
    ],
)
def test_type_rules(op, message):
    with pytest.raises(OpError, match=message):
        trace(op, TensorType(DType.F32, (4,)))


def planned(function):
    graph = trace(function, TensorType(DType.F32, (5, 7)), TensorType(DType.F32, (3,)))
    plan = plan_memory(run_passes(graph, [*graph_passes(), *LOWERING]))
    runs = [step for step in plan.steps if isinstance(step, Run)]
    (start,) = [run for run in runs if isinstance(run.node.op, ops.AllReduceStart)]
    return start, [step for step in plan.steps if isinstance(step, Move)]


def test_gradients_are_made_in_their_bucket():
    start, moves = planned(lambda a, b: ops.ReduceGradients(2).emit(a * a, b * b))
    assert start.inputs[1].offset - start.inputs[0].offset == 192
    assert not moves


def test_a_value_that_is_still_needed_is_copied_into_the_bucket():
    def function(a, b):
        square = a * a
        return [square, *ops.ReduceGradients(2).emit(square, b)]

    start, moves = planned(function)
    assert [move.target for move in moves] == list(start.inputs)
