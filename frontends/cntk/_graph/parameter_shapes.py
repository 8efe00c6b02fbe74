"""The shapes that parameters take from the other operands of their first use."""

from collections.abc import Callable, Iterator

import numpy as np

from gradloom.compiler.ir import Shape
from gradloom.frontends.cntk._graph.nodes import FunctionNode
from gradloom.frontends.cntk._graph.rules import looping_rules
from gradloom.frontends.cntk.variables import UNKNOWN, Variable, _Stored
from gradloom.frontends.common.arrays.networks import packed_weights
from gradloom.frontends.common.script.location import bad_value


def is_unsettled(x: Variable) -> bool:
    return isinstance(x, _Stored) and x._held is None


def inferred_shapes(node: FunctionNode) -> Iterator[tuple[Variable, Shape]]:
    if any(map(is_unsettled, node.inputs)):
        yield from _PARAMETER_RULES.get(node.op, _like_the_others)(node)


def _filled(shape: Shape, source: Shape) -> Shape:
    """Inferred extents are taken from the source, aligned on the right."""
    padded = (1,) * len(shape) + source
    return tuple(padded[n - len(shape)] if extent < 0 else extent for n, extent in enumerate(shape))


def _like_the_others(node: FunctionNode) -> Iterator[tuple[Variable, Shape]]:
    settled = [x.shape for x in node.inputs if not isinstance(x, _Stored) or x._held]
    for x in node.inputs if settled else ():
        source = max(settled, key=len)
        yield x, source if x.shape == UNKNOWN else _filled(x.shape, source)


def _for_times(node: FunctionNode) -> Iterator[tuple[Variable, Shape]]:
    weights, x = node.inputs
    if node.op == "TransposeTimes":
        yield weights, _filled(weights.shape, x.shape)
        return
    split, kept = len(weights.shape) - node.attributes["output_rank"], node.attributes["infer_rank"]
    inner = (
        x.shape[max(kept, x._spare_axes) :]
        if kept >= 0 and weights.shape[0] < 0
        else _filled(weights.shape[:split], x.shape)
    )
    yield weights, (*inner, *weights.shape[split:])


def _for_convolution(node: FunctionNode) -> Iterator[tuple[Variable, Shape]]:
    kernel, x = node.inputs
    if not x.shape:
        raise bad_value(f"a convolution needs an image, not {x}")
    channels = x.shape[0] // node.attributes["groups"]
    yield kernel, tuple(channels if extent < 0 else extent for extent in kernel.shape)


def _for_batch_norm(node: FunctionNode) -> Iterator[tuple[Variable, Shape]]:
    shape = node.inputs[0].shape
    length = shape[0] if node.attributes["spatial"] else int(np.prod(shape))
    yield from ((x, (length,)) for x in node.inputs[1:5])


def _for_rnn_stack(node: FunctionNode) -> Iterator[tuple[Variable, Shape]]:
    x, weights = node.inputs
    if len(x.shape) != 1 or x.shape[0] < 0:
        raise bad_value(f"optimized_rnnstack needs vectors of a known length, not {x}")
    stack = looping_rules.stack_of(node)
    size, width = packed_weights.size_of(stack.cudnn()), stack.hidden_size
    yield weights, (size // width, width) if len(weights.shape) > 1 else (size,)


_PARAMETER_RULES: dict[str, Callable[[FunctionNode], Iterator[tuple[Variable, Shape]]]] = {
    "Times": _for_times,
    "TransposeTimes": _for_times,
    "Convolution": _for_convolution,
    "ConvolutionSequenceShape": _for_convolution,
    "BatchNormalization": _for_batch_norm,
    "OptimizedRNNStack": _for_rnn_stack,
}
