"""Turns a frontend's marks into collectives: one for each gradient, or each parameter."""

from itertools import count

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Graph, Node
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.rewrite import Outcome, RuleSet


def insert_allreduce(graph: Graph, context: PassContext) -> None:
    taken = [node.op.fusion for node in graph.walk() if isinstance(node.op, ops.AllReduce)]
    unused = count(max(taken, default=0) + 1)
    rules = RuleSet()

    @rules.on(ops.ReduceGradients)
    def sum_gradients(op: ops.ReduceGradients, node: Node) -> Outcome:
        # Each list gets numbers of its own: a second optimizer may need the first one's update.
        asked = op.fusions or (1,) * len(node.inputs)
        numbers = {fusion: fusion and next(unused) for fusion in dict.fromkeys(asked)}
        results = []
        for position, (grad, fusion) in enumerate(zip(node.inputs, asked, strict=True)):
            reduce = ops.AllReduce(
                **op.group,
                fusion=numbers[fusion],
                split=position in op.splits,
                bucket_bytes=op.bucket_bytes,
            )
            wide = ops.cast(grad, DType.F32) if grad.dtype.is_narrow_float else grad
            total = reduce(wide) if op.ranks > 1 else wide
            results.append(ops.cast(total if op.scale == 1 else total * op.scale, grad.dtype))
        return results

    @rules.on(ops.Replicate)
    def broadcast_parameters(op: ops.Replicate, node: Node) -> Outcome:
        return [ops.BroadcastFrom(**op.group)(x) if op.ranks > 1 else x for x in node.inputs]

    rules(graph, context)
