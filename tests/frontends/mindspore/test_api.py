"""Spellings, import paths and defaults across MindSpore's releases."""

import importlib
import math

import mindspore as ms
import numpy as np
import pytest
from mindspore import Parameter, Tensor, context, nn, ops
from mindspore.common import initializer as init

from gradloom.compiler.errors import UnsupportedError
from gradloom.frontends.mindspore._core._paths import MOVED

IMPORTS = {
    "mindspore": "ParallelMode export load_checkpoint load_param_into_net Model ms_function",
    "mindspore.amp": "FixedLossScaleManager build_train_network DynamicLossScaler all_finite",
    "mindspore.common": "set_seed dtype Parameter",
    "mindspore.common.api": "_executor _cell_graph_executor ms_function",
    "mindspore.common.dtype": "float32 tensor",
    "mindspore.common.parameter": "Parameter ParameterTuple",
    "mindspore.common.tensor": "Tensor",
    "mindspore.communication.management": "init get_rank get_group_size GlobalComm",
    "mindspore.context": "ParallelMode GRAPH_MODE",
    "mindspore.nn.loss.loss": "LossBase _Loss",
    "mindspore.nn.metrics": "Accuracy Metric",
    "mindspore.nn.optim.momentum": "Momentum",
    "mindspore.nn.optim.rmsprop": "RMSProp",
    "mindspore.nn.wrap.grad_reducer": "DistributedGradReducer",
    "mindspore.ops": "depend assign partial HyperMap MultitypeFuncGraph TensorAdd Pack constexpr",
    "mindspore.ops.composite": "GradOperation clip_by_value",
    "mindspore.ops.functional": "tensor_add control_depend identity",
    "mindspore.ops.operations": "GatherV2 ControlDepend FusedBatchNorm Gelu GeLU",
    "mindspore.parallel._utils": "_get_device_num _get_parallel_mode _get_gradients_mean",
    "mindspore.train.model": "Model ParallelMode",
    "mindspore._checkparam": "Validator Rel",
}


@pytest.mark.parametrize("path", IMPORTS)
def test_names_are_found_under_their_paths(path):
    module = importlib.import_module(path)
    assert [name for name in IMPORTS[path].split() if not hasattr(module, name)] == []


@pytest.mark.parametrize("path", MOVED)
def test_a_moved_module_has_the_names_of_its_home(path, release_2):
    moved, home = (importlib.import_module(f"mindspore.{x}") for x in (path, MOVED[path]))
    assert moved.__all__ and all(getattr(moved, x) is getattr(home, x) for x in moved.__all__)


def test_an_alias_is_the_module_itself():
    import mindspore.nn.cell

    from gradloom.frontends.mindspore.nn import cell

    assert mindspore.nn.cell is cell
    with pytest.raises(ModuleNotFoundError, match=r"mindspore\.absent"):
        import mindspore.absent


@pytest.mark.parametrize(
    ("action", "named"),
    [
        (lambda: nn.Absent, "mindspore.nn.Absent"),
        (lambda: ops.operations.Absent, "operations.Absent"),
        (lambda: Tensor(1).absent, "Tensor.absent"),
        (lambda: ms.Model(nn.ReLU(), novelty=1), "novelty"),
        (lambda: ms.export(nn.ReLU(), file_name="x", enc_key=b"k"), "enc_key"),
        (lambda: ms.save_checkpoint([], "x", enc_key=b"k"), "enc_key"),
    ],
)
def test_what_is_missing_is_refused_with_its_name_and_line(action, named):
    with pytest.raises(UnsupportedError, match=rf"test_api.py:\d+: .*{named}"):
        action()


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: ops.sub(ops.ones(1), 1, alpha=2), "sub: .*'alpha'"),
        (lambda: ops.relu(None), "relu needs a tensor, not NoneType"),
        (lambda: ops.MatMul()(ops.ones(1)), "MatMul: missing .*'mat2'"),
        (lambda: ops.ReduceSum(keep=True), "ReduceSum: .*'keep'"),
        (lambda: nn.BatchNorm2d(1)((ops.ones(1),)), "BatchNorm2d needs a tensor, not tuple"),
    ],
)
def test_a_malformed_call_is_explained(action, message):
    with pytest.raises(TypeError, match=rf"test_api.py:\d+: {message}"):
        action()


