"""Ops that several ranks run together. Every rank must reach them in the same order.

Each gradient is the adjoint of the op taken over all ranks: that of the sum of the ranks' losses.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradloom.compiler.errors import OpTypeError
from gradloom.compiler.ir import Array, DType, Gradients, Host, Node, TensorType, Value, register_op
from gradloom.compiler.ops.effects import HostOp
from gradloom.compiler.ops.elementwise import cast, equal, select
from gradloom.compiler.ops.regions import zeros_for_none
from gradloom.compiler.ops.type_rules import common_dtype, replaced, require

REDUCTIONS = ("sum", "max", "min", "prod")


@dataclass(frozen=True)
class GroupOp(HostOp):
    ranks: int
    """How many take part."""
    members: tuple[int, ...] = ()
    """Their numbers in the job, unless they are all of it."""

    def result_types(self, inputs: Sequence[TensorType], regions: Any = ()) -> Sequence[TensorType]:
        require(self.ranks > 0, "the number of ranks must be positive")
        distinct = len(set(self.members)) == len(self.members) == self.ranks
        require(not self.members or distinct, f"needs {self.ranks} distinct members")
        return super().result_types(inputs, regions)

    @property
    def group(self) -> dict[str, Any]:
        return {"ranks": self.ranks, "members": self.members}


@register_op("rank")
class Rank(GroupOp):
    """This process's number within the group."""

    def infer(self) -> TensorType:
        return TensorType(DType.I32)

    def evaluate(self, node: Node, inputs: Sequence[Array], host: Host) -> list[Array]:
        return [np.array(host.communicator.rank(node), np.int32)]


@dataclass(frozen=True)
class Collective(GroupOp):
    effectful = True

    def evaluate(self, node: Node, inputs: Sequence[Array], host: Host) -> list[Array]:
        return [host.communicator.exchange(node, inputs[0])]

    def _require_rows(self, x: TensorType, multiple: int) -> None:
        require(x.rank > 0, "needs an operand with an axis")
        require(x.shape[0] % multiple == 0, f"{self.ranks} ranks cannot share {x.shape[0]} rows")


@dataclass(frozen=True)
class Reducing(Collective):
    reduction: str = "sum"

    def _require_reducible(self, *types: TensorType) -> None:
        require(bool(types), "needs an operand")
        require(self.reduction in REDUCTIONS, f"the reduction must be one of {REDUCTIONS}")
        if common_dtype(*types) in (DType.BOOL, DType.F16, DType.BF16):
            raise OpTypeError("cannot reduce bool, f16 or bf16; cast them first")


@dataclass(frozen=True)
class Bucket(Reducing):
    """Reduces each operand over the ranks, all in one message."""

    def infer(self, *inputs: TensorType) -> Sequence[TensorType]:
        self._require_reducible(*inputs)
        return inputs

    def evaluate(self, node: Node, inputs: Sequence[Array], host: Host) -> list[Array]:
        message = np.concatenate([array.ravel() for array in inputs])
        parts = np.split(
            host.communicator.exchange(node, message), np.cumsum([x.size for x in inputs])
        )
        return [part.reshape(x.shape) for part, x in zip(parts, inputs, strict=False)]


@register_op("all_reduce")
class AllReduce(Bucket):
    """The last three attributes tell fuse-allreduce which nodes to merge."""

    fusion: int = 0
    """Nodes with the same number may share a message. 0 never does."""
    split: bool = False
    """Whether a bucket ends with this node."""
    bucket_bytes: int = 0
    """A bucket's limit, if it has one."""

    def gradient(self, node: Node, *grads: Value | None) -> Gradients:
        total = AllReduce(**self.group, fusion=self.fusion)
        triples = zip(
            node.inputs, node.outputs, total.emit(*zeros_for_none(grads, node.outputs)), strict=True
        )
        return [self._share(*triple) for triple in triples]

    def _share(self, x: Value, y: Value, grad: Value) -> Value:
        if self.reduction == "sum":
            return grad
        total = AllReduce(**self.group)
        if self.reduction != "prod":
            wins = cast(equal(x, y), x.dtype)
            return wins * grad / total(wins)
        safe, zeros = select(equal(x, 0), 1, x), cast(equal(x, 0), x.dtype)
        others = AllReduce(**self.group, reduction="prod")(safe) / safe
        return grad * select(total(zeros) > zeros, 0, others)


@register_op("all_reduce_start")
class AllReduceStart(Bucket):
    """An all_reduce that goes on in the background. Only `all_reduce_wait` may read its results."""


