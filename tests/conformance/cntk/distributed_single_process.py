"""Distributed learners in a script started as one process: nothing is quantized, blocks still end."""
# reference: cntk-2.7

import cntk as C
import numpy as np
from cntk.train.distributed import (
    Communicator,
    block_momentum_distributed_learner,
    data_parallel_distributed_learner,
)
from probe import data, record, record_error


def train(name, distribute):
    x, y = C.input_variable(4), C.input_variable(3)
    w = C.parameter(init=data(0, 4, 3))
    z = C.times(x, w)
    local = C.momentum_sgd(
        [w], C.learning_rate_schedule(0.5, C.UnitType.minibatch), C.momentum_schedule(0.7)
    )
    trainer = C.Trainer(
        z, (C.cross_entropy_with_softmax(z, y), C.classification_error(z, y)), distribute(local)
    )
    weights = []
    for step, size in enumerate([4, 7, 2, 5, 3]):
        labels = np.eye(3, dtype=np.float32)[(np.arange(size) + step) % 3]
        trainer.train_minibatch({x: data(10 + step, size, 4), y: labels})
        weights.append(w.value)
    record(name, weights)


record("world", [Communicator.rank(), Communicator.num_workers()])
train("local", lambda local: local)
for bits in (32, 8, 1):
    train(
        "%d_bits" % bits,
        lambda local: data_parallel_distributed_learner(local, num_quantization_bits=bits),
    )
train("block_momentum", lambda local: block_momentum_distributed_learner(local, block_size=6))
train(
    "block_time_constant",
    lambda local: block_momentum_distributed_learner(
        local, block_size=6, block_momentum_as_time_constant=10
    ),
)

w, b = C.parameter(init=data(0, 4)), C.parameter(init=data(1, 4))
loss = C.reduce_sum(C.input_variable(4) * w + b)
record_error(
    "distributed_beside_local",
    lambda: C.Trainer(
        None, loss, [data_parallel_distributed_learner(C.sgd([w], 0.1)), C.sgd([b], 0.1)]
    ),
)
Communicator.finalize()
