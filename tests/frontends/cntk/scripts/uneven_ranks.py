"""Two ranks with unequal amounts of data, under each distributed learner. Saves what each found."""

import json
from pathlib import Path

import cntk as C
import numpy as np
from cntk import distributed

from gradloom.runtime.comm.world import world

RANK = distributed.Communicator.rank()
x, y = C.input_variable((2, 5, 5)), C.input_variable(3)
found = {}


def samples(seed, count):
    rng = np.random.default_rng(seed)
    images = rng.normal(size=(count, 2, 5, 5)).astype("f")
    return {x: images, y: np.eye(3, dtype="f")[rng.integers(3, size=count)]}


def build(*wrappers):
    """With two wrappers, the second learner has the biases."""
    hidden = C.layers.Convolution2D((3, 3), 4, activation=C.tanh, init=C.glorot_uniform(seed=1))(x)
    z = C.layers.Dense(3, init=C.glorot_uniform(seed=2))(hidden)
    biases = [p for p in z.parameters if p.name == "b" and len(wrappers) == 2]
    groups = [[p for p in z.parameters if p not in biases], biases]
    pairs = zip(wrappers, groups, strict=False)
    learners = [wrap(C.momentum_sgd(group, 0.1, 0.5)) for wrap, group in pairs]
    criteria = C.cross_entropy_with_softmax(z, y), C.classification_error(z, y)
    return C.Trainer(z, criteria, learners)


def weights(trainer):
    return np.concatenate([p.value.ravel() for p in trainer.model.parameters]).tolist()


def parallel(bits):
    return lambda learner: distributed.data_parallel_distributed_learner(learner, 0, bits)


def blocks(learner):
    return distributed.block_momentum_distributed_learner(learner, 16)


# Rank 1 never has data, so all that it learns comes from rank 0.
for name, wrappers in {
    "alone": [lambda learner: learner],
    "exact": [parallel(32)] * 2,
    "mixed": [parallel(8), parallel(32)],
    "quantized": [parallel(8)] * 2,
}.items():
    trainer = build(*wrappers)
    found[f"{name}/start"] = weights(trainer)
    for step in range(3):
        trainer.train_minibatch(samples(step, 4) if RANK == 0 or name == "alone" else {})
    found[name] = weights(trainer)
    found[f"{name}/end"] = [trainer.train_minibatch({}), trainer.total_number_of_samples_seen]

# Rank 1 runs out two blocks early.
trainer = build(blocks, blocks)
for step in range(2 if RANK else 7):
    trainer.train_minibatch(samples(step + 10 * RANK, 4))
found["blocks/end"] = [trainer.train_minibatch({}), trainer.total_number_of_samples_seen]
trainer.save_checkpoint("blocks", {"rank": RANK})
found["blocks/external"] = trainer.restore_from_checkpoint("blocks")


class Short(C.io.UserMinibatchSource):
    """Rank 0 has seven minibatches and rank 1 two. Each of their last ones ends a sweep."""

    def __init__(self):
        self.infos = [
            C.io.StreamInformation(n, 0, "dense", "f", v.shape) for n, v in (("x", x), ("y", y))
        ]
        self.left = 2 if RANK else 7

    def stream_infos(self):
        return self.infos

    def next_minibatch(self, num_samples, number_of_workers, worker_rank, device=None):
        if not self.left:
            return {}
        self.left -= 1
        pairs = zip(self.infos, samples(self.left, 4).values(), strict=True)
        return {info: C.io.MinibatchData(C.Value(a), 4, 4, not self.left) for info, a in pairs}


for name, wrappers in {
    "parallel_session": [parallel(32)],
    "block_session": [blocks],
    "both_session": [blocks, parallel(32)],
}.items():
    trainer, source, validations = build(*wrappers), Short(), []
    C.training_session(
        trainer,
        source,
        8,
        {x: source["x"], y: source["y"]},
        progress_frequency=12,
        checkpoint_config=C.CheckpointConfig(name, frequency=10),
        cv_config=C.CrossValidationConfig(
            frequency=(1, C.train.DataUnit.sweep),
            callback=lambda index, *_, calls=validations: calls.append(index),
        ),
    ).train()
    found[name] = [trainer.total_number_of_samples_seen, validations]
    (biases,) = (p for p in trainer.model.parameters if p.shape == (3,))
    found[f"{name}/biases"] = biases.value.tolist()

for bits in (32, 4, 1):
    wide = C.input_variable((8, 512))
    w = C.parameter(wide.shape, init=0)
    trainer = C.Trainer(None, C.reduce_sum(w * wide), parallel(bits)(C.sgd([w], 0.1)))
    before = world.traffic.bytes
    trainer.train_minibatch({wide: np.ones((1, 8, 512), "f")})
    found[f"bytes/{bits}"] = world.traffic.bytes - before

Path(f"found{RANK}.json").write_text(json.dumps(found))
distributed.Communicator.finalize()
