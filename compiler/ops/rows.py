"""Ops on some of a table's rows, whose cost does not depend on how many others it has."""

import numpy as np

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
from gradloom.compiler.ops.elementwise import equal, select
from gradloom.compiler.ops.gather_scatter import Gather, ScatterAdd
from gradloom.compiler.ops.shape import full
from gradloom.compiler.ops.type_rules import common_dtype, require


def require_list(indices: TensorType) -> None:
    require(indices.dtype.is_integer and indices.rank == 1, "needs a vector of integer indices")


@register_op("first_positions")
class FirstPositions(Op):
    """For each index, where in the vector it first occurs; -1 if it is not below `length`."""

    length: int
    op_kind = Kind.OPAQUE

    def infer(self, indices: TensorType) -> TensorType:
        require_list(indices)
        require(self.length >= 0, "the length is negative")
        return TensorType(DType.I32, indices.shape)

    def reference(self, indices: Array) -> Array:
        _, first, inverse = np.unique(indices, return_index=True, return_inverse=True)
        inside = (indices >= 0) & (indices < self.length)
        return np.where(inside, first[inverse], -1).astype(np.int32)


@register_op("put_rows")
class PutRows(Op):
    """The table with some rows replaced. Indices out of range are skipped; the others are distinct.

    Where the old table is not needed afterwards, devices write only those rows.
    """

    op_kind = Kind.OPAQUE
    overwrites = 0

    def infer(self, table: TensorType, rows: TensorType, indices: TensorType) -> TensorType:
        require_list(indices)
        common_dtype(table, rows)
        fits = table.rank > 0 and rows.shape == (*indices.shape, *table.shape[1:])
        require(fits, "needs one row of the table per index")
        return table

    def reference(self, table: Array, rows: Array, indices: Array) -> Array:
        inside, result = (indices >= 0) & (indices < len(table)), table.copy()
        result[indices[inside]] = rows[inside]
        return result

    def gradient(self, node: Node, grad: Value) -> Gradients:
        _, rows, indices = node.inputs
        return self(grad, full(rows.type, 0), indices), Gather()(grad, indices), None


def merge_rows(rows: Value, indices: Value, length: int) -> tuple[Value, Value]:
    """Add up the rows of equal indices. Places that are left over get the index -1."""
    (count,), first = indices.shape, FirstPositions(length)(indices)
    distinct = select(equal(first, Iota(count, DType.I32)()), indices, -1)
    return ScatterAdd(count)(rows, first), distinct
