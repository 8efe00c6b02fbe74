"""GradOperation's four result layouts, sensitivities, stop_gradient, a custom bprop and second order."""
# reference: mindspore-2.10

import mindspore as ms
import mindspore.nn as nn
from mindspore import Parameter, ParameterTuple, Tensor, context
from mindspore.ops import composite as C
from mindspore.ops import functional as F
from mindspore.ops import operations as P

from probe import data, record

context.set_context(mode=context.GRAPH_MODE, device_target="CPU")


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.w = Parameter(Tensor(data(0, 3, 2)), name="w")
        self.unused = Parameter(Tensor(data(1, 2)), name="unused")

    def construct(self, x, y):
        hidden = P.MatMul()(x, self.w)
        return P.Sin()(hidden) * y + F.stop_gradient(hidden) * hidden


class TwoOutputs(nn.Cell):
    def construct(self, x, y):
        return P.ReduceMax()(x, 1), P.ReduceMean()(P.Exp()(x)) / P.Sqrt()(y * y + 1)


class StraightThrough(nn.Cell):
    def construct(self, x):
        return P.Floor()(x)

    def bprop(self, x, out, dout):
        return (dout * 0.5 + out,)


class Cube(nn.Cell):
    def construct(self, x):
        return x * x * x


class Derivative(nn.Cell):
    def __init__(self, net):
        super().__init__()
        self.net = net
        self.grad = C.GradOperation()

    def construct(self, x):
        return self.grad(self.net)(x)


net = Net()
weights = ParameterTuple(net.trainable_params())
x, y, sens = Tensor(data(2, 4, 3)), Tensor(data(3, 2)), Tensor(data(4, 4, 2))
record("first_input", C.GradOperation()(net)(x, y))
dx, dy = C.GradOperation(get_all=True)(net)(x, y)
record("all_dx", dx)
record("all_dy", dy)
dw, dunused = C.GradOperation(get_by_list=True)(net, weights)(x, y)
record("list_dw", dw)
record("list_unused", dunused)
(dx, dy), (dw, _) = C.GradOperation(get_all=True, get_by_list=True, sens_param=True)(net, weights)(
    x, y, sens
)
record("sens_dx", dx)
record("sens_dy", dy)
record("sens_dw", dw)
dx, dy = C.GradOperation(get_all=True, sens_param=True)(TwoOutputs())(
    x, y, (Tensor(data(5, 4)), Tensor(data(6, 2)))
)
record("two_outputs_dx", dx)
record("two_outputs_dy", dy)
record("custom_bprop", Derivative(StraightThrough())(x))
record("second_order", Derivative(Derivative(Cube()))(x))

value, (dw, _) = ms.value_and_grad(net, None, weights)(x, y)
record("value_and_grad_value", value)
record("value_and_grad_dw", dw)
