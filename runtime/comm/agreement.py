"""What the ranks compare before they first run a graph."""

import hashlib

from gradloom.compiler import ops
from gradloom.compiler.ir import Graph, Kind, Value
from gradloom.runtime.comm.world import Purpose, memory_order

_BOOKKEEPING = (
    *(ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Neg, ops.Cast, ops.Select, ops.Comparison),
    *(ops.And, ops.Or, ops.Not, ops.Pad, ops.Concat, ops.Gather, ops.ReduceSum),
)
"""Which of these a network takes may depend on its lengths, and on whether they are symbols."""


def replica_plan(traced: Graph, lowered: Graph) -> Purpose | None:
    """For a data-parallel step: its network and its buckets. The sizes of its data may differ.

    Each rank compiles its variants at its own steps, so they meet only for buckets that are new.
    """
    marks = [node.op for node in traced.walk() if isinstance(node.op, ops.ReduceGradients)]
    if not any(mark.ranks > 1 and not mark.members and not mark.uneven for mark in marks):
        return None
    buckets = [n for n in lowered.walk() if isinstance(n.op, ops.Bucket) and not n.op.members]
    # Sums of anything but gradients may change shape, and are compared as they happen.
    shapes = {param.shape for param in traced.state}
    buckets = [n for n in buckets if all(x.shape in shapes for x in n.inputs)]
    sizes = ", ".join(str(len(node.inputs)) for node in buckets[:12]) + ", ..." * (
        len(buckets) > 12
    )
    elements = sum(value.type.size for node in buckets for value in node.inputs)
    layouts = "".join(map(memory_order, buckets))
    summary = (
        f"the first step of a network (fingerprint {_fingerprint(traced)}) whose buckets hold "
        f"[{sizes}] tensors and {elements:,} elements"
    )
    return Purpose(summary, layouts)


def _fingerprint(traced: Graph) -> str:
    """Of the kinds of op that work on its data. A longer unrolled loop has more of each."""
    names = set()
    for request in (node for node in traced.walk() if isinstance(node.op, ops.Grad)):
        data: set[Value] = {x for x in request.regions[0].params if x.dtype.is_float}
        for node in request.regions[0].nodes:
            if not data.isdisjoint(node.inputs):
                data.update(x for x in node.outputs if x.dtype.is_float)
                if node.kind not in (Kind.VIEW, Kind.RUNTIME) and not isinstance(
                    node.op, _BOOKKEEPING
                ):
                    names.add(node.op.name)
    return hashlib.sha256(" ".join(sorted(names)).encode()).hexdigest()[:6]
