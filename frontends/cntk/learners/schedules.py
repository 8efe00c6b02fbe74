"""Values that change as training goes on: rates, momenta and minibatch sizes."""

from __future__ import annotations

import math
import warnings
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum
from itertools import accumulate
from numbers import Real
from typing import Any

import numpy as np

from gradloom.frontends.common.script.location import bad_type, bad_usage, bad_value

IGNORE = 0
"""As a minibatch size: the value holds for a minibatch of any size."""
_LONGEST_ITERATION = 100_000


class UnitType(Enum):
    sample = "sample"
    minibatch = "minibatch"


@dataclass
class Schedule:
    """Indexed by a count of samples or, without an `epoch_size`, of sweeps."""

    values: tuple[float, ...]
    ends: tuple[int, ...]
    """The epoch at which each value gives way. The last one never does."""
    epoch_size: int | None = None
    stated_size: int | None = None

    @property
    def minibatch_size(self) -> int:
        """The number of samples that a value is meant for."""
        return self.stated_size or IGNORE

    @minibatch_size.setter
    def minibatch_size(self, size: int) -> None:
        self.stated_size = whole_number("minibatch_size", size)

    @property
    def is_minibatch_size_explicitly_specified(self) -> bool:
        return self.stated_size is not None

    def is_sweep_based(self) -> bool:
        return self.epoch_size is None

    def __getitem__(self, count: int) -> float:
        entry = bisect_right(self.ends, count // (self.epoch_size or 1))
        return self.values[min(entry, len(self.values) - 1)]

    def __iter__(self) -> Iterator[float]:
        """Serves `zip`, and stops a `list` that would fill the memory."""
        yield from map(self.__getitem__, range(_LONGEST_ITERATION))
        raise bad_type("a schedule has no end; index it by a count of samples")

    def at(self, samples: int, sweeps: int) -> float:
        if len(self.values) == 1:
            return self.values[0]
        return self[samples if self.epoch_size else sweeps]

    def saved(self) -> list[Any]:
        return [list(self.values), list(self.ends), self.epoch_size, self.stated_size]

    @staticmethod
    def restored(saved: list[Any]) -> Schedule:
        values, ends, epoch_size, stated_size = saved
        return Schedule(tuple(map(float, values)), tuple(map(int, ends)), epoch_size, stated_size)


def whole_number(name: str, value: Any, least: int = 0) -> int:
    """Floats pass if they are whole: scripts divide sizes with `/`."""
    if not isinstance(value, Real):
        raise bad_type(f"{name} must be a whole number, not {value!r}")
    number: Any = value
    if not math.isfinite(number) or number != int(number) or number < least:
        raise bad_value(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(number)


def _entry(name: str, entry: Any, is_last: bool) -> tuple[int, float]:
    """The last value holds for ever, so scripts may give it a count of 0."""
    count, value = entry if isinstance(entry, tuple) and len(entry) == 2 else (1, entry)
    if not isinstance(value, Real) or math.isnan(value):
        raise bad_value(
            f"{name} must be a number, or a list of numbers or (count, number) pairs; got {entry!r}"
        )
    return whole_number(f"a repeat count of {name}", count, 0 if is_last else 1) or 1, float(value)


def make_schedule(name: str, given: Any, minibatch_size: Any, epoch_size: Any) -> Schedule:
    if isinstance(given, Schedule):
        return given
    if isinstance(given, np.ndarray):
        given = given.tolist()
    listed = given if isinstance(given, list) else [given]
    entries = [_entry(name, x, n == len(listed)) for n, x in enumerate(listed, 1)]
    if not entries:
        raise bad_usage(f"{name} is an empty list")
    return Schedule(
        tuple(value for _, value in entries),
        tuple(accumulate(count for count, _ in entries)),
        None if epoch_size is None else whole_number("epoch_size", epoch_size) or None,
        None if minibatch_size is None else whole_number("minibatch_size", minibatch_size),
    )


def for_learner(name: str, given: Any, minibatch_size: Any, epoch_size: Any) -> Schedule:
    """A copy, in which the learner's minibatch size stands wherever none was stated."""
    schedule = replace(make_schedule(name, given, None, epoch_size))
    if schedule.stated_size is None and minibatch_size is not None:
        schedule.minibatch_size = minibatch_size
    return schedule


def _requested(name: str, given: Any, minibatch_size: Any, epoch_size: Any) -> Schedule:
    """For the public functions, which call it directly so that the warning names the script."""
    if isinstance(given, Real) and epoch_size is not None:
        message = f"epoch_size has no effect, because {name} is a single number"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return make_schedule(name, given, minibatch_size, epoch_size)


def _size_of(unit: UnitType | str) -> int:
    if unit not in (*UnitType, *(member.value for member in UnitType)):
        raise bad_value(f"unit must be UnitType.sample or UnitType.minibatch, not {unit!r}")
    return 1 if UnitType(unit) is UnitType.sample else IGNORE


def learning_parameter_schedule(
    schedule: Any, minibatch_size: int | None = None, epoch_size: int | None = None
) -> Schedule:
    return _requested("the schedule", schedule, minibatch_size, epoch_size)


def learning_parameter_schedule_per_sample(
    schedule: Any, epoch_size: int | None = None
) -> Schedule:
    return _requested("the schedule", schedule, 1, epoch_size)


def training_parameter_schedule(
    schedule: Any, unit: UnitType | str = UnitType.minibatch, epoch_size: int | None = None
) -> Schedule:
    return _requested("the schedule", schedule, _size_of(unit), epoch_size)


def learning_rate_schedule(
    lr: Any, unit: UnitType | str, epoch_size: int | None = None
) -> Schedule:
    return _requested("the schedule", lr, _size_of(unit), epoch_size)


def momentum_schedule(
    momentum: Any, epoch_size: int | None = None, minibatch_size: int | None = None
) -> Schedule:
    return _requested("momentum", momentum, minibatch_size, epoch_size)


def momentum_schedule_per_sample(momentum: Any, epoch_size: int | None = None) -> Schedule:
    return _requested("momentum", momentum, 1, epoch_size)


def momentum_as_time_constant_schedule(momentum: Any, epoch_size: int | None = None) -> Schedule:
    """A time constant is the number of samples after which a gradient's weight is 1/e."""
    if isinstance(momentum, Schedule):
        return momentum
    constants = _requested("momentum", momentum, 1, epoch_size)
    if min(constants.values) < 0:
        raise bad_value(f"a momentum time constant cannot be negative; got {momentum!r}")
    return replace(constants, values=tuple(decay(1, constant) for constant in constants.values))


def decay(samples: float, time_constant: float) -> float:
    return math.exp(-samples / time_constant) if time_constant else 0.0
