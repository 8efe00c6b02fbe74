"""Hooks on cells and tensors, blocks without gradients, and a bprop with weights."""

import copy
import pickle

import mindspore as ms
import numpy as np
import pytest
from mindspore import Parameter, Tensor, nn, ops

pytestmark = pytest.mark.usefixtures("release_2")


def tensor(*numbers):
    return Tensor(np.array(numbers, np.float32))


X, Y = tensor(1, 2), tensor(3, 4)


class Scaled(nn.Cell):
    def __init__(self):
        super().__init__()
        self.weight = Parameter(tensor(2, 3), "weight")

    def construct(self, x, shift=0):
        return x * self.weight + shift


def doubled(cell, by_input, by_output):
    return (by_input[0] * 2,)


@pytest.mark.parametrize("mode", [ms.GRAPH_MODE, ms.PYNATIVE_MODE])
def test_a_cells_hooks_run_in_order_and_count_from_the_next_call(mode, device):
    ms.set_context(mode=mode)
    net = Scaled()
    gradient = ms.grad(net, 0, net.weight)
    assert gradient(X)[0].tolist() == [2, 3]
    first = net.register_backward_hook(doubled)
    net.register_backward_hook(lambda cell, by_input, by_output: by_input[0] + by_output[0])
    assert [x.tolist() for x in gradient(X)] == [[5, 7], [1, 2]]
    net.register_backward_pre_hook(lambda cell, by_output: (by_output[0] * 10,))
    net.register_backward_pre_hook(lambda cell, by_output: (by_output[0] + 1,))
    first.remove()
    assert [x.tolist() for x in gradient(X)] == [[33, 44], [11, 22]]


def test_a_hook_without_effects_is_compiled_once(compilations):
    net, mask = Scaled(), Parameter(Tensor([True, False]), requires_grad=False)
    net.register_backward_hook(lambda cell, by_input, _: (by_input[0] * mask * cell.weight,))
    found = [ms.grad(net)(x).tolist() for x in (X, Y, X)]
    assert (found, compilations()) == ([[4, 0]] * 3, 1)


def test_a_hook_with_effects_runs_once_for_each_gradient(device):
    net, seen = Scaled(), []
    net.register_backward_hook(lambda cell, a, b: seen.append((a[0].tolist(), b[0].tolist())))
    net(X)
    for x in (X, X, Y):
        ms.grad(lambda x: net(x, 1) * x, None, net.weight)(x)
    assert seen == [([2, 6], [1, 2]), ([2, 6], [1, 2]), ([6, 12], [3, 4])]


def test_a_backward_hook_may_read_what_a_forward_hook_kept():
    relu, kept = nn.ReLU(), {}
    relu.register_forward_hook(lambda cell, inputs, output: kept.update(output=output))
    relu.register_backward_hook(lambda cell, a, b: (b[0] * kept["output"],))
    ms.set_context(mode=ms.GRAPH_MODE)
    assert ms.grad(relu)(tensor(-1, 5)).tolist() == [0, 5]


def test_a_hook_must_give_a_gradient_for_each_input():
    net = Scaled()
    net.register_backward_hook(lambda cell, a, b: (a[0], a[0]))
    with pytest.raises(ValueError, match="2 gradients in place of 1"):
        ms.grad(net)(X)
    with pytest.raises(TypeError, match="must be a function"):
        net.register_backward_hook(3)


def test_forward_hooks_take_keywords_and_places():
    net, seen = Scaled(), []
    net.register_forward_pre_hook(lambda cell, a, k: (a, {"shift": 1}), with_kwargs=True)
    net.register_forward_hook(lambda cell, a, k, y: y * (k["shift"] + 1), with_kwargs=True)
    net.register_forward_hook(lambda cell, a, y: y + 1, prepend=True)
    assert net(X).tolist() == [8, 16]
    net.register_forward_hook(lambda cell, a, y: seen.append(y), always_call=True)
    with pytest.raises(ValueError, match="mul"):
        net(tensor(1, 2, 3))
    assert seen == [None]


def test_a_parameter_hook_replaces_its_uses():
    net = Scaled()
    assert net(X).tolist() == [2, 6]
    net.register_parameter_forward_hook([{"params": [net.weight], "hook": lambda w: w * 10}])
    value, grad = ms.value_and_grad(net, None, net.weight)(X)
    assert (value.tolist(), grad.tolist(), net.weight.tolist()) == ([20, 60], [10, 20], [2, 3])


def test_a_copy_has_hooks_of_its_own():
    net = Scaled()
    handle = net.register_backward_hook(doubled)
    copies = [copy.deepcopy(net), pickle.loads(pickle.dumps(net))]
    handle.remove()
    assert [ms.grad(x)(X).tolist() for x in (net, *copies)] == [[2, 3], [4, 6], [4, 6]]