def test_defaults_are_those_of_1_0():
    dense = nn.Dense(400, 50)
    assert (ms.__version__, Tensor(1.5).dtype) == ("1.0.0", ms.float64)
    assert dense.weight.asnumpy().std() == pytest.approx(0.01, rel=0.05)
    assert not dense.bias.asnumpy().any()
    assert nn.Conv2dTranspose(1, 1, 3, 2, "pad", 1, 2).dilation == (2, 2)
    assert Tensor([[1, 5]]).max(1).tolist() == [5]


def test_the_switch_selects_those_of_2_x(release_2):
    dense = nn.Dense(400, 50)
    assert (ms.__version__, Tensor(1.5).dtype) == ("2.10.0", ms.float32)
    assert 0.049 < dense.weight.asnumpy().max() <= 0.05 and dense.bias.asnumpy().all()
    assert nn.Conv2dTranspose(1, 1, 3, 2, "pad", 1, 1).output_padding == (1, 1)
    assert [x.tolist() for x in Tensor([[1, 5]]).max(1)] == [[5], [1]]
    assert ms.load_param_into_net(dense, dense.parameters_dict()) == ([], [])


def test_spellings_of_every_release_work_together():
    x = Tensor(Tensor(np.ones((2, 3), np.float32)))
    assert x.size() == x.size == 6
    assert [y.shape for y in (x[None].flatten(1), x.flatten("C"))] == [(1, 6), (6,)]
    assert x[None].transpose(0, 2).shape == (3, 2, 1) and np.mean(x.copy().mul_(4)) == 4
    assert str(x.sum()) == "6.0" and f"{x.sum():.2f}" == "6.00"
    assert ops.GradOperation("grad", get_all=True)(lambda x: x * 3)(x)[0].tolist() == [[3] * 3] * 2
    assert ops.MaxPool(ksize=2, strides=2, padding="same")(x[None, None]).shape == (1, 1, 1, 2)
    parameter = Parameter(x, "w")
    assert parameter.clone("m", "zeros").name == "m.w" and not parameter.clone("zeros").any()
    parameter.default_input = init.initializer(2, parameter.shape, parameter.dtype).to_tensor()
    parameter.set_parameter_data(parameter.default_input + 1)
    assert parameter.data.tolist() == [[3] * 3] * 2
    with pytest.raises(ValueError, match=r"'w' has shape \[2, 3\].*\[3, 2\]"):
        parameter.set_data(x.T)


def test_the_old_loss_smooths_labels_itself():
    logits = Tensor(np.log([[0.5, 0.25, 0.25]]), ms.float32)
    named = nn.SoftmaxCrossEntropyWithLogits(
        is_grad=False, sparse=True, smooth_factor=0.2, num_classes=3
    )
    placed = nn.SoftmaxCrossEntropyWithLogits(False, True, None, 0.2, 3)
    for loss in (named, placed):
        assert loss(logits, Tensor([0])).item() == pytest.approx(
            0.8 * math.log(2) + 0.2 * math.log(4)
        )


def test_initialization_can_walk_the_cells():
    net = nn.SequentialCell(
        nn.Conv2dBnAct(2, 4, 3, has_bn=True), nn.DenseBnAct(4, 2), nn.Conv2dTranspose(1, 1, 1)
    )
    (conv,) = (cell for _, cell in net.cells_and_names() if isinstance(cell, nn.Conv2d))
    assert conv is net[0].conv and isinstance(net[1].dense, nn.Dense)
    assert (conv.kernel_size, conv.out_channels, conv.bias) == ((3, 3), 4, None)
    assert conv.conv2d.add_prim_attr("primitive_target", "CPU") is conv.conv2d
    assert [x in net[0].trainable_params() for x in net.trainable_params()] == [True] * 3 + [
        False
    ] * 3


