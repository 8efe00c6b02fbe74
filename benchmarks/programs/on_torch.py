"""A benchmark on PyTorch, with fused attention, LSTM and optimizer: on_torch.py NAME [compile]."""

import sys

import torch
import torch.nn.functional as F
import work as w
from torch import nn
from torch_programs import build

name = sys.argv[1]
network = build(w.ALL[name])
optimizer = torch.optim.Adam(network.parameters(), w.RATE, fused=True)


def criterion(x, y):
    return F.cross_entropy(network(x), y.reshape(-1))


if sys.argv[2:] == ["compile"]:
    criterion = torch.compile(criterion)


def step(x, y):
    optimizer.zero_grad()
    loss = criterion(torch.from_numpy(x), torch.from_numpy(y).long())
    loss.backward()
    if averages:
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
    optimizer.step()
    averages[:] = [
        0.99 * average + 0.01 * p.detach() for average, p in zip(averages, network.parameters())
    ]
    return loss.item()


@torch.no_grad()
def decode(x, y):
    return network(torch.from_numpy(x))[-1].max().item()


averages = [p.detach().clone() for p in network.parameters()] if name == "eager" else []
w.measure(name, decode if name == "decode_ragged" else step)
