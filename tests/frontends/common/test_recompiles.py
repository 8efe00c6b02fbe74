"""`--explain-recompiles` gives the line and the cause of each trace after the first."""

import numpy as np
import pytest

from gradloom.frontends import cntk as C
from gradloom.frontends import mindspore as ms

SCALE = 1


class Head(ms.nn.Cell):
    def __init__(self):
        super().__init__()
        self.scale, self.table, self.offset = 1.0, [1], ms.Tensor([1.0])

    def construct(self, x, mode="a"):
        return x * self.scale * SCALE * self.table[0] + self.offset


class Net(ms.nn.Cell):
    def __init__(self):
        super().__init__()
        self.head = Head()

    def construct(self, x, mode="a"):
        return self.head(x, mode)


@pytest.fixture
def said(monkeypatch, capsys):
    monkeypatch.setenv("GRADLOOM_EXPLAIN_RECOMPILES", "1")
    monkeypatch.setenv("GRADLOOM_DEVICE", "reference")
    return lambda: [x for x in capsys.readouterr().err.splitlines() if "traced again:" in x]


def ones(length=2):
    return ms.Tensor(np.ones(length, np.float32))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda net: net(ones(3)), "input 0 changed from f32[2] to f32[3]"),
        (lambda net: net(ones(), mode="b"), "its arguments changed from (_) to (_, mode='b')"),
        (lambda net: setattr(net.head, "scale", 0.5), "'scale' of head changed from 1.0 to 0.5"),
        (lambda net: net.head.table.append(2), "the list or dict 'table' has changed"),
        (lambda net: globals().update(SCALE=SCALE + 1), "the global 'SCALE' changed from "),
    ],
)
def test_a_cell(change, reason, said):
    net = Net()
    net(ones()), net(ones())
    assert said() == []
    change(net), net(ones())
    (line,) = said()
    assert "test_recompiles.py:" in line and "Net is traced again: " in line and reason in line


def test_a_function_that_is_made_anew(said):
    for _ in range(2):
        ms.jit(lambda x: x + 1)(ones())
    assert ["new function object" in line for line in said()] == [True]


def test_a_closure(said):
    factor = 2
    function = ms.jit(lambda x: x * factor)
    function(ones())
    factor = 3
    function(ones())
    assert said()[0].endswith("the variable 'factor' changed from 2 to 3")


def test_a_cntk_function(said):
    function = C.relu(C.input_variable(2, name="features"))
    for batch in (4, 4, 3, 4):
        function.eval(np.ones((batch, 2), np.float32))
    (line,) = said()
    assert line.endswith("input 'features' changed from f32[4,2] to f32[3,2]")


def test_nothing_is_said_unless_asked(capsys):
    net = Net()
    net(ones()), net(ones(3))
    assert capsys.readouterr().err == ""
