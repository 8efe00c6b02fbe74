"""Parameter groups: per-group rate and decay, order_params, and the order gradients are taken in."""
# reference: mindspore-2.10

import numpy as np
import mindspore.nn as nn
from mindspore import Parameter, Tensor, context

from probe import data, record, record_error

context.set_context(mode=context.GRAPH_MODE, device_target="CPU")
NAMES = ("fc.weight", "fc.bias", "bn.gamma", "bn.beta")


def parameters():
    return [Parameter(Tensor(data(seed, 5)), name=label) for seed, label in enumerate(NAMES)]


def report(name, make):
    params = parameters()
    optimizer = make(*params)
    record(name + "_order", [param.name for param in optimizer.parameters])
    for step in range(3):
        optimizer(tuple(Tensor(grad) for grad in data(10 + step, 4, 5)))
    record(name, [param.asnumpy() for param in params], atol=5e-5)


report(
    "group_order",
    lambda w, b, gamma, beta: nn.Momentum(
        [{"params": [gamma, b], "lr": 0.3}, {"params": [w, beta], "weight_decay": 0.5}], 0.1, 0.9
    ),
)
report(
    "groups_inherit_decay_even_for_gamma",
    lambda w, b, gamma, beta: nn.RMSProp(
        [
            {"params": [w], "weight_decay": 0.5},
            {"params": [beta, gamma, b]},
            {"order_params": [w, b, gamma, beta]},
        ],
        Tensor(np.array([0.1, 0.3, 0.02], np.float32)),
        decay=0.9,
        weight_decay=0.2,
        momentum=0.9,
        epsilon=1.0,
        loss_scale=4.0,
    ),
)
report(
    "adam_rates",
    lambda w, b, gamma, beta: nn.Adam(
        [
            {"params": [w, b], "lr": 0.01},
            {"params": [gamma], "lr": [0.1, 0.3, 0.02]},
            {"params": [beta]},
        ],
        learning_rate=0.05,
        weight_decay=0.3,
    ),
)
report(
    "adamw_no_decay_group",
    lambda w, b, gamma, beta: nn.AdamWeightDecay(
        [
            {"params": [w, gamma]},
            {"params": [b, beta], "weight_decay": 0.0},
            {"order_params": [w, b, gamma, beta]},
        ],
        0.05,
        weight_decay=0.3,
    ),
)

w, b, gamma, beta = parameters()
optimizer = nn.Momentum([{"params": [w], "lr": 0.3}, {"params": [b]}], 0.1, 0.9)
record("get_lr_parameter", [rate.asnumpy() for rate in optimizer.get_lr_parameter([w, b])])
record_error("unknown_key", lambda: nn.Momentum([{"params": [w], "rate": 0.3}], 0.1, 0.9))
record_error(
    "parameter_in_two_groups", lambda: nn.Momentum([{"params": [w]}, {"params": [w]}], 0.1, 0.9)
)
record_error("empty_group", lambda: nn.Momentum([{"params": [w]}, {"params": []}], 0.1, 0.9))
record_error(
    "order_params_too_short",
    lambda: nn.Momentum([{"params": [w, b]}, {"order_params": [w]}], 0.1, 0.9),
)
