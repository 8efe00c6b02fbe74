"""Decides when a progress writer has something to write, and keeps its totals."""

from __future__ import annotations

import sys
import time
from dataclasses import dataclass, field, replace
from typing import Any

from gradloom.frontends.common.script.location import bad_type, bad_value

NEVER = sys.maxsize
Span = tuple[Any, Any]
"""A running total at the previous write, and now."""


@dataclass
class Totals:
    samples: int = 0
    updates: int = 0
    loss: float = 0.0
    metric: float = 0.0

    def add(self, samples: int, loss: float, metric: float) -> None:
        self.samples += samples
        self.updates += 1
        self.loss += loss
        self.metric += metric


def is_due(updates: int, frequency: int, first: int) -> bool:
    """A frequency of 0 means after 1, 3, 7, 15 and so on."""
    periodic = updates % frequency == 0 if frequency else updates & (updates + 1) == 0
    return periodic or updates <= first


@dataclass
class _Tally:
    """One kind of progress, since its last summary."""

    frequency: int
    first: int
    now: Totals = field(default_factory=Totals)
    written: Totals = field(default_factory=Totals)
    all_updates: int = 0
    summaries: int = 0
    start: float = field(default_factory=time.perf_counter)

    def add(self, samples: int, loss: float, metric: float) -> list[Span] | None:
        """The spans of samples, updates, loss and metric, if it is time to write them."""
        self.now.add(samples, loss, metric)
        self.all_updates += 1
        if not is_due(self.now.updates, self.frequency, self.first):
            return None
        before, self.written = self.written, replace(self.now)
        return list(zip(vars(before).values(), vars(self.now).values(), strict=True))

    def close(self) -> tuple[Totals, float]:
        """The totals, and the milliseconds that they took."""
        totals, start = self.now, self.start
        self.now, self.written, self.start = Totals(), Totals(), time.perf_counter()
        self.summaries += 1
        return totals, (self.start - start) * 1000


def _tally(frequency: Any, first: Any) -> _Tally:
    if frequency is not None and frequency < 0:
        raise bad_value(f"a progress writer's frequency cannot be {frequency}")
    return _Tally(NEVER if frequency is None else int(frequency), int(first or 0))


class ProgressWriter:
    """Subclasses override the `on_write_*` methods and `write`."""

    def __init__(
        self,
        training_frequency: int | None = None,
        training_first: int = 0,
        test_frequency: int | None = None,
        test_first: int = 0,
        distributed_frequency: int | None = None,
        distributed_first: int = 0,
    ) -> None:
        self._training = _tally(training_frequency, training_first)
        self._testing = _tally(test_frequency, test_first)
        self._syncing = _tally(distributed_frequency, distributed_first)

    def __disown__(self) -> None:
        """Subclasses written for CNTK call this to hand themselves to its C++ side."""

    def total_training_updates(self) -> int:
        return self._training.all_updates

    def total_test_updates(self) -> int:
        return self._testing.all_updates

    def update_training(self, samples: int, loss: float, metric: float) -> None:
        """The loss and metric are sums over the samples, here and below."""
        if spans := self._training.add(samples, loss, metric):
            self.on_write_training_update(*spans)
        self.on_training_update_end()

    def update_test(self, samples: int, metric: float) -> None:
        if spans := self._testing.add(samples, 0.0, metric):
            self.on_write_test_update(spans[0], spans[1], spans[3])

    def update_distributed_sync(self, samples: int) -> None:
        if spans := self._syncing.add(samples, 0.0, 0.0):
            self.on_write_distributed_sync_update(spans[0], spans[1], None)

    def write_training_summary(self, averages: tuple[float, float] | None = None) -> None:
        """`averages` of the loss and metric, taken over all ranks, replace this rank's own."""
        totals, elapsed = self._training.close()
        if averages:
            totals.loss, totals.metric = (average * totals.samples for average in averages)
        number = self._training.summaries
        self.on_write_training_summary(
            totals.samples, totals.updates, number, totals.loss, totals.metric, elapsed
        )

    def write_test_summary(self) -> None:
        totals, elapsed = self._testing.close()
        number = self._testing.summaries
        self.on_write_test_summary(totals.samples, totals.updates, number, totals.metric, elapsed)

    def write(self, key: str, value: float) -> None:
        """A learner's rate or momentum has a new value."""

    def on_training_update_end(self) -> None:
        """After every minibatch."""

    def on_write_training_update(
        self, samples: Span, updates: Span, aggregate_loss: Span, aggregate_metric: Span
    ) -> None:
        """After the minibatches that the training frequency picks."""

    def on_write_test_update(self, samples: Span, updates: Span, aggregate_metric: Span) -> None:
        """After the minibatches that the test frequency picks."""

    def on_write_distributed_sync_update(
        self, samples: Span, updates: Span, aggregate_metric: Span | None
    ) -> None:
        """After the ends of blocks that the distributed frequency picks."""

    def on_write_training_summary(
        self,
        samples: int,
        updates: int,
        summaries: int,
        aggregate_loss: float,
        aggregate_metric: float,
        elapsed_milliseconds: float,
    ) -> None:
        """At the end of an epoch."""

    def on_write_test_summary(
        self,
        samples: int,
        updates: int,
        summaries: int,
        aggregate_metric: float,
        elapsed_milliseconds: float,
    ) -> None:
        """At the end of a test."""


def as_writers(given: Any) -> list[ProgressWriter]:
    writers = list(given) if isinstance(given, list | tuple) else [given]
    for writer in writers:
        if not isinstance(writer, ProgressWriter | None):
            raise bad_type(f"progress_writers must be progress writers, not {writer!r}")
    return [writer for writer in writers if writer is not None]


def average(total: float, samples: int) -> float:
    return total / samples if samples else 0.0


def average_over(total: Span, samples: Span) -> float:
    return average(total[1] - total[0], samples[1] - samples[0])
