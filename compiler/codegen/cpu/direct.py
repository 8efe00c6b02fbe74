"""The kernel that computes a correlation's result: convolution, its input gradient, and matmul.

A task takes blocks of rows for some of the columns. For each block it stages the source, a chunk of
channels at a time, multiplies register tiles into a private array of sums, and sweeps the sums
through the ops that follow.
"""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from gradloom.compiler.codegen.builder import Variable
from gradloom.compiler.codegen.cpu.assembly import Assembly
from gradloom.compiler.codegen.cpu.correlation import Correlation
from gradloom.compiler.codegen.cpu.packing import pack_weights
from gradloom.compiler.codegen.cpu.stage import Stage, StageLayout, spread
from gradloom.compiler.codegen.cpu.sweep import Outputs, clear, sweep
from gradloom.compiler.codegen.cpu.tiling import even_part, makespan, part_counts, result_tile
from gradloom.compiler.codegen.index import ZERO, Index, Position, ceil_div, unflatten
from gradloom.compiler.codegen.loops import Expr
from gradloom.compiler.codegen.memory import Memory

_WIDEST_SUMS = int(os.environ.get("T_WIDE", 512))
_DEEPEST_CHUNK = int(os.environ.get("T_DEEP", 512))
_BAND = int(os.environ.get("T_BAND", 8))
_PANEL = float(os.environ.get("T_PANEL", 0.16))
_FOOT = float(os.environ.get("T_FOOT", 0.45))


@dataclass(frozen=True)
class _Blocking:
    rows: int
    column_parts: int
    cycles: float
    """For the whole launch, on one thread."""


