"""Checks that a graph is well formed."""

from gradloom.compiler.errors import IRError
from gradloom.compiler.ir.builder import checked_types
from gradloom.compiler.ir.graph import Graph, Node, Value, located
from gradloom.compiler.ir.sizing import assuming


def verify(graph: Graph) -> None:
    """Raise IRError or OpError at the first broken rule.

    What the type rules need of symbolic extents, such as that a slice fits, joins the guards.
    """
    with assuming(graph):
        _verify_graph(graph)


def _verify_graph(graph: Graph) -> None:
    defined: set[Value] = set()
    for param in graph.params:
        _define(param, None, defined)
    for node in graph.nodes:
        _verify_node(node, defined)
    for value in graph.exits:
        if value not in defined:
            raise IRError(f"@{graph.name} returns {value}, which it does not define")
    if not graph.state <= set(graph.params):
        raise IRError(f"@{graph.name} has state that is not among its parameters")
    for param, new in graph.updates.items():
        if param not in graph.state:
            raise IRError(f"@{graph.name} updates {param}, which is not state")
        if new.type != param.type:
            raise IRError(f"@{graph.name} updates {param} with a value of type {new.type}")


def _verify_node(node: Node, defined: set[Value]) -> None:
    for value in node.inputs:
        if value not in defined:
            raise IRError(located(node.location, f"{node} reads {value} before it is defined"))
    for region in node.regions:
        if region.state:
            raise IRError(located(node.location, f"region @{region.name} of {node} has state"))
        _verify_graph(region)
    expected = list(checked_types(node.op, node.inputs, node.regions, node.location))
    if expected != [value.type for value in node.outputs]:
        found = ", ".join(str(value.type) for value in node.outputs)
        message = f"{node} gives ({', '.join(map(str, expected))}), but is marked ({found})"
        raise IRError(located(node.location, message))
    for value in node.outputs:
        _define(value, node, defined)


def _define(value: Value, node: Node | None, defined: set[Value]) -> None:
    if value in defined or value.node is not node:
        raise IRError(f"{value} is defined twice")
    if sorted(value.layout) != list(range(value.rank)):
        raise IRError(f"{value} has layout {list(value.layout)}, not an order of its axes")
    defined.add(value)
