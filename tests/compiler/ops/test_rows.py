"""The ops on rows: their kernels and their memory plan, and sparse-rows on random expressions."""

import random

import numpy as np
import pytest

from gradloom.compiler import ops
from gradloom.compiler.checking.equivalence import check_same_values
from gradloom.compiler.ir import Builder, DType, Graph, TensorType
from gradloom.compiler.pipeline import run_passes
from gradloom.runtime import State, compile_graph


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("cuda") if request.param == "cuda" else "cpu"


def test_the_kernels_agree_with_the_meanings(device):
    """One table is updated in place; the old value of the other is still needed afterwards."""
    rng, length, count = np.random.default_rng(0), 700, 3000
    indices = rng.integers(-5, length + 5, count)
    indices[:3] = np.iinfo(np.int64).min, np.iinfo(np.int64).max, 1 << 32
    tables = [
        rng.integers(0, 9, (length, 19)).astype(np.float32),
        np.zeros((length, 2, 3, 1), "i2"),
    ]
    graph = Graph()
    given = graph.add_param(TensorType.of(indices))
    first, second = (graph.add_param(TensorType.of(table), state=True) for table in tables)
    with Builder(graph):
        sums, distinct = ops.merge_rows(ops.Gather()(first, given), given, length)
        graph.updates[first] = ops.PutRows()(first, sums, distinct)
        ones = ops.full(TensorType(DType.I16, (count, 2, 3, 1)), 1)
        changed = ops.PutRows()(second, ones, distinct)
        graph.results = [ops.FirstPositions(length)(given), changed - second]
    outcomes = []
    for name in (device, "reference"):
        state = list(map(State, tables))
        results = compile_graph(graph, state, device=name).run([indices])
        outcomes.append([*results, *(held.read() for held in state)])
    for found, expected in zip(*outcomes, strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("seed", range(60))
def test_sparse_rows_keeps_the_values_of_a_random_expression(seed):
    rng, graph = random.Random(seed), Graph()
    length = rng.choice([2, 3, 4, 9])

    def given(*shape, dtype=DType.F32):
        return graph.add_param(TensorType(dtype, shape))

    steps = [
        *(ops.Add(), ops.Sub(), ops.Mul(), ops.Maximum()),
        lambda a, b: ops.select(a > 0, a, b),
        lambda a, b: ops.exp(-ops.Abs()(a)),
        lambda a, b: ops.reduce_sum(a),
        lambda a, b: ops.ReduceMin(tuple(range(a.rank))[:1])(a) + b,
        lambda a, b: ops.ReduceMax((1,)).keeping_axes(a) if a.rank == 2 else a,
        lambda a, b: ops.ReduceGradients(2, scale=0.5)(a),
    ]
    with Builder(graph):
        lists = [given(3, dtype=DType.I32) for _ in range(2)]
        scatter = ops.ScatterAdd(length, sparse=True)
        values = [scatter(given(3, 3), rng.choice(lists)) for _ in range(3)]
        values += [given(length, 3), given(3), given()]
        for _ in range(10):
            values.append(rng.choice(steps)(*rng.choices(values, k=2)))
    graph.results = values[-6:]
    lowered = run_passes(graph, ["sparse-rows"])
    assert check_same_values(graph, lowered) == []
    assert not any(getattr(node.op, "sparse", False) for node in lowered.nodes)
