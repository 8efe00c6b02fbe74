"""Weights laid out in the order that a register tile reads them."""

import math
from dataclasses import dataclass
from functools import partial

from gradloom.compiler.codegen.cpu.draft import Draft
from gradloom.compiler.codegen.cpu.sweeps.transpose import lanes_from, read_transposed
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import Index, ceil_div, flatten, round_up, unflatten
from gradloom.compiler.codegen.loops.instructions import Expr, Workspace
from gradloom.compiler.codegen.regions.correlation import Correlation
from gradloom.compiler.ir.dims import minimum


@dataclass(frozen=True)
class PackedWeights:
    """[group][panel][tap][channel][column in the panel]. The padding is never written."""

    place: Workspace
    shape: tuple[int, int, int, int, int]

    def offset(self, group: Index, tap: Index, channel: Index, column: Index) -> Index:
        panel, within = unflatten(column, (self.shape[1], self.shape[4]))
        return flatten((group, panel, tap, channel, within), self.shape)


def pack_weights(draft: Draft, problem: Correlation, vectors: int) -> PackedWeights:
    """Add a launch that computes the weights and packs them in panels of so many vectors."""
    width = draft.machine.target.lanes(problem.dtype)
    transposing = problem.weights_by_channel and problem.typical().channels >= width // 2
    panel, depth = vectors * width, round_up(problem.channels, width if transposing else 1)
    shape = problem.groups, ceil_div(problem.columns, panel), problem.taps, depth, panel
    packed = PackedWeights(draft.workspace(problem.dtype, math.prod(shape)), shape)

    strips = ceil_div(problem.columns if transposing else problem.channels, width)
    units = problem.groups * problem.taps * strips
    tasks = minimum(draft.tasks_for(math.prod(shape), 1 / 2), units)
    k = draft.launch("pack", tasks, problem.dtype)
    target = Memory.at(k, packed.place, problem.dtype)
    for unit in k.range(*k.share(k.argument(units), k.task, k.argument(tasks))):
        group, tap, strip = unflatten(unit, (problem.groups, problem.taps, strips))
        first = strip * width

        def read(channel: Index, column: Index, group: Index = group, tap: Index = tap) -> Expr:
            i, j = unflatten(tap, (problem.y.taps, problem.x.taps))
            return problem.weights.read(k, draft.body, group, i, j, channel, column)

        if transposing:
            for top in k.range(0, problem.channels, width):
                channels = top + lanes_from(k, top, problem.channels)
                square = read_transposed(k, partial(read, channels), first, problem.columns)
                for number, vector in enumerate(square):
                    target.store(packed.offset(group, tap, top + number, first + k.lane()), vector)
        else:
            for column in k.vectors(problem.columns):
                for channel in k.range(first, k.min(first + width, problem.channels)):
                    target.store(packed.offset(group, tap, channel, column), read(channel, column))
    return packed
