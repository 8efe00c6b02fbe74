"""A block-momentum learner beside a data-parallel one, with either marked to report."""
# reference: cntk-2.7
# ranks: 2

import cntk as C
import numpy as np
from probe import data, record

FEATURES, TARGETS, RANK = data(0, 48, 3), data(1, 48, 2), C.Communicator.rank()
x, y = C.input_variable(3), C.input_variable(2)
w, b = C.parameter((3, 2)), C.parameter(2)
loss = C.squared_error(C.times(x, w) + b, y)


def trainer_with(marked, order=1, after=0):
    w.value, b.value = data(2, 3, 2), data(3, 2)
    block, parallel = (C.momentum_sgd([p], 0.1, 0.5) for p in (w, b))
    learners = [
        C.block_momentum_distributed_learner(block, 12, distributed_after=after),
        C.data_parallel_distributed_learner(parallel, after),
    ]
    learners[marked].set_as_metric_aggregator()
    return C.Trainer(None, (loss, loss), learners[::order])


def state(trainer):
    return np.hstack([w.value.ravel(), b.value, trainer.total_number_of_samples_seen])


for name, options in [("block", (0,)), ("parallel", (1,)), ("warm", (0, -1, 5))]:
    trainer, steps = trainer_with(*options), []
    for start in range(0, 48, 6):
        own = slice(start + RANK, start + 6, 2)
        trainer.train_minibatch({x: FEATURES[own], y: TARGETS[own]})
        figures = trainer.previous_minibatch_sample_count, trainer.previous_minibatch_loss_average
        steps.append([*state(trainer), *figures])
        if start == 24:
            trainer.save_checkpoint(name)
    record(name, steps)

for marked in (0, 1):
    for order in (1, -1):
        trainer = trainer_with(marked, order)
        source = C.io.MinibatchSourceFromData({"x": FEATURES, "y": TARGETS}, max_samples=48)
        C.training_session(trainer, source, 6, {x: source.streams.x, y: source.streams.y}).train()
        record(f"session/{marked}/{order}", state(trainer))
C.Communicator.finalize()
