"""What the steps of a loop that was written out have in common: all but offsets and numbers."""

from collections.abc import Hashable

from gradloom.compiler.ir import Graph, Op
from gradloom.compiler.ops.constants import Constant
from gradloom.compiler.ops.shape import Pad, Slice

LEAST_ALIKE = 5
"""Fewer kernels of one outline, such as an LSTM's four gates, are each worth code of their own."""


def is_number(op: Op | None) -> bool:
    return isinstance(op, Constant) and op.value.size == 1


def op_outline(op: Op) -> Hashable:
    if isinstance(op, Slice | Pad):
        return op.name, op.step, op.shape
    return op.name if is_number(op) else op


def kernel_outline(region: Graph) -> Hashable:
    values = [*region.params, *(value for node in region.nodes for value in node.outputs)]
    numbers = {value: number for number, value in enumerate(values)}
    return (
        tuple((value.type, value.layout) for value in values),
        tuple((op_outline(node.op), *map(numbers.get, node.inputs)) for node in region.nodes),
        tuple(map(numbers.get, region.results)),
    )
