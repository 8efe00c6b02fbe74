"""A parameter whose requires_grad is switched off gets a zero gradient, even if it is still listed."""
# reference: mindspore-2.10
# options: --mindspore 2

import mindspore as ms
from mindspore import Tensor, nn

from probe import data, record

ms.set_context(mode=ms.PYNATIVE_MODE)

net = nn.SequentialCell(
    nn.Dense(3, 4, Tensor(data(0, 4, 3)), "zeros"),
    nn.Tanh(),
    nn.Dense(4, 1, Tensor(data(1, 1, 4)), "zeros"),
)
optimizer = nn.SGD(net.trainable_params(), 0.1)
gradient = ms.value_and_grad(lambda x: net(x).square().mean(), None, optimizer.parameters)

for phase, trains_backbone in ("frozen", False), ("thawed", True):
    for parameter in net[0].get_parameters():
        parameter.requires_grad = trains_backbone
    loss, grads = gradient(Tensor(data(2, 5, 3)))
    optimizer(grads)
    record(phase + "_gradient", grads[0])
    record(phase + "_backbone", net[0].weight)
    record(phase + "_head", net[2].weight)
