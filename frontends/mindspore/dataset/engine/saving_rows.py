"""`Dataset.save`. The first row decides the schema."""

import itertools
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from gradloom.compiler.errors import DataError
from gradloom.compiler.ir import Array
from gradloom.frontends.common.script.location import bad_usage
from gradloom.frontends.mindspore._core import release
from gradloom.frontends.mindspore.dataset import arguments, config
from gradloom.runtime.data.mindrecord.record_fields import RecordField, RecordSchema, stored_type
from gradloom.runtime.data.mindrecord.shard_header import MOST_SHARDS, FileHeader
from gradloom.runtime.data.mindrecord.shard_writing import new_drafts, shard_paths
from gradloom.runtime.data.readers.image_folder import FileBytes
from gradloom.runtime.data.stream import Stream, Sweep
from gradloom.runtime.data.tables import Row


def save_rows(stream: Stream[Row], columns: Sequence[str], file_name: str, num_files: int) -> None:
    count = arguments.integer("num_files", num_files, 1, MOST_SHARDS)
    names = arguments.names("the saved columns", [name.replace("/", "_") for name in columns])
    if stream.endless:
        raise bad_usage("a dataset that repeats for ever cannot be saved")
    with closing(stream.read(Sweep(config.settings.seed))) as rows:
        if (first := next(rows, None)) is None:
            raise bad_usage("an empty dataset cannot be saved")
        try:
            schema = RecordSchema(dict(zip(names, map(_entry, names, first), strict=True)))
        except ValueError as error:
            raise bad_usage(f"cannot save the dataset: {error}") from None
        header = FileHeader(schema, [field.name for field in schema.scalars])
        drafts = new_drafts(shard_paths(Path(file_name).absolute(), count), header)
        fields = [schema.fields[name] for name in names]
        for at, row in enumerate(itertools.chain([first], rows)):
            record = {f.name: _value(f, c, at) for f, c in zip(fields, row, strict=True)}
            drafts[at % count].add(*schema.encode(record), record)
    for draft in drafts:
        draft.commit()


def _entry(name: str, column: Array) -> dict[str, Any]:
    dtype = column.dtype
    if dtype.kind in "SU":
        return {"type": "string" if dtype.kind == "U" else "bytes"}
    if isinstance(column, FileBytes) or (
        dtype == np.uint8 and column.ndim and not release.is_2("saving a column of uint8")
    ):
        return {"type": "bytes"}
    if dtype.kind not in "biuf":
        raise ValueError(f"the column '{name}' is of the type {dtype}")
    entry: dict[str, Any] = {"type": stored_type(dtype)}
    return entry | {"shape": [-1, *column.shape[1:]]} if column.ndim else entry


def _value(field: RecordField, column: Array, at: int) -> Any:
    if field.type == "bytes" and column.dtype == np.uint8:
        return column.tobytes()
    if column.dtype.kind in "SU" and column.size != 1:
        raise DataError(f"cannot save row {at}: '{field.name}' holds {column.size} strings, not 1")
    expected = {"type": field.type} | ({"shape": field.shape} if field.shape else {})
    if _entry(field.name, column) != expected:
        raise DataError(
            f"cannot save row {at}: '{field.name}' is {column.dtype}{list(column.shape)}, "
            f"but the first row made it {expected}"
        )
    if field.shape:
        return column
    return column.item() if column.dtype.kind in "SU" else column.astype(field.dtype).item()
