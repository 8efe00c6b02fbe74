"""The kernel that computes a correlation's weights, by summing over every pixel.

A task takes a block of channels and of columns for a share of the rows. It stages both operands a
few rows at a time and adds register tiles into its own partial sums. A loop nest then adds the
shares together and runs the ops that follow, such as the optimizer's update.
"""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from gradloom.compiler.codegen.builder import LoopBuilder
from gradloom.compiler.codegen.cpu.assembly import Assembly
from gradloom.compiler.codegen.cpu.correlation import Correlation
from gradloom.compiler.codegen.cpu.direct import accumulate, multiply_add
from gradloom.compiler.codegen.cpu.loop_nest import loop_nest
from gradloom.compiler.codegen.cpu.stage import Stage, StageLayout, spread
from gradloom.compiler.codegen.cpu.sweep import sweep
from gradloom.compiler.codegen.cpu.tiling import even_part, makespan, part_counts, weight_tile
from gradloom.compiler.codegen.elements import Elements
from gradloom.compiler.codegen.index import (
    ZERO,
    Index,
    Position,
    ceil_div,
    flatten,
    round_up,
    unflatten,
)
from gradloom.compiler.codegen.loops import Expr, Workspace
from gradloom.compiler.codegen.memory import Memory
from gradloom.compiler.ir import Value

_SUMS = float(os.environ.get("T_SUMS", 0.3))
_L1 = float(os.environ.get("T_L1", 0.7))
_BAND = int(os.environ.get("T_GBAND", 8))


@dataclass(frozen=True)
class _Sharing:
    row_parts: int
    column_parts: int


def add_shares(
    assembly: Assembly,
    weights: Value,
    place: Workspace,
    shares: int,
    size: int,
    offset: Callable[[Position], Index],
) -> None:
    """Add the launch that sums the shares of each weight, and computes the region's results."""

    def given(k: LoopBuilder, at: Position) -> Mapping[Value, Expr]:
        partials, where = Memory.at(k, place, weights.dtype, constant=True), offset(at)
        total = k.variable(partials.load(where), k.width)
        for share in k.range(1, k.argument(shares)):
            total.set(total.get() + partials.load(k.product(share, k.argument(size)) + where))
        return {weights: total.get()}

    loop_nest(assembly, given)


