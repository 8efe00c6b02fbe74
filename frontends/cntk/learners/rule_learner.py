"""The built-in learners: clipping, regularization and noise around one rule."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.cntk.initializer import _next_generator
from gradloom.frontends.cntk.learners.learner import Learner, TracedUpdate, working_dtype
from gradloom.frontends.cntk.learners.rules import LearnerPosition, Rule
from gradloom.frontends.cntk.learners.schedules import Schedule
from gradloom.frontends.common.arrays.basics.randomness import RandomStream
from gradloom.frontends.common.tracing.trace import read_state, write_state
from gradloom.runtime import State


@dataclass(frozen=True)
class Regularization:
    l1: float
    l2: float
    noise: Schedule
    threshold: float
    truncate: bool


class RuleLearner(Learner):
    def __init__(
        self,
        parameters: Any,
        rule: Rule,
        rate: Schedule,
        regularization: Regularization,
        minibatch_size: int | None,
    ) -> None:
        super().__init__(parameters, rate, minibatch_size)
        self._rule, self._regularization = rule, regularization
        # Seeded as initial values are, so that ranks add equal noise and two learners do not.
        self._noise = RandomStream(int(_next_generator().integers(2**32)) if self._is_noisy else 0)

    @cached_property
    def _is_noisy(self) -> bool:
        return any(self._regularization.noise.values)

    def reset_smoothed_gradients(self) -> None:
        super().reset_smoothed_gradients()
        self._rule.memory = 0.0

    @cached_property
    def _slots(self) -> list[list[State]]:
        """Made on first use: a parameter's shape may be inferred after its learner is built."""
        types = [parameter._state.type for parameter in self._parameters]
        return [
            [State(np.zeros(x.shape, working_dtype([x.dtype]).numpy)) for _ in self._rule.slots]
            for x in types
        ]

    def _states(self) -> list[State]:
        return [slot for slots in self._slots for slot in slots]

    def _numbers(self, value: float, size: int) -> dict[str, float]:
        at, options = LearnerPosition(self._samples, self._sweeps, size), self._regularization
        for name, schedule in self._rule.reported().items():
            self._report(name, schedule, schedule.at(at.samples, at.sweeps))
        averaging = self.is_compatible_mode()
        weight = 1 if averaging else size
        rate = value / (self._learning_rate_schedule.minibatch_size or size) * (size / weight)
        numbers = {"rate": rate, **self._rule.advance(at)}
        if averaging:
            numbers["mean"] = 1 / size
        if options.threshold != math.inf:
            numbers["limit"] = options.threshold * weight
        if options.l2:
            numbers["l2"] = options.l2 * weight
        if self._is_noisy:
            numbers["noise"] = options.noise.at(at.samples, at.sweeps)
        if options.l1:
            numbers["l1"] = rate * options.l1 * weight
        return numbers

    def _apply(self, update: TracedUpdate) -> Sequence[Value]:
        names, row_uses = update.names, update.row_uses
        scalars = [ops.reshape(x, ()) for x in ops.split(update.numbers, 0, [1] * len(names))]
        for parameter, grad, slots in zip(self._parameters, update.grads, self._slots, strict=True):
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
        return []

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

    def _kind(self) -> str:
        return type(self._rule).__name__

    def create_checkpoint(self) -> dict[str, Any]:
        seed, draws = self._noise.position()
        own = {"memory": self._rule.memory, "noise": draws, "noise_seed": seed}
        return super().create_checkpoint() | own

    def restore_from_checkpoint(self, checkpoint: Mapping[str, Any]) -> None:
        super().restore_from_checkpoint(checkpoint)
        self._rule.memory = float(checkpoint["memory"])
        # Earlier releases saved no seed, and took it from the shapes.
        by_shapes = hash(tuple(tuple(p.shape) for p in self._parameters))
        if "noise" in checkpoint:
            self._noise.seek(int(checkpoint.get("noise_seed", by_shapes)), int(checkpoint["noise"]))
        else:
            self._noise.restart(by_shapes + self._minibatches)
