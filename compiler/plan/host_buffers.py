"""Which of a plan's buffers lie in host memory, once place-on-host has divided its graph."""

from gradloom.compiler import ops
from gradloom.compiler.ir import Kind
from gradloom.compiler.ir import digraphs as nx
from gradloom.compiler.plan.steps import Buffer, Move, Plan, Run, flatten


def host_buffers(plan: Plan) -> set[Buffer]:
    """A kernel or a move has all its buffers on one side. Constants lie on both, and not here."""
    sides: nx.utils.UnionFind[Buffer] = nx.utils.UnionFind()
    seeds: list[Buffer] = []
    for step in flatten([*plan.preparation, *plan.steps]):
        if isinstance(step, Move) and step.source not in plan.constants:
            sides.union(step.source, step.target)
        if not isinstance(step, Run):
            continue
        op = step.node.op
        if step.node.kind is Kind.KERNEL:
            sides.union(*step.outputs, *(x for x in step.inputs if x not in plan.constants))
        if isinstance(op, ops.ToDevice | ops.OnStripe):
            seeds.append(step.inputs[0])
        if step.node.on_host:
            seeds += step.outputs
    hosts = {sides[buffer] for buffer in seeds if buffer not in plan.constants}
    return {buffer for buffer in list(sides) if sides[buffer] in hosts}
