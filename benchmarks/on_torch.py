"""A benchmark workload on PyTorch, channels-last: on_torch.py WORKLOAD [compile]."""

import sys

import torch
import torch.nn.functional as F

import workloads as w
from torch_networks import build

workload = w.ALL[sys.argv[1]]()
network = build(workload.layers, workload.quantized).to(memory_format=torch.channels_last)
optimizer = torch.optim.SGD(network.parameters(), w.LEARNING_RATE, w.MOMENTUM, fused=True)
images, labels = map(torch.tensor, w.samples(workload))
batches = [
    (x.contiguous(memory_format=torch.channels_last), y.long())
    for x, y in zip(images.split(workload.batch), labels.split(workload.batch))
]


def criterion(x, y):
    return F.cross_entropy(network(x), y)


if sys.argv[2:] == ["compile"]:
    criterion = torch.compile(criterion)


def step():
    for x, y in batches:
        optimizer.zero_grad()
        loss = criterion(x, y)
        loss.backward()
        optimizer.step()
    return loss.item()


w.measure(workload, step, lambda: next(network.parameters()).detach().numpy())
