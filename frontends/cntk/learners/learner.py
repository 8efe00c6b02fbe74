"""What all learners share: schedules and counts in Python, and an update that is traced."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.errors import notice
from gradloom.compiler.ir import Array, DType, Value
from gradloom.frontends.cntk._running.feeding import feed
from gradloom.frontends.cntk._running.runner import Runner
from gradloom.frontends.cntk.learners.rules import LearnerPosition, Rule
from gradloom.frontends.cntk.learners.schedules import IGNORE, Schedule, whole_number
from gradloom.frontends.cntk.variables import Parameter, Variable, _as_array
from gradloom.frontends.common.arrays.basics.randomness import RandomStream
from gradloom.frontends.common.script.location import at_script, bad_type, bad_value
from gradloom.frontends.common.tracing.trace import read_state, write_state
from gradloom.runtime import State


@dataclass(frozen=True)
class Regularization:
    l1: float
    l2: float
    noise: Schedule
    threshold: float
    truncate: bool


class Update(NamedTuple):
    """One step's numbers. Their names say what to compile, and the array is an input."""

    names: tuple[str, ...]
    numbers: Array


def working_dtype(dtypes: Iterable[DType]) -> DType:
    """Halves are updated and exchanged as singles."""
    return DType.F64 if DType.F64 in dtypes else DType.F32


def zeroed(states: Iterable[State]) -> None:
    for state in states:
        state.write(np.zeros_like(state.view))


