"""What all learners share: schedules and counts in Python, around an update that is traced."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, NamedTuple, Self

import numpy as np

from gradloom.compiler.errors import notice
from gradloom.compiler.ir import Array, DType, Value
from gradloom.frontends.cntk._running.feeding import feed
from gradloom.frontends.cntk._running.node_lowering import Lowering
from gradloom.frontends.cntk._running.runner import Runner
from gradloom.frontends.cntk.learners.schedules import IGNORE, Schedule, whole_number
from gradloom.frontends.cntk.variables import Parameter, Variable, _as_array
from gradloom.frontends.common.script.location import at_script, bad_type, bad_value
from gradloom.runtime import State

_RULE_LEARNER = f"{__package__}.rule_learner"
"""Pickles of earlier releases look here for what is now there. It imports this module."""
_FORMER_FIELDS = {
    "parameters": "_parameters",
    "total_number_of_samples_seen": "_samples",
    "total_number_of_minibatches_seen": "_minibatches",
    "total_number_of_sweeps_seen": "_sweeps",
    "_rate": "_learning_rate_schedule",
}


def __getattr__(name: str) -> Any:
    if name != "Regularization":
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return resolve_name(f"{_RULE_LEARNER}:{name}")


class Update(NamedTuple):
    """One step's numbers. Their names say what to compile, and the array is an input."""

    names: tuple[str, ...]
    numbers: Array


class TracedUpdate(NamedTuple):
    """An `Update` as a trace sees it, with a gradient for each parameter."""

    names: tuple[str, ...]
    numbers: Value
    grads: Sequence[Value]
    lower: Lowering
    row_uses: Mapping[Variable, Value]
    """For the parameters that have sparse gradients."""


class _AlsoMethod:
    """What CNTK has as a property on some learners and a method on others is both here."""

    def __call__(self) -> Self:
        return self


class SeenCount(_AlsoMethod, int):
    pass


class LearnedParameters(_AlsoMethod, tuple[Parameter, ...]):
    pass


def working_dtype(dtypes: Iterable[DType]) -> DType:
    """Halves are updated and exchanged as singles."""
    return DType.F64 if DType.F64 in dtypes else DType.F32


def zeroed(states: Iterable[State]) -> None:
    for state in states:
        state.write(np.zeros_like(state.view))


def checked_parameters(parameters: Any) -> tuple[Parameter, ...]:
    if not isinstance(parameters, Iterable) or isinstance(parameters, Parameter):
        raise bad_type(f"a learner needs a list of parameters, not {type(parameters).__name__}")
    found = tuple(parameters)
    for parameter in found:
        if not isinstance(parameter, Parameter):
            raise bad_type(f"a learner can only update parameters, not {parameter!r}")
    if not found:
        raise bad_value("a learner needs at least one parameter")
    if len(set(found)) < len(found):
        raise bad_value("a learner was given the same parameter twice")
    return found


