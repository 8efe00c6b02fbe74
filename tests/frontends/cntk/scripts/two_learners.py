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


def train(bits, learner_count, marked=None, after=0):
    z = model.clone("clone", {x: x})
    groups = [z.parameters[n::learner_count] for n in range(learner_count)]
    local = [C.momentum_sgd(group, 0.1, 0.5, use_mean_gradient=True) for group in groups]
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
