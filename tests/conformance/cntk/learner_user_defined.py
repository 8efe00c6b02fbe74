"""UserLearner and universal, beside a built-in learner, and rmsprop at zero and at overflow."""
# reference: cntk-2.7

import cntk as C
import numpy as np
from probe import data, record, record_error

x, y = C.input_variable(4), C.input_variable(3)


def train(name, learners):
    w, b = C.parameter(init=data(0, 4, 3), name="w"), C.parameter(init=data(1, 3), name="b")
    z = C.times(x, w) + b
    trainer = C.Trainer(z, C.squared_error(z, y), learners(w, b))
    steps = []
    for step in range(4):
        batch = {x: data(10 + step, 5, 4), y: data(20 + step, 5, 3)}
        updated, outputs = trainer.train_minibatch(batch, [z.output], is_sweep_end=step == 1)
        figures = [updated, trainer.previous_minibatch_loss_average]
        steps.append(np.hstack([figures, outputs[z.output].ravel(), w.value.ravel(), b.value]))
    record(name, steps)


class SignDescent(C.UserLearner):
    def __init__(self, parameters, schedule, steps=4):
        super().__init__(parameters, schedule)
        self.calls, self.steps = [], steps

    def update(self, gradient_values, training_sample_count, sweep_end):
        self.calls.append([training_sample_count, sweep_end, len(self.parameters())])
        for parameter, gradient in gradient_values.items():
            change = np.sign(gradient.asarray()) + gradient.to_ndarray() / training_sample_count
            parameter.value = parameter.value - self.learning_rate() * change
        return len(self.calls) < self.steps


made = []


def sign_descent(w, b):
    made.append(SignDescent([w, b], C.learning_parameter_schedule([0.1, 0.01], epoch_size=5), 3))
    return made


train("user", sign_descent)
record("user/calls", made[0].calls)
rate = C.learning_parameter_schedule(0.05)
train("user_and_sgd", lambda w, b: [SignDescent([b], rate, 2), C.momentum_sgd([w], rate, 0.5)])
train("two_users", lambda w, b: [SignDescent([b], rate), SignDescent([w], rate)])


def accumulating(parameters, gradients):
    """Each update reads the other parameters as they were before the step."""
    pull = sum(C.reduce_mean(p) for p in parameters)
    updates = []
    for p, g in zip(parameters, gradients):
        squares = C.constant(1, shape=p.shape, dtype=p.dtype)
        scale = C.sqrt(C.assign(squares, squares + g * g))
        updates.append(C.assign(p, p - 0.1 * g / scale - 0.2 * pull))
    return C.combine(updates)


train("universal", lambda w, b: [C.universal(accumulating, [w, b])])
train("universal_and_sgd", lambda w, b: [C.universal(accumulating, [w]), C.sgd([b], rate)])

w = C.parameter(init=data(2, 3))
direct = C.universal(accumulating, [w])
record("direct", [direct.update({w: data(3, 3)}, 2), direct.learning_rate()])
record("direct/weights", w.value)
record("direct/counts", [direct.total_number_of_samples_seen(), len(direct.parameters)])
record_error("one_argument", lambda: C.universal(lambda p: p, [w]))
record_error("unknown_shape", lambda: C.universal(accumulating, C.layers.Dense(2).parameters))
record_error(
    "left_out", lambda: C.universal(lambda p, g: C.assign(p[0], g[0]), [w, C.parameter(2)])
)

w = C.parameter(2, init=0)
learner, path = C.rmsprop([w], 0.1, 0.5, 2.0, 0.5, np.inf, 1e-3, need_ave_multiplier=False), []
for gradient in [0, 0, 0, 1, 1, 0, 0, -1]:
    learner.update({w: np.float32([gradient, 1])}, 1)
    path.append(w.value)
record("rmsprop_with_zeros", path)

w = C.parameter(2, init=0)
learner, path = C.rmsprop([w], 0.1, 0.5, 1e6, 0.5, np.inf, 1e-3), []
for gradient in [1] * 10 + [-1, 1]:
    learner.update({w: np.float32([gradient, 1])}, 1)
    path.append(w.value)
record("rmsprop_overflowing", path)