class Learner:
    """A step is `_prepare` in Python, then `_apply` in the compiled graph, then `_conclude`."""

    ignored_minibatch_size = IGNORE

    def __init__(self, parameters: Any, rate: Schedule, minibatch_size: int | None = None) -> None:
        self._parameters = checked_parameters(parameters)
        self._samples = self._minibatches = self._sweeps = 0
        self._learning_rate_schedule, self._minibatch_size = rate, minibatch_size
        self._rate_start = (0, 0)
        """The counts of samples and sweeps at which the rate's schedule began."""
        self._writers: list[Any] = []
        self._reported: dict[str, float] = {}
        self._runner = Runner("update", self._trace_update)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if type(self) is Learner and "_rule" in state:
            self.__class__ = resolve_name(f"{_RULE_LEARNER}:RuleLearner")
            state = {_FORMER_FIELDS.get(name, name): value for name, value in state.items()}
        vars(self).update(state)

    @cached_property
    def parameters(self) -> LearnedParameters:
        return LearnedParameters(self._parameters)

    @property
    def total_number_of_samples_seen(self) -> SeenCount:
        return SeenCount(self._samples)

    @property
    def total_number_of_minibatches_seen(self) -> SeenCount:
        return SeenCount(self._minibatches)

    @property
    def total_number_of_sweeps_seen(self) -> SeenCount:
        return SeenCount(self._sweeps)

    @property
    def minibatch_size(self) -> int:
        return self._minibatch_size or IGNORE

    @minibatch_size.setter
    def minibatch_size(self, size: int) -> None:
        self._minibatch_size = whole_number("minibatch_size", size)

    @property
    def is_minibatch_size_explicitly_specified(self) -> bool:
        return self._minibatch_size is not None

    def is_compatible_mode(self) -> bool:
        """Whether gradients are averaged over the minibatch, instead of summed."""
        return self._minibatch_size == IGNORE

    def learning_rate(self) -> float:
        samples, sweeps = self._rate_start
        return self._learning_rate_schedule.at(self._samples - samples, self._sweeps - sweeps)

    def reset_learning_rate(self, learning_rate: Schedule) -> None:
        """The schedule counts from now. As in CNTK, its values take the unit of the old ones."""
        unit = self._learning_rate_schedule.stated_size
        schedule = checked_schedule("reset_learning_rate", learning_rate)
        self._learning_rate_schedule = replace(schedule, stated_size=unit)
        self._rate_start = self._samples, self._sweeps

    def reset_smoothed_gradients(self) -> None:
        zeroed(self._states())

    def add_progress_writers(self, writers: Iterable[Any]) -> None:
        self._writers += [writer for writer in writers if writer not in self._writers]

    def update(
        self,
        gradient_values: Mapping[Parameter, Any],
        training_sample_count: int,
        is_sweep_end: bool = False,
    ) -> bool:
        """Apply gradients that were summed over that many samples."""
        size = whole_number("training_sample_count", training_sample_count, 1)
        grads = [_given_gradient(gradient_values, parameter) for parameter in self._parameters]
        update = self._prepare(size)
        if update is None:
            return False
        results = self._runner.run(feed([], {}), [update.numbers, *grads], update.names)
        return self._conclude(iter(results), size, is_sweep_end)

    def _trace_update(self, lower: Lowering, extras: list[Value], names: Any) -> Sequence[Value]:
        return self._apply(TracedUpdate(names, extras[0], extras[1:], lower, {}))

    def _prepare(self, size: int) -> Update | None:
        """The numbers for a minibatch of this size, or None at a rate of zero."""
        value = self.learning_rate()
        self._report("Learning rate", self._learning_rate_schedule, value)
        if value == 0:
            if any(self._learning_rate_schedule.values):
                stall = "at a learning rate of 0 no samples are counted, so the schedule stays at 0"
                notice(at_script(stall))
            return None
        numbers = self._numbers(value, size)
        return Update(tuple(numbers), np.array(list(numbers.values()), self._dtype))

    def _numbers(self, value: float, size: int) -> dict[str, float]:
        """What the update needs, given the value of the rate's schedule."""
        return {"rate": value}

    def _apply(self, update: TracedUpdate) -> Sequence[Value]:
        """Trace the update of every parameter, and give the values that `_conclude` needs."""
        raise bad_type("a learner of one's own must derive from UserLearner, not from Learner")

    def _conclude(self, results: Iterator[Array], size: int, sweep_end: bool) -> bool:
        """Takes its own values from the step's `results`, and says whether it has updated."""
        self._samples += size
        self._minibatches += 1
        self._sweeps += bool(sweep_end)
        return True

    @cached_property
    def _dtype(self) -> Any:
        return working_dtype(parameter._state.type.dtype for parameter in self._parameters).numpy

    def _report(self, name: str, schedule: Schedule, value: float) -> None:
        if self._reported.get(name) != value:
            self._reported[name] = value
            size = schedule.minibatch_size
            for writer in self._writers:
                writer.write(f"{name} per {f'{size} samples' if size else 'minibatch'}", value)

    def _states(self) -> list[State]:
        """The tensors that it keeps between steps."""
        return []

    def _kind(self) -> str:
        return type(self).__name__

    def _layout(self) -> str:
        """What a checkpoint must have in common with this learner."""
        return f"{self._kind()} of {[p._state.type.shape for p in self._parameters]}"

    def create_checkpoint(self) -> dict[str, Any]:
        return {
            "layout": self._layout(),
            "samples": self._samples,
            "minibatches": self._minibatches,
            "sweeps": self._sweeps,
            "rate": self._learning_rate_schedule.saved(),
            "rate_start": list(self._rate_start),
            "slots": [state.read() for state in self._states()],
        }

    def _require_match(self, checkpoint: Mapping[str, Any]) -> None:
        if checkpoint["layout"] != self._layout():
            raise bad_value(
                f"the checkpoint is for the learner {checkpoint['layout']}, not {self._layout()}"
            )

    def restore_from_checkpoint(self, checkpoint: Mapping[str, Any]) -> None:
        self._require_match(checkpoint)
        for state, array in zip(self._states(), checkpoint["slots"], strict=True):
            state.write(array)
        self._samples = int(checkpoint["samples"])
        self._minibatches = int(checkpoint["minibatches"])
        self._sweeps = int(checkpoint["sweeps"])
        self._learning_rate_schedule = Schedule.restored(checkpoint["rate"])
        self._rate_start = tuple(checkpoint["rate_start"])


def checked_schedule(owner: str, given: Any) -> Schedule:
    if not isinstance(given, Schedule):
        raise bad_value(
            f"{owner} needs a schedule, not {given!r}; make one with learning_parameter_schedule"
        )
    return given


def _given_gradient(gradients: Mapping[Parameter, Any], parameter: Parameter) -> Array:
    if parameter not in gradients:
        raise bad_value(f"update was given no gradient for {parameter!r}")
    given, wanted = gradients[parameter], parameter._state.type
    array = np.asarray(_as_array(given), wanted.dtype.numpy)
    if array.size != wanted.size:
        raise bad_value(f"the gradient for {parameter!r} has the shape {array.shape}")
    return array.reshape(wanted.shape)
