"""Data that a script's own class reads, a chunk at a time, for a MinibatchSource to shuffle."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.cntk.io.columns import Column
from gradloom.frontends.cntk.io.streams import HasStreams
from gradloom.frontends.common.script.location import bad_usage, bad_value
from gradloom.runtime.data.records import LoadedRecords, Pending, Records, Steps, Submit
from gradloom.runtime.data.sparse import Rows, concatenate

_Chunk = Mapping[str, Column]


class UserDeserializer(HasStreams):
    """A subclass defines `stream_infos`, `num_chunks` and `get_chunk`."""

    def num_chunks(self) -> int:
        raise bad_usage(f"{type(self).__name__} must define num_chunks()")

    def get_chunk(self, chunk_id: int) -> Mapping[str, Any]:
        raise bad_usage(f"{type(self).__name__} must define get_chunk()")


class UserRecords(Records):
    """Opening reads each chunk once, to count its sequences."""

    def __init__(self, source: UserDeserializer) -> None:
        self.name, self._source = type(source).__name__, source
        self._counts: dict[int, int] = {}
        self._kept: dict[int, _Chunk] = {}
        for number in range(source.num_chunks()):
            self._kept = {number: self._read(number)}
        if not self._counts:
            raise bad_value(f"{self.name} has no chunks")
        self.chunk_starts = np.cumsum([0, *self._counts.values()])

    def ids(self) -> Array:
        return np.arange(self.count)

    def load(self, numbers: Array, submit: Submit) -> LoadedRecords:
        # Not in the background: the script's class may not be safe to call from another thread.
        wanted = np.unique(np.searchsorted(self.chunk_starts, numbers, "right") - 1).tolist()
        self._kept = {number: self._kept.get(number) or self._read(number) for number in wanted}
        return _HeldChunks(self.chunk_starts[wanted], list(self._kept.values()))

    def _read(self, number: int) -> _Chunk:
        given, call = self._source.get_chunk(number), f"{self.name}.get_chunk({number})"
        if missing := [name for name in self._source.streams if name not in given]:
            raise bad_value(f"{call} lacks the stream '{missing[0]}'")
        chunk = {name: Column(name, given[name]) for name in self._source.streams}
        counts = {name: len(column.lengths) for name, column in chunk.items()}
        count = self._counts.setdefault(number, max(counts.values()))
        if set(counts.values()) != {count}:
            raise bad_value(f"{call} must give {count} sequences in each stream, not {counts}")
        return chunk


class _HeldChunks(LoadedRecords):
    def __init__(self, starts: Array, chunks: Sequence[_Chunk]) -> None:
        self._starts, self._chunks = starts, chunks
        self._lengths = {
            name: np.concatenate([chunk[name].lengths for chunk in chunks]) for name in chunks[0]
        }
        self._before = np.cumsum([0, *(len(next(iter(x.values())).lengths) for x in chunks)])

    def lengths(self, numbers: Array) -> Mapping[str, Array]:
        owners, rows = self._places(numbers)
        return {name: found[self._before[owners] + rows] for name, found in self._lengths.items()}

    def fetch(self, numbers: Array, keys: Sequence[int], submit: Submit) -> Pending:
        return lambda: {
            name: Steps(self._steps(name, numbers), lengths)
            for name, lengths in self.lengths(numbers).items()
        }

    def _places(self, numbers: Array) -> tuple[Array, Array]:
        owners = np.searchsorted(self._starts, numbers, "right") - 1
        return owners, numbers - self._starts[owners]

    def _steps(self, name: str, numbers: Array) -> Rows:
        owners, rows = self._places(numbers)
        cuts = [*np.flatnonzero(np.diff(owners, prepend=-1)), len(owners)]
        runs = itertools.pairwise(cuts)
        return concatenate([self._chunks[owners[a]][name].steps(rows[a:b]) for a, b in runs])
