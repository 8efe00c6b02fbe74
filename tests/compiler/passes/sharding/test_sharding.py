"""Sharded graphs, run on simulated ranks, compute what the whole graph does."""

import itertools
import random

import numpy as np
import pytest
from support.random_graphs import random_case

from gradloom.compiler import ops
from gradloom.compiler.checking.equivalence import compare_arrays, random_array
from gradloom.compiler.checking.simulation import Ranks
from gradloom.compiler.errors import StrategyError, UnsupportedError
from gradloom.compiler.ir import Builder, DType, Graph, Location, TensorType, build_region, verify
from gradloom.compiler.passes.rewrite import RuleSet
from gradloom.compiler.passes.sharding.signatures import signature
from gradloom.compiler.pipeline import LOWERING, graph_passes, run_passes
from gradloom.compiler.reference.interpreter import Interpreter

EXTENTS = (2, 4, 8, 8, 12)


def assert_ranks_agree(graph, arguments, passes=()):
    """Gives the ranks. `graph` has its marks; `passes` follow on each rank's share."""
    whole = run_passes(graph, ["canonicalize", "autodiff"])
    ranks = Ranks(whole)
    ranks.graphs = [run_passes(own, passes) for own in ranks.graphs]
    for own in ranks.graphs:
        verify(own)
    compare_arrays("exit", ranks.run(arguments, print), Interpreter().run(whole, arguments))
    return ranks


def with_strategy(rng, ranks, op, *operands):
    """Apply an op under a random sound strategy, which may cut any axis that the op has."""
    with Builder(Graph()):
        trial = op.emit(*operands)[0].node
    form, fresh = signature(op, trial), itertools.count()
    letters, extents = {}, {}

    def spelled(value, labels):
        keys = [("own", next(fresh)) if label is None else label for label in labels]
        for key, extent in zip(keys, value.shape, strict=True):
            letters.setdefault(key, chr(ord("A") + len(letters)))
            extents[letters[key]] = np.gcd(extents.get(letters[key], 0), extent)
        return "".join(letters[key] for key in keys)

    axes = list(map(spelled, operands, form.operands))
    text = f"{','.join(axes)}->{','.join(map(spelled, trial.outputs, form.results))}"
    counts = dict.fromkeys("".join(axes), 1)
    for letter in rng.choices(list(counts), k=rng.randint(1, 4)) if counts else ():
        if extents[letter] % (2 * counts[letter]) == 0 and ranks % 2 == 0:
            counts[letter], ranks = 2 * counts[letter], ranks // 2
    strategy = tuple(tuple(counts[letter] for letter in own) for own in axes)
    marks = (ops.Shard(op.name, text, strategy, number) for number in itertools.count())
    return [next(marks)(y) for y in op.emit(*(next(marks)(x) for x in operands))]


def ask_for_partition(rng, graph, ranks):
    batch = [x for x in graph.inputs if x.rank]
    split = all(x.shape[0] % ranks == 0 for x in batch) and rng.random() < 0.7
    with Builder(graph):
        ops.Partition(ranks, split=split, spread_bytes=rng.choice((0, 0, 1))).emit(*batch)


