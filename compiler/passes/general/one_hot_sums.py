"""A sum that a one-hot mask narrows to one term needs only that term.

Losses are written with the mask, since its gradient fuses where a gather's would be stored.
"""

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Node, Value
from gradloom.compiler.passes.rewrite import Outcome, RuleSet

one_hot_sums = RuleSet()


@one_hot_sums.on(ops.ReduceSum)
def take_the_one_term(op: ops.ReduceSum, node: Node) -> Outcome:
    (x,) = node.inputs
    if op.axes != (1,) or x.rank != 2 or not x.node or not isinstance(x.op, ops.Select):
        return None
    mask, terms, others = x.node.inputs
    labels = _labels_of(mask)
    if labels is None or mask.shape != x.shape or not _is_zero(others):
        return None
    rows, classes = x.shape
    places = ops.cast(ops.reshape(labels, (rows,)), DType.I64)
    is_inside = (places >= 0) & (places < classes)
    if terms.shape[-1:] != (classes,):
        return ops.select(is_inside, ops.reshape(ops.broadcast(terms, (rows, 1)), (rows,)), 0)
    if terms.shape == x.shape:
        places = places + ops.Iota(rows, DType.I64)() * classes
    flat = ops.reshape(terms, (terms.type.size,))
    return ops.select(is_inside, ops.Gather()(flat, places), 0)


def _labels_of(mask: Value) -> Value | None:
    """The column that the mask compares with the numbers of its own columns."""
    if not mask.node or not isinstance(mask.op, ops.Equal) or mask.rank != 2:
        return None
    (rows, classes), (labels, numbers) = mask.shape, mask.node.inputs
    is_iota = isinstance(numbers.op, ops.Iota) and numbers.dtype in (DType.I32, DType.I64)
    return labels if is_iota and (labels.shape, numbers.shape) == ((rows, 1), (classes,)) else None


def _is_zero(x: Value) -> bool:
    return isinstance(x.op, ops.Constant) and not x.op.value.any()
