"""Constant folding."""

from gradloom.compiler import ops
from gradloom.compiler.errors import CheckError
from gradloom.compiler.ir import Node, Op
from gradloom.compiler.ir.sizing import depends_on_sizes
from gradloom.compiler.passes.rewrite import Declined, Outcome, RuleSet
from gradloom.compiler.reference.interpreter import Interpreter

fold_constants = RuleSet()


@fold_constants.on(Op)
def evaluate_now(op: Op, node: Node) -> Outcome:
    if not node.inputs or node.regions or op.effectful or op.needs_runtime:
        return None
    operands = [value.op.value for value in node.inputs if isinstance(value.op, ops.Constant)]
    if len(operands) < len(node.inputs) or depends_on_sizes(node):
        return None
    if max(value.type.size for value in node.outputs) > sum(array.size for array in operands):
        return Declined("the result would take more memory than the constants it is made from")
    try:
        return [ops.constant(array) for array in Interpreter().run_node(node, operands)]
    except CheckError:
        return Declined("it fails, which is an error only if it is reached")
