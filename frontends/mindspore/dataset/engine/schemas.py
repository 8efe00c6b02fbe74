"""`Schema`: the names, types and shapes of a source's columns."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gradloom.frontends.common.script.location import bad_type, bad_usage, bad_value
from gradloom.frontends.mindspore.dataset import arguments
from gradloom.runtime.data.readers.json_values import blaming, member, read_json

_MOST_BYTES, _MOST_AXES = 64 << 20, 32
_TYPES = {"bool", "string", "float16", "float32", "float64"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


class SchemaColumn(NamedTuple):
    name: str
    type: str
    shape: tuple[int, ...] | None
    """One extent may be -1. None is one axis of any length."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(str if self.type == "string" else self.type)


class Schema:
    def __init__(self, schema_file: str | None = None) -> None:
        self.schema_file = schema_file
        self.columns: list[SchemaColumn] = []
        self.dataset_type, self.num_rows = "", 0
        if schema_file is not None:
            path = arguments.file(schema_file)
            with blaming(path):
                self._load(read_json(path, _MOST_BYTES))

    def add_column(self, name: str, de_type: Any, shape: Sequence[int] | None = None) -> None:
        kind = de_type if isinstance(de_type, str) else str(de_type).lower()
        if kind not in _TYPES:
            raise bad_type(f"de_type must be one of {', '.join(sorted(_TYPES))}, not {de_type!r}")
        if shape is not None:
            shape = [arguments.integer("shape", extent, -1) for extent in shape]
        try:
            self._add(arguments.names("name", [name])[0], {"type": kind, "shape": shape})
        except ValueError as error:
            raise bad_value(str(error)) from None

    def parse_columns(self, columns: Any) -> None:
        """A list of dicts with a name, a type and perhaps a shape, or a dict of such by name."""
        try:
            self._set_columns(columns)
        except ValueError as error:
            raise bad_usage(f"the columns of a Schema: {error}") from None

    def from_json(self, json_obj: Any) -> None:
        try:
            self._load(json_obj)
        except ValueError as error:
            raise bad_usage(f"the JSON of a Schema: {error}") from None

    def to_json(self) -> str:
        columns = [
            {"name": name, "type": kind, "rank": 1 if shape is None else len(shape)}
            | ({} if shape is None else {"shape": shape})
            for name, kind, shape in self.columns
        ]
        whole = {"columns": columns, "datasetType": self.dataset_type, "numRows": self.num_rows}
        given = {key: value for key, value in whole.items() if value or key == "columns"}
        return json.dumps(given, indent=2, sort_keys=True)

    __str__ = to_json

    @staticmethod
    def get_num_rows(schema: "Schema | str | Path") -> int:
        return as_schema(schema).num_rows

    def _load(self, top: Any) -> None:
        self._set_columns(member(top, "columns", list, dict))
        self.dataset_type = member(top, "datasetType", str) if "datasetType" in top else ""
        self.num_rows = member(top, "numRows", int) if "numRows" in top else 0
        if not 0 <= self.num_rows < 2**63:
            raise ValueError("'numRows' is negative or too large")

    def _set_columns(self, columns: Any) -> None:
        if not (columns and isinstance(columns, list | dict)):
            raise ValueError("expected a list or an object of one or more columns")
        self.columns = []
        if isinstance(columns, dict):
            for name in sorted(columns):
                self._add(name, columns[name])
        else:
            for column in columns:
                self._add(member(column, "name", str), column)

    def _add(self, name: str, fields: Any) -> None:
        kind = member(fields, "type", str)
        if kind not in _TYPES:
            raise ValueError(f"the column {name!r:.60} has the unknown type {kind!r:.60}")
        if any(column.name == name for column in self.columns):
            raise ValueError(f"the column {name!r:.60} is given twice")
        shape = fields.get("shape")
        if shape is None and fields.get("rank") == 0:
            shape = []
        if shape is not None and not _is_shape(shape):
            raise ValueError(f"the column {name!r:.60} has the shape {shape!r:.60}")
        self.columns.append(SchemaColumn(name, kind, None if shape is None else tuple(shape)))


def _is_shape(shape: Any) -> bool:
    if not isinstance(shape, list | tuple) or len(shape) > _MOST_AXES:
        return False
    return all(isinstance(n, int) and -1 <= n < 2**31 for n in shape) and shape.count(-1) < 2


def as_schema(schema: Schema | str | Path) -> Schema:
    return schema if isinstance(schema, Schema) else Schema(str(schema))
