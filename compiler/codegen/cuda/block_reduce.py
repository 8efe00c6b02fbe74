"""Reduces over the threads of a warp, then of a block, then over blocks, in a fixed order.

A band of columns is shared among blocks, each of which leaves its results in a slot. The last one
to finish reduces the slots, so the whole takes one launch.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gradloom.compiler import ops
from gradloom.compiler.codegen.cuda.draft import Draft
from gradloom.compiler.codegen.cuda.grid import BLOCK, TICKETS, WARP, GridBuilder
from gradloom.compiler.codegen.cuda.teamwork import SharedTurns, across_lanes, across_warp
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import ZERO, Index, ceil_div, round_up, unflatten
from gradloom.compiler.codegen.loops.instructions import Expr, Place
from gradloom.compiler.codegen.regions.arithmetic import compute_named
from gradloom.compiler.ir import DType
from gradloom.compiler.ir.dims import Dim, hint, is_symbolic

ENOUGH_BLOCKS = 512
"""To fill a large GPU. It is the same for all, so that they all add in the same order."""
_BLOCKS = 2 * ENOUGH_BLOCKS
"""Several waves, so that a thin last one costs little."""
_MOST_IN_SLOTS = 8192
"""Vectors for a band. The GPU waits while one block reads them."""
_FEWEST_TERMS, _TERMS_ALONG_A_ROW = 8, 4


@dataclass(frozen=True)
class Total:
    """One of the results of a reduction, which has an element for each column."""

    op: ops.Reduce
    dtype: DType
    place: Place
    offset: Callable[[Index], Index]

    def combine(self, a: Expr, b: Expr) -> Expr:
        return compute_named(self.op.combiner, a, b)


def typical(extent: Dim) -> int:
    """The number to tune for. A length that is small when it first changes often grows."""
    return max(hint(extent), WARP) if is_symbolic(extent) else extent


def power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()


def _band_width(columns: int, lanes: int) -> int:
    """A line of the cache or two, unless that would leave a fifth of the threads idle."""
    widest = WARP if lanes == 1 else 16 if columns >= 64 else 8
    if columns <= widest:
        return power_of_two(columns)
    widths = (widest >> n for n in range(3))
    return next((n for n in widths if 4 * ceil_div(columns, n) * n <= 5 * columns), widest >> 1)


class Arrangement(NamedTuple):
    """How a block's threads lie in a table, as powers of two. The first varies fastest."""

    near_columns: int
    near_rows: int
    far_columns: int = 1
    far_rows: int = 1

    @property
    def width(self) -> int:
        return self.near_columns * self.far_columns

    @property
    def height(self) -> int:
        return self.near_rows * self.far_rows

    def place(self, thread: Index) -> tuple[Index, Index]:
        far_row, far_column, near_row, near_column = unflatten(thread, self[::-1])
        return far_row * self.near_rows + near_row, far_column * self.near_columns + near_column

    @property
    def distances(self) -> list[int]:
        """Between the threads of a column, one for each bit of their row."""
        runs = (self.near_columns, self.near_rows), (self.width * self.near_rows, self.far_rows)
        return [step << bit for step, count in runs for bit in range(count.bit_length() - 1)]


Terms = Callable[[GridBuilder, Index, Index], Sequence[Expr]]
"""Gives one for each total, at a row and a column."""
Together = Callable[[GridBuilder, Index, Index], None]
"""What whole warps do before the terms, even where the table ends within them."""


