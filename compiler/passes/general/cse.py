"""Common subexpression elimination."""

from collections.abc import Hashable

from gradloom.compiler.ir import Graph, Node, Value
from gradloom.compiler.ir.printer import structure
from gradloom.compiler.passes.context import PassContext


def cse(graph: Graph, context: PassContext) -> None:
    """Compute each pure op once for the same attributes, operands and regions."""
    first: dict[Hashable, Node] = {}
    merged: dict[Value, Value] = {}
    kept = []
    for node in graph.nodes:
        node.inputs = [merged.get(value, value) for value in node.inputs]
        for region in node.regions:
            cse(region, context)
        earlier = first.setdefault(_key(node), node) if _is_pure(node) else node
        if earlier is node:
            kept.append(node)
        else:
            merged.update(zip(node.outputs, earlier.outputs, strict=True))
    graph.nodes = kept
    graph.redirect_exits(merged)


def _is_pure(node: Node) -> bool:
    if node.op.effectful or node.op.needs_runtime:
        return False
    return all(_is_pure(inner) for region in node.regions for inner in region.nodes)


def _key(node: Node) -> Hashable:
    layouts = tuple(value.layout for value in node.outputs)
    return node.op, tuple(node.inputs), layouts, tuple(map(structure, node.regions))
