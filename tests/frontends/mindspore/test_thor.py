"""THOR has kernels only for accelerators in MindSpore, so NumPy stands in for it here."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, nn
from mindspore.nn.optim.thor import thor
from mindspore.train.train_thor import ConvertModelUtils
from numpy.lib.stride_tricks import sliding_window_view

from gradloom.compiler.errors import UnsupportedError

RATE, MOMENTUM, DECAY, SCALE, BATCH = 0.05, 0.5, 0.1, 4.0, 3
DAMPING = np.float32([0.3, 0.2, 0.1])
rng = np.random.default_rng(0)


class Weighted(nn.Cell):
    """The gradient of the layer's result is the label."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def construct(self, x, label):
        return (self.layer(x) * label).sum()


def inverse(matrix, damping):
    block = np.arange(len(matrix)) // 128
    return np.linalg.inv(matrix * (block[:, None] == block) + damping**0.5 * np.eye(len(matrix)))


def dense(x, dy, damping):
    a, g = inverse(x.T @ x / x.shape[1], damping), inverse(dy.T @ dy * BATCH, damping)
    return dy.T @ x, lambda grad: g @ grad @ a


def convolution(x, dy, damping):
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    patches = windows.transpose(0, 2, 3, 1, 4, 5).reshape(BATCH, 16, -1)
    rows = dy.reshape(BATCH, -1, 16).swapaxes(1, 2)
    means = patches.mean(0), rows.mean(0) * BATCH
    a, g = (inverse(mean.T @ mean / 16, damping / 16) / 4 for mean in means)
    return np.einsum("bpo,bpi->oi", rows, patches), lambda grad: g @ grad @ a


def embedding(ids, dy, damping):
    hot = np.eye(5)[ids]
    a, g = 1 / (hot.sum(0) / BATCH + damping**0.5), inverse(dy.T @ dy * BATCH, damping)
    return hot.T @ dy, lambda grad: a[:, None] * grad @ g


CASES = {
    dense: (lambda: nn.Dense(130, 2, has_bias=False), (130,), (2,)),
    convolution: (lambda: nn.Conv2d(2, 3, 3), (2, 4, 4), (3, 4, 4)),
    embedding: (lambda: nn.Embedding(5, 2), None, (2,)),
}


@pytest.mark.parametrize("rule", CASES)
def test_the_factors_are_inverted_every_other_step_and_condition_the_gradient(rule, compilations):
    make, inputs, outputs = CASES[rule]
    net = Weighted(make())
    (weight,) = net.trainable_params()
    optimizer = nn.thor(
        net, Tensor([RATE] * 3), Tensor(DAMPING), MOMENTUM, DECAY, SCALE, BATCH, frequency=2
    )
    step = nn.TrainOneStepCell(net, optimizer, SCALE)
    wanted, moment = weight.asnumpy().reshape(weight.shape[0], -1), 0
    for number, damping in enumerate(DAMPING):
        x = np.float32(rng.normal(size=(BATCH, *inputs))) if inputs else rng.integers(0, 5, BATCH)
        dy = np.float32(rng.normal(size=(BATCH, *outputs)))
        grad, newest = rule(x, dy, damping)
        if number % 2 == 0:
            conditioned = newest
        moment = MOMENTUM * moment + conditioned(grad) + DECAY * wanted
        wanted = wanted - RATE * moment
        step(Tensor(x), Tensor(dy))
        np.testing.assert_allclose(weight.asnumpy().reshape(wanted.shape), wanted, 1e-4, 1e-5)
    assert compilations() == 1


def test_a_converted_model_trains_and_its_statistics_have_mindspores_names():
    net = nn.SequentialCell(nn.Dense(4, 8, activation="tanh"), nn.LayerNorm((8,)), nn.Dense(8, 1))
    x, loss = np.float32(rng.normal(size=(64, 4))), nn.MSELoss()
    data = ms.dataset.NumpySlicesDataset((x, x[:, :1] - x[:, 1:2])).batch(16)
    optimizer = thor(net, 0.05, 0.1, 0.5, batch_size=16, enable_clip_grad=True, frequency=3)
    model = ConvertModelUtils().convert_to_thor_model(None, net, loss, optimizer, {"mse"})
    before = model.eval(data)["mse"]
    model.train(8, data, dataset_sink_mode=True)
    assert model.eval(data)["mse"] < before / 4
    assert {"0.matrix_a", "2.matrix_g"} < set(net.parameters_dict())
    assert ConvertModelUtils.convert_to_thor_model(model, net, loss, None) is model


def test_a_grouped_convolution_is_refused():
    with pytest.raises(UnsupportedError, match="THOR for a convolution that has groups"):
        nn.optim.thor(nn.Conv2d(2, 2, 1, group=2), 0.1, 0.1, 0.9)
