"""Recognizes a convolution or dense layer, with its bias, in a graph."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gradloom.compiler import ops
from gradloom.compiler.ir import Graph, Node, Value


@dataclass(frozen=True)
class Layer:
    node: Node
    """A conv, or a matmul of matrices."""
    bias: Value | None = None
    """Shaped to broadcast."""

    @property
    def weights(self) -> Value:
        return self.node.inputs[1]

    @property
    def weight_axis(self) -> int:
        """The axis of the weights that becomes the result's channels, which are its axis 1."""
        op = self.node.op
        return int(isinstance(op, ops.Matmul) and not op.transpose_b)


def is_layer(node: Node | None) -> bool:
    if node is None or type(node.op) not in (ops.Conv, ops.Matmul):
        return False
    return isinstance(node.op, ops.Conv) or node.output.rank == 2


def layer_before(x: Value, users: Mapping[Value, Sequence[object]]) -> Layer | str:
    """The layer whose only purpose is to make x, or why there is none."""
    chain, bias = [x], None
    if x.node and isinstance(x.op, ops.Add):
        for main, other in (x.node.inputs, x.node.inputs[::-1]):
            if is_layer(main.node) and main.shape == x.shape and _is_per_channel(other, x):
                chain, bias = [x, main], other
    node = chain[-1].node
    if node is None or not is_layer(node):
        return "its input is not a convolution or a dense layer"
    if any(len(users[value]) > 1 for value in chain):
        return "the layer's result has another use"
    return Layer(node, bias)


def depends_on(values: list[Value], target: Node) -> bool:
    pending, seen = [value.node for value in values if value.node], set()
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += [value.node for value in node.inputs if value.node]
    return target in seen


def uses_of(graph: Graph) -> dict[Value, list[object]]:
    """The nodes that read each value, at any depth, and the graph that it leaves."""
    uses: dict[Value, list[object]] = defaultdict(list)
    for region in [graph, *(region for node in graph.walk() for region in node.regions)]:
        uses.update((value, [*nodes]) for value, nodes in region.users().items())
        for value in region.exits:
            uses[value].append(region)
    return uses


def _is_per_channel(bias: Value, x: Value) -> bool:
    aligned = (1,) * (x.rank - bias.rank) + bias.shape
    return bias.type.size == aligned[1] == x.shape[1]
