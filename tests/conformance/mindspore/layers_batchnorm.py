"""BatchNorm1d and BatchNorm2d: batch and moving statistics, momentum, and gradients."""
# reference: mindspore-2.10

import numpy as np
import mindspore.nn as nn
from mindspore import ParameterTuple, Tensor, context
from mindspore.ops import composite as C

from probe import data, record, record_error

context.set_context(mode=context.GRAPH_MODE, device_target="CPU")


def set_weights(net):
    for seed, param in enumerate(net.trainable_params()):
        scale = np.prod(param.shape[1:]) ** -0.5 if len(param.shape) > 1 else 0.1
        values = data(100 + seed, *param.shape, scale=scale)
        param.set_data(Tensor(values + 1 if param.name.endswith("gamma") else values))
    return net


class Gradients(nn.Cell):
    def __init__(self, net):
        super().__init__(auto_prefix=False)
        self.net = net
        self.weights = ParameterTuple(net.trainable_params())
        self.grad = C.GradOperation(get_all=True, get_by_list=True, sens_param=True)

    def construct(self, x, sens):
        return self.grad(self.net, self.weights)(x, sens)


def report(name, make, shape):
    layer = set_weights(make()).set_train()
    for step in range(2):
        x = Tensor(data(step, *shape, scale=2) + 1)
        record("%s_train_%d" % (name, step), layer(x))
    record(name + "_moving_mean", layer.moving_mean)
    record(name + "_moving_variance", layer.moving_variance)
    record(name + "_inference", layer.set_train(False)(x))
    record(name + "_mean_after_inference", layer.moving_mean)
    for mode in ("train", "inference"):
        layer = set_weights(make()).set_train(mode == "train")
        (dx,), (dgamma, dbeta) = Gradients(layer)(x, Tensor(data(5, *shape)))
        record("%s_%s_dx" % (name, mode), dx)
        record("%s_%s_dgamma" % (name, mode), dgamma)
        record("%s_%s_dbeta" % (name, mode), dbeta)


report("2d", lambda: nn.BatchNorm2d(3), (2, 3, 2, 3))
report("2d_options", lambda: nn.BatchNorm2d(3, eps=0.1, momentum=0.25), (2, 3, 2, 3))
report("1d", lambda: nn.BatchNorm1d(4), (5, 4))

x = Tensor(data(7, 2, 3, 2, 3))
frozen = nn.BatchNorm2d(
    3,
    use_batch_statistics=False,
    moving_mean_init=Tensor(data(8, 3)),
    moving_var_init=Tensor(np.abs(data(9, 3)) + 0.5),
)
record("frozen_while_training", frozen.set_train()(x))
record("frozen_mean", frozen.moving_mean)
plain = nn.BatchNorm2d(3, affine=False)
record("not_affine_names", [param.name for param in plain.get_parameters()])
record("not_affine_trainable", len(plain.trainable_params()))
record_error("momentum_above_one", lambda: nn.BatchNorm2d(3, momentum=1.5))
