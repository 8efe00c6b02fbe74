"""Lets each all_reduce travel while other work goes on.

A reduction starts as soon as its last operand exists, and is waited for only when nothing else
can run. Every rank compiles the same graph, so all start their reductions in the same order.
"""

from gradloom.compiler import ops
from gradloom.compiler.ir import Graph, Kind, Node, Value
from gradloom.compiler.passes.context import PassContext


def overlap_allreduce(graph: Graph, context: PassContext) -> None:
    for region in graph.control_regions():
        overlap_allreduce(region, context)
    if any(isinstance(node.op, ops.AllReduce) for node in graph.nodes):
        graph.nodes = _waiting_late(_starting_early(graph.nodes))


def _finishing_touches(nodes: list[Node]) -> set[Node]:
    """The cheap ops on the way to a reduction. Scripts scale gradients only after making all."""
    found: set[Node] = set()
    wanted: set[Value] = set()
    for node in reversed(nodes):
        cheap = node.kind in (Kind.ELEMENTWISE, Kind.SOURCE, Kind.VIEW)
        if isinstance(node.op, ops.AllReduce) or (cheap and node.output in wanted):
            found.add(node)
            wanted.update(node.inputs)
    return found


def _starting_early(nodes: list[Node]) -> list[Node]:
    """Each all_reduce becomes a start and a wait, right after its last operand."""
    place: dict[Node, tuple[int, ...]] = {}
    hurried = _finishing_touches(nodes)
    for number, node in enumerate(nodes):
        op = node.op
        ready = max((place[x.node] for x in node.inputs if x.node), default=(-1,))[:1]
        if not isinstance(op, ops.AllReduce):
            place[node] = (*ready, number) if node in hurried else (number,)
            continue
        in_flight = [Value(value.type) for value in node.outputs]
        start = ops.AllReduceStart(**op.group, reduction=op.reduction)
        place[Node(start, node.inputs, in_flight, (), node.location, node.placement)] = (
            *ready,
            number,
            0,
        )
        wait = Node(ops.AllReduceWait(), in_flight, node.outputs, (), node.location, node.placement)
        place[wait] = (*ready, number, 1)
    return sorted(place, key=place.__getitem__)


def _waiting_late(nodes: list[Node]) -> list[Node]:
    """First all that needs no wait, then the first wait with what needs only that, and so on."""
    stage: dict[Node, int] = {}
    waits = effects = latest = 0
    for node in nodes:
        stage[node] = max((stage[x.node] for x in node.inputs if x.node), default=0)
        if isinstance(node.op, ops.AllReduceWait):
            stage[node] = waits = waits + 1
            continue
        latest = max(latest, stage[node])
        if node.effectful and not isinstance(node.op, ops.AllReduceStart):
            stage[node] = effects = max(stage[node], effects)
        elif isinstance(node.op, ops.Barrier):
            stage[node] = latest  # To recompute early would save no memory.
    return sorted(nodes, key=stage.__getitem__)
