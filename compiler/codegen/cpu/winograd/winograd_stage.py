"""Staged rows, transformed tile by tile into a matrix for each of Winograd's points."""

from gradloom.compiler.codegen.cpu.products.stage import Stage, StageLayout, spread
from gradloom.compiler.codegen.cpu.winograd import winograd_transforms
from gradloom.compiler.codegen.cpu.winograd.winograd_transforms import POINTS, SIDE
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import Index
from gradloom.compiler.codegen.loops.instructions import Expr
from gradloom.compiler.codegen.loops.loop_builder import LoopBuilder
from gradloom.compiler.ir import DType


class PointMatrices:
    """Scratch of [point][row][column]."""

    def __init__(self, k: LoopBuilder, dtype: DType, rows: int, columns: int) -> None:
        self._row_pitch = spread(columns, k.width)
        # One tile's 36 values are read or written together, and must not share cache sets.
        self._point_pitch = (rows * self._row_pitch + 15 | 16) & ~15
        self.memory = Memory.scratch(k, dtype, POINTS * self._point_pitch + 32)

    def offset(self, point: Index | int, row: Index, column: Index | int) -> Index:
        return row * self._row_pitch + point * self._point_pitch + column


def transform_stage(
    k: LoopBuilder,
    stage: Stage,
    block: Index,
    rows: tuple[Index, Index],
    line: winograd_transforms.Line,
    target: PointMatrices,
) -> None:
    layout: StageLayout = stage.layout
    y, x = layout.problem.y, layout.problem.x
    for row in k.range(*rows):
        for step in k.range(0, x.steps):
            tile = (row - rows[0]) * x.steps + step
            for start in k.range(0, stage.channels_in(block), k.width):
                channel = start + k.lane()
                corner = layout.corner(rows[0], row, step) + channel

                def read(i: int, j: int, corner: Index = corner) -> Expr:
                    return stage.memory.load(corner + layout.offset(i, j, 0))

                for i, j, value in winograd_transforms.in_two_dimensions(
                    read, (y.span, x.span), line, line
                ):
                    target.memory.store(target.offset(i * SIDE + j, tile, channel), value)
