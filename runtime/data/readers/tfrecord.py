"""TensorFlow's record files: a length and then the bytes, each with its checksum."""

import gzip
import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gradloom.compiler.errors import DataError
from gradloom.runtime.data.stream import Reading

_HEAD, _TAIL, _CHECKSUM_OFFSET = 12, 4, 0xA282EAD8
_LARGEST, _PIECE = 1 << 30, 1 << 16


def framed(content: bytes) -> bytes:
    length = struct.pack("<Q", len(content))
    return length + _checksum(length) + content + _checksum(content)


def read_records(path: Path, compression: str = "") -> Reading[tuple[int, bytes]]:
    """Numbered from 1. `compression` is GZIP, ZLIB or nothing."""
    with _opened(path, compression) as file:
        for number, length in _lengths(path, file):
            content, checksum = file.read(length), file.read(_TAIL)
            if len(checksum) < _TAIL:
                raise _fault(path, number, "the file is cut short")
            if checksum != _checksum(content):
                raise _fault(path, number, "the record is damaged: its checksum is wrong")
            yield number, content


def count_records(path: Path, compression: str = "") -> int:
    """Of a plain file, only the lengths are read."""
    if compression:
        return sum(1 for _ in read_records(path, compression))
    count = 0
    with _opened(path, "") as file:
        size = path.stat().st_size
        for count, length in _lengths(path, file):
            if file.seek(length + _TAIL, io.SEEK_CUR) > size:
                raise _fault(path, count, "the file is cut short")
    return count


def _lengths(path: Path, file: io.BufferedIOBase) -> Iterator[tuple[int, int]]:
    """The caller moves past each record."""
    for number, head in enumerate(iter(lambda: file.read(_HEAD), b""), 1):
        if head[8:] != _checksum(head[:8]):
            if number == 1:
                raise DataError(f"{path} is not a TFRecord file, or has another compression_type")
            cause = "the file is cut short" if len(head) < _HEAD else "its length is damaged"
            raise _fault(path, number, cause)
        length = int.from_bytes(head[:8], "little")
        if length > _LARGEST:
            raise _fault(path, number, f"it claims {length} bytes; the limit is 1 GiB")
        yield number, length


def _checksum(data: bytes) -> bytes:
    """CRC-32C, rotated and offset."""
    # Imported here, so that a script without such files does not wait for it.
    import google_crc32c

    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + _CHECKSUM_OFFSET) & 0xFFFFFFFF)


def _fault(path: Path, number: int, problem: str) -> DataError:
    return DataError(f"{path}, record {number}: {problem}")


@contextmanager
def _opened(path: Path, compression: str) -> Iterator[io.BufferedIOBase]:
    try:
        with path.open("rb") as file:
            if compression == "GZIP":
                yield gzip.GzipFile(fileobj=file)
            else:
                yield io.BufferedReader(_Inflating(file)) if compression else file
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"cannot read {path}: {error}") from None


class _Inflating(io.RawIOBase):
    """A zlib stream as a file, which the standard library has only for gzip."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file, self._inflater = file, zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not (data or self._inflater.eof):
            packed = self._inflater.unconsumed_tail or self._file.read(_PIECE)
            data = self._inflater.decompress(packed, len(buffer))
            if not (packed or data):
                raise EOFError("the file is cut short")
        buffer[: len(data)] = data
        return len(data)
