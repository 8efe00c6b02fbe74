"""1-bit SGD of a small convolutional network on three ranks, with unequal minibatches and a checkpoint."""
# reference: cntk-2.7
# ranks: 3

import cntk as C
import numpy as np
from cntk.train.distributed import Communicator, data_parallel_distributed_learner
from probe import data, record

RANK = Communicator.rank()
SIZES = [(3, 3, 3), (4, 2, 3), (2, 1, 5), (3, 3, 2), (2, 4, 3), (3, 3, 3)]

x, y = C.input_variable((2, 4, 4)), C.input_variable(5)
shapes = {"kernel": (2, 2, 3, 3), "kernel_bias": (2, 1, 1), "W": (2, 2, 2, 5), "b": (5,)}
p = {
    name: C.parameter(init=data(seed, *shape, scale=0.3))
    for seed, (name, shape) in enumerate(shapes.items())
}
hidden = C.tanh(C.convolution(p["kernel"], x, auto_padding=[False]) + p["kernel_bias"])
z = C.times(hidden, p["W"]) + p["b"]

local = C.momentum_sgd(
    z.parameters,
    C.learning_rate_schedule([0.8, 0.4], C.UnitType.minibatch, 25),
    C.momentum_schedule(0.6),
    l2_regularization_weight=0.02,
)
trainer = C.Trainer(
    z,
    (C.cross_entropy_with_softmax(z, y), C.classification_error(z, y)),
    data_parallel_distributed_learner(local, num_quantization_bits=1, distributed_after=0),
)

history, reports = {name: [] for name in p}, []
for step, sizes in enumerate(SIZES):
    size, seed = sizes[RANK], 100 + 10 * step + RANK
    labels = np.eye(5, dtype=np.float32)[np.random.RandomState(seed).randint(5, size=size)]
    trainer.train_minibatch({x: data(seed, size, 2, 4, 4), y: labels})
    reports.append(
        [
            trainer.previous_minibatch_loss_average,
            trainer.previous_minibatch_evaluation_average,
            trainer.previous_minibatch_sample_count,
        ]
    )
    for name in p:
        history[name].append(p[name].value)
    if step == 3:
        trainer.save_checkpoint("model")  # saving discards the quantization error carried so far

for name, values in history.items():
    record(name, values)
record("reports", reports)
Communicator.finalize()
