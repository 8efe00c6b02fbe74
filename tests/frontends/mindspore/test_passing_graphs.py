"""A function whose graph is new on every call is not compiled on every call."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, context, nn, ops

from gradloom.runtime.devices import get_device
from gradloom.runtime.system import settings

STEPS = ops.tanh, ops.sin, ops.sigmoid


@pytest.fixture(autouse=True)
def pynative(fresh_context, release_2):
    context.set_context(mode=context.PYNATIVE_MODE)


@pytest.fixture
def compiled(monkeypatch):
    """How many graphs have become kernels since the test began."""
    monkeypatch.setenv(settings.DEVICE, "cpu")
    counts = get_device("cpu").statistics
    before = counts.graphs_compiled
    return lambda: counts.graphs_compiled - before


class Spelled(nn.Cell):
    """Each word gives another graph."""

    def __init__(self):
        super().__init__()
        self.scale = ms.Parameter(Tensor([0.5, 2.0]))
        self.total = ms.Parameter(Tensor([0.0, 0.0]), requires_grad=False)

    def construct(self, x, word):
        for letter in word:
            x = STEPS[int(letter)](x)
        ops.assign_add(self.total, x)
        return (x * self.scale).sum()


def test_graphs_that_do_not_return_are_interpreted_and_one_that_does_is_compiled(compiled):
    net, total = Spelled(), np.zeros(2)
    step = ms.value_and_grad(net, None, net.scale)

    def check(word):
        x = np.array([0.25, -1.5], np.float32)
        value, slope = step(Tensor(x), word)
        for letter in word:
            x = (np.tanh(x), np.sin(x), 1 / (1 + np.exp(-x)))[int(letter)]
        total[...] += x
        np.testing.assert_allclose(value.asnumpy(), x @ [0.5, 2], rtol=1e-5)
        np.testing.assert_allclose(slope.asnumpy(), x, rtol=1e-5)
        np.testing.assert_allclose(net.total.asnumpy(), total, rtol=1e-4)

    for number in range(1, 15):
        check(np.base_repr(number, 3))
    assert compiled() == 6
    for _ in range(100):
        check("112")
    assert compiled() == 7


def test_a_heavy_graph_is_compiled_however_many_came_before(compiled):
    class Repeated(nn.Cell):
        def construct(self, x, word):
            for _ in word:
                x = ops.erf(x)
            return x

    net = Repeated()
    for length in range(1, 9):
        net(Tensor([1.0, 2.0]), "a" * length)
    assert compiled() == 6
    net(ops.ones((1000, 1000)), "a")
    assert compiled() == 7


def test_lengths_read_from_an_argument_compile_nothing(compiled):
    def last_states(states, ids):
        ends = [int((row != 0).sum()) - 1 for row in ids]
        return ops.stack([states[n, end] for n, end in enumerate(ends)]).sum()

    states = Tensor(np.arange(12, dtype=np.float32).reshape(3, 4))
    ids = Tensor([[5, 0, 0, 0], [1, 2, 3, 0], [4, 4, 0, 0]])
    assert float(ms.value_and_grad(last_states)(states, ids)[0]) == 0 + 6 + 9
    assert compiled() == 1
