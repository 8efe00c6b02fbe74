"""The kernel for elementwise ops, pools, gathers and reductions, and every other kernel's end."""

import math
from collections.abc import Sequence

from gradloom.compiler import ops
from gradloom.compiler.codegen.cuda.block_reduce import Partials, Reduction
from gradloom.compiler.codegen.cuda.draft import Draft
from gradloom.compiler.codegen.cuda.grid import GridBuilder
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import ZERO, Index, Position, unflatten
from gradloom.compiler.codegen.loops.instructions import Expr
from gradloom.compiler.codegen.regions.base_draft import Given
from gradloom.compiler.codegen.regions.elements import Elements, offset_of
from gradloom.compiler.ir import Value
from gradloom.compiler.ir.types import moving_axes


def position_in(value: Value, *parts: tuple[Index, Sequence[int]]) -> Position:
    """From flat numbers, each over some of the value's axes."""
    found: dict[int, Index] = {}
    for flat, axes in parts:
        found.update(zip(axes, unflatten(flat, [value.shape[a] for a in axes]), strict=True))
    return tuple(found.get(axis, ZERO) for axis in range(value.rank))


def in_memory_order(value: Value, number: Index) -> Position:
    return position_in(value, (number, moving_axes(value.shape, value.layout)))


def sweep(draft: Draft, given: Given | None = None, name: str = "elementwise") -> None:
    """Store and reduce the region's results."""
    if any(isinstance(value.op, ops.Reduce) for value, _ in draft.results):
        _sweep_and_reduce(draft, given)
    elif draft.results:
        for k, number in draft.each(name, draft.domain.type.size):
            _visit(draft, k, in_memory_order(draft.domain, number), given)


def _visit(draft: Draft, k: GridBuilder, at: Position, given: Given | None) -> list[Expr]:
    """Store the results at a position, and return the reductions' operands.

    All is computed before anything is stored, since a result may share an operand's buffer.
    """
    elements, terms = Elements(k, draft.body, given(k, at) if given else None), []
    stores = []
    for value, place in draft.results:
        if value.node and isinstance(value.op, ops.Reduce):
            terms.append(elements.read(value.node.inputs[0], at))
        else:
            stores += [
                (
                    Memory.at(k, place, value.dtype),
                    offset_of(value, target),
                    elements.read(part, at),
                )
                for part, target in draft.stores(value, at)
            ]
    for memory, offset, element in stores:
        memory.store(offset, element)
    return terms


def _sweep_and_reduce(draft: Draft, given: Given | None) -> None:
    domain, reduced = draft.domain, draft.reduced_axes
    axes = moving_axes(domain.shape, domain.layout)
    rows, columns = [a for a in axes if a in reduced], [a for a in axes if a not in reduced]
    counts = (math.prod(domain.shape[axis] for axis in part) for part in (rows, columns))
    reduction = Reduction(*counts, columns_are_adjacent=not axes or axes[-1] in columns)
    slots, finals, targets = reduction.slots, [], []
    for value, final in draft.results:
        if isinstance(value.op, ops.Reduce):
            size = slots * value.type.size
            place = draft.workspace(value.dtype, size) if slots > 1 else final
            targets.append(Partials(value, place, slots, value.op))
            finals.append(final)

    def terms(k: GridBuilder, row: Index, column: Index) -> list[Expr]:
        return _visit(draft, k, position_in(domain, (row, rows), (column, columns)), given)

    def offset(target: Partials, column: Index) -> Index:
        at = position_in(domain, (column, columns))
        return offset_of(target.value, tuple(x for a, x in enumerate(at) if a not in reduced))

    reduction.generate(draft, "reduce", targets, terms, offset)
    for k, number in draft.each("combine", targets[0].value.type.size) if slots > 1 else ():
        for target, final in zip(targets, finals, strict=True):
            Memory.at(k, final, target.value.dtype).store(number, target.total(k, number))
