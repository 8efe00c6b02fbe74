"""A benchmark as a MindSpore 2 script, in the model zoo's manner: on_mindspore.py NAME."""

import sys

import mindspore as ms
import work as w
from mindspore import Tensor, nn, ops
from mindspore_programs import build

name = sys.argv[1]
network = build(w.ALL[name])
parameters = network.trainable_params()
optimizer = nn.Adam(parameters, w.RATE)
gradient = ms.value_and_grad(
    lambda x, y: ops.cross_entropy(network(x), y.reshape(-1)), None, parameters
)
network.set_train()


@ms.jit
def train(x, y):
    loss, gradients = gradient(x, y)
    optimizer(gradients)
    return loss


averages = [p.copy() for p in parameters] if name == "eager" else []


def train_eagerly(x, y):
    loss, gradients = gradient(x, y)
    norm = ops.sqrt(sum(g.square().sum() for g in gradients))
    scale = 1 / ops.maximum(norm, 1.0)
    optimizer(tuple(g * scale for g in gradients))
    averages[:] = [0.99 * average + 0.01 * p for average, p in zip(averages, parameters)]
    return loss


def decode(x, y):
    return network(x)[-1].max()


step = {"eager": train_eagerly, "decode_ragged": decode}.get(name, train)
w.measure(name, lambda x, y: step(Tensor(x), Tensor(y)).asnumpy())
