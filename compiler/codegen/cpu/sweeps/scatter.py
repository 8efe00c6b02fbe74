"""The kernel for scatters. A task owns some of the result, and updates it in index order."""

import math

from gradloom.compiler import ops
from gradloom.compiler.codegen.cpu.draft import Draft
from gradloom.compiler.codegen.loops.accesses import Memory
from gradloom.compiler.codegen.loops.index import Index, Position, unflatten
from gradloom.compiler.codegen.loops.instructions import Result
from gradloom.compiler.codegen.regions.arithmetic import compute_named
from gradloom.compiler.codegen.regions.elements import Elements, offset_of
from gradloom.compiler.ir import DType, Node
from gradloom.compiler.ir.dims import minimum


def scatter(draft: Draft, node: Node, op: ops.Scatter) -> None:
    (slices, indices), result, reduce = node.inputs, node.output, ops.reduction_of(op)
    before, after = result.shape[: op.axis], result.shape[op.axis + 1 :]
    planes, columns = math.prod(before), math.prod(after)
    wanted = draft.tasks_for(slices.type.size + result.type.size, 1 / 4)
    plane_parts = minimum(wanted, planes)
    # Every part of the rows reads all the indices, so there are no more parts than threads.
    row_parts = minimum(minimum(wanted // plane_parts, op.length), draft.machine.threads)
    k = draft.launch("scatter", plane_parts * row_parts)
    plane_part, row_part = k.divmod(k.task, parts := k.argument(row_parts))
    low, high = k.share(k.argument(op.length), row_part, parts)
    target = Memory.at(k, Result(0), result.dtype)

    def at(plane: Index, middle: Position, column: Index) -> Position:
        return (*unflatten(plane, before), *middle, *unflatten(column, after))

    for plane in k.range(*k.share(k.argument(planes), plane_part, k.argument(plane_parts))):
        for row in k.range(low, high):
            for column in k.vectors(columns):
                offset = offset_of(result, at(plane, (row,), column))
                target.store(offset, k.constant(reduce.identity(result.dtype), result.dtype))
        for number in k.range(0, k.argument(indices.type.size)):
            which = unflatten(number, indices.shape)
            chosen = Elements(k, draft.body).read(indices, which)
            row = k.index(k.first_lane(k.convert(chosen, DType.I64)))
            for _ in k.when((row, row - low, high - 1 - row)):
                for column in k.vectors(columns):
                    offset = offset_of(result, at(plane, (row,), column))
                    new = Elements(k, draft.body).read(slices, at(plane, which, column))
                    target.store(offset, compute_named(reduce.combiner, target.load(offset), new))
