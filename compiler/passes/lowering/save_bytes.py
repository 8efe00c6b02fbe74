"""Spells some ops in ways that give the same values and leave less in memory."""

import math
from dataclasses import replace

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Node, Value
from gradloom.compiler.ir.dims import bounds, same
from gradloom.compiler.passes.rewrite import Outcome, RuleSet

_ORIGIN = (0, 0, 0, 0)

save_bytes = RuleSet()


@save_bytes.on(ops.MaxUnpool)
def keep_taps_as_bytes(op: ops.MaxUnpool, node: Node) -> Outcome:
    grad, taps = node.inputs
    if not isinstance(taps.op, ops.MaxPool) or not math.prod(taps.op.kernel) <= 256:
        return None
    return op(grad, ops.cast(ops.cast(taps, DType.U8), taps.dtype))


@save_bytes.on(ops.ConvGradInput)
def store_no_zeros(op: ops.ConvGradInput, node: Node) -> Outcome:
    """A strided 1x1 convolution reads only some pixels. The `pad` fuses into what follows."""
    grad, filter = node.inputs
    is_pointwise = filter.shape[2:] == (1, 1) and op.padding == ops.NO_PADDING
    if not is_pointwise or op.stride == (1, 1):
        return None
    dense: Value = replace(op, stride=(1, 1), size=(grad.shape[2], grad.shape[3]))(grad, filter)
    return ops.Pad(_ORIGIN, (1, 1, *op.stride), node.output.shape)(dense)


@save_bytes.on(ops.Cast)
def keep_narrow(op: ops.Cast, node: Node) -> Outcome:
    """A 16-bit float that was widened only to be reshaped."""
    (x,) = node.inputs
    wide = x.node.inputs[0] if x.node and isinstance(x.op, ops.Reshape) else None
    if not (wide and wide.node and wide.op == ops.Cast(DType.F32) and op.to.is_narrow_float):
        return None
    (narrow,) = wide.node.inputs
    return ops.reshape(narrow, x.shape) if narrow.dtype is op.to else None


@save_bytes.on(ops.ReduceMin, ops.ReduceMax)
def take_extremes_first(op: ops.ReduceMin | ops.ReduceMax, node: Node) -> Outcome:
    """A norm and a ReLU keep or reverse the order within a channel, and so does their rounding.

    So a quantizer's range needs only the extremes of a layer's result, and those can be taken in
    the pass that takes its moments.
    """
    (x,), steps = node.inputs, list[Node]()
    if x.rank != 4 or op.axes != (0, 2, 3) or not x.dtype.is_float or bounds(x.type.size)[0] < 1:
        return None
    while x.node and _is_monotonic(x.node):
        steps.append(x.node)
        x = x.node.inputs[0]
    if not any(isinstance(step.op, ops.Mul) for step in steps):
        return None
    ends = [kind(op.axes)(x) for kind in (ops.ReduceMin, ops.ReduceMax)]
    for step in reversed(steps):
        others = [ops.reshape(y, (y.type.size,)) for y in step.inputs[1:]]
        ends = [step.op(end, *others) for end in ends]
    return (ops.minimum if isinstance(op, ops.ReduceMin) else ops.maximum)(*ends)


def _is_monotonic(node: Node) -> bool:
    """In its first operand, within each channel of an image."""
    if not isinstance(node.op, ops.Relu | ops.Add | ops.Sub | ops.Mul):
        return False
    x, *others = node.inputs
    shapes = ((1,) * (4 - y.rank) + y.shape for y in others)
    return same(x.shape, node.output.shape) and all(
        same((n, h, w), (1, 1, 1)) for n, _, h, w in shapes
    )
