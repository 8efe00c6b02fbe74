"""What the collective ops need from the world, and what each of them means."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, Node

_UFUNCS = {"sum": np.add, "max": np.maximum, "min": np.minimum, "prod": np.multiply}


class Communicator(Protocol):
    def rank(self, node: Node) -> int:
        """This process's number in the node's group."""

    def exchange(self, node: Node, operand: Array) -> Array:
        """Run a collective, and wait for its result."""


def collective_result(op: ops.Collective, operands: Sequence[Array], rank: int) -> Array:
    """What one rank gets, given every rank's operand."""
    if isinstance(op, ops.BroadcastFrom):
        return operands[op.root]
    if isinstance(op, ops.AllGather):
        return np.concatenate(operands)
    if isinstance(op, ops.AllToAll):
        return np.concatenate([np.split(operand, op.ranks)[rank] for operand in operands])
    assert isinstance(op, ops.Reducing)
    total = np.asarray(_UFUNCS[op.reduction].reduce(operands), operands[0].dtype)
    return np.split(total, op.ranks)[rank] if isinstance(op, ops.ReduceScatter) else total


class Replicas:
    """Rank 0 of a pretended job in which every rank holds the same values. It serves checks."""

    def rank(self, node: Node) -> int:
        return 0

    def exchange(self, node: Node, operand: Array) -> Array:
        assert isinstance(node.op, ops.Collective)
        return collective_result(node.op, [operand] * node.op.ranks, 0)
