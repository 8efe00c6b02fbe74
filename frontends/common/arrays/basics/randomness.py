"""Random numbers whose position in the stream is state, so that every step draws new ones."""

import math
import secrets

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, Shape, Value
from gradloom.frontends.common.tracing.executables import contents
from gradloom.frontends.common.tracing.known import Known
from gradloom.frontends.common.tracing.trace import current_frame, read_state, write_state
from gradloom.runtime import State
from gradloom.runtime.data import draws as pipeline_draws
from gradloom.runtime.system import forks

_SEED_STRIDE = 0x9E3779B9
"""Its multiples lead far from the small seeds that scripts choose."""


class RandomStream:
    _start = 0
    """The seed, but for `move_apart`."""

    def __init__(self, seed: int | None = None) -> None:
        self._seed = State(np.zeros((), np.uint32))
        self._counter = State(np.zeros((), np.uint32))
        self.restart(secrets.randbits(32) if seed is None else seed)

    def restart(self, seed: int) -> None:
        self.seek(seed, 0)

    def seek(self, seed: int, draws: int) -> None:
        self._start = seed % 2**32
        self._seed.write(_word(seed))
        self._counter.write(_word(draws))

    def move_apart(self, key: int) -> None:
        """For a data worker's copy of the stream, from which compiled functions draw."""
        self._seed.write(_word(self._start ^ key))
        self._counter.write(_word(key >> 32))

    def position(self) -> tuple[int, int]:
        """The arguments of `seek`."""
        return int(self._seed.read()), int(self._counter.read())

    def seek_in_order(self, seed: int, draws: int) -> None:
        """As `seek`. In a trace it happens on every run, between the draws before and after it."""
        if not current_frame():
            return self.seek(seed, draws)
        write_state(self._seed, Known(_word(seed)), "random_seed")
        return write_state(self._counter, Known(_word(draws)), "random_counter")

    def position_in_order(self) -> tuple[int, int]:
        """As `position`, but after the draws that a running trace has made so far."""
        return int(contents(read_state(self._seed))), int(contents(read_state(self._counter)))

    def uniform(self, shape: Shape) -> Value:
        """float32 values in [0, 1)."""
        return ops.RandomUniform(shape)(*self._next())

    def uniforms(self, shape: Shape, count: int) -> list[Value]:
        """What `uniform` gives, and independent others, in one step of the stream."""
        seed, counter = self._next()
        seeds = [seed, *(seed ^ Known(_word(n * _SEED_STRIDE)) for n in range(1, count))]
        return [ops.RandomUniform(shape)(x, counter) for x in seeds]

    def _next(self) -> tuple[Value, ...]:
        """The seed and the counter for one draw."""
        if not current_frame():
            return tuple(Known(_word(x)) for x in self._next_eagerly())
        counter = read_state(self._counter, "random_counter")
        write_state(self._counter, counter + 1)
        return read_state(self._seed, "random_seed"), counter

    def _next_eagerly(self) -> tuple[int, int]:
        """A data pipeline leaves the position alone, as it runs beside the network that uses it."""
        if (key := pipeline_draws.op_key()) is not None:
            return self._start ^ key, key >> 32
        with forks.BOOKKEEPING:
            seed, draws = self.position()
            self._counter.write(_word(draws + 1))
        return seed, draws

    def normal(self, shape: Shape) -> Value:
        """By the Box-Muller transform."""
        radius = ops.sqrt(ops.log(1 - self.uniform(shape)) * -2)
        return radius * ops.Cos()(self.uniform(shape) * math.tau)


def _word(number: int) -> Array:
    return np.array(number % 2**32, np.uint32)
