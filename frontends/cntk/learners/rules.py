"""Each learner's arithmetic.

A rule has two halves. `advance` runs in Python before a step, in double precision, and gives the
numbers that change from step to step. `apply` is traced, and gets them as inputs.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from gradloom.compiler import ops
from gradloom.compiler.ir import Value
from gradloom.frontends.cntk.learners.schedules import Schedule
from gradloom.frontends.common.training import update_rules

Numbers = Mapping[str, Value]
Values = Sequence[Value]
_FIRST_RMSPROP_STEP = 0.02
_LARGEST_FSADAGRAD_FACTOR = 10


class LearnerPosition(NamedTuple):
    """Where a learner stands before a minibatch, and that minibatch's size."""

    samples: int
    sweeps: int
    size: int

    def momentum(self, schedule: Schedule) -> float:
        value, meant_for = schedule.at(self.samples, self.sweeps), schedule.minibatch_size
        return float(value ** (self.size / meant_for)) if meant_for else value


@dataclass
class Rule:
    """Plain gradient descent."""

    slots: ClassVar[tuple[str, ...]] = ()
    """The tensors that it keeps for each parameter. They start at zero."""
    memory: float = field(default=0.0, init=False)
    """The one number that it keeps between steps, if any. It also starts at zero."""

    def advance(self, position: LearnerPosition) -> dict[str, float]:
        return {}

    def reported(self) -> dict[str, Schedule]:
        """The schedules, besides the rate, whose changes progress writers hear of."""
        return {}

    def apply(self, weight: Value, grad: Value, slots: Values, given: Numbers) -> Values:
        """The new weight, then the new slots."""
        return [weight - given["rate"] * grad]

    def apply_sparse(
        self, weight: Value, grad: Value, slots: Values, given: Numbers, seen: Value
    ) -> Values:
        """For a sparse gradient. `seen` says which rows it has."""
        return self.apply(weight, grad, slots, given)


@dataclass
class WithMomentum(Rule):
    momentum: Schedule
    unit_gain: bool

    def advance(self, position: LearnerPosition) -> dict[str, float]:
        momentum = position.momentum(self.momentum)
        return {"momentum": momentum, "gain": 1 - momentum if self.unit_gain else 1.0}


@dataclass
class Momentum(WithMomentum):
    nesterov: bool
    slots = ("velocity",)

    def reported(self) -> dict[str, Schedule]:
        return {"Momentum": self.momentum}

    def apply(self, weight: Value, grad: Value, slots: Values, given: Numbers) -> Values:
        push = given["rate"] * grad * given["gain"]
        velocity = given["momentum"] * slots[0] + push
        change = given["momentum"] * velocity + push if self.nesterov else velocity
        return weight - change, velocity

    def apply_sparse(
        self, weight: Value, grad: Value, slots: Values, given: Numbers, seen: Value
    ) -> Values:
        """Rows that are not seen keep their velocity, and the rate is no part of it."""
        push = given["gain"] * grad
        velocity = given["momentum"] * slots[0] + push
        kept = ops.select(seen, velocity, slots[0])
        if self.nesterov:
            # CNTK does not scale the velocity by the rate here, and scripts are tuned to that.
            return weight - given["momentum"] * kept - given["rate"] * push, kept
        return ops.select(seen, weight - given["rate"] * velocity, weight), kept


@dataclass
class WithVariance(WithMomentum):
    variance_momentum: Schedule
    slots = ("velocity", "square")

    def advance(self, position: LearnerPosition) -> dict[str, float]:
        kept = position.momentum(self.variance_momentum)
        return {**super().advance(position), "kept": kept}

    def _square(self, square: Value, grad: Value, given: Numbers) -> Value:
        # `kept` is so near 1 that its rounding shows in the weights, so it is rounded as CNTK does.
        return given["kept"] * square + (1 - given["kept"]) * grad * grad


