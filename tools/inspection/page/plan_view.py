"""The memory plan and the messages of a lowered graph, step by step."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

from gradloom.compiler import ops
from gradloom.compiler.ir import Graph, Node
from gradloom.compiler.plan.arena import lifetimes
from gradloom.compiler.plan.buffers import plan_memory
from gradloom.compiler.plan.steps import Branch, Buffer, Loop, Move, Plan, Repeat, Run, Step
from gradloom.tools.inspection.page.picture import Record

_Action = Run | Move


def schedule(graph: Graph, numbers: Mapping[Node, int]) -> Record | None:
    """`numbers` are the nodes' places in the picture. A loop's body is listed once."""
    plan = plan_memory(graph)
    moments = {n: step for n, step in enumerate(_moments(plan.steps), 2) if step}
    steps = list(moments.values())
    if not steps:
        return None
    nodes = [numbers[step.node] if isinstance(step, Run) else None for step in steps]
    buffers = list(_buffers(plan, moments, nodes))
    growth = [0] * (len(steps) + 1)
    for buffer in buffers:
        growth[buffer["first"]] += buffer["bytes"]
        growth[buffer["last"] + 1] -= buffer["bytes"]
    totals = zip(nodes, accumulate(growth), strict=False)
    return {
        "steps": [{"node": node, "live": live} for node, live in totals],
        "buffers": buffers,
        "buckets": list(_buckets(steps)),
        "arena": plan.arena_bytes,
        "state": sum(buffer.type.nbytes for buffer in plan.state),
        "ranks": max((x.op.ranks for x in numbers if isinstance(x.op, ops.GroupOp)), default=1),
    }


def _moments(steps: Sequence[Step]) -> Iterator[_Action | None]:
    """What happens at each moment that `lifetimes` counts. The inputs' moment comes before."""
    for step in steps:
        if isinstance(step, Branch):
            yield from (None, *_moments([*step.then, *step.otherwise]))
        elif isinstance(step, Loop):
            yield from (*_moments(step.test), None, *_moments(step.body), None)
        elif isinstance(step, Repeat):
            yield from (None, None, *_moments(step.body), None, None)
        else:
            yield step


def _written(step: _Action) -> Sequence[Buffer]:
    return step.outputs if isinstance(step, Run) else [step.target]


def _buffers(
    plan: Plan, moments: Mapping[int, _Action], nodes: Sequence[int | None]
) -> Iterator[Record]:
    times, inputs = list(moments), set(plan.inputs)
    for buffer, (birth, death) in lifetimes(plan).items():
        if buffer.offset is not None:
            first = min(bisect_left(times, birth), len(times) - 1)
            yield {
                "first": first,
                "last": max(bisect_right(times, death) - 1, first),
                "offset": buffer.offset,
                "bytes": buffer.type.nbytes,
                "type": str(buffer.type),
                "node": None if buffer in inputs else nodes[first],
            }


def _buckets(steps: Sequence[_Action]) -> Iterator[Record]:
    """Each message: when its first part is made, when it starts and when it is waited for."""
    made: dict[Buffer, int] = {}
    waits = {
        step.inputs[0]: number
        for number, step in enumerate(steps)
        if isinstance(step, Run) and isinstance(step.node.op, ops.AllReduceWait)
    }
    for number, step in enumerate(steps):
        if isinstance(step, Run) and isinstance(step.node.op, ops.Collective):
            yield {
                "op": step.node.op.name.removesuffix("_start"),
                "tensors": len(step.inputs),
                "bytes": sum(buffer.type.nbytes for buffer in step.inputs),
                "first": min(made.get(buffer, number) for buffer in step.inputs),
                "start": number,
                "wait": waits.get(step.inputs[0], number),
            }
        made.update(dict.fromkeys(_written(step), number))
