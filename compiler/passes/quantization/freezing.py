"""Once every folded batch norm has frozen, a step has a form with half the convolutions."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from gradloom.compiler import ops
from gradloom.compiler.ir import Graph, Node, Value


def freezing_points(graph: Graph) -> dict[Value, int]:
    """The state that counts steps, each with the count at which all its batch norms are frozen."""
    points: dict[Value, int] = {}
    for _, counter, count in _marks(graph, {param: param for param in graph.state}):
        points[counter] = max(points.get(counter, 0), count)
    return points


def frozen(graph: Graph) -> Graph:
    """The graph as it behaves from those counts on."""
    graph = graph.clone()
    for node, _, _ in list(_marks(graph, {param: param for param in graph.state})):
        node.op = replace(node.op, freeze=0)  # type: ignore[call-arg]
    return graph


def _marks(graph: Graph, outer: Mapping[Value, Value]) -> Iterator[tuple[Node, Value, int]]:
    """`outer` maps a value to state that it is no less than."""
    counters = dict(outer)
    for node in graph.nodes:
        op = node.op
        if isinstance(op, ops.BatchNormFolding) and op.freeze > 0 and node.inputs[5] in counters:
            yield node, counters[node.inputs[5]], op.freeze
        elif isinstance(op, ops.Add) and node.inputs[0] in counters:
            # A layer that is called twice counts twice.
            amount = node.inputs[1].op
            if isinstance(amount, ops.Constant) and (amount.value >= 0).all():
                counters[node.output] = counters[node.inputs[0]]
        elif not any(binding.repeats for binding in node.bindings):  # A loop may replace it.
            for binding in node.bindings:
                inner = {param: counters[x] for param, x in binding.passed_in() if x in counters}
                yield from _marks(binding.region, inner)
