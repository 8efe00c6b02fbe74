"""A GPU benchmark as a MindSpore script: on_mindspore.py WORKLOAD BATCH PRECISION."""

import sys

import mindspore as ms
from mindspore import Tensor, amp, nn, ops

import turns


class Criterion(nn.Cell):
    def construct(self, scores, labels):
        return ops.cross_entropy(scores, labels.reshape(-1))


name, batch, precision = sys.argv[1:]
workload, arrays = turns.choose(name, batch)
ms.context.set_context(mode=ms.context.GRAPH_MODE)
if turns.is_classifier(workload):
    from mindspore_networks import network_of

    network, rates = network_of(workload), (turns.workloads.LEARNING_RATE, turns.workloads.MOMENTUM)
    optimizer = nn.Momentum(network.trainable_params(), *rates)
    criterion = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
else:
    from mindspore_programs import build

    network, criterion = build(workload), Criterion()
    optimizer = nn.Adam(network.trainable_params(), turns.work.RATE)
if precision.endswith("16"):
    network = amp.auto_mixed_precision(network, "O2", getattr(ms, precision))
train = nn.TrainOneStepCell(nn.WithLossCell(network, criterion), optimizer).set_train()
x, y = map(Tensor, arrays)
train.compile(x, y)
turns.wait_for_turn()
turns.measure(lambda: train(x, y), lambda loss: float(loss.asnumpy()))
