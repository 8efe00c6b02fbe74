"""Types for the arguments of a `@Function`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from gradloom.frontends.cntk._variable_types import ANY_SHAPE, VariableType, as_type
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.ops.functions.python_arguments import annotations_for
from gradloom.frontends.cntk.variables import Record, Variable
from gradloom.frontends.common.script.location import bad_type

__all__ = [
    "Axis",
    "ParameterTensor",
    "Record",
    "Sequence",
    "SequenceOver",
    "Signature",
    "SparseTensor",
    "Tensor",
    "Variable",
    "tensor",
]

_Type = VariableType
"""Its name in the pickles of earlier releases."""


@dataclass(frozen=True)
class _SequenceType:
    axis: Axis

    def __getitem__(self, item: Any) -> Any:
        if isinstance(item, Axis):
            return _SequenceType(item)
        step = as_type(item)
        if step is None:
            raise bad_type(f"a sequence's steps need a type such as Tensor[3], not {item!r}")
        if any(axis.is_sequence_axis for axis in step.dynamic_axes):
            raise bad_type(f"a sequence's steps cannot be sequences, as {step} is")
        return replace(step, dynamic_axes=(Axis.default_batch_axis(), self.axis))


Tensor, SparseTensor = VariableType(), VariableType(is_sparse=True)
ParameterTensor, tensor = VariableType(dynamic_axes=()), VariableType(ANY_SHAPE)
Sequence = SequenceOver = _SequenceType(Axis.default_dynamic_axis())


def Signature(*types: Any, **named: Any) -> Callable[[Any], Any]:
    def annotate(function: Any) -> Any:
        function.__annotations__ = annotations_for(function, types, named)
        return function

    return annotate
