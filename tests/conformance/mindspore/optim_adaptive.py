"""Adam, AdamWeightDecay and RMSProp fed fixed gradients, with an epsilon large enough to show its place."""
# reference: mindspore-2.10

import numpy as np
import mindspore.nn as nn
from mindspore import Parameter, Tensor, context

from probe import data, record, record_error

context.set_context(mode=context.GRAPH_MODE, device_target="CPU")
NAMES = ("fc.weight", "fc.bias", "bn.gamma", "bn.beta")


def report(name, make, scale=1.0):
    params = [Parameter(Tensor(data(seed, 5)), name=label) for seed, label in enumerate(NAMES)]
    optimizer = make(params)
    history = []
    for step in range(3):
        optimizer(tuple(Tensor(grad) for grad in data(10 + step, 4, 5, scale=scale)))
        history.append([param.asnumpy() - data(seed, 5) for seed, param in enumerate(params)])
    record(name, history, rtol=2e-4, atol=5e-5)  # 1 - 0.999 depends on the precision it is taken in


schedule = Tensor(np.array([0.1, 0.3, 0.02], np.float32))
report("adam_default", nn.Adam)
report("adam_epsilon", lambda p: nn.Adam(p, 0.1, beta1=0.8, beta2=0.9, eps=0.1))
report("adam_default_epsilon", lambda p: nn.Adam(p, 0.1), scale=1e-6)
report(
    "adam_decay_and_scale",
    lambda p: nn.Adam(p, learning_rate=0.1, loss_scale=1024.0, weight_decay=0.9),
    1024,
)
report("adam_nesterov", lambda p: nn.Adam(p, schedule, use_nesterov=True))
report("adamw_default", nn.AdamWeightDecay)
report("adamw_decay", lambda p: nn.AdamWeightDecay(p, schedule, eps=0.01, weight_decay=0.2))
report("rmsprop_default", nn.RMSProp)
report("rmsprop_momentum", lambda p: nn.RMSProp(p, schedule, decay=0.8, momentum=0.9, epsilon=0.5))
report("rmsprop_centered", lambda p: nn.RMSProp(p, 0.1, momentum=0.5, epsilon=0.1, centered=True))
report("rmsprop_decay_and_scale", lambda p: nn.RMSProp(p, 0.1, weight_decay=0.2, loss_scale=8.0), 8)
record_error(
    "beta_above_one", lambda: nn.Adam([Parameter(Tensor(data(0, 5)), name="w")], beta1=1.5)
)
