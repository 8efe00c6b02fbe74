"""A narrow MobileNetV2 trained for three steps with label smoothing and a fixed loss scale."""
# reference: mindspore-2.10

import numpy as np
import mindspore as ms
import mindspore.dataset as ds
import mindspore.nn as nn
from mindspore import Tensor, context
from mindspore.ops import functional as F
from mindspore.ops import operations as P
from mindspore.train import Model
from mindspore.train.callback import Callback
from mindspore.train.loss_scale_manager import FixedLossScaleManager

from probe import data, record

context.set_context(mode=context.GRAPH_MODE, device_target="CPU")


def set_weights(net):
    for seed, param in enumerate(net.trainable_params()):
        scale = np.prod(param.shape[1:]) ** -0.5 if len(param.shape) > 1 else 0.1
        values = data(100 + seed, *param.shape, scale=scale)
        param.set_data(Tensor(values + 1 if param.name.endswith("gamma") else values))
    return net


class Losses(Callback):
    def __init__(self):
        super().__init__()
        self.values = []

    def step_end(self, run_context):
        self.values.append(float(run_context.original_args().net_outputs.asnumpy()))


class ConvBNReLU(nn.Cell):
    def __init__(self, inputs, outputs, size=3, stride=1, groups=1):
        super().__init__()
        conv = nn.Conv2d(
            inputs, outputs, size, stride, pad_mode="pad", padding=size // 2, group=groups
        )
        self.features = nn.SequentialCell([conv, nn.BatchNorm2d(outputs), nn.ReLU6()])

    def construct(self, x):
        return self.features(x)


class InvertedResidual(nn.Cell):
    def __init__(self, inputs, outputs, stride, expansion):
        super().__init__()
        hidden = inputs * expansion
        layers = [ConvBNReLU(inputs, hidden, 1)] if expansion > 1 else []
        layers.append(ConvBNReLU(hidden, hidden, 3, stride, hidden))
        layers += [nn.Conv2d(hidden, outputs, 1), nn.BatchNorm2d(outputs)]
        self.conv = nn.SequentialCell(layers)
        self.residual = stride == 1 and inputs == outputs

    def construct(self, x):
        if self.residual:
            return x + self.conv(x)
        return self.conv(x)


class GlobalAveragePool(nn.Cell):
    def construct(self, x):
        return P.ReduceMean(keep_dims=False)(x, (2, 3))


class MobileNetV2(nn.Cell):
    def __init__(self):
        super().__init__()
        blocks = [InvertedResidual(*spec) for spec in ((6, 4, 1, 1), (4, 6, 2, 3), (6, 6, 1, 2))]
        self.features = nn.SequentialCell(
            [ConvBNReLU(3, 6, stride=2)] + blocks + [ConvBNReLU(6, 10, 1)]
        )
        self.head = nn.SequentialCell([GlobalAveragePool(), nn.Dense(10, 5)])

    def construct(self, x):
        return self.head(self.features(x))


class SmoothedCrossEntropy(nn.Cell):
    def __init__(self, factor, classes):
        super().__init__()
        self.on, self.off = (
            Tensor(1 - factor, ms.float32),
            Tensor(factor / (classes - 1), ms.float32),
        )
        self.cross_entropy = nn.SoftmaxCrossEntropyWithLogits(reduction="mean")

    def construct(self, logits, labels):
        return self.cross_entropy(logits, P.OneHot()(labels, F.shape(logits)[1], self.on, self.off))


net, losses = set_weights(MobileNetV2()), Losses()
images, labels = data(0, 12, 3, 12, 12), np.arange(12, dtype=np.int32) % 5
optimizer = nn.Momentum(
    net.trainable_params(), Tensor(np.array([0.0, 0.05, 0.03], np.float32)), 0.9, 0.04, 1024
)
model = Model(
    net,
    loss_fn=SmoothedCrossEntropy(0.1, 5),
    optimizer=optimizer,
    loss_scale_manager=FixedLossScaleManager(1024, drop_overflow_update=False),
)
dataset = ds.NumpySlicesDataset((images, labels), ["image", "label"], shuffle=False).batch(4)
model.train(1, dataset, callbacks=[losses], dataset_sink_mode=False)

record("losses", losses.values)
record("logits", model.predict(Tensor(images[:2])), atol=1e-4)
for param in net.get_parameters():
    record(param.name, param, atol=5e-5)
