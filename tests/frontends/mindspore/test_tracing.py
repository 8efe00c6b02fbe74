"""When a cell is traced again, and when it is not."""

import copy
import pickle
from argparse import Namespace

import mindspore as ms
import numpy as np
import pytest
from mindspore import Parameter, ParameterTuple, Tensor, nn, ops
from mindspore.common.api import _executor

from gradloom.compiler.errors import GradloomError

ONES = Tensor(np.ones((4, 2), np.float32))
FACTOR = 2


class Function(nn.Cell):
    def __init__(self, function, **attributes):
        super().__init__()
        self.function = function
        for name, value in attributes.items():
            setattr(self, name, value)

    def construct(self, *args):
        return self.function(self, *args)


def first(cell, *args):
    return cell(ONES, *args).asnumpy().flat[0]


class Settings:
    factor = 2


def test_changed_attributes_are_seen():
    cell = Function(
        lambda self, x: x * self.number * self.items[0] * self.table["a"] * self.tensor[0],
        number=2,
        items=[1],
        table={"a": 1},
        tensor=Tensor([1.0], ms.float32),
        unread=0,
    )
    assert first(cell) == 2
    cell.number = 3
    assert first(cell) == 3
    cell.items[0] = 2
    assert first(cell) == 6
    cell.table["a"] = 2
    assert first(cell) == 12
    cell.tensor[0] = 2
    assert first(cell) == 24


@pytest.mark.parametrize(
    "settings", [Settings(), Namespace(factor=2), type("Class", (Settings,), {})]
)
def test_changed_settings_objects_are_seen(settings):
    cell = Function(lambda self, x: x * self.settings.factor, settings=settings)
    assert first(cell) == 2
    settings.factor = 5
    assert first(cell) == 5


def test_changed_globals_and_closures_are_seen(monkeypatch):
    offset = 0
    cell = Function(lambda self, x: x * FACTOR + offset)
    assert first(cell) == 2
    monkeypatch.setitem(globals(), "FACTOR", 3)
    assert first(cell) == 3
    offset = 10
    assert first(cell) == 13


def test_changed_structure_is_seen():
    net = nn.SequentialCell(nn.Dense(2, 2, "ones"))
    assert first(net) == 2
    net.append(nn.Dense(2, 2, "ones"))
    assert first(net) == 4
    net[0].weight = Parameter(np.full((2, 2), 2, np.float32))
    assert first(net) == 8
    net._cells["1"] = nn.Identity()
    assert first(net) == 4


def test_data_and_unread_attributes_never_recompile(compilations):
    net = nn.SequentialCell(nn.Dense(2, 2, "ones"), nn.Dropout(0.5))
    for step in range(4):
        net.step = step
        net[0].weight.set_data(np.full((2, 2), step, np.float32))
        net.set_train()(ONES)
        assert first(net.set_train(False)) == 2 * step
    assert compilations() == 2


def test_a_float_argument_that_changes_becomes_an_input(compilations):
    cell = Function(lambda self, x, rate: x[:3] * rate)
    assert [first(cell, rate) for rate in (0.5, 0.25, 2.0, 4.0)] == [0.5, 0.25, 2, 4]
    assert compilations() == 2


def test_a_gradient_spelled_out_in_every_step_compiles_once(compilations):
    net = nn.Dense(2, 1, "ones")
    for step in range(3):
        weights = ParameterTuple(net.trainable_params())
        ops.GradOperation(get_by_list=True)(net, weights)(ONES * step)
        _, (grad, _) = ms.value_and_grad(lambda x: net(x).sum(), None, weights)(ONES * step)
        assert grad.asnumpy().tolist() == [[4 * step] * 2]
    assert compilations() == 2


def test_a_closure_over_each_batch_compiles_once(compilations):
    net = nn.Dense(2, 1, "ones")

    def step(batch):
        return ms.grad(lambda: net(batch).sum(), None, net.weight)()

    assert [step(ONES * n).asnumpy()[0, 0] for n in range(6)] == [0, 4, 8, 12, 16, 20]
    assert compilations() <= 2


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_of_a_called_network_has_its_own_weights(duplicate):
    net = nn.SequentialCell(nn.Dense(2, 2, "ones"), nn.ReLU())
    assert first(net) == 2
    twin = duplicate(net)
    twin[0].weight.set_data(ops.zeros((2, 2)))
    assert (first(net), first(twin)) == (2, 0)


def count_calls(self, x):
    self.calls += 1
    return x * self.calls


def test_side_effects_happen_once_in_graph_mode():
    ms.set_context(mode=ms.GRAPH_MODE)
    cell = Function(count_calls, calls=0)
    assert [first(cell) for _ in range(3)] == [1, 1, 1]


def test_side_effects_are_repeated_in_pynative_mode():
    ms.set_context(mode=ms.PYNATIVE_MODE)
    assert [first(cell) for cell in [Function(count_calls, calls=0)] * 3] == [1, 2, 3]
    noisy = Function(lambda self, x: x * np.random.rand())
    assert first(noisy) != first(noisy)


def test_changes_that_leave_no_trace_do_not_stop_caching():
    def loss_in_inference_mode(self, x):
        y = self.inner.set_train(False)(x)
        self.inner.set_train(True)
        head = nn.SequentialCell(nn.ReLU(), nn.Flatten())
        return nn.SoftmaxCrossEntropyWithLogits(reduction="mean")(head(y), x / 2)

    cell = Function(loss_in_inference_mode, inner=nn.Dropout(0.5)).set_train()
    assert [first(cell) for _ in range(3)] == [pytest.approx(np.log(2))] * 3
    assert len(vars(cell)["_gradloom_traces"]._variants) == 1


