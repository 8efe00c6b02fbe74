"""Short sequences one after another in a lane of a loop, so that little of it is padding."""

import heapq
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, DType, Value
from gradloom.frontends.cntk._graph.rules import SequenceSteps


def assign_lanes(lengths: Array) -> tuple[int, Array]:
    """How many lanes there are, and each sequence's first cell in a grid of (turn, lane).

    A lane is as long as the longest sequence. From long to short, each goes to the emptiest.
    """
    longest = int(lengths.max(initial=0))
    if 2 * lengths.min(initial=longest) > longest:
        return len(lengths), np.arange(len(lengths), dtype=np.int32)
    used: list[tuple[int, int]] = []
    places, order = [], np.argsort(-lengths, kind="stable")
    for length in lengths[order].tolist():
        fits = used and used[0][0] + length <= longest
        turn, lane = heapq.heappop(used) if fits else (0, len(used))
        heapq.heappush(used, (turn + length, lane))
        places.append(turn * len(lengths) + lane)
    turns, lanes = np.divmod(places, len(lengths))
    cells = np.empty(len(lengths), np.int32)
    cells[order] = turns * len(used) + lanes
    return len(used), cells


@dataclass(frozen=True)
class Lanes:
    steps: SequenceSteps
    count: int
    first_cells: Value

    @cached_property
    def _cells(self) -> Value:
        """For each row."""
        return self.steps.repeated(self.first_cells) + self.steps.numbers * self.count

    def _in_cells(self, numbers: Value) -> Value:
        """A number for each row, in the grid. Cells of padding get 0."""
        flat = ops.ScatterAdd(self.steps.longest * self.count)(numbers, self._cells)
        return ops.reshape(flat, (self.steps.longest, self.count))

    def padded(self, x: Value) -> Value:
        """(turn, lane, ...). Padding has the first row, since zeros may be outside a domain."""
        return ops.Gather()(x, self._in_cells(ops.Iota(self.steps.rows)()))

    def packed(self, x: Value) -> Value:
        return ops.Gather()(ops.reshape(x, (x.shape[0] * self.count, *x.shape[2:])), self._cells)

    def goes_on(self, *, backwards: bool) -> Value:
        """Whether a cell takes its state from the turn before. Padding never does."""
        steps = self.steps
        first = steps.repeated(steps.lengths) - 1 if backwards else 0
        return self._in_cells(ops.cast(~ops.equal(steps.numbers, first), DType.I32)) > 0