def _checked_parameters(parameters: Any) -> tuple[Parameter, ...]:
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
    """Updates its parameters by one rule."""

    ignored_minibatch_size = IGNORE

    def __init__(
        self,
        parameters: Any,
        rule: Rule,
        rate: Schedule,
        regularization: Regularization,
        minibatch_size: int | None,
    ) -> None:
        self.parameters = _checked_parameters(parameters)
        self.total_number_of_samples_seen = 0
        self.total_number_of_minibatches_seen = 0
        self.total_number_of_sweeps_seen = 0
        self._rule, self._rate, self._regularization = rule, rate, regularization
        self._minibatch_size = minibatch_size
        self._rate_start = (0, 0)
        """The counts of samples and sweeps at which the rate's schedule began."""
        self._writers: list[Any] = []
        self._reported: dict[str, float] = {}
        # Seeded by the shapes, so that ranks add equal noise and two learners do not.
        self._noise_seed = hash(tuple(tuple(p.shape) for p in self.parameters))
        self._noise = RandomStream(self._noise_seed)
        self._runner = Runner("update", self._trace_update)

    @property
    def minibatch_size(self) -> int:
        return self._minibatch_size or IGNORE

    @minibatch_size.setter
    def minibatch_size(self, size: int) -> None:
        self._minibatch_size = whole_number("minibatch_size", size)

    def is_compatible_mode(self) -> bool:
        """Whether gradients are averaged over the minibatch, instead of summed."""
        return self._minibatch_size == IGNORE

    def learning_rate(self) -> float:
        return self._rate.at(
            self.total_number_of_samples_seen - self._rate_start[0],
            self.total_number_of_sweeps_seen - self._rate_start[1],
        )

    def reset_learning_rate(self, learning_rate: Schedule) -> None:
        """The schedule counts from now. As in CNTK, its values take the unit of the old ones."""
        if not isinstance(learning_rate, Schedule):
            raise bad_value(
                f"reset_learning_rate needs a schedule, not {learning_rate!r}; "
                "make one with learning_parameter_schedule"
            )
        self._rate = replace(learning_rate, stated_size=self._rate.stated_size)
        self._rate_start = self.total_number_of_samples_seen, self.total_number_of_sweeps_seen

    def reset_smoothed_gradients(self) -> None:
        zeroed(slot for slots in self._slots for slot in slots)
        self._rule.memory = 0.0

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
        grads = [_given_gradient(gradient_values, parameter) for parameter in self.parameters]
        update = self._prepare(size)
        if update is None:
            return False
        self._runner.run(feed([], {}), [update.numbers, *grads], update.names)
        self._count(size, is_sweep_end)
        return True

    def _trace_update(
        self, lower: Callable[..., Any], extras: Sequence[Value], names: Any
    ) -> list[Value]:
        self._apply(extras[1:], names, extras[0], {})
        return []

    @cached_property
    def _slots(self) -> list[list[State]]:
        """Made on first use: a parameter's shape may be inferred after its learner is built."""
        types = [parameter._state.type for parameter in self.parameters]
        return [
            [State(np.zeros(x.shape, working_dtype([x.dtype]).numpy)) for _ in self._rule.slots]
            for x in types
        ]

    def _prepare(self, size: int) -> Update | None:
        """The numbers for a minibatch of this size, or None at a rate of zero."""
        at = LearnerPosition(
            self.total_number_of_samples_seen, self.total_number_of_sweeps_seen, size
        )
        value, options = self.learning_rate(), self._regularization
        self._report("Learning rate", self._rate, value)
        if value == 0:
            if any(self._rate.values):
                stall = "at a learning rate of 0 no samples are counted, so the schedule stays at 0"
                notice(at_script(stall))
            return None
        for name, schedule in self._rule.reported().items():
            self._report(name, schedule, schedule.at(at.samples, at.sweeps))
        averaging = self.is_compatible_mode()
        weight = 1 if averaging else size
        rate = value / (self._rate.minibatch_size or size) * (size / weight)
        numbers = {"rate": rate, **self._rule.advance(at)}
        if averaging:
            numbers["mean"] = 1 / size
        if options.threshold != math.inf:
            numbers["limit"] = options.threshold * weight
        if options.l2:
            numbers["l2"] = options.l2 * weight
        if any(options.noise.values):
            numbers["noise"] = options.noise.at(at.samples, at.sweeps)
        if options.l1:
            numbers["l1"] = rate * options.l1 * weight
        return Update(tuple(numbers), np.array(list(numbers.values()), self._dtype))

    @cached_property
    def _dtype(self) -> Any:
        return working_dtype(parameter._state.type.dtype for parameter in self.parameters).numpy

    def _count(self, size: int, sweep_end: bool) -> None:
        self.total_number_of_samples_seen += size
        self.total_number_of_minibatches_seen += 1
        self.total_number_of_sweeps_seen += bool(sweep_end)

    def _report(self, name: str, schedule: Schedule, value: float) -> None:
        if self._reported.get(name) != value:
            self._reported[name] = value
            size = schedule.minibatch_size
            for writer in self._writers:
                writer.write(f"{name} per {f'{size} samples' if size else 'minibatch'}", value)

    def _apply(
        self,
        grads: Sequence[Value],
        names: Sequence[str],
        numbers: Value,
        row_uses: Mapping[Variable, Value],
    ) -> None:
        """Trace the update of every parameter. Those with `row_uses` have sparse gradients."""
        scalars = [ops.reshape(x, ()) for x in ops.split(numbers, 0, [1] * len(names))]
        for parameter, grad, slots in zip(self.parameters, grads, self._slots, strict=True):
            stored = read_state(parameter._state)
            dtype = working_dtype([stored.dtype])
            given = {name: ops.cast(x, dtype) for name, x in zip(names, scalars, strict=True)}
            weight = ops.cast(stored, dtype)
            grad = self._regularized(ops.cast(grad, dtype), weight, given)
            held = [read_state(x) for x in slots]
            if parameter in row_uses and "l2" not in given:
                seen = ops.along(row_uses[parameter] > 0, 0, weight.rank)
                weight, *new = self._rule.apply_sparse(weight, grad, held, given, seen)
            else:
                weight, *new = self._rule.apply(weight, grad, held, given)
            for slot, value in zip(slots, new, strict=True):
                write_state(slot, value)
            write_state(parameter._state, ops.cast(self._finished(weight, given), stored.dtype))

    def _regularized(self, grad: Value, weight: Value, given: Mapping[str, Value]) -> Value:
        if "mean" in given:
            grad = grad * given["mean"]
        if limit := given.get("limit"):
            if self._regularization.truncate:
                grad = ops.Clamp()(grad, -limit, limit)
            else:
                norm = ops.sqrt(ops.reduce_sum(grad * grad))
                grad = grad * ops.select(norm > limit, limit / norm, 1)
        return grad + given["l2"] * weight if "l2" in given else grad

    def _finished(self, weight: Value, given: Mapping[str, Value]) -> Value:
        if "noise" in given:
            noise = ops.cast(self._noise.normal(weight.shape), weight.dtype)
            weight = weight + given["noise"] * noise
        if shrink := given.get("l1"):
            weight = weight - ops.Clamp()(weight, -shrink, shrink)
        return weight

    def _layout(self) -> str:
        """What a checkpoint must have in common with this learner."""
        return f"{type(self._rule).__name__} of {[p._state.type.shape for p in self.parameters]}"

    def create_checkpoint(self) -> dict[str, Any]:
        return {
            "layout": self._layout(),
            "samples": self.total_number_of_samples_seen,
            "minibatches": self.total_number_of_minibatches_seen,
            "sweeps": self.total_number_of_sweeps_seen,
            "rate": self._rate.saved(),
            "rate_start": list(self._rate_start),
            "memory": self._rule.memory,
            "noise": self._noise.position()[1],
            "slots": [slot.read() for slots in self._slots for slot in slots],
        }

    def _require_match(self, checkpoint: Mapping[str, Any]) -> None:
        if checkpoint["layout"] != self._layout():
            raise bad_value(
                f"the checkpoint is for the learner {checkpoint['layout']}, not {self._layout()}"
            )

    def restore_from_checkpoint(self, checkpoint: Mapping[str, Any]) -> None:
        self._require_match(checkpoint)
        states = [slot for slots in self._slots for slot in slots]
        for state, array in zip(states, checkpoint["slots"], strict=True):
            state.write(array)
        self.total_number_of_samples_seen = int(checkpoint["samples"])
        self.total_number_of_minibatches_seen = int(checkpoint["minibatches"])
        self.total_number_of_sweeps_seen = int(checkpoint["sweeps"])
        self._rate = Schedule.restored(checkpoint["rate"])
        self._rate_start = tuple(checkpoint["rate_start"])
        self._rule.memory = float(checkpoint["memory"])
        if "noise" in checkpoint:
            self._noise.seek(self._noise_seed, int(checkpoint["noise"]))
        else:
            self._noise.restart(self._noise_seed + self.total_number_of_minibatches_seen)


def _given_gradient(gradients: Mapping[Parameter, Any], parameter: Parameter) -> Array:
    if parameter not in gradients:
        raise bad_value(f"update was given no gradient for {parameter!r}")
    given, wanted = gradients[parameter], parameter._state.type
    array = np.asarray(_as_array(given), wanted.dtype.numpy)
    if array.size != wanted.size:
        raise bad_value(f"the gradient for {parameter!r} has the shape {array.shape}")
    return array.reshape(wanted.shape)