class Unruly(nn.Cell):
    def __init__(self, kind):
        super().__init__()
        self.network = []
        self.network = nn.Dense(2, 2, "ones")
        self.loss = None
        self.loss = nn.ReLU()
        self.type, self.cast, self.shape, self.mean = (
            kind,
            ops.Cast(),
            ops.Shape(),
            ops.ReduceMean(),
        )
        self.pad, self.padding = 1, (0, 1)
        if kind == "extra":
            self.extra = nn.Sigmoid()

    def construct(self, x):
        if self.type == "nothing":
            return None
        y = self.extra(x) if self.type == "extra" else self.loss(self.network(x))
        return self.mean(self.cast(y, ms.float32)) + self.shape(x)[0] + self.pad


def test_scripts_may_take_any_attribute_name_and_branch_on_python_values():
    x = ops.ones((3, 2))
    assert Unruly("plain")(x).item() == 6 and Unruly("nothing")(x) is None
    assert Unruly("extra")(x * 0).item() == 4.5
    assert list(Unruly("plain").parameters_dict()) == ["network.weight", "network.bias"]


def test_a_lookup_past_the_table_gives_zeros_and_no_gradient_reaches_the_indices():
    table = nn.EmbeddingLookup(3, 2, "ones")

    def look_up(x):
        return table(ops.cast(x * 2, ms.int32))

    rows, grad = ms.value_and_grad(look_up)(Tensor([0.5, 40, -3], ms.float32))
    assert (rows.tolist(), grad.tolist()) == ([[1, 1], [0, 0], [0, 0]], [0, 0, 0])


def test_another_target_gets_one_notice(capsys):
    for _ in range(2):
        context.set_context(device_target="Ascend", device_id=3, enable_auto_mixed_precision=True)
    assert capsys.readouterr().err.count("Ascend") == 1
    assert context.get_context("device_id") == 3
    with pytest.raises(ValueError, match="no setting 'colour'"):
        context.set_context(colour="red")


def test_a_dataset_reads_the_seed_when_iteration_starts():
    first, second = (ms.dataset.NumpySlicesDataset(np.arange(30), ["x"]).batch(30) for _ in "12")
    orders = []
    for dataset in (first, second):
        ms.set_seed(5)
        orders.append([x.tolist() for (x,) in dataset])
    assert orders[0] == orders[1] != [list(range(30))]


@pytest.mark.parametrize(
    ("rule", "deviation", "bound"),
    [
        ("normal", 0.01, 0.06),
        (init.TruncatedNormal(0.1), 0.088, 0.2),
        (init.Uniform(0.3), 0.3 / 3**0.5, 0.3),
        ("xavier_uniform", (2 / 1080) ** 0.5, (6 / 1080) ** 0.5),
        (init.XavierNormal(2), 2 * (2 / 1080) ** 0.5, 1),
        ("HeUniform", (2 / 360) ** 0.5, (6 / 360) ** 0.5),
        (init.HeNormal(mode="fan_out", nonlinearity="relu"), (2 / 720) ** 0.5, 1),
        (init.VarianceScaling(), (1 / 360) ** 0.5, 0.12),
        (init.Orthogonal(), (1 / 360) ** 0.5, 1),
    ],
)
def test_initializers_have_their_spread(rule, deviation, bound):
    ms.set_seed(0)
    values = init.initializer(rule, (80, 40, 3, 3)).asnumpy()
    assert values.dtype == np.float32 and abs(values).max() <= bound * (1 + 1e-6)
    assert values.std() == pytest.approx(deviation, rel=0.02)


def test_a_script_can_define_an_initializer():
    class Ramp(init.Initializer):
        def _initialize(self, arr):
            init._assignment(arr, np.arange(arr.shape[-1]))

    assert nn.Dense(3, 1, Ramp()).weight.tolist() == [[0, 1, 2]]


SUBSCRIPTS = [
    -1,
    (slice(None, None, -1), 1),
    (..., None, slice(1, 9, 2)),
    (slice(2, 1),),
    ([1, 1, 0],),
    (0, slice(None), [3, -1]),
    (np.array([[0], [1]]), np.array([0, 2])),
    (slice(None), np.array([True, False, True])),
]


