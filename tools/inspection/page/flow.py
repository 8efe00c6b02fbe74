"""A graph's dataflow, seen through its regions."""

from collections.abc import Callable, Iterable

from gradloom.compiler import ops
from gradloom.compiler.ir import Graph, Kind, Node, Value


def is_sunk_loop(node: Node) -> bool:
    """Whether this is the loop that `sink-dataset` puts around a step."""
    return isinstance(node.op, ops.While) and any(
        isinstance(inner.op, ops.Dequeue) for inner in node.regions[1].nodes
    )


class Flow:
    """All nodes but constants in one list, each after those that it reads.

    A step looks the same here whether it is inside `grad`, inside a sunk loop or neither.
    """

    def __init__(self, graph: Graph, *, into_kernels: bool = False) -> None:
        self.graph = graph
        self.reads: dict[Node, list[Value]] = {}
        """By node, in order. The values are where they really come from."""
        self.owners: dict[Node, tuple[Node, Graph]] = {}
        """The node and the region that a node is in."""
        self._into_kernels = into_kernels
        self._origins: dict[Value, Value] = {}
        self._add(graph)
        self.makers = {node: self.makers_of(values) for node, values in self.reads.items()}
        self.users: dict[Node, list[Node]] = {node: [] for node in self.reads}
        for node, makers in self.makers.items():
            for maker in makers:
                self.users[maker].append(node)

    def origin(self, value: Value) -> Value:
        return self._origins.get(value, value)

    def makers_of(self, values: Iterable[Value]) -> list[Node]:
        nodes = dict.fromkeys(self.origin(value).node for value in values)
        return [node for node in nodes if node and node in self.reads]

    def upstream(self, nodes: Iterable[Node]) -> set[Node]:
        """These, and all that they need."""
        found = set(nodes)
        for node in reversed(self.reads):
            if node in found:
                found.update(self.makers[node])
        return found

    def where(self, test: Callable[[Node], bool]) -> set[Node]:
        return set(filter(test, self.reads))

    def _add(self, graph: Graph) -> None:
        for node in graph.nodes:
            is_opaque = not node.regions or (node.kind is Kind.KERNEL and not self._into_kernels)
            if not isinstance(node.op, ops.Constant):
                values = node.inputs if is_opaque else self._enter(node)
                self.reads[node] = list(map(self.origin, values))

    def _enter(self, node: Node) -> list[Value]:
        """Adds a node's regions, and gives what is left for the node itself to read."""
        if isinstance(node.op, ops.Scan):
            self._alias(node.op.rows(node)[0])
        for binding in node.bindings:
            region = binding.region
            self._alias((x, y) for x, y in binding.passed_in() if y.node is not node)
            self.owners.update(dict.fromkeys(region.nodes, (node, region)))
            self._add(region)
        first, last = node.regions[0], node.regions[-1]
        if isinstance(node.op, ops.Grad | ops.Fused) or is_sunk_loop(node):
            self._alias(zip(node.outputs, last.results, strict=False))
        if isinstance(node.op, ops.Grad):
            seeds = node.inputs[len(first.params) :]
            return [*first.results[: len(seeds)], *seeds]
        if is_sunk_loop(node):
            return first.results
        if isinstance(node.op, ops.Scan):
            return first.results
        flags = node.inputs[: len(node.inputs) - len(node.bindings[0].arguments)]
        return [*flags, *(value for region in node.regions for value in region.results)]

    def _alias(self, pairs: Iterable[tuple[Value, Value]]) -> None:
        self._origins.update({alias: self.origin(value) for alias, value in pairs})
