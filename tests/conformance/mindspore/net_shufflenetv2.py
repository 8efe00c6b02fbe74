"""A narrow ShuffleNetV2, with channel split and shuffle, trained for three steps with decay groups."""
# reference: mindspore-2.10

import numpy as np
import mindspore.dataset as ds
import mindspore.nn as nn
from mindspore import Tensor, context
from mindspore.ops import operations as P
from mindspore.train import Model
from mindspore.train.callback import Callback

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


def pointwise(inputs, outputs):
    return [nn.Conv2d(inputs, outputs, 1), nn.BatchNorm2d(outputs), nn.ReLU()]


def depthwise(channels, stride):
    return [
        nn.Conv2d(channels, channels, 3, stride, "pad", 1, group=channels),
        nn.BatchNorm2d(channels),
    ]


class Unit(nn.Cell):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        half = outputs // 2
        self.stride = stride
        first = inputs if stride == 2 else half
        self.main = nn.SequentialCell(
            pointwise(first, half) + depthwise(half, stride) + pointwise(half, half)
        )
        self.side = (
            nn.SequentialCell(depthwise(inputs, 2) + pointwise(inputs, half))
            if stride == 2
            else None
        )

    def shuffle(self, x):
        n, c, h, w = P.Shape()(x)
        x = P.Transpose()(P.Reshape()(x, (n, 2, c // 2, h, w)), (0, 2, 1, 3, 4))
        return P.Reshape()(x, (n, c, h, w))

    def construct(self, x):
        if self.stride == 1:
            kept, x = P.Split(1, 2)(x)
        else:
            kept = self.side(x)
        return self.shuffle(P.Concat(1)((kept, self.main(x))))


class ShuffleNetV2(nn.Cell):
    def __init__(self):
        super().__init__()
        self.stem = nn.SequentialCell(
            [nn.Conv2d(3, 4, 3, 2, "pad", 1), nn.BatchNorm2d(4), nn.ReLU()]
        )
        self.features = nn.SequentialCell([Unit(4, 8, 2), Unit(8, 8, 1), Unit(8, 8, 1)])
        self.pool = nn.AvgPool2d(kernel_size=4, stride=4, pad_mode="valid")
        self.classifier = nn.Dense(8, 5)

    def construct(self, x):
        x = self.pool(self.features(self.stem(x)))
        return self.classifier(P.Reshape()(x, (-1, 8)))


net, losses = set_weights(ShuffleNetV2()), Losses()
images, labels = data(0, 12, 3, 16, 16), np.arange(12, dtype=np.int32) % 5
decayed = [p for p in net.trainable_params() if p.name.endswith("weight")]
others = [p for p in net.trainable_params() if not p.name.endswith("weight")]
groups = [
    {"params": decayed, "weight_decay": 0.05},
    {"params": others},
    {"order_params": net.trainable_params()},
]
model = Model(
    net,
    nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean"),
    nn.Momentum(groups, 0.02, 0.9),
)
dataset = ds.NumpySlicesDataset((images, labels), ["image", "label"], shuffle=False).batch(4)
model.train(1, dataset, callbacks=[losses], dataset_sink_mode=False)

record("losses", losses.values)
record("logits", model.predict(Tensor(images[:2])), atol=1e-4)
for param in net.get_parameters():
    record(param.name, param, atol=5e-5)
