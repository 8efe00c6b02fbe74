"""A correlation's weights by the direct method: for any filter gradient, and some matmuls."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

from gradloom.compiler.codegen.cpu.draft import Draft
from gradloom.compiler.codegen.cpu.products.register_tile import RegisterTile
from gradloom.compiler.codegen.cpu.products.tiling import even_part, rows_of, weight_tile
from gradloom.compiler.codegen.cpu.products.weight_blocks import WeightBlocks
from gradloom.compiler.codegen.loops.index import ZERO, Index, Position, ceil_div
from gradloom.compiler.codegen.regions.correlation import Correlation
from gradloom.compiler.ir.dims import hint

_WIDEST = 512


class DirectWeights(WeightBlocks):
    name = "direct_weights"

    def __init__(self, draft: Draft, problem: Correlation) -> None:
        machine, costs = draft.machine, draft.costs
        width = machine.target.lanes(problem.dtype)
        # A square block of sums restages the operands least.
        share = int(machine.l2_bytes * costs.weights_sums_l2)
        nbytes = min(max(share, costs.weights_sums_bytes), 2 * share)
        room = nbytes // (problem.taps * problem.dtype.itemsize)
        side = max(math.isqrt(room), room // problem.typical().columns)
        channels = even_part(problem.channels, min(side, _WIDEST), width)
        tile = weight_tile(problem, channels, machine)
        panel = tile.vectors * width
        panels = even_part(
            ceil_div(problem.columns, panel), min(room // channels, _WIDEST) // panel
        )
        super().__init__(draft, problem, tile, channels, panels)
        per_pixel = panel * problem.dtype.itemsize + 64 * problem.x.advance
        pixels = machine.l1_bytes * costs.weights_panel_l1 / per_pixel
        self.rows = rows_of(pixels, problem.x.steps)

    def tiles_per_step(self) -> int:
        return self.tile.count(self.problem, self.source_layout.channels) * self.panels

    def cycles_per_step(self) -> float:
        return self.tiles_per_step() * self.tile.cycles(self.costs)

    def cycles_per_task(self) -> float:
        return 0

    def multiply(self, first: Index, stop: Index, turn: Index) -> None:
        k, tile = self.k, self.tile
        for columns in self.panel_columns():
            for channel in k.range(0, self.source.channels_in(self.channel_block), tile.channels):
                for i in k.range(0, self.problem.y.taps, tile.taps_y):
                    for j in k.range(0, self.problem.x.taps, tile.taps_x):
                        self._multiply_tile(first, stop, (i, j, channel), columns, turn)

    def _multiply_tile(
        self, first: Index, stop: Index, corner: Position, columns: Sequence[Index], turn: Index
    ) -> None:
        tile, y, x = self.tile, self.problem.y, self.problem.x
        cells = [
            (corner[0] + i, corner[1] + j, corner[2] + c)
            for i, j, c in product(range(tile.taps_y), range(tile.taps_x), range(tile.channels))
        ]
        shifts = [self.source_layout.offset(i * y.dilation, j * x.dilation, c) for i, j, c in cells]
        sums = RegisterTile(self.k, self.problem.dtype, len(cells), len(columns))
        for row, step in self._pixels(first, stop, sums.unroll):
            source = self.source_layout.corner(first, row, step)
            result = self.result_layout.corner(first, row, step)
            sums.step(
                (self.source.memory.load(source + shift) for shift in shifts),
                [self.result.memory.load(result + column) for column in columns],
            )
        targets = [self.sum_offset(i * x.taps + j, c) for i, j, c in cells]
        sums.add_to(self.sums, targets, columns, turn)

    def _pixels(self, first: Index, stop: Index, unroll: int) -> Iterator[tuple[Index, Index]]:
        """Each row and step of a block."""
        steps, rate = self.problem.x.steps, self.fetch_rate
        if steps == 1:
            for number in self.prefetcher.paced_with_rest(stop - first, self.rows, unroll, rate):
                yield first + number, ZERO
            return
        for row in self.k.range(first, stop):
            for step in self.prefetcher.paced(steps, hint(steps), 1, rate):
                yield row, step
