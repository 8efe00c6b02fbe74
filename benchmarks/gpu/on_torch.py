"""A GPU benchmark on PyTorch: on_torch.py WORKLOAD BATCH PRECISION [MODE OF TORCH.COMPILE]."""

import sys

import torch
import torch.nn.functional as F

import turns

name, batch, precision, *mode = sys.argv[1:]
workload, arrays = turns.choose(name, batch)
device = (
    "cuda" if torch.cuda.is_available() else "cpu"
)  # `compare` has the latter only to rehearse.
torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision == "tf32"
torch.backends.cudnn.benchmark = True
if turns.is_classifier(workload):
    from torch_networks import build

    network = build(workload.layers, workload.quantized)
    network = network.to(device, memory_format=torch.channels_last)
    rates = turns.workloads.LEARNING_RATE, turns.workloads.MOMENTUM
    optimizer = torch.optim.SGD(network.parameters(), *rates, fused=True)
else:
    from torch_programs import build

    network = build(workload).to(device)
    optimizer = torch.optim.Adam(network.parameters(), turns.work.RATE, fused=True)
x, y = (torch.tensor(array, device=device) for array in arrays)
x, y = x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x, y.long().reshape(-1)
narrow = getattr(torch, precision) if precision.endswith("16") else None


def criterion(x, y):
    with torch.autocast(device, narrow, enabled=bool(narrow)):
        return F.cross_entropy(network(x), y)


def inductor(graph, inputs):
    """The default back end. It waits between compiling and running, where it tunes its kernels."""
    from torch._inductor import list_mode_options
    from torch._inductor.compile_fx import compile_fx

    with torch._functorch.config.patch(force_non_lazy_backward_lowering=True):
        compiled = compile_fx(graph, inputs, config_patches=list_mode_options(*mode))
    turns.wait_for_turn()
    return compiled


def step():
    optimizer.zero_grad()
    loss = criterion(x, y)
    loss.backward()
    optimizer.step()
    return loss


if mode:
    criterion = torch.compile(criterion, backend=inductor)
else:
    turns.wait_for_turn()
turns.measure(step, torch.Tensor.item)
