"""Expands each quantizer mark into range tracking, a delay and a fake_quant op."""

from gradloom.compiler import ops
from gradloom.compiler.ir import Node
from gradloom.compiler.passes.rewrite import Outcome, RuleSet

insert_fake_quant = RuleSet()


@insert_fake_quant.on(ops.Quantizer)
def expand(op: ops.Quantizer, node: Node) -> Outcome:
    return op.decompose(*node.inputs)
