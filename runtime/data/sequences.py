"""One stream's sequences of vectors, stored end to end."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.runtime.data.sparse import Rows, SparseArray


def first_places(counts: Array) -> Array:
    """Where each run starts, if runs of these lengths lie end to end."""
    places: Array = np.cumsum(counts) - counts
    return places


def ranges(starts: Array, counts: Array) -> Array:
    """The numbers of each range, one range after another."""
    numbers: Array = np.repeat(starts - first_places(counts), counts)
    numbers += np.arange(len(numbers))
    return numbers


@dataclass(frozen=True)
class Sequences:
    """Steps keep only the values that were given, so that memory follows the size of the file."""

    width: int
    lengths: Array
    """The steps in each sequence."""
    counts: Array
    """The values in each step."""
    values: Array
    indices: Array | None = None
    """Each value's place in its step. Without them, values fill the step from its start."""

    @staticmethod
    def joined(parts: Sequence["Sequences"]) -> "Sequences":
        indices = [part.indices for part in parts if part.indices is not None]
        return Sequences(
            parts[0].width,
            np.concatenate([part.lengths for part in parts]),
            np.concatenate([part.counts for part in parts]),
            np.concatenate([part.values for part in parts]),
            np.concatenate(indices) if indices else None,
        )

    def steps(self, chosen: Array) -> Rows:
        """The steps of the chosen sequences. They are sparse if they were given with indices."""
        steps = ranges(self._first_steps[chosen], self.lengths[chosen])
        if self.indices is None and len(self.values) == len(self.counts) * self.width:
            return self.values.reshape(-1, self.width).take(steps, 0)
        if self.indices is not None and self._is_one_hot:
            indices = self.indices.take(steps).astype(np.int32)
            return SparseArray(indices[:, None], self.values.take(steps)[:, None], self.width)
        counts = self.counts[steps]
        taken = ranges(self._first_values[steps], counts)
        values = self.values.take(taken)
        if self.indices is not None:
            return SparseArray.from_runs(counts, self.indices.take(taken), values, self.width)
        dense = np.zeros((len(steps), self.width), values.dtype)
        dense[np.arange(self.width) < counts[:, None]] = values
        return dense

    @cached_property
    def _is_one_hot(self) -> bool:
        return bool((self.counts == 1).all())

    @cached_property
    def _first_steps(self) -> Array:
        return first_places(self.lengths)

    @cached_property
    def _first_values(self) -> Array:
        return first_places(self.counts)
