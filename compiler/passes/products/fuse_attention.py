"""Makes one op of two 16-bit products with a softmax between, so that the scores are never stored.

They may be scaled, and masked causally, in any order and by any constants that come to that. It
runs before `autodiff`, which then gives one op for the gradients.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, Builder, Graph, Node, Value
from gradloom.compiler.ir.sizing import depends_on_sizes, has_symbols
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.dce import remove_dead_nodes
from gradloom.compiler.reference.interpreter import Interpreter

_HIDING = -1e4
"""A score this low, or lowered by this much, has a share that rounds to zero."""
_FEATURES = range(8, 129, 8)
"""What cuDNN takes in a head."""
_LONGEST_MASK_RECIPE = 16


@dataclass(frozen=True)
class _Scores:
    """What the ops after a value do to it."""

    value: Value
    scale: float = 1.0
    is_causal: bool = False


def fuse_attention(graph: Graph, context: PassContext) -> None:
    if not any(isinstance(node.op, ops.Partition) for node in graph.walk()):
        _fuse(graph, context, is_differentiated=False)


def _fuse(graph: Graph, context: PassContext, is_differentiated: bool) -> None:
    if _has_second_derivatives(graph, is_differentiated):
        return
    for node in graph.nodes:
        for region in node.regions:
            _fuse(region, context, is_differentiated or isinstance(node.op, ops.Grad))
    products = [node for node in graph.nodes if _is_narrow_product(node)]
    if len(products) < 2:
        return
    remove_dead_nodes(graph)
    matcher, places = _Matcher(graph), {}
    for node in products:
        if not (softmax := matcher.softmax_before(node)):
            continue
        scores = matcher.scores_before(softmax)
        if not scores:
            context.remark(node, "not fused as attention: the scores pass through other ops")
        elif reason := _obstacle(scores, node):
            context.remark(node, f"not fused as attention: {reason}")
        else:
            places[node] = _replace(scores, node)
    graph.nodes = [x for node in graph.nodes for x in (*places.get(node, ()), node)]
    remove_dead_nodes(graph)


def _has_second_derivatives(graph: Graph, is_differentiated: bool) -> bool:
    return is_differentiated and any(isinstance(node.op, ops.Grad) for node in graph.walk())


def _is_narrow_product(node: Node) -> bool:
    return type(node.op) is ops.Matmul and node.output.dtype.is_narrow_float and not node.on_host


class _Matcher:
    """Walks back from the second product, through values that nothing else reads."""

    def __init__(self, graph: Graph) -> None:
        self._users, self._exits = graph.users(), set(graph.exits)

    def _maker(self, value: Value) -> Node | None:
        is_private = len(self._users[value]) == 1 and value not in self._exits
        return value.node if is_private else None

    def softmax_before(self, product: Node) -> Node | None:
        shares = self._back(_Scores(product.inputs[0]))
        exp = self._maker(shares.value)
        if shares != _Scores(shares.value) or not exp or not isinstance(exp.op, ops.Exp):
            return None
        softmax = self._maker(exp.inputs[0])
        return softmax if softmax and softmax.op == ops.LogSoftmax(shares.value.rank - 1) else None

    def scores_before(self, softmax: Node) -> _Scores | None:
        scores = self._back(_Scores(softmax.inputs[0]))
        maker = self._maker(scores.value)
        return scores if maker and _is_narrow_product(maker) else None

    def _back(self, scores: _Scores) -> _Scores:
        while (node := self._maker(scores.value)) and (earlier := _undone(scores, node)):
            if earlier.value.type.size != scores.value.type.size:
                break
            scores = earlier
        return scores


def _undone(scores: _Scores, node: Node) -> _Scores | None:
    op, shape = node.op, scores.value.shape
    if has_symbols(shape):
        return None
    if isinstance(op, ops.Cast | ops.Reshape):
        (x,) = node.inputs
        is_same = x.dtype.is_float and x.shape[-2:] == shape[-2:]
        return replace(scores, value=x) if is_same else None
    if not isinstance(op, ops.Mul | ops.Div | ops.Add | ops.Sub | ops.Select):
        return None
    arrays = [_known(x, _LONGEST_MASK_RECIPE) for x in node.inputs]
    unknown = [number for number, array in enumerate(arrays) if array is None]
    if len(unknown) != 1:
        return None
    (place,), known = unknown, [x.astype(float) for x in arrays if x is not None]
    earlier = replace(scores, value=node.inputs[place])
    if isinstance(op, ops.Select):
        return _masked(earlier, known[0] == (place == 2), known[1]) if place else None
    if place and isinstance(op, ops.Div | ops.Sub):
        return None
    if isinstance(op, ops.Add | ops.Sub):
        return _masked(earlier, known[0] != 0, -known[0] if isinstance(op, ops.Sub) else known[0])
    factor = known[0].item() if known[0].size == 1 else math.nan
    if not 0 < factor < math.inf:
        return None
    return replace(
        earlier, scale=scores.scale * (1 / factor if isinstance(op, ops.Div) else factor)
    )


def _masked(scores: _Scores, is_hidden: Array, fill: Array) -> _Scores | None:
    if not is_hidden.any():
        return scores
    rows, columns = (1, *scores.value.shape)[-2:]
    hides_the_future = rows == columns and (is_hidden != np.tri(rows, dtype=bool)).all()
    if hides_the_future and (~is_hidden | (fill * scores.scale <= _HIDING)).all():
        return replace(scores, is_causal=True)
    return None


def _known(value: Value, depth: int) -> Array | None:
    """Its elements, if they come from constants alone."""
    node = value.node
    if not node or not depth or not node.kind.runs_in_a_kernel or depends_on_sizes(node):
        return None
    operands = []
    for operand in node.inputs:
        if (array := _known(operand, depth - 1)) is None:
            return None
        operands.append(array)
    return Interpreter().run_node(node, operands)[node.outputs.index(value)]


def _obstacle(scores: _Scores, second: Node) -> str | None:
    first = scores.value.node
    assert first and isinstance(first.op, ops.Matmul) and isinstance(second.op, ops.Matmul)
    if depends_on_sizes(first) or depends_on_sizes(second):
        return "cuDNN would compile it again for each size"
    if second.op.transpose_a or first.output.dtype is not second.output.dtype:
        return "the products do not match"
    features = first.inputs[0].shape[-2 if first.op.transpose_a else -1], second.output.shape[-1]
    if not scores.value.type.size or any(n not in _FEATURES for n in features):
        return "a head's features are not a multiple of 8 up to 128"
    return None


def _replace(scores: _Scores, second: Node) -> Sequence[Node]:
    """The second product becomes a view, so its readers stay. Gives what must come before it."""
    first, added = scores.value.node, Graph()
    assert first and isinstance(first.op, ops.Matmul) and isinstance(second.op, ops.Matmul)
    *outer, heads = 1, *second.output.shape[:-2]

    def by_head(x: Value, is_transposed: bool) -> Value:
        x = ops.reshape(x, (math.prod(outer), heads, *x.shape[-2:]))
        return ops.transpose(x, (0, 1, 3, 2)) if is_transposed else x

    with Builder(added).like(second):
        mixed, _ = ops.Attention(scores.scale, scores.is_causal).emit(
            by_head(first.inputs[0], first.op.transpose_a),
            by_head(first.inputs[1], not first.op.transpose_b),
            by_head(second.inputs[1], second.op.transpose_b),
        )
    second.op, second.inputs = ops.Reshape(second.output.shape), [mixed]
    return added.nodes
