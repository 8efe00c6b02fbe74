"""A recurrent step costs kernels and launches that a longer sequence does not outgrow."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, nn, ops

from gradloom.compiler.passes.loops.rolling import Rolled
from gradloom.compiler.pipeline import LOWERING, run_passes
from gradloom.compiler.plan.buffers import plan_memory
from gradloom.compiler.plan.sharing import shared_kernels
from gradloom.compiler.plan.steps import Repeat, Run
from gradloom.runtime.devices import reference
from gradloom.runtime.system import settings

BATCH, WIDTH = 24, 4


class Lstm(nn.Cell):
    def __init__(self):
        super().__init__()
        self.of_x, self.of_h = nn.Dense(WIDTH, 4 * WIDTH), nn.Dense(WIDTH, 4 * WIDTH)

    def construct(self, x, h, c):
        write, keep, candidate, show = ops.split(self.of_x(x) + self.of_h(h), WIDTH, 1)
        c = ops.sigmoid(keep) * c + ops.sigmoid(write) * ops.tanh(candidate)
        return ops.sigmoid(show) * ops.tanh(c), c


class Gru(nn.Cell):
    def __init__(self):
        super().__init__()
        self.gates, self.candidate = nn.Dense(2 * WIDTH, 2 * WIDTH), nn.Dense(2 * WIDTH, WIDTH)

    def construct(self, x, h, c):
        update, reset = ops.split(ops.sigmoid(self.gates(ops.concat((x, h), 1))), WIDTH, 1)
        new = ops.tanh(self.candidate(ops.concat((x, reset * h), 1)))
        return (1 - update) * new + update * h, c


def time_major(cell, x):
    h = c = ops.zeros((BATCH, WIDTH))
    outputs = []
    for t in range(x.shape[0]):
        h, c = cell(x[t], h, c)
        outputs.append(h)
    return ops.stack(outputs)


def batch_major(cell, x):
    """Backwards, with a mask."""
    x, lengths = x.swapaxes(0, 1), (x[0, :, :1] * 50).astype(ms.int32)
    h = c = ops.zeros((BATCH, WIDTH))
    outputs = []
    for t in reversed(range(x.shape[1])):
        new, c = cell(x[:, t], h, c)
        h = ops.where(t < lengths, new, h)
        outputs.insert(0, h[:, None])
    return ops.concat(outputs, 1)


def in_place(cell, x):
    h = c = ops.zeros((BATCH, WIDTH))
    outputs = ops.zeros(x.shape)
    for t in range(x.shape[0]):
        h, c = cell(x[t], h, c)
        outputs[t] = h
    return outputs


def appending(cell, x):
    outputs = h = c = x[0]
    for row in x:
        h, c = cell(row, h, c)
        outputs = ops.concat((outputs, h), 1)
    return outputs


def windows(cell, x):
    h = c = ops.zeros((BATCH, WIDTH))
    for t in range(x.shape[0] - 2):
        h, c = cell(x[t : t + 3].mean(0), h, c)
    return h


def layer(cell, x):
    return cell(x)[0]


class Loss(nn.Cell):
    def __init__(self, loop, cell):
        super().__init__()
        self.loop, self.cell = loop, cell

    def construct(self, x):
        return self.loop(self.cell, x).square().sum()


def gradients(loop, cell, length):
    x = Tensor(np.random.default_rng(0).random((length, BATCH, WIDTH), np.float32))
    weights = cell.trainable_params()
    to_x, to_weights = ms.grad(Loss(loop, cell), 0, weights)(x)
    return [grad.asnumpy() for grad in (to_x, *to_weights)]


def elements(steps):
    """How many a run writes."""
    return sum(
        step.count * elements(step.body)
        if isinstance(step, Repeat)
        else sum(x.type.size for x in (step.outputs if isinstance(step, Run) else [step.target]))
        for step in steps
    )


@pytest.fixture
def costs(monkeypatch, release_2):
    """Of the graph that the reference device is given, once it is lowered for the CPU."""
    graphs, load = [], reference.ReferenceDevice.load
    monkeypatch.setattr(
        reference.ReferenceDevice,
        "load",
        lambda *xs, **named: graphs.append(xs[1]) or load(*xs, **named),
    )

    def costs(loop, cell, length):
        gradients(loop, cell, length)
        largest = max(graphs, key=lambda graph: len(list(graph.walk())))
        graph = run_passes(largest, LOWERING)
        graphs.clear()
        return len(shared_kernels(graph)), len(graph.nodes), elements(plan_memory(graph).steps)

    return costs


@pytest.mark.parametrize(
    ("loop", "kind"),
    [
        *((loop, kind) for loop in (time_major, batch_major) for kind in (Lstm, Gru)),
        (in_place, Gru),
        (appending, Lstm),
        (layer, lambda: nn.LSTM(WIDTH, WIDTH)),
        (layer, lambda: nn.RNN(WIDTH, WIDTH)),
    ],
)
def test_the_graph_does_not_depend_on_the_length_and_the_work_is_linear(costs, loop, kind):
    short, long = costs(loop, kind(), 12), costs(loop, kind(), 24)
    assert short[:2] == long[:2] and long[2] <= 2 * short[2]


@pytest.mark.parametrize(("loop", "kind"), [(batch_major, Gru), (windows, Lstm)])
def test_steps_that_stay_written_out_share_kernels(costs, loop, kind, monkeypatch):
    monkeypatch.setenv(settings.DISABLED_PASSES, "reroll-loops")
    short, long = costs(loop, kind(), 12), costs(loop, kind(), 24)
    assert long[0] <= short[0] + 6 and long[2] < 2.5 * short[2]


def test_a_function_that_is_made_anew_for_each_step_is_rolled_too(monkeypatch, release_2):
    lengths, cell, emit = [], Gru(), Rolled.emit
    monkeypatch.setattr(Rolled, "emit", lambda x, *ys: lengths.append(x.length) or emit(x, *ys))
    for length in (12, 13, 14):
        ms.grad(lambda x: in_place(cell, x).sum())(ops.ones((length, BATCH, WIDTH)))
    assert len(lengths) == 3 and min(lengths) >= 12


def test_both_ways_give_the_same_gradients(monkeypatch, release_2):
    loop, cell = batch_major, Gru()
    rolled = gradients(loop, cell, 9)
    monkeypatch.setenv(settings.DISABLED_PASSES, "reroll-loops")
    monkeypatch.setenv(settings.DEVICE, "cpu")
    for found, expected in zip(gradients(loop, cell, 9), rolled, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
