"""A correlation's result by Winograd's method: a small matrix product for each of 36 points."""

import math
from collections.abc import Iterable, Iterator
from functools import partial

from gradloom.compiler.codegen.cpu.draft import Draft
from gradloom.compiler.codegen.cpu.products.packing import PackedWeights, pack_weights
from gradloom.compiler.codegen.cpu.products.register_tile import RegisterTile, accumulate
from gradloom.compiler.codegen.cpu.products.result_blocks import ResultBlocks
from gradloom.compiler.codegen.cpu.products.stage import StageLayout
from gradloom.compiler.codegen.cpu.products.tiling import even_part, expected_parts, tile_shapes
from gradloom.compiler.codegen.cpu.winograd import winograd_transforms
from gradloom.compiler.codegen.cpu.winograd.winograd_stage import (
    PointMatrices,
    TileGroup,
    tile_groups,
    transform_stage,
)
from gradloom.compiler.codegen.cpu.winograd.winograd_transforms import POINTS, SIDE
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import ZERO, Index, ceil_div, round_up, unflatten
from gradloom.compiler.codegen.loops.instructions import Expr
from gradloom.compiler.codegen.loops.loop_builder import LoopBuilder
from gradloom.compiler.codegen.regions.correlation import Correlation
from gradloom.compiler.ir.dims import Dim, hint, is_symbolic, maximum, minimum

_MOST_TILES = 32
"""In a block, unless one row has more."""


