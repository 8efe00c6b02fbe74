"""Dead code elimination."""

from gradloom.compiler.ir import Graph
from gradloom.compiler.passes.context import PassContext


def dce(graph: Graph, context: PassContext) -> None:
    """Remove the nodes that have no effect and whose results nothing needs."""
    remove_dead_nodes(graph)
    for node in graph.nodes:
        for region in node.regions:
            dce(region, context)


def remove_dead_nodes(graph: Graph) -> None:
    graph.updates = {param: new for param, new in graph.updates.items() if new is not param}
    needed, kept = set(graph.exits), []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs) or node.effectful:
            needed.update(node.inputs)
            kept.append(node)
    graph.nodes = kept[::-1]
