"""Along which axes each op can be cut.

Every axis of every operand and result gets a label, or None if the op needs all of it. The op can
be cut along a label, which cuts all the axes that have it. If no result has the label, each rank is
left with a partial result. An op that is exempt is computed whole by every rank.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gradloom.compiler import ops
from gradloom.compiler.ir import Kind, Node, Op, OpTable, Shape, Value

Labels = tuple[int | None, ...]


@dataclass(frozen=True)
class Signature:
    operands: Sequence[Labels]
    results: Sequence[Labels]
    reduction: str = "sum"
    """What combines partial results."""


def each_axis(value: Value) -> Labels:
    return tuple(range(value.rank))


def _leading(value: Value, count: int) -> Labels:
    return tuple(axis if axis < count else None for axis in range(value.rank))


def _whole(op: Op, node: Node) -> Signature:
    return Signature([_leading(x, 0) for x in node.inputs], [_leading(x, 0) for x in node.outputs])


signature = OpTable(_whole)
signature.exempt(Kind.SOURCE, Kind.COMPOSITE, Kind.MARK, Kind.CONTROL, Kind.KERNEL, Kind.RUNTIME)
signature.exempt(ops.FirstPositions, ops.PutRows, ops.ScatterReduce, ops.Attending)


@signature.on(Kind.ELEMENTWISE, ops.Broadcast, ops.Copy, ops.Barrier, ops.Shard, ops.RandomUniform)
def _elementwise(op: Op, node: Node) -> Signature:
    shape = node.output.shape

    def aligned(x: Value) -> Labels:
        axes = enumerate(x.shape, len(shape) - x.rank)
        return tuple(axis if extent == shape[axis] else None for axis, extent in axes)

    return Signature(list(map(aligned, node.inputs)), [each_axis(node.output)])


@signature.on(ops.Matmul)
def _matmul(op: ops.Matmul, node: Node) -> Signature:
    *batch, rows, columns, depth = range(node.output.rank + 1)
    a = (depth, rows) if op.transpose_a else (rows, depth)
    b = (columns, depth) if op.transpose_b else (depth, columns)
    return Signature([(*batch, *a), (*batch, *b)], [(*batch, rows, columns)])


@signature.on(ops.Reduce)
def _reduce(op: ops.Reduce, node: Node) -> Signature:
    labels = each_axis(node.inputs[0])
    kept = tuple(label for label in labels if label not in op.axes)
    return Signature([labels], [kept], op.name.removeprefix("reduce_"))


def _lookup(table: Value, indices: Value, axis: int) -> tuple[Labels, Labels, Labels]:
    """The labels of a table, of indices along one of its axes, and of what they pick."""
    rows, picks = each_axis(table), tuple(range(table.rank, table.rank + indices.rank))
    return rows, picks, (*rows[:axis], *picks, *rows[axis + 1 :])


@signature.on(ops.Gather)
def _gather(op: ops.Gather, node: Node) -> Signature:
    table, indices, slices = _lookup(node.inputs[0], node.inputs[1], op.axis)
    return Signature([table, indices], [slices])


@signature.on(ops.ScatterAdd)
def _scatter_add(op: ops.ScatterAdd, node: Node) -> Signature:
    table, indices, slices = _lookup(node.output, node.inputs[1], op.axis)
    if op.sparse:  # Ranks then exchange the rows that they touched, and not a table of sums.
        slices, indices = tuple(x if x in table else None for x in slices), (None,) * len(indices)
    return Signature([slices, indices], [table])


@signature.on(ops.Transpose)
def _transpose(op: ops.Transpose, node: Node) -> Signature:
    return Signature([each_axis(node.output)], [op.order])


@signature.on(ops.Reshape)
def _reshape(op: ops.Reshape, node: Node) -> Signature:
    """Two axes with as many elements before them cut the same runs of elements."""

    def starts(shape: Shape) -> list[int | None]:
        cuttable = [n > 1 and 0 not in shape for n in shape]
        return [math.prod(shape[:axis]) if can else None for axis, can in enumerate(cuttable)]

    old, new = starts(node.inputs[0].shape), starts(op.shape)
    return Signature(
        [tuple(start if start in new else None for start in old)],
        [tuple(start if start in old else None for start in new)],
    )


@signature.on(ops.Slice, ops.Pad)
def _window(op: ops.Slice | ops.Pad, node: Node) -> Signature:
    facts = enumerate(zip(node.inputs[0].shape, op.shape, op.step, strict=True))
    labels = tuple(axis if old == new and step == 1 else None for axis, (old, new, step) in facts)
    return Signature([labels], [labels])


@signature.on(ops.Concat)
def _concat(op: ops.Concat, node: Node) -> Signature:
    labels = tuple(None if axis == op.axis else axis for axis in range(node.output.rank))
    return Signature([labels] * len(node.inputs), [labels])


@signature.on(ops.Pool)
def _pool(op: ops.Pool, node: Node) -> Signature:
    return Signature([_leading(x, 2) for x in node.inputs], [_leading(x, 2) for x in node.outputs])


@signature.on(ops.Convolution)
def _convolution(op: ops.Convolution, node: Node) -> Signature:
    images, filter = (0, None, None, None), (None,) * 4
    if isinstance(op, ops.ConvGradFilter):
        return Signature([images, images], [filter])
    return Signature([images, filter, *(() for _ in node.inputs[2:])], [images])