@dataclass(frozen=True)
class Reduction:
    """Of a table's rows, for each column. Rows or columns are counted in vectors."""

    rows: Dim
    columns: Dim
    lanes: int
    threads: Arrangement
    along_rows: bool = False
    """Whether it is the rows that are neighbours in memory, and so fill the lanes."""
    has_slots: bool = True
    """Whether blocks may share a column, and so draw tickets."""

    @staticmethod
    def of(
        rows: Dim, columns: Dim, lanes: int, block: int = BLOCK, *, along_rows: bool = False
    ) -> "Reduction":
        """From counts of elements. A block suits the example sizes, and is right for any."""
        rows, columns = (rows // lanes, columns) if along_rows else (rows, columns // lanes)
        down, across = power_of_two(typical(rows)), power_of_two(typical(columns))
        if along_rows:
            height = min(down, max(down // _TERMS_ALONG_A_ROW, WARP), block)
        else:
            height = min(down, block // _band_width(typical(columns), lanes))
        width = max(min(across, block // height), WARP // height)
        threads = Arrangement(1, height, width) if along_rows else Arrangement(width, height)
        return Reduction(rows, columns, lanes, threads, along_rows)

    @staticmethod
    def by_warps(rows: int, columns: int, lanes: int) -> "Reduction":
        """In whole blocks, where no column has more than a warp. It needs no shared memory."""
        height = min(power_of_two(rows // lanes), WARP)
        threads = Arrangement(1, height, BLOCK // height)
        return Reduction(rows // lanes, columns, lanes, threads, along_rows=True, has_slots=False)

    @property
    def _bands(self) -> Dim:
        return ceil_div(self.columns, self.threads.width)

    @property
    def _slots(self) -> int:
        height, bands = self.threads.height, ceil_div(typical(self.columns), self.threads.width)
        worth = typical(self.rows) // (height * _FEWEST_TERMS) if self.has_slots else 1
        return max(min(_BLOCKS // max(bands, 1), worth, _MOST_IN_SLOTS // self.threads.width), 1)

    def generate(
        self,
        draft: Draft,
        name: str,
        totals: Sequence[Total],
        terms: Terms,
        together: Together | None = None,
    ) -> None:
        k = draft.launch(name, self._bands * self._slots, math.prod(self.threads), self.lanes)
        slot, band = k.divmod(k.task, k.argument(self._bands))
        block = _BlockReducer(k, self, totals)
        length = k.argument(round_up(ceil_div(self.rows, self._slots), self.threads.height))
        start = k.product(slot, length)
        stop = k.min(start + length, k.argument(self.rows))

        def own_terms(row: Index, column: Index) -> Sequence[Expr]:
            return terms(k, k.vector(row) if self.along_rows else row, block.elements(column))

        def store(number: int, column: Index, value: Expr) -> None:
            total = totals[number]
            offset = total.offset(block.elements(column))
            Memory.at(k, total.place, total.dtype).store(offset, value)

        own_rows = block.rows(band, start, stop, together)
        if self._slots == 1 or not totals:
            block.reduce(band, own_rows, self.lanes, own_terms, store)
            return
        lanes, pitch = 1 if self.along_rows else self.lanes, k.argument(self.columns)
        size = self._slots * self.columns * lanes
        slots = [Memory.at(k, draft.workspace(x.dtype, size), x.dtype) for x in totals]

        def leave(number: int, column: Index, value: Expr) -> None:
            slots[number].store(block.elements(k.product(slot, pitch) + column), value)

        def left(slot: Index, column: Index) -> list[Expr]:
            return [x.load(block.elements(k.product(slot, pitch) + column)) for x in slots]

        block.reduce(band, own_rows, self.lanes, own_terms, leave)
        for done in self._bands_to_finish(k, band):
            block.reduce(done, block.rows(done, ZERO, k.argument(self._slots)), lanes, left, store)

    def _bands_to_finish(self, k: GridBuilder, band: Index) -> Iterator[Index]:
        """Only a size far above the example's makes bands share a ticket."""
        ticket, bands = band % TICKETS, k.argument(self._bands)
        sharing = (bands - ticket + TICKETS - 1) // TICKETS
        for _ in k.when(k.is_last(ticket, k.product(sharing, k.argument(self._slots)))):
            yield from k.range(ticket, bands, TICKETS)


class _BlockReducer:
    def __init__(self, k: GridBuilder, reduction: Reduction, totals: Sequence[Total]) -> None:
        self._k, self._totals, self._threads = k, totals, reduction.threads
        self._along_rows, self._columns = reduction.along_rows, k.argument(reduction.columns)
        self._row, self._column = self._threads.place(k.thread)
        self._turns = SharedTurns(k)

    def elements(self, column: Index) -> Index:
        return column if self._along_rows else self._k.vector(column)

    def _column_in(self, band: Index) -> tuple[Index, Index]:
        """The thread's, and the guard that it exists."""
        column = band * self._threads.width + self._column
        return column, self._columns - 1 - column

    def rows(
        self, band: Index, start: Index, stop: Index, together: Together | None = None
    ) -> Iterator[Index]:
        """The loop over the thread's."""
        k, (column, exists) = self._k, self._column_in(band)
        if not together:
            for _ in k.when((exists,)):
                yield from k.range(start + self._row, stop, self._threads.height)
            return
        for first in k.range(start, stop, self._threads.height):
            row = k.min(first + self._row, stop - 1)
            together(k, row, self.elements(column))
            for _ in k.when((exists, stop - 1 - first - self._row)):
                yield row

    def reduce(
        self,
        band: Index,
        rows: Iterator[Index],
        lanes: int,
        terms: Callable[[Index, Index], Sequence[Expr]],
        store: Callable[[int, Index, Expr], None],
    ) -> None:
        k, totals, (column, exists) = self._k, self._totals, self._column_in(band)
        sums = [k.variable(k.constant(x.op.identity(x.dtype), x.dtype, lanes)) for x in totals]
        for row in rows:
            for total, so_far, term in zip(totals, sums, terms(row, column), strict=True):
                so_far.set(total.combine(so_far.get(), term))
        for number, (total, own) in enumerate(zip(totals, sums, strict=True)):
            finish = self._across_rows(total, own.get())
            for _ in k.when((exists, -self._row)):
                store(number, column, finish())

    def _across_rows(self, total: Total, own: Expr) -> Callable[[], Expr]:
        """Gives what a column's first thread does to have the whole."""
        k, distances = self._k, self._threads.distances
        own = across_lanes(k, total.combine, own) if self._along_rows else own
        own = across_warp(k, total.combine, own, (x for x in distances if x < WARP))
        far = [x for x in distances if x >= WARP]
        return self._turns.across_block(total.combine, own, 1 << len(far), min(far, default=0))
