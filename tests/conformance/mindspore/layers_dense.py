"""Dense, Embedding, LayerNorm, Dropout at inference and the activation layers, with gradients."""
# reference: mindspore-2.10

import numpy as np
import mindspore as ms
import mindspore.nn as nn
from mindspore import ParameterTuple, Tensor, context
from mindspore.ops import composite as C

from probe import data, record

context.set_context(mode=context.PYNATIVE_MODE, device_target="CPU")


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


class InputGradient(nn.Cell):
    def __init__(self, net):
        super().__init__()
        self.net = net
        self.grad = C.GradOperation(sens_param=True)

    def construct(self, x, sens):
        return self.grad(self.net)(x, sens)


def report(name, layer, x):
    y = set_weights(layer)(x)
    (dx,), dws = Gradients(layer)(x, Tensor(data(1, *y.shape)))
    record(name, y)
    if x.dtype == ms.float32:
        record(name + "_dx", dx)
    for param, dw in zip(layer.trainable_params(), dws):
        record("%s_d%s" % (name, param.name), dw)


report("dense", nn.Dense(5, 3), Tensor(data(0, 4, 5)))
report("dense_relu", nn.Dense(5, 3, has_bias=False, activation="relu"), Tensor(data(0, 4, 5)))
report("dense_rank_3", nn.Dense(5, 3), Tensor(data(0, 2, 4, 5)))
report("layer_norm", nn.LayerNorm((5,)), Tensor(data(0, 2, 4, 5, scale=0.05)))
ids = Tensor(np.array([[1, 4, 1], [0, 1, 5]], np.int32))
report("embedding", nn.Embedding(7, 3), ids)
report("embedding_one_hot", nn.Embedding(7, 3, use_one_hot=True), ids)
given = nn.Dense(5, 3, weight_init=Tensor(data(2, 3, 5)), bias_init="ones")
record("initial_values", given(Tensor(data(0, 4, 5))))
record("dropout_at_inference", nn.Dropout(0.8)(Tensor(data(0, 4, 5))))
kept = nn.Dropout(0.8).set_train()(Tensor(np.ones((50, 50), np.float32))).asnumpy()
record("dropout_values", np.unique(kept))
record("dropout_argument_is_keep_prob", (kept > 0).mean(), atol=0.1)

x, sens = Tensor(data(3, 4, 6, scale=4)), Tensor(data(4, 4, 6))
for layer in (
    nn.ReLU(),
    nn.ReLU6(),
    nn.LeakyReLU(),
    nn.ELU(),
    nn.Sigmoid(),
    nn.Tanh(),
    nn.GELU(),
    nn.HSwish(),
    nn.HSigmoid(),
    nn.Softmax(),
    nn.LogSoftmax(),
):
    name = type(layer).__name__
    atol = 5e-4 if name == "Tanh" else 1e-5  # the reference approximates tanh
    record(name, layer(x), atol=atol)
    record(name + "_dx", InputGradient(layer)(x, sens), atol=atol)
record("relu_slope_at_zero", InputGradient(nn.ReLU())(Tensor(np.zeros((4, 6), np.float32)), sens))
