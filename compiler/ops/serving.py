"""Ops that move rows of tables between ranks. A striped table's row i is on rank i mod `ranks`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradloom.compiler.errors import CheckError
from gradloom.compiler.ir import Array, DType, Host, Node, TensorType, Value, located, register_op
from gradloom.compiler.ops.collectives import GroupOp
from gradloom.compiler.ops.rows import require_list
from gradloom.compiler.ops.shape import Slice
from gradloom.compiler.ops.type_rules import float_dtype, require


def stripe_window(shape: Sequence[int], rank: int, ranks: int) -> Slice:
    """The op that takes a rank's stripe from a whole table."""
    others = len(shape) - 1
    own = len(range(rank, shape[0], ranks))
    return Slice((rank, *[0] * others), (ranks, *[1] * others), (own, *shape[1:]))


@dataclass(frozen=True, kw_only=True)
class OnStripe(GroupOp):
    """Its first operand is this rank's stripe. The other ranks answer without running the op."""

    rank: int
    length: int
    """How many rows the whole table has."""
    table: int = 0
    """The number by which the ranks know the table."""

    @property
    def stripes(self) -> dict[str, Any]:
        return {"ranks": self.ranks, "rank": self.rank, "length": self.length, "table": self.table}

    def _require_stripe(self, stripe: TensorType) -> None:
        require(not self.members, "tables are striped over the whole job")
        require(0 <= self.rank < self.ranks <= self.length, "every rank must have a row")
        own = len(range(self.rank, self.length, self.ranks))
        require(stripe.shape[:1] == (own,), f"rank {self.rank}'s stripe has {own} rows")


@register_op("whole_table")
class WholeTable(OnStripe):
    """All the ranks' stripes, interleaved. serve-tables removes it where some rows will do."""

    def infer(self, stripe: TensorType) -> TensorType:
        self._require_stripe(stripe)
        return stripe.with_shape((self.length, *stripe.shape[1:]))

    def evaluate(self, node: Node, inputs: Sequence[Array], host: Host) -> list[Array]:
        return [host.communicator.pull(node, inputs[0], np.arange(self.length))]


@register_op("pull_rows")
class PullRows(OnStripe):
    """A `gather` from the whole table, for which only the distinct rows travel."""

    effectful = True

    def infer(self, stripe: TensorType, indices: TensorType) -> TensorType:
        self._require_stripe(stripe)
        require(indices.dtype.is_integer, "indices must be integers")
        return stripe.with_shape((*indices.shape, *stripe.shape[1:]))

    def evaluate(self, node: Node, inputs: Sequence[Array], host: Host) -> list[Array]:
        stripe, indices = inputs
        inside = (indices >= 0) & (indices < self.length)
        wanted, places = np.unique(indices[inside], return_inverse=True)
        rows = np.zeros((*indices.shape, *stripe.shape[1:]), stripe.dtype)
        rows[inside] = host.communicator.pull(node, stripe, wanted.astype(np.int64))[places]
        return [rows]


@register_op("push_rows")
class PushRows(GroupOp):
    """Sums rows over the ranks. It takes distinct indices, then tensors with a row for each.

    It gives the same for the whole job, filled up to `capacity` with the index -1 and zeros. Ranks
    may send different numbers of rows. Indices that are not below `length` are dropped.
    """

    length: int = 0
    capacity: int = 0
    owner: int = -1
    """This rank's number, if each rank is to get only the rows of its own stripe."""
    effectful = True

    def infer(self, *inputs: TensorType) -> Sequence[TensorType]:
        require(len(inputs) > 1, "needs indices and rows")
        indices, *tensors = inputs
        require_list(indices)
        require(self.capacity > 0 and self.owner < self.ranks, "bad capacity or owner")
        for rows in tensors:
            float_dtype(rows)
            require(rows.shape[:1] == indices.shape, "needs one row per index")
        sums = (rows.with_shape((self.capacity, *rows.shape[1:])) for rows in tensors)
        return TensorType(DType.I64, (self.capacity,)), *sums

    def evaluate(self, node: Node, inputs: Sequence[Array], host: Host) -> list[Array]:
        inside = (inputs[0] >= 0) & (inputs[0] < self.length)
        indices, *tensors = (array[inside] for array in inputs)
        parts = host.communicator.push(node, [indices.astype(np.int64), *tensors])
        distinct = np.unique(np.concatenate([part[0] for part in parts]))
        if len(distinct) > self.capacity:
            message = (
                f"the ranks have gradients for {len(distinct)} rows, but this rank's batch leaves "
                f"room for {self.capacity}; give the ranks batches of a similar size, or exchange "
                "dense gradients with --disable-pass sparse-rows"
            )
            raise CheckError(located(node.location, message))
        # Ranks are added in order, so that all get the same bits.
        sums = [np.zeros((self.capacity, *x.shape[1:]), _summed_as(x)) for x in tensors]
        for sent, *addends in parts:
            places = np.searchsorted(distinct, sent)
            for total, rows in zip(sums, addends, strict=True):
                total[places] += rows
        padded = np.pad(distinct, (0, self.capacity - len(distinct)), constant_values=-1)
        return [
            padded,
            *(x.astype(y.dtype, copy=False) for x, y in zip(sums, tensors, strict=True)),
        ]


def _summed_as(rows: Array) -> np.dtype[Any]:
    return np.promote_types(rows.dtype, np.float32)


def stripe_of(value: Value) -> Value | None:
    """This rank's stripe, if the value is a `whole_table`."""
    return value.node.inputs[0] if value.node and isinstance(value.op, WholeTable) else None
