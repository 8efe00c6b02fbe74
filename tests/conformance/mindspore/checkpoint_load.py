"""Loading .ckpt files written by MindSpore 1.0 and 2.10, resuming from them, and the bytes of a saved file."""
# reference: mindspore-2.10

import os

import numpy as np
import mindspore.nn as nn
from mindspore import Tensor, context
from mindspore.ops import operations as P
from mindspore.train.serialization import load_checkpoint, load_param_into_net, save_checkpoint

from probe import FILES, data, record, record_error

context.set_context(mode=context.GRAPH_MODE, device_target="CPU")


class ConvNet(nn.Cell):
    def __init__(self, classes=4):
        super().__init__()
        self.conv = nn.Conv2d(1, 3, 3)
        self.bn = nn.BatchNorm2d(3)
        self.fc = nn.Dense(48, classes)

    def construct(self, x):
        return self.fc(P.Flatten()(self.bn(self.conv(x))))


class Classifier(nn.Cell):
    def __init__(self):
        super().__init__()
        self.fc1 = nn.Dense(4, 6)
        self.relu = nn.ReLU()
        self.fc2 = nn.Dense(6, 3)

    def construct(self, x):
        return self.fc2(self.relu(self.fc1(x)))


def load(version, kind, **options):
    return load_checkpoint(os.path.join(FILES, "mindspore_%s_%s.ckpt" % (version, kind)), **options)


for version in ("1.0", "2.10"):
    values, net = load(version, "convnet"), ConvNet()
    load_param_into_net(net, values)
    record(version + "_names", list(values))
    record(version + "_output", net(Tensor(data(0, 2, 1, 4, 4))))

    values = load(version, "types")
    record(version + "_dtypes", [str(value.dtype) for value in values.values()])
    for name, value in values.items():
        record("%s_%s" % (version, name), value, rtol=0, atol=0)

    # Saved after three steps: the moments and the position in the schedule come back too.
    net = Classifier()
    optimizer = nn.Momentum(
        net.trainable_params(), Tensor(np.linspace(0.2, 0.02, 8).astype(np.float32)), 0.9
    )
    values = load(version, "training")
    load_param_into_net(net, values)
    load_param_into_net(optimizer, values)
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    step = nn.TrainOneStepCell(nn.WithLossCell(net, loss), optimizer).set_train()
    labels = Tensor(np.array([0, 1, 2, 0], np.int32))
    record(version + "_resumed", [step(Tensor(data(i, 4, 4)), labels).asnumpy() for i in range(3)])
    record(version + "_global_step", optimizer.global_step)

net = ConvNet()
load("1.0", "convnet", net=net)
save_checkpoint(net, "copy.ckpt")
record("round_trip", load_checkpoint("copy.ckpt")["bn.moving_variance"], rtol=0, atol=0)
entries = [
    {"name": "w", "data": Tensor(data(1, 2, 3))},
    {"name": "n", "data": Tensor(np.array([5], np.int32))},
]
save_checkpoint(entries, "two.ckpt")
record("bytes", np.fromfile("two.ckpt", np.uint8))
record_error("wrong_shape", lambda: load("2.10", "convnet", net=ConvNet(classes=5)))
record_error("missing_file", lambda: load_checkpoint("absent.ckpt"))
