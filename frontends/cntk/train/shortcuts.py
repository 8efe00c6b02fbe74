"""`Function.train` and `Function.test`: a whole session in one call on a criterion."""

from collections.abc import Sequence
from numbers import Real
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
    as_columns,
    is_data,
    minibatch_size_schedule,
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
    if streams and by_input:
        raise bad_value("give either streams or model_inputs_to_streams, not both")
    return criterion._bound(streams, {}) if streams else by_input


def _first_count(data: Any) -> int:
    """The samples or sequences in the first input's data. A SciPy matrix has no `len`."""
    first: Any = next(iter(as_columns(data)), ())
    return int(first.shape[0]) if hasattr(first, "shape") else len(first)


def _update_period(writers: Sequence[Any], summary_period: Any, minibatch_size: Any) -> int | None:
    """The minibatches in each of the result's `updates`: the first writer's, or an epoch's."""
    if writers and isinstance(writers[0], ProgressWriter):
        return writers[0]._training.frequency
    if isinstance(summary_period, Real):
        return int(float(summary_period) // minibatch_size_schedule(minibatch_size)[0])
    return None


def _sorted_callbacks(callbacks: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """A session's three configurations, each of which may be None, and then the writers."""
    # A CrossValidationConfig is also a TestConfig, so it must be asked for first.
    configs: dict[type, Any] = dict.fromkeys([CheckpointConfig, CrossValidationConfig, TestConfig])
    writers = []
    for callback in callbacks:
        kind = next((kind for kind in configs if isinstance(callback, kind)), None)
        if kind is None:
            writers.append(callback)
        elif configs[kind] is None:
            configs[kind] = callback
        else:
            raise bad_value(f"callbacks may hold only one {kind.__name__}")
    return list(configs.values()), writers


def train(
    criterion: Function,
    minibatch_source: Any,
    minibatch_size: Any = 32,
    streams: Any = None,
    model_inputs_to_streams: Any = None,
    parameter_learners: Any = (),
    callbacks: Sequence[Any] = (),
    progress_frequency: Any = None,
    max_epochs: float | None = None,
    epoch_size: int | None = None,
    max_samples: int | None = None,
) -> Record:
    if max_samples is None:
        if is_data(minibatch_source):
            epoch_size = epoch_size or _first_count(minibatch_source)
        if epoch_size:
            max_samples = int((1 if max_epochs is None else max_epochs) * epoch_size)
        elif max_epochs:
            raise bad_value("max_epochs needs an epoch_size")
    period = epoch_size if progress_frequency is None else progress_frequency
    configs, writers = _sorted_callbacks(callbacks)
    collector = _Collector(_update_period(writers, period, minibatch_size))
    trainer = Trainer(None, criterion, parameter_learners, [*writers, collector])
    mapping = _streams(criterion, streams, model_inputs_to_streams)
    TrainingSession(
        trainer, minibatch_source, minibatch_size, mapping, max_samples, period, *configs
    ).train()
    if not collector.found.epoch_summaries:
        # Scripts index these, also when a checkpoint has left nothing to train.
        for name in ("updates", "epoch_summaries"):
            collector.found[name] = [Record(loss=0, metric=0, samples=0)]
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
    metric = criterion.outputs[:2][-1]
    totals = run_test(Evaluator(metric, callbacks), config, config.streams or {}, 1)
    return Record(metric=average(totals.metric, totals.samples), samples=totals.samples)


Function.train = lambda *args, **kwargs: call_explaining("train", train, args, kwargs)
Function.test = lambda *args, **kwargs: call_explaining("test", test, args, kwargs)
