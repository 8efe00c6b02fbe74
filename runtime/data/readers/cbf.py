"""A file in the CNTK binary format. Memory holds where its sequences lie, and not their values.

After a mark and a version come the chunks, then a header of streams and chunks, then the header's
offset. A chunk has a count for each sequence, and then all sequences of one stream after another:

    dense   steps, values
    sparse  steps, entries, values, indices, the entries of each step

All of a chunk is in little-endian words of four bytes. A float64 takes two.
"""

import functools
import os
import struct
import weakref
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gradloom.compiler.errors import DataError
from gradloom.compiler.ir import Array
from gradloom.runtime.data.records import LoadedRecords, Pending, Records, Steps, Submit
from gradloom.runtime.data.sequences import first_places, ranges
from gradloom.runtime.data.sparse import SparseArray

_MARK, _VERSION = b"cntk_bin"[::-1], 1
_FIRST_CHUNK, _WORD = 12, 4
_CHUNK_ROW = np.dtype([("offset", "<i8"), ("sequences", "<u4"), ("samples", "<u4")])


class CbfStream(NamedTuple):
    name: str
    width: int
    is_sparse: bool
    value_words: int


class _Places(NamedTuple):
    """Sequences of one stream: their first words in the file, their words and their steps."""

    starts: Array
    sizes: Array
    lengths: Array


