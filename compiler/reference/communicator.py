"""What each collective op means."""

from collections.abc import Sequence

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Array, Node

_UFUNCS = {"sum": np.add, "max": np.maximum, "min": np.minimum, "prod": np.multiply}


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

    def pull(self, node: Node, stripe: Array, indices: Array) -> Array:
        assert isinstance(node.op, ops.OnStripe)
        return np.take(stripe, indices // node.op.ranks, 0, mode="clip")

    def push(self, node: Node, columns: Sequence[Array]) -> Sequence[Sequence[Array]]:
        op = node.op
        assert isinstance(op, ops.PushRows)
        ours = columns[0] % op.ranks == op.owner if op.owner >= 0 else slice(None)
        return [[column[ours] for column in columns]] * op.ranks
