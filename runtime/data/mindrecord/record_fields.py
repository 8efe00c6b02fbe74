"""A file's schema, and the two parts of a record that it describes."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.runtime.data.mindrecord.scalar_maps import pack_scalars
from gradloom.runtime.data.mindrecord.short_integers import shorten, widen

_NUMBERS = ("int32", "int64", "float32", "float64")
_MOST_FIELDS, _MOST_AXES = 65535, 31


class RecordField:
    def __init__(self, name: str, entry: Any, shortens: bool) -> None:
        if not isinstance(name, str) or not re.fullmatch(r"\w+", name, re.ASCII):
            raise ValueError(f"a field's name may have only letters, digits and _, unlike {name!r}")
        if not isinstance(entry, dict) or set(entry) - {"shape"} != {"type"}:
            raise ValueError(f"the field '{name}' needs a type and at most a shape, not {entry!r}")
        self.name, self.type, self.shape = name, entry["type"], entry.get("shape")
        kinds = _NUMBERS if "shape" in entry else (*_NUMBERS, "string", "bytes")
        if self.type not in kinds:
            raise ValueError(f"the type of '{name}' must be one of {kinds}, not {self.type!r}")
        if "shape" in entry and not _is_shape(self.shape):
            raise ValueError(
                f"the shape of '{name}' must be a list of positive ints "
                f"with at most one -1, not {self.shape!r}"
            )
        self.dtype = np.dtype({"string": "U", "bytes": "u1"}.get(self.type, self.type))
        self.in_blob = self.shape is not None or self.type == "bytes"
        self.is_short = shortens and self.in_blob and self.dtype.kind == "i"
        self.python_types = {"U": (str,), "i": (int,)}.get(self.dtype.kind, (int, float))

    def holds(self, size: int) -> bool:
        """Whether an array of that many numbers can take the field's shape."""
        known = math.prod(self.shape or ())
        return bool(size % known == 0 if known < 0 else size == known)

    def array(self, data: memoryview) -> Array:
        flat = (
            widen([data], self.dtype) if self.is_short else np.frombuffer(data, self.dtype).copy()
        )
        return flat if self.shape is None else flat.reshape(self.shape)

    def given(self, stored: Any) -> Any:
        """The value as a writer is given it."""
        if self.shape is not None:
            return self.array(stored)
        return bytes(stored) if self.in_blob else stored

    def stacked(self, values: Sequence[Any]) -> Array:
        """From the field of many records, as it is stored."""
        if not self.in_blob:
            return np.array(values, self.dtype)
        if len({bytes(data[:4]) if self.is_short else len(data) for data in values}) > 1:
            raise ValueError("the records differ in size")
        if self.is_short:
            matrix = widen(values, self.dtype)
        else:
            matrix = np.frombuffer(bytearray().join(values), self.dtype).reshape(len(values), -1)
        return matrix if self.shape is None else matrix.reshape(len(values), *self.shape)


def stored_type(dtype: np.dtype[np.generic]) -> str:
    """The type of field for numbers of any type."""
    narrow, wide = ("float32", "float64") if dtype.kind == "f" else ("int32", "int64")
    return narrow if np.can_cast(dtype, narrow) else wide


def _is_shape(shape: Any) -> bool:
    return (
        isinstance(shape, list)
        and len(shape) <= _MOST_AXES
        and all(type(extent) is int and (0 < extent < 2**31 or extent == -1) for extent in shape)
        and shape.count(-1) <= 1
    )


class RecordSchema:
    """Fields are in the order of their names. A bad schema raises a `ValueError`."""

    def __init__(self, content: Any, description: str = "", *, shortens: bool = True) -> None:
        if not isinstance(content, dict) or not 0 < len(content) <= _MOST_FIELDS:
            raise ValueError(f"a schema must be a dict of 1 to {_MOST_FIELDS} fields")
        fields = {name: RecordField(name, entry, shortens) for name, entry in content.items()}
        self.fields = dict(sorted(fields.items()))
        self.content = {name: dict(sorted(content[name].items())) for name in self.fields}
        self.description = description
        self.blobs = [field for field in self.fields.values() if field.in_blob]
        self.scalars = [field for field in self.fields.values() if not field.in_blob]

    def encode(self, row: Mapping[str, Any]) -> tuple[bytes, bytes]:
        """The raw part and the blob. The format has no empty part, so a filler stands for one."""
        raw = pack_scalars({field.name: row[field.name] for field in self.scalars} or {"id": 0})
        parts = [_stored(field, row[field.name]) for field in self.blobs] or [bytes(4)]
        if len(parts) == 1:
            return raw, parts[0]
        return raw, b"".join([piece for part in parts for piece in (len(part).to_bytes(8), part)])

    def split(self, data: bytes) -> dict[str, memoryview]:
        blob = memoryview(data)
        if len(self.blobs) == 1:
            return {self.blobs[0].name: blob}
        parts, at = {}, 0
        for field in self.blobs:
            start = at + 8
            at = start + int.from_bytes(blob[at:start])
            parts[field.name] = blob[start:at]
        if at != len(blob):
            raise ValueError("its arrays do not fill their space")
        return parts


def _stored(field: RecordField, value: Any) -> bytes:
    if field.shape is None:
        return bytes(value)
    array = np.asarray(value).astype(field.dtype, copy=False)
    return shorten(array) if field.is_short else array.tobytes()
