"""The rows of TFRecord files, whose records are TensorFlow's `Example` messages."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gradloom.compiler.errors import DataError
from gradloom.compiler.ir import Array
from gradloom.frontends.common.training.messages import message_class
from gradloom.frontends.mindspore._core import release
from gradloom.frontends.mindspore.dataset.engine.schemas import SchemaColumn
from gradloom.runtime.data.file_rows import FoundRecord, RowFormat
from gradloom.runtime.data.readers.json_values import blaming
from gradloom.runtime.data.readers.tfrecord import count_records, read_records
from gradloom.runtime.data.stream import Reading
from gradloom.runtime.data.tables import Row

_LAYOUT = {
    "Example": {1: "features Features"},
    "Features": {1: "entries Entry*"},
    "Entry": {1: "name bytes", 2: "feature Feature"},
    "Feature": {1: "uint8 Bytes", 2: "float32 Floats", 3: "int64 Integers"},
    "Bytes": {1: "values bytes*"},
    "Floats": {1: "values float* packed"},
    "Integers": {1: "values int64* packed"},
}
"""The lists of a feature are named for the type that they have without a schema."""
_LARGEST_PADDED = 1 << 30


@functools.cache
def _example_class() -> Any:
    return message_class("Example", _LAYOUT)


class ExampleRecords(RowFormat):
    unit = "record"

    def __init__(self, compression: str) -> None:
        self._compression = compression
        self.columns: Sequence[SchemaColumn] = ()
        self.columns_are_named = False

    def records(self, path: Path) -> Reading[tuple[int, bytes]]:
        return read_records(path, self._compression)

    def count(self, path: Path) -> int:
        return count_records(path, self._compression)

    def row(self, record: bytes) -> Row:
        features = features_of(record)
        return tuple([self._column(column, features) for column in self.columns])

    def _column(self, column: SchemaColumn, features: dict[str, Any]) -> Array:
        kind, values = feature_values(column.name, features)
        if kind != "uint8" and column.type != "string":
            with np.errstate(all="ignore"):
                flat = np.array(values, kind).astype(column.dtype, copy=False)
        elif kind == "uint8" and column.type == "string":
            flat = np.array([value.decode() for value in values], str)
        elif kind == "uint8" and column.type in ("uint8", "int8"):
            flat = np.frombuffer(self._joined(values, column.shape or ()), column.dtype)
        else:
            held = "bytes" if kind == "uint8" else kind
            raise ValueError(f"{column.name!r:.60} holds {held}, which cannot be {column.type}")
        return flat if column.shape is None else _shaped(column.name, flat, column.shape)

    def _joined(self, values: Sequence[bytes], shape: tuple[int, ...]) -> bytearray:
        """Short ones get spaces, up to the longest or to a row of the shape, except under 2.x."""
        has_rows = len(shape) > 1 and shape[0] == -1
        width = math.prod(shape[1:]) if has_rows else max(map(len, values), default=0)
        if any(len(value) < width for value in values) and not (
            self.columns_are_named and release.is_2("a TFRecord's bytes of several lengths")
        ):
            if width * len(values) > _LARGEST_PADDED:
                raise ValueError("a list of bytes would be padded to more than 1 GiB")
            values = [value.ljust(width) for value in values]
        return bytearray().join(values)


def columns_of(record: FoundRecord, names: Sequence[str]) -> list[SchemaColumn]:
    """Those named, or else all in sorted order, with the types that this record gives them."""
    with blaming(place := f"{record.path}, record {record.number}"):
        features = features_of(record.content)
        if not features:
            raise DataError(f"{place}: expected an Example with features")
        return [
            SchemaColumn(n, feature_values(n, features)[0], None) for n in names or sorted(features)
        ]


def features_of(record: bytes) -> dict[str, Any]:
    example = _example_class()()
    try:
        example.ParseFromString(record)
    except Exception:  # protobuf's DecodeError, whose module is imported only once it is needed.
        raise ValueError("expected a TensorFlow Example") from None
    return {entry.name.decode(): entry.feature for entry in example.features.entries}


def feature_values(name: str, features: dict[str, Any]) -> tuple[str, Any]:
    if name not in features:
        raise ValueError(f"there is no feature {name!r:.60} among {sorted(features)!r:.300}")
    for field, held in features[name].ListFields():
        return field.name, held.values
    raise ValueError(f"the feature {name!r:.60} holds no list")


def _shaped(name: str, flat: Array, shape: tuple[int, ...]) -> Array:
    known = math.prod(extent for extent in shape if extent != -1)
    if not (known and flat.size % known == 0 if -1 in shape else flat.size == known):
        raise ValueError(f"{name!r:.60} has {flat.size} values, but the schema says {list(shape)}")
    return flat.reshape(shape)
