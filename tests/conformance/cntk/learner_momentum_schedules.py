"""Momentum SGD and Nesterov under every momentum schedule, with and without unit gain."""
# reference: cntk-2.7

import cntk as C
import numpy as np
from probe import data, record

SIZES = [4, 7, 2, 5, 8, 3, 6]


def train(name, kind, rate, momentum, **options):
    x, y = C.input_variable(4), C.input_variable(3)
    w = C.parameter(init=data(0, 4, 3))
    z = C.times(x, w)
    trainer = C.Trainer(
        z, (C.cross_entropy_with_softmax(z, y), None), kind([w], rate, momentum, **options)
    )
    weights = []
    for step, size in enumerate(SIZES):
        labels = np.eye(3, dtype=np.float32)[(np.arange(size) + step) % 3]
        trainer.train_minibatch({x: data(10 + step, size, 4), y: labels}, is_sweep_end=step == 3)
        weights.append(w.value)
    record(name, weights)


def per_minibatch():
    return C.learning_rate_schedule([0.4, 0.1], C.UnitType.minibatch, 13)


def per_sample():
    return C.learning_rate_schedule([0.08, 0.02], C.UnitType.sample, 13)


momenta = {
    "constant": C.momentum_schedule(0.9),
    "epochs": C.momentum_schedule([0.5, 0.9, 0.7], epoch_size=12),
    "sweeps": C.momentum_schedule([0.5, 0.9]),
    "for_8": C.momentum_schedule(0.8, minibatch_size=8),
    "per_sample": C.momentum_schedule_per_sample(0.95),
    "per_sample_epochs": C.momentum_schedule_per_sample([0.8, 0.97], epoch_size=12),
    "time_constant": C.momentum_as_time_constant_schedule(-5 / np.log(0.9)),
    "time_constant_from_zero": C.momentum_as_time_constant_schedule([0, 6, 30], epoch_size=11),
}
for name, momentum in momenta.items():
    record(
        name + "/lookup", [momentum[i] for i in (0, 10, 11, 12, 22, 24, 1000)], rtol=1e-6, atol=1e-9
    )
    for kind_name, kind in [("momentum_sgd", C.momentum_sgd), ("nesterov", C.nesterov)]:
        prefix = "%s/%s/" % (name, kind_name)
        train(prefix + "per_minibatch", kind, per_minibatch(), momentum)
        train(prefix + "per_sample", kind, per_sample(), momentum)
        train(prefix + "no_unit_gain", kind, per_sample(), momentum, unit_gain=False)

train("numbers", C.momentum_sgd, 0.3, 0.9)
train("numbers_for_8", C.momentum_sgd, 0.3, 0.9, minibatch_size=8)
record("default_unit_gain", C.default_unit_gain_value())
