"""Two ranks that neither seed nor broadcast, with one distributed learner or two."""

import json
from pathlib import Path

import cntk as C
import numpy as np
from cntk.train.distributed import Communicator, data_parallel_distributed_learner

RANK = Communicator.rank()
x, y = C.input_variable(5), C.input_variable(3)
model = C.layers.Sequential([C.layers.Dense(6, activation=C.tanh), C.layers.Dense(3)])(x)


def weights(z):
    return np.concatenate([p.value.ravel() for p in z.parameters]).tolist()


def with_momentum(parameters):
    return C.momentum_sgd(parameters, 0.1, 0.5, use_mean_gradient=True)


class Descent(C.UserLearner):
    def update(self, gradient_values, training_sample_count, sweep_end):
        for p, gradient in gradient_values.items():
            p.value = p.value - self.learning_rate() * gradient.asarray()
        return True


def descent(parameters, gradients):
    pairs = zip(parameters, gradients, strict=True)
    return C.combine([C.assign(p, p - 0.02 * gradient) for p, gradient in pairs])


def train(bits, learner_count, marked=None, after=0, learner=with_momentum):
    z = model.clone("clone", {x: x})
    groups = [z.parameters[n::learner_count] for n in range(learner_count)]
    local = [learner(group) for group in groups]
    learners = [data_parallel_distributed_learner(each, after, bits) for each in local]
    if marked is not None:
        learners[marked].set_as_metric_aggregator()
    trainer = C.Trainer(None, (C.squared_error(z, y), C.classification_error(z, y)), learners)
    rng, counts = np.random.default_rng(RANK), []
    for size in (3, 2, 0) if RANK else (4, 4, 4):
        batch = {v: rng.normal(size=(size, *v.shape)).astype("f") for v in (x, y)}
        trainer.train_minibatch(batch if size else {})
        counts.append(trainer.previous_minibatch_sample_count)
    loss = trainer.previous_minibatch_loss_average
    return trainer, {"weights": weights(z), "counts": counts, "loss": loss}


found = {"start": weights(model), "warm": train(1, 2, after=3)[1]["counts"]}
for bits in (32, 4, 1):
    for name, options in {"one": (1,), "two": (2,), "first": (2, 0), "second": (2, 1)}.items():
        trainer, found[f"{bits}/{name}"] = train(bits, *options)

rate = C.learning_parameter_schedule_per_sample(0.02)
found["sgd"] = train(32, 1, learner=lambda p: C.sgd(p, rate))[1]
found["user"] = train(32, 2, learner=lambda p: Descent(p, rate))[1]
found["universal"] = train(32, 2, learner=lambda p: C.universal(descent, p))[1]

Path("a_file").touch()
try:
    trainer.save_checkpoint("a_file/model")
except RuntimeError as error:
    found["failure"] = str(error)

labels = np.eye(3, dtype="f")[[RANK] * (1 + 2 * RANK)]
evaluator = C.eval.Evaluator(C.reduce_sum(y * np.float32([1, 5, 0])))
found["test"] = [evaluator.test_minibatch(labels, distributed=flag) for flag in (0, 1)]

communicator = trainer.parameter_learners[0].communicator()
communicator.barrier()
found["place"] = [
    communicator.current_worker().global_rank,
    communicator.is_main(),
    len(communicator.workers()),
    C.Communicator.num_workers(),
]
Path(f"found{RANK}.json").write_text(json.dumps(found))
Communicator.finalize()
