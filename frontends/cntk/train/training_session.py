"""A whole training loop: reading, summaries, checkpoints, cross validation and a final test."""

from __future__ import annotations

import glob
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from gradloom.compiler.errors import notice
from gradloom.frontends.cntk._running.exchanges import Communicator
from gradloom.frontends.cntk.eval.evaluator import Evaluator
from gradloom.frontends.cntk.io import UserMinibatchSource
from gradloom.frontends.cntk.learners.schedules import whole_number
from gradloom.frontends.cntk.logging.progress_writer import Totals, as_writers, average
from gradloom.frontends.cntk.train import checkpoint
from gradloom.frontends.cntk.train.session_config import (
    CheckpointConfig,
    CrossValidationConfig,
    DataUnit,
    Frequency,
    TestConfig,
    minibatch_size_schedule,
    source_and_streams,
)
from gradloom.frontends.cntk.train.trainer import Trainer
from gradloom.frontends.common.script.location import (
    at_script,
    bad_type,
    bad_value,
    call_explaining,
)

__all__ = [
    "CheckpointConfig",
    "CrossValidationConfig",
    "DataUnit",
    "TestConfig",
    "TrainingSession",
    "minibatch_size_schedule",
    "sys",  # Scripts rely on getting this from a star import.
    "training_session",
]

Streams = Mapping[Any, Any]


@dataclass
class _Periodic:
    frequency: Frequency
    action: Callable[[int], Any]
    """Is given its index. Returning False ends training."""
    last: int = 0
    """The count at which it last ran."""

    def is_due(self, counts: list[int]) -> bool:
        every = self.frequency.count
        return counts[self.frequency.unit] // every > self.last // every

    def is_owed(self, counts: list[int]) -> bool:
        """Whether training has gone on since it last ran."""
        return counts[self.frequency.unit] != self.last

    def run(self, counts: list[int]) -> bool:
        index, self.last = self.last // self.frequency.count, counts[self.frequency.unit]
        return _goes_on(self.action(index))


def _goes_on(answer: Any) -> bool:
    return answer is None or bool(answer)


def _read(source: Any, streams: Streams, size: int, partitions: int) -> dict[Any, Any]:
    part = Communicator.rank() if partitions > 1 else 0
    if isinstance(source, UserMinibatchSource):
        batch = source.next_minibatch(size, partitions, part, None)
    else:
        batch = source.next_minibatch(size, num_data_partitions=partitions, partition_index=part)
    return {variable: _data_of(batch, x) for variable, x in streams.items()} if batch else {}


def _data_of(batch: Mapping[Any, Any], stream: Any) -> Any:
    """Scripts keep one map of streams for several sources, so another's stream goes by its name."""
    if stream in batch:
        return batch[stream]
    for own, data in batch.items():
        if own.m_name == getattr(stream, "m_name", None):
            return data
    raise bad_value(f"the source has no stream {stream!r}")


def _ends_sweep(batch: Mapping[Any, Any]) -> bool:
    return any(data.end_of_sweep for data in batch.values())


def _streams_for(config: TestConfig, training: Streams) -> Streams:
    """By default the streams of the same names as in training."""
    return config.streams or {
        variable: config.source.stream_info(stream.m_name) for variable, stream in training.items()
    }


def run_test(evaluator: Evaluator, config: TestConfig, streams: Streams, ranks: int) -> Totals:
    """Over all ranks. An endless source with no `max_samples` is read for one sweep."""
    one_sweep = config.max_samples == sys.maxsize and config.source.is_infinite()
    totals, reading = Totals(), True
    while True:
        size = min(int(config.sizes[totals.samples]), config.max_samples - totals.samples)
        batch = _read(config.source, streams, size, ranks) if reading and size > 0 else {}
        reading = reading and not (one_sweep and _ends_sweep(batch))
        metric, samples = evaluator._test(batch, distributed=ranks > 1)
        if not samples:
            evaluator.summarize_test_progress()
            return totals
        totals.add(samples, 0.0, metric)


