"""Expected values for sink_train.py."""

import numpy as np
import torch
import torch.nn.functional as F

from probe import data, record

xs, ys, weight, bias = (
    torch.tensor(data(seed, *shape)).double()
    for seed, shape in enumerate([(6, 3), (6, 2), (2, 3), (2,)])
)
optimizer = torch.optim.SGD([weight.requires_grad_(), bias.requires_grad_()], 0.1, momentum=0.9)
losses = []
for rate, x, y in zip(np.linspace(0.1, 0.05, 6), xs.split(2) * 2, ys.split(2) * 2):
    optimizer.param_groups[0]["lr"] = rate
    loss = F.mse_loss(F.linear(x, weight, bias), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())

for label, per_epoch, per_call in [
    ("plain", 3, 1),
    ("whole_epochs", 3, 3),
    ("single_steps", 1, 1),
    ("across_epochs", 2, 2),
    ("longer_than_data", 6, 6),
]:
    events = []
    for epoch, start in enumerate(range(0, 6, per_epoch), 1):
        moments = [("step_end", start + done) for done in range(per_call, per_epoch + 1, per_call)]
        for event, step in [("epoch_begin", start), *moments, ("epoch_end", start + per_epoch)]:
            events.append(f"{event} epoch={epoch} step={step} of {per_epoch}")
    record(label + "/events", events)
    record(label + "/losses", np.float32(losses[per_call - 1 :: per_call]))
    record(label + "/weight", weight.detach().float().numpy())
    record(label + "/evaluated", np.float32(F.mse_loss(F.linear(xs, weight, bias), ys).item()))
