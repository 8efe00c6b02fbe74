"""Matrix products."""

import numpy as np

from gradloom.compiler.ir import Array, Gradients, Node, TensorType, Value, register_op
from gradloom.compiler.ops.product import Product
from gradloom.compiler.ops.type_rules import inexact_dtype, require, widened


@register_op("matmul")
class Matmul(Product):
    """Products over the last two axes. Any axes before them must be equal."""

    transpose_a: bool = False
    transpose_b: bool = False

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        self._check_precision()
        require(a.rank >= 2 and b.rank >= 2, "needs operands of rank 2 or more")
        require(a.shape[:-2] == b.shape[:-2], "the batch axes differ")
        rows, depth = a.shape[:-3:-1] if self.transpose_a else a.shape[-2:]
        other_depth, columns = b.shape[:-3:-1] if self.transpose_b else b.shape[-2:]
        require(depth == other_depth, f"the inner extents {depth} and {other_depth} differ")
        return TensorType(inexact_dtype(a, b), (*a.shape[:-2], rows, columns))

    def reference(self, a: Array, b: Array) -> Array:
        left = a.swapaxes(-1, -2) if self.transpose_a else a
        right = b.swapaxes(-1, -2) if self.transpose_b else b
        return np.asarray(widened(left) @ widened(right), a.dtype)

    def gradient(self, node: Node, grad: Value) -> Gradients:
        a, b = node.inputs
        ta, tb = self.transpose_a, self.transpose_b
        return (
            Matmul(tb, True)(b, grad) if ta else Matmul(False, not tb)(grad, b),
            Matmul(True, ta)(grad, a) if tb else Matmul(not ta, False)(a, grad),
        )
