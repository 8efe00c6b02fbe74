"""Moves a batch norm's scale into the weights of the layer before it.

For inference that leaves only a bias. In training it lets a quantizer see the weights that
inference will use, and the result is then corrected to the batch's own statistics.
"""

from gradloom.compiler import ops
from gradloom.compiler.ir import Builder, Graph, Node, Value
from gradloom.compiler.ir.ordering import dependencies, eager_order
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.dce import remove_dead_nodes
from gradloom.compiler.passes.general.layers import Layer, depends_on, layer_before, uses_of
from gradloom.compiler.passes.rewrite import Outcome, RuleSet

_SMALLEST_SCALE = 1e-12
"""The one-convolution form divides by the scale, and gamma may be zero."""
_Norm = ops.BatchNormInference | ops.BatchNormFolding


def fold_batch_norm(graph: Graph, context: PassContext) -> None:
    for node in graph.nodes:
        for region in node.regions:
            fold_batch_norm(region, context)
    if not any(isinstance(node.op, _Norm) for node in graph.nodes):
        return
    users = uses_of(graph)
    nodes, graph.nodes, replaced = graph.nodes, [], dict[Value, Value]()
    for node in nodes:
        node.inputs = [replaced.get(value, value) for value in node.inputs]
        with Builder(graph).like(node):
            results = _rewrite(node, users, context) if isinstance(node.op, _Norm) else None
        if results is None:
            graph.nodes.append(node)
            continue
        results[0].name = node.outputs[0].name
        replaced.update(zip(node.outputs, results, strict=True))
    graph.redirect_exits(replaced)
    # A layer's weights now depend on nodes that were emitted after it.
    graph.nodes = eager_order(dependencies(graph))
    remove_dead_nodes(graph)


leave_unfolded = RuleSet()
"""What is left of the pass when it is disabled: no mark may reach autodiff."""


@leave_unfolded.on(ops.BatchNormFolding)
def _expand(op: ops.BatchNormFolding, node: Node) -> Outcome:
    return op.decompose(*node.inputs)


def _rewrite(
    node: Node, users: dict[Value, list[object]], context: PassContext
) -> list[Value] | None:
    op = node.op
    assert isinstance(op, _Norm)
    layer = _foldable(node, users) if op.axis == 1 else "it is not over a layer's channels"
    if isinstance(layer, str):
        context.remark(node, f"not folded: {layer}")
        return op.decompose(*node.inputs) if isinstance(op, ops.BatchNormFolding) else None
    if isinstance(op, ops.BatchNormFolding):
        return _fold_for_training(op, layer, *node.inputs[1:])
    gamma, beta, mean, variance = node.inputs[1:]
    scale = gamma * ops.rsqrt(variance + op.epsilon)
    _scale_weights(layer, scale)
    return [layer.node.output + _spread(beta + (_bias(layer, mean) - mean) * scale, layer)]


def _foldable(node: Node, users: dict[Value, list[object]]) -> Layer | str:
    layer = layer_before(node.inputs[0], users)
    if isinstance(layer, str):
        return layer
    source = layer.weights.op
    if isinstance(source, ops.Rounding):
        if not isinstance(source, ops.Quantizer) or not source.folds:
            return "the weights are quantized as they are"
        if len(users[layer.weights]) > 1:
            return "the quantized weights have another use"
    if depends_on(node.inputs[1:], layer.node):
        return "its statistics come from the layer itself"
    return layer


def _holder(layer: Layer) -> tuple[Node, int]:
    """The node and operand at which the float weights enter."""
    source = layer.weights.node
    return (source, 0) if source and isinstance(source.op, ops.Quantizer) else (layer.node, 1)


def _scale_weights(layer: Layer, scale: Value) -> None:
    node, number = _holder(layer)
    weights = node.inputs[number]
    node.inputs[number] = weights * ops.along(scale, layer.weight_axis, weights.rank)


def _spread(vector: Value, layer: Layer) -> Value:
    return ops.along(vector, 1, layer.node.output.rank)


def _bias(layer: Layer, like: Value) -> Value:
    return ops.reshape(layer.bias, like.shape) if layer.bias else ops.full(like.type, 0)


def _fold_for_training(op: ops.BatchNormFolding, layer: Layer, *operands: Value) -> list[Value]:
    gamma, beta, moving_mean, moving_variance, step = operands
    moving_mean, moving_variance = map(ops.stop_gradient, (moving_mean, moving_variance))
    (holder, number), folded, bias = _holder(layer), layer.node.output, _bias(layer, beta)
    weights, deviation = holder.inputs[number], ops.sqrt(moving_variance + op.epsilon)
    scale = gamma / deviation
    if op.one_convolution:
        # The scale cancels, so it needs no gradient, and any that is not zero will do.
        scale = ops.stop_gradient(ops.select(ops.Abs()(scale) < _SMALLEST_SCALE, 1, scale))
    _scale_weights(layer, scale)
    if op.one_convolution:
        restored = folded * _spread(1 / scale, layer)
        restored = restored + layer.bias if layer.bias else restored
        if op.freeze < 0:
            return ops.BatchNorm(1, op.epsilon).emit(restored, gamma, beta)
        return op.decompose(restored, gamma, beta, moving_mean, moving_variance, step)
    unfolded = layer.node.op(layer.node.inputs[0], weights)
    observed = unfolded + layer.bias if layer.bias else unfolded
    mean, variance = op.moments(observed, moving_mean, moving_variance, step)
    inverse = ops.rsqrt(variance + op.epsilon)
    correction = deviation * inverse
    shift = beta + (bias * (deviation if op.unscaled_bias else gamma) - gamma * mean) * inverse
    corrected = folded if op.freeze == 0 else folded * _spread(correction, layer)
    return [corrected + _spread(shift, layer), mean, variance]
