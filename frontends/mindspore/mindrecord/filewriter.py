"""`FileWriter`."""

import enum
import os
import sys
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from gradloom.compiler.errors import notice
from gradloom.frontends.common.script.location import at_script, bad_usage
from gradloom.frontends.mindspore._core import release
from gradloom.frontends.mindspore._core.checks import flag
from gradloom.frontends.mindspore.mindrecord._record_arguments import file_path, int_from
from gradloom.frontends.mindspore.mindrecord.common.exceptions import (
    MRMDefineIndexError,
    MRMInvalidSchemaError,
    ParamTypeError,
    ParamValueError,
)
from gradloom.runtime.data.mindrecord import shard_header
from gradloom.runtime.data.mindrecord.record_fields import RecordField, RecordSchema
from gradloom.runtime.data.mindrecord.shard_header import FileHeader
from gradloom.runtime.data.mindrecord.shard_index import read_places
from gradloom.runtime.data.mindrecord.shard_reading import open_shards
from gradloom.runtime.data.mindrecord.shard_writing import ShardDraft, new_drafts, shard_paths
from gradloom.runtime.data.mindrecord.spool import Spool


class MSRStatus(enum.IntEnum):
    SUCCESS = 0
    FAILED = 1


SUCCESS, FAILED = MSRStatus
_SCALAR_TYPES: dict[str, tuple[type, ...]] = {
    "int32": (int, np.integer),
    "int64": (int, np.integer),
    "float32": (float, np.floating),
    "float64": (float, np.floating),
    "string": (str,),
    "bytes": (bytes,),
}


class FileWriter:
    """The files appear at `commit`. Methods return `SUCCESS`, as they do in MindSpore 1."""

    def __init__(self, file_name: str, shard_num: int = 1, overwrite: bool = False) -> None:
        count = int_from("shard_num", shard_num, 1, shard_header.MOST_SHARDS)
        if not isinstance(overwrite, bool):
            raise ParamValueError(f"overwrite must be a bool, not {overwrite!r}")
        self._paths, self._overwrite = shard_paths(file_path(file_name), count), overwrite
        self._schema: RecordSchema | None = None
        self._indexed: list[str] = []
        self._sizes: dict[str, Any] = {}
        self._drafts: list[ShardDraft] = []
        self._committed, self._process = False, os.getpid()
        self._spool = Spool(self._paths[0])

    @classmethod
    def open_for_append(cls, file_name: str) -> Self:
        writer = cls(file_name)
        for shard in open_shards(file_path(file_name)):
            read_places(shard.path, shard.header)  # A damaged index is found before it is added to.
            writer._drafts.append(ShardDraft(shard.path, shard.header, append=True))
            writer._schema = shard.header.schema
        return writer

    def add_schema(self, content: dict[str, Any], desc: str | None = None) -> int:
        """Returns the schema's number. A file has only one."""
        if self._schema is not None:
            raise bad_usage("a MindRecord file has one schema, and this one has it already")
        try:
            self._schema = RecordSchema(content, desc or "")
        except ValueError as error:
            raise MRMInvalidSchemaError(str(error)) from None
        return 0

    def add_index(self, index_fields: list[str]) -> MSRStatus:
        self._require_unopened("add_index")
        if not index_fields or not isinstance(index_fields, list):
            raise ParamTypeError(f"index_fields must be a list of names, not {index_fields!r}")
        scalars = [field.name for field in self._required_schema().scalars]
        for name in index_fields:
            if name not in scalars:
                raise MRMDefineIndexError(f"only {scalars} can be indexed, not {name!r}")
        self._indexed = list(dict.fromkeys([*self._indexed, *index_fields]))
        return SUCCESS

    def set_header_size(self, header_size: int) -> MSRStatus:
        return self._set_size("header_size", header_size, shard_header.HEADER_SIZES)

    def set_page_size(self, page_size: int) -> MSRStatus:
        return self._set_size("page_size", page_size, shard_header.PAGE_SIZES)

    def open_and_set_header(self) -> MSRStatus:
        self._open()
        return SUCCESS

    def write_raw_data(
        self, raw_data: list[dict[str, Any]], parallel_writer: bool = False
    ) -> MSRStatus:
        """A row that does not fit the schema is left out, with a warning."""
        if not isinstance(raw_data, list) or not all(isinstance(row, dict) for row in raw_data):
            raise ParamTypeError("raw_data must be a list of dicts")
        if self._committed:
            raise bad_usage("write_raw_data cannot follow commit; use FileWriter.open_for_append")
        schema = self._required_schema()
        rows = _fitting_rows(schema, raw_data)
        if os.getpid() != self._process:
            self._spool.add(map(schema.encode, rows))
            return SUCCESS
        apart = flag("parallel_writer", parallel_writer) and release.is_2("parallel_writer")
        self._open(apart=apart)
        for draft, share in self._shares(rows, whole=apart):
            for row in share:
                draft.add(*schema.encode(row), row)
        return SUCCESS

    def commit(self) -> MSRStatus:
        if os.getpid() != self._process:
            raise bad_usage("only the process that made a FileWriter can commit it")
        if not self._committed:
            self._open()
            self._spool.empty_into(self._drafts)
            for draft in self._drafts:
                draft.commit()
            self._committed = True
        return SUCCESS

    def _open(self, *, apart: bool = False) -> None:
        if not self._drafts:
            schema = self._required_schema()
            indexed = self._indexed or [field.name for field in schema.scalars]
            header = FileHeader(schema, indexed, **self._sizes)
            self._drafts = new_drafts(self._paths, header, overwrite=self._overwrite, apart=apart)

    def _shares(self, rows: list[Any], *, whole: bool) -> list[tuple[ShardDraft, list[Any]]]:
        """A run of the rows for each file. The emptiest files get what is left over."""
        emptiest = sorted(self._drafts, key=lambda draft: draft.count)
        if whole:
            return [(emptiest[0], rows)]
        each, spare = divmod(len(rows), len(self._drafts))
        favoured, shares, start = set(emptiest[:spare]), [], 0
        for draft in self._drafts:
            stop = start + each + (draft in favoured)
            shares.append((draft, rows[start:stop]))
            start = stop
        return shares

    def _set_size(self, name: str, size: int, allowed: range) -> MSRStatus:
        self._require_unopened(f"set_{name}")
        if int_from(name, size, allowed[0], allowed[-1]) % 4:
            raise ParamValueError(f"{name} must be a multiple of 4, not {size}")
        self._sizes[name] = size
        return SUCCESS

    def _require_unopened(self, method: str) -> None:
        if self._drafts:
            raise bad_usage(f"{method} must come before a file's first write_raw_data")

    def _required_schema(self) -> RecordSchema:
        if self._schema is None:
            raise bad_usage("a FileWriter needs add_schema first")
        return self._schema


