"""Sequences. Operators on samples apply to every step; there is no recurrence."""

from typing import Any, NoReturn

from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.ops.functions import Function, apply
from gradloom.frontends.cntk.variables import Variable
from gradloom.frontends.common.script.location import missing_name, unsupported

__all__ = ["broadcast_as", "first", "input", "input_variable", "last", "reduce_sum"]


def input_variable(
    shape: Any,
    dtype: Any = None,
    needs_gradient: bool = False,
    is_sparse: bool = False,
    sequence_axis: Axis | None = None,
    name: str = "",
) -> Variable:
    axes = [Axis.default_batch_axis(), sequence_axis or Axis.default_dynamic_axis()]
    return Variable(shape, dtype, needs_gradient, is_sparse, axes, name)


input = input_variable


def first(seq: Any, name: str = "") -> Function:
    return apply("SequenceEnd", seq, name=name, which="first")


def last(seq: Any, name: str = "") -> Function:
    return apply("SequenceEnd", seq, name=name, which="last")


def reduce_sum(seq: Any, name: str = "") -> Function:
    return apply("SequenceSum", seq, name=name)


def broadcast_as(operand: Any, broadcast_as_operand: Any, name: str = "") -> Function:
    return apply("ReconcileDynamicAxis", operand, broadcast_as_operand, name=name)


def past_value(*args: Any, **kwargs: Any) -> NoReturn:
    raise unsupported("recurrence")


future_value = delay = past_value


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name)
