"""Data that a script's own class reads, a chunk at a time, for a MinibatchSource to shuffle."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.cntk._data_types import numpy_type
from gradloom.frontends.cntk.core import _rows
from gradloom.frontends.cntk.io.streams import HasStreams, StreamInformation
from gradloom.frontends.common.script.location import bad_type, bad_usage, bad_value
from gradloom.runtime.data.records import LoadedRecords, Pending, Records, Steps, Submit
from gradloom.runtime.data.sequences import first_places, ranges
from gradloom.runtime.data.sparse import Rows, concatenate


class UserDeserializer(HasStreams):
    """A subclass defines `stream_infos`, `num_chunks` and `get_chunk`."""

    def num_chunks(self) -> int:
        raise bad_usage(f"{type(self).__name__} must define num_chunks()")

    def get_chunk(self, chunk_id: int) -> Mapping[str, Any]:
        raise bad_usage(f"{type(self).__name__} must define get_chunk()")


class _Packed(NamedTuple):
    """One stream of a chunk. It is a copy, since a script may fill the same arrays again."""

    steps: Rows
    lengths: Array
    firsts: Array


_Chunk = Mapping[str, _Packed]


class UserRecords(Records):
    """A chunk's sequences get their numbers when it is first read, so opening reads nothing."""

    def __init__(self, source: UserDeserializer) -> None:
        self.name, self._source = type(source).__name__, source
        self._infos, self._chunk_count = list(source.stream_infos()), int(source.num_chunks())
        if self._chunk_count < 1 or not self._infos:
            raise bad_value(f"{self.name} needs at least one chunk and one stream")
        self._sizes: dict[int, int] = {}
        self._firsts: dict[int, int] = {}
        self._seen = 0
        self._kept: dict[int, _Chunk] = {}

    @cached_property
    def chunk_starts(self) -> Array:  # type: ignore[override]
        """This reads every chunk. Only pairing with other files needs it."""
        sizes = [self.spans(np.array([chunk]))[1][0] for chunk in range(self._chunk_count)]
        return np.cumsum([0, *sizes])

    @property
    def known_count(self) -> float:
        return self._seen if len(self._sizes) == self._chunk_count else math.inf

    @property
    def chunk_count(self) -> int:
        return self._chunk_count

    def spans(self, chunks: Array) -> tuple[Array, Array]:
        wanted = chunks.tolist()
        if not all(chunk in self._sizes for chunk in wanted):
            self._keep(wanted)
        firsts, sizes = ([known[n] for n in wanted] for known in (self._firsts, self._sizes))
        return np.array(firsts), np.array(sizes)

    def chunks_for(self, sequences: int) -> int:
        return -(-sequences // max(int(self.spans(np.array([0]))[1][0]), 1))

    def ids(self) -> Array:
        return np.arange(self.count)

    def load(self, numbers: Array, submit: Submit) -> LoadedRecords:
        chunks, firsts = np.array(list(self._firsts.items())).T
        owners = np.unique(np.searchsorted(firsts, numbers, "right") - 1)
        self._keep(chunks[owners].tolist())
        return _HeldChunks(firsts[owners], list(self._kept.values()))

    def _keep(self, chunks: Sequence[int]) -> None:
        # Not in the background: the script's class may not be safe to call from another thread.
        self._kept = {number: self._kept.get(number) or self._read(number) for number in chunks}

    def _read(self, number: int) -> _Chunk:
        given, call = self._source.get_chunk(number), f"{self.name}.get_chunk({number})"
        if not isinstance(given, Mapping):
            raise bad_type(f"{call} must return a dict of streams, not {type(given).__name__}")
        if missing := [info.name for info in self._infos if info.name not in given]:
            raise bad_value(f"{call} lacks the stream '{missing[0]}'")
        chunk = {info.name: _packed(call, info, given[info.name]) for info in self._infos}
        sizes = {name: len(stream.lengths) for name, stream in chunk.items()}
        if number not in self._sizes:
            self._firsts[number], self._sizes[number] = self._seen, max(sizes.values())
            self._seen += self._sizes[number]
        if set(sizes.values()) != {size := self._sizes[number]}:
            raise bad_value(f"{call} must always give {size} sequences in each stream, not {sizes}")
        if not self.known_count:
            raise bad_value(f"all chunks of {self.name} are empty")
        return chunk


def _packed(call: str, info: StreamInformation, given: Any) -> _Packed:
    """From a list of sequences, or an array with a sample in each row, in the declared shape."""
    shape, is_list = info.sample_shape, isinstance(given, list | tuple)
    parts, size = [_rows(part) for part in (given if is_list else [given])], math.prod(shape)
    for part in parts:
        is_sample = is_list and part.size == size
        is_steps = part.ndim > 0 and part.size == len(part) * size and (len(part) or not is_list)
        if not (is_sample or is_steps):
            raise bad_value(
                f"{call} must give samples of shape {shape} in '{info.name}', "
                f"not an array of shape {part.shape}"
            )
    shaped = [part.reshape((part.size // size, *shape)) for part in parts]
    steps = concatenate(shaped or [np.zeros((0, *shape))]).astype(
        numpy_type(info.dtype), copy=False
    )
    lengths = np.array(list(map(len, shaped)) if is_list else [1] * len(steps), np.int64)
    return _Packed(steps, lengths, first_places(lengths))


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
        """One gather from each chunk, and one more to put the sequences back in their order."""
        owners, rows = self._places(numbers)
        parts: list[Rows] = []
        for owner in np.unique(owners).tolist():
            stream, own = self._chunks[owner][name], rows[owners == owner]
            parts.append(stream.steps[ranges(stream.firsts[own], stream.lengths[own])])
        if len(parts) == 1:
            return parts[0]
        lengths = self._lengths[name][self._before[owners] + rows]
        order, firsts = np.argsort(owners, kind="stable"), np.empty_like(lengths)
        firsts[order] = first_places(lengths[order])
        return concatenate(parts)[ranges(firsts, lengths)]
