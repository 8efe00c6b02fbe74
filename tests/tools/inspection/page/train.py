"""Trains a small network in a sunk loop. One layer's name is markup."""

import sys

import mindspore.dataset as ds
import numpy as np
from mindspore import Model, context, nn
from mindspore.communication import init


class Net(nn.Cell):
    def __init__(self, name):
        super().__init__()
        self.body = nn.SequentialCell(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.Conv2d(4, 4, 1))
        self.relu, self.flatten, self.odd = nn.ReLU(), nn.Flatten(), name
        setattr(self, name, nn.Dense(64, 8))
        self.head = nn.Dense(8, 3)

    def construct(self, x):
        x = self.flatten(self.relu(self.body(x)))
        x = self.relu(getattr(self, self.odd)(x))  # <b>a comment</b></script>
        return self.head(x)


init()
context.set_auto_parallel_context(parallel_mode="data_parallel", all_reduce_fusion_config=[3])
net = Net(sys.argv[1])
images = np.random.default_rng(0).normal(size=(8, 2, 4, 4)).astype(np.float32)
data = ds.NumpySlicesDataset((images, np.arange(8, dtype=np.int32) % 3)).batch(4)
loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
model = Model(net, loss, nn.Momentum(net.trainable_params(), 0.1, 0.9))
model.train(1, data, dataset_sink_mode=True)
