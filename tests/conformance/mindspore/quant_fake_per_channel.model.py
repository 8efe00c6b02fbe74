"""Expected values for quant_fake_per_channel.py."""

import torch

from quant_rules import Quantiser, data, record

SEED = 2

weight = data(SEED, 5, 2, 2, 2) * torch.tensor([1, 0.1, 4, 1, 0]).view(5, 1, 1, 1)
weight[3] = weight[3].abs()

for label, options in [
    ("plain", {}),
    ("four_bits", {"bits": 4}),
    ("narrow", {"bits": 4, "narrow": True}),
    ("symmetric", {"symmetric": True}),
    ("symmetric_narrow", {"bits": 4, "symmetric": True, "narrow": True}),
]:
    quantiser = Quantiser(per_channel=True, **options)
    record(label + "/trained", quantiser(weight, training=True))
    if not options.get("symmetric"):
        record(label + "/range", quantiser.range())
    later = (weight * (1 + data(SEED + 1, 5, 2, 2, 2, scale=0.5))).requires_grad_()
    y = quantiser(later, training=False)
    y.backward(data(SEED + 2, 5, 2, 2, 2))
    record(label + "/evaluated", y)
    record(label + "/dx", later.grad)
