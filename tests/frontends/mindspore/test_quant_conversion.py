"""Converting networks, loading their checkpoints, and the model zoo's training flows."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
import pytest
from mindspore import Model, Tensor, context, nn
from mindspore.common import initializer as weight_init
from mindspore.communication.management import get_rank, init
from mindspore.compression.common import QuantDtype
from mindspore.compression.quant import OptimizeOption, QuantizationAwareTraining
from mindspore.compression.quant.quant_utils import load_nonquant_param_into_quant_net
from mindspore.ops import operations as P
from mindspore.parallel._auto_parallel_context import auto_parallel_context
from mindspore.train.callback import CheckpointConfig, ModelCheckpoint
from mindspore.train.loss_scale_manager import FixedLossScaleManager
from mindspore.train.quant import quant

from gradloom.compiler.errors import GradloomError

IMAGES = np.random.default_rng(0).normal(size=(16, 2, 4, 4)).astype(np.float32)
LABELS = (IMAGES[:, 0].mean((1, 2)) > 0).astype(np.int32)
BY_CHANNEL = {"per_channel": [True, False], "symmetric": [True, False]}


class Net(nn.Cell):
    def __init__(self, seed=0):
        super().__init__()
        ms.set_seed(seed)
        options = {"has_bn": True, "weight_init": "he_normal"}
        self.stem = nn.Conv2dBnAct(2, 4, 1, activation="relu6", **options)
        self.depthwise = nn.Conv2dBnAct(4, 4, 3, group=4, activation="hswish", **options)
        self.join, self.mean = P.TensorAdd(), P.ReduceMean()
        self.head = nn.DenseBnAct(4, 2, "he_normal")

    def construct(self, x):
        x = self.stem(x)
        return self.head(self.mean(self.join(x, self.depthwise(x)), (2, 3)))


def names(net):
    return [x.name for x in net.get_parameters()]


def later(net, **options):
    return QuantizationAwareTraining(**options).quantize(net)


def losses_of(net, epochs=6, callbacks=(), loss_scale=1.0):
    losses = []

    class Monitor(ms.Callback):
        def step_end(self, run_context):
            losses.append(run_context.original_args().net_outputs.asnumpy())

    loss = nn.SoftmaxCrossEntropyWithLogits(is_grad=False, sparse=True, reduction="mean")
    trained = filter(lambda x: x.requires_grad, net.get_parameters())
    rates = Tensor(np.linspace(0.1, 0.05, 2 * epochs).astype(np.float32))
    optimizer = nn.Momentum(trained, rates, 0.9, 4e-5, loss_scale)
    manager = FixedLossScaleManager(loss_scale, drop_overflow_update=False)
    model = Model(net, loss_fn=loss, optimizer=optimizer, loss_scale_manager=manager)
    dataset = ds.NumpySlicesDataset((IMAGES, LABELS), ["image", "label"], shuffle=False).batch(8)
    model.train(epochs, dataset, callbacks=[Monitor(), *callbacks])
    return losses


@pytest.fixture
def float_checkpoint(tmp_path):
    """With the network that it holds."""
    net = Net(1)
    losses_of(net, 2, [ModelCheckpoint("float", tmp_path, CheckpointConfig(4))])
    return ms.load_checkpoint(str(tmp_path / "float-2_2.ckpt")), net.set_train(False)


def test_the_gpu_flow(tmp_path, float_checkpoint):
    context.set_context(device_target="GPU")
    net = Net()
    ms.load_param_into_net(net, float_checkpoint[0])
    net = quant.convert_quant_network(
        net, bn_fold=True, freeze_bn=1000000, quant_delay=2 * 2, **BY_CHANNEL
    )
    config = CheckpointConfig(save_checkpoint_steps=2, keep_checkpoint_max=1)
    saver = ModelCheckpoint(prefix="v2", directory=f"{tmp_path}/ckpt_{get_rank()}/", config=config)
    losses = losses_of(net, callbacks=[saver], loss_scale=1024.0)
    assert losses[-1] < losses[0]
    restored = quant.convert_quant_network(Net(2), **BY_CHANNEL)
    assert not ms.load_param_into_net(restored, ms.load_checkpoint(saver.latest_ckpt_file_name))
    assert restored.stem.conv.step.item() == 12
    outputs = [x.set_train(False)(Tensor(IMAGES)).asnumpy() for x in (net, restored)]
    np.testing.assert_array_equal(*outputs)


def test_the_ascend_flow():
    context.set_context(device_target="Ascend")
    context.set_auto_parallel_context(
        device_num=1,
        parallel_mode=ms.ParallelMode.DATA_PARALLEL,
        parameter_broadcast=True,
        mirror_mean=True,
    )
    init()
    auto_parallel_context().set_all_reduce_fusion_split_indices([107, 160])
    net = Net().set_train(True)
    for _, cell in net.cells_and_names():
        if isinstance(cell, nn.Conv2d | nn.Dense):
            convolves = isinstance(cell, nn.Conv2d)
            rule = weight_init.XavierUniform() if convolves else weight_init.TruncatedNormal()
            cell.weight.default_input = weight_init.initializer(
                rule, cell.weight.shape, cell.weight.dtype
            )
    net = quant.convert_quant_network(net, bn_fold=True, **BY_CHANNEL)
    assert all(cell.training for _, cell in net.cells_and_names())
    losses = losses_of(net)
    assert losses[-1] < losses[0]


@pytest.mark.parametrize(
    "options, kind",
    [
        ({}, nn.Conv2dBnFoldQuantOneConv),
        ({"one_conv_fold": False, "freeze_bn": 5}, nn.Conv2dBnFoldQuant),
        ({"bn_fold": False, "optimize_option": [OptimizeOption.QAT]}, nn.Conv2dBnWithoutFoldQuant),
    ],
)
def test_the_later_spelling_trains(options, kind):
    net = later(Net(), **options, **BY_CHANNEL)
    assert type(net.stem.conv) is kind
    assert ("stem.conv.step" in names(net)) == (kind is nn.Conv2dBnFoldQuant)
    losses = losses_of(net)
    assert losses[-1] < losses[0]


def test_the_later_spelling_has_its_own_names_and_momentum():
    net = later(Net(), quant_dtype=(QuantDtype.INT4, QuantDtype.UINT7))
    assert [x.removesuffix(".minq") for x in names(net) if "act" in x and "minq" in x] == [
        "stem.activation.fake_quant_act",
        "depthwise.activation.fake_quant_act_before",
        "depthwise.activation.fake_quant_act",
        "head.activation.fake_quant_act",
        "join.fake_quant_act",
        "mean.fake_quant_act",
    ]
    assert net.stem.conv.momentum == pytest.approx(0.9)
    assert (net.stem.conv.fake_quant_weight.num_bits, net.join.fake_quant_act.num_bits) == (4, 7)


@pytest.mark.parametrize("convert", [quant.convert_quant_network, later])
def test_nothing_is_quantized_twice(convert):
    by_hand = nn.SequentialCell(
        nn.Conv2dBnFoldQuant(2, 4, 1), nn.ActQuant(nn.ReLU()), nn.TensorAddQuant(), nn.MulQuant()
    )
    for net in (by_hand, convert(Net())):
        before = list(net.cells_and_names()), names(net)
        assert (list(convert(net).cells_and_names()), names(net)) == before


def test_two_operators_of_a_kind_get_names_of_their_own():
    net = Net()
    net.again, net._hidden = P.TensorAdd(), P.Mul()
    quant.convert_quant_network(net).check_names()
    assert names(net)[-4::2] == ["tensor_add.fake_quant_act.minq", "again.fake_quant_act.minq"]
    assert net.again(Tensor([100]), Tensor([1])).item() == 101


def test_a_network_that_has_run_is_traced_again():
    net, x = Net(), Tensor(IMAGES)
    assert len(np.unique(net(x).asnumpy())) == 32
    assert len(np.unique(quant.convert_quant_network(net, num_bits=4)(x).asnumpy())) <= 16


def test_a_network_of_plain_layers_gets_a_notice(capsys):
    quant.convert_quant_network(nn.SequentialCell(nn.Conv2d(1, 1, 1), nn.BatchNorm2d(1)))
    assert "gradloom.frontends.quantize" in capsys.readouterr().err


def test_a_refused_network_is_left_as_it_was():
    net = Net()
    net.last = nn.DenseBnAct(2, 2, activation="tanh")
    before = names(net)
    with pytest.raises(ValueError, match="Tanh of 'last'"):
        quant.convert_quant_network(net)
    assert names(net) == before and type(net.stem.conv) is nn.Conv2d


@pytest.mark.parametrize(
    "convert, options, named",
    [
        (quant.convert_quant_network, {"per_channel": True}, "per_channel"),
        (quant.convert_quant_network, {"num_bits": (8, 2)}, "num_bits"),
        (quant.convert_quant_network, {"symmetric": "yes"}, "symmetric"),
        (later, {"optimize_option": OptimizeOption.LEARNED_SCALE}, "LEARNED_SCALE needs symm"),
        (later, {"optimize_option": "QAT"}, "optimize_option"),
        (later, {"quant_dtype": QuantDtype.INT2}, "quant_dtype"),
        (later, {"freeze_bn": -1}, "freeze_bn"),
    ],
)
def test_an_impossible_setting_is_refused_by_name(convert, options, named):
    with pytest.raises(GradloomError, match=rf"test_quant_conversion.py:\d+.*{named}"):
        convert(Net(), **options)


def test_loading_by_name_after_conversion_warns_about_each_miss(float_checkpoint, capsys):
    missed = ms.load_param_into_net(quant.convert_quant_network(Net()), float_checkpoint[0])
    warnings = capsys.readouterr().err
    assert "depthwise.conv.moving_variance" in missed and all(name in warnings for name in missed)
    assert "load_nonquant_param_into_quant_net" in warnings


@pytest.mark.parametrize("options", [{}, {"bn_fold": False}])
def test_loading_by_position_takes_ascends_depthwise_shape(float_checkpoint, options, capsys):
    saved, source = float_checkpoint
    filters = saved["depthwise.conv.weight"].asnumpy()
    saved["depthwise.conv.weight"] = ms.Parameter(Tensor(filters.swapaxes(0, 1)))
    net, expected = later(Net(), **options), later(source, **options)
    load_nonquant_param_into_quant_net(net, saved)
    for loaded, original in zip(net.get_parameters(), expected.get_parameters(), strict=True):
        np.testing.assert_array_equal(loaded.asnumpy(), original.asnumpy())
    assert not capsys.readouterr().err


def test_a_scripts_own_loader_can_set_ascends_depthwise_shape():
    weight, filters = Net().depthwise.conv.weight, IMAGES[:4, :1, :3, :3]
    weight.set_parameter_data(Tensor(filters.swapaxes(0, 1)))
    np.testing.assert_array_equal(weight.asnumpy(), filters)


def test_loading_by_position_checks_first_and_names_what_is_short(capsys):
    net, saved = later(Net()), Net(1).parameters_dict()
    before = net.stem.conv.weight.asnumpy()
    with pytest.raises(GradloomError, match=r"head.dense.bias"):
        load_nonquant_param_into_quant_net(net, saved | {"head.dense.bias": Tensor([1.0, 2, 3])})
    np.testing.assert_array_equal(net.stem.conv.weight.asnumpy(), before)
    del saved["head.dense.bias"]
    load_nonquant_param_into_quant_net(net, saved)
    assert "nothing for head.dense.bias" in capsys.readouterr().err
