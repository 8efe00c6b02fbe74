"""Storing and reducing a region's results: the last stage of every kernel.

Reductions are exact functions of the task split, never of which thread ran what: each task has a
slot of partial results, and a last launch combines the slots in order.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from gradloom.compiler import ops
from gradloom.compiler.codegen.cpu.draft import Draft
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import Index, Position, ceil_div, round_up
from gradloom.compiler.codegen.loops.instructions import Expr, Place, Result
from gradloom.compiler.codegen.loops.loop_builder import Integer, LoopBuilder
from gradloom.compiler.codegen.regions.arithmetic import compute_named
from gradloom.compiler.codegen.regions.elements import Elements, offset_of
from gradloom.compiler.ir import DType, Value
from gradloom.compiler.ir.dims import minimum

Columns = Callable[[], Iterator[Index]]
"""Emits a loop over vectors of columns."""


@dataclass(frozen=True)
class Total:
    """Running results in memory, one for each column."""

    op: ops.Reduce
    memory: Memory
    offset: Callable[[Index], Index]

    def identity(self, dtype: DType | None = None) -> Expr:
        base = self.memory.base
        return base.builder.constant(self.op.identity(base.dtype), dtype or base.dtype)

    def combine(self, a: Expr, b: Expr) -> Expr:
        if isinstance(self.op, ops.ReduceSum) and b.op == "mul" and b.dtype.is_float:
            return a.builder.apply("fma", *b.args, a)
        return compute_named(self.op.combiner, a, b)


def clear(totals: Sequence[Total], columns: Columns) -> None:
    for column in columns() if totals else ():
        for total in totals:
            total.memory.store(total.offset(column), total.identity())


def sweep(
    k: LoopBuilder,
    rows: tuple[Integer, Integer],
    columns: Columns,
    visit: Callable[[Index, Index], Sequence[Expr]],
    totals: Sequence[Total],
    band: int,
) -> None:
    """Visit each row and column, and add what the visit returns to the column's totals.

    Rows go in bands. Memory is still crossed nearly in order, while whatever depends on the column
    alone, and the totals, stay in registers down the band.
    """
    for first in k.range(*rows, band):
        last = k.min(first + band, rows[1]) if band > 1 else first + 1
        for column in columns():
            sums = [k.variable(total.identity(), k.width) for total in totals]
            for row in k.range(first, last):
                for total, partial, term in zip(totals, sums, visit(row, column), strict=True):
                    partial.set(total.combine(partial.get(), term))
            for total, partial in zip(totals, sums, strict=True):
                offset = total.offset(column)
                total.memory.store(offset, total.combine(total.memory.load(offset), partial.get()))


@dataclass(frozen=True)
class _Reduction:
    op: ops.Reduce
    operand: Value
    result: Value
    partials: Place
    final: Result


class Outputs:
    """A region's results, for a launch whose tasks reduce into the given number of slots."""

    def __init__(self, draft: Draft, slots: int) -> None:
        self._draft = draft
        self._slots = slots
        self._stored: list[tuple[Value, Result]] = []
        self._reductions: list[_Reduction] = []
        for value, final in draft.results:
            if value.node and isinstance(value.op, ops.Reduce):
                size = slots * _slot_size(value)
                partials = draft.workspace(value.dtype, size) if slots != 1 else final
                operand = value.node.inputs[0]
                self._reductions.append(_Reduction(value.op, operand, value, partials, final))
            else:
                self._stored.append((value, final))

    def visit(
        self, k: LoopBuilder, at: Position, given: Mapping[Value, Expr] | None = None
    ) -> list[Expr]:
        """Store the results at a position, and return the reductions' operands.

        All is computed before anything is stored, since a result may share an operand's buffer.
        """
        elements = Elements(k, self._draft.body, given)
        stores = [
            (Memory.at(k, place, value.dtype), offset_of(value, target), elements.read(part, at))
            for value, place in self._stored
            for part, target in self._draft.stores(value, at)
        ]
        terms = [elements.read(reduction.operand, at) for reduction in self._reductions]
        for memory, offset, element in stores:
            memory.store(offset, element)
        return terms

    def totals(self, k: LoopBuilder, slot: Index, at: Callable[[Index], Position]) -> list[Total]:
        """`at` gives any position in a column."""

        def total(reduction: _Reduction) -> Total:
            start = k.product(slot, k.argument(_slot_size(reduction.result)))

            def offset(column: Index) -> Index:
                kept = (i for axis, i in enumerate(at(column)) if axis not in reduction.op.axes)
                return start + offset_of(reduction.result, tuple(kept))

            memory = Memory.at(k, reduction.partials, reduction.result.dtype)
            return Total(reduction.op, memory, offset)

        return [total(reduction) for reduction in self._reductions]

    def finish(self) -> None:
        """Add the launch that combines the slots."""
        if self._slots == 1 or not self._reductions:
            return
        result = self._reductions[0].result
        vectors = ceil_div(result.type.size, self._draft.machine.target.lanes())
        sums = vectors * self._slots * len(self._reductions)
        tasks = minimum(self._draft.tasks_for(sums, self._draft.costs.partial_sum), vectors)
        k = self._draft.launch("combine", tasks)
        start, stop = k.share(k.argument(vectors), k.task, k.argument(tasks))
        size, slots, pitch = map(k.argument, (result.type.size, self._slots, _slot_size(result)))
        for column in k.vectors(size, start, stop):
            for reduction in self._reductions:
                dtype = reduction.result.dtype
                partials = Memory.at(k, reduction.partials, dtype, constant=True)
                total = k.variable(partials.load(column))
                for slot in k.range(1, slots):
                    partial = partials.load(k.product(slot, pitch) + column)
                    total.set(compute_named(reduction.op.combiner, total.get(), partial))
                Memory.at(k, reduction.final, dtype).store(column, total.get())


def _slot_size(result: Value) -> int:
    """Whole cache lines, so that no two threads write to one."""
    return round_up(result.type.size, 16)
