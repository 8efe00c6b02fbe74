"""A correlation's result by the direct method: for any convolution, input gradient or matmul."""

import math
from collections.abc import Iterable, Iterator
from itertools import product

from gradloom.compiler.codegen.cpu.draft import Draft
from gradloom.compiler.codegen.cpu.products.packing import pack_weights
from gradloom.compiler.codegen.cpu.products.register_tile import RegisterTile
from gradloom.compiler.codegen.cpu.products.result_blocks import ResultBlocks
from gradloom.compiler.codegen.cpu.products.stage import StageLayout
from gradloom.compiler.codegen.cpu.products.tiling import even_part, part_counts, result_tile
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import (
    ZERO,
    Index,
    Position,
    ceil_div,
    round_up,
    unflatten,
)
from gradloom.compiler.codegen.regions.correlation import Correlation
from gradloom.compiler.ir.dims import hint

_DEEPEST_CHUNK = 512


class DirectResult(ResultBlocks):
    name = "direct"

    def __init__(self, draft: Draft, problem: Correlation) -> None:
        machine = draft.machine
        self._tile = tile = result_tile(problem, machine)
        self._runs = ceil_div(problem.x.steps, tile.pixels)
        width = machine.target.lanes(problem.dtype)
        per_channel = problem.taps * tile.vectors * machine.target.vector_bytes
        deepest = min(int(machine.l2_bytes * draft.costs.panel_l2) // per_channel, _DEEPEST_CHUNK)
        chunk = even_part(problem.channels, deepest, width)
        layout = StageLayout(problem, chunk, width, self._runs * tile.pixels)
        super().__init__(draft, layout, tile.vectors)
        nbytes = problem.taps * hint(problem.channels * problem.columns) * self.itemsize
        self._weights_are_far = nbytes > machine.l2_bytes * self.costs.unfetched_weights_l2

    def row_counts(self) -> Iterable[int]:
        """Small blocks of every size, and even shares of the rows, in whole tiles."""
        rows, runs = self.problem.rows, self._tile.runs
        shares = [round_up(ceil_div(rows, parts), runs) for parts in part_counts(rows)]
        return [*range(1, 9), *range(runs, 17 * runs, runs), *shares]

    def multiply_cycles(self, rows: int, panels: int) -> float:
        depth = self.problem.taps * self.problem.channels
        tiles = ceil_div(rows * self._runs, self._tile.runs) * panels
        weights = self.weight_cycles(panels * self.panel * depth * self.itemsize)
        return tiles * depth * self._tile.cycles(self.costs) + weights

    def steps_per_row(self) -> float:
        return hint(self._runs) / self._tile.runs * self.problem.taps * self.layout.channels

    def row_unit(self) -> int:
        return self._tile.runs // math.gcd(self._tile.runs, hint(self._runs))

    def pack(self) -> None:
        self._packed = pack_weights(self.draft, self.problem, self.vectors)

    def allocate(self, rows: int) -> int:
        return ceil_div(self._tile.runs, self._runs)

    def multiply(self, first: Index, stop: Index, chunk: Index) -> None:
        k, phases = self.k, (self.problem.y.phases, self.problem.x.phases)
        for panel in k.range(*self.span):
            for run in k.range(0, (stop - first) * self._runs, self._tile.runs):
                for phase in k.range(0, phases[0] * phases[1]):
                    self._multiply_tile(first, run, unflatten(phase, phases), panel, chunk)

    def _multiply_tile(
        self, first: Index, run: Index, phases: Position, panel: Index, chunk: Index
    ) -> None:
        problem, layout = self.problem, self.layout
        sources, targets = [], []
        for number, pixel in product(range(self._tile.runs), range(self._tile.pixels)):
            row, across = unflatten(run + number, (0, self._runs))
            step = across * self._tile.pixels + pixel
            sources.append(layout.corner(first, first + row, step))
            y, x = row * problem.y.phases + phases[0], step * problem.x.phases + phases[1]
            targets.append(self.sum_offset(y, x, ZERO))
        columns = self.panel_columns(panel)
        weights = Memory.at(self.k, self._packed.place, problem.dtype)
        sums = RegisterTile(self.k, problem.dtype, len(sources), len(columns))
        for tap, shift in self._taps(phases):
            for channel in self.channels_in(chunk, sums.unroll):
                here, deep = shift + layout.offset(0, 0, channel), chunk * layout.channels + channel
                if self._weights_are_far:
                    vector = run // self._tile.runs % self.vectors
                    self.fetch_next_weights(self._packed, (tap, channel, vector), panel, chunk)
                sums.step(
                    (self.stage.memory.load(source + here) for source in sources),
                    [weights.load(self._packed.offset(self.group, tap, deep, x)) for x in columns],
                )
        sums.add_to(self.sums, targets, columns, chunk)

    def _taps(self, phases: Position) -> Iterator[tuple[Index, Index]]:
        """Each tap that the phases use, and how far from a step's corner it reads."""
        k, y, x = self.k, self.problem.y, self.problem.x
        for i in k.range(0, y.taps):
            down, used = y.reach(phases[0], i)
            for _ in k.when(used):
                for j in k.range(0, x.taps):
                    across, used = x.reach(phases[1], j)
                    for _ in k.when(used):
                        yield i * x.taps + j, self.layout.offset(down, across, 0)