@pytest.mark.parametrize("key", SUBSCRIPTS, ids=str)
def test_subscripts_read_and_write_as_numpys_do(key):
    array = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    tensor = Tensor(array)
    np.testing.assert_array_equal(tensor[key].asnumpy(), array[key], strict=True)
    tensor[key] = array[key] = -np.arange(array[key].size).reshape(array[key].shape)
    np.testing.assert_array_equal(tensor.asnumpy(), array)


def test_an_index_out_of_range_is_an_error_in_a_graph_too():
    with pytest.raises(IndexError, match=r"index 3 .* f32\[3\]"):
        ops.ones(3)[3]
    with pytest.raises(ValueError, match="out of range"):
        ms.jit(lambda x, n: x[n])(ops.ones(3), Tensor([0, 3]))


def test_sorting_einsum_and_rolling_agree_with_numpy():
    array = np.random.RandomState(0).randint(5, size=(3, 37)).astype(np.float32)
    assert ops.argsort(Tensor(array)).tolist() == np.argsort(array, kind="stable").tolist()
    assert ops.roll(Tensor(array), -2, 1).tolist() == np.roll(array, -2, 1).tolist()
    for equation in ("ij,kj,kl->li", "ij,ij,ik->i"):
        assert (
            ops.einsum(equation, *[Tensor(array)] * 3).tolist()
            == np.einsum(equation, *[array] * 3).tolist()
        )


def test_random_ops_have_their_distributions():
    ms.set_seed(0)
    normal, whole = ops.normal((20000,), 1.0, 2.0).asnumpy(), ops.randint(2, 5, (999,)).asnumpy()
    assert (normal.mean(), normal.std()) == pytest.approx((1, 2), abs=0.05)
    assert set(whole) == {2, 3, 4} and sorted(ops.randperm(9).tolist()) == list(range(9))
    planes = nn.Dropout2d(0.5).set_train()(ops.ones((8, 8, 2, 2))).asnumpy().reshape(64, 4)
    assert {tuple(plane) for plane in planes} == {(0,) * 4, (2,) * 4}


def test_a_tensor_does_not_follow_its_source_array():
    array = np.zeros(2, np.float32)
    tensor, parameter = Tensor(array), Parameter(array)
    array += 1
    parameter.asnumpy()[:] = 5
    assert tensor.tolist() == parameter.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("...ij,...jk->...ik", [(2, 1, 3, 4), (5, 4, 2)]),
        ("...ij, jk", [(2, 3, 4), (4, 2)]),
        ("ba", [(2, 3)]),
        ("i...->...", [(2, 3, 4)]),
        ("i,j,k", [(2,), (3,), (4,)]),
        ("ij,->", [(2, 3), ()]),
        ("ij,jk,kl,l->i", [(2, 9), (9, 8), (8, 7), (7,)]),
    ],
)
def test_einsum_takes_what_numpy_takes(equation, shapes):
    random = np.random.RandomState(0)
    arrays = [np.asarray(random.randint(5, size=shape), np.float32) for shape in shapes]
    got = ops.einsum(equation, *map(Tensor, arrays))
    assert got.tolist() == np.einsum(equation, *arrays).tolist()


@pytest.mark.parametrize("equation", ["ij,ij", "ij,jk,kl", "i,jk", "ij,jk->z", "ij,jk->ii"])
def test_einsum_names_an_equation_that_does_not_fit(equation):
    with pytest.raises(ValueError, match=r"test_api.py:\d+.* does not fit"):
        ops.einsum(equation, ops.ones((2, 3)), ops.ones((3, 4)))


def test_dirac_passes_each_groups_channels_through():
    rules = ms.common.initializer
    filters = rules.initializer(rules.Dirac(groups=2), (4, 2, 3, 3))
    x = Tensor(np.arange(36, dtype=np.float32).reshape(1, 4, 3, 3))
    assert ops.conv2d(x, filters, pad_mode="same", groups=2).tolist() == x.tolist()


def test_sparse_leaves_that_share_of_each_column_zero():
    rules = ms.common.initializer
    zeros = rules.initializer(rules.Sparse(0.25), (8, 5)).asnumpy() == 0
    assert zeros.sum(0).tolist() == [2] * 5
