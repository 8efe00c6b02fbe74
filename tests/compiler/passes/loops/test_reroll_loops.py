"""Loops that were written out become scans, with the same values and gradients."""

import random

import numpy as np
import pytest
from support.compare import assert_graphs_agree, random_arguments, trace
from support.random_graphs import is_tame, random_case
from support.scans import CASES, unrolled, with_gradients

from gradloom.compiler import ops
from gradloom.compiler.errors import UnsupportedError
from gradloom.compiler.ir import DType, TensorType, inline, verify
from gradloom.compiler.passes.loops import reroll_loops
from gradloom.compiler.passes.loops.stack_views import row
from gradloom.compiler.pipeline import run_passes

tanh, matmul = ops.Tanh(), ops.Matmul()


def floats(*shapes):
    return [TensorType(DType.F32, shape) for shape in shapes]


def rerolled(graph):
    after = run_passes(graph, ["reroll-loops"])
    verify(after)
    return after


def lengths(graph):
    return [node.op.length for node in graph.walk() if isinstance(node.op, ops.Scan)]


def stacked(values, axis=0):
    shape = values[0].shape
    return ops.Concat(axis)(*(ops.reshape(x, (*shape[:axis], 1, *shape[axis:])) for x in values))


def recur(h, w, rows):
    return [h := tanh(matmul(h, w) * 0.5 + x) for x in rows]


def two_layers(x, h, w, v):
    """The second reads the first's list, backwards."""
    return stacked(recur(h, v, recur(h, w, (row(x, t) for t in range(9)))[::-1]), 1)


def split_beforehand(x, h, w, v):
    return recur(h, w, [row(x, t) for t in range(9)])[-1]


def separate_tensors(x, h, w, v):
    return recur(h, w, [ops.Gather()(x, ops.constant(t * 4 % 9)) for t in range(9)])[::4]


def masked(x, h, w, v):
    """With a number for each turn, a check, and what is the same in each."""
    for t in range(9):
        ops.Check("too large").emit(ops.reduce_sum(h, (0, 1)) < 1e6)
        new = tanh(matmul(h, w * v) * 0.5 + row(ops.transpose(x, (0, 1, 2)), t))
        h = ops.select(ops.constant([[3], [7]]) > t, new, h)
    return h


def first_turn_differs(x, h, w, v):
    outputs = [h := tanh(row(x, 0))]
    return stacked(outputs + recur(h, w, (row(x, t) for t in range(1, 9))))


def in_place(x, h, w, v):
    """`out[t] = f(out[t - 1])`, as the frontends spell it."""
    out = x
    for t in range(1, 9):
        spread = ops.Pad((t, 0, 0), (1, 1, 1), x.shape)
        new = ops.reshape(tanh(matmul(row(out, t - 1), w) * 0.5 + row(out, t)), (1, 2, 4))
        mask = ops.cast(spread(ops.full(new.type, 1)), DType.BOOL)
        out = ops.select(mask, spread(new), out)
    return out


def nested(x, h, w, v):
    for _ in range(8):
        h = recur(h, w, (row(x, t) for t in range(9)))[-1] * 0.5
    return h


def weights_of_its_own(x, h, w, v):
    for t in range(9):
        h = tanh(matmul(h, ops.reshape(ops.broadcast(row(x, t), (2, 2, 4)), (4, 4))))
    return h


def reads_two_turns_back(x, h, w, v):
    states = [h, -h]
    for t in range(9):
        states.append(tanh(matmul(states[-1], w) * 0.5 + states[-2] + row(x, t)))
    return states[-1]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        *((x, [9]) for x in (split_beforehand, separate_tensors, masked)),
        *((x, [8]) for x in (first_turn_differs, in_place)),
        (two_layers, [9, 9]),
        (nested, [8, 9]),
        *((x, []) for x in (weights_of_its_own, reads_two_turns_back)),
    ],
)
def test_ways_to_write_a_loop(function, expected):
    graph = with_gradients(trace(function, *floats((9, 2, 4), (2, 4), (4, 4), (4, 4))))
    after = rerolled(graph)
    assert lengths(after) == expected
    assert_graphs_agree(graph, after)


