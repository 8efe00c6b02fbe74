"""Dumps a sunk, quantization-aware step, then runs each stage for one step and compares them."""

import os
from pathlib import Path

import mindspore.dataset as ds
import numpy as np
from mindspore import Model, context, nn
from mindspore.communication import get_rank, init
from mindspore.train.quant import quant

from gradloom.compiler.checking.equivalence import compare_arrays
from gradloom.compiler.ir.parser import load_graph
from gradloom.runtime import BatchQueue, State, compile_graph
from gradloom.runtime.system import settings

init()
context.set_context(save_graphs=True, save_graphs_path="dump")
context.set_auto_parallel_context(parallel_mode="data_parallel", gradients_mean=True)
random = np.random.default_rng(get_rank())
batch = [random.normal(size=(4, 2, 4, 4)).astype(np.float32), np.arange(4, dtype=np.int32) % 3]
conv = nn.Conv2dBnAct(2, 3, 3, has_bn=True, activation="relu")
net = nn.SequentialCell(conv, nn.Flatten(), nn.DenseBnAct(48, 3))
net = quant.convert_quant_network(net, bn_fold=True)
loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
model = Model(net, loss, nn.Momentum(net.trainable_params(), 0.1, 0.9))
model.train(1, ds.NumpySlicesDataset(tuple(batch)).batch(4), dataset_sink_mode=True)
del os.environ[settings.DUMP_IR]


def initial_state(graph):
    random = np.random.default_rng(0)
    for param in graph.state_params:
        sign = -1 if "minq" in param.name else 1
        yield State((sign * random.uniform(0.1, 0.9, param.shape)).astype(param.dtype.numpy))


def one_step(path, device):
    graph = load_graph(path)
    state = list(initial_state(graph))
    executable = compile_graph(graph, state, device=device)
    if len(graph.inputs) == len(batch):
        (loss,) = executable.run(batch)
    else:
        with BatchQueue([batch]) as queue:
            _, loss = executable.run([np.array(1)], queue)
    return [loss, *(held.read() for held in state)]


(folder,) = Path("dump").glob(f"*-rank{get_rank()}")
stages = sorted(folder.glob("*.ir"))
expected = one_step(stages[0], "reference")
for path, device in [*((path, "reference") for path in stages[1:]), (stages[-1], "cpu")]:
    compare_arrays(path.name, one_step(path, device), expected)
(folder / "replayed").write_text(" ".join(path.stem for path in stages))
