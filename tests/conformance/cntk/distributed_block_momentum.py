"""Block momentum: local steps, a filtered model update after each block, every option, and the final flush."""
# reference: cntk-2.7
# ranks: 3

import cntk as C
import numpy as np
from cntk.train.distributed import Communicator, block_momentum_distributed_learner
from probe import data, record, record_error

RANK = Communicator.rank()
x, y = C.input_variable(4), C.input_variable(3)


def train(name, checkpoint_at=None, **options):
    w = C.parameter(init=data(0, 4, 3))
    z = C.times(x, w)
    local = C.momentum_sgd(
        [w],
        C.learning_rate_schedule([0.1, 0.04], C.UnitType.sample, 16),
        C.momentum_as_time_constant_schedule(8),
        l2_regularization_weight=0.02,
    )
    trainer = C.Trainer(
        z,
        (C.cross_entropy_with_softmax(z, y), C.classification_error(z, y)),
        block_momentum_distributed_learner(local, **options),
    )
    weights, reports = [], []
    for step in range(7):
        labels = np.eye(3, dtype=np.float32)[(np.arange(4) + step) % 3]
        trainer.train_minibatch({x: data(10 + 3 * step + RANK, 4, 4), y: labels})
        reports.append(
            [
                trainer.previous_minibatch_loss_average,
                trainer.previous_minibatch_sample_count,
                trainer.total_number_of_samples_seen,
            ]
        )
        if step == checkpoint_at:
            trainer.save_checkpoint("model")  # ends the block early
        weights.append(w.value)
    record(name + "/weights", weights)
    record(name + "/reports", reports)
    record(name + "/end_of_data", trainer.train_minibatch({}))
    record(name + "/final_weights", w.value)


train("defaults", block_size=24)
train("block_overrun", block_size=30)
train("time_constant", block_size=24, block_momentum_as_time_constant=15)
train(
    "no_block_momentum", block_size=24, block_momentum_as_time_constant=0, block_learning_rate=1 / 3
)
train("no_nesterov", block_size=24, use_nestrov_momentum=False)
train("keep_local_momentum", block_size=24, reset_sgd_momentum_after_aggregation=False)
train("block_learning_rate", block_size=24, block_learning_rate=0.6)
train("checkpoint", block_size=36, checkpoint_at=3)

record_error(
    "block_smaller_than_the_world",
    lambda: block_momentum_distributed_learner(C.sgd([C.parameter(2, init=0)], 0.1), block_size=2),
)
Communicator.finalize()
