"""Where forked processes leave records, for the process that owns the files."""

import fcntl
import itertools
import struct
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

from gradloom.compiler.errors import DataError
from gradloom.runtime.data.mindrecord.scalar_maps import unpack_scalars
from gradloom.runtime.data.mindrecord.shard_header import PAGE_SIZES
from gradloom.runtime.data.mindrecord.shard_writing import ShardDraft
from gradloom.runtime.system.files import temporary_beside

_LENGTHS = struct.Struct("<QQ")


class Spool:
    def __init__(self, beside: Path) -> None:
        self._for, self._path = beside, temporary_beside(beside)

    def add(self, records: Iterable[tuple[bytes, bytes]]) -> None:
        pieces = [_LENGTHS.pack(len(raw), len(blob)) + raw + blob for raw, blob in records]
        with self._path.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.writelines(pieces)

    def empty_into(self, drafts: Sequence[ShardDraft]) -> None:
        if not self._path.exists():
            return
        with self._path.open("rb") as file:
            self._path.unlink()
            for draft in itertools.cycle(drafts):
                if not file.peek(1):
                    return
                raw, blob = [self._read(file, n) for n in _LENGTHS.unpack(self._read(file, 16))]
                draft.add(raw, blob, unpack_scalars(raw))

    def _read(self, file: BinaryIO, size: int) -> bytes:
        if size > PAGE_SIZES[-1] or len(data := file.read(size)) < size:
            raise DataError(f"a process that was writing to {self._for} left a record unfinished")
        return data
