"""Tensors seen as rows along their last axis, as layer norm and softmax see them."""

import math
from dataclasses import dataclass
from enum import Enum, auto

from gradloom.compiler.ir import Graph, Kind, Node, Value
from gradloom.compiler.ir.dims import Dim, bounds, same
from gradloom.compiler.ops.reduction import Reduce

LONGEST_HELD = 8192
"""The elements of a row that fit in the registers of a block."""


class Role(Enum):
    """What a value has one element for."""

    ELEMENT = auto()
    ROW = auto()
    COLUMN = auto()


@dataclass(frozen=True)
class RowSpace:
    count: Dim
    length: Dim

    @staticmethod
    def reduced_by(node: Node) -> "RowSpace | None":
        """That of a reduction along rows which each lie in one piece."""
        if not isinstance(node.op, Reduce) or node.op.axes != (node.inputs[0].rank - 1,):
            return None
        *leading, length = node.inputs[0].shape
        space = RowSpace(math.prod(leading), length)
        return space if bounds(length)[1] > 1 and space._is_filled_by(node.inputs[0]) else None

    def role(self, value: Value) -> Role | None:
        """Only a reduction's result counts as having one for each column."""
        if value.node and isinstance(value.op, Reduce):
            (x,) = value.node.inputs
            roles = {tuple(range(x.rank - 1)): Role.COLUMN, (x.rank - 1,): Role.ROW}
            return roles.get(value.op.axes) if self._is_filled_by(x) else None
        if self._is_filled_by(value):
            return Role.ELEMENT
        return Role.ROW if same(value.type.size, self.count) else None

    def _is_filled_by(self, value: Value) -> bool:
        if not same(value.shape[-1:], (self.length,)):
            return False
        inner = value.layout[value.layout.index(value.rank - 1) + 1 :]
        is_run = all(same(value.shape[axis], 1) for axis in inner)
        return is_run and same(math.prod(value.shape[:-1]), self.count)


def row_space_of(kernel: Graph) -> RowSpace | None:
    """That of a row kernel, which is one that goes on from its own reductions."""
    read = (x.node for node in kernel.nodes for x in node.inputs if x.made_by(Kind.REDUCTION))
    return next((RowSpace.reduced_by(node) for node in read if node), None)
