"""Weights and biases under separate learners in Trainer(None, ...), with one layer left frozen."""
# reference: cntk-2.7

import cntk as C
import numpy as np
from probe import data, record, record_error

x, y = C.input_variable(4), C.input_variable(3)
params = {}
z = x
for index, (name, inputs, outputs) in enumerate([("stem", 4, 5), ("hidden", 5, 6), ("out", 6, 3)]):
    w = params[name + ".W"] = C.parameter(
        init=data(index, inputs, outputs, scale=0.5), name=name + ".W"
    )
    b = params[name + ".b"] = C.parameter(
        init=data(5 + index, outputs, scale=0.5), name=name + ".b"
    )
    z = C.times(C.tanh(z), w) + b
loss = C.combine([C.cross_entropy_with_softmax(z, y).output])
error = C.classification_error(z, y)

trained = [p for p in loss.parameters if not p.name.startswith("stem")]
biases = [p for p in trained if ".b" in p.name]
others = [p for p in trained if p not in biases]
record("biases", sorted(p.name for p in biases))
record("others", sorted(p.name for p in others))

RATES = [0.2, 0.2, 0.05]
momentum = C.momentum_schedule(0.9)
learners = [
    C.momentum_sgd(
        group,
        C.learning_parameter_schedule_per_sample([rate * factor for rate in RATES]),
        momentum,
        l2_regularization_weight=0.05,
        unit_gain=False,
        use_mean_gradient=True,
    )
    for group, factor in [(others, 1), (biases, 2)]
]
trainer = C.Trainer(None, (loss, error), learners)

history, reports = {name: [] for name in params}, []
for step, size in enumerate([3, 1, 4, 2, 5, 3]):
    labels = np.eye(3, dtype=np.float32)[(np.arange(size) + step) % 3]
    trainer.train_minibatch({x: data(20 + step, size, 4), y: labels}, is_sweep_end=step % 2 == 1)
    for name, p in params.items():
        history[name].append(p.value)
    reports.append(
        [
            trainer.previous_minibatch_loss_average,
            trainer.previous_minibatch_evaluation_average,
            trainer.total_number_of_samples_seen,
        ]
        + [learner.learning_rate() for learner in learners]
    )
for name, values in history.items():
    record(name, values)
record("reports", reports)

stranger = C.parameter(init=data(9, 2))
record_error(
    "parameter_in_two_learners",
    lambda: C.Trainer(None, (loss, error), [C.sgd(trained, 0.1), C.sgd(biases, 0.1)]),
)
record_error(
    "parameter_outside_the_model",
    lambda: C.Trainer(None, (loss, error), C.sgd(trained + [stranger], 0.1)),
)
record_error("no_learners", lambda: C.Trainer(None, (loss, error), []))
record_error("three_criteria", lambda: C.Trainer(None, (loss, error, error), C.sgd(trained, 0.1)))
