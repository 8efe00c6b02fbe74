"""Learners whose arithmetic is the script's: a Python method, or a graph that assigns."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.errors import notice
from gradloom.compiler.ir import Array, Value
from gradloom.frontends.cntk._graph.nodes import nested_nodes
from gradloom.frontends.cntk._running.dataflow import origin
from gradloom.frontends.cntk.core import NDArrayView
from gradloom.frontends.cntk.learners.learner import (
    Learner,
    TracedUpdate,
    Update,
    checked_parameters,
    checked_schedule,
)
from gradloom.frontends.cntk.learners.schedules import Schedule, learning_parameter_schedule
from gradloom.frontends.cntk.ops.functions import Function
from gradloom.frontends.cntk.variables import Constant, Parameter
from gradloom.frontends.common.script.location import at_script, bad_type, bad_usage, bad_value
from gradloom.frontends.common.tracing.trace import write_state
from gradloom.runtime import State


class UserLearner(Learner):
    """A subclass defines `update`, which a Trainer calls with each step's summed gradients.

    As in CNTK, they are NDArrayViews whatever `as_numpy` says.
    """

    def __init__(self, parameters: Any, lr_schedule: Schedule, as_numpy: bool = True) -> None:
        super().__init__(parameters, replace(checked_schedule("UserLearner", lr_schedule)))
        self.as_numpy = as_numpy

    def __disown__(self) -> None:
        """Subclasses written for CNTK call this to hand themselves to its C++ side."""

    def update(  # type: ignore[override]
        self, gradient_values: Mapping[Parameter, Any], training_sample_count: int, sweep_end: bool
    ) -> bool:
        """Set the parameters' values. Returning False says that learning has stopped."""
        raise bad_usage(f"{type(self).__name__} must define update()")

    def learning_rate(self) -> float:
        first, *later = self._learning_rate_schedule.values
        if any(value != first for value in later):
            notice(at_script("as in CNTK, a UserLearner's schedule stays at its first value"))
        return first

    def _prepare(self, size: int) -> Update:
        return Update(("samples",), np.array([size]))

    def _apply(self, update: TracedUpdate) -> Sequence[Value]:
        pairs = zip(self._parameters, update.grads, strict=True)
        return [ops.cast(grad, parameter._state.type.dtype) for parameter, grad in pairs]

    def _conclude(self, results: Iterator[Array], size: int, sweep_end: bool) -> bool:
        grads = {p: NDArrayView.from_dense(next(results), borrow=True) for p in self._parameters}
        answer: Any = self.update(grads, size, bool(sweep_end))
        return (answer is None or bool(answer)) and super()._conclude(results, size, sweep_end)

    def _require_match(self, checkpoint: Mapping[str, Any]) -> None:
        """A subclass may save a state of its own making."""
        if "layout" in checkpoint:
            super()._require_match(checkpoint)


class UniversalLearner(Learner):
    """Its function reads the gradients from constants, and is compiled into the Trainer's step."""

    def __init__(
        self, parameters: Sequence[Parameter], grads: Sequence[Constant], function: Function
    ) -> None:
        super().__init__(parameters, learning_parameter_schedule(1.0))
        self._grads, self._function = grads, function

    def reset_smoothed_gradients(self) -> None:
        """As in CNTK, this leaves the function's constants: they need not have begun at zero."""

    def _apply(self, update: TracedUpdate) -> Sequence[Value]:
        for constant, grad in zip(self._grads, update.grads, strict=True):
            write_state(constant._state, ops.cast(grad, constant._state.type.dtype))
        update.lower(self._function.outputs, False)
        return []

    def _states(self) -> list[State]:
        """The constants that the function assigns to, such as accumulators."""
        assignments = (x for x in nested_nodes(self._function.outputs) if x.op == "Assign")
        targets = dict.fromkeys(origin(node.inputs[0]) for node in assignments)
        return [target._state for target in targets if isinstance(target, Constant)]

    def _layout(self) -> str:
        return f"{super()._layout()} with {[state.type.shape for state in self._states()]}"


def universal(update_func: Callable[..., Any], parameters: Any) -> Learner:
    """`update_func(parameters, gradients)` gives a Function that assigns the new values."""
    learned = checked_parameters(parameters)
    try:
        inspect.signature(update_func).bind("parameters", "gradients")
    except TypeError:
        raise bad_value("update_func must take two arguments: parameters and gradients") from None
    for parameter in learned:
        if min(parameter.shape, default=0) < 0:
            raise bad_value(f"universal needs the shape of {parameter!r}; apply the model first")
    grads = [Constant(0, shape=p.shape, dtype=p.dtype, name="grad") for p in learned]
    function = update_func(parameters if isinstance(parameters, Sequence) else learned, list(grads))
    if not isinstance(function, Function):
        raise bad_type(
            f"update_func must give a Function, not {type(function).__name__}; "
            "join several with combine"
        )
    if function.arguments:
        raise bad_value(f"update_func cannot read the input {function.arguments[0]!r}")
    used = set(function.parameters)
    if unused := [parameter for parameter in learned if parameter not in used]:
        raise bad_usage(f"update_func leaves out {unused[0]!r}")
    return UniversalLearner(learned, grads, function)
