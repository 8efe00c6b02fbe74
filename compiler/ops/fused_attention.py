"""Attention as one op, whose scores are never stored. `fuse-attention` makes it, for a GPU.

Tensors are (batch, heads, positions, features).
"""

from dataclasses import dataclass

import numpy as np

from gradloom.compiler.errors import UnsupportedError
from gradloom.compiler.ir import (
    Array,
    DType,
    Gradients,
    Kind,
    Node,
    Op,
    TensorType,
    Value,
    register_op,
)
from gradloom.compiler.ops.type_rules import float_dtype, require, widened


@dataclass(frozen=True)
class Attending(Op):
    scale: float = 1.0
    is_causal: bool = False
    """Whether a query sees no key of a later position."""
    op_kind = Kind.OPAQUE

    def _results(self, query: TensorType, key: TensorType, value: TensorType) -> list[TensorType]:
        dtype = float_dtype(query, key, value)
        require(query.rank == key.rank == value.rank == 4, "needs operands of rank 4")
        fits = key.shape[:3] == value.shape[:3] and query.shape[:2] == key.shape[:2]
        require(fits and query.shape[3] == key.shape[3], "the query, key and value do not match")
        wide = DType.F32 if dtype.is_narrow_float else dtype
        rows = query.shape[:3]
        return [TensorType(dtype, (*rows, value.shape[3])), TensorType(wide, (*rows, 1))]

    def _scores(self, query: Array, key: Array) -> Array:
        scores: Array = widened(query) @ widened(key).swapaxes(2, 3) * self.scale
        is_seen = np.tri(scores.shape[2], scores.shape[3], dtype=np.bool_)
        return np.where(is_seen, scores, -np.inf) if self.is_causal else scores


@register_op("attention")
class Attention(Attending):
    """softmax(scale * query key') value, and the logarithm of each softmax's denominator."""

    def infer(self, query: TensorType, key: TensorType, value: TensorType) -> list[TensorType]:
        return self._results(query, key, value)

    def reference(self, query: Array, key: Array, value: Array) -> list[Array]:
        scores = self._scores(query, key)
        top = scores.max(3, keepdims=True, initial=-np.inf)
        log_sums = top + np.log(np.exp(scores - top).sum(3, keepdims=True))
        mixed = np.exp(scores - log_sums) @ widened(value)
        wide = np.promote_types(query.dtype, np.float32)
        return [mixed.astype(query.dtype), log_sums.astype(wide)]

    def gradient(self, node: Node, grad: Value, grad_log_sums: Value | None) -> Gradients:
        if grad_log_sums:
            raise UnsupportedError("the second result of attention has no gradient")
        mixed, log_sums = node.outputs
        return AttentionGrad(self.scale, self.is_causal).emit(*node.inputs, mixed, grad, log_sums)


@register_op("attention_grad")
class AttentionGrad(Attending):
    """The gradients of the query, the key and the value."""

    def infer(
        self,
        query: TensorType,
        key: TensorType,
        value: TensorType,
        mixed: TensorType,
        grad: TensorType,
        log_sums: TensorType,
    ) -> list[TensorType]:
        fits = [mixed, log_sums] == self._results(query, key, value) and grad == mixed
        require(fits, "needs the results of attention, and the gradient of the first")
        return [query, key, value]

    def reference(self, *inputs: Array) -> list[Array]:
        query, key, value, mixed, grad, log_sums = map(widened, inputs)
        shares = np.exp(self._scores(query, key) - log_sums)
        by_shares = grad @ value.swapaxes(2, 3) - (grad * mixed).sum(3, keepdims=True)
        slopes = shares * by_shares * self.scale
        grads = slopes @ key, slopes.swapaxes(2, 3) @ query, shares.swapaxes(2, 3) @ grad
        return [x.astype(inputs[0].dtype) for x in grads]