class WinogradResult(ResultBlocks):
    name = "winograd"

    def __init__(self, draft: Draft, problem: Correlation) -> None:
        machine, steps = draft.machine, hint(problem.x.steps)
        width = machine.target.lanes(problem.dtype)
        total, self._most_rows = ceil_div(problem.columns, width), max(_MOST_TILES // steps, 1)
        varies = is_symbolic(problem.x.steps)

        def cost(shape: tuple[int, int]) -> float:
            blocks = (self._most_rows * steps, ceil_div(self._most_rows, 2) * steps)
            count = sum(expected_parts(tiles, shape[0], varies) for tiles in blocks)
            return count * ceil_div(total, shape[1]) * draft.costs.tile_step(*shape)

        shapes = [(n, v) for v, most in tile_shapes(machine.target) for n in range(1, most + 1)]
        self._scalars, vectors = min(shapes, key=cost)
        tiles = _MOST_TILES if varies else self._most_rows * steps
        self._capacity = round_up(tiles, self._scalars)
        per_channel = POINTS * (tiles if varies else self._capacity) * problem.dtype.itemsize
        deepest = int(machine.l2_bytes * draft.costs.winograd_source_l2) // per_channel
        chunk = even_part(problem.channels, deepest, width)
        super().__init__(draft, StageLayout(problem, chunk, width, problem.x.steps), vectors)

    def row_counts(self) -> Iterable[int]:
        return range(1, self._most_rows + 1)

    def rows_for(self, steps: int) -> Dim:
        fitting = maximum(self._capacity // self.problem.x.steps, 1)
        return minimum(super().rows_for(steps), fitting)

    def multiply_cycles(self, rows: int, panels: int) -> float:
        tiles, channels = rows * self.problem.x.steps, self.problem.channels
        steps = POINTS * ceil_div(tiles, self._scalars) * panels * (channels + self.chunks)
        vectors = ceil_div(channels, self.width) + self.chunks * panels * self.vectors
        products = steps * self.costs.tile_step(self._scalars, self.vectors)
        weights = self._filter_cycles(channels * panels * self.vectors)
        return products + tiles * vectors * self.costs.winograd_transform + weights

    def _filter_cycles(self, vectors: int) -> float:
        """What a block spends on getting so many vectors of transformed filters."""
        nbytes = POINTS * vectors * self.machine.target.vector_bytes
        factor = 1 if nbytes < self.machine.l2_bytes else self.costs.winograd_far_factor
        return self.weight_cycles(nbytes) * factor

    def estimate(self) -> float:
        return super().estimate() + self._preparation_cycles()

    def _preparation_cycles(self) -> float:
        """To transform the weights, which is bound by the writing."""
        vectors = self.problem.groups * self.problem.channels * self.panels * self.vectors
        cycles = self.costs.winograd_filter_store * POINTS
        return cycles * vectors / self.machine.threads

    def steps_per_row(self) -> float:
        return POINTS * hint(self.problem.x.steps) / self._scalars * self.layout.channels

    def pack(self) -> None:
        draft, problem = self.draft, self.problem
        plain = pack_weights(draft, problem, self.vectors)
        # An odd depth keeps a channel's 36 values out of each other's cache sets.
        shape = (problem.groups, self.panels, POINTS, problem.channels | 1, self.panel)
        self._packed = PackedWeights(draft.workspace(problem.dtype, math.prod(shape)), shape)
        units = problem.groups * self.panels * problem.channels
        tasks = min(draft.tasks_for(1, self._preparation_cycles() * self.machine.threads), units)
        k = draft.launch("winograd_filter", tasks, problem.dtype)
        target = Memory.at(k, self._packed.place, problem.dtype)
        for unit in k.range(*k.share(k.argument(units), k.task, k.argument(tasks))):
            group, panel, channel = unflatten(unit, (0, self.panels, problem.channels))
            for vector in k.range(0, self.vectors):
                column = (panel * self.vectors + vector) * self.width + k.lane()
                for point, value in self._filter(k, plain, group, channel, column):
                    target.store(self._packed.offset(group, point, channel, column), value)

    def _filter(
        self, k: LoopBuilder, plain: PackedWeights, group: Index, channel: Index, column: Index
    ) -> Iterator[tuple[Index, Expr]]:
        """A vector of filters at each point."""
        problem, line = self.problem, winograd_transforms.evaluate
        source, taps = Memory.at(k, plain.place, problem.dtype), (problem.y.taps, problem.x.taps)

        def read(i: int, j: int) -> Expr:
            tap = i * taps[1] + j
            tap = problem.taps - 1 - tap if problem.y.backward else tap
            return source.load(plain.offset(group, Index.of(tap), channel, column))

        for i, j, value in winograd_transforms.in_two_dimensions(read, taps, line, line):
            yield (Index.of(i * SIDE + j), winograd_transforms.scaled(i, j, value))

    def _prepare_panel(self, panel: Index, chunk: Index) -> None:
        """Before the points are multiplied."""

    def _weights(self, point: Index, channel: Index, panel: Index, chunk: Index) -> list[Expr]:
        weights = Memory.at(self.k, self._packed.place, self.problem.dtype)
        deep, columns = chunk * self.layout.channels + channel, self.panel_columns(panel)
        return [weights.load(self._packed.offset(self.group, point, deep, x)) for x in columns]

    def allocate(self, rows: int) -> int:
        dtype = self.problem.dtype
        self._source = PointMatrices(self.k, dtype, self._capacity, self.layout.channels)
        self._products = PointMatrices(self.k, dtype, self._capacity, self.panel)
        return 0

    def multiply(self, first: Index, stop: Index, chunk: Index) -> None:
        steps, line = self.problem.x.steps, winograd_transforms.of_source
        for group in tile_groups(self.k, (first, stop), steps, self._capacity, self._scalars):
            transform_stage(self.k, self.stage, chunk, group, line, self._source)
            self._multiply_group(group, chunk)

    def _multiply_group(self, group: TileGroup, chunk: Index) -> None:
        k, tiles = self.k, group.count
        for panel in k.range(*self.span):
            self._prepare_panel(panel, chunk)
            for point in k.range(0, POINTS):
                for tile in k.range(0, tiles, self._scalars):
                    self._multiply_tile(point, tile, panel, chunk)
            for tile in k.range(0, tiles):
                for column in k.range(0, self.panel, self.width):
                    self._add_to_sums(group, tile, panel, column + k.lane(), chunk)

    def _multiply_tile(self, point: Index, first: Index, panel: Index, chunk: Index) -> None:
        source, tiles = self._source, [first + number for number in range(self._scalars)]
        sums = RegisterTile(self.k, self.problem.dtype, len(tiles), self.vectors)
        for channel in self.channels_in(chunk, sums.unroll):
            sums.step(
                (source.memory.load(source.offset(point, tile, channel)) for tile in tiles),
                self._weights(point, channel, panel, chunk),
            )
        targets = [self._products.offset(point, tile, 0) for tile in tiles]
        sums.add_to(self._products.memory, targets, self.panel_columns(ZERO), ZERO)

    def _add_to_sums(
        self, group: TileGroup, tile: Index, panel: Index, column: Index, chunk: Index
    ) -> None:
        y, x, products = self.problem.y, self.problem.x, self._products
        row, step = unflatten(group.start + tile, (0, x.steps))

        def read(i: int, j: int) -> Expr:
            return products.memory.load(products.offset(i * SIDE + j, tile, column))

        lines = (partial(winograd_transforms.moments, axis.tile) for axis in (y, x))
        for i, j, value in winograd_transforms.in_two_dimensions(read, (SIDE, SIDE), *lines):
            offset = self.sum_offset(
                row * y.tile + i, step * x.tile + j, panel * self.panel + column
            )
            accumulate(self.sums, offset, value, chunk)


class WinogradInCache(WinogradResult):
    """Each block transforms the filters for itself, a panel at a time.

    Transformed filters are four times the size. Where there are many and each meets few tiles,
    making them again costs less than bringing them from memory.
    """

    name = "winograd_in_cache"

    def _preparation_cycles(self) -> float:
        return 0

    def _filter_cycles(self, vectors: int) -> float:
        return vectors * self.costs.winograd_filter

    def pack(self) -> None:
        self._packed = pack_weights(self.draft, self.problem, self.vectors)

    def allocate(self, rows: int) -> int:
        self._filters = PointMatrices(self.k, self.problem.dtype, self.layout.channels, self.panel)
        return super().allocate(rows)

    def _prepare_panel(self, panel: Index, chunk: Index) -> None:
        k, filters = self.k, self._filters
        for channel in k.range(0, self.stage.channels_in(chunk)):
            for start in k.range(0, self.panel, self.width):
                deep, column = chunk * self.layout.channels + channel, start + k.lane()
                where = self.group, deep, panel * self.panel + column
                for point, value in self._filter(k, self._packed, *where):
                    filters.memory.store(filters.offset(point, channel, column), value)

    def _weights(self, point: Index, channel: Index, panel: Index, chunk: Index) -> list[Expr]:
        tap = point * self.problem.taps // POINTS
        self.fetch_next_weights(self._packed, (tap, channel, point % self.vectors), panel, chunk)
        filters = self._filters
        columns = self.panel_columns(ZERO)
        return [filters.memory.load(filters.offset(point, channel, x)) for x in columns]
