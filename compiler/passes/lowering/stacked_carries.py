"""A scan's carried value that is also stacked must lie in two places."""

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, Node, Value


def copy_stacked_carries(scan: Node) -> dict[Node, Value]:
    """Stack a copy of each. Gives each copy with the value whose kernel should make it too.

    Otherwise one thread would move it between turns, from the others' caches to cold memory.
    """
    op, body, partners = scan.op, scan.regions[0], {}
    assert isinstance(op, ops.Scan)
    following = dict(zip(body.params, body.results[: op.carried], strict=False))
    following.update({new: new for new in following.values()})
    for number, value in enumerate(body.results[op.carried :], op.carried):
        if (new := following.get(value)) and new.node and new.node.kind.runs_in_a_kernel:
            with Builder(body).like(new.node):
                copy = body.results[number] = ops.Cast(value.dtype)(value)
            copy.layout, partners[body.nodes[-1]] = value.layout, new
    return partners
