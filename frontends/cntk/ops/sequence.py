"""Operators along sequences. Those on samples apply to every step."""

import math
import operator
from functools import reduce
from typing import Any

from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.cntk.ops import math_functions, shapes
from gradloom.frontends.cntk.ops.functions import Function, apply, as_function, block
from gradloom.frontends.cntk.variables import Variable
from gradloom.frontends.common.script.location import bad_usage, bad_value, missing_name

__all__ = [
    "broadcast_as",
    "delay",
    "first",
    "future_value",
    "gather",
    "input",
    "input_variable",
    "is_first",
    "is_last",
    "last",
    "past_value",
    "reduce_max",
    "reduce_sum",
    "scatter",
    "slice",
    "softmax",
    "unpack",
    "where",
]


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


def _shifted(op: str, x: Any, initial_state: Any, time_step: int, name: str) -> Function:
    if int(time_step) != time_step or not 0 <= time_step <= 2**30:
        raise bad_value(f"time_step must be a whole number from 0 to 2**30, not {time_step}")
    if not time_step:
        return math_functions.alias(x, name)
    state = 0 if initial_state is None else initial_state
    return apply(op, x, state, name=name, offset=int(time_step))


def past_value(x: Any, initial_state: Any = None, time_step: int = 1, name: str = "") -> Function:
    return _shifted("PastValue", x, initial_state, time_step, name)


def future_value(x: Any, initial_state: Any = None, time_step: int = 1, name: str = "") -> Function:
    return _shifted("FutureValue", x, initial_state, time_step, name)


def delay(x: Any, initial_state: Any = None, time_step: int = 1, name: str = "") -> Any:
    """Looks back if `time_step` is positive, and ahead if it is negative."""
    if not time_step:
        return math_functions.alias(x, name) if name else x
    return (past_value if time_step > 0 else future_value)(x, initial_state, abs(time_step), name)


def _near_an_end(x: Any, count: int) -> Any:
    """1 at the first steps, or at the last ones for a negative count, and 0 elsewhere."""
    return delay(broadcast_as(0, x), 1, count)


def is_first(seq: Any, name: str = "") -> Function:
    return block("Sequence::IsFirst", lambda x: _near_an_end(x, 1), seq, name=name)


def is_last(seq: Any, name: str = "") -> Function:
    return block("Sequence::IsLast", lambda x: _near_an_end(x, -1), seq, name=name)


def where(condition: Any, name: str = "") -> Function:
    """The number of each step, as often as the condition says there."""
    return apply("Where", condition, name=name, growth=None)


def _rows_where(like: Any, condition: Any, growth: Any) -> Function:
    """`growth` is the factor and the term that give the new lengths, for naming their axis."""
    if growth is not None:
        factor, added = growth
        growth = int(factor), int(added)
    return apply("PackedIndex", like, apply("Where", condition, growth=growth))


def gather(
    seq: Any, condition: Any, new_sequence_axis_typeinfo: Any = None, name: str = ""
) -> Function:
    def gathered(x: Any, counts: Variable) -> Function:
        x = shapes.reconcile_dynamic_axes(x, counts)  # So their lengths are compared.
        return apply("GatherPacked", x, _rows_where(x, counts, new_sequence_axis_typeinfo))

    return block("Sequence::Gather", gathered, seq, condition, name=name)


def scatter(
    seq: Any, condition: Any, new_sequence_axis_typeinfo: Any = None, name: str = ""
) -> Function:
    def scattered(x: Variable, counts: Variable) -> Function:
        rows = _rows_where(counts, counts, new_sequence_axis_typeinfo)
        return apply("ScatterPacked", x, rows, counts)

    return block("Sequence::Scatter", scattered, seq, condition, name=name)


def slice(seq: Any, begin_index: int, end_index: int, name: str = "") -> Function:
    """An end of 0 is the sequence's own. A slice of one step has no sequence axis."""
    begin, end = int(begin_index), int(end_index)
    if (begin, end) in ((0, 1), (-1, 0)):
        return (last if begin else first)(seq, name)
    if not begin and not end:
        return as_function(seq, name)
    growth = int(begin >= 0 >= end), end - begin
    if not growth[0] and end <= begin:
        raise bad_usage(f"no step lies from {begin} to {end}")

    def sliced(x: Variable) -> Function:
        flags = []
        for edge, keeps in ((begin, begin < 0), (end, end > 0)):
            if edge:
                flags.append(_near_an_end(x, edge) if keeps else 1 - _near_an_end(x, edge))
        return apply("GatherPacked", x, _rows_where(x, reduce(operator.mul, flags), growth))

    return block("Sequence::Slice", sliced, seq, name=name)


def unpack(x: Any, padding_value: float, no_mask_output: bool = False, name: str = "") -> Function:
    """The steps as a first static axis and, as a second output, which of them are real."""
    options = {"fill": float(padding_value), "has_mask": not no_mask_output}
    return apply("UnpackSequence", x, name=name, **options)


def reduce_max(seq: Any, name: str = "") -> Function:
    def largest(x: Variable) -> Function:
        return shapes.reduce_max(unpack(x, -math.inf, no_mask_output=True), 0, keepdims=False)

    return block("Sequence::ReduceElements", largest, seq, name=name)


def softmax(seq: Any, name: str = "") -> Function:
    def normalized(x: Variable) -> Any:
        largest = math_functions.stop_gradient(reduce_max(x))
        weights = math_functions.exp(x - broadcast_as(largest, x))
        return weights / broadcast_as(reduce_sum(weights), x)

    return block("Sequence::Softmax", normalized, seq, name=name)


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name)