class RandomNetwork:
    """Layers with weights, a loss and an optimizer, whose extents leave many ways to cut."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.ranks, self.graph = rng.choice((2, 4, 4, 8, 8, 6)), Graph()
        batch = rng.choice((self.ranks, 2 * self.ranks, 4))
        inputs = [self.graph.add_param(TensorType(DType.F32, (batch, rng.choice(EXTENTS))))]
        inputs.append(self.graph.add_param(TensorType(DType.I32, (batch, 2))))
        self.weights = []
        with Builder(self.graph):
            body = build_region("loss", inputs, self._loss)
            self._step(body, inputs)
        ask_for_partition(rng, self.graph, self.ranks)

    def _loss(self, params):
        x, self.indices = params
        layers = [self.dense, self.dense, self.scale, self.norm, self.dropout, self.lookup]
        for layer in self.rng.choices([*layers, self.attend, self.pool, self.convolve], k=4):
            x = self.apply(ops.Tanh(), layer(x))
        return [self.apply(ops.ReduceSum((0, 1)), x * x), x]

    def _step(self, body, inputs):
        body.params += self.weights
        state = [self.graph.add_param(x.type, state=True) for x in self.weights]
        request = ops.Grad(tuple(range(2, 2 + len(state))))
        outputs = request.emit(*inputs, *state, ops.constant(0.1, DType.F32), regions=[body])
        self.graph.results = outputs[:2]
        for weight, grad in zip(state, outputs[2:], strict=True):
            moment = self.graph.add_param(weight.type, state=True)
            self.graph.updates[moment] = moment * 0.9 + grad
            self.graph.updates[weight] = weight - self.graph.updates[moment]

    def apply(self, op, *operands):
        if self.rng.random() < 0.3:
            return op(*operands)
        return with_strategy(self.rng, self.ranks, op, *operands)[0]

    def weight(self, *shape):
        self.weights.append(Graph().add_param(TensorType(DType.F32, shape)))
        return self.weights[-1]

    def dense(self, x):
        shape, transposed = (x.shape[1], self.rng.choice(EXTENTS)), self.rng.random() < 0.5
        weight = self.weight(*(shape[::-1] if transposed else shape))
        return self.apply(ops.Matmul(False, transposed), x, weight)

    def scale(self, x):
        weight = self.weight(*self.rng.choice([x.shape, x.shape[1:], (x.shape[0], 1)]))
        return self.apply(self.rng.choice([ops.Add(), ops.Mul()]), x, weight)

    def norm(self, x):
        vectors = self.weight(x.shape[1]), self.weight(x.shape[1])
        return ops.BatchNorm(1, 0.1).emit(x, *vectors)[0]

    def dropout(self, x):
        key = ops.constant(self.rng.randrange(99), DType.U32)
        return self.apply(
            ops.Mul(), x, ops.cast(ops.RandomUniform(x.shape)(key, key) < 0.7, x.dtype)
        )

    def lookup(self, x):
        table = self.weight(self.rng.choice(EXTENTS), x.shape[1])
        rows = self.apply(ops.Gather(), table, self.indices * 3 - 1)
        return x + self.apply(ops.ReduceSum((1,)), rows)

    def attend(self, x):
        heads = ops.reshape(x, (x.shape[0], 2, x.shape[1] // 2))
        scores = self.apply(ops.LogSoftmax(2), self.apply(ops.Matmul(False, True), heads, heads))
        return ops.reshape(self.apply(ops.Matmul(), scores, heads), x.shape)

    def pool(self, x):
        kind = self.rng.choice([ops.ReduceMax, ops.ReduceMin, ops.ReduceProd])
        return x - self.apply(kind((0,)), x + self.weight(*x.shape) * 0.1)

    def convolve(self, x):
        image = ops.reshape(x, (x.shape[0], 1, 2, x.shape[1] // 2))
        return ops.reshape(ops.Conv()(image, self.weight(2, 1, 2, 1)), x.shape)

    def arguments(self):
        rng = np.random.default_rng(self.rng.randrange(2**32))
        return [random_array(x.type, rng) for x in self.graph.params]


def test_random_networks_under_random_strategies():
    seen = set()
    for seed in range(14):
        network = RandomNetwork(seed)
        passes = [*graph_passes(), *LOWERING] if seed == 1 else []
        ranks = assert_ranks_agree(network.graph, network.arguments(), passes)
        seen |= {node.op.name for node in ranks.graphs[0].walk()}
    assert seen >= {"all_reduce", "all_gather", "reduce_scatter", "all_to_all"}


def test_graphs_of_every_op_under_random_strategies():
    """These have branches, loops and every element type, but few axes that can be cut."""
    for seed in range(10):
        rng, (graph, arguments), marking = random.Random(seed), random_case(seed), RuleSet()
        ranks, plain = rng.choice((2, 4, 6)), set(graph.walk())

        @marking.on(ops.Elementwise, ops.Matmul, ops.Reduce, ops.Gather, ops.Pool, ops.Concat)
        def mark(op, node, rng=rng, ranks=ranks, plain=plain):
            return with_strategy(rng, ranks, op, *node.inputs) if node in plain else None

        marking(graph, None)
        ask_for_partition(rng, graph, ranks)
        assert_ranks_agree(graph, arguments)


def product(strategy, ranks=8, then=lambda y: y):
    graph = Graph()
    x = graph.add_param(TensorType(DType.F32, (16, 12)))
    w = graph.add_param(TensorType(DType.F32, (12, 8)), state=True)
    marks = [ops.Shard("MatMul", "mk,kn->mn", strategy, number) for number in range(3)]
    with Builder(graph, Location("net.py", 7)):
        ops.Partition(ranks).emit(x)
        graph.results = [then(marks[2](ops.Matmul()(marks[0](x), marks[1](w))))]
    return graph


def test_each_rank_multiplies_only_its_slices():
    for own in Ranks(product(((2, 2), (2, 2)))).graphs:
        (node,) = (node for node in own.nodes if isinstance(node.op, ops.Matmul))
        assert [x.shape for x in node.inputs] == [(8, 6), (6, 4)]
        assert node.inputs[1] is own.state_params[0]


@pytest.mark.parametrize(
    ("strategy", "reason"),
    [
        (((8, 1),), "one tuple for each of 2 tensor inputs"),
        (((8, 1, 1), (1, 1)), "input 0 has 2 axes, not 3"),
        (((1, 3), (3, 1)), "3 is not a power of two"),
        (((0, 1), (1, 1)), "0 is not a power of two"),
        (((2, 2), (4, 1)), "axis 0 of input 1 meets an axis in 2 slices, but is in 4"),
        (((1, 8), (8, 1)), r"axis 1 of f32\[16,12\] cannot be cut into 8"),
        (((4, 2), (2, 2)), "16 slices cannot be dealt evenly to 8 devices"),
    ],
)
def test_an_impossible_strategy_names_its_operator_and_line(strategy, reason):
    with pytest.raises(StrategyError, match=f"net.py:7: MatMul cannot have the strategy.*{reason}"):
        run_passes(product(strategy), ["partition"])


def test_a_collective_that_makes_the_ranks_differ_is_refused():
    with pytest.raises(UnsupportedError, match=r"net\.py:7: .* cannot use this reduce_scatter"):
        run_passes(product(((1, 1), (1, 1)), then=ops.ReduceScatter(8)), ["partition"])


def test_the_pass_cannot_be_disabled():
    with pytest.raises(UnsupportedError, match="'partition' cannot be disabled"):
        run_passes(Graph(), [], disabled=["partition"])