def _fitting_rows(schema: RecordSchema, rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    kept, faults = [], []
    for at, row in enumerate(rows):
        try:
            kept.append({name: _fitted(field, row) for name, field in schema.fields.items()})
        except ValueError as error:
            faults.append(f"in row {at}, {error}")
    if faults:
        message = f"write_raw_data left out {len(faults)} of {len(rows)} rows: {faults[0]}"
        if not kept and release.is_2("writing no valid row"):
            raise bad_usage(message)
        sys.stderr.write(f"gradloom: {at_script(message)}\n")  # Each time, since data is lost.
    return kept


def _fitted(field: RecordField, row: dict[str, Any]) -> Any:
    if field.name not in row:
        raise ValueError(f"'{field.name}' is missing")
    value = row[field.name]
    if field.shape is not None:
        return _fitted_array(field, value)
    if not isinstance(value, _SCALAR_TYPES[field.type]) or isinstance(value, bool):
        raise ValueError(f"'{field.name}' is of the type {type(value).__name__}, not {field.type}")
    plain: Any = value.item() if isinstance(value, np.number) else value
    if field.dtype.kind == "i" and max(plain, ~plain).bit_length() >= 8 * field.dtype.itemsize:
        raise ValueError(f"'{field.name}' is {value}, which is too large for {field.type}")
    return plain


def _fitted_array(field: RecordField, value: Any) -> Any:
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
        raise ValueError(f"'{field.name}' is not a NumPy array of numbers")
    if not field.holds(value.size):
        raise ValueError(f"'{field.name}' has the shape {value.shape}, not {field.shape}")
    cast = value.astype(field.dtype, copy=False)
    if cast is not value and field.dtype.kind == "i" and (cast != value).any():
        notice(at_script(f"storing '{field.name}' as {field.type} changes its values"))
    return cast
