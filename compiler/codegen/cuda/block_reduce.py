"""Reduces over the threads of a warp, then of a block, then over blocks, in a fixed order.

A band of columns is shared among blocks, each of which leaves its results in a slot. The last one
to finish reduces the slots, so the whole takes one launch.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

from gradloom.compiler import ops
from gradloom.compiler.codegen.cuda.draft import Draft
from gradloom.compiler.codegen.cuda.grid import BLOCK, TICKETS, WARP, GridBuilder
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import ZERO, Index, ceil_div
from gradloom.compiler.codegen.loops.instructions import Expr, Place
from gradloom.compiler.codegen.loops.loop_builder import LoopBuilder
from gradloom.compiler.codegen.regions.arithmetic import compute_named
from gradloom.compiler.ir import DType, Value
from gradloom.compiler.ir.dims import Dim, hint, is_symbolic

ENOUGH_BLOCKS = 512
"""To fill a large GPU. It is the same for all, so that they all add in the same order."""
_FEWEST_TERMS, _MOST_SLOTS_FOR_A_THREAD, _TERMS_ALONG_A_ROW = 8, 32, 4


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


def _power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()


def _band_width(columns: int, lanes: int) -> int:
    """A line of the cache or two, unless that would leave a fifth of the threads idle."""
    widest = WARP if lanes == 1 else 16 if columns >= 64 else 8
    if columns <= widest:
        return _power_of_two(columns)
    widths = (widest >> n for n in range(3))
    return next((n for n in widths if 4 * ceil_div(columns, n) * n <= 5 * columns), widest >> 1)


Terms = Callable[[GridBuilder, Index, Index], Sequence[Expr]]
"""Gives one for each total, at a row and a column."""


class Reduction:
    """Of a table's rows, for each column. Lanes, and then threads, read neighbouring memory."""

    def __init__(self, rows: Dim, columns: Dim, lanes: int, *, along_rows: bool) -> None:
        """`along_rows` says that it is the rows that are neighbours, and not the columns."""
        self._lanes, self._along_rows = lanes, along_rows
        self._rows, self._columns = (
            (rows // lanes, columns) if along_rows else (rows, columns // lanes)
        )
        # The shape of a block suits the example sizes, and is right for any.
        rows, columns = typical(self._rows), typical(self._columns)
        if along_rows:
            tallest = min(max(_power_of_two(rows) // _TERMS_ALONG_A_ROW, WARP), BLOCK)
        else:
            tallest = BLOCK // _band_width(columns, lanes)
        self._height = min(_power_of_two(rows), tallest)
        self._width = max(min(_power_of_two(columns), BLOCK // self._height), WARP // self._height)
        self._bands = ceil_div(self._columns, self._width)
        wanted = 2 * ENOUGH_BLOCKS // max(ceil_div(columns, self._width), 1)
        worth = rows // (self._height * _FEWEST_TERMS)
        self._slots = max(min(wanted, worth, self._height * _MOST_SLOTS_FOR_A_THREAD), 1)

    def generate(self, draft: Draft, name: str, totals: Sequence[Total], terms: Terms) -> None:
        threads = self._height * self._width
        k = draft.launch(name, self._bands * self._slots, threads, self._lanes)
        slot, band = k.divmod(k.task, k.argument(self._bands))
        block = _Block(k, totals, self._height, self._width, self._columns, self._along_rows)
        length = k.argument(ceil_div(self._rows, self._slots))
        start = k.product(slot, length)

        def own_terms(row: Index, column: Index) -> Sequence[Expr]:
            return terms(k, k.vector(row) if self._along_rows else row, block.elements(column))

        def store(number: int, column: Index, value: Expr) -> None:
            total = totals[number]
            Memory.at(k, total.place, total.dtype).store(
                total.offset(block.elements(column)), value
            )

        rows = start, k.min(start + length, k.argument(self._rows))
        if self._slots == 1:
            block.reduce(band, rows, self._lanes, own_terms, store)
            return
        lanes = 1 if self._along_rows else self._lanes
        size = self._slots * self._columns * lanes
        slots = [Memory.at(k, draft.workspace(x.dtype, size), x.dtype) for x in totals]
        pitch = k.argument(self._columns)

        def at(slot: Index, column: Index) -> Index:
            return block.elements(k.product(slot, pitch) + column)

        block.reduce(
            band,
            rows,
            self._lanes,
            own_terms,
            lambda n, x, value: slots[n].store(at(slot, x), value),
        )
        every = ZERO, k.argument(self._slots)
        for finished in self._bands_to_finish(k, band):
            block.reduce(finished, every, lanes, lambda *x: [y.load(at(*x)) for y in slots], store)

    def _bands_to_finish(self, k: GridBuilder, band: Index) -> Iterator[Index]:
        """Only a size far above the example's makes bands share a ticket."""
        ticket, bands = band % TICKETS, k.argument(self._bands)
        sharing = (bands - ticket + TICKETS - 1) // TICKETS
        for _ in k.when(k.is_last(ticket, k.product(sharing, k.argument(self._slots)))):
            yield from k.range(ticket, bands, TICKETS)


class _Block:
    """Threads in `height` rows and `width` columns."""

    def __init__(
        self,
        k: GridBuilder,
        totals: Sequence[Total],
        height: int,
        width: int,
        columns: Dim,
        along_rows: bool,
    ) -> None:
        self._k, self._totals, self._along_rows = k, totals, along_rows
        self._height, self._width, self._columns = height, width, k.argument(columns)
        if along_rows:
            self._row, self._column = k.thread % height, k.thread // height
        else:
            self._row, self._column = k.thread // width, k.thread % width
        step = 1 if along_rows else width
        self._distances = [step << bit for bit in range(height.bit_length() - 1)]
        """Between the threads of a column, one for each bit of their row."""
        self._shared: dict[DType, Memory] = {}

    def elements(self, column: Index) -> Index:
        return column if self._along_rows else self._k.vector(column)

    def reduce(
        self,
        band: Index,
        rows: tuple[Index, Index],
        lanes: int,
        terms: Callable[[Index, Index], Sequence[Expr]],
        store: Callable[[int, Index, Expr], None],
    ) -> None:
        k, column = self._k, band * self._width + self._column
        exists = self._columns - 1 - column
        sums = [
            k.variable(k.constant(x.op.identity(x.dtype), x.dtype, lanes)) for x in self._totals
        ]
        for _ in k.when((exists,)):
            for row in k.range(rows[0] + self._row, rows[1], self._height):
                for total, so_far, term in zip(self._totals, sums, terms(row, column), strict=True):
                    so_far.set(total.combine(so_far.get(), term))
        for number, (total, own) in enumerate(zip(self._totals, sums, strict=True)):
            finish = self._across_warps(total, self._across_warp(total, own.get()))
            for _ in k.when((exists, -self._row)):
                store(number, column, finish())

    def _across_warp(self, total: Total, own: Expr) -> Expr:
        k = self._k
        if self._along_rows and own.lanes > 1:
            own = reduce(total.combine, [k.shuffle(own, own, [n]) for n in range(own.lanes)])
        for distance in (x for x in self._distances if x < WARP):
            own = total.combine(own, k.exchange(own, distance))
        return own

    def _across_warps(self, total: Total, own: Expr) -> Callable[[], Expr]:
        """Gives what a column's first thread does to take in the other warps."""
        k, distances = self._k, [x for x in self._distances if x >= WARP]
        if not distances:
            return lambda: own
        # The totals take turns, so that any number of them fits.
        if own.dtype in self._shared:
            k.barrier()
        else:
            self._shared[own.dtype] = k.shared(own.dtype, k.launch.threads * own.lanes)
        shared = self._shared[own.dtype]
        shared.store(self.elements(k.thread), own)
        k.barrier()
        others = (k.thread + n * distances[0] for n in range(1, 1 << len(distances)))
        return lambda: reduce(total.combine, (shared.load(self.elements(x)) for x in others), own)
