"""An Inception block with an auxiliary head used only in training, three steps of centered RMSProp."""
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


def unit(inputs, outputs, size, **options):
    conv = nn.Conv2d(inputs, outputs, size, **options)
    return nn.SequentialCell([conv, nn.BatchNorm2d(outputs, eps=0.001, momentum=0.8), nn.ReLU()])


class Inception(nn.Cell):
    def __init__(self):
        super().__init__()
        self.stem = unit(3, 4, 3, stride=2, pad_mode="valid")
        self.branches = nn.CellList(
            [
                unit(4, 2, 1),
                nn.SequentialCell([unit(4, 3, 1), unit(3, 3, (1, 5)), unit(3, 3, (5, 1))]),
                nn.SequentialCell([nn.AvgPool2d(kernel_size=3, pad_mode="same"), unit(4, 2, 1)]),
            ]
        )
        self.concat = P.Concat(axis=1)
        self.mean = P.ReduceMean()
        self.pool = nn.MaxPool2d(3, 2)
        self.auxiliary = nn.Dense(4, 5)
        self.logits = nn.Dense(7, 5)

    def construct(self, x):
        x = self.stem(x)
        outputs = ()
        for branch in self.branches:
            outputs += (branch(x),)
        logits = self.logits(self.mean(self.pool(self.concat(outputs)), (2, 3)))
        if self.training:
            return logits, self.auxiliary(self.mean(x, (2, 3)))
        return logits


class TwoHeadLoss(nn.Cell):
    def __init__(self):
        super().__init__()
        self.cross_entropy = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")

    def construct(self, outputs, labels):
        logits, auxiliary = outputs
        return self.cross_entropy(logits, labels) + 0.4 * self.cross_entropy(auxiliary, labels)


net, losses = set_weights(Inception()), Losses()
images, labels = data(0, 12, 3, 15, 15), np.arange(12, dtype=np.int32) % 5
decayed = [p for p in net.trainable_params() if p.name.endswith("weight")]
others = [p for p in net.trainable_params() if not p.name.endswith("weight")]
groups = [
    {"params": decayed, "weight_decay": 0.05},
    {"params": others},
    {"order_params": net.trainable_params()},
]
optimizer = nn.RMSProp(
    groups, [0.05, 0.04, 0.03], 0.9, weight_decay=0.02, momentum=0.9, epsilon=1.0, centered=True
)
model = Model(net, loss_fn=TwoHeadLoss(), optimizer=optimizer)
dataset = ds.NumpySlicesDataset((images, labels), ["image", "label"], shuffle=False).batch(4)
model.train(1, dataset, callbacks=[losses], dataset_sink_mode=False)

record("losses", losses.values)
record("logits", model.predict(Tensor(images[:2])), atol=1e-4)
for index, param in enumerate(net.get_parameters()):
    record("parameter_%d" % index, param, atol=5e-5)
