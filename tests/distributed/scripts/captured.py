"""For two ranks on the emulator. It ends with a step that only one of them takes."""

import mindspore as ms
import numpy as np
from mindspore import Tensor, context, nn
from mindspore.communication import get_rank, init
from support.emulator.machine import calls

init()
context.set_context(mode=context.GRAPH_MODE)
context.set_auto_parallel_context(parallel_mode="data_parallel", comm_fusion={"openstate": False})
net = nn.Dense(3, 1, weight_init="zeros", bias_init="zeros")
total = nn.SequentialCell(net, nn.Flatten())
step = nn.TrainOneStepCell(total, nn.SGD(net.trainable_params(), 1.0))


def train(*sizes):
    calls.clear()
    for size in sizes:
        step(Tensor(np.ones((size, 3)), ms.float32))
    assert calls["synchronize"] == 0 or calls["kernel launch"]
    launches = calls["graph launch"], calls["kernel launch"]
    return launches, float(net.bias.asnumpy()[0])


train(4, 4)
assert train(4, 4, 4) == ((3, 0), -40) and calls["NCCL allreduce in a graph"] == 6
# While one rank is at a new size, the other must not launch the graph that they captured.
assert train(4 + get_rank())[1] == -49 and not calls["NCCL allreduce in a graph"]
assert train(4)[1] == -57
for _ in range(2):
    output = step(Tensor(np.ones((4, 3)), ms.float32))
    assert get_rank() or output.asnumpy().max() < 0  # Only one rank waits for its GPU.
print("all good")
train(*[4] * get_rank())
