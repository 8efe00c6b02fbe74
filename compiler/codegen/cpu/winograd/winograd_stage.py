"""Staged rows, transformed tile by tile into a matrix for each of Winograd's points."""

from collections.abc import Iterator
from dataclasses import dataclass

from gradloom.compiler.codegen.cpu.products.stage import Stage, StageLayout, spread
from gradloom.compiler.codegen.cpu.winograd import winograd_transforms
from gradloom.compiler.codegen.cpu.winograd.winograd_transforms import POINTS, SIDE
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import ZERO, Index, unflatten
from gradloom.compiler.codegen.loops.instructions import Expr
from gradloom.compiler.codegen.loops.loop_builder import LoopBuilder
from gradloom.compiler.ir import DType
from gradloom.compiler.ir.dims import Dim, is_symbolic


class PointMatrices:
    """Scratch of [point][row][column]."""

    def __init__(self, k: LoopBuilder, dtype: DType, rows: int, columns: int) -> None:
        self._row_pitch = spread(columns, k.width)
        # One tile's 36 values are read or written together, and must not share cache sets.
        self._point_pitch = (rows * self._row_pitch + 15 | 16) & ~15
        self.memory = Memory.scratch(k, dtype, POINTS * self._point_pitch + 32)

    def offset(self, point: Index | int, row: Index, column: Index | int) -> Index:
        return row * self._row_pitch + point * self._point_pitch + column


@dataclass(frozen=True)
class TileGroup:
    """Some of the tiles of a block of rows, which are numbered from its start."""

    rows: tuple[Index, Index]
    steps: Dim
    start: Index
    count: Index

    def tiles(self, k: LoopBuilder) -> Iterator[tuple[Index, Index, Index]]:
        """Each one's number in the group, row and step."""
        first = self.rows[0]
        if is_symbolic(self.steps):
            for tile in k.range(0, self.count):
                row, step = unflatten(self.start + tile, (0, self.steps))
                yield tile, first + row, step
            return
        for row in k.range(*self.rows):
            for step in k.range(0, self.steps):
                yield (row - first) * self.steps + step, row, step


def tile_groups(
    k: LoopBuilder, rows: tuple[Index, Index], steps: Dim, capacity: int, multiple: int = 1
) -> Iterator[TileGroup]:
    """The matrices keep a constant pitch, so rows of a symbolic width go in even parts."""
    total = (rows[1] - rows[0]) * steps
    if not is_symbolic(steps):
        yield TileGroup(rows, steps, ZERO, total)
        return
    units, parts = (total + multiple - 1) // multiple, (total + capacity - 1) // capacity
    for part in k.range(0, parts):
        start, stop = (n * multiple for n in k.share(units, part, parts))
        yield TileGroup(rows, steps, start, k.min(stop, total) - start)


def transform_stage(
    k: LoopBuilder,
    stage: Stage,
    block: Index,
    group: TileGroup,
    line: winograd_transforms.Line,
    target: PointMatrices,
) -> None:
    layout: StageLayout = stage.layout
    y, x = layout.problem.y, layout.problem.x
    for tile, row, step in group.tiles(k):
        for start in k.range(0, stage.channels_in(block), k.width):
            channel = start + k.lane()
            corner = layout.corner(group.rows[0], row, step) + channel

            def read(i: int, j: int, corner: Index = corner) -> Expr:
                return stage.memory.load(corner + layout.offset(i, j, 0))

            spans = y.span, x.span
            for i, j, value in winograd_transforms.in_two_dimensions(read, spans, line, line):
                target.memory.store(target.offset(i * SIDE + j, tile, channel), value)
