"""A benchmark workload as a MindSpore script: on_mindspore.py WORKLOAD."""

import sys
import time

import mindspore.dataset as ds
from mindspore import Model, Tensor, context, nn
from mindspore.train.callback import Callback

import workloads as w
from mindspore_networks import network_of


class Timer(Callback):
    def __init__(self):
        super().__init__()
        self.seconds, self.losses, self.distances, self.start = [], [], [], time.perf_counter()

    def epoch_end(self, run_context):
        self.losses.append(run_context.original_args().net_outputs.asnumpy())
        self.seconds.append(time.perf_counter() - self.start)
        self.distances.append(w.moved(workload, first_weight()))
        self.start = time.perf_counter()


def first_weight():
    return network.trainable_params()[0].asnumpy()


context.set_context(mode=context.GRAPH_MODE)
workload = w.ALL[sys.argv[1]]()
network = network_of(workload)
loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
optimizer = nn.Momentum(network.trainable_params(), w.LEARNING_RATE, w.MOMENTUM)
images, labels = w.samples(workload)

if workload.sink:
    dataset = ds.NumpySlicesDataset({"image": images, "label": labels}, shuffle=False).batch(
        workload.batch
    )
    timer = Timer()
    Model(network, loss, optimizer).train(
        workload.steps + 2, dataset, [timer], dataset_sink_mode=True
    )
    w.report(timer.seconds, timer.losses, timer.distances)
else:
    train = nn.TrainOneStepCell(nn.WithLossCell(network, loss), optimizer).set_train()
    w.measure(workload, lambda: train(Tensor(images), Tensor(labels)).asnumpy(), first_weight)
