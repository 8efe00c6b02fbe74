"""The network primitives that model-zoo cells call without a layer around them."""
# reference: mindspore-2.10

import numpy as np
from mindspore import Tensor, context
from mindspore.ops import operations as P

from probe import data, record

context.set_context(mode=context.PYNATIVE_MODE, device_target="CPU")
x, logits = Tensor(data(0, 2, 4, 6, 5)), Tensor(data(1, 3, 5, scale=3))

record(
    "Conv2D_default_is_valid",
    P.Conv2D(out_channel=3, kernel_size=3)(x, Tensor(data(2, 3, 4, 3, 3))),
)
conv = P.Conv2D(out_channel=4, kernel_size=(3, 2), pad_mode="pad", pad=1, stride=2, group=2)
record("Conv2D_padded", conv(x, Tensor(data(3, 4, 2, 3, 2))))
record("BiasAdd_images", P.BiasAdd()(x, Tensor(data(4, 4))))
record("BiasAdd_rows", P.BiasAdd()(logits, Tensor(data(5, 5))))
record("MaxPool", P.MaxPool(3, 2, "same")(x))
record("AvgPool", P.AvgPool(2, 2, "valid")(x))
for op in (P.ReLU, P.ReLU6, P.Sigmoid, P.Softplus, P.HSwish, P.HSigmoid, P.Softmax, P.LogSoftmax):
    record(op.__name__, op()(logits))
record("Tanh", P.Tanh()(logits), atol=3e-4)  # the reference approximates tanh
record("Softmax_axis_1", P.Softmax(axis=1)(x))
record("LogSoftmax_large", P.LogSoftmax()(logits * 100))
record("L2Normalize", P.L2Normalize(axis=1)(logits))

targets = Tensor(np.eye(5, dtype=np.float32)[[4, 0, 2]])
loss, backprop = P.SoftmaxCrossEntropyWithLogits()(logits, targets)
record("cross_entropy", loss)
record("cross_entropy_backprop", backprop)
record("sigmoid_cross_entropy", P.SigmoidCrossEntropyWithLogits()(logits, targets))
