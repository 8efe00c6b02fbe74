"""Layers that run along a sequence."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradloom.frontends.cntk import ops
from gradloom.frontends.cntk.layers.feed_forward import _FALSE, _ZERO, _options
from gradloom.frontends.cntk.ops import sequence
from gradloom.frontends.cntk.ops.functions import (
    BlockFunction,
    Function,
    as_function,
    as_variable,
    as_variables,
    function_of,
)
from gradloom.frontends.cntk.variables import Constant, Variable
from gradloom.frontends.common.script.location import bad_type

__all__ = [
    "Delay",
    "Fold",
    "ForwardDeclaration",
    "PastValueWindow",
    "Recurrence",
    "RecurrenceFrom",
    "UnfoldFrom",
]


def ForwardDeclaration(name: str = "forward_declaration") -> Variable:
    """A placeholder that `resolve_to(variable)` replaces, to close a loop."""
    hole = ops.placeholder(name=name)

    def resolve_to(variable: Any) -> None:
        as_function(variable).replace_placeholders({hole: variable})

    vars(hole)["resolve_to"] = resolve_to
    return hole


def _state(given: Any) -> Any:
    """As in CNTK, a number becomes a vector of one."""
    given = 0 if given is None else given
    return Constant(given, 1) if np.isscalar(given) else as_variable(given)


def _states(given: Any) -> Any:
    return tuple(map(_state, given)) if isinstance(given, tuple) else _state(given)


def Delay(T: int = 1, initial_state: Any = _ZERO, name: str = "") -> Function:
    state = _state(*_options(Delay, initial_state=initial_state))
    if state.is_constant or state.is_parameter:
        return BlockFunction("Delay", name)(lambda x: sequence.delay(x, state, T))
    return Function(lambda x: sequence.delay(x, state, T, name))


def PastValueWindow(
    window_size: int, axis: Any, go_backwards: Any = _FALSE, name: str = ""
) -> Function:
    """The last steps, newest first, along a static axis. A second output marks the real ones."""
    (backwards,) = _options(PastValueWindow, go_backwards=go_backwards)
    end, direction = (sequence.first, -1) if backwards else (sequence.last, 1)

    def stacked(x: Any, name: str) -> Function:
        steps = (sequence.delay(x, _state(0), direction * n) for n in range(window_size))
        return ops.splice(*map(end, steps), axis=axis, name=name)

    def window(x: Any) -> tuple[Function, Function]:
        return stacked(x, "value"), stacked(sequence.broadcast_as(1, x), "valid")

    return BlockFunction("PastValueWindow", name)(window)


def _step_function(given: Any) -> Function:
    if isinstance(given, Function):
        return given
    if not callable(given):
        raise bad_type(f"a step is a Function or a Python function, not {type(given).__name__}")
    step = Function(given)
    if captured := [x for x in step.signature if x.is_input and x not in step._order]:
        raise bad_type(f"a Python step cannot capture {captured[0]}; wrap it in @Function")
    return step


def _state_names(step: Function) -> list[str]:
    """It takes the states, and then the input."""
    names = [x.name for x in step._signature[:-1]]
    if len(names) != len(step.outputs):
        raise bad_type(
            f"a step that gives {len(step.outputs)} state(s) must take as many and an input, "
            f"but it takes {len(step._signature)} arguments"
        )
    return names


def _loop(step: Function, starts: Sequence[Any], x: Any, backwards: bool) -> list[Variable]:
    """Each of the states, after every step."""
    holes = [ops.placeholder() for _ in starts]
    shift = sequence.future_value if backwards else sequence.past_value
    states = as_variables(step(*map(shift, holes, starts), x))
    ops.combine(states).replace_placeholders(dict(zip(holes, states, strict=True)))
    return states


def _result(states: Sequence[Any], full: bool, name: str) -> Function:
    if full and len(states) > 1:
        return ops.combine(states, name=name)
    first = as_variable(states[0])
    if name:
        return ops.alias(first, name)
    return as_function(first.owner if first.owner and len(first.owner.outputs) == 1 else first)


def RecurrenceFrom(
    step_function: Any, go_backwards: Any = _FALSE, return_full_state: bool = False, name: str = ""
) -> Function:
    """A function of the initial states and then the sequence."""
    (backwards,) = _options(RecurrenceFrom, go_backwards=go_backwards)
    step = _step_function(step_function)
    holes = [ops.placeholder(name=x) for x in (*_state_names(step), "x")]
    states = _loop(step, holes[:-1], holes[-1], backwards)
    return function_of(holes, _result(states, return_full_state, name))


def _starts(step: Function, given: Any) -> list[Any]:
    count = len(_state_names(step))
    if isinstance(given, Function) and len(given.outputs) > 1:
        given = given.outputs
    starts = list(given) if isinstance(given, tuple) else [given]
    if len(starts) not in (1, count):
        raise bad_type(f"the step has {count} state(s), but initial_state has {len(starts)}")
    return list(map(_state, starts)) * (count // len(starts))


def Recurrence(
    step_function: Any,
    go_backwards: Any = _FALSE,
    initial_state: Any = _ZERO,
    return_full_state: bool = False,
    name: str = "",
) -> Function:
    backwards, given = _options(Recurrence, go_backwards=go_backwards, initial_state=initial_state)
    step = _step_function(step_function)
    starts = _starts(step, given)
    return Function(lambda x: _result(_loop(step, starts, x, backwards), return_full_state, name))


def Fold(
    folder_function: Any,
    go_backwards: Any = _FALSE,
    initial_state: Any = _ZERO,
    return_full_state: bool = False,
    name: str = "",
) -> Function:
    """Only the final state of a recurrence."""
    backwards, given = _options(Fold, go_backwards=go_backwards, initial_state=initial_state)
    step = _step_function(folder_function)
    starts, end = _starts(step, given), sequence.first if backwards else sequence.last

    def fold(x: Any) -> Function:
        return _result(list(map(end, _loop(step, starts, x, backwards))), return_full_state, name)

    return Function(fold)


def UnfoldFrom(
    generator_function: Callable[..., Any],
    until_predicate: Callable[..., Any] | None = None,
    length_increase: float = 1,
    name: str = "",
) -> Function:
    """The generator gives the next state, or what to emit and then the next state."""

    def unfold(initial_state: Any, dynamic_axes_like: Any) -> Function:
        steps, hole = dynamic_axes_like, ops.placeholder()
        if length_increase != 1:
            steps = sequence.where(sequence.broadcast_as(length_increase, steps))
        before = sequence.past_value(sequence.broadcast_as(hole, steps), initial_state)
        emitted, *rest = as_variables(generator_function(before))
        if len(rest) > 1:
            raise bad_type(f"a generator gives one or two values, not {1 + len(rest)}")
        ops.combine([emitted, *rest]).replace_placeholders({hole: [emitted, *rest][-1]})
        if until_predicate is not None:
            ended = sequence.past_value(until_predicate(emitted))
            goes_on = Recurrence(lambda so_far, end: (1 - end) * so_far, False, 1)(ended)
            emitted = sequence.gather(emitted, goes_on, name="valid_output").output
        return _result([emitted], False, name)

    return Function(unfold)
