"""Batch normalization."""

import math
from dataclasses import dataclass

import numpy as np

from gradloom.compiler.ir import (
    Array,
    CompositeOp,
    DType,
    Gradients,
    Node,
    TensorType,
    Value,
    dims,
    register_op,
)
from gradloom.compiler.ir.types import other_axes
from gradloom.compiler.ops.elementwise import cast, maximum, quotient, rsqrt
from gradloom.compiler.ops.reduction import reduce_mean, reduce_sum
from gradloom.compiler.ops.shape import along, full
from gradloom.compiler.ops.type_rules import float_dtype, require, require_axes, widened


@dataclass(frozen=True)
class Normalization(CompositeOp):
    """(x - mean) * gamma / sqrt(variance + epsilon) + beta, with one of each per channel."""

    axis: int = 1
    epsilon: float = 1e-5

    def _check(self, x: TensorType, *vectors: TensorType) -> None:
        require_axes(x, [self.axis])
        float_dtype(x, *vectors)
        channels = x.shape[self.axis]
        matching = all(vector.shape == (channels,) for vector in vectors)
        require(matching, f"the input has {channels} channels, and needs vectors of that length")

    def _normalized(self, x: Array, *vectors: Array) -> Array:
        axes = other_axes(x.ndim, self.axis)
        gamma, beta, mean, variance = (np.expand_dims(widened(v), axes) for v in vectors)
        return np.asarray((x - mean) * gamma / np.sqrt(variance + self.epsilon) + beta, x.dtype)

    # The forward and backward rules spell these three alike, so that they are computed once.
    def _spread(self, vector: Value, x: Value) -> Value:
        return along(vector, self.axis, x.rank)

    def _centred(self, x: Value, mean: Value) -> Value:
        return x - self._spread(mean, x)

    def _inverse_deviation(self, variance: Value) -> Value:
        return rsqrt(variance + self.epsilon)

    def _normalize(
        self, x: Value, gamma: Value, beta: Value, mean: Value, variance: Value
    ) -> Value:
        scale = gamma * self._inverse_deviation(variance)
        return self._centred(x, mean) * self._spread(scale, x) + self._spread(beta, x)

    def _partials(
        self, grad: Value, x: Value, gamma: Value, mean: Value, variance: Value
    ) -> list[Value]:
        """The gradients of x, gamma, beta, mean and variance, each holding the others fixed."""
        axes = other_axes(x.rank, self.axis)
        inverse = self._inverse_deviation(variance)
        scale = gamma * inverse
        by_beta = reduce_sum(grad, axes)
        by_gamma = reduce_sum(grad * self._centred(x, mean), axes) * inverse
        by_variance = by_gamma * scale * inverse * -0.5
        return [grad * self._spread(scale, x), by_gamma, by_beta, -(by_beta * scale), by_variance]


def _total(like: Value, first: Value | None, second: Value | None) -> Value:
    return first + second if first and second else first or second or full(like.type, 0)


@register_op("batch_norm")
class BatchNorm(Normalization):
    """Normalizes by the batch's own mean and biased variance, and returns those too."""

    def infer(self, x: TensorType, gamma: TensorType, beta: TensorType) -> list[TensorType]:
        self._check(x, gamma, beta)
        return [x, gamma, gamma]

    def reference(self, x: Array, gamma: Array, beta: Array) -> list[Array]:
        axes = other_axes(x.ndim, self.axis)
        wide, count = widened(x), math.prod(x.shape[axis] for axis in axes)
        mean = wide.sum(axes) / count
        variance = np.square(wide - np.expand_dims(mean, axes)).sum(axes) / count
        normalized = self._normalized(x, gamma, beta, mean, variance)
        return [normalized, mean.astype(x.dtype), variance.astype(x.dtype)]

    def decompose(self, x: Value, gamma: Value, beta: Value) -> list[Value]:
        # Both moments come from one pass, so that they fuse into the kernel that makes x.
        # Summing in float64 keeps their difference exact enough when the mean is large.
        axes, wide = other_axes(x.rank, self.axis), cast(x, DType.F64)
        first, second = reduce_mean(wide, axes), reduce_mean(wide * wide, axes)
        mean, variance = cast(first, x.dtype), cast(maximum(second - first * first, 0), x.dtype)
        return [self._normalize(x, gamma, beta, mean, variance), mean, variance]

    def gradient(
        self, node: Node, grad: Value | None, grad_mean: Value | None, grad_variance: Value | None
    ) -> Gradients:
        x, gamma, _ = node.inputs
        _, mean, variance = node.outputs
        # Only the moments are used where a batch norm is folded.
        partials = self._partials(grad, x, gamma, mean, variance) if grad else [None] * 5
        direct, by_gamma, by_beta, by_mean, by_variance = partials
        by_mean, by_variance = (
            _total(mean, by_mean, grad_mean),
            _total(mean, by_variance, grad_variance),
        )
        count = dims.maximum(math.prod(x.shape[axis] for axis in other_axes(x.rank, self.axis)), 1)
        slope, offset = (
            by_variance * quotient(2, count, x.dtype),
            by_mean * quotient(1, count, x.dtype),
        )
        through_moments = self._centred(x, mean) * self._spread(slope, x) + self._spread(offset, x)
        return _total(x, direct, through_moments), by_gamma, by_beta


@register_op("batch_norm_inference")
class BatchNormInference(Normalization):
    """Normalizes by given statistics. The operands are x, gamma, beta, mean and variance."""

    def infer(
        self,
        x: TensorType,
        gamma: TensorType,
        beta: TensorType,
        mean: TensorType,
        variance: TensorType,
    ) -> TensorType:
        self._check(x, gamma, beta, mean, variance)
        return x

    def reference(self, x: Array, *vectors: Array) -> Array:
        return self._normalized(x, *vectors)

    def decompose(self, *inputs: Value) -> Value:
        return self._normalize(*inputs)

    def gradient(self, node: Node, grad: Value) -> Gradients:
        x, gamma, _, mean, variance = node.inputs
        return self._partials(grad, x, gamma, mean, variance)
