"""The kernel for scatters."""

import math
from collections.abc import Callable

from gradloom.compiler import ops
from gradloom.compiler.codegen.cuda.draft import Draft
from gradloom.compiler.codegen.cuda.grid import GridBuilder
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import Index, Position, unflatten
from gradloom.compiler.codegen.loops.instructions import Result
from gradloom.compiler.codegen.regions.arithmetic import compute_named
from gradloom.compiler.codegen.regions.elements import Elements, offset_of
from gradloom.compiler.ir import DType, Node


def _atomic(reduce: ops.Reduce, dtype: DType) -> Callable[..., None] | None:
    if isinstance(reduce, ops.ReduceSum) and dtype.itemsize >= 4:
        return GridBuilder.atomic_add
    is_least = isinstance(reduce, ops.ReduceMin) and dtype is DType.I32
    return GridBuilder.atomic_min if is_least else None


def scatter(draft: Draft, node: Node, op: ops.Scatter) -> None:
    """Atomic updates, in no fixed order. Where the device has none, a thread owns a column."""
    (slices, indices), result, reduce = node.inputs, node.output, ops.reduction_of(op)
    end, identity = op.axis + indices.rank, reduce.identity(result.dtype)
    atomic = _atomic(reduce, result.dtype)

    def update(k: GridBuilder, at: Position) -> None:
        elements, target = Elements(k, draft.body), Memory.at(k, Result(0), result.dtype)
        chosen = k.convert(elements.read(indices, at[op.axis : end]), DType.I64)
        row = k.index(k.select((chosen >= 0) & (chosen < op.length), chosen, -1))
        for _ in k.when((row,)):
            offset = offset_of(result, (*at[: op.axis], row, *at[end:]))
            new = Elements(k, draft.body).read(slices, at)
            if atomic:
                atomic(k, target, offset, new)
            else:
                target.store(offset, compute_named(reduce.combiner, target.load(offset), new))

    for k, number in draft.each("clear", result.type.size):
        Memory.at(k, Result(0), result.dtype).store(number, k.constant(identity, result.dtype))
    if atomic:
        for k, number in draft.each("scatter", slices.type.size) if slices.type.size else ():
            update(k, unflatten(number, slices.shape))
        return
    others = (*slices.shape[: op.axis], *slices.shape[end:])
    for k, number in draft.each("scatter", math.prod(others)):
        column: tuple[Index, ...] = unflatten(number, others)
        for which in k.range(0, k.argument(indices.type.size)):
            update(k, (*column[: op.axis], *unflatten(which, indices.shape), *column[op.axis :]))
