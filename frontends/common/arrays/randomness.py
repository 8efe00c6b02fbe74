"""Random numbers whose position in the stream is state, so that every step draws new ones."""

import math
import secrets

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Shape, Value
from gradloom.frontends.common.tracing.trace import read_state, write_state
from gradloom.runtime import State


class RandomStream:
    def __init__(self, seed: int | None = None) -> None:
        self._seed = State(np.zeros((), np.uint32))
        self._counter = State(np.zeros((), np.uint32))
        self.restart(secrets.randbits(32) if seed is None else seed)

    def restart(self, seed: int) -> None:
        self.seek(seed, 0)

    def seek(self, seed: int, draws: int) -> None:
        self._seed.write(np.array(seed % 2**32, np.uint32))
        self._counter.write(np.array(draws % 2**32, np.uint32))

    def position(self) -> tuple[int, int]:
        """The arguments of `seek`."""
        return int(self._seed.read()), int(self._counter.read())

    def uniform(self, shape: Shape) -> Value:
        """float32 values in [0, 1)."""
        counter = read_state(self._counter, "random_counter")
        write_state(self._counter, counter + 1)
        return ops.RandomUniform(shape)(read_state(self._seed, "random_seed"), counter)

    def normal(self, shape: Shape) -> Value:
        """By the Box-Muller transform."""
        radius = ops.sqrt(ops.log(1 - self.uniform(shape)) * -2)
        return radius * ops.Cos()(self.uniform(shape) * math.tau)