@dataclass
class Adam(WithVariance):
    epsilon: float
    adamax: bool

    def advance(self, position: LearnerPosition) -> dict[str, float]:
        numbers = super().advance(position)
        self.memory += 1
        spread = 1.0 if self.adamax else math.sqrt(1 - numbers["kept"] ** self.memory)
        weight = 1 - numbers["momentum"] ** self.memory
        return {**numbers, "correction": spread / weight if weight else math.inf}

    def apply(self, weight: Value, grad: Value, slots: Values, given: Numbers) -> Values:
        velocity = given["momentum"] * slots[0] + given["gain"] * grad
        if self.adamax:
            scale = square = ops.maximum(given["kept"] * slots[1], ops.Abs()(grad))
        else:
            square = self._square(slots[1], grad, given)
            scale = ops.sqrt(square)
        change = given["rate"] * velocity * given["correction"] / (scale + self.epsilon)
        return weight - change, velocity, square


@dataclass
class FSAdaGrad(WithVariance):
    def advance(self, position: LearnerPosition) -> dict[str, float]:
        numbers = super().advance(position)
        self.memory = numbers["kept"] * self.memory + (1 - numbers["kept"]) * position.size
        return {**numbers, "frames": self.memory}

    def apply(self, weight: Value, grad: Value, slots: Values, given: Numbers) -> Values:
        square = self._square(slots[1], grad, given)
        factor = ops.minimum(ops.sqrt(given["frames"] / square), _LARGEST_FSADAGRAD_FACTOR)
        scaled = ops.select(square > 0, grad * factor, grad)
        velocity = given["momentum"] * slots[0] + given["gain"] * scaled
        return weight - given["rate"] * velocity, velocity, square


@dataclass
class Multiplying(Rule):
    """Scales each element by a factor of its own."""

    normalized: bool

    def _change(self, grad: Value, factor: Value, given: Numbers) -> Value:
        if not self.normalized:
            return given["rate"] * grad * factor
        rate = given["rate"] / ops.reduce_mean(factor, range(factor.rank))
        # Once a factor has overflowed, CNTK leaves the parameter as it is.
        return ops.select(ops.equal(rate, 0), 0, rate * grad * factor)


@dataclass
class AdaGrad(Multiplying):
    slots = ("square",)

    def apply(self, weight: Value, grad: Value, slots: Values, given: Numbers) -> Values:
        square = slots[0] + grad * grad
        return weight - self._change(grad, ops.rsqrt(square + 1e-16), given), square

    def apply_sparse(
        self, weight: Value, grad: Value, slots: Values, given: Numbers, seen: Value
    ) -> Values:
        """The factors are averaged over the rows that are seen."""
        square = slots[0] + grad * grad
        factor, rate = ops.rsqrt(square + 1e-16), given["rate"]
        if self.normalized:
            count = ops.reduce_sum(ops.cast(seen, rate.dtype)) * math.prod(weight.shape[1:])
            rate = rate * count / ops.reduce_sum(ops.select(seen, factor, 0))
        moved = weight - rate * grad * factor
        return ops.select(seen, moved, weight), ops.select(seen, square, slots[0])


@dataclass
class RMSProp(Multiplying):
    gamma: float
    increase: float
    decrease: float
    largest: float
    smallest: float
    slots = ("square", "step", "sign")

    def advance(self, position: LearnerPosition) -> dict[str, float]:
        first, self.memory = not self.memory, 1.0
        return {"first": float(first)}

    def apply(self, weight: Value, grad: Value, slots: Values, given: Numbers) -> Values:
        first, sign = given["first"] > 0, ops.sign(grad)
        square = ops.select(first, grad * grad, slots[0])
        square = update_rules.moving_average(square, grad * grad, self.gamma)
        step = ops.select(first, _FIRST_RMSPROP_STEP, slots[1])
        step = ops.select(
            sign * slots[2] > 0,
            ops.minimum(step * self.increase, self.largest),
            ops.maximum(step * self.decrease, self.smallest),
        )
        change = self._change(grad, step / ops.sqrt(square + 1e-6), given)
        return weight - change, square, step, sign


@dataclass
class AdaDelta(Rule):
    rho: float
    epsilon: float
    slots = ("square", "step_square")

    def apply(self, weight: Value, grad: Value, slots: Values, given: Numbers) -> Values:
        return update_rules.adadelta(
            weight, grad, slots[0], slots[1], given["rate"], self.rho, self.epsilon
        )