class _WeightGradient:
    def __init__(self, assembly: Assembly, problem: Correlation) -> None:
        self.assembly, self.problem, machine = assembly, problem, assembly.machine
        self.width = width = machine.target.lanes(problem.dtype)
        # A square block of sums restages the operands least.
        room = int(machine.l2_bytes * _SUMS) // (problem.taps * problem.dtype.itemsize)
        side = max(math.isqrt(room), room // problem.columns)
        channels = even_part(problem.channels, min(side, 512), width)
        self.tile = tile = weight_tile(problem, channels, machine.target)
        self.layout = StageLayout(problem, channels, width, problem.x.steps)
        self.panel = tile.vectors * width
        self.panels = ceil_div(problem.columns, self.panel)
        self.most_panels = min(max(min(room // channels, 512) // self.panel, 1), self.panels)
        self.channel_blocks = ceil_div(problem.channels, channels)
        self.shape = (
            problem.groups,
            self.channel_blocks,
            problem.taps,
            round_up(channels, tile.channels),
            spread(self.panels * self.panel, width),
        )
        # A block's panel, and the line of each pixel that a tile reads, stay in the first cache.
        per_pixel = self.panel * problem.dtype.itemsize + 64 * problem.x.advance
        pixels = int(machine.l1_bytes * _L1) // per_pixel
        self.rows = max(round(pixels / problem.x.steps), 1)

    def choose_sharing(self) -> _Sharing:
        problem, tile, channels = self.problem, self.tile, self.layout.channels
        pixels = problem.rows * problem.x.steps

        def time(option: _Sharing) -> float:
            panels = ceil_div(self.panels, option.column_parts)
            staged = channels / self.width * problem.x.advance * problem.y.advance
            per_pixel = tile.count(problem, channels) * panels * tile.cycles
            per_pixel += 6 * (staged + panels * tile.vectors)
            sums = 16 * problem.taps * channels * panels * tile.vectors + 1000
            units = problem.groups * self.channel_blocks * option.column_parts * option.row_parts
            work = ceil_div(problem.rows, option.row_parts) / problem.rows * pixels * per_pixel
            # A thread that is held up keeps the others waiting for part of a task.
            return makespan(units, work + sums, self.assembly.machine) + work / 16

        columns = part_counts(self.panels, ceil_div(self.panels, self.most_panels))
        rows = {*part_counts(problem.rows), min(self.assembly.machine.threads, problem.rows)}
        return min((_Sharing(*pair) for pair in product(sorted(rows), columns)), key=time)

    def generate(self) -> None:
        assembly, problem, sharing = self.assembly, self.problem, self.choose_sharing()
        size = math.prod(self.shape)
        place = assembly.workspace(problem.dtype, sharing.row_parts * size)
        units = problem.groups * self.channel_blocks * sharing.column_parts
        self.k = k = assembly.launch("weights", sharing.row_parts * units, problem.dtype)
        self.stage = Stage(k, assembly.body, self.layout, self.layout.rows_for(self.rows))
        self.panel_pitch = spread(self.rows * problem.x.steps * self.panel, self.width)
        self.results = Memory.scratch(k, problem.dtype, self.most_panels * self.panel_pitch)
        self.sums = Memory.at(k, place, problem.dtype)

        row_part, unit = k.divmod(k.task, k.argument(units))
        rest, column_part = k.divmod(unit, column_parts := k.argument(sharing.column_parts))
        self.group = rest // self.channel_blocks if problem.groups > 1 else ZERO
        self.block = rest % self.channel_blocks
        self.span = (ZERO, Index.of(1))
        if self.panels > 1:
            self.span = k.share(Index.of(self.panels), column_part, column_parts)
        self.share = k.product(row_part, k.argument(size))
        start, stop = k.share(k.argument(problem.rows), row_part, k.argument(sharing.row_parts))
        count, turns = stop - start, k.max((stop - start + self.rows - 1) // self.rows, 1)
        for turn in k.range(0, turns):
            first, last = k.share(count, turn, turns)
            self._block(start + first, start + last, turn)
        add_shares(assembly, problem.weights.value, place, sharing.row_parts, size, self._locate)

    def _locate(self, at: Position) -> Index:
        assert self.problem.locate_weight
        group, i, j, channel, column = self.problem.locate_weight(at)
        block = channel // self.layout.channels if self.channel_blocks > 1 else ZERO
        within = channel - block * self.layout.channels
        return flatten((group, block, i * self.problem.x.taps + j, within, column), self.shape)

    def _block(self, first: Index, stop: Index, turn: Index) -> None:
        k, problem, layout, tile = self.k, self.problem, self.layout, self.tile
        top = layout.top(first)
        for row in k.range(top, layout.top(stop - 1) + problem.y.span):
            self.stage.fill(row, row - top, self.group, self.block)
        self._stage_results(first, stop)
        channels = k.min(layout.channels, problem.channels - self.block * layout.channels)
        for panel in k.range(*self.span):
            for channel in k.range(0, channels, tile.channels):
                for i in k.range(0, problem.y.taps, tile.taps_y):
                    for j in k.range(0, problem.x.taps, tile.taps_x):
                        self._tile((first, stop), (i, j, channel), panel, turn)

    def _result_offset(self, pixel: Index, column: Index) -> Index:
        panel, within = unflatten(column, (self.panels, self.panel))
        return (panel - self.span[0]) * self.panel_pitch + pixel * self.panel + within

    def _stage_results(self, first: Index, stop: Index) -> None:
        k, problem = self.k, self.problem
        start = problem.first_pixel(first)

        def copy(pixel: Index, column: Index) -> Sequence[Expr]:
            image, y, x = problem.pixel(pixel)
            at = problem.result.at(self.group, image, y, x, column)
            element = Elements(k, self.assembly.body).read(problem.result.value, at)
            self.results.store(self._result_offset(pixel - start, column), element)
            return ()

        def columns() -> Iterator[Index]:
            return k.vectors(problem.columns, *(n * self.tile.vectors for n in self.span))

        sweep(k, (start, problem.first_pixel(stop)), columns, copy, (), _BAND)

    def _tile(self, rows: tuple[Index, Index], corner: Position, panel: Index, turn: Index) -> None:
        k, problem, layout, tile = self.k, self.problem, self.layout, self.tile
        y, x = problem.y, problem.x
        cells = [
            (corner[0] + i, corner[1] + j, corner[2] + c)
            for i, j, c in product(range(tile.taps_y), range(tile.taps_x), range(tile.channels))
        ]
        shifts = [layout.offset(i * y.dilation, j * x.dilation, c) for i, j, c in cells]
        columns = [panel * self.panel + n * self.width + k.lane() for n in range(tile.vectors)]
        zero = k.constant(0, problem.dtype, self.width)
        sums = [[k.variable(zero) for _ in columns] for _ in cells]
        for row in k.range(*rows):
            for step in k.range(0, x.steps):
                here = layout.offset(layout.top(row) - layout.top(rows[0]), step * x.advance, 0)
                pixel = (row - rows[0]) * x.steps + step
                multiply_add(
                    sums,
                    (self.stage.memory.load(here + shift) for shift in shifts),
                    [self.results.load(self._result_offset(pixel, column)) for column in columns],
                )
        for (i, j, c), row_sums in zip(cells, sums, strict=True):
            for column, total in zip(columns, row_sums, strict=True):
                at = self.group, self.block, i * x.taps + j, c, column
                accumulate(self.sums, self.share + flatten(at, self.shape), total.get(), turn)


def weight_gradient(assembly: Assembly, problem: Correlation) -> None:
    _WeightGradient(assembly, problem).generate()
