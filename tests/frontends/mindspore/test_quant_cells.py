"""Quantization cells built by hand, in each release's spelling."""

import copy
import importlib

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
import pytest
from mindspore import Model, Tensor, nn
from mindspore.compression.common import QuantDtype
from mindspore.compression.quant import create_quant_config
from mindspore.compression.quant.qat import get_quant_config

from gradloom.compiler.errors import GradloomError

FOLDING = [nn.Conv2dBnFoldQuant, nn.Conv2dBnFoldQuantOneConv]
CONVOLUTIONS = [*FOLDING, nn.Conv2dQuant, nn.Conv2dBnWithoutFoldQuant]


def data(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def values(cell):
    return {x.name: x.asnumpy() for x in cell.get_parameters()}


def trainer(cell):
    optimizer = nn.Momentum(cell.trainable_params(), 0.05, 0.9)
    return nn.TrainOneStepCell(nn.WithLossCell(cell, nn.MSELoss()), optimizer).set_train()


def settings_of(q):
    return q.per_channel, q.num_bits, q.symmetric, q.narrow_range, q.quant_delay


@pytest.mark.parametrize(
    "path, names",
    [
        ("train.quant", "quant quant_utils convert_quant_network export"),
        ("train.quant.quant_utils", "load_nonquant_param_into_quant_net"),
        ("compression.quant", "QuantizationAwareTraining OptimizeOption create_quant_config"),
        ("compression.quant", "load_nonquant_param_into_quant_net"),
        ("compression.quant.quantizer", "OptimizeOption"),
        ("compression.common.constant", "QuantDtype"),
        ("nn.layer.quant", "Conv2dBnAct DenseBnAct ActQuant QuantConfig quant_config_default"),
    ],
)
def test_import_paths(path, names):
    found = {}
    exec(f"from mindspore.{path} import {', '.join(names.split())}", found)
    assert set(names.split()) <= set(found)
    with pytest.raises(AttributeError, match=r"does not support .*absent"):
        _ = importlib.import_module(f"mindspore.{path}").absent


@pytest.mark.parametrize("kind", [*CONVOLUTIONS, nn.Conv2dBatchNormQuant, nn.DenseQuant])
def test_flags_and_a_config_say_the_same(kind):
    shape = (2, 3) if kind is nn.DenseQuant else (2, 3, 1)
    flags = {"symmetric": True, "narrow_range": True, "quant_delay": 5}
    config = get_quant_config(per_channel=[True, False], **flags)
    old = kind(*shape, per_channel=True, num_bits=4, **flags)
    new = kind(*shape, quant_config=config, quant_dtype=QuantDtype.INT4)
    for cell in (old, new):
        assert settings_of(cell.fake_quant_weight) == (True, 4, True, True, 5)
        assert cell.fake_quant_weight.minq.shape == (3,)
        assert not isinstance(cell, nn.Conv2d | nn.Dense)
    assert list(values(old)) == list(values(new))
    assert isinstance(new.fake_quant_weight, nn.FakeQuantWithMinMaxObserver)


def test_the_last_arguments_by_position():
    first = 2, 3, 1, 1, "same", 0, 1, 1, 1e-5, 0.9, False, "normal", *["zeros", "ones"] * 2
    first = (*first[:12], "zeros", *first[12:], True)
    old = nn.Conv2dBnFoldQuant(*first, True, 7, False, True, 2, 9)
    assert settings_of(old.fake_quant_weight) == (True, 7, False, True, 2) and old.freeze_bn == 9
    new = nn.Conv2dBnFoldQuant(*first, create_quant_config(), QuantDtype.UINT7, 9)
    assert (new.fake_quant_weight.num_bits, new.freeze_bn) == (7, 9)
    act = nn.ActQuant(nn.ReLU(), True, 0.5, True, create_quant_config(quant_dtype=QuantDtype.INT4))
    assert (act.fake_quant_act_before.ema_decay, act.fake_quant_act.num_bits) == (0.5, 4)


@pytest.mark.parametrize(
    "cell, plain, both_sides",
    [
        (lambda: nn.ActQuant(nn.ReLU6(), num_bits=4), nn.ReLU6, False),
        (lambda: nn.ReLUQuant(num_bits=4), nn.ReLU, False),
        (lambda: nn.ReLU6Quant(num_bits=4), nn.ReLU6, False),
        (lambda: nn.LeakyReLUQuant(nn.LeakyReLU(), num_bits=4), nn.LeakyReLU, True),
        (lambda: nn.HSwishQuant(num_bits=4), nn.HSwish, True),
        (lambda: nn.HSigmoidQuant(nn.HSigmoid(), quant_dtype=QuantDtype.INT4), nn.HSigmoid, True),
        (
            lambda: nn.ActQuant(nn.HSwish(), fake_before=True, quant_dtype=QuantDtype.INT4),
            nn.HSwish,
            True,
        ),
    ],
)
def test_activations_are_quantized_after_and_some_before(cell, plain, both_sides):
    cell, x = cell(), Tensor(3 * data(8, 20))
    after = nn.FakeQuantWithMinMax(-6 * both_sides, 6, num_bits=4)
    entering = after(x) if both_sides else x
    np.testing.assert_array_equal(cell(x).asnumpy(), after(plain()(entering)).asnumpy())
    assert isinstance(cell.get_origin(), plain)


@pytest.mark.parametrize("kind, apply", [(nn.TensorAddQuant, np.add), (nn.MulQuant, np.multiply)])
def test_an_operator_tracks_and_rounds_its_result(kind, apply):
    cell, a, b = kind(ema_decay=1.0, num_bits=4).set_train(), data(4, 30), data(4, 30, seed=1)
    y, exact = cell(Tensor(a), Tensor(b)).asnumpy(), apply(a, b)
    assert cell.fake_quant_act.maxq.item() == exact.max() and len(np.unique(y)) <= 16
    assert abs(y - exact).max() <= np.ptp(exact) / 30 * 1.001


def test_the_observer_is_the_old_quantizer():
    options, x = {"ema": True, "ema_decay": 0.9, "symmetric": True}, Tensor(data(5, 7))
    old, new = nn.FakeQuantWithMinMax(**options), nn.FakeQuantWithMinMaxObserver(**options)
    np.testing.assert_array_equal(old.set_train()(x).asnumpy(), new.set_train()(x).asnumpy())
    assert old.minq.item() == new.minq.item() != -6


def test_the_delay_is_not_saved_and_a_copy_counts_for_itself():
    cell, x = nn.FakeQuantWithMinMax(num_bits=4, quant_delay=1).set_train(), data(5, 7)
    twin = copy.deepcopy(cell)
    assert [np.array_equal(c(Tensor(x)).asnumpy(), x) for c in (cell, cell, twin)] == [1, 0, 1]
    assert [name for name, _ in cell.parameters_and_names()] == ["minq", "maxq"]


@pytest.mark.parametrize(
    "kind, has_bias", [(FOLDING[0], False), (FOLDING[1], False), (FOLDING[1], True)]
)
def test_folding_without_rounding_trains_as_the_plain_layers_do(kind, has_bias):
    options = {"weight_init": Tensor(data(3, 2, 3, 3)), "has_bias": has_bias, "bias_init": "ones"}
    folded = kind(2, 3, 3, momentum=0.8, fake=False, **options)
    plain = nn.Conv2dBnAct(2, 3, 3, momentum=0.8, has_bn=True, **options)
    x, target = Tensor(data(4, 2, 5, 5)), Tensor(data(4, 3, 5, 5, seed=1))
    steps = trainer(folded), trainer(plain)
    for _ in range(3):
        np.testing.assert_allclose(*(step(x, target).asnumpy() for step in steps), rtol=1e-4)
    outputs = [cell.set_train(False)(x).asnumpy() for cell in (folded, plain)]
    np.testing.assert_allclose(*outputs, atol=1e-4)


def test_the_one_convolution_form_normalizes_the_quantized_result():
    weight, gamma, x = data(3, 2, 1, 1), np.float32([0.5, -2, 1]), data(6, 2, 3, 3, seed=1)
    cell = nn.Conv2dBnFoldQuantOneConv(
        2, 3, 1, weight_init=Tensor(weight), gamma_init=Tensor(gamma), quant_dtype=QuantDtype.INT4
    )
    scale = (gamma / np.sqrt(np.float32(1 + 1e-5)))[:, None]
    rounded = nn.FakeQuantWithMinMax(num_bits=4).set_train()(Tensor(weight[:, :, 0, 0] * scale))
    c = np.einsum("nihw,oi->nohw", x, rounded.asnumpy() / scale)
    normal = (c - c.mean((0, 2, 3), keepdims=True)) / np.sqrt(
        c.var((0, 2, 3), keepdims=True) + 1e-5
    )
    y = cell.set_train()(Tensor(x)).asnumpy()
    np.testing.assert_allclose(y, normal * gamma[:, None, None], atol=1e-4)


def test_a_folded_bias_is_left_unscaled():
    cell = nn.Conv2dBnFoldQuant(
        1, 1, 1, has_bias=True, weight_init="ones", bias_init=3, gamma_init=2, fake=False
    )
    y = cell(Tensor(np.ones((1, 1, 1, 1), np.float32)))
    assert y.item() == pytest.approx(2 + 3, rel=1e-4)


@pytest.mark.parametrize("kind", CONVOLUTIONS)
@pytest.mark.parametrize("symmetric", [False, True])
def test_dead_and_constant_channels_give_no_nan(kind, symmetric):
    weight = data(4, 2, 1, 1)
    weight[0], weight[1] = 0, 0.5
    conv = kind(2, 4, 1, weight_init=Tensor(weight), per_channel=True, symmetric=symmetric)
    if kind in FOLDING:
        conv.gamma.set_data(Tensor(np.float32([1, 1, 0, 1])))
    net = nn.SequentialCell(conv, nn.ActQuant(nn.ReLU(), ema=False))
    step, target = trainer(net), Tensor(data(2, 4, 3, 3))
    for x in (np.zeros((2, 2, 3, 3)), np.ones((2, 2, 3, 3)), data(2, 2, 3, 3)):
        assert np.isfinite(step(Tensor(x, ms.float32), target).item())
        assert all(np.isfinite(value).all() for value in values(net).values())
    assert np.isfinite(net.set_train(False)(Tensor(x)).asnumpy()).all()


def test_a_freeze_and_a_delay_inside_a_sunk_loop(device):
    def trained(steps, sink):
        cell = nn.Conv2dBnFoldQuant(
            2, 3, 1, weight_init=Tensor(data(3, 2, 1, 1)), momentum=0.5, quant_delay=2, freeze_bn=3
        )
        columns = data(10, 2, 3, 3)[: 2 * steps], data(10, 3, 3, 3, seed=1)[: 2 * steps]
        dataset = ds.NumpySlicesDataset(columns, ["x", "y"], shuffle=False).batch(2)
        model = Model(cell, nn.MSELoss(), nn.Momentum(cell.trainable_params(), 0.1, 0.9))
        model.train(1, dataset, dataset_sink_mode=sink)
        return values(cell)

    sunk, stepped, at_freeze = trained(5, True), trained(5, False), trained(3, False)
    for name, value in stepped.items():
        np.testing.assert_allclose(sunk[name], value, atol=1e-5, err_msg=name)
    np.testing.assert_allclose(sunk["moving_variance"], at_freeze["moving_variance"], atol=1e-6)
    assert sunk["step"] == 5 and (sunk["moving_variance"] != 1).all()
    assert (sunk["gamma"] != at_freeze["gamma"]).all()


@pytest.mark.parametrize(
    "make, named",
    [
        (lambda: nn.FakeQuantWithMinMax(num_bits=16), "num_bits"),
        (lambda: nn.FakeQuantWithMinMax(ema_decay=1.5), "ema_decay"),
        (lambda: nn.FakeQuantWithMinMax(quant_delay=-1), "quant_delay"),
        (lambda: nn.FakeQuantWithMinMax(max_init=np.inf), "max_init"),
        (lambda: nn.FakeQuantWithMinMax(per_channel=True)(Tensor(data(2, 1))), "num_channels"),
        (lambda: nn.FakeQuantWithMinMax()(Tensor([1, 2])), "floats"),
        (lambda: nn.FakeQuantWithMinMaxObserver(quant_dtype=QuantDtype.INT3), "quant_dtype"),
        (lambda: nn.FakeQuantWithMinMaxObserver(mode="LEARNED_SCALE"), "LEARNED_SCALE"),
        (lambda: nn.FakeQuantWithMinMaxObserver(neg_trunc=True), "neg_trunc"),
        (lambda: nn.ActQuant(nn.ReLU(), per_channel=True), "per_channel"),
        (lambda: nn.HSwishQuant(nn.ReLU()), "nn.HSwish"),
        (lambda: nn.Conv2dQuant(1, 1, 1, freeze_bn=1), "freeze_bn"),
        (lambda: nn.Conv2dBnFoldQuant(1, 1, 1, freeze_bn=-1), "freeze_bn"),
        (lambda: nn.DenseQuant(1, 1, quant_config={}), "quant_config"),
        (lambda: nn.DenseQuant(1, 1, quant_config=get_quant_config(), num_bits=4), "num_bits"),
        (lambda: create_quant_config(quant_observer=nn.ReLU), "quant_observer"),
    ],
)
def test_an_impossible_setting_is_refused_by_name(make, named):
    with pytest.raises(GradloomError, match=rf"test_quant_cells.py:\d+.*{named}"):
        make()
