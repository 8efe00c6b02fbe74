"""Minibatches of any size on request, with the likely next ones prepared in the background."""

import operator
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from gradloom.compiler.errors import DataError, notice
from gradloom.compiler.ir import Array
from gradloom.runtime.data.pools import ThreadPool
from gradloom.runtime.data.records import BadSequence, Pending, Records, Steps
from gradloom.runtime.data.sparse import concatenate
from gradloom.runtime.data.timeline import Cursor, MinibatchRequest, Rules, SequenceRun, Timeline

_AHEAD = 2


class Minibatch(NamedTuple):
    streams: Mapping[str, Steps]
    """Empty when the data has run out."""
    ends_sweep: bool
    follows: Array | None = None
    """For each piece of a cut sequence, where the piece before it was in the minibatch before."""


class _Started(NamedTuple):
    parts: list[tuple[SequenceRun, Pending]]
    after: Cursor
    ends_sweep: bool


class Minibatches:
    """What is read depends on the requests alone, never on the workers or on reading ahead."""

    def __init__(self, records: Records, rules: Rules, workers: int) -> None:
        pool: ThreadPool[Callable[[], Any], Any] = ThreadPool(operator.call, workers)
        weakref.finalize(self, pool.close)
        self.name, self._seed, self._submit = records.name, rules.seed, pool.submit
        self._timeline = Timeline(records, rules, pool.submit)
        self._ahead: deque[_Started] = deque()
        self._request: MinibatchRequest | None = None
        self._shared_from, self._errors_left = 0, rules.most_errors
        self.cursor = Cursor()

    def take(self, request: MinibatchRequest) -> Minibatch:
        parts: list[Mapping[str, Steps]] = []
        ends_sweep = False
        # A minibatch of only bad sequences must not look like the end of the data.
        while not parts:
            started = self._advance(request)
            ends_sweep |= started.ends_sweep
            if not started.parts:
                return Minibatch({}, ends_sweep)
            parts = [part for run, finish in started.parts for part in self._finish(run, finish)]
        streams = {name: self._joined([part[name] for part in parts]) for name in parts[0]}
        return Minibatch(streams, ends_sweep)

    def _advance(self, request: MinibatchRequest) -> _Started:
        is_steady = self._request in (None, request)
        if not is_steady:
            self._ahead.clear()
        if self._request is None or self._request.parts != request.parts:
            self._shared_from = self.cursor.sequences
        self._request = request
        started = self._ahead.popleft() if self._ahead else self._start(self.cursor, request)
        self.cursor = started.after
        if is_steady:
            self._read_ahead(request)
        return started

    def _finish(self, run: SequenceRun, finish: Pending) -> Iterator[Mapping[str, Steps]]:
        """The run's streams. If a sequence is bad and may be skipped, those of each other one."""
        try:
            yield finish()
        except BadSequence as error:
            if not self._errors_left:
                raise
            if len(run.numbers) == 1:
                self._errors_left -= 1
                notice(f"a sequence is skipped: {error}")
                return
            for at in range(len(run.numbers)):
                one = SequenceRun(run.loaded, run.numbers[at : at + 1], run.positions[at : at + 1])
                yield from self._finish(one, self._fetch(one))

    def shared_cursor(self) -> Cursor:
        """The cursor past the other ranks' sequences of this round too, so any rank can resume."""
        parts = self._request.parts if self._request else 1
        return self._timeline.skip(self.cursor, (self._shared_from - self.cursor.sequences) % parts)

    def seek(self, cursor: Cursor) -> None:
        self._ahead.clear()
        self.cursor, self._request = cursor, None

    def _read_ahead(self, request: MinibatchRequest) -> None:
        # A fault further on is reported when the script gets there.
        with suppress(DataError):
            while len(self._ahead) < _AHEAD:
                cursor = self._ahead[-1].after if self._ahead else self.cursor
                self._ahead.append(self._start(cursor, request))

    def _start(self, cursor: Cursor, request: MinibatchRequest) -> _Started:
        plan = self._timeline.plan(cursor, request)
        return _Started([(run, self._fetch(run)) for run in plan.runs], plan.after, plan.ends_sweep)

    def _fetch(self, run: SequenceRun) -> Pending:
        keys = [self._seed << 64 | position for position in run.positions.tolist()]
        return run.loaded.fetch(run.numbers, keys, self._submit)

    def _joined(self, parts: Sequence[Steps]) -> Steps:
        if len(parts) == 1:
            return parts[0]
        if len(shapes := {part.values.shape[1:] for part in parts}) > 1:
            raise DataError(f"{self.name}: samples differ in shape: {sorted(shapes)}")
        lengths = [part.lengths for part in parts if part.lengths is not None]
        values = concatenate([part.values for part in parts])
        return Steps(values, np.concatenate(lengths) if lengths else None)
