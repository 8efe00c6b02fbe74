"""What the ranks compare before they first run a graph."""

import hashlib

from gradloom.compiler import ops
from gradloom.compiler.ir import Graph, Kind
from gradloom.runtime.comm.world import Purpose, memory_order


def replica_plan(traced: Graph, lowered: Graph) -> Purpose | None:
    """For a data-parallel step: its network and its buckets. The batch size may differ."""
    marks = [node.op for node in traced.walk() if isinstance(node.op, ops.ReduceGradients)]
    if not any(mark.ranks > 1 and not mark.members and not mark.uneven for mark in marks):
        return None
    buckets = [n for n in lowered.walk() if isinstance(n.op, ops.Bucket) and not n.op.members]
    sizes = ", ".join(str(len(node.inputs)) for node in buckets[:12]) + ", ..." * (
        len(buckets) > 12
    )
    elements = sum(value.type.size for node in buckets for value in node.inputs)
    network = [
        node.op.name
        for request in traced.walk()
        if isinstance(request.op, ops.Grad)
        for node in request.regions[0].nodes
        if node.kind not in (Kind.VIEW, Kind.SOURCE, Kind.RUNTIME)
    ]
    mark = hashlib.sha256(" ".join(network).encode()).hexdigest()[:6]
    summary = (
        f"the first step of a network of {len(network)} ops (fingerprint {mark}), whose buckets "
        f"hold [{sizes}] tensors and {elements:,} elements"
    )
    return Purpose(summary, "".join(map(memory_order, buckets)))
