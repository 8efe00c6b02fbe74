"""CNTK's serialized Dictionary, as Python values.

A tuple is a shape and a list a vector. An `int` is unsigned, and a `float` a double. The file
counts axes from the last, and the values here count them as Python does.

A protobuf message holds at most 2 GB. A larger dictionary is a mark, the length of a message whose
arrays are empty, that message, and then the arrays' elements in order.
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
LARGEST_MESSAGE = _LARGEST
_LARGE_MARK = b"ktnc"
_FRAMING = 64
"""More than the bytes that an array's tags and lengths add to a message."""
_ITEM_SIZES = {1: 4, 2: 8, 4: 4}
"""By the data type. float16, the last, is stored as float32."""
_Arrays = list[tuple[Any, memoryview]]
"""Each one's field in the message, and its elements."""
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

    message, appended = memoryview(data), None
    if data.startswith(_LARGE_MARK):
        end = 8 + int.from_bytes(data[4:8], "little")
        message, appended = message[8:end], message[end:]
    try:
        return _Decoder(appended).entries(_message_class().FromString(message))
    except DecodeError:
        raise FormatError("is cut short, or is not a CNTK model") from None


class _Decoder:
    def __init__(self, appended: memoryview | None) -> None:
        self._appended = appended
        """In the large form, the elements of the arrays that are still to come."""

    def entries(self, message: Any) -> dict[str, Any]:
        return {entry.key: self._decoded(entry.value) for entry in message.entries}

    def _decoded(self, value: Any) -> Any:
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
                return list(map(self._decoded, content.items))
            case "dictionary":
                return self.entries(content)
            case "array":
                return self._array(content)
        return content

    def _array(self, message: Any) -> Array:
        if message.type not in _ITEM_SIZES or message.storage:
            raise FormatError("holds an array that is sparse, or is not of floats")
        item_size, shape = _ITEM_SIZES[message.type], tuple(message.shape.sizes)[::-1]
        size = math.prod(shape) * item_size
        data: bytes | memoryview = b"".join(getattr(message, f"f{item_size}").content)
        if self._appended is not None:
            if size > len(self._appended):
                raise FormatError("is cut short")
            data, self._appended = self._appended[:size], self._appended[size:]
        if min(shape, default=0) < 0 or len(data) != size:
            raise FormatError(f"is damaged: an array of shape {shape} has {len(data)} bytes")
        return np.frombuffer(data, f"<f{item_size}").reshape(shape)


def encode(entries: Mapping[str, Any]) -> bytes:
    return b"".join(encoded_parts(entries))


def encoded_parts(entries: Mapping[str, Any]) -> list[bytes | memoryview]:
    """A large dictionary's arrays are not copied."""
    message, arrays = _message_class()(), _Arrays()
    _fill_entries(message, entries, arrays)
    if message.ByteSize() + sum(len(data) + _FRAMING for _, data in arrays) > LARGEST_MESSAGE:
        head = message.SerializeToString()
        return [_LARGE_MARK, len(head).to_bytes(4, "little"), head, *(data for _, data in arrays)]
    for field, data in arrays:
        field.content.append(bytes(data))
    return [message.SerializeToString()]


def _fill_entries(message: Any, entries: Mapping[str, Any], arrays: _Arrays) -> None:
    message.version = _VERSION
    for key, item in entries.items():
        if not isinstance(key, str):
            raise FormatError(f"cannot hold the key {key!r}, which is not a string")
        _fill(message.entries.add(key=key).value, item, arrays)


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


def _fill(value: Any, item: Any, arrays: _Arrays) -> None:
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
                _fill(value.vector.items.add(), member, arrays)
        case "dictionary":
            _fill_entries(value.dictionary, item, arrays)
        case "array":
            value.array.type = 2 if item.dtype == np.float64 else 1
            value.array.shape.SetInParent()
            value.array.shape.sizes.extend(item.shape[::-1])
            code = f"f{4 * value.array.type}"
            elements = np.ravel(np.asarray(item, f"<{code}")).view(np.uint8)
            arrays.append((getattr(value.array, code), elements.data))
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
