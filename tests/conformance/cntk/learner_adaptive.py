"""Adam, Adamax, AdaGrad, FSAdaGrad, RMSProp and AdaDelta over uneven minibatches."""
# reference: cntk-2.7

import cntk as C
import numpy as np
from probe import data, record

SIZES = [4, 7, 2, 5, 8, 3]


def train(name, make_learner, input_scale=1.0):
    x, y = C.input_variable(4), C.input_variable(3)
    w, b = C.parameter(init=data(0, 4, 3, scale=0.5)), C.parameter(init=data(1, 3, scale=0.5))
    z = C.times(x, w) + b
    trainer = C.Trainer(z, (C.cross_entropy_with_softmax(z, y), None), make_learner([w, b]))
    values = []
    for step, size in enumerate(SIZES):
        labels = np.eye(3, dtype=np.float32)[(np.arange(size) + step) % 3]
        trainer.train_minibatch({x: data(10 + step, size, 4, scale=input_scale), y: labels})
        values.append(np.vstack([w.value, b.value]))
    record(name, values, rtol=2e-4, atol=2e-5)


rates = {
    "per_minibatch": lambda rate: (C.learning_parameter_schedule(rate), {}),
    "per_sample": lambda rate: (C.learning_parameter_schedule_per_sample(rate / 4), {}),
    "mean_gradient": lambda rate: (
        C.learning_parameter_schedule(rate),
        {"minibatch_size": C.learners.IGNORE},
    ),
}
MOMENTUM, VARIANCE = C.momentum_schedule(0.9), C.momentum_schedule(0.95)
RMS = dict(gamma=0.9, inc=1.3, dec=0.6, max=0.04, min=0.008)
learners = {
    "adam": (C.adam, 0.2, dict(momentum=MOMENTUM, variance_momentum=VARIANCE)),
    "adam_no_unit_gain": (
        C.adam,
        0.05,
        dict(momentum=MOMENTUM, variance_momentum=VARIANCE, unit_gain=False),
    ),
    "adam_epsilon": (C.adam, 0.2, dict(momentum=MOMENTUM, variance_momentum=VARIANCE, epsilon=0.1)),
    "adam_time_constants": (
        C.adam,
        0.2,
        dict(
            momentum=C.momentum_as_time_constant_schedule(20),
            variance_momentum=C.momentum_as_time_constant_schedule(100),
        ),
    ),
    "adamax": (C.adam, 0.2, dict(momentum=MOMENTUM, variance_momentum=VARIANCE, adamax=True)),
    "adagrad": (C.adagrad, 0.2, {}),
    "adagrad_unnormalized": (C.adagrad, 0.2, dict(need_ave_multiplier=False)),
    "fsadagrad": (C.fsadagrad, 0.2, dict(momentum=MOMENTUM, variance_momentum=VARIANCE)),
    "fsadagrad_no_unit_gain": (
        C.fsadagrad,
        0.05,
        dict(momentum=MOMENTUM, variance_momentum=VARIANCE, unit_gain=False),
    ),
    "rmsprop": (C.rmsprop, 0.2, RMS),
    "rmsprop_unnormalized": (C.rmsprop, 4.0, dict(RMS, need_ave_multiplier=False)),
    "adadelta": (C.adadelta, 1.0, dict(rho=0.9, epsilon=1e-2)),
    "adam_l2": (
        C.adam,
        0.2,
        dict(momentum=MOMENTUM, variance_momentum=VARIANCE, l2_regularization_weight=0.3),
    ),
}
for name, (kind, size, options) in learners.items():
    for rate_name, make_rate in rates.items():
        rate, mode = make_rate(size)
        train(name + "/" + rate_name, lambda params: kind(params, rate, **options, **mode))

train("adadelta/defaults", C.adadelta)
# Small gradients reach the cap on FSAdaGrad's multiplier.
train(
    "fsadagrad/capped",
    lambda params: C.fsadagrad(params, 0.5, MOMENTUM, variance_momentum=VARIANCE),
    0.05,
)


def default_variance(name, kind):
    """One minus the default variance momentum keeps few digits in float32, hence the wide tolerance."""
    x = C.input_variable(4)
    w = C.parameter(init=np.zeros(4, np.float32))
    loss = C.reduce_sum(w * x)
    trainer = C.Trainer(
        loss, (loss, None), kind([w], C.learning_parameter_schedule_per_sample(0.1), MOMENTUM)
    )
    for step in range(3):
        trainer.train_minibatch({x: 1 + data(30 + step, 64, 4)})
    record(name + "/default_variance", w.value, rtol=2e-3)


default_variance("adam", C.adam)
default_variance("fsadagrad", C.fsadagrad)
