"""`quantize` and `to_int8` on networks that know nothing of quantization."""

import numpy as np
import pytest

from gradloom.compiler import ops as ir_ops
from gradloom.frontends import mindspore as ms
from gradloom.frontends import quantize, to_int8
from gradloom.frontends.mindspore import Tensor, nn, ops

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(4, size=32).astype(np.int32)
IMAGES = (RANDOM.normal(size=(32, 3, 8, 8)) + RANDOM.normal(size=(4, 3, 1, 1))[LABELS]).astype("f4")


def unit(inputs, outputs, kernel, **options):
    conv = nn.Conv2d(inputs, outputs, kernel, weight_init="he_uniform", **options)
    return nn.SequentialCell(conv, nn.BatchNorm2d(outputs, momentum=0.5), nn.ReLU())


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.stem = unit(3, 10, 3, has_bias=True)
        self.body = nn.SequentialCell(unit(10, 10, 3, group=10), unit(10, 10, 1))
        self.up = nn.Conv2dTranspose(10, 6, 2, 2, weight_init="he_uniform")
        self.head = nn.Dense(6, 4, "he_uniform")

    def construct(self, x):
        x = self.stem(x)
        return self.head(self.up(ops.max_pool2d(x + self.body(x), 2)).mean((2, 3)))


@pytest.fixture(scope="module")
def trained():
    ms.set_seed(0)
    net = quantize(Net(), Tensor(IMAGES))
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    step = nn.TrainOneStepCell(nn.WithLossCell(net, loss), nn.Adam(net.trainable_params(), 0.02))
    step.set_train()
    losses = [float(step(Tensor(IMAGES), Tensor(LABELS))) for _ in range(80)]
    assert losses[-1] < losses[0] / 5
    return net.set_train(False)


def lowered(cell, *inputs):
    return cell._variant(inputs, {})[0].executable().graph


def test_the_report_names_what_stays_in_float(trained):
    names = ["stem.0.weight", "body.0.0.weight", "body.1.0.weight", "head.weight"]
    assert list(trained.report.quantized) == names
    assert "4 of 5 layers" in str(trained.report)
    assert "up stays in float: only convolutions and dense" in str(trained.report)


def test_fake_quant_is_near_float_but_not_equal(trained):
    exact, rounded = (net(Tensor(IMAGES)).asnumpy() for net in (trained.network, trained))
    assert 1e-4 < np.abs(exact - rounded).max() < 0.1 * np.abs(exact).max()
    assert (rounded.argmax(1) == LABELS).mean() > 0.9


def test_int8_runs_on_integer_kernels_and_agrees(trained):
    int8, x = to_int8(trained, Tensor(IMAGES)), Tensor(IMAGES[:7])
    kinds = [type(node.op) for node in lowered(int8, x).walk()]
    assert (kinds.count(ir_ops.ConvInteger), kinds.count(ir_ops.MatmulInteger)) == (2, 1)
    assert len(int8.report.quantized) == 4
    np.testing.assert_allclose(int8(x).asnumpy(), trained(x).asnumpy(), atol=0.05)
    with pytest.raises(RuntimeError, match="cannot be trained"):
        int8.set_train()(x)
    trained.set_train(False)


@pytest.mark.parametrize("bits", [4, 7, 8])
@pytest.mark.parametrize(
    "options", [{}, {"stride": 2, "has_bias": True}, {"group": 12}, {"group": 3}]
)
def test_an_int8_layer_is_within_one_step_of_its_twin(bits, options):
    x = Tensor(RANDOM.normal(0.3, 1, (3, 12, 9, 9)).astype(np.float32))
    layer = quantize(unit(12, 24, 3, **options), x, bits=bits)
    twin = nn.SequentialCell(layer, nn.FakeQuantWithMinMax(0, 4, num_bits=bits))
    steps = (to_int8(twin, x)(x) - twin(x)).asnumpy() / (4 / (2**bits - 1))
    assert np.abs(steps).max() < 1.001
    assert (np.abs(steps) > 0.5).mean() < 0.002


def test_ranges_are_checkpointed(trained, tmp_path):
    ms.save_checkpoint(trained, str(tmp_path / "net.ckpt"))
    again = quantize(Net(), Tensor(IMAGES[:1] * 0))
    ms.load_param_into_net(again, ms.load_checkpoint(str(tmp_path / "net.ckpt")))
    np.testing.assert_array_equal(
        again(Tensor(IMAGES)).asnumpy(), trained(Tensor(IMAGES)).asnumpy()
    )


def test_zeros_give_no_nan():
    net = unit(3, 4, 1)
    net[0].weight.set_data(0)
    net[1].gamma.set_data(0)
    zeros = Tensor(IMAGES * 0)
    net = quantize(net, zeros).set_train()
    grads = ms.grad(lambda x: net(x).sum(), None, net.trainable_params())(zeros)
    assert all(np.isfinite(x.asnumpy()).all() for x in (*grads, to_int8(net, zeros)(zeros)))
    assert net.training


def test_impossible_settings_are_named():
    with pytest.raises(ValueError, match="'bits'"):
        quantize(Net(), Tensor(IMAGES), bits=5)
    with pytest.raises(TypeError, match="Cell"):
        to_int8(np.sin, Tensor(IMAGES))


def test_the_float_twin_stops_running_once_frozen():
    conv = nn.Conv2dBnFoldQuant(3, 4, 3, freeze_bn=2)
    step = nn.TrainOneStepCell(nn.WithLossCell(conv, nn.MSELoss()), nn.SGD(conv.trainable_params()))
    batch, counts = (Tensor(IMAGES), Tensor(np.zeros((32, 4, 8, 8), np.float32))), []
    for _ in range(4):
        step.set_train()(*batch)
        counts.append(
            sum(isinstance(n.op, ir_ops.Convolution) for n in lowered(step, *batch).walk())
        )
    assert counts == [4, 4, 2, 2]
