"""Reductions. The reduced axes are dropped."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gradloom.compiler.errors import OpTypeError
from gradloom.compiler.ir import (
    Array,
    DType,
    Gradients,
    Kind,
    Node,
    Op,
    Shape,
    TensorType,
    Value,
    register_op,
)
from gradloom.compiler.ir.types import other_axes
from gradloom.compiler.ops.complex_numbers import real
from gradloom.compiler.ops.elementwise import cast, equal, select
from gradloom.compiler.ops.gather_scatter import one_hot, positions
from gradloom.compiler.ops.shape import broadcast, reshape
from gradloom.compiler.ops.type_rules import require, require_axes, require_real, widened


@dataclass(frozen=True)
class Reduce(Op):
    axes: tuple[int, ...]
    function: ClassVar[np.ufunc]
    combiner: ClassVar[str]
    """The name of the elementwise op that merges two partial results."""
    op_kind = Kind.REDUCTION
    accumulates = True

    def identity(self, dtype: DType) -> Any:
        """The result over no elements."""
        return self.function.identity

    def infer(self, x: TensorType) -> TensorType:
        require_axes(x, self.axes)
        if x.dtype is DType.BOOL:
            raise OpTypeError("needs a numeric operand")
        return x.with_shape(tuple(x.shape[axis] for axis in other_axes(x.rank, *self.axes)))

    def reference(self, x: Array) -> Array:
        initial = self.identity(DType.of(x.dtype))
        return np.asarray(self.function.reduce(widened(x), self.axes, initial=initial)).astype(
            x.dtype
        )

    def restore(self, reduced: Value, shape: Shape) -> Value:
        """Put the reduced axes back, with length one."""
        return reshape(reduced, [1 if axis in self.axes else n for axis, n in enumerate(shape)])

    def keeping_axes(self, x: Value) -> Value:
        return self.restore(self(x), x.shape)


@register_op("reduce_sum")
class ReduceSum(Reduce):
    function = np.add
    combiner = "add"

    def gradient(self, node: Node, grad: Value) -> Gradients:
        shape = node.inputs[0].shape
        return [broadcast(self.restore(grad, shape), shape)]


@register_op("reduce_prod")
class ReduceProd(Reduce):
    function = np.multiply
    combiner = "mul"

    def gradient(self, node: Node, grad: Value) -> Gradients:
        (x,) = node.inputs
        is_zero = equal(x, 0)
        safe, zeros = select(is_zero, 1, x), cast(is_zero, x.dtype)
        zeros_elsewhere = ReduceSum(self.axes).keeping_axes(zeros) - zeros
        others = select(real(zeros_elsewhere) > 0, 0, self.keeping_axes(safe) / safe)
        return [self.restore(grad, x.shape) * others]


@dataclass(frozen=True)
class ReduceExtreme(Reduce):
    share_ties: bool = True
    """Whether equal extremes share the gradient equally. If not, the first takes it all."""

    def infer(self, x: TensorType) -> TensorType:
        require(self.share_ties or len(self.axes) == 1, "a first extreme needs exactly one axis")
        require_real(x)
        return super().infer(x)

    def gradient(self, node: Node, grad: Value) -> Gradients:
        (x,) = node.inputs
        if not self.share_ties:
            (axis,) = self.axes
            first = one_hot(position_of(x, self), x.shape[axis], axis)
            return [select(first, self.restore(grad, x.shape), 0)]
        wins = cast(equal(x, self.restore(node.output, x.shape)), x.dtype)
        return [wins * self.restore(grad / ReduceSum(self.axes)(wins), x.shape)]


@register_op("reduce_max")
class ReduceMax(ReduceExtreme):
    function = np.maximum
    combiner = "maximum"

    def identity(self, dtype: DType) -> Any:
        return -math.inf if dtype.is_inexact else np.iinfo(dtype.numpy).min


@register_op("reduce_min")
class ReduceMin(ReduceExtreme):
    function = np.minimum
    combiner = "minimum"

    def identity(self, dtype: DType) -> Any:
        return math.inf if dtype.is_inexact else np.iinfo(dtype.numpy).max


def reduce_sum(x: Value, axes: Sequence[int] | None = None) -> Value:
    return ReduceSum(tuple(range(x.rank) if axes is None else axes))(x)


def reduce_mean(x: Value, axes: Sequence[int]) -> Value:
    return reduce_sum(x, axes) / math.prod(x.shape[axis] for axis in axes)


def reduce_all(x: Value, axes: Sequence[int] | None = None) -> Value:
    return ReduceMin(tuple(range(x.rank) if axes is None else axes))(cast(x, DType.I32)) > 0


def position_of(x: Value, extreme: ReduceExtreme) -> Value:
    """Where along one axis the first extreme lies. NaN counts as extreme, as in NumPy."""
    (axis,) = extreme.axes
    wins = equal(x, extreme.keeping_axes(x)) | ~equal(x, x)
    return ReduceMin(extreme.axes)(
        select(wins, positions(x.shape[axis], axis, x.rank), x.shape[axis])
    )
