"""Cross entropy, regression losses and a label-smoothing loss, with gradients."""
# reference: mindspore-2.10

import numpy as np
import mindspore as ms
import mindspore.nn as nn
from mindspore import Tensor, context
from mindspore.ops import composite as C
from mindspore.ops import functional as F
from mindspore.ops import operations as P

from probe import data, record, record_error

context.set_context(mode=context.GRAPH_MODE, device_target="CPU")


class LabelSmoothing(nn.LossBase):
    def __init__(self, smooth_factor, num_classes):
        super().__init__()
        self.one_hot = P.OneHot()
        self.on = Tensor(1.0 - smooth_factor, ms.float32)
        self.off = Tensor(smooth_factor / (num_classes - 1), ms.float32)
        self.cross_entropy = nn.SoftmaxCrossEntropyWithLogits()
        self.mean = P.ReduceMean(False)

    def construct(self, logits, labels):
        targets = self.one_hot(P.Cast()(labels, ms.int32), F.shape(logits)[1], self.on, self.off)
        return self.mean(self.cross_entropy(logits, targets), 0)


def report(name, loss_fn, logits, labels):
    logits, labels = Tensor(logits), Tensor(labels)
    loss = loss_fn(logits, labels)
    sens = Tensor(np.linspace(0.5, 2, loss.asnumpy().size, dtype=np.float32).reshape(loss.shape))
    record(name, loss)
    record(name + "_gradient", C.GradOperation(sens_param=True)(loss_fn)(logits, labels, sens))


logits, labels = data(0, 4, 5, scale=2), np.array([3, 0, 4, 3], np.int32)
soft = np.exp(data(1, 4, 5))
soft /= soft.sum(axis=1, keepdims=True)
report("default", nn.SoftmaxCrossEntropyWithLogits(), logits, soft)
report("dense_mean", nn.SoftmaxCrossEntropyWithLogits(reduction="mean"), logits, soft)
for reduction in ("none", "mean", "sum"):
    report(
        "sparse_" + reduction,
        nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction=reduction),
        logits,
        labels,
    )
    report("mse_" + reduction, nn.MSELoss(reduction), logits, soft)
report("mse_default", nn.loss.MSELoss(), logits, soft)
report("l1", nn.L1Loss(), logits, soft)
report("smooth_l1", nn.SmoothL1Loss(), logits, soft)
report("label_smoothing", LabelSmoothing(0.1, 5), logits, labels)
report(
    "large_offset",
    nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean"),
    logits + 100,
    labels,
)
record_error("unknown_reduction", lambda: nn.MSELoss("median"))
