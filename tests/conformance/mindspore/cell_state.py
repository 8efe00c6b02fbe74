"""Parameters as state: assignment inside construct, sharing, CellList, and recompiling for new shapes."""
# reference: mindspore-2.10

import numpy as np
import mindspore as ms
import mindspore.nn as nn
from mindspore import Parameter, ParameterTuple, Tensor, context
from mindspore.common.initializer import initializer, Constant
from mindspore.ops import functional as F
from mindspore.ops import operations as P

from probe import data, record

context.set_context(mode=context.GRAPH_MODE, device_target="CPU")


def set_weights(net):
    for seed, param in enumerate(net.trainable_params()):
        scale = np.prod(param.shape[1:]) ** -0.5 if len(param.shape) > 1 else 0.1
        values = data(100 + seed, *param.shape, scale=scale)
        param.set_data(Tensor(values + 1 if param.name.endswith("gamma") else values))
    return net


class Counter(nn.Cell):
    def __init__(self):
        super().__init__()
        self.total = Parameter(
            initializer("zeros", (3,), ms.float32), name="total", requires_grad=False
        )
        self.last = Parameter(
            initializer(Constant(2.0), (3,), ms.float32), name="last", requires_grad=False
        )
        self.assign_add = P.AssignAdd()

    def construct(self, x):
        change = x - self.last
        self.assign_add(self.total, x)
        F.assign(self.last, x)
        return change + self.total


counter = Counter()
for step in range(3):
    record("counter_%d" % step, counter(Tensor(data(step, 3))))
record("total", counter.total)
counter.total.set_data(Tensor(np.full(3, 10, np.float32)))
record("after_set_data", counter(Tensor(data(3, 3))))


class Stack(nn.Cell):
    def __init__(self):
        super().__init__()
        self.layers = nn.CellList([nn.Dense(4, 4), nn.Dense(4, 4)])
        self.layers.append(nn.Dense(4, 4, has_bias=False))
        self.again = self.layers[0]
        self.tanh = nn.Tanh()

    def construct(self, x):
        for layer in self.layers:
            x = self.tanh(layer(x))
        if self.training:
            x = x * 2
        return self.again(x), x


stack = set_weights(Stack()).set_train(False)
record("shared_listed_once", len(stack.trainable_params()))
record("cell_list_length", len(stack.layers))
for rows in (2, 5):
    output, hidden = stack(Tensor(data(rows, rows, 4)))
    record("output_%d" % rows, output)
    record("hidden_%d" % rows, hidden)
record("training_branch", stack.set_train()(Tensor(data(2, 2, 4)))[0])
record("inference_branch", stack.set_train(False)(Tensor(data(2, 2, 4)))[0])

weights = ParameterTuple(set_weights(nn.Dense(2, 3)).trainable_params())
zeros, copies = weights.clone(prefix="sum", init="zeros"), weights.clone(prefix="old")
record("clone_names", [param.name for param in zeros + copies])
record("clone_zeros", zeros[0])
weights[0].set_data(Tensor(data(9, 3, 2)))
record("clone_is_a_copy", copies[0])
record(
    "dtypes", [str(Tensor(v).dtype) for v in (np.zeros(2), np.zeros(2, np.int32), 3, True, [1, 2])]
)
