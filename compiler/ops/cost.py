"""How much arithmetic and memory traffic a node stands for."""

import math
from collections.abc import Iterator, Sequence

from gradloom.compiler import ops
from gradloom.compiler.ir import Graph, Kind, Node, Op, OpTable, Value


def flops(node: Node) -> int:
    """Multiplies and adds of convolutions and matrix products, by the direct method."""
    return flop_rules(node.op, node)


def _of_regions(op: Op, node: Node) -> int:
    return sum(flops(inner) for region in node.regions for inner in region.nodes)


flop_rules = OpTable(_of_regions)
flop_rules.exempt(*(kind for kind in Kind if kind is not Kind.PRODUCT))


@flop_rules.on(ops.Scan, ops.Vmap)
def _repeated(op: ops.Scan | ops.Vmap, node: Node) -> int:
    return op.length * _of_regions(op, node)


@flop_rules.on(ops.Matmul)
def _matmul(op: ops.Matmul, node: Node) -> int:
    return 2 * node.output.type.size * node.inputs[0].shape[-2 if op.transpose_a else -1]


@flop_rules.on(ops.Conv, ops.ConvGradInput)
def _convolution(op: Op, node: Node) -> int:
    convolved = node.output if isinstance(op, ops.Conv) else node.inputs[0]
    return 2 * convolved.type.size * math.prod(node.inputs[1].shape[1:])


@flop_rules.on(ops.ConvGradFilter)
def _filter_gradient(op: Op, node: Node) -> int:
    return 2 * node.inputs[1].type.size * math.prod(node.output.shape[1:])


@flop_rules.on(ops.Attending)
def _attention(op: ops.Attending, node: Node) -> int:
    """A product with the keys and one with the values, or two of each for the gradients."""
    query, key, value = (x.shape for x in node.inputs[:3])
    forward = 2 * math.prod(query[:3]) * key[2] * (key[3] + value[3])
    return forward if isinstance(op, ops.Attention) else 2 * forward


def turns(graph: Graph, outer: int = 1) -> Iterator[tuple[Node, int]]:
    """Every node, with how often the scans around it run it."""
    for node in graph.nodes:
        yield node, outer
        for region in node.regions:
            yield from turns(region, outer * (node.op.length if type(node.op) is ops.Scan else 1))


def traffic(node: Node) -> int:
    """Bytes, if each operand is read once and each result written once. Of a table, some rows."""
    if node.kind is not Kind.KERNEL:
        return sum(value.type.nbytes for value in (*node.inputs, *node.outputs))
    body = node.regions[0]
    if body.nodes and isinstance(body.nodes[-1].op, ops.PutRows):
        _, rows, indices = body.nodes[-1].inputs
        return 2 * rows.type.nbytes + indices.type.nbytes
    users = body.users()
    read = sum(_bytes_read(param, users[param]) for param in body.params)
    return read + sum(value.type.nbytes for value in node.outputs)


def _bytes_read(operand: Value, readers: Sequence[Node]) -> int:
    if readers and all(isinstance(x.op, ops.Gather) and x.inputs[0] is operand for x in readers):
        return min(operand.type.nbytes, sum(x.output.type.nbytes for x in readers))
    return operand.type.nbytes
