"""A rule takes a context, an IR value for each operand, and the node's attributes.

Every value has a leading axis before its sample's. It holds the batch, or all steps of all
sequences end to end, or has length one for a variable with no dynamic axis.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.compiler.ops.type_rules import require
from gradloom.frontends.cntk._graph.nodes import FunctionNode
from gradloom.frontends.cntk.variables import Variable

RULES: dict[str, Callable[..., Value]] = {}
_Rule = TypeVar("_Rule", bound=Callable[..., Value])


@dataclass
class Context:
    """As it stands, this serves for inferring shapes. Lowering overrides the methods."""

    node: FunctionNode
    training: bool = False

    def update(self, variable: Variable, value: Value) -> None:
        """Set a constant's value for the steps that follow."""

    def sequence_positions(self, which: str) -> Value:
        """For the first operand: "first" or "last" for each sequence, or each step's "owner"."""
        return ops.Iota(2)()


def rule(*names: str) -> Callable[[_Rule], _Rule]:
    def register(function: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def static_axis(axis: Any, x: Value) -> int:
    """Where one of a sample's axes is in a value."""
    rank = x.rank - 1
    require(isinstance(axis, int) and -rank <= axis < rank, f"there is no static axis {axis}")
    return int(1 + axis % rank)


def with_rank(x: Value, rank: int) -> Value:
    """Samples broadcast from the right."""
    return ops.reshape(x, (x.shape[0], *[1] * (rank - x.rank), *x.shape[1:]))


def aligned(*values: Value) -> list[Value]:
    return [with_rank(x, max(y.rank for y in values)) for x in values]


def unbatched(x: Value) -> Value:
    """Without its leading one. A parameter comes back as itself, so that passes see it as one."""
    require(x.shape[0] == 1, "this operand cannot have a dynamic axis")
    if x.node and isinstance(x.op, ops.Reshape) and x.node.inputs[0].shape == x.shape[1:]:
        return x.node.inputs[0]
    return ops.reshape(x, x.shape[1:])
