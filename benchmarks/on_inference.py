"""Times a workload's inference on Gradloom, and exports it: WORKLOAD BATCH RUNS FOLDER."""

import sys
from pathlib import Path

import mindspore
import numpy as np
from mindspore import Tensor, context

import workloads as w
from gradloom.frontends import quantize, to_int8
from latency import median_seconds
from mindspore_networks import build

name, batch, runs, folder = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4])
context.set_context(mode=context.GRAPH_MODE)
workload = w.ALL[name]()._replace(batch=batch, sink=0)
images = w.samples(workload)[0]
x = Tensor(images)
network = build(workload.layers).set_train(False)
quantized = quantize(network, x)

results = {"images": images}
for kind, timed, exported in (
    ("float", network, network),
    ("int8", to_int8(quantized, x), quantized),
):
    results[kind] = timed(x).asnumpy()
    results[f"{kind}_s"] = median_seconds(lambda cell=timed: cell(x).asnumpy(), runs)
    mindspore.export(exported, x, file_name=str(folder / kind), file_format="ONNX")
np.savez(folder / "gradloom.npz", **results)
