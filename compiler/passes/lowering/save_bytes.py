"""Spells some ops in ways that give the same values and leave less in memory."""

import math
from dataclasses import replace

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Node, Value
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
