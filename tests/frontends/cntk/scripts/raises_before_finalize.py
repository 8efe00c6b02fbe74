"""One rank raises while the other trains, and both finalize on the way out."""

import cntk as C
import numpy as np

x, w = C.input_variable(2), C.parameter(2, init=0)
learner = C.distributed.data_parallel_distributed_learner(C.sgd([w], 0.1))
trainer = C.Trainer(None, C.reduce_sum(w * x), learner)
try:
    if C.Communicator.rank() == 1:
        raise KeyError("no such file list")
    trainer.train_minibatch({x: np.ones((1, 2), "f")})
finally:
    C.Communicator.finalize()