@register_op("all_reduce_wait")
class AllReduceWait(HostOp):
    effectful = True

    def infer(self, *inputs: TensorType) -> Sequence[TensorType]:
        require(bool(inputs), "needs an operand")
        return inputs

    def reference(self, *inputs: Array) -> Sequence[Array]:
        return inputs


@register_op("all_gather")
class AllGather(Collective):
    """The ranks' operands, joined along the first axis."""

    def infer(self, x: TensorType) -> TensorType:
        self._require_rows(x, 1)
        return x.with_shape(replaced(x.shape, 0, x.shape[0] * self.ranks))

    def gradient(self, node: Node, grad: Value) -> Gradients:
        return [reduce_widened(ReduceScatter(**self.group), grad)]


@register_op("reduce_scatter")
class ReduceScatter(Reducing):
    """This rank's part, along the first axis, of the reduction over the ranks."""

    def infer(self, x: TensorType) -> TensorType:
        self._require_reducible(x)
        self._require_rows(x, self.ranks)
        return x.with_shape(replaced(x.shape, 0, x.shape[0] // self.ranks))

    def gradient(self, node: Node, grad: Value) -> Gradients:
        gather = AllGather(**self.group)
        if self.reduction == "sum":
            return [gather(grad)]
        whole = AllReduce(**self.group, reduction=self.reduction)
        return [whole._share(node.inputs[0], gather(node.output), gather(grad))]


@register_op("all_to_all")
class AllToAll(Collective):
    """Part i of the first axis goes to rank i, and part i of the result comes from it."""

    def infer(self, x: TensorType) -> TensorType:
        self._require_rows(x, self.ranks)
        return x

    def gradient(self, node: Node, grad: Value) -> Gradients:
        return [self(grad)]


@register_op("broadcast_from")
class BroadcastFrom(Collective):
    """The root's operand, on every rank."""

    root: int = 0

    def infer(self, x: TensorType) -> TensorType:
        require(0 <= self.root < self.ranks, f"there is no rank {self.root} among {self.ranks}")
        return x

    def gradient(self, node: Node, grad: Value) -> Gradients:
        total = reduce_widened(AllReduce(**self.group), grad)
        return [select(equal(Rank(**self.group)(), self.root), total, 0)]


@register_op("reduce_gradients")
class ReduceGradients(Collective):
    """Marks an ordered list of gradients, to be summed over the ranks and multiplied by `scale`.

    The insert-allreduce pass expands it. The other attributes say how to fill buckets.
    """

    scale: float = 1.0
    splits: tuple[int, ...] = ()
    """The position of each bucket's last member."""
    bucket_bytes: int = 0
    fusions: tuple[int, ...] = ()
    """If given, a number for each gradient. Only equal ones share a bucket, and 0 shares none."""
    uneven: bool = False
    """Whether a rank without data may send zeros from a graph that has no network in it."""

    def infer(self, *inputs: TensorType) -> Sequence[TensorType]:
        require(len(self.fusions) in (0, len(inputs)), "needs one fusion number for each operand")
        if not all(type.dtype.is_float for type in inputs):
            raise OpTypeError("needs floating-point operands")
        return inputs

    def evaluate(self, node: Node, inputs: Sequence[Array], host: Host) -> list[Array]:
        summing = Node(AllReduce(**self.group), (), (), (), node.location)
        sums = [host.communicator.exchange(summing, x.astype(np.float64)) for x in inputs]
        return [(total * self.scale).astype(x.dtype) for total, x in zip(sums, inputs, strict=True)]

    def gradient(self, node: Node, *grads: Value | None) -> Gradients:
        return self.emit(*zeros_for_none(grads, node.outputs))


@register_op("replicate")
class Replicate(Collective):
    """Marks parameters that every rank is to take from rank 0. insert-allreduce expands it."""

    def infer(self, *inputs: TensorType) -> Sequence[TensorType]:
        return inputs

    def evaluate(self, node: Node, inputs: Sequence[Array], host: Host) -> list[Array]:
        sending = Node(BroadcastFrom(**self.group), (), (), (), node.location)
        return [host.communicator.exchange(sending, array) for array in inputs]


def reduce_widened(op: Reducing, x: Value) -> Value:
    """Apply a reduction to any element type, widening those that cannot be sent as they are."""
    wide = DType.F32 if x.dtype.is_narrow_float else DType.I32 if x.dtype is DType.BOOL else x.dtype
    return cast(op(cast(x, wide)), x.dtype)
