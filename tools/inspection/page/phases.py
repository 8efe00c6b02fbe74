"""Tells a training step's forward pass, backward pass and update apart.

The IR does not mark them, and needs no mark: the forward pass is what the loss needs, a gradient
has the location of the node that it came from, and the update is from other places.
"""

from gradloom.compiler import ops
from gradloom.compiler.ir import Graph, Kind, Node
from gradloom.tools.inspection.page.flow import Flow

FORWARD, BACKWARD, UPDATE = "forward", "backward", "update"


def phases(graph: Graph) -> dict[Node, str]:
    """Empty unless the graph is a training step."""
    flow = Flow(graph, into_kernels=True)
    loss = flow.makers_of([x for x in graph.results if x.dtype.is_float][:1])
    needed, writers = flow.upstream(loss), flow.makers_of(graph.updates.values())
    # One call of a CNTK trainer both sums the loss and updates the weights.
    trainer = {node.location for node in loss} & {node.location for node in writers}
    places = {node.location for node in needed} - trainer
    derived = flow.where(lambda x: x.location in places or isinstance(x.op, ops.Grad))
    kept = flow.upstream(writers) - needed
    # The seeds of the gradients are from other places too, but gradients read them.
    update = kept - flow.upstream(node for node in derived if node.kind is not Kind.KERNEL)
    backward = flow.upstream(update) - update - needed
    if not needed or not backward:
        return {}
    found = dict.fromkeys(flow.reads, FORWARD)
    found |= dict.fromkeys(backward, BACKWARD) | dict.fromkeys(update, UPDATE)
    for kernel in flow.where(lambda x: x.kind is Kind.KERNEL):
        inner = [node for node in kernel.regions[0].nodes if node in found]
        members = {found[node] for node in inner}
        earliest = next((x for x in (BACKWARD, UPDATE) if x in members), FORWARD)
        found[kernel] = earliest if needed.isdisjoint(inner) else FORWARD
    return found
