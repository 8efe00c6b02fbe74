"""Expected values for sparse_param_ps.py."""

import torch
import torch.nn.functional as F

from probe import data, record

parameters = [
    torch.tensor(data(seed, *shape)).double().requires_grad_()
    for seed, shape in enumerate([(8, 3), (3, 6), (3,)])
]
table, weight, bias = parameters
rows, labels = (
    torch.tensor([[0, 1], [1, 1], [2, 3], [3, 4], [0, 5], [6, 5]]),
    torch.tensor([0, 1, 2, 2, 0, 1]),
)


def forward(batch):
    return F.linear(table[batch].flatten(1), weight, bias)


moments = [(torch.zeros_like(p), torch.zeros_like(p)) for p in parameters]
for step, (batch, answers) in enumerate(zip(rows.split(2) * 2, labels.split(2) * 2), 1):
    gradients = torch.autograd.grad(F.cross_entropy(forward(batch), answers), parameters)
    rate = 0.05 * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
    for parameter, gradient, (first, second) in zip(parameters, gradients, moments):
        first.lerp_(gradient, 0.1)
        second.lerp_(gradient.square(), 0.001)
        parameter.data -= rate * first / (second.sqrt() + 1e-8)

for label in ["on_server", "local"]:
    record(label + "/marked", [label == "on_server", False, False])
    record(label + "/logits", forward(rows).detach().float().numpy())
    record(label + "/table", table.detach().float().numpy())
