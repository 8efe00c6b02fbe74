"""The groups that each node is folded into: its phase, then its cell's path."""

from collections.abc import Mapping

from gradloom.compiler import ops
from gradloom.compiler.ir import Node
from gradloom.tools.inspection.page.flow import Flow, is_sunk_loop
from gradloom.tools.inspection.page.phases import UPDATE
from gradloom.tools.inspection.summary import cell_of

GroupPath = tuple[str, ...]
SUNK_LOOP = "sunk loop"
_DEEPEST = 24


def group_paths(
    flow: Flow, phases: Mapping[Node, str], writes: Mapping[Node, list[str]]
) -> dict[Node, GroupPath]:
    served = _weights_served(flow, phases, writes)
    paths, is_sunk = {}, any(map(is_sunk_loop, flow.graph.nodes))
    for node in flow.reads:
        phase = (phases[node],) if phases else ()
        own = *_within_regions(node, flow), *_parts(served.get(node, ""))
        counts_steps = is_sunk and not node.location and not isinstance(node.op, ops.Dequeue)
        paths[node] = (*phase, *(own or (SUNK_LOOP,) * counts_steps))
    return paths


def _parts(name: str) -> GroupPath:
    return tuple(filter(None, name.split(".", _DEEPEST)))


def _within_regions(node: Node, flow: Flow) -> GroupPath:
    """The cell's path, with a level for each branch or loop of the script's that it is in."""
    own, inner = _parts(cell_of(node)), node
    while inner in flow.owners:
        owner, region = flow.owners[inner]
        if not isinstance(owner.op, ops.Grad) and not is_sunk_loop(owner):
            outer = _parts(cell_of(owner))
            rest = own[len(outer) :] if own[: len(outer)] == outer else own
            return (*_within_regions(owner, flow), f"{owner.op.name}: {region.name}", *rest)
        inner = owner
    return own


def _weights_served(
    flow: Flow, phases: Mapping[Node, str], writes: Mapping[Node, list[str]]
) -> dict[Node, str]:
    """An optimizer is one cell of thousands of nodes, so those are folded by their weight."""
    served: dict[Node, str] = {}
    for node in reversed(flow.reads):
        if phases.get(node) == UPDATE:
            names = {served.get(user, "") for user in flow.users[node]}
            # A moment is named after its weight, with a prefix.
            names = names or {min(writes.get(node, [""]), key=len)}
            if len(names) == 1 and not isinstance(node.op, ops.Collective | ops.AllReduceWait):
                served[node] = names.pop()
    return served
