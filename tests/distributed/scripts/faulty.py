"""Trains without end, but for the fault that the argument gives rank 1."""

import itertools
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
from mindspore import Tensor, context, nn
from mindspore.communication import init, release

Path(f"pid_{os.getpid()}").touch()
fault = sys.argv[1] if os.environ["RANK_ID"] == "1" else None
if fault == "early":
    raise KeyError("before init")
init()
splits = [0] if fault == "buckets" else [1]
context.set_auto_parallel_context(parallel_mode="data_parallel", all_reduce_fusion_config=splits)
net = nn.Dense(3, 2, activation="tanh" if fault == "graph" else "relu")
optimizer = nn.SGD(net.trainable_params())
train = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer)
try:
    for step in itertools.count():
        batch = 2 + (fault is not None)
        train(Tensor(np.ones((batch, 3), np.float32)), Tensor(np.ones((batch, 2), np.float32)))
        if step == 0:
            print("stepped")
            continue
        if fault == "raise":
            raise ZeroDivisionError("in rank 1")
        elif fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        elif fault == "stall":
            time.sleep(1000)
        elif fault == "uneven":
            break
        elif fault == "exit":
            sys.exit(7)
        elif fault == "raise-exit":
            raise SystemExit(7)
        elif sys.argv[1].endswith("exit"):
            time.sleep(1000)
        elif sys.argv[1] == "stall":
            os.environ["GRADLOOM_TIMEOUT"] = "1"
finally:
    release()
