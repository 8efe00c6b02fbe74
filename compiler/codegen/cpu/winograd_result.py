"""A correlation's result by Winograd's method: a small matrix product for each of 36 points."""

import math
from collections.abc import Iterable
from functools import partial

from gradloom.compiler.codegen.cpu import winograd
from gradloom.compiler.codegen.cpu.assembly import Assembly
from gradloom.compiler.codegen.cpu.correlation import Correlation
from gradloom.compiler.codegen.cpu.packing import PackedWeights, pack_weights
from gradloom.compiler.codegen.cpu.register_tile import RegisterTile, accumulate
from gradloom.compiler.codegen.cpu.result_blocks import ResultBlocks
from gradloom.compiler.codegen.cpu.stage import StageLayout
from gradloom.compiler.codegen.cpu.tiling import even_part, tile_cycles, tile_shapes
from gradloom.compiler.codegen.cpu.winograd_stage import PointMatrices, transform_stage
from gradloom.compiler.codegen.index import ZERO, Index, ceil_div, round_up, unflatten
from gradloom.compiler.codegen.loops import Expr
from gradloom.compiler.codegen.memory import Memory

_MOST_TILES = 32
"""In a block, unless one row has more."""
_SOURCE_SHARE = 0.3
"""Of the second cache, for a chunk of the transformed source."""


