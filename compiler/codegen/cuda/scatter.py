"""The kernel for scatter_add."""

import math

from gradloom.compiler import ops
from gradloom.compiler.codegen.cuda.draft import Draft
from gradloom.compiler.codegen.cuda.grid import GridBuilder
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import Index, Position, unflatten
from gradloom.compiler.codegen.loops.instructions import Result
from gradloom.compiler.codegen.regions.elements import Elements, offset_of
from gradloom.compiler.ir import DType, Node


def scatter_add(draft: Draft, node: Node, op: ops.ScatterAdd) -> None:
    """Atomic adds, in no fixed order. For types that have none, a thread owns a column."""
    (slices, indices), result = node.inputs, node.output
    end, is_atomic = op.axis + indices.rank, result.dtype.itemsize >= 4

    def add(k: GridBuilder, at: Position) -> None:
        elements, target = Elements(k, draft.body), Memory.at(k, Result(0), result.dtype)
        chosen = k.convert(elements.read(indices, at[op.axis : end]), DType.I64)
        row = k.index(k.select((chosen >= 0) & (chosen < op.length), chosen, -1))
        for _ in k.when((row,)):
            offset = offset_of(result, (*at[: op.axis], row, *at[end:]))
            addend = Elements(k, draft.body).read(slices, at)
            if is_atomic:
                k.atomic_add(target, offset, addend)
            else:
                target.store(offset, target.load(offset) + addend)

    for k, number in draft.each("clear", result.type.size):
        Memory.at(k, Result(0), result.dtype).store(number, k.constant(0, result.dtype))
    if is_atomic:
        for k, number in draft.each("scatter", slices.type.size) if slices.type.size else ():
            add(k, unflatten(number, slices.shape))
        return
    others = (*slices.shape[: op.axis], *slices.shape[end:])
    for k, number in draft.each("scatter", math.prod(others)):
        column: tuple[Index, ...] = unflatten(number, others)
        for which in k.range(0, k.argument(indices.type.size)):
            add(k, (*column[: op.axis], *unflatten(which, indices.shape), *column[op.axis :]))
