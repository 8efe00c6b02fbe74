"""Gradients quantized to 8, 4 and 2 bits, for parameters of several shapes, with the error carried forward."""
# reference: cntk-2.7
# ranks: 2

import cntk as C
import numpy as np
from probe import data, record

RANK = C.Communicator.rank()
SHAPES = {"vector": (7,), "matrix": (5, 6), "wide": (2, 40), "kernel": (2, 2, 3, 3)}


def gradient(step, index, shape):
    values = data(1000 * RANK + 10 * step + index, 1, *shape)
    if shape == (2, 40) and step == 1:
        values[0, 0, 3], values[0, 1, 5] = 30, -30  # beyond the quantizer's range
    return values


for bits in (8, 4, 2):
    # The loss is linear, so each rank's gradient is exactly its input.
    inputs = [C.input_variable(shape) for shape in SHAPES.values()]
    params = [C.parameter(shape, init=0) for shape in SHAPES.values()]
    loss = C.plus(*[C.reshape(C.reduce_sum(p * x), (1,)) for p, x in zip(params, inputs)])
    learner = C.distributed.data_parallel_distributed_learner(
        C.sgd(params, C.learning_parameter_schedule_per_sample(1.0)), num_quantization_bits=bits
    )
    trainer = C.Trainer(None, (loss, loss), learner)
    history = []
    for step in range(4):
        idle = (step, RANK) == (2, 1)  # a rank without data still sends its carried error
        trainer.train_minibatch(
            {} if idle else {x: gradient(step, i, x.shape) for i, x in enumerate(inputs)}
        )
        history.append([p.value for p in params])
    for name, values in zip(SHAPES, zip(*history)):
        record("%d_bits/%s" % (bits, name), np.stack(values), atol=1e-4)

C.Communicator.finalize()
