"""Every way of stating a learning rate, followed by plain SGD over uneven minibatches."""
# reference: cntk-2.7

import cntk as C
import numpy as np
from probe import data, record, record_error

SIZES = [4, 7, 2, 5, 8, 3, 6]
SWEEP_ENDS = {1, 4}


def train(name, make_learner):
    x, y = C.input_variable(4), C.input_variable(3)
    w = C.parameter(init=data(0, 4, 3))
    z = C.times(x, w)
    learner = make_learner([w])
    trainer = C.Trainer(z, (C.cross_entropy_with_softmax(z, y), None), learner)
    weights, rates = [], []
    for step, size in enumerate(SIZES):
        rates.append(learner.learning_rate())
        labels = np.eye(3, dtype=np.float32)[(np.arange(size) + step) % 3]
        trainer.train_minibatch(
            {x: data(10 + step, size, 4), y: labels}, is_sweep_end=step in SWEEP_ENDS
        )
        weights.append(w.value)
    record(name + "/weights", weights)
    record(name + "/rates", rates, atol=1e-9)


RATES = [0.3, 0.2, 0.1, 0.05]
schedules = {
    "constant_per_minibatch": C.learning_rate_schedule(0.3, C.UnitType.minibatch),
    "constant_per_sample": C.learning_rate_schedule(0.05, C.UnitType.sample),
    "epochs_per_minibatch": C.learning_rate_schedule(
        RATES, unit=C.UnitType.minibatch, epoch_size=11
    ),
    "epochs_per_sample": C.learning_rate_schedule(RATES, epoch_size=6, unit=C.UnitType.sample),
    "sweeps": C.learning_rate_schedule(RATES, unit=C.UnitType.sample),
    "repeat_counts": C.learning_rate_schedule(
        [(2, 0.3), (3, 0.1), (1, 0.02)], C.UnitType.minibatch, 5
    ),
    "parameter_default": C.learning_parameter_schedule(RATES, epoch_size=10),
    "parameter_for_8": C.learning_parameter_schedule(RATES, minibatch_size=8, epoch_size=10),
    "parameter_ignore": C.learning_parameter_schedule(0.3, minibatch_size=C.learners.IGNORE),
    "parameter_per_sample": C.learning_parameter_schedule_per_sample(RATES, epoch_size=10),
    "parameter_per_sample_sweeps": C.learning_parameter_schedule_per_sample(RATES),
}
for name, schedule in schedules.items():
    record(
        name + "/lookup", [schedule[i] for i in (0, 1, 2, 5, 6, 9, 10, 11, 24, 25, 1000)], atol=1e-9
    )
    record(name + "/minibatch_size", schedule.minibatch_size)
    train(name, lambda params: C.sgd(params, schedule))

train("number", lambda params: C.sgd(params, 0.3))
train("number_for_8", lambda params: C.sgd(params, 0.3, minibatch_size=8))
train("list", lambda params: C.sgd(params, RATES, minibatch_size=4, epoch_size=9))
train(
    "learner_fills_in_size",
    lambda params: C.sgd(params, C.learning_parameter_schedule(0.3), minibatch_size=8),
)
train(
    "schedule_size_wins",
    lambda params: C.sgd(
        params, C.learning_parameter_schedule(0.3, minibatch_size=2), minibatch_size=8
    ),
)

record_error("unit_is_required", lambda: C.learning_rate_schedule(0.1))
record_error("text_as_rate", lambda: C.learning_parameter_schedule("fast"))
record_error("empty_list", lambda: C.learning_parameter_schedule([]))