def test_a_tensors_hook_gets_the_gradient_of_earlier_uses_too(device, capsys):
    def function(x):
        hidden = x * 2
        early = hidden * 3
        hidden.register_hook(lambda grad: grad * x)
        hidden.register_hook(lambda grad: grad + 1)
        hidden.register_hook(lambda grad: grad * 100).remove()
        return early + hidden

    assert [ms.grad(function)(X).tolist() for _ in range(3)] == [[10, 18]] * 3
    assert "traced again" not in capsys.readouterr().err


def test_hooks_with_effects_run_in_their_order():
    def function(x):
        for name in "ab":
            x.register_hook(lambda grad, name=name: seen.append((name, grad.tolist())))
        return x * x

    seen = []
    ms.grad(function)(X)
    assert seen == [("a", [2, 4]), ("b", [2, 4])]


def test_the_hook_of_a_copy_leaves_the_original_alone():
    def function(x):
        direct, turned = x * 10, x.copy()
        turned.register_hook(lambda grad: -grad)
        return direct + turned + x * 100

    assert ms.grad(function)(X).tolist() == [109, 109]


def test_hooks_of_arguments_and_weights_count_from_the_next_call():
    net, x = Scaled(), tensor(1, 2)
    gradient = ms.grad(lambda x: net(x) + net.weight, 0, net.weight)

    def found(x):
        return [grad.tolist() for grad in gradient(x)]

    assert found(x) == [[2, 3], [2, 3]]
    handles = [x.register_hook(lambda g: -g), net.weight.register_hook(lambda g: g + 100)]
    assert found(x) == found(x) == [[-2, -3], [102, 103]]
    assert found(X) == [[2, 3], [102, 103]]
    assert (len(x.hooks()), net.weight.clone().hooks()) == (1, [])
    for handle in handles:
        handle.remove()
    assert found(x) == [[2, 3], [2, 3]]


def test_a_weights_hook_acts_in_a_training_step():
    net = Scaled()
    net.weight.register_hook(lambda grad: grad * tensor(1, 0))
    nn.TrainOneStepCell(net, nn.SGD(net.trainable_params(), 1.0))(X)
    assert net.weight.tolist() == [1, 3]


def test_hook_backward_is_given_a_tuple():
    seen = []
    watch, halve = ops.HookBackward(seen.append), ops.HookBackward(lambda grads: grads[0] / 2)
    assert ms.grad(lambda x: halve(watch(x)) * Y)(X).tolist() == [1.5, 2]
    assert [[grad.tolist() for grad in grads] for grads in seen] == [[[1.5, 2]]]
    assert watch(X) is X


def test_a_gradient_is_dumped_by_each_call(tmp_path):
    gradient = ms.grad(lambda x, y: ops.DumpGradient()(str(tmp_path / "dx"), x, "out") * y)
    for y in (X, Y):
        gradient(X, y)
        assert np.load(tmp_path / "dx.npy").tolist() == y.tolist()


def test_no_gradient_leaves_a_block_without_them(device):
    net = Scaled()

    @ms._no_grad()
    def target(x):
        return net(x) if x.sum() > 0 else x

    def function(x):
        hidden = x * 2
        with ms._no_grad():
            same, copied, view = x, x.copy(), hidden[:1]
            hidden[:] = hidden * 3
        return x * target(x) + same + (copied + view) * 10 + hidden * 100

    assert [x.tolist() for x in ms.grad(function, 0, net.weight)(X)] == [[203, 207], [0, 0]]


def test_a_block_without_gradients_may_depend_on_a_flag():
    class Frozen(Scaled):
        frozen = False

        def construct(self, x):
            if not self.frozen:
                return super().construct(x)
            with ms._no_grad():
                return super().construct(x)

    net, found = Frozen(), []
    for net.frozen in (False, True, False):
        found.append(ms.grad(net)(X).tolist())
    assert found == [[2, 3], [0, 0], [2, 3]]


def test_a_gradient_inside_such_a_block_is_an_error():
    net = Scaled()
    gradient = ms.grad(net)
    gradient(X)
    with ms._no_grad():
        assert net(X).tolist() == [2, 6]
        with pytest.raises(RuntimeError, match="inside _no_grad"):
            gradient(X)
    assert gradient(X).tolist() == [2, 3]


@pytest.mark.parametrize("talks", [False, True])
def test_a_bprop_gives_the_gradients_of_weights(talks, device):
    class Straight(Scaled):
        def bprop(self, x, out, dout):
            if talks:
                print("backward")
            return (dout * 7,), {self.weight: dout * x * self.weight}

    net = Straight()
    assert [x.tolist() for x in ms.grad(net, 0, net.weight)(X)] == [[7, 7], [2, 6]]
    nn.TrainOneStepCell(net, nn.SGD(net.trainable_params(), 1.0))(X)
    assert net.weight.tolist() == [0, -3]


def test_a_weight_that_a_bprop_leaves_out_has_no_gradient():
    class Partial(Scaled):
        def bprop(self, x, out, dout):
            return (dout,)

    net = Partial()
    assert [x.tolist() for x in ms.grad(net, 0, net.weight)(X)] == [[1, 1], [0, 0]]
