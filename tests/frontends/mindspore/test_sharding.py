"""Strategies in scripts, compiled for a pretended rank and run on simulated ones."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import Parameter, Tensor, context, nn
from mindspore.common.api import _executor
from mindspore.ops import operations as P

from gradloom.compiler import ops
from gradloom.compiler.checking.equivalence import compare_arrays
from gradloom.compiler.checking.simulation import Ranks
from gradloom.compiler.pipeline import run_passes
from gradloom.frontends.mindspore.parallel._partitioning import spread_for


@pytest.fixture(autouse=True)
def eight_devices(monkeypatch):
    monkeypatch.setenv("GRADLOOM_DEVICE", "reference")
    context.set_auto_parallel_context(
        parallel_mode="semi_auto_parallel", device_num=8, global_rank=5
    )
    yield
    context.reset_auto_parallel_context()


def data(*shape):
    return Tensor(np.random.default_rng(shape).normal(size=shape).astype(np.float32))


IDS = Tensor(np.arange(16).reshape(8, 2) % 7, ms.int32)


class Applying(nn.Cell):
    """Its weight is the primitive's first operand."""

    def __init__(self, primitive, weight):
        super().__init__()
        self.primitive, self.weight = primitive, Parameter(weight, "weight")

    def construct(self, *others):
        result = self.primitive(self.weight, *others)
        return result[0] if isinstance(result, tuple) else result


def training(net):
    optimizer = nn.Adam(
        net.trainable_params(), learning_rate=0.1, loss_scale=1024.0, weight_decay=0.9
    )
    return nn.TrainOneStepCell(net, optimizer)


@pytest.mark.parametrize(
    ("primitive", "strategy", "shape", "others", "held"),
    [
        (P.MatMul(True, True), ((2, 4), (1, 2)), (4, 8), [data(6, 4)], (2, 2)),
        (P.BatchMatMul(), ((2, 1, 2), (2, 2, 2)), (4, 3, 2), [data(4, 2, 6)], (2, 3, 1)),
        (P.BatchMatMul(), ((1, 4, 1), (1, 2)), (2, 4, 3), [data(3, 6)], (2, 1, 3)),
        (P.TensorAdd(), ((1, 2), (4, 2)), (1, 6), [data(8, 6)], (1, 3)),
        (P.Pow(), ((2, 4), ()), (4, 4), [2.0], (2, 1)),
        (P.BiasAdd(), ((2, 2, 2), (2,)), (2, 4, 2), [data(4)], (1, 2, 1)),
        (P.Softmax(), ((2, 4),), (4, 8), [], (2, 2)),
        (P.Dropout(0.5), ((4, 2),), (4, 8), [], (1, 4)),
        (P.ReduceMean(keep_dims=True), ((2, 4),), (4, 8), [-1], (2, 2)),
        (P.ReduceMax(), ((2, 2),), (4, 8), [], (2, 4)),
        (P.GatherV2(), ((1, 4), (2, 1)), (3, 8), [IDS, 1], (3, 2)),
        (P.SparseGatherV2(), ((4, 1), (2, 1)), (8, 3), [IDS, 0], (2, 3)),
        (P.EmbeddingLookup(), ((2, 2), (2, 1)), (4, 2), [IDS, 2], (2, 1)),
    ],
    ids=lambda x: getattr(x, "name", ""),
)
def test_a_step_under_a_strategy_is_the_plain_step(primitive, strategy, shape, others, held):
    step = training(Applying(primitive.shard(strategy), data(*shape)))
    variant, inputs = step._variant(others, {}, spread_for(step, runs=False))
    graph = run_passes(variant.graph, ["autodiff"])
    values = dict(zip(graph.inputs, inputs, strict=True))
    values.update(zip(graph.state_params, (x.read() for x in variant.states), strict=True))
    ranks = Ranks(graph)
    found = ranks.run([values[param] for param in graph.params], print)

    result = step(*others).asnumpy()  # A lone process runs all of it.
    state = dict(zip(graph.state_params, variant.states, strict=True))
    compare_arrays("exit", found, [result, *(state[param].read() for param in graph.updates)])
    shapes = {x.name: x.shape for x in ranks.graphs[5].state_params}
    assert shapes["weight"] == shapes["moment1.weight"] == shapes["moment2.weight"] == held


def test_rows_of_a_stack_of_matrices_are_multiplied_where_they_lie():
    net = Applying(P.BatchMatMul().shard(((1, 4, 1), (1, 2))), data(2, 8, 3))
    graph = net._variant([data(3, 6)], {}, spread_for(net, runs=False))[0].executable().graph
    assert [x.output.shape for x in graph.nodes if isinstance(x.op, ops.Matmul)] == [(2, 2, 3)]


class Lookup(nn.Cell):
    def __init__(self, strategy):
        super().__init__()
        self.gather, self.table = P.GatherV2().set_strategy(strategy), Parameter(data(16, 1))

    def construct(self, x, y, z):
        return (self.gather(self.table, x, 0)[..., 0] * y + z).sum()  # The line of the error.


def compile_lookup(strategy):
    step = training(Lookup(strategy))
    step.set_auto_parallel()
    step.set_train()
    inputs = [Tensor(np.ones((8, 4)), dtype=kind) for kind in (ms.int32, ms.float32, ms.int32)]
    return step, inputs, _executor.compile(step, *inputs)


def test_compiling_gives_the_pretended_ranks_graph_and_touches_nothing():
    step, inputs, (key, is_new) = compile_lookup(((4, 1), (2, 1)))
    assert is_new and _executor.compile(step, *inputs) == (key, False)
    graph = step._variant(inputs, {}, spread_for(step, runs=False))[0].executable().graph
    assert {x.shape for x in graph.state_params if "table" in x.name} == {(4, 1)}
    assert (4, 5, 6, 7) in {x.op.members for x in graph.nodes if isinstance(x.op, ops.Collective)}
    assert step.network.table.asnumpy().tolist() == data(16, 1).asnumpy().tolist()
    context.reset_auto_parallel_context()
    assert _executor.compile(step, *inputs)[1]


@pytest.mark.parametrize(
    ("strategy", "reason"), [(((1, 2), (1, 1)), "cannot be cut into 2"), ((4, 1), "tuples of ints")]
)
def test_an_impossible_strategy_names_the_operator_and_the_line(strategy, reason):
    line = Lookup.construct.__code__.co_firstlineno + 1
    with pytest.raises(RuntimeError, match=f"test_sharding.py:{line}.*GatherV2 .*{reason}"):
        compile_lookup(strategy)


@pytest.mark.parametrize(
    "setting", [{"loss_repeated_mean": False}, {"global_rank": 8}, {"dataset_strategy": ((2, 4),)}]
)
def test_settings_that_cannot_be_honoured_are_refused_by_name(setting):
    context.set_auto_parallel_context(**setting)
    with pytest.raises((NotImplementedError, ValueError), match=next(iter(setting))):
        compile_lookup(None)


def test_other_operators_say_that_they_split_the_batch(capsys):
    _executor.compile(Applying(P.Transpose().shard(((1, 8),)), data(2, 8)), (1, 0))
    assert "Transpose is split by batch" in capsys.readouterr().err
