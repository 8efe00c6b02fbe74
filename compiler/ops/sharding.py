"""Marks that say how to spread a graph over ranks. None changes a value; `partition` obeys them."""

import re
from collections.abc import Sequence
from dataclasses import replace

from gradloom.compiler.ir import Array, Gradients, Kind, Node, Op, TensorType, Value, register_op
from gradloom.compiler.ops.collectives import GroupOp
from gradloom.compiler.ops.type_rules import require


@register_op("shard")
class Shard(Op):
    """Its operand, which is one of the tensors that an operator with a strategy takes or gives."""

    operator: str
    """The script's name for it."""
    axes: str
    """A letter for each axis of each tensor, as in `mk,kn->mn`. Equal letters are cut alike."""
    strategy: tuple[tuple[int, ...], ...]
    """For each operand, the number of slices along each axis."""
    tensor: int
    """Which of those in `axes` this is."""
    backward: bool = False
    """Whether this is the tensor's gradient, which is cut as the tensor is."""
    op_kind = Kind.MARK

    @property
    def operand_axes(self) -> list[str]:
        return self.axes.partition("->")[0].split(",")

    @property
    def tensor_axes(self) -> list[str]:
        return re.split(",|->", self.axes)

    @property
    def enters(self) -> bool:
        """Whether the operator's work follows the mark, as opposed to ending at it."""
        return (self.tensor < len(self.operand_axes)) != self.backward

    def infer(self, x: TensorType) -> TensorType:
        require(self.axes.count("->") == 1, "the axes must be written like 'mk,kn->mn'")
        require(0 <= self.tensor < len(self.tensor_axes), f"there is no tensor {self.tensor}")
        own = self.tensor_axes[self.tensor]
        require(len(set(own)) == len(own) == x.rank, f"'{own}' does not name each axis once")
        return x

    def reference(self, x: Array) -> Array:
        return x

    def gradient(self, node: Node, grad: Value) -> Gradients:
        return [replace(self, backward=not self.backward)(grad)]


@register_op("partition")
class Partition(GroupOp):
    """Asks for one rank's share of the graph. The operands are the inputs that hold a batch."""

    rank: int = 0
    split: bool = False
    """Whether a rank is given only its rows of those."""
    spread_bytes: int = 0
    """If set, updated state this large is also divided among ranks that would each have a copy."""
    fusion: bool = True
    bucket_bytes: int = 0
    """These two tell fuse-allreduce whether sums may share a message, and of what size."""
    effectful = True

    def infer(self, *batch: TensorType) -> Sequence[TensorType]:
        require(not self.members, "is for the whole job")
        require(0 <= self.rank < self.ranks, f"there is no rank {self.rank} among {self.ranks}")
        for x in batch:
            require(x.rank > 0, "a batch needs an axis")
            shared = not self.split or x.shape[0] % self.ranks == 0
            require(shared, f"{self.ranks} ranks cannot share {x.shape[0]} rows")
        return ()

    def reference(self, *batch: Array) -> Sequence[Array]:
        return ()


@register_op("held")
class Held(Op):
    """Says how the ranks already hold some state, which leaves the pass no choice."""

    digits: tuple[tuple[int, ...], ...]
    """For each axis, the mesh axes that cut it. Stored IR text has this name for them."""
    effectful = True
    op_kind = Kind.MARK

    def infer(self, state: TensorType) -> Sequence[TensorType]:
        require(len(self.digits) == state.rank, "needs one entry per axis")
        used = [mesh_axis for cuts in self.digits for mesh_axis in cuts]
        require(len(set(used)) == len(used), "a mesh axis cuts twice")
        return ()

    def reference(self, state: Array) -> Sequence[Array]:
        return ()
