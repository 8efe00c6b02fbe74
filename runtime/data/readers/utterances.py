"""Features and labels of speech, paired by the names of their utterances."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from gradloom.compiler.errors import DataError, notice
from gradloom.compiler.ir import Array
from gradloom.runtime.data.records import LoadedRecords, Pending, Records, Steps, Submit, numeric_id
from gradloom.runtime.data.sequences import first_places, ranges
from gradloom.runtime.data.sparse import Rows

CHUNK_FRAMES = 1 << 14


class HeldFrames(ABC):
    """One stream of some utterances, in memory."""

    lengths: Array

    @abstractmethod
    def take(self, rows: Array, frames: Array) -> Rows:
        """One frame of each of those utterances."""


class FrameStream(ABC):
    name: str
    """That of the file."""
    keys: Sequence[str]
    is_broadcast = False
    """Whether each utterance has one frame, which stands for all of the first stream's."""

    @abstractmethod
    def length(self, key: str) -> int: ...

    @abstractmethod
    def read(self, keys: Sequence[str]) -> HeldFrames: ...


def utterance_key(name: str) -> str:
    """Features and labels have one name but for the extension."""
    stem, dot, _ = name.rpartition(".")
    return stem if dot else name


class Utterances(Records):
    """Those of the first stream that all others have. With `by_frame`, each frame is a sequence."""

    least_window = 6
    """As many frames as one of CNTK's chunks holds."""

    def __init__(self, streams: Mapping[str, FrameStream], by_frame: bool) -> None:
        self.name = " and ".join(dict.fromkeys(stream.name for stream in streams.values()))
        self._streams, self._by_frame = streams, by_frame
        first, *others = streams.values()
        self._keys = _shared_keys(first, others)
        lengths = np.array([first.length(key) for key in self._keys])
        self._sizes = lengths if by_frame else np.ones_like(lengths)
        self._starts = first_places(self._sizes)
        chunk_firsts = np.unique(first_places(lengths) // CHUNK_FRAMES, return_index=True)[1]
        self.chunk_starts = np.append(self._starts[chunk_firsts], self._sizes.sum())
        self._latest: _HeldUtterances | None = None

    def ids(self) -> Array:
        return np.repeat([numeric_id(key) for key in self._keys], self._sizes)

    def load(self, numbers: Array, submit: Submit) -> LoadedRecords:
        chosen = np.flatnonzero(np.bincount(np.searchsorted(self._starts, numbers, "right") - 1))
        starts = self._starts[chosen]
        if self._latest is None or not np.array_equal(self._latest.starts, starts):
            read = functools.partial(self._read, [self._keys[n] for n in chosen.tolist()])
            self._latest = _HeldUtterances(starts, submit(read), self._by_frame)
        return self._latest

    def _read(self, keys: Sequence[str]) -> dict[str, "_HeldStream"]:
        held = {name: stream.read(keys) for name, stream in self._streams.items()}
        first, found = next(iter(held.values())).lengths, {}
        leader = next(iter(self._streams.values()))
        for name, frames in held.items():
            stream = self._streams[name]
            lengths = first if stream.is_broadcast else frames.lengths
            if self._by_frame and (short := np.flatnonzero((lengths > 0) & (lengths < first))).size:
                raise DataError(
                    f"{stream.name}: the utterance {keys[short[0]][:200]!r} has "
                    f"{lengths[short[0]]} frames, but {first[short[0]]} in {leader.name}"
                )
            found[name] = _HeldStream(frames, np.maximum(lengths, 1))
        return found


def _shared_keys(first: FrameStream, others: Sequence[FrameStream]) -> Sequence[str]:
    keys = first.keys
    for other in others:
        present = set(other.keys)
        missing = [key for key in keys if key not in present]
        if len(missing) == len(keys):
            raise DataError(
                f"{first.name} and {other.name} have no utterance in common: one has names such "
                f"as {keys[0][:200]!r}, and the other such as {other.keys[0][:200]!r}"
            )
        if missing:
            notice(
                f"{len(missing)} utterances of {first.name} are skipped, since {other.name} "
                f"lacks them; the first is {missing[0][:200]!r}"
            )
            keys = [key for key in keys if key in present]
    return keys


class _HeldStream(NamedTuple):
    frames: HeldFrames
    lengths: Array
    """As they are served. A bad utterance has one frame, which raises its fault when taken."""


class _HeldUtterances(LoadedRecords):
    def __init__(
        self, starts: Array, streams: Future[dict[str, _HeldStream]], by_frame: bool
    ) -> None:
        self.starts, self._streams, self._by_frame = starts, streams, by_frame

    def lengths(self, numbers: Array) -> Mapping[str, Array]:
        if self._by_frame:
            return {}
        rows = self._rows(numbers)
        return {name: stream.lengths[rows] for name, stream in self._streams.result().items()}

    def fetch(self, numbers: Array, keys: Sequence[int], submit: Submit) -> Pending:
        return submit(
            lambda: {name: self._steps(x, numbers) for name, x in self._streams.result().items()}
        ).result

    def _steps(self, stream: _HeldStream, numbers: Array) -> Steps:
        rows = self._rows(numbers)
        if self._by_frame:
            return Steps(stream.frames.take(rows, numbers - self.starts[rows]))
        lengths = stream.lengths[rows]
        frames = ranges(np.zeros_like(lengths), lengths)
        return Steps(stream.frames.take(np.repeat(rows, lengths), frames), lengths)

    def _rows(self, numbers: Array) -> Array:
        return np.searchsorted(self.starts, numbers, "right") - 1
