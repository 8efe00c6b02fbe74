"""Expected values for parallel_split_indices.py. Split indices never change a value, so none appear here."""

import torch
import torch.nn.functional as F

from probe import data, record


def tensor(seed, *shape, scale=1.0):
    return torch.tensor(data(seed, *shape, scale=scale)).double()


def replica(seed):
    parameters = []
    for layer, (inputs, outputs) in enumerate([(3, 5), (5, 4), (4, 2)]):
        parameters += [
            tensor(seed + 2 * layer, outputs, inputs, scale=0.5),
            tensor(seed + 2 * layer + 1, outputs, scale=0.1),
        ]
    return [p.requires_grad_() for p in parameters]


def gradients(p, x, y):
    hidden = F.linear(F.linear(x, *p[0:2]).tanh(), *p[2:4]).tanh()
    return torch.autograd.grad(F.mse_loss(F.linear(hidden, *p[4:6]), y), p)


for label, seeds, divisor in [
    ("mean", (0, 0), 2),
    ("sum_by_default", (0, 0), 1),
    ("indices_out_of_range", (0, 0), 2),
    ("broadcast", (0, 0), 2),
    ("no_broadcast", (0, 100), 2),
]:
    replicas = [replica(seed) for seed in seeds]
    optimizer = torch.optim.SGD(replicas[0] + replicas[1], 0.05, momentum=0.9)
    for x, y in zip(tensor(10, 12, 3).split(4), tensor(11, 12, 2).split(4)):
        local = [gradients(p, x[rank::2], y[rank::2]) for rank, p in enumerate(replicas)]
        for parameters in replicas:
            for parameter, first, second in zip(parameters, *local):
                parameter.grad = (first + second) / divisor
        optimizer.step()
    for index, copies in enumerate(zip(*replicas)):
        record(f"{label}/{index}", torch.cat(copies).detach().float().numpy())
