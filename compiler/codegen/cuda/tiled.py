"""The matrix product at the heart of implicit-GEMM convolution.

A block makes a tile of the result. It walks down the summed axis, bringing a slab of each operand
into shared memory. Each thread keeps a small tile of sums in registers.
"""

from collections.abc import Callable
from dataclasses import dataclass

from gradloom.compiler.codegen.cuda.grid import BLOCK, GridBuilder
from gradloom.compiler.codegen.cuda.windows import multiply_add
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import Guards, Index, ceil_div
from gradloom.compiler.codegen.loops.instructions import Expr
from gradloom.compiler.codegen.loops.loop_builder import Integer
from gradloom.compiler.ir import DType

SIDE = DEPTH = 16
"""A block is a square of threads, and a slab is this deep."""
_RUN = 4
"""Adjacent elements that one instruction loads from shared memory."""


@dataclass(frozen=True)
class Side:
    """The rows of a tile, or its columns."""

    each: int
    """How many a thread has."""

    @staticmethod
    def covering(count: int) -> "Side":
        """The widest that wastes no more than a third."""
        widths = (n for n in (8, 4, 2) if 2 * ceil_div(count, n * SIDE) * n * SIDE <= 3 * count)
        return Side(next(widths, 1))

    @property
    def length(self) -> int:
        return self.each * SIDE

    def at(self, tile: Index, extent: int, place: Index) -> tuple[Index, Guards]:
        number = tile * self.length + place
        return number, (extent - 1 - number,)

    @property
    def pitch(self) -> int:
        """The padding spreads a slab's rows over the banks."""
        return self.length + _RUN

    def place(self, thread: Index, number: Index) -> Index:
        run = min(self.each, _RUN)
        return number // run * run * SIDE + thread * run + number % run


@dataclass(frozen=True)
class Factor:
    read: Callable[[Index, Index], Expr]
    """From a place within the tile's side, and a depth."""
    depth_is_adjacent: bool


class Tile:
    def __init__(self, k: GridBuilder, rows: Side, columns: Side, dtype: DType) -> None:
        self._k, self._sides = k, (rows, columns)
        self._threads = k.thread // SIDE, k.thread % SIDE
        self._slabs = [k.shared(dtype, DEPTH * side.pitch) for side in self._sides]
        self._factors = [k.local(dtype, side.each) for side in self._sides]
        self._sums = k.local(dtype, rows.each * columns.each)
        for row in k.range(0, rows.each):
            for column in k.range(0, columns.each):
                self._sums.store(row * columns.each + column, k.constant(0, dtype))

    def accumulate(self, left: Factor, right: Factor, start: Integer, stop: Integer) -> None:
        """Add the terms from `start` on, in whole slabs. Factors must be zero from `stop` on."""
        k = self._k
        for first in k.range(start, stop, DEPTH):
            for side, slab, factor in zip(self._sides, self._slabs, (left, right), strict=True):
                self._fill(side, slab, factor, first)
            k.barrier()
            for depth in k.range(0, DEPTH):
                self._multiply(depth)
            k.barrier()

    def _fill(self, side: Side, slab: Memory, factor: Factor, first: Index) -> None:
        for turn in self._k.range(0, side.each):
            number = turn * BLOCK + self._k.thread
            if factor.depth_is_adjacent:
                place, depth = number // DEPTH, number % DEPTH
            else:
                depth, place = number // side.length, number % side.length
            slab.store(depth * side.pitch + place, factor.read(place, first + depth))

    def _multiply(self, depth: Index) -> None:
        k, (rows, columns), (left, right) = self._k, self._sides, self._factors
        sides = zip(self._sides, self._threads, self._slabs, self._factors, strict=True)
        for side, thread, slab, own in sides:
            for number in k.range(0, side.each):
                own.store(number, slab.load(depth * side.pitch + side.place(thread, number)))
        for row in k.range(0, rows.each):
            for column in k.range(0, columns.each):
                at = row * columns.each + column
                total = multiply_add(left.load(row), right.load(column), self._sums.load(at))
                self._sums.store(at, total)

    def store(self, write: Callable[[Index, Index, Expr], None]) -> None:
        """`write` is given a row and a column of the tile, and their sum."""
        rows, columns = self._sides
        for row in self._k.range(0, rows.each):
            for column in self._k.range(0, columns.each):
                at = rows.place(self._threads[0], row), columns.place(self._threads[1], column)
                write(*at, self._sums.load(row * columns.each + column))
