"""Turns a graph that has a `partition` mark into one rank's share of it.

It follows autodiff, so that one set of rules serves the forward pass, the backward pass and the
optimizer. Every rank still gets each result whole.
"""

from gradloom.compiler import ops
from gradloom.compiler.errors import UnsupportedError
from gradloom.compiler.ir import CompositeOp, Graph, Node, Op, located
from gradloom.compiler.ir.slicing import Slicing
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.general.decompose import accumulate_halves_as_singles
from gradloom.compiler.passes.general.simplify import simplify
from gradloom.compiler.passes.rewrite import Outcome, RuleSet
from gradloom.compiler.passes.sharding.planning import ShardingPlan
from gradloom.compiler.passes.sharding.rank_graph import RankGraphBuilder

_SAME_ON_ALL_RANKS = (
    ops.AllReduce,
    ops.AllGather,
    ops.BroadcastFrom,
    ops.ReduceGradients,
    ops.Replicate,
    ops.Partition,
)
_drop_marks = RuleSet()
_spell_out = RuleSet()
_spell_out.on(Op)(accumulate_halves_as_singles)


def partition(graph: Graph, context: PassContext) -> None:
    take_share(graph, context)


def take_share(graph: Graph, context: PassContext) -> list[Slicing]:
    """The pass, for those who run its result: says how the ranks are to hold each parameter."""
    request = partition_request(graph)
    slicings = _partition(graph, request, context) if request else []
    if any(isinstance(node.op, ops.Shard | ops.Held) for node in graph.walk()):
        _drop_marks(graph, context)
    return slicings


def partition_request(graph: Graph) -> Node | None:
    return next((node for node in graph.nodes if isinstance(node.op, ops.Partition)), None)


def _partition(graph: Graph, request: Node, context: PassContext) -> list[Slicing]:
    op = request.op
    assert isinstance(op, ops.Partition)
    _require_one_program(graph, request)
    _spell_out(graph, context)
    # Collectives are never merged or removed, so repeated and dead work has to go before them.
    simplify(graph, PassContext(disabled=context.disabled))
    plan = ShardingPlan(graph, request)
    slicings = list(map(plan.slicing, graph.params))
    taken = [node.op.fusion for node in graph.walk() if isinstance(node.op, ops.AllReduce)]
    fusion = max(taken, default=0) + 1 if op.fusion else 0
    vars(graph).update(vars(RankGraphBuilder(plan, op, fusion).graph(graph)))
    return slicings


def _require_one_program(graph: Graph, request: Node) -> None:
    """The plan takes a value that is not cut to be the same on every rank."""
    for node in graph.walk():
        op = node.op
        if isinstance(op, ops.Partition) and node is not request:
            raise UnsupportedError(located(node.location, "a graph is partitioned only once"))
        if isinstance(op, ops.WholeTable):
            reason = "a sharded network cannot have a served table; give its lookup a strategy"
            raise UnsupportedError(located(node.location, reason))
        if isinstance(op, ops.GroupOp) and (op.members or not isinstance(op, _SAME_ON_ALL_RANKS)):
            reason = f"a sharded network cannot use this {op.name}, whose result differs by rank"
            raise UnsupportedError(located(node.location, reason))


@_spell_out.on(CompositeOp)
def expand(op: CompositeOp, node: Node) -> Outcome:
    """The sums inside a batch norm or a softmax then span the ranks like any others."""
    return None if isinstance(op, ops.RandomUniform) else op.decompose(*node.inputs)


@_drop_marks.on(ops.Shard, ops.Held)
def drop_mark(op: Op, node: Node) -> Outcome:
    return node.inputs[: len(node.outputs)]
