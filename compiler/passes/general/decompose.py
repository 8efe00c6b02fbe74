"""Replaces ops that no kernel generator knows with ops that all of them do."""

from gradloom.compiler import ops
from gradloom.compiler.ir import CompositeOp, DType, Node, Op
from gradloom.compiler.passes.rewrite import Outcome, RuleSet

decompose = RuleSet()


@decompose.on(Op)
def accumulate_halves_as_singles(op: Op, node: Node) -> Outcome:
    """float16 is a storage format: anything that adds up many elements works in float32."""
    if not op.accumulates or all(value.dtype is not DType.F16 for value in node.inputs):
        return None
    wide = [ops.cast(x, DType.F32) if x.dtype is DType.F16 else x for x in node.inputs]
    return [ops.cast(new, old.dtype) for new, old in zip(op.emit(*wide), node.outputs, strict=True)]


@decompose.on(CompositeOp)
def expand(op: CompositeOp, node: Node) -> Outcome:
    return op.decompose(*node.inputs)
