"""Picks register tiles and cache blocks.

A tile shapes the code, so it never depends on the batch size. Blocks are arguments, and may.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from gradloom.compiler.codegen.cpu.cost_model import CostModel
from gradloom.compiler.codegen.cpu.target import Machine, Target
from gradloom.compiler.codegen.loops.index import ceil_div, round_up
from gradloom.compiler.codegen.regions.correlation import Correlation
from gradloom.compiler.ir import DType
from gradloom.compiler.ir.dims import Dim, is_symbolic, maximum

_MOST_POINTERS = 4
"""Runs of a tile that lie at unrelated addresses, each of which takes an integer register."""


def even_part(count: int, limit: int, multiple: int = 1) -> int:
    """The size, in multiples, of the fewest equal parts of at most `limit` that cover a count."""
    if is_symbolic(count):
        return max(limit // multiple, 1) * multiple
    if count <= limit:
        return count
    parts = ceil_div(count, max(limit // multiple, 1) * multiple)
    return round_up(ceil_div(count, parts), multiple)


def expected_parts(count: int, size: int, varies: bool) -> float:
    """How many of a size cover a count. If that varies, on average over the counts near it."""
    return (count + (size - 1) / 2) / size if varies else ceil_div(count, size)


def rows_of(steps: float, steps_per_row: Dim) -> Dim:
    """The rows, at least one, that come nearest to so many steps."""
    if not is_symbolic(steps_per_row):
        return max(round(steps / steps_per_row), 1)
    return maximum((round(steps) + steps_per_row // 2) // steps_per_row, 1)


def tile_shapes(target: Target, dtype: DType = DType.F32) -> Iterator[tuple[int, int]]:
    """Each number of vectors, with the most scalars that the registers then allow."""
    # Without the instruction, both sides of an integer product are held in two halves.
    halves = 1 if dtype.is_float or target.dot == "vnni" else 2
    for vectors in range(1, 6):
        if scalars := max(target.registers - halves * (vectors + halves), 0) // vectors:
            yield vectors, min(scalars, 28)


@dataclass(frozen=True)
class ResultTile:
    """Runs of adjacent pixels, by vectors of columns."""

    runs: int
    pixels: int
    vectors: int

    def cycles(self, costs: CostModel) -> float:
        return costs.tile_step(self.runs * self.pixels, self.vectors)


def result_tile(problem: Correlation, machine: Machine) -> ResultTile:
    target, costs = machine.target, machine.costs
    typical, width = problem.typical(), target.lanes(problem.dtype)
    steps, evenly_spaced = typical.x.steps, problem.x.steps == problem.y.steps == 1
    rows = costs.typical_pixels if evenly_spaced and not problem.batched else typical.y.steps

    @cache
    def runs(pixels: int) -> int:
        in_a_row = expected_parts(steps, pixels, is_symbolic(problem.x.steps))
        return round(costs.typical_batch * rows * in_a_row)

    @cache
    def panels(vectors: int) -> float:
        return expected_parts(typical.columns, vectors * width, is_symbolic(problem.columns))

    def cost(tile: ResultTile) -> float:
        return ceil_div(runs(tile.pixels), tile.runs) * panels(tile.vectors) * tile.cycles(costs)

    tiles = [
        ResultTile(runs, pixels, vectors)
        for vectors, scalars in tile_shapes(target, problem.dtype)
        for pixels in range(min(scalars, steps), 0, -1)
        for runs in range(1, scalars // pixels + 1)
        if runs <= _MOST_POINTERS or evenly_spaced
    ]
    return min(tiles, key=cost)


@dataclass(frozen=True)
class WeightTile:
    """Taps and channels, by vectors of columns."""

    taps_y: int
    taps_x: int
    channels: int
    vectors: int

    def cycles(self, costs: CostModel) -> float:
        return costs.tile_step(self.taps_y * self.taps_x * self.channels, self.vectors)

    def count(self, problem: Correlation, channels: int) -> int:
        """How many cover all the taps of some channels."""
        return problem.taps // (self.taps_y * self.taps_x) * ceil_div(channels, self.channels)


def weight_tile(problem: Correlation, channels: int, machine: Machine) -> WeightTile:
    target, costs = machine.target, machine.costs
    typical, width = problem.typical().columns, target.lanes(problem.dtype)

    def cost(tile: WeightTile) -> float:
        panels = expected_parts(typical, tile.vectors * width, is_symbolic(problem.columns))
        return tile.count(problem, channels) * panels * tile.cycles(costs)

    tiles = [
        WeightTile(taps_y, taps_x, count, vectors)
        for vectors, scalars in tile_shapes(target)
        for taps_y in _divisors(problem.y.taps)
        for taps_x in _divisors(problem.x.taps)[::-1]
        for count in range(1, min(scalars // (taps_y * taps_x), channels) + 1)
    ]
    return min(tiles, key=cost)


def _divisors(number: int) -> list[int]:
    return [n for n in range(1, number + 1) if number % n == 0]


def part_counts(count: int, fewest: int = 1) -> list[int]:
    """Some numbers of parts worth trying for a count."""
    steps = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
    return sorted({min(n, count) for step in steps for n in (step, step * fewest) if n >= fewest})


def makespan(units: int, cycles: float, machine: Machine) -> float:
    return math.ceil(units / machine.threads) * cycles
