"""A custom train-step cell that scales the loss and clips gradients with HyperMap."""
# reference: mindspore-2.10

import numpy as np
import mindspore as ms
import mindspore.nn as nn
from mindspore import Tensor, context
from mindspore.ops import composite as C
from mindspore.ops import functional as F
from mindspore.ops import operations as P

from probe import data, record

context.set_context(mode=context.GRAPH_MODE, device_target="CPU")
clip_grad = C.MultitypeFuncGraph("clip_grad")
unscale = C.MultitypeFuncGraph("unscale")


@clip_grad.register("Number", "Number", "Tensor")
def clip_one(kind, limit, grad):
    if kind == 0:
        bound = F.cast(F.tuple_to_array((limit,)), F.dtype(grad))
        return C.clip_by_value(grad, -bound, bound)
    norm = F.sqrt(P.ReduceSum()(F.square(grad)))
    return grad * limit / P.Maximum()(norm, limit)


@unscale.register("Tensor", "Tensor")
def unscale_one(scale, grad):
    return grad * P.Reciprocal()(scale)


def set_weights(net):
    for seed, param in enumerate(net.trainable_params()):
        scale = np.prod(param.shape[1:]) ** -0.5 if len(param.shape) > 1 else 0.1
        values = data(100 + seed, *param.shape, scale=scale)
        param.set_data(Tensor(values + 1 if param.name.endswith("gamma") else values))
    return net


class ClippedStep(nn.Cell):
    def __init__(self, network, optimizer, kind):
        super().__init__(auto_prefix=False)
        self.network = network
        self.network.set_grad()
        self.weights = optimizer.parameters
        self.optimizer = optimizer
        self.kind = kind
        self.scale = Tensor(128.0, ms.float32)
        self.grad = C.GradOperation(get_by_list=True, sens_param=True)
        self.hyper_map = C.HyperMap()

    def construct(self, x, y):
        loss = self.network(x, y)
        sens = P.Fill()(P.DType()(loss), P.Shape()(loss), 128.0)
        grads = self.grad(self.network, self.weights)(x, y, sens)
        grads = self.hyper_map(F.partial(unscale, self.scale), grads)
        grads = self.hyper_map(F.partial(clip_grad, self.kind, 0.2), grads)
        return F.depend(loss, self.optimizer(grads))


for kind, name in enumerate(["by_value", "by_norm"]):
    net = set_weights(nn.SequentialCell([nn.Dense(4, 6, activation="tanh"), nn.Dense(6, 2)]))
    step = ClippedStep(
        nn.WithLossCell(net, nn.MSELoss()), nn.Momentum(net.trainable_params(), 0.1, 0.9), kind
    )
    step.set_train()
    record(
        name, [step(Tensor(data(i, 5, 4)), Tensor(data(10 + i, 5, 2))).asnumpy() for i in range(4)]
    )
    for param in net.trainable_params():
        record("%s_%s" % (name, param.name), param)
