"""Reduces over the threads of a warp, then of a block, then over blocks, in a fixed order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

from gradloom.compiler import ops
from gradloom.compiler.codegen.cuda.draft import Draft
from gradloom.compiler.codegen.cuda.grid import BLOCK, WARP, GridBuilder
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import Index, ceil_div
from gradloom.compiler.codegen.loops.instructions import Expr, Place
from gradloom.compiler.codegen.loops.loop_builder import LoopBuilder
from gradloom.compiler.codegen.regions.arithmetic import compute_named
from gradloom.compiler.ir import Value
from gradloom.compiler.ir.dims import Dim, hint, is_symbolic

ENOUGH_BLOCKS = 512
"""To fill a large GPU. It is the same for all, so that they all add in the same order."""
_MOST_SLOTS, _FEWEST_TERMS = 256, 8


@dataclass(frozen=True)
class Partials:
    """Slots, each of which holds a partial result in the layout of `value`."""

    value: Value
    place: Place
    slots: int
    op: ops.Reduce

    def store(self, k: LoopBuilder, slot: Index, offset: Index, element: Expr) -> None:
        start = k.product(slot, k.argument(self.value.type.size))
        Memory.at(k, self.place, self.value.dtype).store(start + offset, element)

    def total(self, k: LoopBuilder, offset: Index) -> Expr:
        memory = Memory.at(k, self.place, self.value.dtype, constant=True)
        size, total = k.argument(self.value.type.size), k.variable(memory.load(offset))
        for slot in k.range(1, k.argument(self.slots)):
            total.set(self.combine(total.get(), memory.load(k.product(slot, size) + offset)))
        return total.get()

    def combine(self, a: Expr, b: Expr) -> Expr:
        return compute_named(self.op.combiner, a, b)


def typical(extent: Dim) -> int:
    """The number to tune for. A length that is small when it first changes often grows."""
    return max(hint(extent), WARP) if is_symbolic(extent) else extent


def _power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()


class Reduction:
    """Of a table's rows, for each column. Neighbouring threads read neighbouring memory."""

    def __init__(self, rows: int, columns: int, *, columns_are_adjacent: bool) -> None:
        self._rows, self._columns, self._adjacent = rows, columns, columns_are_adjacent
        # The shape of a block suits the example sizes, and is right for any.
        rows, columns = typical(rows), typical(columns)
        narrowest = min(_power_of_two(columns), WARP) if columns_are_adjacent else 1
        self._height = min(_power_of_two(rows), BLOCK // narrowest)
        widest = min(_power_of_two(columns), BLOCK // self._height)
        self._width = max(widest, WARP // self._height)
        self._bands, bands = ceil_div(self._columns, self._width), ceil_div(columns, self._width)
        worth = rows // (self._height * _FEWEST_TERMS)
        self.slots = max(min(ENOUGH_BLOCKS // bands, worth, _MOST_SLOTS), 1)

    def generate(
        self,
        draft: Draft,
        name: str,
        targets: Sequence[Partials],
        terms: Callable[[GridBuilder, Index, Index], Sequence[Expr]],
        offset: Callable[[Partials, Index], Index],
    ) -> None:
        """`terms` gives one for each target at a row and a column. `offset` places a column."""
        height, width = self._height, self._width
        k = draft.launch(name, self._bands * self.slots, height * width)
        slot, band = k.divmod(k.task, k.argument(self._bands))
        if self._adjacent:
            first_row, column = k.thread // width, band * width + k.thread % width
        else:
            first_row, column = k.thread % height, band * width + k.thread // height
        exists = k.argument(self._columns) - 1 - column
        start, stop = self._rows_of(k, slot)
        sums = [
            k.variable(k.constant(x.op.identity(x.value.dtype), x.value.dtype)) for x in targets
        ]
        for _ in k.when((exists,)):
            for row in k.range(start + first_row, stop, height):
                for target, so_far, term in zip(targets, sums, terms(k, row, column), strict=True):
                    so_far.set(target.combine(so_far.get(), term))
        finishers = [self._across_warp(k, x, y.get()) for x, y in zip(targets, sums, strict=True)]
        if self._warps > 1:
            k.barrier()
        for _ in k.when((exists, -first_row)):
            for target, finish in zip(targets, finishers, strict=True):
                target.store(k, slot, offset(target, column), finish())

    def _rows_of(self, k: GridBuilder, slot: Index) -> tuple[Index, Index]:
        length = k.argument(ceil_div(self._rows, self.slots))
        start = k.product(slot, length)
        return start, k.min(start + length, k.argument(self._rows))

    @property
    def _distances(self) -> list[int]:
        """Between the threads of a column, one for each bit of their row."""
        step = self._width if self._adjacent else 1
        return [step << bit for bit in range(self._height.bit_length() - 1)]

    @property
    def _warps(self) -> int:
        """How many share a column."""
        return 1 << sum(distance >= WARP for distance in self._distances)

    def _across_warp(self, k: GridBuilder, target: Partials, own: Expr) -> Callable[[], Expr]:
        """Gives what a column's first thread does after a barrier, to take in the other warps."""
        for distance in (x for x in self._distances if x < WARP):
            own = target.combine(own, k.exchange(own, distance))
        if self._warps == 1:
            return lambda: own
        shared = k.shared(own.dtype, k.launch.threads)
        shared.store(k.thread, own)
        step = next(x for x in self._distances if x >= WARP)
        others = (shared.load(k.thread + n * step) for n in range(1, self._warps))
        return lambda: reduce(target.combine, others, own)
