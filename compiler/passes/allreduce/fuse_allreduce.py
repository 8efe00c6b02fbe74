"""Merges all_reduce nodes into buckets, each of which is one message."""

from collections.abc import Hashable, Iterator

from gradloom.compiler import ops
from gradloom.compiler.ir import Graph, Node, Value
from gradloom.compiler.ir.ordering import dependencies, eager_order
from gradloom.compiler.passes.context import PassContext


def fuse_allreduce(graph: Graph, context: PassContext) -> None:
    for node in graph.nodes:
        for region in node.regions:
            fuse_allreduce(region, context)
    buckets = [members for members in _buckets(graph, context) if len(members) > 1]
    if not buckets:
        return
    merged: dict[Node, Node | None] = {}
    for members in buckets:
        merged.update(dict.fromkeys(members))
        merged[members[-1]] = _merge(members)
    graph.nodes = [new for node in graph.nodes if (new := merged.get(node, node))]
    # Whatever used an early member now has to follow the whole bucket.
    graph.nodes = eager_order(dependencies(graph))


def _buckets(graph: Graph, context: PassContext) -> Iterator[list[Node]]:
    """Nodes count in program order, which for gradients is the order of the parameters."""
    filling: dict[tuple[Hashable, ...], list[Node]] = {}
    waits_for: dict[Value, frozenset[Node]] = {}
    for node in graph.nodes:
        op = node.op
        earlier = frozenset().union(*(waits_for.get(value, ()) for value in node.inputs))
        fusible = isinstance(op, ops.AllReduce) and op.fusion != 0
        if node.effectful or fusible:
            # Nothing may overtake a reduction that it needs, so such a bucket takes no more.
            for key in [key for key, members in filling.items() if not earlier.isdisjoint(members)]:
                if fusible and key == _kind(node):
                    context.remark(node, "starts a bucket, because it needs the one before")
                yield filling.pop(key)
        if isinstance(op, ops.AllReduce) and fusible:
            earlier |= {node}
            members = filling.setdefault(_kind(node), [])
            if members and 0 < op.bucket_bytes < _bytes([*members, node]):
                yield members[:]
                members.clear()
            members.append(node)
            if op.split:
                yield from (filling.pop(key) for key in list(filling) if key[0] == op.fusion)
        if earlier:
            waits_for.update(dict.fromkeys(node.outputs, earlier))
    yield from filling.values()


def _kind(node: Node) -> tuple[Hashable, ...]:
    op = node.op
    assert isinstance(op, ops.AllReduce)
    return op.fusion, op.ranks, op.members, op.reduction, node.inputs[0].dtype


def _bytes(nodes: list[Node]) -> int:
    return sum(value.type.nbytes for node in nodes for value in node.inputs)


def _merge(members: list[Node]) -> Node:
    op = members[0].op
    assert isinstance(op, ops.AllReduce)
    return Node(
        ops.AllReduce(**op.group, reduction=op.reduction),
        [value for node in members for value in node.inputs],
        [value for node in members for value in node.outputs],
        location=members[0].location,
        placement=members[0].placement,
    )
