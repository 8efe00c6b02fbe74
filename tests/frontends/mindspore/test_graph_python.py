"""Where graph mode's Python is not Python's. The values are those of MindSpore 1.0 and 2.10."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops


def run(function, mode=ms.GRAPH_MODE):
    class Net(nn.Cell):
        def construct(self, x):
            return function(x)

    ms.set_context(mode=mode)
    return Net()(ms.Tensor(np.float32([1, 2, 3]))).asnumpy().tolist()


def unpack(x):
    (_, b), c = (1, 2, 3), 4, 5
    _, second = x
    for _, factor in ((1, 2, 3), (4, 5, 6)):
        x = x * factor
    return x * b * c + second


def unpack_in_a_branch(x):
    if x.sum() > 0:
        x = unpack(x)
    return x


@pytest.mark.parametrize("function", [unpack, unpack_in_a_branch])
def test_unpacking_takes_a_prefix_only_in_graph_mode(function):
    assert run(function) == [82, 162, 242]
    with pytest.raises(ValueError, match="too many values"):
        run(function, ms.PYNATIVE_MODE)


@ops.constexpr
def half_of(number):
    return number / 2


def divide(x):
    length = x.shape[0]
    length /= 2
    x /= 1
    return x[0] * ms.Tensor([length, -7 / 2, 3 / 2.0, half_of(3)], ms.float32)


def test_only_release_1s_graph_mode_divides_integers_as_c_does(monkeypatch, capsys):
    monkeypatch.setenv("GRADLOOM_MINDSPORE", "1")
    assert run(divide) == [1, -3, 1.5, 1.5]
    assert "drops the remainder" in capsys.readouterr().err
    assert run(divide, ms.PYNATIVE_MODE) == [1.5, -3.5, 1.5, 1.5]
    monkeypatch.setenv("GRADLOOM_MINDSPORE", "2")
    assert run(divide) == [1.5, -3.5, 1.5, 1.5]


def test_a_divided_extent_serves_as_one_for_every_size(monkeypatch):
    class Fold(nn.Cell):
        def construct(self, x):
            return ops.Reshape()(x, (x.shape[1] / 2, -1))

    monkeypatch.setenv("GRADLOOM_MINDSPORE", "1")
    ms.set_context(mode=ms.GRAPH_MODE)
    fold = Fold()
    assert [fold(ops.ones((2, n))).shape for n in (4, 6, 8)] == [(2, 4), (3, 4), (4, 4)]
