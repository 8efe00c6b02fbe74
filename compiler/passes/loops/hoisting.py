"""Does before a scan what does not depend on its carried values."""

from gradloom.compiler import ops
from gradloom.compiler.ir import Kind, Node, Value
from gradloom.compiler.ir.builder import current_builder
from gradloom.compiler.passes.loops.rebuilding import is_number, rebuilt
from gradloom.compiler.passes.loops.stacked_ops import Stack, batched
from gradloom.compiler.passes.rewrite import Outcome


def hoist(op: ops.Scan, node: Node) -> Outcome:
    """What is invariant is done once, and a product of slices for all turns together.

    Other work on slices stays, where it fuses: outside, it would cost a pass through memory.
    """
    body, builder = node.regions[0], current_builder()
    _, fixed, rows = op.split(list(zip(body.params, node.inputs, strict=True)))
    invariant, sequences, moved = dict(fixed), dict(rows), set[Value]()
    for inner in (inner for inner in body.nodes if inner.is_pure):
        builder.like(inner)
        if all(x in invariant for x in inner.inputs):
            builder.graph.nodes.append(inner.clone(invariant))
            if inner.kind not in (Kind.SOURCE, Kind.VIEW):
                moved.update(inner.outputs)
        elif all(x in invariant or x in sequences for x in inner.inputs):
            operands = [
                Stack(sequences.get(x) or invariant[x], x in sequences) for x in inner.inputs
            ]
            if stack := batched(inner, operands, op.length):
                sequences[inner.output] = stack
                if inner.kind is Kind.PRODUCT or _is_epilogue(inner, moved, sequences):
                    moved.add(inner.output)
    if not moved and not any(is_number(outer) for _, outer in fixed):
        return None
    builder.like(node)
    return rebuilt(
        node,
        body.results[: op.carried],
        body.results[op.carried :],
        {x: outer for x, outer in invariant.items() if x in moved},
        {x: outer for x, outer in sequences.items() if x in moved},
    )


def _is_epilogue(node: Node, moved: set[Value], sequences: dict[Value, Value]) -> bool:
    """Such as a product's bias, which costs nothing in that product's kernel."""
    return node.kind is Kind.ELEMENTWISE and any(
        x in moved and x in sequences and x.shape == node.output.shape for x in node.inputs
    )
