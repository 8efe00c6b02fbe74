"""WithLossCell and TrainOneStepCell in a hand-written loop, with and without a sensitivity."""
# reference: mindspore-1.0

import numpy as np
import mindspore.nn as nn
from mindspore import Tensor, context

from probe import data, record

context.set_context(mode=context.GRAPH_MODE, device_target="CPU")


def set_weights(net):
    for seed, param in enumerate(net.trainable_params()):
        scale = np.prod(param.shape[1:]) ** -0.5 if len(param.shape) > 1 else 0.1
        values = data(100 + seed, *param.shape, scale=scale)
        param.set_data(Tensor(values + 1 if param.name.endswith("gamma") else values))
    return net


class Regressor(nn.Cell):
    def __init__(self):
        super().__init__()
        self.fc1 = nn.Dense(3, 5)
        self.relu = nn.ReLU()
        self.fc2 = nn.Dense(5, 4)

    def construct(self, x):
        return self.fc2(self.relu(self.fc1(x)))


def train(name, loss_fn, labels, loss_scale=1.0, **options):
    net = set_weights(Regressor())
    optimizer = nn.Momentum(
        net.trainable_params(), 0.05, 0.9, weight_decay=0.1, loss_scale=loss_scale
    )
    step = nn.TrainOneStepCell(nn.WithLossCell(net, loss_fn), optimizer, **options)
    step.set_train()
    record(
        name + "_losses", [step(Tensor(data(i, 6, 3)), Tensor(labels)).asnumpy() for i in range(4)]
    )
    for param in net.trainable_params():
        record("%s_%s" % (name, param.name), param.data)


classes = np.array([0, 3, 1, 2, 3, 0], np.int32)
train("mean", nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean"), classes)
one_hot = np.eye(4, dtype=np.float32)[classes]
train("per_sample", nn.SoftmaxCrossEntropyWithLogits(), one_hot)
train("sens", nn.SoftmaxCrossEntropyWithLogits(), one_hot, loss_scale=16.0, sens=4.0)
