"""A bucket of several pieces arrives although its rank never waits for it."""

import time

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Node
from gradloom.runtime.comm.world import world
from gradloom.runtime.system import resources

alone = resources.thread_count()
world.join()
assert resources.thread_count() == max(alone // 2, 1)
bucket = np.ones(5_000_000, np.float32)
transfer = world.start(Node(ops.AllReduceStart(2), (), ()), bucket)
while not transfer.future.done():
    time.sleep(0.01)
assert (bucket == 2).all()