class TrainingSession:
    def __init__(
        self,
        trainer: Trainer,
        mb_source: Any,
        mb_size: Any,
        model_inputs_to_streams: Streams | None,
        max_samples: int | None = None,
        progress_frequency: Any = None,
        checkpoint_config: CheckpointConfig | None = None,
        cv_config: CrossValidationConfig | None = None,
        test_config: TestConfig | None = None,
    ) -> None:
        if not isinstance(trainer, Trainer):
            raise bad_type(f"a training session needs a Trainer, not {type(trainer).__name__}")
        mb_source, model_inputs_to_streams = source_and_streams(
            "mb_source", mb_source, model_inputs_to_streams, trainer.loss_function, endless=True
        )
        if not model_inputs_to_streams:
            raise bad_value("a training session needs model_inputs_to_streams")
        self._trainer, self._source, self._streams = trainer, mb_source, model_inputs_to_streams
        self._sizes = minibatch_size_schedule(mb_size)
        self._limit = whole_number(
            "max_samples", sys.maxsize if max_samples is None else max_samples
        )
        self._progress = Frequency.of("progress_frequency", progress_frequency)
        self._checkpoints = checkpoint_config or CheckpointConfig(None)
        self._validation = cv_config or CrossValidationConfig()
        self._final_test = test_config or TestConfig()

    def on_minibatch_end(self) -> bool:
        """For subclasses, as are the next two. Returning False ends training."""
        return True

    def on_checkpoint_end(self, index: int) -> None:
        """A periodic checkpoint has been written."""

    def on_cross_validation_end(
        self, index: int, average_error: float, num_samples: int, num_minibatches: int
    ) -> Any:
        callback = self._validation.callback
        return callback(index, average_error, num_samples, num_minibatches) if callback else True

    def train(self, device: Any = None) -> None:
        if self._checkpoints.restore:
            self._restore()
        if self._limit >= sys.maxsize and self._source.is_infinite():
            endless = "with an endless source and no max_samples, only a callback ends this session"
            notice(at_script(endless))
        start = self._counts()
        saving, summarizing, validating = (
            [_Periodic(frequency, action, start[frequency.unit])] if frequency.count else []
            for frequency, action in (
                (self._checkpoints.frequency, self._save),
                (self._progress, lambda index: self._trainer.summarize_training_progress()),
                (self._validation.frequency, self._validate),
            )
        )
        actions, wanted = [*saving, *summarizing, *validating], True
        while True:
            trained = self._trainer.train_minibatch(self._next_minibatch() if wanted else {})
            wanted &= _goes_on(self.on_minibatch_end())
            if not trained:
                break
            wanted &= self._act(actions, joint=[*saving, *validating])
        self._finish(actions)

    def _counts(self) -> list[int]:
        """Indexed by DataUnit."""
        return [self._trainer.total_number_of_units_seen(unit) for unit in DataUnit]

    def _next_minibatch(self) -> dict[Any, Any]:
        size = min(self._minibatch_size(), self._limit - self._trainer.total_number_of_samples_seen)
        partitions = self._trainer._strategy.partitions
        return _read(self._source, self._streams, size, partitions) if size > 0 else {}

    def _minibatch_size(self) -> int:
        sweeps, seen, _ = self._counts()
        return int(self._sizes.at(seen, sweeps)) * self._trainer._strategy.minibatch_scale()

    get_minibatch_size = _minibatch_size
    """As in CNTK, overriding it changes nothing."""

    def _act(self, actions: list[_Periodic], joint: list[_Periodic]) -> bool:
        """Run what is due. The `joint` actions need every rank at the same point."""
        own = self._counts()
        agreed = self._trainer._strategy.agreed(
            own,
            due=any(action.is_due(own) for action in joint),
            may_differ=any(action.frequency.unit is DataUnit.sweep for action in actions),
        )
        if agreed is None:
            actions, agreed = [action for action in actions if action not in joint], own
        else:
            agreed[DataUnit.sample] = self._trainer.total_number_of_samples_seen
        going_on = [action.run(agreed) for action in actions if action.is_due(agreed)]
        return all(going_on)

    def _finish(self, actions: list[_Periodic]) -> None:
        counts = self._trainer._strategy.agreed(self._counts(), due=True, may_differ=True)
        for action in actions:
            if counts and action.is_owed(counts):
                action.run(counts)
        self._trainer._strategy.pause()
        if self._checkpoints.preserve_all and self._checkpoints.filename:
            self._save(None)
        if self._final_test.source is not None:
            self._test(self._final_test)

    def _save(self, index: int | None) -> None:
        config = self._checkpoints
        suffix = "" if index is None or not config.preserve_all else str(index)
        position = {"source": self._source.get_checkpoint_state()}
        self._trainer.save_checkpoint(config.filename + suffix, position)
        if index is not None:
            self.on_checkpoint_end(index)

    def restore_from_checkpoint(self, filename: str | Path) -> None:
        position = self._trainer.restore_from_checkpoint(filename)
        if isinstance(position, dict) and "source" in position:
            self._source.restore_from_checkpoint(position["source"])

    def _restore(self) -> None:
        """From the file itself or, if a run that kept them all was cut short, the latest."""
        path = Path(self._checkpoints.filename)
        suffixes = [
            x.name[len(path.name) :] for x in path.parent.glob(glob.escape(path.name) + "*")
        ]
        numbers = sorted(filter(str.isdecimal, suffixes), key=int, reverse=True)
        for candidate in (path, *(path.with_name(path.name + number) for number in numbers)):
            if checkpoint.exists(candidate):
                self.restore_from_checkpoint(candidate)
                return

    def _validate(self, index: int) -> Any:
        self._trainer._strategy.pause()
        source, totals = self._validation.source, Totals()
        if source is not None:
            start = source.get_checkpoint_state()
            totals = self._test(self._validation)
            source.restore_from_checkpoint(start)
        error = average(totals.metric, totals.samples)
        return self.on_cross_validation_end(index, error, totals.samples, totals.updates)

    def _test(self, config: TestConfig) -> Totals:
        streams = _streams_for(config, self._streams)
        return run_test(self._trainer, config, streams, self._trainer._strategy.ranks)


