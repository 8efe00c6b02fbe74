"""Finds the entries and tensors of a `.ckpt` file without reading them."""

import itertools
import math
import os
import weakref
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gradloom.compiler.ir import Array, TensorType
from gradloom.runtime.state.served import spans

_VARINT, _DELIMITED = 0, 2
_ENTRY, _TENSOR, _CONTENT = 1, 2, 3
"""The field numbers on the way from the checkpoint to a tensor's bytes."""
_MOST_FIELDS = 100
"""A file of zeros, as a crash can leave, would otherwise be walked two bytes at a time."""


class CheckpointEntry(NamedTuple):
    outline: bytes
    """The entry as a checkpoint of its own, without the tensor's bytes."""
    content: range
    """Where those lie in the file."""


class OpenCheckpoint:
    """The file stays open, so it may be replaced or deleted. Raises ValueError if it is odd."""

    def __init__(self, path: Path) -> None:
        self._file = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)
        self.size = os.fstat(self._file).st_size

    def read(self, part: range) -> bytes:
        data = os.pread(self._file, len(part), part.start)
        # One call reads at most 2 GB.
        while len(data) < len(part):
            if not (more := os.pread(self._file, len(part) - len(data), part.start + len(data))):
                raise ValueError("the checkpoint is cut short")
            data += more
        return data

    def parts(self, stop: int) -> Iterator[range]:
        """The file up to `stop`, cut after each entry for as long as it has the usual form."""
        position = 0
        with suppress(ValueError):
            while position < stop:
                _, entry = self._field(range(position, stop), _ENTRY)
                yield range(position, entry.stop)
                position = entry.stop
        yield range(position, stop)

    def entries(self) -> Iterator[CheckpointEntry]:
        position = 0
        while position < self.size:
            _, entry = self._field(range(position, self.size), _ENTRY)
            name, tensor = self._field(entry, _TENSOR)
            form, content = self._field(tensor, _CONTENT)
            if content.stop != entry.stop:
                raise ValueError("an entry goes on after its content")
            yield CheckpointEntry(_delimited(_ENTRY, name + _delimited(_TENSOR, form)), content)
            position = entry.stop

    def _field(self, message: range, number: int) -> tuple[bytes, range]:
        """The bytes before a field, and where the field's own lie."""
        position = message.start
        for _ in range(_MOST_FIELDS):
            start, (tag, position) = position, self._varint(position)
            value, position = self._varint(position)
            length = value if tag & 7 == _DELIMITED else 0
            if tag & 7 not in (_VARINT, _DELIMITED) or position + length > message.stop:
                break
            if tag == number << 3 | _DELIMITED:
                return self.read(range(message.start, start)), range(position, position + length)
            position += length
        raise ValueError("a field is not where it should be")

    def _varint(self, position: int) -> tuple[int, int]:
        value = 0
        for count, byte in enumerate(os.pread(self._file, 10, position)):
            value |= (byte & 0x7F) << 7 * count
            if byte < 0x80:
                return value, position + count + 1
        raise ValueError("a number is cut short")

    def pieces(self, type: TensorType, contents: list[range]) -> Iterator[Array]:
        """The rows of a tensor whose bytes lie in those parts of the file."""
        starts = list(itertools.accumulate(map(len, contents), initial=0))
        row = math.prod(type.shape[1:]) * type.dtype.itemsize
        for span in spans(type):
            low, high = span.start * row, span.stop * row
            overlaps = (
                part[max(low - start, 0) : max(high - start, 0)]
                for part, start in zip(contents, starts, strict=False)
            )
            data = b"".join(map(self.read, filter(None, overlaps)))
            rows = np.frombuffer(data, type.dtype.numpy.newbyteorder("<"))
            yield rows.reshape(len(span), *type.shape[1:])


def _delimited(number: int, body: bytes) -> bytes:
    head, length = bytearray([number << 3 | _DELIMITED]), len(body)
    while length >= 0x80:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length]) + body
