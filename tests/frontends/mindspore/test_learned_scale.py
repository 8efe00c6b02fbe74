"""Quantizers whose ranges the optimizer moves."""

import copy

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, nn, ops
from mindspore.compression.common import QuantDtype
from mindspore.compression.quant import (
    OptimizeOption,
    QuantizationAwareTraining,
    create_quant_config,
    load_nonquant_param_into_quant_net,
    query_quant_layers,
)
from mindspore.compression.quant.quant_utils import compute_kl_threshold
from support.onnx_runtime import op_counts, run_model

from gradloom.compiler.errors import GradloomError
from gradloom.frontends import to_int8

SIGNED = {"symmetric": True, "narrow_range": True}


def data(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def observer(**options):
    return nn.FakeQuantWithMinMaxObserver(mode="LEARNED_SCALE", **SIGNED | options)


def method(**options):
    settings = {"freeze_bn": 0, "per_channel": (True, False), **SIGNED, **options}
    return QuantizationAwareTraining(optimize_option=OptimizeOption.LEARNED_SCALE, **settings)


class Net(nn.Cell):
    def __init__(self, seed=0):
        super().__init__()
        ms.set_seed(seed)
        options = {"has_bn": True, "weight_init": "he_normal"}
        self.stem = nn.Conv2dBnAct(2, 12, 1, activation="relu", **options)
        self.body = nn.Conv2dBnAct(12, 4, 3, **options)
        self.mean, self.head = ops.ReduceMean(), nn.DenseBnAct(4, 2, "he_normal")

    def construct(self, x):
        return self.head(self.mean(self.body(self.stem(x)), (2, 3)))


@pytest.mark.parametrize(
    ("options", "ends", "top"),
    [
        ({"quant_dtype": QuantDtype.INT3}, [1.5], 3),
        ({"per_channel": True, "num_channels": 3}, [0.5, -1.0, 2.0], 127),
        ({"quant_dtype": QuantDtype.INT4, "neg_trunc": True, "narrow_range": False}, [1.25], 15),
    ],
)
def test_values_and_gradients(options, ends, top):
    cell, x, seed = observer(**options).set_train(), data(3, 20), data(3, 20, seed=1)
    cell.maxq.set_data(Tensor(ends, ms.float32))
    end, least = np.float32(ends)[:, None], 0 if cell.neg_trunc else -1
    x[:, :1] = end
    y, (dx, (dlow, dhigh)) = ms.value_and_grad(
        lambda x: cell(x) * Tensor(seed), 0, cell.trainable_params()
    )(Tensor(x))
    ratio = x / end
    rounded = np.floor(ratio.clip(least, 1) * top + 0.5) / top
    inside = (ratio >= least) & (ratio <= 1)
    slopes = np.where(inside, rounded - ratio, np.sign(ratio)) * seed
    np.testing.assert_allclose(y.asnumpy(), rounded * end * seed, rtol=1e-6)
    np.testing.assert_array_equal(dx.asnumpy(), seed * inside)
    np.testing.assert_allclose(dhigh.asnumpy(), slopes.reshape(len(ends), -1).sum(1), atol=1e-5)
    assert not dlow.asnumpy().any() and cell.quant_max.item() == top
    assert cell.maxq.asnumpy().tolist() == ends
    assert cell.minq.asnumpy().tolist() == [least * x for x in ends]


def test_a_loaded_top_level_sets_the_bits():
    cell, x = copy.deepcopy(observer()), Tensor(np.linspace(-7, 7, 999, dtype=np.float32))
    assert len(np.unique(cell(x).asnumpy())) == 255
    ms.load_param_into_net(cell, observer(quant_dtype=QuantDtype.INT2).parameters_dict())
    assert np.unique(cell(x).asnumpy()).tolist() == [-6, 0, 6]


def test_a_frozen_layer_rounds_its_folded_weights_in_training():
    config = create_quant_config(**SIGNED, quant_dtype=QuantDtype.INT3, mode="LEARNED_SCALE")
    w, x = data(3, 2, 1, 1) * 3, data(4, 2, 1, 1, seed=1)
    options = {"gamma_init": 0.5, "mean_init": 2.0, "var_init": 0.0625, "eps": 1e-12}
    cell = nn.Conv2dBnFoldQuantOneConv(
        2, 3, 1, weight_init=Tensor(w), quant_config=config, **options
    ).set_train()
    folded = np.floor((w[:, :, 0, 0] * 2).clip(-6, 6) / 2 + 0.5) * 2
    found = cell(Tensor(x)).asnumpy()[:, :, 0, 0]
    np.testing.assert_allclose(found, x[:, :, 0, 0] @ folded.T - 4, atol=1e-5)
    assert (cell.moving_mean.asnumpy() == 2).all()


@pytest.mark.parametrize(
    ("values", "dtype", "limit"),
    [
        (np.zeros(9), QuantDtype.INT4, 1e-5),
        (np.full(9, -3.0), QuantDtype.INT4, 3),
        (data(900), QuantDtype.INT8, np.abs(data(900)).max()),
        (data(900), QuantDtype.INT4, 2.5786497),
        (data(5000) ** 3, QuantDtype.INT3, 9.6037340),
    ],
)
def test_where_a_range_starts(values, dtype, limit):
    assert compute_kl_threshold(values, dtype) == pytest.approx(limit)


def test_conversion_and_loading_start_the_ranges_from_the_weights(capsys):
    source, quantizer = Net(1), method(quant_dtype=(QuantDtype.INT4, QuantDtype.INT8))
    source.body.batchnorm.gamma.set_data(3.0)
    rows = source.body.conv.weight.asnumpy() * 3 / np.sqrt(np.float32(1 + 1e-5))
    loaded = quantizer.quantize(Net())
    load_nonquant_param_into_quant_net(loaded, source.parameters_dict())
    for net in (loaded, quantizer.quantize(source)):
        limits = [compute_kl_threshold(row, QuantDtype.INT4) for row in rows]
        np.testing.assert_allclose(net.body.conv.fake_quant_weight.maxq.asnumpy(), limits, 1e-6)
    found = {x.name: x.item() for x in net.get_parameters() if "fake_quant_act" in x.name}
    assert list(found.values())[:6] == [0, 6, 255, -16, 16, 127]
    assert list(found)[-1] == "mean.fake_quant_act.quant_max"
    query_quant_layers(quantizer._set_mixed_bits(net, [[8], [2], [5]]))
    printed = capsys.readouterr()
    assert printed.out.split()[4:6] == ["body.conv.fake_quant_weight", "INT2"] and not printed.err


@pytest.mark.parametrize("options", [{}, {"one_conv_fold": False}])
def test_it_trains_and_goes_to_int8_and_onnx(options, tmp_path):
    import onnx

    net = method(quant_dtype=(QuantDtype.INT4, QuantDtype.INT8), **options).quantize(Net())
    x, targets = Tensor(data(8, 2, 4, 4)), Tensor(data(8, 2, seed=1) + 2)
    ends = {x: x.asnumpy() for x in net.trainable_params() if x.name.endswith("maxq")}
    optimizer = nn.Momentum(net.trainable_params(), 0.01, 0.5)
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer).set_train()
    losses = [step(x, targets).item() for _ in range(10)]
    assert losses[-1] < losses[0] / 2
    assert all((end.asnumpy() != start).any() for end, start in ends.items())
    expected, one_level = net.set_train(False)(x).asnumpy(), 1.01 * 16 / 127
    fast = to_int8(net, x)
    assert len(fast.report.quantized) == 2
    np.testing.assert_allclose(fast(x).asnumpy(), expected, atol=1e-5)
    ms.export(net, x, file_name=str(tmp_path / "net"), file_format="ONNX")
    model = onnx.load(tmp_path / "net.onnx")
    assert op_counts(model)["QuantizeLinear"] == 4
    np.testing.assert_allclose(run_model(model, x.asnumpy())[0], expected, atol=one_level)


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: method(narrow_range=(True, False)), "narrow_range"),
        (lambda: method(freeze_bn=1), "freeze_bn"),
        (lambda: method(quant_delay=(0, 1)), "quant_delay"),
        (lambda: method()._set_mixed_bits(Net(), [[8]]), "3 layers"),
        (lambda: observer(neg_trunc=True), "neg_trunc"),
        (lambda: observer().quant_max.set_data(100), "quant_max"),
        (lambda: create_quant_config(mode="LSQ"), "mode"),
        (lambda: nn.FakeQuantWithMinMaxObserver().reset(), "reset"),
    ],
)
def test_an_impossible_setting_is_refused_by_name(make, named):
    with pytest.raises(GradloomError, match=rf"test_learned_scale.py:\d+.*{named}"):
        make()
