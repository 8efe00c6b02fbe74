"""Reading and accumulating at positions that are data."""

from dataclasses import dataclass

import numpy as np

from gradloom.compiler.errors import OpTypeError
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
from gradloom.compiler.ops.constants import Iota
from gradloom.compiler.ops.elementwise import cast, equal
from gradloom.compiler.ops.shape import along, reshape
from gradloom.compiler.ops.type_rules import replaced, require, require_axes


def _require_indices(indices: TensorType) -> None:
    if not indices.dtype.is_integer:
        raise OpTypeError("indices must be integers")


@register_op("gather")
class Gather(Op):
    """Slices of x along an axis, as NumPy's `take`. An index out of range gives zeros."""

    axis: int = 0
    sparse: bool = False
    """Whether its gradient is to be kept as a list of rows."""
    table: int = -1
    """The number of the served table that it reads, if it reads one."""
    op_kind = Kind.GATHER

    def infer(self, x: TensorType, indices: TensorType) -> TensorType:
        require_axes(x, [self.axis])
        _require_indices(indices)
        return x.with_shape(replaced(x.shape, self.axis, *indices.shape))

    def reference(self, x: Array, indices: Array) -> Array:
        inside = (indices >= 0) & (indices < x.shape[self.axis])
        result = np.zeros(replaced(x.shape, self.axis, *indices.shape), x.dtype)
        if inside.any():
            taken = np.take(x, np.where(inside, indices, 0).astype(np.intp), self.axis)
            mask = np.reshape(inside, indices.shape + (1,) * (x.ndim - self.axis - 1))
            np.copyto(result, taken, where=mask)
        return result

    def gradient(self, node: Node, grad: Value) -> Gradients:
        x, indices = node.inputs
        return ScatterAdd(x.shape[self.axis], self.axis, self.sparse, self.table)(
            grad, indices
        ), None


@dataclass(frozen=True)
class Scatter(Op):
    """Combines the slices that have equal indices. One whose index is out of range is left out."""

    length: int
    axis: int = 0
    op_kind = Kind.OPAQUE
    accumulates = True

    def infer(self, slices: TensorType, indices: TensorType) -> TensorType:
        _require_indices(indices)
        require(self.length >= 0 and 0 <= self.axis <= slices.rank, "bad length or axis")
        require(slices.dtype is not DType.BOOL, "cannot combine booleans")
        end = self.axis + indices.rank
        require(slices.shape[self.axis : end] == indices.shape, "needs one slice per index")
        return slices.with_shape((*slices.shape[: self.axis], self.length, *slices.shape[end:]))

    def combined(self, function: np.ufunc, identity: float, slices: Array, indices: Array) -> Array:
        before, after = slices.shape[: self.axis], slices.shape[self.axis + indices.ndim :]
        rows = np.moveaxis(slices.reshape(*before, indices.size, *after), self.axis, 0)
        flat = indices.ravel()
        inside = (flat >= 0) & (flat < self.length)
        result = np.full((self.length, *before, *after), identity, slices.dtype)
        function.at(result, flat[inside].astype(np.intp), rows[inside])
        return np.moveaxis(result, 0, self.axis)


@register_op("scatter_add")
class ScatterAdd(Scatter):
    """Zeros of the given length along an axis, plus slices: the adjoint of `gather`."""

    sparse: bool = False
    """Asks sparse-rows to keep the result as a list of rows. The meaning is the same."""
    table: int = -1
    """The number of the served table that the result is to be added to, if there is one."""

    def reference(self, slices: Array, indices: Array) -> Array:
        return self.combined(np.add, 0, slices, indices)

    def gradient(self, node: Node, grad: Value) -> Gradients:
        return Gather(self.axis)(grad, node.inputs[1]), None


def positions(length: int, axis: int, rank: int, dtype: DType = DType.I32) -> Value:
    """Each element's position along an axis, shaped to broadcast."""
    return along(Iota(length, dtype)(), axis, rank)


def one_hot(indices: Value, depth: int, axis: int) -> Value:
    """A boolean tensor with a new axis. An index out of range gives a row of False."""
    _require_indices(indices.type)
    indices = cast(indices, DType.I64 if indices.dtype.itemsize == 8 else DType.I32)
    column = reshape(indices, (*indices.shape[:axis], 1, *indices.shape[axis:]))
    return equal(column, positions(depth, axis, column.rank, indices.dtype))