class CbfFile(Records):
    """`names` renames some of the file's streams."""

    def __init__(self, path: Path, names: Mapping[str, str]) -> None:
        self.name, self._at = str(path), 0
        try:
            self._descriptor = os.open(path, os.O_RDONLY)
        except OSError as error:
            raise DataError(f"cannot read {path}: {error.strerror}") from None
        weakref.finalize(self, os.close, self._descriptor)
        self._opened = os.fstat(self._descriptor)
        if not _MARK.startswith(self._read([0], [len(_MARK)])):
            raise DataError(f"{path} is not in the binary format of CNTK 2.0 and later")
        if (version := self._unpack("8sI")[1]) != _VERSION:
            raise DataError(f"{path} is of version {version} of the format: expected {_VERSION}")
        streams, self._bounds, counts = self._read_header()
        self.streams = [x._replace(name=names.get(x.name, x.name)) for x in streams]
        self.chunk_starts = np.append(0, np.cumsum(counts))
        self._indexed: dict[int, Future[Array]] = {}

    def ids(self) -> Array:
        return np.arange(self.count)

    def load(self, numbers: Array, submit: Submit) -> LoadedRecords:
        chunks = np.unique(np.searchsorted(self.chunk_starts, numbers, "right") - 1)
        self._indexed = {
            chunk: self._indexed.get(chunk) or submit(functools.partial(self._index, chunk))
            for chunk in chunks.tolist()
        }
        return _IndexedChunks(self, ranges(*self.spans(chunks)), list(self._indexed.values()))

    def steps(self, stream: CbfStream, places: _Places) -> Steps:
        data = self._read((places.starts * _WORD).tolist(), (places.sizes * _WORD).tolist())
        words, heads, lengths = (
            np.frombuffer(data, "<u4"),
            first_places(places.sizes),
            places.lengths,
        )
        if not stream.is_sparse:
            values = _floats(stream, np.delete(words, heads))
            return Steps(values.reshape(-1, stream.width), lengths)
        entries = words[heads + 1].astype(np.int64)
        first_indices = heads + 2 + entries * stream.value_words
        indices = words[ranges(first_indices, entries)]
        counts = words[ranges(first_indices + entries, lengths)].astype(np.int64)
        if not np.array_equal(np.add.reduceat(counts, first_places(lengths)), entries):
            raise self._damage(f"the entries of '{stream.name:.40}' do not add up")
        if indices.max(initial=0) >= stream.width:
            raise self._damage(f"'{stream.name:.40}' has an index outside 0 to {stream.width - 1}")
        values = _floats(stream, words[ranges(heads + 2, entries * stream.value_words)])
        return Steps(SparseArray.from_runs(counts, indices, values, stream.width), lengths)

    def _read_header(self) -> tuple[list[CbfStream], Array, Array]:
        """The streams, each chunk's first word and end, and each chunk's number of sequences."""
        self._at = self._opened.st_size - 8
        self._at = start = self._unpack("q")[0]
        if start < _FIRST_CHUNK or self._unpack("8s")[0] != _MARK:
            raise self._damage("its header, which comes last, is missing")
        chunks, streams = self._unpack("II")
        found = [self._read_stream() for _ in range(streams)]
        table = np.frombuffer(self._unpack(f"{chunks * _CHUNK_ROW.itemsize}s")[0], _CHUNK_ROW)
        offsets, counts = np.append(table["offset"], start), table["sequences"].astype(np.int64)
        if not (found and counts.any()):
            raise DataError(f"{self.name} is empty: it has no sequences")
        is_inside = (offsets >= _FIRST_CHUNK) & (offsets <= start) & (offsets % _WORD == 0)
        if not is_inside.all() or (np.diff(offsets) < counts * _WORD * (1 + streams)).any():
            raise self._damage("its chunks are not where its header says")
        bounds = np.stack([offsets[:-1], offsets[1:]], 1) // _WORD
        return found, bounds[counts > 0], counts[counts > 0]

    def _read_stream(self) -> CbfStream:
        storage, size = self._unpack("BI")
        name, element, width = self._unpack(f"{size}sBI")
        if storage > 1 or element > 1 or not 0 < width < 2**31:
            raise self._damage(f"the stream {name[:40]!r} is of no known kind or size")
        return CbfStream(name.decode(errors="replace"), width, storage == 1, 1 + element)

    def _unpack(self, layout: str) -> tuple[Any, ...]:
        start, size = self._at, struct.calcsize(f"<{layout}")
        self._at += size
        if self._at > self._opened.st_size:
            raise self._damage("its header, which comes last, is missing")
        return struct.unpack(f"<{layout}", self._read([start], [size]))

    def _read(self, offsets: Sequence[int], sizes: Sequence[int]) -> bytes:
        """It is not mapped: a script that wrote it anew would then kill the reading threads."""
        try:
            data = b"".join(map(functools.partial(os.pread, self._descriptor), sizes, offsets))
        except OSError as error:
            raise DataError(f"cannot read {self.name}: {error.strerror}") from None
        now, then = os.fstat(self._descriptor), self._opened
        if (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns):
            raise DataError(f"{self.name} has changed since it was opened")
        return data

    def _index(self, chunk: int) -> Array:
        """The `_Places` of each stream."""
        first, end = self._bounds[chunk].tolist()
        count = int(self.chunk_starts[chunk + 1] - self.chunk_starts[chunk])
        words = np.frombuffer(self._read([first * _WORD], [(end - first) * _WORD]), "<u4")
        at, found = count, []
        for stream in self.streams:
            sizes = self._sizes(stream, words[at:], count)
            starts = at + first_places(sizes)
            found.append([first + starts, sizes, words[starts]])
            at += int(sizes.sum())
        return np.array(found)

    def _sizes(self, stream: CbfStream, words: Array, count: int) -> Array:
        """Of the first sequences in the words. Most often they are all alike."""
        size = self._size(stream, words, 0)
        if size * count <= len(words):
            heads = words[: size * count].reshape(count, size)[:, : 1 + stream.is_sparse]
            if (heads == heads[0]).all():
                return np.full(count, size)
        ends = [0]
        for _ in range(count):
            ends.append(ends[-1] + self._size(stream, words, ends[-1]))
        return np.diff(ends)

    def _size(self, stream: CbfStream, words: Array, at: int) -> int:
        steps, entries = words[at : at + 2].tolist() if at + 2 <= len(words) else (1, 0)
        if stream.is_sparse:
            size: int = 2 + entries * (stream.value_words + 1) + steps
        else:
            size = 1 + steps * stream.width * stream.value_words
        if at + size > len(words):
            raise self._damage(f"a sequence of '{stream.name:.40}' runs past the end of its chunk")
        if not steps:
            raise DataError(f"{self.name}: a sequence has no steps in '{stream.name:.40}'")
        return size

    def _damage(self, problem: str) -> DataError:
        return DataError(f"{self.name} is cut short or damaged: {problem}")


def _floats(stream: CbfStream, words: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        return words.view(f"<f{_WORD * stream.value_words}").astype(np.float32, copy=False)


class _IndexedChunks(LoadedRecords):
    def __init__(self, file: CbfFile, numbers: Array, chunks: Sequence[Future[Array]]) -> None:
        self._file, self._numbers, self._chunks = file, numbers, chunks

    def lengths(self, numbers: Array) -> Mapping[str, Array]:
        return {stream.name: places.lengths for stream, places in self._places(numbers).items()}

    def fetch(self, numbers: Array, keys: Sequence[int], submit: Submit) -> Pending:
        found = self._places(numbers).items()
        return submit(lambda: {x.name: self._file.steps(x, places) for x, places in found}).result

    def _places(self, numbers: Array) -> dict[CbfStream, _Places]:
        chosen = self._all_places[..., np.searchsorted(self._numbers, numbers)]
        return {x: _Places(*own) for x, own in zip(self._file.streams, chosen, strict=True)}

    @functools.cached_property
    def _all_places(self) -> Array:
        return np.concatenate([chunk.result() for chunk in self._chunks], -1)
