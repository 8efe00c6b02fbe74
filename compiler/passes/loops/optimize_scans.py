"""Leaves in each scan only the work that one turn needs of the turn before."""

from gradloom.compiler import ops
from gradloom.compiler.ir import Graph, Node
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.general.canonicalize import algebra
from gradloom.compiler.passes.loops.hoisting import hoist
from gradloom.compiler.passes.loops.sinking import sink_products, sink_sums
from gradloom.compiler.passes.rewrite import Outcome, RuleSet


def stop_carrying_constants(op: ops.Scan, node: Node) -> Outcome:
    """A value that is carried unchanged is an invariant."""
    body = node.regions[0]
    same = [n for n in range(op.carried) if body.results[n] is body.params[n]]
    if not same:
        return None
    rest, kept = op.carried - len(same), [n for n in range(op.carried) if n not in same]
    order = [*kept, *same, *range(op.carried, len(node.inputs))]
    results = [x for n, x in enumerate(body.results) if n not in same]
    region = Graph(body.name, [body.params[n] for n in order], body.nodes, results)
    new = ops.Scan(op.length, rest, op.sequences, op.reverse)
    made = iter(new.emit(*(node.inputs[n] for n in order), regions=[region]))
    return [node.inputs[n] if n in same else next(made) for n in range(len(node.outputs))]


_rules = RuleSet()
for _rule in (stop_carrying_constants, hoist, sink_sums, sink_products):
    _rules.on(ops.Scan)(_rule)


def has_scans(graph: Graph) -> bool:
    return any(isinstance(node.op, ops.Scan) for node in graph.walk())


def optimize_scans(graph: Graph, context: PassContext) -> None:
    for node in [node for node in graph.walk() if isinstance(node.op, ops.Scan)]:
        algebra(node.regions[0], context)
    _rules(graph, context)
