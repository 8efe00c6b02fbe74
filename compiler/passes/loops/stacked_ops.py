"""One op that does for a whole stack of operands what a node does for one slice."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gradloom.compiler import ops
from gradloom.compiler.ir import Kind, Node, Op, OpTable, Value


class Stack(NamedTuple):
    """An operand of the batched op."""

    value: Value
    is_stacked: bool
    """If not, it has no axis for the turns, and is the same in all."""

    def repeated(self, length: int) -> Value:
        value = self.value
        return value if self.is_stacked else ops.broadcast(value, (length, *value.shape))


def batched(node: Node, operands: Sequence[Stack], length: int) -> Value | None:
    """The stack of the node's results. None if no op gives that for less than the loop does."""
    return _batching(node.op, node, operands, length)


def summed(node: Node, operands: Sequence[Stack], length: int) -> Value | None:
    """The sum of the node's results, made without a stack of them."""
    return _summing(node.op, node, [x.repeated(length) for x in operands], length)


def _none(op: Op, node: Node, operands: object, length: int) -> Value | None:
    return None


_batching, _summing = OpTable(_none), OpTable(_none)


def merged(stack: Value) -> Value:
    """The turns become part of the first axis."""
    return ops.reshape(stack, (stack.shape[0] * stack.shape[1], *stack.shape[2:]))


def _after_turns(axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(axis + 1 for axis in axes)


def _with_rank(x: Stack, rank: int) -> Value:
    """So that broadcasting does not meet the turns with another axis."""
    if not x.is_stacked:
        return x.value
    length, *shape = x.value.shape
    return ops.reshape(x.value, (length, *(1,) * (rank - len(shape)), *shape))


@_batching.on(Kind.ELEMENTWISE)
def _elementwise(op: Op, node: Node, operands: Sequence[Stack], length: int) -> Value:
    return op(*(_with_rank(x, node.output.rank) for x in operands))


@_batching.on(ops.Reshape, ops.Broadcast)
def _reshape(op: ops.Reshape, node: Node, operands: Sequence[Stack], length: int) -> Value:
    return replace(op, shape=(length, *op.shape))(_with_rank(operands[0], node.output.rank))


@_batching.on(ops.Transpose)
def _transpose(op: ops.Transpose, node: Node, operands: Sequence[Stack], length: int) -> Value:
    return ops.transpose(operands[0].value, (0, *_after_turns(op.order)))


@_batching.on(ops.Slice, ops.Pad)
def _window(op: ops.Slice, node: Node, operands: Sequence[Stack], length: int) -> Value:
    return type(op)((0, *op.start), (1, *op.step), (length, *op.shape))(operands[0].value)


@_batching.on(ops.Concat)
def _concat(op: ops.Concat, node: Node, operands: Sequence[Stack], length: int) -> Value:
    return ops.Concat(op.axis + 1)(*(x.repeated(length) for x in operands))


@_batching.on(Kind.REDUCTION)
def _reduce(op: ops.Reduce, node: Node, operands: Sequence[Stack], length: int) -> Value:
    return replace(op, axes=_after_turns(op.axes))(operands[0].value)


@_batching.on(ops.Gather)
def _gather(op: ops.Gather, node: Node, operands: Sequence[Stack], length: int) -> Value | None:
    table, indices = operands
    if not indices.is_stacked:
        return replace(op, axis=op.axis + 1)(table.value, indices.value)
    return None if table.is_stacked or op.axis else op(table.value, indices.value)


@_batching.on(ops.Conv, ops.ConvGradInput)
def _convolution(op: Op, node: Node, operands: Sequence[Stack], length: int) -> Value | None:
    images, filters = operands
    if filters.is_stacked:
        return None
    return ops.reshape(op(merged(images.value), filters.value), (length, *node.output.shape))


def _swapped(x: Value) -> Value:
    return ops.transpose(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2))


@_batching.on(ops.Matmul)
def _matmul(op: ops.Matmul, node: Node, operands: Sequence[Stack], length: int) -> Value | None:
    a, b = operands
    if a.is_stacked and b.is_stacked:
        return op(a.value, b.value)
    if node.output.rank > 2:
        return None
    rows, columns = node.output.shape
    if a.is_stacked:
        left = merged(_swapped(a.value) if op.transpose_a else a.value)
        product = ops.Matmul(False, op.transpose_b)(left, b.value)
        return ops.reshape(product, (length, rows, columns))
    left = merged(b.value if op.transpose_b else _swapped(b.value))
    product = ops.Matmul(False, not op.transpose_a)(left, a.value)
    return _swapped(ops.reshape(product, (length, columns, rows)))


def _deepened(stack: Value, *, depth_is_last: bool) -> Value:
    """A stack of matrices as one, whose rows are the terms of every turn."""
    stack = _swapped(stack) if depth_is_last else stack
    length, *batch, depth, width = stack.shape
    inside = ops.transpose(stack, (*range(1, stack.rank - 2), 0, stack.rank - 2, stack.rank - 1))
    return ops.reshape(inside, (*batch, length * depth, width))


@_summing.on(ops.Matmul)
def _sum_of_products(op: ops.Matmul, node: Node, stacks: Sequence[Value], length: int) -> Value:
    a = _deepened(stacks[0], depth_is_last=not op.transpose_a)
    return ops.Matmul(transpose_a=True)(a, _deepened(stacks[1], depth_is_last=op.transpose_b))


@_summing.on(ops.ConvGradFilter)
def _sum_over_images(op: Op, node: Node, stacks: Sequence[Value], length: int) -> Value:
    return op(*map(merged, stacks))


@_summing.on(ops.ScatterAdd)
def _sum_of_rows(op: ops.ScatterAdd, node: Node, stacks: Sequence[Value], _: int) -> Value | None:
    return None if op.axis else op(*stacks)


@_summing.on(ops.ReduceSum)
def _sum_of_sums(op: ops.ReduceSum, node: Node, stacks: Sequence[Value], length: int) -> Value:
    return ops.ReduceSum((0, *_after_turns(op.axes)))(*stacks)
