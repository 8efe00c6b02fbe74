"""A checkpoint restores parameters, batch statistics, learner state and schedule position into a rebuilt model."""
# reference: cntk-2.7

import os

import cntk as C
import numpy as np
from probe import data, record, record_error

SIZES = [4, 7, 3, 5, 8, 3]


class Run:
    def __init__(self, make_learner, seed):
        self.x, self.y = C.input_variable(4), C.input_variable(3)
        w, scale, bias = [
            C.parameter(init=data(seed + i, *shape)) for i, shape in enumerate([(4, 3), (3,), (3,)])
        ]
        mean, variance, count = C.constant(0, (3,)), C.constant(0, (3,)), C.constant(0, ())
        self.z = C.batch_normalization(
            C.times(self.x, w),
            scale,
            bias,
            mean,
            variance,
            spatial=False,
            normalization_time_constant=20,
            running_count=count,
        )
        self.state = [w, scale, bias, mean, variance]
        self.learner = make_learner([w, scale, bias])
        criteria = (
            C.cross_entropy_with_softmax(self.z, self.y),
            C.classification_error(self.z, self.y),
        )
        self.trainer = C.Trainer(self.z, criteria, self.learner)

    def values(self):
        return np.vstack([v.value for v in self.state])

    def train(self, steps):
        history = []
        for step in steps:
            labels = np.eye(3, dtype=np.float32)[(np.arange(SIZES[step]) + step) % 3]
            self.trainer.train_minibatch({self.x: data(20 + step, SIZES[step], 4), self.y: labels})
            history.append(self.values())
        return history


def rate(values):
    return C.learning_parameter_schedule(values, epoch_size=10)


learners = {
    "momentum": lambda params, rates: C.momentum_sgd(params, rate(rates), C.momentum_schedule(0.9)),
    "adam": lambda params, rates: C.adam(
        params, rate(rates), C.momentum_schedule(0.9), variance_momentum=C.momentum_schedule(0.95)
    ),
}
for name, make in learners.items():
    path = os.path.join("checkpoints", name)
    first = Run(lambda params: make(params, [0.4, 0.2, 0.1]), seed=0)
    record(name + "/before", first.train(range(3)))
    first.trainer.save_checkpoint(path, {"epoch": 3, "note": "halfway", "best": 0.25})
    record(name + "/uninterrupted", first.train(range(3, 6)))

    # The saved learning-rate schedule replaces the one that the new learner was given.
    second = Run(lambda params: make(params, [0.9]), seed=7)
    extra = second.trainer.restore_from_checkpoint(path)
    record(name + "/extra", [str(extra["epoch"]), extra["note"], str(extra["best"])])
    record(name + "/restored", second.values())
    record(
        name + "/position",
        [second.trainer.total_number_of_samples_seen, second.learner.learning_rate()],
    )
    record(name + "/resumed", second.train(range(3, 6)))

    first.trainer.restore_from_checkpoint(path)
    record(name + "/rewound", first.train(range(3, 6)))

record("files", sorted(os.listdir("checkpoints")))
saved = C.load_model(os.path.join("checkpoints", "adam"))
record("model_file/shapes", sorted(str(p.shape) for p in saved.parameters))
record("model_file/first_output", saved.outputs[0].shape)
record_error("missing_file", lambda: second.trainer.restore_from_checkpoint("absent"))
