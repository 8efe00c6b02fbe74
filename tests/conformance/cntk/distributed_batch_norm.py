"""Batch normalization under data parallelism: gradients are shared, batch and running statistics are not."""
# reference: cntk-2.7
# ranks: 2

import cntk as C
import numpy as np
from probe import data, record

RANK = C.Communicator.rank()
x, y = C.input_variable((2, 3, 3)), C.input_variable(3)
kernel, w = (
    C.parameter(init=data(0, 4, 2, 2, 2, scale=0.5)),
    C.parameter(init=data(1, 4, 2, 2, 3, scale=0.3)),
)
scale, bias = C.parameter(init=1 + data(2, 4, scale=0.2)), C.parameter(init=data(3, 4, scale=0.2))
mean, variance, count = C.constant(0, (4,)), C.constant(0, (4,)), C.constant(0, ())
normalized = C.batch_normalization(
    C.convolution(kernel, x, auto_padding=[False]),
    scale,
    bias,
    mean,
    variance,
    spatial=True,
    normalization_time_constant=16,
    running_count=count,
)
z = C.times(C.tanh(normalized), w)

local = C.momentum_sgd(
    z.parameters,
    C.learning_rate_schedule(0.1, C.UnitType.sample),
    C.momentum_as_time_constant_schedule(-8 / np.log(0.7)),
    l2_regularization_weight=0.01,
)
trainer = C.Trainer(
    z,
    (C.cross_entropy_with_softmax(z, y), C.classification_error(z, y)),
    C.distributed.data_parallel_distributed_learner(local),
)

state = {
    "kernel": kernel,
    "scale": scale,
    "bias": bias,
    "mean": mean,
    "variance": variance,
    "count": count,
}
history, losses = {name: [] for name in state}, []
for step, sizes in enumerate([(4, 4), (5, 3), (2, 6), (4, 4)]):
    size = sizes[RANK]
    labels = np.eye(3, dtype=np.float32)[(np.arange(size) + step) % 3]
    trainer.train_minibatch({x: data(10 + 2 * step + RANK, size, 2, 3, 3) + RANK, y: labels})
    losses.append(trainer.previous_minibatch_loss_average)
    for name, variable in state.items():
        history[name].append(variable.value)
for name, values in history.items():
    record(name, values)
record("losses", losses)

images = data(50, 3, 2, 3, 3)
record("inference", z.eval({x: images}))

# A checkpoint holds the statistics of rank 0.
trainer.save_checkpoint("model")
trainer.restore_from_checkpoint("model")
record("restored_mean", mean.value)
record("restored_inference", z.eval({x: images}))
C.Communicator.finalize()
