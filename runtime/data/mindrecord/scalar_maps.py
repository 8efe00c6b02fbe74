"""The part of MessagePack that a record's scalars need: one map of numbers and strings."""

import struct
from collections.abc import Mapping
from typing import Any

_NUMBERS = {0xCA + at: struct.Struct(f">{code}") for at, code in enumerate("fdBHIQbhiq")}
_STRING_LENGTHS = {0xD9: 1, 0xDA: 2, 0xDB: 4}


def pack_scalars(values: Mapping[str, int | float | str]) -> bytes:
    count = len(values)
    head = bytes([0x80 | count]) if count < 16 else struct.pack(">BH", 0xDE, count)
    return head + b"".join([_packed(part) for pair in values.items() for part in pair])


def _packed(value: int | float | str) -> bytes:
    if isinstance(value, str):
        text = value.encode()
        size = len(text)
        return (bytes([0xA0 | size]) if size < 32 else struct.pack(">BI", 0xDB, size)) + text
    if isinstance(value, float):
        return struct.pack(">Bd", 0xCB, value)
    if -32 <= value < 128:
        return bytes([value & 0xFF])
    small = -(2**31) <= value < 2**31
    return struct.pack(">Bi", 0xD2, value) if small else struct.pack(">Bq", 0xD3, value)


def unpack_scalars(data: bytes) -> dict[str, Any]:
    """Damage raises a `ValueError`, an `IndexError` or a `struct.error`."""
    if data[0] == 0xDE:
        count, at = int.from_bytes(data[1:3]), 3
    elif data[0] >> 4 == 8:
        count, at = data[0] & 15, 1
    else:
        raise ValueError("its scalars are not a map")
    items: list[Any] = []
    for _ in range(2 * count):
        mark = data[at]
        at += 1
        if 0xA0 <= mark < 0xC0:
            start, at = at, at + (mark & 31)
            items.append(data[start:at].decode())
        elif mark < 0x80 or mark >= 0xE0:
            items.append(mark if mark < 0x80 else mark - 256)
        elif number := _NUMBERS.get(mark):
            items.append(number.unpack_from(data, at)[0])
            at += number.size
        elif width := _STRING_LENGTHS.get(mark):
            start = at + width
            at = start + int.from_bytes(data[at:start])
            items.append(data[start:at].decode())
        else:
            raise ValueError("a scalar is neither a number nor a string")
    if at != len(data):
        raise ValueError("its scalars do not fill their space")
    return dict(zip(items[::2], items[1::2], strict=True))
