"""Marks every layer of a traced network for quantization, going only by the graph's structure.

A layer is a convolution or matrix product whose weights are a parameter. Its input gets one range
that follows the data. Its weights get a symmetric range for each channel, taken from the weights
themselves. A batch norm after it folds in the one-convolution way.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, Builder, DType, Graph, Node, Value, current_builder
from gradloom.compiler.passes.general.layers import Layer, is_layer

PRODUCTS = (ops.Conv, ops.ConvGradInput, ops.Matmul)


@dataclass(frozen=True)
class FoundLayer:
    node: Node
    name: str
    """That of the weights, with a number if they are used again. Otherwise the cell's path."""
    obstacle: str | None


def find_layers(nodes: Sequence[Node], parameters: Mapping[Value, str]) -> Iterator[FoundLayer]:
    uses: Counter[str] = Counter()
    for node in nodes:
        for inner in (inner for region in node.regions for inner in region.walk()):
            if isinstance(inner.op, PRODUCTS):
                yield FoundLayer(
                    inner, place_of(inner), "it is inside a branch, loop or custom gradient"
                )
        if not isinstance(node.op, PRODUCTS):
            continue
        weights = node.inputs[1]
        while weights.node and isinstance(weights.op, ops.Reshape):
            weights = weights.node.inputs[0]
        if not is_layer(node):
            yield FoundLayer(
                node, place_of(node), "only convolutions and dense layers are quantized"
            )
        elif isinstance(weights.op, ops.Quantizer):
            yield FoundLayer(node, place_of(node), "it has quantizers of its own")
        elif weights not in parameters:
            yield FoundLayer(node, place_of(node), "its weights are not a parameter")
        else:
            name = parameters[weights]
            yield FoundLayer(node, f"{name}.{uses[name]}" if uses[name] else name, None)
            uses[name] += 1


def place_of(node: Node) -> str:
    return (node.location and (node.location.scope or str(node.location))) or node.op.name


def mark_layers(
    start: int,
    names: Mapping[Node, str],
    quantize_input: Callable[[str, Value], Value],
    statistics: Mapping[Value, tuple[Value, Value]],
    bits: int,
) -> None:
    """Mark the named layers among the nodes that the graph being built has from `start` on.

    `statistics` gives the moving mean and variance that go with a batch norm's gamma.
    """
    graph: Graph = current_builder().graph
    nodes, graph.nodes = graph.nodes[start:], graph.nodes[:start]
    quantized: dict[Value, Value] = {}
    for node in nodes:
        x = node.inputs[0] if node.inputs else None
        if x and node in names and x not in quantized and not isinstance(x.op, ops.Quantizer):
            quantized[x] = quantize_input(names[node], x)
        # A residual connection reads what the layer reads, so only the bytes need be kept.
        node.inputs = [quantized.get(value, value) for value in node.inputs]
        if node in names:
            node.inputs[1] = _quantized_weights(Layer(node), bits)
        elif isinstance(node.op, ops.BatchNorm) and node.inputs[1] in statistics:
            node.inputs += [*statistics[node.inputs[1]], _owned(np.zeros(1, np.int32))]
            node.op = ops.BatchNormFolding(node.op.axis, node.op.epsilon, one_convolution=True)
        graph.nodes.append(node)


def _owned(array: Array) -> Value:
    """A constant node. A tracer would keep the array aside instead, until an op needs it."""
    with Builder(current_builder().graph):
        return ops.constant(array)


def _quantized_weights(layer: Layer, bits: int) -> Value:
    weights, axis = layer.weights, layer.weight_axis
    with Builder(current_builder().graph).like(layer.node):
        empty = ops.constant(np.zeros(weights.shape[axis]), weights.dtype)
        mark = ops.Quantizer(bits, True, True, axis, training=True, folds=True)
        return mark.emit(weights, empty, empty, ops.constant(0, DType.I32))[0]
