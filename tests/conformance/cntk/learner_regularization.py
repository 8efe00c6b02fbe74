"""L1, L2, clipping and use_mean_gradient: their order and how each scales with the minibatch size."""
# reference: cntk-2.7

import cntk as C
import numpy as np
from probe import data, record

SIZES = [4, 7, 2, 5, 8]


def train(name, make_learner):
    x, y = C.input_variable(4), C.input_variable(3)
    w, b = C.parameter(init=data(0, 4, 3, scale=0.5)), C.parameter(init=data(1, 3, scale=0.5))
    z = C.times(x, w) + b
    trainer = C.Trainer(z, (C.cross_entropy_with_softmax(z, y), None), make_learner([w, b]))
    values, losses = [], []
    for step, size in enumerate(SIZES):
        labels = np.eye(3, dtype=np.float32)[(np.arange(size) + step) % 3]
        trainer.train_minibatch({x: data(10 + step, size, 4), y: labels})
        values.append(np.vstack([w.value, b.value]))
        losses.append(trainer.previous_minibatch_loss_average)
    record(name + "/values", values)
    record(name + "/losses", losses)


rates = {
    "per_minibatch": lambda: (C.learning_rate_schedule(0.4, C.UnitType.minibatch), {}),
    "per_sample": lambda: (C.learning_rate_schedule(0.08, C.UnitType.sample), {}),
    "mean_gradient": lambda: (
        C.learning_parameter_schedule_per_sample(0.4),
        {"use_mean_gradient": True},
    ),
    "ignore_size": lambda: (
        C.learning_parameter_schedule(0.4),
        {"minibatch_size": C.learners.IGNORE},
    ),
}
extras = {
    "plain": {},
    "l2": {"l2_regularization_weight": 0.1},
    "l1": {"l1_regularization_weight": 0.15},
    "clip_values": {"gradient_clipping_threshold_per_sample": 0.1},
    "clip_norm": {
        "gradient_clipping_threshold_per_sample": 0.3,
        "gradient_clipping_with_truncation": False,
    },
    "all": {
        "l1_regularization_weight": 0.05,
        "l2_regularization_weight": 0.2,
        "gradient_clipping_threshold_per_sample": 0.1,
    },
}
for rate_name, make_rate in rates.items():
    for extra_name, extra in extras.items():
        name = rate_name + "/" + extra_name
        rate, mode = make_rate()
        train(name + "/sgd", lambda params: C.sgd(params, rate, **mode, **extra))
        train(
            name + "/momentum",
            lambda params: C.momentum_sgd(
                params, rate, C.momentum_schedule(0.9), unit_gain=False, **mode, **extra
            ),
        )

# The gain of a per-sample momentum, and a rate for 8 samples, once gradients are averaged.
train(
    "mean_gradient/time_constant",
    lambda params: C.momentum_sgd(
        params,
        C.learning_parameter_schedule_per_sample(0.4),
        C.momentum_as_time_constant_schedule(10),
        use_mean_gradient=True,
    ),
)
train(
    "mean_gradient/rate_for_8",
    lambda params: C.sgd(
        params, C.learning_parameter_schedule(0.8, minibatch_size=8), use_mean_gradient=True
    ),
)
