"""CNTK's serialized Dictionary, as Python values.

A tuple is a shape and a list a vector. An `int` is unsigned, and a `float` a double. The file
counts axes from the last, and the values here count them as Python does.
"""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gradloom.compiler.ir import Array
from gradloom.frontends.cntk.axis import Axis
from gradloom.frontends.common.training.messages import message_class

_VERSION, _LARGEST = 2, 2**31 - 1
_LAYOUT = {
    "Dictionary": {1: "version uint64", 2: "entries Entry*"},
    "Entry": {1: "key string", 2: "value Value"},
    "Value": {
        1: "version uint64",
        2: "type int32",
        3: "bool bool",
        4: "signed int32",
        5: "int uint64",
        6: "single float",
        7: "float double",
        8: "str string",
        9: "shape Shape",
        10: "axis Axis",
        11: "vector Vector",
        12: "dictionary Dictionary",
        13: "array Array",
    },
    "Shape": {1: "sizes int64* packed"},
    "Axis": {1: "index int32", 2: "name string", 3: "ordered bool"},
    "Vector": {1: "items Value*"},
    "Array": {1: "type int32", 2: "storage int32", 3: "shape Shape", 4: "f4 Data", 5: "f8 Data"},
    # Packed floats are their bytes end to end, which NumPy takes without a loop.
    "Data": {1: "content bytes*"},
}
_KINDS = {number - 2: text.split()[0] for number, text in _LAYOUT["Value"].items() if number > 2}
_NUMBERS = {kind: number for number, kind in _KINDS.items()}
_NAMED_AXES = {
    _LARGEST - 1: Axis.all_static_axes(),
    _LARGEST - 2: Axis.unknown_dynamic_axes()[0],
    _LARGEST - 3: Axis.new_leading_axis(),
    _LARGEST - 4: Axis.all_axes(),
}


class Single(float):
    """Stored as a float32."""


class Signed(int):
    """An integer that is stored as 32 bits with a sign."""


class FormatError(ValueError):
    """Its text completes a sentence about the file."""


@functools.cache
def _message_class() -> Any:
    return message_class("Dictionary", _LAYOUT)


def decode(data: bytes) -> dict[str, Any]:
    from google.protobuf.message import DecodeError

    try:
        return _entries(_message_class().FromString(data))
    except DecodeError:
        raise FormatError("is cut short, or is not a CNTK model") from None


def _entries(message: Any) -> dict[str, Any]:
    return {entry.key: _decoded(entry.value) for entry in message.entries}


def _decoded(value: Any) -> Any:
    if value.type not in _KINDS:
        return None
    kind = _KINDS[value.type]
    content = getattr(value, kind)
    match kind:
        case "str" if isinstance(content, bytes):  # How protobuf gives one that is not UTF-8.
            return content.decode(errors="backslashreplace")
        case "shape":
            return tuple(content.sizes)[::-1]
        case "axis" if content.index == _LARGEST:
            return Axis(content.name)
        case "axis":
            return _NAMED_AXES.get(content.index) or Axis(-1 - content.index)
        case "vector":
            return list(map(_decoded, content.items))
        case "dictionary":
            return _entries(content)
        case "array":
            return _array(content)
    return content


def _array(message: Any) -> Array:
    if message.type not in (1, 2) or message.storage:
        raise FormatError("holds an array that is not dense float32 or float64")
    code, shape = f"f{4 * message.type}", tuple(message.shape.sizes)[::-1]
    data = b"".join(getattr(message, code).content)
    if min(shape, default=0) < 0 or len(data) != math.prod(shape) * 4 * message.type:
        raise FormatError(f"is damaged: an array of shape {shape} has {len(data)} bytes")
    return np.frombuffer(data, f"<{code}").reshape(shape)


def encode(entries: Mapping[str, Any]) -> bytes:
    message = _message_class()()
    _fill_entries(message, entries)
    if message.ByteSize() > _LARGEST:
        raise FormatError("would exceed the 2 GB that one protobuf message can hold")
    return bytes(message.SerializeToString())


def _fill_entries(message: Any, entries: Mapping[str, Any]) -> None:
    message.version = _VERSION
    for key, item in entries.items():
        if not isinstance(key, str):
            raise FormatError(f"cannot hold the key {key!r}, which is not a string")
        _fill(message.entries.add(key=key).value, item)


def _kind_of(item: Any) -> str:
    if type(item) is int and item < 0:
        return "signed"
    kinds = {"bool": bool, "signed": Signed, "int": int, "single": Single, "float": float}
    others = {"str": str, "axis": Axis, "vector": list, "dictionary": dict, "array": np.ndarray}
    for kind, base in (kinds | others).items():
        if isinstance(item, base):
            return kind
    if isinstance(item, tuple):
        return "shape" if all(isinstance(x, int) for x in item) else "vector"
    raise FormatError(f"cannot hold {item!r:.60}")


def _fill(value: Any, item: Any) -> None:
    item = item.item() if isinstance(item, np.generic) else item
    kind = _kind_of(item)
    value.version, value.type = _VERSION, _NUMBERS[kind]
    if kind in ("shape", "vector"):
        getattr(value, kind).SetInParent()
    match kind:
        case "shape":
            value.shape.sizes.extend(item[::-1])
        case "axis":
            _fill_axis(value.axis, item)
        case "vector":
            for member in item:
                _fill(value.vector.items.add(), member)
        case "dictionary":
            _fill_entries(value.dictionary, item)
        case "array":
            value.array.type = 2 if item.dtype == np.float64 else 1
            value.array.shape.SetInParent()
            value.array.shape.sizes.extend(item.shape[::-1])
            code = f"f{4 * value.array.type}"
            getattr(value.array, code).content.append(item.astype(f"<{code}").tobytes())
        case _:
            setattr(value, kind, item)


def _fill_axis(message: Any, axis: Axis) -> None:
    named = {other: index for index, other in _NAMED_AXES.items()}
    if isinstance(axis.key, int):
        message.index = -1 - axis.key
        message.name = f"staticAxisIdx={message.index}"
    else:
        message.index, message.name = named.get(axis, _LARGEST), axis.key
    message.ordered = not axis.is_batch_axis
