"""One rank of a data-parallel workload: on_ranks.py WORKLOAD BUCKETS STEPS."""

import json
import sys
import time

import numpy as np
from mindspore import Tensor, context, nn
from mindspore.communication import get_rank, init

import workloads as w
from gradloom.runtime.comm.world import world
from mindspore_networks import build

BUCKETS = {
    "unfused": {"comm_fusion": {"openstate": False}},
    "one": {},
    "split": {"all_reduce_fusion_config": [107, 160]},
}
workload, buckets, steps = w.ALL[sys.argv[1]](), BUCKETS[sys.argv[2]], int(sys.argv[3])
init()
context.set_context(mode=context.GRAPH_MODE)
context.set_auto_parallel_context(parallel_mode="data_parallel", gradients_mean=True, **buckets)
network = build(workload.layers)
loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
optimizer = nn.Momentum(network.trainable_params(), w.LEARNING_RATE, w.MOMENTUM)
train = nn.TrainOneStepCell(nn.WithLossCell(network, loss), optimizer).set_train()
batch = [Tensor(column) for column in w.samples(workload)]


def counters():
    traffic = world.traffic
    return np.array([time.perf_counter(), traffic.waited_seconds, traffic.messages, traffic.bytes])


rows = []
for _ in range(steps + 2):
    before = counters()
    train(*batch)
    rows.append(counters() - before)
names = ("step_s", "exposed_s", "messages", "bytes")
print(json.dumps({"rank": get_rank(), **dict(zip(names, np.median(rows[2:], axis=0)))}))
