"""Generators: streams of random numbers that a script seeds, saves and restores."""

import secrets
from typing import Self

import numpy as np

from gradloom.frontends.common.arrays.basics.randomness import RandomStream
from gradloom.frontends.common.script.location import bad_type, bad_value
from gradloom.frontends.common.tracing.trace import current_frame
from gradloom.frontends.mindspore._core import checks
from gradloom.frontends.mindspore._core.tensors import Tensor

_WORD = 2**32


class Generator:
    """Its numbers follow from the low 32 bits of its seed, and from how often it has drawn."""

    _high_bits = 0

    def __init__(self) -> None:
        self._stream = RandomStream(0)
        self.manual_seed(0)  # One that is made in a compiled function starts anew on each call.

    def _move(self, seed: int, draws: int) -> None:
        self._high_bits = seed - seed % _WORD
        self._stream.seek_in_order(seed, draws)

    def manual_seed(self, seed: int) -> Self:
        if checks.whole("seed", seed, -(2**63)) >= 2**63:
            raise bad_value(f"the seed {seed} does not fit in 64 bits")
        self._move(int(seed), 0)
        return self

    def seed(self) -> int:
        """Start from a seed that the system picks, and give that."""
        if frame := current_frame():
            frame.trace.note_effect("asks the system for a seed")
        self.manual_seed(seed := secrets.randbits(32))
        return seed

    def initial_seed(self) -> int:
        return self._high_bits + self._stream.position_in_order()[0]

    def get_state(self) -> Tensor:
        """The seed and the number of draws, as the bytes of two 64-bit integers."""
        words = np.array([self.initial_seed(), self._stream.position_in_order()[1]], "<i8")
        return Tensor(words.view(np.uint8))

    def set_state(self, state: Tensor) -> None:
        array = state._contents() if isinstance(state, Tensor) else None
        if array is None or array.dtype != np.uint8 or array.shape != (16,):
            raise bad_type("a generator's state is a tensor of 16 bytes, from get_state()")
        self._move(*np.frombuffer(array.tobytes(), "<i8").tolist())


default_generator = Generator()
"""Of every op that is given neither a seed nor a generator."""
