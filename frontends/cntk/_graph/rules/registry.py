"""A rule takes a context, an IR value for each operand, and the node's attributes.

Every value has a leading axis before its sample's. It holds the batch, or all steps of all
sequences end to end, or has length one for a variable with no dynamic axis.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from gradloom.compiler import ops
from gradloom.compiler.ir import DType, Shape, TensorType, Value
from gradloom.compiler.ops.type_rules import require
from gradloom.frontends.cntk._graph.nodes import FunctionNode
from gradloom.frontends.cntk._graph.rules.sequence_steps import SequenceSteps
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.variables import Variable
from gradloom.frontends.common.arrays.basics.randomness import RandomStream

RULES: dict[str, Callable[..., Any]] = {}
"""Each gives a value, or a list of them."""
_Rule = TypeVar("_Rule", bound=Callable[..., Any])


@dataclass(frozen=True)
class Form:
    """How an op treats dynamic axes. Most have one row of each operand for each of the result."""

    axes: Callable[[FunctionNode], tuple[Axis, ...]] | None = None
    """Those of the result, if the op works across rows."""
    apart: tuple[int, ...] = ()
    """The operands whose sequences need not be as long as the others'."""
    unread: tuple[int, ...] = ()
    """Those of which only the lengths matter. The rule gets None for them."""

    def together(self, node: FunctionNode) -> list[Variable]:
        """The operands and results whose sequences have the same lengths."""
        inputs = [x for number, x in enumerate(node.inputs) if number not in self.apart]
        return [x for x in (*inputs, *node.outputs) if x.has_sequence_axis()]


_FORMS: dict[str, Form] = {}
_ROW_WISE = Form()


def form_of(op: str) -> Form:
    return _FORMS.get(op, _ROW_WISE)


@dataclass
class Context:
    """As it stands, this serves for inferring shapes. Lowering overrides the methods."""

    node: FunctionNode
    training: bool = False
    rows: int = 2
    longest: int = 2

    def update(self, variable: Variable, value: Value) -> None:
        """Set a constant's value for the steps that follow."""

    def stream(self) -> RandomStream:
        return RandomStream(0)

    def uniform(self, shape: Shape) -> Value:
        """The stream's next numbers. Unlike the stream itself, it serves inside a loop too."""
        return ops.full(TensorType(DType.F32, shape), 0)

    def one_hot(self, indices: Value, width: int) -> Value:
        """A sparse result, with a new last axis."""
        hot = ops.one_hot(indices, width, indices.rank)
        return ops.cast(hot, DType.of(self.node.outputs[0].dtype))

    def steps(self, operand: int | None = None) -> SequenceSteps:
        """Those of an operand's sequences, or else of the result's."""
        numbers = ops.full(TensorType(DType.I32, (self.rows,)), 0)
        return SequenceSteps(numbers, numbers, numbers, numbers, self.longest)

    def carried(self) -> tuple[Value, Value] | None:
        """If any sequence goes on: whether each does, and what this delay left of it."""
        return None

    def carry(self, state: Value) -> None:
        """Leave (sequence, offset, ...) for the next minibatch."""


def rule(*names: str, **form: Any) -> Callable[[_Rule], _Rule]:
    """The keywords are those of a `Form`."""

    def register(function: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(names, function))
        _FORMS.update(dict.fromkeys(names, Form(**form)))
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
