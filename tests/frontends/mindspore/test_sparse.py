"""Sparse gradients and placement, in one process."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
import pytest
from mindspore import Tensor, nn, ops

from gradloom.compiler import ops as ir
from gradloom.compiler.errors import CheckError
from gradloom.compiler.plan.buffers import plan_memory
from gradloom.compiler.plan.steps import Move, Run, flatten
from gradloom.frontends.common.tracing import executables
from gradloom.runtime.devices.cuda import vendor_calls
from gradloom.runtime.devices.cuda.driver import Gpu

ROWS, WIDTH = 50_021, 4
TABLE_BYTES = ROWS * WIDTH * 4
RANDOM = np.random.default_rng(0)
TABLE = RANDOM.standard_normal((ROWS, WIDTH), np.float32)
HEAD = RANDOM.standard_normal((1, WIDTH), np.float32)
# Repeats, both ends of the table, and indices beyond them.
IDS = RANDOM.choice([0, 1, 2, 7, 4096, ROWS - 1, ROWS, -1], (3, 4, 3)).astype(np.int32)
TARGETS = RANDOM.standard_normal((3, 4, 1), np.float32)


class Net(nn.Cell):
    """Looks one table up twice."""

    def __init__(self, target="CPU"):
        super().__init__()
        self.lookup = nn.EmbeddingLookup(ROWS, WIDTH, Tensor(TABLE), target, sparse=True)
        self.head = nn.Dense(WIDTH, 1, Tensor(HEAD))

    def construct(self, ids, targets):
        rows = self.lookup(ids[:, :2]).sum(1) * self.lookup(ids[:, 2])
        return ((self.head(rows) - targets) ** 2).mean()


class Clipped(nn.TrainOneStepCell):
    def construct(self, *inputs):
        loss, grads = ms.value_and_grad(self.network, None, self.weights)(*inputs)
        self.optimizer(ops.clip_by_global_norm(grads, 0.5))
        return loss


class Branching(nn.TrainOneStepWithLossScaleCell):
    def construct(self, *inputs):
        loss, grads = ms.value_and_grad(self.network, None, self.weights)(*inputs)
        if not self.get_overflow_status(None, grads):
            self.optimizer(grads)
        return loss


def lazy_adam(net):
    return nn.LazyAdam(net.trainable_params(), [0.1, 0.05, 0.02], weight_decay=0.1)


LAZY_STEPS = {
    "ftrl": lambda net: nn.TrainOneStepCell(
        net, nn.FTRL(net.trainable_params(), learning_rate=0.1, l1=0.01, loss_scale=8.0), 8.0
    ),
    "loss scale": lambda net: nn.TrainOneStepWithLossScaleCell(
        net, lazy_adam(net), nn.DynamicLossScaleUpdateCell(2.0**127, 2.0**100, 5)
    ),
    "clipping": lambda net: Clipped(net, lazy_adam(net)),
    "branch": lambda net: Branching(net, lazy_adam(net), Tensor(1.0, ms.float32)),
}
DENSE_STEPS = {
    name: lambda net, make=make: nn.TrainOneStepCell(net, make(net.trainable_params()))
    for name, make in {
        "adam": lambda weights: nn.Adam(weights, 0.1, weight_decay=0.1),
        "lamb": lambda weights: nn.Lamb(weights, 0.1),
    }.items()
}


@pytest.fixture
def graphs(monkeypatch):
    """The lowered graphs that a test compiles."""
    found, compile_graph = [], executables.compile_graph
    monkeypatch.setenv("GRADLOOM_DEVICE", "cpu")

    def recording(*args, **kwargs):
        executable = compile_graph(*args, **kwargs)
        found.append(executable.graph)
        return executable

    monkeypatch.setattr(executables, "compile_graph", recording)
    return found


def trained(step, sink=False):
    if sink:
        columns = IDS.reshape(12, 3), TARGETS.reshape(12, 1)
        data = ds.NumpySlicesDataset(columns, ["ids", "targets"], shuffle=False).batch(4)
        ms.Model(step).train(1, data, dataset_sink_mode=True)
    else:
        for ids, targets in zip(IDS, TARGETS, strict=True):
            step(Tensor(ids), Tensor(targets))
    return [parameter.asnumpy() for parameter in step.get_parameters()]


def assert_same(found, expected):
    for x, y in zip(found, expected, strict=True):
        np.testing.assert_allclose(x, y, rtol=1e-4, atol=1e-5)


def dense_result(make, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("GRADLOOM_DISABLE_PASSES", "sparse-rows")
        patch.setenv("GRADLOOM_DEVICE", "reference")
        return trained(make(Net()))


def assert_nothing_sweeps_a_table(graph):
    plan = plan_memory(graph)
    assert plan.arena_bytes < ROWS
    for step in flatten(plan.steps):
        if isinstance(step, Move):
            assert step.source.type.size < ROWS
        elif isinstance(step, Run) and not step.node.overwritten:
            for node in step.node.regions[0].nodes if step.node.regions else ():
                assert all(value.type.size < ROWS for value in node.outputs), node


@pytest.mark.parametrize("name", LAZY_STEPS)
def test_a_lazy_step_touches_only_its_rows(name, graphs, monkeypatch):
    expected = dense_result(LAZY_STEPS[name], monkeypatch)
    found = trained(LAZY_STEPS[name](Net()), sink=name in ("ftrl", "loss scale"))
    assert_same(found, expected)
    table = next(array for array in found if array.shape == TABLE.shape)
    changed = np.flatnonzero((table != TABLE).any(axis=1))
    assert len(changed) > 0 and set(changed) <= set(IDS.flat)
    assert_nothing_sweeps_a_table(graphs[-1])


@pytest.mark.parametrize("name", DENSE_STEPS)
def test_other_optimizers_take_sparse_gradients(name, graphs, monkeypatch):
    expected = dense_result(DENSE_STEPS[name], monkeypatch)
    assert_same(trained(DENSE_STEPS[name](Net())), expected)
    assert name != "adam" or plan_memory(graphs[-1]).arena_bytes < ROWS


def test_a_sparse_step_passes_the_check(monkeypatch, capsys):
    monkeypatch.setenv("GRADLOOM_CHECK", "1")
    trained(LAZY_STEPS["clipping"](Net()))
    assert "stages and the device agree" in capsys.readouterr().err


class Gathering(nn.Cell):
    def __init__(self, primitive):
        super().__init__()
        self.table, self.primitive = ms.Parameter(ops.ones((5, 2)), "table"), primitive

    def construct(self, ids):
        return self.primitive(self.table, ids, 0)[:1].sum()


@pytest.mark.parametrize("primitive", [ops.SparseGatherV2, ops.EmbeddingLookup])
def test_a_row_that_was_looked_up_decays_even_if_its_gradient_is_zero(primitive):
    net = Gathering(primitive())
    optimizer = nn.LazyAdam(net.trainable_params(), 0.1, beta1=0.5, weight_decay=0.25)
    nn.TrainOneStepCell(net, optimizer)(Tensor([1, 3, 3]))
    assert optimizer.moment1[0].asnumpy()[:, 0].tolist() == [0, 0.625, 0, 0.25, 0]


def test_a_gradient_from_another_graph_updates_the_rows_that_it_has():
    net = Gathering(ops.SparseGatherV2())
    grads = ms.grad(net, None, net.trainable_params())(Tensor([2]))
    nn.LazyAdam(net.trainable_params(), 0.5)(grads)
    np.testing.assert_allclose(net.table.asnumpy()[:, 0], [1, 1, 0.5, 1, 1], rtol=1e-5)


@pytest.mark.parametrize("name", ["Gather", "SparseGatherV2", "Embedding"])
def test_an_index_past_the_table_is_refused_before_any_update(name):
    net = (
        nn.Embedding(5, 2, False, "ones")
        if name == "Embedding"
        else Gathering(getattr(ops, name)())
    )
    step = nn.TrainOneStepCell(net, nn.LazyAdam(net.trainable_params()))
    with pytest.raises(CheckError, match=rf"test_sparse.py:\d+.*{name}: an index is out of range"):
        step(Tensor([1, 5]))
    assert (net.trainable_params()[0].asnumpy() == 1).all()


def test_the_other_gathers_refuse_an_index_that_would_land_in_the_next_row():
    with pytest.raises(IndexError, match=r"test_sparse.py:\d+.*GatherNd"):
        ops.gather_nd(ops.ones((3, 2)), Tensor([[0, 2]]))
    with pytest.raises(IndexError, match=r"test_sparse.py:\d+.*GatherD"):
        ops.gather_elements(ops.ones((3, 2)), 1, Tensor([[2]]))


@pytest.mark.parametrize("rule", ["normal", "xavier_uniform", "ones", 0.5])
def test_a_table_drawn_in_pieces_has_the_values_of_one_draw(rule):
    module, shape = ms.common.initializer, (300_001, 7)
    whole = module.Constant(rule) if rule == 0.5 else module._INITIALIZER_ALIAS[rule]()
    ms.set_seed(3)
    expected = whole._sample(shape, ms.float32)
    ms.set_seed(3)
    table = ms.Parameter(module.initializer(rule, shape))
    assert len(list(table._state.pieces())) == 3
    np.testing.assert_array_equal(table.asnumpy(), expected)


@pytest.fixture
def largest_on_gpu(cuda, monkeypatch):
    """Run a function on the CUDA device. Gives its result, and its largest allocation or copy."""

    def run(function):
        sizes, allocate, copy = [0], Gpu.allocate, Gpu.copy
        with monkeypatch.context() as patch:
            patch.setenv("GRADLOOM_DEVICE", cuda)
            patch.setattr(Gpu, "allocate", lambda gpu, n: sizes.append(n) or allocate(gpu, n))
            patch.setattr(Gpu, "copy", lambda g, x, *a: sizes.append(x.nbytes) or copy(g, x, *a))
            return function(), max(set(sizes) - {vendor_calls.WORKSPACE_BYTES})

    return run


@pytest.mark.parametrize(("name", "sink"), [("loss scale", True), ("adam", False)])
def test_a_table_on_the_host_never_reaches_the_gpu(name, sink, largest_on_gpu, graphs):
    make = (LAZY_STEPS | DENSE_STEPS)[name]
    expected = trained(make(Net()), sink)
    assert not any(isinstance(node.op, ir.ToHost | ir.ToDevice) for node in graphs[-1].walk())
    found, largest = largest_on_gpu(lambda: trained(make(Net()), sink))
    assert_same(found, expected)
    assert 0 < largest < ROWS


def test_targets_place_the_table_and_the_layers(largest_on_gpu, graphs):
    def train():
        net = Net("DEVICE")
        net.head.matmul.add_prim_attr("primitive_target", "CPU")
        return trained(nn.TrainOneStepCell(net, lazy_adam(net)))

    found, largest = largest_on_gpu(train)
    places = {
        (n.op.name, n.on_host) for n in graphs[-1].walk() if n.op.name in ("matmul", "put_rows")
    }
    assert places == {("matmul", True), ("put_rows", False)} and largest >= TABLE_BYTES
    assert_same(found, train())


def test_the_optimizers_target_keeps_a_table_on_the_host(largest_on_gpu):
    def train():
        optimizer = lazy_adam(net := Net("DEVICE"))
        optimizer.target = "CPU"
        return trained(nn.TrainOneStepCell(net, optimizer))

    found, largest = largest_on_gpu(train)
    assert_same(found, train())
    assert largest < ROWS


def test_the_parameter_server_context_checks_its_settings():
    ms.context.set_ps_context(enable_ps=True)
    assert ms.context.get_ps_context("enable_ps")
    ms.context.reset_ps_context()
    assert not ms.context.get_ps_context("enable_ps")
    with pytest.raises(ValueError, match="no setting 'servers'"):
        ms.context.set_ps_context(servers=2)
