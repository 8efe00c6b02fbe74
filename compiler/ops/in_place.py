"""Whether a result may take the memory of an operand."""

from gradloom.compiler.ir import Graph, Kind, Node, Value
from gradloom.compiler.ops.kernel_parts import chains_of, is_merged
from gradloom.compiler.ops.shape import Concat


def works_in_place(node: Node, operand: Value, result: Value) -> bool:
    """Whether the node is done with each element of an operand when it writes that of a result."""
    if node.inputs.count(operand) > 1:
        return False
    source, target = node.inputs.index(operand), node.outputs.index(result)
    if node.kind is Kind.CONTROL:
        return all(source == target < len(x.outputs) for x in node.bindings if x.repeats)
    if node.kind is not Kind.KERNEL:
        return False
    body = node.regions[0]
    if is_merged(body):
        return _is_read_first(body, body.params[source], body.results[target])
    if table := node.overwritten:
        return operand is table and body.nodes[-1].inputs.count(body.params[source]) == 1
    if body.results[target].made_by(Kind.REDUCTION, Kind.OPAQUE):
        return False
    # A kernel computes everything at a position before it stores there. So it is enough that
    # the operand reaches the stores and reductions through elementwise ops of its own shape.
    tainted = {body.params[source]}
    for inner in body.nodes:
        if tainted.isdisjoint(inner.inputs) or inner.kind is Kind.REDUCTION:
            continue
        if isinstance(inner.op, Concat) and inner.op.by_parts:
            continue
        if inner.kind is not Kind.ELEMENTWISE or inner.output.shape != operand.shape:
            return False
        tainted.add(inner.output)
    return True


def _is_read_first(merged: Graph, operand: Value, result: Value) -> bool:
    """Only the parts of one chain have an order."""
    maker, readers = result.node, [part for part in merged.nodes if operand in part.inputs]
    assert maker
    if maker in readers and not works_in_place(maker, operand, result):
        return False
    if readers == [maker]:
        return True
    chain = chains_of(merged)[maker]
    return set(readers) <= set(chain[: chain.index(maker) + 1])
