"""A file in the CNTK text format, indexed by chunk so that it can be shuffled in bounded memory."""

import codecs
import functools
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from gradloom.compiler.errors import DataError
from gradloom.compiler.ir import Array
from gradloom.runtime.data.readers.ctf_text import Field, Piece
from gradloom.runtime.data.records import LoadedRecords, Pending, Records, Steps, Submit
from gradloom.runtime.data.sequences import Sequences, first_places

CHUNK_BYTES = 1 << 19
"""Small enough that the parser's arrays stay in the processor's cache."""
MOST_SEQUENCE_BYTES = 64 << 20


class _Chunk(NamedTuple):
    offset: int
    size: int
    first_line: int
    sequences: int


class CtfFile(Records):
    """`fields` gives each stream's field. Opening finds the chunks, and reads no values."""

    least_window = 64
    """As much text as one of CNTK's chunks holds."""

    def __init__(self, path: Path, fields: Mapping[str, Field], skips_ids: bool = False) -> None:
        self.name, self._path, self._fields = str(path), path, fields
        self._has_ids: bool | None = False if skips_ids else None
        self._is_flat = True
        self._latest: _Held | None = None
        try:
            # The script may change its working folder before the last chunk is read.
            self._absolute = path.absolute()
            with path.open("rb") as file:
                self._chunks = [chunk for chunk in self._index(file) if chunk.sequences]
        except OSError as error:
            raise DataError(f"cannot read {path}: {error.strerror}") from None
        if not self._chunks:
            raise DataError(f"{path} is empty: expected lines such as '|name 1 2 3'")
        self.chunk_starts = np.cumsum([0, *(chunk.sequences for chunk in self._chunks)])

    def ids(self) -> Array:
        if not self._has_ids:
            return np.arange(self.count)
        return np.concatenate([self._piece(chunk).ids for chunk in self._chunks])

    def load(self, numbers: Array, submit: Submit) -> LoadedRecords:
        chosen = np.flatnonzero(np.bincount(_chunks_of(numbers, self.chunk_starts)))
        if self._latest is None or not np.array_equal(self._latest.chunks, chosen):
            parts = [submit(functools.partial(self._parse, self._chunks[i])) for i in chosen]
            streams = submit(functools.partial(_join, parts))
            self._latest = _Held(self.chunk_starts, chosen, streams, self._is_flat)
        return self._latest

    def _index(self, file: BinaryIO) -> Iterator[_Chunk]:
        offset, line, wanted = self._skip_byte_order_mark(file), 1, CHUNK_BYTES
        while True:
            file.seek(offset)
            data = file.read(wanted)
            if len(data) < wanted:
                piece = self._scan(data, line)
                yield _Chunk(offset, len(data), line, len(piece.first_lines))
                return
            size, lines, sequences = self._whole_sequences(data, line)
            if size:
                yield _Chunk(offset, size, line, sequences)
                offset, line, wanted = offset + size, line + lines, CHUNK_BYTES
            elif (wanted := 2 * wanted) > MOST_SEQUENCE_BYTES:
                raise DataError(
                    f"{self._path}, line {line}: expected a sequence of less than "
                    f"{MOST_SEQUENCE_BYTES >> 20} MiB"
                )

    def _whole_sequences(self, data: bytes, line: int) -> tuple[int, int, int]:
        """The bytes, lines and sequences at the start of `data` that nothing later continues."""
        size = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        piece = self._scan(data[:size], line)
        lines, sequences = len(piece.line_starts) - 1, len(piece.first_lines)
        if self._has_ids and sequences:
            lines, sequences = int(piece.first_lines[-1]), sequences - 1
            size = int(piece.line_starts[lines])
        return size, lines, sequences

    def _scan(self, data: bytes, line: int) -> Piece:
        piece = Piece(self._path, data, line, self._has_ids)
        self._has_ids = piece.has_ids
        self._is_flat &= piece.is_flat
        return piece

    def _skip_byte_order_mark(self, file: BinaryIO) -> int:
        start = file.read(4)
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in start:
            raise DataError(f"{self._path} is in UTF-16 or is not text: expected UTF-8 or ASCII")
        return len(codecs.BOM_UTF8) if start.startswith(codecs.BOM_UTF8) else 0

    def _piece(self, chunk: _Chunk) -> Piece:
        try:
            with self._absolute.open("rb") as file:
                file.seek(chunk.offset)
                data = file.read(chunk.size)
        except OSError as error:
            raise DataError(f"cannot read {self._path}: {error.strerror}") from None
        piece = Piece(self._path, data, chunk.first_line, self._has_ids)
        if len(data) != chunk.size or len(piece.first_lines) != chunk.sequences:
            raise DataError(f"{self._path} has changed since it was opened")
        return piece

    def _parse(self, chunk: _Chunk) -> dict[str, Sequences]:
        piece = self._piece(chunk)
        return {name: piece.sequences(field) for name, field in self._fields.items()}


def _chunks_of(numbers: Array, chunk_starts: Array) -> Array:
    return np.searchsorted(chunk_starts, numbers, "right") - 1


def _join(futures: Sequence[Future[dict[str, Sequences]]]) -> dict[str, Sequences]:
    parts = [future.result() for future in futures]
    return {name: Sequences.joined([part.pop(name) for part in parts]) for name in list(parts[0])}


class _Held(LoadedRecords):
    """Some chunks, joined so that a minibatch is one gather however many of them it draws on."""

    def __init__(
        self, starts: Array, chunks: Array, streams: Future[dict[str, Sequences]], is_flat: bool
    ) -> None:
        self.chunks, self._streams, self._is_flat = chunks, streams, is_flat
        sizes = np.diff(starts)[chunks]
        self._starts = starts[chunks]
        self._skipped = self._starts - first_places(sizes)

    def lengths(self, numbers: Array) -> Mapping[str, Array]:
        if self._is_flat:
            return {}
        rows = self._rows(numbers)
        return {name: stream.lengths[rows] for name, stream in self._streams.result().items()}

    def fetch(self, numbers: Array, keys: Sequence[int], submit: Submit) -> Pending:
        rows = self._rows(numbers)
        return lambda: {
            name: Steps(stream.steps(rows), None if self._is_flat else stream.lengths[rows])
            for name, stream in self._streams.result().items()
        }

    def _rows(self, numbers: Array) -> Array:
        rows: Array = numbers - self._skipped[_chunks_of(numbers, self._starts)]
        return rows
