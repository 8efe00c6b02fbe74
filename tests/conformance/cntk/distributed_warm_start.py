"""With distributed_after, each rank trains alone until it has seen that many samples."""
# reference: cntk-2.7
# ranks: 2

import cntk as C
import numpy as np
from probe import data, record

RANK = C.Communicator.rank()


def train(name, distribute):
    x, y = C.input_variable(4), C.input_variable(3)
    w = C.parameter(init=data(0, 4, 3))
    z = C.times(x, w)
    local = C.momentum_sgd(
        [w],
        C.learning_rate_schedule([0.1, 0.05, 0.02], C.UnitType.sample, 12),
        C.momentum_as_time_constant_schedule(8),
    )
    trainer = C.Trainer(
        z, (C.cross_entropy_with_softmax(z, y), C.classification_error(z, y)), distribute(local)
    )
    weights, reports = [], []
    for step in range(6):
        labels = np.eye(3, dtype=np.float32)[(np.arange(4) + step) % 3]
        trainer.train_minibatch({x: data(10 + 2 * step + RANK, 4, 4), y: labels})
        weights.append(w.value)
        reports.append(
            [
                trainer.previous_minibatch_loss_average,
                trainer.previous_minibatch_sample_count,
                trainer.total_number_of_samples_seen,
            ]
        )
    record(name + "/weights", weights)
    record(name + "/reports", reports)


for bits, after in [(32, 8), (32, 9), (32, 1000), (1, 8)]:
    train(
        "%d_bits_after_%d" % (bits, after),
        lambda local: C.distributed.data_parallel_distributed_learner(
            learner=local, num_quantization_bits=bits, distributed_after=after
        ),
    )
train(
    "block_momentum_after_8",
    lambda local: C.distributed.block_momentum_distributed_learner(
        local, block_size=16, distributed_after=8
    ),
)

C.Communicator.finalize()
