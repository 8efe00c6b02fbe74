"""The losses that hold a cell, a function or a sample, and activations that have weights."""
# reference: mindspore-2.10
# options: --mindspore 2

import numpy as np
from mindspore import Tensor, mint, nn

from probe import data, record

x, y, z = (Tensor(data(seed, 3, 4)) for seed in range(3))
labels, weight = Tensor(np.array([3, 0, 2])), Tensor(abs(data(3, 4)))

record("dice", nn.MultiClassDiceLoss()(x, y.abs()))
record("dice_weighted", nn.MultiClassDiceLoss(z.abs().T, 1, nn.Sigmoid())(x, y.abs()))
record("margin", nn.MultiMarginLoss(2, 0.5, "none", weight)(x, labels))
record("margin_weight_in_call", nn.MultiMarginLoss()(x, labels, weight))
record("triplet", nn.TripletMarginWithDistanceLoss(swap=True, reduction="none")(x, y, z))
own = nn.TripletMarginWithDistanceLoss(lambda a, b: (a - b).abs().sum(1), margin=3.0)
record("triplet_own_distance", own(x, y, z))

drawn = Tensor(np.array([1, 4, 5])), Tensor(abs(data(4, 3, 2))), Tensor(abs(data(5, 3)))
sampled = nn.SampledSoftmaxLoss(3, 6, num_true=2, sampled_values=drawn)
true = Tensor(np.array([[0, 2], [3, 0], [2, 3]]))
record("sampled", sampled(Tensor(data(6, 6, 4)), Tensor(data(7, 6)), true, x))

for name, layer in [("prelu", nn.PReLU(4, [0.1, 0.2, 0.3, 0.4])), ("mint", mint.nn.PReLU(4, 0.5))]:
    record(name, layer(x))
    record(name + "_names", [param.name for param in layer.trainable_params()])