class WinogradResult(ResultBlocks):
    name = "winograd"

    def __init__(self, assembly: Assembly, problem: Correlation) -> None:
        machine, steps = assembly.machine, problem.x.steps
        width = machine.target.lanes(problem.dtype)
        total, self._most_rows = ceil_div(problem.columns, width), max(_MOST_TILES // steps, 1)

        def cost(shape: tuple[int, int]) -> float:
            blocks = (self._most_rows * steps, ceil_div(self._most_rows, 2) * steps)
            count = sum(ceil_div(tiles, shape[0]) for tiles in blocks) * ceil_div(total, shape[1])
            return count * tile_cycles(*shape)

        shapes = [(n, v) for v, most in tile_shapes(machine.target) for n in range(1, most + 1)]
        self._scalars, vectors = min(shapes, key=cost)
        self._capacity = round_up(self._most_rows * steps, self._scalars)
        per_channel = winograd.POINTS * self._capacity * problem.dtype.itemsize
        deepest = int(machine.l2_bytes * _SOURCE_SHARE) // per_channel
        chunk = even_part(problem.channels, deepest, width)
        super().__init__(assembly, StageLayout(problem, chunk, width, steps), vectors)

    def row_counts(self) -> Iterable[int]:
        return range(1, self._most_rows + 1)

    def multiply_cycles(self, rows: int, panels: int) -> float:
        tiles, channels = rows * self.problem.x.steps, self.problem.channels
        steps = winograd.POINTS * ceil_div(tiles, self._scalars) * panels * (channels + self.chunks)
        vectors = ceil_div(channels, self.width) + self.chunks * panels * self.vectors
        weights = self.weight_cycles(
            winograd.POINTS * channels * panels * self.panel * self.itemsize
        )
        products = steps * tile_cycles(self._scalars, self.vectors)
        return products + tiles * vectors * winograd.TRANSFORM_CYCLES + weights

    def estimate(self) -> float:
        return super().estimate() + self._preparation_cycles()

    def _preparation_cycles(self) -> float:
        """To transform the weights, which is bound by the writing."""
        vectors = self.problem.groups * self.problem.channels * self.panels * self.vectors
        return 10 * winograd.POINTS * vectors / self.machine.threads

    def steps_per_row(self) -> float:
        return winograd.POINTS * self.problem.x.steps / self._scalars * self.layout.channels

    def pack(self) -> None:
        assembly, problem = self.assembly, self.problem
        plain = pack_weights(assembly, problem, self.vectors)
        # An odd depth keeps a channel's 36 values out of each other's cache sets.
        shape = problem.groups, self.panels, winograd.POINTS, problem.channels | 1, self.panel
        self._packed = PackedWeights(assembly.workspace(problem.dtype, math.prod(shape)), shape)
        units = problem.groups * self.panels * problem.channels
        tasks = min(assembly.tasks_for(self._preparation_cycles() * self.machine.threads), units)
        k = assembly.launch("winograd_filter", tasks, problem.dtype)
        source, target = (Memory.at(k, x.place, problem.dtype) for x in (plain, self._packed))
        taps = problem.y.taps, problem.x.taps

        def transform(group: Index, channel: Index, column: Index) -> None:
            def read(i: int, j: int) -> Expr:
                tap = i * taps[1] + j
                tap = problem.taps - 1 - tap if problem.y.backward else tap
                return source.load(plain.offset(group, Index.of(tap), channel, column))

            line = winograd.evaluate
            for i, j, value in winograd.in_two_dimensions(read, taps, line, line):
                offset = self._packed.offset(
                    group, Index.of(i * winograd.SIDE + j), channel, column
                )
                target.store(offset, winograd.scaled(i, j, value))

        for unit in k.range(*k.share(k.argument(units), k.task, k.argument(tasks))):
            group, panel, channel = unflatten(unit, (0, self.panels, problem.channels))
            for vector in k.range(0, self.vectors):
                transform(group, channel, (panel * self.vectors + vector) * self.width + k.lane())

    def allocate(self, rows: int) -> int:
        dtype = self.problem.dtype
        self._source = PointMatrices(self.k, dtype, self._capacity, self.layout.channels)
        self._products = PointMatrices(self.k, dtype, self._capacity, self.panel)
        return 0

    def multiply(self, first: Index, stop: Index, chunk: Index) -> None:
        k, tiles = self.k, (stop - first) * self.problem.x.steps
        transform_stage(k, self.stage, chunk, (first, stop), winograd.of_source, self._source)
        for panel in k.range(*self.span):
            for point in k.range(0, winograd.POINTS):
                for tile in k.range(0, tiles, self._scalars):
                    self._multiply_tile(point, tile, panel, chunk)
            for tile in k.range(0, tiles):
                for column in k.range(0, self.panel, self.width):
                    self._add_to_sums(tile, panel, column + k.lane(), chunk)

    def _multiply_tile(self, point: Index, first: Index, panel: Index, chunk: Index) -> None:
        source, columns = self._source, self.panel_columns(panel)
        tiles = [first + number for number in range(self._scalars)]
        weights = Memory.at(self.k, self._packed.place, self.problem.dtype)
        sums = RegisterTile(self.k, self.problem.dtype, len(tiles), len(columns))
        for channel in self.channels_in(chunk, sums.unroll):
            deep = chunk * self.layout.channels + channel
            sums.step(
                (source.memory.load(source.offset(point, tile, channel)) for tile in tiles),
                [weights.load(self._packed.offset(self.group, point, deep, x)) for x in columns],
            )
        targets = [self._products.offset(point, tile, 0) for tile in tiles]
        sums.add_to(self._products.memory, targets, self.panel_columns(ZERO), ZERO)

    def _add_to_sums(self, tile: Index, panel: Index, column: Index, chunk: Index) -> None:
        y, x, products = self.problem.y, self.problem.x, self._products
        row, step = unflatten(tile, (0, x.steps))

        def read(i: int, j: int) -> Expr:
            return products.memory.load(products.offset(i * winograd.SIDE + j, tile, column))

        lines = (partial(winograd.moments, axis.tile) for axis in (y, x))
        for i, j, value in winograd.in_two_dimensions(read, (winograd.SIDE, winograd.SIDE), *lines):
            offset = self.sum_offset(
                row * y.tile + i, step * x.tile + j, panel * self.panel + column
            )
            accumulate(self.sums, offset, value, chunk)