class _Direct:
    def __init__(self, assembly: Assembly, problem: Correlation) -> None:
        self.assembly, self.problem, machine = assembly, problem, assembly.machine
        self.tile = tile = result_tile(problem, machine.target)
        self.width = width = machine.target.lanes(problem.dtype)
        self.panel = tile.vectors * width
        self.panels = ceil_div(problem.columns, self.panel)
        self.runs = ceil_div(problem.x.steps, tile.pixels)
        # A chunk of a panel is read by every tile of a block, so it must stay in the cache.
        deepest = int(machine.l2_bytes * _PANEL) // (
            problem.taps * self.panel * problem.dtype.itemsize
        )
        chunk = even_part(problem.channels, min(deepest, _DEEPEST_CHUNK), width)
        self.layout = StageLayout(problem, chunk, width, self.runs * tile.pixels)
        self.most_panels = even_part(self.panels, _WIDEST_SUMS // self.panel)
        self.pixel_pitch = spread(self.most_panels * self.panel, width)
        self.row_pitch = self.runs * tile.pixels * problem.x.phases * self.pixel_pitch

    def choose_blocking(self) -> _Blocking:
        problem, machine = self.problem, self.assembly.machine
        options = [
            self._blocking(rows, parts)
            for parts in part_counts(self.panels, ceil_div(self.panels, self.most_panels))
            for rows in self._row_counts(ceil_div(self.panels, parts))
        ]

        def time(option: _Blocking) -> float:
            units = ceil_div(problem.rows, option.rows) * option.column_parts * problem.groups
            return makespan(units, option.cycles / units, machine)

        return min(options, key=time)

    def _row_counts(self, panels: int) -> Iterator[int]:
        """Blocks that fit in the cache: small ones of every size, and even shares of the rows."""
        problem, runs = self.problem, self.tile.runs
        shares = (ceil_div(problem.rows, parts) for parts in part_counts(problem.rows))
        counts = {*range(1, 17), *(runs * n for n in range(1, 33))}
        counts.update(runs * ceil_div(rows, runs) for rows in shares)
        for rows in sorted(counts):
            if rows > 1 and self._footprint(rows, panels) > self.assembly.machine.l2_bytes * _FOOT:
                return
            yield min(rows, problem.rows)

    def _footprint(self, rows: int, panels: int) -> int:
        sums = rows * self.problem.y.phases * self.row_pitch * panels // self.most_panels
        return (
            self.layout.rows_for(rows) * self.layout.row_pitch + sums
        ) * self.problem.dtype.itemsize

    def _blocking(self, rows: int, column_parts: int) -> _Blocking:
        problem, tile, machine = self.problem, self.tile, self.assembly.machine
        panels, depth = ceil_div(self.panels, column_parts), problem.taps * problem.channels
        weights = panels * self.panel * depth * problem.dtype.itemsize

        def block(rows: int) -> float:
            tiles = ceil_div(rows * self.runs, tile.runs) * panels
            staged = problem.y.padded(rows) * problem.x.padded()
            swept = rows * problem.x.result * problem.y.phases * panels * tile.vectors
            moves = 5 * staged * ceil_div(problem.channels, self.width) + 8 * swept
            reload = weights / (256 if weights < machine.l2_bytes / 3 else 32)
            return tiles * depth * tile.cycles + moves + reload + 100

        whole, rest = divmod(problem.rows, rows)
        cycles = whole * block(rows) + (block(rest) if rest else 0)
        return _Blocking(rows, column_parts, cycles * column_parts * problem.groups)

    def generate(self) -> None:
        assembly, problem, blocking = self.assembly, self.problem, self.choose_blocking()
        self.packed = pack_weights(assembly, problem, self.tile.vectors)
        blocks, others = (
            ceil_div(problem.rows, blocking.rows),
            blocking.column_parts * problem.groups,
        )
        row_parts = min(ceil_div(assembly.tasks_for(blocking.cycles), others), blocks)
        self.outputs = Outputs(assembly, row_parts * (problem.groups if problem.batched else 1))
        self.k = k = assembly.launch("direct", row_parts * others, problem.dtype)
        # The last tile of a block may run past it.
        capacity = blocking.rows + ceil_div(self.tile.runs, self.runs)
        self.stage = Stage(k, assembly.body, self.layout, self.layout.rows_for(capacity))
        self.sums = Memory.scratch(k, problem.dtype, capacity * problem.y.phases * self.row_pitch)
        self.weights = Memory.at(k, self.packed.place, problem.dtype)

        column_parts = k.argument(blocking.column_parts)
        rest, column_part = k.divmod(k.task, column_parts)
        groups = k.argument(problem.groups) if problem.groups > 1 else Index.of(1)
        row_part, self.group = k.divmod(rest, groups)
        self.span = (ZERO, Index.of(1))
        if self.panels > 1:
            self.span = k.share(Index.of(self.panels), column_part, column_parts)
        self.totals = self.outputs.totals(k, rest if problem.batched else row_part, self._in_column)
        clear(self.totals, self._columns)
        size, rows = k.argument(blocking.rows), k.argument(problem.rows)
        for block in k.range(*k.share(k.argument(blocks), row_part, k.argument(row_parts))):
            first = k.product(block, size)
            self._block(first, k.min(first + size, rows))
        self.outputs.finish()

    def _in_column(self, column: Index) -> Position:
        return self.problem.result.at(self.group, ZERO, ZERO, ZERO, column)

    def _columns(self) -> Iterator[Index]:
        return self.k.vectors(self.problem.columns, *(n * self.tile.vectors for n in self.span))

    def _block(self, first: Index, stop: Index) -> None:
        k, problem, layout = self.k, self.problem, self.layout
        top = layout.top(first)
        for chunk in k.range(0, ceil_div(problem.channels, layout.channels)):
            for row in k.range(top, layout.top(stop - 1) + problem.y.span):
                self.stage.fill(row, row - top, self.group, chunk)
            for panel in k.range(*self.span):
                for run in k.range(0, (stop - first) * self.runs, self.tile.runs):
                    for phase in k.range(0, problem.y.phases * problem.x.phases):
                        phases = unflatten(phase, (problem.y.phases, problem.x.phases))
                        self._tile(first, run, phases, panel, chunk)

        def visit(pixel: Index, column: Index) -> Sequence[Expr]:
            image, y, x = problem.pixel(pixel)
            row = (image * problem.y.steps - first) * problem.y.phases + y
            total = self.sums.load(self._sum_offset(row, x, column))
            at = problem.result.at(self.group, image, y, x, column)
            return self.outputs.visit(k, at, {problem.result.value: total})

        pixels = problem.first_pixel(first), problem.first_pixel(stop)
        sweep(k, pixels, self._columns, visit, self.totals, _BAND)

    def _sum_offset(self, row: Index, x: Index, column: Index) -> Index:
        return row * self.row_pitch + x * self.pixel_pitch + column - self.span[0] * self.panel

    def _tile(self, first: Index, run: Index, phases: Position, panel: Index, chunk: Index) -> None:
        k, problem, tile, layout = self.k, self.problem, self.tile, self.layout
        sources, targets = [], []
        for number, pixel in product(range(tile.runs), range(tile.pixels)):
            row, across = unflatten(run + number, (0, self.runs))
            step = across * tile.pixels + pixel
            top = layout.top(first + row) - layout.top(first)
            sources.append(layout.offset(top, step * problem.x.advance, 0))
            y, x = row * problem.y.phases + phases[0], step * problem.x.phases + phases[1]
            targets.append(self._sum_offset(y, x, ZERO))
        columns = [panel * self.panel + n * self.width + k.lane() for n in range(tile.vectors)]
        zero = k.constant(0, problem.dtype, self.width)
        sums = [[k.variable(zero) for _ in columns] for _ in sources]

        for tap, shift in self._taps(phases):
            for channel in self._channels(chunk):
                deep = chunk * layout.channels + channel
                offsets = [self.packed.offset(self.group, tap, deep, column) for column in columns]
                here = shift + layout.offset(0, 0, channel)
                multiply_add(
                    sums,
                    (self.stage.memory.load(source + here) for source in sources),
                    [self.weights.load(offset) for offset in offsets],
                )
        for target, row_sums in zip(targets, sums, strict=True):
            for column, total in zip(columns, row_sums, strict=True):
                accumulate(self.sums, target + column, total.get(), chunk)

    def _taps(self, phases: Position) -> Iterator[tuple[Index, Index]]:
        """Each tap that the phases use, and how far from a step's start it reads."""
        k, y, x = self.k, self.problem.y, self.problem.x
        for i in k.range(0, y.taps):
            down, used = y.reach(phases[0], i)
            for _ in k.when(used):
                for j in k.range(0, x.taps):
                    across, used = x.reach(phases[1], j)
                    for _ in k.when(used):
                        yield i * x.taps + j, self.layout.offset(down, across, 0)

    def _channels(self, chunk: Index) -> Iterator[Index]:
        size, total = self.layout.channels, self.problem.channels
        count = size if total % size == 0 else self.k.min(size, total - chunk * size)
        # Unrolling keeps the loop's own instructions from crowding out a small tile's.
        small = self.tile.runs * self.tile.pixels * self.tile.vectors < 20
        unroll = math.gcd(4 if small else 1, size, total)
        for channel in self.k.range(0, count, unroll):
            for ahead in range(unroll):
                yield channel + ahead


def multiply_add(
    sums: Sequence[Sequence[Variable]], scalars: Iterable[Expr], vectors: Sequence[Expr]
) -> None:
    """One step of a register tile."""
    for row, scalar in zip(sums, scalars, strict=True):
        for total, vector in zip(row, vectors, strict=True):
            total.set(scalar.builder.apply("fma", scalar, vector, total.get()))


def accumulate(memory: Memory, offset: Index, value: Expr, turn: Index) -> None:
    """Store on turn 0, and add on later turns."""
    k = value.builder
    if turn.bounds[1] > 0:
        value = k.select(k.holds((turn - 1,)), value + memory.load(offset), value)
    memory.store(offset, value)


def direct(assembly: Assembly, problem: Correlation) -> None:
    _Direct(assembly, problem).generate()
