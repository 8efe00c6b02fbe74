"""The order of a file's sequences, sweep after sweep, and where minibatches start and end in it.

Every rank computes the same order and takes every so-manyth sequence, so ranks need not talk.
"""

import bisect
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.runtime.data.records import LoadedRecords, Records, Submit
from gradloom.runtime.data.sequences import ranges
from gradloom.runtime.data.stream import Sweep

_UNSHUFFLED_WINDOW = 8


@dataclass(frozen=True)
class Rules:
    seed: int = 0
    window: int | None = None
    """How many chunks are shuffled together. None keeps the file's order."""
    most_sweeps: float = math.inf
    most_samples: float = math.inf
    counted: str | None = None
    """The stream whose steps count as samples. By default it is each sequence's longest."""
    most_errors: int = 0
    """How many bad sequences may be left out of their minibatches."""


class Cursor(NamedTuple):
    """What has been passed, on all ranks and in all sweeps."""

    sequences: int = 0
    samples: int = 0


class MinibatchRequest(NamedTuple):
    samples: int
    parts: int = 1
    part: int = 0


class SequenceRun(NamedTuple):
    """Sequences from one window, and their positions on the timeline."""

    loaded: LoadedRecords
    numbers: Array
    positions: Array


class MinibatchPlan(NamedTuple):
    runs: list[SequenceRun]
    after: Cursor
    ends_sweep: bool


class _Division(NamedTuple):
    """The chunks of each window of a sweep, and 0 followed by the ends of those reached."""

    sweep: Sweep
    groups: list[Array]
    ends: list[int]


class _Window:
    """Chunks that are in memory together, in their order of reading."""

    def __init__(self, start: int, numbers: Array, loaded: LoadedRecords, rules: Rules) -> None:
        self.start, self.end = start, start + len(numbers)
        self.numbers, self.loaded, self._rules = numbers, loaded, rules

    @cached_property
    def lengths(self) -> Array:
        """How many samples each sequence counts as."""
        found, counted = self.loaded.lengths(self.numbers), self._rules.counted
        rows = [lengths for name, lengths in found.items() if counted in (None, name)]
        return np.max(rows, axis=0) if rows else np.ones(len(self.numbers), np.uint8)

    @cached_property
    def samples_before(self) -> Array:
        return np.append(0, np.cumsum(self.lengths, dtype=np.int64))


class Timeline:
    def __init__(self, records: Records, rules: Rules, submit: Submit) -> None:
        self._records, self._rules, self._submit = records, rules, submit
        self._windows: list[_Window] = []
        self._division: _Division | None = None

    @property
    def _end(self) -> float:
        return self._rules.most_sweeps * self._records.known_count

    def plan(self, cursor: Cursor, request: MinibatchRequest) -> MinibatchPlan:
        """Whole sequences while they fit, and at least one. It runs across the ends of sweeps."""
        runs: list[SequenceRun] = []
        after, used = cursor, 0
        for window, at, stop in self._stretches(cursor):
            first = window.start + at
            own = at + (request.part - first) % request.parts
            rows = np.arange(own, min(stop, own + request.samples * request.parts), request.parts)
            totals = used + np.cumsum(window.lengths[rows], dtype=np.int64)
            fitting = int(np.searchsorted(totals, request.samples, "right"))
            taken = rows[: max(fitting, 0 if runs else 1)]
            if len(taken):
                runs.append(SequenceRun(window.loaded, window.numbers[taken], window.start + taken))
                used = int(totals[len(taken) - 1])
            is_full = len(taken) < len(rows) or used >= request.samples
            if is_full:
                stop = int(taken[-1]) + 1 if len(taken) else at
            after = _moved(after, window, at, stop)
            if is_full:
                break
        count = self._records.known_count
        return MinibatchPlan(runs, after, after.sequences // count > cursor.sequences // count)

    def skip(self, cursor: Cursor, sequences: int) -> Cursor:
        target = cursor.sequences + sequences
        for window, at, stop in self._stretches(cursor) if sequences else ():
            cursor = _moved(cursor, window, at, min(stop, target - window.start))
            if cursor.sequences == target:
                break
        return cursor

    def _stretches(self, cursor: Cursor) -> Iterator[tuple[_Window, int, int]]:
        """Each window from the cursor on, with the range of it that is within the limits."""
        while cursor.sequences < self._end and cursor.samples < self._rules.most_samples:
            window = self._window_at(cursor.sequences)
            if cursor.sequences >= self._end:  # Only opening it has shown where the sweeps end.
                return
            at, stop = cursor.sequences - window.start, len(window.numbers)
            left = self._rules.most_samples - cursor.samples
            before = window.samples_before
            if left < before[stop] - before[at]:
                stop = int(np.searchsorted(before, before[at] + int(left)))
            yield window, at, stop
            cursor = _moved(cursor, window, at, stop)

    def _window_at(self, position: int) -> _Window:
        """Also starts loading the window after it."""
        window = self._kept_or_opened(position)
        following = [self._kept_or_opened(window.end)] if window.end < self._end else []
        self._windows = [window, *following]
        return window

    def _kept_or_opened(self, position: int) -> _Window:
        kept = (window for window in self._windows if window.start <= position < window.end)
        return next(kept, None) or self._open(position)

    def _open(self, position: int) -> _Window:
        records, rules, count = self._records, self._rules, self._records.known_count
        number, within = divmod(position, int(count)) if count < math.inf else (0, position)
        sweep = Sweep(rules.seed + number)  # As in CNTK, each sweep adds 1 to the seed.
        # Dividing anew for each window would take time as the square of the file's size.
        if self._division is None or self._division.sweep != sweep:
            self._division = _divided(records, sweep, rules.window)
        _, groups, ends = self._division
        while ends[-1] <= within:
            if len(ends) > len(groups):
                return self._open(position)
            ends.append(ends[-1] + int(records.spans(groups[len(ends) - 1])[1].sum()))
        index = bisect.bisect_right(ends, within) - 1
        numbers = ranges(*records.spans(groups[index]))
        loaded = records.load(numbers, self._submit)
        if rules.window:
            sweep.ordering(b"window %d" % index).shuffle(numbers)
        return _Window(position - within + ends[index], numbers, loaded, rules)


def _divided(records: Records, sweep: Sweep, window: int | None) -> _Division:
    chunks = np.arange(records.chunk_count)
    if window:
        sweep.ordering(b"chunks").shuffle(chunks)
    size = window or min(records.least_window, _UNSHUFFLED_WINDOW)
    # Windows of equal size, because a small last one would be poorly mixed.
    return _Division(sweep, np.array_split(chunks, -(-len(chunks) // size)), [0])


def _moved(cursor: Cursor, window: _Window, at: int, stop: int) -> Cursor:
    passed = int(window.samples_before[stop] - window.samples_before[at])
    return Cursor(window.start + stop, cursor.samples + passed)
