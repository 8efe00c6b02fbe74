"""Learner.update with given gradients, reset_learning_rate, a rate of zero, and refused arguments."""
# reference: cntk-2.7

import cntk as C
from probe import data, record, record_error


def updates(name, make_learner, before_step=None):
    w = C.parameter(init=data(0, 2, 3))
    learner = make_learner([w])
    values, results, rates = [], [], []
    for step in range(7):
        if before_step:
            before_step(learner, step)
        rates.append(learner.learning_rate())
        results.append(learner.update({w: data(1 + step, 2, 3)}, 4, is_sweep_end=step % 2 == 1))
        values.append(w.value)
    record(name + "/values", values)
    record(name + "/results", results)
    record(name + "/rates", rates, atol=1e-9)


def reset_at_step_3(schedule):
    return lambda learner, step: step == 3 and learner.reset_learning_rate(schedule)


updates("sgd", lambda params: C.sgd(params, C.learning_parameter_schedule([0.4, 0.2, 0.1])))
updates(
    "reset_counts_from_now",
    lambda params: C.momentum_sgd(
        params, C.learning_parameter_schedule(0.4), C.momentum_schedule(0.9)
    ),
    reset_at_step_3(C.learning_parameter_schedule([0.3, 0.1], epoch_size=8)),
)
updates(
    "reset_changes_unit",
    lambda params: C.sgd(params, C.learning_rate_schedule(0.4, C.UnitType.minibatch)),
    reset_at_step_3(C.learning_rate_schedule(0.05, C.UnitType.sample)),
)
updates(
    "zero_rate",
    lambda params: C.momentum_sgd(
        params,
        C.learning_parameter_schedule([0.4, 0.0, 0.2], epoch_size=8),
        C.momentum_schedule(0.9),
    ),
)

w, b = C.parameter(init=data(0, 2, 3), name="w"), C.parameter(init=data(1, 3), name="b")
record("parameters", sorted(p.name for p in C.sgd([w, b], 0.1).parameters))
record_error("no_parameters", lambda: C.sgd([], 0.1))
record_error("same_parameter_twice", lambda: C.sgd([w, w], 0.1))
record_error("no_samples", lambda: C.sgd([w], 0.1).update({w: data(2, 2, 3)}, 0))
record_error("reset_to_a_number", lambda: C.sgd([w], 0.1).reset_learning_rate(0.2))
record_error("text_as_momentum", lambda: C.momentum_sgd([w], 0.1, "high"))
