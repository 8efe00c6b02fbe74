"""Expected values for quant_inverted_residual.py."""

import numpy as np
import torch
import torch.nn.functional as F

import probe
from quant_rules import ConvBn, Quantiser, data, descend, momentum, record, relu

SEED = 2


def for_weights():
    return Quantiser(delay=1, per_channel=True, symmetric=True)


# Conversion turns the momentum 0.9 of a batch norm into 0.1.
convs = {
    "expand": ConvBn(SEED, 3, 6, 1, for_weights(), keep=0.1),
    "depthwise": ConvBn(SEED + 5, 6, 6, 3, for_weights(), keep=0.1, groups=6),
    "project": ConvBn(SEED + 10, 6, 3, 1, for_weights(), keep=0.1),
}
weight, bias = (
    data(SEED + 15, 4, 3).requires_grad_(),
    data(SEED + 16, 4, scale=0.1).requires_grad_(),
)
head_quantiser = for_weights()
after = {
    name: Quantiser(low, 6.0, decay=0.999, delay=1)
    for name, low in [
        ("expand.activation", 0.0),
        ("depthwise.activation", 0.0),
        ("project.activation", -6.0),
        ("tensor_add", -6.0),
        ("head.activation", -6.0),
    ]
}


def forward(x, training):
    y = after["expand.activation"](relu(convs["expand"](x, training), 6), training)
    y = after["depthwise.activation"](relu(convs["depthwise"](y, training), 6), training)
    y = after["project.activation"](convs["project"](y, training), training)
    y = after["tensor_add"](y + x, training).mean((2, 3))
    return after["head.activation"](F.linear(y, head_quantiser(weight, training), bias), training)


optimizer = momentum(
    [conv.weight for conv in convs.values()] + [weight, bias],
    [p for conv in convs.values() for p in (conv.gamma, conv.beta)],
    0.1,
    weight_decay=0.01,
)
batches = zip(
    [0.1, 0.08, 0.05],
    data(SEED + 20, 6, 3, 3, 3).split(2),
    torch.tensor([0, 3, 1, 2, 3, 1]).split(2),
)
for step, (rate, images, labels) in enumerate(batches, 1):
    for group in optimizer.param_groups:
        group["lr"] = rate
    record(f"loss{step}", descend(optimizer, F.cross_entropy(forward(images, True), labels)))

record("logits", forward(data(SEED + 21, 2, 3, 3, 3), False))
for layer, conv in convs.items():
    for name, value in conv.state().items():
        record(f"{layer}.conv.{name}", value)
    probe.record(f"{layer}.conv.step", np.array([conv.step], np.int32))
record("head.dense.weight", weight)
record("head.dense.bias", bias)
for name, quantiser in after.items():
    record(f"{name}.fake_quant_act.minq", quantiser.low)
    record(f"{name}.fake_quant_act.maxq", quantiser.high)
