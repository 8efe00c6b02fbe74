"""Records by their numbers, from one file or several."""

import bisect
import itertools
import os
import struct
import weakref
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from gradloom.compiler.errors import DataError, shortened
from gradloom.compiler.ir import Array
from gradloom.runtime.data.mindrecord.record_fields import RecordField
from gradloom.runtime.data.mindrecord.scalar_maps import unpack_scalars
from gradloom.runtime.data.mindrecord.shard_header import FileHeader, read_header
from gradloom.runtime.data.mindrecord.shard_index import read_places

DAMAGE = (ValueError, LookupError, OverflowError, struct.error)
"""What decoding a damaged record raises."""
_MOST_OPEN = 128


class _Descriptor:
    """Closed when the last thread that reads from it lets it go."""

    def __init__(self, path: Path) -> None:
        self.number = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self.number)


class ShardFile:
    def __init__(self, path: Path) -> None:
        self.path, self.header = path, read_header(path)
        # A record takes at least its two lengths. This bounds what a sampler will allocate.
        if self.header.count * 16 > path.stat().st_size:
            raise DataError(f"{path} is cut short: it should have {self.header.count} records")

    @cached_property
    def places(self) -> Array:
        return read_places(self.path, self.header)


def open_shards(files: Path | Sequence[Path]) -> list[ShardFile]:
    """A list is taken as it is. One file stands for all that were written with it."""
    if isinstance(files, Path):
        given = ShardFile(files)
        shards = [
            given if at == given.header.number else _sibling(files, name)
            for at, name in enumerate(given.header.shards)
        ]
    else:
        shards = [ShardFile(path) for path in files]
    for shard in shards:
        if shard.header.schema.content != shards[0].header.schema.content:
            raise DataError(f"{shard.path} and {shards[0].path} have different schemas")
    return shards


def _sibling(given: Path, name: str) -> ShardFile:
    if not os.path.isfile(given.parent / name):
        raise DataError(
            f"{given} was written with {name}, which is not beside it; "
            "to read only some files, give a list of them"
        )
    return ShardFile(given.parent / name)


class RecordFiles:
    """Only headers are read at first, and a file's index when one of its records is wanted."""

    def __init__(self, files: Path | Sequence[Path]) -> None:
        self._shards = open_shards(files)
        self.header: FileHeader = self._shards[0].header
        self.name = str(files if isinstance(files, Path) else files[0])
        self.starts = [0, *itertools.accumulate(shard.header.count for shard in self._shards)]
        """The number of each file's first record, and then the total."""
        self._open = lru_cache(_MOST_OPEN)(_Descriptor)

    def __len__(self) -> int:
        return self.starts[-1]

    def close(self) -> None:
        self._open.cache_clear()

    def fields(self, names: Sequence[str] | None) -> list[RecordField]:
        """In the shape that `stored` takes. Without names, all of them."""
        known = self.header.schema.fields
        for name in names or ():
            if name not in known:
                listed = shortened(str(list(known)))
                raise DataError(f"{self.name} has no field '{name}'; its fields are {listed}")
        return [known[name] for name in names or known]

    def describe(self, index: int) -> str:
        at = bisect.bisect(self.starts, index) - 1
        return f"record {index - self.starts[at]} of {self._shards[at].path}"

    def damaged(self, index: int, error: Exception) -> DataError:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else shortened(str(error))
        return DataError(f"{self.describe(index)} is damaged: {cause}")

    def stored(self, index: int, fields: Sequence[RecordField]) -> list[Any]:
        """Scalars as Python's values, and the others as the bytes that `RecordField` decodes."""
        at = bisect.bisect(self.starts, index) - 1
        shard = self._shards[at]
        raw_start, raw_size, blob_start, blob_size = shard.places[index - self.starts[at]].tolist()
        scalars = blobs = None
        values = []
        try:
            for field in fields:
                if field.in_blob:
                    blobs = blobs or self.header.schema.split(
                        self._read(shard, blob_start, blob_size)
                    )
                    values.append(blobs[field.name])
                else:
                    scalars = scalars or unpack_scalars(self._read(shard, raw_start, raw_size))
                    values.append(scalars[field.name])
                    if type(values[-1]) not in field.python_types:
                        raise ValueError(f"'{field.name}' is not of the type {field.type}")
        except DAMAGE as error:
            raise self.damaged(index, error) from None
        except OSError as error:
            raise DataError(f"cannot read {self.describe(index)}: {error.strerror}") from None
        return values

    def _read(self, shard: ShardFile, start: int, size: int) -> bytes:
        descriptor = self._open(shard.path)
        data = os.pread(descriptor.number, size, start)
        if len(data) < size:
            raise ValueError("the file is cut short")
        return data

    def record(self, index: int, fields: Sequence[RecordField]) -> dict[str, Any]:
        """As it was given to the writer."""
        values = self.stored(index, fields)
        try:
            return {
                field.name: field.given(value) for field, value in zip(fields, values, strict=True)
            }
        except DAMAGE as error:
            raise self.damaged(index, error) from None
