"""What both sides of a GPU benchmark share: the work, and the clock.

A comparison's processes compile all at once. Each then waits until it has the machine to itself.
"""

import json
import os
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np

sys.path += [str(Path(__file__).resolve().parents[1] / folder) for folder in ("", "programs")]
import work
import workloads

BATCHES = {
    **{"lenet": 32, "resnet20": 128, "resnet50": 256, "mobilenetv2": 256, "mobilenetv2_qat": 256},
    **{"transformer": 64, "transformer_long": 8, "lstm": 128, "unet": 32, "recommender": 16384},
}
"""Those of the large networks fill an H100."""
READY, WARM_UP, ROUNDS, SHORTEST_ROUND = "ready", 3, 3, 0.2


def choose(name, batch):
    """A workload, and its one batch."""
    if name in workloads.ALL:
        workload = workloads.choose(name, batch)._replace(sink=0)
        return workload, workloads.samples(workload)
    workload = work.ALL[name]._replace(batch=int(batch))
    return workload, work.batches(workload)[0]


def is_classifier(workload):
    return isinstance(workload, workloads.Workload)


@cache
def wait_for_turn():
    if os.environ.get("KERNEL_TIMES"):
        import torch.profiler  # noqa: F401  It takes seconds, which need not be spent in turn.
    print(READY, flush=True)
    input()


def seconds_per_step(step, read, steps):
    start = time.perf_counter()
    for _ in range(steps):
        loss = step()
    read(loss)
    return (time.perf_counter() - start) / steps


def write_kernel_times(step, read, path):
    """PyTorch's profiler sees every kernel of the process, whoever launched it."""
    import torch

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        read(step())
    events = [x for x in profile.events() if x.device_type == torch.autograd.DeviceType.CUDA]
    events.sort(key=lambda x: x.time_range.start)
    Path(path).write_text("".join(f"{x.device_time:10.1f} us  {x.name[:150]}\n" for x in events))


def measure(step, read):
    """`step` queues a training step, and `read` waits for the loss that it gave."""
    losses = [read(step()) for _ in range(WARM_UP)]
    steps = max(3, round(SHORTEST_ROUND / seconds_per_step(step, read, 1)))
    step_s = np.median([seconds_per_step(step, read, steps) for _ in range(ROUNDS)])
    if path := os.environ.get("KERNEL_TIMES"):
        write_kernel_times(step, read, path)
    print(json.dumps({"step_s": step_s, "losses": losses}), flush=True)
    sys.stdin.read()  # `compare` measures the memory that this process holds, and then ends it.
