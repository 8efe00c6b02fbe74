"""`Function.train` and `Function.test`: a whole session in one call on a criterion."""

from collections.abc import Sequence
from typing import Any

from gradloom.frontends.cntk.eval.evaluator import Evaluator
from gradloom.frontends.cntk.logging.progress_writer import (
    ProgressWriter,
    Span,
    average,
    average_over,
)
from gradloom.frontends.cntk.ops.functions import Function
from gradloom.frontends.cntk.train.session_config import (
    CheckpointConfig,
    CrossValidationConfig,
    TestConfig,
)
from gradloom.frontends.cntk.train.trainer import Trainer
from gradloom.frontends.cntk.train.training_session import TrainingSession, run_test
from gradloom.frontends.cntk.variables import Record
from gradloom.frontends.common.script.location import bad_value, call_explaining


class _Collector(ProgressWriter):
    def __init__(self, frequency: int | None) -> None:
        super().__init__(frequency)
        self.found = Record(updates=[], epoch_summaries=[])

    def on_write_training_update(
        self, samples: Span, updates: Span, aggregate_loss: Span, aggregate_metric: Span
    ) -> None:
        loss, metric = (average_over(x, samples) for x in (aggregate_loss, aggregate_metric))
        self.found.updates.append(Record(loss=loss, metric=metric, samples=samples[1] - samples[0]))

    def on_write_training_summary(self, samples: int, *totals: Any) -> None:
        loss, metric = (average(total, samples) for total in totals[2:4])
        self.found.epoch_summaries.append(Record(loss=loss, metric=metric, samples=samples))

    def on_write_test_summary(self, samples: int, *totals: Any) -> None:
        self.found["test_summary"] = Record(metric=average(totals[2], samples), samples=samples)


def _streams(criterion: Function, streams: Any, by_input: Any) -> Any:
    return criterion._bound(streams, {}) if streams else by_input


def train(
    criterion: Function,
    minibatch_source: Any,
    minibatch_size: Any = 32,
    streams: Any = None,
    model_inputs_to_streams: Any = None,
    parameter_learners: Any = (),
    callbacks: Sequence[Any] = (),
    progress_frequency: Any = None,
    max_epochs: int | None = None,
    epoch_size: int | None = None,
    max_samples: int | None = None,
) -> Record:
    if isinstance(minibatch_source, tuple):
        epoch_size = epoch_size or _count(minibatch_source[0])
    if max_epochs and not epoch_size:
        raise bad_value("max_epochs needs an epoch_size")
    if max_samples is None and epoch_size:
        max_samples = (max_epochs or 1) * epoch_size
    kinds = CheckpointConfig, CrossValidationConfig, TestConfig
    configs: list[Any] = [next((x for x in callbacks if type(x) is kind), None) for kind in kinds]
    writers = [x for x in callbacks if x not in configs]
    paced = (x._training.frequency for x in writers if isinstance(x, ProgressWriter))
    collector = _Collector(next(paced, None))
    trainer = Trainer(None, criterion, parameter_learners, [*writers, collector])
    mapping = _streams(criterion, streams, model_inputs_to_streams)
    limits = max_samples, progress_frequency or epoch_size
    TrainingSession(trainer, minibatch_source, minibatch_size, mapping, *limits, *configs).train()
    return collector.found


def test(
    criterion: Function,
    minibatch_source: Any,
    minibatch_size: Any = 32,
    streams: Any = None,
    model_inputs_to_streams: Any = None,
    callbacks: Sequence[Any] | None = None,
) -> Record:
    mapping = _streams(criterion, streams, model_inputs_to_streams)
    config = TestConfig(minibatch_source, minibatch_size, mapping, criterion)
    totals = run_test(Evaluator(criterion.outputs[-1], callbacks), config, config.streams or {}, 1)
    return Record(metric=average(totals.metric, totals.samples), samples=totals.samples)


Function.train = lambda *args, **kwargs: call_explaining("train", train, args, kwargs)
Function.test = lambda *args, **kwargs: call_explaining("test", test, args, kwargs)


def _count(data: Any) -> int:
    """A SciPy matrix has no `len`."""
    return int(data.shape[0]) if hasattr(data, "shape") else len(data)
