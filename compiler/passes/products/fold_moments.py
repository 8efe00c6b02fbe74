"""Takes a batch norm's moments from the input of the widening layer before it.

If y = x W, then y's mean is mean(x) W, and its variances are the diagonal of W' cov(x) W. So the
scale is known before the layer runs, and folds into its weights. Neither the moments nor their
gradient then read y, which is several times the size of x, and y is not kept for the backward pass.
If only the moments are wanted, as in quantization-aware training, the layer need not run at all.

x is centred first, so that no digits are lost to a large mean.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Graph, Node, Value, build_region
from gradloom.compiler.ir.dims import hint, is_symbolic, maximum
from gradloom.compiler.ir.types import other_axes
from gradloom.compiler.passes.context import PassContext
from gradloom.compiler.passes.general.layers import Layer, layer_before, uses_of
from gradloom.compiler.passes.rewrite import Declined, Outcome, RuleSet

_LEAST_LAUNCHES = 4
"""The layer's result must take so many launches' time to read, since the algebra adds some."""
_MOST_CHANNELS = 256
"""Beyond these, the two products with the covariance take longer than the bytes that they save."""
_OFF_THE_GRID = 0.7236068
"""A factor for 16-bit inputs, and so for their gradients.

Without it a gradient would be a 16-bit number, plus small terms through the moments that rounding
would drop from every element alike.
"""


def fold_moments(graph: Graph, context: PassContext) -> None:
    uses, rules = uses_of(graph), RuleSet()

    @rules.on(ops.BatchNorm)
    def fold(op: ops.BatchNorm, node: Node) -> Outcome:
        layer = _pointwise_layer(node, uses) if op.axis == 1 else None
        if layer is None:
            return None
        if reason := _obstacle(layer, bool(uses[node.outputs[0]]), context.target.launch_bytes):
            return Declined(reason)
        return _folded(op, layer, *node.inputs[1:])

    rules(graph, context)


def _pointwise_layer(norm: Node, uses: Mapping[Value, Sequence[object]]) -> Layer | None:
    x = norm.inputs[0]
    if x.node and isinstance(x.op, ops.Cast) and x.dtype is DType.F32 and len(uses[x]) == 1:
        x = x.node.inputs[0] if x.node.inputs[0].dtype.is_narrow_float else x
    layer = layer_before(x, uses)
    if isinstance(layer, str) or layer.node.on_host:
        return None
    op = layer.node.op
    if isinstance(op, ops.Conv):
        is_plain = op.groups == 1 and op.padding == ops.NO_PADDING
        return layer if is_plain and layer.weights.shape[2:] == (1, 1) else None
    return None if op == ops.Matmul(True, False) or op == ops.Matmul(True, True) else layer


def _obstacle(layer: Layer, normalizes: bool, launch_bytes: int) -> str | None:
    result = layer.node.output
    channels, columns = hint(layer.node.inputs[0].shape[1]), hint(result.shape[1])
    if columns < (2 if normalizes else 1) * channels:
        return "the layer does not widen its input enough"
    if channels > _MOST_CHANNELS:
        return "the layer's input has too many channels"
    is_small = hint(result.type.nbytes) < _LEAST_LAUNCHES * launch_bytes
    if is_small or hint(result.type.size) < 8 * channels * columns:
        return "the layer's result is too small"
    return None


@dataclass(frozen=True)
class _Rows:
    """Products that treat each pixel of an image, or each row of a matrix, as a vector."""

    dtype: DType
    """That of their factors."""

    def times(self, x: Value, matrix: Value) -> Value:
        """By a matrix of (columns, channels)."""
        x, matrix = ops.cast(x, self.dtype), ops.cast(matrix, self.dtype)
        if x.rank == 2:
            return ops.Matmul(transpose_b=True)(x, matrix)
        return ops.Conv()(x, ops.reshape(matrix, (*matrix.shape, 1, 1)))

    def moments(self, x: Value) -> list[Value]:
        """The means of the vectors and of their outer squares. The gradient is one product."""
        forward = build_region("moments", [x], lambda values: self._moments(*values))
        like = [x, *forward.results, *forward.results]
        backward = build_region("gradient", like, lambda v: [self._gradient(v[0], *v[3:])])
        return ops.CustomGradient().emit(x, regions=[forward, backward])

    def _moments(self, x: Value) -> list[Value]:
        x, channels = ops.cast(ops.cast(x, self.dtype), x.dtype), x.shape[1]
        if x.rank == 2:
            squares = ops.Matmul(transpose_a=True)(x, x)
        else:
            squares = ops.reshape(ops.ConvGradFilter(kernel=(1, 1))(x, x), (channels, channels))
        return [_mean(x), squares * _share(x)]

    def _gradient(self, x: Value, by_mean: Value, by_squares: Value) -> Value:
        slope = (by_squares + ops.transpose(by_squares, (1, 0))) * _share(x)
        offset = ops.along(by_mean * _share(x), 1, x.rank)
        if self.dtype is not DType.F16:
            return ops.cast(self.times(x, slope), x.dtype) + offset
        # The slopes lie below float16's range. So scaled, no sum exceeds the largest of x.
        largest = ops.stop_gradient(ops.ReduceMax((0, 1))(ops.Abs()(slope))) * x.shape[1]
        unit = ops.select(largest > 0, largest, 1)
        return ops.cast(self.times(x, slope / unit), x.dtype) * unit + offset


def _share(x: Value) -> Value:
    """That of one vector in a mean."""
    return ops.quotient(1, maximum(math.prod((x.shape[0], *x.shape[2:])), 1), x.dtype)


def _mean(x: Value) -> Value:
    return ops.reduce_sum(x, other_axes(x.rank, 1)) * _share(x)


def _sample(x: Value) -> Value:
    """The middle line of each image. It spares a pass over all, and its mean is near theirs."""
    is_tall = x.rank == 4 and not is_symbolic(x.shape[2]) and x.shape[2] > 1
    return ops.narrow(x, 2, x.shape[2] // 2, 1) if is_tall else x


def _operands(layer: Layer) -> tuple[Value, Value]:
    """The pixels that it reads, and its weights as (columns, channels)."""
    x, weights, op = *layer.node.inputs, layer.node.op
    if isinstance(op, ops.Conv):
        shape = (*x.shape[:2], *layer.node.output.shape[2:])
        pixels = ops.Slice((0,) * 4, (1, 1, *op.stride), shape)(x) if op.stride != (1, 1) else x
        return pixels, ops.reshape(weights, weights.shape[:2])
    return x, ops.transpose(weights, (1, 0)) if layer.weight_axis else weights


def _folded(op: ops.BatchNorm, layer: Layer, gamma: Value, beta: Value) -> list[Value]:
    result_type, rows = gamma.dtype, _Rows(layer.weights.dtype)
    wide = DType.F32 if rows.dtype.is_narrow_float else rows.dtype
    x, weights, gamma, beta = (ops.cast(v, wide) for v in (*_operands(layer), gamma, beta))

    # Any centre gives the same results, so it needs no gradient. What it misses is in `rest`.
    centre, factor = (
        ops.stop_gradient(_mean(_sample(x))),
        _OFF_THE_GRID if wide is not rows.dtype else 1,
    )
    centred, scaled = (x - ops.along(centre, 1, x.rank)) * factor, weights * (1 / factor)
    rest, squares = rows.moments(centred)
    missed = ops.reduce_sum(scaled * rest, (1,))
    second = ops.reduce_sum(ops.Matmul()(scaled, squares) * scaled, (1,))
    variance = ops.maximum(second - missed * missed, 0)
    mean = ops.reduce_sum(weights * centre, (1,)) + missed
    if layer.bias:
        mean = mean + ops.cast(ops.reshape(layer.bias, mean.shape), wide)

    scale = gamma * ops.rsqrt(variance + op.epsilon)
    product = ops.cast(rows.times(centred, scaled * ops.along(scale, 0, 2)), wide)
    normalized = product + ops.along(beta - missed * scale, 1, x.rank)
    return [ops.cast(value, result_type) for value in (normalized, mean, variance)]