def _with_configs(
    trainer: Trainer,
    mb_source: Any,
    mb_size: Any,
    model_inputs_to_streams: Streams | None,
    progress_frequency: Any = None,
    max_samples: int | None = None,
    checkpoint_config: CheckpointConfig | None = None,
    cv_config: CrossValidationConfig | None = None,
    test_config: TestConfig | None = None,
) -> TrainingSession:
    return TrainingSession(
        trainer,
        mb_source,
        mb_size,
        model_inputs_to_streams,
        max_samples,
        progress_frequency,
        checkpoint_config,
        cv_config,
        test_config,
    )


def _flat(
    training_minibatch_source: Any,
    trainer: Trainer,
    mb_size_schedule: Any,
    progress_printer: Any = None,
    model_inputs_to_mb_source_mapping: Streams | None = None,
    checkpoint_filename: str | None = None,
    checkpoint_frequency: int | None = None,
    save_all_checkpoints: bool = False,
    restore: bool = True,
    progress_frequency: int | None = None,
    cv_source: Any = None,
    cv_mb_size_schedule: Any = None,
    cv_frequency: int | None = None,
    max_training_samples: int | None = None,
) -> TrainingSession:
    """The earliest form, whose one frequency served for summaries too."""
    session = TrainingSession(
        trainer,
        training_minibatch_source,
        mb_size_schedule,
        model_inputs_to_mb_source_mapping,
        max_training_samples,
        checkpoint_frequency if progress_frequency is None else progress_frequency,
        CheckpointConfig(
            checkpoint_filename,
            checkpoint_frequency if checkpoint_filename else None,
            restore,
            save_all_checkpoints,
        ),
        CrossValidationConfig(cv_source, cv_frequency, cv_mb_size_schedule),
    )
    trainer._add_writers(as_writers(progress_printer))
    return session


_RENAMED = {"var_to_stream": "model_inputs_to_streams", "mb_size_schedule": "mb_size"}


def training_session(*args: Any, **kwargs: Any) -> TrainingSession:
    """`training_session(trainer, mb_source, mb_size, model_inputs_to_streams, ...)`.

    It also takes the older keywords, and the earliest form, which begins with the source.
    """
    form: Callable[..., TrainingSession] = _flat
    if not ("training_minibatch_source" in kwargs or (args and hasattr(args[0], "next_minibatch"))):
        form, kwargs = _with_configs, {_RENAMED.get(name, name): x for name, x in kwargs.items()}
    session: TrainingSession = call_explaining("training_session", form, args, kwargs)
    return session


class _CallableModule(ModuleType):
    """Scripts use `cntk.training_session` both as this module and as its function."""

    def __call__(self, *args: Any, **kwargs: Any) -> TrainingSession:
        return training_session(*args, **kwargs)


sys.modules[__name__].__class__ = _CallableModule
