"""A narrow bottleneck ResNet trained for three steps with Momentum and a learning-rate tensor."""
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


def conv(inputs, outputs, size, stride=1):
    return nn.Conv2d(inputs, outputs, size, stride=stride, padding=0, pad_mode="same")


def norm(channels):
    return nn.BatchNorm2d(
        channels,
        eps=1e-4,
        momentum=0.9,
        gamma_init=1,
        beta_init=0,
        moving_mean_init=0,
        moving_var_init=1,
    )


class Bottleneck(nn.Cell):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        width = outputs // 4
        self.conv1, self.bn1 = conv(inputs, width, 1), norm(width)
        self.conv2, self.bn2 = conv(width, width, 3, stride), norm(width)
        self.conv3, self.bn3 = conv(width, outputs, 1), norm(outputs)
        self.relu = nn.ReLU()
        self.add = P.TensorAdd()
        self.project = stride != 1 or inputs != outputs
        self.shortcut = None
        if self.project:
            self.shortcut = nn.SequentialCell([conv(inputs, outputs, 1, stride), norm(outputs)])

    def construct(self, x):
        y = self.relu(self.bn1(self.conv1(x)))
        y = self.relu(self.bn2(self.conv2(y)))
        y = self.bn3(self.conv3(y))
        if self.project:
            x = self.shortcut(x)
        return self.relu(self.add(y, x))


class ResNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = conv(3, 4, 7, 2), norm(4)
        self.relu = P.ReLU()
        self.pool = nn.MaxPool2d(kernel_size=3, stride=2, pad_mode="same")
        self.layer1 = nn.SequentialCell([Bottleneck(4, 12, 1), Bottleneck(12, 12, 1)])
        self.layer2 = nn.SequentialCell([Bottleneck(12, 16, 2)])
        self.mean = P.ReduceMean(keep_dims=True)
        self.flatten = nn.Flatten()
        self.fc = nn.Dense(16, 5)

    def construct(self, x):
        x = self.pool(self.relu(self.bn1(self.conv1(x))))
        return self.fc(self.flatten(self.mean(self.layer2(self.layer1(x)), (2, 3))))


net, losses = set_weights(ResNet()), Losses()
images, labels = data(0, 12, 3, 20, 20), np.arange(12, dtype=np.int32) % 5
rates = Tensor(np.array([0.01, 0.03, 0.02], np.float32))
optimizer = nn.Momentum(filter(lambda p: p.requires_grad, net.get_parameters()), rates, 0.9, 0.05)
model = Model(net, nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean"), optimizer)
dataset = ds.NumpySlicesDataset((images, labels), ["image", "label"], shuffle=False).batch(4)
model.train(1, dataset, callbacks=[losses], dataset_sink_mode=False)

record("losses", losses.values)
record("logits", model.predict(Tensor(images[:2])), atol=1e-4)
for param in net.get_parameters():
    record(param.name, param, atol=5e-5)