def test_a_cell_built_on_the_first_call_is_guarded_afterwards():
    def lazily(self, x):
        if self.inner is None:
            self.inner = nn.LeakyReLU(0.5)
        return self.inner(-x)

    cell = Function(lazily, inner=None)
    assert first(cell) == -0.5
    cell.inner.alpha = 0.25
    assert first(cell) == -0.25


def test_a_tensor_stored_by_a_hook_or_in_an_attribute_has_its_value():
    def keep(self, x):
        self.hidden = self.inner(x) + 1
        return self.hidden * 2

    cell, seen = Function(keep, inner=nn.ReLU()), []
    hook = cell.inner.register_forward_hook(lambda cell, inputs, output: seen.append(output))
    for scale in (1, 2):
        cell(ONES * scale)
        assert (cell.hidden.asnumpy()[0, 0], seen[-1].asnumpy()[0, 0]) == (scale + 1, scale)
    hook.remove()
    cell(ONES)
    assert len(seen) == 2


def test_attributes_that_are_only_set_are_set_again_by_the_cached_graph(
    device, compilations, capsys
):
    def keep(self, x):
        self.features, self.rows = [], x.shape[0]
        self.features.append(x * 3)
        return self.features[0].sum()

    cell = Function(keep)
    step = ms.jit(lambda x: (ms.grad(cell)(x), cell.features[0] + 1))
    for scale in (1, 2, 3):
        cell.rows = None
        grad, later = step(ONES * scale)
        assert (grad.asnumpy()[0, 0], later.asnumpy()[0, 0]) == (3, 3 * scale + 1)
        assert (cell.features[0].asnumpy()[0, 0], cell.rows) == (3 * scale, 4)
    assert (compilations(), capsys.readouterr().err) == (1, "")


def test_a_tensor_carried_in_an_attribute_accumulates():
    def accumulate(self, x):
        self.total = self.total + x
        return self.total

    assert [first(cell) for cell in [Function(accumulate, total=ONES * 0)] * 5] == [1, 2, 3, 4, 5]


def test_printing_a_tensor_shows_each_calls_value(capsys):
    cell = Function(lambda self, x: print(x.sum()) or x)
    cell(ONES), cell(ONES * 2)
    assert capsys.readouterr().out.split() == ["8.0", "16.0"]


class TwoPassStep(nn.Cell):
    def __init__(self, network):
        super().__init__(auto_prefix=False)
        self.network = network

    def construct(self, x):
        return self.network(x), ops.GradOperation()(self.network)(x)


def test_a_repeated_call_shares_its_forward_pass(device):
    output, grad = TwoPassStep(nn.Dropout(0.5)).set_train()(ops.ones((20, 20)))
    np.testing.assert_array_equal(output.asnumpy(), grad.asnumpy())

    net = nn.SequentialCell(nn.Dense(2, 2, "ones"), nn.BatchNorm1d(2))
    step = TwoPassStep(net).set_train()
    step(ONES)
    np.testing.assert_allclose(net[1].moving_mean.asnumpy(), 0.2, rtol=1e-6)


def test_the_repeated_forward_pass_is_computed_once():
    step = TwoPassStep(nn.SequentialCell(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU()))
    graph = step.set_train()._variant((ops.ones((2, 1, 4, 4)),), {})[0].executable().graph
    assert [node.op.name for node in graph.walk()].count("conv") == 1


def test_nodes_carry_the_cell_path_and_the_scripts_line():
    net = Function(lambda self, x: self.body(x), body=nn.SequentialCell(nn.Dense(2, 3)))
    graph = net._variant((ONES,), {})[0].graph
    (product,) = (node for node in graph.nodes if node.op.name == "matmul")
    assert (product.location.file, product.location.scope) == (__file__, "body.0")


def test_a_shape_mismatch_names_the_line_the_cell_and_the_shapes():
    net = Function(lambda self, x: self.fc(x), fc=nn.Dense(3, 5))
    with pytest.raises(GradloomError, match=r"tracing.py:\d+ \(in fc\).*f32\[4,2\], f32\[5,3\]"):
        net(ONES)


def test_a_seed_fixes_weights_dropout_and_numpy(device):
    def run(seed):
        ms.set_seed(seed)
        net = nn.SequentialCell(nn.Dense(2, 30), nn.Dropout(0.5)).set_train()
        return [net(ONES).tolist(), net(ONES).tolist(), ops.randn(3).tolist(), np.random.rand()]

    once, again, other = run(1), run(1), run(2)
    assert once == again
    assert once[0] != once[1]
    assert all(a != b for a, b in zip(once, other, strict=True))


@pytest.mark.parametrize("mode", ["stand_alone", "semi_auto_parallel"])
def test_compile_runs_nothing(compilations, mode):
    ms.set_auto_parallel_context(parallel_mode=mode, device_num=8, global_rank=0)
    net = nn.Dense(2, 1, "ones")
    net.matmul.shard(((4, 1), (1, 1)))
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.SGD(net.trainable_params()))
    step.set_auto_parallel()
    key, is_new = _executor.compile(step, ONES, ONES[:, :1])
    assert is_new and _executor.compile(step, ONES, ONES[:, :1]) == (key, False)
    assert net.weight.asnumpy().tolist() == [[1, 1]]
    step(ONES, ONES[:, :1])
    # A lone process cannot run the pretended rank's graph, and compiles the whole one.
    assert compilations() == (1 if mode == "stand_alone" else 2)