@pytest.mark.parametrize("name", ["lstm", "decoder"])
def test_the_graph_does_not_grow_with_the_length(name):
    function, shapes = CASES[name]
    short, long = (
        with_gradients(trace(lambda *xs: function(unrolled, *xs), *floats(*shapes(length))))
        for length in (10, 40)
    )
    assert len(list(rerolled(short).walk())) == len(list(rerolled(long).walk()))
    assert_graphs_agree(short, rerolled(short))


def test_what_the_last_turn_leaves_unread_gives_no_nan():
    def function(h, w):
        total = ops.full(h.type, 0)
        for t in range(12):
            total += h
            h = matmul(h, w) / float(11 - t)
        return total

    graph = with_gradients(trace(function, *floats((2, 4), (4, 4))))
    assert lengths(rerolled(graph)) == [11]
    assert_graphs_agree(graph, rerolled(graph))


def test_a_sum_that_is_only_reported_gives_no_nan():
    def function(h, w):
        report = ops.full(h.type, 0)
        for _ in range(9):
            h = tanh(matmul(h, w))
            report += ops.Sqrt()(ops.Relu()(h) * h)
        return h, ops.StopGradient()(report)

    graph = with_gradients(trace(function, *floats((2, 4), (4, 4))))
    assert lengths(rerolled(graph)) == [9]
    assert_graphs_agree(graph, rerolled(graph))


def test_a_loop_that_saves_memory_stays(monkeypatch):
    graph = trace(split_beforehand, *floats((9, 2, 4), (2, 4), (4, 4), (4, 4)))
    monkeypatch.setattr(reroll_loops, "_MOST_STACKED_BYTES", 200)
    assert (lengths(rerolled(graph)), lengths(rerolled(with_gradients(graph)))) == ([], [9])


def random_loop(seed):
    """A random graph, inlined for each turn. Its operands are of every kind that a loop has."""
    rng = random.Random(seed)
    body, examples = random_case(seed, size=4, gradients=False, exclude=("while",))
    count, roles, arguments = rng.randint(8, 11), [], []
    for param, example in zip(body.params, map(np.asarray, examples), strict=True):
        axis, order = rng.randint(0, param.rank), rng.choice([1, -1])
        sources = [n for n, x in enumerate(body.exits) if x.type == param.type]
        role = rng.choice(["same", "rows", "constant", *sources])
        rows = [np.roll(example, turn) for turn in range(count)]
        roles.append((role, axis, order, rows))
        arguments.append(np.stack(rows, axis) if role == "rows" else example)

    def operand(param, turn, last, role, axis, order, rows):
        if role == "rows":
            place = range(count)[::order][turn]
            return ops.reshape(ops.narrow(param, axis, place, 1), rows[0].shape)
        if role == "constant":
            return ops.constant(rows[turn])
        return param if role == "same" or not last else last[role]

    def loop(*params):
        turns = [[]]
        for turn in range(count):
            pairs = zip(params, roles, strict=True)
            turns.append(inline(body, [operand(x, turn, turns[-1], *role) for x, role in pairs]))
        kept = (slice(None), slice(None, None, -1), slice(-1, None), slice(2, 7, 2))
        columns = (x[rng.choice(kept)] for x in zip(*turns[1:], strict=True))
        return [stacked(x, rng.randint(0, x[0].rank)) for x in columns]

    return trace(loop, *arguments), arguments


def check_random_loop(seed):
    """Says whether it became a scan."""
    graph, arguments = random_loop(seed)
    trained = with_gradients(graph)
    everything = [*arguments, *random_arguments(trained)[len(arguments) :]]
    if is_tame(run_passes(graph, ["autodiff"]), arguments):
        assert_graphs_agree(graph, rerolled(graph), arguments)
    try:
        expanded = run_passes(trained, ["autodiff"])
    except UnsupportedError:
        return False
    if is_tame(expanded, everything):
        assert_graphs_agree(trained, rerolled(trained), everything)
    return len(list(rerolled(graph).walk())) < len(list(graph.walk())) / 2


def test_random_loops(monkeypatch):
    monkeypatch.setattr(reroll_loops, "_LEAST_TURNS", 0)
    assert sum(map(check_random_loop, range(10))) >= 3
