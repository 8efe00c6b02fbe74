"""Expected values for sink_helper_loop.py."""

import itertools

import torch
import torch.nn.functional as F

from probe import data, record

for loop_sink in [False, True]:
    for sink_size, steps in [(-1, 3), (1, 1), (10, 10)]:
        record(f"loop_sink={loop_sink}/sink_size={sink_size}/yielded", [True, True])
        record(f"loop_sink={loop_sink}/sink_size={sink_size}/steps_per_call", steps)
record("shapes", [[2, 3], [2, 2]])

xs, ys, weight, bias = (
    torch.tensor(data(seed, *shape)).double()
    for seed, shape in enumerate([(6, 3), (6, 2), (2, 3), (2,)])
)
optimizer = torch.optim.SGD([weight.requires_grad_(), bias.requires_grad_()], 0.05, momentum=0.9)
stream = itertools.cycle(zip(xs.split(2), ys.split(2)))
for call in range(3):
    for x, y in itertools.islice(stream, 2):
        loss = F.mse_loss(F.linear(x, weight, bias), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    record(f"call{call}/loss", loss.detach().float().numpy())
    record(f"call{call}/weight", weight.detach().float().numpy())
