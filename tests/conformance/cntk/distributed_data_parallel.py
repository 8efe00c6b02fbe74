"""Unquantized data parallelism on three ranks with equal, unequal and empty minibatches."""
# reference: cntk-2.7
# ranks: 3

import cntk as C
import numpy as np
from cntk.train.distributed import Communicator, data_parallel_distributed_learner
from probe import data, record

RANK = Communicator.rank()
SIZES = [(4, 4, 4), (5, 1, 3), (2, 0, 6), (0, 3, 0), (3, 2, 2), (0, 0, 0)]
x, y = C.input_variable(4), C.input_variable(3)


def feed(step, size):
    if size == 0:
        return {}
    return {
        x: data(10 * step + RANK + 10, size, 4),
        y: np.eye(3, dtype=np.float32)[(np.arange(size) + step) % 3],
    }


def train(name, make_learner, seed=0):
    w, b = C.parameter(init=data(seed, 4, 3)), C.parameter(init=data(5, 3))
    z = C.times(x, w) + b
    learner = data_parallel_distributed_learner(
        make_learner([w, b]), num_quantization_bits=32, distributed_after=0
    )
    trainer = C.Trainer(
        z, (C.cross_entropy_with_softmax(z, y), C.classification_error(z, y)), learner
    )
    values, results, reports = [], [], []
    for step, sizes in enumerate(SIZES):
        results.append(trainer.train_minibatch(feed(step, sizes[RANK])))
        values.append(np.vstack([w.value, b.value]))
        if results[-1]:
            reports.append(
                [
                    trainer.previous_minibatch_loss_average,
                    trainer.previous_minibatch_evaluation_average,
                    trainer.previous_minibatch_sample_count,
                    trainer.total_number_of_samples_seen,
                ]
            )
    record(name + "/values", values)
    record(name + "/results", results)
    record(name + "/reports", reports)
    record(name + "/local_test", trainer.test_minibatch(feed(9, 5 + RANK)))
    return learner


train(
    "per_minibatch",
    lambda params: C.momentum_sgd(
        params,
        C.learning_rate_schedule([0.5, 0.2, 0.1], C.UnitType.minibatch, 12),
        C.momentum_schedule(0.9),
        unit_gain=False,
        l2_regularization_weight=0.05,
    ),
)
train(
    "per_sample",
    lambda params: C.momentum_sgd(
        params,
        C.learning_rate_schedule([0.08, 0.03], C.UnitType.sample, 20),
        C.momentum_as_time_constant_schedule([0, 15], 12),
        l2_regularization_weight=0.05,
        gradient_clipping_threshold_per_sample=0.15,
    ),
)
# Only gradients are exchanged: ranks that start from different weights stay apart.
learner = train("different_starts", lambda params: C.sgd(params, 0.3), seed=RANK)

communicator = learner.communicator()
record(
    "world",
    [
        RANK,
        Communicator.num_workers(),
        C.Communicator.rank(),
        C.distributed.Communicator.num_workers(),
    ],
)
record("is_main", communicator.is_main())
record("current_worker", communicator.current_worker().global_rank)
record("workers", sorted(worker.global_rank for worker in communicator.workers()))
record("learner_samples", learner.total_number_of_samples_seen)
communicator.barrier()
Communicator.finalize()
