"""SGD and Momentum fed fixed gradients: decay, loss scale, Nesterov and learning-rate tensors."""
# reference: mindspore-2.10

import numpy as np
import mindspore.nn as nn
from mindspore import Parameter, Tensor, context

from probe import data, record, record_error

context.set_context(mode=context.GRAPH_MODE, device_target="CPU")
NAMES = ("fc.weight", "fc.bias", "bn.gamma", "bn.beta")


def report(name, make, labels=NAMES):
    params = [Parameter(Tensor(data(seed, 5)), name=label) for seed, label in enumerate(labels)]
    optimizer = make(params)
    history = []
    for step in range(3):
        optimizer(tuple(Tensor(grad) for grad in data(10 + step, len(params), 5)))
        history.append([param.asnumpy().copy() for param in params])
    record(name, history)


schedule = [0.1, 0.3, 0.02]
report("momentum", lambda p: nn.Momentum(p, 0.1, 0.9))
report("momentum_decay_skips_gamma_beta", lambda p: nn.Momentum(p, 0.1, 0.9, 0.2))
report("momentum_loss_scale", lambda p: nn.Momentum(p, 0.1, 0.9, 0.2, 8.0))
report(
    "momentum_lr_tensor",
    lambda p: nn.Momentum(iter(p), Tensor(np.array(schedule, np.float32)), 0.9),
)
report("momentum_lr_list", lambda p: nn.Momentum(p, schedule, 0.5))
report("sgd_default", nn.SGD)
report("sgd_decay", lambda p: nn.SGD(p, 0.1, momentum=0.9, weight_decay=0.2), NAMES[:2])
report("sgd_dampening", lambda p: nn.SGD(p, 0.1, momentum=0.9, dampening=0.4))
report("sgd_nesterov", lambda p: nn.SGD(p, schedule, momentum=0.9, nesterov=True))
report("sgd_loss_scale", lambda p: nn.SGD(p, 0.1, weight_decay=0.2, loss_scale=8.0), NAMES[:2])

one = [Parameter(Tensor(data(0, 5)), name="w")]
record_error("no_parameters", lambda: nn.Momentum([], 0.1, 0.9))
record_error("negative_rate", lambda: nn.Momentum(one, -0.1, 0.9))
record_error("negative_momentum", lambda: nn.Momentum(one, 0.1, -0.9))
record_error("nesterov_without_momentum", lambda: nn.SGD(one, nesterov=True))
