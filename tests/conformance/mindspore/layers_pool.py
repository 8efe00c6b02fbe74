"""Max and average pooling under same and valid padding, with gradients."""
# reference: mindspore-2.10

import numpy as np
import mindspore.nn as nn
from mindspore import Tensor, context
from mindspore.ops import composite as C

from probe import data, record

context.set_context(mode=context.PYNATIVE_MODE, device_target="CPU")


class InputGradient(nn.Cell):
    def __init__(self, net):
        super().__init__()
        self.net = net
        self.grad = C.GradOperation(sens_param=True)

    def construct(self, x, sens):
        return self.grad(self.net)(x, sens)


layers = {
    "max_default_stride_is_1": nn.MaxPool2d(2),
    "max_valid": nn.MaxPool2d(kernel_size=2, stride=2),
    "max_same": nn.MaxPool2d(kernel_size=3, stride=2, pad_mode="same"),
    "max_upper_case": nn.MaxPool2d((2, 3), (1, 2), "SAME"),
    "avg_valid": nn.AvgPool2d(kernel_size=3, stride=2),
    "avg_same": nn.AvgPool2d(kernel_size=3, stride=1, pad_mode="same"),
    "avg_same_stride_2": nn.AvgPool2d(kernel_size=3, stride=2, pad_mode="same"),
    "avg_global": nn.AvgPool2d((6, 7)),
    "pad_then_max": nn.SequentialCell(
        [nn.Pad(((0, 0), (0, 0), (1, 1), (1, 1))), nn.MaxPool2d(3, 2)]
    ),
    "flatten": nn.Flatten(),
}
x = Tensor(data(0, 2, 3, 6, 7) - 1)  # mostly negative, so that padding with zeros would show
for name, layer in layers.items():
    y = layer(x)
    record(name, y)
    record(name + "_dx", InputGradient(layer)(x, Tensor(data(1, *y.shape))))

ties = Tensor(np.zeros((1, 1, 4, 4), np.float32))
record(
    "first_of_equal_maxima_wins",
    InputGradient(nn.MaxPool2d(2, 2))(ties, Tensor(data(2, 1, 1, 2, 2))),
)
