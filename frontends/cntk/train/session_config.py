"""What a training session does besides training, and how often."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from gradloom.frontends.cntk.io import FULL_DATA_SWEEP, INFINITELY_REPEAT, MinibatchSourceFromData
from gradloom.frontends.cntk.learners.schedules import Schedule, make_schedule, whole_number
from gradloom.frontends.common.script.location import bad_type, bad_value

_DEFAULT_MINIBATCH = 32


class DataUnit(IntEnum):
    sweep = 0
    sample = 1
    minibatch = 2


@dataclass(frozen=True)
class Frequency:
    count: int
    """0 means never."""
    unit: DataUnit = DataUnit.sample

    @staticmethod
    def of(name: str, given: Any) -> Frequency:
        """None means only when training ends."""
        count, unit = given if isinstance(given, tuple) else (given, DataUnit.sample)
        if not isinstance(unit, DataUnit):
            raise bad_value(f"the unit of {name} must be a DataUnit, not {unit!r}")
        if count is None:
            return Frequency(sys.maxsize)
        return Frequency(whole_number(name, count), unit)


def minibatch_size_schedule(schedule: Any, epoch_size: int = 1) -> Schedule:
    """Each size in a list lasts for `epoch_size` samples."""
    sizes = make_schedule("the minibatch size", schedule, None, epoch_size)
    for size in sizes.values:
        whole_number("a minibatch size", size, 1)
    return sizes if sizes is schedule else _Sizes(sizes.values, sizes.ends, sizes.epoch_size)


class _Sizes(Schedule):
    def __getitem__(self, count: int) -> int:
        return int(super().__getitem__(count))


def is_data(source: Any) -> bool:
    return isinstance(source, list | tuple) or hasattr(source, "shape")


def as_columns(data: Any) -> Sequence[Any]:
    """A list or a tuple has an item for each input. A lone array is that of the only one."""
    return data if isinstance(data, list | tuple) else (data,)


def source_and_streams(
    name: str, source: Any, streams: Mapping[Any, Any] | None, criterion: Any, *, endless: bool
) -> tuple[Any, Mapping[Any, Any] | None]:
    """Arrays may stand for a source, one for each of the criterion's arguments."""
    if hasattr(source, "next_minibatch"):
        return source, streams
    if not is_data(source) or streams or criterion is None:
        raise bad_type(
            f"{name} must be a minibatch source, or arrays with a criterion and no "
            f"model_inputs_to_streams; got {type(source).__name__}"
        )
    source = as_columns(source)
    inputs = {f"stream_{number}": x for number, x in enumerate(criterion.arguments)}
    if len(source) != len(inputs):
        raise bad_value(f"{name} has {len(source)} arrays, for {len(inputs)} inputs")
    columns = {key: (data, x) for (key, x), data in zip(inputs.items(), source, strict=True)}
    made = MinibatchSourceFromData(columns, INFINITELY_REPEAT if endless else FULL_DATA_SWEEP)
    return made, {x: made.stream_info(key) for key, x in inputs.items()}


def _first(*choices: Any) -> Any:
    """For an argument that has had several names."""
    return next((choice for choice in choices if choice is not None), None)


class CheckpointConfig:
    def __init__(
        self,
        filename: str | os.PathLike[str] | None,
        frequency: Any = None,
        restore: bool = True,
        preserve_all: bool = False,
    ) -> None:
        if not filename and frequency:
            raise bad_value("a checkpoint frequency needs a filename")
        self.filename = os.fspath(filename or "")
        self.frequency = Frequency.of("the checkpoint frequency", frequency if filename else 0)
        self.restore, self.preserve_all = bool(restore and filename), preserve_all


class TestConfig:
    """`source`, `mb_size` and `schedule` are older names. It tests the Trainer's metric."""

    def __init__(
        self,
        minibatch_source: Any = None,
        minibatch_size: Any = None,
        model_inputs_to_streams: Mapping[Any, Any] | None = None,
        criterion: Any = None,
        source: Any = None,
        mb_size: Any = None,
        schedule: Any = None,
    ) -> None:
        self.source, self.streams = _first(minibatch_source, source), model_inputs_to_streams
        if self.source is not None:
            self.source, self.streams = source_and_streams(
                "minibatch_source", self.source, self.streams, criterion, endless=False
            )
        sizes = _first(mb_size, schedule, minibatch_size, _DEFAULT_MINIBATCH)
        self.sizes = minibatch_size_schedule(sizes)
        self.max_samples = sys.maxsize


class CrossValidationConfig(TestConfig):
    """`callback(index, average error, samples, minibatches)` returns False to stop training."""

    def __init__(
        self,
        minibatch_source: Any = None,
        frequency: Any = None,
        minibatch_size: Any = None,
        callback: Callable[[int, float, int, int], Any] | None = None,
        max_samples: int | None = None,
        model_inputs_to_streams: Mapping[Any, Any] | None = None,
        criterion: Any = None,
        source: Any = None,
        mb_size: Any = None,
        schedule: Any = None,
    ) -> None:
        streams = model_inputs_to_streams
        super().__init__(
            minibatch_source, minibatch_size, streams, criterion, source, mb_size, schedule
        )
        wanted = self.source is not None or callback is not None
        if frequency and not wanted:
            raise bad_value("a cross-validation frequency needs a source or a callback")
        self.frequency = Frequency.of("the cross-validation frequency", frequency if wanted else 0)
        self.callback = callback
        if max_samples is not None:
            self.max_samples = whole_number("max_samples", max_samples)
