"""A correlation's weights by the adjoint of Winograd's method.

Both operands are transformed, their products are summed over all tiles for each of the 36 points,
and only the sums are transformed back.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from gradloom.compiler.codegen.cpu.draft import Draft
from gradloom.compiler.codegen.cpu.products.register_tile import RegisterTile
from gradloom.compiler.codegen.cpu.products.tiling import even_part, rows_of, weight_tile
from gradloom.compiler.codegen.cpu.products.weight_blocks import WeightBlocks
from gradloom.compiler.codegen.cpu.winograd import winograd_transforms
from gradloom.compiler.codegen.cpu.winograd.winograd_stage import (
    PointMatrices,
    TileGroup,
    tile_groups,
    transform_stage,
)
from gradloom.compiler.codegen.cpu.winograd.winograd_transforms import POINTS, SIDE
from gradloom.compiler.codegen.loops.index import Index, ceil_div, round_up
from gradloom.compiler.codegen.loops.instructions import Expr
from gradloom.compiler.codegen.regions.correlation import Correlation, SpatialAxis
from gradloom.compiler.ir.dims import hint, is_symbolic

_TILES = 28
"""Staged at a time: enough to repay a pass over the sums."""


class WinogradWeights(WeightBlocks):
    name = "winograd_weights"

    def __init__(self, draft: Draft, problem: Correlation) -> None:
        machine = draft.machine
        width = machine.target.lanes(problem.dtype)
        room = int(machine.l2_bytes * draft.costs.winograd_sums_l2) // (
            POINTS * problem.dtype.itemsize
        )
        channels = even_part(problem.channels, math.isqrt(room), width)
        columns = even_part(problem.columns, room // channels, width)
        block = replace(problem, y=SpatialAxis(), x=SpatialAxis(), columns=columns)
        tile = weight_tile(block, channels, machine)
        super().__init__(draft, problem, tile, channels, ceil_div(columns, tile.vectors * width))
        self.rows = rows_of(_TILES, problem.x.steps)
        self._capacity = hint(self.rows * problem.x.steps)
        if is_symbolic(problem.x.steps):
            self._capacity = max(self._capacity, _TILES * 3 // 2)

    def tiles_per_step(self) -> int:
        return POINTS * ceil_div(self.source_layout.channels, self.tile.channels) * self.panels

    def cycles_per_step(self) -> float:
        vectors = (
            ceil_div(self.source_layout.channels, self.width) + self.panels * self.tile.vectors
        )
        steps = self.costs.winograd_weights_factor * self.tiles_per_step()
        return steps * self.tile.cycles(self.costs) + vectors * self.costs.winograd_transform

    def cycles_per_task(self) -> float:
        vectors = self.source_layout.channels * self.panels * self.tile.vectors
        return vectors * self.costs.winograd_transform

    def allocate(self) -> None:
        channels, columns = self.source_layout.channels, self.result_layout.channels
        matrices = partial(PointMatrices, self.k, self.problem.dtype)
        self._source = matrices(self._capacity, channels)
        self._result = matrices(self._capacity, columns)
        self._products = matrices(round_up(channels, self.tile.channels), columns)

    def multiply(self, first: Index, stop: Index, turn: Index) -> None:
        for group in tile_groups(self.k, (first, stop), self.problem.x.steps, self._capacity):
            self._multiply_group(group, turn + group.start)

    def _multiply_group(self, group: TileGroup, turn: Index) -> None:
        k, channels = self.k, self.source.channels_in(self.channel_block)
        transform_stage(
            k, self.source, self.channel_block, group, winograd_transforms.of_source, self._source
        )
        transform_stage(
            k, self.result, self.column_block, group, winograd_transforms.evaluate, self._result
        )
        for point in k.range(0, POINTS):
            for columns in self.panel_columns():
                for channel in k.range(0, channels, self.tile.channels):
                    self._multiply_tile(point, group.count, channel, columns, turn)

    def _multiply_tile(
        self, point: Index, tiles: Index, first: Index, columns: Sequence[Index], turn: Index
    ) -> None:
        source, result, steps = self._source, self._result, self.problem.x.steps
        channels = [first + number for number in range(self.tile.channels)]
        sums = RegisterTile(self.k, self.problem.dtype, len(channels), len(columns))
        unroll = 1 if is_symbolic(steps) else math.gcd(sums.unroll, steps)
        for tile in self.prefetcher.paced(tiles, self._capacity, unroll, self.fetch_rate):
            sums.step(
                (source.memory.load(source.offset(point, tile, channel)) for channel in channels),
                [result.memory.load(result.offset(point, tile, column)) for column in columns],
            )
        targets = [self._products.offset(point, channel, 0) for channel in channels]
        sums.add_to(self._products.memory, targets, columns, turn)

    def conclude(self) -> None:
        k = self.k
        for channel in k.range(0, self.source.channels_in(self.channel_block)):
            for column in k.range(0, self.result.channels_in(self.column_block), self.width):
                self._transform_back(channel, column + k.lane())

    def _transform_back(self, channel: Index, column: Index) -> None:
        y, x, products = self.problem.y, self.problem.x, self._products

        def read(i: int, j: int) -> Expr:
            offset = products.offset(i * SIDE + j, channel, column)
            return winograd_transforms.scaled(i, j, products.memory.load(offset))

        lines = (partial(winograd_transforms.moments, axis.taps) for axis in (y, x))
        for i, j, value in winograd_transforms.in_two_dimensions(read, (SIDE, SIDE), *lines):
            self.sums.store(self.sum_offset(Index.of(i * x.taps + j), channel) + column, value)
