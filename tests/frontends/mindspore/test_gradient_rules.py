"""What a gradient reaches, and rules that scripts write for it."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import Parameter, Tensor, nn, ops

pytestmark = pytest.mark.usefixtures("release_2")
THREE = Tensor(np.array([3], np.float32))


@pytest.mark.parametrize("mode", [ms.GRAPH_MODE, ms.PYNATIVE_MODE])
def test_an_assignment_is_not_differentiated(mode, device):
    ms.set_context(mode=mode)
    weight, average = Parameter(Tensor([2.0])), Parameter(Tensor([1.0]), requires_grad=False)

    def forward(x):
        ops.assign(weight, ops.clamp(weight, 0.0, 1.0))
        ops.assign(average, average + x * weight)
        return (x * weight / average).sum()

    assert ms.grad(forward, None, weight)(THREE).tolist() == [0.75]
    assert (float(weight), float(average)) == (1, 4)


@pytest.mark.parametrize(("mode", "frozen"), [(ms.GRAPH_MODE, 3), (ms.PYNATIVE_MODE, 0)])
def test_a_frozen_parameter_has_no_gradient_in_pynative_mode(mode, frozen):
    ms.set_context(mode=mode)
    weight = Parameter(Tensor([2.0]))
    gradient, found = ms.grad(lambda x: x * weight, None, weight), []
    for weight.requires_grad in (True, False, True):
        found.append(float(gradient(THREE)))
    assert found == [3, frozen, 3]


def test_no_gradient_reaches_the_labels_of_a_softmax_cross_entropy():
    logits, labels = ops.zeros((1, 2)), Tensor([[1.0, 0.0]])
    for loss in (nn.SoftmaxCrossEntropyWithLogits(), ops.SoftmaxCrossEntropyWithLogits()):
        assert ms.grad(loss, 1)(logits, labels).tolist() == [[0, 0]]


def test_no_gradient_goes_through_data():
    weight = Parameter(Tensor([2.0]))
    assert float(ms.grad(lambda x: weight.data * weight * x, None, weight)(THREE)) == 6


@pytest.mark.parametrize("recorded", [False, True])
def test_a_call_and_its_gradient_share_dropout_only_after_set_grad(recorded):
    dropout = nn.Dropout(p=0.5).set_train().set_grad(recorded)
    first, second = ms.jit(lambda x: (dropout(x), ms.value_and_grad(dropout)(x)[0]))(ops.ones(200))
    assert (first.tolist() == second.tolist()) == recorded


class Square(nn.Cell):
    def __init__(self):
        super().__init__()
        self.seen = []

    def construct(self, x):
        return x * x

    def bprop(self, x, out, dout):
        self.seen.append(float(dout))
        return (Tensor(2 * x.asnumpy() * dout.asnumpy()),)


@pytest.mark.parametrize("mode", [ms.GRAPH_MODE, ms.PYNATIVE_MODE])
def test_a_rule_that_reads_values_runs_once_for_each_gradient(mode, device, compilations):
    ms.set_context(mode=mode)
    square = Square()
    gradient = ms.grad(lambda x: square(x) * 5)
    assert [float(gradient(THREE * n)) for n in (1, 2, 3)] == [30, 60, 90]
    assert compilations() <= 1
    assert float(square(THREE)) == 9 and square.seen == [5, 5, 5]


def test_a_rule_that_only_has_an_effect_is_not_run_without_a_gradient(capsys):
    talk = ops.InsertGradientOf(lambda grad: print("backward") or grad * 2)
    forward = ms.jit(lambda x: talk(x) * 3)
    assert float(forward(THREE)) == 9 and capsys.readouterr().out == ""
    assert [float(ms.grad(forward)(THREE)) for _ in range(2)] == [6, 6]
    assert capsys.readouterr().out == "backward\n" * 2
