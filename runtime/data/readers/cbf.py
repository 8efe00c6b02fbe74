"""A file in the CNTK binary format. It is mapped, and minibatches are gathered straight from it.

After a mark and a version come the chunks, then a header of streams and chunks, then the header's
offset. A chunk has a count for each sequence, and then all sequences of one stream after another:

    dense   steps, values
    sparse  steps, entries, values, indices, the entries of each step

All of a chunk is in little-endian words of four bytes. A float64 takes two.
"""

import functools
import mmap
import struct
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gradloom.compiler.errors import DataError
from gradloom.compiler.ir import Array
from gradloom.runtime.data.records import LoadedRecords, Pending, Records, Steps, Submit
from gradloom.runtime.data.sequences import ranges
from gradloom.runtime.data.sparse import Rows, SparseArray

_MARK, _VERSION = b"cntk_bin"[::-1], 1
_FIRST_CHUNK, _WORD = 12, 4
_CHUNK_ROW = np.dtype([("offset", "<i8"), ("sequences", "<u4"), ("samples", "<u4")])


class CbfStream(NamedTuple):
    name: str
    width: int
    is_sparse: bool
    value_words: int


class CbfFile(Records):
    """`names` renames some of the file's streams."""

    def __init__(self, path: Path, names: Mapping[str, str]) -> None:
        self.name, self._data = str(path), _mapped(path)
        self._at = len(_MARK)
        if not _MARK.startswith(self._data[: len(_MARK)]):
            raise DataError(f"{path} is not in the CNTK binary format of CNTK 2.0 and later")
        if (version := self._unpack("I")[0]) != _VERSION:
            raise DataError(f"{path} is of version {version} of the format: expected {_VERSION}")
        streams, self._bounds, counts = self._read_header()
        self.streams = [x._replace(name=names.get(x.name, x.name)) for x in streams]
        self.chunk_starts = np.append(0, np.cumsum(counts))
        self._words = np.frombuffer(self._data, "<u4", len(self._data) // _WORD)
        self._indexed: dict[int, Future[Array]] = {}

    def ids(self) -> Array:
        return np.arange(self.count)

    def load(self, numbers: Array, submit: Submit) -> LoadedRecords:
        chunks = np.unique(np.searchsorted(self.chunk_starts, numbers, "right") - 1).tolist()
        self._indexed = {
            chunk: self._indexed.get(chunk) or submit(functools.partial(self._index, chunk))
            for chunk in chunks
        }
        held = ranges(*self.spans(np.array(chunks)))
        return _IndexedChunks(self, held, list(self._indexed.values()))

    def lengths(self, places: Array) -> Array:
        """The steps of the sequences that start at those words."""
        return self._words[places].astype(np.int64)

    def steps(self, stream: CbfStream, places: Array) -> Rows:
        lengths = self.lengths(places)
        if not stream.is_sparse:
            values = self._values(stream, places + 1, lengths * stream.width)
            return values.reshape(-1, stream.width)
        entries = self._words[places + 1].astype(np.int64)
        first_indices = places + 2 + entries * stream.value_words
        indices = self._words[ranges(first_indices, entries)]
        counts = self._words[ranges(first_indices + entries, lengths)].astype(np.int64)
        if not np.array_equal(np.cumsum(counts)[np.cumsum(lengths) - 1], np.cumsum(entries)):
            raise self._damage(f"the entries of '{stream.name:.40}' do not add up")
        if indices.max(initial=0) >= stream.width:
            raise self._damage(f"'{stream.name:.40}' has an index outside 0 to {stream.width - 1}")
        values = self._values(stream, places + 2, entries)
        return SparseArray.from_runs(counts, indices, values, stream.width)

    def _values(self, stream: CbfStream, starts: Array, counts: Array) -> Array:
        words = self._words.take(ranges(starts, counts * stream.value_words))
        with np.errstate(over="ignore", invalid="ignore"):
            return words.view(f"<f{_WORD * stream.value_words}").astype(np.float32, copy=False)

    def _read_header(self) -> tuple[list[CbfStream], Array, Array]:
        """The streams, each chunk's first word and end, and each chunk's number of sequences."""
        self._at = len(self._data) - 8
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
        start, self._at = self._at, self._at + struct.calcsize(f"<{layout}")
        if self._at > len(self._data):
            raise self._damage("its header, which comes last, is missing")
        return struct.unpack_from(f"<{layout}", self._data, start)

    def _index(self, chunk: int) -> Array:
        """The word at which each sequence starts, in a row for each stream."""
        first, end = self._bounds[chunk].tolist()
        count = int(self.chunk_starts[chunk + 1] - self.chunk_starts[chunk])
        at, rows = first + count, []
        for stream in self.streams:
            places, at = self._walk(stream, at, end, count)
            rows.append(places)
        return np.array(rows)

    def _walk(self, stream: CbfStream, at: int, end: int, count: int) -> tuple[Array, int]:
        """Where the stream's sequences start, and where the last one ends."""
        size = self._size(stream, at, end)
        if at + size * count <= end:
            heads = self._words[at : at + size * count].reshape(count, -1)[:, :2]
            if (heads == heads[0])[:, : 1 + stream.is_sparse].all():
                return at + size * np.arange(count), at + size * count
        places = []
        for _ in range(count):
            places.append(at)
            at += self._size(stream, at, end)
        return np.array(places), at

    def _size(self, stream: CbfStream, at: int, end: int) -> int:
        """In words, of the sequence that starts there."""
        steps, entries = struct.unpack_from("<II", self._data, at * _WORD)
        if stream.is_sparse:
            size: int = 2 + entries * (stream.value_words + 1) + steps
        else:
            size = 1 + steps * stream.width * stream.value_words
        if at + size > end:
            raise self._damage(f"a sequence of '{stream.name:.40}' runs past the end of its chunk")
        if not steps:
            raise DataError(f"{self.name}: a sequence has no steps in '{stream.name:.40}'")
        return size

    def _damage(self, problem: str) -> DataError:
        return DataError(f"{self.name} is cut short or damaged: {problem}")


def _mapped(path: Path) -> mmap.mmap:
    try:
        with path.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise DataError(f"{path} is empty") from None


class _IndexedChunks(LoadedRecords):
    def __init__(self, file: CbfFile, numbers: Array, chunks: Sequence[Future[Array]]) -> None:
        self._file, self._numbers, self._chunks = file, numbers, chunks

    def lengths(self, numbers: Array) -> Mapping[str, Array]:
        return {x.name: self._file.lengths(places) for x, places in self._places(numbers)}

    def fetch(self, numbers: Array, keys: Sequence[int], submit: Submit) -> Pending:
        file, found = self._file, self._places(numbers)
        return submit(
            lambda: {x.name: Steps(file.steps(x, at), file.lengths(at)) for x, at in found}
        ).result

    def _places(self, numbers: Array) -> list[tuple[CbfStream, Array]]:
        places = self._all_places[:, np.searchsorted(self._numbers, numbers)]
        return list(zip(self._file.streams, places, strict=True))

    @functools.cached_property
    def _all_places(self) -> Array:
        return np.concatenate([chunk.result() for chunk in self._chunks], 1)
