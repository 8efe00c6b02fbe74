"""A residual network on two ranks, with exact, 1-bit and block exchange: all weights at every step.

A progress writer takes them, so under block momentum it must see the result of the averaging.
"""
# reference: cntk-2.7
# ranks: 2

import cntk as C
import numpy as np
from cntk.train.distributed import (
    Communicator,
    block_momentum_distributed_learner,
    data_parallel_distributed_learner,
)
from probe import data, record

SAMPLES, MINIBATCH, CLASSES = 192, 12, 3
IMAGES = data(0, SAMPLES, 2, 6, 6)
LABELS = np.eye(CLASSES, dtype=np.float32)[IMAGES[:, 0, :CLASSES].sum(axis=2).argmax(axis=1)]


class Watcher(C.logging.ProgressPrinter):
    def __init__(self, parameters):
        super().__init__(freq=1)
        self.watched, self.weights = parameters, []

    def on_write_training_update(self, *spans):
        self.weights.append(np.concatenate([p.value.ravel() for p in self.watched]))


def train(name, distributed):
    parameters = []

    def parameter(values):
        parameters.append(C.parameter(init=values))
        return parameters[-1]

    def normalized_convolution(x):
        kernel = parameter(data(1 + len(parameters), 3, x.shape[0], 3, 3, scale=0.3))
        scale, bias = parameter(np.ones(3, np.float32)), parameter(np.zeros(3, np.float32))
        mean, variance = C.constant(0, (3,)), C.constant(0, (3,))
        h = C.convolution(kernel, x, auto_padding=[False, True, True])
        return C.batch_normalization(
            h, scale, bias, mean, variance, spatial=True, running_count=C.constant(0)
        )

    x, y = C.input_variable(IMAGES.shape[1:]), C.input_variable(CLASSES)
    h = C.relu(normalized_convolution(x))
    h = C.relu(h + normalized_convolution(h))
    h = C.pooling(h, C.AVG_POOLING, (3, 3), (3, 3))
    z = C.times(h, parameter(data(20, 3, 2, 2, CLASSES, scale=0.3)))
    local = C.momentum_sgd(
        parameters,
        C.learning_parameter_schedule_per_sample([1 / 128, 1 / 1280], epoch_size=128),
        C.momentum_schedule(0.9),
        l2_regularization_weight=1e-4,
    )
    watcher = Watcher(parameters)
    criteria = C.cross_entropy_with_softmax(z, y), C.classification_error(z, y)
    trainer = C.Trainer(z, criteria, distributed(local), [watcher])
    for start in range(0, SAMPLES, MINIBATCH):
        own = slice(start + Communicator.rank(), start + MINIBATCH, 2)
        trainer.train_minibatch({x: IMAGES[own], y: LABELS[own]})
    record(name, watcher.weights, rtol=0, atol=1e-6)


train("exact", data_parallel_distributed_learner)
train("one_bit", lambda x: data_parallel_distributed_learner(x, num_quantization_bits=1))
train("block_momentum", lambda x: block_momentum_distributed_learner(x, block_size=36))
Communicator.finalize()
