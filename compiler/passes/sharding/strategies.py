"""Checks a `shard` strategy, and gives each of its cuts to axes of the mesh."""

import math
from itertools import islice
from typing import NoReturn

from gradloom.compiler import ops
from gradloom.compiler.errors import StrategyError
from gradloom.compiler.ir import Node, located
from gradloom.compiler.ir.slicing import Mesh, Slicing


def marked_slicing(op: ops.Shard, node: Node, mesh: Mesh) -> Slicing:
    """The result's axes take the leading mesh axes, so that neighbours agree on the batch."""
    counts, own = _counts(op, node, mesh), op.tensor_axes[op.tensor]
    for axis, (letter, extent) in enumerate(zip(own, node.output.shape, strict=True)):
        if extent % counts.get(letter, 1):
            where = f"axis {axis} of {node.output.type}"
            _refuse(op, node, f"{where} cannot be cut into {counts[letter]} equal slices")
    free = iter(mesh.mesh_axes)
    letters = dict.fromkeys("".join(op.tensor_axes[len(op.operand_axes) :] + op.operand_axes))
    cuts = {x: tuple(islice(free, counts.get(x, 1).bit_length() - 1)) for x in letters}
    return Slicing(mesh, tuple(cuts[letter] for letter in own))


def _counts(op: ops.Shard, node: Node, mesh: Mesh) -> dict[str, int]:
    if len(op.strategy) != len(op.operand_axes):
        _refuse(op, node, f"it needs one tuple for each of {len(op.operand_axes)} tensor inputs")
    counts: dict[str, int] = {}
    for number, (letters, cuts) in enumerate(zip(op.operand_axes, op.strategy, strict=True)):
        if len(cuts) != len(letters):
            _refuse(op, node, f"input {number} has {len(letters)} axes, not {len(cuts)}")
        for axis, (letter, count) in enumerate(zip(letters, cuts, strict=True)):
            if count < 1 or count.bit_count() != 1:
                _refuse(op, node, f"{count} is not a power of two")
            if counts.setdefault(letter, count) != count:
                meeting = f"axis {axis} of input {number} meets an axis in {counts[letter]} slices"
                _refuse(op, node, f"{meeting}, but is in {count}")
    if mesh.ranks % (total := math.prod(counts.values())):
        _refuse(op, node, f"{total} slices cannot be dealt evenly to {mesh.ranks} devices")
    return counts


def _refuse(op: ops.Shard, node: Node, reason: str) -> NoReturn:
    message = f"{op.operator} cannot have the strategy {op.strategy}: {reason}"
    raise StrategyError(located(node.location, message))
